"""Small machines, and crowded workloads that ask for all they have."""

import numpy as np

import policies
from policies.slurm import fair_share
from sim_engine import Simulation, read_machine, simulate
from sim_engine.core.usage import Usage
from sim_engine.workloads.arrays import with_column
from tests.support.workloads import crowded, jobs

POOLS = {"burst_buffer": 10, "license_a": 2, "pooled_memory": 64}
WHOLE = {
    "thin": {"count": 4, "cores": 2, "memory": 8},
    "fat": {"count": 2, "cores": 4, "memory": 32, "ssd": 4},
}
SHARED = {
    "cpu": {"count": 3, "cores": 4, "memory": 16, "shared": True},
    "gpu": {"count": 2, "cores": 2, "memory": 32, "gpus": 2, "shared": True},
}
SPEEDS = {
    "old": {"count": 3, "cores": 2, "speed": 0.5},
    "new": {"count": 2, "cores": 2, "speed": 2},
    "gpu": {"count": 2, "cores": 3, "gpus": 2, "shared": True},
}
LIMITS = {
    "nodes": SHARED,
    "partitions": {"a": {"qos": "shared"}, "b": {"qos": "shared"}, "c": {"qos": "low"}},
    "qos": {
        "shared": {"max_running": 3, "user_max_resources": {"gpus": 2, "memory": 24}},
        "high": {"before_partition": True, "max_running": 5, "account_max_running": 2, "max_resources": {"nodes": 3}},
        "low": {"user_max_running": 2, "account_max_in_use": 6, "user_max_resources": {"gpus": 1, "gpus:fast": 0.5}},
    },
    "accounts": {
        "root": {"user_max_running": 2},
        "top": {"max_running": 2, "user_max_running": 1, "max_resources": {"license_a": 2, "nodes": 2}},
        "x": {"parent": "top", "user_max_running": 3, "user_limits": {"1": {"user_max_running": 1}}},
        "y": {"parent": "top", "user_limits": {"2": {"max_in_use": 4}}},
    },
}
QUEUE_LIMITS = {
    "nodes": SHARED,
    "dependencies": True,
    "max_submitted": 12,
    "partitions": {"a": {"qos": "shared", "billing": {"cores": 0.75, "gpus": 2}}, "b": {"max_accruing": 2}, "c": {}},
    "qos": {
        "shared": {"user_max_submitted": 3, "max_accruing": 1, "max_resources": {"billing": 6}},
        "high": {"account_max_submitted": 3, "user_max_accruing": 1, "account_max_accruing": 2, "usage_factor": 2},
        "low": {"max_submitted": 5, "user_max_run_minutes": {"cores": 12, "memory": 60}, "usage_factor": 0.5},
    },
    "accounts": {
        "root": {"max_run_minutes": {"cores": 25}, "max_accruing": 4},
        "top": {"max_submitted": 6, "user_max_submitted": 2, "user_max_run_minutes": {"gpus": 4}},
        "x": {"parent": "top", "max_accruing": 1, "user_limits": {"1": {"max_accruing": 2, "max_submitted": 1}}},
        "y": {"parent": "top", "user_max_accruing": 1, "max_accruing": 2},
    },
}
MACHINES = {
    "pools": {"pools": POOLS},
    "whole nodes": {"nodes": WHOLE, "pools": {"burst_buffer": 10}},
    "shared nodes": {"nodes": SHARED, "pools": {"license_a": 2}},
    "speeds": {"nodes": SPEEDS},
    "partitions": {
        "nodes": SHARED,
        "partitions": {
            "a": {"nodes": ["cpu"], "max_size": 6, "max_time": 150, "user_max_running": 2, "priority": 4},
            "b": {"nodes": ["gpu"], "max_running": 3, "tier": 2},
            "all": {"min_size": 2, "priority": 2},
        },
    },
    "limits": {
        "user_max_in_use": 9,
        "qos": {"high": {"user_max_running": 1, "priority": 10}, "low": {"max_in_use": 8, "priority": 1}},
        "accounts": {"top": {"max_running": 3}, "x": {"parent": "top", "max_in_use": 10}, "y": {"parent": "top"}},
    },
    "dependencies": {"dependencies": True, "pools": {"burst_buffer": 10}},
    "windows": {
        "maintenance": [
            {"start": 200, "duration": 50, "every": 600},
            {"start": 100, "duration": 300, "size": 5},
            {"start": 430, "duration": 70, "announced": False},
        ],
        "reservations": {"course": {"start": 50, "duration": 250, "size": 6, "users": [1]}},
    },
    "everything": {
        "nodes": SPEEDS,
        "pools": POOLS,
        "partitions": {"a": {"nodes": ["old", "new"]}, "b": {"nodes": ["gpu", "new"], "priority": 3}, "all": {}},
        "user_max_running": 3,
        "dependencies": True,
        "maintenance": [
            {"start": 90, "duration": 200, "nodes": {"gpu": 1, "old": 1}},
            {"start": 150, "duration": 100, "nodes": {"gpu": 1}, "announced": False},
            {"start": 700, "duration": 30},
        ],
        "reservations": {"course": {"start": 20, "duration": 300, "every": 900, "nodes": {"new": 1}, "users": [2]}},
    },
}
SITES = {  # with the rules of a Slurm site; few tests take them
    "limits by precedence": LIMITS | {"limit_rule": "first"},
    "users without an association": {
        "accounts": {"x": {"users": {"0": 2, "1": 1}}, "y": {}},
        "only_listed_users": True,
    },
    "types of GPU": {
        "nodes": {
            "fast": {"count": 2, "cores": 3, "gpus": 2, "gpu_types": {"fast": 2}, "shared": True},
            "mixed": {"count": 2, "cores": 3, "gpus": 3, "gpu_types": {"slow": 1, "tiny": 2}, "shared": True},
            "whole": {"count": 2, "cores": 2, "gpus": 1, "gpu_types": {"slow": 1}},
        }
    },
    "named nodes": {
        "nodes": {
            "cpu": SHARED["cpu"] | {"hosts": ["c1", "c2", "c3"]},
            "gpu": SHARED["gpu"] | {"hosts": ["g1", "g2"]},
            "thin": WHOLE["thin"] | {"count": 2, "hosts": ["t1", "t2"]},
            "fat": WHOLE["fat"] | {"count": 1},
        },
        "maintenance": [
            {"start": 150, "duration": 100, "hosts": ["c3", "g1"], "announced": False},
            {"start": 60, "duration": 200, "hosts": ["t1"], "nodes": {"cpu": 1}},
        ],
        "reservations": {
            "course": {"start": 20, "duration": 350, "every": 900, "hosts": ["c3", "g2"], "users": [1, 2]},
            "test": {"start": 40, "duration": 400, "nodes": {"thin": 1, "fat": 1}, "users": [0]},
        },
    },
    "several partitions": {
        "nodes": SHARED | {"thin": WHOLE["thin"] | {"count": 2}},
        "partitions": {
            "a": {"nodes": ["cpu"], "user_max_running": 2, "max_time": 150},
            "b": {"nodes": ["gpu", "cpu"], "tier": 2, "qos": "low", "max_size": 4},
            "c": {"nodes": ["thin", "gpu"], "priority": 3},
        },
        "qos": {"low": {"max_running": 2, "max_in_use": 3}},
    },
}


def with_columns(workload, **columns):
    """With these columns added, or in place of those of the same names."""
    for name, values in columns.items():
        workload = with_column(workload, name, list(values) if isinstance(values, tuple) else values)
    return workload


def demanding(seed, count=30, span=None):
    workload, random = crowded(seed, count, machine_size=16, span=span), np.random.default_rng(seed + 1)
    ids = workload.jobs["job_id"].to_pylist()

    def draw(*choices):
        return random.choice(choices, count).tolist()

    return with_columns(
        workload,
        nodes=np.minimum(draw(-1, -1, -1, 1, 2), workload.size),
        memory=draw(0, 0, 2, 8, 12, 24),
        gpus=draw(0, 0, 0, 0, 0.5, 1, 2),
        ssd=draw(0, 0, 0, 0, 0, 4),
        burst_buffer=draw(0, 0, 3, 6, 10),
        license_a=draw(0, 0, 1, 2),
        pooled_memory=draw(0, 16, 40),
        partition=draw("", "", "a", "b"),
        qos=draw("", "high", "low"),
        account=draw("x", "y", "z"),
        reservation=draw("", "", "", "", "course"),
        depends_on=[" ".join(map(str, random.choice(ids[:row] or [999], draw(0, 0, 1, 2)[0]))) for row in range(count)],
        think_time=draw(0, 0, 20),
        job_class=draw("on-demand", "capability", "capacity", "capacity", "gpu", ""),
        gpu_type=draw("", "", "fast", "slow"),
    )


def submitted(seed, count):
    """With arrays, and with jobs that list several partitions."""
    workload, random = demanding(seed, count), np.random.default_rng(seed + 2)
    lists = random.choice(["", "a,b", "b,a", "c,b,a", "a,c"], count).tolist()
    return with_columns(workload, array=random.choice([-1, 1, 1, 2], count), partitions=lists)


def queued(seed, count, span=None):
    """With throttled arrays, jobs that wait for whole arrays, and cancellations."""
    workload, random = demanding(seed, count, span), np.random.default_rng(seed + 3)
    array = np.where(random.random(count) < 0.6, 1000 + np.arange(count) // 6, -1)
    earlier = np.where(random.random(count) < 0.25, 999 + np.arange(count) // 6, 1999)
    return with_columns(
        workload,
        array=array,
        array_throttle=np.where(array < 0, 0, array % 3),
        depends_on=[f"{ids} {own}" for ids, own in zip(workload.jobs["depends_on"].to_pylist(), earlier, strict=True)],
        cancelled_after=random.choice([-1.0] * 12 + [0, 10, 35, 100, 300], count),
        partitions=random.choice(["", "a,b", "c,b,a"], count).tolist(),
    )


def with_record(workload, replayed, policy):
    """With the waits that the same jobs have in a replay. A job that is cancelled before it starts has none."""
    state = Simulation(replayed, policy).run().state
    return with_columns(workload, recorded_wait=np.where(state.start < state.end, state.start - workload.submit, -1))


def on(workload, machine):
    """The workload there, and the machine with the origin that its windows then have."""
    machine = {"origin": float(workload.submit[0])} | machine
    return workload.on(read_machine(machine)), machine


def attempt_starts(workload, name="easy", settings=None, **options):
    attempts = simulate(workload, policies.make(name, settings), **options).attempts
    starts = {job: [] for job in workload.jobs["job_id"].to_pylist()}
    for job, start in zip(attempts["job_id"].to_pylist(), attempts["start"].to_pylist(), strict=True):
        starts[job].append(start)
    return list(starts.values())


def factors_of(accounts, usage, fair_tree=True):
    """The engine's fair-share factors, by user name, for a tree and each user's usage."""
    first = next(user for account in accounts.values() for user in account.get("users", ()))
    workload = with_columns(jobs(1, (0, 1, 1)), user_name=[first]).on(read_machine({"accounts": accounts}))
    associations = fair_share.associations_of(workload)
    tree = fair_share.new_share_tree(associations)
    used = Usage.zeros(0, amount=[usage.get(user, 0) for _, user in associations.names])
    fair_share.fair_tree(tree, used) if fair_tree else fair_share.classic(tree, used, 1.0)
    return {user: factor for (_, user), factor in zip(associations.names, tree.factor.tolist(), strict=True) if user}
