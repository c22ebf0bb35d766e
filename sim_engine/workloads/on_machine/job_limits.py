"""Limits on single jobs, such as Slurm's MaxTRESPerJob. They decide which jobs a site accepts, and delay none.

Every job of a log was accepted, so no plain replay applies them. A what-if that lowers one does.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.machine.limits import JOB_LIMITS, RunningLimits, UsageLimits
from sim_engine.machine.machine import Machine
from sim_engine.native import Floats
from sim_engine.workloads.on_machine.amounts import billing_of, demand_for
from sim_engine.workloads.on_machine.limit_levels import job_groups, levels
from sim_engine.workloads.on_machine.requests import ResourceRequests

JobLimit = tuple[str, str]  # a key of the machine, and the resource that it counts

_TIME, _NODES = ("max_time", ""), ("max_nodes", "nodes")


def _stated(section: RunningLimits) -> Iterator[tuple[JobLimit, float]]:
    if isinstance(section, UsageLimits):
        yield from (((key, name), most) for key in JOB_LIMITS for name, most in getattr(section, key).items())
        yield from [(_TIME, section.max_time)] if section.max_time else ()


def has_job_limits(machine: Machine) -> bool:
    users = (own for account in machine.accounts.values() for own in account.user_limits.values())
    sections = (*machine.qos.values(), *machine.accounts.values(), *users)
    return any(own.max_nodes for own in machine.partitions.values()) or any(any(_stated(own)) for own in sections)


def job_bounds(requests: ResourceRequests[Any]) -> dict[JobLimit, Floats]:
    """For each limit that the machine sets, the most that each job may ask for in its partition."""
    machine, partition = requests.machine, requests.partition
    if not has_job_limits(machine):
        return {}
    group, first, sample = job_groups(requests.workload, partition)
    bounds: dict[JobLimit, Floats] = {}
    for level in levels(sample, partition[first]):
        stated = [dict(_stated(section)) for section in level.sections]
        for limit in dict.fromkeys(limit for own in stated for limit in own):
            most = bounds.setdefault(limit, np.full(len(first), np.inf))
            for own in np.array([*(own.get(limit, np.inf) for own in stated), np.inf])[level.places]:
                most[:] = np.minimum(most, own) if machine.limit_rule == "all" else np.where(most < np.inf, most, own)
    bounds = {limit: most[group] for limit, most in bounds.items()}
    nodes = np.array([*(own.max_nodes or np.inf for own in machine.partitions.values()), np.inf])
    if np.isfinite(nodes).any():
        is_lifted = np.array([*(qos.lifts_max_nodes for qos in machine.qos.values()), False])[requests.qos]
        bounds[_NODES] = np.where(is_lifted, np.inf, nodes[partition])
    return bounds


def asked_of(requests: ResourceRequests[Any], limit: JobLimit, time: Floats) -> Floats:
    """What each job asks for of that which the limit counts, if it asks for so much `time`."""
    if limit == _TIME:
        return time
    (key, resource), nodes = limit, np.maximum(requests.shapes.nodes, 1)
    if not requests.machine.nodes:  # each processor is a node, unless the log says how many nodes a job had
        stated = requests.workload.amounts("nodes").astype(np.int64)
        nodes = np.where(stated > 0, stated, nodes)
    if resource == "billing":
        amount = np.floor(billing_of(requests.workload, requests.partition, nodes) + 1e-9)
    else:
        amount = nodes.astype(np.float64) if resource == "nodes" else demand_for(requests.workload, resource)
    return (
        amount / nodes if key == "job_max_per_node" else amount * time / MINUTE if key.endswith("minutes") else amount
    )
