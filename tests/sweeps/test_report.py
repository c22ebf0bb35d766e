import csv
import re

import numpy as np
import pytest

import policies
from sim_engine import simulate
from sim_engine.effects.registry import METRICS
from sim_engine.metrics.occupancy import mean_level
from sim_engine.replay.processors import lay_out
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.compare import Comparison
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.report.entries import Results
from sweeps.report.job_analysis import JobComparison
from sweeps.report.search_analysis import hypervolume_trace, importances
from sweeps.report.summary import verdict
from sweeps.report.table import Cell, Table
from tests.support.studies import SMALL, run_here, write_study
from tests.support.workloads import crowded

HOSTILE = "=<script>$\\frac{_&%}"


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("report")
    rows = [
        f"{i} {i * 60} 0 {30 + i * 37 % 400} 1 -1 -1 {1 + i * i % 7} 500 -1 1 {770001 + i % 5} 1 1 1 -1 -1 -1"
        for i in range(600)
    ]
    (place / "log.swf").write_text("; MaxProcs: 12\n" + "\n".join(rows))
    baselines = ["easy", {"name": "sjf", "label": HOSTILE}]
    study = write_study(place, name=HOSTILE, workloads="log.swf", periods={"window": "2h"}, baselines=baselines)
    folder = run_here(study, place / "out")
    write_report(folder)
    return folder


@pytest.mark.slow
def test_the_page_is_self_contained_and_has_every_part(folder):
    page = (folder.path / "report.html").read_text()
    parts = ["pareto", "intervals", "gains", "distributions", "generalization", "hypervolume", "importance"]
    assert re.findall(r'<h2 id="(\w+)"', page) == [*parts, "inputs"]
    assert re.findall(r'(?:src|href)="(.{14})', page) == ["data:image/png"] * len(parts)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for part in parts:
        assert (folder.path / f"figures/{part}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder.path / f"figures/{part}.pdf").read_bytes().startswith(b"%PDF")


def test_intervals_and_groups_agree_with_the_trial_table(folder):
    results = Results(folder)
    pick, easy = results.picks[0], results.baselines[0]
    rows = read_csv(folder.path / "tables/intervals.csv")
    (row,) = [
        row for row in rows if (row["trial"], row["baseline"], row["metric"]) == (pick.label, "easy", "mean_wait")
    ]
    ratio = pick.score("held_out", "mean_wait") / easy.score("held_out", "mean_wait")
    assert float(row["change %"]) == pytest.approx(100 * (ratio - 1))
    assert float(row["low %"]) < float(row["change %"]) < float(row["high %"])
    groups = {row["group"]: row for row in read_csv(folder.path / "tables/gains.csv")}
    assert float(groups["large"][pick.label]) == pytest.approx(pick.score("held_out", "mean_wait_large"))
    assert sum(int(row["jobs"]) for name, row in groups.items() if "user" in name) == easy.score("held_out", "jobs")


@pytest.mark.slow
def test_users_are_named_only_on_request(folder):
    assert "user 770001" not in (folder.path / "report.html").read_text()
    assert "user 770001" in write_report(folder, user_names=True).read_text()


def test_users_are_named_as_a_log_with_names_has_them(tmp_path):
    rows = (f"{40 * n},{30 + n * 37 % 200},{1 + n % 4},{'ada' if n % 3 else 'zoe'}" for n in range(60))
    (tmp_path / "jobs.csv").write_text("\n".join(["submit,runtime,size,user", *rows]))
    study = write_study(tmp_path, workloads="jobs.csv", machine={"size": 4}, space=None, periods=None)
    jobs = JobComparison(Results(run_here(study, tmp_path / "out")), 0)
    names = [[user.name for user in jobs.by_user(real_names)] for real_names in (True, False)]
    assert names == [["user ada", "user zoe"], ["user #1", "user #2"]]


def test_the_picks_are_those_whose_jobs_were_kept_when_objectives_tie(tmp_path, monkeypatch):
    objectives, run = ["jobs_killed", "mean_wait", "max_wait"], Evaluator.run

    def tied(self, task):
        outcome, x = run(self, task), task.settings.get("order.size", 0)
        outcome.values[[list(METRICS).index(name) for name in objectives]] = 0, 9 - x, 9 + x
        return outcome

    monkeypatch.setattr(Evaluator, "run", tied)
    keys = {"space": {"order.size": [0, 3, 1, 2, 4]}, "search": {"sampler": "grid"}, "periods": None}
    results = Results(run_here(write_study(tmp_path, **keys, objectives=objectives), tmp_path / "out"))
    kept = [row["trial"] for row in results.folder.trials.to_pylist() if row["picked"]]
    assert sorted(pick.row["trial"] for pick in results.picks) == kept
    assert len(JobComparison(results, 0).picks) == len(kept)


@pytest.mark.parametrize(("policy", "label"), [("wfp", "wfp"), ("easy", "this study")])
def test_without_a_space_the_trial_goes_by_its_policy(tmp_path, policy, label):
    folder = run_here(write_study(tmp_path, policy=policy, space=None, periods=None), tmp_path / "out")
    assert [pick.label for pick in Results(folder).picks] == [label]
    assert repeat(folder, label).scores["train"]["mean_wait"] == folder.trials["train_mean_wait"][0].as_py()


def test_a_trial_that_breaks_a_constraint_is_not_said_to_be_on_the_front(tmp_path):
    study = write_study(tmp_path, space=None, periods=None, constraints={"metric": "max_wait", "max": 0})
    assert verdict(Results(run_here(study, tmp_path / "out"))) == ""


def test_a_rerun_joins_workloads_that_differ_in_their_columns_and_ids(tmp_path):
    (tmp_path / "jobs.csv").write_text("job_id,submit,runtime,size,job_class\na,0,5,1,x\nb,9,5,1,y")
    workloads = [{"generate": {"jobs": 50}}, "jobs.csv"]
    folder = run_here(write_study(tmp_path, workloads=workloads, space=None, periods=None), tmp_path / "out")
    jobs = repeat(folder, "easy").jobs.to_pylist()
    assert len(jobs) == 52
    assert [(job["job_id"], job["job_class"]) for job in jobs if job["job_class"]] == [("a", "x"), ("b", "y")]


def test_users_text_stays_text():
    table = Table(["a_b", "n"], [[HOSTILE, Cell(-1.25, "-1")]])
    assert table.csv() == f"a_b,n\n'{HOSTILE},-1.25\n"
    assert r"=\textless{}script\textgreater{}\$\textbackslash{}frac\{\_\&\%\} & $-$1 \\" in table.latex()


def test_hypervolume_grows_and_importance_finds_the_parameter_that_matters(tmp_path):
    space = {"order.idle": {"low": 0, "high": 1}, "order.a": {"low": -1, "high": 1}}
    search = {"sampler": "qmc", "trials": 120}
    study = write_study(tmp_path, policy={"order": "a * estimate + 0 * idle - wait / 9"}, space=space, search=search)
    results = Results(run_here(study, tmp_path / "out"))
    counts, volumes = hypervolume_trace(results)
    assert counts[-1] == 120
    assert (np.diff(volumes) >= 0).all()
    assert volumes[0] < volumes[-1] <= 1
    assert importances(results)["mean_bounded_slowdown"]["order.a"] > 0.7


@pytest.mark.parametrize(
    "changes",
    [
        {"space": None, "baselines": [], "objectives": "utilization"},
        {"periods": {"train": 1}, "constraints": {"metric": "max_wait", "max": 0}},
        {
            "workloads": {"generate": {"jobs": 300, "users": 1}, "load": [0.02, 0.9]},
            "objectives": ["mean_wait_tiny", "median_wait", "loss_of_capacity"],
            "replay": {"seeds": 2},
            "search": {"sampler": "grid", "held_out": "all"},
            "space": {
                "order.size": {"low": -1, "high": 1, "points": 9},
                "backfill": ["easy", "none"],
                "backfill.depth": {"low": 1, "high": 2, "when": {"backfill": "easy"}},
            },
        },
        {"policy": {"order": "wait / wait"}, "space": None},
    ],
    ids=["one policy", "nothing held out or feasible", "several of everything", "all failed"],
)
@pytest.mark.slow
def test_unusual_studies_have_reports(tmp_path, changes):
    folder = run_here(write_study(tmp_path, **changes), tmp_path / "out")
    page = write_report(folder).read_text()
    assert "Pareto front and baselines" in page
    assert "is synthetic" in page
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))


@pytest.mark.slow
def test_comparison(tmp_path, folder):
    study = write_study(tmp_path, periods=SMALL["periods"] | {"train": 0.5})
    few, many = (
        run_here(study, tmp_path / name, {"search.trials": count}) for name, count in (("few", 1), ("many", 40))
    )
    comparison = Comparison([few, many])
    volumes = {row[0]: row[2].value for row in comparison.table().rows if row[2]}
    assert 0 < volumes["few"] < volumes["many"]
    assert "many" in comparison.write(tmp_path / "page").read_text()
    assert "out differs from few in its workloads" in Comparison([few, folder]).notes[0]
    metered = run_here(study, tmp_path / "metered", {"search.trials": 1, "power.node_watts": 300})
    assert (
        "metered differs from few in its effects, and so may its baselines: power." in Comparison([few, metered]).notes
    )


def test_the_gantt_chart_gives_each_job_its_own_processors():
    jobs = simulate(crowded(1, count=200, machine_size=12), policies.make("easy")).jobs
    start, end, size = (jobs[name].to_numpy() for name in ("start", "end", "size"))
    used = np.zeros((int(end.max()), 12), int)
    for job, low, high in lay_out(start, end, size, 12):
        used[int(start[job]) : int(end[job]), low:high] += 1
    assert used.max() == 1
    assert used.sum() == ((end - start) * size).sum()
    edges = np.arange(0, len(used) + 1, 10.0)
    assert mean_level(start, end, size, edges) == pytest.approx(used.sum(axis=1).reshape(-1, 10).mean(axis=1))
