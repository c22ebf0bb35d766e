"""Usage limits and the throttles of arrays, as counters that jobs draw on.

The tables stay small because jobs share them. A *group* is the jobs that the same limits cover, and has a list of
counters. A *row* is the jobs of a group that also ask for the same, and has their amounts.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.base.units import MINUTE
from sim_engine.machine.limits import ACCRUING, MINUTES, SUBMITTED, UsageLimits
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers, places_in, user_column
from sim_engine.workloads.job_table import STARTED_AT, JobTable
from sim_engine.workloads.on_machine.amounts import Shapes, billing_of, demand_for, units
from sim_engine.workloads.on_machine.limit_levels import CounterSource, Cover, covers_of, job_groups, levels, limited

# The fields of a row, which its amounts of resources follow
GROUP, THROTTLE, ONE, _FIRST_AMOUNT = range(4)
SIZE = 0  # as the field that a counter draws on: the processors that the job has at the time

# The sections of a group's list. The first three may hold its jobs back, and the others only count them.
COUNTS, AMOUNTS, HOLDING_MINUTES, OTHER_MINUTES, OTHERS, SECTIONS = range(6)

MOST_SECONDS = 2.0**44  # a limit on running minutes is counted in units so large that it has no more unit-seconds

_ENDLESS = 1 << 60
_NODE = 1 << 20  # the units of one node
_COUNTED = {"size": SIZE, "jobs": ONE, SUBMITTED: ONE, ACCRUING: ONE}  # the field of each


class CounterLists(NamedTuple):
    """Section s of group g has the entries from `first[g * SECTIONS + s]` up to the next. Counter 0 has no limit."""

    first: Ints
    counter: Ints  # per entry
    field: Ints  # per entry: where a row says how much a job takes
    capacity: Ints  # per counter
    sources: tuple[CounterSource, ...]  # of the last counters, which follow counter 0 and the throttles


class JobCounters(NamedTuple):
    """The arrays from which `core.state.UsageCounters` and `core.places.Places` are made."""

    row: Ints  # per job: where its row begins in `rows`
    widest: Ints  # per job: the most processors that its limits allow; 0 if it exceeds another limit
    rows: Ints
    factor: Floats  # per group: the weight of its running minutes
    by_size: NDArray[np.bool_]  # per counter of running jobs but counter 0: whether it counts processors
    has_minutes: bool
    running: CounterLists
    submitted: CounterLists | None = None
    accruing: CounterLists | None = None

    @property
    def group(self) -> Ints:
        """Per job."""
        return self.rows[self.row + GROUP]

    def too_large(self, size: Ints) -> NDArray[np.bool_]:
        """The jobs that a limit would hold on an empty machine."""
        return size > self.widest[: len(size)]

    def of_rows(self, rows: Ints) -> "JobCounters":
        """The same counters for these rows of the workload."""
        return self._replace(row=self.row[rows], widest=self.widest[rows])


def counters_of(workload: JobTable, partition: Ints, shapes: Shapes, pools: Sequence[str] = ()) -> JobCounters:
    """The counters of the machine's limits and the log's throttles, and one for each of the named `pools`."""
    machine = workload.machine
    assert machine
    throttle, throttles = _throttles(workload)
    if not (pools or len(throttles) or limited(machine)):
        nothing = _lists([], {}, 1, throttles)
        endless, row = np.broadcast_to(_ENDLESS, len(workload)), np.array([0, 0, 1])
        return JobCounters(throttle, endless, row, np.ones(1), np.zeros(0, bool), False, nothing)
    has_started, is_guessed = numbers(workload, STARTED_AT) >= 0, workload.flags("limit_unknown")
    group, first, sample = job_groups(workload, partition, has_started, is_guessed)
    factors = np.array([qos.usage_factor for qos in machine.qos.values()] + [1.0])
    factor = factors[places_in(sample, "qos", machine.qos)] * ~is_guessed[first]
    covers = [_exempting(cover, has_started[first], factor) for cover in covers_of(sample, partition[first])]
    everyone = np.arange(len(first))
    for name in pools:
        source = CounterSource(name, "", [("pools",)], np.zeros(1, np.int64), np.array([machine.pools[name]]))
        covers.append(Cover(name, everyone, 0 * everyone, everyone >= 0, source.most, source))
    covers = [cover for cover in covers if len(cover.job)]

    most: dict[str, float] = {}
    for cover in covers:
        most[cover.name] = max(most.get(cover.name, 0), cover.most.max())
    resources = [name for name in most if name not in _COUNTED]
    fields = _COUNTED | {name: _FIRST_AMOUNT + at for at, name in enumerate(resources)}

    def amounts(name: str) -> Ints:  # they are computed twice, so that only one such column exists at a time
        return _in_units(name, _demand(workload, partition, shapes, name.removeprefix(MINUTES)), most[name])

    row, sample_jobs = alike(itertools.chain([group, throttle], map(amounts, resources)))
    columns = [group[sample_jobs], throttle[sample_jobs], np.ones_like(sample_jobs)]
    rows = np.column_stack(columns + [amounts(name)[sample_jobs] for name in resources])
    uses = {name: np.bincount(rows[:, GROUP], rows[:, fields[name]] > 0) > 0 for name in resources}
    covers = [_needed(cover, uses.get(cover.name, everyone >= 0), most[cover.name]) for cover in covers]

    def lists(names: Sequence[str], before: Ints) -> CounterLists:
        return _lists([cover for cover in covers if cover.name in names], fields, len(first), before)

    running = lists(["size", "jobs", *resources], throttles)
    submitted, accruing = (lists([name], throttles[:0]) for name in (SUBMITTED, ACCRUING))
    by_size = np.zeros(len(running.capacity), bool)
    by_size[running.counter[running.field == SIZE]] = True
    start, widest = row * rows.shape[1], _widest(workload, covers, fields, rows, row)
    for shared in (start, rows, factor, *running[:-1], *submitted[:-1], *accruing[:-1]):
        shared.flags.writeable = False  # so that copies of a run share them
    has_minutes = any(cover.name.startswith(MINUTES) and len(cover.job) for cover in covers)
    places = [own if len(own.counter) else None for own in (submitted, accruing)]
    return JobCounters(start, widest, rows.ravel(), factor, by_size[1:], has_minutes, running, *places)


def _exempting(cover: Cover, has_started: NDArray[np.bool_], factor: Floats) -> Cover:
    """No limit holds back a job that a recorded state shows as running, or the minutes of one that weighs nothing."""
    if cover.name in (SUBMITTED, ACCRUING):
        return cover
    is_exempt = has_started | ((factor == 0) & cover.name.startswith(MINUTES))
    return cover._replace(holds=cover.holds & ~is_exempt[cover.job])


def _demand(workload: JobTable, partition: Ints, shapes: Shapes, resource: str) -> Floats:
    if resource == "billing":
        return np.floor(billing_of(workload, partition, shapes.nodes) + 1e-9)
    return _nodes_held(workload, shapes) / _NODE if resource == "nodes" else demand_for(workload, resource)


def _nodes_held(workload: JobTable, shapes: Shapes) -> Ints:
    """Jobs that share a node hold it once, so each counts with its share of the cores, as if they packed tightly."""
    assert workload.machine
    cores = np.zeros(len(workload), np.int64)
    for at, kind in enumerate(workload.machine.nodes.values()):
        cores = np.maximum(cores, (shapes.types >> at & 1) * (kind.cores if kind.shared else shapes.part[:, 0]))
    return np.where(cores > 0, shapes.nodes * (shapes.part[:, 0] * _NODE // np.maximum(cores, 1)), 0)


def _in_units(name: str, amounts: Floats, most: float) -> Ints:
    """Amounts in the whole units of the counters of this name, whose highest limit is `most`."""
    if name.startswith(MINUTES):
        scale = min(1024.0, 2.0 ** math.floor(math.log2(MOST_SECONDS / (most * MINUTE))))
        return np.ceil(np.minimum(amounts * scale, _ENDLESS) - 1e-6).astype(np.int64)
    if name == "nodes":
        return np.minimum(amounts * _NODE, _ENDLESS).astype(np.int64)
    return amounts.astype(np.int64) if name in _COUNTED else units(amounts, most)


def _throttles(workload: JobTable) -> tuple[Ints, Ints]:
    """Per job, the counter of its array's throttle, or 0; and the throttles, which are the counters from 1 on."""
    stated, array = workload.amounts("array_throttle").astype(np.int64), numbers(workload, "array")
    stated = np.where(array >= 0, stated, 0)
    if not stated.any():
        return stated, stated[:0]
    number, first = alike([array])
    throttle = np.zeros(len(first), np.int64)
    np.maximum.at(throttle, number, stated)
    return np.where(throttle > 0, np.cumsum(throttle > 0), 0)[number], throttle[throttle > 0]


def _needed(cover: Cover, uses: NDArray[np.bool_], most: float) -> Cover:
    """Only the groups that use the resource and the counters that can hold one back, with their limits in units."""
    can_hold = np.bincount(cover.counter, cover.holds & uses[cover.job], len(cover.most)) > 0
    kept, number = can_hold[cover.counter] & uses[cover.job], np.cumsum(can_hold) - 1
    capacity = _in_units(cover.name, cover.most[can_hold] * (MINUTE if cover.name.startswith(MINUTES) else 1), most)
    source = cover.source._replace(section=cover.source.section[can_hold], most=cover.source.most[can_hold])
    return Cover(cover.name, cover.job[kept], number[cover.counter[kept]], cover.holds[kept], capacity, source)


def _lists(covers: Sequence[Cover], fields: Mapping[str, int], groups: int, before: Ints) -> CounterLists:
    """`before` has the capacities of the counters that come first, after counter 0."""
    entries, capacity = [np.zeros((3, 0), np.int64)], [np.array([_ENDLESS]), before]
    for cover in covers:
        field = fields[cover.name]
        if cover.name.startswith(MINUTES):
            section = np.where(cover.holds, HOLDING_MINUTES, OTHER_MINUTES)
        else:
            section = np.where(cover.holds, COUNTS if field == ONE else AMOUNTS, OTHERS)
        counter = cover.counter + sum(map(len, capacity))
        entries.append(np.array([cover.job * SECTIONS + section, counter, np.full_like(counter, field)]))
        capacity.append(cover.most)
    section, counter, field_of = np.concatenate(entries, axis=1)
    order = np.argsort(section, kind="stable")
    first = np.concatenate([[0], np.bincount(section, minlength=groups * SECTIONS).cumsum()])
    sources = tuple(cover.source for cover in covers)
    return CounterLists(first, counter[order], field_of[order], np.concatenate(capacity), sources)


def _widest(workload: JobTable, covers: Sequence[Cover], fields: Mapping[str, int], rows: Ints, row: Ints) -> Ints:
    widest, group = np.full(len(workload), _ENDLESS), rows[:, GROUP]
    for name in {cover.name for cover in covers if fields[cover.name] != ONE}:
        least = np.full(group.max() + 1, np.iinfo(np.int64).max)
        for cover in (cover for cover in covers if cover.name == name):
            np.minimum.at(least, cover.job[cover.holds], cover.most[cover.counter[cover.holds]])
        if name == "size":
            widest = np.minimum(widest, least[group][row])
        else:
            takes = rows[:, fields[name]][row]
            if name.startswith(MINUTES):
                takes = np.floor(np.minimum(takes * workload.limit, _ENDLESS))
            widest[takes > least[group][row]] = 0
    return widest


def max_time_of(workload: JobTable, partition: Ints) -> Floats:
    """Per job, the `max_time` that its QOS and its account give it; infinite if none does."""
    assert workload.machine
    group, first, sample = job_groups(workload, partition)
    time = np.full(len(first), np.inf)
    for level in levels(sample, partition[first]):
        times = [section.max_time if isinstance(section, UsageLimits) else None for section in level.sections]
        for own in np.array([most or np.inf for most in (*times, None)])[level.places]:
            time = np.minimum(time, own) if workload.machine.limit_rule == "all" else np.where(time < np.inf, time, own)
    return time[group]


def check_users_are_known(workload: JobTable, partition: Ints) -> None:
    """Refuse limits per user on a log without users. A log of one user will do if it names that user."""
    if workload.has_users or user_column(workload) == "user_name":
        return
    sections = (section for level in levels(workload, partition) for section in level.sections)
    if any(scope == "user" for section in sections for scope, _ in section.limits()):
        raise InputError(
            f"limits per user need the column 'user', and {workload.name} does not tell users apart. Remove them."
        )
