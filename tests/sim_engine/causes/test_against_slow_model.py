"""The observer's causes against a model that judges every job afresh, from lists of stays."""

import math
import os
from collections import Counter, defaultdict
from functools import partial

import pytest

import policies
from sim_engine import InputError, Simulation
from sim_engine.causes.observer import Observer
from tests.policies.test_slurm_sites import SITE_MACHINES, WEIGHTS, varied
from tests.support.machines import MACHINES, QUEUE_LIMITS, SITES, on, queued
from tests.support.slow_causes import PERIOD, SlowCauses
from tests.support.slow_queue import SlowQueue
from tests.support.slow_slurm import model_of

SEEDS = range(30 if os.environ.get("SCHEDLAB_TEST_LONG") else 1)
ALL = MACHINES | SITES | {"plain": {}}
BACKFILLS = {"none": SlowQueue.none, "easy": SlowQueue.easy, "conservative": SlowQueue.conservative}


def plain(cause):
    """As the slow model has it."""
    if cause.kind in ("reservation", "maintenance", "drain"):
        return PERIOD
    return str(cause.kind), cause.resource.partition(":")[0] if cause.kind == "resource" else ""


def compare(workload, policy, slow):
    """Both judge at their own instants, so sums can differ where a job comes to overlap a period between two."""
    expected, observer = slow.run(), Observer(Simulation(workload, policy))
    for time, causes in expected.items():
        waiting = observer.run(time).waiting()
        if observer.simulation.now == time:
            assert dict(zip(waiting.job.tolist(), map(plain, waiting.causes), strict=True)) == causes, time
    if not (workload.machine and workload.machine.periods):
        causes, sums = observer.run(math.inf).causes(), defaultdict(Counter)
        for job, cause, seconds in zip(causes.job, causes.cause, causes.seconds, strict=True):
            sums[job][plain(causes.causes[cause])] += seconds
        assert sums == slow.seconds()
    assert any(expected.values()) or len(SEEDS) > 1


@pytest.mark.parametrize("machine", [*ALL, "queue limits"])
@pytest.mark.slow
def test_with_counted_nodes(machine):
    for seed in SEEDS:
        seed += len(machine)
        backfill = list(BACKFILLS)[seed % 3]
        try:
            workload, keys = on(queued(seed, 20, span=5), ALL.get(machine, QUEUE_LIMITS))
        except InputError:  # a cycle through an array
            continue
        model = SlowQueue(workload, keys)
        compare(
            workload,
            policies.make("easy", {"backfill": backfill}),
            SlowCauses(model, partial(BACKFILLS[backfill], model), keys),
        )


@pytest.mark.parametrize("machine", [*SITE_MACHINES, "named nodes", "several partitions", "types of GPU", "windows"])
@pytest.mark.slow
def test_with_slurm(machine):
    for seed in SEEDS:
        policy = policies.make("slurm", WEIGHTS | {"backfill.queue_depth": 3, "backfill.bf_licenses": seed % 2 == 1})
        workload, keys = on(varied(seed, 18), (ALL | SITE_MACHINES)[machine])
        model = model_of(workload, keys, policy.settings)
        compare(workload, policy, SlowCauses(model, model.select, keys))
