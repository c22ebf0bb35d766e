"""Users' metrics in studies, against the built-in ones and against their definitions."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from policies import plugins
from sim_engine import InputError
from sim_engine.effects.registry import BUILT_IN_METRICS, METRICS
from sweeps.finished.compare import Comparison
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan, open_finished
from sweeps.report.agents import AgentComparison
from sweeps.report.contrasts import against_baselines
from sweeps.report.entries import Results
from sweeps.stored.folder import SIMULATIONS
from tests.support.studies import run_here, write_study

GINI = Path(__file__).parents[2] / "conf/examples/gini.py"
HEAD = "import math, pyarrow.compute as pc\nfrom schedlab import metric\n"
TWINS = f"""{HEAD}
metric(lambda jobs: pc.mean(jobs["wait"]), name="my_wait", unit="s")
metric(lambda jobs: pc.max(jobs["wait"]), name="my_longest", unit="s", pooling="max")
metric(len, name="my_jobs", pooling="sum")
metric(lambda jobs: -pc.mean(jobs["wait"]).as_py(), name="promptness", better="higher")
"""


def steady(folder, seed=0):
    """A log of a week whose waits are short enough for intervals."""
    random, path = np.random.default_rng(seed), folder / f"steady-{seed}.csv"
    rows = zip(
        np.sort(random.integers(7 * 86400, size=1200)), *random.integers(1, [[1200], [9]], (2, 1200)), strict=True
    )
    path.write_text("submit,runtime,size,limit\n" + "".join(f"{at},{run},{size},{run}\n" for at, run, size in rows))
    return {"trace": str(path), "name": path.stem}


def study(folder, code=TWINS, **keys):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(code)
    return write_study(folder, **{"plugins": ["mine.py"], "search": {"trials": 6}, "periods": None} | keys)


def unload():
    for plugin in list(plugins._installed.values()):
        if Path(plugin.path).name in ("mine.py", "gini.py"):
            plugin.uninstall()


@pytest.mark.slow
def test_twins_of_built_in_metrics_give_the_same_search_scores_and_intervals(tmp_path):
    """Over two workloads, several segments and two seeds. The folder is then read without the user's code."""
    keys = {
        "workloads": [steady(tmp_path), steady(tmp_path, 1)],
        "machine": {"size": 10},
        "periods": {"window": "1d", "warmup": "2h", "cooldown": "2h"},
        "replay": {"seeds": 2},
        "ensemble": {"verdict": 4},
        "baselines": ["easy", {"name": "easy", "order": "random"}],
    }

    def run(name, wait, longest, code, objective):
        bounds = [{"metric": wait, "max": 1.1, "relative_to": "easy"}, {"metric": longest, "max": "30d"}]
        path = study(tmp_path / name, code, objectives=[objective, longest], constraints=bounds, **keys)
        run_here(path, tmp_path / name / "out")
        unload()
        return open_finished(tmp_path / name / "out")

    theirs = run("built-in", "mean_wait", "max_wait", "", "mean_wait")
    ours = run("own", "my_wait", "my_longest", TWINS, "promptness")
    assert METRICS == BUILT_IN_METRICS
    same = ["on_front", "picked", "feasible", "settings"]
    assert ours.trials.select(same) == theirs.trials.select(same)
    assert len(set(ours.read(SIMULATIONS)["window"].to_pylist())) > 1
    twins = {"my_wait": "mean_wait", "my_longest": "max_wait", "my_jobs": "jobs"}
    for table, period, twin in itertools.product((ours.trials, ours.baselines), ("train", "held_out"), twins):
        assert table[f"{period}_{twin}"].to_pylist() == pytest.approx(table[f"{period}_{twins[twin]}"].to_pylist())

    intervals = 0
    for workload in ("steady-0", "steady-1", None):
        found = {item[:3]: item for item in against_baselines(Results(ours), workload)}
        for pair in {key[:2] for key in found}:
            for twin in ("my_wait", "my_longest"):
                own, built_in = found[*pair, twin], found[*pair, twins[twin]]
                assert [own.theirs, *own.interval] == pytest.approx([built_in.theirs, *built_in.interval])
                intervals += own.interval.low < own.interval.high
            if workload:
                negated, (estimate, *_) = found[*pair, "promptness"].interval, found[*pair, "mean_wait"].interval
                assert negated.low <= negated.estimate == pytest.approx(2 - estimate)
    assert intervals >= 2

    page = write_report(ours).read_text()
    assert "maximise promptness" in page
    assert "Higher is better for promptness" in page
    assert "promptness is a metric of this study&#39;s own, and higher is better." in page
    table = Comparison([theirs, ours]).table()
    row = dict(zip(table.header, next(row for row in table.texts if row[0].endswith("own/out")), strict=True))
    assert row["my_wait"] == row["mean_wait"] != "-"  # as a duration
    with pytest.raises(InputError, match="has no promptness"):
        Comparison([ours, theirs])
    assert METRICS == BUILT_IN_METRICS
    assert repeat(ours, "easy").matches


@pytest.mark.slow
def test_gini_by_its_definition_and_in_mlflow(tmp_path):
    from orchestrator.tracking.views import StudyView

    folder = run_here(study(tmp_path, plugins=[str(GINI)], objectives=["gini"]), tmp_path / "out")
    unload()
    results = Results(folder)
    for entry in (*results.picks, *results.baselines):
        by_user = {}
        for job in results.tables(entry, "held_out", "jobs")[0].to_pylist():
            slowdown = max(1, (job["end"] - job["submit"]) / max(job["end"] - job["start"], 10))
            by_user.setdefault(job["user"], []).append(slowdown)
        means = [np.mean(own) for own in by_user.values()]
        gini = np.mean([abs(one - other) for one in means for other in means]) / (2 * np.mean(means))
        assert entry.score("held_out", "gini") == pytest.approx(gini)
    assert results.picks[0].score("train", "gini") == min(folder.trials["train_gini"].to_pylist())
    runs = {run.name: run for run in StudyView(reporter_for(folder), folder.path, tmp_path).children()}
    assert runs["sjf"].metrics["held_out_gini"] == pytest.approx(gini)


@pytest.mark.slow
def test_agents_are_compared_on_a_users_objective(tmp_path):
    agent = {"name": "es", "updates": 1, "episodes": 1, "episode_jobs": 50, "validations": 1}
    keys = {
        "workloads": [steady(tmp_path)],
        "machine": {"size": 10},
        "space": None,
        "ensemble": {"search": 0, "verdict": 4},
        "training": {"agents": agent, "seeds": 2},
    }
    results = Results(run_here(study(tmp_path, objectives=["my_wait"], **keys), tmp_path / "out"))
    own, built_in = AgentComparison(results), AgentComparison(results)
    assert own.metric == "my_wait"
    built_in.metric = "mean_wait"
    ours, theirs = ([line.contrasts[0].interval for line in item.standings["steady-0"]] for item in (own, built_in))
    assert np.isfinite(ours).all()
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.slow
def test_a_study_has_only_its_own_metrics(tmp_path):
    other = load_plan(study(tmp_path / "other", HEAD + "metric(lambda jobs: 1, name='foreign')"))
    assert other.study.custom_metrics == ["foreign"]
    (tmp_path / "broken.py").write_text(HEAD + "metric(lambda jobs: 1 / 0, name='broken')")
    plugins.load(tmp_path / "broken.py")
    folder = run_here(study(tmp_path, "", search={"trials": 1}), tmp_path / "out")
    assert list(folder.study.metrics) == list(BUILT_IN_METRICS)
    assert folder.trials["state"].to_pylist() == ["complete"]
    named = load_plan(study(tmp_path, "", extra_metrics=["foreign", "utilization"])).study
    assert (named.custom_metrics, named.shown_metrics[:2]) == (["foreign"], ["foreign", "utilization"])


@pytest.mark.parametrize(
    ("template", "differs"),
    [
        ("@metric\ndef mine(jobs):\n    return pc.mean(jobs['{column}'])\n", True),
        ("COLUMN = '{column}'\n@metric\ndef mine(jobs):\n    return pc.mean(jobs[COLUMN])\n", True),
        ("UNUSED = '{column}'\n@metric\ndef mine(jobs):\n    return pc.mean(jobs['wait'])\n", False),
    ],
)
def test_compare_tells_two_metrics_of_one_name_apart(tmp_path, template, differs):
    folders = []
    for column in ("wait", "response"):
        code = HEAD + template.format(column=column)
        path = study(tmp_path / column, code, objectives=["mine"], search={"trials": 1})
        folders.append(run_here(path, tmp_path / f"by-{column}"))
        unload()
    assert ("by-response has another definition of the metric mine" in Comparison(folders).notes[0]) == differs


@pytest.mark.parametrize(
    ("expression", "keys", "message"),
    [
        (
            "1",
            {"objectives": ["mien"]},
            r"line \d+: objectives.0.metric: there is no metric 'mien'. Did you mean 'mine'",
        ),
        ("1", {"extra_metrics": ["zzz"]}, "list its file under 'plugins'"),
        ("1", {"constraints": [{"metric": "mine", "max": "2h"}]}, "mine is not a time"),
        ("jobs['gpus']", {}, r"mine\.py, line 5: the metric mine reads the column 'gpus'"),
        ("None", {}, "returned None"),
        ("math.nan", {"objectives": ["mine"], "periods": {"window": "3d"}}, "NaN throughout the training period"),
    ],
)
def test_mistakes_are_refused_before_the_study_starts(tmp_path, expression, keys, message):
    with pytest.raises(InputError, match=message):
        load_plan(study(tmp_path, f"{HEAD}@metric\ndef mine(jobs):\n    return {expression}\n", **keys))


def test_a_metric_that_needs_many_jobs_or_later_ones_is_not_refused(tmp_path):
    code = HEAD + "metric(lambda jobs: jobs['wait'][550], name='late')"
    load_plan(study(tmp_path, code, workloads=[steady(tmp_path)], machine={"size": 10}))
    code = HEAD + "metric(lambda jobs: 1 if jobs['job_id'][0].as_py() > 100 else math.nan, name='late')"
    code += "\nmetric(lambda jobs: math.nan, name='never')"
    path = study(tmp_path, code, objectives=["late"], periods={"window": "2d"}, search={"trials": 1})
    folder = run_here(path, tmp_path / "out")
    assert folder.read(SIMULATIONS)["late"].null_count > 0
    assert folder.trials["train_late"].to_pylist() == [1]
    assert [note for note in reporter_for(folder).notes() if "NaN" in note] == [
        "never returned NaN in every replay of training, so it has no score there."
    ]
