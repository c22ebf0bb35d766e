"""A table of jobs that are fit to replay, with the machine that they run on and the account of the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import MAX_TIME
from sim_engine.workloads.columns import HELD, LOG_ROW, set_columns
from sim_engine.workloads.job_table import JobTable, by_first_appearance

if TYPE_CHECKING:
    from sim_engine.machine.model import Machine
    from sim_engine.machine.requests import Requests

MAX_MACHINE_SIZE = 10**9
ON_DEMAND = "on-demand"  # as a `job_class`
MOST_CUT = 0.02  # of a log's work. If more lies past the jobs' limits, its site did not enforce them.
KNOWS_THE_FUTURE = "the scheduler knows the future"  # in the warning of a workload whose run times stand in for limits

_TIMES = ("submit", "runtime", "limit")


def check_machine_size(size: object) -> None:
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size <= MAX_MACHINE_SIZE:
        raise InputError(f"the machine size is {excerpt(size)}; give a whole number from 1 to {MAX_MACHINE_SIZE:,}.")


@dataclass(frozen=True, eq=False, repr=False)
class Workload(JobTable):
    """Jobs in submit order. The columns `job_id`, `submit`, `runtime`, `size`, `limit` and `user` are always there.

    The first `warmup_jobs` and the last `cooldown_jobs` are simulated but not measured.
    """

    jobs: pa.Table
    machine_size: int
    name: str = "workload"
    set_aside: Mapping[str, int] = field(default_factory=dict)  # rows of the log that are not in `jobs`, by reason
    warnings: tuple[str, ...] = ()
    synthetic: bool = False
    warmup_jobs: int = 0
    cooldown_jobs: int = 0
    local_epoch: float | None = None  # time 0 of the log, in seconds since 1970 by the site's wall clock; if known
    machine: "Machine | None" = None  # set by `on`; without one, the machine is a count of processors
    among_users: bool = False  # it is cut from a log that tells users apart, however few it has itself
    log_users: NDArray[np.int64] | None = None  # the users of the log that it is cut from, by first appearance
    overrun: bool | None = None  # whether jobs run past their limits; None leaves that to its own jobs
    refused: pa.Table | None = None  # `submit`, `size` and `runtime` of the jobs that cannot run on its machine
    utc_offset: float | None = None  # seconds by which the clock of `local_epoch` is ahead of UTC; None if unknown
    from_slurm: bool = False  # it was read from a dump of Slurm's accounting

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
            from sim_engine.machine.model import Machine

            object.__setattr__(self, "machine", (self.machine or Machine()).model_copy(update={"dependencies": True}))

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
        """A workload from one value per job, in any order. The limit defaults to the run time; ids count from 1."""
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
            table = pa.table({key: _typed(key, np.array(values)) for key, values in given.items()})
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{name}: give one number per job in each column, and whole sizes ({error}).") from None
        from sim_engine.workloads.time_limits import explained

        return cast(Self, explained(cls(_in_submit_order(table), machine_size, name)))

    def __repr__(self) -> str:
        return f"<Workload {self.name}: {len(self):,} jobs on {self.machine_size:,} processors>"

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def log_user_number(self) -> NDArray[np.int64]:
        """As `user_number`, but in the whole log, so that a user has one number in every part of it."""
        if self.log_users is None and LOG_ROW not in self._column_names:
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
        """Those of the whole log, by first appearance."""
        if self.log_users is not None:
            return self.log_users
        users = self._column("user")
        if LOG_ROW in self._column_names:
            users = users[np.argsort(self._column(LOG_ROW))]
        users = users[users >= 0]
        return users[np.sort(np.unique(users, return_index=True)[1])]

    @cached_property
    def _runtime_if_cut(self) -> NDArray[np.float64]:
        """A limit that only stands in for an unknown one cuts no job."""
        cut = np.minimum(self.runtime, self.limit)
        return (
            np.where(self.flags("limit_unknown"), self.runtime, cut) if "limit_unknown" in self._column_names else cut
        )

    @cached_property
    def logged_work(self) -> float:
        """The processor-seconds that the log gives for the measured jobs."""
        return float((self.runtime[self.measured] * self.size[self.measured]).sum())

    @cached_property
    def share_past_limits(self) -> float:
        """The share of the work that cutting jobs at their limits would remove."""
        return float(((self.runtime - self._runtime_if_cut) * self.size).sum() / (self.runtime * self.size).sum())

    @property
    def overruns(self) -> bool:
        """Whether a replay lets jobs run past their limits."""
        return self.share_past_limits > MOST_CUT if self.overrun is None else self.overrun

    @property
    def replayed_runtime(self) -> NDArray[np.float64]:
        """Per job, the part of its logged run time that a replay runs."""
        return self.runtime if self.overruns else self._runtime_if_cut

    @property
    def knows_run_times(self) -> bool:
        """Whether true run times stand in for unknown limits, which makes every policy an oracle."""
        return any(KNOWS_THE_FUTURE in warning for warning in self.warnings)

    def under(self, overrun: bool | None = None, unknown_limit: str = "longest") -> "Workload":
        """The same jobs under these rules for limits, which are those of `simulate`. They then hold for good."""
        if self.overrun is not None and overrun in (None, self.overrun) and unknown_limit == "longest":
            return self
        from sim_engine.workloads.time_limits import under_rules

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
        """As a replay meets the jobs: a held job's `submit` is the time of its release, and `held` has its hold."""
        return self._released or self

    @cached_property
    def _released(self) -> "Workload | None":
        if "eligible" not in self._column_names or HELD in self._column_names:
            return None
        from sim_engine.workloads.holds import release

        return release(self)

    @cached_property
    def on_demand(self) -> NDArray[np.bool_]:
        names, codes = self.texts("job_class")
        return np.array([name == ON_DEMAND for name in names])[codes]

    @cached_property
    def requests(self) -> "Requests":
        """What the jobs ask of `machine`."""
        from sim_engine.machine.requests import Requests

        return Requests(self)

    def on(self, machine: "Machine") -> "Workload":
        """The same log on a described machine. Jobs that could never start there are set aside."""
        from sim_engine.machine.admission import admit_to

        return admit_to(machine, self)

    @property
    def has_users(self) -> bool:
        """Whether the log tells users apart. One value throughout is a placeholder."""
        return self.among_users or bool(self.user_number.max() > 0)

    @property
    def jobs_read(self) -> int:
        return len(self) + sum(self.set_aside.values())

    @property
    def measured(self) -> slice:
        return slice(self.warmup_jobs, len(self) - self.cooldown_jobs)

    @property
    def load(self) -> float:
        """Offered load: the work that a replay runs, over what the machine can do from the first to the last submit."""
        span = self.submit[-1] - self.submit[0]
        work = (self.replayed_runtime * self.size).sum()
        return float(work / (self.machine_size * span)) if span else math.inf

    @cached_property
    def digest(self) -> str:
        """A hash of all that a replay depends on."""
        from sim_engine.workloads.digest import workload_digest

        return workload_digest(self)

    def window(self, start: float, end: float, warmup: float = 0.0, cooldown: float = 0.0) -> "Workload":
        """Measure the jobs that arrive in [start, end), among those of `warmup` seconds before and `cooldown` after.

        A job arrives when it is submitted, or when it is released if the log shows a hold.
        """
        if self._released:
            return self._released.window(start, end, warmup, cooldown)
        if not (start < end and warmup >= 0 and cooldown >= 0):
            raise InputError("a window must start before it ends, and its warm-up and cool-down cannot be negative.")
        first, begin, stop, last = map(int, np.searchsorted(self.submit, [start - warmup, start, end, end + cooldown]))
        if begin == stop:
            raise InputError(
                f"{self.name} has no jobs from {start:.15g} to {end:.15g}; "
                f"its submits run from {self.submit[0]:.15g} to {self.submit[-1]:.15g}."
            )
        refused = self.refused
        if refused:  # those from before the first job or after the last count with that job
            submit = refused["submit"].to_numpy().clip(self.submit[0], self.submit[-1])
            refused = refused.filter((start <= submit) & (submit < end))
        jobs = self.jobs.slice(first, last - first)
        return self.part(jobs, warmup_jobs=begin - first, cooldown_jobs=last - stop, refused=refused)

    def part(self, jobs: pa.Table, **changes: Any) -> Self:
        """Some of the jobs, which keep what the whole log decides: users' numbers, and whether jobs overrun."""
        of_the_log: dict[str, Any] = {
            "among_users": self.has_users,
            "log_users": self.users_in_order,
            "overrun": self.overruns,
        }
        afresh: dict[str, Any] = {"set_aside": {}, "warmup_jobs": 0, "cooldown_jobs": 0, "refused": None}
        return replace(self, jobs=jobs, **afresh | of_the_log | changes)

    def time_at(self, share: float) -> float:
        """The time that lies this share of the way from the first submit to the last."""
        return float(self.submit[0] + share * (self.submit[-1] - self.submit[0]))

    def split(self, train: float) -> tuple["Workload", "Workload"]:
        """The jobs of the first `train` share of the time, and the rest."""
        if not 0 < train < 1:
            raise InputError(f"the training share is {train}; it must lie between 0 and 1.")
        cut = self.released.time_at(train)
        return self.window(-math.inf, cut), self.window(cut, math.inf)

    def at_load(self, load: float) -> Self:
        """The same jobs with every gap between submits scaled alike, so that the offered load is `load`."""
        if not 0 < load < math.inf:
            raise InputError(f"the load is {load}; it must be positive, such as 0.9.")
        if self.load == math.inf:
            raise InputError(f"{self.name}: all jobs are submitted at once, so there is no load to scale.")
        whole_seconds = not (self.submit % 1).any()

        def scaled(times: NDArray[np.float64]) -> NDArray[np.float64]:
            offsets = (times - self.submit[0]) * (self.load / load)
            return self.submit[0] + (np.rint(offsets) if whole_seconds else offsets)

        columns, refused = {"submit": scaled(self.submit)}, self.refused
        if "eligible" in self._column_names:  # a job is held for as long as before
            eligible = self._column("eligible")
            columns["eligible"] = np.where(eligible >= 0, columns["submit"] + (eligible - self.submit), -1)
        if refused:
            refused = set_columns(refused, {"submit": scaled(refused["submit"].to_numpy())})
        return replace(self, jobs=set_columns(self.jobs, columns), refused=refused)

    def with_jobs(self, jobs: pa.Table) -> Self:
        """This workload and more jobs. At equal submit times the new ones come last."""
        if self.warmup_jobs or self.cooldown_jobs:
            raise InputError("jobs cannot be added to a window with a warm-up or a cool-down.")
        both = pa.concat_tables([self.jobs, jobs], promote_options="default")
        return replace(self, jobs=_in_submit_order(both))


def _typed(name: str, values: NDArray[Any]) -> pa.Array:
    array = pa.array(values)
    return array if name == "job_id" else array.cast(pa.float64() if name in _TIMES else pa.int64())


def _in_submit_order(table: pa.Table) -> pa.Table:
    submit = table["submit"].to_numpy()
    return table.take(np.argsort(submit, kind="stable")) if (submit[1:] < submit[:-1]).any() else table
