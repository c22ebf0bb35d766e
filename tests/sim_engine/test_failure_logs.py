"""Reading logs of failures, and laying them over another machine and calendar."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, read_workload, simulate
from sim_engine.base.files import open_file
from sim_engine.base.units import DAY, WEEK
from sim_engine.effects.resilience.distributions import failure_process
from sim_engine.effects.resilience.logs import read_failures
from sim_engine.effects.settings import read_effects
from tests.support.accounts import check_account
from tests.support.workloads import jobs

LANL = "failures/LA-UR-05-7318-failure-data-1996-2005.csv.xz"
HBD = "failures/infinitehbd_fault_trace.json"
MONDAY = 1_641_168_000  # 3 January 2022


def laid(workload, **keys):
    failures = read_effects({"failures": keys}).settled(workload).failures
    return failures, failure_process(failures, workload, 0).sources[0].up_to(np.inf)


@pytest.fixture
def foreign(tmp_path):
    """Node n fails at noon on day n of each of 40 weeks from Monday, 4 January 2010."""
    days = [
        np.datetime64("2010-01-04T12:00") + np.timedelta64(7 * week + node, "D")
        for week in range(40)
        for node in range(4)
    ]
    (tmp_path / "log.csv").write_text(
        "time,node,repair\n" + "".join(f"{day},cn{at % 4},1:00:00\n" for at, day in enumerate(days))
    )
    return str(tmp_path / "log.csv")


@pytest.mark.parametrize("nodes", [2, 4, 10])
def test_a_foreign_log_keeps_weekdays_hours_and_the_rate_per_node(foreign, nodes):
    workload = replace(jobs(nodes, (0, 10 * WEEK, 1)), local_epoch=MONDAY)
    settled, failures = laid(workload, log=foreign, log_nodes=4)
    inside = failures.only(failures.time < 10 * WEEK)
    assert np.bincount(inside.node).tolist() == [10] * nodes
    assert set(inside.time % DAY) == {DAY / 2}
    assert set(inside.time % WEEK // DAY) <= {0, 1, 2, 3}
    assert set(inside.until - inside.time) == {3600}
    assert (settled.shift_weeks, settled.gap_weeks) == (-625, 9 if nodes == 10 else 0)


def test_windows_of_a_log_share_its_shift(foreign):
    workload = replace(jobs(8, (0, 10, 1), (5 * WEEK, WEEK, 1)), local_epoch=MONDAY)
    settled, whole = laid(workload, log=foreign, log_nodes=4)
    again, part = laid(workload.window(WEEK, np.inf), **settled.model_dump())
    assert again == settled
    assert part.time.tolist() == whole.time[whole.time >= 5 * WEEK].tolist()


def test_a_period_that_the_log_does_not_cover_is_refused(foreign):
    effects, easy = {"failures": {"log": foreign, "log_nodes": 4}}, policies.make("easy")
    with pytest.raises(
        InputError, match=r"failures.log: it covers 39.4 weeks, and workload needs 30.0, and 24 more for 25"
    ):
        simulate(jobs(100, (0, 30 * WEEK, 1)), easy, effects=effects)
    with pytest.raises(InputError, match=r"failures.log ends .* after the first submit, and jobs still run then"):
        simulate(jobs(4, *[(0, 30 * WEEK, 4)] * 2), easy, effects=effects)
    with pytest.raises(InputError, match=r"no failure falls in the time of workload.*give log_nodes"):
        simulate(replace(jobs(4, (0, 10, 1)), local_epoch=MONDAY), easy, effects={"failures.log": foreign})


def test_a_table_as_people_save_it(tmp_path):
    (tmp_path / "clean.csv").write_text("time,node,repair\n5,1.0,30\n9,3.00,\n")
    (tmp_path / "saved.gz").write_bytes(
        gzip.compress("\ufeffOutages\r\n\r\nHost;Time;Repair\r\nn01;5;00:00:30\r\nN03;9;\r\n".encode())
    )
    clean, saved = (
        laid(jobs(3, (0, 10, 1)), log=str(tmp_path / name), repair=7)[1] for name in ("clean.csv", "saved.gz")
    )
    assert np.array(clean).tolist() == np.array(saved).tolist()
    assert (clean.node.tolist(), clean.until.tolist()) == ([1, 0], [35, 16])  # nodes that count from 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,node\n5,login\n", "line 2: node is 'login', which holds no node's number"),
        ("time,node\n5,a1\n6,b1\n", "line 3: node is 'b1', but 'a1' has that number"),
        ("time,node\n5,0\n5,4\n", "names node 4, and the machine has 4"),
        ("time,node\n5,0\n,1\n", "line 3: time is '', and must be given"),
        ("time,node\n5,0\n2020-01-01 10:00:00,1\n", "line 3: .* dates and seconds cannot be mixed"),
        ("time,node\n2020-01-01 10:00:00,1\n", "workload has no calendar"),
        ("time,node,repair\n5,0,-2\n", "line 2: repair is '-2', which is negative"),
        ("when,node\n5,0\n", "has no column time"),
        ("time,node\n", "no rows|no header"),
        ('[{"node_id": 1}]', "is not InfiniteHBD's trace"),
        ("[]", "is not InfiniteHBD's trace"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=f"failures.log: .*({message})"):
        laid(jobs(4, (0, 10, 1)), log=str(tmp_path / "log.csv"))


@pytest.mark.parametrize(
    ("text", "lacking"),
    [("time,node,repair\n5,0,9\n6,1,9\n", 0), ("time,node,repair\n5,0,9\n6,1,\n", 1), ("time,node,mttr\n5,0,9\n", 1)],
)
def test_the_note_counts_the_failures_that_get_the_default_repair(tmp_path, text, lacking):
    (tmp_path / "log.csv").write_text(text)
    (note,) = policies.make().warnings(jobs(2, (0, 10, 1)), {"failures.log": str(tmp_path / "log.csv")})
    assert note.endswith("; 1 rows state no repair, and take failures.repair") == lacking


@pytest.mark.parametrize(("time", "is_idle"), [(50, True), (95, False), (150, False), (201, True)])
def test_alarms_that_all_miss_the_workload_are_named(tmp_path, time, is_idle):
    (tmp_path / "alarms.csv").write_text(f"time,node\n{time},0\n")
    effects = {"failures.node_mtbf": 1e6, "alarms": {"file": str(tmp_path / "alarms.csv"), "lead": 10}}
    notes = policies.make("fault-aware").warnings(jobs(2, (100, 100, 1)), effects)
    assert ("no alarm of the file falls in the time of workload" in notes) == is_idle


def test_infinitehbd(data):
    log, events = read_failures(open_file(HBD, data), None), json.loads((data / HBD).read_text())
    assert (len(log.time), len(set(log.node)), log.nodes) == (584, 231, 400)
    signed = [event["event_time"] * (1 if event["event_type"] == "fault_end" else -1) for event in events]
    assert log.repair.sum() == pytest.approx(sum(signed) * DAY)


@pytest.mark.slow
def test_lanl_on_theta(data):
    log = read_failures(open_file(LANL, data), 18)
    assert (len(log.time) + log.skipped, log.nodes) == (3997, 1024)
    with pytest.raises(InputError, match=r"system: choose one of .* 18 \(1,024 nodes\)"):
        read_failures(open_file(LANL, data), None)

    theta = read_workload("theta-2022")
    effects = {"failures": {"log": str(data / LANL), "system": 18}, "checkpoint": True}
    metrics = check_account(Simulation(theta, policies.make("easy"), effects=effects)).metrics
    per_node_second = len(log.time) / 1024 / np.ptp(log.time)
    assert metrics["node_failures"] / 4360 / metrics["makespan"] == pytest.approx(per_node_second, rel=0.15)
    with pytest.raises(InputError, match=r"covers 49\.\d weeks"):
        simulate(theta, policies.make("easy"), effects={"failures.log": str(data / HBD)})


def test_dates_that_a_spreadsheet_saved_as_days_are_refused(tmp_path):
    (tmp_path / "days.csv").write_text("time,node\n44564.5,1\n44570.25,2\n")
    with pytest.raises(InputError, match=r"line 2.*spreadsheet's count of days"):
        read_failures(open_file(str(tmp_path / "days.csv")), None)
