"""Replays against recordings of a real Slurm. The targets are those of benchmarks/fidelity.py."""

import csv
import gzip

import pytest

from benchmarks import fidelity
from benchmarks.recorder import institute

pytestmark = pytest.mark.slow


@pytest.fixture(params=["institute", "light", "busy"])
def recording(request):
    if (own := fidelity.OWN_RECORDINGS / request.param).is_dir():
        return own
    if not (folder := request.getfixturevalue("data").parent / "real_slurm" / request.param).is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    return folder


def assert_met(figures, targets):
    figures = list(figures)
    assert sum(figure.at_least is not None or figure.at_most is not None for figure in figures) >= targets
    assert [figure for figure in figures if not figure.is_met] == []


def test_a_replay_gives_the_recorded_waits(recording):
    assert_met(fidelity.replay_figures(recording), targets=8)


def test_todays_jobs_predict_the_waits_under_other_settings(recording):
    assert_met(fidelity.prediction_figures(recording), targets=7)


@pytest.fixture
def buffalo(data):
    if not (folder := data / "sites" / "ub-micro").is_dir():
        pytest.skip("needs sites/ub-micro in SCHEDLAB_DATA")
    return folder


def test_an_independent_recording_agrees_in_mean_and_90th_percentile(buffalo):
    assert_met(fidelity.ub_figures(buffalo, with_constraints=True), targets=3)


def test_without_the_constraints_that_its_log_lacks_it_agrees_in_the_mean(buffalo):
    """The 90th percentile then misses its target of 10%, as docs/findings/validation.md reports."""
    mean, percentile, *others = fidelity.ub_figures(buffalo, with_constraints=False)
    assert_met([mean, *others], targets=2)
    assert percentile.value < 15


def test_jobs_are_matched_between_runs_whose_ids_differ(tmp_path):
    header = "JobID|User|Submit|Start|NodeList|SubmitLine\n"
    runs = {
        "first": [("1", 0, 5, "-n1"), ("2_1", 0, 7, "-a1"), ("3", 0, 1, "--dependency=after:1"), ("3", 4, 6, "")],
        "second": [("7", 0, 9, "-n1"), ("8_1", 0, 8, "-a1"), ("8_2", 0, 1, "-a1"), ("9", 0, 2, "--dependency=after:7")],
    }
    day = "2026-03-01T00:00:0"
    for name, rows in runs.items():
        (tmp_path / name).mkdir()
        lines = [f"{job}|ann|{day}{submit}|{day}{start}|n1|sbatch {options}\n" for job, submit, start, options in rows]
        (tmp_path / name / "jobs.sacct").write_text(header + "".join(lines))
    first, second = (fidelity.Recorded(tmp_path / name) for name in runs)
    assert first.waits == {"1": 5, "2_1": 7, "3": 3}
    assert second.waits_as_in(first) == {"1": 9, "2_1": 8, "3": 2}


def test_the_recorder_still_makes_the_submissions_of_the_kept_recording():
    def table(name, delimiter):
        with gzip.open(fidelity.OWN_RECORDINGS / "institute" / "today" / name, "rt") as file:
            return list(csv.DictReader(file, delimiter=delimiter))

    lines = {job["JobID"].partition("_")[0]: job["SubmitLine"] for job in table("jobs.sacct.gz", "|")}
    recorded = [lines[row["job"]].partition(" --dependency")[0] for row in table("submissions.csv.gz", ",")]
    submissions = sorted(institute.SITE.submissions(1, 12, 1), key=lambda submission: submission.at)
    assert recorded == [f"sbatch {submission.options}" for submission in submissions]
