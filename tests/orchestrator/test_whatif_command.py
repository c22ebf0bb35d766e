"""`schedlab whatif`, and the other commands on its studies."""

import json
import re
import shutil
import signal
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import pytest
import yaml

from sim_engine import generate_workload, write_workload
from sim_engine.workloads.arrays import with_column
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import open_folder
from tests.support.site_folders import TWO_NODES, ran, write_folder
from tests.support.slurm_jobs import Job
from tests.support.studies import WITNESS, run_here, run_interrupted, tables
from tests.support.system import SCHEDLAB, background, run, two_nodes, until

pytestmark = pytest.mark.slow

HERE = "--workers=0"
LARGER = {"larger": {"add_nodes": {"like": "n1", "count": 1}}}
JOBS = [ran(submit=at * 0.7, hours=1 + at % 3 / 2, nodes=1 + (at % 7 == 0), Account="optics") for at in range(60)]


def write(path, scenarios, **keys):
    path.write_text(
        yaml.safe_dump({"scenarios": scenarios, "copies": 2, "tracking": {"enabled": False}} | keys, sort_keys=False)
    )
    return path


def results(folder):
    return tables(folder) | {path.name: pq.read_table(path) for path in folder.glob("tallies/*")}


@pytest.fixture
def site(tmp_path):
    return write_folder(tmp_path / "site", JOBS)


@pytest.fixture
def no_pages():
    """Drawing figures takes most of a small study's time."""
    with mock.patch("orchestrator.output.study_summary.write_report", return_value="nowhere"):
        yield


@pytest.fixture
def replays():
    with mock.patch.object(Evaluator, "run", autospec=True, side_effect=Evaluator.run) as counted:
        yield counted


def test_today_and_an_edited_conf_are_what_simulate_gives_with_the_same_options(schedlab, site, tmp_path, no_pages):
    (folder := tmp_path / "plans").mkdir()
    (folder / "nodes.conf").write_text("NodeName=n[1-3] CPUs=4\n")
    (folder / "more.conf").write_text(TWO_NODES.replace("NodeName=n[1-2] CPUs=4", "Include /etc/slurm/nodes.conf"))
    (tmp_path / "machine.yaml").write_text("max_running: 2")
    options = ["--machine=machine.yaml", "--set=order.age=500", "--set=start=3h", "--json"]
    file = write(folder / "s.yaml", {"more": {"slurm_conf": "more.conf"}})
    answer = json.loads(schedlab("whatif", "site", file, HERE, *options).out)
    for item, more in ((answer["today"], []), (answer["scenarios"][0], ["--slurm-conf=plans/more.conf"])):
        expected = json.loads(schedlab("simulate", "site", *options, *more).out)
        names = ("jobs", "mean_wait", "max_wait", "utilization")
        assert [item["log_replay"][name] for name in names] == [expected[name] for name in names]
    assert answer["scenarios"][0]["log_replay"]["mean_wait"] < answer["today"]["log_replay"]["mean_wait"]


def test_a_new_scenario_runs_alone_and_a_changed_one_loses_no_result(schedlab, site, tmp_path, replays, no_pages):
    def folder_of(scenarios, *options, **expected):
        replays.reset_mock()
        output = schedlab("whatif", site, write(tmp_path / "s.yaml", scenarios), HERE, "--json", *options, **expected)
        return output.err if expected else Path(json.loads(output.out)["folder"])

    first, both = folder_of(LARGER), LARGER | {"busier": {"demand": 1.2}}
    assert (folder_of(both), replays.call_count) == (first, 2)
    assert (folder_of(both), replays.call_count) == (first, 0)
    assert results(folder_of(both, "--out=afresh")) == (before := results(first))
    changed = LARGER | {"busier": {"demand": 1.3}}
    assert "scenarios.busier has changed" in folder_of(changed, "--out", first, status=2)
    assert "scenarios.busier was removed" in folder_of(LARGER, "--out", first, status=2)
    assert folder_of(changed) != first
    (site / "slurm.conf").write_text(TWO_NODES + "PriorityWeightAge=5")
    assert "holds another study" in folder_of(both, "--out", first, status=2)
    assert results(first) == before


def test_searches_resume_with_the_same_tables(site, tmp_path):
    file = write(tmp_path / "s.yaml", LARGER, site="site", headroom="6h")
    whole = run_here(file, tmp_path / "whole")
    resumed, _ = run_interrupted(file, tmp_path / "resumed", at=9)
    assert len(whole.trials) > 9
    assert results(resumed.path) == results(whole.path)
    assert (resumed.path / "findings.json").read_text() == (whole.path / "findings.json").read_text()


def test_a_submitted_study_needs_none_of_its_files_and_the_other_commands_take_it(schedlab, site, tmp_path):
    (tmp_path / "qos.txt").write_text("Name|Priority|MaxJobsPU\nnormal|0|1\n")
    (site / "slurm.conf").write_text(TWO_NODES + "AccountingStorageEnforce=limits,qos\n")
    file = write(tmp_path / "s.yaml", {"one-each": {"slurm_dumps": "qos.txt"}})
    expected = results(run_here(file, tmp_path / "here", {"site.log": "site"}).path)
    assert "nothing says which site" in schedlab("submit", file, status=2).err
    assert (
        schedlab("submit", file, "--trace=site", "--dry-run").out == schedlab("submit", "site", file, "--dry-run").out
    )
    with two_nodes(slurm=True) as slurm:
        command = [*SCHEDLAB, "submit", "site", file, "--nodes=1", "--cpus=1", "--time=10m", "--out=out"]
        job = Job(slurm, tmp_path / "out", run(*slurm.on("n1", tmp_path), *command))
        shutil.rmtree(site)
        (tmp_path / "qos.txt").unlink()
        job.finish()
    printed = job.log()
    assert results(tmp_path / "out") == expected
    assert "Today a job at site waits" in printed
    assert "Who gains and who loses" in printed
    assert "one-each" in (tmp_path / "out/report.html").read_text()
    assert json.loads(schedlab("rerun", "out", "one-each", "--json").out)["matches_stored"]
    assert len(pq.read_table(tmp_path / "out/reruns/scenario-1.parquet")) == len(JOBS)
    assert "Did you mean 'one-each'" in schedlab("rerun", "out", "one-eahc", status=2).err
    assert "Put the scenarios into one file" in schedlab("compare", "out", "here", status=2).err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("scenarios:\n  a: {add_node: 1}", [], "line 2: scenarios.a.add_node: unknown key. Did you mean 'add_nodes'"),
        ("scenarios:\n  a: {}\n  b: {slurm_conf: no.conf}", [], "line 3: scenarios.b.slurm_conf: "),
        ("scenarios:\n  a: {partitions: {plane: {MaxTime: 5}}}", [], "line 2: scenarios.a.partitions.plane"),
        ("scenarios:\n  today: {demand: 2}", [], "stands for the site without a change"),
        ("scenarios: [{demand: 2}]", [], "each scenario needs a 'name'"),
        ("scenarios: {}", [], "there are none"),
        ("more: {demand: 2}", [], "under the key 'scenarios'"),
        ("version: 2\nscenarios: {a: }", [], "reads version 1, not 2"),
        ("scenarios: {a: }\nspace: {order: [sjf]}", [], "space: it does not go with 'scenarios'"),
        ("scenarios: {a: }", ["--set=ordr=sjf"], "Error: --set has no key 'ordr'"),
        ("scenarios: {a: }", ["--policy=mine.py"], "with --plugin"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(schedlab, site, tmp_path, text, options, message):
    (tmp_path / "s.yaml").write_text(text)
    assert message in schedlab("whatif", "site", "s.yaml", *options, status=2).err
    assert not (tmp_path / "runs").exists()


def test_the_scenarios_of_the_guide_are_valid_on_the_example_site(schedlab, tmp_path):
    root = Path(__file__).parents[2]
    (text,) = re.findall(r"```text\n(.*?)```", (root / "docs/guide/what-if.md").read_text(), re.S)
    (tmp_path / "s.yaml").write_text(text)
    assert "today and 4 scenarios" in schedlab("whatif", root / "conf/example-site", "s.yaml", "--dry-run").out


def test_the_arguments_in_another_order_get_a_hint(schedlab, site, tmp_path):
    file = write(tmp_path / "s.yaml", LARGER)
    assert "give the site first" in schedlab("whatif", file, site, status=2).err
    assert "give a file of scenarios" in schedlab("whatif", site, status=2).err


def test_a_scenario_that_fails_leaves_the_others_their_answer(schedlab, tmp_path, no_pages):
    (tmp_path / "mine.py").write_text(
        "from policies import order\n@order(compiled=False)\ndef broken(job):\n    return 1 / (job.wait < 1)"
    )
    file = write(tmp_path / "s.yaml", {"larger": {"add_nodes": 9}, "bad": {"set": {"order": "broken"}}}, copies=1)
    output = schedlab("whatif", "generated", file, HERE, "--plugin=mine.py", "--set=end=9d", "--json", status=1)
    larger, bad = json.loads(output.out)["scenarios"]
    assert (larger["error"], bad["verdict"]) == (None, "failed")
    assert "the scenario 'bad' failed" in output.err


def test_on_ray_after_a_kill_the_tables_are_the_same_and_mlflow_has_a_run_for_each_scenario(tmp_path):
    from mlflow import MlflowClient

    write_workload(
        with_column(generate_workload(300, 32, load=0.9), "account", ["optics", "geology"] * 150),
        tmp_path / "log.parquet",
    )
    (tmp_path / "witness.py").write_text(WITNESS.format(folder=str(tmp_path)))
    site = {"log": "log.parquet", "plugins": "witness.py", "set": {"estimate": "witness"}}
    scenarios = {"larger": {"add_nodes": 8}, "busier": {"demand": 1.1, "set": {"machine.accounts.optics.shares": 2}}}
    file = write(tmp_path / "s.yaml", scenarios, site=site, copies=8, tracking={"enabled": True})
    expected = results(run_here(file, tmp_path / "here").path)
    (tmp_path / "slow").touch()
    command = [*SCHEDLAB, "whatif", file, "--out", out := tmp_path / "out"]
    with background(*command, "--workers=2") as driver:
        until(lambda: len(list(out.glob("tallies/*.parquet"))) >= 12, 120)
        driver.send_signal(signal.SIGKILL)
    assert not open_folder(out).manifest["finished"]
    (tmp_path / "slow").unlink()
    done = run(*command, HERE, "--json")
    assert "Resuming with" in done.stderr
    assert results(out) == expected

    client = MlflowClient(f"sqlite:///{shutil.copyfile(out / 'mlflow/mlflow.db', tmp_path / 'copy.db')}")
    found = client.search_runs([client.get_experiment_by_name("schedlab").experiment_id])
    runs, larger = {own.info.run_name: own.data for own in found}, json.loads(done.stdout)["scenarios"][0]
    assert runs.keys() == {"s on log.parquet", "today", *scenarios}
    assert runs["larger"].metrics["mean_submission_wait"] == larger["mean_submission_wait"]["value"]
    assert runs["larger"].tags["verdict"] == larger["verdict"]
    assert list(out.glob("mlflow/**/artifacts/scenario-*-larger.csv"))
    assert [path for path in out.glob("mlflow/**/*") if path.is_file() and b"optics" in path.read_bytes()] == []
