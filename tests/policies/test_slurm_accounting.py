"""Associations and QOS, from Slurm's files to the waits that Slurm's rules give."""

import math

import pytest

from sim_engine import InputError, read_machine
from sweeps.sites.machine import SiteMachine
from tests.support.machines import with_columns
from tests.support.slurm_sites import ENFORCED, SIX_NODES, job, log_of, placed, site_with, table, waits

ASSOC = "Account|User|ParentName|Share|GrpJobs|GrpTRES|MaxJobs|MaxWall"
TREE = table(
    ASSOC,
    "root|||1||||",
    "dept||root|1|||1|2-00:00:00",
    "dept|ann||1|||1|2-00:00:00",
    "lab||dept|1|4||3|2-00:00:00",
    "lab|ann||1|||3|2-00:00:00",
    "lab|bob||1|||2|05:00:00",
    "lab|cy||1||cpu=1|3|2-00:00:00",
)
QOS = table(
    "Name|Priority|Flags|GrpJobs|MaxJobsPU|MaxJobsPA|MaxWall",
    "normal|0|||||",
    "four|0|||4||03:00:00",
    "two|0|||2||01:00:00",
    "bold|0|OverPartQOS,PartitionTimeLimit||5||04:00:00",
    "pool|0||2|||",
    "wide|0||5|||",
    "team|0||||4|",
)
PARTITIONS = "".join(
    f"PartitionName={name} Nodes=ALL QOS={qos} MaxTime=90\n"
    for name, qos in (("p", "two"), ("a", "pool"), ("b", "Pool"))
)
CONF = ENFORCED + SIX_NODES + PARTITIONS


@pytest.mark.parametrize(
    ("fields", "at_once"),
    [
        ({"Account": "dept"}, 1),
        ({}, 3),  # the nearest association, though the one above is tighter
        ({"User": "bob"}, 2),
        ({"User": "cy"}, 1),
        ({"Account": "dept", "QOS": "four"}, 4),
        ({"Account": "dept", "QOS": "team"}, 4),  # MaxJobsPA stands in for MaxJobs too
        ({"Account": "dept", "QOS": "four", "Partition": "p"}, 2),
        ({"Account": "dept", "QOS": "bold", "Partition": "p"}, 5),
        ({"QOS": "bold"}, 4),  # the account's GrpJobs is another limit than MaxJobsPU
    ],
)
def test_the_first_level_that_sets_a_limit_decides(tmp_path, fields, at_once):
    assert waits(tmp_path, [job(**fields)] * 6, CONF, TREE, QOS).count(0) == at_once


def test_a_job_counts_towards_a_limit_that_does_not_hold_it(tmp_path):
    jobs = [job(User=user, QOS="wide") for user in ("ann", "ann", "ann", "bob", "bob")] + [job(User="cy")]
    assert waits(tmp_path, jobs, CONF, TREE, QOS) == [0, 0, 0, 0, 0, 60]


def test_a_qos_has_one_count_wherever_it_is_named(tmp_path):
    jobs = [job(Partition="a"), job(Partition="b"), job(Partition="a", QOS="pool"), job(QOS="pool"), job(Partition="b")]
    assert waits(tmp_path, jobs, CONF, QOS) == [0, 0, 60, 60, 120]


def test_a_machine_files_own_qos_leave_the_partitions_theirs(tmp_path):
    machine = SiteMachine(site_with(tmp_path, CONF, QOS), {"qos": {"two": {"max_running": 9}}}).for_log(None)
    assert {name: qos.max_running for name, qos in machine.qos.items()} == {"two": 9, "pool": 2}


def test_the_longest_time_follows_the_same_order(tmp_path):
    fields = [{}, {"User": "bob"}, {"QOS": "four"}, {"QOS": "four", "Partition": "p"}, {"Partition": "a"}]
    fields += [{"QOS": "bold", "Partition": "p", "minutes": 200}, {"Account": "other"}]
    workload, _ = placed(tmp_path, [job(**own) for own in fields], CONF, TREE, QOS)
    assert (workload.requests.max_time / 3600).tolist() == [48, 5, 3, 1, 1.5, 4, math.inf]


GPUS = ENFORCED + "NodeName=g[1-4] CPUs=8 RealMemory=64000 Gres=gpu:4\nPartitionName=plain Nodes=ALL\n"


@pytest.mark.parametrize(
    ("heading", "limit", "expected"),
    [
        ("MaxTRESPU", "gres/gpu=4", [0, 0, 60, 0, 0]),
        ("MaxTRESPA", "gres/gpu=4", [0, 0, 60, 60, 0]),
        ("GrpTRES", "cpu=100,mem=30G", [0, 0, 0, 60, 0]),
        ("GrpTRES", "mem=20480", [0, 0, 60, 60, 0]),
        ("MaxTRESPU", "node=1", [0, 0, 60, 0, 60]),  # two jobs share a node
    ],
)
def test_limits_on_any_resource(tmp_path, heading, limit, expected):
    jobs = [job(cpus=4, tres="gres/gpu=2,mem=10G", User=user) for user in ("ann", "ann", "ann", "bob")] + [job()]
    assert waits(tmp_path, jobs, GPUS, table(f"Name|Priority|{heading}", f"normal|0|{limit}")) == expected


def test_a_log_of_one_named_user_meets_a_limit_per_user(tmp_path):
    qos = table("Name|Priority|MaxTRESPU", "normal|0|gres/gpu=4")
    assert waits(tmp_path, [job(tres="gres/gpu=4")] * 2, GPUS, qos) == [0, 60]
    workload, _ = placed(tmp_path, [job(tres="gres/gpu=4"), job(tres="gres/gpu=8", NNodes=2, cpus=2)], GPUS, qos)
    assert workload.set_aside == {"larger_than_limit": 1}


def test_a_limit_on_an_unknown_resource_is_refused():
    with pytest.raises(InputError, match=r"qos.a.user_max_resources.gpu: there is no resource 'gpu'.*gpus"):
        read_machine({"qos": {"a": {"user_max_resources": {"gpu": 4}}}})


def test_the_flat_file_gives_the_same_limits(tmp_path):
    flat = table(
        "Cluster - 'one':Fairshare=1",
        "Parent - 'root'",
        "Account - 'dept':MaxJobs=1:MaxWallDurationPerJob=2880",
        "Parent - 'dept'",
        "User - 'ann'",
        "Account - 'lab':GrpJobs=4:MaxJobs=3",
        "Parent - 'lab'",
        "User - 'ann'",
        "User - 'bob':MaxWallDurationPerJob=05:00:00:MaxJobs=2",
        "User - 'cy':GrpTRES=cpu=1",
    )
    assert site_with(tmp_path, CONF, flat).machine == site_with(tmp_path, CONF, TREE).machine


def clusters(*trees, named=True):
    """Each is a name, the shares of the account `lab`, and its users."""
    rows = [
        f"{name if named else ''}|{row}"
        for name, shares, users in trees
        for row in ("root||1", "root|root|1", f"lab||{shares}", *(f"lab|{user}|1" for user in users))
    ]
    return table("Cluster|Account|User|Share", *rows)


@pytest.mark.parametrize("order", [1, -1])
def test_one_clusters_associations(tmp_path, order):
    def shares(conf, *trees, named=True, **columns):
        site = site_with(tmp_path, conf + SIX_NODES, clusters(*trees[::order], named=named))
        log = with_columns(log_of(tmp_path, [job(), job(User="bob")]), **columns)
        return (site.machine_for(log) if columns else site.machine).accounts["lab"].shares

    one, two = ("one", 90, ["ann", "bob"]), ("two", 1, ["ann", "bob"])
    assert shares("ClusterName=One\n", one, two) == 90
    assert shares("", one, two, cluster=["two"] * 2) == 1
    assert shares("", one, ("idle", 1, []), named=False) == 90
    assert shares("", one, ("two", 1, ["ann", "cy"]), named=False, cluster=[""] * 2) == 90
    for columns in ({}, {"cluster": ["one"] * 2}):
        with pytest.raises(InputError, match=r"dump0.txt holds several clusters \(2 unnamed\)"):
            shares("ClusterName=one\n", one, two, named=False, **columns)


def test_sshare_of_several_clusters(tmp_path):
    dump = "".join(
        table(f"CLUSTER: {name}", "Account|User|RawShares", f"lab||{len(name)}") for name in ("one", "other")
    )
    assert site_with(tmp_path, "ClusterName=one", dump).machine.accounts["lab"].shares == 3


def test_other_clusters_jobs_are_set_aside(tmp_path):
    log = with_columns(log_of(tmp_path, [job(), job(), job()]), cluster=["one", "two", "one"])
    assert site_with(tmp_path, "ClusterName=one").checked(log).set_aside == {"other_cluster": 1}


@pytest.mark.parametrize(
    ("conf", "account", "rows", "expected"),
    [
        ("", "", [], [0, 59, 118]),
        ("PriorityFlags=NO_FAIR_TREE\n", "", [], [0, 59, 118]),
        ("", "lab", ["lab||root|1", "lab|ann||1"], [0, 59, 118]),  # even a heavy user goes before one without
        ("", "lab", ["lab||root|1"], [0, 119, 58]),  # the dump leaves users out
        ("AccountingStorageEnforce=associations\n", "lab", [], [0, 119, 58]),  # they had one, or could not have run
    ],
)
def test_a_user_without_an_association_has_no_fair_share(tmp_path, conf, account, rows, expected):
    conf += "PriorityWeightFairshare=5000\nNodeName=n1\nPartitionName=plain Nodes=ALL"
    jobs = [job(60 * at, User=user, Account=account) for at, user in enumerate(["ann", "ann", "bob"])]
    assert waits(tmp_path, jobs, conf, table("Account|User|ParentName|Share", "root|root||1", *rows)) == expected


@pytest.mark.parametrize(
    ("conf", "dumps", "users", "doubted"),
    [
        ("PrivateData=usage,jobs\n", [], ["ann", "ann"], True),
        ("", [TREE], ["ann"], True),
        ("PrivateData=jobs\n", [TREE], ["ann", "bob"], False),
        ("PrivateData=usage\n", [], ["ann"], False),
    ],
)
def test_a_log_of_the_callers_own_jobs_is_called_out(tmp_path, conf, dumps, users, doubted):
    workload, _ = placed(tmp_path, [job(User=user) for user in users], conf + SIX_NODES, *dumps)
    assert any("only the caller's jobs" in warning for warning in workload.warnings) == doubted


@pytest.mark.parametrize("text", ["=bf_max_job_user=20", "bf_max_job_user=20,bf_max_job_user=5"])
def test_scheduler_parameters_are_found_as_slurm_finds_them(tmp_path, text):
    site = site_with(tmp_path, f"SchedulerParameters={text}")
    assert (site.settings, site.not_modelled) == ({"backfill.bf_max_job_user": 20}, ())
