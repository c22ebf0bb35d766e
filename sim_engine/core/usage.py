"""The processor time that jobs have used, as a scheduler's accounting sees it: older use counts for less."""

import math

from sim_engine.core.state import State, View
from sim_engine.native import Block, Floats, Ints, cast, compiled, inlined


class Usage(Block):
    """Processor-seconds per payer up to the time `until`, halved every `half_life`."""

    payer: Ints  # per job
    charge: Floats  # per job: what each of its processor-seconds counts for; empty if that is 1 for all
    amount: Floats  # per payer
    half_life: float  # infinite: nothing is forgotten
    until: float
    finished: int  # how many finished jobs, interrupted attempts and resizes have been charged in full
    interrupted: int
    resized: int


@inlined
def _add(usage: Usage, job: int, seconds: float) -> None:
    usage.amount[usage.payer[job]] += seconds * usage.charge[job] if len(usage.charge) else seconds


@inlined
def _seconds(usage: Usage, start: float, end: float, until: float) -> float:
    """What is left at the time `until` of the seconds from `start` to `end`."""
    seconds, decay = end - start, math.log(2.0) / usage.half_life
    return -math.expm1(-decay * seconds) / decay * math.exp(decay * (end - until)) if decay > 0 else seconds


@inlined
def _charge(usage: Usage, job: int, size: int, start: float, end: float, until: float) -> None:
    start, end = max(start, usage.until), min(end, until)
    if start < end:
        _add(usage, job, size * _seconds(usage, start, end, until))


@compiled
def update_usage(usage: Usage, view: View, until: float) -> None:
    """Bring the amounts up to a time that is not after now."""
    if until <= usage.until:
        return
    state = cast(view, State)  # for the ends that lie in the past
    kept = 0.5 ** ((until - usage.until) / usage.half_life)
    for payer in range(len(usage.amount)):
        usage.amount[payer] *= kept
    throughout = _seconds(usage, usage.until, until, until)
    for at in range(view.running_count):
        job = view.running[at]
        if view.start[job] <= usage.until:
            _add(usage, job, view.size[job] * throughout)
        else:
            _charge(usage, job, view.size[job], view.start[job], until, until)
    for at in range(usage.finished, view.finished_count):
        job = view.finished[at]
        _charge(usage, job, view.size[job], view.start[job], state.end[job], until)
        usage.finished += state.end[job] <= until
    attempts = state.interruptions
    for at in range(usage.interrupted, attempts.count):
        _charge(usage, attempts.job[at], attempts.size[at], attempts.start[at], attempts.end[at], until)
        usage.interrupted += attempts.end[at] <= until
    resizes = state.resizes
    for at in range(usage.resized, resizes.count):  # the loops above charged each attempt at its last size
        _charge(usage, resizes.job[at], resizes.released[at], resizes.start[at], resizes.time[at], until)
        usage.resized += resizes.time[at] <= until
    usage.until = until
