"""The gate that keeps starts within a power cap, beside the running jobs and the selector's reservations.

All watts here are counted above what the idle machine draws, so nodes that sleep or are down can always come back.
A job claims its watts until its time limit, since it may outlive its estimate.
"""

import math

from sim_engine.core import timelines
from sim_engine.core.batches import sort
from sim_engine.core.effects import set_effect_timer
from sim_engine.core.events import COMPLETION, push
from sim_engine.core.hooks import BEGIN, PERMIT, RESERVED, RESIZED, STARTED, TIMER
from sim_engine.core.jobs import work_left
from sim_engine.core.state import QUEUED, Batch, Effect, State, View
from sim_engine.core.timelines import RealTimelines, add_real, restart, timeline_fields
from sim_engine.effects.energy.model import CAP_CHANGES, Consumption, PowerModel, claim_of, slowdown
from sim_engine.effects.energy.profiles import Profiles, new_profiles, safe_watts
from sim_engine.effects.energy.steps import Steps, highest_for, start_of, step_at, value_of
from sim_engine.native import ROOM, Floats, Ints, Stage, address_of, cast, compiled, floats, inlined, shared

SLACK = 1e-10  # the share of a cap that rounding may take


class Cap(Stage):
    """`function(cap, state, effect, event, subject)` takes the effect's events. It is absent if there is no cap."""

    model: PowerModel
    consumption: Consumption
    profiles: Profiles
    budget: Steps  # the cap less what the idle machine draws
    least: float  # the lowest value of `budget`
    announced: bool  # the scheduler knows future changes of the cap
    max_stretch: Floats  # per job: the most seconds that a second of its limit can take at full frequency

    claimed: RealTimelines  # the watts that running jobs and reservations claim
    instant: int  # the instant for which the reservations hold
    stale: bool  # `claimed` must be rebuilt
    ends: Batch  # scratch

    # Per job: its reservation, or its attempt as it was permitted
    begin: Floats
    end: Floats
    watts: Floats
    listed: Ints  # 1 if it is in `reserved`
    reserved: Ints
    reservations: int


@inlined
def _claim_length(cap: Cap, view: View, job: int) -> float:
    model, longest = cap.model, max(view.limit[job], view.estimate[job])
    return longest * cap.max_stretch[job] * slowdown(model, model.least_frequency) + model.boot_time


@compiled
def _attainable(cap: Cap, view: View, job: int, watts: float) -> float:
    """The lesser of `watts` and the most that the cap will ever allow the job from now on."""
    if watts <= cap.least:
        return watts
    return highest_for(cap.budget, view.now, _claim_length(cap, view, job) if cap.announced else 0.0, watts)


@compiled
def planned_claim(cap: Cap, view: View, job: int) -> float:
    """The watts that a waiting job claims: at most what the cap allows, so that a wrong guess cannot stall it."""
    watts = claim_of(cap.model, view, job, safe_watts(cap.profiles, job), cap.model.capped_frequency)
    return _attainable(cap, view, job, watts)


@inlined
def measured_claim(cap: Cap, view: View, job: int, frequency: float) -> float:
    """The watts that a running job claims at a frequency, by its measured draw."""
    return claim_of(cap.model, view, job, cap.consumption.watts[job], frequency)


@inlined
def _running_claim(cap: Cap, view: View, job: int) -> float:
    """The watts that a running job claims. Its draw cannot be measured yet in the instant of its start."""
    is_new = view.start[job] == view.now
    return cap.watts[job] if is_new else measured_claim(cap, view, job, cap.model.capped_frequency)


@inlined
def _claimed_until(cap: Cap, state: State, job: int) -> float:
    return max(cap.end[job], state.planned_end[job], state.start[job] + state.limit[job] + state.stretch[job])


@inlined
def _add(cap: Cap, view: View, job: int, sign: int) -> None:
    add_real(cap.claimed, 0, view.now, cap.begin[job], cap.end[job], sign * cap.watts[job])


@shared
def _refresh(cap: Cap, state: State) -> None:
    """Bring `claimed` up to date."""
    if cap.instant != state.instants:
        for at in range(cap.reservations):
            cap.listed[cap.reserved[at]] = 0
        cap.instant, cap.reservations, cap.stale = state.instants, 0, True
    if not cap.stale:
        return
    claimed, ends, count = cap.claimed, cap.ends, state.running_count
    restart(claimed, count + 1, 0)
    for at in range(count):
        job = ends.job[at] = state.running[at]
        ends.key[at] = _claimed_until(cap, state, job)
    ends.stop = count
    sort(ends)
    claimed.time[0], claimed.value[count] = state.now, 0.0
    for at in range(count - 1, -1, -1):
        claimed.time[at + 1] = ends.key[at]
        claimed.value[at] = claimed.value[at + 1] + _running_claim(cap, state, ends.job[at])
    for at in range(cap.reservations):
        if state.status[cap.reserved[at]] == QUEUED:
            _add(cap, state, cap.reserved[at], 1)
    cap.stale = False


@inlined
def budget_now(cap: Cap, view: View) -> float:
    return value_of(cap.budget, step_at(cap.budget, view.now))


@compiled
def headroom(cap: Cap, view: View) -> float:
    """The watts that jobs which start now may claim."""
    _refresh(cap, cast(view, State))
    return budget_now(cap, view) - cap.claimed.value[cap.claimed.first[0]]


@compiled
def room_to_grow(cap: Cap, view: View, job: int, most: int) -> int:
    """Up to `most`, the processors that a running job may add for as long as it claims power."""
    _refresh(cap, cast(view, State))
    claimed, budget, until = cap.claimed, cap.budget, _claimed_until(cap, cast(view, State), job)
    step, level, time, spare = claimed.first[0], step_at(budget, view.now), view.now, math.inf
    while time < until:
        while claimed.time[step + 1] <= time:
            step += 1
        level += cap.announced and start_of(budget, level + 1) <= time
        spare = min(spare, value_of(budget, level) - claimed.value[step])
        time = min(claimed.time[step + 1], start_of(budget, level + 1) if cap.announced else math.inf)
    each = _running_claim(cap, view, job) / view.size[job]
    return most if each == 0 or most * each <= spare else int(max(0.0, spare) / each)


@compiled
def _first_room(cap: Cap, view: View, job: int, begin: float) -> float:
    """The earliest start from `begin` on with room for the job's claim. Its own reservation is no obstacle."""
    claimed, budget = cap.claimed, cap.budget
    watts, length = planned_claim(cap, view, job), _claim_length(cap, view, job)
    step = timelines.step_at(claimed, 0, begin)
    level, time = step_at(budget, begin if cap.announced else view.now), begin
    # Once all claims have ended, one day is like the next.
    horizon = max(begin, claimed.time[claimed.stop[0] - 1]) + 2 * budget.period if budget.period else math.inf
    while True:
        while claimed.time[step + 1] <= time:
            step += 1
        level += cap.announced and start_of(budget, level + 1) <= time
        own = cap.watts[job] if cap.listed[job] and cap.begin[job] <= time < cap.end[job] else 0.0
        fits = watts == 0 or claimed.value[step] - own + watts <= value_of(budget, level) * (1 + SLACK)
        time = min(claimed.time[step + 1], start_of(budget, level + 1) if cap.announced else math.inf)
        if fits and (time >= begin + length or time > horizon + budget.period):
            return begin
        if not fits:
            begin = time if time <= horizon else math.inf
            if begin == math.inf:
                return begin


@inlined
def _hold(cap: Cap, view: View, job: int, begin: float) -> None:
    """Replace the job's reservation, if it has one, by a claim from `begin` on."""
    if cap.listed[job] and not cap.stale:
        _add(cap, view, job, -1)
    cap.begin[job], cap.end[job] = begin, begin + _claim_length(cap, view, job)
    cap.watts[job] = planned_claim(cap, view, job)
    if not cap.stale:
        _add(cap, view, job, 1)


@inlined
def _kill_if_above_cap(cap: Cap, state: State, job: int) -> None:
    """A job that has waited past the last cap high enough for it is killed as it starts."""
    watts = measured_claim(cap, state, job, cap.model.capped_frequency)
    if _attainable(cap, state, job, watts) * (1 + SLACK) < watts:
        state.progress.unfinished[job] = work_left(state, job)
        state.end[job] = state.progress.resumes[job] = state.now
        push(state.events, state.now, COMPLETION, job)
        state.disruptions += 1


@compiled
def _guard(cap: Cap, state: State, effect: Effect, event: int, job: int) -> int:
    if event == PERMIT:
        if state.proposed_start < math.inf:
            _refresh(cap, state)
            state.proposed_start = _first_room(cap, state, job, state.proposed_start)
    elif event == RESERVED:
        _refresh(cap, state)
        _hold(cap, state, job, state.reserved_start)
        if not cap.listed[job]:
            cap.listed[job], cap.reserved[cap.reservations] = 1, job
            cap.reservations += 1
    elif event == STARTED:
        cap.stale |= cap.instant != state.instants
        _hold(cap, state, job, state.now)
        _kill_if_above_cap(cap, state, job)
    elif event in (BEGIN, TIMER):
        change = start_of(cap.budget, step_at(cap.budget, state.now) + 1)
        if change < math.inf:
            set_effect_timer(effect, state, change, CAP_CHANGES)
        state.disruptions += event == TIMER and not (cap.announced and cap.budget.period > 0)  # plans may be void
    else:
        cap.stale = True
        if event == RESIZED:
            cap.watts[job] = planned_claim(cap, state, job)
        if state.status[job] == QUEUED:  # interrupted: what it held is no reservation
            cap.begin[job] = math.inf
    return 0


def new_cap(profiles: Profiles, consumption: Consumption, budget: Steps, announced: bool, max_stretch: Floats) -> Cap:
    """If `max_stretch` is empty, the run has no cap, and the stage gets no function."""
    jobs = len(max_stretch)
    return Cap.zeros(
        jobs,
        function=address_of(_guard) if jobs else 0,
        model=profiles.model,
        consumption=consumption,
        profiles=profiles,
        budget=budget,
        least=budget.value.min(),
        announced=announced,
        max_stretch=max_stretch,
        claimed=RealTimelines(**timeline_fields([0.0], ROOM)),
        instant=-1,
        ends=Batch.zeros(jobs),
    )


def no_cap() -> Cap:
    """A stand-in, which a policy's stage holds until it is connected to the run's cap."""
    profiles = new_profiles(PowerModel.zeros(0), 0, None)
    return new_cap(profiles, Consumption.zeros(0), Steps.flat(math.inf), True, floats(0))
