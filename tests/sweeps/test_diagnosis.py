"""`schedlab site check` must name the rule that a model lacks, and name none if it lacks none."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import read_machine, simulate
from sweeps.checking import report
from sweeps.checking.check import ModelCheck
from sweeps.checking.model import Model
from sweeps.checking.reasons import recorded_rules
from sweeps.checking.site import SiteCheck
from sweeps.sites.site import Site
from tests.support.machines import with_columns
from tests.support.tutorials import QUIET, in_this_process
from tests.support.workloads import jobs

HOUR, DAY = 3600, 86_400
NO_GPU_CAP = "qos.txt", ",gres/gpu=6", ""


@pytest.fixture
def recording(data, tmp_path):
    """Copy a recording of a real Slurm, with some text of its files replaced."""
    if not (source := data.parent / "real_slurm" / "busy" / "today").is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")

    def edited(*edits):
        for path in source.iterdir():
            shutil.copyfile(path, tmp_path / path.name)
        for name, old, new in edits:
            text, count = re.subn(old, new, (tmp_path / name).read_text())
            assert count
            (tmp_path / name).write_text(text)
        return Site(str(tmp_path), {})

    return edited


@pytest.mark.slow
def test_a_complete_folder_gives_one_number_and_no_clue(recording):
    site = recording()
    record, waits = SiteCheck(site, {}).record, simulate(site.workload, policies.make(*site.policy)).jobs["wait"]
    assert ([step.name for step in record.steps], record.clues) == (["as described"], [])
    assert record.steps[0].match.replayed_mean == pytest.approx(np.mean(waits))
    assert {group.kind for group in record.groups} == {"partition", "gpu", "qos", "size", "time"}
    assert record.agreement.correlation > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "named"),
    [
        ([NO_GPU_CAP], "likely cause for .*GPU.*reason QOSMaxGRESPerUser, and the model has no such limit"),
        ([NO_GPU_CAP, ("jobs.sacct", r"\|Reason\|", "|Other|")], "plateau of 6 running GPUs per user"),
        ([("slurm.conf", r" Features=\w+", "")], r"features that no node of the model has \(amd, intel\)"),
        ([("events.txt", ".*DRAIN.*\n", "")], "node c3 was idle from 2026-12-29 21:12.*a drain"),
        ([("slurm.conf", r"c\[5-8\] C", "c[5-9] C"), ("slurm.conf", r"c\[1-8\]", "c[1-9]")], "never shows c9 in use"),
    ],
)
def test_a_rule_that_is_removed_from_a_recording_is_named(recording, edits, named):
    record = SiteCheck(recording(*edits), {}).record
    assert re.search(named, "\n".join(report.diagnosis(record)))
    assert len(record.steps) == 1  # the folder states its limits and events, so none is inferred


def clues(log, settings=None, **options):
    record = ModelCheck(Model.of(log, ("slurm", settings or {})), kinds=(), **options).record()
    return "\n".join(report.diagnosis(record))


def test_an_idle_node_is_a_clue_unless_the_machine_has_its_drain():
    """Each day two jobs come at once. On the days 3 to 12, the second waits for the node of the first."""
    is_drained = np.repeat((np.arange(20) >= 3) & (np.arange(20) <= 12), 2) & np.tile([False, True], 20)
    log = jobs(2, *[(day * DAY, HOUR, 1) for day in range(20) for _ in range(2)])
    hosts = np.where(is_drained, "n1", np.tile(["n1", "n2"], 20))
    log = with_columns(log, recorded_wait=is_drained * 1.0 * HOUR, recorded_hosts=hosts)
    nodes = {"nodes": {"n": {"count": 2, "hosts": "n[1-2]"}}}
    assert "node n2 was idle from 2.04d into the log to 13d into the log, while 10 jobs" in clues(
        log.on(read_machine(nodes))
    )
    drain = {"maintenance": {"start": "3d", "duration": "10d", "hosts": "n2"}}
    assert clues(log.on(read_machine(nodes | drain))) == ""
    assert "node" not in clues(with_columns(log, recorded_hosts=["x[1"] * 40).on(read_machine(nodes)))


def test_priorities_that_the_weights_cannot_give_are_a_clue():
    log = jobs(4, *[(day * DAY, HOUR, 1 + day % 4) for day in range(40)])
    log = with_columns(log, recorded_wait=np.zeros(40), recorded_priority=250 * log.size)
    assert clues(log, {"order.size": 1000}) == ""
    assert "40 jobs have a recorded priority that the model's weights cannot give" in clues(log, {"order.size": 100})


def test_waiting_beside_room_and_omissions_are_told_for_the_group_that_is_off():
    log = jobs(4, *[(day * DAY, HOUR, 1) for day in range(80)])
    log = with_columns(log, partition=["a", "b"] * 40, recorded_wait=[0.0, HOUR] * 40)
    text = clues(log, omissions=lambda own: ["Flag=b"] * (own.texts("partition")[0] == ["b"]))
    assert "off for partition b (mean wait -100%)." in text
    assert "partition b: there was room for these jobs during 100% of their recorded waiting" in text
    assert "cause for partition b: the model leaves out Flag=b." in text


@pytest.mark.parametrize(
    ("reason", "keys", "known"),
    [
        ("QOSMaxGRESPerUser", {"qos": {"q": {"user_max_resources": {"gpus": 1}}}}, [True, False]),
        ("QOSMaxGRESPerUser", {"qos": {"q": {"user_max_resources": {"nodes": 1}, "user_max_in_use": 1}}}, [False] * 2),
        ("QOSGrpCpuLimit", {"qos": {"r": {"max_in_use": 1}, "q": {"user_max_in_use": 1}}}, [False, True]),
        (
            "MaxJobsPerAccount",
            {"qos": {"p": {"account_max_running": 1}}, "partitions": {"a": {"qos": "p"}}},
            [True] * 2,
        ),
        ("AssocMaxJobsLimit", {"accounts": {"root": {"user_max_running": 1}}}, [True] * 2),
        ("AssocGrpCPURunMinutesLimit", {"accounts": {"root": {"max_run_minutes": {"cores": 9}}}}, [True] * 2),
        ("AssocGrpCPUMinutesLimit", {"accounts": {"root": {"max_in_use": 1}}}, [False] * 2),
        ("Licenses", {}, [False] * 2),
        ("JobHeldUser", {}, [True, False]),
    ],
)
def test_a_reason_is_known_only_where_the_model_has_its_rule(reason, keys, known):
    columns = {"qos": ["q", "r"], "partition": ["a"] * 2, "user": [0, 1], "eligible": [5.0, -1]}
    log = with_columns(jobs(1, (0, 5, 1), (0, 5, 1)), recorded_reason=[reason] * 2, **columns).on(read_machine(keys))
    assert [own.tolist() for *_, own in recorded_rules(log)] == [known]


@pytest.mark.slow
def test_a_dump_with_a_lead_in_is_checked_and_tuned_from_its_recorded_state(recording, tmp_path):
    recording()
    (tmp_path / "site.txt").write_text("version=1\nstart=2026-12-29T20:00:00\n")
    replay, advice = (
        json.loads(in_this_process(verb, tmp_path, *more, "--json", cwd=tmp_path).stdout)
        for verb, more in (("simulate", ()), ("tune", (*QUIET, "--trials=2")))
    )
    assert replay["set_aside"]["started_before"] > 100
    assert (advice["jobs_simulated"], advice["set_aside"]) == (replay["jobs_simulated"], replay["set_aside"])
    assert advice["calibration"][0]["replayed_mean"] == pytest.approx(replay["mean_wait"])
    today = advice["options"][0]["changes"]["mean_wait"]["today"]
    assert today == pytest.approx(advice["held_out_match"]["replayed_mean"])


@pytest.mark.slow
def test_without_limits_a_cap_is_tried_and_the_machine_file_gives_the_same_model(recording, tmp_path):
    recording()
    for name in ("qos.txt", "assoc.txt"):
        (tmp_path / name).unlink()
    own = (
        "--set=machine.maintenance=[{start: 11h, duration: 5m, hosts: c4}]",
        "--set=machine.partitions.cpu.max_running=99",
    )
    check, replay = (
        json.loads(in_this_process(*words, tmp_path, "--json", cwd=tmp_path).stdout)
        for words in (("site", "check", *own, "--machine-out=fit.yaml"), ("simulate", "--machine=fit.yaml"))
    )
    assert any("6 running GPUs per user" in step["step"] for step in (*check["calibration"], *check["dropped_steps"]))
    assert check["calibration"][-1]["replayed_mean"] == pytest.approx(replay["mean_wait"])


@pytest.mark.slow
def test_preempted_attempts_are_neither_refused_work_nor_a_missing_hold():
    check = SiteCheck(Site(str(Path(__file__).parents[2] / "benchmarks/recordings/institute/today"), {}), {})
    assert check.described.set_aside["preempted_attempt"] > 50
    assert [text for text in check.record.doubts if "cannot run" in text] == []
    assert [text for text in check.record.clues if "BeginTime" in text] == []
