"""The wait of one job that is explained, and which of a job's tasks or attempts that is."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sim_engine import Workload
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import holds_in
from sweeps.questions.trust import NEGLIGIBLE
from sweeps.sites.replay import SingleReplay
from sweeps.why.excerpt import excerpt, recorded_schedule
from sweeps.why.following import Stretch, follow, marked, simulation_of, watch, within

STARTED, CANCELLED, WAITING, UNKNOWN = "started", "cancelled", "waiting", "unknown"

_LATER_JOBS = 20_000  # a replay may keep a job waiting while so many more arrive after its recorded start


class Recorded(NamedTuple):
    """What became of some jobs. `left` is when each left the queue, or the time of the dump. Unknown is NaN."""

    outcomes: list[str]
    left: Floats
    waits: Floats


def recorded_of(log: Workload, rows: Ints, dump_time: float) -> Recorded:
    jobs = log.part(log.jobs.take(rows))
    start, end = recorded_schedule(jobs)
    is_known = (numbers(jobs, "recorded_wait") >= 0) & bool(has_waits(log))
    cases = [is_known, start < math.inf, end < math.inf]
    left = np.select(cases, [start, math.nan, end], np.maximum(dump_time, jobs.submit))
    outcomes = np.select(cases, [STARTED, UNKNOWN, CANCELLED], WAITING).tolist()
    return Recorded(outcomes, left, np.maximum(left - jobs.submit - jobs.amounts("recorded_lost"), 0))


def has_waits(log: Workload) -> bool:
    """Some logs have 0 for every wait, because they do not record them. Slurm's always does."""
    waits = numbers(log, "recorded_wait")
    return bool((waits >= 0).any() if log.from_slurm else (waits > 0).any())


@dataclass(frozen=True)
class Wait:
    """`stretches` cover the wait that is explained. `replayed` cover that of one replay, which may stop early."""

    stretches: list[Stretch]
    replayed: list[Stretch] = field(default_factory=list)
    replayed_start: float | None = None
    states: int = 0
    agrees_on_start: bool = True


def recorded_wait(replay: SingleReplay, log: Workload, row: int, left: float, outcome: str, runs: Floats) -> Wait:
    """Follow the record up to the time `left`. `runs` has the start and end of each attempt that was preempted."""
    submit = float(log.submit[row])
    release = min(submit + float(holds_in(log)[row]), left)
    held, log = within([Stretch(submit, release, Cause(Kind.HELD))], submit, left), marked(log, row)
    followed = follow(replay, excerpt(log, replay.policy, release, left + NEGLIGIBLE), release, left)
    gaps = np.concatenate([[submit], runs.ravel(), [left]]).reshape(-1, 2)
    stretches = [own for first, last in gaps.tolist() for own in within([*held, *followed.stretches], first, last)]

    later = int(np.searchsorted(log.submit, left)) + _LATER_JOBS
    horizon = left if outcome != STARTED else float(log.submit[later]) if later < len(log) else math.inf
    own = watch(replay, excerpt(log, replay.policy, release, horizon).from_recorded_state(release), horizon)
    replayed = [*held, *within(own.stretches, release, horizon)]
    return Wait(stretches, replayed, own.start, followed.states, followed.agrees_on_start)


def replayed_waits(replay: SingleReplay, log: Workload, rows: Ints) -> Floats:
    """The waits of these rows in a whole replay. It is NaN for one that the replay does not measure."""
    numbered = log.jobs.append_column("asked_row", [np.arange(len(log))])
    result = simulation_of(replay, log.part(numbered)).result()
    waits = np.full(len(log), math.nan)
    waits[result.workload.jobs["asked_row"].to_numpy()] = result.jobs["wait"].to_numpy()
    return waits[rows]


def replayed_wait(replay: SingleReplay, log: Workload, row: int) -> Wait:
    own = watch(replay, marked(log, row), to_its_end=True)
    return Wait(own.stretches, own.stretches, own.start)
