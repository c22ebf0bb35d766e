"""Orders that trust predictions in part."""

import csv

import numpy as np
import pytest

import policies
from policies.stage_settings import knows_the_future
from sim_engine import InputError, Workload, simulate
from sweeps.report.entries import Results
from sweeps.report.grid import grid_sections
from tests.support.slow_model import ORDERS, SlowModel
from tests.support.studies import run_here, write_study
from tests.support.workloads import crowded, jobs, starts

NOISY = {"estimate": "oracle", "estimate.error": 2}


@pytest.mark.parametrize(("trust", "order"), [(0, "fcfs"), (1, "sjf")])
@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_the_ends_of_trust_are_the_two_orders(trust, order, backfill):
    for seed in range(5):
        common, workload = NOISY | {"backfill": backfill}, crowded(seed)
        blended = starts(workload, "easy", common | {"order": "trust", "order.trust": trust})
        assert blended == starts(workload, "easy", common | {"order": order})


@pytest.mark.parametrize("trust", [0.25, 0.5, 0.9])
def test_no_job_is_overtaken_by_one_submitted_too_much_later(trust):
    settings, nearest = NOISY | {"order": "trust", "order.trust": trust}, 0
    for seed in range(10):
        workload = crowded(seed, count=100, span=300)
        result = simulate(workload, policies.make("fcfs", settings), seed=seed)
        start, submit = result.jobs["start"].to_numpy(), workload.submit
        later_by = np.where(start < start[:, None], submit - submit[:, None], 0).max(axis=1)
        nearest = max(nearest, (later_by / (trust / (1 - trust) * result.estimates)).max())
    assert 0.8 < nearest < 1


class SlowPredicted(SlowModel):
    """Ranks on true run times, and plans on limits."""

    def sorted(self, jobs, order):
        return sorted(jobs, key=lambda j: (ORDERS[order](j.size, j.runtime, self.now - j.submit, 0), j.row))


@pytest.mark.parametrize("by", ["sjf", "wfp3"])
@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_predictions_drive_the_order_and_limits_the_reservations(by, backfill):
    settings = {"order": {"name": "predicted", "predictor": "oracle", "by": by}}
    assert knows_the_future(policies.make(backfill, settings).settings)
    for seed in range(8):
        assert starts(crowded(seed), backfill, settings) == SlowPredicted(crowded(seed), by, backfill).starts()


def test_a_backfill_order_on_an_oracle_matches_the_slow_model():
    settings = {"backfill.order": "predicted", "backfill.order.predictor": "oracle"}
    for seed in range(8):
        assert starts(crowded(seed), "easy", settings) == SlowPredicted(crowded(seed), backfill_order="sjf").starts()


def test_a_backfill_order_learns_from_jobs_that_started_without_being_ranked():
    """Jobs 0 and 1 start at once. Of their users' next jobs, 5 and 6, only one can be backfilled at time 1,010."""
    log = Workload.from_arrays(
        submit=[0, 0, 1000, 1000, 1001, 1002, 1003],
        runtime=[500, 50, 1000, 10, 10, 100, 100],
        size=[1, 1, 2, 1, 3, 1, 1],
        limit=[600, 600, 1000, 10, 10, 600, 600],
        user=[1, 2, 3, 3, 3, 1, 2],
        machine_size=3,
    )
    settings = {"backfill.order": "predicted", "backfill.order.predictor": "mean"}
    assert list(starts(log, "easy", settings))[5:] == [1110, 1010]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: policies.make("easy", order={"name": "predicted", "by": "fcfs"}).build(), "uses the estimate"),
        (lambda: policies.make("easy", order={"name": "predicted", "predictor": "speculative"}).build(), "requests"),
        (lambda: starts(jobs(1, (0, 1, 1)), "easy", {"order": "predicted"}), "predictor.by_request"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_a_grid_is_drawn_with_a_line_per_value_and_level_baselines(tmp_path):
    study = write_study(
        tmp_path,
        periods=None,
        policy={"estimate": "oracle", "order": "trust"},
        space={"order.trust": [0, 1], "estimate.error": [2, 0, 1]},
        search={"sampler": "grid", "held_out": "all"},
    )
    results = Results(run_here(study, tmp_path / "out"))
    (section,) = grid_sections(results)
    lines = {line.get_label(): line for line in section.figure.axes[0].lines}
    assert list(lines) == ["order trust 0", "order trust 1", "easy", "sjf"]
    slowdowns = results.folder.trials["held_out_mean_bounded_slowdown"].to_pylist()
    assert lines["order trust 1"].get_xydata().tolist() == [[0, slowdowns[4]], [1, slowdowns[5]], [2, slowdowns[3]]]
    assert set(lines["sjf"].get_ydata()) == {results.baselines[1].score("held_out", "mean_bounded_slowdown")}
    assert len(list(csv.reader(section.table.csv().splitlines()))) == 1 + 6 + 2
