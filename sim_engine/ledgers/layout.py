"""The state of the ledger that plans over time. Every resource is a counter with a timeline.

Counter OPEN is 0, and below that during maintenance of the whole machine. The pools follow, then the reservations'
whole nodes, each type of whole nodes, whose nodes need no names, each resource of each shared node, and last each
resource of the reservations' shared nodes.
"""

from typing import NoReturn

import numpy as np

from sim_engine.base.errors import PolicyError
from sim_engine.base.units import format_duration
from sim_engine.core.state import Batch, Ledger, Placer, State
from sim_engine.core.timelines import Timelines, least
from sim_engine.ledgers.shortages import limit_shortage, pool_shortage
from sim_engine.native import Block, Floats, Ints
from sim_engine.workloads.workload import Workload

OPEN, FIRST_POOL = range(2)


class Hardware(Block):
    pools: int
    resources: int  # of a node
    first_shared: int  # counter
    closes: bool  # OPEN is in use

    # Per type of node
    counter: Ints  # its first
    count: Ints
    capacity: Ints  # and per resource
    weight: Floats  # per resource: 1 over the most that any node has

    # Per tier, fastest first: the types, all whole or all shared, that have at least some speed
    tier_types: Ints
    tier_slowest: Ints  # the mask of those that have just that speed
    tier_speed: Floats
    tier_shared: Ints


class Slots(Block):
    """A slot holds a reservation's whole nodes of one type, or one of its shared nodes. It is empty at other times."""

    first: Ints  # per reservation, and one more
    types: Ints  # per reservation: a mask
    duration: Floats  # per reservation

    # Per slot
    kind: Ints
    nodes: Ints
    counter: Ints  # its first
    backing: Ints  # the counter of the same nodes outside the reservation


class RouteRows(Block):
    """Empty unless jobs list several partitions."""

    job: Ints  # per route
    row: Ints  # per route: where its demands, limits and claims lie at present
    in_row: Ints  # the inverse


class PlannerDemands(Block):
    """Per job, or per route if there are routes, as in `machine.requests`."""

    nodes: Ints
    part: Ints
    types: Ints
    pool: Ints
    reservation: Ints
    group: Ints


class Claims(Block):
    """Where and when each job is booked or runs: `nodes[i]` at `counter[i]`, for `first[job] <= i < stop[job]`."""

    first: Ints
    stop: Ints
    counter: Ints
    charged: Ints  # the counter that pays: the same, or that of a reservation's slot
    nodes: Ints
    begin: Floats
    end: Floats
    speed: Floats

    booked: Ints  # the first `booked_count` are the jobs with a booking
    booked_count: int
    slot: Ints  # per job: 1 + its place in `booked`, or 0


class Memo(Block):
    """Per group of like jobs, what the last searches found. While room only shrinks, a longer job fares no better."""

    era: int  # rises whenever room may have grown
    now: float
    usable_types: int
    failed_era: Ints
    failed_estimate: Floats
    found_era: Ints
    found_estimate: Floats
    found_time: Floats


class WindowChanges(Block):
    """Changes to counters over spans of time, by the time at which the scheduler learns of them."""

    known_at: Floats
    counter: Ints
    begin: Floats
    end: Floats
    amount: Ints
    applied: int
    edges: Floats  # ascending: every begin and end
    passed: int
    horizon: float  # an edge, after which repeating windows are missing; infinite if none repeats


class Planner(Ledger):
    lines: Timelines
    hardware: Hardware
    slots: Slots
    routes: RouteRows
    demands: PlannerDemands
    claims: Claims
    memo: Memo
    windows: WindowChanges
    placer: Placer
    candidates: Batch  # scratch: counters that have room
    ready: Floats  # scratch per shared node: the earliest time at which it has room
    ranked: Floats  # scratch for selecting among those
    fitted: int  # the job whose claims FITS has just written, or -1
    resizable: bool  # each processor is a node, and all nodes are alike and always in service
    hidden_at: int  # `view.disruptions` at the last HIDE

    _workload: Workload

    def shortage(self, state: State, job: int) -> str:
        now, end = state.now, state.now + state.estimate[job]
        free = np.array([least(self.lines, FIRST_POOL + pool, now, end) for pool in range(self.hardware.pools)])
        if least(self.lines, OPEN, now, end) < 0:
            return "it would run during maintenance"
        nodes = f"it needs {self.demands.nodes[job]} nodes, and fewer have room for it until {end:.15g}"
        return limit_shortage(state, job) or pool_shortage(self._workload, job, free) or nodes

    def refuse_horizon(self, state: State, job: int) -> NoReturn:
        assert self._workload.machine
        problem = f"{state.name_of(job)} still waits a year after the last submit, where repeating windows end."
        gap = min(window.gap for window in self._workload.machine.windows)
        if state.estimate[job] > gap:
            raise PolicyError(
                f"{problem} Its estimate is {format_duration(state.estimate[job])}, and a window leaves gaps of "
                f"{format_duration(gap)}. Use shorter estimates, or lengthen that window's 'every'."
            )
        raise PolicyError(f"{problem} Check that they leave room for it together, or list them without 'every'.")
