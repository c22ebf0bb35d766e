"""Why free resources stand idle. They are set against what the waiting jobs ask for, and take those jobs' causes."""

from sim_engine.causes.kinds import Use
from sim_engine.causes.layout import Observation
from sim_engine.causes.picture import NOTHING
from sim_engine.native import compiled, inlined
from sim_engine.native.bits import lowest_bit

# `Use`, as the plain numbers that compiled code takes
USES = len(Use)
USED, NO_JOBS, RESERVED, KEPT, OVERLOOKED, GATED, TOO_FEW, IN_PIECES, STRANDED, LIMITED, HELD_UP, UNWANTED = range(USES)


@compiled
def add_demand(seen: Observation, cohort: int, members: int) -> None:
    """Count some more of a cohort's jobs under its `use`, or fewer if the number is negative."""
    cohorts, shapes, idleness, resources = seen.cohorts, seen.shapes, seen.idleness, seen.shapes.resources
    shape, short = cohorts.shape[cohort], cohorts.short[cohort]
    for resource in range(resources):
        need = shapes.need[shape * resources + resource]
        if need:
            is_short = short in (NOTHING, resource) or (short < resources and shapes.takes_whole[shape] == 1)
            at = (cohorts.use[cohort] if is_short else STRANDED) * len(shapes.types) + shapes.mask[shape]
            idleness.demand[at * resources + resource] += need * cohorts.size[cohort] * members
            idleness.askers[at] += members
            for other in range(resources if idleness.askers[at] == 0 else 0):  # so that no rounding builds up
                idleness.demand[at * resources + other] = 0.0


@inlined
def _meet_demand(seen: Observation, use: int, types: int, resource: int, demand: float, seconds: float) -> None:
    """Give the demand the same share of what is left on each of the types."""
    idleness, resources, left, rest = seen.idleness, seen.shapes.resources, 0.0, types
    idleness.wanted[resource] |= types
    while rest:
        left, rest = left + idleness.left[lowest_bit(rest) * resources + resource], rest & rest - 1
    while types and left > 0:
        at, types = lowest_bit(types) * resources + resource, types & types - 1
        amount = idleness.left[at] * min(demand / left, 1.0)
        idleness.seconds[at * USES + use] += amount * seconds
        idleness.left[at] -= amount


@compiled
def pass_time(seen: Observation, time: float) -> None:
    """Account for the resources up to a time before which nothing changes."""
    idleness, occupancy, resources, masks = seen.idleness, seen.occupancy, seen.shapes.resources, len(seen.shapes.types)
    seconds, seen.now, spent = time - seen.now, time, idleness.seconds
    if seconds == 0:
        return
    for at in range(len(idleness.left)):
        spent[at * USES + USED] += (idleness.machine[at] - occupancy.total[at]) * seconds
        if seen.cohorts.active_count:
            spent[at * USES + RESERVED] += occupancy.total_out[at] * seconds
            idleness.left[at] = occupancy.total[at] - occupancy.total_out[at] - occupancy.total_stranded[at]
        else:
            spent[at * USES + NO_JOBS] += occupancy.total[at] * seconds
    if seen.cohorts.active_count == 0:
        return
    for resource in range(resources):
        idleness.wanted[resource] = 0
    for use in range(RESERVED, UNWANTED):
        for mask in range(masks):
            for resource in range(resources if idleness.askers[use * masks + mask] else 0):
                demand = idleness.demand[(use * masks + mask) * resources + resource]
                if demand > 0:
                    _meet_demand(seen, use, seen.shapes.types[mask], resource, demand, seconds)
    for kind in range(len(occupancy.is_shared)):
        for resource in range(resources):
            at, use = kind * resources + resource, STRANDED if idleness.wanted[resource] >> kind & 1 else UNWANTED
            spent[at * USES + UNWANTED] += idleness.left[at] * seconds
            spent[at * USES + use] += occupancy.total_stranded[at] * seconds
