"""What a what-if study answers."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks import whatif as benchmark
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from sim_engine import InputError, Workload, generate_workload, write_workload
from sim_engine.base.atomic import to_json
from sim_engine.workloads.arrays import with_column
from sweeps.finished.report import write_report
from sweeps.kinds.whatif import bounded
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.loading import make_plan
from sweeps.stored.folder import SIMULATIONS
from tests.support.site_folders import HOUR, ran, write_folder

pytestmark = pytest.mark.slow


def answer_to(folder, site, scenarios, **keys):
    plan = make_plan({"site": site if isinstance(site, dict) else str(site), "scenarios": scenarios, **keys}, {})
    return Answer(run_study(plan, folder / "out", lambda: nullcontext(InProcess(plan))))


def by_name(answer):
    return {item["name"]: item for item in json.loads(to_json(answer.content()))["scenarios"]}


def saved(folder, log):
    write_workload(log, folder / "log.parquet")
    return folder / "log.parquet"


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    """Two accounts on 64 processors. The jobs of the second are the short ones."""
    folder, log = tmp_path_factory.mktemp("whatif"), generate_workload(4000, 64, load=0.7, seed=2)
    log = with_column(log, "account", np.where(log.limit > 4 * HOUR, "geology", "optics"))
    scenarios = {
        "nothing": None,
        "no-effect": {"set": {"order": "fcfs"}},
        "larger": {"add_nodes": 32},
        "smaller": {"remove_nodes": 32, "refused": "reject"},
        "short-first": {"set": {"order": "sjf"}},
        "less": {"demand": 0.6},
        "<i>twice": {"demand": 2},
        "optics-only": {"demand": {"factor": 1.1, "account": "optics"}},
    }
    return answer_to(folder, saved(folder, log), scenarios, copies=3)


@pytest.mark.parametrize("name", ["nothing", "no-effect"])
def test_a_scenario_that_changes_nothing_gives_exactly_today_and_says_so(answer, name):
    item, today = by_name(answer)[name], json.loads(to_json(answer.content()))["today"]
    assert {key: item[key] for key in today} == today
    assert item["mean_submission_wait"]["value"] == today["log_replay"]["mean_wait"]
    assert (item["verdict"], item["same_as_today"]) == ("same as today", True)
    assert "nothing changes" in item["summary"][0]
    assert {group["mean_submission_wait"]["change"] for group in item["groups"]} == {0}


def test_more_processors_are_a_plain_gain_and_lead_the_summary(answer):
    larger = by_name(answer)["larger"]
    wait = larger["mean_submission_wait"]
    assert larger["verdict"] == "shorter waits"
    assert wait["change_low"] < wait["change"] < wait["change_high"] < 0
    assert larger["processors_in_use"]["change"] == pytest.approx(64 / 96 - 1, abs=0.02)
    assert "With 'larger' (32 more processors), the mean wait would fall" in answer.content()["summary"][1]


def test_less_work_and_a_growing_backlog_never_read_as_gains(answer):
    found = by_name(answer)
    less, smaller, twice = found["less"], found["smaller"], found["<i>twice"]
    assert less["mean_submission_wait"]["change_high"] < 0
    assert less["verdict"] == "runs less work"
    assert "no plain gain" in less["summary"][1]
    assert smaller["verdict"] in ("loses work", "cannot keep up")
    log = answer.folder.plan().workloads[0]
    assert smaller["work_lost"] == pytest.approx(np.average(log.size > 32, weights=log.size * log.replayed_runtime))
    assert smaller["jobs_affected"] == smaller["jobs_rejected"] > 0
    assert [group["submissions_rejected"] > 0 for group in smaller["groups"] if group["kind"] == "size"][::3] == [0, 1]
    assert (twice["verdict"], twice["keeps_up"], twice["mean_submission_wait"]["low"]) == (
        "cannot keep up",
        False,
        None,
    )
    assert twice["work_left"] > 0.25


def test_shortest_first_helps_the_account_with_the_short_jobs(answer):
    named = Answer(answer.folder, user_names=True).groups["short-first"]
    changes = {group.name: (group.fate, group.wait.changes[0]) for group in named if group.kind == "account"}
    assert changes["optics"][0] == "gains"
    assert changes["optics"][1] < changes["geology"][1]


def test_the_page_has_names_only_if_asked_and_keeps_text_as_text(answer):
    page = write_report(answer.folder).read_text()
    files = [answer.folder.path / "answer.json", *answer.folder.path.glob("tables/*")]
    assert "optics" not in " ".join([page, *(path.read_text() for path in files)]).replace("optics-only", "")
    assert "<i>twice" not in page
    assert "&lt;i&gt;twice" in page
    assert "geology" in to_json(Answer(answer.folder, user_names=True).content())


def test_a_tiny_site_has_the_waits_that_follow_by_hand(tmp_path):
    """Three jobs of an hour come at once to two nodes. The last one needs both, and waits for the first two."""
    site = write_folder(tmp_path / "site", [ran(), ran(), ran(nodes=2, start=1)])
    scenarios = {
        "four": {"add_nodes": {"like": "n1", "count": 2}},
        "half-hours": {"partitions": {"plain": {"MaxTime": 30}}},
        "cut": {"partitions": {"plain": {"MaxTime": 30}}, "refused": "clamp"},
    }
    answer = answer_to(tmp_path, site, scenarios)
    four, halves, cut = by_name(answer).values()
    assert answer.today.mean_wait.value == pytest.approx(HOUR / 3, abs=3)
    assert (four["mean_submission_wait"]["value"], four["verdict"]) == (pytest.approx(0, abs=3), "shorter in this log")
    assert four["mean_submission_wait"]["low"] is None
    assert (halves["jobs_affected"], halves["work_lost"], halves["log_replay"]["jobs"]) == (1, 0, 3)
    assert cut["mean_submission_wait"]["value"] == pytest.approx(HOUR / 6, abs=3)
    assert (cut["verdict"], cut["work_lost"]) == ("loses work", 0.5)


def test_an_array_counts_once(tmp_path):
    tasks = [ran(nodes=2, start=1 + at, JobID=f"2_{at}") for at in range(3)]
    answer = answer_to(tmp_path, write_folder(tmp_path / "site", [ran(nodes=2), *tasks]), {"same": {}})
    replay = answer.content()["today"]["log_replay"]
    assert (replay["mean_wait"], replay["mean_submission_wait"]) == pytest.approx((1.5 * HOUR, HOUR), abs=10)


def test_shorter_waits_that_come_from_narrower_jobs_are_no_plain_gain(tmp_path):
    """Pairs of wide jobs wait for each other. Under a cap of half the machine they run side by side, twice as long."""
    submit = np.repeat(np.arange(10) * 10 * HOUR, 2)
    log = Workload.from_arrays(submit=submit, runtime=[HOUR] * 20, size=[4] * 20, machine_size=4, user=[1, 2] * 10)
    (item,) = by_name(
        answer_to(tmp_path, saved(tmp_path, log), {"cap": {"set": {"machine.user_max_in_use": 2}}})
    ).values()
    assert (item["mean_submission_wait"]["value"], item["verdict"]) == (0, "jobs run longer")
    assert "run 60 minutes longer" in " ".join(item["summary"])


def test_narrowing_one_wide_job_for_many_small_ones_is_no_plain_gain(tmp_path):
    """The wide job's extra hour, spread over 101 jobs, is far less than what the others gain."""
    log = Workload.from_arrays(
        submit=[0] + [60] * 100, runtime=[HOUR] + [10] * 100, size=[4] + [1] * 100, machine_size=4, user=[1] + [2] * 100
    )
    (item,) = by_name(
        answer_to(tmp_path, saved(tmp_path, log), {"cap": {"set": {"machine.user_max_in_use": 2}}})
    ).values()
    assert item["verdict"] == "jobs run longer"
    assert "no plain gain, because it makes the widest jobs run narrower" in " ".join(item["summary"])


def test_an_overloaded_replay_is_stopped_once_and_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(bounded, "_LEAST_EFFORT", 0)
    log = saved(tmp_path, generate_workload(3000, 64, load=0.5))
    answer = answer_to(tmp_path, log, {"tiny": {"remove_nodes": 56}}, copies=3)
    item = by_name(answer)["tiny"]
    assert (item["verdict"], item["mean_submission_wait"]["value"]) == ("cannot keep up", None)
    assert 0 < item["stopped_at"] < 1
    assert "its replay was stopped" in item["summary"][0]
    assert answer.folder.read(SIMULATIONS)["baseline"].to_pylist() == ["today"] * 3 + ["tiny"]
    assert "cannot keep up" in write_report(answer.folder).read_text()


def test_a_policy_that_starves_jobs_is_said_to(tmp_path):
    """One wide job waits until a stream of small ones has ended, unless it gets a reservation."""
    submit, size = [*range(0, 24_000, 600), 700], [1] * 40 + [2]
    log = Workload.from_arrays(submit=submit, runtime=[900] * 41, size=size, machine_size=2)
    (item,) = by_name(answer_to(tmp_path, saved(tmp_path, log), {"greedy": {"policy": "first-fit"}})).values()
    assert item["max_wait"]["value"] == 24_300 - 700
    assert "to 6.6 hours." in " ".join(item["summary"])


def test_jobs_that_an_effect_never_lets_start_count_as_rejected(tmp_path):
    log = Workload.from_arrays(submit=[0, 10, 20], runtime=[100] * 3, size=[4, 1, 1], machine_size=4)
    cap = {"set": {"power.node_watts": 100, "power.idle_watts": 0, "power.cap": 250}}
    (item,) = by_name(answer_to(tmp_path, saved(tmp_path, log), {"cap": cap})).values()
    assert (item["verdict"], item["jobs_rejected"]) == ("loses work", pytest.approx(1 / 3))
    assert item["work_lost"] == pytest.approx(4 / 6)
    assert [group["verdict"] for group in item["groups"]] == ["gains in this log", "jobs rejected"]


def test_one_long_outage_is_no_overload_but_its_backlog_is_reported(tmp_path):
    log = generate_workload(1500, 64, load=0.7)
    span = float(np.ptp(log.submit))
    outage = {"maintenance": {"start": round(0.6 * span), "duration": round(0.3 * span)}}
    (item,) = by_name(answer_to(tmp_path, saved(tmp_path, log), {"outage": outage}, copies=3)).values()
    assert item["verdict"].startswith("longer")
    assert "undone at the end of the period" in " ".join(item["summary"])


def test_a_replay_that_misses_the_record_is_said_to(tmp_path):
    log = generate_workload(500, 64, load=0.5)
    log = saved(tmp_path, with_column(log, "recorded_wait", np.full(len(log), 50.0 * HOUR)))
    answer = answer_to(tmp_path, log, {"larger": {"add_nodes": 8}}, copies=2)
    assert "Treat this answer with caution" in " ".join(answer.content()["summary"])
    assert all(group["replay_misses_record"] for group in by_name(answer)["larger"]["groups"])


@pytest.mark.parametrize("name", ["light", "busy"])
def test_the_variants_of_a_real_slurm_are_replayed_as_simulate_replays_them(data, tmp_path, name):
    if not (recording := data.parent / "real_slurm" / name).is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    rows = list(benchmark.predictions(recording, tmp_path, copies=2))
    assert len(rows) >= 3
    assert [row.from_simulate for row in rows] == pytest.approx([0] * len(rows), abs=1e-9)
    assert min(row.per_job for row in rows) < -0.15  # small jobs first, which helps the tasks of arrays
    assert [row.variant for row in rows if row.verdict == "loses work"] == ["tight-caps"]


def test_a_scenarios_own_paragraph_does_not_repeat_the_opening(answer):
    opening = " ".join(answer.content()["summary"])
    details = {item.name: answer.details_on(item) for item in answer.scenarios}
    assert (
        answer.sentences_on(next(own for own in answer.scenarios if own.name == "larger"))[0] not in details["larger"]
    )
    assert "no plain gain" in details["less"][1]
    assert [text for texts in details.values() for text in texts if text in opening] == []


def test_a_setting_of_slurms_without_its_owner_gets_an_example():
    with pytest.raises(InputError, match=r"scenarios\.a\.MaxTime: .*partitions: \{cpu"):
        make_plan({"site": "generated", "scenarios": {"a": {"MaxTime": "12:00:00"}}}, {})
