"""Telling whether two attempts of a job have the same nodes."""

from sim_engine.core.state import State
from sim_engine.ledgers.layout import Planner
from sim_engine.native import cast, compiled

_PRIME = 2**40 - 87


@compiled
def nodes_of(state: State, job: int) -> int:
    """A hash of the shared nodes that a running job holds, and of its numbers of whole nodes of each type."""
    claims, code = cast(state.ledger, Planner).claims, 0
    for at in range(claims.first[job], claims.stop[job]):
        code = ((code * 1_000_003 + claims.counter[at] + 1) % _PRIME * 1_000_003 + claims.nodes[at]) % _PRIME
    return code
