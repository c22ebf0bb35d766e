"""The engine's side of effects, driven by a scripted one."""

import numpy as np
import pytest

import policies
from sim_engine import Simulation
from sim_engine.core.effects import requeue, set_effect_timer, set_rate
from sim_engine.core.hooks import BEGIN, PERMIT, TIMER
from sim_engine.core.state import RUNNING, Effect, State
from sim_engine.native import Floats, Ints, Kernel
from tests.support.workloads import crowded, jobs, peak_use

POLICIES = [
    "fcfs",
    "first-fit",
    "easy",
    "conservative",
    "replan",
    "sjf",
    "wfp",
    "bbsched",
    "genetic",
    "mcts",
    "random-agent",
]


class Script(Effect):
    """At `time[i]`, job `job[i]` gets the rate `value[i]`, or if that is not positive is interrupted and saves minus
    that much work. No job's plan may overlap the closed period."""

    time: Floats
    job: Ints
    value: Floats
    closed_from: float
    closed_until: float


def play(script: Script, state: State, event: int, subject: int) -> int:
    if event == BEGIN:
        for step in range(len(script.time)):
            set_effect_timer(script, state, script.time[step], step)
        if script.closed_until:
            set_effect_timer(script, state, script.closed_until, len(script.time))
    elif event == TIMER and subject < len(script.time) and state.status[script.job[subject]] == RUNNING:
        if script.value[subject] > 0:
            set_rate(state, script.job[subject], script.value[subject])
        else:
            requeue(state, script.job[subject], -script.value[subject], state.estimate[script.job[subject]])
    elif event == PERMIT and script.closed_from - state.estimate[subject] < state.proposed_start < script.closed_until:
        state.proposed_start = script.closed_until
    return 0


KERNEL = Kernel(play, cache=False)


def replay(workload, policy="easy", steps=(), closed=(0, 0)):
    time, job, value = np.reshape(steps, (-1, 3)).T
    script = Script(
        function=KERNEL.address,
        gates=True,
        time=time,
        job=job,
        value=value,
        closed_from=closed[0],
        closed_until=closed[1],
    )
    simulation = Simulation(workload, policies.make(policy), built={"script": script})
    return simulation.run(until=workload.time_at(0.5)).copy().result()


def test_a_change_of_rate_moves_the_end_and_stretches_the_limit():
    # 20 s of work by time 20, 20 more by time 60 at half speed, and the last 60 in 30 s at double speed.
    result = replay(jobs(1, (0, 100, 1), (0, 10, 1)), steps=[(20, 0, 0.5), (60, 0, 2)])
    assert result.jobs["end"].to_pylist() == [90, 100]


def test_planning_follows_the_stretched_end():
    workload = jobs(2, (0, 100, 1), (1, 10, 2), (30, 120, 1))
    assert replay(workload).jobs["start"].to_pylist() == [0, 100, 110]
    assert replay(workload, steps=[(20, 0, 0.5)]).jobs["start"].to_pylist() == [0, 180, 30]


def test_an_interrupted_job_keeps_its_priority_and_saved_work():
    result = replay(jobs(1, (0, 100, 1), (5, 10, 1)), steps=[(40, 0, -30)], closed=(0, 0))
    assert result.attempts.select(["job_id", "start", "end", "finished"]).to_pydict() == {
        "job_id": [1, 1, 2],
        "start": [0, 40, 110],
        "end": [40, 110, 120],
        "finished": [False, True, True],
    }
    assert result.jobs["wait"].to_pylist() == [0, 105]
    assert result.metrics["utilization"] == 1


def test_a_reservation_waits_for_an_effect_and_short_jobs_fill_the_gap():
    workload = jobs(2, (0, 50, 1), (1, 100, 2), (2, 90, 1))
    for policy in ("easy", "conservative", "replan"):
        assert replay(workload, policy, closed=(100, 200)).jobs["start"].to_pylist() == [0, 200, 2], policy


@pytest.mark.parametrize("policy", POLICIES)
def test_an_effect_that_does_nothing_changes_nothing(policy):
    workload = crowded(5)
    assert replay(workload, policy).jobs == Simulation(workload, policies.make(policy)).result().jobs


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(4))
def test_random_scripts_keep_the_books(policy, seed):
    workload, random, count = crowded(seed, count=50, span=100), np.random.default_rng(seed), 20_000
    steps = np.column_stack([random.integers(1100, 2500, count), random.integers(0, 50, count), np.zeros(count)])
    result = replay(workload, policy, steps[: count // 20 * (1 + seed**2)], closed=(1500, 1700))
    attempts = result.attempts
    start, end = attempts["start"].to_numpy(), attempts["end"].to_numpy()
    assert len(attempts) > len(workload)
    assert peak_use(attempts) <= workload.machine_size
    assert not ((start < 1700) & (end > 1500)).any()
    assert (end - start)[-50:].tolist() == np.minimum(workload.runtime, workload.limit).tolist()
    ran = np.bincount(attempts["job_id"].to_numpy(), end - start)[workload.jobs["job_id"].to_numpy()]
    assert (result.jobs["wait"].to_numpy() + ran).tolist() == (end[-50:] - workload.submit).tolist()
