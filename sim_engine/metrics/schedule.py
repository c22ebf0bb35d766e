"""What happened to each job of a finished run."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sim_engine.core.state import State
from sim_engine.metrics.short_runs import ShortRunTable
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload


class Stays(NamedTuple):
    """Spans of time in which a job held one number of processors."""

    job: Ints
    start: Floats
    end: Floats
    size: Ints


class Refused(NamedTuple):
    """The jobs that would have been measured, had an effect not set them aside."""

    size: Ints
    runtime: Floats


class Schedule:
    """The starts, ends and interruptions of a run. It keeps only those arrays of the state that results need."""

    background: Stays | None = None  # the stays of the jobs that `of_foreground` has left out
    tests: ShortRunTable | None = None  # if the policy has test runs

    def __init__(self, workload: Workload, state: State) -> None:
        self._workload = workload
        self.start, self.end, self._ran_before = state.start, state.end, state.ran_before  # of each last attempt
        # The jobs as they finished. If each had one stay, that orders `background` and `stays` without a sort.
        self.by_end = state.finished[: state.finished_count].copy()
        self._size = state.size.copy() if state.resized else workload.size
        self._denied = state.progress.unfinished
        record, count = state.interruptions, state.interruptions.count
        self.interrupted = Stays(record.job[:count], record.start[:count], record.end[:count], record.size[:count])
        self.lost = record.lost[:count]  # per interruption, in processor-seconds
        self.tests = ShortRunTable.of(state) if state.tester.function else None
        changes, count = state.resizes, state.resizes.count
        self.resizes = Stays(changes.job[:count], changes.start[:count], changes.time[:count], changes.size[:count])

    def of_foreground(self) -> Self:
        """The schedule of `workload.foreground`."""
        if (background := self._workload.background) is None:
            return self
        keep, part = ~background, object.__new__(type(self))
        number = np.cumsum(keep) - 1

        def kept(stays: Stays) -> Stays:
            own = Stays._make(column[keep[stays.job]] for column in stays)
            return own._replace(job=number[own.job])

        part._workload, part.lost = self._workload.foreground, self.lost[keep[self.interrupted.job]]
        part.start, part.end, part._ran_before = self.start[keep], self.end[keep], self._ran_before[keep]
        part._size, part._denied = self._size[keep], self._denied[keep] if len(self._denied) else self._denied
        part.interrupted, part.resizes = kept(self.interrupted), kept(self.resizes)
        part.tests = self.tests and self.tests.of_jobs(keep)
        part.background = Stays._make(column[background[self.stays.job]] for column in self.stays)
        part.by_end = np.where(keep, number + background.sum(), np.cumsum(background) - 1)[self.by_end]
        return part

    def of_whole_jobs(self, workload: Workload, job: Ints) -> Self:
        """The schedule of the jobs of `workload`, whose pieces this one has. `job` is the job of each piece.

        A job's pieces are neighbours, in order. Each but the last counts as an attempt that ended and lost no work.
        """
        is_last, whole = np.append(job[1:] != job[:-1], True), object.__new__(type(self))
        earlier = Stays._make(column[~is_last] for column in (job, self.start, self.end, self._size))
        whole._workload, whole.background, whole.by_end = workload, self.background, self.by_end[:0]
        whole.start, whole.end, whole._size = self.start[is_last], self.end[is_last], self._size[is_last]
        whole._ran_before = np.bincount(job, self._ran_before + (self.end - self.start) * ~is_last).astype(float)
        whole._denied = np.bincount(job, self._denied).astype(float) if len(self._denied) else self._denied
        interrupted, whole.resizes = (own._replace(job=job[own.job]) for own in (self.interrupted, self.resizes))
        whole.interrupted = Stays._make(map(np.concatenate, zip(interrupted, earlier, strict=True)))
        whole.tests = self.tests and self.tests._replace(job=job)
        whole.lost = np.append(self.lost, np.zeros(len(earlier.job)))
        return whole

    @cached_property
    def eligible_wait(self) -> Floats:
        """The wait that the scheduler caused, which begins after any hold that the log shows."""
        return self.start - self._workload.queued_at - self._ran_before

    @cached_property
    def wait(self) -> Floats:
        workload = self._workload
        if workload.held is None:
            return self.eligible_wait
        return self.start - workload.submit - self._ran_before + workload.held

    @cached_property
    def cut(self) -> Floats:
        """Seconds of the logged run time that each job did not get to do."""
        workload = self._workload
        cut = workload.runtime - workload.replayed_runtime
        return cut + self._denied if len(self._denied) else cut

    @property
    def is_cut_short(self) -> bool:
        """Whether an effect or a cancellation has denied some job a part of its work."""
        return bool(self._denied.any())

    @cached_property
    def period(self) -> tuple[float, float]:
        """From the first measured submit to the last measured end."""
        counted = self._workload.counted
        return float(self._workload.submit[counted][0]), float(self.end[counted].max())

    @cached_property
    def stays(self) -> Stays:
        """The stays that an interruption or a resize ended, followed by each job's last stay."""
        last = Stays(np.arange(len(self.start)), self.start, self.end, self._size)
        resizes = len(self.resizes.job)
        if not (resizes or len(self.interrupted.job)):
            return last
        job, start, end, size = Stays._make(map(np.concatenate, zip(self.resizes, self.interrupted, last, strict=True)))
        if not resizes:
            return Stays(job, start, end, size)
        order = np.lexsort((end, start, job))  # within an attempt: its resizes, then its end
        follows = order[:-1] < resizes
        start[order[1:][follows]] = end[order[:-1][follows]]
        kept = (start < end) | (np.arange(len(job)) >= resizes)
        return Stays(job[kept], start[kept], end[kept], size[kept])
