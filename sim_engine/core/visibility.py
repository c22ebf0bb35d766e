"""The moment at which the scheduler learns of a job."""

import math

from sim_engine.core.state import State
from sim_engine.native import call_python, call_stage, inlined


@inlined
def reveal(state: State, job: int) -> None:
    """Fill in the job's visible entries."""
    state.submit[job], state.size[job] = state.log_submit[job], state.log_size[job]
    state.user[job] = state.log_user[job]
    state.estimate[job] = state.limit[job] = state.log_limit[job]
    if state.estimator.function:
        state.single.job[0] = job
        call_stage(state.estimator, state, state.single)
        estimate = state.estimate[job] = state.single.key[0]
        if not 0 < estimate < math.inf:
            call_python(state, "refuse_estimate", job, estimate)
