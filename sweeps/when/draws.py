"""Many replays of one moment, each with other run times and arrivals."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from policies import Policy
from sim_engine import Simulation
from sim_engine.base.units import DAY, MINUTE, WEEK
from sim_engine.core.events import COMPLETION, EXPIRY, KIND_SHIFT, SUBJECT_MASK
from sim_engine.core.state import FINISHED, RUNNING, State
from sim_engine.ledgers.node_map.layout import NodeMap
from sim_engine.native import Floats, Ints, ints
from sim_engine.streams import stream
from sweeps.when.arrivals import Arrivals
from sweeps.when.opening import SOON, open_replay
from sweeps.when.pacing import Costs, stretches
from sweeps.when.record import Bools, Record
from sweeps.when.rewinding import Rewinder
from sweeps.when.run_times import RunTimes

HORIZON = 90 * DAY
SHARES = np.array([0.1, 0.5, 0.9])  # of the starts that come before the low end, the median and the high end

_NONE = np.zeros(0, np.int64)
_LONG_QUEUE = 3000  # divided by the waiting jobs, the most replays for which they are cut short
_FAR, _NEAR_DRAWS = 0.75, 50  # the share of the work for the replays that look far, and the number of the others
_STUDENT = {3: 1.886, 4: 1.638, 5: 1.533, 6: 1.476, 7: 1.440, 8: 1.415}  # the 90% quantile, by the number of draws
_BLUR = 30 * MINUTE  # so that a few draws near 0 do not look like a wide spread
_BATCH = 20_000  # run times that are drawn at once
_GAPS_PER_RUN = 4  # the fewest passes of the scheduler during a job of the usual length, by processor time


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
        of_all, of_far = _quantiles(self.seconds), _quantiles(self.seconds[: self.far])
        is_later = _lie_above(self.seconds >= self.near)
        return np.maximum.accumulate(np.where(is_later, np.maximum(of_far, of_all), of_all), axis=1)

    def open_quantiles(self) -> Bools:
        """Which of those lie beyond the end of the replays."""
        return _lie_above(self.is_open) & _lie_above(self.is_open[: self.far])


def _quantiles(seconds: Floats) -> Floats:
    """Under nine draws do not reach to the ends of the range, so those come from Student's t on a logarithmic scale."""
    if (draws := len(seconds)) not in _STUDENT:
        return np.quantile(seconds, SHARES, axis=0, method="weibull").T
    spread = _STUDENT[draws] * np.log(seconds + _BLUR).std(axis=0, ddof=1) * np.sqrt(1 + 1 / draws)
    ends = (np.median(seconds, axis=0) + _BLUR)[:, None] * np.exp(spread[:, None] * [-1, 0, 1]) - _BLUR
    return ends.clip(0, HORIZON)


def _lie_above(is_above: Bools) -> Bools:
    """Per job and quantile, whether it is among the draws that have this property, if those are the highest."""
    return is_above.mean(axis=0)[:, None] > 1 - SHARES + 1e-9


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
        run_time, size = state.work[self.opening.first_arrival :], record.requests.log.size[copied]
        self._longest_gap = max(float(size @ run_time**2 / max(float(size @ run_time), 1)) / _GAPS_PER_RUN, MINUTE)
        self._rewinder = Rewinder(self.opening.simulation)
        self._near_work, self._reach = 0.0, list[float]()  # per replay: how far ahead that much work has brought it
        self._costs = Costs(state)
        self.work = self._costs.setup + 0.1 * len(record)

    def _random(self, name: str) -> np.random.Generator:
        return np.random.default_rng(stream(self._seed, f"{name} at {self.record.time!r}"))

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
        fewest = int(np.clip(_LONG_QUEUE / max(len(self.record.queued), 1), min(_STUDENT), effort.fewest_draws))
        allowed, before = _FAR * effort.work / fewest / len(cases), self.work
        rows: list[list[Any]] = []
        self._near_work = (1 - _FAR) * effort.work / min(effort.most_draws, _NEAR_DRAWS) / len(cases)
        near, far = HORIZON, effort.most_draws
        for left, offset in itertools.islice(self._futures(), effort.most_draws):
            if fewest <= len(rows) < far and self.work - before > _FAR * effort.work:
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
        state, reach = simulation.state, MINUTE
        for ahead, work in stretches(simulation, self._costs, time, horizon, allowed, self._longest_gap):
            reach = ahead if work <= self._near_work else reach
            if (has_started := (state.status[jobs] == RUNNING) | (state.status[jobs] == FINISHED)).all():
                break
        self._reach.append(reach)
        self.work += work + self._costs.rewind + len(left)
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
    kind = codes >> KIND_SHIFT
    job = np.where(kind <= EXPIRY, codes & SUBJECT_MASK, 0)
    of_running = (kind <= EXPIRY) & (state.status[job] == RUNNING)
    times = np.where(of_running & (kind == COMPLETION), state.end[job], times)
    kept = np.flatnonzero(~(of_running & (kind == EXPIRY) & (state.end[job] <= times)))
    kept = kept[np.lexsort((codes[kept], times[kept]))]  # a sorted array is a heap
    events.time[: len(kept)], events.code[: len(kept)], events.count = times[kept], codes[kept], len(kept)
