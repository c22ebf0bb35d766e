"""All that is found out about one job, before it is put into words."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim_engine import InputError, Workload
from sim_engine.base.errors import excerpt
from sim_engine.native import Floats
from sweeps.questions.lookup import Found, find_job
from sweeps.sites.replay import SingleReplay
from sweeps.why import set_aside
from sweeps.why.reasons import reason_of
from sweeps.why.waits import UNKNOWN, WAITING, Recorded, Wait, recorded_of, recorded_wait, replayed_wait, replayed_waits

RECORD, REPLAY, NOTHING = "record", "replay", "none"


@dataclass(frozen=True)
class JobCase:
    """Of the job's tasks or attempts, the one at `place` waited longest, and is explained.

    Attributes:
        basis: Whether `wait` explains the recorded wait or that of `simulate`, or the job takes part in no replay.
        waits: The wait of each of `found.rows`, on that basis.
        refusal: Why the job could never start on the machine, if that is so.
        live_reason: Its reason in `squeue`, if it was waiting at the dump.
    """

    log: Workload
    found: Found
    recorded: Recorded
    basis: str
    waits: Floats
    place: int
    wait: Wait
    refusal: set_aside.Refusal | None = None
    live_reason: str = ""

    @property
    def job(self) -> dict[str, Any]:
        """The job's row of the log."""
        return dict(self.log.jobs.slice(int(self.found.rows[self.place]), 1).to_pylist()[0])

    @property
    def outcome(self) -> str:
        return self.recorded.outcomes[self.place]


def examine(replay: SingleReplay, typed: str, replayed: bool) -> JobCase | None:
    """Follow the job's record if it has one, unless `replayed` or a key of `--set` asks for a certain replay.

    The result is None if the log has no such job.
    """
    site, options = replay.site, replay.options
    log = whole = replay.placed.whole.under(replay.workload.overruns, options.unknown_limit)
    replayed = replayed or bool(options.load or options.start) or options.recorded_state is False
    if not (found := find_job(log, typed)):
        everything = set_aside.every_job(site) if set_aside.has_set_aside(replay) else None
        if not (everything and (found := find_job(everything, typed))):
            return None
        case = _left_out(replay, everything, found)
        if case.refusal or site.records or replayed:
            return case
        log = set_aside.with_whole_queue(everything, whole)
        if not (found := find_job(log, typed)):
            return case
    recorded = recorded_of(log, found.rows, site.dump_time(log))
    if replayed or set(recorded.outcomes) == {UNKNOWN}:
        return _in_the_replay(replay, typed)
    place = _longest(recorded.waits)
    row, outcome = int(found.rows[place]), recorded.outcomes[place]
    runs = set_aside.preempted_runs(site, log, row)
    wait = recorded_wait(replay, log, row, float(recorded.left[place]), outcome, runs)
    return _with_live_reason(replay, JobCase(log, found, recorded, RECORD, recorded.waits, place, wait))


def _longest(waits: Floats) -> int:
    """The last of the longest, since the tasks of an array start in their order."""
    return len(waits) - 1 - int(np.nan_to_num(waits, nan=-1)[::-1].argmax())


def _with_live_reason(replay: SingleReplay, case: JobCase) -> JobCase:
    if case.outcome != WAITING:
        return case
    return replace(case, live_reason=reason_of(str(case.job["job_id"]), set_aside.live_reasons(replay.site)))


def _in_the_replay(replay: SingleReplay, typed: str) -> JobCase:
    log = replay.workload
    if not (found := find_job(log, typed)):
        raise InputError(
            f"job {excerpt(typed)} is not in the replay of {log.name}, since it never ran or lies outside the replayed "
            "period. Drop --replayed, and the keys start, end, load and recorded_state."
        )
    waits = replayed_waits(replay, log, found.rows) if len(found.rows) > 1 else np.zeros(1)
    place = _longest(waits)
    wait = replayed_wait(replay, log, int(found.rows[place]))
    waits[place] = sum(own.seconds for own in wait.stretches)
    return JobCase(log, found, recorded_of(log, found.rows, math.nan), REPLAY, waits, place, wait)


def _left_out(replay: SingleReplay, everything: Workload, found: Found) -> JobCase:
    recorded = recorded_of(everything, found.rows, replay.site.dump_time(everything))
    place = _longest(recorded.waits)
    job = everything.part(everything.jobs.slice(int(found.rows[place]), 1))
    refusal = set_aside.refusal_of(job, replay.placed.whole)
    case = JobCase(everything, found, recorded, NOTHING, recorded.waits, place, Wait([]), refusal)
    return _with_live_reason(replay, case)
