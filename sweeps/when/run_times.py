"""Drawing how long unfinished jobs will run, from the jobs like them that had run by the moment of the forecast.

A run time is drawn as a share of the job's limit. A job takes the share of one of its peers that ran for longer than it
has so far. If that peer still runs, the job is taken to get as far as the peer has, and draws again. That is a draw
from the Kaplan-Meier estimate.
"""

from typing import NamedTuple

import numpy as np

from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.native import Floats, Ints
from sweeps.when.record import Bools, Record


class _Level(NamedTuple):
    latest: int  # how many of a group's jobs count
    doubt: float  # with n peers, a job turns to the next wider group with the probability doubt / (n + doubt)


_LEVELS = (  # for the groups of `Requests.peers`
    _Level(200, 0.1),
    *(_Level(10, 4.0), _Level(20, 8.0), _Level(40, 10.0)),
    *(_Level(50, 15.0), _Level(200, 15.0), _Level(2000, 0.0)),
)
_MOST_HISTORY = 20_000  # submissions
_TASKS = 2  # of an array's tasks, so many stand for it among other jobs
_MOST_ROUNDS = 40
_MAX_OVERRUN = 0.02  # of the work. With more past the limits, the site does not enforce them.
_LONGEST_GROWTH = 20  # of a job without a limit that has outlasted all others


def _keys(groups: Ints, shares: Floats) -> Floats:
    """Numbers that sort by group and then by share."""
    return groups + shares / (1 + shares)


def _latest(groups: Ints, most: int) -> Ints:
    """The places of the last `most` members of each group."""
    order = np.argsort(groups, kind="stable")
    return order[np.searchsorted(groups[order], groups[order], "right") - np.arange(len(order)) <= most]


class _Peers:
    """The shares of their limits that one level's jobs have used, by group."""

    def __init__(self, level: _Level, wanted: Ints, groups: Ints, shares: Floats, still_runs: Bools) -> None:
        distinct, self._group = np.unique(wanted, return_inverse=True)
        place = np.searchsorted(distinct, groups).clip(max=len(distinct) - 1)
        rows = np.flatnonzero((distinct[place] == groups) & (groups >= 0))
        rows = rows[_latest(place[rows], level.latest)]
        rows = rows[np.argsort(_keys(place[rows], shares[rows]), kind="stable")]
        self._keys, self._doubt = _keys(place[rows], shares[rows]), level.doubt
        self._stop = np.searchsorted(place[rows], self._group, "right")
        self.shares, self.still_runs = shares[rows], still_runs[rows]

    def pick(self, jobs: Ints, floors: Floats, chance: Floats, which: Floats) -> tuple[Bools, Ints, Floats]:
        """Whether each job takes a peer above its floor, those peers, and a new `chance` for the others."""
        first = np.searchsorted(self._keys, _keys(self._group[jobs], floors), "right")
        count = np.maximum(self._stop[jobs] - first, 0)
        odds = count / np.maximum(count + self._doubt, 1)
        takes = chance < odds
        rest = (chance[~takes] - odds[~takes]) / (1 - odds[~takes])
        return takes, (first + (which * count).astype(np.int64))[takes], rest


class RunTimes:
    """The run times that some unfinished jobs of a record may have."""

    def __init__(self, record: Record, rows: Ints) -> None:
        requests, started = record.requests, np.flatnonzero((record.start < np.inf) & record.is_timed)
        started = started[np.argsort(record.start[started], kind="stable")]
        of_arrays = started[np.isin(requests.submissions[started], requests.submissions[rows])]
        started = started[-4 * _MOST_HISTORY :]
        others = started[_first_tasks(requests.submissions[started])][-_MOST_HISTORY:]

        def scale(jobs: Ints) -> Floats:
            return np.where(requests.has_limit[jobs], requests.log.limit[jobs], DAY)

        def ran(jobs: Ints) -> Floats:
            return np.maximum(np.minimum(record.end[jobs], record.time) - record.start[jobs], 0)

        self._scale, self._has_limit, self.elapsed = scale(rows), requests.has_limit[rows], ran(rows)
        self._submission = np.unique(requests.submissions[rows], return_inverse=True)[1]
        size, past = requests.log.size[others], np.maximum(ran(others) - scale(others), 0) * requests.has_limit[others]
        self._is_enforced = size @ past <= _MAX_OVERRUN * (size @ ran(others))
        self._levels = [
            _Peers(level, groups[rows], groups[jobs], ran(jobs) / scale(jobs), record.end[jobs] == np.inf)
            for level, groups, jobs in zip(_LEVELS, requests.peers, [of_arrays, *[others] * 6], strict=True)
            if len(rows)
        ]

    def draw(self, rng: np.random.Generator, draws: int) -> Floats:
        """For each draw and job, the seconds that it has yet to run."""
        count = len(self.elapsed)
        job, own = np.tile(np.arange(count), draws), np.arange(draws * count)
        shared = own // max(count, 1) * count + self._submission[job]  # the tasks of an array share their luck
        share, is_open = (self.elapsed / self._scale)[job], np.ones(len(job), bool)
        self._follow_peers(self._levels[:1], rng, own, job, share, is_open)
        self._follow_peers(self._levels[1:], rng, shared, job, share, is_open)
        run_time, luck = share * self._scale[job], rng.random(len(job))[shared]
        run_time[is_open] = self._without_peers(job[is_open], run_time[is_open], luck[is_open])
        if self._is_enforced:
            run_time = np.where(self._has_limit[job], np.minimum(run_time, self._scale[job]), run_time)
        return np.maximum(np.rint(run_time - self.elapsed[job]), 1).reshape(draws, count)

    @staticmethod
    def _follow_peers(
        levels: list[_Peers], rng: np.random.Generator, luck: Ints, job: Ints, share: Floats, is_open: Bools
    ) -> None:
        """Raise each open `share` from peer to peer, until one of them has ended or none is taken."""
        moving = np.flatnonzero(is_open)
        for _ in range(_MOST_ROUNDS):
            if not len(moving):
                return
            sources, source = np.unique(luck[moving], return_inverse=True)
            (chance, which), again = rng.random((2, len(sources)))[:, source], [moving[:0]]
            for peers in levels:
                takes, picked, chance = peers.pick(job[moving], share[moving], chance, which)
                taken, moving, which = moving[takes], moving[~takes], which[~takes]
                share[taken], is_open[taken] = peers.shares[picked], peers.still_runs[picked]
                again.append(taken[is_open[taken]])
            moving = np.concatenate(again)

    def _without_peers(self, job: Ints, ran: Floats, luck: Floats) -> Floats:
        """A job ends at any time up to its limit. Past it, or without one, its age is all that there is to go by."""
        limit = np.where(self._has_limit[job], self._scale[job], 0)
        age = np.where(self._has_limit[job], np.maximum(ran - limit, MINUTE), np.maximum(ran, HOUR))
        return ran + np.where(ran < limit, luck * (limit - ran), age * np.minimum(luck / (1 - luck), _LONGEST_GROWTH))


def _first_tasks(submissions: Ints) -> Ints:
    """The places of the first few jobs of each submission, in order."""
    return np.sort(len(submissions) - 1 - _latest(submissions[::-1], _TASKS))
