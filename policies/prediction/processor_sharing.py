"""Preferential round robin as it is proven: the limit of `backfill=round-robin` on one processor, as its cycle shrinks.

All jobs run side by side on the engine, and an effect gives each its share of the processor as its rate.
"""

import numpy as np
from numpy.typing import ArrayLike

from policies.parameters import checked
from policies.policy import make
from sim_engine.base.documents import Share
from sim_engine.base.errors import InputError
from sim_engine.core.effects import set_rate
from sim_engine.core.hooks import STARTED, STOPPED
from sim_engine.core.state import RUNNING, Effect, State
from sim_engine.native import Floats, address_of, compiled
from sim_engine.replay.simulation import Simulation
from sim_engine.workloads.workload import Workload

MAX_JOBS = 2000  # every completion changes every rate


class _Sharing(Effect):
    trust: float
    favourite: int  # jobs are numbered by their predictions


@compiled
def _share(sharing: _Sharing, state: State, event: int, subject: int) -> int:
    if (event == STARTED or event == STOPPED) and state.queue.count == 0 and state.running_count:
        while state.status[sharing.favourite] != RUNNING:
            sharing.favourite += 1
        for at in range(state.running_count):
            job = state.running[at]
            set_rate(state, job, (1 - sharing.trust) / state.running_count + sharing.trust * (job == sharing.favourite))
    return 0


def preferential_round_robin(runtimes: ArrayLike, predictions: ArrayLike, trust: float = 0.5) -> Floats:
    """Return the end time of each job under preferential round robin, if all arrive at time 0 on one processor.

    Args:
        runtimes: The true run time of each job.
        predictions: The predicted run time of each job.
        trust: The share of the processor that goes to the unfinished job with the shortest prediction. The rest is
            divided evenly among all unfinished jobs.

    Example:
        >>> import schedlab
        >>> schedlab.preferential_round_robin([30, 60], predictions=[20, 70], trust=0.5).round().tolist()
        [40.0, 90.0]
    """
    trust = checked("trust", Share, trust)
    try:
        lengths, guesses = np.array([runtimes, predictions], np.float64)
    except (ValueError, TypeError):
        lengths = guesses = np.zeros(0)
    if lengths.ndim != 1 or not 1 <= len(lengths) <= MAX_JOBS or np.isnan(guesses).any():
        raise InputError(f"give a run time and a prediction, as numbers, for each of 1 to {MAX_JOBS:,} jobs.")
    order, ones = np.argsort(guesses, kind="stable"), np.ones(len(lengths), np.int64)
    workload = Workload.from_arrays(
        submit=0 * ones,
        runtime=lengths[order],
        size=ones,
        job_id=order + 1,
        machine_size=len(order) if trust < 1 else 1,  # at full trust the others get nothing, and so wait
    )
    built = {"sharing": _Sharing(function=address_of(_share), trust=trust)} if trust < 1 else {}
    ends = Simulation(workload, make("fcfs"), built=built).result().jobs["end"].to_numpy()
    return ends[np.argsort(order)]
