"""The jobs of one period, prepared so that any stretches of it can quickly be put together as a workload."""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError
from sim_engine.native import Ints
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import HELD, LOG_ROW, set_columns
from sim_engine.workloads.draws import Stretches
from sim_engine.workloads.holds import in_logged_order
from sim_engine.workloads.job_table import RESUMED_AT, STARTED_AT
from sim_engine.workloads.moving import Copies, Mover, widened
from sim_engine.workloads.sessions import dependencies_of, period_of, pipelines_of
from sim_engine.workloads.workload import Workload

FEWEST_SUBMISSIONS = 50  # at distinct times. An array, a workflow or a chain of dependencies is one.
_SLACK = 0.05  # a longer share of the period without jobs at either end is no part of it


class TooFewJobsError(InputError):
    """A period cannot be resampled."""

    def __init__(self, name: str, submissions: int) -> None:
        count = "one submission" if submissions == 1 else f"{submissions} separate submissions"
        self.reason = f"the period has {count}, and resampling needs {FEWEST_SUBMISSIONS}"
        super().__init__(f"{name} cannot be resampled: {self.reason}. Give a longer log or period.")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


class Source:
    """The jobs of a released log that arrive in a period. Nothing after its end is read.

    The jobs of a recorded state are not among them, and neither are a few strays far from the rest.

    Attributes:
        start: When the first of them may arrive.
        end: All of them arrive before this time.
        jobs: They themselves.
    """

    def __init__(self, log: Workload, start: float, end: float) -> None:
        first, stop = map(int, np.searchsorted(log.submit, [start, end]))
        first = max(first, int(np.searchsorted(log.queued_at, log.resumed_at)))
        submit = log.submit[first:stop]
        if len(counted := submit if log.background is None else submit[~log.background[first:stop]]) == 0:
            raise TooFewJobsError(log.name, 0)
        period = period_of(counted)
        slack = _SLACK * (period.end - period.start)
        starts_later = start < max(period.start - slack, log.resumed_at) or submit[0] < period.start
        ends_sooner = end > period.end + slack or counted[-1] > period.end
        self.start = period.start if starts_later else start
        self.end = math.nextafter(period.end, math.inf) if ends_sooner else end
        inside = np.searchsorted(submit, [self.start, self.end]) + first
        self._log, self._period, self._inside, self._stop = log, period, slice(*map(int, inside)), stop
        self.jobs = jobs = log.part(log.jobs[self._inside])
        self.is_counted = np.ones(len(jobs), bool) if jobs.background is None else ~jobs.background

        self._dependencies = dependencies_of(jobs)
        pipeline = pipelines_of(jobs, self._dependencies, even_if_ignored=True)
        leader, last = np.full(pipeline.max() + 1, len(jobs)), np.zeros(pipeline.max() + 1, np.int64)
        np.minimum.at(leader, pipeline, np.arange(len(jobs)))
        np.maximum.at(last, pipeline, np.arange(len(jobs)))
        self._leader, self._last = leader[pipeline], jobs.submit[last[pipeline]]  # a job moves with its leader
        self.offsets = jobs.submit - self.start
        self.span = max(self.end - self.start, math.nextafter(self.offsets[-1], math.inf))
        if (count := len(np.unique(jobs.submit[self._leader[self.is_counted]]))) < FEWEST_SUBMISSIONS:
            raise TooFewJobsError(log.name, count)

    @property
    def users(self) -> int:
        """How many there are. The unknown ones count as one."""
        return int(self.jobs.user_number.max()) + 2

    def _index(self, group: Ints | int) -> tuple[Ints, Ints]:
        keys = group * len(self.jobs) + self._leader
        rows = np.argsort(keys, kind="stable")
        return keys[rows], rows

    @cached_property
    def _by_time(self) -> tuple[Ints, Ints]:
        return self._index(0)

    @cached_property
    def _by_user(self) -> tuple[Ints, Ints]:
        return self._index(self.jobs.user_number[self._leader] + 1)

    @cached_property
    def _mover(self) -> Mover:
        return Mover(self.jobs, self._dependencies, self._period, self._log.jobs[: self._stop])

    def copies(self, stretches: Stretches, cycle: float, begin: float, end: float) -> Copies:
        """The jobs of the stretches, which fill the time from `begin` to `end`. Several rows of them are by user.

        Jobs that belong together and would reach past the end wrap round by whole cycles. Only those that fit nowhere
        are cut off there.
        """
        groups, count = stretches.shift.shape
        keys, rows = self._by_user if groups > 1 else self._by_time
        times = pa.array(np.ravel(stretches[:2])).dictionary_encode()  # all groups are cut at the same few times
        edges = np.searchsorted(self.offsets, times.dictionary.to_numpy())[times.indices.to_numpy()]
        edges = edges.reshape(2, groups, count) + len(self.jobs) * np.arange(groups)[:, None]
        stretch, places = _ranges(*np.searchsorted(keys, edges).reshape(2, -1))
        row, shift, submit = rows[places], stretches.shift.ravel()[stretch], self.jobs.submit
        if len(late := np.flatnonzero(self._last[row] + shift >= end)):
            place = (submit[self._leader[row[late]]] + shift[late] - begin).clip(0) // cycle
            fitting = place - (self._last[row[late]] + shift[late] - end) // cycle
            shift[late] -= (place - place % np.maximum(fitting, 1)) * cycle
        shift = np.maximum(shift, begin - submit[row])  # against rounding
        kept = submit[row] + shift < end
        return Copies(row[kept], 1 + stretch[kept] % count, shift[kept])

    def refused(self, stretches: Stretches) -> pa.Table | None:
        """The jobs that the machine refuses, in the first row of the stretches."""
        if not (table := self._log.refused):
            return None
        submit = table["submit"].to_numpy()
        order = np.argsort(submit, kind="stable")
        edges = np.searchsorted(submit[order] - self.start, [stretches.begin[0], stretches.end[0]])
        stretch, places = _ranges(*edges)
        return set_columns(table.take(order[places]), {"submit": submit[order[places]] + stretches.shift[0, stretch]})

    def alone(self, copies: Copies, on_time: float) -> Workload:
        """A workload of the copies, which has no recorded state."""
        table = self._table(copies, on_time)
        return self.jobs.part(table.drop_columns([*{STARTED_AT, RESUMED_AT} & self.jobs.column_names]))

    def in_the_log(self, copies: Copies, since: float) -> Workload:
        """The log from `since` to the period's end, with the copies in place of the period's jobs."""
        log, inside = self._log, self._inside
        first = min(int(np.searchsorted(log.submit, since)), inside.start)
        before, after = log.jobs[first : inside.start], log.jobs[inside.stop : self._stop]
        table = pa.concat_tables([widened(before), self._table(copies, 0.0), widened(after)])
        if LOG_ROW in log.column_names and (len(before) or len(after)):
            table = in_logged_order(table, np.repeat([0, 1, 2], [len(before), len(copies.row), len(after)]))
        return self.jobs.part(table)

    def _table(self, copies: Copies, on_time: float) -> pa.Table:
        jobs, arrival = self.jobs, self.jobs.submit[copies.row] + copies.shift
        order = np.lexsort((copies.row, copies.copy, arrival)) if (np.diff(arrival) < 0).any() else slice(None)
        copies, arrival = Copies._make(values[order] for values in copies), arrival[order]
        if jobs.held is None:
            return self._mover.moved(copies, {}, on_time)
        excess = (jobs.held[copies.row] - arrival).clip(0)  # no hold can begin before time 0
        changes = {HELD: jobs.held[copies.row] - excess}
        for name in {"cancelled_after", "recorded_wait"} & jobs.column_names if excess.any() else ():
            since_submit = numbers(jobs, name)[copies.row]
            changes[name] = np.where(since_submit >= 0, (since_submit - excess).clip(0), -1)
        return in_logged_order(self._mover.moved(copies, changes, on_time), copies.copy)


def _ranges(begin: Ints, end: Ints) -> tuple[Ints, Ints]:
    """All numbers in the ranges, one after another. First, the range that each is in."""
    counts = (end - begin).clip(0)
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (begin - counts.cumsum() + counts)[which]
