"""Judging the picks of a search against today's settings on the held-out period."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any

import policies
from policies.slurm.edits import Edits, conf_lines, edits_between
from sim_engine import Workload
from sim_engine.base.overrides import top_key
from sweeps.checking.site import PBS
from sweeps.evaluation.equal_work import share_text
from sweeps.kinds.replay.changed_machine import ChangedMachines
from sweeps.report.contrasts import REPLICAS, Contrast, contrast, contrasts
from sweeps.report.entries import Entry, Results
from sweeps.report.statistics import LEVEL
from sweeps.report.table import some_of
from sweeps.sites.site import SLURM
from sweeps.study.policies import split_machine_keys
from sweeps.study.schema import Settings
from sweeps.tuning.groups import GroupChanges
from sweeps.tuning.limit_changes import limit_changes
from sweeps.tuning.option import WORTHWHILE, Option, is_judged, noticeable
from sweeps.tuning.pbs import UNTESTED, pbs_settings
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.search import MOST_HARM, WITHOUT_HOLDS

ADVICE_VERSION = 5
PROMISING = 0.25

_CHECKED_EARLIER = "an earlier release checked the replay against the log, so run 'schedlab tune' with a new --out"


class Advice:
    """The picks were chosen on training scores. Their intervals are widened, so that all of them hold at once."""

    def __init__(self, results: Results, user_names: bool = False) -> None:
        self.record = TuningRecord.read(results.folder.path)
        if self.record.site_settings is None and not results.folder.is_of_earlier_release:  # it has run again since
            self.record = replace(self.record, doubts=[_CHECKED_EARLIER, *self.record.doubts])
        self._results, self._user_names = results, user_names
        self._today, self._workload = results.baselines[0], next(iter(results.workloads))
        self._picks = [pick for pick in results.picks if not pick.row["error"] and not self._today.row["error"]]
        self.level = 1 - (1 - LEVEL) / max(len(self._picks), 1)

    @cached_property
    def log(self) -> Workload:
        return self._results.folder.plan().workloads[0]

    @property
    def has_holds(self) -> bool:
        return self.log.held is not None

    @property
    def longest(self) -> str:
        """The metric of the longest wait. One long hold would be the longest under any settings."""
        return WITHOUT_HOLDS["max_wait"] if self.has_holds else "max_wait"

    @cached_property
    def options(self) -> list[Option]:
        found = contrasts(self._results, [(pick, self._today) for pick in self._picks], self._workload, self.level)
        judged = [item for item in found if item.method and is_judged(item.metric)]
        return [self._option(pick, judged) for pick in self._picks]

    @property
    def replicas(self) -> int:
        """How many replicas of the held-out period give the intervals. With 0, blocks of its jobs do."""
        counts = (item.count for option in self.options for item in option.contrasts if item.method == REPLICAS)
        return min(counts, default=0)

    @property
    def basis(self) -> str:
        """What the intervals come from, in words."""
        return f"{self.replicas} replayed replicas of it" if self.replicas else "blocks of its jobs"

    @property
    def scheduler_name(self) -> str:
        return "PBS" if self.record.scheduler == PBS else "Slurm"

    @cached_property
    def _groups(self) -> GroupChanges:
        return GroupChanges(self.log, self._user_names)

    def _option(self, pick: Entry, found: list[Contrast]) -> Option:
        record, (of_machine, settings) = self.record, split_machine_keys(pick.settings)
        limits = list(limit_changes(of_machine, self.log, record.scheduler, record.cluster, self._user_names))
        edits, impossible = self._edits(settings, pick.params)
        pbs = pbs_settings(settings, self.log) if record.scheduler == PBS and self._is_policy_new(settings) else None
        return Option(
            pick.label,
            pick.settings,
            [item for item in found if (item.trial, item.baseline) == (pick.label, self._today.label)],
            (self._today.score("held_out", self.longest), pick.score("held_out", self.longest)),
            dict(self._groups.between(self._results.side_by_side([self._today, pick], self._workload))),
            pick.score("train", "group_harm") > MOST_HARM,
            [*edits, *(change.edit for change in limits if change.edit)],
            pbs.impossible if pbs else impossible,
            self._results.not_run(pick).work_not_run,
            self.longest,
            pbs,
            limits,
            ChangedMachines(self.log).refitted(of_machine).affected if limits else None,
            self._of_maximum(pick, self.longest),
            self._gained_in_training(pick),
        )

    def _gained_in_training(self, pick: Entry) -> bool:
        today, own = self._results.costs([self._today, pick], "train")
        return bool((today - own > WORTHWHILE * abs(today)).any())

    def _of_maximum(self, pick: Entry, metric: str) -> Contrast | None:
        """Only replicas give a maximum an interval."""
        if self._workload not in self._results.resampled:
            return None
        found = contrast(self._results, pick, self._today, metric, self._workload, self.level)
        return found if found.method else None

    def _is_policy_new(self, settings: Settings) -> bool:
        """A search of the limits alone leaves today's policy as it is, even where that is only a guess."""
        return settings != self._today.settings or not all(map(_is_of_machine, self._results.study.space))

    def _edits(self, settings: Settings, params: Settings) -> Edits:
        """If the site's settings are unknown, every searched setting is stated, even where it is Slurm's default."""
        record, defaults = self.record, policies.make(SLURM).settings
        if record.scheduler != SLURM or not self._is_policy_new(settings):
            return Edits([], [])
        known = record.site_settings
        if known is None and record.today == "slurm" and not record.no_diff:
            known = self._today.settings
        if known:
            return edits_between(known, settings, record.written)
        own = {key: value for key, value in settings.items() if key in params or value != defaults.get(key)}
        return edits_between({}, own, record.written)

    @property
    def recommended(self) -> Option | None:
        return next((option for option in self.options if option.verdict == "better" and not option.impossible), None)

    @property
    def featured(self) -> Option | None:
        """The recommended option, or else the first that gains."""
        return self.recommended or next((option for option in self.options if option.gains), None)

    def searched(self, option: Option) -> list[str]:
        """The values that the search chose, as settings of the policy."""
        keys = [key for key in self._results.study.space if key in option.settings and not _is_of_machine(key)]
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
            gains = ", ".join(
                f"{item.metric} {item.interval.estimate - 1:+.0%}" for item in option.distinct(option.gains)
            )
            if option is self.recommended:
                return f"Replayed on the held-out period, the settings of {option.label} clearly beat today's: {gains}."
            catch = f"{self.scheduler_name} has no setting for {some_of(option.impossible)}"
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
            sentences += self.featured.about_limits() if self.featured else []
            sentences.append(f"Work not run: {shares}.")
        if self.record.scheduler == PBS:
            sentences.append(UNTESTED)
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
            **self.record.about_the_search(),
            "level": self.level,
            "replicas": self.replicas,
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
            if found := self._of_maximum(pick, metric):
                changes[metric] |= {"low": found.interval.low, "high": found.interval.high}
        lines = conf_lines(option.edits, None if self.record.no_diff else self.record.written)
        lacking = option.impossible if self.record.scheduler == SLURM else []
        return {
            "label": option.label,
            "verdict": option.verdict,
            "losses": option.losses,
            "edits": [edit.instruction for edit in option.edits],
            "slurm_conf": lines + [f"# Slurm has no setting for {item}" for item in lacking],
            "pbs": option.pbs and option.pbs.content(),
            "limits": [change.content() for change in option.limits],
            "affected": option.affected and option.affected.as_dict(),
            "settings": option.settings,
            "changes": changes,
            "work_not_run": option.work_not_run,
            "mean_wait_by": {kind: [group._asdict() for group in some] for kind, some in option.groups.items()},
        }


def _is_of_machine(key: str) -> bool:
    return top_key(key) == "machine"
