"""What each running job is busy with, the checkpoints that it can roll back to, and the account of its time.

A point in a job is named by the seconds of work that are left there.
"""

import numpy as np

from sim_engine.core.cancellation import end_now
from sim_engine.core.effects import requeue
from sim_engine.core.jobs import fits, start
from sim_engine.core.preemption import LEAST_ESTIMATE
from sim_engine.core.state import QUEUED, State
from sim_engine.effects.reporting import ReportingEffect, Tally, job_tally
from sim_engine.effects.resilience.transfers import FileSystem
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, Ints, compiled, inlined
from sim_engine.workloads.workload import Workload

# The activities up to DOING_IO are the job's own work, and the rest is overhead.
COMPUTING, DOING_IO, SAVING_LOCALLY, SAVING, RECOVERING, MOVING = range(6)


class Level(Block):
    """One kind of checkpoint. Per job: its settings, and the last one that it has."""

    interval: Floats  # infinite: never
    cost: Floats
    restart: Floats
    left: Floats
    worked: Floats  # `TimeAccount.worked` when it was taken


class TimeAccount(Block):
    """Per job, in processor-seconds."""

    worked: Floats  # on work that still stands
    lost: Floats
    saving: Floats
    recovering: Floats
    since: Floats  # the time up to which the job's account is booked
    size: Ints  # the processors that the job has held since then


class Activities(ReportingEffect):
    activity: Ints  # per job, as are all arrays but `waiting`
    due: Floats  # when its timer is meant to go off; others are stale
    whole: Floats  # the work that it began with
    shared: Level  # on the file system
    local: Level  # in its nodes and their partners; `left` is never above that of `shared`
    saved_at: Floats  # when its attempt began or its last checkpoint ended, which a scheduler may know
    recovery: Ints  # the activity that wrote what its next attempt must read first; 0 if nothing
    furthest: Floats  # the furthest point that it has been rolled back to
    repeats: Ints  # its rollbacks since then, none of which got further
    give_up: int
    is_abandoned: Ints
    account: TimeAccount

    phases: Ints  # of I/O, evenly spaced
    io_fraction: Floats  # of its work
    has_files: bool
    files: FileSystem

    staggers: bool
    writer: int  # with `staggers`: the job that writes a checkpoint to the file system, or -1
    waiting: Ints  # the first `waiting_count` are the jobs that wait for their turn to write, oldest first
    waiting_count: int
    is_waiting: Ints

    _replica_share: Floats

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        account, measured = self.account, workload.counted
        worked, lost, abandoned = account.worked.copy(), account.lost.copy(), self.is_abandoned > 0
        lost[abandoned] += worked[abandoned]
        worked[abandoned] = 0
        _, start, end, size = schedule.stays
        first, last = schedule.period
        busy = size @ (np.clip(end, first, last) - np.clip(start, first, last))
        values = {
            "useful_work": (worked * (1 - self._replica_share))[measured].sum(),
            "replica_overhead": (worked * self._replica_share)[measured].sum(),
            "lost_work": lost[measured].sum(),
            "checkpoint_overhead": account.saving[measured].sum(),
            "recovery_time": account.recovering[measured].sum(),
            "down_time": 0.0,
            "idle_time": workload.machine_size * (last - first) - busy,
            "jobs_abandoned": abandoned[measured].sum(),
        }
        if self.has_files:
            values["io_bytes"] = self.files.moved[measured].sum()
            values["io_delay"] = (self.files.delay * workload.size)[measured].sum()
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        if metric == "io_delay" and self.has_files:
            return job_tally(workload, self.files.delay, times_size=True)
        return job_tally(workload, self.account.lost, times_size=False) if metric == "lost_work" else None


@compiled
def book_time(jobs: Activities, state: State, job: int) -> None:
    """Bring a job's account up to now."""
    account, activity = jobs.account, jobs.activity[job]
    spent = (state.now - account.since[job]) * account.size[job]
    if activity <= DOING_IO:
        account.worked[job] += spent
    elif activity == RECOVERING:
        account.recovering[job] += spent
    else:
        account.saving[job] += spent
    account.since[job], account.size[job] = state.now, state.size[job]


@inlined
def mark(level: Level, job: int, left: float, worked: float) -> None:
    level.left[job], level.worked[job] = left, worked


@inlined
def _between(left: float, far: float, far_worked: float, near: float, near_worked: float) -> float:
    """The time worked up to a point that lies between two others, at an even pace."""
    return near_worked if left <= near else far_worked + (near_worked - far_worked) * (far - left) / (far - near)


@compiled
def book_loss(jobs: Activities, state: State, job: int, reached: float) -> None:
    """An attempt was interrupted with `reached` left, and the job is to go on from `state.work`."""
    account, shared, local, left = jobs.account, jobs.shared, jobs.local, state.work[job]
    if left >= jobs.whole[job]:
        kept = 0.0
    elif left >= shared.left[job]:
        kept = _between(left, jobs.whole[job], 0.0, shared.left[job], shared.worked[job])
    elif left >= local.left[job]:
        kept = _between(left, shared.left[job], shared.worked[job], local.left[job], local.worked[job])
    else:
        kept = _between(left, local.left[job], local.worked[job], reached, account.worked[job])
    account.lost[job] += account.worked[job] - kept
    account.worked[job] = kept
    if left != local.left[job]:  # it falls back further, or the policy has saved it
        mark(shared, job, left, kept)
        mark(local, job, left, kept)


@compiled
def abandon(jobs: Activities, state: State, job: int) -> None:
    """End a waiting job now. None of its work counts as done, and its last attempt has no length."""
    end_now(state, job)
    jobs.is_abandoned[job], state.progress.unfinished[job] = 1, max(jobs.whole[job], state.work[job])


@compiled
def roll_back(jobs: Activities, state: State, job: int, loses_local: bool) -> None:
    """Queue a running job again, with its priority, to go on from its last checkpoint."""
    is_local = not loses_local and jobs.local.left[job] < jobs.shared.left[job]
    left = jobs.local.left[job] if is_local else jobs.shared.left[job]
    progress = state.work[job] - left
    requeue(state, job, progress, min(max(state.estimate[job] - progress, LEAST_ESTIMATE), state.limit[job]))
    state.work[job] = jobs.local.left[job] = left  # free of rounding
    jobs.recovery[job] = SAVING_LOCALLY if is_local else SAVING
    jobs.repeats[job] = 0 if left < jobs.furthest[job] else jobs.repeats[job] + 1
    jobs.furthest[job] = min(jobs.furthest[job], left)
    if jobs.repeats[job] >= jobs.give_up:
        abandon(jobs, state, job)


@compiled
def restart(state: State, job: int) -> None:
    """Start a job that was just rolled back, ahead of the queue, if it still may."""
    if state.status[job] == QUEUED and fits(state, job):
        start(state, job)
