"""`why` and `when` on sites and logs whose awkward corners have answers that can be worked out by hand."""

import json

import numpy as np
import pytest

from schedlab import read_workload, when, why
from sweeps.when.correction import Correction
from sweeps.when.forecaster import Forecaster
from tests.support.snapshots import date, history, job, minutes, write_snapshot

HOURS = history([60] * 30)  # so every job runs for an hour
BUSY = [*HOURS, job(100, -20, -20)]  # for 40 more minutes
ENDS = ("_low", "", "_high")


@pytest.fixture
def calibration(monkeypatch):
    """Set the slopes that the site's past is taken to have given: of 1, of the logarithm of the limit, and so on."""

    def set_slopes(constant=0.0, of_limit=0.0):
        slopes = np.zeros((7, 3))
        slopes[0], slopes[5] = constant, of_limit
        monkeypatch.setattr(Forecaster, "correction", lambda self, is_of_new_jobs: lambda checks: Correction(slopes))

    return set_slopes


def booked(first, last, nodes="n1", users="root"):
    return f"ReservationName=course StartTime={date(first)} EndTime={date(last)} Nodes={nodes} Users={users}\n"


def test_calibration_puts_no_start_where_a_reservation_leaves_no_room(tmp_path, calibration):
    calibration(-0.5)
    site = write_snapshot(tmp_path, [*BUSY, job(101, -5)], reservations=booked(60, 180))
    assert [minutes(when(site), end)["101"] for end in ENDS] == [180, 180, 181]
    assert minutes(when(site, sbatch="-t 600 -c 8"))["new"] == 180

    calibration(0.5)  # which moves a start from 40 minutes to 69, too near to the reservation for its limit of 60
    site = write_snapshot(tmp_path, [*BUSY, job(101, -5, limit=60)], reservations=booked(110, 200))
    assert minutes(when(site)) == {"101": 200}


def test_a_reservation_of_other_nodes_moves_no_start(tmp_path, calibration):
    calibration(0.5)
    conf = "NodeName=n[1-2] CPUs=8\nPartitionName=main Nodes=ALL Default=YES\n"
    jobs = [row | {"NodeList": "n1"} for row in BUSY] + [job(101, -5, NodeList="None assigned")]
    site = write_snapshot(tmp_path, jobs, conf, reservations=booked(-60, 180, "n2"))
    assert minutes(when(site))["101"] == pytest.approx(45 * np.exp(0.5) - 5, abs=0.1)


def test_calibration_puts_no_start_before_the_reservation_that_a_job_names(tmp_path, calibration):
    calibration(-0.5)
    jobs = [row | {"Reservation": ""} for row in BUSY] + [job(101, -5, limit=60, Reservation="course")]
    assert minutes(when(write_snapshot(tmp_path, jobs, reservations=booked(700, 880, users="ann")))) == {"101": 700}


def test_calibration_keeps_a_job_behind_its_predecessors(tmp_path, calibration):
    calibration(-10.5, 1.0)  # jobs with short limits have started far sooner than in the replays
    array = job("101_[1-2]", -9)
    chain = [job(103 + n, -8, limit=10, SubmitLine=f"sbatch -d afterany:{name}") for n, name in enumerate([101, 103])]
    answer = when(write_snapshot(tmp_path, [*BUSY, array, *chain]))
    for times in (minutes(answer, end) for end in ENDS):
        assert times["103"] >= times["101_2"] + 60
        assert times["104"] >= times["103"] + 1


def test_a_job_that_started_as_the_clocks_went_back_is_running(tmp_path):
    site = write_snapshot(tmp_path, [*HOURS, job(100, -10, -50, ElapsedRaw=300), job(101, -5)])
    assert minutes(when(site)) == {"101": 50}
    assert [own["job_id"] for own in why(site).content["queue"]["jobs"]] == ["101"]


def test_an_arrays_tasks_start_by_their_numbers_whatever_the_order_of_the_dump(tmp_path):
    tasks = [job(f"101_{number}", -9) for number in (10, 1, 2)]
    site = write_snapshot(tmp_path, [*BUSY, *tasks])
    assert read_workload(site, whole_queue=True).jobs["job_id"].to_pylist()[-3:] == ["101_1", "101_2", "101_10"]
    assert minutes(when(site)) == {"101_1": 40, "101_2": 100, "101_10": 160}


@pytest.mark.parametrize(("name", "typed"), [(101, 101), ("101_[1-9%2]", 101), ("101_[1-9%2]", "101_3")])
def test_why_knows_a_held_job_without_squeue(tmp_path, name, typed):
    site = write_snapshot(tmp_path, [*BUSY, job(name, -9, Eligible="Unknown", SubmitLine="sbatch -H")])
    content = why(site, typed).content
    assert (content["job_id"], content["outcome"]) == (str(typed), "waiting")
    assert "It is held" in content["summary"][1]


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("101_[1-2%2]", {"101_1", "101_2"}),
        (" 101_2.batch", {"101_2"}),
        ("101[2]", {"101_2"}),
        ("103", {"103+0", "103+1"}),
        ("105_[1-2]", {"105_1", "105_2"}),
    ],
)
def test_when_takes_an_id_in_any_form_that_is_printed(tmp_path, typed, ids):
    held = job("105_[1-2]", -3, Eligible="Unknown", SubmitLine="sbatch -H")
    parts = [job(f"103+{part}", -5, cpus=4) for part in (0, 1)]
    answer = when(write_snapshot(tmp_path, [*BUSY, job("101_[1-2%2]", -9), *parts, held]), typed, settings={"draws": 9})
    assert {own["job_id"] for own in answer["jobs"] + answer["not_forecast"]} == ids


def test_a_log_of_ended_jobs_is_forecast_at_its_last_submission(schedlab, tmp_path):
    rows = [f"{3600 * n},3600,4,3600,0" for n in range(30)] + ["105000,3600,4,3600,3000"]
    (log := tmp_path / "jobs.csv").write_text("\n".join(["submit,runtime,size,limit,wait", *rows]))
    answer = when(log, settings={"calibrate": False})
    assert minutes(answer) == {"31": 50}
    assert any("last submission" in text for text in answer["warnings"])
    assert not when(log, at="dump")["jobs"]
    by_default, at_the_end = (
        json.loads(schedlab("when", log, "--backtest", "--moments=5", "--json", *more).out)
        for more in ([], ["--at=dump"])
    )
    assert by_default == at_the_end


def test_a_log_of_pbs_that_lacks_its_unfinished_jobs_is_not_trusted_near_its_end(tmp_path):
    def record(kind, name, start, end=""):
        times = f"ctime={start} qtime={start} start={start} {end and f'end={end}'}"
        return f"11/14/2023 23:15:10;{kind};{name}.srv;user=ada queue=work {times} Resource_List.ncpus=2\n"

    starts = [1_700_000_000 + 3600 * n for n in range(20)]
    ended = "".join(record("E", n + 1, start, start + 3000) for n, start in enumerate(starts))
    (log := tmp_path / "20231114").write_text(ended + record("S", 99, starts[-1] + 60))
    assert "lacks the jobs that had not ended" in " ".join(when(log, sbatch="-t 10")["summary"])
    assert not when(log, sbatch="-t 10", at="5h")["trust"]["doubts"]
