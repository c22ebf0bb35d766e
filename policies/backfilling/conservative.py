"""Conservative backfilling: a job gets a reservation on arrival, and it only ever moves earlier."""

import math

from policies.backfilling.profile import Profile, change, forget_last, forget_past, new_profile, place, reset
from policies.registry import STAGES, StageKind, register
from sim_engine.core.allocation import floats
from sim_engine.core.jobs import fits, start
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import Selector, View
from sim_engine.native import Block, Floats, address_of, call_python, compiled, inlined


class Reservations(Block):
    start: Floats  # per job
    earliest: float  # of the waiting jobs


class Conservative(Selector):
    profile: Profile
    reservations: Reservations

    # How much of the view the profile reflects.
    arrived: int
    finished: int
    upsets: int


@inlined
def _place_jobs(stage: Conservative, view: View, first_job: int, stop_job: int, held: bool) -> None:
    """Give the waiting jobs in a range of numbers their earliest slots, in queue order."""
    queue, reservations = view.queue, stage.reservations
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if first_job <= job < stop_job and queue.size[slot] != GAP:
            begin = place(stage.profile, view, job, reservations.start[job] if held else math.inf)
            reservations.start[job] = begin
            reservations.earliest = min(reservations.earliest, begin)


@compiled
def _conservative(stage: Conservative, view: View) -> int:
    profile, queue, reservations, now = stage.profile, view.queue, stage.reservations, view.now
    while len(reservations.start) < view.arrived:
        call_python(reservations, "grow")
    order_queue(view)

    if stage.upsets != view.upsets or reservations.earliest < now:
        # A job has outlived its plan, or a reservation could not be kept. No promise holds, so begin again.
        reset(profile, view)
        stage.arrived, reservations.earliest = 0, math.inf
    else:
        forget_past(profile, now)
        forget_last(profile)
        for at in range(stage.finished, view.finished_count):
            change(profile, now, view.planned_end[view.finished[at]], view.size[view.finished[at]])
        if stage.finished < view.finished_count:
            _place_jobs(stage, view, 0, stage.arrived, True)
    if stage.arrived < view.arrived:
        _place_jobs(stage, view, stage.arrived, view.arrived, False)
    stage.arrived, stage.finished, stage.upsets = view.arrived, view.finished_count, view.upsets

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


def _build() -> Conservative:
    reservations = Reservations(start=floats())
    return Conservative(function=address_of(_conservative), profile=new_profile(), reservations=reservations, upsets=-1)


register(
    STAGES["backfill"],
    StageKind(
        "conservative",
        "Reserve for every job on arrival; after completions move each, in order, to its earliest slot.",
        (),
        _build,
        __file__,
    ),
)
