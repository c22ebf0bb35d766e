"""Reading, generating and learning workflows, and their lower bounds."""

import gzip
import json
import math
import re
from collections import Counter

import numpy as np
import pytest

import policies
from sim_engine import (
    InputError,
    learn_workflow,
    lower_bounds,
    read_machine,
    read_workflow,
    read_workload,
    simulate,
    write_workload,
)
from sim_engine.base.documents import validate
from sim_engine.workflows.dynamic import DynamicWorkflow
from sim_engine.workflows.from_history import learn
from sim_engine.workflows.generation import draw, expected_spans
from sim_engine.workloads.arrays import with_column
from tests.support.machines import with_columns
from tests.support.workflows import makespan, ranks, tasks, wfformat
from tests.support.workloads import jobs

VERSIONS = ["1.2", "1.3", "1.4", "1.5"]
DIAMOND = [("last one", 1, ["b", "c"]), ("a", 2, []), ("b", 3, ["a"], {"cores": 1.5}), ("c", 5, ["a"], {"memory": 7})]
MODEL = {
    "start": "split",
    "tasks": {
        "split": {"runtime": 10, "then": {"spawn": {"work": {"low": 1, "high": 5}}, "join": "check"}},
        "work": {"runtime": {"low": 10, "high": 30}, "size": [1, 2], "then": {"probability": 0.25, "spawn": "fix"}},
        "fix": {"runtime": [20, 60], "demands": {"power": 2}},
        "check": {"runtime": 5, "then": [{"probability": 0.6, "spawn": "split"}, {"probability": 0.4, "spawn": "end"}]},
        "end": {"runtime": 1},
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="run.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_the_same_jobs(saved, version):
    workload = read_workflow(saved(wfformat(version, DIAMOND)), 3)
    assert workload.jobs.select(["job_id", "runtime", "size", "memory", "depends_on"]).to_pydict() == {
        "job_id": ["w1/a", "w1/b", "w1/c", "w1/last%20one"],
        "runtime": [2, 3, 5, 1],
        "size": [1, 2, 1, 1],
        "memory": [0, 0, 7000, 0],
        "depends_on": ["", "w1/a", "w1/a", "w1/b w1/c"],
    }
    assert makespan(workload, "rank") == lower_bounds(workload)["makespan"] == 8


def test_children_count_too_and_a_zero_run_time_is_raised(tmp_path):
    text = json.dumps(wfformat("1.3", [("b", 0, []), ("a", 2, [], {"children": ["b"]})]), indent=1)
    (tmp_path / "run").write_bytes(gzip.compress(("\ufeff" + text.replace("\n", "\r\n")).encode()))
    workload = read_workflow(tmp_path / "run", 2)
    assert makespan(workload, "rank") == 2.001
    assert "1 tasks ran for less" in workload.warnings[1]


def test_real_runs(data):
    montage = [read_workflow(path, 4) for path in sorted(data.glob("workflows/*montage*"))]
    assert len(montage) == 3
    assert all(item.jobs == montage[0].jobs for item in montage)
    for name, counts in {"montage": (58, 114), "1000genome": (52, 76), "epigenomics": (41, 48)}.items():
        path = next(data.glob(f"workflows/v1.5_{name}*"))
        workload, content = read_workflow(path, 4), json.loads(path.read_text())["workflow"]
        assert (len(workload), len(workload.requests.edges.after)) == counts
        work = sum(task["runtimeInSeconds"] for task in content["execution"]["tasks"])
        assert makespan(read_workflow(path, 1), "rank") == pytest.approx(work)
        assert makespan(workload, "rank") <= 1.75 * lower_bounds(workload)["makespan"]
    learned = learn_workflow(path)
    assert learned["tasks"][learned["start"]]["then"] == [
        {"probability": 1, "spawn": {"filterContams": 9}, "join": "mapMerge"}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (
                wfformat(version, [("z", 1, ["c"]), ("a", 1, ["c"]), ("b", 1, ["a"]), ("c", 1, ["b"])]),
                "'c' -> 'a' -> 'b' -> 'c'.",
            )
            for version in ("1.2", "1.5")
        ),
        (wfformat("1.4", [("a", 1, ["a"])]), "cycle, each a parent of the next: 'a' -> 'a'."),
        (wfformat("1.5", [("a", 1, ["ghost"])]), "task 'a': parents names the unknown task 'ghost'"),
        (wfformat("1.3", [("a", 1, "b")]), "parents is 'b'; give a list"),
        (wfformat("1.3", [("a", 1, []), ("a", 1, [])]), "workflow.tasks[1].name is 'a', as is an earlier one"),
        (wfformat("1.3", [("\ud800", 1, [])]), "as printable text"),
        (wfformat("1.4", [("a", -1, [])]), "runtimeInSeconds is -1; give a number"),
        (wfformat("1.4", [("a", math.nan, [])]), "runtimeInSeconds is nan"),
        (wfformat("1.4", [("a", None, [])]), "task 'a' has no runtimeInSeconds"),
        (wfformat("1.5", [("a", 1, [], {"coreCount": 9})]), "'a' needs 9 processors, and the machine has 4"),
        (wfformat("1.5", [("a", 1, [], {"id": "b"})]), "execution.tasks has the unknown id 'b'"),
        (wfformat("2.0", [("a", 1, [])]), "schemaVersion is '2.0'"),
        (wfformat("1.2", []), "workflow.jobs is []"),
        ({"workflow": {"specification": {"tasks": [{"id": "a"}]}}}, "workflow.execution is missing"),
        ([1], "'workflow' is missing"),
        ('{"workflow": ', "line 1, column 14"),
    ],
)
def test_a_bad_run_is_named(saved, content, message):
    with pytest.raises(InputError, match=f"run.json.*{re.escape(message)}"):
        read_workflow(saved(content), 4)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("{runtime: 1, then: b}", "line 3: tasks.a.then.0.spawn: there is no task 'b'"),
        ("{runtime: 1, then: a}", "leads to 1 more on average"),
        ("{runtime: 1, then: {probability: 0.6, spawn: {a: [1, 3]}}}", "leads to 1.2 more"),
        ("{runtime: 1, then: [{probability: 0.6}, {probability: 0.6}]}", "add up to 1.2"),
        ("{runtime: {low: 3, high: 2}}", "low (3) must not be above"),
        ("{runtime: {low: 3}}", "both 'low' and 'high'"),
        ("{runtime: 0}", "the value is 0"),
        ("{runtime: 1, sise: 2}", "Did you mean 'size'?"),
        ("{runtime: 1, demands: {limit: 2}}", "no such resource"),
        (
            "{runtime: 1, then: {spawn: {b: 9999}}}\n b: {runtime: 1, then: {spawn: {c: 9999}}}\n c: {runtime: 1}",
            "1e+08",
        ),
        ("{runtime: 1}\nversion: 2", "reads version 1, not 2"),
    ],
)
def test_a_bad_model_is_named(saved, task, message):
    with pytest.raises(InputError, match=f"model.yaml.*{re.escape(message)}"):
        read_workflow(saved(f"start: a\ntasks:\n a: {task}\n", "model.yaml"), 4)


def test_a_task_that_can_never_run_is_refused_and_not_set_aside():
    with pytest.raises(InputError, match=r"fix_.*larger_than_pool"):
        read_workflow(MODEL, read_machine({"size": 4, "pools": {"power": 1}}), runs=9)


def test_runs_follow_the_model_and_their_critical_paths_its_expectation():
    model = validate(DynamicWorkflow, MODEL)
    graphs = [draw(model, seed, {}) for seed in range(1500)]
    counts = Counter(kind for graph in graphs for kind in graph.kinds)
    expected = {"split": 2.5, "work": 7.5, "fix": 1.875, "check": 2.5, "end": 1}
    assert {kind: count / len(graphs) for kind, count in counts.items()} == pytest.approx(expected, rel=0.06)
    paths = [ranks(graph.columns["runtime"], graph.parents)[0] for graph in graphs]
    assert expected_spans(model)["split"] == pytest.approx(np.mean(paths), abs=3 * np.std(paths) / len(paths) ** 0.5)


@pytest.mark.parametrize(
    ("kinds", "span"),
    [
        ({"a": {"runtime": 2, "then": {"probability": 0.9, "spawn": "a"}}}, 20),
        ({"a": {"runtime": 1, "then": {"spawn": {"b": 9}}}, "b": {"runtime": {"low": 1, "high": 11}}}, 11),
        ({"a": {"runtime": 1, "then": {"spawn": {"b": [0, 2]}}}, "b": {"runtime": [4, 8]}}, 4.5),
    ],
)
def test_expected_paths_with_a_closed_form(kinds, span):
    assert expected_spans(validate(DynamicWorkflow, {"start": "a", "tasks": kinds}))["a"] == pytest.approx(
        span, rel=0.01
    )


def test_without_chance_the_expected_rank_is_the_upward_rank():
    for random in map(np.random.default_rng, range(15)):
        kinds = {str(at): {"runtime": int(random.integers(1, 50))} for at in range(7)}
        for at in range(6):
            later = random.integers(at + 1, 7, 3).astype(str).tolist()
            spawn = {name: int(random.integers(3)) for name in later[:2]}
            kinds[str(at)]["then"] = {"spawn": spawn, "join": later[2] if random.random() < 0.6 else None}
        model = validate(DynamicWorkflow, {"start": "0", "tasks": kinds})
        graph = draw(model, 0, expected_spans(model))
        assert graph.columns["expected_rank"].tolist() == ranks(graph.columns["runtime"], graph.parents)


def test_an_expected_rank_says_nothing_of_what_was_drawn():
    table = read_workflow(MODEL, 4, runs=30).jobs.to_pydict()
    assert (
        len(
            {
                (job[job.index("/") : job.index("_")], rank)
                for job, rank in zip(table["job_id"], table["expected_rank"], strict=True)
            }
        )
        == 5
    )


def test_learning_finds_the_branches_the_fan_out_and_the_loop():
    model = validate(DynamicWorkflow, MODEL)
    learned = validate(DynamicWorkflow, learn(("run", draw(model, seed, {})) for seed in range(1000)))
    order = [list(learned.tasks).index(name) for name in model.tasks]
    assert learned.offspring()[order][:, order] == pytest.approx(model.offspring(), rel=0.1)
    (outcome,) = learned.tasks["split"].then
    assert (outcome.join, set(outcome.spawn["work"].choices)) == ("check", {1, 2, 3, 4, 5})
    assert expected_spans(learned) == pytest.approx(expected_spans(model), rel=0.08)


def test_history_changes_the_expectation_and_not_the_runs(saved):
    told, taught = read_workflow(MODEL, 4, runs=3), read_workflow(MODEL, 4, runs=3, history=5)
    assert told.jobs.drop_columns("expected_rank") == taught.jobs.drop_columns("expected_rank")
    assert told.digest != taught.digest
    earlier = saved(wfformat("1.5", [("split_1", 100, []), ("work_2", 7, ["split_1"])]))
    assert read_workflow(MODEL, 4, history=[earlier]).amounts("expected_rank")[:2].tolist() == [107, 7 + 5]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({"b": ""}, "'b' is a second task without parents"),
        ({"b": "a", "c": "a", "d": "bc", "e": "bc"}, "'e' is a second join"),
        ({"b": "a", "c": "a", "d": "a", "e": "bc"}, "'e' joins only a part"),
    ],
)
def test_runs_that_do_not_nest_are_not_learned_from(saved, edges, message):
    rows = [(name, 1, list(parents)) for name, parents in ({"a": ""} | edges).items()]
    with pytest.raises(InputError, match=message):
        learn_workflow(saved(wfformat("1.4", rows)))


def test_failures_follow_the_area_whatever_the_size():
    many = {
        "start": "a",
        "tasks": {"a": {"runtime": 1, "then": {"spawn": {"b": 4000}}}, "b": {"runtime": 25, "size": 4}},
    }
    assert read_workflow(many, 4, mtbf=100).amounts("failures").mean() == pytest.approx(math.e - 1, rel=0.06)
    serial = read_workflow(many, 4, mtbf=25, speedup={"serial": 1})
    assert serial.amounts("failures").mean() == pytest.approx(math.e - 1, rel=0.06)
    with pytest.raises(InputError, match="mtbf: at 1 s, over 1,000,000 attempts fail"):
        read_workflow(many, 4, mtbf=1)


@pytest.mark.parametrize(
    ("workload", "makespan", "mean_response"),
    [
        (jobs(2, (0, 4, 2), (0, 2, 2)), 6, (2 + 6) / 2),  # areas, smallest first
        (jobs(2, (0, 2, 1), (0, 2, 1), (0, 2, 2)), 4, (1 + 2 + 4 + (6 - 4) / 2) / 3),
        (jobs(1, (0, 1, 1), (10, 3, 1), (10, 3, 1)), 16, (1 + 3 + 6) / 3),  # the area from a release on
        (jobs(1, (0, 10, 1), (1, 1, 1)), 11, (11 + 1) / 2),  # the short job preempts
        (tasks(9, [2, 3], [1, 1], [[], [0]], failures=[1, 0]), 7, (4 + 7) / 2),
        (tasks(9, [2, 2], [1, 1], pools={"power": 4}, power=[3, 3]), 3, (1.5 + 3 + (4 - 3) / 2) / 2),
        (tasks(4, [8], [1], parallelism=[9], serial=[0.5]), 5, 5),
        (jobs(1, (0, 8, 1)).on(read_machine({"nodes": {"fast": {"count": 1, "speed": 2}}})), 4, 4),
        (jobs(1, (0, 9, 1), (5, 2, 1)).window(5, 6, warmup=5), 2, 2),
    ],
)
def test_bounds_worked_out(workload, makespan, mean_response):
    assert lower_bounds(workload) == pytest.approx({"makespan": makespan, "mean_response": mean_response})


def test_a_logs_own_dependencies_stay_off_beside_a_workflow():
    log = with_columns(jobs(4, (0, 10, 1), (0, 10, 1)), depends_on=["", "1"], account=["x", "y"])
    for machine, start in (({}, 0), ({"dependencies": True}, 10)):
        workload = read_workflow(MODEL, log.on(read_machine(machine)))
        assert simulate(workload, policies.make("easy")).jobs["start"][1].as_py() == start


def test_a_stored_workflow_keeps_its_meaning_and_each_column_counts_in_its_digest(tmp_path):
    workload = read_workflow(MODEL, 4, runs=2, mtbf=50, speedup={"serial": 0.1})
    write_workload(workload, tmp_path / "tasks.parquet")
    assert makespan(read_workload(tmp_path / "tasks.parquet"), "moldable") == makespan(workload, "moldable")
    for name in ("expected_rank", "failures", "serial", "communication", "parallelism"):
        assert with_column(workload, name, workload.amounts(name) / 2 + 0.25).digest != workload.digest


def test_types_that_no_earlier_run_has_are_pointed_out(saved):
    earlier = saved(wfformat("1.5", [("split_1", 1, []), ("work_2", 1, ["split_1"]), ("other_3", 1, ["work_2"])]))
    (warning,) = read_workflow(MODEL, 4, history=[earlier]).warnings
    assert "no task of the types 'fix, check, end'" in warning


def test_a_stored_task_is_not_set_aside_on_a_smaller_machine(saved, tmp_path):
    write_workload(read_workflow(saved(wfformat("1.5", DIAMOND)), 3), tmp_path / "run.parquet")
    with pytest.raises(InputError, match="the task 'w1/b', of size 2, can never start"):
        read_workload(tmp_path / "run.parquet", 1)


def run_on(tmp_path, version, machines):
    content = wfformat(version, [("a", 10, []), ("b", 20, ["a"])])
    content["workflow"].get("execution", content["workflow"])["machines"] = machines
    (tmp_path / "run.json").write_text(json.dumps(content))
    return tmp_path / "run.json"


@pytest.mark.parametrize(("version", "key"), [("1.3", "count"), *((own, "coreCount") for own in ("1.5", "1.6", "1.9"))])
def test_the_machine_is_that_of_the_run_unless_one_is_given(tmp_path, version, key):
    path = run_on(tmp_path, version, [{"nodeName": name, "cpu": {key: 48}} for name in ("n1", "n2", "n1")])
    assert (read_workflow(path).machine_size, read_workflow(path, 4).machine_size) == (96, 4)
    assert read_workflow(path).runtime.tolist() == [10, 20]


@pytest.mark.parametrize("other", [{"nodeName": "n2"}, {"cpu": {"coreCount": "many"}}, "n2"], ids=str)
def test_machines_that_do_not_all_state_their_cores_give_no_size(tmp_path, other):
    path = run_on(tmp_path, "1.5", [{"nodeName": "n1", "cpu": {"coreCount": 48}}, other])
    assert read_workflow(path, 4).machine_size == 4
    with pytest.raises(InputError, match="does not say how large the machine is"):
        read_workflow(path)
