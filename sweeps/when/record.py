"""What a site knew at one moment. A forecast reads a log only through a `Record`, which has nothing of later times."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from policies.slurm.priority_terms import charges
from sim_engine import Machine, Workload
from sim_engine.logs.attempts import PREEMPTED
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, has_limit, numbers, places_in, user_column
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.holds import holds_in

Bools = NDArray[np.bool_]

_OUTCOMES = (
    "state",
    "background",
    "cancelled_after",
    "runtime_guessed",
    "eligible",
    "energy",
    "started_at",
    "resumed_at",
)


@dataclass(frozen=True, eq=False)
class Requests:
    """What the jobs of a log asked for, without what became of them. All moments of the log share it."""

    log: Workload
    hosts: pa.ChunkedArray | None  # on which they ran. Only the jobs that run at a moment may be looked up.

    @classmethod
    def of(cls, log: Workload) -> Self:
        kept = [name for name in log.jobs.column_names if name not in _OUTCOMES and not name.startswith("recorded_")]
        hosts = log.jobs["recorded_hosts"] if "recorded_hosts" in log.column_names else None
        return cls(log.part(set_columns(log.jobs.select(kept), {"runtime": log.limit}), overrun=True), hosts)

    @cached_property
    def ids(self) -> pa.Array:
        return self.log.jobs["job_id"].cast(pa.string()).fill_null("").combine_chunks()

    @cached_property
    def arrays(self) -> Ints:
        return numbers(self.log, "array").astype(np.int64)

    @cached_property
    def submissions(self) -> Ints:
        """Per job, the first row of its array, or else its own row."""
        group, first = alike([np.where(self.arrays >= 0, self.arrays, -1 - np.arange(len(self.log)))])
        return first[group]

    @cached_property
    def has_limit(self) -> Bools:
        return has_limit(self.log)

    @cached_property
    def depends(self) -> Bools:
        """Per job, whether it waits for others."""
        is_obeyed = bool(self.log.machine and self.log.machine.dependencies)
        return (places_in(self.log, "depends_on", [""]) < 0) & is_obeyed

    @cached_property
    def names_reservation(self) -> Bools:
        return places_in(self.log, "reservation", [""]) < 0

    @cached_property
    def peers(self) -> list[Ints]:
        """Ever wider groups of jobs that may run for about as long, each as a number per job, or -1 for none.

        They are: an array; a user's jobs of one limit and size, of one limit, and all; the same for all users together.
        """
        log, limit = self.log, np.where(self.has_limit, self.log.limit, 0)
        kinds = [alike([limit, log.size, log.texts("partition")[1]])[0], alike([limit])[0], self.has_limit.astype(int)]
        users = log.user_number
        of_user = [np.where(users >= 0, alike([users, kind])[0], -1) for kind in kinds]
        return [np.where(self.arrays >= 0, self.submissions, -1), *of_user, *kinds]

    @cached_property
    def payers(self) -> Ints:
        """A number for each pair of an account and a user."""
        return alike([self.log.texts("account")[1], self.log.texts(user_column(self.log))[1]])[0]

    @cached_property
    def billed(self) -> Floats:
        """What fair share charges each job for a second."""
        return np.asarray(self.log.size * (charges(self.log) if self.log.machine else 1.0), np.float64)


@dataclass(frozen=True, eq=False)
class Record:
    """The arrays cover the jobs that had been submitted by `time`. They are infinite for what had not happened yet."""

    requests: Requests
    time: float
    machine: Machine | None
    ready: Floats  # when a job's hold ended. Only a dump knows of a later time, as from `sbatch --begin`.
    start: Floats
    end: Floats
    cancelled: Floats  # when it left the queue without starting
    is_timed: Bools  # whether the log shows how long it ran
    begins: Floats  # as `ready`, for the rows after those: jobs that are proposed, and not yet submitted

    @classmethod
    def of(cls, log: Workload, time: float, is_dump: bool, proposed: int = 0) -> "Record":
        """Take what a log on its machine shows up to `time`. `is_dump` says that the log was written then.

        The last `proposed` rows are jobs that are not yet submitted.
        """
        wait, life = numbers(log, "recorded_wait"), numbers(log, "cancelled_after")
        is_guessed = log.flags("runtime_guessed")
        never_started = (wait < 0) & ((life >= 0) | is_guessed)
        start = np.where(never_started, np.inf, log.submit + np.maximum(wait, 0) + log.amounts("recorded_lost"))
        end = np.where(is_guessed, np.inf, start + log.runtime)
        was_stopped = is_guessed & ~never_started & (places_in(log, "state", PREEMPTED) >= 0)
        end[was_stopped] = np.minimum(start + log.runtime, np.maximum(time, start + 1))[was_stopped]
        cancelled = np.where(never_started & (life >= 0), log.submit + life, np.inf)
        ready = np.minimum(log.submit + holds_in(log), start)
        whole = cls(Requests.of(log), time, log.machine, ready, start, end, cancelled, ~was_stopped, ready[:0])
        known = whole._until(time) if is_dump else whole.at(time)
        return replace(known, begins=ready[len(log) - proposed :])

    def __len__(self) -> int:
        return len(self.start)

    def at(self, time: float) -> "Record":
        """What was known at an earlier time. A job that is submitted at that very time has not started."""
        earlier, is_new = self._until(time), self.requests.log.submit[: self._count(time)] == time
        start, end = (np.where(is_new, np.inf, times) for times in (earlier.start, earlier.end))
        ready = np.where(earlier.ready <= time, earlier.ready, np.inf)
        return replace(earlier, machine=earlier._with_known_drains(), ready=ready, start=start, end=end)

    def _count(self, time: float) -> int:
        return int(np.searchsorted(self.requests.log.submit, time, "right"))

    def _until(self, time: float) -> "Record":
        count = self._count(time)
        start, end, cancelled = (
            np.where(times[:count] <= time, times[:count], np.inf) for times in (self.start, self.end, self.cancelled)
        )
        is_timed = self.is_timed[:count] | (end == np.inf)
        ready, begins = self.ready[:count], self.begins[:0]
        return Record(self.requests, time, self.machine, ready, start, end, cancelled, is_timed, begins)

    def _with_known_drains(self) -> Machine | None:
        """Nobody knew of later drains, or when the current ones would end. Those last as they would in a dump."""
        if not (machine := self.machine) or not machine.maintenance:
            return machine
        now, kept = self.time - (machine.origin or 0.0), []
        for period in machine.maintenance:
            assert isinstance(period.start, float)
            if period.announced or period.every:
                kept.append(period)
            elif period.start <= now < period.start + period.duration:
                kept.append(period.model_copy(update={"duration": now + self.longest_limit - period.start}))
        return machine.model_copy(update={"maintenance": tuple(kept)})

    @property
    def submit(self) -> Floats:
        return self.requests.log.submit[: len(self)]

    @cached_property
    def running(self) -> Ints:
        return np.flatnonzero((self.start < np.inf) & (self.end == np.inf))

    @cached_property
    def waiting(self) -> Ints:
        return np.flatnonzero((self.start == np.inf) & (self.cancelled == np.inf))

    @cached_property
    def ended(self) -> Ints:
        return np.flatnonzero(self.end < np.inf)

    @cached_property
    def began(self) -> float:
        """Since when the log shows every job. Of older jobs, a dump has only those that lasted into its period."""
        return float(self.end.min(initial=self.time))

    @cached_property
    def longest_limit(self) -> float:
        """The longest limit so far or, in a log without limits, the longest run."""
        if len(limits := self.requests.log.limit[: len(self)][self.requests.has_limit[: len(self)]]):
            return float(limits.max())
        started = self.start < np.inf
        return float((np.minimum(self.end[started], self.time) - self.start[started]).max(initial=1.0))

    def limits(self, rows: Ints) -> Floats:
        """The limits that the scheduler plans with. What stands in for an unknown one does not come from later jobs."""
        limit, is_own = self.requests.log.limit[rows], self.requests.has_limit[rows]
        return limit if is_own.all() else np.where(is_own, limit, np.minimum(limit, self.longest_limit))

    def predecessors(self, row: int) -> list[str]:
        """The ids of the jobs and arrays that a job depends on."""
        return (self.requests.log.jobs["depends_on"][row].as_py() or "").split() if self.requests.depends[row] else []

    def named(self, names: set[str], rows: Ints) -> Ints:
        """Those of the rows that have one of these ids, or belong to an array that has."""
        wanted, arrays = pa.array(sorted(names), pa.string()), pa.array(self.requests.arrays[rows]).cast(pa.string())
        return rows[np.asarray(pc.or_(pc.is_in(self.requests.ids.take(rows), wanted), pc.is_in(arrays, wanted)))]

    def behind(self, stuck: set[str]) -> Ints:
        """The waiting jobs that depend on one of these ids, directly or not."""
        stuck, found = {*stuck, *(name.partition("_")[0] for name in stuck)}, []
        for row in self.waiting[self.requests.depends[self.waiting]].tolist() if stuck else ():
            if not stuck.isdisjoint(self.predecessors(row)):
                found.append(row)
                stuck |= {self.requests.ids[row].as_py(), str(self.requests.arrays[row])}
        return np.array(found, np.int64)

    @cached_property
    def held(self) -> Ints:
        """The waiting jobs that are on hold for nobody knows how long."""
        return self.waiting[self.ready[self.waiting] == np.inf]

    @cached_property
    def queued(self) -> Ints:
        """The waiting jobs that can be forecast: those that neither are held nor depend on a held one."""
        behind = self.behind(set(self.requests.ids.take(self.held).to_pylist()))
        return np.setdiff1d(self.waiting, np.concatenate([self.held, behind]))

    def without(self, rows: Ints) -> "Record":
        """The record as if these waiting jobs had just been cancelled."""
        cancelled = self.cancelled.copy()
        cancelled[rows] = self.time
        return replace(self, cancelled=cancelled)
