"""How good past forecasts were, and what that says of the present one."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sim_engine.native import Floats
from sweeps.questions.words import comparable_words, share_words
from sweeps.when.checks import Checks
from sweeps.when.correction import Correction
from sweeps.when.record import Bools, Record

GOOD, WIDE, POOR, UNCHECKED = "good", "too_wide", "too_narrow", "unchecked"
AT_ONCE = 90  # seconds
LEAST_COVERAGE, MOST_COVERAGE = 0.7, 0.9

_FEWEST_JOBS, _FEWEST_MOMENTS = 20, 5
_BLOCKS = 6  # of time, of which the first two are only learnt from
_ROUGH = 0.5  # the error, as a share of the time that jobs had left to wait, from which single times say little


def is_decided(checks: Checks, forecast: Floats) -> Bools:
    """The jobs that have been watched to the end of their ranges. To go by their starts would favour early ones."""
    return forecast[:, 2] <= checks.watched


class Score(NamedTuple):
    """Times are medians in seconds. Of a job that has yet to start, the time for which it has been watched counts."""

    forecasts: int
    moments: int
    coverage: float  # the share of the starts that lay within their ranges
    early: float  # and before them
    late: float
    error: float
    width: float  # of the ranges
    wait: float  # that the jobs had left

    @classmethod
    def of(cls, checks: Checks, forecast: Floats) -> Self:
        if not len(forecast):
            return cls(0, 0, *[math.nan] * 6)
        (low, median, high), actual = forecast.T, np.minimum(checks.actual, checks.watched)
        early, late = float(np.mean(checks.actual < low)), float(np.mean(checks.actual > high))
        error, width, wait = (float(np.median(own)) for own in (np.abs(actual - median), high - low, actual))
        return cls(len(low), len(np.unique(checks.cases.moment)), 1 - early - late, early, late, error, width, wait)

    @property
    def verdict(self) -> str:
        if self.forecasts < _FEWEST_JOBS or self.moments < _FEWEST_MOMENTS:
            return UNCHECKED
        coverage = round(self.coverage, 9)
        return POOR if coverage < LEAST_COVERAGE else WIDE if coverage > MOST_COVERAGE else GOOD

    def content(self) -> dict[str, Any]:
        names = {"error": "median_error", "width": "median_width", "wait": "median_wait"}
        return {names.get(name, name): value for name, value in self._asdict().items()} | {"verdict": self.verdict}

    def sentences(self, tried: str) -> list[str]:
        """`tried` says on what the forecasts were tried, and begins a sentence."""
        if self.verdict == UNCHECKED:
            return ["Too few such forecasts could be checked against this site's past, so do not rely on the ranges."]
        is_close = self.verdict != GOOD and LEAST_COVERAGE <= round(self.coverage, 2) <= MOST_COVERAGE
        share = f"{self.coverage:.1%}" if is_close else share_words(self.coverage)
        held = f"{tried}, the 80% ranges held {share} of the starts"
        verdicts = {
            GOOD: ", so they can be trusted.",
            WIDE: ". They are wider than they need to be, so they cannot be trusted as 80% ranges.",
            POOR: f", and {share_words(self.late)} came later. They cannot be trusted here.",
        }
        error, wait = comparable_words(self.error, self.wait)
        off = f"The likely start was typically off by {error}, for jobs with about {wait} left to wait"
        if self.wait < AT_ONCE:
            return [
                held + verdicts[self.verdict],
                "Most of those jobs started at once, which says little of long waits.",
            ]
        is_rough = self.verdict != POOR and self.error > max(_ROUGH * self.wait, 120)
        return [held + verdicts[self.verdict], f"{off}, so go by the range." if is_rough else f"{off}."]


def rolling_score(checks: Checks, record: Record, correct: Callable[[Checks], Correction]) -> Score:
    """Score the later checks, each corrected only by what was known before it."""
    moments, forecast = np.unique(checks.cases.moment), np.full((len(checks.actual), 3), np.inf)
    for block in np.array_split(moments, _BLOCKS)[2:]:
        if len(block):
            correction = correct(Checks.of(checks.cases, record, float(block[0])))
            rows = np.isin(checks.cases.moment, block)
            forecast[rows] = correction.applied(checks.cases.only(rows))
    decided = is_decided(checks, forecast)
    return Score.of(checks.only(decided), forecast[decided])


def trust_sentences(score: Score | None, doubts: Sequence[str]) -> list[str]:
    """A doubt overrules the score, since the past that it was found on lacks the same jobs."""
    if doubts:
        return [
            f"This forecast cannot be trusted, because the files may not show the whole site: {doubts[0].rstrip('.')}."
        ]
    return score.sentences(f"In {score.forecasts:,} such forecasts from this site's recent past") if score else []
