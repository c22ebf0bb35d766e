"""A network study's simulations seed by seed, arranged as its figures draw them."""

from collections import Counter

from sim_engine.native import Floats
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.table import settings_text
from sweeps.report.words import shown
from sweeps.study.schema import Period

LOAD, ROUTING, TRAFFIC = "network.load", "network.routing", "network.traffic"

_CASE_KEYS = ("network.topology", TRAFFIC, "network.shift")  # each combination of these is a case, with its own panels
_MOST_LINES = 12
_MOST_CASES = 6

Lines = dict[str, list[Entry]]  # by label, in the order of their load
Cases = dict[str, Lines]  # by title


class NetworkSeries:
    """Every trial of a grid that is small enough to draw, or else the picks on fresh seeds; and the baselines."""

    def __init__(self, results: Results) -> None:
        trials = results.trials if results.study.search.is_grid else []
        cases = _arranged(trials, [], by_params=True)
        self.is_whole = 0 < len(cases) <= _MOST_CASES and len(labels_in(cases)) <= _MOST_LINES
        self.results = results
        self.period: Period = "train" if self.is_whole else "held_out"
        self.cases = _arranged(trials if self.is_whole else results.picks, results.baselines, self.is_whole)
        self.has_curves = self.is_whole and any(len(line) > 1 for own in cases.values() for line in own.values())

    def values(self, entry: Entry, metric: str) -> Floats:
        return self.results.values(entry, self.period, metric)

    def is_saturated(self, entry: Entry) -> bool:
        return bool(self.values(entry, "saturated").any())

    def single_points(self) -> dict[str, dict[str, Entry]]:
        """One point of each line. For curves, it is at the highest load that at least half of the lines carry."""
        if not self.has_curves:
            return {title: {label: line[0] for label, line in own.items()} for title, own in self.cases.items()}
        found = {}
        for title, lines in self.cases.items():
            points = [(label, entry) for label, line in lines.items() for entry in line]
            trials = [entry for _, entry in points if not entry.is_baseline] or [entry for _, entry in points]
            tried = Counter(map(load_of, trials))
            carried = Counter(load_of(entry) for entry in trials if not self.is_saturated(entry))
            load = max((load for load in tried if 2 * carried[load] >= tried[load]), default=min(tried))
            found[f"{title}, load {load:g}"] = {label: entry for label, entry in points if load_of(entry) == load}
        return found


def load_of(entry: Entry) -> float:
    return entry.settings[LOAD]


def labels_in(cases: Cases) -> list[str]:
    return list(dict.fromkeys(label for lines in cases.values() for label in lines))


def _arranged(trials: list[Entry], baselines: list[Entry], by_params: bool) -> Cases:
    entries = successful([*trials, *baselines])
    settings = [entry.settings for entry in entries]
    named = [key for key in _CASE_KEYS if key == TRAFFIC or len({own[key] for own in settings}) > 1]
    cases: Cases = {}
    for entry, own in zip(entries, settings, strict=True):
        if entry.is_baseline:
            label = f"baseline {entry.label}"
        elif by_params:
            label = settings_text({key: own[key] for key in (ROUTING, *entry.params) if key not in (LOAD, *_CASE_KEYS)})
        else:
            label = shown(entry.label)
        cases.setdefault(settings_text({key: own[key] for key in named}), {}).setdefault(label, []).append(entry)
    return {title: {label: sorted(line, key=load_of) for label, line in own.items()} for title, own in cases.items()}
