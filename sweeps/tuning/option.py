"""One pick of the search against today's settings on the held-out period, and the verdict on it."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from policies.slurm.edits import Edit
from sim_engine.base.units import format_duration
from sim_engine.effects.registry import METRICS
from sweeps.checking.match import NEGLIGIBLE
from sweeps.report.accounts import LONG_WAITS
from sweeps.report.job_analysis import Contrast
from sweeps.report.statistics import MIN_BLOCKS
from sweeps.tuning.search import MOST_MAX_WAIT_RATIO, MOST_RATIO

WORTHWHILE = 0.05  # the least gain, as a share of today's value
SIZEABLE = 0.15  # a gain that an interval must rule out, for the finding that there is none

Verdict = Literal["better", "trade-off", "no reliable gain", "cannot tell"]


class GroupChange(NamedTuple):
    name: str
    jobs: int
    today: float  # mean waits
    new: float
    harmed: bool  # it is one that advice must spare, and waits clearly longer


@dataclass(frozen=True)
class Option:
    label: str
    settings: dict[str, Any]
    contrasts: list[Contrast]
    max_wait: tuple[float, float]  # today's and its own, less any hold
    groups: dict[str, list[GroupChange]] = field(default_factory=dict)  # by the way of grouping jobs
    harms_in_training: bool = False
    edits: list[Edit] = field(default_factory=list)  # of slurm.conf
    impossible: list[str] = field(default_factory=list)  # its settings that slurm.conf cannot state
    work_not_run: float = 0.0
    longest: str = "max_wait"  # the metric that `max_wait` holds

    @property
    def gains(self) -> list[Contrast]:
        """The contrasts whose interval lies below today's value, and that a user would notice."""
        return [
            item
            for item in self.contrasts
            if item.verdict == "better"
            and item.interval.estimate <= 1 - WORTHWHILE
            and noticeable(item, 1 - item.interval.estimate)
        ]

    @property
    def harmed(self) -> list[str]:
        return [f"{kind} {group.name}" for kind, some in self.groups.items() for group in some if group.harmed]

    @property
    def losses(self) -> list[str]:
        """The groups that it harms, and the metrics that exceed the search's bounds, whatever their intervals say."""
        worse = [
            item.metric
            for item in self.contrasts
            if item.interval.estimate > (1 + WORTHWHILE if item.verdict == "worse" else MOST_RATIO)
            and (not item.theirs or noticeable(item, item.interval.estimate - 1))
        ]
        if self.max_wait[1] > MOST_MAX_WAIT_RATIO * self.max_wait[0] + NEGLIGIBLE:
            worse.append(self.longest)
        if self.harms_in_training and not self.harmed:
            worse.append("an account, partition or QOS in the training period")
        return worse + self.harmed

    @property
    def uncertainty(self) -> str:
        """Why the held-out period cannot rule out a sizeable gain, as a clause; nothing if it does."""
        if any(item.verdict == "worse" and item.metric in self.losses for item in self.contrasts):
            return ""
        for item in self.contrasts:
            _, low, high = item.interval
            if not noticeable(item, 1 if math.isnan(low) else 1 - low):
                continue
            if item.doubt == LONG_WAITS:
                return f"a job waits {format_duration(max(self.max_wait))}, too long for any interval to be trusted"
            if item.doubt:
                return f"the replays cannot be compared ({item.doubt})"
            if math.isnan(low):
                blocks = f"{MIN_BLOCKS} of its blocks of time"
                return f"too few jobs wait in it, or in fewer than {blocks}, to give an interval"
            if low < 1 - SIZEABLE:
                return f"its intervals are too wide, as {low - 1:+.0%} to {high - 1:+.0%} for {item.metric}"
        return ""

    @property
    def verdict(self) -> Verdict:
        if self.gains:
            return "trade-off" if self.losses else "better"
        return "cannot tell" if self.uncertainty else "no reliable gain"

    def tally(self, kind: str) -> tuple[int, int]:
        """How many groups wait noticeably less, and longer."""
        changes = [(new - today) / max(NEGLIGIBLE, WORTHWHILE * today) for _, _, today, new, _ in self.groups[kind]]
        return sum(change < -1 for change in changes), sum(change > 1 for change in changes)


def noticeable(contrast: Contrast, share: float) -> bool:
    """Whether that share of today's value is a minute of wait; in slowdown, a minute comes to about a half."""
    return contrast.theirs * share >= (NEGLIGIBLE if METRICS[contrast.metric].unit == "s" else 0.5)
