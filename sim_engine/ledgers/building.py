"""The parts of a run's state that a described machine adds."""

import math
from typing import Any

import numpy as np

from sim_engine.combinations.features import needs_node_plan
from sim_engine.core.ledger import EVERY_TYPE
from sim_engine.core.state import Ledger, Placer, Selector, UsageCounters
from sim_engine.ledgers import layout
from sim_engine.ledgers.dependencies import dependency_parts
from sim_engine.ledgers.node_map.building import can_be_mapped, node_map_fields
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.ledgers.planner_fields import planner_fields
from sim_engine.ledgers.pools import PoolLedger, pool_ledger_fields
from sim_engine.ledgers.usage_counters import usage_counters
from sim_engine.native import ints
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
        ledger: Ledger = _planner(workload, limits, selector, placer)
    else:
        ledger = PoolLedger(**pool_ledger_fields(workload, limits))
    ledger._workload = workload
    return parts | {"ledger": ledger, "has_ledger": True}


def _planner(workload: Workload, limits: UsageCounters, selector: Selector, placer: Placer) -> layout.Planner:
    counts_nodes = needs_node_plan(workload)
    is_mapped = selector.books_whole_nodes and counts_nodes and can_be_mapped(workload)
    fields = (node_map_fields if is_mapped else planner_fields)(workload, selector)
    routes = workload.requests.routes.job if workload.requests.routes else ints(0)
    return (NodeMap if is_mapped else layout.Planner)(
        plans=True,
        usable_types=EVERY_TYPE,
        counts_nodes=counts_nodes,
        top_speed=fields["hardware"].tier_speed[0],
        limits=limits,
        routes=layout.RouteRows(job=routes, row=np.arange(len(routes)), in_row=np.arange(len(routes))),
        placer=placer,
        fitted=-1,
        **fields,
    )
