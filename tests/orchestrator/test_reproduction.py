"""`schedlab reproduce`: its numbers against direct replays, its verdicts, resuming, and the shipped claims."""

import csv
import functools
import json
import math
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

import policies
from orchestrator import reproduction
from orchestrator.errors import StoppedError
from orchestrator.reproduction import Reproduction
from sim_engine import generate_workload, simulate
from sweeps import loading
from sweeps.kinds.replay import run as replay
from sweeps.report.entries import Entry
from sweeps.report.statistics import mean_ratio, time_blocks
from sweeps.reproduction import table
from sweeps.reproduction.claims import PublishedClaims, Row
from sweeps.reproduction.measuring import Finding, ProbeMeter, StudyMeter
from sweeps.reproduction.probes import Probe
from sweeps.sites import model
from tests.support.studies import run_here, write_study
from tests.support.system import LONG

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "conf" / "reproduce" / "claims.yaml"

GENERATED = {"jobs": 8000, "machine_size": 32, "load": 0.4}
STUDY = {
    "workloads": [{"generate": GENERATED}],
    "space": {"order": ["sjf", "random"]},
    "baselines": ["easy", "wfp"],
    "ensemble": {"verdict": 0},
    "search": {"sampler": "grid", "held_out": "all"},
}
ROW = {"method": "M", "metric": "mean_wait", "of": "wfp", "against": "easy", "why": "It differs | a lot."}


def comparison(name, *rows, **keys):
    return {"name": name, "study": "study.yaml", "rows": [ROW | row for row in rows or [{}]], **keys}


@pytest.fixture
def reproduce(schedlab):
    """Run the command on these comparisons, and return the CSV's rows, or else the error."""
    Path("study.yaml").write_text(yaml.safe_dump(STUDY))

    def call(comparisons, *options, status=0):
        Path("claims.yaml").write_text(yaml.safe_dump({"comparisons": comparisons}, sort_keys=False))
        call.said = schedlab("reproduce", "claims.yaml", "--out=out", *options, status=status).err
        return call.said if status == 2 else list(csv.DictReader(Path("out/table.csv").read_text().splitlines()))

    return call


def numbers(row):
    return [float(row[key]) for key in ("estimate", "low", "high")]


@pytest.mark.slow
def test_rows_are_what_direct_replays_give(reproduce):
    level = {"against": None, "claim": 1, "basis": "recalled"}
    rows = reproduce(
        [
            comparison("held-out", {}, {"of": {"order": "sjf"}}, {"metric": "p99_wait"}),
            comparison("whole", level, level | {"metric": "estimate_accuracy"}, set={"periods.train": 1}),
            comparison(
                "seeds",
                {"of": {"order": "random"}, "over": "seeds"},
                level | {"metric": "wait", "among": {"size": [4, 8]}, "over": "seeds"},
                {"metric": "mean_bounded_slowdown", "of": "easy"},
                smaller={"replay.seeds": 3},
            ),
        ]
    )
    log = generate_workload(**GENERATED)
    late = log.split(0.6)[1]
    easy, block = simulate(late, policies.make("easy")), time_blocks(late.submit)
    for row, name in zip(rows[:2], ("wfp", "sjf"), strict=True):
        ours = simulate(late, policies.make(name))
        waits = (result.jobs["wait"].to_numpy() for result in (ours, easy))
        assert numbers(row) == pytest.approx(np.array(mean_ratio(*waits, block)) - 1)
        assert numbers(row)[0] == pytest.approx(ours.metrics["mean_wait"] / easy.metrics["mean_wait"] - 1)
    tail = simulate(late, policies.make("wfp")).metrics["p99_wait"] / easy.metrics["p99_wait"]
    assert numbers(rows[2])[0] == pytest.approx(tail - 1)

    whole = simulate(log, policies.make("wfp")).metrics
    for row, metric in zip(rows[3:5], ("mean_wait", "estimate_accuracy"), strict=True):
        estimate, low, high = numbers(row)
        assert low < estimate == pytest.approx(whole[metric])
        assert high > estimate

    waits = [simulate(late, policies.make(order="random"), seed=seed).metrics["mean_wait"] for seed in range(3)]
    logs = np.log(np.array(waits) / easy.metrics["mean_wait"])
    expected = [logs.mean(), *stats.t.interval(0.95, 2, logs.mean(), stats.sem(logs))]
    assert numbers(rows[5]) == pytest.approx(np.expm1(expected))
    assert [row["over"] for row in rows[4:]] == ["8 blocks", "3 seeds", "1 seed", "8 blocks"]
    waits = simulate(late, policies.make("wfp")).jobs["wait"].to_numpy()
    assert float(rows[6]["estimate"]) == pytest.approx(waits[(late.size > 4) & (late.size <= 8)].mean())
    assert (numbers(rows[7]), rows[7]["verdict"]) == ([0, 0, 0], "no clear effect")

    assert "| It differs \\| a lot. |\n" in Path("out/table.md").read_text()
    record = json.loads(Path("out/reproduction.json").read_text())
    assert (record["format_version"], record["budget"]) == (2, "default")
    assert record["comparisons"]["whole"]["versions"] == [reproduction.versions()]


@pytest.mark.parametrize(
    ("claim", "against", "low", "high", "verdict"),
    [
        (-0.4, "easy", -0.5, -0.1, "claim inside the interval"),
        (-0.4, "easy", -0.3, -0.1, "same direction"),
        (-0.4, "easy", -0.9, -0.5, "same direction"),
        (-0.4, "easy", -0.9, 0.1, "no clear effect"),
        (-0.4, "easy", -0.1, 0.9, "no clear effect; behind"),
        (-0.4, "easy", 0.1, 0.2, "opposite direction; loses"),
        (1.18, "easy", -0.5, -0.1, "opposite direction"),
        (0.1, "easy", 0.2, 0.3, "same direction; loses"),
        (0, "easy", -0.1, 0.1, "claim inside the interval"),
        ([-0.25, -0.3], "easy", -0.26, -0.1, "claim inside the interval"),
        ("lower", "easy", -0.3, -0.1, "same direction"),
        ("lower", "easy", -0.3, 0.1, "no clear effect"),
        ("higher", "easy", -0.3, -0.1, "opposite direction"),
        ({"at_most": -0.3}, "easy", -0.2, -0.1, "same direction"),
        ({"at_most": -0.3}, "easy", -0.5, -0.4, "within the bound"),
        (None, "easy", 0.1, 0.2, "loses"),
        (None, "easy", -0.2, -0.1, "wins"),
        (-0.4, "easy", math.nan, math.nan, "no interval"),
        (5, None, 6, 7, "above the claim"),
        (5, None, 3, 4, "below the claim"),
        ({"at_least": 5}, None, 3, 4, "beyond the bound"),
        ({"guarantee": 5}, None, 3, 4, "beyond the bound"),  # by its worst run
        ({"guarantee": 6}, None, 3, 4, "within the bound"),
    ],
)
def test_verdicts(claim, against, low, high, verdict):
    keys = {"claim": claim, "basis": None if claim is None else "abstract", "against": against, "over": "seeds"}
    assert table.verdict(Row(**ROW | keys), Finding((low + high) / 2, low, high, 5.5, "", False)) == verdict


def test_a_run_without_a_value_does_not_break_a_guarantee():
    row = Row(**ROW | {"of": "a", "against": None, "over": "seeds", "claim": {"guarantee": 3}, "basis": "recalled"})
    probe = Probe(lambda label, seeds: [[1], [math.nan], [2]], ("a",), {"mean_wait": False}, 3, 3)
    assert table.verdict(row, ProbeMeter(probe, full=False).measure(row)) == "within the bound"


def test_an_agent_meets_a_baseline_in_every_window_whatever_the_replays_seeds(tmp_path):
    path = write_study(
        tmp_path,
        space=None,
        baselines=["easy", {"order": "random", "label": "drawn"}],
        replay={"seeds": 2},
        periods={"window": "16h"},
    )
    plan, folder = loading.load_plan(path), run_here(path, tmp_path / "out")
    assert len(plan.in_period("held_out")) > 4
    meter = StudyMeter(plan)
    meter.read(folder)
    expected = meter.measure(Row(**ROW | {"of": "drawn"})).estimate
    _, drawn = meter._results.baselines
    meter._results.agents = [Entry(drawn.row | {"agent": "drawn", "agent_seed": 0})]  # as if it had been trained
    assert meter.measure(Row(**ROW | {"of": "drawn"})).estimate == pytest.approx(expected)


def test_less_of_something_good_loses():
    row = Row(**ROW | {"claim": -0.01, "basis": "recalled"})
    assert table.verdict(row, Finding(-0.03, -0.04, -0.02, math.nan, "", True)) == "same direction; loses"


def test_missing_data_and_failures_do_not_stop_the_rest(reproduce, monkeypatch, tmp_path):
    monkeypatch.delenv("SCHEDLAB_DATA", raising=False)
    monkeypatch.setattr("sim_engine.logs.catalogue.cache_folder", lambda: tmp_path / "cache")
    comparisons = [
        comparison("log", set={"workloads": ["theta-2022"]}),
        comparison("file", set={"failures.log": "absent.csv"}),
        comparison("sound"),
    ]
    rows = reproduce(comparisons)
    assert [row["verdict"] == "no result" for row in rows] == [True, True, False]
    assert rows[0]["problem"].startswith("Data missing: this log has no download address; put theta_2022.swf.gz")
    assert rows[1]["problem"].startswith("Data missing: absent.csv cannot be read")

    failed, sound = reproduce([comparison("short", set={"replay.max_events": 5}), comparisons[2]], status=1)
    assert failed["problem"].startswith("Failed: wfp failed")
    assert sound == rows[2]


@pytest.mark.slow
def test_it_resumes_and_measures_again_what_changed(reproduce, monkeypatch):
    both = [comparison("first"), comparison("second", set={"periods.train": 0.5})]
    run_study, ran = reproduction.run_study, []

    def stopped_at_the_second(plan, *more):
        ran.append(plan.study.periods.train)
        if len(ran) == 2:
            raise StoppedError(signal.SIGINT, 0)
        return run_study(plan, *more)

    monkeypatch.setattr(reproduction, "run_study", stopped_at_the_second)
    first, second = reproduce(both, status=130)
    assert (first["over"], second["problem"]) == ("8 blocks", "Not run yet.")
    rows = reproduce(both, "--only=second")
    assert (rows[0], rows[1]["over"]) == (first, "8 blocks")
    assert reproduce(both) == rows
    assert ran == [0.6, 0.5, 0.5]

    Path("study.yaml").write_text(yaml.safe_dump(STUDY | {"seed": 1, "periods": {"train": 0.7}}))
    changed, stale = reproduce(both, "--only=first")
    assert changed["estimate"] not in ("", first["estimate"])
    assert stale["problem"] == "Not run yet."
    assert "at the default budget" in reproduce(both, "--full", status=2)

    monkeypatch.setattr(reproduction, "versions", lambda: {"code": "newer"})
    reproduce(both, "--only=second")
    assert "Running second" in reproduce.said
    assert "leaves out the stored results of first, which come from other code" in reproduce.said
    assert "Not run since the code" in Path("out/table.csv").read_text()
    Path("out/reproduction.json").write_text("[]")
    assert "is damaged" in reproduce(both, status=2)


def test_a_study_with_replicas_gives_a_maximum_an_interval(reproduce):
    (row,) = reproduce([comparison("a", {"metric": "max_wait"}, set={"ensemble.verdict": 8})])
    late = generate_workload(**GENERATED).split(0.6)[1]
    wfp, easy = (simulate(late, policies.make(name)).metrics["max_wait"] for name in ("wfp", "easy"))
    estimate, low, high = numbers(row)
    assert row["over"] == "8 replicas"
    assert low < estimate == pytest.approx(wfp / easy - 1)
    assert estimate < high


def test_a_row_without_a_workload_pools_the_ratios_of_all(reproduce):
    logs = [{"name": f"log{seed}", "generate": GENERATED | {"jobs": 1500, "seed": seed}} for seed in (1, 2)]
    changes = {"workloads": logs, "ensemble.verdict": 6, "space": None, "search": None}
    *alone, pooled = reproduce([comparison("a", {"workload": "log1"}, {"workload": "log2"}, {}, set=changes)])
    alone, (estimate, *ends) = np.log1p([numbers(row) for row in alone]), np.log1p(numbers(pooled))
    assert pooled["over"] == "6 replicas of each of 2 workloads"
    assert estimate == pytest.approx(alone[:, 0].mean())
    assert np.abs(ends - estimate) == pytest.approx(np.hypot(*(alone[:, 1:] - alone[:, :1])) / 2)


def test_the_full_size_leaves_out_what_makes_a_study_smaller(reproduce):
    sizes = {"set": {"replay.seeds": 3}, "smaller": {"replay.seeds": 2}}
    rows = {"over": "seeds", "of": {"order": "random"}}, {"over": "seeds"}
    drawn, fixed = reproduce([comparison("a", *rows, **sizes)], "--full", "--workers=0")
    assert (drawn["over"], fixed["over"]) == ("3 seeds", "1 seed")
    assert fixed["verdict"].startswith("no interval")


@pytest.mark.slow
def test_claims_get_no_verdict_on_different_work_or_starved_jobs(reproduce):
    baselines = ["easy", "sjf", {"name": "easy", "power.cap": 1600, "label": "capped"}]
    changes = {"workloads.0.generate.load": 0.95, "power.node_watts": 100, "baselines": baselines}
    rows = {"of": "sjf"}, {"of": "capped"}, {"of": "capped", "metric": "utilization", "over": "seeds"}
    starved, *capped = reproduce([comparison("a", *rows, set=changes)])
    assert (starved["verdict"], starved["low"]) == ("no verdict: waits too long for the period", "")
    assert {(row["verdict"], row["estimate"]) for row in capped} == {("no verdict: different work", "")}
    assert float(capped[0]["work_not_run"]) > 0.01 > float(starved["work_not_run"])


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        ({"of": "wpf"}, {}, "comparisons.1.rows.0.of: the study has no 'wpf'. Did you mean 'wfp'?"),
        ({"of": {"order": "ljf"}}, {}, "0 trials match"),
        ({"metric": "utilization"}, {}, "blocks of time serve only"),
        ({"claim": 1}, {}, "give both 'claim' and 'basis'"),
        ({}, {"study": "absent.yaml"}, "absent.yaml cannot be read"),
        ({}, {"set": {"period.train": 1}}, "Did you mean 'periods'?"),
        ({}, {"study": None, "probe": "sensor"}, "Did you mean 'sensors'?"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(reproduce, row, keys, message):
    said = reproduce([comparison("sound"), comparison("wrong", row, **keys)], status=2)
    assert message in said
    assert "claims.yaml, line" in said
    assert not Path("out").exists()


@pytest.fixture(scope="module")
def claims():
    return PublishedClaims(SHIPPED)


@pytest.mark.parametrize("full", [False, True] if LONG else [False])
@pytest.mark.slow
def test_every_shipped_study_loads_and_has_what_its_rows_name(full, claims, monkeypatch, tmp_path):
    """But for a long run, generated logs stand in for the public ones, and nothing is compiled or expanded."""
    if not LONG:
        log = functools.cache(lambda size: generate_workload(200, size))
        sizes = {"mira-2018": 49_152, "theta-2022": 4360}
        monkeypatch.setattr(model, "read_workload", lambda name, _, **__: replace(log(sizes.get(name, 128)), name=name))
        monkeypatch.setattr(replay.ReplayPlan, "_compile", lambda plan: None)
        monkeypatch.setattr("sweeps.kinds.mix.run._MOST_REHEARSED", 0)
    work = Reproduction(claims, tmp_path, full)
    for item in claims.comparisons:
        work.prepare(item)
    assert sorted([*work.meters, *work.missing]) == sorted(claims.names)
    assert LONG or work.missing.keys() <= {"fault-aware", "bully"}  # their files are under SCHEDLAB_DATA


def test_the_manual_has_every_claim_and_a_result_for_each(claims):
    page = (ROOT / "docs/findings/published-claims.md").read_text()
    lines = [table.Line(item.name, row, "") for item in claims.comparisons for row in item.rows]
    wanted = [line.split("|") for line in table.markdown(lines).splitlines()]
    found = [line.split("|") for line in page[page.index("| Method |") :].partition("\n\n")[0].splitlines()]
    assert [cells[:4] + cells[6:] for cells in found] == [cells[:4] + cells[6:] for cells in wanted]
    assert "no result" not in [cells[5].strip() for cells in found]
    assert [name for name in claims.names if f"`{name}`" not in page] == []
