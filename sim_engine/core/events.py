"""The heap of future events. Events at the same time are handled in the order of their kinds, then subjects."""

from sim_engine.core.state import Events, State, View
from sim_engine.native import call_python, cast, compiled, inlined, shared

# The kinds of event
COMPLETION = 0  # a running job ends
EXPIRY = 1  # a running job reaches its planned end without having finished
WAKE_UP = 2  # a policy has asked for a pass at this time
CANCELLATION = 3  # a job leaves, wherever it is
ELIGIBLE = 4  # a held job may join the queue
MINUTES_TIMER = 5  # the running minutes that usage limits count are brought up to date
LEDGER_TIMER = 6  # a maintenance period or an advance reservation begins or ends
EFFECT_TIMER = 7  # a timer is due; those of effect number n have the kind EFFECT_TIMER + n

KIND_SHIFT = 40  # an event's code holds its kind above these bits, and its subject (usually a job) in them
SUBJECT_MASK = (1 << KIND_SHIFT) - 1


@inlined
def push(events: Events, time: float, kind: int, subject: int) -> None:
    if events.count == len(events.time):
        call_python(events, "grow")
    times, codes, code = events.time, events.code, kind << KIND_SHIFT | subject
    hole = events.count
    events.count += 1
    while hole > 0:
        parent = (hole - 1) >> 1
        if times[parent] < time or (times[parent] == time and codes[parent] < code):
            break
        times[hole], codes[hole] = times[parent], codes[parent]
        hole = parent
    times[hole], codes[hole] = time, code


@inlined
def pop(events: Events) -> None:
    """Drop the earliest event."""
    times, codes = events.time, events.code
    count = events.count = events.count - 1
    time, code = times[count], codes[count]
    hole, child = 0, 1
    while child < count:
        # Slot `count` still holds the moving item, so it may stand in for a missing right child.
        left, right = times[child], times[child + 1]
        child += (right < left) | ((right == left) & (codes[child + 1] < codes[child]))
        if time < times[child] or (time == times[child] and code <= codes[child]):
            break
        times[hole], codes[hole] = times[child], codes[child]
        hole, child = child, 2 * child + 1
    times[hole], codes[hole] = time, code


@shared
def set_timer(state: State, time: float, kind: int, subject: int) -> None:
    if not time > state.now:
        call_python(state, "refuse_timer", time)
    push(state.events, time, kind, subject)


@compiled
def wake_at(view: View, time: float) -> None:
    """Ask for a scheduling pass at a later time, even if nothing else happens then."""
    set_timer(cast(view, State), time, WAKE_UP, 0)
