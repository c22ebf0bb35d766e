"""The rules of a Slurm site against their slow models: named nodes, backfill limits, billing and preemption."""

import os
from dataclasses import replace

import numpy as np
import pytest

import policies
from tests.support.machines import MACHINES, attempt_starts, on, submitted, with_columns
from tests.support.slow_machine import SlowMachine
from tests.support.slow_slurm import model_of

SEEDS = range(int(os.environ.get("SCHEDLAB_TEST_LONG", "0")) * 20 or 2)

NODES = {
    "old": {"count": 3, "cores": 4, "memory": 16, "shared": True, "features": ["intel", "ib"]},
    "new": {"count": 2, "cores": 6, "memory": 24, "shared": True, "features": ["amd", "ib"], "gres": {"nvme": 2}},
    "gpu": {"count": 2, "cores": 2, "memory": 32, "gpus": 2, "shared": True, "features": ["amd"], "weight": 9},
    "far": {"count": 1, "cores": 4, "memory": 16, "features": ["intel"], "weight": 0},
}
PARTITIONS = {
    "a": {"nodes": ["old", "new"], "billing": {"cores": 1, "memory": 2**28, "license_a": 3}},
    "b": {"nodes": ["new", "gpu", "far"], "tier": 2, "billing": {"cores": 0.5, "gpus": 8}, "least_loaded": True},
    "c": {"exclusive": True},
}
CAMPUS = {
    "nodes": NODES,
    "partitions": PARTITIONS,
    "pools": {"license_a": 2, "burst_buffer": 12},
    "qos": {"high": {"usage_factor": 2, "user_max_running": 2}, "low": {"no_reserve": True, "max_in_use": 9}},
    "accounts": {"x": {"users": {"0": 1, "1": 1}, "usage": {"0": 700, "1": 90}}},
    "resource_priority": {"gres_nvme": 800, "license_a": 300},
}
SITE_MACHINES = {
    "campus": CAMPUS,
    "one partition": {"nodes": NODES},
    "largest term": CAMPUS | {"billing_rule": "max"},
    "periods": {
        "nodes": NODES,
        "maintenance": [
            {"start": 100, "duration": 150, "nodes": {"old": 2}, "announced": False},
            {"start": 300, "duration": 40, "every": 900},
        ],
        "reservations": {"course": {"start": 60, "duration": 200, "nodes": {"new": 1, "old": 1}, "users": [1]}},
    },
}
WEIGHTS = {"order.age": 900, "order.max_age": 500, "order.calc_period": 50, "backfill.bf_resolution": 10}
SETTINGS = [
    WEIGHTS | {"order.fairshare": 10_000, "order.half_life": 300, "order.cpus": 500, "order.gpus": 1500},
    WEIGHTS | {"order.memory": 400, "order.nodes": 700, "backfill.bf_licenses": True, "place": "best-fit"},
    {"backfill.bf_max_job_part": 3, "backfill.bf_max_job_user_part": 2, "backfill.partition_job_depth": 2},
    {"backfill.bf_max_job_assoc": 1, "backfill.bf_max_job_user": 2, "backfill.bf_max_job_start": 1},
    {"backfill.bf_job_part_count_reserve": 1, "backfill.bf_one_resv_per_job": True, "backfill.assoc_limit_stop": True},
    {"order.size": 1000, "backfill.bf_min_prio_reserve": 150, "backfill.bf_min_age_reserve": 70},
    {"backfill.test_time": 1, "backfill.bf_yield_sleep": 30, "backfill.bf_max_time": 96},
]


def varied(seed, count=24):
    """With constraints, another generic resource, exclusive jobs, and tasks that may be spread unevenly."""
    workload, random = submitted(seed, count), np.random.default_rng(seed + 5)
    return with_columns(
        workload,
        constraint=random.choice(["", "", "", "ib", "intel|amd", "amd&ib", "(intel&ib)|amd"], count).tolist(),
        gres_nvme=random.choice([0, 0, 0, 0, 0, 1, 2], count),
        exclusive=random.random(count) < 0.1,
        task_cores=random.choice([0, 0, 1, 2], count),
        any_nodes=random.random(count) < 0.3,
    )


def compare(keys, settings, seed):
    workload, machine = on(varied(seed), keys)
    slow = model_of(workload, machine, policies.make("slurm", settings).settings)
    starts = attempt_starts(workload, "slurm", settings)
    assert starts == slow.run(slow.select), f"seed {seed}"
    return starts


@pytest.mark.parametrize("number", range(len(SETTINGS)))
@pytest.mark.parametrize("machine", SITE_MACHINES)
@pytest.mark.slow
def test_named_nodes_and_backfill_limits(machine, number):
    for seed in SEEDS:
        compare(SITE_MACHINES[machine], SETTINGS[number], 100 * number + seed)


QOS = {"high": {"preempts": ["low"], "priority": 5}, "low": {}}
PREEMPTION = {
    "requeue by QOS": {"qos": QOS, "preemption": {"by": "qos"}},
    "cancel with grace": {"qos": QOS | {"low": {"grace": 25, "preempt_mode": "cancel"}}, "preemption": {"by": "qos"}},
    "suspend the youngest": {"qos": QOS, "preemption": {"by": "qos", "mode": "suspend", "youngest_first": True}},
    "exempt at first": {"qos": QOS | {"low": {"exempt": 17}}, "preemption": {"by": "qos"}},
    "by partition": {
        "partitions": {"a": {}, "b": {"tier": 3}, "c": {"tier": 2, "preempt_mode": "never"}},
        "preemption": {"by": "partition"},
    },
}


@pytest.mark.parametrize("rules", PREEMPTION)
@pytest.mark.parametrize("hardware", [{"nodes": NODES, "pools": {"burst_buffer": 12}}, MACHINES["whole nodes"], {}])
@pytest.mark.slow
def test_preemption(hardware, rules):
    preempted = 0
    for seed in SEEDS:
        keys = hardware | PREEMPTION[rules]
        starts = compare(keys, WEIGHTS | {"order.fairshare": 2000 * (seed % 2), "order.half_life": 300}, seed)
        without = attempt_starts(on(varied(seed), keys | {"preemption": {}})[0], "slurm", WEIGHTS)
        preempted += starts != without
    assert preempted


@pytest.mark.parametrize("machine", ["campus", "one partition"])
def test_other_policies_obey_constraints_and_generic_resources(machine):
    for seed in SEEDS:
        workload, keys = on(varied(seed, 30), SITE_MACHINES[machine])
        slow = SlowMachine(workload, keys)
        assert attempt_starts(workload) == slow.run(slow.easy), f"seed {seed}"


def test_nodes_in_several_words_of_a_set():
    """Sets of nodes hold 63 to a word, so runs, searches and choices cross the borders between words here."""
    nodes = {"a": {"count": 61, "cores": 2, "shared": True}, "b": {"count": 66, "cores": 2, "shared": True}}
    for seed in SEEDS:
        base, random = submitted(seed, 12), np.random.default_rng(seed)
        size = random.choice([1, 3, 20, 70, 126, 127, 200], len(base))
        workload = with_columns(replace(base, machine_size=254), size=size, nodes=[-1] * len(base))
        workload, machine = on(workload, {"nodes": nodes})
        slow = model_of(workload, machine, policies.make("slurm").settings)
        assert attempt_starts(workload, "slurm") == slow.run(slow.select), f"seed {seed}"
