"""Conservative backfilling: a job gets a reservation on arrival, and it only ever moves earlier."""

import math

from policies.backfilling.profile import Profile, change, forget_last, forget_past, new_profile, place, reset
from policies.registry import Role, register_stage
from sim_engine.core.hooks import announce
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import UNBOOK, ask, book, within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import Selector, View
from sim_engine.native import Block, Floats, Ints, address_of, call_python, compiled, floats, inlined, ints


class Reservations(Block):
    start: Floats  # per job
    booked: Ints  # per job, with a ledger: 1 while it holds a booking
    earliest: float  # of the waiting jobs


class Conservative(Selector):
    profile: Profile
    reservations: Reservations

    # How much of the view the profile reflects.
    arrived: int
    finished: int
    disruptions: int


@inlined
def _place_jobs(stage: Conservative, view: View, first_job: int, stop_job: int, held: bool) -> None:
    """Give the waiting jobs in a range of numbers their earliest slots, in queue order. If `held`, they have one."""
    queue, reservations = view.queue, stage.reservations
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if first_job <= job < stop_job and queue.size[slot] != GAP:
            begin = place(stage.profile, view, job, reservations.start[job] if held else math.inf)
            reservations.start[job] = begin
            reservations.earliest = min(reservations.earliest, begin)


@compiled
def _announce_held(stage: Conservative, view: View) -> None:
    """Effects forget reservations after each instant, and these last longer."""
    queue, reservations = view.queue, stage.reservations
    for slot in range(queue.first, queue.stop if view.is_gated else 0):
        job = queue.job[slot]
        if queue.size[slot] != GAP and (reservations.booked[job] if view.has_ledger else job < stage.arrived):
            announce(view, job, reservations.start[job])


@compiled
def _book_jobs(stage: Conservative, view: View, held: bool) -> None:
    """Book afresh, in queue order, the jobs that hold a booking, or those that hold none."""
    queue, starts = view.queue, stage.reservations.start
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if queue.size[slot] != GAP and stage.reservations.booked[job] == held and within_limits(view, job):
            ask(view, UNBOOK, job)
            starts[job], stage.reservations.booked[job] = book(view, job), 1


@compiled
def _drop_bookings(stage: Conservative, view: View, every: bool) -> bool:
    """Drop all bookings, or those of the jobs that a limit now holds. Return whether there were any."""
    queue, booked, dropped = view.queue, stage.reservations.booked, False
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if queue.size[slot] != GAP and booked[job] and (every or not within_limits(view, job)):
            ask(view, UNBOOK, job)
            announce(view, job, math.inf)
            booked[job], dropped = 0, True
    return dropped


@compiled
def _with_ledger(stage: Conservative, view: View) -> None:
    """The same rule, with the plan in the ledger. A job gets its reservation when it is eligible and within limits."""
    queue, reservations = view.queue, stage.reservations
    if stage.disruptions != view.disruptions or reservations.earliest < view.now:
        _drop_bookings(stage, view, True)
    _announce_held(stage, view)
    freed = stage.finished < view.finished_count
    stage.finished, stage.disruptions = view.finished_count, view.disruptions
    while True:
        if freed:
            _book_jobs(stage, view, True)
        _book_jobs(stage, view, False)
        reservations.earliest = math.inf
        for slot in range(queue.first, queue.stop):
            job = queue.job[slot]
            if queue.size[slot] != GAP and reservations.booked[job]:
                if reservations.start[job] == view.now and fits(view, job):
                    reservations.booked[job] = 0
                    start(view, job)
                else:
                    reservations.earliest = min(reservations.earliest, reservations.start[job])
        freed = view.has_limits and _drop_bookings(stage, view, False)
        if not freed:
            return


@compiled
def _conservative(stage: Conservative, view: View) -> int:
    profile, queue, reservations, now = stage.profile, view.queue, stage.reservations, view.now
    while len(reservations.start) < view.arrived:
        call_python(reservations, "grow")
    order_queue(view)
    if view.has_ledger:
        _with_ledger(stage, view)
        return PASS_OVER

    if stage.disruptions != view.disruptions or reservations.earliest < now:
        # A job has outlived its plan, or a reservation could not be kept. No promise holds, so begin again.
        reset(profile, view)
        stage.arrived, reservations.earliest = 0, math.inf
    else:
        forget_past(profile, now)
        forget_last(profile)
        _announce_held(stage, view)
        for at in range(stage.finished, view.finished_count):
            change(profile, now, view.planned_end[view.finished[at]], view.size[view.finished[at]])
        if stage.finished < view.finished_count:
            _place_jobs(stage, view, 0, stage.arrived, True)
    if stage.arrived < view.arrived:
        _place_jobs(stage, view, stage.arrived, view.arrived, False)
    stage.arrived, stage.finished, stage.disruptions = view.arrived, view.finished_count, view.disruptions

    if reservations.earliest == now:
        reservations.earliest = math.inf
        for slot in range(queue.first, queue.stop):
            job = queue.job[slot]
            if queue.size[slot] != GAP:
                if reservations.start[job] == now and fits(view, job):
                    start(view, job)
                else:
                    reservations.earliest = min(reservations.earliest, reservations.start[job])
    return PASS_OVER


@register_stage(Role.BACKFILL, "conservative")
def _build() -> Conservative:
    """Give every job a reservation on arrival. After completions, move each in queue order to its earliest slot."""
    reservations = Reservations(start=floats(), booked=ints())
    return Conservative(
        function=address_of(_conservative),
        profile=new_profile(),
        reservations=reservations,
        disruptions=-1,
        books_many=True,
    )
