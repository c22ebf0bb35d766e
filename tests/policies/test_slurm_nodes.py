"""Nodes, partitions and weights, from slurm.conf and gres.conf to the keys of a machine."""

import gzip
import re

import numpy as np
import pytest

import policies
from sim_engine import InputError, read_machine
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.machine import MAX_NODE_TYPES
from tests.support.controller import controller
from tests.support.machines import with_columns
from tests.support.slurm_sites import site_with
from tests.support.workloads import jobs

MB = 2**20


def asking_for(*constraints):
    return with_columns(jobs(1, *[(0, 1, 1)] * len(constraints)), constraint=constraints)


def by_host(machine):
    return {host: kind for kind in machine.nodes.values() for host in expand_hosts(kind.hosts)}


def test_types_are_split_by_features_and_weight_and_sorted_by_weight(tmp_path):
    conf = "NodeName=DEFAULT Features=old\nNodeName=z1 Weight=5\nNodeName=y1 Feature=a,b\nNodeName=x1\n"
    nodes = site_with(tmp_path, conf + "NodeName=y2 Features=b,a\nNodeName=w1 Weight=0").machine.nodes
    assert [(kind.hosts, kind.weight, kind.features) for kind in nodes.values()] == [
        ("w1", 0, ("old",)),
        ("x1", 1, ("old",)),
        ("y[1-2]", 1, ("a", "b")),
        ("z1", 5, ("old",)),
    ]


@pytest.mark.slow
def test_nodes_are_in_the_order_of_slurmctld(tmp_path):
    names = "n10,n9,n09,n010,n1a,n1,n-2,N3,a10b2,a2b10,a2b9,n"
    with controller() as slurmctld:
        lines = "".join(
            f"NodeName={name} NodeAddr=127.0.0.1 Port={7000 + at}\n" for at, name in enumerate(names.split(","))
        )
        site = site_with(tmp_path, slurmctld.plumbing + lines + "PartitionName=p Nodes=ALL\n")
        shown, log = slurmctld.load(tmp_path / "slurm.conf", "nodes")
    assert expand_hosts(site.machine.nodes["n10"].hosts) == re.findall(r"^NodeName=(\S+)", shown, re.M), log


@pytest.mark.parametrize(
    ("gres", "expected", "noted"),
    [
        ("nvme:2,FPGA", {"nvme": 2, "fpga": 1}, 0),
        ("tmp:100G,bw:2kb", {"tmp": 100 * 2**30, "bw": 2000}, 0),
        ("nic:fast:2,nic:slow:1", {"nic": 3}, 1),
        ("bandwidth:lustre:no_consume:4G,gpu:no_consume:1", {}, 2),
        ("shard:8(S:0-1)", {"shard": 8}, 1),
    ],
)
def test_other_generic_resources(tmp_path, gres, expected, noted):
    site = site_with(tmp_path, f"NodeName=n1 Gres={gres}")
    assert (site.machine.nodes["n1"].gres, site.machine.nodes["n1"].gpus, len(site.not_modelled)) == (
        expected,
        0,
        noted,
    )


@pytest.mark.parametrize(
    ("keys", "cores"),
    [("CoreSpecCount=1", 14), ("CPUs=8 CoreSpecCount=1", 7), ("CpuSpecList=0-2,15", 10), ("CpuSpecList=x", 16)],
)
def test_specialised_cores_run_no_jobs(tmp_path, keys, cores):
    site = site_with(tmp_path, f"NodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 {keys}")
    assert site.machine.nodes["n1"].cores == cores


GPU_NODES = "NodeName=g[1-3] Gres=gpu:4\nNodeName=t1 Gres=gpu:t4:1\n"
GRES = """\
AutoDetect=off
NodeName=g1,t1 Name=gpu Type=A100 File=/dev/nvidia[0-7]
NodeName=g2 Name=gpu Type=v100 File=/dev/nvidia0,/dev/nvidia1
NodeName=g2 Name=gpu Type=p100 Count=1
Name=gpu Type=k80 File=/dev/nvidia[0-3]
"""


def test_gres_conf_gives_the_types_that_slurm_conf_leaves_out(tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "gres.conf.gz").write_bytes(gzip.compress(GRES.encode()))
    assert not any(
        kind.gpu_types for name, kind in site_with(tmp_path, GPU_NODES).machine.nodes.items() if name != "t1"
    )
    sites = [
        policies.read_slurm(tmp_path / "slurm.conf", **own)
        for own in ({"gres": other / "gres.conf.gz"}, {"also_in": other})
    ]
    (tmp_path / "gres.conf").write_text(GRES)
    for site in (*sites, site_with(tmp_path, GPU_NODES)):
        assert {name: kind.gpu_types for name, kind in site.machine.nodes.items()} == {
            "g1": {"a100": 4},
            "g2": {"p100": 1, "v100": 2},
            "g3": {"k80": 4},
            "t1": {"t4": 1},
        }


def test_a_bad_gres_conf_is_refused_only_if_it_was_named(tmp_path):
    (tmp_path / "gres.conf").write_text("some words")
    assert site_with(tmp_path, GPU_NODES).not_modelled == ("gres.conf, which cannot be read",)
    with pytest.raises(InputError, match=r"gres.conf, line 1: 'some words' is not KEY=VALUE"):
        policies.read_slurm(tmp_path / "slurm.conf", gres=tmp_path / "gres.conf")


def test_a_compressed_file_is_refused_past_the_limit(tmp_path):
    (tmp_path / "slurm.conf").write_bytes(gzip.compress(b"#" * (17 * MB), 1))
    with pytest.raises(InputError, match="exceeds 16 MiB"):
        policies.read_slurm(tmp_path / "slurm.conf")


@pytest.mark.parametrize("seed", range(8))
def test_too_many_kinds_lose_only_what_the_log_needs_least(tmp_path, seed):
    random = np.random.default_rng(seed)
    nodes = {
        f"n{at}": (
            int(random.choice([8, 16])),
            int(random.integers(1, [3, 200][seed % 2])),
            {f"rack{at % 70}", f"cpu{at % 3}"},
        )
        for at in range(200)
    }
    lines = [
        f"NodeName={name} CPUs={own[0]} Weight={own[1]} Features={','.join(own[2])}" for name, own in nodes.items()
    ]
    site = site_with(tmp_path, "\n".join(lines))
    machine = site.machine_for(asking_for("cpu1", "[cpu2*2&rack5*1]", "cpu1|gone"))
    assert len(machine.nodes) <= MAX_NODE_TYPES
    kinds, wanted = by_host(machine), {"cpu1", "cpu2", "rack5"}
    for name, (cores, weight, features) in nodes.items():
        assert (kinds[name].cores, wanted.intersection(kinds[name].features)) == (cores, wanted & features)
        assert kinds[name].weight <= weight if seed % 2 else kinds[name].weight == weight
    weights = [kind.weight for kind in machine.nodes.values()]
    assert weights == sorted(weights)
    alike = [name for name in kinds if nodes[name][0] == 8 and not wanted & nodes[name][2]]
    assert [nodes[name][1] for name in alike] == sorted(nodes[name][1] for name in alike)
    assert any("weights of nodes" in text for text in site.not_modelled) == bool(seed % 2)


def test_the_rarest_features_give_way_and_no_job_loses_its_nodes(tmp_path):
    site = site_with(tmp_path, "".join(f"NodeName=n{at} Features=f{at}\n" for at in range(70)))
    log = asking_for(*(f"f{at}" for at in range(70)), "f69")
    kinds = by_host(site.machine_for(log))
    assert kinds["n69"].features == ("f69",)
    assert all(f"f{at}" in kinds[f"n{at}"].features for at in range(70))
    assert [item.jobs for item in site.omissions(log)] == [70 - (MAX_NODE_TYPES - 1)]


def test_only_the_basic_hardware_can_be_of_too_many_kinds(tmp_path):
    site = site_with(tmp_path, "".join(f"NodeName=n{at} Gres=tmp:{at + 1}G\n" for at in range(70)))
    assert (site.machine.nodes["n0"].count, len(site.not_modelled)) == (70, 1)
    with pytest.raises(InputError, match="70 kinds, and at most 62"):
        site_with(tmp_path, "".join(f"NodeName=n{at} CPUs={at + 1}\n" for at in range(70)))


@pytest.mark.parametrize(
    ("weights", "billing"),
    [
        ("CPU=1.5,Mem=0.25G,GRES/gpu=8", {"cores": 1.5, "memory": 0.25, "gpus": 8}),
        ("mem=.25,Node=2", {"memory": 256, "nodes": 2}),
        ("Mem=2T,CPU=2K,BB/lua=1G", {"memory": 2 / 1024, "cores": 2 / 1024, "burst_buffer": 1}),
        ("gres/gpu:A100=2,gres/NVMe=1,license/x=3", {"gpus:a100": 2, "gres_nvme": 1, "license_x": 3}),
        ("Energy=1", {"cores": 0}),
    ],
)
def test_billing(tmp_path, weights, billing):
    site = site_with(tmp_path, f'NodeName=n1\nPartitionName=p Nodes=n1 TRESBillingWeights="{weights}"')
    assert (site.machine.partitions["p"].billing, bool(site.not_modelled)) == (billing, "Energy" in weights)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", (10, 0, 30)),
        ("DefMemPerNode=5", (0, 5, 30)),
        ("DefMemPerCPU=1 DefMemPerNode=5", (0, 5, 30)),
        ("DefMemPerGPU=7 DefMemPerNode=UNLIMITED", (10, 0, 7)),
    ],
)
def test_default_memory(tmp_path, own, expected):
    conf = f"DefMemPerCPU=10\nDefMemPerGPU=30\nNodeName=n1\nPartitionName=p Nodes=n1 {own}"
    partition = site_with(tmp_path, conf).machine.partitions["p"]
    assert (partition.memory_per_core / MB, partition.memory_per_node / MB, partition.memory_per_gpu / MB) == expected


def test_an_exclusive_partition_on_nodes_that_another_shares(tmp_path):
    conf = "NodeName=n[1-3]\nPartitionName=a Nodes=n1 LLN=YES\nPartitionName=DEFAULT OverSubscribe=EXCLUSIVE\n"
    site = site_with(tmp_path, conf + "PartitionName=b Nodes=n[1-2]\nPartitionName=c Nodes=n3")
    flags = [(own.exclusive, own.least_loaded) for own in site.machine.partitions.values()]
    assert (flags, site.not_modelled) == ([(False, True), (True, False), (False, False)], ())


def test_the_weights_of_resources_and_the_schedulers_parameters(tmp_path):
    conf = "PriorityWeightTRES=Mem=2G,Node=3,GRES/gpu=4,gres/gpu:a100=5,License/x=0\nPriorityFlags=NO_NORMAL_ALL\n"
    parameters = "bf_yield_sleep=250000,bf_min_age_reserve=60s,bf_max_time=0,assoc_limit_stop,bf_max_job_start=10001"
    site = site_with(tmp_path, f"{conf}SchedulerParameters={parameters}")
    assert site.settings == {
        **{"order.memory": 2 / 1024, "order.nodes": 3, "order.gpus": 4},
        **{"order.raw_partition": True, "order.raw_qos": True, "order.raw_resources": True},
        **{"backfill.bf_yield_sleep": 0.25, "backfill.bf_min_age_reserve": 60, "backfill.assoc_limit_stop": True},
    }
    assert site.machine.resource_priority == {"gpus:a100": 5}
    assert site_with(tmp_path, conf + "PriorityType=priority/basic").machine.resource_priority == {}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"qos": {"high": {"preempts": ["lwo"]}, "low": {}}}, "qos.high.preempts: there is no QOS 'lwo'.*'low'"),
        ({"user_max_run_minutes": {"core": 5}}, "user_max_run_minutes.core: there is no resource.*'cores'"),
        ({"partitions": {"p": {"billing": {"gpu": 5}}}}, "billing.gpu: there is no resource.*'gpus'"),
        ({"resource_priority": {"cores": 5}}, "the policy's setting order.cpus"),
        ({"resource_priority": {"disk": 5}}, "there is no resource 'disk'"),
    ],
)
def test_a_machine_refuses_unknown_names(keys, message):
    with pytest.raises(InputError, match=message):
        read_machine(keys)


def test_a_copy_of_a_machine_finds_its_own_hosts():
    period = {"start": 0, "duration": 1, "hosts": "n2"}
    one, other = (
        read_machine({"nodes": {"a": {"count": 2, "hosts": own}}, "maintenance": [period]})
        for own in ("n1,n2", "n2,n1")
    )
    copy = one.model_copy(update={"nodes": other.nodes})
    assert (one.named_by(one.maintenance[0]), copy.named_by(one.maintenance[0])) == ({"a": [1]}, {"a": [0]})
    assert copy == other
