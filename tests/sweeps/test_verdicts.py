"""No verdict between runs that did different work or that starve jobs; whole grids, real counts, and no repeats."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import policies
from orchestrator.output.study_summary import print_results
from policies.registry import STAGES
from sim_engine import InputError, PolicyError, generate_workload, run_petri, simulate
from sim_engine.effects.settings import Effects, read_effects
from sweeps.evaluation.equal_work import NotRun, share_text
from sweeps.finished.compare import Comparison
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.kinds.replay.seeds import replay_draws
from sweeps.loading import load_plan, open_folder
from sweeps.report.contrasts import against_baselines
from sweeps.report.doubts import DIFFERENT_WORK, GROWING_BACKLOG, LONG_WAITS, LONGER_RUNS
from sweeps.report.entries import Results
from sweeps.report.job_analysis import JobComparison
from sweeps.report.summary import verdict
from sweeps.search.samplers import OrderedSearch
from tests.support.combinations import SUBJECTS, draw
from tests.support.studies import run_here, write_study

PLAIN = {"space": None, "periods": None, "policy": None, "search": None, "baselines": ["easy"]}
GRID = {"sampler": "grid"}
POWER = {"node_watts": 100, "idle_watts": 0}  # a cap of 400 W refuses the jobs of more than 4 processors


def write_log(path, count=1000, wide=10, held=0):
    """On 8 processors, a job every 100 s. One in `wide` takes all 8 for 300 s, and the others 1 for 200 s."""
    rows = ["job_id,submit,eligible,runtime,limit,size"]
    for n in range(count):
        size, run = (8, 300) if n % wide == 5 else (1, 200)
        rows.append(f"{n},{100 * n},{100 * n + held * (n == 610)},{run},{run},{size}")
    path.write_text("\n".join(rows))
    return path.name


WIDE_WORK = 2400 / (2400 + 9 * 200)


def results_of(place, name="out", **keys):
    keys = {"machine": {"size": 8}, **PLAIN, **keys}
    keys.setdefault("workloads", "log.csv")
    if not (place / "log.csv").exists():
        write_log(place / "log.csv")
    return Results(run_here(write_study(place, **keys), place / name))


def tables_of(results):
    """The rows of the report's CSV files, without the cost of drawing its figures."""
    sections = [section for section in reporter_for(results.folder).sections(False) if section.table]
    return {section.name: list(csv.DictReader(section.table.csv().splitlines())) for section in sections}


def contrasts_of(results):
    return {(item.baseline, item.metric): item for item in against_baselines(results)}


@pytest.mark.parametrize(
    ("one", "other", "differs"),
    [((0, 0), (0.009, 0.009), False), ((0, 0), (0.011, 0), True), ((0.3, 0.2), (0.3, 0), True)],
    ids=["within a point", "a few large jobs", "many small jobs"],
)
def test_the_threshold(one, other, differs):
    assert NotRun(*one).differs_from(NotRun(*other)) == NotRun(*other).differs_from(NotRun(*one)) == differs


def test_a_small_share_is_not_shown_as_none():
    assert list(map(share_text, (0, 1e-6, 0.004, 0.61, 1))) == ["0%", "<0.1%", "0.4%", "61%", "100%"]


def test_a_shorter_max_time_is_no_gain(tmp_path, schedlab):
    whole = results_of(tmp_path, "whole")
    short = results_of(tmp_path, "short", machine={"size": 8, "partitions": {"main": {"max_time": 250}}})
    comparison = Comparison([whole.folder, short.folder])
    rows = {row["study"]: row for row in csv.DictReader(comparison.table().csv().splitlines())}
    assert float(rows["short"]["max_wait"]) < float(rows["whole"]["max_wait"])
    assert [float(row["work_not_run"]) for row in rows.values()] == pytest.approx([0, WIDE_WORK])
    assert [row["hypervolume"] for row in rows.values()] == ["", ""]
    assert "short left out 57.1% of the work and 10% of the jobs" in schedlab("compare", "whole", "short").out

    command = "simulate", "log.csv", "--machine-size=8", "--set=machine.partitions.main.max_time=250"
    assert "Work not run: 57.1%, with 10% of the jobs set aside." in schedlab(*command).out
    assert json.loads(schedlab(*command, "--json").out)["work_not_run"] == pytest.approx(WIDE_WORK)


def test_studies_whose_effects_refuse_different_work_get_no_hypervolume(tmp_path):
    free, loose, tight = (
        results_of(tmp_path, name, power=POWER | {"cap": cap}).folder
        for name, cap in (("free", 9000), ("loose", 800), ("tight", 400))
    )
    assert Comparison([free, loose]).table().rows[0][2].value > 0
    assert np.isnan(Comparison([free, tight]).table().rows[0][2].value)


def test_compare_prints_each_run_once(tmp_path):
    baselines = ["easy", "fcfs"]
    one, other = (results_of(tmp_path, name, policy=name, baselines=baselines).folder for name in ("easy", "sjf"))
    rows = [(row[0], row[3]) for row in Comparison([one, other]).table().texts]
    assert rows == [("easy", "this study = easy"), ("sjf", "sjf"), ("easy, sjf", "fcfs")]


@pytest.mark.slow
def test_compare_prints_a_point_of_two_grids_once_even_if_it_heads_one(tmp_path):
    grids = {"one": ["fcfs", "sjf"], "other": ["sjf", "fcfs", "wfp"]}
    one, other = (
        results_of(tmp_path, name, space={"policy": names}, search={"sampler": "grid"}, baselines=["easy"])
        for name, names in grids.items()
    )
    assert [(row[0], row[1], row[3]) for row in Comparison([one.folder, other.folder]).table().texts] == [
        ("one", "2", "trial 0 (fcfs), recommended = trial 1 (fcfs), recommended of other"),
        ("one, other", "", "trial 1 (sjf) = trial 0 (sjf)"),
        ("other", "3", "trial 2 (wfp)"),
        ("one, other", "", "easy"),
    ]
    header = (write_report(one.folder).parent / "tables/pareto.csv").read_text().partition("\n")[0].split(",")
    assert header[:2] == ["policy", "preset"]


def test_a_baseline_that_refuses_jobs_gets_no_verdict_and_spoils_no_other(tmp_path):
    capped, made = {"name": "easy", "power.cap": 400, "label": "capped"}, {"jobs": 6000, "machine_size": 8, "load": 0.5}
    results = results_of(tmp_path, workloads={"generate": made}, power=POWER, baselines=["fcfs", capped], policy="easy")
    tables = tables_of(results)
    rows = {row["baseline"]: row for row in tables["intervals"] if row["metric"] == "mean_wait"}
    late = generate_workload(**made).split(0.6)[1]
    easy, fcfs = (simulate(late, policies.make(name)).metrics["mean_wait"] for name in ("easy", "fcfs"))
    assert float(rows["fcfs"]["change %"]) == pytest.approx(100 * (easy / fcfs - 1))  # of all jobs, the wide ones too
    assert rows["fcfs"]["verdict"] == "better"
    assert [rows["capped"][key] for key in ("change %", "low %", "verdict")] == ["", "", "no verdict: different work"]
    work, wide = late.size * late.runtime, late.size > 4
    assert float(rows["capped"]["baseline work_not_run"]) == pytest.approx(work[wide].sum() / work.sum())
    assert "capped" not in tables["gains"][0]
    assert verdict(results).endswith("capped: no verdict.")
    counts = [(row["policy"], int(row["jobs"]), int(row["set aside"])) for row in tables["not-run"]]
    assert counts[1:] == [("fcfs", len(late), 0), ("capped", len(late), wide.sum())]


@pytest.mark.parametrize("baselines", [["easy"], [], [{"name": "easy", "power.cap": 400}]], ids=str)
def test_a_search_does_not_win_by_dropping_work(tmp_path, baselines):
    results = results_of(tmp_path, power=POWER, space={"power.cap": [400, 800]}, search=GRID, baselines=baselines)
    dropping, whole = results.trials
    assert dropping.score("train", "max_wait") < whole.score("train", "max_wait")
    assert results.front == results.picks == [whole]
    assert not dropping.row["feasible"]
    assert any(note.startswith("1 of 2 trials ran less work") for note in reporter_for(results.folder).notes())


def test_a_search_that_weighs_the_work_not_run_keeps_the_trade_off(tmp_path):
    keys = {"power": POWER, "space": {"power.cap": [400, 800]}, "search": GRID}
    assert len(results_of(tmp_path, objectives=["max_wait", "work_not_run"], **keys).front) == 2


def test_the_sampler_is_not_told_the_scores_of_a_trial_that_dropped_work(tmp_path, monkeypatch):
    told, tell = [], OrderedSearch.tell

    def listening(search, values, violations, pruned):
        told.append((values is None, pruned))
        tell(search, values, violations, pruned)

    monkeypatch.setattr(OrderedSearch, "tell", listening)
    results = results_of(tmp_path, power=POWER, space={"power.cap": [400, 500]}, search=GRID)
    assert told == [(True, True)] * 2
    assert (results.front, len(results.picks)) == ([], 1)
    assert results.doubt(results.picks[0], results.baselines[0]) == DIFFERENT_WORK


def test_the_net_counts_the_work_that_it_refuses(tmp_path):
    log = generate_workload(200, 16, seed=3)
    metrics, wide = run_petri(log, {"petri.replicate": True, "failures.node_mtbf": 1e12}).metrics, log.size > 8
    assert metrics["jobs_not_run"] == pytest.approx(wide.mean())
    assert metrics["work_not_run"] == pytest.approx(log.size[wide] @ log.runtime[wide] / (log.size @ log.runtime))


@pytest.mark.parametrize(("replicas", "doubt"), [(0, LONG_WAITS), (4, GROWING_BACKLOG)])
@pytest.mark.parametrize("periods", [None, {"window": "1d"}], ids=["whole", "hidden by short windows"])
def test_sjf_at_a_load_of_0_9_gets_no_verdict(tmp_path, capsys, periods, replicas, doubt):
    keys = {"workloads": {"generate": {"jobs": 20000, "load": 0.9}}, "machine": None, "periods": periods}
    results = results_of(
        tmp_path, **keys, policy="sjf", objectives="mean_bounded_slowdown", ensemble={"verdict": replicas}
    )
    slowdown = contrasts_of(results)["easy", "mean_bounded_slowdown"]
    assert slowdown.interval.estimate < 0.8
    assert (slowdown.verdict, np.isnan(slowdown.interval.high)) == (f"no verdict: {doubt}", True)
    print_results(reporter_for(results.folder))
    printed = capsys.readouterr().out
    assert "easy: no verdict." in printed
    assert "no verdict is given on sjf" in printed


def test_latency_gets_no_verdict_at_another_load_or_in_saturation(tmp_path):
    network = {"topology": "dragonfly:p=2,a=2,h=1", "traffic": "adversarial", "routing": "min", "load": 0.9}
    baselines = [{"network.load": 0.1, "label": "light"}, {"network.routing": "valn", "label": "full"}]
    keys = {"network": network | {"warmup": 200, "cycles": 600}, "replay": {"seeds": 2}, "baselines": baselines}
    results = results_of(tmp_path, workloads=None, machine=None, **keys)
    verdicts = [row["verdict"] for row in tables_of(results)["intervals"] if row["metric"] == "mean_latency"]
    assert verdicts == ["no verdict: different work", "no verdict: saturated"]


def test_a_hold_is_no_starvation(tmp_path):
    write_log(tmp_path / "log.csv", held=20000)
    results = results_of(tmp_path, policy="first-fit", baselines=["fcfs"])
    assert results.picks[0].score("held_out", "max_wait") >= 20000
    assert not any(item.doubt for item in contrasts_of(results).values())
    assert "max_eligible_wait" in results.metrics


@pytest.mark.parametrize("replicas", [0, 8])
def test_slowing_jobs_down_does_not_pass_for_a_better_slowdown(tmp_path, replicas):
    """Each burst's last job waits behind short ones. Checkpoints make it end later, and yet its slowdown falls."""
    rows = (f"{1000 * n},{run},{run},8" for n in range(100) for run in (*[14] * 10, 60 + n % 7))
    (tmp_path / "log.csv").write_text("\n".join(["submit,runtime,limit,size", *rows]))
    results = results_of(
        tmp_path, policy={"checkpoint.interval": 15, "checkpoint.cost": 10}, ensemble={"verdict": replicas}
    )
    found = contrasts_of(results)
    assert found["easy", "mean_response"].verdict == "worse"
    assert found["easy", "mean_bounded_slowdown"].interval.estimate < 1
    assert found["easy", "mean_bounded_slowdown"].doubt == LONGER_RUNS


@pytest.mark.parametrize("held_out", [{}, {"held_out": "front"}], ids=["default", "front"])
def test_a_grid_shows_its_dominated_points(tmp_path, capsys, held_out):
    names = ["fcfs", "easy", "first-fit", "conservative"]
    results = results_of(tmp_path, space={"policy": names}, search=GRID | held_out, objectives="mean_wait")
    rows = tables_of(results)["pareto"][:4]
    assert [row["preset"] for row in rows] == names
    assert [row["standing"] for row in rows].count("on the front") == 1
    assert all(row["training mean_wait"] for row in rows)
    assert sum(bool(row["held-out mean_wait"]) for row in rows) == (1 if held_out else 4)
    print_results(reporter_for(results.folder))
    assert sum(line.startswith(("trial ", "recommended (trial ")) for line in capsys.readouterr().out.splitlines()) == 4


def test_a_grid_of_numbers_is_one_however_they_are_spelt(tmp_path):
    path = write_study(tmp_path, space=None, periods=None, search=GRID)
    path.write_text(path.read_text() + "space: {order.size: [0.50, 1.0e+0, 1_0]}\n")
    assert run_here(path, tmp_path / "out").trials["param_order.size"].to_pylist() == [0.5, 1, 10]


def test_counts_are_those_of_each_log(tmp_path):
    workloads = [write_log(tmp_path / "a.csv"), write_log(tmp_path / "b.csv", 500, wide=20)]
    results = results_of(tmp_path, workloads=workloads, power=POWER | {"cap": 400}, replay={"seeds": 2})
    counts = [note.partition(", so")[0] for note in reporter_for(results.folder).notes() if "set aside" in note]
    assert counts == [
        "a.csv, held-out period: of 400 jobs, 40 were set aside",
        "b.csv, held-out period: of 200 jobs, 10 were set aside",
    ]


def test_only_what_draws_runs_with_every_seed(tmp_path):
    baselines = ["easy", {"name": "easy", "order": "random", "label": "lottery"}]
    results = results_of(tmp_path, policy="fcfs", baselines=baselines, replay={"seeds": 5}, periods={"window": 20000})
    rows = pq.read_table(results.folder.path / "simulations").to_pylist()
    seeds = {name: {row["seed"] for row in rows if row["baseline"] == name} for name in (None, "easy", "lottery")}
    assert seeds == {None: {0}, "easy": {0}, "lottery": set(range(5))}
    assert (
        "The seed changes nothing for fcfs, easy, so those scores are of one replay, not of 5."
        in reporter_for(results.folder).notes()
    )
    pick, lottery = (entry.score("held_out", "mean_wait") for entry in (results.picks[0], results.baselines[1]))
    assert contrasts_of(results)["lottery", "mean_wait"].interval.estimate == pytest.approx(pick / lottery)
    assert sum(group.jobs for group in JobComparison(results, 0).by_size()) == 400
    again = repeat(results.folder, "easy")
    assert (again.matches, len(again.jobs)) == (True, 1000)


def test_a_users_stage_may_draw_but_equal_seeds_count_as_one(tmp_path, schedlab):
    (tmp_path / "own.py").write_text("from policies import order\n\n@order\ndef widest(job):\n    return -job.size\n")
    results = results_of(tmp_path, plugins="own.py", policy={"order": "widest"}, replay={"seeds": 3})
    assert pq.read_table(results.folder.path / "simulations")["trial"].drop_null().length() == 6
    assert results.accounts_of(results.picks[0])["log.csv"].seeds == 1
    study = write_study(tmp_path, replay={"seeds": 5})
    assert "each segment is replayed once, not 5 times" in schedlab("sweep", study, "--dry-run").out


@pytest.mark.slow
def test_what_is_said_to_draw_nothing_gives_the_same_with_any_seed():
    checked = set()
    for subject in SUBJECTS:
        case = draw(subject, 0)
        # Most combinations have some part that draws, so the subject is also tried without the others.
        role, _, name = subject.partition("=")
        own = {key: value for key, value in case.settings.items() if key.partition(".")[0] == role}
        for settings, effects in ((case.settings, case.effects), (own, case.effects if not name else {})):
            try:
                policy = policies.make("easy", settings)
                if replay_draws(policy.settings, read_effects(effects)):
                    continue
                one, other = (
                    simulate(case.workload, policy, **case.options | {"seed": seed, "effects": effects}).metrics
                    for seed in (0, 1)
                )
            except (InputError, PolicyError):
                continue
            assert one == pytest.approx(other, rel=0, abs=0, nan_ok=True), subject
            checked.add(subject)
    assert len(checked) > len(STAGES["order"]) + len(STAGES["estimate"])


@pytest.mark.parametrize(
    ("settings", "draws"),
    [
        ({"order": "size + random"}, True),
        ({"backfill.order": "random"}, True),
        ({"estimate": "oracle"}, False),
        ({"estimate": "oracle", "estimate.error": 0.5}, True),
        ({"power.node_watts": 300, "power.cap": 9000}, False),
        ({"power.node_watts": 300, "power.spread": 0.2}, True),
        ({"failures.node_mtbf": "30d"}, True),
    ],
    ids=str,
)
def test_what_draws(tmp_path, settings, draws):
    plan = load_plan(write_study(tmp_path, **PLAIN | {"policy": settings}, replay={"seeds": 2}))
    assert replay_draws(plan.study.candidate(None, {})[0], Effects()) == draws


def test_a_folder_of_an_earlier_version_gives_the_shares_that_it_can(tmp_path):
    path = shutil.copytree(Path(__file__).parents[1] / "samples" / "study-1", tmp_path / "study")
    assert Results(open_folder(path)).baselines[0].not_run("held_out") == (0, 0)
    manifest = json.loads((path / "manifest.json").read_text())
    manifest["workloads"][0]["set_aside"] = {"no_partition": 40, "no_runtime": 7}
    (path / "manifest.json").write_text(json.dumps(manifest))
    results = Results(open_folder(path))
    assert results.baselines[0].not_run("held_out") == pytest.approx((np.nan, 40 / 160), nan_ok=True)
    assert any("the machine set 40 of the log's jobs aside" in note for note in reporter_for(results.folder).notes())
    notes = Comparison([results_of(tmp_path).folder, results.folder]).notes
    assert any(note.startswith("study left out 25% of the jobs") for note in notes)
    assert "Other code gave the results of study than those of out: schedlab's code has changed." in notes
