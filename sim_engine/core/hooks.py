"""How the engine tells effects what happens, and asks them what may start."""

from sim_engine.core.state import State, View
from sim_engine.native import call_stage, cast, compiled, inlined

# The events that an effect's function receives. The subject is a job, unless the event says otherwise.
BEGIN = 0  # the run begins, at the first submit and before anything arrives; no subject
TIMER = 1  # one of the effect's timers is due; the subject is what it gave to `set_effect_timer`
STARTED = 2  # the job has started an attempt
STOPPED = 3  # the job has finished or was interrupted
RESIZED = 4  # the job runs on with another number of processors
RETIMED = 5  # the job's end has moved; an effect may only set timers in answer
OUTAGE = 6  # `state.down` has changed; the subject is the number of nodes that are down
PERMIT = 7  # may the job start at `state.proposed_start`? If not, move that to the earliest time at which it may.
RESERVED = 8  # the job is to start at `state.reserved_start`, or has no reservation if that is infinite
MOVED = 9  # the job runs on with as many nodes as before, but some of them are different
UNDONE = 10  # add to `state.progress.undone` the job's seconds of work that the effect has counted as done too early

QUIET = 1  # an effect returns this from TIMER if no scheduling pass need follow


@compiled
def notify(state: State, event: int, subject: int) -> None:
    for number in range(len(state.effects)):
        call_stage(state.effects[number], state, event, subject)


@compiled
def _ask_effects(state: State, job: int, time: float) -> float:
    """PERMIT and RESERVED are sent only in a run in which some effect `gates`."""
    state.proposed_start = time
    while True:  # one effect may move the start to a time that another refuses
        notify(state, PERMIT, job)
        if state.proposed_start == time:
            return time
        time = state.proposed_start


@inlined
def permitted(view: View, job: int, time: float) -> float:
    """The earliest time from `time` on at which every effect lets the job start."""
    return _ask_effects(cast(view, State), job, time) if view.is_gated else time


@inlined
def announce(view: View, job: int, time: float) -> None:
    """Tell the effects of a reservation, so that until this instant ends they permit nothing that would delay it."""
    if view.is_gated:
        cast(view, State).reserved_start = time
        notify(cast(view, State), RESERVED, job)
