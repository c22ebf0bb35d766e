"""The report's section on slowdown against utilisation."""

import csv

import numpy as np
import pyarrow as pa
import pytest

import policies
from sim_engine import simulate
from sweeps.finished.report import write_report
from sweeps.loading import open_folder
from sweeps.report.contrasts import against_baselines
from sweeps.report.entries import Results
from sweeps.report.interval_sections import interval_figure
from sweeps.report.variability import bands_of
from tests.support.studies import run_here, write_study
from tests.support.workloads import jobs


def test_utilization_during_each_job():
    result = simulate(jobs(10, (0, 100, 5), (50, 100, 3), (200, 10, 10)), policies.make())
    assert result.utilization_during_jobs() == pytest.approx([0.65, 0.55, 1])


def test_bands_leave_out_single_processors_and_include_their_upper_edge():
    columns = {"size": [1, 2, 2, 2], "utilization": [1, 0.95, 0.96, 1], "neighbor_slowdown": [9, 1.5, 1, 1.2]}
    lower, upper = bands_of([pa.table(columns | {"interference_slowdown": np.arange(4.0)})])
    assert lower == (4, 1, 1.5, 0, 1.5, 1.5, 1)
    assert upper == pytest.approx((5, 2, 1.1, 0.1, 1.198, 1.2, 2.5))


@pytest.mark.slow
def test_the_report_has_the_policies_that_met_interference(tmp_path):
    baselines = [{"place": "random-node", "label": "random"}, {"interference": False, "label": "quiet"}]
    keys = {"interference": True, "baselines": baselines, "space": {"place": ["contiguous"]}, "policy": None}
    run_here(write_study(tmp_path, **keys, search={"sampler": "grid"}), tmp_path / "out")
    assert "Slowdown against utilisation" in write_report(open_folder(tmp_path / "out")).read_text()
    rows = list(csv.DictReader((tmp_path / "out/tables/variability.csv").read_text().splitlines()))
    assert {row["policy"] for row in rows} == {"trial 0", "random"}
    assert max(float(row["max"]) for row in rows) > 1


def test_intervals_are_of_the_objective_itself_and_only_against_baselines_that_have_it(tmp_path):
    objectives = ["mean_neighbor_slowdown", "p99_interference_slowdown", "mean_groups", "mean_contention_slowdown"]
    baselines = [{"place": "random-node", "label": "random"}, {"interference": False, "label": "quiet"}]
    keys = {"interference": True, "baselines": baselines, "policy": {"place": "contiguous"}, "periods": None}
    keys["extra_metrics"] = objectives[3:]  # the jobs store nothing of it
    results = Results(run_here(write_study(tmp_path, **keys, space=None, objectives=objectives[:3]), tmp_path / "out"))
    contrasts = against_baselines(results)
    ours, theirs = results.picks[0], results.baselines[0]
    found = {(item.baseline, item.metric): item.interval.estimate for item in contrasts if item.metric in objectives}
    assert found == pytest.approx(
        {("random", name): ours.score("held_out", name) / theirs.score("held_out", name) for name in objectives[:3]}
    )
    assert len(interval_figure(contrasts).axes) == 7  # with mean_response, since the run times differ
