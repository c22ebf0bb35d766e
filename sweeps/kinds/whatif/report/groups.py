"""Who gains and who loses under a scenario."""

import math
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from sim_engine.base.units import MINUTE
from sweeps.kinds.whatif.report.comparison import Comparison, Estimate, from_today
from sweeps.kinds.whatif.report.intervals import Contrast, discoveries, steadiness
from sweeps.questions.breakdown import ACCOUNT
from sweeps.questions.trust import Trust
from sweeps.report.statistics import LEVEL

FEWEST_SUBMISSIONS = 20  # for a group to be judged
LEAST_CHANGE, LEAST_SHARE = MINUTE, 0.1  # a smaller difference is nobody's gain or loss

_BEYOND_CHAOS = 3  # times today's wait
_SMALL_ACCOUNT = 0.05  # of the submissions; any change makes some of these lucky in one period, and others unlucky
_NEARLY_ALL = 0.8  # of the submissions


class Fate(StrEnum):
    REJECTED = "jobs rejected"
    GAINS = "gains"
    LOSES = "loses"
    GAINS_HERE = "gains in this log"
    LOSES_HERE = "loses in this log"
    UNCLEAR = "no clear change"
    TOO_FEW = "too few jobs"


class Group(NamedTuple):
    kind: str
    name: str
    phrase: str
    submissions: float  # today
    wait: Estimate
    rejected: float  # as a share of the submissions
    fate: Fate
    is_off: bool  # whether today's replay misses the group's recorded waits

    @property
    def weight(self) -> float:
        """How much it matters: the waiting that the group gains or loses in all, or else its rejected submissions."""
        if self.fate == Fate.REJECTED:
            return self.rejected * self.submissions
        return abs(self.wait.value - self.wait.today) * self.submissions

    def content(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "submissions": self.submissions,
            "todays_mean_submission_wait": self.wait.today,
            "mean_submission_wait": self.wait.content(),
            "submissions_rejected": self.rejected,
            "verdict": self.fate.value,
            "replay_misses_record": self.is_off,
        }


def groups_of(compared: Comparison, user_names: bool = False) -> list[Group]:
    """Every group that has jobs today. A scenario that failed or was stopped has none."""
    if not compared.own.is_complete:
        return []
    facts, log = compared.today.facts(user_names), compared.today.tallies[0]
    off = {(group.kind, group.name) for group in Trust.from_content(facts["trust"]).off}
    contrast = Contrast._make(column[1:] for column in compared.by_group)
    counts, waited = log.submissions[1:].sum(axis=1), log.waited[1:].sum(axis=1)
    is_judged = (counts >= FEWEST_SUBMISSIONS) | compared.is_exact
    has_interval = is_judged & compared.has_intervals
    sign, chance = (column[1:] for column in steadiness(compared.both("waited"), compared.both("submissions")))
    is_lasting = discoveries(np.where(has_interval, chance, np.nan)) & (contrast.chance < 1 - LEVEL)
    is_lasting &= sign == np.sign(contrast.scenario - contrast.today)
    is_account = np.array([kind == ACCOUNT for kind, *_ in facts["groups"]], bool)
    is_small = is_account & (counts < _SMALL_ACCOUNT * log.submissions[0].sum())
    is_in_period = discoveries(np.where(is_judged & ~is_small, contrast.chance_in_period, np.nan))
    if len(compared.own.rows) == 1:  # there is no measure of chaos
        is_swamped = compared.falls_behind & (contrast.scenario > _BEYOND_CHAOS * contrast.today)
        is_in_period = is_judged & (compared.is_exact | is_swamped)
    groups = []
    for at in np.flatnonzero(counts):
        figures = [float(column[at]) for column in contrast[: 4 if has_interval[at] else 2]]
        wait = from_today(float(waited[at] / counts[at]), *figures)
        rejected = float(np.clip((compared.own.tallies[0].rejected - log.rejected)[1 + at] / counts[at], 0, 1))
        fate = Fate.REJECTED if rejected else _fate(wait, is_lasting[at], is_in_period[at])
        fate = Fate.TOO_FEW if fate == Fate.UNCLEAR and not is_judged[at] else fate
        kind, name, phrase = facts["groups"][at]
        groups.append(Group(kind, name, phrase, float(counts[at]), wait, rejected, fate, (kind, name) in off))
    return groups


def _fate(wait: Estimate, is_lasting: bool, is_in_period: bool) -> Fate:
    rise = wait.value - wait.today
    if math.isnan(rise) or abs(rise) < max(LEAST_CHANGE, LEAST_SHARE * wait.today):
        return Fate.UNCLEAR
    if is_lasting:
        return Fate.LOSES if rise > 0 else Fate.GAINS
    return (Fate.LOSES_HERE if rise > 0 else Fate.GAINS_HERE) if is_in_period else Fate.UNCLEAR


def most_affected(groups: list[Group], *fates: Fate, most: int = 3) -> list[Group]:
    """The groups with the first of these fates that any has, those that matter most first.

    Each kind gives one group before any gives two. A group that holds nearly all jobs says nothing new, and comes last.
    """
    chosen = next((own for fate in fates if (own := [group for group in groups if group.fate == fate])), [])
    everyone = sum(group.submissions for group in groups if group.kind == groups[0].kind)
    places: dict[Group, tuple[bool, int]] = {}
    for group in sorted(chosen, key=lambda group: -group.weight):
        if not any((other.submissions, other.wait.today) == (group.submissions, group.wait.today) for other in places):
            is_large = group.submissions > _NEARLY_ALL * everyone
            places[group] = is_large, sum(other.kind == group.kind for other in places)
    return sorted(places, key=places.__getitem__)[:most]
