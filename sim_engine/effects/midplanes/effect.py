"""The gate that lets a job start only on a box whose midplanes and cables no running job or reservation needs."""

import math

import numpy as np

from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import PERMIT, RESERVED, STARTED
from sim_engine.core.state import State
from sim_engine.effects.draws import job_draws
from sim_engine.effects.midplanes.boxes import WIRINGS, Boxes, build_boxes, sizes_of
from sim_engine.effects.midplanes.settings import ROUNDED_BY, Midplanes
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.section import EffectContext
from sim_engine.metrics.occupancy import stranded_share
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints, address_of, compiled, floats, inlined, ints, move
from sim_engine.workloads.workload import Workload


class BoxGate(ReportingEffect):
    """Which box each job holds or has reserved. A scheduler may read all of it."""

    boxes: Boxes

    # Per job
    kind: Ints
    slowdown: Floats  # its run time on a box of its kind, over that on a torus
    box: Ints  # of its last attempt or reservation
    begin: Floats  # of its last reservation
    end: Floats

    reserved: Ints  # the jobs that hold a reservation, by `begin`
    reservations: int
    instant: int  # the number of the instant in which the reservations were made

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
            "mesh_slowed_rate": float((self.slowdown[workload.counted] > 1).mean()),
        }


@inlined
def _length(gate: BoxGate, state: State, job: int) -> float:
    speed = state.ledger.top_speed if state.has_ledger else 1.0
    length = state.estimate[job] / speed * gate.slowdown[job]
    return min(length, max(state.limit[job], state.estimate[job]) / speed) if state.progress.kills_delayed else length


@compiled
def _find_ready_times(gate: BoxGate, state: State, job: int, kind: int, begin: float) -> float:
    """Set `ready` to the job's earliest start from `begin` on in each box of a kind, and return the first of them.

    Claims come in the order of their beginnings, so a gap that is too short is never looked at again.
    """
    boxes, ready, length, kinds = gate.boxes, gate.ready, _length(gate, state, job), len(gate.boxes.first) - 1
    for box in range(boxes.first[kind], boxes.first[kind + 1]):
        ready[box] = begin
    for at in range(state.running_count + gate.reservations):
        runs = at < state.running_count
        other = state.running[at] if runs else gate.reserved[at - state.running_count]
        since, until = (-math.inf, state.planned_end[other]) if runs else (gate.begin[other], gate.end[other])
        if other != job and until > begin:
            row = gate.box[other] * kinds + kind
            for place in range(boxes.first_clash[row], boxes.first_clash[row + 1]):
                box = boxes.clash[place]
                if since < ready[box] + length:
                    ready[box] = max(ready[box], until)
    soonest = math.inf
    for box in range(boxes.first[kind], boxes.first[kind + 1]):
        soonest = min(soonest, ready[box])
    return soonest


@compiled
def _mark_open(gate: BoxGate, state: State, job: int, first_kind: int, begin: float) -> None:
    """Set `is_open` for the boxes of one form: 1 if no other job needs any of it while this one would run."""
    boxes, kinds, end = gate.boxes, len(gate.boxes.first) - 1, begin + _length(gate, state, job)
    for box in range(len(gate.is_open)):
        gate.is_open[box] = 1
    for at in range(state.running_count + gate.reservations):
        runs = at < state.running_count
        other = state.running[at] if runs else gate.reserved[at - state.running_count]
        overlaps = state.planned_end[other] > begin if runs else gate.begin[other] < end and gate.end[other] > begin
        if overlaps and other != job:
            row = gate.box[other] * kinds + first_kind
            for place in range(boxes.first_clash[row], boxes.first_clash[row + boxes.sizes]):
                gate.is_open[boxes.clash[place]] = 0


@compiled
def _choose_box(gate: BoxGate, state: State, job: int, begin: float) -> None:
    """Give the job, of the boxes that are ready first, the one that blocks the fewest open boxes.

    A job keeps the box that was reserved for it at that time, since later reservations rest on that.
    """
    boxes, kind, kinds = gate.boxes, gate.kind[job], len(gate.boxes.first) - 1
    begin = _find_ready_times(gate, state, job, kind, begin)
    if gate.begin[job] != begin or gate.ready[gate.box[job]] != begin:
        first_kind, fewest = kind - kind % boxes.sizes, len(gate.is_open) + 1
        _mark_open(gate, state, job, first_kind, begin)
        for box in range(boxes.first[kind], boxes.first[kind + 1]):
            if gate.is_open[box]:
                row, blocked = box * kinds + first_kind, 0
                for place in range(boxes.first_clash[row], boxes.first_clash[row + boxes.sizes]):
                    blocked += gate.is_open[boxes.clash[place]]
                if blocked < fewest:
                    gate.box[job], fewest = box, blocked
    gate.begin[job], gate.end[job] = begin, begin + _length(gate, state, job)


@inlined
def _cancel_reservation(gate: BoxGate, job: int) -> None:
    for at in range(gate.reservations):
        if gate.reserved[at] == job:
            gate.reservations -= 1
            move(gate.reserved, at, at + 1, gate.reservations - at)
            return


@inlined
def _add_reservation(gate: BoxGate, job: int) -> None:
    at = gate.reservations
    while at and gate.begin[gate.reserved[at - 1]] > gate.begin[job]:
        gate.reserved[at] = gate.reserved[at - 1]
        at -= 1
    gate.reserved[at] = job
    gate.reservations += 1


@compiled
def _gate_jobs(gate: BoxGate, state: State, event: int, job: int) -> int:
    if gate.instant != state.instants:
        gate.instant, gate.reservations = state.instants, 0
    if event == PERMIT:
        state.proposed_start = _find_ready_times(gate, state, job, gate.kind[job], state.proposed_start)
    elif event == RESERVED or event == STARTED:
        _cancel_reservation(gate, job)
        begin = state.now if event == STARTED else state.reserved_start
        if begin < math.inf:
            _choose_box(gate, state, job, begin)
        if event == STARTED:
            set_pace(gate, state, job, 1 / gate.slowdown[job])
        elif begin < math.inf:
            _add_reservation(gate, job)
    return 0


def new_gate(keys: Midplanes, context: EffectContext) -> BoxGate:
    workload, (grid, shapes) = context.workload, keys.layout()
    boxes, rank = build_boxes(grid, shapes, keys.wiring), np.searchsorted(keys.box_sizes(workload), workload.size)
    is_sensitive = job_draws(workload, context.seed, "bandwidth-sensitive") < keys.sensitive
    is_slowed = is_sensitive & (sizes_of(shapes)[rank] > 1) & (keys.wiring == "mesh")
    form = np.where(is_sensitive, 0, len(WIRINGS[keys.wiring]) - 1)
    kind = form * boxes.sizes + rank
    return BoxGate.zeros(
        len(kind),
        function=address_of(_gate_jobs),
        gates=True,
        boxes=boxes,
        kind=kind,
        slowdown=1 + keys.mesh_overhead * is_slowed,
        box=boxes.first[kind],
        begin=np.full(len(kind), math.inf),
        ready=floats(boxes.first[-1]),
        is_open=ints(boxes.first[-1]),
    )
