"""Test runs: starting a job for a short time, stopping it, and letting it go on if it starts again at that instant.

A test that reaches its end is always stopped, so the selector sees an ordinary waiting job, and needs to know nothing
about tests. For that one pass the job is credited with its work. `settle_tests` takes the credit back unless the job
has started on the same nodes, and `join_continued` makes one attempt of the two when the run is over.
"""

import numpy as np

from sim_engine.core.batches import add_job
from sim_engine.core.effects import end_attempt
from sim_engine.core.events import COMPLETION, EXPIRY, push
from sim_engine.core.hooks import RETIMED, STOPPED, notify
from sim_engine.core.jobs import GRACE, begin_attempt
from sim_engine.core.listeners import START, tell_listeners
from sim_engine.core.preemption import work_done
from sim_engine.core.queue import enqueue, enqueue_at, order_queue, set_estimate
from sim_engine.core.state import QUEUED, RUNNING, TEST_STOPPED, TEST_WENT_ON, State, Tester, View
from sim_engine.native import call_address, cast, compiled, inlined


@inlined
def _nodes_of(state: State, job: int) -> int:
    """A number that tells where a job runs. It is 0 where any free processors are as good as any others."""
    return call_address(state.tester.nodes_of, state, job) if state.tester.nodes_of else 0


@compiled
def start_test(view: View, job: int, seconds: float) -> None:
    """Start a job of an ordered queue, to be stopped after so many seconds at full speed unless it has finished."""
    state, estimate = cast(view, State), view.estimate[job]
    state.tester.key[job] = state.queue.key[state.place[job]]
    state.estimate[job] = seconds
    begin_attempt(state, job, False)
    state.estimate[job], state.tester.began[job] = estimate, state.now
    tell_listeners(state, START, job)


@compiled
def stop_test(state: State, job: int) -> int:
    """Queue the job again in its old place, with all of its work to do. The time of its test counts as waiting."""
    tester, record = state.tester, state.interruptions
    tester.credit[job], tester.nodes[job] = work_done(state, job) + state.restart_cost, _nodes_of(state, job)
    add_job(tester.stopped, job, record.count)
    end_attempt(state, job, -state.restart_cost, state.estimate[job] + state.restart_cost)
    record.test[record.count - 1] = TEST_STOPPED
    if state.order.changes_with_time:
        enqueue(state, job)
    else:
        enqueue_at(state, job, tester.key[job])
    notify(state, STOPPED, job)
    return 0


@inlined
def _credit(state: State, job: int, sign: int) -> None:
    state.work[job] -= sign * state.tester.credit[job]
    state.done_before[job] += sign * state.tester.credit[job]


@inlined
def _time_left(state: State, job: int) -> float:
    """Until the end of its estimate or, if its test has outlived that, of its limit."""
    for planned in (state.estimate[job], state.limit[job] + state.restart_cost):
        if planned > state.tester.credit[job]:
            return planned - state.tester.credit[job]
    return GRACE


@compiled
def offer_to_go_on(tester: Tester, view: View) -> None:
    """Before the pass, leave the jobs whose tests have just stopped only the rest of their work."""
    state = cast(view, State)
    order_queue(state)  # by their whole estimates
    for at in range(tester.stopped.stop):
        job = tester.stopped.job[at]
        if state.status[job] != QUEUED:  # it was cancelled at this instant
            tester.stopped.job[at], tester.credit[job] = -1, 0.0
            continue
        _credit(state, job, 1)
        tester.key[job] = state.queue.key[state.place[job]]
        if not tester.nodes_of:  # or else it may get other nodes, and then needs its whole estimate
            set_estimate(state, job, _time_left(state, job))


@inlined
def _begin_anew(state: State, job: int) -> None:
    """The job has started on other nodes than those of its test."""
    state.end[job] += state.tester.credit[job] / state.rate[job]
    push(state.events, state.end[job], COMPLETION, job)
    if state.planned_end[job] < state.end[job]:
        push(state.events, state.planned_end[job], EXPIRY, job)
    notify(state, RETIMED, job)


@compiled
def settle_tests(tester: Tester, view: View) -> None:
    """After the pass, decide for each of those jobs whether its test has gone on or is lost."""
    state = cast(view, State)
    record = state.interruptions
    for at in range(tester.stopped.stop):
        job, attempt = tester.stopped.job[at], int(tester.stopped.key[at])
        if job < 0:
            continue
        if state.status[job] == RUNNING and _nodes_of(state, job) == tester.nodes[job]:
            record.test[attempt], record.lost[attempt] = TEST_WENT_ON, 0.0
            tester.went_on[job], seconds = 1, state.now - record.start[attempt]
            state.ran_before[job] += seconds
            state.stretch[job] -= seconds  # its limit counts from the start of its test
        elif state.status[job] == RUNNING:
            _credit(state, job, -1)
            _begin_anew(state, job)
        else:
            _credit(state, job, -1)
            set_estimate(state, job, record.estimate[attempt] + state.restart_cost)
            state.queue.stale |= state.queue.key[state.place[job]] != tester.key[job]
        tester.credit[job] = 0.0
    tester.stopped.stop = 0


def join_continued(state: State) -> None:
    """In a finished run, make one attempt of each test that went on and the attempt that followed it."""
    record, count = state.interruptions, state.interruptions.count
    went_on = record.test[:count] == TEST_WENT_ON
    tests, kept = np.flatnonzero(went_on), np.flatnonzero(~went_on)
    following = np.full(len(state.start), -1)  # a test is its job's first attempt
    jobs, first = np.unique(record.job[kept], return_index=True)
    following[jobs] = kept[first]
    is_last = following[record.job[tests]] < 0
    own, jobs = tests[is_last], record.job[tests[is_last]]
    state.start[jobs], state.estimate[jobs], state.ran_before[jobs] = record.start[own], record.estimate[own], 0.0
    own, later = tests[~is_last], following[record.job[tests[~is_last]]]
    record.start[later], record.estimate[later] = record.start[own], record.estimate[own]
    for column in (record.job, record.start, record.end, record.size, record.estimate, record.lost, record.test):
        column[: len(kept)] = column[kept]
    record.count = len(kept)
