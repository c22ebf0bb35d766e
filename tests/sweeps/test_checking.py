"""Calibration, the noise floor and the measures of `schedlab site check`, on logs whose true rules are known."""

import json
import re
import statistics
from dataclasses import replace

import numpy as np
import pytest

import policies
from sim_engine import generate_workload, read_machine, read_workload, simulate, write_workload
from sweeps.checking import report
from sweeps.checking.check import ModelCheck
from sweeps.checking.match import Match, MovingMean
from sweeps.checking.model import Model, shaken
from sweeps.checking.plateaus import plateaus
from sweeps.checking.record import GroupMatch
from sweeps.checking.schedule import Downtime, ObservedSchedule
from tests.support.machines import with_columns
from tests.support.tutorials import in_this_process
from tests.support.workloads import jobs

HOUR, DAY = 3600, 86_400
MAINTENANCE = {"maintenance": {"start": "5d", "duration": "1d", "every": "2w"}}


def recorded_under(policy, machine=None, workload=None):
    """A log of what a policy did on a machine, which the log does not mention."""
    workload = workload or generate_workload(4000, 64, load=0.75, seed=2)
    real = workload if machine is None else workload.on(read_machine(machine))
    return with_columns(workload, recorded_wait=simulate(real, policies.make(policy)).jobs["wait"].to_numpy())


def small_jobs():
    """Many narrow jobs of six users in two partitions, on a machine that is half idle."""
    random = np.random.default_rng(1)
    submit = np.repeat(random.exponential(2700, 500).cumsum().round(), 6)
    log = jobs(64, *zip(submit, random.integers(600, 9000, 3000), random.integers(1, 5, 3000), strict=True))
    return with_columns(
        log, user=np.repeat(random.integers(0, 6, 500), 6), partition=np.repeat(random.choice(["a", "b"], 500), 6)
    )


def checked(log, policy="easy", **options):
    return ModelCheck(Model.of(log, (policy, {})), **options)


@pytest.mark.parametrize(("mode", "pause"), [("suspend", 0), ("requeue", 140)])
def test_the_check_counts_the_wait_after_a_requeue_but_not_a_suspension(mode, pause):
    machine = {"qos": {"low": {}, "high": {"preempts": ["low"]}}, "preemption": {"by": "qos", "mode": mode}}
    log = with_columns(jobs(1, (0, 900, 1), (100, 50, 1)), qos=["low", "high"]).on(read_machine(machine))
    assert simulate(log, policies.make("slurm")).jobs["wait"][0].as_py() >= 50
    assert Model.of(log, ("slurm", {})).waits() == pytest.approx([pause, 0], abs=20)


def test_downtime_is_found_and_told_from_a_surprise():
    windows = [{"start": "9d", "duration": "12h"}, {"start": "20d", "duration": "3d", "announced": False}]
    found = ObservedSchedule(recorded_under("easy", {"maintenance": windows})).downtimes()
    announced, surprise = ([span for span in found if span.end == end] for end in (9.5 * DAY, 23 * DAY))
    assert [(span.announced, span.start <= 9 * DAY) for span in announced] == [(True, True)]
    assert [span.start >= 20 * DAY for span in surprise] == [True]
    assert ObservedSchedule(recorded_under("easy")).downtimes() == []
    crash = with_columns(jobs(2, (0, 100, 2, 9 * HOUR), (1, 5, 1), (2, 5, 1)), recorded_wait=[0.0, HOUR - 1, HOUR])
    assert ObservedSchedule(crash).downtimes() == [Downtime(100, HOUR, False)]
    assert ObservedSchedule(with_columns(crash, eligible=[0.0, HOUR, HOUR])).downtimes() == []


def test_the_usable_size_is_lowered_only_on_evidence():
    log = recorded_under("easy")
    assert [ObservedSchedule(replace(log, machine_size=size)).usable_size() for size in (80, 64)] == [64, 64]
    light = replace(generate_workload(2000, 64, load=0.5), machine_size=10_000)
    assert ObservedSchedule(recorded_under("easy", workload=light)).usable_size() == 10_000


def test_calibration_recovers_the_policy_the_downtime_and_the_size():
    check = checked(replace(recorded_under("wfp", MAINTENANCE), machine_size=80))
    record = check.record()
    assert (check.model.policy[0], check.model.workload.machine_size, record.doubts) == ("wfp", 64, [])
    assert record.steps[0].match.errors[0] < -0.5


def test_downtime_counts_before_the_machines_own_first_window():
    log = recorded_under("easy", {"maintenance": {"start": "5d", "duration": "2d"}})
    later = read_machine({"maintenance": {"start": "1y", "duration": "1h"}})
    before, after = checked(log.on(later)).record().kept
    assert (before.match.errors[0] < -0.25, after.name, abs(after.match.errors[0]) < 0.1) == (True, "downtime", True)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"user_max_running": 3}, "3 running jobs per user"),
        ({"user_max_in_use": 8}, "8 running processors per user"),
        ({"partitions": {"a": {"max_in_use": 20}, "b": {}}}, "20 running processors in partition a"),
        ({"partitions": {"a": {}, "b": {"user_max_running": 2}}}, "2 running jobs per user in partition b"),
    ],
)
def test_a_cap_is_inferred_and_gives_the_recorded_schedule(keys, name):
    log = recorded_under("first-fit", keys, small_jobs())
    check = checked(log, "first-fit", kinds={"cap"})
    assert [step.name for step in check.record().kept] == ["as described", f"cap of {name}"]
    assert (check.model.waits() == log.amounts("recorded_wait")).all()
    assert any(name in clue for clue in checked(log, "first-fit", kinds=()).record().clues)


@pytest.mark.parametrize("policy", ["easy", "wfp", "first-fit"])
def test_a_model_that_is_right_but_for_chance_is_left_alone_and_trusted(policy):
    log = generate_workload(3000, 64, load=0.85, seed=5)
    waits = simulate(shaken(log, 99), policies.make(policy)).jobs["wait"].to_numpy()
    record = checked(with_columns(log, recorded_wait=waits), policy).record()
    assert ([step.name for step in record.kept], record.doubts, record.clues) == (["as described"], [], [])
    assert not any(group.off for group in record.groups)


def test_a_rule_that_held_in_one_half_of_the_training_period_is_dropped():
    log = small_jobs()
    capped = recorded_under("first-fit", {"user_max_running": 3}, log).amounts("recorded_wait")
    is_late = log.submit > log.time_at(0.3)
    few = np.arange(len(log)) % 6 == 0  # later, users bring one job at a time, and so never reach the cap
    log = replace(log, jobs=with_columns(log, recorded_wait=capped * ~is_late).jobs.filter(few | ~is_late))
    _, step, *_ = checked(log, "first-fit", kinds={"cap"}).record().steps
    assert (step.name, step.dropped) == ("cap of 3 running jobs per user", "gain in one half only")


def test_held_out_starts_decide_nothing_and_no_step_changes_the_recorded_waits():
    log = recorded_under("first-fit", {"user_max_running": 3}, small_jobs())
    waits, is_later = log.amounts("recorded_wait"), log.submit >= log.time_at(0.6)
    other = with_columns(log, recorded_wait=np.where(is_later, 0, waits))
    one, two = (checked(own, kinds={"cap", "usable size", "policy"}) for own in (log, other))
    assert (one.model.waits() == two.model.waits()).all()
    record = two.record()
    assert [step.name for step in record.kept[:2]] == ["as described", "cap of 3 running jobs per user"]
    assert {step.match.recorded_mean for step in record.steps} == {other.amounts("recorded_wait").mean()}
    assert any("made the held-out mean wait worse" in text for text in report.findings(record))


def test_a_plateau_needs_jobs_that_wait_beside_room():
    assert (
        plateaus(ObservedSchedule(recorded_under("first-fit", {"size": 16}, replace(small_jobs(), machine_size=16))))
        == []
    )


def test_shaking_keeps_the_order_the_ties_the_holds_and_a_recorded_state():
    submit = np.sort(np.random.default_rng(0).integers(0, 20_000, 500)).astype(float)
    log = jobs(1, *[(time, 5, 1) for time in submit])
    log = with_columns(log, eligible=submit + 7, recorded_wait=[9.0] * 500).from_recorded_state(submit[50] + 0.5)
    moved = shaken(log, 3)
    assert (moved.submit[:51] == submit[:51]).all()
    assert 30 < np.abs(moved.submit - submit).max() <= 60
    assert (np.diff(moved.submit)[np.diff(submit) == 0] == 0).all()
    assert (moved.amounts("eligible") - moved.submit == 7).all()
    assert (shaken(log, 3).submit == moved.submit).all()
    assert (shaken(log, 4).submit != moved.submit).any()


@pytest.mark.parametrize(("days", "span"), [(70, 14 * DAY), (8, 2 * DAY)])
def test_the_error_of_the_moving_mean_is_that_of_a_loop_over_the_spans(days, span):
    random = np.random.default_rng(0)
    submit = np.sort([0, days * DAY, *random.uniform(0, days * DAY, 200)])
    recorded, replayed = random.exponential(100, (2, 202))
    errors, step = [], span / 336
    for number in range(48, round((days * DAY - span) / step) - 48):
        own = (submit >= number * step) & (submit < number * step + span)
        errors.append(abs(replayed[own].mean() / recorded[own].mean() - 1))
    moving = MovingMean(submit)
    assert (moving.span, moving.error(recorded, replayed)) == (span, pytest.approx(statistics.mean(errors), rel=1e-3))


def test_a_replay_that_is_off_or_cannot_be_checked_is_unreliable():
    assert "mean wait is off by -" in checked(recorded_under("fcfs"), "first-fit", kinds=()).record().doubts[0]
    assert "too few waits" in checked(generate_workload(500)).record().doubts[0]
    short = recorded_under("easy", workload=generate_workload(30, 64))
    assert checked(short).record().doubts == ["the log records too few waits to check the replay against"]
    impossible = checked(with_columns(generate_workload(2000), recorded_wait=np.zeros(2000))).record()
    assert "overfill the machine" in impossible.steps[0].finding
    assert [Match(1000, mean, 5000, 5000).errors for mean in (1250, 1050)] == [(0.25, 0), (0, 0)]


def test_holds_do_not_hide_an_error():
    log = jobs(1, *[(day * DAY, 60, 1) for day in range(100)])
    record = checked(
        with_columns(log, eligible=log.submit + 10 * HOUR, recorded_wait=[11.0 * HOUR] * 100), kinds=()
    ).record()
    assert (record.steps[0].match.replayed_mean, record.agreement.share_of_holds) == (10 * HOUR, pytest.approx(10 / 11))
    assert record.doubts[0] == "the replay's mean wait is off by -100% over the whole log, not counting holds"


@pytest.mark.parametrize(("gap", "is_off"), [(99, False), (HOUR, True)])
def test_a_group_is_off_only_beyond_its_noise(gap, is_off):
    """Each day a wide job comes `gap` after a short one. If that still runs, a long job slips in before it."""
    rows = [
        (day * DAY + time, *rest) for day in range(10) for time, *rest in [(0, 100, 1), (gap, 5, 2), (gap + 1, 9000, 1)]
    ]
    log = with_columns(jobs(2, *rows), partition=["a", "b", "a"] * 10)
    waits = recorded_under("first-fit", workload=log).amounts("recorded_wait") + np.tile([0, 1500, 0], 10)
    record = checked(with_columns(log, recorded_wait=waits), "first-fit", kinds=()).record()
    group = next(group for group in record.groups if group.name == "partition b")
    assert (group.whole.errors[0] < -0.25, bool(group.off)) == (True, is_off)


def test_the_table_gives_the_error_and_the_noise_as_shares_of_one_figure():
    match = Match(10, 100, 20, 30)
    table = report.group_table([GroupMatch("g", 20, match, match, "qos", noise, "", ()) for noise in (120, 30)])
    assert [row[4:6] for row in table.texts] == [["+900%", "1,200%"], ["+900%", "<1m"]]


@pytest.mark.slow
def test_simulate_gives_the_first_row_and_with_the_machine_file_the_last(tmp_path):
    keys = {"user_max_running": 3, "maintenance": {"start": "3d", "duration": "1d"}}
    write_workload(recorded_under("first-fit", keys, small_jobs()), tmp_path / "log.parquet")
    (tmp_path / "own.yaml").write_text("maintenance: {start: 12d, duration: 2h}\nmax_running: 50")

    def output(*words):
        return json.loads(in_this_process(*words, "log.parquet", "--json", cwd=tmp_path).stdout)

    given = "--machine=own.yaml", "--set=machine.max_in_use=60"
    check = output("site", "check", *given, "--machine-out=fit.yaml", "--out=check.html")
    first, *_, last = check["calibration"]
    assert {"downtime", "cap of 3 running jobs per user"} <= {step["step"] for step in check["calibration"]}
    assert first["replayed_mean"] == pytest.approx(output("simulate", *given)["mean_wait"])
    assert last["replayed_mean"] == pytest.approx(
        output("simulate", "--machine=fit.yaml", "--policy", check["policy"])["mean_wait"]
    )
    assert output("tune", "--dry-run", *given) == {key: value for key, value in check.items() if key != "policy"}
    assert (tmp_path / "check.html").read_text().count("<img") == 2


def test_accounts_are_named_only_if_asked_and_names_stay_text(tmp_path):
    log = recorded_under("easy", workload=small_jobs())
    log = with_columns(log, account=["secret", "other"] * 1500, partition=["<b>\x1b$x$", "b"] * 1500)
    write_workload(log, tmp_path / "log.parquet")
    shown = in_this_process("site", "check", "log.parquet", "--out=page.html", cwd=tmp_path).stdout
    page = (tmp_path / "page.html").read_text()
    assert ("account #1" in shown, "secret" in shown + page, "\x1b" in shown, "<b>" in page) == (
        True,
        False,
        False,
        False,
    )
    assert "account secret" in in_this_process("site", "check", "log.parquet", "--user-names", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [("--set=periods.train=1", "periods.train"), ("--out=log.swf", "must end in .html"), ("--json", "come at once")],
)
def test_bad_input(schedlab, tmp_path, option, message):
    write_workload(jobs(1, (0, 1, 1)), tmp_path / "log.swf")
    assert message in schedlab("site", "check", "log.swf", option, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kth-sp2", "theta-2022"])
def test_calibration_does_not_make_the_held_out_error_of_a_real_log_worse(data, name):
    first, *_, last = checked(read_workload(name).under()).record().kept
    assert abs(last.held_out.errors[0]) <= abs(first.held_out.errors[0])


@pytest.mark.parametrize("seed", range(12))
def test_any_small_log_can_be_checked_and_described(seed):
    random = np.random.default_rng(seed)
    count, span = int(random.choice([2, 5, 60])), int(random.choice([2, HOUR, 400 * DAY]))
    submit = np.sort([0, span, *random.integers(0, span, count - 2)])
    log = jobs(8, *zip(submit, random.choice([1, HOUR], count), random.integers(1, 5, count), strict=True))
    columns = {
        "recorded_wait": random.choice([-1.0, 0, 0, DAY][seed % 2 :], count),
        "eligible": submit + random.choice([0.0, 0, 2 * DAY], count),
        "partition": random.choice(["", "a", "a,b"], count),
        "user": random.integers(-1, 3, count),
        "gpus": random.integers(0, 2, count) * 1.0,
        "recorded_hosts": random.choice(["n1", "n[1-2]", ""], count),
        "recorded_reason": random.choice(["None", "Dependency", "QOSGrpGRES"], count),
    }
    nodes = {"n": {"count": 2, "cores": 4, "gpus": 1, "hosts": "n[1-2]", "shared": seed % 3 == 1}}
    log = with_columns(log, **columns).on(read_machine({"nodes": nodes} if seed % 3 else {}))
    record = checked(log, "slurm").record()
    texts = [
        report.verdict(record),
        *report.diagnosis(record),
        *report.agreement_text(record),
        *report.findings(record),
    ]
    assert not re.search(r"\b(nan|inf|earlier release)\b", " ".join(texts))
    assert len(report.step_table(record).texts) == len(record.steps)
    assert all(group.jobs <= count for group in record.groups)
