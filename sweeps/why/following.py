"""One job's wait as a timeline: in a replay, or as it was recorded.

A replay soon parts from what really happened. So the recorded wait is explained by many short replays, each of which
begins in the recorded state of its time.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine import InputError, Machine, Simulation, Workload
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.observer import Observer
from sim_engine.causes.results import Obstacle
from sim_engine.core.state import FINISHED, RUNNING
from sim_engine.native import Floats
from sim_engine.workloads.arrays import with_column
from sweeps.questions.trust import NEGLIGIBLE
from sweeps.sites.replay import SingleReplay
from sweeps.why.excerpt import recorded_schedule

_MARK = "is_explained"  # a column by which the job is found again in a replay's own order
_MOMENT = 1e-3  # seconds
_WORK = 400_000  # jobs, summed over the short replays; about as many again are spent on second looks
_FEWEST_STATES, _MOST_STATES = 8, 100


class Stretch(NamedTuple):
    """A time with one cause, or with None if the model would have started the job. `others` are the obstacle's jobs."""

    start: float
    end: float
    cause: Cause | None
    obstacle: Obstacle = Obstacle()
    others: pa.Table | None = None
    period: tuple[float, float] | None = None  # of the reservation, drain or maintenance

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Watched(NamedTuple):
    """`start` is None if the job has not started. `free` are the processors that were free just before it did."""

    stretches: list[Stretch]
    start: float | None
    free: int


def marked(workload: Workload, row: int) -> Workload:
    """The workload with the job to explain. That is measured even if it never started."""
    is_own = np.arange(len(workload)) == row
    if workload.background is not None and workload.background[row]:
        names, codes = workload.texts("background")
        workload = with_column(workload, "background", pa.array([*names, ""]).take(np.where(is_own, len(names), codes)))
    return with_column(workload, _MARK, is_own)


def simulation_of(replay: SingleReplay, workload: Workload) -> Simulation:
    """Some jobs under the policy, the effects and the rules of `replay`."""
    settings = replay.options.model_dump(include={"seed", "overrun", "max_events"})
    return Simulation(workload, replay.policy, effects=replay.effects, **settings)


def watch(replay: SingleReplay, workload: Workload, until: float = math.inf, to_its_end: bool = False) -> Watched:
    """Replay until the marked job starts, or with `to_its_end` until it cannot be interrupted any more."""
    simulation = simulation_of(replay, workload)
    jobs, state = simulation.workload, simulation.state
    if not len(rows := np.flatnonzero(jobs.flags(_MARK))):
        raise InputError("the effects would never let this job start, so its wait has no causes. Switch them off.")
    row = int(rows[0])
    observer = Observer(simulation, watch=[row], edges=()).run(until, stop_after_watched=True)
    time, step = simulation.now, float(jobs.runtime[row])
    while to_its_end and state.status[row] != FINISHED:
        time, step = time + step, 2 * step
        observer.run(time)
    stretches = [
        Stretch(*span, jobs.jobs.take(np.array(span.obstacle.jobs, np.int64)), _period(jobs, span))
        for span in observer.causes().timelines[row]
    ]
    has_started = state.status[row] == RUNNING or (state.status[row] == FINISHED and state.end[row] > state.start[row])
    return Watched(stretches, float(state.start[row]) if has_started else None, int(state.free + jobs.size[row]))


def _period(workload: Workload, span: Any) -> tuple[float, float] | None:
    periods = workload.machine.periods if workload.machine else []
    if not (workload.machine and 0 <= span.obstacle.period < len(periods)):
        return None
    period = periods[span.obstacle.period]
    start = (workload.machine.origin or 0.0) + float(period.start)
    if period.every:
        start += period.every * max(0, math.floor((span.start - start - period.duration) / period.every) + 1)
    return start, start + period.duration


def within(stretches: Iterable[Stretch], first: float, last: float) -> list[Stretch]:
    cut = (own._replace(start=max(own.start, first), end=min(own.end, last)) for own in stretches)
    return [own for own in cut if own.end > own.start]


class Followed(NamedTuple):
    stretches: list[Stretch]
    states: int  # the number of recorded states that were used
    agrees_on_start: bool  # whether the model, too, starts the job when its wait ends


def follow(replay: SingleReplay, log: Workload, first: float, last: float) -> Followed:
    """Explain every second of the marked job's recorded wait from `first` to `last`.

    Ends and arrivals are the same in a replay as in the record, so only a recorded start calls for a new state.
    """
    starts = recorded_schedule(log).start
    renewals = np.unique(starts[(starts >= first) & (starts + _MOMENT < last)]) + _MOMENT
    spare = _states_for(log)
    planned = renewals if len(renewals) <= spare else _after(renewals, np.linspace(first, last, spare + 1)[1:-1], last)
    stretches, time, states, agrees = list[Stretch](), first, 0, True
    while time < last:
        stop = float(_after(planned, time, last))
        own = watch(replay, log.from_recorded_state(time), stop if stop < last else last + NEGLIGIBLE)
        states, agrees = states + 1, own.start is not None
        reached = stop if own.start is None else min(own.start, stop)
        stretches += _filled(within(own.stretches, time, reached), time, reached)
        if reached < stop:  # the replay has started the job too early
            is_sure, spare = reached - time <= NEGLIGIBLE or spare <= 0, spare - 1
            stop = float(_after(renewals, reached, stop)) if spare >= 0 else stop
            if is_sure:
                stretches.append(Stretch(reached, stop, None, Obstacle(free=own.free)))
            else:  # it may have parted from the record, so look again
                stop = reached
        time = stop
    return Followed(_with_delays(stretches, np.sort(starts)), states, agrees)


def _states_for(log: Workload) -> int:
    """Setting up a replay takes about as long for a user or a shared node as for a few jobs."""
    machine = log.machine or Machine()
    users = sum(len(account.users) for account in machine.accounts.values())
    nodes = sum(kind.count for kind in machine.nodes.values() if kind.shared)
    return int(np.clip(_WORK // (len(log) + 3 * (users + nodes)), _FEWEST_STATES, _MOST_STATES))


def _after(times: Floats, time: Any, last: float) -> Any:
    """The first of the times that is later than `time`, but at most `last`."""
    return np.minimum(np.append(times, last)[np.searchsorted(times, time, "right")], last)


def _filled(stretches: list[Stretch], first: float, last: float) -> list[Stretch]:
    """The replay may end the job without a start, as when it is cancelled a moment early."""
    end = stretches[-1].end if stretches else first
    return [*stretches, Stretch(end, last, None)] if end < last else stretches


def _with_delays(stretches: list[Stretch], starts: Floats) -> list[Stretch]:
    """A real scheduler takes some seconds to react, so a short time without a cause is its delay.

    For a longer time, the obstacle counts the jobs that really started meanwhile.
    """

    def judged(own: Stretch) -> Stretch:
        if own.seconds <= NEGLIGIBLE:
            return Stretch(own.start, own.end, Cause(Kind.SCHEDULER))
        count = np.ptp(np.searchsorted(starts, [own.start, own.end]))
        return own._replace(obstacle=own.obstacle._replace(job_count=int(count)))

    result: list[Stretch] = []
    for own in stretches:
        if own.cause is None and result and result[-1].cause is None:
            result[-1] = result[-1]._replace(end=own.end)
        else:
            result.append(own)
    return [own if own.cause else judged(own) for own in result]
