"""The course of an attempt: recovery, then computing, broken by phases of I/O and by checkpoints."""

import math

import numpy as np

from sim_engine.core.effects import pause, set_effect_timer
from sim_engine.core.hooks import QUIET, RESIZED, RETIMED, STARTED, STOPPED, TIMER, UNDONE
from sim_engine.core.jobs import work_left
from sim_engine.core.state import QUEUED, RUNNING, Effect, State
from sim_engine.effects.resilience import transfers
from sim_engine.effects.resilience.activities import (
    COMPUTING,
    DOING_IO,
    MOVING,
    RECOVERING,
    SAVING,
    SAVING_LOCALLY,
    Activities,
    book_loss,
    book_time,
    mark,
)
from sim_engine.native import compiled, inlined, move

SLACK = 1e-6  # seconds of work within which two points of a job are the same


@compiled
def timer_at(effect: Effect, state: State, time: float, subject: int) -> float:
    """Set a timer for `time`, or for the first moment after now if that is later, and return its time."""
    time = max(time, np.nextafter(state.now, math.inf))
    if time < math.inf:
        set_effect_timer(effect, state, time, subject)
    return time


@inlined
def time_of(state: State, job: int, left: float) -> float:
    """The time at which a running job will have `left` seconds of work left, or infinity if `left` is 0."""
    if left <= SLACK:
        return math.inf
    return max(state.progress.resumes[job], state.end[job] - left / state.rate[job])


@inlined
def _next_io(jobs: Activities, state: State, job: int) -> float:
    """Each of the job's equal periods ends with its I/O."""
    if jobs.phases[job] == 0:
        return 0.0
    period = jobs.whole[job] / jobs.phases[job]
    later = math.ceil((work_left(state, job) - SLACK) / period) - 1
    return (later + jobs.io_fraction[job]) * period if later >= 0 else 0.0


@inlined
def _next_shared(jobs: Activities, job: int) -> float:
    return 0.0 if jobs.is_waiting[job] else jobs.shared.left[job] - jobs.shared.interval[job]


@inlined
def _next_stop(jobs: Activities, state: State, job: int) -> float:
    return max(_next_io(jobs, state, job), _next_shared(jobs, job), jobs.local.left[job] - jobs.local.interval[job])


@compiled
def _await_stop(jobs: Activities, state: State, job: int) -> None:
    time = time_of(state, job, _next_stop(jobs, state, job))
    if time != jobs.due[job]:
        jobs.due[job] = timer_at(jobs, state, time, job)


@compiled
def begin(jobs: Activities, state: State, job: int, activity: int, seconds: float, uses_files: bool) -> None:
    """Halt a computing job for something else. `settle` must follow."""
    book_time(jobs, state, job)
    jobs.activity[job], jobs.due[job] = activity, math.inf
    added = seconds
    if activity == DOING_IO:  # it is part of the job's work, and is counted as done at once
        state.progress.resumes[job] = max(state.now, state.progress.resumes[job]) + seconds / state.rate[job]
        added -= seconds / state.rate[job]
    pause(state, job, added)
    if uses_files and jobs.has_files:
        transfers.begin(jobs.files, state, job, seconds)
    else:
        jobs.due[job] = timer_at(jobs, state, state.now + seconds, job)


@compiled
def save(jobs: Activities, state: State, job: int) -> None:
    """Have a computing job write a checkpoint to the file system, or wait for its turn while it goes on."""
    if not jobs.staggers or jobs.writer < 0 or jobs.writer == job:
        jobs.writer = job
        begin(jobs, state, job, SAVING, jobs.shared.cost[job], True)
    elif not jobs.is_waiting[job]:
        jobs.waiting[jobs.waiting_count], jobs.is_waiting[job] = job, 1
        jobs.waiting_count += 1
        _await_stop(jobs, state, job)


@compiled
def _stop_waiting(jobs: Activities, job: int) -> None:
    at = 0
    while jobs.waiting[at] != job:
        at += 1
    jobs.waiting_count, jobs.is_waiting[job] = jobs.waiting_count - 1, 0
    move(jobs.waiting, at, at + 1, jobs.waiting_count - at)


@compiled
def _reach_stop(jobs: Activities, state: State, job: int) -> None:
    stop = _next_stop(jobs, state, job)
    if _next_shared(jobs, job) >= stop - SLACK:
        save(jobs, state, job)
    elif jobs.local.left[job] - jobs.local.interval[job] >= stop - SLACK:
        begin(jobs, state, job, SAVING_LOCALLY, jobs.local.cost[job], False)
    else:
        period = jobs.whole[job] / jobs.phases[job]
        begin(jobs, state, job, DOING_IO, work_left(state, job) - (stop - jobs.io_fraction[job] * period), True)


@compiled
def _end_activity(jobs: Activities, state: State, job: int) -> None:
    book_time(jobs, state, job)
    activity, left = jobs.activity[job], work_left(state, job)
    if activity == SAVING:
        mark(jobs.shared, job, left, jobs.account.worked[job])
        jobs.writer = -1
    if activity == SAVING or activity == SAVING_LOCALLY:
        mark(jobs.local, job, left, jobs.account.worked[job])
        state.progress.saved[job], jobs.saved_at[job] = state.work[job] - left, state.now
    jobs.activity[job], jobs.due[job] = COMPUTING, math.inf
    stop = _next_stop(jobs, state, job)
    if stop > SLACK and stop >= left - SLACK and left > SLACK:
        _reach_stop(jobs, state, job)
    else:
        _await_stop(jobs, state, job)


@compiled
def settle(jobs: Activities, state: State) -> None:
    """Pass on the turn to write, and share the file system's bandwidth among the transfers that there now are."""
    at = 0
    while at < jobs.waiting_count and jobs.writer < 0:
        job = jobs.waiting[at]
        at += 1
        if jobs.activity[job] == COMPUTING and work_left(state, job) > SLACK:
            _stop_waiting(jobs, job)
            save(jobs, state, job)
    if jobs.files.changed:
        transfers.share_out(jobs.files, state)
        jobs.files.next_end = timer_at(jobs, state, jobs.files.next_end, len(jobs.due))


@inlined
def _start(jobs: Activities, state: State, job: int) -> None:
    account, recovery = jobs.account, jobs.recovery[job]
    if state.work[job] != jobs.local.left[job]:  # it is new, or the policy has changed what it has to do
        jobs.shared.left[job] = jobs.local.left[job] = state.work[job]
        jobs.whole[job] = max(state.work[job], jobs.whole[job] * (account.worked[job] > 0))
    account.since[job], account.size[job] = state.now, state.size[job]
    jobs.activity[job], jobs.due[job], jobs.saved_at[job], jobs.recovery[job] = COMPUTING, math.inf, state.now, 0
    restart = jobs.shared.restart[job] if recovery == SAVING else jobs.local.restart[job]
    if recovery and restart > 0:
        begin(jobs, state, job, RECOVERING, restart, recovery == SAVING)
    else:
        _await_stop(jobs, state, job)


@inlined
def _stop(jobs: Activities, state: State, job: int) -> None:
    book_time(jobs, state, job)
    jobs.due[job] = math.inf
    if jobs.has_files:
        transfers.drop(jobs.files, state, job)
    if jobs.is_waiting[job]:
        _stop_waiting(jobs, job)
    if jobs.writer == job:
        jobs.writer = -1
    if state.status[job] == QUEUED:
        if abs(state.work[job] - jobs.local.left[job]) < SLACK and state.work[job] < jobs.whole[job] - SLACK:
            state.work[job] = jobs.local.left[job]
            jobs.recovery[job] = SAVING_LOCALLY if jobs.local.left[job] < jobs.shared.left[job] else SAVING
        book_loss(jobs, state, job, work_left(state, job))
    jobs.activity[job] = MOVING  # anything but COMPUTING, until it starts again


@compiled
def follow(jobs: Activities, state: State, event: int, job: int) -> int:
    if event == RETIMED:
        if jobs.activity[job] == COMPUTING:
            _await_stop(jobs, state, job)
        return QUIET
    if event == UNDONE:
        if jobs.activity[job] == DOING_IO:
            state.progress.undone += transfers.seconds_left(jobs.files, state.now, job)
        return QUIET
    if event == STARTED:
        _start(jobs, state, job)
    elif event == STOPPED:
        _stop(jobs, state, job)
    elif event == RESIZED:
        book_time(jobs, state, job)
    elif event == TIMER and job == len(jobs.due):
        job = transfers.first_finished(jobs.files, state.now) if jobs.files.next_end == state.now else -1
        while job >= 0:
            transfers.drop(jobs.files, state, job)
            _end_activity(jobs, state, job)
            job = transfers.first_finished(jobs.files, state.now)
    elif event == TIMER and jobs.due[job] == state.now and state.status[job] == RUNNING:
        if jobs.activity[job] == COMPUTING:
            _reach_stop(jobs, state, job)
        else:
            _end_activity(jobs, state, job)
    if jobs.waiting_count or jobs.files.changed:
        settle(jobs, state)
    return QUIET
