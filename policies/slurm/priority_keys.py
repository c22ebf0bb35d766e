"""How a job's tier and priority make one key of the queue."""

import numpy as np

from sim_engine.native import inlined

TIER = 2.0**32  # above every priority


@inlined
def key_of(tier: float, priority: float) -> float:
    """`tier` is a multiple of TIER. Slurm rounds a priority down, and keeps 0 for held jobs."""
    return -(tier + min(max(np.floor(priority + 1e-6), 1.0), TIER - 1))


@inlined
def priority_in(key: float) -> float:
    return -key % TIER
