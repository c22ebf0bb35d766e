"""Who runs on each shared node of a described machine."""

from sim_engine.effects.contention.models import TrueSlowdowns, add_other, forget_others, slowdown_of
from sim_engine.ledgers.layout import Planner
from sim_engine.native import Block, Floats, Ints, compiled, inlined

END = -1


class Tenants(Block):
    """For each shared node, a linked list of the planner's claims of running jobs."""

    first: Ints  # per counter
    following: Ints  # per claim
    job: Ints  # per claim
    scale: Floats  # per claim: of the job's pressure on that node
    per_core: Floats  # per counter: that scale for each core; 0 if pressures do not depend on cores


@inlined
def on_shared_nodes(planner: Planner, job: int) -> bool:
    is_shared = False
    for claim in range(planner.claims.first[job], planner.claims.stop[job]):
        is_shared |= planner.claims.counter[claim] >= planner.hardware.first_shared
    return is_shared


@compiled
def move_in(tenants: Tenants, planner: Planner, job: int) -> None:
    cores = planner.demands.part[job * planner.hardware.resources]
    for claim in range(planner.claims.first[job], planner.claims.stop[job]):
        node = planner.claims.counter[claim]
        if node < planner.hardware.first_shared:  # under `slurm`, a job may have whole nodes beside shared ones
            continue
        tenants.job[claim], tenants.following[claim], tenants.first[node] = job, tenants.first[node], claim
        tenants.scale[claim] = cores * tenants.per_core[node] if tenants.per_core[node] else 1.0


@compiled
def move_out(tenants: Tenants, planner: Planner, job: int) -> None:
    for claim in range(planner.claims.first[job], planner.claims.stop[job]):
        node = planner.claims.counter[claim]
        if node < planner.hardware.first_shared:
            continue
        before = tenants.first[node]
        if before == claim:
            tenants.first[node] = tenants.following[claim]
        else:
            while tenants.following[before] != claim:
                before = tenants.following[before]
            tenants.following[before] = tenants.following[claim]


@compiled
def worst_slowdown(tenants: Tenants, planner: Planner, truth: TrueSlowdowns, job: int) -> float:
    """The job's highest slowdown over its nodes, or 0 if it shares none of them."""
    worst = 0.0
    for claim in range(planner.claims.first[job], planner.claims.stop[job]):
        other = tenants.first[planner.claims.counter[claim]]
        if other != END and tenants.following[other] != END:
            forget_others(truth)
            while other != END:
                if other != claim:
                    add_other(truth, job, tenants.job[other], tenants.scale[other])
                other = tenants.following[other]
            worst = max(worst, slowdown_of(truth, job, tenants.scale[claim]))
    return worst
