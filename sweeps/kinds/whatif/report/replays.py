"""The stored replays of today or of one scenario."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sim_engine.native import Floats
from sweeps.kinds.whatif.tally import Tally
from sweeps.stored.folder import SIMULATIONS, TALLIES, StudyFolder, table_file


@dataclass(frozen=True)
class Replays:
    """The first replay is that of the log itself, and the others are those of its copies."""

    name: str
    change: dict[str, Any]
    rows: list[dict[str, Any]]  # of the table of simulations
    tallies: list[Tally]  # none if a replay failed

    @property
    def error(self) -> str | None:
        return next((row["error"] for row in self.rows if row["error"]), None)

    @cached_property
    def stop(self) -> dict[str, Any] | None:
        """The row of the first replay that was stopped for its effort."""
        return next((row for row in self.rows if row["stopped_at"] is not None), None)

    @property
    def is_complete(self) -> bool:
        return not (self.error or self.stop)

    def first(self, count: int) -> Self:
        return replace(self, rows=self.rows[:count], tallies=self.tallies[:count])

    def values(self, metric: str) -> Floats:
        """A metric in each replay."""
        return np.array([row.get(metric) for row in self.rows], float)

    def of_log(self, metric: str) -> float:
        return float(self.values(metric)[0])

    def mean(self, metric: str) -> float:
        values = self.values(metric)
        return math.nan if np.isnan(values).all() else float(np.nanmean(values))

    def stacked(self, name: str) -> Floats:
        """An array of the tallies, with the copy as its first axis."""
        return np.array([getattr(tally, name) for tally in self.tallies])

    def facts(self, user_names: bool) -> dict[str, Any]:
        """What the replay of the log itself found besides its sums."""
        facts = self.tallies[0].facts if self.tallies else {}
        return {key: facts.get(f"{key}_named", value) if user_names else value for key, value in facts.items()}


def stored_replays(folder: StudyFolder) -> list[Replays]:
    """Today's replays, followed by those of each scenario."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for row in folder.read(SIMULATIONS).to_pylist():
        rows.setdefault(row["baseline"], []).append(row)
    found = []
    for entry in folder.baselines.to_pylist():
        own = rows[entry["baseline"]]
        files = [] if entry["error"] else [table_file(TALLIES, row["task_id"]) for row in own]
        tallies = [Tally.from_table(folder.read(name)) for name in files]
        found.append(Replays(entry["baseline"], json.loads(entry["settings"])["change"], own, tallies))
    return found
