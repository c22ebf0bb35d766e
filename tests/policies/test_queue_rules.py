"""Arrays, cancellations, limits and recorded states on random workloads, against the slow model and each other."""

import math
from functools import partial

import numpy as np
import pytest

import policies
from sim_engine import Simulation, simulate
from tests.support.machines import MACHINES, QUEUE_LIMITS, SITES, on, queued, with_columns, with_record
from tests.support.slow_queue import SlowQueue
from tests.support.workloads import crowded

BACKFILLS = {
    "none": ({"backfill": "none"}, SlowQueue.none),
    "first-fit": ({"backfill": "first-fit"}, partial(SlowQueue.easy, depth=0)),
    "easy": ({}, SlowQueue.easy),
    "replan": ({"backfill": "replan"}, partial(SlowQueue.easy, depth=math.inf)),
    "conservative": ({"backfill": "conservative"}, SlowQueue.conservative),
}
RULES = {
    "no limits": {"dependencies": True},
    "all limits": QUEUE_LIMITS,
    "first limits": QUEUE_LIMITS | {"limit_rule": "first"},
    "one place": {"dependencies": True, "max_submitted": 1, "max_accruing": 1},
    "windows": MACHINES["windows"] | {"dependencies": True, "user_max_submitted": 4},
    "several partitions": SITES["several partitions"] | {"user_max_run_minutes": {"cores": 20}},
}


def compare(workload, machine, backfill, order, overrun=False):
    settings, select = BACKFILLS[backfill]
    slow = SlowQueue(workload, machine, order, overrun=overrun)
    start, end, ages_from = zip(*slow.run(partial(select, slow)), strict=True)
    state = Simulation(workload, policies.make("easy", settings | {"order": order}), overrun=overrun).run().state
    assert (state.start.tolist(), state.end.tolist()) == (list(start), list(end))
    aged = [job for job, time in enumerate(ages_from) if time is not None and not slow.jobs[job].started_at > 0]
    assert state.accrues_from[aged].tolist() == [ages_from[job] for job in aged]


@pytest.mark.parametrize("backfill", BACKFILLS)
@pytest.mark.parametrize("rules", RULES)
@pytest.mark.slow
def test_the_slow_model_agrees(rules, backfill):
    for seed, order in enumerate(["fcfs", "wfp3", "sjf"]):
        compare(*on(queued(seed + 10 * len(backfill), 22), RULES[rules]), backfill, order, overrun=seed == 2)


@pytest.mark.parametrize("backfill", ["easy", "conservative"])
@pytest.mark.parametrize("rules", RULES)
def test_the_slow_model_agrees_on_a_recorded_state(rules, backfill):
    """The record is of a machine without these rules, and for odd seeds of a larger one."""
    for seed, order in enumerate(["f1", "wfp3", "fcfs", "sjf"]):
        log, overrun = queued(seed + len(backfill), 24, span=20), seed == 2
        elsewhere = on(log, {"size": 16 + 16 * (seed % 2)})[0].under(overrun)
        workload, machine = on(with_record(log, elsewhere, policies.make("first-fit")), RULES[rules])
        compare(workload.from_recorded_state(1120 + 5 * (seed // 2)), machine, backfill, order, overrun)


def later_schedule(result, time):
    return [job for job in result.jobs.select(["job_id", "start", "end", "wait"]).to_pylist() if job["start"] >= time]


@pytest.mark.parametrize("machine", [None, "pools", "all limits", "first limits"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"order": "f1", "estimate": "last-two"},
        {"order": "multifactor", "order.age": 1000, "order.max_age": 900, "order.fairshare": 2000, "backfill": "slurm"},
    ],
    ids=["easy", "predictions", "slurm"],
)
def test_a_replay_resumes_from_its_own_record(machine, settings):
    policy = policies.make("easy", settings)
    for seed in range(3):
        log = queued(seed, 80, span=150) if machine else crowded(seed, 80, span=150)
        if machine:  # this record does not say which nodes and which partition a job had
            keys = {key: value for key, value in (MACHINES | RULES)[machine].items() if key != "nodes"}
            log = on(with_columns(log, partitions=[""] * len(log)), keys)[0]
        whole, recorded = simulate(log, policy), with_record(log, log, policy)
        for time in np.unique(log.submit)[[5, 20, -2]]:  # a run has a pass at these times in any case
            resumed = simulate(recorded.from_recorded_state(time), policy)
            assert later_schedule(resumed, time) == later_schedule(whole, time), (seed, time)
            assert resumed.workload.jobs_read == log.jobs_read
