"""Slurm's two schedulers: a quick one at every event, and backfill cycles at intervals."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.backfilling.greedy import worth_a_pass
from policies.backfilling.tries import Tries, job_of, lay_out, new_tries, next_candidate_try, route_at, tries_of
from policies.parameters import Duration
from policies.registry import Role, register_stage
from sim_engine.base.documents import Whole
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, MINUTE
from sim_engine.core.events import wake_at
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import EVERY_TYPE, restrict_types, within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import BackfillPlan, begin_plan, clear_plan, new_plan, reserve_by, start_in_plan
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.releases import count_below
from sim_engine.core.state import Selector, View
from sim_engine.native import Block, Floats, Ints, address_of, call_python, compiled, floats, inlined, ints, move
from sim_engine.workloads.arrays import groups, numbers
from sim_engine.workloads.workload import Workload


class TimeTable(Block):
    """The times at which a cycle's reservations begin or end. Slurm keeps an entry for each, and one to start with."""

    size: int  # the most entries
    resolution: float
    time: Floats  # ascending
    count: int


class SlurmSelector(Selector):
    plan: BackfillPlan
    max_job_test: int
    interval: float
    window: float
    max_job_user: int
    queue_depth: int
    max_array_reservations: int

    tries: Tries
    table: TimeTable
    array: Ints  # per route: a number for its array in its partition; 0 if the job is not in an array
    array_pass: Ints  # per array: the last pass that met it
    array_left: Ints  # per array: the tasks that this pass may still leave waiting before it skips the others
    passes: int
    types: Ints  # per route: the mask of its partition's node types
    all_types: int
    tested: Ints  # per user, after one for the unknown: jobs tested in this cycle
    known_version: int  # the count of events that the last cycle saw, if it started nothing; else -1
    next_cycle: float  # the time of the last wake-up that was set for a cycle after an event
    cycle_after_priorities: float  # likewise, for a cycle after the priorities change

    def prepare(self, workload: Workload) -> None:
        self.tries, self.types = tries_of(workload), np.ones(len(workload), np.int64)
        if workload.machine:
            self.types = workload.requests.per_route(lambda jobs: jobs.requests.partition_types)
        if "array" in workload.jobs.column_names:
            self.array = workload.requests.per_route(_arrays) if workload.machine else _arrays(workload)
            self.array_pass, self.array_left = ints(self.array.max() + 1), ints(self.array.max() + 1)
        self.all_types = np.bitwise_or.reduce(self.types)
        self.tested = ints(workload.log_user_number.max() + 2 if self.max_job_user else 0)


def _arrays(workload: Workload) -> Ints:
    array = numbers(workload, "array")
    return (array >= 0) * (1 + (groups(array, workload.requests.partition) if workload.machine else groups(array)))


@inlined
def _skips_array(stage: SlurmSelector, route: int, allowance: int) -> bool:
    """Whether this pass skips the rest of the route's array, as Slurm does once `allowance` tasks have not started."""
    if len(stage.array) == 0 or stage.array[route] == 0:
        return False
    array = stage.array[route]
    if stage.array_pass[array] != stage.passes:
        stage.array_pass[array], stage.array_left[array] = stage.passes, allowance
    return stage.array_left[array] <= 0


@inlined
def _spend_on_array(stage: SlurmSelector, route: int, tasks: int) -> None:
    if len(stage.array):
        stage.array_left[stage.array[route]] -= tasks


@compiled
def _start_in_order(stage: SlurmSelector, view: View, depth: int) -> None:
    """The main scheduler: try `depth` jobs in order. One that cannot start closes its partition's nodes to the rest."""
    tries, usable = stage.tries, stage.all_types
    stage.passes += 1
    for at in range(tries.first, tries.stop):
        route = route_at(tries, view, at)
        if route < 0 or _skips_array(stage, route, 1):
            continue
        job = job_of(tries, route)
        if not within_limits(view, job):
            continue
        if stage.types[route] & usable and fits(view, job):
            start(view, job)
        else:
            _spend_on_array(stage, route, 1)
            usable &= ~stage.types[route]
            restrict_types(view, usable)
        depth -= 1
        if depth == 0 or usable == 0:
            break
    restrict_types(view, EVERY_TYPE)


@inlined
def _first_unreached(stage: SlurmSelector, view: View) -> int:
    """A place in the queue that the cycle will not get to, because of `max_job_test`."""
    queue = view.queue
    skips_jobs = view.has_limits or stage.max_job_user > 0 or len(stage.array) > 0 or stage.tries.has_routes
    if queue.count <= stage.max_job_test or skips_jobs:
        return stage.tries.stop
    slot, left = queue.first, stage.max_job_test
    while left:
        left -= queue.size[slot] != GAP
        slot += 1
    return slot


@inlined
def _is_tested(stage: SlurmSelector, view: View, route: int, job: int) -> bool:
    if _skips_array(stage, route, stage.max_array_reservations) or not within_limits(view, job):
        return False
    if stage.max_job_user and view.user[job] >= 0:
        stage.tested[view.user[job] + 1] += 1
        return stage.tested[view.user[job] + 1] <= stage.max_job_user
    return True


@inlined
def _enter_time(table: TimeTable, time: float, last: float) -> None:
    at = count_below(table.time, table.count, time)
    if time < last and (at == table.count or table.time[at] != time):
        if table.count == len(table.time):
            call_python(table, "grow")
        move(table.time, at + 1, at, table.count - at)
        table.time[at] = time
        table.count += 1


@compiled
def _enter(table: TimeTable, begin: float, end: float, window_end: float) -> bool:
    """Note a reservation's times, in steps of the resolution. False if the table was full."""
    if 1 + table.count >= table.size:
        return False
    last = np.floor(window_end / table.resolution)
    _enter_time(table, np.floor(begin / table.resolution), last)
    _enter_time(table, np.ceil(end / table.resolution), last)
    return True


@compiled
def _cycle(stage: SlurmSelector, view: View) -> None:
    """A backfill cycle: start or reserve each job in turn, until none is left that could start now."""
    tries, table, reach, left = stage.tries, stage.table, _first_unreached(stage, view), stage.max_job_test
    begin_plan(stage.plan, view)
    for user in range(len(stage.tested)):
        stage.tested[user] = 0
    stage.passes += 1
    table.count, may_fill = 0, 2 * (tries.stop - tries.first) > table.size
    at = tries.first
    candidate = next_candidate_try(tries, stage.plan, view, at)
    while 0 <= candidate < reach and left:
        route = route_at(tries, view, at)
        job = job_of(tries, route)
        if route >= 0 and _is_tested(stage, view, route, job):
            left -= 1
            if at == candidate:
                start_in_plan(stage.plan, view, job)
            else:
                begin = reserve_by(stage.plan, view, job, view.now + stage.window)
                _spend_on_array(stage, route, 1 if begin < math.inf else stage.max_array_reservations)
                end = begin + view.estimate[job]
                if may_fill and begin < math.inf and not _enter(table, begin, end, view.now + stage.window):
                    break
        at += 1
        candidate = next_candidate_try(tries, stage.plan, view, max(candidate, at))
    clear_plan(stage.plan, view)


@inlined
def _first_cycle_from(stage: SlurmSelector, time: float) -> float:
    count = np.rint(time / stage.interval)
    return (count + (count * stage.interval < time)) * stage.interval


@compiled
def _slurm(stage: SlurmSelector, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    waiting = view.queue.count
    is_cycle = stage.interval == 0 or _first_cycle_from(stage, view.now) == view.now
    version = view.arrived + view.finished_count + view.timers + view.disruptions + view.queue.reorders
    if version != stage.known_version or not is_cycle:
        lay_out(stage.tries, view)
        _start_in_order(stage, view, GAP if is_cycle else stage.queue_depth)
        if is_cycle and stage.max_job_test and find_small(view, 0) >= 0:
            _cycle(stage, view)
        stage.known_version = version if is_cycle and view.queue.count == waiting else -1
    if stage.interval == 0 or find_small(view, 0) < 0:
        return PASS_OVER

    if not is_cycle or view.queue.count < waiting:
        due = _first_cycle_from(stage, view.now + is_cycle * stage.interval / 2)
        if due != stage.next_cycle:
            stage.next_cycle = due
            wake_at(view, due)
    elif view.order.changes_with_time and view.order.valid_until > view.now:
        due = _first_cycle_from(stage, view.order.valid_until)
        if due != stage.cycle_after_priorities:
            stage.cycle_after_priorities = due
            wake_at(view, due)
    return PASS_OVER


_Count = Annotated[Whole, Field(ge=0)]


@register_stage(Role.BACKFILL, "slurm")
def _build(
    bf_interval: Annotated[
        Duration,
        "After any event, start or change of order, a cycle runs at the next multiple of this time. 0 means at once.",
    ] = 30.0,
    bf_window: Annotated[Duration, "A job that cannot start within this time gets no reservation."] = DAY,
    bf_max_job_test: Annotated[_Count, "How many jobs a cycle starts or reserves. 0 switches backfilling off."] = 500,
    bf_max_job_user: Annotated[_Count, "How many jobs of one user a cycle tries. 0 means all."] = 0,
    queue_depth: Annotated[Whole, Field(ge=1), "How many jobs are tried in order at each event."] = 100,
    bf_max_job_array_resv: Annotated[
        _Count, "A cycle reserves for this many tasks of an array, and skips the rest."
    ] = 20,
    bf_node_space_size: Annotated[
        _Count,
        "A cycle stops once its reservations begin or end at about this many different times. "
        "0 means `bf_max_job_test`.",
    ] = 0,
    bf_resolution: Annotated[Duration, "The step to which times are rounded for `bf_node_space_size`."] = MINUTE,
    bf_max_job_part: _Count = 0,
    bf_max_job_user_part: _Count = 0,
    bf_max_job_assoc: _Count = 0,
    bf_max_job_start: _Count = 0,
    bf_job_part_count_reserve: _Count = 0,
    bf_min_age_reserve: Duration = 0.0,
    bf_min_prio_reserve: _Count = 0,
    bf_one_resv_per_job: bool = False,
    bf_licenses: bool = False,
    bf_continue: bool = False,
    bf_max_time: Duration = 0.0,
    bf_yield_interval: Duration = 2.0,
    bf_yield_sleep: Duration = 0.5,
    test_time: Duration = 0.0,
    partition_job_depth: _Count = 0,
    assoc_limit_stop: bool = False,
) -> SlurmSelector:
    """Start jobs in order at each event. Every `bf_interval`, plan `bf_max_job_test` jobs up to `bf_window` ahead."""
    if not 1 <= bf_resolution < math.inf:
        raise InputError(f"bf_resolution is {bf_resolution:g}; it must be at least 1 second. Slurm's default is 60.")
    if not (bf_interval == 0 or 1 <= bf_interval < math.inf):
        raise InputError(
            f"bf_interval is {bf_interval:g}; it must be at least 1 second, or 0 for a cycle at every event."
        )
    return SlurmSelector.zeros(
        0,
        function=address_of(_slurm),
        books_many=bf_max_job_test > 1,  # a cycle makes no more reservations than it tests jobs
        plan=new_plan(holds_many=True, screens=True),
        max_job_test=bf_max_job_test,
        interval=bf_interval,
        window=bf_window,
        max_job_user=bf_max_job_user,
        queue_depth=queue_depth,
        max_array_reservations=bf_max_job_array_resv,
        tries=new_tries(),
        table=TimeTable(size=bf_node_space_size or bf_max_job_test, resolution=bf_resolution, time=floats()),
    )
