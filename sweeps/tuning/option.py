"""One pick of the search against today's settings on the held-out period, and the verdict on it."""

import math
import re
import statistics
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from policies.slurm.edits import Edit
from sim_engine.base.units import format_duration
from sim_engine.effects.registry import METRICS
from sim_engine.metrics.harm import USER_CLASS
from sweeps.checking.match import NEGLIGIBLE
from sweeps.questions.breakdown import GPU_TYPE
from sweeps.questions.words import duration_words, listed
from sweeps.report.contrasts import REPLICAS, Contrast
from sweeps.report.doubts import GROWING_BACKLOG, LONG_SPELLS, LONG_WAITS
from sweeps.report.statistics import MIN_BLOCKS
from sweeps.scenarios.affected import Affected
from sweeps.tuning.limit_changes import LimitChange
from sweeps.tuning.limits import LIGHT
from sweeps.tuning.pbs import PbsSettings
from sweeps.tuning.search import MOST_MAX_WAIT_RATIO, MOST_RATIO, WITHOUT_HOLDS

WORTHWHILE = 0.05  # the least gain, as a share of today's value
SIZEABLE = 0.15  # a gain that an interval must rule out, for the finding that there is none

_JUDGED = re.compile(r"(mean|median|p99)_(\w+_)?(wait|response|slowdown)")

Verdict = Literal["better", "trade-off", "no reliable gain", "cannot tell"]


class GroupChange(NamedTuple):
    name: str
    jobs: int
    today: float  # mean waits
    new: float
    harmed: bool  # it is one that advice must spare, and waits clearly longer

    def label(self, kind: str) -> str:
        return self.name if kind == USER_CLASS else f"{'GPU type' if kind == GPU_TYPE else kind} {self.name}"


@dataclass(frozen=True)
class Option:
    label: str
    settings: dict[str, Any]
    contrasts: list[Contrast]
    max_wait: tuple[float, float]  # today's and its own, less any hold
    groups: dict[str, list[GroupChange]] = field(default_factory=dict)  # by the way of grouping jobs
    harms_in_training: bool = False
    edits: list[Edit] = field(default_factory=list)  # of slurm.conf
    impossible: list[str] = field(default_factory=list)  # its settings that the site's scheduler cannot follow
    work_not_run: float = 0.0
    longest: str = "max_wait"  # the metric that `max_wait` holds
    pbs: PbsSettings | None = None  # if the site runs PBS and the order was searched
    limits: list[LimitChange] = field(default_factory=list)
    affected: Affected | None = None  # the jobs of the whole log that would not be accepted as they are
    of_max_wait: Contrast | None = None  # on the metric `longest`, if there are replicas
    gained_in_training: bool = True  # by a worthwhile share, on some objective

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

    def distinct(self, contrasts: list[Contrast]) -> list[Contrast]:
        """These contrasts, less those that only repeat one without holds. The mean wait stays if holds add to it."""
        today = {item.metric: item.theirs for item in self.contrasts}
        holds = today.get("mean_wait", 0) - today.get(WITHOUT_HOLDS["mean_wait"], 0)
        kept = ["mean_wait"] if holds > max(NEGLIGIBLE, WORTHWHILE * today.get("mean_wait", 0)) else []
        given = {item.metric for item in contrasts}
        return [item for item in contrasts if item.metric in kept or WITHOUT_HOLDS.get(item.metric) not in given]

    @property
    def harmed(self) -> list[str]:
        return [group.label(kind) for kind, some in self.groups.items() for group in some if group.harmed]

    @property
    def protected(self) -> str:
        """The kinds of groups that it must spare."""
        return "account, partition, QOS or class of users" if USER_CLASS in self.groups else "account, partition or QOS"

    @property
    def losses(self) -> list[str]:
        """The groups that it harms, and the metrics that exceed the search's bounds, whatever their intervals say."""
        worse = [
            item.metric
            for item in self.contrasts
            if item.interval.estimate > (1 + WORTHWHILE if item.verdict == "worse" else MOST_RATIO)
            and (not item.theirs or noticeable(item, item.interval.estimate - 1))
        ]
        today, own = self.max_wait
        typical = _typical(self.of_max_wait) * today if self.of_max_wait and today else 0  # one maximum may be luck
        if max(own, typical) > MOST_MAX_WAIT_RATIO * today + NEGLIGIBLE:
            worse.append(self.longest)
        if self.harms_in_training and not self.harmed:
            worse.append(f"an {self.protected} in the training period")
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
            if item.doubt in (GROWING_BACKLOG, LONG_SPELLS):
                longest = format_duration(max(self.max_wait))
                return f"no interval can be trusted, since {item.doubt} (a job waits {longest})"
            if item.doubt:
                return f"the replays cannot be compared ({item.doubt})"
            if math.isnan(low) and item.method == REPLICAS:
                return f"too few of its replicas have a value of {item.metric} to give an interval"
            if math.isnan(low):
                blocks = f"{MIN_BLOCKS} of its blocks of time"
                return f"too few jobs wait in it, or in fewer than {blocks}, to give an interval"
            if low < 1 - SIZEABLE and self._hints_at_a_gain:
                return f"its intervals are too wide, as {low - 1:+.0%} to {high - 1:+.0%} for {item.metric}"
        return ""

    @property
    def _hints_at_a_gain(self) -> bool:
        """If neither period nor the typical replica shows a gain, a longer log would have none to confirm."""
        return self.gained_in_training or any(
            not item.on_replicas or min(item.interval.estimate, _typical(item)) <= 1 - WORTHWHILE
            for item in self.contrasts
        )

    @property
    def verdict(self) -> Verdict:
        if self.gains:
            return "trade-off" if self.losses else "better"
        return "cannot tell" if self.uncertainty else "no reliable gain"

    def about_limits(self) -> list[str]:
        """Sentences on the limits that it changes, the jobs that those would not accept, and the light users."""
        if not self.limits:
            return []
        sentences = [f"They change {listed([change.words for change in self.limits])}."]
        sentences += (self.affected and self.affected.sentences()) or ["Every job of the log would still be accepted."]
        if light := [group for group in self.groups.get(USER_CLASS, ()) if group.name.startswith(LIGHT)]:
            name, _, today, new, _ = max(light, key=lambda group: group.new - group.today)
            loss = f"On average, {name} would wait {duration_words(new)} instead of {duration_words(today)}."
            sentences.append(loss if new - today > NEGLIGIBLE else "Light users would not wait noticeably longer.")
        return sentences

    def tally(self, kind: str) -> tuple[int, int]:
        """How many groups wait noticeably less, and longer."""
        changes = [(new - today) / max(NEGLIGIBLE, WORTHWHILE * today) for _, _, today, new, _ in self.groups[kind]]
        return sum(change < -1 for change in changes), sum(change > 1 for change in changes)


def _typical(contrast: Contrast) -> float:
    """The median ratio over the replicas, or 1 without any."""
    return statistics.median([ratio for ratio in contrast.on_replicas if not math.isnan(ratio)] or [1])


def is_judged(metric: str) -> bool:
    """Whether a metric can decide a verdict: a mean or a quantile of the jobs' waits, response times or slowdowns."""
    return metric in METRICS and bool(_JUDGED.match(metric))


def noticeable(contrast: Contrast, share: float) -> bool:
    """Whether that share of today's value is a minute of wait; in slowdown, a minute comes to about a half."""
    return contrast.theirs * share >= (NEGLIGIBLE if METRICS[contrast.metric].unit == "s" else 0.5)
