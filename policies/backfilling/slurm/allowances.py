"""How many jobs of one user, partition or array a single pass may handle."""

from sim_engine.native import Block, Ints, inlined, ints

EXEMPT = -1


class Allowance(Block):
    most: int
    owner: Ints  # per route, or empty if there is no limit
    counted_in: Ints  # per owner: the last pass that counted it
    used: Ints


NO_LIMIT = Allowance.zeros(0)  # nothing writes to it


def new_allowance(most: int, owner: Ints) -> Allowance:
    owners = owner.max() + 1
    return Allowance(most=most, owner=owner, counted_in=ints(owners), used=ints(owners)) if owners else NO_LIMIT


@inlined
def is_spent(allowance: Allowance, route: int, this_pass: int) -> bool:
    owner = allowance.owner[route] if len(allowance.owner) else EXEMPT
    return owner != EXEMPT and allowance.counted_in[owner] == this_pass and allowance.used[owner] >= allowance.most


@inlined
def spend(allowance: Allowance, route: int, this_pass: int, count: int) -> None:
    owner = allowance.owner[route] if len(allowance.owner) else EXEMPT
    if owner != EXEMPT:
        allowance.used[owner] = count + allowance.used[owner] * (allowance.counted_in[owner] == this_pass)
        allowance.counted_in[owner] = this_pass
