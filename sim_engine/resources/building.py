"""The parts of a run's state that a described machine adds."""

import math
from typing import Any

import numpy as np

from sim_engine.core.allocation import floats, ints
from sim_engine.core.ledger import EVERY_TYPE
from sim_engine.core.reruns import rerun_if_failed
from sim_engine.core.state import Batch, Dependencies, Limits, Placer
from sim_engine.machine.calendar import horizon_of, starts_of
from sim_engine.machine.graph import Edges
from sim_engine.machine.model import Machine, Maintenance
from sim_engine.machine.requests import Requests
from sim_engine.native import Ints, address_of
from sim_engine.resources.layout import FIRST_POOL, OPEN, Claims, Hardware, Memo, Planner, PlannerDemands, WindowChanges
from sim_engine.resources.planner import serve_plan
from sim_engine.resources.pools import Holders, PoolLedger, serve_pools
from sim_engine.resources.timelines import new_timelines
from sim_engine.workloads.workload import Workload


def machine_parts(workload: Workload, books_many: bool, placer: Placer) -> dict[str, Any]:
    """Fields of `State`. The cheaper ledger serves wherever it can."""
    machine, counters = workload.machine, workload.requests.counters
    assert machine
    limits = Limits(
        by_size=counters.by_size,
        counter=counters.counter.ravel(),
        takes=counters.takes.ravel(),
        left=counters.capacity.copy(),
    )
    saves_every = machine.preemption.saves_every
    parts: dict[str, Any] = {
        "saves_every": math.inf if saves_every is None else saves_every,
        "restart_cost": machine.preemption.restart,
        "has_limits": len(limits.by_size) > 0,
        "has_dependencies": machine.dependencies,
    }
    if machine.dependencies:
        parts["dependencies"] = graph = _dependencies(workload, workload.requests.edges)
        parts["eligible"] = floats(len(workload))
        parts["rerun_if_failed"] = address_of(rerun_if_failed) if graph.failures.any() else 0
    if _needs_a_plan(machine, workload.requests):
        ledger: Planner | PoolLedger = _planner(workload, machine, limits, placer)
    elif machine.pools or machine.dependencies or parts["has_limits"]:
        ledger = _planner(workload, machine, limits, placer) if books_many else _pool_ledger(workload, limits)
    else:
        return parts
    ledger._workload, ledger.usable_types = workload, EVERY_TYPE
    return parts | {"ledger": ledger, "has_ledger": True}


def _needs_a_plan(machine: Machine, requests: Requests) -> bool:
    """Whether anything but pools can keep a job from free processors."""
    kind, *others = requests.types.values()
    if machine.windows or others or kind.shared or kind.speed != 1 or kind.cores > 1:
        return True
    return bool(machine.nodes) and not requests.one_node_per_processor


def _dependencies(workload: Workload, edges: Edges) -> Dependencies:
    order = np.argsort(edges.before, kind="stable")
    return Dependencies(
        first=np.searchsorted(edges.before[order], np.arange(len(workload) + 1)),
        successor=edges.after[order],
        unfinished=np.bincount(edges.after, minlength=len(workload)),
        think_time=workload.amounts("think_time"),
        hidden=workload.is_task,
        failures=workload.amounts("failures") * workload.is_task,
        whole_work=floats(0),
    )


def _pool_ledger(workload: Workload, limits: Limits) -> PoolLedger:
    capacity = workload.requests.pool_capacity
    return PoolLedger(
        function=address_of(serve_pools),
        speed=1.0,
        top_speed=1.0,
        limits=limits,
        demand=workload.requests.pool_demand.ravel(),
        seeks=True,
        reach=workload.requests.pool_reach,
        until=np.empty(len(workload)),
        holders=Holders(time=floats(), job=ints()),
        free=capacity.copy(),
        passed=ints(len(capacity)),
        shadow=math.inf,
        spare=ints(len(capacity)),
    )


def _planner(workload: Workload, machine: Machine, limits: Limits, placer: Placer) -> Planner:
    requests, jobs = workload.requests, len(workload)
    hardware, capacity = _hardware(machine, requests)
    shapes, groups = requests.shapes, int(requests.group.max()) + 1
    shared = sum(kind.shared << at for at, kind in enumerate(requests.types.values()))
    widths = np.maximum(len(requests.types), shapes.nodes * (shapes.types & shared > 0))
    first = np.cumsum(widths) - widths
    return Planner(
        function=address_of(serve_plan),
        plans=True,
        top_speed=hardware.tier_speed[0],
        limits=limits,
        lines=new_timelines(capacity),
        hardware=hardware,
        demands=PlannerDemands(
            nodes=shapes.nodes,
            part=shapes.part.ravel(),
            types=shapes.types,
            pool=requests.pool_demand.ravel(),
            reservation=requests.reservation,
            group=requests.group,
        ),
        claims=Claims(
            first=first,
            **{name: ints(widths.sum()) for name in ("counter", "nodes")},
            **{name: ints(jobs) for name in ("stop", "booked", "slot")},
            **{name: floats(jobs) for name in ("begin", "end", "speed")},
        ),
        memo=Memo(
            era=1,
            **{name: ints(groups) for name in ("failed_era", "found_era")},
            **{name: floats(groups) for name in ("failed_estimate", "found_estimate", "found_time")},
        ),
        windows=_window_changes(workload, machine, hardware),
        placer=placer,
        candidates=Batch(job=ints(len(capacity)), key=floats(len(capacity))),
        ready=floats(len(capacity)),
        ranked=floats(len(capacity)),
        fitted=-1,
    )


def _hardware(machine: Machine, requests: Requests) -> tuple[Hardware, Ints]:
    """With the capacity of every counter."""
    kinds = list(requests.types.values())
    capacity = [0, *requests.pool_capacity, *[0] * len(machine.reservations)]
    counter = ints(len(kinds))
    for at in (at for at, kind in enumerate(kinds) if not kind.shared):
        counter[at] = len(capacity)
        capacity.append(kinds[at].count)
    first_shared = len(capacity)
    for at in (at for at, kind in enumerate(kinds) if kind.shared):
        counter[at] = len(capacity)
        capacity += requests.capacity[at].tolist() * kinds[at].count

    def mask(speed: float, shared: bool, up_to: float) -> int:
        return sum(1 << at for at, kind in enumerate(kinds) if kind.shared == shared and speed <= kind.speed <= up_to)

    tiers = sorted(dict.fromkeys((kind.speed, kind.shared) for kind in kinds), key=lambda tier: -tier[0])
    reserved = [next(iter(machine.taken_by(window))) for window in machine.reservations.values()]
    hardware = Hardware(
        pools=len(machine.pools),
        resources=len(requests.resources),
        first_shared=first_shared,
        closes=any(not machine.taken_by(window) for window in machine.maintenance),
        counter=counter,
        count=requests.counts,
        capacity=requests.capacity.ravel(),
        weight=1 / requests.capacity.max(axis=0),
        tier_types=[mask(*tier, math.inf) for tier in tiers],
        tier_slowest=[mask(*tier, tier[0]) for tier in tiers],
        tier_speed=[speed for speed, _ in tiers],
        tier_shared=[shared for _, shared in tiers],
        reserved_type=[list(requests.types).index(name) for name in reserved],
    )
    return hardware, np.array(capacity, np.int64)


def _window_changes(workload: Workload, machine: Machine, hardware: Hardware) -> WindowChanges:
    """Windows close shared nodes from the last one down, each window the next ones."""
    types = workload.requests.types
    closed = dict.fromkeys(types, 0)
    rows = [np.empty((0, 5))]
    for number, window in enumerate(machine.windows):
        changes = [] if machine.taken_by(window) else [(OPEN, -1)]
        for name, count in machine.taken_by(window).items():
            kind, first = types[name], hardware.counter[list(types).index(name)]
            if kind.shared:
                nodes = (-1 - closed[name] - np.arange(count)) % kind.count
                changes += [(first + node * hardware.resources, -kind.cores) for node in nodes]
                closed[name] += count
            else:
                changes.append((first, -count))
            if not isinstance(window, Maintenance):
                changes.append((FIRST_POOL + hardware.pools + number, count))
        begin = starts_of(window, workload)
        known_at = begin if isinstance(window, Maintenance) and not window.announced else begin - math.inf
        spans = np.column_stack([known_at, begin, begin + window.duration])
        rows.append(np.hstack([np.repeat(spans, len(changes), axis=0), np.tile(changes, (len(spans), 1))]))
    table = np.concatenate(rows)
    known_at, begin, end, counter, amount = table[np.lexsort((table[:, 1], table[:, 0]))].T
    repeats = any(window.every for window in machine.windows)
    horizon = horizon_of(workload) if repeats else math.inf
    edges = np.unique(np.concatenate([begin, end, [horizon] * repeats]))
    return WindowChanges(
        known_at=known_at, begin=begin, end=end, counter=counter, amount=amount, edges=edges, horizon=horizon
    )
