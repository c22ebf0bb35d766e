"""Comparing finished studies."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sim_engine import InputError
from sim_engine.effects.settings import Effects
from sim_engine.metrics.definitions import RATIOS
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun, least_of, share_text
from sweeps.kinds.registry import reporter_for
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.report.entries import Entry, Results, scores
from sweeps.report.page import ReportSection, write_page
from sweeps.report.search_analysis import hypervolume_box
from sweeps.report.style import COLOURS, add_legend, house_style, metric_axes, panels
from sweeps.report.summary import draw_baselines, metric_pairs
from sweeps.report.table import Cell, Table, count_cell, decimal_cell, metric_cell
from sweeps.report.words import Named, metric_heading, shown
from sweeps.search.front import hypervolume
from sweeps.stored.folder import StudyFolder
from sweeps.stored.ranking import ranking_scores, ranks_by_ratios
from sweeps.study.code import code_changes
from sweeps.study.schema import Period

_MOST_GRID_POINTS = 40


class _SharedRow(NamedTuple):
    studies: list[str]
    head: tuple[str | Cell, str | Cell]
    labels: list[str]
    cells: list[Cell]


class Comparison:
    """Every study is judged by the objectives of the first."""

    def __init__(self, folders: Sequence[StudyFolder]) -> None:
        if len({folder.path.resolve() for folder in folders}) < max(2, len(folders)):
            raise InputError("give two or more different study folders to compare.")
        if paths := [folder.path for folder in folders if isinstance(folder.study, WhatIfStudy)]:
            raise InputError(
                f"{paths[0]} is a what-if study, which has no trials to compare. Put the scenarios into one file, and "
                "`schedlab whatif` compares them all on the same replays."
            )
        names = [folder.path.resolve().name for folder in folders]
        if len(set(names)) < len(names):
            names = [str(folder.path) for folder in folders]
        reporters = dict(zip(names, map(reporter_for, folders), strict=True))
        self.studies = {name: reporter.results for name, reporter in reporters.items()}
        self._first = self.studies[names[0]]
        self.period: Period = "held_out" if all(folder.study.has_held_out for folder in folders) else "train"
        self.phrase = self._first.phrase(self.period)
        for name, results in self.studies.items():
            if missing := [metric for metric in self._first.objectives if metric not in results.study.metrics]:
                lacks = (
                    "has no"
                    if results.study.kind == folders[0].study.kind
                    else f"is a {results.study.kind} study, and has no"
                )
                raise InputError(
                    f"{name} {lacks} {missing[0]}, by which {names[0]} is judged. "
                    "Put first a study whose objectives all of them have."
                )
        conditions = {name: {"kind": own.study.kind, **own.conditions()} for name, own in reporters.items()}
        self.notes = [
            f"{name} differs from {names[0]} in its {what}, so their scores do not measure the same thing."
            for name, own in conditions.items()
            for what, value in own.items()
            if value != conditions[names[0]].get(what)
        ]
        self.notes += self._notes_on_work()
        self._metrics = {name: item for folder in folders[::-1] for name, item in folder.study.metrics.items()}
        self.notes += self._notes_on_definitions(self._first.objectives)
        self._comparable = not self.notes
        self.notes += self._notes_on_definitions(sorted(self._metrics.keys() - self._first.objectives))
        self.notes += [
            f"{name} differs from {names[0]} in its effects, and so may its baselines: {', '.join(keys)}."
            for name, folder in zip(names, folders, strict=True)
            if (keys := _other_effects(folders[0], folder))
        ]
        self.notes += [
            f"Other code gave the results of {name} than those of {names[0]}: {'; '.join(changes)}."
            for name, folder in zip(names, folders, strict=True)
            if (changes := _other_code(folders[0], folder))
        ]
        owners: dict[str, list[str]] = {}
        for name, reporter in reporters.items():
            for note in reporter.notes():
                owners.setdefault(note, []).append(name)
        self.notes += [note if own == names else f"In {', '.join(own)}: {note}" for note, own in owners.items()]

    def _notes_on_definitions(self, metrics: Sequence[str]) -> list[str]:
        """Users may give one name to different metrics."""
        return [
            f"{name} has another definition of the metric {metric.name}, so its values may not be comparable."
            for name, results in self.studies.items()
            for metric in results.study.own_metrics
            if metric.name in metrics and metric != self._metrics[metric.name]
        ]

    def _notes_on_work(self) -> list[str]:
        """A note on each of the studies whose fronts left out materially more than some front did."""
        fronts = {name: [item.not_run(self.period) for item in own.chosen] for name, own in self.studies.items()}
        least = least_of(shares for front in fronts.values() for shares in front)
        worst = {name: max(front, key=lambda own: own.excess(least)) for name, front in fronts.items() if front}
        return [
            f"{name} left out {shares}, where another run left out {least}. That shortens the other waits, so its "
            "scores show no gain."
            for name, shares in worst.items()
            if shares.excess(least)
        ]

    def _hypervolumes(self) -> list[float]:
        """The hypervolume of each study's front in the reported period, in one box that holds them all."""
        fronts = list(map(self._costs_of_front, self.studies.values()))
        fronts = [front[np.isfinite(front).all(axis=1)] for front in fronts]
        if not self._comparable or not any(map(len, fronts)):
            return [np.nan] * len(fronts)
        box = hypervolume_box(np.vstack(fronts), whole=True)
        return [hypervolume(front, *box) for front in fronts]

    def _costs_of_front(self, results: Results) -> Floats:
        """By the scores that the studies ranked by. If one is of a format that had only pooled scores, by those."""
        objectives = self._first.objectives
        if not all(ranks_by_ratios(own.folder.manifest) for own in self.studies.values()):
            return scores(results.front, self.period, objectives) * self._first.signs
        numbers = [entry.row["trial"] for entry in results.front]
        return ranking_scores(results.folder, "trial", self.period, objectives)[numbers] * self._first.signs

    def table(self) -> Table:
        """Each study's picks, or its whole grid, and then the baselines. A run that several share has one row."""
        present = {name for results in self.studies.values() for name in results.with_ratios}
        own = [metric.name for results in self.studies.values() for metric in results.study.own_metrics]
        further = filter(present.__contains__, (*own, *NotRun._fields, *RATIOS))
        metrics = list(dict.fromkeys([*self._first.metrics, *further]))
        heads, lines = {}, dict[str, _SharedRow]()
        for (name, results), volume in zip(self.studies.items(), self._hypervolumes(), strict=True):
            heads[name] = count_cell(len(results.folder.trials)), decimal_cell(volume)

        def cells_of(entry: Entry) -> list[Cell]:
            return [metric_cell(self._metrics[metric], entry.score(self.period, metric)) for metric in metrics]

        def run_of(entry: Entry) -> str:
            return repr([sorted(entry.settings.items()), cells_of(entry)])

        groups = [(name, self._trials_of(results)) for name, results in self.studies.items()]
        groups += [(name, results.baselines) for name, results in self.studies.items()]
        for name, entries in groups:
            # A study's first new row bears its trials and hypervolume. If it has none, a shared run is repeated.
            has_new = any(run_of(entry) not in lines for entry in entries)
            for entry in entries:
                key, label = (
                    run_of(entry) + (name if name in heads and not has_new else ""),
                    _label(entry, self.studies[name]),
                )
                if key not in lines:
                    lines[key] = _SharedRow([name], heads.pop(name, ("", "")), [], cells_of(entry))
                if not any((line := lines[key]).head):
                    line.studies.append(name)
                is_plain = name in line.studies or label in line.labels
                line.labels.append(label if is_plain else Named(f"{label} of {name}", f"{shown(label)} of {name}"))
        headings = [metric_heading(self._metrics[name]) for name in metrics]
        rows = [
            [", ".join(dict.fromkeys(line.studies)), *line.head, _joined(line.labels), *line.cells]
            for line in lines.values()
        ]
        return Table(["study", "trials", "hypervolume", "policy", *headings], rows)

    def _trials_of(self, results: Results) -> list[Entry]:
        is_whole = self.period == "train" or results.study.search.held_out == "all"
        return results.grid if is_whole and 0 < len(results.grid) <= _MOST_GRID_POINTS else results.picks

    def figure(self) -> Figure:
        pairs, baselines = metric_pairs(self._first), self._first.baselines if self._comparable else []
        figure, grid = panels(len(pairs), height=2.4)
        everyone = [*baselines, *(entry for results in self.studies.values() for entry in results.chosen)]
        for axes, pair in zip(grid, pairs, strict=True):
            units = metric_axes(axes, [self._metrics[name] for name in pair], scores(everyone, self.period, pair))
            looks = zip(itertools.cycle(COLOURS[:1] + COLOURS[2:]), itertools.cycle("ox+1*"))
            for (name, results), (colour, marker) in zip(self.studies.items(), looks, strict=False):
                x, y = (scores(results.chosen, self.period, pair) / units).T
                axes.scatter(x, y, s=16, color=colour, marker=marker, label=self._legend(name))
            draw_baselines(axes, baselines, self.period, scores(baselines, self.period, pair) / units)
        add_legend(figure, 3, longest=60)
        return figure

    def _legend(self, name: str) -> str:
        most = np.fmax.reduce(scores(self.studies[name].chosen, self.period, ["work_not_run"]), axis=None, initial=0)
        return f"{name[:32]} ({share_text(most)} of the work not run)" if most else name

    def write(self, folder: Path) -> Path:
        text = f"Each study's front and picks on the {self.phrase}, by the first study's objectives."
        with house_style():
            section = ReportSection("comparison", "Fronts", [text], self.figure(), self.table())
            return write_page(folder, "Comparison of studies", [", ".join(self.studies)], self.notes, [section])


def _label(entry: Entry, results: Results) -> str:
    """A trial whose parameters are all names, such as those of policies, is shown with them."""
    values = list(entry.params.values())
    if values and all(isinstance(value, str) for value in values):
        name = title = f"{entry.label} ({', '.join(values)})"
    else:
        name = entry.label[:]
        title = shown(entry.label) if name in shown(entry.label) else f"{name} ({entry.title})"
    is_unmarked = (
        values and entry.row.get("recommended") and "recommended" not in title and not results.folder.has_advice
    )
    return Named(name, f"{title}, recommended" if is_unmarked else title)


def _joined(labels: list[str]) -> Named:
    distinct = dict.fromkeys(labels)
    return Named(" = ".join(distinct), " = ".join(map(shown, distinct)))


def _other_code(one: StudyFolder, other: StudyFolder) -> list[str]:
    """Folders of earlier versions record only a hash of all the code."""
    manifests = one.manifest, other.manifest
    if all(manifest.get("code") for manifest in manifests):
        return code_changes(*(manifest["code"] for manifest in manifests))
    return code_changes(*({"code": manifest["versions"][-1].get("code")} for manifest in manifests))


def _other_effects(one: StudyFolder, other: StudyFolder) -> list[str]:
    """The effects that only one of the studies has, that they set differently, or whose code differs."""
    ours, theirs = (folder.study.model_dump(exclude_defaults=True) for folder in (one, other))
    effects = (getattr(folder.study, "effects", None) for folder in (one, other))
    own = (name for each in effects if isinstance(each, Effects) for name in each.own)
    codes = [folder.manifest.get("users_code") or {} for folder in (one, other)]
    return [
        name
        for name in dict.fromkeys([*Effects.model_fields, *own])
        if ours.get(name) != theirs.get(name) or len({code.get(f"effect {name}") for code in codes} - {None}) > 1
    ]
