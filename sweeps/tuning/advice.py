"""Judging the picks of a search against today's settings on the held-out period."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

import policies
from policies.slurm.edits import Edits, conf_lines, edits_between
from sim_engine import Workload
from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.harm import PROTECTED, harm_by_group
from sim_engine.metrics.measure import size_classes
from sim_engine.workloads.columns import set_columns
from sweeps.checking.groups import ranked
from sweeps.evaluation.equal_work import share_text
from sweeps.report.entries import Entry, Results
from sweeps.report.job_analysis import Contrast, JobComparison
from sweeps.report.statistics import LEVEL
from sweeps.report.table import some_of
from sweeps.tuning.option import GroupChange, Option, noticeable
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.search import MOST_HARM, WITHOUT_HOLDS

ADVICE_VERSION = 3
PROMISING = 0.25

_CHECKED_EARLIER = "an earlier release checked the replay against the log, so run 'schedlab tune' with a new --out"


class Advice:
    """The picks were chosen on training scores. Their intervals are widened, so that all of them hold at once."""

    def __init__(self, results: Results, user_names: bool = False) -> None:
        self.record = TuningRecord.read(results.folder.path)
        if self.record.site_settings is None and not results.folder.is_of_earlier_release:  # it has run again since
            self.record = replace(self.record, doubts=[_CHECKED_EARLIER, *self.record.doubts])
        self._results, self._user_names = results, user_names
        self._today = results.baselines[0]
        self._picks = [pick for pick in results.picks if not pick.row["error"] and not self._today.row["error"]]
        self.level = 1 - (1 - LEVEL) / max(len(self._picks), 1)

    @cached_property
    def _jobs(self) -> JobComparison:
        return JobComparison(self._results, 0)

    @cached_property
    def _log(self) -> Workload:
        return self._results.folder.plan().workloads[0]

    @property
    def has_holds(self) -> bool:
        return self._log.held is not None

    @property
    def longest(self) -> str:
        """The metric of the longest wait. One long hold would be the longest under any settings."""
        return WITHOUT_HOLDS["max_wait"] if self.has_holds else "max_wait"

    @cached_property
    def options(self) -> list[Option]:
        contrasts = list(self._jobs.contrasts(self.level)) if self._picks else []
        return [self._option(pick, contrasts) for pick in self._picks]

    def _option(self, pick: Entry, contrasts: list[Contrast]) -> Option:
        return Option(
            pick.label,
            pick.settings,
            [item for item in contrasts if (item.trial, item.baseline) == (pick.label, self._today.label)],
            (self._today.score("held_out", self.longest), pick.score("held_out", self.longest)),
            dict(self._groups(pick)),
            pick.score("train", "group_harm") > MOST_HARM,
            *self._edits(pick),
            self._results.not_run(pick).work_not_run,
            self.longest,
        )

    def _edits(self, pick: Entry) -> Edits:
        """If the site's settings are unknown, every searched setting is stated, even where it is Slurm's default."""
        record, defaults = self.record, policies.make("slurm").settings
        if not record.is_slurm:
            return Edits([], [])
        known = record.site_settings
        if known is None and record.today == "slurm" and not record.no_diff:
            known = self._today.settings
        if known:
            return edits_between(known, pick.settings, record.written)
        own = {key: value for key, value in pick.settings.items() if key in pick.params or value != defaults.get(key)}
        return edits_between({}, own, record.written)

    def _groups(self, pick: Entry) -> Iterator[tuple[str, list[GroupChange]]]:
        """Held-out mean waits by each way of grouping jobs that tells some apart. People are named by rank."""
        log, tables = self._log, self._jobs.side_by_side([self._today, pick])
        row_of = {job: row for row, job in enumerate(_identities(set_columns(log.jobs, {"submit": log.logged_submit})))}
        logged = np.array([row_of[job] for job in _identities(tables[0])], np.int64)
        rows, job = np.unique(logged, return_inverse=True)  # each seed has its own row of a job
        today, new = (np.bincount(job, table["wait"].to_numpy()) / np.bincount(job) for table in tables)
        held = 0 if log.held is None else log.held[rows]
        sizes = [(name, code) for code, name in enumerate(SIZE_CLASSES)]
        ways = {"size": (sizes, size_classes(log.size, log.machine_size))}
        for kind in ("partition", "qos", "account", "user"):
            column = "user_name" if kind == "user" and log.texts("user_name")[0] != [""] else kind
            if len(names := ranked(log, column, kind in ("account", "user") and not self._user_names)) > 1:
                ways[kind] = names, log.texts(column)[1]
        for kind, (names, codes) in ways.items():
            group = codes[rows]
            jobs, before, after = (np.bincount(group, own, len(names)).tolist() for own in (None, today, new))
            harmed = (harm_by_group(new - held, today - held, group) > MOST_HARM) & (kind in PROTECTED)
            changes = [
                GroupChange(name, jobs[at], before[at] / jobs[at], after[at] / jobs[at], bool(harmed[at]))
                for name, at in names
                if jobs[at]
            ]
            yield kind, changes

    @property
    def recommended(self) -> Option | None:
        return next((option for option in self.options if option.verdict == "better" and not option.impossible), None)

    @property
    def featured(self) -> Option | None:
        """The recommended option, or else the first that gains."""
        return self.recommended or next((option for option in self.options if option.gains), None)

    def searched(self, option: Option) -> list[str]:
        """The values that the search chose, as settings of the preset `slurm`."""
        keys = [key for key in self._results.study.space if key in option.settings]
        return [f"{key}={json.dumps(option.settings[key])}" for key in keys]

    @property
    def work_not_run(self) -> float:
        """The share of the held-out work that today's replay sets aside or cuts."""
        return self._results.not_run(self._today).work_not_run

    @property
    def _hint(self) -> str:
        """A sentence on a large gain that the log is too short to confirm."""
        changes = [item for option in self.options if not option.losses for item in option.contrasts]
        promising = [
            item for item in changes if item.interval.estimate <= 1 - PROMISING and noticeable(item, PROMISING)
        ]
        if not (best := min(promising, key=lambda item: item.interval.estimate, default=None)):
            return ""
        return f" The settings of {best.trial} look better ({best.metric} {best.interval.estimate - 1:+.0%})."

    @property
    def _finding(self) -> str:
        if option := self.featured:
            gains = ", ".join(f"{item.metric} {item.interval.estimate - 1:+.0%}" for item in option.gains)
            if option is self.recommended:
                return f"Replayed on the held-out period, the settings of {option.label} clearly beat today's: {gains}."
            catch = f"Slurm has no setting for {some_of(option.impossible)}"
            if option.losses:
                catch = f"are worse for {some_of(option.losses)}"
            return f"No setting that was tried can be recommended. Those of {option.label} gain ({gains}), but {catch}."
        unknown = "This log cannot tell whether other settings would be better"
        if not self.options:
            return f"{unknown}: no trial ran on the held-out period."
        if unsure := next((option for option in self.options if option.uncertainty), None):
            return f"{unknown}. On the held-out period, {unsure.uncertainty}.{self._hint} A longer log may settle it."
        if self.record.doubts:
            return f"{unknown}. None that was tried gains in the replay, but the replay may not show the site."
        return "No setting that was tried is reliably better than today's on the held-out period. Change nothing."

    @property
    def conclusion(self) -> str:
        sentences = [self._finding]
        if self.options:
            shown = self.featured or self.options[0]
            today, own = map(share_text, (self.work_not_run, shown.work_not_run))
            shares = today if today == own else f"{today} today, {own} with {shown.label}"
            sentences.append(f"Work not run: {shares}.")
        if self.record.doubts:
            sentences.append(f"This advice is UNRELIABLE: {some_of(self.record.doubts, '; ')}.")
        return " ".join(sentences)

    def content(self) -> dict[str, Any]:
        """The whole advice as plain data."""
        today = {"policy": self.record.today, "settings": self._today.settings, "work_not_run": self.work_not_run}
        return {
            "version": ADVICE_VERSION,
            "conclusion": self.conclusion,
            "recommended": self.recommended and self.recommended.label,
            **self.record.content(),
            "today": today,
            "level": self.level,
            "options": [self._describe(option) for option in self.options],
        }

    def _describe(self, option: Option) -> dict[str, Any]:
        changes: dict[str, Any] = {
            item.metric: {"today": item.theirs, **dict(zip(("ratio", "low", "high"), item.interval, strict=True))}
            for item in option.contrasts
        }
        pick = next(pick for pick in self._picks if pick.label == option.label)
        for metric in dict.fromkeys(("max_wait", self.longest)):
            today, own = (entry.score("held_out", metric) for entry in (self._today, pick))
            changes[metric] = {"today": today, "ratio": own / today if today else None}
        lines = conf_lines(option.edits, None if self.record.no_diff else self.record.written)
        return {
            "label": option.label,
            "verdict": option.verdict,
            "losses": option.losses,
            "edits": [edit.instruction for edit in option.edits],
            "slurm_conf": lines + [f"# Slurm has no setting for {item}" for item in option.impossible],
            "settings": option.settings,
            "changes": changes,
            "work_not_run": option.work_not_run,
            "mean_wait_by": {kind: [group._asdict() for group in some] for kind, some in option.groups.items()},
        }


def _identities(jobs: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(jobs[name].to_pylist() for name in ("job_id", "submit", "user")), strict=True)
