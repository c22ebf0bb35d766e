"""Arrays, GPUs, partitions and reservations, from Slurm's files to the waits that Slurm's rules give."""

import pytest

import policies
from sim_engine import simulate
from sweeps.sites.machine import SiteMachine
from tests.support.slurm_sites import SIX_NODES, job, log_of, placed, site_with, waits

GPUS = "NodeName=f1 CPUs=8 Gres=gpu:Fast:1\nNodeName=s[1-3] CPUs=8 Gres=gpu:slow:1\nPartitionName=plain Nodes=ALL\n"
TRACKED = "AccountingStorageTRES=gres/gpu,gres/gpu:fast,gres/gpu:slow\n"


def test_a_long_array_leaves_a_cycle_to_the_jobs_behind_it(tmp_path):
    tasks = [job(10, 120, 2, NNodes=2, JobID=f"2_{task}") for task in range(60)]
    jobs = [job(0, 60, 5, NNodes=5), *tasks, job(20, 5, JobID=3)]
    assert waits(tmp_path, jobs, SIX_NODES + "SchedulerParameters=bf_max_job_test=50")[-1] == 0
    assert (
        waits(
            tmp_path, jobs, SIX_NODES + "SchedulerParameters=bf_max_job_test=50,bf_max_job_array_resv=50,bf_window=9000"
        )[-1]
        > 60
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tres": "gres/gpu:fast=1,gres/gpu=1"}, [0, 60, 120, 180, 240]),
        ({"tres": "gres/gpu:slow=1"}, [0, 0, 0, 60, 60]),
        ({"tres": "gres/gpu=1", "AllocTRES": "cpu=1,gres/gpu:fast=1,gres/gpu=1"}, [0, 0, 0, 0, 60]),
        ({"tres": "gres/gpu:retired=1"}, [0, 0, 0, 0, 60]),
        ({"SubmitLine": "sbatch --gres=gpu:fast:1 job.sh"}, [0, 60, 120, 180, 240]),
    ],
)
def test_a_typed_request_needs_that_type(tmp_path, fields, expected):
    assert waits(tmp_path, [job(**fields)] * 5, TRACKED + GPUS) == expected


def test_types_on_one_node_are_counted_apart(tmp_path):
    jobs = [job(tres=f"gres/gpu{kind}=1") for kind in (":big", ":slice", ":big", "", "")]
    conf = "NodeName=g1 CPUs=8 Gres=gpu:big:1,gpu:slice:2"
    assert waits(tmp_path, jobs, conf) == [0, 0, 60, 60, 60]  # the third job's reservation holds the whole node
    assert waits(tmp_path, [jobs[at] for at in (0, 1, 3, 4, 2)], conf) == [0, 0, 0, 60, 60]


@pytest.mark.parametrize(
    ("conf", "fields", "doubt"),
    [
        ("", {}, "the log hides GPUs"),
        ("", {"SubmitLine": "sbatch -G1 job.sh"}, "the log may hide GPUs"),
        ("AccountingStorageTRES=gres/gpu\n", {"tres": "gres/gpu=1"}, "the log hides the types of GPUs"),
        (TRACKED, {}, "the nodes have GPUs, but no job of the log shows any"),
        (TRACKED, {"tres": "gres/gpu=1"}, None),
    ],
)
def test_a_log_that_hides_gpus_is_called_out(tmp_path, conf, fields, doubt):
    log = log_of(tmp_path, [job(**fields)])
    warnings = site_with(tmp_path, conf + GPUS).checked(log).warnings[len(log.warnings) :]
    assert [warning[: len(doubt or "")] for warning in warnings] == ([doubt] if doubt else [])


TWO = "NodeName=n[1-2]\nPartitionName=a Nodes=n1 PriorityTier=2 MaxTime=90\nPartitionName=b Nodes=n2\n"


@pytest.mark.parametrize(
    "fields", [{"Partition": "a,b"}, *({"Partition": ran, "SubmitLine": "sbatch -p b,a job.sh"} for ran in "ab")]
)
def test_a_job_is_tried_in_each_of_its_partitions(tmp_path, fields):
    assert waits(tmp_path, [job(**fields)] * 3, TWO) == [0, 0, 60]
    assert waits(tmp_path, [job(minutes=100, **fields)] * 2, TWO) == [0, 100]  # too long for `a`
    # Its higher tier in `a` does not put it before an earlier job in `b`.
    jobs = [job(minutes=90, Partition="a"), job(minutes=20, Partition="b"), job(Partition="b"), job(**fields)]
    assert waits(tmp_path, jobs, TWO) == [0, 0, 20, 80]


def test_other_policies_keep_a_job_in_one_partition(tmp_path):
    workload, _ = placed(tmp_path, [job(Partition="b,a")] * 2, TWO)
    assert simulate(workload, policies.make("easy")).jobs["wait"].to_pylist() == [0, 3600]


@pytest.mark.parametrize("key", ["maintenance:\n  - ", "reservations:\n  debug: "])
@pytest.mark.parametrize("which", ["nodes: {f1: 1}", "hosts: f1"])
def test_a_machine_file_takes_slurms_shared_nodes_by_name(tmp_path, key, which):
    (tmp_path / "own.yaml").write_text(f"{key}{{start: 1h, duration: 8h, {which}}}")
    site = SiteMachine.of(site_with(tmp_path, TRACKED + GPUS), tmp_path / "own.yaml", {})
    jobs = [job(0, tres="gres/gpu:fast=1"), job(7200, tres="gres/gpu:fast=1"), job(7200)]
    result = simulate(site.place(log_of(tmp_path, jobs)), policies.make("slurm"))
    assert result.jobs["wait"].to_pylist() == [0, 7 * 3600, 0]


@pytest.mark.parametrize(("nice", "expected"), [(4166, [0, 59, 69]), (4168, [0, 119, 59])])
def test_size_relative_to_time_counts_cores_on_shared_nodes(tmp_path, nice, expected):
    """One core for ten minutes has the priority 5,000, and a whole node for an hour has 833."""
    conf = "PriorityWeightJobSize=100000\nPriorityFlags=SMALL_RELATIVE_TO_TIME\nNodeName=n[1-2] CPUs=64\n"
    conf += "PartitionName=plain Nodes=ALL"
    jobs = [job(0, 600, 64), job(0, 60, 64), job(60, 10, SubmitLine=f"sbatch --nice={nice}"), job(60, 60, 64)]
    assert waits(tmp_path, jobs, conf)[1:] == expected
