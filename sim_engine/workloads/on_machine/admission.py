"""Putting a log on a machine, and setting aside the jobs that could never start there."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.machine.limits import ROOT
from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import ReservedPeriod
from sim_engine.machine.resources import BESIDE_CORES, GRES
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.job_table import AnyJobs, JobTable
from sim_engine.workloads.on_machine.calendar import on_the_logs_clock, starts_of
from sim_engine.workloads.on_machine.constraints import masks_by_feature, needs_unknown_feature
from sim_engine.workloads.on_machine.limits import check_users_are_known
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.set_aside import without
from sim_engine.workloads.time_limits import explained, with_inherited_limits

JobMask = NDArray[np.bool_] | np.bool_


def admit_to(machine: Machine, workload: AnyJobs) -> AnyJobs:
    if workload.warmup_jobs or workload.cooldown_jobs:
        raise InputError("put the whole log on the machine, and cut segments from the result.")
    size = machine.processors or workload.machine_size
    machine = on_the_logs_clock(machine, workload)
    workload, _ = without(workload, {"larger_than_machine": workload.size > size}, "machine")
    workload = replace(workload, machine_size=size, machine=None if machine.is_plain else machine)
    return explained(workload) if workload.machine is None else admitted(with_defaults(workload))


def with_defaults(workload: AnyJobs) -> ResourceRequests[AnyJobs]:
    """Check the jobs against their machine, and give them its memory and time limits where they state none."""
    machine, size = workload.machine, workload.machine_size
    assert machine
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
    requests = ResourceRequests(workload)
    check_users_are_known(workload, requests.named_partition)
    return _requests_of(with_machine_limits(_with_default_memory(requests), machine), requests)


def admitted(requests: ResourceRequests[AnyJobs]) -> AnyJobs:
    """The jobs that can start on their machine, with warnings of what it lacks."""
    workload, _ = without(requests.workload, dict(reasons_never_to_start(requests)), "machine")
    return explained(replace(workload, warnings=(*workload.warnings, *_warnings(_requests_of(workload, requests)))))


def _requests_of(workload: AnyJobs, earlier: ResourceRequests[AnyJobs]) -> ResourceRequests[AnyJobs]:
    """Reuse what has been computed if the jobs have not changed."""
    return earlier if earlier.workload is workload else ResourceRequests(workload)


def _with_default_memory(requests: ResourceRequests[AnyJobs]) -> AnyJobs:
    """Give the jobs that state no memory the amount that their partition has for them."""
    workload, partitions = requests.workload, requests.machine.partitions.values()
    amounts = [(own.memory_per_gpu, own.memory_per_core, own.memory_per_node) for own in partitions]
    defaults = np.array([*amounts, (0, 0, 0)])
    if "memory" not in requests.resources or not defaults.any() or (memory := workload.amounts("memory")).all():
        return workload
    stated, counts = memory, (workload.amounts("gpus"), workload.size, requests.shapes.nodes)
    for per_unit, count in zip(defaults.T, counts, strict=True):
        memory = np.where(memory > 0, memory, per_unit[requests.partition] * count)
    with_memory = with_column(workload, "memory", memory)
    fits = ResourceRequests(with_memory).shapes.types > 0  # a default must not set aside a job that ran
    return with_memory if fits.all() else with_column(workload, "memory", np.where(fits, memory, stated))


def exceeds_machine(workload: JobTable) -> bool:
    """Whether some job could never start at the size that an effect has given it."""
    return bool(workload.machine and any(bad.any() for _, bad in reasons_never_to_start(ResourceRequests(workload))))


def with_machine_limits(workload: AnyJobs, machine: Machine) -> AnyJobs:
    """Give the jobs that request no time the limit of their partition or QOS.

    Where neither has one, shorten the guessed limit until the machine accepts the job: a guess must not set it aside.
    """
    if not workload.flags("limit_unknown").any():
        return workload
    requests = ResourceRequests(workload)
    workload = with_inherited_limits(workload, requests.max_time)
    times = [partition.max_time or np.inf for partition in machine.partitions.values()]
    for time in sorted({*times, *(period.gap for period in machine.periods)} - {np.inf}, reverse=True):
        requests = _requests_of(workload, requests)
        refused = functools.reduce(np.logical_or, (bad for _, bad in reasons_never_to_start(requests)))
        if (too_long := refused & workload.flags("limit_unknown") & (workload.limit > time)).any():
            workload = with_column(workload, "limit", np.where(too_long, time, workload.limit))
    return workload


def reasons_never_to_start(requests: ResourceRequests[Any]) -> Iterator[tuple[str, JobMask]]:
    """Each reason why a job could never start on the machine, with the jobs that have it."""
    workload, machine = requests.workload, requests.machine
    yield "no_such_nodes", requests.shapes.types == 0
    yield "no_partition", (requests.partition < 0) & bool(machine.partitions)
    yield "larger_than_pool", (requests.pool_demand > requests.pool_capacity).any(axis=1)
    yield "larger_than_limit", requests.counters.too_large(workload.size)
    squeezed = np.zeros(len(workload), bool)
    for period in machine.maintenance:
        if period.announced:
            squeezed |= _too_long_for_gaps(requests, period)
    for number, reservation in enumerate(machine.reservations.values()):
        runs_inside = (requests.reservation == number) & _fits_inside(requests, reservation)
        squeezed |= _too_long_for_gaps(requests, reservation) & ~runs_inside
    yield "between_windows", squeezed & ~requests.has_started


def _too_long_for_gaps(requests: ResourceRequests[Any], period: ReservedPeriod) -> JobMask:
    """The jobs that need nodes which the period takes, for longer than it leaves them."""
    if not (period.every and len(starts_of(period, requests.workload))):
        return np.False_
    taken = requests.machine.taken_by(period)
    left = (requests.counts - [taken.get(name, 0) for name in requests.types]) * bool(taken)
    fits_beside = requests.hosts(requests.shapes.types, requests.shapes.nodes, left) > 0
    return (requests.workload.limit > requests.top_speed * period.gap) & ~fits_beside


def _fits_inside(requests: ResourceRequests[Any], reservation: ReservedPeriod) -> JobMask:
    shapes, taken = requests.shapes, requests.machine.taken_by(reservation)
    suits = requests.hosts(shapes.types, shapes.nodes, np.array([taken.get(name, 0) for name in requests.types])) > 0
    return suits & (requests.workload.limit <= requests.types[next(iter(taken))].speed * reservation.duration)


def _warnings(requests: ResourceRequests[Any]) -> Iterator[str]:
    workload, machine = requests.workload, requests.machine
    for name in BESIDE_CORES:
        if machine.nodes and name not in (*requests.resources, *machine.pools) and workload.amounts(name).any():
            yield f"the machine does not state its {name}, so the jobs' demand for it is ignored"
    for column, names, fate in (
        ("partition", machine.partitions, "they go to the first that takes them"),
        ("qos", machine.qos, "they have priority 0 and no limits"),
    ):
        values, codes = workload.texts(column)
        lacking = [at for at, value in enumerate(values) if value and not {value, *value.split(",")} & names.keys()]
        if names and lacking:
            count = np.count_nonzero(np.isin(codes, lacking))
            yield f"{count:,} jobs name a {column} that the machine lacks, such as '{values[lacking[0]]}'; {fate}"
    kinds, codes = workload.texts("gpu_type")
    lacking = [at for at, kind in enumerate(kinds) if kind and kind.lower() not in requests.gpu_types]
    if lacking and "gpus" in requests.resources:
        count = np.count_nonzero(np.isin(codes, lacking))
        yield f"{count:,} jobs ask for a type of GPU that no node states, such as '{kinds[lacking[0]]}'; they take any"
    constraints, codes = workload.texts("constraint")
    features = masks_by_feature(machine.nodes)
    lacking = [at for at, text in enumerate(constraints) if machine.nodes and needs_unknown_feature(text, features)]
    if lacking:
        count, example = np.count_nonzero(np.isin(codes, lacking)), excerpt(constraints[lacking[0]])
        yield f"{count:,} jobs ask for a feature that no node states, as in {example}; that feature is ignored"
    for name in sorted(workload.column_names - {*requests.resources, *machine.pools}):
        if machine.nodes and name.startswith(GRES) and (count := np.count_nonzero(workload.amounts(name))):
            yield f"{count:,} jobs ask for {excerpt(name)}, which no node states, so that demand is ignored"
    if "nodes" in machine.limited_resources and not machine.nodes:
        yield "the machine does not state its nodes, so the limits on nodes are ignored"
    if count := np.count_nonzero((workload.limit > requests.max_time) & ~requests.lifts_max_time):
        yield f"{count:,} jobs request more time than their QOS or account allows today; they are replayed as logged"
    for column, sections in (("qos", machine.qos), ("account", machine.accounts)):
        capped = [name for name, section in sections.items() if section.limits() and name != ROOT]
        if capped and workload.texts(column)[0] == [""]:
            yield f"no job states its {column}, so the limits of '{capped[0]}' hold none back"
    for number, (name, reservation) in enumerate(machine.reservations.items()):
        if (reservation.users or reservation.accounts) and not (requests.reservation == number).any():
            yield f"no job may use the reservation '{name}'; spell its users and accounts as the log does"
    if machine.dependencies and (unknown := requests.edges.unknown):
        yield f"{unknown:,} dependencies name a job that is not replayed, and count as met"
