"""A network study's simulations seed by seed, arranged as its figures draw them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.native import Floats
from sweeps.report.entries import Entry, Results
from sweeps.stored import folder as layout
from sweeps.study.plan import Period

LOAD, ROUTING, TRAFFIC = "network.load", "network.routing", "network.traffic"

_SCENE = ("network.topology", TRAFFIC, "network.shift")  # what differs in these gets panels of its own
_MOST_LINES = 12
_MOST_SCENES = 6

Lines = dict[str, list[Entry]]  # by label, in the order of their load
Scenes = dict[str, Lines]  # by title


class Seeds:
    """Each trial's and baseline's simulations, by default those of `period`."""

    def __init__(self, results: Results, period: Period) -> None:
        self.period, self._folder = period, results.folder
        self._rows: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for row in results.folder.read(layout.SIMULATIONS).to_pylist():
            self._rows.setdefault((row["trial"], row["baseline"], row["period"]), []).append(row)

    def _simulations(self, entry: Entry, period: Period | None = None) -> list[dict[str, Any]]:
        return self._rows[entry.row.get("trial"), entry.row.get("baseline"), period or self.period]

    def values(self, entry: Entry, metric: str, period: Period | None = None) -> Floats:
        """One per seed."""
        return np.array([row[metric] for row in self._simulations(entry, period)], float)

    def tables(self, entry: Entry, name: str) -> list[pa.Table]:
        return [self._folder.read(layout.table_file(name, row["task_id"])) for row in self._simulations(entry)]


class NetworkSeries(Seeds):
    """Every trial of a grid that is small enough to draw, or else the picks on fresh seeds; and the baselines."""

    def __init__(self, results: Results) -> None:
        trials = results.trials if results.study.search.sampler == "grid" else []
        scenes = _arranged(trials, [], by_params=True)
        self.is_whole = 0 < len(scenes) <= _MOST_SCENES and len(labels_in(scenes)) <= _MOST_LINES
        super().__init__(results, "train" if self.is_whole else "held_out")
        self.scenes = _arranged(trials if self.is_whole else results.picks, results.baselines, self.is_whole)
        self.has_curves = self.is_whole and any(len(line) > 1 for own in scenes.values() for line in own.values())

    def is_saturated(self, entry: Entry) -> bool:
        return bool(self.values(entry, "saturated").any())

    def close_ups(self) -> dict[str, dict[str, Entry]]:
        """A point of each line. Of curves, those at the highest load that at least half of a scene's lines carry."""
        if not self.has_curves:
            return {title: {label: line[0] for label, line in own.items()} for title, own in self.scenes.items()}
        found = {}
        for title, lines in self.scenes.items():
            points = [(label, entry) for label, line in lines.items() for entry in line]
            trials = [entry for _, entry in points if not entry.is_baseline] or [entry for _, entry in points]
            tried = Counter(map(load_of, trials))
            carried = Counter(load_of(entry) for entry in trials if not self.is_saturated(entry))
            load = max((load for load in tried if 2 * carried[load] >= tried[load]), default=min(tried))
            found[f"{title}, load {load:g}"] = {label: entry for label, entry in points if load_of(entry) == load}
        return found


def load_of(entry: Entry) -> float:
    return entry.settings[LOAD]


def labels_in(scenes: Scenes) -> list[str]:
    return list(dict.fromkeys(label for lines in scenes.values() for label in lines))


def _arranged(trials: list[Entry], baselines: list[Entry], by_params: bool) -> Scenes:
    entries = [entry for entry in (*trials, *baselines) if not entry.row["error"]]
    settings = [entry.settings for entry in entries]
    named = [key for key in _SCENE if key == TRAFFIC or len({own[key] for own in settings}) > 1]
    scenes: Scenes = {}
    for entry, own in zip(entries, settings, strict=True):
        if entry.is_baseline:
            label = f"baseline {entry.label}"
        elif by_params:
            label = _words(own, dict.fromkeys([ROUTING, *(key for key in entry.params if key not in (LOAD, *_SCENE))]))
        else:
            label = entry.label
        scenes.setdefault(_words(own, named), {}).setdefault(label, []).append(entry)
    return {title: {label: sorted(line, key=load_of) for label, line in own.items()} for title, own in scenes.items()}


def _words(settings: dict[str, Any], keys: Iterable[str]) -> str:
    named = ((key.partition(".")[2], settings[key]) for key in keys)
    return ", ".join(value if isinstance(value, str) else f"{name} {value:g}" for name, value in named)
