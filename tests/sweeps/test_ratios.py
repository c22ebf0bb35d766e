"""The ratios to the lower bounds in studies."""

from pathlib import Path

import numpy as np
import pytest

from sim_engine.effects.registry import METRICS
from sim_engine.metrics.definitions import BOUNDS, RATIOS
from sweeps.evaluation.scores import Pooling, Series
from sweeps.finished.compare import Comparison
from sweeps.loading import open_folder
from sweeps.report.contrasts import against_baselines
from sweeps.report.entries import Results
from sweeps.report.summary import front_section
from tests.support.studies import run_here, write_study


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("ratios")
    return run_here(write_study(place, objectives=["response_ratio"], search={"trials": 4}), place / "out")


def test_a_pooled_ratio_is_the_ratio_of_the_pooled_values_and_can_be_an_objective(folder):
    assert len(folder.plan().in_period("train")) > 1
    score = {name: folder.trials[f"train_{name}"].to_numpy() for name in METRICS}
    assert score["makespan_ratio"] == pytest.approx(score["makespan"] / score["makespan_bound"], rel=1e-9)
    assert score["response_ratio"] == pytest.approx(score["mean_response"] / score["response_bound"], rel=1e-9)
    assert len(set(score["response_bound"])) == 1
    assert Results(folder).picks[0].row["trial"] == score["mean_response"].argmin()
    assert not {item.metric for item in against_baselines(Results(folder))} & set(RATIOS)


def test_a_window_that_was_stored_without_bounds_leaves_the_score_without_them():
    rows, places = np.ones((2, len(METRICS))), [list(METRICS).index(item.name) for item in BOUNDS]
    rows[0, places] = np.nan
    scores = Pooling([Series()] * 2, METRICS)(rows)
    assert np.flatnonzero(np.isnan(scores)).tolist() == places


def test_the_report_and_the_comparison_show_the_ratios_also_beside_an_old_folder(folder):
    assert {f"held-out {name}" for name in RATIOS} < set(front_section(Results(folder)).table.header)
    old = open_folder(Path(__file__).parents[1] / "samples" / "study-2")
    for folders in ([old, folder], [folder, old]):
        table = Comparison(folders).table()
        shown = {(row[0], row[table.header.index("response_ratio")] != "-") for row in table.texts}
        assert shown == {("study-2", False), ("out", True)}
