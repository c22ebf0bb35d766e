"""Who sends to whom in a round. Each rank sends one unit, in equal parts, and receives as much."""

import math

from sim_engine.workloads.columns import COMM_PATTERNS

PATTERNS = COMM_PATTERNS
UNIFORM, MANY_TO_MANY, STENCIL, RING = map(PATTERNS.index, ("uniform", "many-to-many", "stencil", "ring"))


def peers(pattern: str, rank: int, ranks: int) -> list[int]:
    """The ranks that one sends to. `traffic.add_pattern` does the same for all at once."""
    if pattern in ("uniform", "many-to-many"):
        stride = 1 if pattern == "uniform" else math.isqrt(ranks)
        team = range(rank % stride, ranks, stride)
        return [team[(rank // stride + ahead) % len(team)] for ahead in range(1, len(team))]
    if pattern == "stencil":
        side = round(ranks ** (1 / 3))
        return [(rank + way * side**axis) % ranks for axis in range(3) for way in (1, -1)]
    return [(rank + (1 if pattern == "ring" else ranks // 2)) % ranks]
