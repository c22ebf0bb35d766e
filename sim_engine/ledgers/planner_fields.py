"""Setting up a `Planner` for an empty machine."""

import math
from typing import Any

import numpy as np

from sim_engine.core.state import Batch, Selector
from sim_engine.core.timelines import Timelines, timeline_fields
from sim_engine.ledgers import layout
from sim_engine.ledgers.maintenance import DowntimeShare, downtime_changes, shares_of, slots_of
from sim_engine.ledgers.planner import serve_plan
from sim_engine.machine.resources import LICENSE, TYPED_GPUS
from sim_engine.native import Ints, address_of, floats, ints
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.workload import Workload


def planner_fields(workload: Workload, selector: Selector) -> dict[str, Any]:
    """The fields of a `Planner`, except those that a `NodeMap` gets in the same way."""
    requests, machine = workload.requests, workload.requests.machine
    shares = shares_of(requests)
    reserved = [share for share in shares if share.period < len(machine.reservations)]
    hardware, capacity, of_slot = _counters(requests, reserved)
    backing = [hardware.counter[share.kind] + max(share.node, 0) * hardware.resources for share in shares]
    slots = slots_of(reserved, machine, of_slot, backing[: len(reserved)])

    demands = demands_of(requests, selector, requests.per_route(lambda jobs: jobs.requests.group))
    shared = sum(kind.shared << at for at, kind in enumerate(requests.types.values()))
    widths = np.maximum(len(requests.types), demands.nodes * (demands.types & shared > 0))
    per_claim = {name: ints(widths.sum()) for name in ("counter", "charged", "nodes")}
    return {
        "function": address_of(serve_plan),
        "lines": Timelines(**timeline_fields(capacity, room=8)),
        "hardware": hardware,
        "slots": slots,
        "demands": demands,
        "claims": layout.NodeClaims.zeros(len(widths), first=np.cumsum(widths) - widths, **per_claim),
        "memo": layout.SearchMemo.zeros(int(demands.group.max()) + 1, version=1),
        "downtime": downtime_changes(workload, shares, backing, slots),
        "candidates": Batch.zeros(len(capacity)),
        "ready": floats(len(capacity)),
        "ranked": floats(len(capacity)),
    }


def pool_demand_of(requests: ResourceRequests[Any], selector: Selector) -> Ints:
    """Per route and pool. Licences that the selector does not reserve are counted among the usage limits instead."""
    counted = [not (selector.ignores_licenses and name.startswith(LICENSE)) for name in requests.machine.pools]
    return (requests.per_route(lambda jobs: jobs.requests.pool_demand) * np.array(counted, bool)).ravel()


def demands_of(requests: ResourceRequests[Any], selector: Selector, group: Ints) -> layout.PlannerDemands:
    """Choosing a route swaps rows, and RESIZE changes `nodes`, so a run has its own copy of those."""
    return layout.PlannerDemands(
        nodes=requests.per_route(lambda jobs: jobs.requests.shapes.nodes).copy(),
        part=requests.per_route(lambda jobs: jobs.requests.shapes.part).ravel(),
        types=requests.per_route(lambda jobs: jobs.requests.shapes.types),
        pool=pool_demand_of(requests, selector),
        reservation=requests.per_route(lambda jobs: jobs.requests.reservation),
        group=group.copy() if requests.routes else group,
    )


def hardware_of(requests: ResourceRequests[Any]) -> tuple[layout.Hardware, Ints]:
    """The hardware, and the capacity of each counter, for a planner that has no counters for reservations."""
    return _counters(requests, [])[:2]


def _counters(requests: ResourceRequests[Any], slots: list[DowntimeShare]) -> tuple[layout.Hardware, Ints, list[int]]:
    """Number the counters as `layout` says. Return the hardware, each counter's capacity, and each slot's counter."""
    kinds = list(requests.types.values())
    capacity = [0, *requests.pool_capacity]

    def add(amounts: list[int]) -> int:
        capacity.extend(amounts)
        return len(capacity) - len(amounts)

    of_slot = {share: add([0]) for share in slots if share.node < 0}
    of_type = {at: add([kind.count]) for at, kind in enumerate(kinds) if not kind.shared}
    first_shared = len(capacity)
    of_type |= {at: add(requests.capacity[at].tolist() * kind.count) for at, kind in enumerate(kinds) if kind.shared}
    of_slot |= {share: add([0] * len(requests.resources)) for share in slots if share.node >= 0}
    hardware = _hardware(requests, [of_type[at] for at in range(len(kinds))], first_shared)
    return hardware, np.array(capacity, np.int64), [of_slot[share] for share in slots]


def _hardware(requests: ResourceRequests[Any], counter: list[int], first_shared: int) -> layout.Hardware:
    machine, kinds = requests.machine, list(requests.types.values())

    def mask(speed: float, shared: bool, up_to: float) -> int:
        return sum(1 << at for at, kind in enumerate(kinds) if kind.shared == shared and speed <= kind.speed <= up_to)

    tiers = sorted(dict.fromkeys((kind.speed, kind.shared) for kind in kinds), key=lambda tier: -tier[0])
    return layout.Hardware(
        pools=len(machine.pools),
        resources=len(requests.resources),
        first_shared=first_shared,
        has_full_downtime=any(not machine.taken_by(period) for period in machine.maintenance),
        counter=counter,
        count=requests.counts,
        capacity=requests.capacity.ravel(),
        weight=[not name.startswith(TYPED_GPUS) for name in requests.resources] / requests.capacity.max(axis=0),
        tier_types=[mask(*tier, math.inf) for tier in tiers],
        tier_slowest=[mask(*tier, tier[0]) for tier in tiers],
        tier_speed=[speed for speed, _ in tiers],
        tier_shared=[shared for _, shared in tiers],
    )
