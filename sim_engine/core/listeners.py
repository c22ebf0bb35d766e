"""Telling a policy's stages what happens to jobs, so that they can keep state."""

from sim_engine.core.state import State
from sim_engine.native import call_stage, inlined

# What a `Listener` is told about a job. Each START is followed by one END or one INTERRUPT.
SUBMIT = 0  # the scheduler has learnt of it, and it has its estimate
START = 1
INTERRUPT = 2  # its attempt is about to stop, and it will wait again
END = 3  # it ran until now, and will not run again
CANCEL = 4  # it has left for good while it waited


@inlined
def tell_listeners(state: State, news: int, job: int) -> None:
    for number in range(len(state.listeners)):
        call_stage(state.listeners[number], state, news, job)
