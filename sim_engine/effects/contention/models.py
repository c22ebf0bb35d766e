"""How much jobs truly slow each other. No scheduler sees this, except an oracle."""

from sim_engine.core.releases import count_below
from sim_engine.effects.contention.monitor import RESOURCES
from sim_engine.native import Block, Floats, Ints, compiled, inlined

MODELS = ("threshold", "smooth", "queueing", "table")
_THRESHOLD, _SMOOTH, _QUEUEING, _TABLE = range(len(MODELS))
_BUSIEST = 0.95  # a queue's utilisation stops here


class TrueSlowdowns(Block):
    """A slowdown is found by `forget_others`, then `add_other` for each other job on the node, then `slowdown_of`."""

    model: int
    pressure: Floats  # per job and resource
    sensitivity: Floats

    application: Ints  # per job
    applications: int
    pair: Floats  # of the table, ascending: application * applications + partner
    measured: Floats  # per such pair
    unmeasured: float

    others: Floats  # per resource: their pressure
    excess: float  # by the table, their slowdowns less 1 each


@inlined
def pressure_of(truth: TrueSlowdowns, job: int, resource: int, scale: float) -> float:
    return min(1.0, truth.pressure[job * RESOURCES + resource] * scale)


@inlined
def forget_others(truth: TrueSlowdowns) -> None:
    truth.excess = 0.0
    for resource in range(RESOURCES):
        truth.others[resource] = 0.0


@compiled
def add_other(truth: TrueSlowdowns, job: int, other: int, scale: float) -> None:
    if truth.model == _TABLE:
        pair = 1.0 * truth.application[job] * truth.applications + truth.application[other]
        at = count_below(truth.pair, len(truth.pair), pair)
        truth.excess += (
            truth.measured[at] if at < len(truth.pair) and truth.pair[at] == pair else truth.unmeasured
        ) - 1
    for resource in range(RESOURCES):
        truth.others[resource] += pressure_of(truth, other, resource, scale)


@compiled
def slowdown_of(truth: TrueSlowdowns, job: int, scale: float) -> float:
    slowdown = 1 + truth.excess
    for resource in range(RESOURCES):
        own, others = pressure_of(truth, job, resource, scale), truth.others[resource]
        sensitivity = truth.sensitivity[job * RESOURCES + resource]
        if truth.model == _THRESHOLD:
            slowdown += sensitivity * max(0.0, own + others - 1)
        elif truth.model == _SMOOTH:
            slowdown *= 1 + sensitivity * own * others
        elif truth.model == _QUEUEING:
            slowdown += sensitivity * own * ((1 - own / 2) / (1 - min(_BUSIEST, (own + others) / 2)) - 1)
    return slowdown


@compiled
def pair_slowdown(truth: TrueSlowdowns, job: int, partner: int) -> float:
    forget_others(truth)
    add_other(truth, job, partner, 1.0)
    return slowdown_of(truth, job, 1.0)
