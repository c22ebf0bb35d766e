"""Studies side by side."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sim_engine import InputError
from sim_engine.effects.settings import Effects
from sim_engine.metrics.definitions import RATIOS
from sweeps.folder import StudyFolder
from sweeps.report.entries import Results
from sweeps.report.page import Section, write_page
from sweeps.report.search_analysis import hypervolume_box
from sweeps.report.search_figures import draw_baselines, metric_pairs, scores
from sweeps.report.style import COLOURS, add_legend, house_style, metric_axis, panels
from sweeps.report.table import Cell, Table, count_cell, metric_cell
from sweeps.search.front import hypervolume
from sweeps.study.plan import Period
from sweeps.study.schema import Study


class Comparison:
    """Every study is judged by the objectives of the first."""

    def __init__(self, folders: Sequence[StudyFolder]) -> None:
        if len({folder.path.resolve() for folder in folders}) < max(2, len(folders)):
            raise InputError("give two or more different study folders to compare.")
        names = [folder.path.resolve().name for folder in folders]
        if len(set(names)) < len(names):
            names = [str(folder.path) for folder in folders]
        self.studies = {name: Results(folder) for name, folder in zip(names, folders, strict=True)}
        self._first = self.studies[names[0]]
        self.period: Period = "held_out" if all(folder.has_held_out for folder in folders) else "train"
        self.phrase = self._first.kind.phrase(self.period)
        for name, results in self.studies.items():
            for metric in (metric for metric in self._first.objectives if metric not in results.kind.metrics):
                raise InputError(
                    f"{name} is a {results.kind.name} study, and has no {metric}, by which {names[0]} is judged. "
                    "Put first a study whose objectives all of them have."
                )
        self.notes = [
            f"{name} differs from {names[0]} in its {what}, so their scores do not measure the same thing."
            for name, folder in zip(names, folders, strict=True)
            for what, value in _conditions(folder).items()
            if value != _conditions(folders[0]).get(what)
        ]
        self._comparable = not self.notes
        self.notes += [
            f"{name} differs from {names[0]} in its effects, and so may its baselines: {', '.join(keys)}."
            for name, results in self.studies.items()
            if (keys := _other_effects(results.study, self._first.study))
        ]
        self.notes += list(dict.fromkeys(note for results in self.studies.values() for note in results.notes()))

    def _hypervolumes(self) -> list[float]:
        """Of each study's front in the reported period, in one box that holds them all."""
        fronts = [
            self._first.points(results.front, self.period) * self._first.signs for results in self.studies.values()
        ]
        fronts = [front[np.isfinite(front).all(axis=1)] for front in fronts]
        if not self._comparable or not any(map(len, fronts)):
            return [np.nan] * len(fronts)
        box = hypervolume_box(np.vstack(fronts), whole=True)
        return [hypervolume(front, *box) for front in fronts]

    def table(self) -> Table:
        ratios = [name for name in RATIOS if any(name in results.with_ratios for results in self.studies.values())]
        metrics, rows = list(dict.fromkeys([*self._first.metrics, *ratios])), []
        for (name, results), volume in zip(self.studies.items(), self._hypervolumes(), strict=True):
            trials = len(results.folder.trials)
            head: list[str | Cell] = [
                name,
                count_cell(trials),
                Cell(volume, "-" if np.isnan(volume) else f"{volume:.3f}"),
            ]
            for entry in (*results.picks, *results.baselines):
                rows.append([*head, entry.label, *(metric_cell(m, entry.score(self.period, m)) for m in metrics)])
                head = [name, "", ""]
        return Table(["study", "trials", "hypervolume", "policy", *metrics], rows)

    def _figure(self) -> Figure:
        pairs, baselines = metric_pairs(self._first), self._first.baselines if self._comparable else []
        figure, grid = panels(len(pairs), width=4.8, height=3.8)
        everyone = [*baselines, *(entry for results in self.studies.values() for entry in results.chosen)]
        for axes, pair in zip(grid, pairs, strict=True):
            units = {
                m: metric_axis(axes, side, m, scores(everyone, self.period, m))
                for side, m in zip("xy", pair, strict=True)
            }
            colours = itertools.cycle(COLOURS[:1] + COLOURS[2:])
            for (name, results), colour in zip(self.studies.items(), colours, strict=False):
                x, y = (scores(results.chosen, self.period, metric) / unit for metric, unit in units.items())
                axes.scatter(x, y, s=20, color=colour, alpha=0.8, label=name)
            draw_baselines(axes, baselines, *(scores(baselines, self.period, m) / unit for m, unit in units.items()))
        add_legend(figure, 4)
        return figure

    def write(self, folder: Path) -> Path:
        text = f"Each study's front and picks on the {self.phrase}, by the first study's objectives."
        with house_style():
            section = Section("comparison", "Fronts", [text], self._figure(), self.table())
            return write_page(folder, "Comparison of studies", [", ".join(self.studies)], self.notes, [section])


def _conditions(folder: StudyFolder) -> dict[str, object]:
    return {
        "workloads": [workload["sha256"] for workload in folder.manifest["workloads"]],
        "kind": folder.study.kind.name,
        **folder.study.kind.conditions(folder.study),
    }


def _other_effects(one: Study, other: Study) -> list[str]:
    """The effects that only one of them has, or that they set differently."""
    return [name for name in Effects.model_fields if getattr(one, name) != getattr(other, name)]
