"""`@metric` in single replays, and the columns that tables of jobs take from the log and the machine."""

import csv
import json
import math
import pickle

import numpy as np
import pytest

import policies
from sim_engine import InputError, generate_workload, read_machine, simulate
from sim_engine.effects.registry import BUILT_IN_METRICS, METRICS
from tests.support.machines import with_columns
from tests.support.workloads import crowded, jobs

HEAD = "import numpy as np, pyarrow as pa, pyarrow.compute as pc\nfrom schedlab import metric\n"  # lines 3 and 4
EASY = policies.make("easy")


def returning(expression):
    return f"{HEAD}@metric\ndef mine(jobs):\n    return {expression}\n"


@pytest.mark.parametrize("seed", range(4))
def test_the_table_gives_the_built_in_metrics_again(seed):
    """With held jobs, background jobs, a warm-up and a cool-down, in the log's order and in that of arrivals."""
    log, random = crowded(seed, 60, span=100), np.random.default_rng(seed)
    background = np.where(random.random(60) < 0.1, "cancelled", "")
    log = with_columns(
        log, eligible=log.submit + random.choice([0, 0, 70], 60), background=background, own=log.runtime * 2
    )
    for workload in (log, log.window(1200, 1800, warmup=100, cooldown=100)):
        result = simulate(workload, policies.make("easy", {"estimate": "last-two"}))
        table = {name: np.array(values) for name, values in result.measured_jobs.to_pydict().items()}
        run = np.minimum(table["runtime"], table["limit"])
        again = {
            "jobs": len(run),
            "mean_wait": table["wait"].mean(),
            "mean_response": table["response"].mean(),
            "mean_bounded_slowdown": table["bounded_slowdown"].mean(),
            "underestimation_rate": (table["estimate"] < run).mean(),
        }
        assert again == pytest.approx({name: result.metrics[name] for name in again})
        assert table["end"] - table["start"] == pytest.approx(run)
        assert (table["own"] == 2 * table["runtime"]).all()
        assert not {"held_for", "log_row", "measured"} & table.keys()


def test_the_table_has_the_columns_of_effects_and_keeps_a_column_whose_name_is_taken():
    log = with_columns(generate_workload(jobs=50, machine_size=64), wait=np.arange(50.0))
    result = simulate(log, EASY, effects={"interference": True})
    assert "interference_slowdown" in result.measured_jobs.column_names
    assert result.measured_jobs["logged_wait"].to_pylist() == list(range(50))
    assert result.measured_jobs["wait"] == result.jobs["wait"]


def test_a_metric_is_computed_when_it_is_read_and_goes_with_its_file(plugin):
    result = simulate(jobs(4, (0, 10, 4), (5, 30, 4)), EASY)
    assert list(result.metrics) == list(BUILT_IN_METRICS)
    plugin(returning("1 / 0"))
    assert result.metrics["mean_wait"] == 2.5
    plugin(returning("pc.max(jobs['wait'])"))
    metrics = result.metrics
    for copy in (dict(metrics), {**metrics}, metrics | {}, json.loads(json.dumps(metrics)), metrics.copy()):
        assert (copy["mine"], list(copy)) == (5, [*BUILT_IN_METRICS, "mine"])
    assert pickle.loads(pickle.dumps(metrics))["mine"] == metrics.get("mine") == list(metrics.values())[-1] == 5
    assert (metrics == dict(metrics), metrics != dict(metrics)) == (True, False)
    plugin("")
    assert "mine" not in result.metrics
    assert METRICS == BUILT_IN_METRICS


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("np.float32(2)", 2),
        ("np.array(3)", 3),
        ("np.True_", 1),
        ("len(jobs)", 1),
        ("pc.mean(jobs['wait'][:0])", math.nan),
    ],
)
def test_numbers_of_any_library_are_taken(plugin, expression, value):
    plugin(returning(expression))
    assert simulate(jobs(4, (0, 10, 4)), EASY).metrics["mine"] == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("None", "line 5: the metric mine returned None"),
        ("'0.5'", "line 5: the metric mine returned a value of type str"),
        ("jobs['wait'].to_numpy()", "of type ndarray. It must return a single number"),
        ("math.inf", "returned inf"),
        ("1 / 0", "line 7: the metric mine failed on 1 jobs: ZeroDivisionError"),
        ("jobs['wiat']", "line 7: the metric mine reads the column 'wiat', which these jobs lack. Did you mean 'wait'"),
        ("jobs.to_pandas()['wiat']", "reads the column 'wiat'"),
        ("jobs.to_pandas().wiat", "reads the column 'wiat'"),
        ("jobs.to_pandas()[jobs['user_name'][0].as_py()]", "KeyError: '<user_name>'$"),
        ("{}[jobs['user_name'][0].as_py()]", "KeyError: '<user_name>'$"),
        ("float(jobs['account'][0].as_py())", "to float: '<account>'$"),
    ],
)
def test_a_mistake_in_the_function_is_named_without_naming_people(plugin, expression, message):
    plugin(returning(expression))
    result = simulate(with_columns(jobs(4, (0, 10, 4)), user_name=["grace"], account=["optics"]), EASY)
    with pytest.raises(InputError, match=rf"mine\.py, .*{message}"):
        result.metrics["mine"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@metric\ndef mean_wait(jobs): return 1", "'mean_wait' is the name of a built-in metric"),
        ("@metric\ndef energy_joules(jobs): return 1", "the name of a built-in metric"),
        ("@metric\ndef seed(jobs): return 1", "a column of the results"),
        ("@metric\ndef Gini(jobs): return 1", "cannot be called 'Gini'"),
        ("metric(lambda jobs: 1)", "cannot be called '<lambda>'. Give it a name="),
        ("@metric('gini')\ndef f(jobs): return 1", "goes on a function, not on 'gini'"),
        ("@metric\ndef f(jobs, more): return 1", "must take one argument"),
        ("@metric(better='high')\ndef f(jobs): return 1", "Did you mean 'higher'"),
        ("@metric(pooling='mean')\ndef f(jobs): return 1", "cannot have pooling='mean'"),
    ],
)
def test_a_mistake_in_the_declaration_is_refused_on_loading(plugin, text, message):
    with pytest.raises(InputError, match=rf"mine\.py, line 5: .*{message}"):
        plugin(HEAD + text)
    assert METRICS == BUILT_IN_METRICS


def test_jobs_have_the_partition_in_which_they_ran():
    """Each partition has one node. The second job lists both, and finds the one that the log gives it taken."""
    nodes = {name: {"count": 1, "cores": 4, "gpus": 2} for name in "ab"}
    machine = read_machine({"nodes": nodes, "partitions": {"first": {"nodes": ["a"]}, "second": {"nodes": ["b"]}}})
    log = jobs(8, (0, 100, 4), (1, 100, 4), (2, 100, 4))
    assert not {"partition", "account", "qos", "gpus"} & set(simulate(log, EASY).jobs.column_names)
    log = with_columns(log, partition=["first", "first", ""], partitions=["", "first,second", ""], account=list("xyz"))
    table = simulate(with_columns(log, qos=["q"] * 3).on(machine), policies.make("slurm")).jobs
    assert table.select(["start", "partition", "account", "qos", "gpus"]).to_pydict() == {
        "start": [0, 1, 100],
        "partition": ["first", "second", "first"],
        "account": ["x", "y", "z"],
        "qos": ["q"] * 3,
        "gpus": [0] * 3,
    }


def test_the_commands_show_a_metric_and_keep_text_as_text(schedlab, tmp_path):
    text = HEAD + "@metric(unit='s')\ndef gpu_wait(jobs):\n    'The wait for GPUs.'\n    return pc.sum(jobs['wait'])\n"
    (tmp_path / "mine.py").write_text(text + "@metric\ndef never(jobs):\n    return float('nan')\n")
    (tmp_path / "log.csv").write_text("submit,runtime,size,limit,account,gpus\n0,600,4,600,=1+1,2\n0,9,4,9,b,0\n")
    command = "simulate", "log.csv", "--machine-size", 4, "--plugin", "mine.py"
    output = schedlab(*command, "--jobs-out", "jobs.csv")
    assert ["gpu_wait", "10m"] in map(str.split, output.out.splitlines())
    assert "line 7: the metric never returned NaN" in output.err
    rows = csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines())
    assert [(row["account"], float(row["gpus"])) for row in rows] == [("'=1+1", 2), ("b", 0)]
    assert json.loads(schedlab(*command, "--json").out)["gpu_wait"] == 600
    listed = json.loads(schedlab("list", "--plugin", "mine.py", "--json").out)["metrics"]
    assert listed["gpu_wait"] == {"unit": "s", "formula": "The wait for GPUs."}


def test_partitions_stay_with_their_jobs_among_held_and_background_jobs():
    log, random = crowded(0, 60, span=100), np.random.default_rng(0)
    columns = {"partition": random.choice(["a", "b"], 60), "background": random.choice(["", "", "cancelled"], 60)}
    log = with_columns(log, eligible=log.submit + random.choice([0, 70], 60), **columns)
    result = simulate(log.on(read_machine({"partitions": {"a": {}, "b": {}}})), EASY)
    assert result.jobs["partition"].to_pylist() == columns["partition"][columns["background"] == ""].tolist()
