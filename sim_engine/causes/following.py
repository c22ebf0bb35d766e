"""Driving the event loop one instant at a time, and finding out after each which jobs have changed."""

import math

from sim_engine.causes.calendar import follow_calendar
from sim_engine.causes.cohorts import join, leave
from sim_engine.causes.idleness import pass_time
from sim_engine.causes.judging import judge
from sim_engine.causes.layout import DEPENDENT, IN_QUEUE, ON_HOLD, REQUEUED, STANCES, UNSUBMITTED, Observation
from sim_engine.causes.occupancy import note_start, note_stop, set_place
from sim_engine.causes.picture import END
from sim_engine.core.ledger import HIDE, SHOW, ask
from sim_engine.core.loop import NEED_DECISION, OUT_OF_STEPS, REACHED
from sim_engine.core.places import HOLDS
from sim_engine.core.queue import GAP
from sim_engine.core.state import HELD, QUEUED, State
from sim_engine.ledgers.layout import Planner
from sim_engine.native import call_address, cast, compiled, inlined


@inlined
def _stance_of_held(state: State, job: int) -> int:
    graph = state.dependencies
    lacks_place = len(graph.submitted.group) > 0 and graph.submitted.standing[job] != HOLDS
    return UNSUBMITTED if lacks_place and graph.unfinished[job] == 1 else DEPENDENT


@compiled
def _regroup(seen: Observation, state: State, job: int, was_interrupted: bool) -> None:
    """Put a job that has arrived into the cohort in which it belongs, if it waits."""
    leave(seen, job)
    if state.status[job] == QUEUED:
        join(seen, state, job, IN_QUEUE)
    elif state.status[job] == HELD:
        join(seen, state, job, REQUEUED if was_interrupted else _stance_of_held(state, job))


@compiled
def _follow_successors(seen: Observation, state: State, job: int) -> None:
    """Find the jobs that the end of this one leaves waiting for nothing but a limit on submitted jobs."""
    graph, jobs, node = state.dependencies, len(state.status), job
    while node != END:
        first, stop, node = graph.first[node], graph.first[node + 1], END
        for edge in range(first, stop):
            successor = graph.successor[edge]
            if successor < jobs:
                cohort = seen.jobs.cohort[successor]
                is_dependent = cohort != END and seen.cohorts.template[cohort] % STANCES == DEPENDENT
                if is_dependent and _stance_of_held(state, successor) == UNSUBMITTED:
                    _regroup(seen, state, successor, False)
            elif graph.unfinished[successor] == 0 and not seen.jobs.is_passed[successor - jobs]:
                seen.jobs.is_passed[successor - jobs], node = 1, successor


@compiled
def _follow_jobs(seen: Observation, state: State) -> None:
    interruptions, graph = state.interruptions, state.dependencies
    for at in range(seen.interrupted, interruptions.count):
        note_stop(seen, interruptions.job[at])
    for at in range(seen.finished, state.finished_count):
        note_stop(seen, state.finished[at])
        leave(seen, state.finished[at])
    at = state.running_count
    while seen.running < state.running_count:  # the jobs that have started are nearly always the last ones
        at -= 1
        if seen.jobs.runs_as[state.running[at]] < 0:
            leave(seen, state.running[at])
            note_start(seen, state, state.running[at])
    for job in range(seen.arrived, state.arrived):
        _regroup(seen, state, job, False)
    for at in range(seen.joined, graph.queued):
        job = graph.joined[at % len(graph.joined)]
        if job < seen.arrived:
            _regroup(seen, state, job, False)
    for at in range(seen.interrupted, interruptions.count):
        _regroup(seen, state, interruptions.job[at], True)
    for at in range(seen.finished, state.finished_count if len(graph.submitted.group) else 0):
        _follow_successors(seen, state, state.finished[at])
    if state.reshaped and seen.disruptions != state.disruptions:
        for slot in range(state.queue.first, state.queue.stop):
            job = state.queue.job[slot]
            if state.queue.size[slot] != GAP and seen.cohorts.size[seen.jobs.cohort[job]] != state.size[job]:
                _regroup(seen, state, job, False)
    seen.arrived, seen.finished, seen.interrupted = state.arrived, state.finished_count, interruptions.count
    seen.joined, seen.disruptions = graph.queued, state.disruptions


@compiled
def _look(seen: Observation, state: State) -> None:
    """Catch up with the run, which stands at the end of an instant."""
    pass_time(seen, state.now)
    seen.looks += 1
    _follow_jobs(seen, state)
    if not seen.occupancy.counts_nodes:
        set_place(seen.occupancy, seen.shapes, 0, state.free + state.down, state.down)
        judge(seen, state)
        return
    planner = cast(state.ledger, Planner)
    has_bookings, has_lost_capacity = planner.claims.booked_count > 0, planner.has_lost_capacity
    if has_bookings:
        ask(state, HIDE, 0)
    if seen.calendar.is_used:
        follow_calendar(seen, state)
    judge(seen, state)
    if has_bookings:
        ask(state, SHOW, 0)
    planner.has_lost_capacity = has_lost_capacity
    planner.memo.version += 1


@compiled
def observe(seen: Observation, state: State, until: float, steps: int) -> int:
    """As `loop.advance`, but it also returns OUT_OF_STEPS as soon as there is news of a watched job."""
    if seen.looks == 0:  # a recorded state has jobs before the first instant
        _look(seen, state)
    while not seen.has_news:
        hold = seen.hold_begin[seen.holds] if seen.holds < len(seen.hold_begin) else math.inf
        instants, was_in_pass = state.instants, state.in_pass
        stop = call_address(seen.advance, state, min(until, hold), 0 if was_in_pass else min(steps, 1))
        if stop == NEED_DECISION:
            return stop
        if was_in_pass or state.instants != instants:
            steps -= state.instants - instants
            _look(seen, state)
        elif (
            stop == REACHED and hold <= until and hold < math.inf
        ):  # the loop knows nothing of a job until its hold ends
            pass_time(seen, hold)
            join(seen, state, seen.hold_job[seen.holds], ON_HOLD)
            seen.holds += 1
        else:
            return stop
    return OUT_OF_STEPS
