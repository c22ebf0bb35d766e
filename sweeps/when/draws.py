"""Many replays of one moment, each with other run times and arrivals."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from policies import Policy
from sim_engine import Simulation
from sim_engine.base.units import DAY, MINUTE, WEEK
from sim_engine.core.events import COMPLETION, KIND_SHIFT, SUBJECT_MASK
from sim_engine.core.state import FINISHED, RUNNING, State
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.native import Floats, Ints, ints
from sim_engine.streams import stream
from sweeps.when.arrivals import Arrivals
from sweeps.when.opening import SOON, open_replay
from sweeps.when.record import Bools, Record
from sweeps.when.rewinding import Rewinder
from sweeps.when.run_times import RunTimes

HORIZON = 90 * DAY
SHARES = np.array([0.1, 0.5, 0.9])  # of the starts that come before the low end, the median and the high end

_NONE = np.zeros(0, np.int64)
_FAR, _NEAR_DRAWS = 0.75, 50  # the share of the work for the replays that look far, and the number of the others
_BATCH = 20_000  # run times that are drawn at once
_GROWTH = 1.4  # from one look at a replay to the next


class Effort(NamedTuple):
    """Work is counted from the sizes and events of replays, never by a clock. A unit takes about a microsecond."""

    most_draws: int
    fewest_draws: int
    work: float  # for all draws together


class Waits(NamedTuple):
    """Per draw and job, the seconds from the moment until it starts."""

    seconds: Floats
    is_open: Bools  # it had not started when the replay ended, so it waits for longer than `seconds`
    far: int  # the first so many replays went on for as long as they could
    near: float  # and the others ended after these seconds

    def quantiles(self) -> Floats:
        """Per job, one for each of `SHARES`. A further draw would fall below each with just that probability."""
        of_all, of_far = (
            np.quantile(seconds, SHARES, axis=0, method="weibull").T
            for seconds in (self.seconds, self.seconds[: self.far])
        )
        is_later = _lie_above(self.seconds >= self.near)
        return np.maximum.accumulate(np.where(is_later, np.maximum(of_far, of_all), of_all), axis=1)

    def open_quantiles(self) -> Bools:
        """Which of those lie beyond the end of the replays."""
        return _lie_above(self.is_open) & _lie_above(self.is_open[: self.far])


def _lie_above(is_above: Bools) -> Bools:
    """Per job and quantile, whether it is among the draws that have this property, if those are the highest."""
    return is_above.mean(axis=0)[:, None] > 1 - SHARES + 1e-9


class _Costs(NamedTuple):
    """Units of work: to set a replay up, to copy it, and for each instant. Each has a fixed part and one per job."""

    setup: tuple[float, float]
    copy: tuple[float, float]
    instant: tuple[float, float]


_PLAIN, _DESCRIBED = _Costs((5000, 1.5), (200, 0.02), (0.2, 0.002)), _Costs((15_000, 5.0), (400, 0.08), (2.0, 0.05))


class Draws:
    """The futures of a record. `work` counts all that has been done for them."""

    def __init__(self, record: Record, policy: Policy, seed: int, proposed: Ints = _NONE) -> None:
        self.record, self._seed = record, seed
        self._arrivals = arrivals = Arrivals(record, _busy_until(record))
        self.opening = open_replay(record, policy, proposed, arrivals, seed)
        present, copied = np.concatenate([record.running, record.queued]), arrivals.rows
        unfinished = np.concatenate([present, np.setdiff1d(copied[record.end[copied] == np.inf], present)])
        self._run_times, self._present = RunTimes(record, unfinished), len(present)

        state = self.opening.simulation.run(until=record.time).state
        if isinstance(state.ledger, NodeMap):
            state.ledger.pin = ints(0)  # the running jobs are on their nodes, and the search is quicker without pins
        run_time = np.minimum(record.end, record.time) - np.minimum(record.start, record.time)
        run_time[unfinished] += self._run_times.draw(self._random("arrivals' run times"), 1)[0]
        state.work[self.opening.first_arrival :] = np.maximum(run_time[copied], 1)
        self._rewinder = Rewinder(self.opening.simulation)
        self._near_work, self._reach = 0.0, list[float]()  # per replay: how far ahead that much work has brought it
        self._costs = _DESCRIBED if state.ledger.plans else _PLAIN
        self.work = self._cost(self._costs.setup, len(state.work)) + 0.1 * len(record)

    def _random(self, name: str) -> np.random.Generator:
        return np.random.default_rng(stream(self._seed, f"{name} at {self.record.time!r}"))

    @staticmethod
    def _cost(parts: tuple[float, float], jobs: int) -> float:
        return parts[0] + parts[1] * jobs

    def of_queued(self, which: Ints, effort: Effort) -> Waits:
        """The waits of these of the record's `queued` jobs."""
        return self._waits([(None, self.places_of(which))], effort)

    def of_proposed(self, effort: Effort) -> Waits:
        """Each proposed job is replayed without the others, and all meet the same futures."""
        places = range(self.opening.first_proposed, self.opening.first_arrival)
        return self._waits([(place, np.array([place])) for place in places], effort)

    def by_limits(self, which: Ints, allowed: float) -> Floats:
        """The waits if every job ran up to its limit and no other arrived, as a scheduler's own plan assumes."""
        limits = self.record.limits(np.concatenate([self.record.running, self.record.queued]))
        left = np.maximum(limits - self._run_times.elapsed[: self._present], 1)
        return self._replay(None, self.places_of(which), left, np.inf, allowed)[0]

    def places_of(self, which: Ints) -> Ints:
        """Where these of the record's `queued` jobs are in the replay."""
        return self.opening.places[len(self.record.running) + which]

    def _waits(self, cases: list[tuple[int | None, Ints]], effort: Effort) -> Waits:
        """Most of the work goes to replays that look as far as they can. The rest goes to many that stop early."""
        allowed, before = _FAR * effort.work / effort.fewest_draws / len(cases), self.work
        rows: list[list[Any]] = []
        self._near_work = (1 - _FAR) * effort.work / min(effort.most_draws, _NEAR_DRAWS) / len(cases)
        near, far = HORIZON, effort.most_draws
        for left, offset in itertools.islice(self._futures(), effort.most_draws):
            if effort.fewest_draws <= len(rows) < far and self.work - before > _FAR * effort.work:
                near, far = float(np.median(self._reach)), len(rows)
            if len(rows) > far and self.work - before > effort.work:
                break
            outcomes = [self._replay(*case, left, offset, allowed, near) for case in cases]
            rows.append([np.concatenate(parts) for parts in zip(*outcomes, strict=True)])
        seconds, is_open = map(np.array, zip(*rows, strict=True))
        return Waits(seconds, is_open, far, near)

    def _futures(self) -> Iterator[tuple[Floats, float]]:
        """Endless pairs of what the jobs have left to run, and of the arrivals' offset."""
        rng, batch = self._random("futures"), int(np.clip(_BATCH // max(self._present, 1), 2, 16))
        while True:
            left = self._run_times.draw(rng, batch)[:, : self._present]
            yield from zip(left, self._arrivals.offsets(rng, batch).tolist(), strict=True)

    def _replay(
        self, proposed: int | None, jobs: Ints, left: Floats, offset: float, allowed: float, horizon: float = HORIZON
    ) -> tuple[Floats, Bools]:
        """The waits of `jobs` in one future, which ends early if it has used the work that it is `allowed`."""
        simulation, time = self.future(proposed, left, offset), self.record.time
        state, work, ahead, reach = simulation.state, 0.0, MINUTE, MINUTE
        while True:
            instants, queue = state.instants, state.queue.count
            status = simulation.run(until=time + ahead).state.status[jobs]
            work += 10 + (state.instants - instants) * self._cost(self._costs.instant, max(queue, state.queue.count))
            reach = ahead if work <= self._near_work else reach
            has_started = (status == RUNNING) | (status == FINISHED)
            if has_started.all() or ahead >= horizon or work > allowed:
                break
            ahead = min(ahead * _GROWTH, horizon)
        self._reach.append(reach)
        self.work += work + self._cost(self._costs.copy, len(state.work)) + len(left)
        start = np.where(has_started, state.start[jobs], np.inf)
        if stopped := state.interruptions.count:  # a job that was preempted has started before
            earliest = np.full(len(state.work), np.inf)
            np.minimum.at(earliest, state.interruptions.job[:stopped], state.interruptions.start[:stopped])
            start = np.minimum(start, earliest[jobs])
        return np.minimum(start - time, ahead), start == np.inf

    def future(self, proposed: int | None, left: Floats, offset: float) -> Simulation:
        """The opening, changed so that the jobs have `left` to run, and arrivals begin at `offset`."""
        opening, time, times = self.opening, self.record.time, self._arrivals.times
        simulation = self._rewinder.rewound()
        state = simulation.state
        _set_run_times(state, opening.places, left, self._run_times.elapsed[: self._present], time)
        submit = state.log_submit.copy()
        submit[opening.first_proposed :] = np.inf
        state.log_submit = submit
        if proposed is not None:
            submit[proposed] = time + SOON
            _skip_to(state, proposed)
            simulation.run(until=time + SOON)
        first = int(np.searchsorted(times, offset))
        submit[opening.first_arrival + first :] = time + 2 * SOON + np.rint(times[first:] - offset)
        _skip_to(state, opening.first_arrival + first)
        return simulation


def _busy_until(record: Record) -> float:
    """For how long arrivals can matter: well beyond the recent waits, and the time that the queue could take."""
    log, present = record.requests.log, np.concatenate([record.running, record.queued])
    recent = record.start > record.time - 4 * WEEK
    recent[record.cancelled < np.inf] = False
    waited = (np.minimum(record.start, record.time) - record.submit)[recent].max(initial=0)
    limits = record.limits(present)
    return min(float(waited + 2 * limits.max(initial=DAY / 8) + limits @ log.size[present] / log.machine_size), HORIZON)


def _skip_to(state: State, row: int) -> None:
    """The jobs before this row that have not arrived never will."""
    state.status[state.arrived : row], state.arrived = FINISHED, row


def _set_run_times(state: State, places: Ints, left: Floats, elapsed: Floats, time: float) -> None:
    """Move the ends of the running jobs, and give the others their work."""
    runs = state.status[places] == RUNNING
    running, events = places[runs], state.events
    state.work[places] = left + np.where(runs & (state.start[places] < time), elapsed, 0)
    speed = np.where(elapsed[runs] == 0, state.rate[running], 1) if state.has_ledger else 1
    state.end[running] = time + left[runs] / speed
    times, codes = events.time[: events.count], events.code[: events.count]
    ends = np.flatnonzero(codes >> KIND_SHIFT == COMPLETION)
    ends = ends[state.status[codes[ends] & SUBJECT_MASK] == RUNNING]
    times[ends] = state.end[codes[ends] & SUBJECT_MASK]
    order = np.lexsort((codes, times))  # a sorted array is a heap
    times[:], codes[:] = times[order], codes[order]
    state.disruptions += 1  # so that the loop drops the events that were to come before the old ends
