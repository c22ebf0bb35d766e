"""A cycle of Slurm's backfill scheduler.

Reservations last only for the cycle. So it makes them only as long as some job further down could still start now.
"""

import math

import numpy as np

from policies.backfilling.slurm.allowances import is_spent, spend
from policies.backfilling.slurm.preempting import clears_room, note_start, restore_victims
from policies.backfilling.slurm.state import SlurmSelector, TimeTable, holds_others_back, is_marked
from policies.backfilling.slurm.tries import job_of, next_candidate_try, route_at
from sim_engine.core.jobs import end_of
from sim_engine.core.ledger import within_job_counts, within_limits
from sim_engine.core.plan import begin_plan, clear_plan, reserve_by, start_in_plan
from sim_engine.core.queue import GAP
from sim_engine.core.releases import count_below
from sim_engine.core.state import View
from sim_engine.native import call_python, compiled, inlined, move


@compiled
def tests_in_time(stage: SlurmSelector, view: View) -> int:
    """How many jobs this cycle may test.

    Without `bf_continue`, a cycle ends at a pause in which something happens. The last interval's arrivals and
    completions tell how many pauses that is likely to take.
    """
    if stage.tests_per_pause >= stage.max_job_test:
        return stage.max_job_test
    arrived, finished, since = view.arrived, view.finished_count, view.now - stage.interval
    while arrived and view.submit[arrived - 1] > since:
        arrived -= 1
    while finished and end_of(view, view.finished[finished - 1]) > since:
        finished -= 1
    events = view.arrived - arrived + view.finished_count - finished
    if events == 0:
        return stage.max_job_test
    return int(min(stage.max_job_test, stage.tests_per_pause * np.ceil(stage.pauses_per_interval / events)))


@inlined
def _first_unreached(stage: SlurmSelector, view: View, tests: int) -> int:
    """A place in the queue that a cycle of this many tests will not get to."""
    queue = view.queue
    if queue.count <= tests or stage.skips_jobs or view.has_limits:
        return stage.tries.stop
    slot = queue.first
    while tests:
        tests -= queue.size[slot] != GAP
        slot += 1
    return slot


@inlined
def _takes_turn(stage: SlurmSelector, view: View, route: int, job: int) -> bool:
    """Whether the cycle tests this job. If so, that counts against its user, partition and association."""
    this_pass = stage.passes
    if view.has_limits and not within_job_counts(view, job):
        return False
    if is_spent(stage.user_tests, route, this_pass) or is_spent(stage.partition_tests, route, this_pass):
        return False
    if is_spent(stage.user_partition_tests, route, this_pass) or is_spent(stage.association_tests, route, this_pass):
        return False
    spend(stage.user_tests, route, this_pass, 1)
    spend(stage.partition_tests, route, this_pass, 1)
    spend(stage.user_partition_tests, route, this_pass, 1)
    spend(stage.association_tests, route, this_pass, 1)
    return True


@inlined
def _may_reserve(stage: SlurmSelector, view: View, place: int, route: int, job: int) -> bool:
    if is_spent(stage.job_reservations, route, stage.passes) or is_marked(stage.never_reserves, route):
        return False
    is_left = not is_spent(stage.partition_reservations, route, stage.passes)
    return is_left and holds_others_back(stage, view, place, job)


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
def _enter(stage: SlurmSelector, begin: float, end: float, now: float) -> bool:
    """Note a reservation's times, in steps of the resolution. False if the table was full."""
    table, step = stage.table, stage.booking_resolution
    if 1 + table.count >= table.size:
        return False
    last = np.floor((now + stage.booking_window) / step)
    _enter_time(table, np.floor(begin / step), last)
    _enter_time(table, np.ceil(end / step), last)
    return True


@compiled
def _next_candidate(stage: SlurmSelector, view: View, place: int) -> int:
    """The first place from `place` on whose job may be able to start now, or -1. With preemption, any job may."""
    if stage.preempting.is_on:
        return place if place < stage.tries.stop else -1
    return next_candidate_try(stage.tries, stage.plan, view, place)


@compiled
def run_cycle(stage: SlurmSelector, view: View, tests: int) -> None:
    """Start or reserve each job in turn, until none is left that could start now."""
    tries, preempting, arrays = stage.tries, stage.preempting, stage.array_in_cycle
    reach, starts = _first_unreached(stage, view, tests), stage.max_job_start
    begin_plan(stage.plan, view)
    stage.passes += 1
    stage.table.count, may_fill = 0, 2 * (tries.stop - tries.first) > stage.table.size
    place = tries.first
    candidate = _next_candidate(stage, view, place)
    while 0 <= candidate < reach and tests and starts:
        route, has_changed = route_at(tries, view, place), False
        if route >= 0 and not is_spent(arrays, route, stage.passes):
            job, tasks = job_of(tries, route), arrays.most  # unless the job gets something, so does none of its array
            if _takes_turn(stage, view, route, job):
                tests -= 1
                is_allowed = within_limits(view, job)
                may_start = is_allowed and place == candidate
                if may_start and (not preempting.is_on or clears_room(preempting, view, route, job)):
                    start_in_plan(stage.plan, view, job)
                    note_start(preempting, view, route, job)
                    starts, tasks = starts - 1, 0
                elif is_allowed and _may_reserve(stage, view, place, route, job):
                    begin = reserve_by(stage.plan, view, job, view.now + stage.booking_window)
                    if begin < math.inf:
                        if may_fill and not _enter(stage, begin, begin + view.estimate[job], view.now):
                            break
                        spend(stage.partition_reservations, route, stage.passes, 1)
                        spend(stage.job_reservations, route, stage.passes, 1)
                        tasks, has_changed = 1, True
            spend(arrays, route, stage.passes, tasks)
        place += 1
        if has_changed or place > candidate:
            candidate = _next_candidate(stage, view, max(candidate, place))
    restore_victims(preempting, view)
    clear_plan(stage.plan, view)
