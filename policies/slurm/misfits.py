"""Jobs whose record shows what Slurm gave them in the end, in a form in which they could never have been scheduled."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.machine.machine import Machine
from sim_engine.machine.resources import TYPED_GPUS
from sim_engine.workloads.arrays import groups, has_limit, places_in, with_column
from sim_engine.workloads.columns import NEVER_STARTED, set_columns
from sim_engine.workloads.on_machine.amounts import demand_for
from sim_engine.workloads.on_machine.constraints import types_meeting_constraints
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.workload import Workload

_Floats = NDArray[np.float64]


def within_max_time(log: Workload, machine: Machine) -> Workload:
    """Give its partition's limit to a job that ran with a longer one, as it does once an operator has extended it.

    `machine` is the one on which the log was recorded. Run times stay as they are.
    """
    times = np.array([*(partition.max_time or np.inf for partition in machine.partitions.values()), np.inf])
    longest = times[places_in(log, "partition", machine.partitions)]
    is_lifted = places_in(log, "qos", [name for name, qos in machine.qos.items() if qos.lifts_max_time]) >= 0
    if not (extended := _ran(log) & has_limit(log) & (log.limit > longest) & ~is_lifted).any():
        return log
    problem = "ran with a time limit above their partition's MaxTime. They are planned with MaxTime, and run on"
    return _warned(with_column(log, "limit", np.where(extended, longest, log.limit)), extended.sum(), problem)


def in_equal_parts(log: Workload, machine: Machine) -> Workload:
    """Cut a job that had unequal nodes down to what the smallest of them holds, on each of its nodes.

    A replay gives each node the average. With three nodes of 32 cores and one of 64, that is 40, and the job would wait
    for four large nodes, or be set aside if there are not so many. `machine` is the one on which the log was recorded.
    """
    rows = np.flatnonzero(log.amounts("nodes") > 1)
    if len(machine.nodes) < 2 or not len(rows):
        return log
    wide = replace(log, jobs=log.jobs.take(rows), machine=machine)
    requests, nodes = ResourceRequests(wide), wide.amounts("nodes")
    names = [*requests.resources, *(TYPED_GPUS + kind for kind in requests.gpu_types)]
    capacity = np.array([[kind.amount_of(name) for name in names] for kind in machine.nodes.values()])
    allowed = requests.partition_types & types_meeting_constraints(wide, machine.nodes)
    had_whole_nodes = _ran(wide) & _takes_whole_nodes(requests)
    is_of_a_type = np.zeros(len(rows), bool)
    for at, cores in enumerate(capacity[:, 0]):
        is_of_a_type |= (allowed >> at & 1 > 0) & (cores * nodes == wide.size)
    is_mixed = had_whole_nodes & ~is_of_a_type
    if not len(odd := np.flatnonzero(is_mixed | (requests.shapes.types == 0))):
        return log

    totals = np.column_stack([demand_for(wide, name)[odd] for name in names])
    alike = groups(allowed[odd], nodes[odd], is_mixed[odd], *totals.T)
    kept = totals[examples := np.unique(alike, return_index=True)[1]]
    for total, job in zip(kept, odd[examples], strict=True):
        counts = requests.counts * (allowed[job] >> np.arange(len(capacity)) & 1)
        total[:] = _on_equal_nodes(total, int(nodes[job]), capacity, counts, is_mixed[job])
    if not (is_cut := kept[alike] < totals).any():
        return log
    columns: dict[str, _Floats] = {}
    for name, amounts, own in zip(names, kept[alike].T, is_cut.T, strict=True):
        if own.any():
            column = "size" if name == "cores" else "gpus" if name.startswith(TYPED_GPUS) else name
            values, at = columns.setdefault(column, log.amounts(column).copy()), rows[odd[own]]
            values[at] = np.minimum(values[at], amounts[own])
    typed = {name: pa.array(values).cast(log.jobs[name].type) for name, values in columns.items()}
    problem = "had nodes of unequal size. On each node they get what the smallest holds"
    return _warned(replace(log, jobs=set_columns(log.jobs, typed)), is_cut.any(axis=1).sum(), problem)


def _takes_whole_nodes(requests: ResourceRequests[Workload]) -> NDArray[np.bool_]:
    machine = requests.machine
    shared = sum(1 << at for at, kind in enumerate(machine.nodes.values()) if kind.shared)
    by_partition = np.array([*(partition.exclusive for partition in machine.partitions.values()), False])
    is_asked = requests.workload.flags("exclusive") | by_partition[requests.partition]
    return np.asarray(is_asked | (requests.partition_types & shared == 0))


def _on_equal_nodes(total: _Floats, nodes: int, capacity: _Floats, counts: NDArray[np.int64], whole: bool) -> _Floats:
    """The part of a job's `total` that fits in equal parts. It stays as it is if no such nodes could have held it."""
    kinds = np.flatnonzero((counts > 0) & (capacity[:, total > 0] > 0).all(axis=1))
    each = np.repeat(capacity[kinds], np.minimum(counts[kinds], nodes), axis=0)
    if len(each) < nodes or (np.sort(each, axis=0)[-nodes:].sum(axis=0) < total).any():
        return total
    each = each[np.argsort(-(each[:, total > 0] / total[total > 0]).min(axis=1), kind="stable")]
    small = np.flatnonzero(each[:, 0] * nodes <= total[0])  # whole nodes include one that is no larger than the average
    taken = max(nodes, small[0] + 1) if whole and len(small) else nodes
    return np.asarray(np.minimum(total, each[:taken].min(axis=0) * nodes))


def _ran(log: Workload) -> NDArray[np.bool_]:
    return places_in(log, "background", [NEVER_STARTED]) < 0


def _warned(log: Workload, count: int, problem: str) -> Workload:
    return replace(log, warnings=(*log.warnings, f"{count:,} jobs {problem}"))
