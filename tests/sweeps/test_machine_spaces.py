"""Trials and baselines that change the machine."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import policies
from sim_engine import InputError, Workload, generate_workload, read_machine, simulate, write_workload
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan
from sweeps.scenarios.waits import job_waits
from sweeps.stored.points import at_each_point
from tests.support.machines import with_columns
from tests.support.studies import run_here, write_study

MACHINE = {
    "nodes": {"cn.a": {"count": 6, "cores": 4}, "gpu": {"count": 2, "cores": 4, "gpus": 2}},
    "partitions": {"all": {}},
    "qos": {"normal": {"user_max_resources": {"gpus": 2}}},
    "accounts": {"lab": {}},
}
PLAIN = {"periods": {"train": 1}, "policy": "easy", "baselines": ["easy"], "search": {"sampler": "grid"}}


def study_of(folder, log=None, **keys):
    log = log or with_columns(generate_workload(150, 16, users=4), qos=["normal"] * 150, account=["lab"] * 150)
    write_workload(log, folder / "log.parquet", force=True)
    return write_study(folder, **{"workloads": "log.parquet", "machine": MACHINE, "space": {}} | PLAIN | keys)


@pytest.mark.slow
def test_each_point_is_the_replay_on_that_machine_and_reruns(tmp_path):
    space = {"machine.nodes.cn.a.count": {"low": 4, "high": 6, "step": 2}, "machine.user_max_running": [3, "unlimited"]}
    baselines = ["easy", {"name": "easy", "machine": {"accounts": {"#1": {"max_running": 2}}}}]
    path = study_of(tmp_path, space=space, baselines=baselines, periods={"train": 0.6})
    folder, training = run_here(path, tmp_path / "out"), generate_workload(150, 16, users=4).split(0.6)[0]

    def wait(count=6, **keys):
        nodes = MACHINE["nodes"] | {"cn.a": {"count": count, "cores": 4}}
        return simulate(training.on(read_machine({"nodes": nodes, **keys})), policies.make("easy")).metrics["mean_wait"]

    wanted = [wait(count, user_max_running=most) for count in (4, 6) for most in (3, None)]
    assert len(set(wanted)) == 4
    fewer, own = at_each_point(folder)
    assert [fewer.point, own.point] == [{"machine.nodes.cn.a.count": count} for count in (4, 6)]
    assert [it for at in (fewer, own) for it in at.trials["train_mean_wait"].to_pylist()] == pytest.approx(wanted)
    assert own.baselines["train_mean_wait"].to_pylist() == pytest.approx([wait(), wait(max_running=2)])
    assert fewer.baselines["train_mean_wait"].to_pylist() == pytest.approx([wait(4), wait(4, max_running=2)])
    assert len(set(pq.read_table(folder.path / "simulations")["task_id"].to_pylist())) == 16
    assert (repeat(folder, "1").matches, repeat(folder, "easy machine.accounts.#1.max_running=2").matches) == (
        True,
        True,
    )
    assert "machine.user_max_running" in write_report(folder).read_text()


def test_a_split_job_counts_once_with_all_its_waiting(tmp_path):
    """The first job runs from 0 to 100, lets the second run until 130, and ends at 180."""
    log = Workload.from_arrays(submit=[0, 0], runtime=[150, 30], size=[1, 1], machine_size=1)
    space = {"machine.partitions.all.max_time": [100]}
    plan = load_plan(
        study_of(
            tmp_path,
            with_columns(log, submit=[0.0, 1.0]),
            machine={"partitions": {"all": {}}},
            space=space,
            policy="sjf",
        )
    )
    result = plan.simulate(plan.study.candidate(None, {"machine.partitions.all.max_time": 100})[0], 0)
    assert (result.jobs["wait"].to_pylist(), result.jobs["end"].to_pylist()) == ([30, 99], [180, 130])
    wanted = {"jobs": 2, "mean_wait": 64.5, "mean_response": 154.5, "utilization": 1, "work_not_run": 0, "lost_work": 0}
    assert {name: result.metrics[name] for name in wanted} == wanted


@pytest.mark.parametrize("effects", [{}, {"power": {"node_watts": 100}}])
def test_narrowed_and_split_jobs_keep_their_work_in_every_segment(tmp_path, effects):
    log = generate_workload(150, 16, users=4)
    log = with_columns(log, eligible=log.submit + 600 * (np.arange(150) % 7 == 0))
    changes = {"machine.size": 8, "machine.partitions.all.max_time": "2h"}
    periods, space = {"window": "1d", "warmup": "12h", "cooldown": "3h"}, {key: [it] for key, it in changes.items()}
    plan = load_plan(
        study_of(tmp_path, log, machine={"partitions": {"all": {}}}, space=space, periods=periods, **effects)
    )
    today, trial, pieces = plan.study.candidate(None, {})[0], plan.study.candidate(None, changes)[0], 0
    for number in range(len(plan.scenarios)):
        before, after = plan.simulate(today, number), plan.simulate(trial, number)
        apart = simulate(plan.machines[0].refitted(changes, plan.segment(number)).workload, policies.make("easy"))
        assert after.jobs.select(["job_id", "submit", "measured"]) == before.jobs.select(
            ["job_id", "submit", "measured"]
        )
        assert after.metrics["mean_wait"] == pytest.approx(job_waits(apart).wait.mean())
        assert after.metrics["work_not_run"] <= before.metrics["work_not_run"]
        pieces += len(apart.jobs) - len(after.jobs)
    assert pieces > 0


def test_a_machine_that_cannot_run_some_job_never_wins(tmp_path):
    log = with_columns(generate_workload(300, 4, users=4), gpus=[1] + [0] * 299)  # too little work to be material
    limit = "machine.qos.normal.max_resources.gpus"
    both = with_columns(log, qos=["normal"] * 300, gpus=[0] * 299 + [1], size=[1] * 300)
    folder = run_here(study_of(tmp_path, both, space={limit: [0.5, 1]}), tmp_path / "out")
    without, kept = folder.trials.to_pylist()
    assert (without["state"], kept["on_front"]) == ("failed", True)
    assert "1 jobs of log.parquet could not run in any form" in without["error"]
    with pytest.raises(InputError, match=r"space.machine.nodes.gpu.count: .* 1 jobs of .* could not run in any form"):
        load_plan(study_of(tmp_path, log, space={"machine.nodes.gpu.count": [0, 1]}))
    with pytest.raises(InputError, match=r"baselines.0: with machine.nodes.gpu.count=0, 1 jobs"):
        load_plan(study_of(tmp_path, log, baselines=[{"machine.nodes.gpu.count": 0}]))


def test_task_ids_cover_the_columns_that_only_a_trials_machine_reads(tmp_path):
    def task_id(*qos):
        log = with_columns(generate_workload(50, 16), qos=list(qos) * 25)
        return load_plan(study_of(tmp_path, log, machine={}, space={"machine.qos.a.max_running": [1]})).task_id("", 0)

    assert task_id("a", "b") == task_id("a", "b") != task_id("b", "a")


def test_ranges_of_counts_are_whole_and_ranges_of_times_are_not(tmp_path):
    space = {
        "machine.qos.normal.user_max_resources.gpus": {"low": 2, "high": 4},
        "MACHINE.Partitions.ALL.max_time": {"low": "1h", "high": "2d"},
        "machine.qos.normal.max_resources.memory": {"low": 1e9, "high": 2e9},
    }
    plan = load_plan(study_of(tmp_path, space=space, search={"sampler": "random"}))
    assert [axis.whole for axis in plan.space.axes] == [True, False, False]


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("machine.qos.nromal.max_running", [1], "has no QOS 'nromal'.*normal"),
        ("machine.qos.normal.max_runing", [1], "max_running"),
        ("machine.qos.normal.max_runing", ["unlimited"], "max_running"),
        ("machine.qos.normal.max_running", [1, 2, -3, 4], "-3"),
        ("machine.qos.normal.max_running", {"low": 1.5, "high": 4}, "1.5"),
        ("machine.qos.normal.user_max_resources.gups", [1], "gpus"),
        ("machine.qos.normal.max_resources.memory", {"low": "5M", "high": "9M"}, "reads as a duration"),
        ("machine.partitions.gpu.max_time", ["1h"], "has no partition 'gpu'"),
        ("machine.nodes.cn.count", [1], "has no type of node 'cn'"),
        ("machine.nodes.gpu.count", ["inf"], "no limit"),
        ("machine.accounts.#2.max_running", [1], "has no account '#2'"),
        ("machine.accounts.lab.user_limits.eve.max_running", [1], "has no user 'eve'"),
        ("machine.maintenance.3.duration", [1], "maintenance"),
        ("machine.size", [8], "the nodes have 32 cores"),
        ("machine.origin", [8], "the same for the whole study"),
        ("machine", ["a.yaml"], "name one of its keys"),
    ],
)
def test_mistakes_are_named_at_their_line(tmp_path, key, values, message):
    with pytest.raises(InputError, match=rf"study.yaml, line \d+: space.{key}.*{message}"):
        load_plan(study_of(tmp_path, space={key: values}))
    if isinstance(values, list):
        with pytest.raises(InputError, match=rf"line \d+: baselines.\d.{key}.*{message}"):
            load_plan(study_of(tmp_path, baselines=[{key: value} for value in values]))
