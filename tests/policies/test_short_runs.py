"""Test runs: against a slow model, the bound on what they delay, and what they do to the accounts."""

import math
from collections import Counter

import numpy as np
import pytest

import policies
from orchestrator.output.replay_summary import print_replay
from sim_engine import InputError, Simulation, Workload, read_machine, read_workload, simulate
from sim_engine.causes.observer import Observer
from sim_engine.workloads.restarts import restartable
from sweeps.conformance.case import Case
from sweeps.conformance.replays import verify_schedule
from sweeps.sites.replay import SingleReplay
from sweeps.sites.site import Site
from tests.support.machines import MACHINES, QUEUE_LIMITS, demanding, on, queued, with_columns
from tests.support.slow_short_runs import SlowShortRuns
from tests.support.workloads import crowded, jobs, peak_use

# On 4 processors: one job runs, the widest waits for it, and two arrive that EASY would not let past that one.
BLOCKED = jobs(4, (0, 1000, 2), (1, 500, 4), (2, 30, 1, 5000), (3, 400, 1, 5000))


def replay(workload, settings=None, effects=None, overrun=None, **keys):
    own = {f"test_runs.{key}": value for key, value in keys.items()}
    return simulate(workload, policies.make("easy-test-runs", own | (settings or {})), effects=effects, overrun=overrun)


def column(result, name):
    return result.jobs[name].to_pylist()


def test_a_short_job_ends_in_its_test_and_a_long_one_has_waited_through_it():
    result = replay(BLOCKED)
    assert column(result, "test_run") == ["", "", "ended", "stopped"]
    assert (column(result, "start"), column(result, "wait")) == ([0, 1000, 2, 1500], [0, 999, 0, 1497])
    assert column(result, "test_start")[2:] == [2, 3]
    metrics, capacity = result.metrics, 4 * 1900
    assert (metrics["interruptions"], metrics["lost_work"]) == (1, 90)
    assert metrics["lost_to_tests"] == pytest.approx(90 / capacity)
    assert metrics["utilization"] == pytest.approx((2000 + 2000 + 30 + 400) / capacity)
    assert metrics["mean_bounded_slowdown"] == pytest.approx((1 + 1499 / 500 + 1 + 1897 / 400) / 4)
    assert (metrics["backlog_jobs"], result.estimates.tolist()) == (2, [1000, 500, 5000, 5000])
    assert math.isnan(simulate(BLOCKED, policies.make("easy")).metrics["lost_to_tests"])


def test_a_restart_cost_is_lost_work_and_no_utilisation():
    log = with_columns(BLOCKED, burst_buffer=[0, 0, 0, 2])
    result = replay(log.on(read_machine({"preemption": {"restart": 100}, "pools": {"burst_buffer": 2}})))
    assert (column(result, "end")[3], result.metrics["lost_work"]) == (2000, 190)
    assert result.metrics["utilization"] == pytest.approx(4430 / 8000)
    assert result.resources["burst_buffer"] == pytest.approx(400 / 2000)


@pytest.mark.parametrize("machine", [{}, {"preemption": {"restart": 100}}, {"nodes": {"n": {"count": 2, "cores": 2}}}])
def test_a_test_goes_on_if_the_rest_of_its_job_can_be_backfilled(machine):
    log = jobs(4, (0, 1000, 2), (1, 500, 4), (2, 998, 2))
    result = replay(log.on(read_machine(machine)) if machine else log, effects={"power.node_watts": 10})
    assert (column(result, "test_run")[2], column(result, "start"), column(result, "end")[2]) == (
        "went on",
        [0, 1000, 2],
        1000,
    )
    assert (len(result.attempts), result.metrics["lost_work"], result.estimates[2]) == (3, 0, 998)


def test_a_test_cannot_go_on_on_other_nodes():
    nodes = {"a": {"count": 1, "cores": 1}, "b": {"count": 1, "cores": 1, "speed": 0.5}}
    log = jobs(2, (0, 100, 1), (1, 50, 2), (2, 300, 1)).on(read_machine({"nodes": nodes}))
    result = replay(log, {"backfill": "first-fit", "order": "ljf"}, first=False)
    assert column(result, "test_run")[2] == ""  # it simply starts
    result = replay(log, {"backfill": "none", "order": "-wait * (wait < 150) - estimate * (wait > 150)"}, delay="1h")
    assert (column(result, "test_run")[2], column(result, "start")[2], column(result, "end")[2]) == (
        "stopped",
        182,
        482,
    )


@pytest.mark.parametrize("seed", range(90))
def test_against_the_slow_model(seed):
    random = np.random.default_rng(seed)

    def one_of(*values):
        return values[random.integers(len(values))]

    log = crowded(seed, 50)
    if seed % 3 == 0:  # with batches
        log = log.part(log.jobs.take(np.repeat(np.arange(0, 50, 5), 5)))
    keys = {"length": one_of(10, 25, 50), "delay": one_of(0, 25, 60, 1800), "first": one_of(True, True, False)}
    keys["give_up"], share, overrun = one_of(1, 2, 8), one_of(1, 1, 0.6), one_of(False, False, True)
    order, backfill = one_of("fcfs", "sjf", "wfp3", "f1"), one_of("easy", "easy", "replan", "first-fit", "none")
    depth, inner, factor = one_of(1, 1, 2), one_of(None, "sjf"), one_of(1, 1, 0.5)
    settings = {"order": order, "backfill": backfill, "estimate": "scaled", "estimate.factor": factor}
    settings |= {"backfill.depth": depth, "backfill.order": inner or "queue"} if backfill == "easy" else {}
    options = {"order": order, "backfill": backfill, "depth": depth, "overrun": overrun, "factor": factor}
    options["backfill_order"] = inner if backfill == "easy" else None
    slow = SlowShortRuns(log, **keys, restartable=restartable(log, share), **options)
    result = replay(log, settings, overrun=overrun, share=share, **keys)
    assert column(result, "start") == slow.starts()
    assert (column(result, "test_run"), result.metrics["lost_work"]) == ([*slow.outcome.values()], slow.lost)


@pytest.mark.parametrize("machine", [{}, {"user_max_running": 1}, {"pools": {"burst_buffer": 1}}])
@pytest.mark.parametrize("runtime", [40, 200])
@pytest.mark.parametrize("delay", [0, 90, 600])
def test_an_endless_stream_of_tests_delays_the_head_by_at_most_its_allowance(delay, runtime, machine):
    stream = [(2 + 7 * at, runtime, 1, 5000 + at, 1) for at in range(400)]
    log = jobs(4, (0, 1000, 2, 1000, 2), (1, 500, 4, 500, 1), *stream)
    log = with_columns(log, burst_buffer=[0] + [1] * 401).on(read_machine(machine)) if machine else log
    result = replay(log, delay=delay)
    late = column(result, "start")[1] - 1000
    assert late <= delay
    if "user_max_running" in machine:  # a test would take the place that the head needs
        assert late == 0
    elif delay == 600:
        assert late > 90


@pytest.mark.parametrize("seed", range(20))
def test_no_head_starts_later_than_its_first_reservation_and_the_delay(seed):
    simulation = Simulation(
        crowded(seed, 60), policies.make("easy-test-runs", {"test_runs.length": 25, "test_runs.delay": 60})
    )
    state, promised = simulation.state, {}
    for time in range(1000, 7000, 5):
        simulation.run(until=time)
        running, waiting = np.flatnonzero(state.status == 2), np.flatnonzero(state.status == 1)
        in_test = running[state.tester.began[running] == state.start[running]]
        if len(waiting) and waiting[0] < min(in_test, default=math.inf):
            ends, size = state.planned_end[running], state.size[waiting[0]]
            promised.setdefault(waiting[0], min(end for end in ends if state.size[running] @ (ends > end) <= 8 - size))
    starts = column(simulation.result(), "start")
    assert promised
    assert all(starts[job] <= time + 60 for job, time in promised.items())


def test_a_stopped_job_keeps_its_key():
    calls = Counter()

    @policies.order(compiled=False, changes_with_time=False)
    def by_calls(job):
        calls[job.submit] += 1
        return job.submit + 100 * calls[job.submit]

    log = jobs(4, (0, 1000, 2), (1, 500, 4), (2, 400, 2, 5000), (3, 400, 3, 5000))
    assert column(replay(log, {"order": by_calls}, delay=0), "start") == [0, 1000, 1500, 1900]


def test_stages_with_state_learn_only_from_real_ends():
    ended = []

    @policies.estimate(compiled=False)
    class Learner:
        def on_end(self, job):
            ended.append(job.runtime)

        def __call__(self, job):
            return job.limit

    log = jobs(4, (0, 1000, 1), (1, 500, 4), (2, 30, 1, 5000), (3, 400, 1, 5000), (4, 600, 1))
    assert column(replay(log, {"estimate": Learner}), "test_run")[2:] == ["ended", "stopped", "went on"]
    assert ended == [30, 600, 1000, 500, 400]


def test_fair_share_is_charged_for_a_stopped_test():
    rows = (0, 1000, 2, 1000, 1), (1, 500, 4, 500, 1), (2, 400, 2, 5000, 2), (900, 400, 3, 5000, 3)
    log, settings = jobs(4, *rows), {"order": "multifactor", "order.fairshare": 1000, "backfill": "none"}
    log = with_columns(log, user=[1, 4, 2, 3], restartable=["no", "no", "", "no"])
    assert column(replay(log, settings), "start")[2:] == [1900, 1500]
    assert column(replay(log, settings, share=0), "start")[2:] == [1500, 1900]


@pytest.mark.parametrize("name", [*MACHINES, "queue limits"])
@pytest.mark.parametrize("seed", range(2))
def test_resources_limits_and_dependencies_hold(name, seed):
    log = queued(seed, 80, 40) if name == "queue limits" else demanding(seed, 80, 40)
    log, machine = on(log, MACHINES.get(name, QUEUE_LIMITS))
    result = replay(log, {"order": "deadline", "backfill": "deadline"} if seed else {}, length=25, delay=60)
    verify_schedule(Case(log, policies.make("easy-test-runs"), {}), result)
    assert {"ended", "stopped"} <= {*column(result, "test_run")}
    attempts, rows = result.attempts, result.attempt_rows
    if most := machine.get("user_max_in_use"):
        users = result.workload.user_number[rows]
        assert max(peak_use(attempts.filter(users == user)) for user in set(users)) <= most
    if machine.get("dependencies"):
        edges, began = result.workload.requests.edges, np.nan_to_num(column(result, "test_start"), nan=math.inf)
        assert (result.jobs["end"].to_numpy()[edges.before] <= began[edges.after]).all()


def test_which_jobs_are_restartable(tmp_path):
    rows = ["0,9,1,,", "0,9,1,No,", "0,9,1,,on-demand", "0,9,1,yes,on-demand", "0,9,1,,", "0,9,1,TRUE,"]
    (path := tmp_path / "log.csv").write_text("\n".join(["submit,runtime,size,Restartable,job_class", *rows]))
    log = with_columns(read_workload(path, machine_size=4), workflow=["", "", "", "", "w", "w"])
    assert restartable(log).tolist() == [True, False, False, True, False, True]
    assert restartable(log, 0).tolist() == [False, False, False, True, False, True]
    assert log.digest != with_columns(log, restartable=[""] * 6).digest
    assert restartable(crowded(1, 1000), 0.3).mean() == pytest.approx(0.3, abs=0.005)
    assert restartable(with_columns(BLOCKED, restartable=[1.0, 0.0, 1.0, None])).tolist() == [True, False, True, True]
    with pytest.raises(InputError, match=r"the column 'restartable' of .* holds 'maybe'; use yes, no"):
        replay(with_columns(BLOCKED, restartable=["maybe"] * 4))


def test_an_on_demand_job_never_makes_way():
    log = jobs(4, (0, 1000, 4), (1, 500, 4), (2, 30, 1, 5000))
    assert column(replay(log), "start")[1] == 1030
    assert column(replay(with_columns(log, job_class=["", "on-demand", ""])), "start")[1] == 1000


def test_a_long_array_is_not_tested_task_by_task():
    log = Workload.from_arrays(submit=[0] * 2000, runtime=[500] * 2000, size=[1] * 2000, machine_size=20)
    assert replay(log).metrics["interruptions"] == 1
    assert replay(log, give_up=10_000).metrics["interruptions"] > 1000


def test_what_cannot_be_used_with_test_runs_is_refused_by_name():
    with pytest.raises(InputError, match="in place of backfill=conservative"):
        policies.make("conservative", test_runs="short")
    with pytest.raises(InputError, match="test_runs=short cannot be used with the effect 'failures'"):
        replay(BLOCKED, effects={"failures.node_mtbf": "1y"})
    with pytest.raises(InputError, match="cannot be split by cause with test_runs"):
        Observer(Simulation(BLOCKED, policies.make("easy-test-runs")))
    with pytest.raises(InputError, match="jobs cannot be added"):
        Simulation(BLOCKED, policies.make("easy-test-runs")).add_jobs(BLOCKED.jobs.slice(3))


def test_a_replay_states_the_assumption_and_the_lost_work(capsys):
    assert SingleReplay(Site("generated", {}), []).account()["assumes"] == []
    single = SingleReplay(Site("generated", {}), ["test_runs=short"])
    (clause,) = (account := single.account())["assumes"]
    assert "started again from the beginning" in clause
    assert clause in account["warnings"]
    print_replay("", account, replay(BLOCKED))
    assert (
        "1 jobs ended in theirs, 0 went on running, and 1 were stopped. Stopped tests took 1.18%"
        in capsys.readouterr().out
    )
