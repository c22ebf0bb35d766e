"""Pauses, paces and changes of size, driven by a scripted effect."""

import numpy as np
import pytest

import policies
from sim_engine import PolicyError, Simulation, evalys_table, read_machine
from sim_engine.core.effects import pause, requeue, set_effect_timer, set_pace
from sim_engine.core.hooks import BEGIN, TIMER
from sim_engine.core.resizing import reshape, resize, start_with
from sim_engine.core.state import QUEUED, RUNNING, Effect, State
from sim_engine.core.usage import Usage, update_usage
from sim_engine.native import Floats, Ints, Kernel
from tests.support.workloads import crowded, jobs, peak_use

PACE, PAUSE, RESIZE, INTERRUPT, START_WITH, RESHAPE, RESIZE_IF_FREE = range(7)


class Steps(Effect):
    time: Floats
    job: Ints
    action: Ints
    value: Floats


def play(steps: Steps, state: State, event: int, step: int) -> int:
    for at in range(len(steps.time) if event == BEGIN else 0):
        set_effect_timer(steps, state, steps.time[at], at)
    if event != TIMER:
        return 0
    job, action, value = steps.job[step], steps.action[step], steps.value[step]
    if state.status[job] == QUEUED and action == START_WITH:
        start_with(state, job, int(value))
    elif state.status[job] == QUEUED and action == RESHAPE:
        reshape(state, job, int(value), state.size[job] / value)
    elif state.status[job] == RUNNING:
        if action == PACE:
            set_pace(steps, state, job, value)
        elif action == PAUSE:
            pause(state, job, value)
        elif action == INTERRUPT:
            requeue(state, job, 0.0, state.estimate[job])
        elif action == RESIZE or (action == RESIZE_IF_FREE and value <= state.size[job] + state.free):
            resize(state, job, int(value))
    return 0


KERNEL = Kernel(play, cache=False)


def simulation(workload, *scripts, policy="easy", kills=False):
    built = {
        str(at): Steps(function=KERNEL.address, **dict(zip(Steps.__annotations__, np.transpose(steps), strict=True)))
        for at, steps in enumerate(scripts)
    }
    made = Simulation(workload, policies.make(policy), built=built)
    made.state.progress.kills_delayed = kills
    return made


def test_paces_multiply_and_pauses_add_up():
    # 10 s of work by time 10, 5 more by 20, a halt until 50 less 10 given back, then a quarter of the speed.
    one = [(10, 0, PACE, 0.5), (20, 0, PAUSE, 20), (35, 0, PAUSE, -10)]
    other = [(25, 0, PAUSE, 10), (30, 0, PACE, 0.5)]
    result = simulation(jobs(1, (0, 100, 1)), one, other).result()
    assert result.jobs["end"].to_pylist() == [40 + 85 * 4]
    assert result.metrics["jobs_killed"] == 0


def test_a_delay_kills_if_the_limit_is_hard():
    result = simulation(jobs(2, (0, 100, 2), (0, 5, 2)), [(20, 0, PACE, 0.5), (30, 0, PAUSE, 10)], kills=True).result()
    assert result.jobs["end"].to_pylist() == [100, 105]
    assert (result.metrics["jobs_killed"], result.metrics["unfinished_work"]) == (1, 2 * (100 - 20 - 70 / 2))


def test_each_size_is_a_row_of_attempts_and_an_interrupted_job_asks_for_its_own_again():
    steps = [(10, 0, RESIZE, 1), (30, 0, RESIZE, 2), (30, 0, RESIZE, 3), (40, 0, INTERRUPT, 0)]
    result = simulation(jobs(4, (0, 100, 4), (0, 15, 3)), steps).result()
    rows = sorted(tuple(row.values()) for row in result.attempts.to_pylist())
    assert rows == [
        (1, 0, 10, 4, False),
        (1, 10, 30, 1, False),
        (1, 30, 40, 3, False),
        (1, 40, 140, 4, True),
        (2, 10, 25, 3, True),
    ]
    assert result.metrics["utilization"] == (40 + 20 + 30 + 400 + 45) / (4 * 140)
    assert result.metrics["interruptions"] == 1
    assert result.jobs["wait"].to_pylist() == [0, 10]
    assert len(evalys_table(result)) == 5


def test_a_job_may_start_on_no_processors_of_its_own_or_take_another_shape():
    result = simulation(jobs(2, (0, 100, 2), (0, 90, 2), (0, 10, 2)), [(10, 1, START_WITH, 0), (20, 2, RESHAPE, 1)])
    assert result.result().attempts.select(["start", "end", "size"]).to_pydict() == {
        "start": [0, 10, 100],
        "end": [100, 100, 120],
        "size": [2, 0, 1],
    }


def test_growing_beyond_the_free_processors_is_refused():
    with pytest.raises(PolicyError, match="gave job 1 4 processors at time 5, but it holds 2 and 1 are free"):
        simulation(jobs(3, (0, 100, 2)), [(5, 0, RESIZE, 4)]).result()


def test_the_planner_refuses_a_new_size_where_a_node_has_several_processors():
    workload = jobs(4, (0, 100, 2)).on(read_machine({"nodes": {"n": {"count": 2, "cores": 2}}}))
    with pytest.raises(PolicyError, match="only where each processor is a node"):
        simulation(workload, [(5, 0, RESIZE, 1)]).result()


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm", "genetic"])
def test_random_scripts_keep_the_books(policy):
    workload, random, count = crowded(3, count=50, span=100), np.random.default_rng(1), 4000
    actions = random.choice([PACE, PAUSE, RESIZE_IF_FREE, INTERRUPT], count, p=[0.3, 0.2, 0.45, 0.05])
    steps = np.column_stack([random.integers(1001, 2500, count), random.integers(0, 50, count), actions])
    run = simulation(workload, np.column_stack([steps, random.integers(1, 5, count)]), policy=policy)
    usage = Usage.zeros(0, payer=np.arange(50), amount=np.zeros(50), half_life=np.inf)
    for time in (1100, 1333, 1800, np.inf):
        update_usage(usage, run.run(until=time).state, run.now)
    result = run.result()
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    assert len(start) > 50 + result.metrics["interruptions"] > 50
    assert peak_use(result.attempts) <= workload.machine_size
    assert usage.amount == pytest.approx(np.bincount(result.attempt_rows, (end - start) * size))
    ran = np.bincount(result.attempt_rows, end - start)
    assert result.jobs["wait"].to_numpy() + ran == pytest.approx(end[-50:] - workload.submit)
    busy = result.metrics["utilization"] * result.metrics["makespan"] * workload.machine_size
    assert busy == pytest.approx(usage.amount.sum())
