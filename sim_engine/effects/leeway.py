"""How far effects let a policy beat the lower bounds of rigid jobs that run alone."""

import numpy as np

from sim_engine.effects.malleability.settings import fastest
from sim_engine.effects.resilience.volumes import phases_of
from sim_engine.effects.settings import Effects
from sim_engine.metrics.bounds import Leeway
from sim_engine.workloads.workload import Workload

_LEAST = 1e-12  # of a job's time, so that no bound is zero


def leeway(workload: Workload, effects: Effects, seed: int) -> Leeway:
    """It holds for any policy. Where jobs are resized, pass the workload with the sizes that an allocator chose."""
    time, area = np.ones((2, len(workload)))
    if effects.malleability:
        curves, size = effects.malleability.curves(workload, seed), workload.size
        time, area = curves.time(fastest(curves)) / curves.time(size), curves.area(curves.least) / curves.area(size)
        if effects.io:  # a transfer takes no longer on fewer processors
            share = phases_of(effects.io, workload, seed)[1]
            area = (1 - share) * area + share * curves.least / size
        if effects.delays == "kill":  # a shrunken job may be cut before its work is done
            area = np.minimum(area, curves.least / size * np.maximum(1, workload.limit / workload.runtime))
    if effects.interference and effects.interference.can_hasten:  # at best, communication takes no time
        computing = np.maximum(1 - effects.interference.traits(workload, seed).fraction, _LEAST)
        time, area = time * computing, area * computing
    return Leeway(time, area, 2 if effects.contention else 1)
