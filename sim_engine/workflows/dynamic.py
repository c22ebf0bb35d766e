"""The keys of a dynamic workflow's file."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from sim_engine.base.documents import (
    BadKeyError,
    Number,
    Quantity,
    Seconds,
    Section,
    Share,
    Whole,
    listed,
    only_version,
)
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.units import MAX_TIME
from sim_engine.machine.resources import DEMANDS, LICENSE, MAX_MACHINE_SIZE
from sim_engine.native import Floats
from sim_engine.workflows.graph import LEAST_RUNTIME, MAX_TASKS
from sim_engine.workloads.columns import SHARE, STEP

MODEL_VERSION = 1
MAX_TYPES = 500
MAX_MOLDABLE_POOLS = 4  # of one task
MAX_RECURRENCE = 0.999  # tasks that each one in a loop leads to, on average


Value = TypeVar("Value", bound=float)


class Spread(Section, Generic[Value]):
    """One of some values, or any from `low` to `high`, each as likely as the next."""

    choices: tuple[Value, ...] = ()
    """Equally likely values. One value or the list may stand alone in place of these keys."""
    low: Value | None = None
    """In place of `choices`: the least value of a uniform draw."""
    high: Value | None = None
    """The largest value of that draw."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, Mapping | Spread):
            return value
        return {"choices": value if isinstance(value, list | tuple) else [value]}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not (self.low is None) == (self.high is None) == bool(self.choices):
            raise ValueError("give one value, a list of values, or both 'low' and 'high'.")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"low ({self.low:g}) must not be above high ({self.high:g}).")
        return self

    @property
    def most(self) -> float:
        return max(self.choices) if self.high is None else self.high

    @property
    def mean(self) -> float:
        return sum(self.choices) / len(self.choices) if self.low is None else (self.low + self.most) / 2

    def at(self, chance: Any) -> Any:
        """The values for an array of draws from [0, 1), or the value for one."""
        if self.low is None:
            return self._choices[np.int64(chance * len(self.choices))]
        if isinstance(self.low, int):
            return self.low + chance * (self.most - self.low + 1) // 1
        return self.low + chance * (self.most - self.low)

    @cached_property
    def _choices(self) -> Floats:
        return np.array(self.choices, np.float64)


Runtime = Annotated[Seconds, Field(ge=LEAST_RUNTIME, le=MAX_TIME)]
Size = Annotated[Whole, Field(ge=1, le=MAX_MACHINE_SIZE)]
Count = Annotated[Whole, Field(ge=0, le=MAX_TASKS)]


def _check_resources(key: str, names: Iterable[str]) -> None:
    for name in names:
        if name not in DEMANDS and not name.startswith(LICENSE):
            raise BadKeyError((key, name), f"there is no such resource. {suggest(name, [*DEMANDS, f'{LICENSE}NAME'])}")


class PoolSpeedup(Section):
    share: Number = Field(gt=0, le=1)
    """The part of the time on one processor that the pool's work takes at the task's stated demand. It may stand alone
    in place of these keys."""
    step: Quantity | None = Field(default=None, gt=0, allow_inf_nan=False)
    """A task gets the pool in multiples of this amount, or of its demand if that is smaller or this is absent. A task
    that states no demand asks for one step."""

    shorthand = "share"


class Speedup(Section):
    serial: Share = 0
    """The part of the time on one processor that more processors do not shorten."""
    communication: Number = Field(default=0, ge=0, le=1000)
    """The part of that time which each further processor adds."""
    parallelism: Size = MAX_MACHINE_SIZE
    """The most processors that the task can use."""
    pools: dict[str, PoolSpeedup] = Field(default_factory=dict, max_length=MAX_MOLDABLE_POOLS)
    """Up to four of the machine's pools that the task is [moldable in](../models/workflows.md#moldable-in-pools)."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_resources("pools", self.pools)
        if (total := self._beside_processors) > 1 + 1e-9:
            raise BadKeyError(("pools",), f"serial and the shares add up to {total:g}. Lower them to at most 1 in all.")
        return self

    @property
    def _beside_processors(self) -> float:
        return self.serial + sum(pool.share for pool in self.pools.values())

    def columns(self) -> dict[str, float]:
        """The values of a workload's columns. There, `serial` includes the pools' shares."""
        columns = {"serial": min(self._beside_processors, 1), "communication": self.communication}
        columns["parallelism"] = self.parallelism
        for name, pool in self.pools.items():
            columns |= {SHARE + name: pool.share, STEP + name: pool.step or 0}
        return columns


class TaskOutcome(Section):
    probability: Share = 1
    """The probability of this outcome. Those of one type of task add up to at most 1."""
    spawn: dict[str, Spread[Count]] = Field(default_factory=dict)
    """For each type, how many such tasks become ready. A type's name alone stands for one task."""
    join: str | None = None
    """A type that runs when the spawned tasks, and all that they lead to, have finished; without it, none."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        value = {"spawn": value} if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            return value
        return {
            key: {item: 1} if str(key).lower() == "spawn" and isinstance(item, str) else item
            for key, item in value.items()
        }


class TaskType(Section):
    runtime: Spread[Runtime]
    """The run time at the stated `size`. Its largest value is the task's limit."""
    size: Spread[Size] = Spread[Size](choices=(1,))
    """The number of processors."""
    speedup: Speedup | None = None
    """Makes the task [moldable](../models/workflows.md#moldable-tasks); without it, the task is rigid."""
    demands: dict[str, Quantity] = Field(default_factory=dict)
    """Amounts of `memory`, `gpus`, `ssd`, `burst_buffer`, `pooled_memory`, `power` or `license_NAME`, per task."""
    then: Annotated[tuple[TaskOutcome, ...], listed] = ()
    """What may follow when the task finishes: outcomes, of which at most one happens. A type's name alone spawns one
    such task."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (total := sum(outcome.probability for outcome in self.then)) > 1 + 1e-9:
            raise BadKeyError(("then",), f"the probabilities add up to {total:g}. Lower them to at most 1 in all.")
        _check_resources("demands", self.demands)
        return self


class DynamicWorkflow(Section):
    version: Annotated[Whole, only_version(MODEL_VERSION)] = MODEL_VERSION
    """The version of the file's format."""
    start: str
    """The type of the first task."""
    tasks: dict[str, TaskType] = Field(min_length=1, max_length=MAX_TYPES)
    """The types of task, up to 500."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named: list[tuple[tuple[str | int, ...], str]] = [(("start",), self.start)]
        for name, kind in self.tasks.items():
            for at, outcome in enumerate(kind.then):
                named += [(("tasks", name, "then", at, "spawn"), child) for child in outcome.spawn]
                named += [] if outcome.join is None else [(("tasks", name, "then", at, "join"), outcome.join)]
        for key, name in named:
            if name not in self.tasks:
                raise BadKeyError(key, f"there is no task {excerpt(name)}. {suggest(name, self.tasks)}")
        self._check_that_it_ends()
        return self

    @property
    def is_fixed(self) -> bool:
        """Whether every run has the same graph."""
        return all(
            outcome.probability in (0, 1) and all(count.mean == count.most for count in outcome.spawn.values())
            for kind in self.tasks.values()
            for outcome in kind.then
        )

    def offspring(self) -> Floats:
        """How many tasks of each column's type one of each row's type adds, on average."""
        places = {name: at for at, name in enumerate(self.tasks)}
        means = np.zeros((len(places), len(places)))
        for row, kind in zip(means, self.tasks.values(), strict=True):
            for outcome in kind.then:
                for child, count in outcome.spawn.items():
                    row[places[child]] += outcome.probability * count.mean
                if outcome.join is not None:
                    row[places[outcome.join]] += outcome.probability
        return means

    def _check_that_it_ends(self) -> None:
        means = self.offspring()
        reaches = means > 0
        for at in range(len(means)):
            reaches |= reaches[:, at, None] & reaches[at]
        for loop in np.unique((reaches & reaches.T)[reaches.diagonal()], axis=0):
            if (growth := np.abs(np.linalg.eigvals(means[loop][:, loop])).max()) > MAX_RECURRENCE:
                raise BadKeyError(
                    ("tasks", list(self.tasks)[loop.argmax()], "then"),
                    f"each task of its loop leads to {growth:.4g} more on average, and the limit is {MAX_RECURRENCE}. "
                    "Lower a probability or a count, so that the loop ends.",
                )
        totals = np.linalg.solve(np.eye(len(means)) - means, np.ones(len(means)))
        if not totals.max() <= MAX_TASKS:
            problem = f"it leads to {totals.max():.3g} tasks on average, and the limit is {MAX_TASKS:,}. Lower a count."
            raise BadKeyError(("tasks", list(self.tasks)[totals.argmax()], "then"), problem)
