"""The command line and studies follow the log's rules alike, and a dotted key changes only itself."""

import json

import pyarrow.parquet as pq
import pytest

from sim_engine import InputError
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import load_plan, open_folder
from sweeps.sites.site import Site
from tests.support.studies import run_here, write_study

LOG = """submit,eligible,runtime,size,limit,user,account,partition
0,5000,100,4,10,j.doe,ml,a
10,10,20,1,,bo,bio,a
20,20,900,1,9000,bo,bio,a
6000,6000,30,1,50,j.doe,ml,b
"""
CONF = """NodeName=x[1-2] CPUs=2
NodeName=y1 CPUs=8
PartitionName=a Nodes=ALL MaxTime=60
PartitionName=b Nodes=y1
"""
SHARES = "Account|User|ParentName|Share\nroot|||1\nml||root|3\nml|j.doe||2\nml|al||7\nbio||root|5\n"
ALONE = {"periods": {"train": 1}, "policy": "easy", "space": None, "search": None, "baselines": ["sjf"]}


@pytest.fixture
def site(tmp_path):
    for name, text in {"log.csv": LOG, "slurm.conf": CONF, "shares.txt": SHARES}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_simulate_says_what_it_took_the_log_to_mean(site, schedlab):
    def replay(*changes):
        options = [part for change in changes for part in ("--set", change)]
        found = json.loads(schedlab("simulate", "log.csv", "--machine-size", 4, "--json", *options).out)
        return [found[key] for key in ("max_wait", "oracle", "overrun", "jobs_killed", "load")]

    assert replay() == [5000, False, True, 0, 1350 / 24000]
    assert replay("overrun=false") == [5000, False, False, 1, 990 / 24000]
    assert replay("unknown_limit=runtime") == [5000, True, True, 0, 1350 / 24000]


def test_a_study_and_its_folder_follow_the_same_rules(site):
    machine = {"size": 4, "partitions": {"a": {"max_time": 3600}, "b": {}}}
    run_here(write_study(site, workloads=["log.csv"], machine=machine, **ALONE), site / "out")
    (stored,) = pq.read_table(site / "out/baselines.parquet").to_pylist()
    plan = open_folder(site / "out").plan()
    again = Evaluator(plan).replay(json.loads(stored["settings"]), 0).metrics
    right = {"max_wait": 5000, "max_eligible_wait": 0, "jobs_killed": 0, "work_not_run": 900 / 1350}
    assert {name: stored[f"train_{name}"] for name in right} == pytest.approx(right)
    assert {name: again[name] for name in right} == pytest.approx(right)


def machines(site, changes):
    """As `simulate` and as a study build it."""
    single = Site(str(site / "log.csv"), {}, None, None, site / "slurm.conf", [site / "shares.txt"], None, changes)
    keys = {"workloads": ["log.csv"], "slurm_conf": "slurm.conf", "slurm_dumps": ["shares.txt"]}
    plan = load_plan(write_study(site, **keys, **ALONE), changes)
    return [item.machine.model_dump() for item in (single.place(single.read()), plan.workloads[0])]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("accounts", "ml", "shares"), 20),
        (("accounts", "ml", "users", "j.doe"), 9),
        (("partitions", "b", "max_time"), 500),
        (("partitions", "a", "max_time"), None),
        (("nodes", 0, "count"), 3),
    ],
)
def test_a_dotted_key_changes_that_key_alone(site, path, value):
    for place, right in enumerate(machines(site, {})):
        *parents, last = parts = [next(iter(right["nodes"])) if part == 0 else part for part in path]
        section = right
        for part in parents:
            section = section[part]
        assert section[last] != value
        section[last] = value
        assert machines(site, {".".join(["machine", *parts]): value})[place] == right


def test_a_machine_file_may_name_slurms_nodes(site):
    nodes = next(iter(machines(site, {})[0]["nodes"]))
    window = {"start": "1h", "duration": "1h", "nodes": {nodes: 1}}
    for machine in machines(site, {"machine.maintenance": [window]}):
        assert (machine["maintenance"][0]["nodes"], list(machine["partitions"])) == ({nodes: 1}, ["a", "b"])


def test_null_removes_one_entry_and_a_misspelt_name_is_refused(site):
    assert [list(machine["partitions"]) for machine in machines(site, {"machine.partitions.b": None})] == [["a"]] * 2
    with pytest.raises(InputError, match=r"the account 'boi'.*bio"):
        machines(site, {"machine.accounts.boi.shares": 1})
    with pytest.raises(InputError, match="no 'c' to remove"):
        machines(site, {"machine.partitions.c": None})


def test_a_long_hold_does_not_excuse_starvation(site):
    rows = ["0,90000,10,1,10", "0,0,100,1,100", "1,1,200,1,200", *(f"{50 * n},{50 * n},50,1,50" for n in range(1, 40))]
    (site / "held.csv").write_text("\n".join(["submit,eligible,runtime,size,limit", *rows]))
    keys = ALONE | {"policy": "sjf", "baselines": ["easy"], "machine": {"size": 1}}
    bound = {"metric": "max_wait", "max": 2, "relative_to": "easy"}
    run_here(write_study(site, workloads=["held.csv"], constraints=[bound], **keys), site / "out")
    (trial,) = pq.read_table(site / "out/trials.parquet").to_pylist()
    assert (trial["train_max_wait"], trial["train_max_eligible_wait"], trial["feasible"]) == (90000, 2049, False)
