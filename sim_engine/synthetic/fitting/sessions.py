"""Who submits what, and how closely together.

An owner, which is a user where the log has users, submits in *sessions*. A session consists of *runs*: jobs in a row
that make the same request. A *visit* is all that one owner submits in one period of the log, and a *cell* all of a
visit's jobs with one request. Only the counts of cells and visits are kept.
"""

from typing import NamedTuple, Self

import numpy as np

from sim_engine.base.units import HOUR, MINUTE
from sim_engine.native import Floats, Ints
from sim_engine.synthetic.fitting.histograms import ranks
from sim_engine.workloads.arrays import groups

_PAUSE = 20 * MINUTE  # a longer one ends a session
_LONGEST = 2 * HOUR  # so that a session belongs to a time of day


class Grouping(NamedTuple):
    """Jobs in the order of their sessions. Sessions and runs are numbered from 0 in that order."""

    session: Ints
    run: Ints

    @classmethod
    def find(cls, owner: Ints, request: Ints, clock: Floats) -> Self:
        """Group jobs that are ordered by owner, and then by time."""
        begins = (np.diff(clock, prepend=-np.inf) > _PAUSE) | changes(owner)
        begins |= changes((clock - clock[begins][begins.cumsum() - 1]) // _LONGEST)
        return cls(begins.cumsum() - 1, (begins | changes(request)).cumsum() - 1)


class Drawn(NamedTuple):
    """The drawn jobs, with an item per job. The periods keep counting from one pass over the log to the next."""

    request: Ints
    period: Ints
    grouping: Grouping


def changes(values: Ints | Floats) -> np.typing.NDArray[np.bool_]:
    """Where a value differs from the one before it. The first does."""
    return np.concatenate([[True], values[1:] != values[:-1]])


class Activity:
    def __init__(self, owner: Ints, request: Ints, period: Ints, periods: int, grouping: Grouping) -> None:
        visit = groups(period, owner)
        cell = groups(visit, request)
        _, example = np.unique(cell, return_index=True)
        self._periods = periods
        self._request, self._period, self._visit = request[example], period[example], visit[example]
        self._cell_jobs, self._cell_runs = np.bincount(cell), np.bincount(cell[changes(grouping.run)])
        self._visit_runs = np.bincount(visit[changes(grouping.run)])
        self._visit_sessions = np.bincount(visit[changes(grouping.session)])

    def draw(self, passes: int, random: np.random.Generator) -> Drawn:
        """Cut each cell into runs, shuffle each visit's runs, and cut those into sessions."""
        cell_jobs, cell_runs, visit_runs, visit_sessions = (
            np.tile(counts, passes)
            for counts in (self._cell_jobs, self._cell_runs, self._visit_runs, self._visit_sessions)
        )
        turn, cell = np.divmod(np.arange(len(cell_jobs)), len(self._cell_jobs))
        visit = np.repeat(self._visit[cell] + turn * len(self._visit_runs), cell_runs)
        shuffled = (visit_runs.cumsum() - visit_runs)[visit] + ranks(visit, random.random(len(visit)))
        run = shuffled[_cut(cell_jobs, cell_runs, random)]
        order = np.argsort(run, kind="stable")
        request, period = (
            np.repeat(values, cell_jobs)[order]
            for values in (self._request[cell], self._period[cell] + turn * self._periods)
        )
        return Drawn(request, period, Grouping(_cut(visit_runs, visit_sessions, random)[run[order]], run[order]))


def _cut(lengths: Ints, parts: Ints, random: np.random.Generator) -> Ints:
    """Cut each of a row of sequences at random into its number of parts. Per item, its part, counted throughout."""
    sequence = np.repeat(np.arange(len(lengths)), lengths)
    key = np.where(changes(sequence), -1, random.random(len(sequence)))
    return np.cumsum(ranks(sequence, key) < parts[sequence]) - 1
