"""The terms of Slurm's priority that never change while a job waits, and what a job is charged for."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from policies.parameters import Duration
from policies.slurm.preemption_rules import preemption_rules
from policies.slurm.priority_keys import TIER
from sim_engine.base.documents import Number, Seconds, Whole
from sim_engine.base.units import DAY, MINUTE
from sim_engine.machine.resources import IN_BYTES
from sim_engine.native import Floats, floats
from sim_engine.workloads.on_machine.amounts import billing_of, demand_for
from sim_engine.workloads.workload import Workload

_MEGABYTE = 1 << 20

Weight = Annotated[Whole, Field(ge=0)]
RealWeight = Annotated[Number, Field(ge=0)]


class PrioritySettings(NamedTuple):
    age: Annotated[Weight, "The weight of min(1, time since the job became eligible / `max_age`)."] = 0
    size: Annotated[Weight, "The weight of the mean of the job's shares of the nodes and of the processors."] = 0
    fairshare: Annotated[Weight, "The weight of the user's [fair-share factor](../models/slurm.md#priority)."] = 0
    partition: Annotated[Weight, "The weight of the partition's priority divided by the highest one."] = 0
    qos: Annotated[Weight, "The weight of the QOS's priority divided by the highest one."] = 0
    cpus: Annotated[RealWeight, "The weight of the job's share of its partition's processors."] = 0.0
    memory: Annotated[RealWeight, "The weight of the job's share of its partition's memory."] = 0.0
    nodes: Annotated[RealWeight, "The weight of the job's share of its partition's nodes."] = 0.0
    gpus: Annotated[RealWeight, "The weight of the job's share of its partition's GPUs."] = 0.0
    raw_partition: Annotated[bool, "Do not divide a partition's priority by the highest one."] = False
    raw_qos: Annotated[bool, "Do not divide a QOS's priority by the highest one."] = False
    raw_resources: Annotated[bool, "Weigh a job's amounts of resources, and not its shares of the partition's."] = False
    max_age: Annotated[Duration, "The wait at which the age factor reaches 1."] = 7 * DAY
    favor_small: Annotated[bool, "Use 1 - the size factor."] = False
    small_relative_to_time: Annotated[bool, "The size factor is the larger share over the limit in minutes."] = False
    half_life: Annotated[Duration, "The half-life of the usage that fair share counts; 0 forgets nothing."] = 7 * DAY
    calc_period: Annotated[Seconds, "How often age and fair share are updated; 0 for at every pass."] = 5 * MINUTE
    fair_tree: Annotated[bool, "Use Fair Tree instead of the classic formula."] = True
    dampening: Annotated[Whole, Field(ge=1), "The dampening factor d of the classic formula."] = 1


def fixed_terms(workload: Workload, settings: PrioritySettings) -> Floats:
    """Per job, the sum of all terms but those of age and fair share."""
    machine, fixed = workload.machine, floats(len(workload))
    if settings.size:
        fixed += settings.size * _size_factor(workload, settings.favor_small, settings.small_relative_to_time)
    weights = {"cores": settings.cpus, "memory": settings.memory, "nodes": settings.nodes, "gpus": settings.gpus}
    for resource, weight in (weights | (machine.resource_priority if machine else {})).items():
        if weight:
            fixed += weight * _resource_factor(workload, resource, settings.raw_resources)
    if machine:
        partitions, qos = ([own.priority for own in every.values()] for every in (machine.partitions, machine.qos))
        fixed += settings.partition * _factors(partitions, settings.raw_partition)[workload.requests.partition]
        fixed += settings.qos * _factors(qos, settings.raw_qos)[workload.requests.qos]
    if "nice" in workload.column_names:
        fixed -= workload.jobs["nice"].fill_null(0).to_numpy()
    return fixed


def _factors(priorities: list[int], is_raw: bool) -> Floats:
    """Each priority divided by the highest, with a last entry for jobs that have none."""
    return np.array([*priorities, 0]) / (1 if is_raw else max([*priorities, 1]))


def _size_factor(workload: Workload, favor_small: bool, relative_to_time: bool) -> Floats:
    processors = nodes = workload.size / workload.machine_size
    if workload.machine and workload.machine.nodes:
        nodes = workload.requests.shapes.nodes / workload.requests.counts.sum()
    if relative_to_time:
        share = np.maximum(processors, nodes) / np.ceil(workload.limit / MINUTE)
    else:
        share = (processors + nodes) / 2
    return 1 - share if favor_small else share


def _resource_factor(workload: Workload, resource: str, is_raw: bool) -> Floats:
    """A job's share of what its partition has. On a machine without nodes, each processor is one."""
    machine = workload.machine
    if resource == "nodes":
        amount = (workload.requests.shapes.nodes if machine else workload.size).astype(np.float64)
    else:
        amount = demand_for(workload, resource)
    if is_raw:
        return amount / (_MEGABYTE if resource in IN_BYTES else 1)
    if not machine:
        return amount / workload.machine_size * (resource in ("cores", "nodes"))
    if resource in machine.pools:
        return amount / (machine.pools[resource] or np.inf)
    requests = workload.requests
    per_node = [1 if resource == "nodes" else own.amount_of(resource) for own in requests.types.values()]
    of_type = requests.counts * per_node
    masks, which = np.unique(requests.partition_types, return_inverse=True)
    totals = (masks[:, None] >> np.arange(len(of_type)) & 1) @ of_type
    return np.asarray(amount / np.where(totals > 0, totals, np.inf)[which])


def tiers(workload: Workload) -> Floats:
    """Per job, what ranks above its priority, as a multiple of TIER.

    A QOS goes before those that it may preempt. Then jobs that name a reservation go first, and then higher tiers.
    """
    if not (machine := workload.machine):
        return floats(len(workload))
    levels, tier = np.unique([own.tier for own in machine.partitions.values()] + [0], return_inverse=True)
    rank = tier[workload.requests.partition]
    rank += len(levels) * workload.requests.names_reservation
    if machine.preemption.by == "qos":
        depth = preemption_rules(machine).depth
        rank += 2 * len(levels) * (depth.max() - depth)[workload.requests.qos]
    return TIER * rank.astype(np.float64)


def charges(workload: Workload) -> Floats:
    """Per job, the usage that it is charged for each of its processor-seconds."""
    assert workload.machine
    requests = workload.requests
    factor = np.array([qos.usage_factor for qos in workload.machine.qos.values()] + [1.0])[requests.qos]
    return np.asarray(billing_of(workload, requests.partition, requests.shapes.nodes) * factor / workload.size)
