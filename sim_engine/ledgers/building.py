"""The parts of a run's state that a described machine adds."""

import math
from typing import Any

import numpy as np

from sim_engine.combinations.features import needs_node_plan
from sim_engine.core.ledger import EVERY_TYPE
from sim_engine.core.state import Batch, Ledger, Placer, Selector, UsageCounters
from sim_engine.core.timelines import Timelines, timeline_fields
from sim_engine.ledgers import layout
from sim_engine.ledgers.dependencies import dependency_parts
from sim_engine.ledgers.maintenance import downtime_changes, shares_of, slots_of
from sim_engine.ledgers.planner import serve_plan
from sim_engine.ledgers.pools import PoolLedger, pool_ledger_fields
from sim_engine.ledgers.usage_counters import usage_counters
from sim_engine.machine.resources import TYPED_GPUS
from sim_engine.native import Ints, address_of, floats, ints
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.workload import Workload


def machine_parts(workload: Workload, selector: Selector, placer: Placer) -> dict[str, Any]:
    """The fields of `State` that describe the machine. Where both ledgers would serve, the faster one is chosen."""
    machine, limits = workload.requests.machine, usage_counters(workload, selector.ignores_licenses)
    saves_every = machine.preemption.saves_every
    parts: dict[str, Any] = {
        "saves_every": math.inf if saves_every is None else saves_every,
        "restart_cost": machine.preemption.restart,
        "has_limits": len(limits.left) > 1,
        **dependency_parts(workload),
    }
    has_node_plan = needs_node_plan(workload)
    if not (has_node_plan or machine.pools or parts["has_dependencies"] or parts["has_limits"]):
        return parts
    if has_node_plan or selector.books_many:
        ledger: Ledger = _planner(workload, limits, placer)
    else:
        ledger = PoolLedger(**pool_ledger_fields(workload, limits))
    ledger._workload = workload
    return parts | {"ledger": ledger, "has_ledger": True}


def _planner(workload: Workload, limits: UsageCounters, placer: Placer) -> layout.Planner:
    requests = workload.requests
    hardware, slots, downtime, capacity = _counters(workload)
    demands = _demands(requests)
    jobs, groups = len(demands.nodes), int(demands.group.max()) + 1
    routes = requests.routes.job if requests.routes else ints(0)
    shared = sum(kind.shared << at for at, kind in enumerate(requests.types.values()))
    widths = np.maximum(len(requests.types), demands.nodes * (demands.types & shared > 0))
    per_claim = {name: ints(widths.sum()) for name in ("counter", "charged", "nodes")}
    return layout.Planner(
        function=address_of(serve_plan),
        plans=True,
        usable_types=EVERY_TYPE,
        counts_nodes=needs_node_plan(workload),
        top_speed=hardware.tier_speed[0],
        limits=limits,
        lines=Timelines(**timeline_fields(capacity, room=8)),
        hardware=hardware,
        slots=slots,
        routes=layout.RouteRows(job=routes, row=np.arange(len(routes)), in_row=np.arange(len(routes))),
        demands=demands,
        claims=layout.NodeClaims.zeros(jobs, first=np.cumsum(widths) - widths, **per_claim),
        memo=layout.SearchMemo.zeros(groups, version=1),
        downtime=downtime,
        placer=placer,
        candidates=Batch.zeros(len(capacity)),
        ready=floats(len(capacity)),
        ranked=floats(len(capacity)),
        fitted=-1,
    )


def _demands(requests: ResourceRequests) -> layout.PlannerDemands:
    return layout.PlannerDemands(
        nodes=requests.per_route(lambda jobs: jobs.requests.shapes.nodes).copy(),  # RESIZE changes it
        part=requests.per_route(lambda jobs: jobs.requests.shapes.part).ravel(),
        types=requests.per_route(lambda jobs: jobs.requests.shapes.types),
        pool=requests.per_route(lambda jobs: jobs.requests.pool_demand).ravel(),
        reservation=requests.per_route(lambda jobs: jobs.requests.reservation),
        group=requests.per_route(lambda jobs: jobs.requests.group),
    )


def _counters(workload: Workload) -> tuple[layout.Hardware, layout.ReservedSlots, layout.DowntimeChanges, Ints]:
    """Number the counters as `layout` says. The last result is the capacity of each."""
    requests, machine = workload.requests, workload.requests.machine
    kinds, shares = list(requests.types.values()), shares_of(requests)
    reserved = [share for share in shares if share.period < len(machine.reservations)]
    capacity = [0, *requests.pool_capacity]

    def add(amounts: list[int]) -> int:
        capacity.extend(amounts)
        return len(capacity) - len(amounts)

    of_slot = {share: add([0]) for share in reserved if share.node < 0}
    of_type = {at: add([kind.count]) for at, kind in enumerate(kinds) if not kind.shared}
    first_shared = len(capacity)
    of_type |= {at: add(requests.capacity[at].tolist() * kind.count) for at, kind in enumerate(kinds) if kind.shared}
    of_slot |= {share: add([0] * len(requests.resources)) for share in reserved if share.node >= 0}

    backing = [of_type[share.kind] + max(share.node, 0) * len(requests.resources) for share in shares]
    slots = slots_of(reserved, machine, [of_slot[own] for own in reserved], backing[: len(reserved)])
    hardware = _hardware(requests, [of_type[at] for at in range(len(kinds))], first_shared)
    return hardware, slots, downtime_changes(workload, shares, backing, slots), np.array(capacity, np.int64)


def _hardware(requests: ResourceRequests, counter: list[int], first_shared: int) -> layout.Hardware:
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
