import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import InputError, generate_workload, write_workload
from sweeps.finished.report import write_report
from sweeps.loading import open_folder
from sweeps.report.contrasts import Contrast
from sweeps.report.doubts import DIFFERENT_WORK, GROWING_BACKLOG, LONG_WAITS
from sweeps.report.entries import Results
from sweeps.report.statistics import Interval
from sweeps.tuning.advice import Advice
from sweeps.tuning.option import GroupChange, Option
from sweeps.tuning.record import TuningRecord
from tests.support.generated_site import write_site
from tests.support.system import SCHEDLAB, run
from tests.support.tutorials import QUIET, Tutorial, in_this_process

HOUR, DAY, NAN = 3600, 86_400, float("nan")


def test_a_damaged_record_is_named(tmp_path):
    (tmp_path / "tuning.json").write_text('{"version": 1, "steps": [["as logged"]]}')
    with pytest.raises(InputError, match=r"tuning\.json is damaged"):
        TuningRecord.read(tmp_path)


@pytest.mark.parametrize(
    ("today", "mean", "p99", "longest", "verdict"),
    [
        (3600, (0.7, 0.6, 0.8), (1, 0.8, 1.2), 1, "better"),
        (3600, (0.7, 0.4, 1.1), (1, 0.8, 1.2), 1, "cannot tell"),
        (3600, (0.7, NAN, NAN), (1, NAN, NAN), 1, "cannot tell"),
        (0, (1, NAN, NAN), (1, NAN, NAN), 1, "no reliable gain"),
        (3600, (0.7, 0.4, 1.1), (1.3, 1.1, 1.5), 1, "no reliable gain"),
        (3600, (0.98, 0.97, 0.99), (1, 0.9, 1.1), 1, "no reliable gain"),
        (20, (0.5, 0.4, 0.6), (1, 0.8, 1.2), 1, "no reliable gain"),
        (3600, (0.7, 0.6, 0.8), (1.3, 0.8, 2), 1, "trade-off"),
        (3600, (0.7, 0.6, 0.8), (1, 0.8, 1.2), 1.5, "trade-off"),
    ],
)
def test_verdicts(today, mean, p99, longest, verdict):
    contrasts = [
        Contrast("", "", name, today, Interval(*own)) for name, own in (("mean_wait", mean), ("p99_wait", p99))
    ]
    assert Option("", {}, contrasts, (DAY, longest * DAY)).verdict == verdict


GAIN = Interval(0.6, 0.5, 0.7)


@pytest.mark.parametrize(("on_replicas", "losses"), [((0.9, 1.1, 3), []), ((0.9, 1.4, 1.5, NAN), ["max_wait"])])
def test_a_longest_wait_that_holds_only_on_the_real_history_is_a_loss(on_replicas, losses):
    longest = Contrast("", "", "max_wait", DAY, Interval(1, 0.5, 2), on_replicas=on_replicas)
    assert Option("", {}, [Contrast("", "", "mean_wait", HOUR, GAIN)], (DAY, DAY), of_max_wait=longest).losses == losses


@pytest.mark.parametrize(
    ("in_training", "on_replicas", "verdict"),
    [
        (False, (0.9, 1, 1.1), "no reliable gain"),
        (True, (0.9, 1, 1.1), "cannot tell"),
        (False, (0.8, 0.9, 1.1), "cannot tell"),
        (False, (), "cannot tell"),
    ],
)
def test_a_wide_interval_leaves_open_only_a_gain_that_something_hints_at(in_training, on_replicas, verdict):
    contrast = Contrast("", "", "p99_wait", HOUR, Interval(1.02, 0.8, 1.3), on_replicas=on_replicas)
    assert Option("", {}, [contrast], (DAY, DAY), gained_in_training=in_training).verdict == verdict


HARMED = {"account": [GroupChange("#2", 50, HOUR, 2 * HOUR, True)]}


@pytest.mark.parametrize(
    ("interval", "doubt", "more", "words"),
    [
        (Interval(0.6, 0.3, 1.2), "", {}, r"This log cannot tell.*too wide.*trial 1 look better \(mean_wait -40%"),
        (Interval(0.6, NAN, NAN), "", {}, "This log cannot tell.*too few jobs wait"),
        (Interval(0.6, NAN, NAN), LONG_WAITS, {}, "This log cannot tell.*a job waits .*too long"),
        (Interval(0.6, NAN, NAN), GROWING_BACKLOG, {}, "This log cannot tell.*a backlog grows"),
        (Interval(NAN, NAN, NAN), DIFFERENT_WORK, {}, "This log cannot tell.*different work"),
        (Interval(1, 0.95, 1.05), "", {}, "Change nothing. Work not run: 0%"),
        (GAIN, "", {"groups": HARMED}, "can be recommended.*worse for account #2"),
        (GAIN, "", {"harms_in_training": True}, "can be recommended.*in the training period"),
        (GAIN, "", {"impossible": ["place=best-fit"]}, "Slurm has no setting for place=best-fit"),
    ],
)
def test_the_conclusion_says_why_nothing_is_recommended(interval, doubt, more, words):
    advice = Advice(Results(open_folder(Path(__file__).parents[1] / "samples" / "study-2")))
    advice.record = replace(advice.record, doubts=[])
    contrast = Contrast("trial 1", "today", "mean_wait", HOUR, interval, doubt)
    advice.options = [Option("trial 1", {}, [contrast], (DAY, DAY), **more)]
    assert advice.recommended is None
    assert re.search(words, advice.conclusion)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    site = write_site(folder / "mysite")
    command = [*SCHEDLAB, "tune", site, *QUIET, "--trials=40", "--out", folder / "runs/site", "--json"]
    return folder, site, json.loads(run(*command).stdout)


@pytest.mark.slow
def test_a_year_with_poor_weights_is_reproduced_and_improved(tuned):
    folder, site, advice = tuned
    match = advice["calibration"][-1]
    assert advice["reliable"]
    assert match["replayed_mean"] == pytest.approx(match["recorded_mean"], rel=0.1)
    assert match["replayed_p90"] == pytest.approx(match["recorded_p90"], rel=0.1)
    assert [step["step"] for step in advice["calibration"]] == ["as described", "downtime"]
    assert advice["agreement"]["share_of_holds"] > 0.03
    assert advice["not_modelled"] == []

    best = next(option for option in advice["options"] if option["label"] == advice["recommended"])
    assert best["changes"]["mean_eligible_wait"]["ratio"] < min(0.85, best["changes"]["mean_wait"]["ratio"])
    assert min(change["high"] for name, change in best["changes"].items() if not name.startswith("max_")) < 1
    assert best["changes"]["mean_wait"]["today"] == pytest.approx(advice["held_out_match"]["replayed_mean"])
    longest = best["changes"]["max_eligible_wait"]
    assert longest["low"] < longest["ratio"] < longest["high"]
    assert (advice["replicas"], advice["level"]) == (16, pytest.approx(1 - 0.05 / len(advice["options"])))
    assert list(best["mean_wait_by"]) == ["size", "partition", "qos", "account", "user"]
    for groups in best["mean_wait_by"].values():
        mean = np.average([group["today"] for group in groups], weights=[group["jobs"] for group in groups])
        assert mean == pytest.approx(best["changes"]["mean_wait"]["today"])

    edited = folder / "edited.conf"
    run("patch", "-p0", "-d", advice["diff"]["directory"], "-i", advice["diff"]["file"], "-o", edited)
    assert policies.make("slurm", policies.read_slurm(edited).settings).settings == best["settings"]
    today, new = (
        json.loads(in_this_process("simulate", site, *conf, "--json", cwd=folder).stdout)
        for conf in ((), ("--slurm-conf", edited))
    )
    assert today["mean_wait"] == pytest.approx(advice["calibration"][0]["replayed_mean"])
    assert new["mean_eligible_wait"] < 0.9 * today["mean_eligible_wait"]


@pytest.mark.slow
def test_the_tutorial_prints_the_stored_advice_and_names_nobody(tuned):
    folder, _, advice = tuned
    tutorial = Tutorial("tune-a-site", folder)
    runs = tutorial.follow(in_this_process, tune=[*QUIET, "--trials=40"], sweep=[*QUIET, "--set=ensemble.verdict=3"])
    check, printed, idea = (done.stdout for done in runs)
    assert tutorial.missing_results() == []
    assert "The model can be trusted" in check.splitlines()[2]
    assert re.search(r"^slurm ", idea, re.M)
    assert (
        printed.index("The model can be trusted")
        < printed.index(advice["diff"]["text"])
        < printed.index(advice["conclusion"])
    )
    shown = [
        printed,
        *((folder / "runs/site" / name).read_text() for name in ("report.html", "advice.json", "manifest.json")),
        (folder / "check.html").read_text(),
    ]
    assert not any(re.search(r"(person|project)\d", text) for text in shown)
    copy = open_folder(shutil.copytree(folder / "runs/site", folder / "copy"))
    assert ">user person1<" in write_report(copy, user_names=True).read_text()


@pytest.mark.slow
def test_where_no_setting_matters_there_is_no_advice(tmp_path):
    printed = run(
        *SCHEDLAB, "tune", write_site(tmp_path / "site", 0.8, alike=True), *QUIET, "--trials=30", cwd=tmp_path
    ).stdout
    assert "The model can be trusted" in printed
    assert "No setting that was tried is reliably better" in printed
    assert "Change nothing." in printed
    assert "slurm.conf" not in printed


@pytest.mark.slow
def test_advice_is_given_although_an_effect_refuses_jobs(tmp_path):
    write_workload(generate_workload(200, 16, users=3), tmp_path / "log.swf")
    changes = ["power.node_watts=100", "power.cap=750", "constraints=[]", "search.sampler=random"]
    options = [*QUIET, *(f"--set={change}" for change in changes), "--trials=1", "--json"]
    advice = json.loads(in_this_process("tune", "log.swf", *options, cwd=tmp_path).stdout)
    (option,) = advice["options"]
    by_size, by_user = (sum(group["jobs"] for group in option["mean_wait_by"][kind]) for kind in ("size", "user"))
    assert 0 < by_size == by_user < 80
    assert (option["work_not_run"] > 0.1, "Work not run" in advice["conclusion"]) == (True, True)
    assert (option["slurm_conf"], option["edits"], advice["diff"]) == ([], [], None)  # nothing says that it is Slurm's


def test_make_passes_every_file():
    variables = ["TRACE=my log", "SLURMCONF=s.conf", "DUMPS=a b", "TRIALS=5", "ARGS="]  # not that of `make test`
    printed = run(
        "make",
        "--dry-run",
        "--no-print-directory",
        "--old-file=.venv/.ready",
        "tune",
        *variables,
        cwd=Path(__file__).parents[2],
    ).stdout
    words = shlex.split(printed.partition("schedlab tune")[2].replace("\\\n", ""))
    assert words == ["my log", "--slurm-conf", "s.conf", "--slurm-dump", "a", "--slurm-dump", "b", "--trials", "5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set=periods.train=1"], "advice is judged on a held-out period"),
        (["--set=baselines=[]", "--set=constraints=[]"], "judged against the first baseline"),
        (["--set=slurm_conf=slurm.conf"], "options of its own"),
        (["--slurm-conf=missing.conf"], "missing.conf cannot be read"),
    ],
)
@pytest.mark.slow
def test_bad_input(schedlab, tmp_path, options, message):
    assert message in schedlab("tune", "generated", *options, status=2).err
    assert not list(tmp_path.iterdir())
