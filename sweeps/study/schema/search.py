"""What a study varies, what it aims for, and how it chooses trials."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Section, Whole, listed, lower_case
from sweeps.kinds import metric_named
from sweeps.study.schema.values import Bound, Bounded, Scalar

MAX_TRIALS = 1_000_000
MAX_STEPS = 1e12  # from 0 to either end of a range, since values are rounded to 12 digits
MAX_ACTIVE_TRIALS = 1000  # its models take time with the cube of the trials

MetricName = Annotated[str, lower_case]  # `Study` checks it against its kind's


class Dimension(Bounded):
    choices: tuple[Scalar, ...] | None = Field(default=None, min_length=1, max_length=10_000)
    """The values to choose among. The list may stand in place of these keys."""
    low: Bound | None = None
    """The least value of a range."""
    high: Bound | None = None
    """Its greatest."""
    type: Annotated[Literal["float", "int"], lower_case] | None = None
    """Of a range's values; that of the setting if absent."""
    log: bool = False
    """Spread the range on a log scale."""
    step: Bound | None = Field(default=None, gt=0)
    """Take only `low` and the values at these steps from it."""
    points: Whole | None = Field(default=None, ge=2, le=10_000)
    """Take only this many evenly spaced values; for `grid` and `active`."""
    when: dict[str, Annotated[tuple[Scalar, ...], listed]] = Field(default_factory=dict)
    """Vary it only where each of these keys, which are lists of choices above it, has one of the values given."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"choices": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.choices is not None:
            if self.log or any(item is not None for item in (self.low, self.high, self.type, self.step, self.points)):
                raise ValueError("'choices' cannot be combined with the keys of a range.")
            if len(set(self.choices)) < len(self.choices):
                raise ValueError("a choice appears twice.")
        elif self.low is None or self.high is None:
            raise ValueError("give a list of choices, or both 'low' and 'high'.")
        elif not 0 < self.high - self.low < math.inf:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g}).")
        elif self.log and self.low <= 0:
            raise ValueError(f"with 'log', low ({self.low:g}) must be above 0.")
        elif self.step and (self.log or self.points):
            raise ValueError("'step' cannot be combined with 'log' or 'points'.")
        elif self.step and self.step > self.high - self.low:
            raise ValueError(f"step ({self.step:g}) is wider than the range.")
        elif self.step and max(-self.low, self.high) / self.step > MAX_STEPS:
            raise ValueError(f"step ({self.step:g}) is too small for the range. Widen it, or drop it.")
        return self


class Objective(Section):
    metric: MetricName
    """A [metric](metrics.md), whose name may stand in place of these keys."""
    direction: Annotated[Literal["minimize", "maximize"], lower_case] | None = None
    """Towards the metric's best if absent."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"metric": value} if isinstance(value, str) else value

    @property
    def sign(self) -> float:
        """The factor that makes it something to minimise."""
        maximize = self.direction == "maximize" if self.direction else metric_named(self.metric).maximize
        return -1.0 if maximize else 1.0


class Constraint(Bounded):
    metric: MetricName
    """A [metric](metrics.md)."""
    min: Bound | None = None
    """The least score in training, in the metric's unit."""
    max: Bound | None = None
    """The greatest."""
    relative_to: str | None = None
    """A baseline's label. The bounds are then multiples of its score in training. On a log with held jobs, such a `max`
    of `mean_wait`, `p99_wait` or `max_wait` also binds that wait without the holds."""

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}).")
        return self


class Pruning(Section):
    windows: Whole = Field(default=1, ge=1)
    """How many of each workload's first windows a trial runs before it may be stopped."""
    share: Number = Field(default=0.25, gt=0, le=1)
    """It stops if this share of the earlier trials beat it there on every objective."""


class Search(Section):
    sampler: Annotated[Literal["nsga2", "nsga3", "tpe", "active", "qmc", "random", "grid"], lower_case] = "nsga2"
    """What chooses the trials. [`active`](../studies.md#active-learning) is for tens of costly ones."""
    backend: Annotated[Literal["optuna", "rustuna"], lower_case] = "optuna"
    """The sampler's library. Rustuna is faster, and has `nsga2`, `tpe` and `random`."""
    trials: Whole | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """If absent, 200, or 50 for `active`, or the whole grid. A study without a `space` has one."""
    population: Whole = Field(default=50, ge=2, le=10_000)
    """Trials per generation of `nsga2` and `nsga3`."""
    in_flight: Whole | None = Field(default=None, ge=1, le=100_000)
    """[Trials under way at once](../studies.md#trials-in-flight). If absent, 64; but 16 for `tpe`, 4 for `active`, and
    4,096 for `grid`, `qmc` and `random` without pruning."""
    prune: Pruning | None = None
    """[Stop poor trials early](../studies.md#pruning). `{}` turns it on."""
    held_out: Annotated[Literal["front", "all"], lower_case] = "front"
    """Which complete trials run on the held-out period. For a grid that replays workloads, it is `all` if absent."""

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.backend == "rustuna" and self.sampler not in ("nsga2", "tpe", "random"):
            raise BadKeyError(("backend",), f"Rustuna has no {self.sampler}. Use optuna, or nsga2, tpe or random.")
        if self.sampler == "active" and (self.trials or 0) > MAX_ACTIVE_TRIALS:
            problem = f"it is {self.trials:,}, and active takes up to {MAX_ACTIVE_TRIALS:,}. For more, use nsga2."
            raise BadKeyError(("trials",), problem)
        return self

    @property
    def trials_in_flight(self) -> int:
        """K. Without pruning, a sampler that ignores results gives the same trials for any K, so its K is large."""
        blind = self.sampler in ("qmc", "random", "grid") and self.prune is None
        return self.in_flight or (4096 if blind else {"tpe": 16, "active": 4}.get(self.sampler, 64))
