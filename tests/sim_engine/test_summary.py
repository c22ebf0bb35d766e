import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_engine import generate_workload, read_workload
from sim_engine.base.units import DAY, HOUR
from sim_engine.metrics.workload_summary import summarize
from tests.support.machines import with_columns
from tests.support.workloads import crowded, jobs

SMALL = with_columns(
    jobs(10, (100, 50, 1, 1000, 7), (130, 80, 3, 40, 7), (150, 30, 1, 30, 9), (200, 100, 8, 200, -1)),
    recorded_wait=[0.0, 0.0, 10.0, 0.0],
    limit_unknown=[False, False, True, False],
    user_name=["ada", "ada", "bo", ""],
    account=["x", "y", "y", "y"],
    partition=["debug", "batch", "debug", "batch"],
    gpus=[0.0, 0.0, 4.0, 0.0],
)


def test_a_log_that_can_be_summed_by_eye():
    found = summarize(SMALL)
    assert (found["span"], found["load"]) == (100, (50 + 120 + 30 + 800) / 1000)
    assert found["recorded"]["utilization"] == (50 + 240 + 30 + 800) / (10 * 200)
    assert (found["recorded"]["peak"], found["recorded"]["waits"]["mean"]) == (11, 2.5)
    assert [found["timeline"]["utilization"][second] for second in (0, 30, 50, 60)] == pytest.approx(
        [0.1, 0.4, 0.3, 0.4]
    )
    assert (found["sizes"]["serial"], found["sizes"]["power_of_two"], found["runtimes"]["max"]) == (0.5, 0.75, 100)
    limits = found["limits"]
    assert (limits["jobs"], limits["used"]["median"], limits["under_a_tenth"], limits["reached"]) == (
        3,
        0.5,
        1 / 3,
        1 / 3,
    )
    assert found["demands"] == {"gpus": {"jobs": 1, "min": 4, "median": 4, "mean": 4, "p90": 4, "max": 4}}
    assert {name: (row["jobs"], row["work_share"]) for name, row in found["classes"].items()} == {
        "gpu": (1, 0.03),
        "capability": (2, 0.92),
        "data-heavy": (None, None),
        "capacity": (1, 0.05),
    }
    assert "memory" in found["classes"]["data-heavy"]["missing"]
    assert [(row["name"], row["job_share"]) for row in found["partitions"]["top"]] == [("batch", 0.5), ("debug", 0.5)]
    assert (found["qos"], found["first_submit"], found["cycles"]) == (None, None, {"hourly": None, "weekdays": None})


def test_names_are_shown_only_when_asked_for():
    def top(key, *names, log=SMALL):
        return [(row["name"], row["jobs"]) for row in summarize(log, *names)[key]["top"]]

    assert (top("users"), top("users", True)) == ([("user-1", 2), ("user-2", 1)], [("ada", 2), ("bo", 1)])
    assert (top("accounts"), top("accounts", True)) == ([("account-1", 3), ("account-2", 1)], [("y", 3), ("x", 1)])
    assert top("users", True, log=replace(SMALL, jobs=SMALL.jobs.drop_columns("user_name"))) == [("7", 2), ("9", 1)]
    assert summarize(jobs(4, (0, 1, 1, 1, 0), (1, 1, 1, 1, 0)))["users"] is None


def test_utilisation_is_not_given_from_part_of_the_schedule():
    found = summarize(with_columns(SMALL, recorded_wait=[0.0, 4.0, -1.0, -1.0]))
    assert (found["recorded"]["waits"]["jobs"], found["recorded"]["waits"]["mean"]) == (2, 2)
    assert found["recorded"]["utilization"] is found["timeline"]["utilization"] is None


def test_cycles_follow_the_wall_clock():
    friday = datetime(2024, 3, 1, 9, 30, tzinfo=UTC).timestamp()
    log = jobs(4, *[(500 + 7 * week * DAY, 60, 1) for week in range(5)])
    found = summarize(replace(log, local_epoch=friday - 500))
    assert found["first_submit"] == "2024-03-01T09:30:00"
    assert (found["cycles"]["hourly"][9], found["cycles"]["weekdays"][4]) == pytest.approx((24, 7))
    assert summarize(log)["cycles"]["hourly"][0] == pytest.approx(24)


def test_part_of_a_week_does_not_look_like_a_cycle():
    cycles = summarize(jobs(4, *[(time, 60, 1) for time in np.arange(0, 9.5 * DAY, HOUR / 12)]))["cycles"]
    assert cycles["hourly"] + cycles["weekdays"] == pytest.approx([1] * 31, abs=0.01)


def test_the_generators_cycles_are_found():
    cycles = summarize(generate_workload())["cycles"]
    assert 12 <= np.argmax(cycles["hourly"]) <= 15
    assert np.mean(cycles["weekdays"][5:]) / np.mean(cycles["weekdays"][:5]) == pytest.approx(0.45, abs=0.05)


@settings(max_examples=50)
@given(st.integers(0, 999), st.integers(1, 60), st.sampled_from([1e-3, 1, 1e3, 1e11]))
def test_the_parts_add_up(seed, count, scale):
    log = crowded(seed, count, span=count)
    log = with_columns(log, submit=log.submit * scale, recorded_wait=log.runtime)
    found = json.loads(json.dumps(summarize(log), allow_nan=False))
    assert sum(row["jobs"] or 0 for row in found["classes"].values()) == count
    assert sum(row["work_share"] or 0 for row in found["classes"].values()) == pytest.approx(1)
    assert (found["timeline"] is None) == (found["load"] is None) == (found["span"] == 0)
    if timeline := found["timeline"]:
        assert np.average(timeline["load"], weights=np.diff(timeline["edges"])) == pytest.approx(log.load)
        assert len(timeline["load"]) <= 160


def test_the_manual_names_every_key():
    found = summarize(SMALL)
    nested = [found["recorded"], found["timeline"], found["cycles"], found["sizes"], found["limits"], found["users"]]
    keys = {key for part in (found, *nested, found["classes"]["gpu"]) for key in part}
    manual = (Path(__file__).parents[2] / "docs/reference/log-formats.md").read_text()
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", manual)] == []


def test_real_logs(data):
    kth, alibaba = (summarize(read_workload(name)) for name in ("kth-sp2", "alibaba-gpu"))
    assert (kth["jobs_read"], kth["recorded"]["peak"], kth["users"]["count"]) == (28_476, 104, 214)
    assert kth["classes"]["gpu"]["missing"] == ["gpus"]
    assert alibaba["classes"]["gpu"]["jobs"] == alibaba["demands"]["gpus"]["jobs"] > 6000
    assert alibaba["limits"] is None
