"""One scenario beside today: its figures with their intervals, and what they amount to."""

import math
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sweeps.kinds.whatif.carrying import carried
from sweeps.kinds.whatif.metrics import HIGH_SHARE
from sweeps.kinds.whatif.report.intervals import Contrast, of_means, of_quantiles, reach_of_differences
from sweeps.kinds.whatif.report.replays import Replays
from sweeps.kinds.whatif.tally import FEWEST_SUBMISSIONS
from sweeps.report.statistics import LEVEL

_LEAST_SHARE = 0.05  # of the wait; a smaller change that may not last is not worth a verdict
_KILLED = 0.005  # of the work, beyond what is killed today
_SHORTFALL, _MORE_SHORTFALL = 0.05, 0.02  # of the work; one period cannot tell less from a busy spell
_LESS_DEMAND = 0.02  # of the work
_PUT_OFF = 0.02  # of the work, beyond what today has left at the last submit


class Verdict(StrEnum):
    FAILED = "failed"
    SAME = "same as today"
    OVERLOADED = "cannot keep up"
    LOSES_WORK = "loses work"
    LESS_DEMAND = "runs less work"
    PUTS_OFF = "puts off work"
    SLOWER = "jobs run longer"
    SHORTER = "shorter waits"
    LONGER = "longer waits"
    SHORTER_HERE = "shorter in this log"
    LONGER_HERE = "longer in this log"
    UNCLEAR = "no clear change"


class Estimate(NamedTuple):
    """A scenario's figure with its interval, beside today's. What is not known is NaN."""

    today: float
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def changes(self) -> list[float]:
        """The value and the ends of its interval, as changes relative to today's."""
        return [own / self.today - 1 if self.today else 0.0 if own == 0 else math.nan for own in self[1:]]

    def content(self) -> dict[str, float]:
        keys = ("value", "low", "high", "change", "change_low", "change_high")
        return dict(zip(keys, (*self[1:], *self.changes), strict=True))


def from_today(of_log: float, of_copies: float, *figures: float) -> Estimate:
    """The estimate of a scenario whose `figures` are means over the copies, as today's `of_copies` is."""
    return Estimate(of_log, *(carried(figure, of_copies, of_log) for figure in figures))


class Comparison:
    """Today may be compared with itself. Of a scenario that failed or was stopped, all estimates are NaN."""

    def __init__(self, today: Replays, own: Replays) -> None:
        self.today, self.own, self.name = today.first(len(own.rows)), own, own.name

    def both(self, name: str) -> Floats:
        """An array of the tallies, whose first two axes are today or the scenario, and the copy."""
        return np.array([self.today.stacked(name), self.own.stacked(name)])

    @cached_property
    def by_group(self) -> Contrast:
        """The mean waits of all jobs, followed by those of each group."""
        return of_means(self.both("waited"), self.both("submissions"))

    @cached_property
    def _of_long_waits(self) -> Contrast:
        return of_quantiles(self.both("spread"), HIGH_SHARE)

    @cached_property
    def has_intervals(self) -> bool:
        """Where the backlog grows, the waits depend on the length of the log, and no interval holds."""
        return self.own.is_complete and self._is_long_enough and not self.falls_behind

    @property
    def is_exact(self) -> bool:
        """Whether there is only the replay of a very short log, whose figures are taken as they are."""
        return len(self.own.rows) == 1 and not self._is_long_enough

    @property
    def _is_long_enough(self) -> bool:
        return bool(self.today.tallies[0].submissions[0].sum() >= FEWEST_SUBMISSIONS)

    def _estimate(self, metric: str, contrast: str) -> Estimate:
        if not self.own.is_complete:
            return Estimate(self.today.of_log(metric))
        if len(self.own.rows) == 1 and not self.has_intervals:
            return Estimate(self.today.of_log(metric), self.own.of_log(metric))
        figures = [float(column[0]) for column in getattr(self, contrast)[: 4 if self.has_intervals else 2]]
        return from_today(self.today.of_log(metric), *figures)

    @cached_property
    def mean_wait(self) -> Estimate:
        return self._estimate("mean_submission_wait", "by_group")

    @cached_property
    def long_wait(self) -> Estimate:
        return self._estimate("p95_submission_wait", "_of_long_waits")

    @cached_property
    def longest_wait(self) -> Estimate:
        """That of the log's own replay. `low` and `high` are the least and the most in any replay."""
        waits = self.own.values("max_wait") if self.own.is_complete else np.full(1, np.nan)
        return Estimate(self.today.of_log("max_wait"), float(waits[0]), float(waits.min()), float(waits.max()))

    def in_use(self, metric: str) -> Estimate:
        """`metric` is processors_in_use or gpus_in_use."""
        today = self.today.of_log(metric)
        if not self.own.is_complete:
            return Estimate(today)
        ours, theirs = (own.stacked("in_use")[..., int(metric == "gpus_in_use")] for own in (self.own, self.today))
        value = today + self._more(metric)
        reach = reach_of_differences(ours - theirs) if self.has_intervals else math.nan
        return Estimate(today, *np.clip([value, value - reach, value + reach], 0, 1).tolist())

    def _more(self, metric: str) -> float:
        return self.own.mean(metric) - self.today.mean(metric)

    @cached_property
    def is_same(self) -> bool:
        """Whether every job waited exactly as today, in every replay, and ran as it does today."""
        digests = [[tally.facts.get("digest_of_waits") for tally in own.tallies] for own in (self.today, self.own)]
        is_whole = not (self.own.mean("jobs_affected") or self._more("work_lost"))
        return self.own.is_complete and is_whole and digests[0] == digests[1]

    @cached_property
    def backlog(self) -> Floats:
        return self.own.stacked("backlog").mean(axis=0)

    def _is_short(self, replays: Replays, by: float = 0) -> bool:
        """Whether most of these replays fall behind, as the searches judge it, by more than this share of the work."""
        shortfalls = replays.values("shortfall")
        is_short = 2 * (shortfalls > by).sum() > len(shortfalls) or replays.mean("resource_load") > 1
        return bool(self._is_long_enough and is_short)

    @property
    def today_keeps_up(self) -> bool:
        return not self._is_short(self.today)

    @property
    def keeps_up(self) -> bool:
        """Whether the backlog does not grow in most replays, whatever today's does."""
        return self.own.is_complete and not self._is_short(self.today if self._passes else self.own)

    @cached_property
    def falls_behind(self) -> bool:
        """Whether the backlog grows beyond doubt, and clearly faster than today's."""
        if not self.own.is_complete:
            return bool(self.own.stop)
        is_newly_full = self.today.mean("resource_load") <= 1 < self.own.mean("resource_load")
        is_worse = self._more("shortfall") > max(_MORE_SHORTFALL, self.today.mean("shortfall") / 2)
        return self._is_short(self.own, _SHORTFALL) and not self._passes and (is_newly_full or is_worse)

    @property
    def _passes(self) -> bool:
        """Whether it only takes nodes away once. The site then catches up, even if not by the end of the log."""
        change = self.own.change
        periods = [*change.get("maintenance", ()), *change.get("reservations", {}).values()]
        return change.keys() <= {"maintenance", "reservations"} and not any(own.get("every") for own in periods)

    @property
    def loses_work(self) -> bool:
        """A single job that is rejected or cut off counts. What preemption kills varies by chance."""
        own = self.own
        is_refused = own.of_log("work_lost") > own.of_log("work_killed")
        is_refused |= own.of_log("jobs_rejected") > self.today.of_log("jobs_rejected") and "demand" not in own.change
        return is_refused or own.of_log("gpu_work_lost") > 0 or self._more("work_killed") > _KILLED

    @property
    def slowing(self) -> float:
        """The seconds by which a submission runs longer than today, if that matters beside its wait. Otherwise 0."""
        has_other_jobs = self.loses_work or "demand" in self.own.change
        more = self._more("added_runtime" if has_other_jobs else "mean_submission_runtime")
        return more if abs(more) > max(_LEAST_SHARE * self.mean_wait.today, MINUTE) else 0.0

    @property
    def gains_by_narrowing(self) -> bool:
        """Whether waits are shorter while some jobs run narrower. A few wide jobs may then pay for everyone's gain."""
        return self.own.mean("added_runtime") > 0 and self.of_mean in (Verdict.SHORTER, Verdict.SHORTER_HERE)

    @property
    def work_change(self) -> float:
        """By which share the work that the scenario runs differs from today's."""
        return self.own.mean("work_offered") / self.today.mean("work_offered") - 1

    @property
    def put_off(self) -> str | None:
        """The metric by which clearly more work is left at the last submit than today, if there is one."""
        return next((metric for metric in ("work_left", "gpu_work_left") if self._more(metric) > _PUT_OFF), None)

    def _direction(self, contrast: Contrast) -> Verdict:
        rise = contrast.scenario[0] - contrast.today[0]
        if self.has_intervals and contrast.chance[0] < 1 - LEVEL:
            return Verdict.SHORTER if rise < 0 else Verdict.LONGER
        if abs(rise) > _LEAST_SHARE * contrast.today[0] and (self.is_exact or contrast.chance_in_period[0] < 1 - LEVEL):
            return Verdict.SHORTER_HERE if rise < 0 else Verdict.LONGER_HERE
        return Verdict.UNCLEAR

    @cached_property
    def of_mean(self) -> Verdict:
        """What becomes of the mean wait, whatever becomes of the work."""
        return self._direction(self.by_group)

    @cached_property
    def of_long_waits(self) -> Verdict:
        return self._direction(self._of_long_waits)

    @cached_property
    def verdict(self) -> Verdict:
        """Waits are called shorter only if the scenario does all of today's work, and about as soon."""
        if not self.own.is_complete:
            return Verdict.FAILED if self.own.error else Verdict.OVERLOADED
        is_longer = self.of_mean in (Verdict.LONGER, Verdict.LONGER_HERE)
        takes_back = self.slowing > max(self.mean_wait.today - self.mean_wait.value, 0) / 2
        cases = {
            Verdict.SAME: self.is_same,
            Verdict.OVERLOADED: self.falls_behind,
            Verdict.LOSES_WORK: self.loses_work,
            Verdict.LESS_DEMAND: self.work_change < -_LESS_DEMAND and not is_longer,
            Verdict.SLOWER: (takes_back and not is_longer) or self.gains_by_narrowing,
            Verdict.PUTS_OFF: self.put_off and not is_longer,
        }
        return next((verdict for verdict, holds in cases.items() if holds), self.of_mean)
