"""The data of a workload: its jobs, the machine that they run on, and what follows from those alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, check_count
from sim_engine.base.units import MAX_TIME
from sim_engine.machine.machine import Machine
from sim_engine.machine.resources import MAX_MACHINE_SIZE
from sim_engine.workloads.columns import HELD, LOG_ROW

STARTED_AT, RESUMED_AT = "started_at", "resumed_at"  # of a recorded state: when a job had started, and the state's time
QUEUE_COLUMNS = ("cancelled_after", "array_throttle")  # these are obeyed on any machine
ON_DEMAND = "on-demand"  # as a `job_class`
_MAX_CUT = 0.02  # of a log's work. If more lies past the jobs' limits, its site did not enforce them.
KNOWS_THE_FUTURE = "the scheduler knows the future"  # in the warning of a workload whose run times stand in for limits


def check_machine_size(size: object) -> None:
    check_count("the machine size", size, 1, MAX_MACHINE_SIZE)


@dataclass(frozen=True, eq=False, repr=False)
class JobTable:
    """Checked jobs in submit order. Each column becomes a NumPy array once, when it is first used."""

    jobs: pa.Table
    machine_size: int
    name: str = "workload"
    set_aside: Mapping[str, int] = field(default_factory=dict)  # rows of the log that are not in `jobs`, by reason
    warnings: tuple[str, ...] = ()
    synthetic: bool = False
    warmup_jobs: int = 0
    cooldown_jobs: int = 0
    local_epoch: float | None = None  # time 0 of the log, in seconds since 1970 by the site's wall clock; if known
    machine: Machine | None = None  # set by `on`; without one, the machine is a count of processors
    among_users: bool = False  # whether it is cut from a log that tells users apart
    log_users: NDArray[np.int64] | None = None  # the users of the log that it is cut from, by first appearance
    overrun: bool | None = None  # whether jobs run past their limits; None leaves that to its own jobs
    refused: pa.Table | None = None  # `submit`, `size` and `runtime` of the jobs that cannot run on its machine
    utc_offset: float | None = None  # seconds by which the clock of `local_epoch` is ahead of UTC; None if unknown
    from_slurm: bool = False  # it was read from a dump of Slurm's accounting
    from_pbs: bool = False  # the log shows that its site runs PBS

    def __post_init__(self) -> None:
        check_machine_size(self.machine_size)
        if len(self) <= self.warmup_jobs + self.cooldown_jobs:
            raise InputError(f"{self.name} has no jobs to measure.")
        rules = {
            "submit": ((self.submit >= 0) & (self.submit <= MAX_TIME), f"from 0 to {MAX_TIME:g}"),
            "runtime": ((self.runtime > 0) & (self.runtime <= MAX_TIME), f"above 0 and at most {MAX_TIME:g}"),
            "limit": ((self.limit > 0) & (self.limit <= MAX_TIME), f"above 0 and at most {MAX_TIME:g}"),
            "size": ((self.size >= 1) & (self.size <= self.machine_size), f"from 1 to {self.machine_size}"),
        }
        for column, (valid, rule) in rules.items():
            if not valid.all():
                job = self.jobs.slice(int(valid.argmin()), 1).to_pylist()[0]
                raise InputError(f"{self.name}: job {job['job_id']} has {column} {job[column]}; it must be {rule}.")
        if (self.submit[1:] < self.submit[:-1]).any():
            raise InputError(f"{self.name}: jobs must be in submit order; Workload.from_arrays sorts them.")
        if self.has_workflows and not (self.machine and self.machine.dependencies):
            object.__setattr__(self, "machine", (self.machine or Machine()).model_copy(update={"dependencies": True}))
        if self.machine is None and not self.column_names.isdisjoint(QUEUE_COLUMNS):
            object.__setattr__(self, "machine", Machine())

    def __len__(self) -> int:
        return self.jobs.num_rows

    @cached_property
    def column_names(self) -> frozenset[str]:
        return frozenset(self.jobs.column_names)  # Arrow makes the list anew each time

    def _column(self, name: str) -> NDArray[Any]:
        array = self.jobs[name].to_numpy()
        array.flags.writeable = False
        return array

    @cached_property
    def submit(self) -> NDArray[np.float64]:
        return self._column("submit")

    @cached_property
    def runtime(self) -> NDArray[np.float64]:
        """The run times as logged, which may exceed the limits."""
        return self._column("runtime")

    @cached_property
    def limit(self) -> NDArray[np.float64]:
        return self._column("limit")

    @cached_property
    def size(self) -> NDArray[np.int64]:
        return self._column("size")

    @cached_property
    def user_number(self) -> NDArray[np.int64]:
        """Users numbered from 0 by first appearance, which says nothing of later jobs; -1 where unknown."""
        return by_first_appearance(self._column("user"))

    def flags(self, column: str) -> NDArray[np.bool_]:
        """A column of truth values; false where it is missing."""
        if column not in self.column_names:
            return np.zeros(len(self), bool)
        return self.jobs[column].cast(pa.bool_()).fill_null(False).to_numpy()

    def texts(self, column: str) -> tuple[list[str], NDArray[np.int64]]:
        """A column's distinct values as text, by first appearance, and each job's place among them. Unknown is ""."""
        if column not in self.column_names:
            return [""], np.zeros(len(self), np.int64)
        values = self.jobs[column].combine_chunks()
        if values.null_count or not pa.types.is_integer(values.type):  # else only the distinct ones become text
            values = values.cast(pa.string()).fill_null("")
        coded = values.dictionary_encode()
        distinct = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        names = ["" if name == "-1" else name for name in map(str, distinct)]
        return names, coded.indices.to_numpy().astype(np.int64)

    def amounts(self, column: str) -> NDArray[np.float64]:
        """What each job asks for of a resource; 0 where the log does not say."""
        if column not in self.column_names:
            return np.zeros(len(self))
        kind = self.jobs[column].type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            raise InputError(f"{self.name}: the column '{column}' must hold numbers, and holds {kind}.")
        return np.fmax(self.jobs[column].to_numpy().astype(np.float64), 0)

    @property
    def has_workflows(self) -> bool:
        """Whether some jobs are tasks of workflows. Their dependencies are obeyed on any machine."""
        return self.jobs.schema.get_field_index("workflow") >= 0

    @cached_property
    def is_task(self) -> NDArray[np.bool_]:
        """Per job, whether it is part of a workflow."""
        names, codes = self.texts("workflow")
        return np.array([name != "" for name in names])[codes]

    @cached_property
    def held(self) -> NDArray[np.float64] | None:
        """In a released log, the seconds for which each job was held before its `submit`; None if no job was held."""
        return self.amounts(HELD) if HELD in self.column_names else None

    @property
    def logged_submit(self) -> NDArray[np.float64]:
        """When each job was submitted, which its wait counts from."""
        return self.submit if self.held is None else self.submit - self.held

    @cached_property
    def resumed_at(self) -> float:
        """The time of the recorded state from which a replay begins, or 0."""
        return float(self.amounts(RESUMED_AT).max()) if RESUMED_AT in self.column_names else 0.0

    @cached_property
    def queued_at(self) -> NDArray[np.float64]:
        """In a released log, when each job arrived. Only in a recorded state is that earlier than its `submit`."""
        if self.held is None or self.submit[0] > self.resumed_at or RESUMED_AT not in self.column_names:
            return self.submit
        earlier = np.minimum(self.amounts("eligible"), self.submit)
        return np.maximum.accumulate(np.where(self.submit == self.resumed_at, earlier, self.submit))

    @cached_property
    def background(self) -> NDArray[np.bool_] | None:
        """Per job, whether it takes part in a replay but not in its results; None if no job is such."""
        if "background" not in self.column_names:
            return None
        names, codes = self.texts("background")
        return np.array([name != "" for name in names])[codes] if any(names) else None

    @cached_property
    def counted(self) -> slice | NDArray[np.int64]:
        """The rows that metrics cover: the measured ones, less the background jobs."""
        if self.background is None:
            return self.measured
        return np.flatnonzero(~self.background[self.measured]) + self.warmup_jobs

    def check_has_measured_jobs(self) -> None:
        if self.background is not None and self.background[self.measured].all():
            raise InputError(f"{self.name} has no jobs to measure, only background jobs. Give a log of jobs that ran.")

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def log_user_number(self) -> NDArray[np.int64]:
        """As `user_number`, but in the whole log, so that a user has one number in every part of it."""
        if self.log_users is None and LOG_ROW not in self.column_names:
            return self.user_number
        earlier, users = self.users_in_order, self._column("user")
        if len(earlier):  # a quick look-up, for the many short episodes of training
            order = earlier.argsort()
            places = order.take(earlier.searchsorted(users, sorter=order), mode="clip")
            if ((earlier[places] == users) | (users < 0)).all():
                return np.where(users < 0, -1, places)
        return by_first_appearance(np.concatenate([earlier, users]))[len(earlier) :]

    @cached_property
    def users_in_order(self) -> NDArray[np.int64]:
        """The users of the whole log, by first appearance."""
        if self.log_users is not None:
            return self.log_users
        users = self._column("user")
        if LOG_ROW in self.column_names:
            users = users[np.argsort(self._column(LOG_ROW))]
        users = users[users >= 0]
        return users[np.sort(np.unique(users, return_index=True)[1])]

    @cached_property
    def _runtime_if_cut(self) -> NDArray[np.float64]:
        """The run times, cut at the limits. A limit that only stands in for an unknown one cuts no job."""
        cut = np.minimum(self.runtime, self.limit)
        return np.where(self.flags("limit_unknown"), self.runtime, cut) if "limit_unknown" in self.column_names else cut

    @cached_property
    def logged_work(self) -> float:
        """The processor-seconds that the log gives for the measured jobs."""
        return float((self.runtime[self.counted] * self.size[self.counted]).sum())

    @cached_property
    def share_past_limits(self) -> float:
        """The share of the work that cutting jobs at their limits would remove."""
        return float(((self.runtime - self._runtime_if_cut) * self.size).sum() / (self.runtime * self.size).sum())

    @property
    def overruns(self) -> bool:
        """Whether a replay lets jobs run past their limits."""
        return self.share_past_limits > _MAX_CUT if self.overrun is None else self.overrun

    @property
    def replayed_runtime(self) -> NDArray[np.float64]:
        """Per job, the part of its logged run time that a replay runs."""
        return self.runtime if self.overruns else self._runtime_if_cut

    @property
    def knows_run_times(self) -> bool:
        """Whether true run times stand in for unknown limits, which makes every policy an oracle."""
        return any(KNOWS_THE_FUTURE in warning for warning in self.warnings)

    @cached_property
    def on_demand(self) -> NDArray[np.bool_]:
        names, codes = self.texts("job_class")
        return np.array([name == ON_DEMAND for name in names])[codes]

    @property
    def has_users(self) -> bool:
        """Whether the log tells users apart. One value throughout is a placeholder."""
        return self.among_users or bool(self.user_number.max() > 0)

    @property
    def jobs_read(self) -> int:
        """The number of jobs in the log: those in `jobs` and those that were set aside."""
        return len(self) + sum(self.set_aside.values())

    @property
    def measured(self) -> slice:
        return slice(self.warmup_jobs, len(self) - self.cooldown_jobs)

    @property
    def load(self) -> float:
        """Offered load: the work that a replay runs, over what the machine can do from the first to the last submit."""
        own = slice(None) if self.background is None else ~self.background
        submit, work = self.submit[own], (self.replayed_runtime * self.size)[own].sum()
        span = max(submit[-1], self.resumed_at) - max(submit[0], self.resumed_at) if len(submit) else 0
        return float(work / (self.machine_size * span)) if span else math.inf


AnyJobs = TypeVar("AnyJobs", bound=JobTable)  # for functions that return a Workload when they are given one


def by_first_appearance(users: NDArray[np.int64]) -> NDArray[np.int64]:
    known = users >= 0
    _, first, inverse = np.unique(users[known], return_index=True, return_inverse=True)
    numbers = np.full(len(users), -1, np.int64)
    numbers[known] = np.argsort(np.argsort(first))[inverse]
    numbers.flags.writeable = False
    return numbers
