"""Comparisons on verdict replicas, against replays made here; and the paragraph on the recommended trial."""

import csv
import json
import math
import subprocess

import numpy as np
import pytest

import policies
from orchestrator.output.study_summary import print_results
from sim_engine import PolicyError, generate_workload, simulate
from sim_engine.base.atomic import to_json
from sim_engine.effects.registry import METRICS
from sim_engine.workloads.ensemble import Ensemble
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.registry import reporter_for
from sweeps.report.contrasts import REPLICAS, STORED_JOBS, Contrast, contrast
from sweeps.report.doubts import DIFFERENT_WORK, FAILED_REPLICA, GROWING_BACKLOG, trusted
from sweeps.report.entries import Results
from sweeps.report.page import page_text
from sweeps.report.replica_statistics import pooled_ratio
from sweeps.report.statistics import Interval
from sweeps.report.verdict_words import standing_sentences
from tests.support.studies import run_here, write_study

MADE = {"jobs": 3000, "machine_size": 8, "load": 0.6}
KEYS = {"workloads": {"generate": MADE}, "space": None, "periods": None, "search": None, "policy": "easy"}
KEYS |= {"baselines": ["fcfs"], "ensemble": {"verdict": 6}}
OBJECTIVES = "mean_bounded_slowdown", "max_wait"


def results_of(place, name="out", **keys):
    return Results(run_here(write_study(place, **KEYS | keys), place / name))


def paragraph(results):
    return reporter_for(results.folder).recommendation()


@pytest.fixture(scope="module")
def two_logs(tmp_path_factory):
    workloads = [{"generate": MADE | {"seed": seed}, "name": f"log-{seed}"} for seed in (0, 1)]
    keys = {"space": {"policy": ["easy", "first-fit"]}, "search": {"sampler": "grid"}, "policy": None}
    bound = {"metric": "max_wait", "max": 9, "relative_to": "fcfs"}
    return results_of(tmp_path_factory.mktemp("two"), workloads=workloads, constraints=bound, **keys)


@pytest.mark.parametrize("metric", [*OBJECTIVES, "utilization"])
def test_the_estimate_is_of_the_history_and_the_interval_of_the_replicas(two_logs, metric):
    log = generate_workload(**MADE)
    ensemble = Ensemble(log, log.time_at(0.6), math.nextafter(log.submit[-1], math.inf))
    periods = [log.split(0.6)[1], *(ensemble.replica(number) for number in range(1, 7))]
    ours, theirs = (
        np.array([simulate(own, policies.make(name)).metrics[metric] for own in periods]) for name in ("easy", "fcfs")
    )
    found = contrast(two_logs, two_logs.trials[0], two_logs.baselines[0], metric, "log-0")
    assert (found.method, found.count, found.theirs) == (REPLICAS, 6, pytest.approx(theirs[0]))
    assert [found.interval.estimate, *found.on_replicas] == pytest.approx(ours / theirs)
    reach = np.log(found.interval.high / found.interval.low) / 2
    assert 2.5 <= reach / np.log(ours / theirs)[1:].std(ddof=1) < 8


def test_logs_are_pooled_by_the_geometric_mean_everywhere(two_logs):
    trial, fcfs = two_logs.recommended, two_logs.baselines[0]
    one, other, both = (contrast(two_logs, trial, fcfs, OBJECTIVES[0], name) for name in ("log-0", "log-1", None))
    ratio = math.sqrt(one.interval.estimate * other.interval.estimate)
    assert both.interval.estimate == pytest.approx(ratio) == trial.row[f"ratio_held_out_{OBJECTIVES[0]}"]
    assert math.sqrt(one.interval.low * other.interval.low) < both.interval.low < ratio
    sections = {section.name: section for section in reporter_for(two_logs.folder).sections(False)}
    pooled, front = (list(csv.DictReader(sections[name].table.csv().splitlines())) for name in ("pooled", "pareto"))
    assert float(pooled[0]["high %"]) == pytest.approx(100 * (both.interval.high - 1))
    assert float(front[trial.row["trial"]][f"held-out {OBJECTIVES[0]} over fcfs"]) == pytest.approx(ratio)
    assert rf"$-${100 * (1 - ratio):.0f}\%" in sections[f"logs-{OBJECTIVES[0]}"].table.latex()
    assert [row[0] for row in sections["replicas"].table.rows] == ["log-0", "log-0", "log-1", "log-1"]
    assert f"against fcfs, its mean bounded slowdown is {1 - ratio:.0%} lower" in paragraph(two_logs).text


def test_seeds_that_differ_on_every_log_widen_the_pooled_interval(two_logs):
    """The grid's two policies stand for an agent's two seeds."""
    seeds, fcfs = two_logs.trials, two_logs.baselines[0]
    one, other, both = (contrast(two_logs, seeds, fcfs, "mean_wait", name) for name in ("log-0", "log-1", None))
    independent = pooled_ratio([one.interval, other.interval], "ab")
    assert both.interval.low < independent.low < both.interval.estimate < independent.high < both.interval.high


def test_the_terminal_and_the_page_open_with_the_paragraph(two_logs, capsys):
    reporter, found = reporter_for(two_logs.folder), paragraph(two_logs)
    print_results(reporter)
    assert capsys.readouterr().out.split()[: len(found.paragraph.split())] == found.paragraph.split()
    title, paragraphs, notes, command = reporter.opening(False)
    page = page_text(title, paragraphs, notes, [], command=command)
    assert page.partition("</h1>\n")[2].startswith(f'<p class="answer">Trial {found.trial.row["trial"]} is recommended')
    assert "It kept the constraint in that period" in found.text
    content = json.loads(to_json(found.content()))
    assert [(item["metric"], item["low"] < item["high"]) for item in content["comparisons"]] == [
        (metric, True) for metric in OBJECTIVES
    ]


def test_without_replicas_the_stored_jobs_serve_and_the_text_says_so(tmp_path):
    results = results_of(tmp_path, ensemble={"verdict": 0})
    mean, longest = (contrast(results, results.picks[0], results.baselines[0], metric) for metric in OBJECTIVES)
    assert (mean.method, mean.verdict, longest.method, longest.verdict) == (STORED_JOBS, "better", "", "no interval")
    assert "intervals come from resampling 8 blocks of one replay's jobs" in paragraph(results).text


def test_a_replica_that_fails_withholds_the_verdict(tmp_path, monkeypatch):
    replay = Evaluator.replay

    def fragile(self, settings, number):
        if self.plan.scenarios[number].replica == 2 and settings["backfill"] == "easy":
            raise PolicyError("out of luck")
        return replay(self, settings, number)

    monkeypatch.setattr(Evaluator, "replay", fragile)
    results = results_of(tmp_path)
    found = contrast(results, results.picks[0], results.baselines[0], "mean_wait")
    assert (found.doubt, found.interval.estimate < 1, math.isnan(found.interval.high)) == (FAILED_REPLICA, True, True)
    assert any("failed on a replica" in note and "out of luck" in note for note in reporter_for(results.folder).notes())


def test_a_trial_that_loses_and_breaks_its_constraint_is_said_to(tmp_path):
    bound = {"metric": "mean_wait", "max": 1, "relative_to": "easy"}
    keys = {"policy": None, "space": {"policy": ["fcfs"]}, "search": {"sampler": "grid"}, "objectives": "mean_wait"}
    results = results_of(tmp_path, baselines=["easy"], constraints=bound, **keys)
    found, ratio = paragraph(results), results.recommended.row["ratio_held_out_mean_wait"]
    assert found.text.startswith("No trial is feasible.")
    assert "On mean wait, it clearly loses to easy." in found.text
    assert f"It broke a constraint in that period: its mean wait is {ratio:.3g} times that of easy" in found.text
    assert found.keeps_constraints is False


def test_each_point_of_an_axis_has_its_own_verdict(tmp_path):
    results = results_of(tmp_path, workloads={"generate": MADE, "load": [0.5, 1.6]}, objectives="mean_wait")
    found = paragraph(results)
    assert [item.verdict for _, item in found.contrasts] == ["better", f"no verdict: {GROWING_BACKLOG}"]
    assert "it clearly beats fcfs at 1 of the 2 points (with no verdict at 1)." in found.text


@pytest.mark.slow
def test_the_assumption_of_test_runs_is_stated_wherever_they_are_shown(tmp_path):
    results = results_of(tmp_path, policy={"test_runs": "short"}, ensemble={"verdict": 0})
    for text in (paragraph(results).text, " ".join(reporter_for(results.folder).notes())):
        assert "Test runs assume that a job can be stopped" in text
        assert "Stopped tests lost" in text
    assert "lost_to_tests" in results.metrics
    assert results.picks[0].label.shown.endswith("test runs")


@pytest.mark.slow
def test_the_command_works_when_it_is_pasted(tmp_path, schedlab):
    """A real shell splits it. The study's files are gone by then, and the folder has an awkward name."""
    (tmp_path / "own.py").write_text("from schedlab import metric\nmetric(len, name='count', pooling='sum')\n")
    keys = {"plugins": "own.py", "power": {"node_watts": 100}, "machine": {"size": 8, "user_max_running": 3}}
    keys |= {"space": {"order.size": {"low": -1, "high": 1}}, "policy": {"order": "weighted"}, "search": {"trials": 2}}
    results = results_of(tmp_path, "it's $HOME; a *", ensemble={"search": 2, "verdict": 3}, **keys)
    for name in ("own.py", "study.yaml"):
        (tmp_path / name).unlink()
    shell = ["sh", "-c", f"printf '%s\\n' {paragraph(results).command}"]
    program, *arguments = subprocess.run(shell, capture_output=True, text=True, check=True).stdout.splitlines()
    assert program == "schedlab"
    printed = schedlab(*arguments).out
    assert f"Settings of trial {results.folder.recommended}" in printed
    assert "Every stored score came out the same." in printed
    assert "Training scores are geometric means over 2 replicas" in " ".join(reporter_for(results.folder).lead())


BETTER, WORSE, AHEAD, BEHIND = (0.5, 0.4, 0.6), (2, 1.5, 3), (0.9, 0.7, 1.2), (1.1, 0.8, 1.4)
EQUAL, UNSURE, MISSING = (1, 1, 1), (1.1, math.nan, math.nan), (math.nan,) * 3


def compared(baseline, metric, ends, doubt=""):
    return Contrast("trial", baseline, metric, 1, trusted(Interval(*ends), doubt), doubt)


@pytest.mark.parametrize(
    ("intervals", "doubt", "text"),
    [
        ((BETTER, BETTER), "", "On both objectives, it clearly beats X."),
        ((WORSE, WORSE), "", "On both objectives, it clearly loses to X."),
        ((BETTER, WORSE), "", "On mean wait, it clearly beats X. On maximum wait, it clearly loses to X."),
        ((BETTER, BEHIND), "", "On mean wait, it clearly beats X. On maximum wait, it does not clearly differ from X."),
        ((AHEAD, BEHIND), "", "On both objectives, it does not clearly differ from X."),
        ((EQUAL, EQUAL), "", "On both objectives, it equals X."),
        ((UNSURE, UNSURE), "", "On both objectives, it is behind X with no verdict (there is no interval)."),
        ((MISSING, MISSING), "", "On both objectives, it has no verdict against X (a score is missing)."),
        ((BETTER, BETTER), GROWING_BACKLOG, "On both objectives, it is ahead of X with no verdict (a backlog grows)."),
        ((BETTER, BETTER), DIFFERENT_WORK, "It cannot be compared with X, which ran different work."),
    ],
)
def test_the_words_for_each_standing(intervals, doubt, text):
    found = [compared("X", *pair, doubt) for pair in zip(("mean_wait", "max_wait"), intervals, strict=True)]
    assert " ".join(standing_sentences(found, METRICS)) == text


def test_baselines_that_stand_alike_share_a_clause_and_losses_come_first():
    standings = {"A": (BETTER,), "B": (AHEAD,), "C": (BETTER,), "D": (WORSE,), "E": (WORSE, GROWING_BACKLOG)}
    found = [compared(name, "mean_wait", *own) for name, own in standings.items()]
    assert list(standing_sentences(found, METRICS)) == [
        "On mean wait, it clearly loses to D, clearly beats A and C, does not clearly differ from B, and is behind E "
        "with no verdict (a backlog grows)."
    ]


@pytest.mark.parametrize(
    ("points", "clause"),
    [
        ((BETTER, BETTER), "clearly beats X at every point"),
        ((AHEAD, EQUAL), "does not clearly differ from X at any point"),
        ((AHEAD, UNSURE), "has no verdict against X at 1 of the 2 points"),
        (
            (BETTER, BETTER, WORSE, UNSURE, AHEAD),
            "clearly loses to X at 1 of the 5 points (with a clear win at 2 and no verdict at 1)",
        ),
    ],
)
def test_no_point_hides_a_loss_or_a_missing_verdict(points, clause):
    found = [compared("X", "mean_wait", ends) for ends in points]
    assert list(standing_sentences(found, METRICS)) == [f"On mean wait, it {clause}."]
