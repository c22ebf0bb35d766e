"""`schedlab.sweep` and `schedlab.open_study`, without Ray. test_notebook.py runs them in Jupyter and on Ray."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import optuna
import pytest
import yaml
from optuna.trial import TrialState

import schedlab
from orchestrator.output import study_summary
from policies.registry import STAGES
from schedlab import InputError
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.rerun import repeat
from sweeps.loading import open_folder
from tests.support.projects import contents
from tests.support.studies import tables

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parents[1] / "samples"
KEYS = {
    "workloads": [{"generate": {"jobs": 120, "machine_size": 16, "load": 1.3, "users": 4}}],
    "policy": {"order": "weighted"},
    "space": {"order.estimate": {"low": -2, "high": 1}, "order.size": {"low": -1, "high": 1, "step": 0.1}},
    "objectives": ["mean_wait", "utilization"],
    "search": {"trials": 12, "in_flight": 3, "population": 4},
    "tracking": {"enabled": False},
}
MINE = KEYS | {"policy": {"order": "mine"}, "space": {"order.power": [1, 2]}, "search": {"sampler": "grid"}}
CELL = """
SIGN = 1
def signed(x):
    return SIGN * x
@schedlab.order(compiled=False, changes_with_time=False)
def mine(job, power: int = 1):
    return signed(job.estimate**power)
"""
OTHER = "@schedlab.order(compiled=False, changes_with_time=False)\ndef widest(job):\n    return -job.size\n"


@pytest.fixture(autouse=True)
def _here_and_without_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study_summary, "write_report", lambda *_: "")


@pytest.fixture
def ran(monkeypatch):
    """The ids of the simulations that run. `ran.before` is called with their number so far."""

    class Ran(list):
        before = staticmethod(lambda count: None)

    ids, run = Ran(), Evaluator.run
    monkeypatch.setattr(
        Evaluator, "run", lambda self, task: ids.before(len(ids)) or ids.append(task.id) or run(self, task)
    )
    return ids


@pytest.fixture(autouse=True)
def _hearing_ctrl_c():
    """A shell's background job ignores SIGINT, and so would a study in it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def sweep(keys=KEYS, out=None, **options):
    return schedlab.sweep(keys, out, workers=0, quiet=True, **options)


def interrupt_at(number):
    return lambda count: signal.raise_signal(signal.SIGINT) if count == number else None


def waits(study):
    return set(study.trials["train_mean_wait"].to_pylist())


def test_a_mapping_of_objects_a_file_and_the_command_give_the_same_tables(schedlab, ran):
    import schedlab as front

    Path("study.yaml").write_text(yaml.safe_dump(KEYS, sort_keys=False))
    schedlab("sweep", "study.yaml", "--workers", 0, "--out", "command", "--set", "seed=3")
    ran.clear()
    assert sweep("study.yaml", "command", changes={"seed": np.int64(3)}).finished
    assert ran == []
    workload = front.generate_workload(**KEYS["workloads"][0]["generate"])
    study = sweep(KEYS | {"workloads": (workload,), "baselines": [front.make("easy")], "seed": 3}, Path("objects"))
    assert tables(study.path) == tables(Path("command"))
    assert (study.trials, study.simulations) == (front.open_study("command").trials, tables(study.path)["simulations"])
    part = sweep(KEYS, trace=workload.window(workload.time_at(0.3), workload.time_at(0.9)), trials=1)
    assert repeat(open_folder(part.path), "0").matches


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"study": KEYS | {"objectivs": []}}, "objectivs: unknown key"),
        ({"study": KEYS | {"seed": {1}}}, "seed is a set"),
        ({"study": 3}, "the study is a int"),
        ({"study": "missing.yaml"}, "missing.yaml"),
        ({"workers": -1}, "workers is -1"),
        ({"trials": 0}, "trials is 0"),
        ({"sampler": optuna.samplers.TPESampler}, "it must be a name, or an object"),
        ({"sampler": "tpf"}, "tpe"),
        ({"out": SAMPLES}, "Choose a new or empty one with out="),
    ],
)
def test_bad_input_raises_and_writes_nothing(options, words):
    with pytest.raises(InputError, match=words):
        schedlab.sweep(**{"study": KEYS, "workers": 0} | options)
    assert os.listdir() == []


def test_the_process_is_left_as_it_was_also_after_an_interruption_and_in_a_thread(ran, monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]
        styles = dict(dict.items(matplotlib.rcParams))
        return dict(os.environ), handlers, os.getcwd(), styles, optuna.logging.get_verbosity(), warnings.filters[:]

    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    before, offline = state(), []
    ran.before = lambda count: offline.append(os.environ["MLFLOW_DISABLE_TELEMETRY"]) or interrupt_at(5)(count)
    with pytest.raises(KeyboardInterrupt, match="6 simulations saved"):
        sweep(out="out")
    assert (state(), set(offline), repr(schedlab.open_study("out"))[-13:]) == (before, {"true"}, "not finished>")
    with pytest.raises(InputError, match="has not finished"):
        _ = schedlab.open_study("out").trials
    ran.before = lambda count: None
    thread = threading.Thread(target=sweep, args=(KEYS, "out"))
    thread.start()
    thread.join()
    assert len(ran) == len(set(ran))
    assert (tables(Path("out")), state()) == (tables(sweep(out="whole").path), before)


def test_importing_schedlab_imports_nothing_that_only_studies_need():
    heavy = "{'ray', 'mlflow', 'optuna', 'matplotlib', 'sweeps.loading'}"
    code = f"import sys, schedlab; schedlab.sweep; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


# Samplers

SAMPLERS = {
    "tpe": lambda: optuna.samplers.TPESampler(seed=1, n_startup_trials=3),
    "nsga2": lambda: optuna.samplers.NSGAIISampler(seed=1, population_size=3),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_chooses_what_it_would_in_optuna_itself(name):
    study = sweep(sampler=SAMPLERS[name](), changes={"search.in_flight": 1})
    rows = study.trials.to_pylist()

    def objective(trial):
        point = trial.suggest_float("order.estimate", -2, 1), trial.suggest_float("order.size", -1, 1, step=0.1)
        row = rows[trial.number]
        assert point == pytest.approx((row["param_order.estimate"], row["param_order.size"]))
        return row["train_mean_wait"], row["train_utilization"]

    own = optuna.create_study(directions=["minimize", "maximize"], sampler=SAMPLERS[name]())
    own.optimize(objective, 12)
    assert own.directions == study.to_optuna().directions
    assert [trial.values for trial in own.trials] == [trial.values for trial in study.to_optuna().trials]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_resumes_and_extends_exactly_and_another_is_refused(name, ran):
    sampler, ran.before = SAMPLERS[name](), interrupt_at(6)
    with pytest.raises(KeyboardInterrupt):
        sweep(out="out", sampler=sampler, trials=9)
    ran.before, before = lambda count: None, contents(Path("out"))
    with pytest.raises(InputError, match=r"search\.sampler was .* and is now .RandomSampler"):
        sweep(out="out", sampler=optuna.samplers.RandomSampler(1), trials=9)
    with pytest.raises(InputError, match="a folder keeps no sampler"):
        sweep("out", trials=12)
    assert contents(Path("out")) == before
    sweep(out="out", sampler=sampler, trials=9)
    rows = sweep("out", sampler=SAMPLERS[name](), trials=12).simulations.to_pylist()
    assert {ran.count(row["task_id"]) for row in rows if row["period"] == "train"} == {1}
    assert tables(Path("out")) == tables(sweep(out="whole", sampler=sampler).path)


def test_a_sampler_without_a_seed_keeps_its_trials_and_another_seed_is_another_study():
    first = sweep(sampler=optuna.samplers.RandomSampler(), trials=4)
    trials = first.trials["settings"].to_pylist()
    more = sweep(sampler=optuna.samplers.RandomSampler(), trials=8)
    assert (more.path, more.trials["settings"].to_pylist()[:4], len(waits(more)) > 1) == (first.path, trials, True)
    assert len({sweep(sampler=optuna.samplers.RandomSampler(seed), dry_run=True).path for seed in (1, 2, 2)}) == 2


def test_a_sampler_sees_the_choices_themselves():
    keys = KEYS | {"policy": "easy", "space": {"order": ["fcfs", "sjf", "ljf"]}}
    study = sweep(keys, sampler=optuna.samplers.GridSampler({"order": ["sjf", "ljf"]}), trials=2)
    assert set(study.trials["param_order"].to_pylist()) == {"sjf", "ljf"}


# Parts from cells


def test_a_cells_stage_runs_again_whenever_it_or_a_global_changes(notebook, ran):
    notebook.run(CELL)
    keys = MINE | {"baselines": ["sjf", {"order": "ljf", "label": "ljf"}]}
    first = sweep(keys)
    sjf, ljf = first.baselines["train_mean_wait"].to_pylist()
    assert waits(first) == {sjf} != {ljf}
    notebook.run("SIGN = -1")
    assert waits(sweep(keys)) == {ljf}
    with pytest.raises(InputError, match="the code of this notebook or script has changed in the order mine"):
        sweep(keys, first.path)
    notebook.run(CELL.replace("return signed", "return -signed"))
    assert waits(sweep(keys)) == {ljf}
    ran.clear()
    notebook.run("# The first version again.\nUNRELATED = 1" + CELL)
    assert (sweep(keys | {"policy": {"order": notebook.main.mine}}).path, ran) == (first.path, [])
    assert STAGES["order"]["mine"].source == notebook.files[-1]
    notebook.close()
    assert repeat(open_folder(first.path), "1").matches


def test_a_mistake_names_the_line_of_the_cell(notebook):
    notebook.run("\n\n" + CELL.replace("SIGN * x", "SIGN / 0"))
    with pytest.raises(schedlab.SchedlabError, match=rf"{notebook.files[-1]}, line 6: ZeroDivisionError"):
        sweep(MINE)


def test_a_loaded_file_joins_the_study_and_the_studys_own_files_leave_nothing_behind(notebook):
    Path("loaded.py").write_text("import schedlab" + CELL)
    Path("listed.py").write_text("import schedlab\n" + OTHER)
    schedlab.load("loaded.py")
    notebook.run(OTHER.replace("-job.size", "job.size") + "schedlab.preset('wide', {'order': 'widest'})")
    study = sweep(MINE | {"plugins": ["listed.py"], "baselines": ["wide"]})
    assert [item["name"] for item in open_folder(study.path).manifest["plugins"]] == [
        "listed.py",
        "loaded.py",
        "<session>",
    ]
    assert (STAGES["order"]["widest"].source, Path(STAGES["order"]["mine"].source).name) == (
        notebook.files[-1],
        "loaded.py",
    )
    assert (
        sweep(MINE | {"baselines": ["wide"]}, "own").baselines["train_mean_wait"] != study.baselines["train_mean_wait"]
    )


def test_a_cells_effect_gives_what_its_file_gives_and_may_come_with_a_new_baseline(notebook, ran):
    file = Path(__file__).parents[2] / "conf/examples/cooling.py"
    keys = KEYS | {"cooling": False, "baselines": ["easy", {"name": "easy", "cooling.limit": 30, "label": "hot"}]}
    first = sweep(trials=2)
    notebook.run(text := file.read_text().replace("@effect(", "@effect(compiled=False, "))
    ran.clear()
    grown = sweep(keys, trials=2)
    assert (grown.path, set(ran)) == (first.path, own_tasks(grown, "hot"))
    assert grown.baselines["train_throttled_time"][1].as_py() > 0
    notebook.run(text.replace("rate: float = 0.6", "rate: float = 0.3"))
    assert sweep(keys, trials=2).baselines["train_mean_wait"] != grown.baselines["train_mean_wait"]
    notebook.close()
    Path("cooling.py").write_text(text)
    whole = sweep(keys | {"plugins": ["cooling.py"]}, "whole", trials=2)
    assert (whole.trials, whole.baselines) == (grown.trials, grown.baselines)
    assert repeat(open_folder(first.path), "hot").matches


# Growing


def own_tasks(study, baseline):
    return {row["task_id"] for row in study.simulations.to_pylist() if row["baseline"] == baseline}


@pytest.mark.parametrize(
    "baseline",
    [{"name": "sjf"}, {"order": "widest"}, {"name": "easy", "machine.size": 32}],
)
def test_a_new_baseline_runs_only_its_own_simulations(notebook, ran, baseline):
    first = sweep(sampler=optuna.samplers.RandomSampler(0))
    notebook.run(OTHER)
    keys = KEYS | {"baselines": ["easy", baseline | {"label": "new"}]}
    ran.clear()
    grown = sweep(keys, sampler=optuna.samplers.RandomSampler(0))
    assert (grown.path, sorted(ran)) == (first.path, sorted(own_tasks(grown, "new")))
    assert len(ran) == (17 if "machine.size" in baseline else 49)  # 16 search replicas, the history, 32 for verdicts
    assert tables(grown.path) == tables(sweep(keys, "whole", sampler=optuna.samplers.RandomSampler(0)).path)
    with pytest.raises(InputError, match=r"baselines\.new was removed"):
        sweep(KEYS, first.path, sampler=optuna.samplers.RandomSampler(0))


def test_the_command_adds_a_baseline_from_an_edited_file_and_lets_a_failed_one_be_mended(schedlab, ran):
    def run(text, *baselines, status=0, out="out"):
        Path("mine.py").write_text("import schedlab" + CELL + text)
        Path("study.yaml").write_text(yaml.safe_dump(MINE | {"plugins": "mine.py", "baselines": list(baselines)}))
        ran.clear()
        return schedlab("sweep", "study.yaml", "--workers", 0, "--out", out, status=status).err

    new = {"order": "widest", "label": "new"}
    run("", "easy")
    assert "new failed" in run(OTHER.replace("-job.size", "1 / 0"), "easy", new)
    run(OTHER, "easy", new)
    assert len(ran) == 2 + 32  # both periods, and the verdict replicas
    assert "baselines.new has changed" in run(OTHER.replace("-job", "job"), "easy", new, status=2)
    assert "mine.py has changed in the order mine" in run(OTHER + "SIGN = 2", "easy", new, status=2)
    run(OTHER, "easy", new, out="whole")
    assert tables(Path("out")) == tables(Path("whole"))
    assert repeat(open_folder("out"), "new").matches


METRIC = """
import numpy as np
POWER = 2
@schedlab.metric
def spread(jobs):
    return float(np.mean(jobs["wait"].to_numpy() ** POWER))
"""


def test_a_new_metric_replays_each_simulation_once_and_asks_no_sampler(notebook, ran, monkeypatch):
    notebook.run(CELL)
    keys = MINE | {"space": {"order.power": {"low": 1, "high": 3}}, "search": {"sampler": "tpe", "trials": 6}}
    first = sweep(keys)
    before = first.trials
    notebook.run(METRIC)
    keys |= {"extra_metrics": ["spread"]}
    whole = sweep(keys, "whole")
    monkeypatch.setattr("sweeps.search.optuna_samplers.TPESampler", None)
    ran.clear()
    ran.before = interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        sweep(keys)
    ran.before = lambda count: None
    grown = sweep(keys)
    assert (grown.path, sorted(ran)) == (first.path, sorted(set(whole.simulations["task_id"].to_pylist())))
    assert grown.trials.select(before.column_names) == before
    assert tables(grown.path) == tables(whole.path)
    assert contents(grown.path / "jobs") == contents(whole.path / "jobs")
    notebook.run("POWER = 1")
    with pytest.raises(InputError, match=r"metrics\.spread has changed"):
        sweep(keys, first.path)


def test_a_metric_that_is_changed_while_it_is_being_added_keeps_no_old_value(ran):
    def write(power):
        Path("metrics.py").write_text("import schedlab" + METRIC.replace("POWER = 2", f"POWER = {power}"))

    Path("mine.py").write_text("import schedlab" + CELL)
    sweep(MINE | {"plugins": ["mine.py"]}, "out")
    keys = MINE | {"plugins": ["metrics.py", "mine.py"]}
    write(2)
    ran.before = interrupt_at(len(ran) + 1)
    with pytest.raises(KeyboardInterrupt):
        sweep(keys, "out")
    write(1)
    rows = sweep(keys, "out").simulations
    assert rows["spread"].to_pylist() == pytest.approx(rows["mean_wait"].to_pylist())
    assert tables(Path("out")) == tables(sweep(keys, "whole").path)


def test_a_stored_study_gains_parts_without_its_file_or_its_sampler(notebook, ran):
    notebook.run(CELL)
    sampler = optuna.samplers.RandomSampler(0)
    sweep(MINE, "out", sampler=sampler, trials=3)
    notebook.run("SIGN = -1" + METRIC + OTHER)  # the folder has its own copy of `mine`
    ran.clear()
    changes = {"baselines": ["easy", {"order": "widest"}]}
    assert own_tasks(sweep("out", changes=changes), "easy order=widest") == set(ran)
    sweep("out", changes={"extra_metrics": ["spread"]})
    notebook.run("SIGN = 1")
    whole = sweep(MINE | changes | {"extra_metrics": ["spread"]}, "whole", sampler=sampler, trials=3)
    assert tables(Path("out")) == tables(whole.path)
    notebook.close()
    assert repeat(open_folder("out"), "easy order=widest").matches


# Results


def test_optuna_gets_the_states_the_constraints_and_the_front(notebook):
    notebook.run(CELL.replace("return signed(", "return 1 / (power - 3) * signed("))
    space = {"order": ["mine", "weighted"], "order.power": {"low": 1, "high": 4, "when": {"order": "mine"}}}
    space["order.estimate"] = {"low": 0.1, "high": 2, "log": True, "when": {"order": "weighted"}}
    bound = {"metric": "max_wait", "max": 2, "relative_to": "easy"}
    search = {"sampler": "random", "trials": 50, "in_flight": 1, "prune": {"windows": 2, "share": 0.05}}
    keys = {"policy": "easy", "space": space, "constraints": [bound], "search": search, "periods": {"window": "4h"}}
    study = sweep(KEYS | keys | {"objectives": ["mean_wait", "mean_response"]})
    own, rows = study.to_optuna(), study.trials.to_pylist()
    states = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
    assert [trial.state for trial in own.trials] == [states[row["state"]] for row in rows]
    assert {trial.state for trial in own.trials} == set(states.values())
    assert own.metric_names == ["mean_wait", "mean_response"]
    for trial, row in zip(own.trials, rows, strict=True):
        assert trial.params == {key: row[f"param_{key}"] for key in space if row[f"param_{key}"] is not None}
        assert row["feasible"] == bool(trial.values and trial.constraints["max_wait <= 2 x easy"] <= 0)
        assert row["feasible"] == bool(trial.values and max(trial.system_attrs["constraints"]) <= 0)  # the dashboard's
    front = {(row["train_mean_wait"], row["train_mean_response"]) for row in rows if row["on_front"]}
    assert {tuple(trial.values) for trial in own.best_trials} == front
    assert {key: item for trial in own.trials for key, item in trial.distributions.items()} == {
        "order": optuna.distributions.CategoricalDistribution(["mine", "weighted"]),
        "order.power": optuna.distributions.IntDistribution(1, 4),
        "order.estimate": optuna.distributions.FloatDistribution(0.1, 2, log=True),
    }


def test_a_storage_keeps_the_study_and_is_not_overwritten():
    study = sweep(trials=3)
    study.to_optuna("sqlite:///studies.db", "mine")
    with pytest.raises(InputError, match="called 'mine' already"):
        study.to_optuna(Path("studies.db"), "mine")
    stored = optuna.load_study(study_name="mine", storage="sqlite:///studies.db")
    assert [trial.params for trial in stored.trials] == [trial.params for trial in study.to_optuna().trials]


@pytest.mark.parametrize(
    "path", sorted(item.parent for item in SAMPLES.glob("*/manifest.json")), ids=lambda path: path.name
)
def test_every_stored_sample_opens_without_running_or_writing_anything(path, monkeypatch):
    monkeypatch.setattr("sim_engine.programs.program.UserProgram.run", None)
    before, study = contents(path), schedlab.open_study(path)
    if study.finished:
        assert len(study.to_optuna().trials) == len(study.trials)
        assert len(study.simulations) > 0
        assert "<table>" in study._repr_html_()
    assert str(path) in repr(study)
    assert contents(path) == before


def test_the_figures_and_tables_are_the_reports_and_text_stays_text():
    study = sweep(KEYS | {"name": "<b>x", "baselines": [{"name": "easy", "label": "<i>y"}]}, trials=4)
    assert study.report.read_text().startswith("<!")
    assert {path.stem for path in (study.path / "figures").iterdir()} == study.figures.keys()
    assert {path.stem for path in (study.path / "tables").iterdir()} == study.tables.keys()
    assert study.tables["inputs"]["jobs read"].to_pylist() == [120]
    page = study._repr_html_()
    assert ("&lt;i&gt;y" in page, "<i>" in page, "<b>" in page) == (True, False, False)
