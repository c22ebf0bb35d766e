"""The jobs that a replay runs, and the ways to cut, scale and place them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from sim_engine.base.errors import InputError
from sim_engine.base.units import format_duration
from sim_engine.machine.machine import Machine
from sim_engine.workloads.columns import TYPES, set_columns
from sim_engine.workloads.digest import workload_digest
from sim_engine.workloads.holds import release
from sim_engine.workloads.job_table import JobTable
from sim_engine.workloads.recorded_state import with_recorded_state, without_recorded_state
from sim_engine.workloads.set_aside import without_background
from sim_engine.workloads.time_limits import explained, under_rules

if TYPE_CHECKING:  # `on_machine` imports Numba, which the commands that only read or convert a log do not need
    from sim_engine.workloads.on_machine.requests import ResourceRequests


@dataclass(frozen=True, eq=False, repr=False)
class Workload(JobTable):
    """Jobs in submit order, and the machine that they run on. A workload never changes: its methods return new ones.

    `read_workload`, `generate_workload` and `Workload.from_arrays` make one.

    Attributes:
        jobs: An Arrow table, with at least the columns `job_id`, `submit`, `runtime`, `size`, `limit` and `user`.
        machine_size: The number of processors.
        load: The offered load, where 1 would keep the machine just full.
        set_aside: How many rows of the log cannot be replayed, by reason. `jobs_read` includes them.
        warnings: What was assumed or ignored in reading the log.
        local_epoch: Time 0 of the log, in seconds since 1970 by the site's wall clock, if it is known.
        utc_offset: The seconds by which the site's clock is ahead of UTC, if that is known.

    Example:
        >>> import schedlab
        >>> schedlab.generate_workload(jobs=100, machine_size=64).jobs.num_rows
        100
    """

    @classmethod
    def from_arrays(
        cls,
        *,
        submit: ArrayLike,
        runtime: ArrayLike,
        size: ArrayLike,
        machine_size: int,
        limit: ArrayLike | None = None,
        user: ArrayLike | None = None,
        job_id: ArrayLike | None = None,
        name: str = "workload",
    ) -> Self:
        """Make a workload from arrays with one value per job. The jobs may be in any order.

        Args:
            submit: When each job is submitted, in seconds.
            runtime: How long each job runs, in seconds.
            size: How many processors each job needs.
            machine_size: How many processors the machine has.
            limit: The time that each job requests. By default it is the run time.
            user: A whole number for each job's user. By default users are unknown.
            job_id: The jobs' ids. By default they count from 1.
            name: The name by which messages and reports call the workload.

        Example:
            >>> import schedlab
            >>> schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 30], size=[4, 2], machine_size=4)
            <Workload workload: 2 jobs on 4 processors>
        """
        count = np.size(submit)
        given = {
            "job_id": np.arange(1, count + 1) if job_id is None else job_id,
            "submit": submit,
            "runtime": runtime,
            "size": size,
            "limit": runtime if limit is None else limit,
            "user": np.full(count, -1) if user is None else user,
        }
        try:
            columns = {key: pa.array(np.array(values)) for key, values in given.items()}
            table = pa.table(columns | {key: columns[key].cast(kind) for key, kind in TYPES.items()})
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{name}: give one number per job in each column, and whole sizes ({error}).") from None
        return explained(cls(_in_submit_order(table), machine_size, name))

    def __repr__(self) -> str:
        return f"<Workload {self.name}: {len(self):,} jobs on {self.machine_size:,} processors>"

    def under(self, overrun: bool | None = None, unknown_limit: str = "longest") -> "Workload":
        """The same jobs with `simulate`'s rules for time limits fixed, so that every segment follows the same rules."""
        if self.overrun is not None and overrun in (None, self.overrun) and unknown_limit == "longest":
            return self
        rules = overrun, str(unknown_limit)
        if rules not in self._variants:
            variant = under_rules(self, *rules)
            self._variants[rules] = None if variant is self else variant
        return self._variants[rules] or self

    @cached_property
    def _variants(self) -> "dict[tuple[bool | None, str], Workload | None]":
        return {}

    @property
    def released(self) -> "Workload":
        """The jobs as a replay sees them: a held job's `submit` is the time of its release, and `held` is its hold."""
        return self._released or self

    @cached_property
    def _released(self) -> "Workload | None":
        return release(self)

    @property
    def foreground(self) -> "Workload":
        """The jobs that results cover: all but the background jobs, which count as set aside."""
        return self if self.background is None else self._foreground

    @cached_property
    def _foreground(self) -> "Workload":
        return without_background(self)

    def from_recorded_state(self, time: float) -> Self:
        """Let a replay begin at `time`, with the jobs that the log shows as running and waiting then.

        The jobs that had started by then become background jobs, which results leave out. If no job is submitted after
        `time`, all that still wait are measured, even those that never started in the log.

        Args:
            time: A time in seconds on the log's clock. The log needs the column `recorded_wait`.

        Example:
            >>> import dataclasses, schedlab
            >>> log = schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 30], size=[4, 2], machine_size=4)
            >>> log = dataclasses.replace(log, jobs=log.jobs.append_column("recorded_wait", [[20.0, 70.0]]))
            >>> result = schedlab.simulate(log.from_recorded_state(50), schedlab.make("easy"))
            >>> result.jobs["start"].to_pylist(), result.workload.set_aside
            ([80.0], {'started_before': 1})
        """
        return with_recorded_state(self, time)

    @cached_property
    def requests(self) -> "ResourceRequests[Workload]":
        """What the jobs ask of `machine`."""
        from sim_engine.workloads.on_machine.requests import ResourceRequests

        return ResourceRequests(self)

    def on(self, machine: Machine) -> "Workload":
        """Put the jobs on a described machine. Jobs that could never start there are set aside.

        Args:
            machine: A machine from `read_machine`.

        Example:
            >>> import schedlab
            >>> jobs = schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 30], size=[4, 2], machine_size=4)
            >>> jobs.on(schedlab.read_machine({"size": 2})).set_aside
            {'larger_than_machine': 1}
        """
        from sim_engine.workloads.on_machine.admission import admit_to

        return admit_to(machine, self)

    @cached_property
    def digest(self) -> str:
        """A hash of all that a replay depends on."""
        return workload_digest(self)

    def window(self, start: float, end: float, warmup: float = 0.0, cooldown: float = 0.0) -> "Workload":
        """Cut out a segment of the log: the jobs that arrive from `start` up to, but not including, `end`.

        A job arrives when it is submitted, or when it is released if the log shows a hold.

        Args:
            start: The start of the segment, in seconds on the log's clock.
            end: The end of the segment.
            warmup: The jobs of this many seconds before the segment are simulated too, but not measured.
            cooldown: The same for the jobs after the segment.

        Example:
            >>> import schedlab
            >>> jobs = schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 30], size=[4, 2], machine_size=4)
            >>> jobs.window(5, 20).jobs["job_id"].to_pylist()
            [2]
        """
        if self._released:
            return self._released.window(start, end, warmup, cooldown)
        if not (start < end and warmup >= 0 and cooldown >= 0):
            raise InputError("a segment must start before it ends, and its warm-up and cool-down cannot be negative.")
        first, begin, stop, last = map(int, np.searchsorted(self.submit, [start - warmup, start, end, end + cooldown]))
        if begin == stop or (self.background is not None and self.background[begin:stop].all()):
            raise InputError(
                f"{self.name} has no jobs from {start:.15g} s to {end:.15g} s. Its jobs were submitted from "
                f"{self.submit[0]:.15g} s to {self.submit[-1]:.15g} s, over {format_duration(np.ptp(self.submit))}."
            )
        refused = self.refused
        if refused:  # those from before the first job or after the last count with that job
            submit = refused["submit"].to_numpy().clip(self.submit[0], self.submit[-1])
            refused = refused.filter((start <= submit) & (submit < end))
        jobs = self.jobs.slice(first, last - first)
        return self.part(jobs, warmup_jobs=begin - first, cooldown_jobs=last - stop, refused=refused)

    def part(self, jobs: pa.Table, **changes: Any) -> Self:
        """A workload of some of the jobs. It keeps the whole log's numbering of users and its rule on overruns."""
        of_the_log = {"among_users": self.has_users, "log_users": self.users_in_order, "overrun": self.overruns}
        afresh = {"set_aside": {}, "warmup_jobs": 0, "cooldown_jobs": 0, "refused": None}
        changes = {**afresh, **of_the_log, **changes}
        return replace(self, jobs=jobs, **changes)

    def time_at(self, share: float) -> float:
        """The time that lies a share of the way from the first submit to the last.

        Args:
            share: 0 for the first submit, and 1 for the last.

        Example:
            >>> import schedlab
            >>> jobs = schedlab.Workload.from_arrays(submit=[0, 10], runtime=[60, 30], size=[4, 2], machine_size=4)
            >>> jobs.time_at(0.5)
            5.0
        """
        return float(self.submit[0] + share * (self.submit[-1] - self.submit[0]))

    def split(self, train: float) -> tuple["Workload", "Workload"]:
        """Split the jobs by time into a training period and a later, held-out period.

        Args:
            train: The training period's share of the time from the first submit to the last.

        Example:
            >>> import schedlab
            >>> training, held_out = schedlab.generate_workload(jobs=100).split(0.7)
            >>> len(training) + len(held_out)
            100
        """
        if not 0 < train < 1:
            raise InputError(f"the training share is {train}; it must lie between 0 and 1.")
        cut = self.released.time_at(train)
        return self.window(-math.inf, cut), self.window(cut, math.inf)

    def at_load(self, load: float) -> Self:
        """Scale all the gaps between submits by one factor, to reach a given load. Whole seconds stay whole.

        A recorded state does not hold at another load, so the result is replayed from its beginning.

        Args:
            load: The offered load to reach, such as 0.9.

        Example:
            >>> import schedlab
            >>> round(schedlab.generate_workload(jobs=100).at_load(0.5).load, 2)
            0.5
        """
        if not 0 < load < math.inf:
            raise InputError(f"the load is {load}; it must be positive, such as 0.9.")
        if (whole := without_recorded_state(self)) is not self:
            return whole.at_load(load)
        if self.load == math.inf:
            raise InputError(f"{self.name}: all jobs are submitted at once, so there is no load to scale.")
        whole_seconds = not (self.submit % 1).any()

        def scaled(times: NDArray[np.float64]) -> NDArray[np.float64]:
            offsets = (times - self.submit[0]) * (self.load / load)
            return self.submit[0] + (np.rint(offsets) if whole_seconds else offsets)

        columns, refused = {"submit": scaled(self.submit)}, self.refused
        if "eligible" in self.column_names:  # a job is held for as long as before
            eligible = self._column("eligible")
            columns["eligible"] = np.where(eligible >= 0, columns["submit"] + (eligible - self.submit), -1)
        if refused:
            refused = set_columns(refused, {"submit": scaled(refused["submit"].to_numpy())})
        return replace(self, jobs=set_columns(self.jobs, columns), refused=refused)

    def with_jobs(self, jobs: pa.Table) -> Self:
        """This workload and more jobs. At equal submit times the new ones come last."""
        if self.warmup_jobs or self.cooldown_jobs:
            raise InputError("jobs cannot be added to a segment with a warm-up or a cool-down.")
        both = pa.concat_tables([self.jobs, jobs], promote_options="default")
        return replace(self, jobs=_in_submit_order(both))


def _in_submit_order(table: pa.Table) -> pa.Table:
    submit = table["submit"].to_numpy()
    return table.take(np.argsort(submit, kind="stable")) if (submit[1:] < submit[:-1]).any() else table
