"""One trial or baseline of a finished study."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from policies.learning.weights import Weights, open_weights
from policies.registry import STAGES
from policies.stage_settings import WEIGHTS, assumptions, knows_the_future
from sim_engine.effects.settings import duration_keys
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun
from sweeps.report.words import Named
from sweeps.stored.folder import StudyFolder
from sweeps.study.schema import Period


@dataclass(frozen=True)
class Entry:
    """One row of the trial table or the baseline table."""

    row: Mapping[str, Any]
    name: str = ""  # in place of a trial's number
    knows_run_times: bool = False  # true if run times stood in for missing time limits
    title: str = field(default="", compare=False)  # by which figures and printed tables call it
    declared: Mapping[str, Mapping[str, str]] = field(default_factory=dict, compare=False)  # of the space's keys

    @property
    def is_baseline(self) -> bool:
        return "baseline" in self.row

    @property
    def column(self) -> str:
        """The column that identifies it, both in its own table and in the table of simulations."""
        return "baseline" if self.is_baseline else "trial"

    @property
    def label(self) -> str:
        label = self.row["baseline"] if self.is_baseline else self.name or f"trial {self.row['trial']}"
        return Named(label, self.marked(self.title or label))

    def marked(self, title: str) -> str:
        """A title for it that shows if it has test runs, since its scores then rest on an assumption."""
        return f"{title}, test runs" if self.assumptions and "test" not in title.replace("-", " ").split() else title

    @cached_property
    def assumptions(self) -> list[str]:
        """What its policy takes for granted about jobs, as clauses."""
        return assumptions(self.settings) if "settings" in self.row else []

    @property
    def params(self) -> dict[str, Any]:
        given = {key: value for key, value in self.row.items() if value is not None}
        return {key.removeprefix("param_"): value for key, value in given.items() if key.startswith("param_")}

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.row["settings"])

    def unit_of(self, key: str) -> str:
        """The unit of one of its parameters, as far as that is known."""
        owner, _, name = key.rpartition(".")
        stage = STAGES.get(owner.rpartition(".")[2], {}).get(self.settings.get(owner, ""))
        is_duration = stage and any(item.name == name and item.kind == "duration" for item in stage.parameters)
        if is_duration or name == "max_time" or name in duration_keys(owner):
            return "s"
        return "W" if name.endswith("watts") or key == "power.cap" else self.declared.get(key, {}).get("unit", "")

    @property
    def is_oracle(self) -> bool:
        return self.knows_run_times or knows_the_future(self.settings)

    def open_weights(self, folder: StudyFolder) -> Weights | None:
        """The weights of an agent that the study trained. Its settings find them only while the caller holds them."""
        return open_weights(self.settings[WEIGHTS], folder.path) if self.row.get("agent") else None

    def score(self, period: Period, metric: str) -> float:
        value = self.row.get(f"{period}_{metric}")
        return math.nan if value is None else value

    def not_run(self, period: Period) -> NotRun:
        return NotRun(*(self.score(period, name) for name in NotRun._fields))


def scores(entries: Sequence[Entry], period: Period, metrics: Sequence[str]) -> Floats:
    """A row for each entry and a column for each metric."""
    rows = [[entry.score(period, metric) for metric in metrics] for entry in entries]
    return np.array(rows, float).reshape(len(entries), len(metrics))


def successful(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.row["error"]]
