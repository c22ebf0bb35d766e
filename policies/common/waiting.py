"""How long a job has been queued, for stages that plan with it."""

from sim_engine.core.state import View
from sim_engine.native import inlined


@inlined
def waited(view: View, job: int, until: float) -> float:
    """The wait of a job that stays queued `until` then. Its interrupted attempts are not wait."""
    return until - view.submit[job] - view.ran_before[job]
