import math
from functools import partial

import pytest

from tests.support.machines import LIMITS, MACHINES, SITES, attempt_starts, demanding, on, submitted
from tests.support.slow_machine import SlowMachine

BACKFILLS = {
    "none": ({"backfill": "none"}, SlowMachine.none),
    "first-fit": ({"backfill": "first-fit"}, partial(SlowMachine.easy, depth=0)),
    "easy": ({}, SlowMachine.easy),
    "easy, depth 3": ({"backfill.depth": 3}, partial(SlowMachine.easy, depth=3)),
    "replan": ({"backfill": "replan"}, partial(SlowMachine.easy, depth=math.inf)),
    "conservative": ({"backfill": "conservative"}, SlowMachine.conservative),
}
VARIANTS = [
    {},
    {"order": "wfp3", "place": "best-fit"},
    {"order": "sjf", "overrun": True},
    {"order": "ljf", "place": "best-fit", "factor": 0.5},
]


def compare(machine, backfill, seed, count, order="fcfs", place="first-fit", overrun=False, factor=1):
    settings, select = BACKFILLS[backfill]
    workload, machine = on((submitted if machine in SITES else demanding)(seed, count), (MACHINES | SITES)[machine])
    slow = SlowMachine(workload, machine, order, place, overrun, factor)
    settings = settings | {"order": order, "place": place, "estimate": "scaled", "estimate.factor": factor}
    assert attempt_starts(workload, "easy", settings, overrun=overrun) == slow.run(partial(select, slow)), (
        f"seed {seed}"
    )


@pytest.mark.parametrize("backfill", BACKFILLS)
@pytest.mark.parametrize("machine", MACHINES | SITES)
@pytest.mark.slow
def test_every_machine_with_every_backfill(machine, backfill):
    for seed, variant in enumerate(VARIANTS):
        compare(machine, backfill, seed, 20 if backfill in ("replan", "conservative") else 30, **variant)


@pytest.mark.parametrize("machine", ["pools", "shared nodes", "windows"])
def test_queues_long_enough_to_use_the_index(machine):
    compare(machine, "easy", 5, 120)


@pytest.mark.parametrize("rule", ["all", "first"])
def test_limits_of_every_kind_on_long_queues(rule):
    for seed in range(6):
        workload, machine = on(demanding(seed, 60, span=60), LIMITS | {"limit_rule": rule})
        slow = SlowMachine(workload, machine)
        assert attempt_starts(workload, "first-fit") == slow.run(partial(slow.easy, 0)), f"seed {seed}"
