"""Putting a log on a machine, and setting aside the jobs that could never start there."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.machine.calendar import on_the_logs_clock, starts_of
from sim_engine.machine.limits import check_users_are_known
from sim_engine.machine.model import ROOT, Machine, MachineWindow
from sim_engine.machine.nodes import BESIDE_CORES
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.set_aside import refuse_tasks, without
from sim_engine.workloads.time_limits import explained, with_inherited_limits
from sim_engine.workloads.workload import Workload

Rows = NDArray[np.bool_] | np.bool_


def admit_to(machine: Machine, workload: Workload) -> Workload:
    if workload.warmup_jobs or workload.cooldown_jobs:
        raise InputError("put the whole log on the machine, and cut windows from the result.")
    size = machine.processors or workload.machine_size
    machine = on_the_logs_clock(machine, workload)
    workload, _ = without(workload, {"larger_than_machine": workload.size > size}, "machine")
    workload = replace(workload, machine_size=size, machine=None if machine.is_plain else machine)
    if workload.machine is None:
        return explained(workload)
    for name in machine.pools:
        if name not in workload.jobs.column_names:
            raise InputError(
                f"the pool '{name}' needs a column of that name, and {workload.name} has none. "
                "Map a column of the log to it, add a synthetic demand, or remove the pool."
            )
    for name, reservation in machine.reservations.items():
        if reservation.size and reservation.size > size:
            raise InputError(
                f"the reservation '{name}' has the size {reservation.size:,}, and {workload.name} runs on {size:,} "
                "processors. Lower it, or give the machine's 'size'."
            )
    check_users_are_known(workload)
    workload = with_machine_limits(workload, machine)
    workload, _ = without(workload, dict(_impossible(workload, machine)), "machine")
    return explained(replace(workload, warnings=(*workload.warnings, *_remarks(workload, machine))))


def check_tasks(workload: Workload) -> None:
    """Refuse tasks that do not fit the machine at the sizes that a policy has given them."""
    assert workload.machine
    refuse_tasks(workload, dict(_impossible(workload, workload.machine)), "machine")


def exceeds_machine(workload: Workload) -> bool:
    """Whether some job could never start at the size that an effect has given it."""
    return bool(workload.machine and any(bad.any() for _, bad in _impossible(workload, workload.machine)))


def with_machine_limits(workload: Workload, machine: Machine) -> Workload:
    """Give the jobs that request no time the limit of their partition or QOS. Where neither has one, shorten the
    stand-in until the machine takes the job, since a guess must not set a job aside."""
    if not workload.flags("limit_unknown").any():
        return workload
    workload = with_inherited_limits(workload, workload.requests.max_time)
    times = [partition.max_time or np.inf for partition in machine.partitions.values()]
    for time in sorted({*times, *(window.gap for window in machine.windows)} - {np.inf}, reverse=True):
        refused = functools.reduce(np.logical_or, (bad for _, bad in _impossible(workload, machine)))
        if (too_long := refused & workload.flags("limit_unknown") & (workload.limit > time)).any():
            workload = with_column(workload, "limit", np.where(too_long, time, workload.limit))
    return workload


def _impossible(workload: Workload, machine: Machine) -> Iterator[tuple[str, Rows]]:
    requests = workload.requests
    shapes = requests.shapes
    yield "no_such_nodes", shapes.types == 0
    yield "no_partition", (requests.partition < 0) & bool(machine.partitions)
    yield "larger_than_pool", (requests.pool_demand > requests.pool_capacity).any(axis=1)
    yield "larger_than_limit", requests.counters.too_large(workload.size)
    squeezed = np.zeros(len(workload), bool)
    for window in machine.maintenance:
        if window.announced:
            squeezed |= _too_long_for_gaps(workload, machine, window)
    for number, reservation in enumerate(machine.reservations.values()):
        runs_inside = (requests.reservation == number) & _fits_inside(workload, machine, reservation)
        squeezed |= _too_long_for_gaps(workload, machine, reservation) & ~runs_inside
    yield "between_windows", squeezed


def _too_long_for_gaps(workload: Workload, machine: Machine, window: MachineWindow) -> Rows:
    """The jobs that need nodes which the window takes, for longer than it leaves them."""
    if not (window.every and len(starts_of(window, workload))):
        return np.False_
    requests, taken = workload.requests, machine.taken_by(window)
    left = (requests.counts - [taken.get(name, 0) for name in requests.types]) * bool(taken)
    fits_beside = requests.hosts(requests.shapes.types, requests.shapes.nodes, left) > 0
    return (workload.limit > requests.top_speed * window.gap) & ~fits_beside


def _fits_inside(workload: Workload, machine: Machine, reservation: MachineWindow) -> Rows:
    requests, shapes = workload.requests, workload.requests.shapes
    taken = machine.taken_by(reservation)
    suits = requests.hosts(shapes.types, shapes.nodes, np.array([taken.get(name, 0) for name in requests.types])) > 0
    return suits & (workload.limit <= requests.types[next(iter(taken))].speed * reservation.duration)


def _remarks(workload: Workload, machine: Machine) -> Iterator[str]:
    requests = workload.requests
    for name in BESIDE_CORES:
        if machine.nodes and name not in (*requests.resources, *machine.pools) and workload.amounts(name).any():
            yield f"the machine does not state its {name}, so the jobs' demand for it is ignored"
    for column, names, fate in (
        ("partition", machine.partitions, "they go to the first that takes them"),
        ("qos", machine.qos, "they have priority 0 and no limits"),
    ):
        values, codes = workload.texts(column)
        strange = [at for at, value in enumerate(values) if value and not {value, *value.split(",")} & names.keys()]
        if names and strange:
            count = np.count_nonzero(np.isin(codes, strange))
            yield f"{count:,} jobs name a {column} that the machine lacks, such as '{values[strange[0]]}'; {fate}"
    kinds, codes = workload.texts("gpu_type")
    strange = [at for at, kind in enumerate(kinds) if kind and kind.lower() not in requests.gpu_types]
    if strange and "gpus" in requests.resources:
        count = np.count_nonzero(np.isin(codes, strange))
        yield f"{count:,} jobs ask for a type of GPU that no node states, such as '{kinds[strange[0]]}'; they take any"
    if "nodes" in machine.limited_resources and not machine.nodes:
        yield "the machine does not state its nodes, so the limits on nodes are ignored"
    if count := np.count_nonzero((workload.limit > requests.max_time) & ~requests.lifts_max_time):
        yield f"{count:,} jobs request more time than their QOS or account allows today; they are replayed as logged"
    for column, sections in (("qos", machine.qos), ("account", machine.accounts)):
        capped = [name for name, section in sections.items() if section.is_capped and name != ROOT]
        if capped and workload.texts(column)[0] == [""]:
            yield f"no job states its {column}, so the limits of '{capped[0]}' hold none back"
    for number, (name, reservation) in enumerate(machine.reservations.items()):
        if (reservation.users or reservation.accounts) and not (requests.reservation == number).any():
            yield f"no job may use the reservation '{name}'; spell its users and accounts as the log does"
    if machine.dependencies and (unknown := requests.edges.unknown):
        yield f"{unknown:,} dependencies name a job that is not replayed, and count as met"
