import pytest

from tests.support.slow_model import ORDERS, SlowModel
from tests.support.workloads import crowded, starts

BACKFILLS = ["none", "first-fit", "easy", "conservative", "replan"]


@pytest.mark.parametrize("backfill", BACKFILLS)
@pytest.mark.parametrize("order", ORDERS)
def test_every_order_with_every_backfill(order, backfill):
    for seed in range(12):
        workload = crowded(seed)
        expected = SlowModel(workload, order, backfill).starts()
        assert starts(workload, "easy", {"order": order, "backfill": backfill}) == expected, f"seed {seed}"


@pytest.mark.parametrize("depth", [1, 2, 5])
@pytest.mark.parametrize(
    ("order", "backfill_order"), [("fcfs", None), ("fcfs", "sjf"), ("wfp3", "fcfs"), ("ljf", "wfp3")]
)
def test_easy_with_depth_and_its_own_order(order, backfill_order, depth):
    settings = {"order": order, "backfill.depth": depth, "backfill.order": backfill_order or "queue"}
    for seed in range(100, 125):
        workload = crowded(seed, machine_size=12)
        expected = SlowModel(workload, order, "easy", depth, backfill_order).starts()
        assert starts(workload, "easy", settings) == expected, f"seed {seed}"


@pytest.mark.parametrize("backfill", BACKFILLS)
@pytest.mark.parametrize(("overrun", "factor"), [(True, 1), (False, 0.5), (True, 0.5), (False, 2)])
@pytest.mark.slow
def test_jobs_that_outlive_their_plans(backfill, overrun, factor):
    settings = {"backfill": backfill, "estimate": "scaled", "estimate.factor": factor}
    for seed in range(200, 215):
        workload = crowded(seed)
        expected = SlowModel(workload, backfill=backfill, overrun=overrun, factor=factor).starts()
        assert starts(workload, "easy", settings, overrun=overrun) == expected, f"seed {seed}"


@pytest.mark.parametrize("order", ["fcfs", "sjf", "f3", "wfp3", "size * (wait % 70) - estimate"])
@pytest.mark.parametrize(("backfill", "depth"), [("first-fit", None), ("easy", 1), ("easy", 3)])
@pytest.mark.slow
def test_queues_long_enough_to_use_the_index_and_grow(order, backfill, depth):
    workload = crowded(7, count=700, machine_size=16, span=250)
    settings = {"order": order, "backfill": backfill} | ({"backfill.depth": depth} if depth else {})
    assert starts(workload, "easy", settings) == SlowModel(workload, order, backfill, depth).starts()


@pytest.mark.parametrize("backfill", ["conservative", "replan"])
def test_plans_for_a_hundred_jobs(backfill):
    workload = crowded(8, count=110, machine_size=24, span=15)
    assert starts(workload, backfill) == SlowModel(workload, backfill=backfill).starts()
