"""Judging the picks of a search against today's settings on the held-out period."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

import policies
from policies.slurm.settings import conf_lines
from sim_engine.metrics.definitions import METRICS
from sweeps.report.entries import Entry, Results
from sweeps.report.job_analysis import Contrast, Group, JobComparison
from sweeps.statistics import LEVEL
from sweeps.tuning.calibration import NEGLIGIBLE
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.search import LEEWAY, LEEWAY_ON_MAX_WAIT

ADVICE_VERSION = 1
WORTHWHILE = 0.05  # the least gain, as a share of today's value
PROMISING = 0.25

Verdict = Literal["better", "trade-off", "no reliable gain"]


@dataclass(frozen=True)
class Option:
    """One point of the front."""

    label: str
    settings: dict[str, Any]
    lines: list[str]  # of slurm.conf
    contrasts: list[Contrast]
    max_wait: tuple[float, float]  # today's and its own

    @property
    def gains(self) -> list[Contrast]:
        """Those whose interval lies below today's value, and that a user would notice."""
        return [
            item
            for item in self.contrasts
            if item.verdict == "better"
            and item.interval.estimate <= 1 - WORTHWHILE
            and _noticeable(item.metric, item.theirs * (1 - item.interval.estimate))
        ]

    @property
    def losses(self) -> list[str]:
        """Metrics that are worse beyond the search's leeway, whether or not their interval shows it."""
        worse = [
            item.metric
            for item in self.contrasts
            if item.interval.estimate > (1 + WORTHWHILE if item.verdict == "worse" else LEEWAY)
            and (not item.theirs or _noticeable(item.metric, item.theirs * (item.interval.estimate - 1)))
        ]
        return worse + ["max_wait"] * (self.max_wait[1] > LEEWAY_ON_MAX_WAIT * self.max_wait[0] + NEGLIGIBLE)

    @property
    def verdict(self) -> Verdict:
        return "no reliable gain" if not self.gains else "trade-off" if self.losses else "better"


def _noticeable(metric: str, change: float) -> bool:
    """A minute of wait; in slowdown, a minute on the shortest jobs comes to about a half."""
    return change >= (NEGLIGIBLE if METRICS[metric].unit == "s" else 0.5)


class Advice:
    """The picks were chosen on training scores. Each is a try, so their intervals are widened to hold together."""

    def __init__(self, results: Results, user_names: bool = False) -> None:
        self.record = TuningRecord.read(results.folder.path)
        self._results, self._user_names = results, user_names
        self._today = results.baselines[0]
        self._picks = [pick for pick in results.picks if not pick.row["error"] and not self._today.row["error"]]
        self.level = 1 - (1 - LEVEL) / max(len(self._picks), 1)

    @cached_property
    def _jobs(self) -> JobComparison:
        return JobComparison(self._results, 0)

    @cached_property
    def options(self) -> list[Option]:
        contrasts = list(self._jobs.contrasts(self.level)) if self._picks else []
        return [self._option(pick, contrasts) for pick in self._picks]

    def _option(self, pick: Entry, contrasts: list[Contrast]) -> Option:
        today, new = self._today.settings, pick.settings
        if today.keys() != new.keys():  # today's scheduler is not Slurm, or its slurm.conf is not known
            today = dict(policies.make("slurm").settings)
        return Option(
            pick.label,
            new,
            conf_lines(today, new, self.record.written) if today.keys() == new.keys() else [],
            [item for item in contrasts if (item.trial, item.baseline) == (pick.label, self._today.label)],
            (self._today.score("held_out", "max_wait"), pick.score("held_out", "max_wait")),
        )

    @property
    def recommended(self) -> Option | None:
        return next((option for option in self.options if option.verdict == "better"), None)

    @property
    def featured(self) -> Option | None:
        """The recommended option, or else the first trade-off."""
        return self.recommended or next((option for option in self.options if option.gains), None)

    @property
    def _hint(self) -> str:
        """Of a large gain that the log is too short to confirm."""
        changes = [item for option in self.options if not option.losses for item in option.contrasts]
        best = min(changes, key=lambda item: item.interval.estimate, default=None)
        if not best or best.interval.estimate > 1 - PROMISING or not _noticeable(best.metric, best.theirs * PROMISING):
            return ""
        return (
            f" Those of {best.trial} look better ({best.metric} {best.interval.estimate - 1:+.0%}), but that period "
            "is too short or too uneven to be sure. A longer log may settle it."
        )

    @property
    def conclusion(self) -> str:
        if not (option := self.featured):
            text = "No setting that was tried is reliably better than today's on the held-out period."
            text += self._hint or " Change nothing."
        else:
            gains = ", ".join(f"{item.metric} {item.interval.estimate - 1:+.0%}" for item in option.gains)
            text = f"Replayed on the held-out period, the settings of {option.label} clearly beat today's: {gains}."
            if option.losses:
                text = (
                    "No setting that was tried is reliably better than today's without a loss. "
                    f"Those of {option.label} gain ({gains}), but are worse in {', '.join(option.losses)}."
                )
        return text + f" This advice is UNRELIABLE: {'; '.join(self.record.doubts)}." * bool(self.record.doubts)

    @cached_property
    def groups(self) -> dict[str, list[Group]]:
        """Held-out mean waits by each way of grouping jobs that tells some apart. People are named by rank."""
        if not self.options:
            return {}
        jobs, plan = self._jobs, self._results.folder.plan()
        later = plan.workloads[0].window(plan.scenarios[plan.in_period("held_out")[0]].start, np.inf)
        users = "user" if later.texts("user_name")[0] == [""] else "user_name"
        groups = {"size": jobs.by_size()}
        for column in ("partition", "qos", "account", "user"):
            names, codes = later.texts(users if column == "user" else column)
            if len(names) > 1 and len(codes) == len(jobs.submit):  # not with several seeds, or refused jobs
                order = np.argsort(-np.bincount(codes), kind="stable")
                hidden = column in ("account", "user") and not self._user_names
                labels = [
                    f"#{rank + 1}" if hidden and names[at] else names[at] or "unknown" for rank, at in enumerate(order)
                ]
                groups[column] = jobs.groups(labels, np.argsort(order)[codes])
        return groups

    def change_for(self, group: Group, option: Option) -> tuple[float, float]:
        return group.mean_wait[self._today.label], group.mean_wait[option.label]

    def tally(self, kind: str, option: Option) -> tuple[int, int]:
        """How many groups wait noticeably less, and longer."""
        changes = np.array([self.change_for(group, option) for group in self.groups[kind]])
        margin = np.maximum(NEGLIGIBLE, WORTHWHILE * changes[:, 0])
        return int((changes[:, 1] < changes[:, 0] - margin).sum()), int((changes[:, 1] > changes[:, 0] + margin).sum())

    def content(self) -> dict[str, Any]:
        """All of it as plain data."""
        return {
            "version": ADVICE_VERSION,
            "conclusion": self.conclusion,
            "recommended": self.recommended and self.recommended.label,
            **self.record.content(),
            "today": {"policy": self.record.today, "settings": self._today.settings},
            "level": self.level,
            "options": [self._describe(option) for option in self.options],
        }

    def _describe(self, option: Option) -> dict[str, Any]:
        changes = {
            item.metric: {"today": item.theirs, **dict(zip(("ratio", "low", "high"), item.interval, strict=True))}
            for item in option.contrasts
        }
        today, own = option.max_wait
        groups = {
            kind: [
                {
                    "name": group.name,
                    "jobs": group.jobs,
                    **dict(zip(("today", "new"), self.change_for(group, option), strict=True)),
                }
                for group in some
            ]
            for kind, some in self.groups.items()
        }
        return {
            "label": option.label,
            "verdict": option.verdict,
            "slurm_conf": option.lines,
            "settings": option.settings,
            "changes": changes | {"max_wait": {"today": today, "ratio": own / today if today else None}},
            "mean_wait_by": groups,
        }
