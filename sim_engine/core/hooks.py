"""How the engine tells effects what happens, and asks them what may start.

An effect's function receives one of these events with a subject:

    BEGIN    once, at the first submit, before anything arrives; no subject
    TIMER    a timer of its own is due; the subject is what it gave to `effects.set_effect_timer`. A pass follows,
             unless the effect returns QUIET.
    STARTED  the subject job has started an attempt
    STOPPED  the subject job has finished or was interrupted
    RESIZED  the subject job runs on with another number of processors
    MOVED    the subject job runs on with as many nodes, some of them others
    RETIMED  the subject job's end has moved. An effect may only set timers in answer.
    OUTAGE   `state.down` has changed; the subject is the number of nodes that are down
    UNDONE   add to `state.progress.undone` the subject job's seconds of work that it has counted as done ahead of time
    PERMIT   raise `state.proposed_start` to the earliest time from then on at which the subject job may start; only
             asked if some effect `gates`
    RESERVED the selector holds the start `state.reserved_start` for the subject job, or none if that is infinite. This
             lasts until the instant ends, and is only told if some effect `gates`.
"""

from sim_engine.core.state import State, View
from sim_engine.native import call_stage, cast, compiled, inlined

BEGIN, TIMER, STARTED, STOPPED, RESIZED, RETIMED, OUTAGE, PERMIT, RESERVED, MOVED, UNDONE = range(11)
QUIET = 1


@compiled
def notify(state: State, event: int, subject: int) -> None:
    for number in range(len(state.effects)):
        call_stage(state.effects[number], state, event, subject)


@compiled
def _ask_effects(state: State, job: int, time: float) -> float:
    state.proposed_start = time
    while True:  # one effect's answer may fall where another objects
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
    """Tell the effects of a reservation, so that they permit nothing that would delay it."""
    if view.is_gated:
        cast(view, State).reserved_start = time
        notify(cast(view, State), RESERVED, job)
