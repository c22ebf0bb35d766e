"""The state of the `Planner`, in which every resource is a numbered counter with a timeline of what is free.

The counters are, in order: OPEN, the pools, the whole nodes of each advance reservation, each type of whole nodes, each
resource of each shared node, and each resource of the reservations' shared nodes.
"""

from typing import NoReturn

import numpy as np

from sim_engine.base.errors import PolicyError
from sim_engine.base.units import format_duration
from sim_engine.core.state import Batch, Ledger, Placer, State
from sim_engine.core.timelines import Timelines, least
from sim_engine.native import Block, Floats, Ints

OPEN = 0  # this counter is negative while the whole machine is in maintenance, and otherwise 0
FIRST_POOL = 1


class Hardware(Block):
    pools: int
    resources: int  # how many a node has, such as cores and memory
    first_shared: int  # the first counter of a shared node
    has_full_downtime: bool  # some maintenance period takes the whole machine

    # Per type of node
    counter: Ints  # its first counter
    count: Ints
    capacity: Ints  # per type and resource
    weight: Floats  # per resource: 1 over the most that any node has

    # Per tier, fastest first. A tier is the types, all whole or all shared, whose speed is at least `tier_speed`.
    tier_types: Ints
    tier_slowest: Ints  # the mask of the types that have exactly that speed
    tier_speed: Floats
    tier_shared: Ints


class ReservedSlots(Block):
    """A slot holds a reservation's whole nodes of one type, or one of its shared nodes. It is empty at other times."""

    first: Ints  # per reservation, and one more
    types: Ints  # per reservation: a mask
    duration: Floats  # per reservation

    # Per slot
    kind: Ints
    nodes: Ints
    counter: Ints  # its first counter
    backing: Ints  # the counter of the same nodes outside the reservation


class RouteRows(Block):
    """Empty unless jobs list several partitions."""

    job: Ints  # per route
    row: Ints  # per route: where its demands, limits and claims lie at present
    in_row: Ints  # per row: the route that lies there


class PlannerDemands(Block):
    """Per job, or per route if there are routes, as in `ResourceRequests`."""

    nodes: Ints
    part: Ints
    types: Ints
    pool: Ints
    reservation: Ints
    group: Ints


class NodeClaims(Block):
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
    booking: Ints  # per job: 1 + its place in `booked`, or 0


class SearchMemo(Block):
    """What the last searches found for each group of like jobs. Until room grows, a longer job cannot do better."""

    version: int  # rises whenever room may have grown
    now: float
    usable_types: int
    failed_version: Ints
    failed_estimate: Floats
    found_version: Ints
    found_estimate: Floats
    found_time: Floats


class DowntimeChanges(Block):
    """Changes to counters over spans of time, by the time at which the scheduler learns of them."""

    known_at: Floats
    counter: Ints
    begin: Floats
    end: Floats
    amount: Ints
    applied: int  # how many changes have been made
    edges: Floats  # ascending: every begin and end
    passed: int  # how many edges lie in the past
    horizon: float  # the last time for which repeating periods are laid out; infinite if none repeats


class Planner(Ledger):
    lines: Timelines
    hardware: Hardware
    slots: ReservedSlots
    routes: RouteRows
    demands: PlannerDemands
    claims: NodeClaims
    memo: SearchMemo
    downtime: DowntimeChanges
    placer: Placer
    candidates: Batch  # scratch: counters that have room
    ready: Floats  # scratch per shared node: the earliest time at which it has room
    ranked: Floats  # scratch for selecting among those
    fitted: int  # the job whose claims FITS has just written, or -1
    hidden_at: int  # `view.disruptions` at the last HIDE
    has_lost_capacity: bool  # an effect has changed a counter, and a `NodeMap` has not yet looked at it

    def shortage(self, state: State, job: int) -> str:
        now, end = state.now, state.now + state.estimate[job]
        free = np.array([least(self.lines, FIRST_POOL + pool, now, end) for pool in range(self.hardware.pools)])
        if least(self.lines, OPEN, now, end) < 0:
            return "it would run during maintenance"
        nodes = f"it needs {self.demands.nodes[job]} nodes, and fewer have room for it until {end:.15g}"
        return self._limit_or_pool_shortage(state, job, free) or nodes

    def refuse_horizon(self, state: State, job: int) -> NoReturn:
        problem = (
            f"{state.name_of(job)} still waits a year after the last submit, which is as far as repeating "
            "maintenance periods and reservations are planned."
        )
        gap = min(period.gap for period in self._workload.requests.machine.periods)
        if state.estimate[job] > gap:
            raise PolicyError(
                f"{problem} Its estimate is {format_duration(state.estimate[job])}, and one of them leaves gaps of "
                f"{format_duration(gap)}. Use shorter estimates, or raise its 'every'."
            )
        raise PolicyError(f"{problem} Check that they leave room for it together, or list them without 'every'.")
