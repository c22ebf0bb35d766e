import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from orchestrator import progress
from schedlab import open_study
from tests.support.studies import write_study
from tests.support.system import run
from tests.support.workflows import wfformat

LOG = """; MaxProcs: 4
1 0 0 100 2 -1 -1 2 100 -1 1 -1 1 1 1 -1 -1 -1
2 10 0 50 4 -1 -1 4 50 -1 1 -1 1 1 1 -1 -1 -1
3 20 0 4 1 -1 -1 1 -1 -1 1 -1 1 1 1 -1 -1 -1
4 30 0 0 1 -1 -1 1 10 -1 1 -1 1 1 1 -1 -1 -1
"""


@pytest.fixture
def schedlab(schedlab, tmp_path):
    (tmp_path / "log.swf").write_text(LOG)
    return schedlab


def test_simulate_prints_one_json_object(schedlab, tmp_path):
    (tmp_path / "noisy.py").write_text("print('hello')")
    output = schedlab("simulate", "log.swf", "--policy=fcfs", "--json", "--plugin=noisy.py", "--jobs-out=jobs.csv")
    answer = json.loads(output.out, parse_constant=pytest.fail)
    assert (answer["jobs_read"], answer["jobs_simulated"], answer["set_aside"]) == (4, 3, {"no_runtime": 1})
    assert (answer["max_wait"], answer["makespan"], answer["user_fairness"]) == (130, 154, None)
    assert answer["makespan_ratio"] == 154 / answer["makespan_bound"] > 1
    assert f"makespan is {answer['makespan_ratio']:.3f} times" in schedlab("simulate", "log.swf", "--policy=fcfs").out
    assert "request no time" in output.err
    assert "Put @order" in schedlab("simulate", "log.swf", "--policy=noisy.py", status=2).err
    assert pyarrow.csv.read_csv("jobs.csv")["start"].to_pylist() == [0, 100, 150]


def test_simulate_takes_settings_and_a_window(schedlab, tmp_path):
    def answer(*options):
        return json.loads(schedlab("simulate", "log.swf", "--json", *options).out)

    shortest_first = "--set", "backfill=none", "--set", "order=-wait / estimate**2"
    assert answer(*shortest_first)["max_wait"] == 130
    assert answer(*shortest_first, "--set", "unknown_limit=runtime")["max_wait"] == 94
    assert answer("--machine-size=8")["max_wait"] == 0
    window = answer("--set=start=15", "--set=warmup=6", "--plot=replay.png")
    assert (window["jobs"], window["jobs_simulated"], window["set_aside"]["outside_window"]) == (1, 2, 1)
    assert (tmp_path / "replay.png").read_bytes().startswith(b"\x89PNG")
    assert "(synthetic), 256 processors, offered load 0.50" in schedlab("simulate", "generated", "--set=load=0.5").out


def test_set_changes_the_machine_with_or_without_its_file(schedlab, tmp_path):
    def answer(*options):
        return json.loads(schedlab("simulate", "log.swf", "--json", *options).out)

    (tmp_path / "machine.yaml").write_text("size: 8\nmaintenance: [{start: 0, duration: 30}]\n")
    assert answer("--set=machine.size=8")["max_wait"] == 0
    assert answer("--set=machine.size=8", "--set=machine.max_running=1")["makespan"] == 154
    assert answer("--machine=machine.yaml")["max_wait"] == 30
    assert answer("--machine=machine.yaml", "--set=machine.maintenance.0.duration=45")["max_wait"] == 45
    sliced = answer("--set=backfill=round-robin", "--set=backfill.cycle=20", "--set=machine.preemption.saves_every=0")
    assert sliced["interruptions"] > 0 == sliced["lost_work"]


def test_a_workflow_takes_changes_to_its_machine_and_a_log_in_any_layout(schedlab, tmp_path):
    (tmp_path / "bag.yaml").write_text("start: a\ntasks: {a: {runtime: 10}}\n")
    (tmp_path / "odd.csv").write_text("job_id,when,runtime,size\n1,0,100,2\n")
    runs = ("workflow", "bag.yaml", "--json", "--set=runs=4", "--set=every=0", "--set=machine.size=2")
    assert json.loads(schedlab(*runs).out)["makespan"] == 20
    assert json.loads(schedlab(*runs, "--set=machine.max_running=1").out)["makespan"] == 40
    assert json.loads(schedlab(*runs, "--among=odd.csv", "--map=submit=when").out)["batch_jobs"] == 1
    assert "--among, which is missing" in schedlab(*runs, "--map=submit=when", status=2).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("simulate gone.swf", "gone.swf is neither a file"),
        ("simulate log.swf --set machine.sise=4", "Did you mean 'size'"),
        ("simulate log.swf --set machine.size=-4", "machine.size: the value is -4"),
        ("simulate log.swf --set machine=machine.yaml", "Name a file with --machine"),
        ("simulate log.swf --policy eazy", "Did you mean 'easy'"),
        ("simulate log.swf --set ordr=sjf", "Did you mean 'order'"),
        ("simulate log.swf --set load=-1", "load: the value is -1"),
        ("simulate log.swf --jobs-out log.swf", "must end in .csv or .parquet"),
        ("simulate log.swf --jobs-out kept.csv", "kept.csv exists"),
        ("sweep gone.yaml", "gone.yaml cannot be read"),
        ("simulate log.swf --policy slurm --set half_life=1", "Did you mean 'order.half_life'"),
        ("simulate log.swf --set order=mine", "name its file in 'plugins' or --plugin"),
        ("simulate log.swf --set failures.log=gone.csv", "or at gone.csv under $SCHEDLAB_DATA"),
        ("sweep mine.py", "under a study's 'plugins'"),
        ("sweep conf/quickstart.yaml", "`schedlab init` copies it"),
        ("submit --check --site slurm", "`schedlab init` puts templates there"),
        ("init kept.csv", "cannot be written: Not a directory"),
        ("sweep log.swf", "log.swf"),
        pytest.param(f"sweep {'x' * 300}", "cannot be used: File name too long", id="a long name"),
        ("simulate kept.csv --jobs-out kept.csv --force", "is an input of this command"),
        ("simulate kept.csv --evalys ./kept.csv --force", "is an input of this command"),
        ("simulate log.swf --jobs-out new.csv --evalys new.csv", "given for two outputs"),
        ("report .", "not a study's folder"),
        ("ui", "has no MLflow store"),
        ("submit", "either a study"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(schedlab, tmp_path, arguments, words):
    (tmp_path / "kept.csv").write_text("mine")
    output = schedlab(*arguments.split(), status=2)
    assert output.out == ""
    assert words in output.err
    assert output.err.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.csv", "log.swf"]
    assert (tmp_path / "kept.csv").read_text() == "mine"


def test_a_logs_text_is_no_formula_in_csv(schedlab, tmp_path):
    (tmp_path / "log.csv").write_text("job_id,submit,runtime,size\n=1+1,0,5,1\nplain,1,5,1\n")
    schedlab("simulate", "log.csv", "--jobs-out=jobs.csv", "--evalys=evalys.csv")
    for name in ("jobs.csv", "evalys.csv"):
        assert pyarrow.csv.read_csv(name)["job_id"].to_pylist() == ["'=1+1", "plain"]
    schedlab("simulate", "log.csv", "--jobs-out=jobs.parquet")
    assert pyarrow.parquet.read_table("jobs.parquet")["job_id"].to_pylist() == ["=1+1", "plain"]


def test_a_skeleton_that_prints_leaves_the_json_whole(schedlab, tmp_path):
    (tmp_path / "loud.py").write_text("print('read')\ndef loud(me):\n    print('run')\n    yield me.allreduce(8)\n")
    output = schedlab("network", "--topology=dragonfly:p=2,a=4,h=2", "--job=loud.py:ranks=2", "--json")
    assert len(json.loads(output.out)["jobs"]) == 1
    assert {"read", "run"} <= set(output.err.split())


@pytest.mark.parametrize("command", ["simulate", "petri", "tune --dry-run", "trace inspect", "trace forecast"])
def test_every_command_accounts_for_a_log_under_the_same_keys(schedlab, command):
    answer = json.loads(schedlab(*command.split(), "log.swf", "--json").out)
    assert (answer["workload"], answer["synthetic"], answer["machine_size"]) == ("log.swf", False, 4)
    assert (answer["jobs_read"], answer["jobs_simulated"], answer["set_aside"]) == (4, 3, {"no_runtime": 1})
    assert "request no time" in answer["warnings"][0]


def test_init_overwrites_nothing(schedlab, tmp_path):
    assert "cd 'my lab' && schedlab sweep conf/quickstart.yaml" in schedlab("init", "my lab").out
    edited, linked, removed = (
        tmp_path / "my lab/conf" / name for name in ("train.yaml", "trust.yaml", "sites/pbs.yaml")
    )
    edited.write_text("mine")
    linked.unlink()
    linked.symlink_to("nowhere")
    removed.unlink()
    printed = schedlab("init", "my lab").out
    assert (edited.read_text(), linked.exists(), removed.exists()) == ("mine", False, True)
    assert (printed.count("Kept my lab/conf/"), "Copied 1 of" in printed) == (2, True)


def test_list(schedlab):
    listed = json.loads(schedlab("list", "--json").out)
    assert {"fcfs", "easy", "conservative", "replan", "sjf", "wfp", "f1"} <= listed["policies"].keys()
    assert listed["stages"]["backfill"]["easy"]["parameters"]["depth"] == {"type": "int", "default": 1}
    assert "starvation=inf" in schedlab("list").out


@pytest.mark.slow
def test_from_a_sweep_to_its_comparison(schedlab, tmp_path):
    study = write_study(tmp_path)
    assert "30 trials, chosen by the sampler auto" in schedlab("sweep", study, "--dry-run").out
    assert not (tmp_path / "runs").exists()
    table = schedlab("sweep", study, "--workers=0").out.partition("held-out period")[2]
    assert all(word in table for word in ("trial ", "easy", "sjf", "max_wait", "p99_wait", "synthetic"))
    (folder,) = (tmp_path / "runs").iterdir()
    assert "Resuming" in schedlab("sweep", folder, "--workers=0", "--trials=35").err
    printed = schedlab("sweep", study, "--workers=0", "--out=other", "--set=search.sampler=random", "--json").out
    chosen, other = json.loads(printed)["recommended"], open_study("other")
    assert chosen["settings"] == json.loads(other.recommended["settings"])
    assert other.recommendation == f"{chosen['text']} schedlab rerun {other.path} {chosen['trial']}"
    assert "hypervolume" in schedlab("compare", folder, "other", "--out=both").out
    assert "holds a report" in schedlab("compare", folder, "other", "--out=other", "--force", status=2).err
    again = json.loads(schedlab("rerun", folder, "34", "--json").out)
    assert again["matches_stored"]
    assert (tmp_path / again["jobs"]).exists()


def test_a_fast_sweeps_rate_is_written_out(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    display = progress.ProgressDisplay(9000)
    display.update(1, 2, workers=64)
    clock.now = 2
    display.update(3001, 6002, workers=64, last=True)
    assert "64 workers, 1,500 trials/s, 3,000 simulations/s, 4s left" in capsys.readouterr().err


@pytest.mark.slow
def test_failed_trials_are_shown_and_the_rest_go_on(schedlab, tmp_path):
    study = write_study(
        tmp_path, policy=None, space={"order": ["sjf", "wait / wait", "ljf"]}, search={"sampler": "grid"}
    )
    output = schedlab("sweep", study, "--workers=0", "--out=out", "--fail-fast", status=1)
    assert "trial 1 failed: the order gave NaN for job" in output.err
    assert not (tmp_path / "out/trials.parquet").exists()
    assert "1 trial failed" in schedlab("sweep", study, "--workers=0", "--out=out").out
    assert "gave NaN" in schedlab("rerun", "out", "1", status=2).err
    assert "every trial failed" in schedlab("sweep", study, "--workers=0", "--set=space.order=[size/0*0]", status=1).err


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["--help"], "numba numpy pyarrow ray"), (["sweep", "study.yaml"], "ray mlflow optuna")]
)
def test_help_and_bad_studies_import_nothing_heavy(tmp_path, arguments, unwanted):
    write_study(tmp_path, objectives="speed")
    program = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import orchestrator.__main__"
    modules = run(
        sys.executable, "-c", program, *arguments, cwd=tmp_path, status=2 * (len(arguments) - 1)
    ).stdout.split()
    assert "typer" in modules
    assert set(unwanted.split()) & set(modules) == set()


def test_simulate_on_a_machine_with_added_demands(schedlab, tmp_path):
    (tmp_path / "m.yaml").write_text("size: 8\npools: {burst_buffer: 10G}")
    options = ["--machine=m.yaml", "--set=add.burst_buffer=6G", "--set=add.classes=true", "--evalys=out.csv"]
    answer = json.loads(schedlab("simulate", "log.swf", "--json", *options).out)
    assert (answer["machine_size"], answer["synthetic"], answer["max_wait"]) == (8, True, 130)
    assert answer["resources"] == {"burst_buffer": pytest.approx(0.6)}
    assert sum(own["jobs"] for own in answer["classes"].values()) == 3
    assert pyarrow.csv.read_csv("out.csv")["starting_time"].to_pylist() == [0, 100, 150]
    assert "Utilisation: burst_buffer 60.0%" in schedlab("simulate", "log.swf", *options[:3]).out
    assert "the machine has 8" in schedlab("simulate", "log.swf", options[0], "--machine-size=4", status=2).err
    assert "add.gpus.share: " in schedlab("simulate", "log.swf", "--set=add.gpus={amount: 1, share: 2}", status=2).err


def test_simulate_with_slurms_files_and_a_table_that_needs_a_mapping(schedlab, tmp_path):
    (tmp_path / "jobs.csv").write_text("at,took,cpus\n0,2,4\n1,1,1\n2,1,4\n")
    (tmp_path / "slurm.conf").write_text(
        "NodeName=n[1-2] CPUs=2\nPriorityWeightJobSize=100\nTopologyPlugin=topology/tree"
    )
    (tmp_path / "m.yaml").write_text("maintenance: {start: 0, duration: 1}")
    command = ["simulate", "jobs.csv", "--map=submit=at", "--map=runtime=took:min", "--slurm-conf=slurm.conf", "--json"]
    answer = json.loads(schedlab(*command).out)
    assert (answer["policy"], answer["machine_size"], answer["max_wait"]) == ("slurm", 4, 179)
    assert re.search(r"not modelled: TopologyPlugin=topology/tree \(.*\) \[2 jobs\]", answer["warnings"][-1])
    assert json.loads(schedlab(*command, "--set=order.size=0").out)["max_wait"] == 178
    assert json.loads(schedlab(*command, "--machine=m.yaml").out)["max_wait"] == 180


@pytest.mark.slow
def test_train_then_simulate_with_the_weights(schedlab, tmp_path):
    study = write_study(tmp_path, space=None, periods=None)
    assert "has no key 'training'" in schedlab("train", study, status=2).err
    assert "schedlab train --agent es" in schedlab("simulate", "log.swf", "--policy=es", status=2).err
    options = ["--agent=es", "--set=training.agents.0.updates=2", "--set=training.agents.0.episodes=2", "--out=out"]
    assert "es: 1 seed of 2 updates" in schedlab("train", study, *options, "--dry-run").out
    assert not (tmp_path / "out").exists()
    output = schedlab("train", study, *options, "--workers=0")
    assert "es/0 at update 0 of 2" in output.err
    assert "Weights of es, for --policy: out/weights/es-0.safetensors" in output.out
    answer = json.loads(schedlab("simulate", "log.swf", "--policy=out/weights/es-0.safetensors", "--json").out)
    assert (answer["settings"]["backfill"], answer["jobs_simulated"]) == ("agent", 3)
    agents = json.loads(schedlab("list", "--json").out)["agents"]
    assert " ".join(agents) == "pg a2c ppo dql dras-pg dras-dql rlscheduler mrsch morl es"
    assert agents["ppo"]["parameters"]["clip"] == 0.2


def test_workflow_alone_among_batch_jobs_and_learned(schedlab, tmp_path):
    def account(*arguments):
        return json.loads(schedlab("workflow", *arguments, "--json").out, parse_constant=pytest.fail)

    rows = [("a", 2, []), ("b_1", 3, ["a"]), ("b_2", 5, ["a"]), ("c", 1, ["b_1", "b_2"])]
    (tmp_path / "run.json").write_text(json.dumps(wfformat("1.5", rows)))
    alone = account("run.json", "--machine-size=1")
    assert (alone["makespan"], alone["lower_bound"], alone["knows"]) == (11, 11, ["graph", "run_times"])
    among = account("run.json", "--among=log.swf", "--policy=fcfs", "--set=at=15")  # behind the job that ends at 150
    assert (among["makespan"], among["lower_bound"], among["batch_jobs"]) == (143, 8, 3)
    assert among["knows"] == ["run_times"]

    schedlab("trace", "learn", "run.json", "--out=model.yaml")
    for changes, knows in (
        (["--set=history=3"], []),
        ([], ["model"]),
        (["--policy=oracle-rank"], ["graph", "run_times"]),
    ):
        learned = account("model.yaml", "--machine-size=2", "--set=runs=9", *changes)
        assert (learned["tasks"], len(learned["run_makespans"]), learned["knows"]) == (36, 9, knows)
    shown = schedlab("workflow", "run.json", "--machine-size=4", "--policy=lpa-list", "--set=speedup.serial=0").out
    assert "Makespan 2.8 s: 1.000 times" in shown
    assert "--machine-size" in schedlab("workflow", "run.json", status=2).err
    assert "Did you mean 'mtbf'" in schedlab("workflow", "run.json", "--set=mtfb=1", status=2).err


def test_a_workflow_is_made_moldable_in_a_pool_from_the_command_line(schedlab, tmp_path):
    (tmp_path / "flow.yaml").write_text("start: a\ntasks: {a: {runtime: 90, then: b}, b: {runtime: 30}}")
    (tmp_path / "machine.yaml").write_text("size: 1\npools: {gpus: 7}")
    command = ["workflow", "flow.yaml", "--machine=machine.yaml", "--policy=multi-resource-graph", "--json"]
    command += ["--set=speedup.pools.gpus.share=1", "--set=speedup.pools.gpus.step=1"]
    answer = json.loads(schedlab(*command).out)
    assert (answer["makespan"], answer["lower_bound"]) == pytest.approx((120 / 3, 120 / 7))
    assert answer["knows"] == ["graph", "run_times"]
    assert "set twice" in schedlab(*command, "--set=speedup.pools=1", status=2).err


def test_models(schedlab, tmp_path):
    assert json.loads(schedlab("speedup", "--json").out)["best"]["nodes"] == 21_258
    assert (
        "a larger job may do better"
        in schedlab("speedup", "--set=max_nodes=8", "--set=storage=none", "--set=work=1d").out
    )
    assert "Did you mean 'serial'" in schedlab("speedup", "--set=serail=1", status=2).err

    net = ["petri", "log.swf", "--set=power.node_watts=100"]
    outputs = [schedlab(*net, f"--set=power.cap={cap}", "--json").out for cap in (300, 400)]
    runs = [json.loads(text, parse_constant=pytest.fail) for text in outputs]
    assert [(run["peak_watts"], run["set_aside"].get("above_cap")) for run in runs] == [(300, 1), (400, None)]
    assert [run["jobs_simulated"] for run in runs] == [2, 3]
    assert "energy_joules" in schedlab(*net, "--jobs-out=jobs.csv", "--timeline-out=timeline.csv").out
    assert pyarrow.csv.read_csv("jobs.csv")["start"].to_pylist() == [0, 100, 150]


def test_detect(schedlab, tmp_path):
    sizes = ["--set=nodes=8", "--set=length=2d", "--set=node_mtbf=12h", "--set=severity=3"]
    made = json.loads(schedlab("detect", "generate", "r.csv", "--failures=f.csv", *sizes, "--json").out)
    found = json.loads(schedlab("detect", "faults", "r.csv", "--out=alarms.csv", "--json").out)
    assert found["readings"] == made["readings"]
    assert pyarrow.csv.read_csv("f.csv").column_names == ["time", "node", "repair"]
    alarms = pyarrow.csv.read_csv("alarms.csv")
    assert (alarms.column_names, len(alarms)) == (["time", "node"], found["alarms"])
    assert "faults found" in schedlab("detect", "faults", "r.csv").out
    assert "is an input" in schedlab("detect", "faults", "r.csv", "--out=r.csv", "--force", status=2).err

    np.save("series.npy", np.where(np.arange(40) == 33, np.nan, 1).reshape(20, 2))
    assert "step 16, process 0, index [1]" in schedlab("detect", "corruption", "series.npy").out
    schedlab("detect", "bit-flips", "--set=side=8", "--set=steps=20", "--plot=recall.svg")
    assert "with chosen replicas" in (tmp_path / "recall.svg").read_text()
