"""The gate that lets a job start only on a box whose midplanes and cables no running job or reservation needs."""

import math

import numpy as np

from sim_engine.core.allocation import floats, ints
from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import PERMIT, RESERVED, STARTED
from sim_engine.core.state import Effect, State
from sim_engine.effects.admission import ROUNDED_BY
from sim_engine.effects.midplanes.boxes import Boxes
from sim_engine.metrics.occupancy import stranded_share
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints, address_of, compiled, inlined, move
from sim_engine.workloads.workload import Workload


class Wiring(Effect):
    """All of it is known to a scheduler."""

    boxes: Boxes

    # Per job
    kind: Ints
    slowdown: Floats  # its run time on a box of its kind, over that on a torus
    box: Ints  # of its last attempt or reservation
    begin: Floats  # of its last reservation
    end: Floats

    reserved: Ints  # the jobs that hold a reservation, by `begin`
    reservations: int
    instant: int  # for which they hold

    # Scratch, per box
    ready: Floats
    is_open: Ints

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        job, start, end, _ = schedule.stays
        held = np.diff(np.clip([start, end], *schedule.period), axis=0)[0]
        capacity = workload.machine_size * (schedule.period[1] - schedule.period[0])
        return {
            "stranded_capacity": stranded_share(workload, schedule.stays, schedule.period),
            "rounding_waste": float(held @ workload.amounts(ROUNDED_BY)[job] / capacity),
            "mesh_slowed_rate": float((self.slowdown[workload.measured] > 1).mean()),
        }


@inlined
def _length(wiring: Wiring, state: State, job: int) -> float:
    speed = state.ledger.top_speed if state.has_ledger else 1.0
    length = state.estimate[job] / speed * wiring.slowdown[job]
    return min(length, max(state.limit[job], state.estimate[job]) / speed) if state.progress.kills_delayed else length


@compiled
def _survey(wiring: Wiring, state: State, job: int, kind: int, begin: float) -> float:
    """Set `ready` to the job's earliest start from `begin` on in each box of a kind, and return the first of them.

    Claims come in the order of their beginnings, so a gap that is too short is never looked at again.
    """
    boxes, ready, length, kinds = wiring.boxes, wiring.ready, _length(wiring, state, job), len(wiring.boxes.first) - 1
    for box in range(boxes.first[kind], boxes.first[kind + 1]):
        ready[box] = begin
    for at in range(state.running_count + wiring.reservations):
        runs = at < state.running_count
        other = state.running[at] if runs else wiring.reserved[at - state.running_count]
        since, until = (-math.inf, state.planned_end[other]) if runs else (wiring.begin[other], wiring.end[other])
        if other != job and until > begin:
            row = wiring.box[other] * kinds + kind
            for place in range(boxes.first_clash[row], boxes.first_clash[row + 1]):
                box = boxes.clash[place]
                if since < ready[box] + length:
                    ready[box] = max(ready[box], until)
    soonest = math.inf
    for box in range(boxes.first[kind], boxes.first[kind + 1]):
        soonest = min(soonest, ready[box])
    return soonest


@compiled
def _mark_open(wiring: Wiring, state: State, job: int, first_kind: int, begin: float) -> None:
    """Set `is_open` for the boxes of one form: 1 if no other job needs any of it while this one would run."""
    boxes, kinds, end = wiring.boxes, len(wiring.boxes.first) - 1, begin + _length(wiring, state, job)
    for box in range(len(wiring.is_open)):
        wiring.is_open[box] = 1
    for at in range(state.running_count + wiring.reservations):
        runs = at < state.running_count
        other = state.running[at] if runs else wiring.reserved[at - state.running_count]
        overlaps = state.planned_end[other] > begin if runs else wiring.begin[other] < end and wiring.end[other] > begin
        if overlaps and other != job:
            row = wiring.box[other] * kinds + first_kind
            for place in range(boxes.first_clash[row], boxes.first_clash[row + boxes.sizes]):
                wiring.is_open[boxes.clash[place]] = 0


@compiled
def _choose(wiring: Wiring, state: State, job: int, begin: float) -> None:
    """Give the job, of the boxes that are ready first, the one that blocks the fewest open boxes.

    A job keeps the box that was reserved for it at that time, since later reservations rest on that.
    """
    boxes, kind, kinds = wiring.boxes, wiring.kind[job], len(wiring.boxes.first) - 1
    begin = _survey(wiring, state, job, kind, begin)
    if wiring.begin[job] != begin or wiring.ready[wiring.box[job]] != begin:
        first_kind, fewest = kind - kind % boxes.sizes, len(wiring.is_open) + 1
        _mark_open(wiring, state, job, first_kind, begin)
        for box in range(boxes.first[kind], boxes.first[kind + 1]):
            if wiring.is_open[box]:
                row, blocked = box * kinds + first_kind, 0
                for place in range(boxes.first_clash[row], boxes.first_clash[row + boxes.sizes]):
                    blocked += wiring.is_open[boxes.clash[place]]
                if blocked < fewest:
                    wiring.box[job], fewest = box, blocked
    wiring.begin[job], wiring.end[job] = begin, begin + _length(wiring, state, job)


@inlined
def _unlist(wiring: Wiring, job: int) -> None:
    for at in range(wiring.reservations):
        if wiring.reserved[at] == job:
            wiring.reservations -= 1
            move(wiring.reserved, at, at + 1, wiring.reservations - at)
            return


@inlined
def _list(wiring: Wiring, job: int) -> None:
    at = wiring.reservations
    while at and wiring.begin[wiring.reserved[at - 1]] > wiring.begin[job]:
        wiring.reserved[at] = wiring.reserved[at - 1]
        at -= 1
    wiring.reserved[at] = job
    wiring.reservations += 1


@compiled
def _guard(wiring: Wiring, state: State, event: int, job: int) -> int:
    if wiring.instant != state.instants:
        wiring.instant, wiring.reservations = state.instants, 0
    if event == PERMIT:
        state.not_before = _survey(wiring, state, job, wiring.kind[job], state.not_before)
    elif event == RESERVED or event == STARTED:
        _unlist(wiring, job)
        begin = state.now if event == STARTED else state.not_before
        if begin < math.inf:
            _choose(wiring, state, job, begin)
        if event == STARTED:
            set_pace(wiring, state, job, 1 / wiring.slowdown[job])
        elif begin < math.inf:
            _list(wiring, job)
    return 0


def new_wiring(boxes: Boxes, kind: Ints, slowdown: Floats) -> Wiring:
    return Wiring(
        function=address_of(_guard),
        gates=True,
        boxes=boxes,
        kind=kind,
        slowdown=slowdown,
        box=boxes.first[kind],
        begin=np.full(len(kind), math.inf),
        end=floats(len(kind)),
        reserved=ints(len(kind)),
        ready=floats(boxes.first[-1]),
        is_open=ints(boxes.first[-1]),
    )
