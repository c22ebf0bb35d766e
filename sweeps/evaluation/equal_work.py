"""When two runs did the same work. Leaving jobs out shortens every other wait, so only such runs can be ranked."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sweeps.study.schema import Study

MATERIAL = 0.01
"""The most by which two shares may differ. At a load of 0.9, that much less work shortens M/M/1's mean wait by 9%."""


class NotRun(NamedTuple):
    """The shares that a run left out, named as their metrics are. NaN where one is not known."""

    work_not_run: float
    jobs_not_run: float

    def excess(self, other: "NotRun") -> float:
        """How much more this run left out than `other`, beyond the margin `MATERIAL`; zero within that margin."""
        gaps = (own - theirs - MATERIAL for own, theirs in zip(self, other, strict=True))
        return max((gap for gap in gaps if gap > 0), default=0.0)

    def differs_from(self, other: "NotRun") -> bool:
        return bool(self.excess(other) or other.excess(self))

    def __str__(self) -> str:
        """As in "61% of the work and 8% of the jobs"."""
        shares = zip(self, ("work", "jobs"), strict=True)
        return " and ".join(f"{share_text(share)} of the {what}" for share, what in shares if not math.isnan(share))


def least_of(runs: Iterable[NotRun]) -> NotRun:
    """The least value of each share among the runs that have it."""
    columns = zip(NotRun(math.nan, math.nan), *runs, strict=True)
    return NotRun(*(min((x for x in column if not math.isnan(x)), default=math.nan) for column in columns))


class WorkStandard:
    """The work that a search's trials must run: as much as the baseline that runs least, and as any other trial."""

    def __init__(self, baselines: Iterable[NotRun]) -> None:
        self._allowed = NotRun(*map(max, zip(*baselines, strict=True))) if (baselines := list(baselines)) else None

    def raise_to(self, trial: NotRun) -> None:
        self._allowed = NotRun(*map(min, self._allowed or trial, trial))

    def missed_by(self, trial: NotRun) -> float:
        return trial.excess(self._allowed or trial)


def needs_equal_work(study: "Study") -> bool:
    """Whether the trials must meet a `WorkStandard`. They need not if an objective or constraint is on work not run."""
    named = {item.metric for some in (study.objectives, study.constraints) for item in some}
    return "work_not_run" in study.metrics and named.isdisjoint((*NotRun._fields, "unfinished_work"))


def share_text(share: float) -> str:
    """A share as a percentage. A small one is never rounded to 0%."""
    if math.isnan(share):
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}".replace(".0%", "%")
