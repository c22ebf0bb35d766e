"""What a study aims for."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from sim_engine.base.documents import Section, lower_case
from sweeps.study.metrics import metric_named
from sweeps.values import Bound, Bounded

MetricName = Annotated[str, lower_case]  # `Study` checks it against its kind's


class Objective(Section):
    shorthand = "metric"

    metric: MetricName
    """A [metric](metrics.md), whose name may stand in place of these keys."""
    direction: Annotated[Literal["minimize", "maximize"], lower_case] | None = None
    """If absent, it is the direction in which the metric gets better."""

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
    """The greatest score in training."""
    relative_to: str | None = None
    """A baseline's label. The bounds are then multiples of its score in training. On a log with held jobs, such a `max`
    on `mean_wait`, `p99_wait` or `max_wait` also applies to that wait counted from each job's release."""

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}).")
        return self
