"""Moving a waiting job among its partitions.

The planner has a row of demands, limits and claims for each route. The row with a job's number is the one that counts
for it, so choosing a route is swapping two rows, and nothing else knows of routes. A booking moves with its route.
"""

from sim_engine.ledgers.layout import Planner
from sim_engine.native import Floats, Ints, compiled, inlined


@inlined
def _swap(values: Ints, one: int, other: int, width: int) -> None:
    for at in range(width):
        values[one * width + at], values[other * width + at] = values[other * width + at], values[one * width + at]


@inlined
def _swap_times(values: Floats, one: int, other: int) -> None:
    values[one], values[other] = values[other], values[one]


@compiled
def choose_route(planner: Planner, route: int) -> None:
    routes, demands, claims, limits = planner.routes, planner.demands, planner.claims, planner.limits
    job, row = routes.job[route], routes.row[route]
    if row == job:
        return
    _swap(routes.row, route, routes.in_row[job], 1)
    _swap(routes.in_row, job, row, 1)
    _swap(demands.nodes, job, row, 1)
    _swap(demands.types, job, row, 1)
    _swap(demands.group, job, row, 1)
    _swap(demands.part, job, row, planner.hardware.resources)
    _swap(limits.row, job, row, 1)
    _swap(claims.first, job, row, 1)
    _swap(claims.stop, job, row, 1)
    _swap(claims.booking, job, row, 1)
    _swap_times(claims.begin, job, row)
    _swap_times(claims.end, job, row)
    _swap_times(claims.speed, job, row)
    if claims.booking[job]:
        claims.booked[claims.booking[job] - 1] = job
    if claims.booking[row]:
        claims.booked[claims.booking[row] - 1] = row
    planner.fitted = -1
