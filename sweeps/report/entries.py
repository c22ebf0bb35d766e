"""The trials and baselines of a finished study, as reports and MLflow show them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from policies.learning.weights import Weights, open_weights
from policies.stage_settings import WEIGHTS, knows_the_future
from sim_engine.metrics.definitions import RATIOS
from sim_engine.native import Floats
from sim_engine.workloads.job_table import KNOWS_THE_FUTURE
from sweeps.evaluation.equal_work import NotRun, WorkStandard, least_of, needs_equal_work
from sweeps.report.accounts import Account, Accounts, doubt_between
from sweeps.search.front import picks_of
from sweeps.stored.folder import SIMULATIONS, TRAINING_RUNS, StudyFolder, table_file
from sweeps.study.schema import Period

_LONGEST_NAME = 32  # that a legend shows whole
MOST_GRID_POINTS = 10_000  # that a report lists


@dataclass(frozen=True)
class Entry:
    """One row of the trial table or the baseline table."""

    row: Mapping[str, Any]
    name: str = ""  # in place of a trial's number
    knows_run_times: bool = False  # true if run times stood in for missing time limits

    @property
    def is_baseline(self) -> bool:
        return "baseline" in self.row

    @property
    def column(self) -> str:
        """The column that identifies it, both in its own table and in the table of simulations."""
        return "baseline" if self.is_baseline else "trial"

    @property
    def label(self) -> str:
        return self.row["baseline"] if self.is_baseline else self.name or f"trial {self.row['trial']}"

    @property
    def params(self) -> dict[str, Any]:
        given = {key: value for key, value in self.row.items() if value is not None}
        return {key.removeprefix("param_"): value for key, value in given.items() if key.startswith("param_")}

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.row["settings"])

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


class Results:
    """A finished study of any kind, arranged for display."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self.study = folder.study
        self.objectives = [objective.metric for objective in self.study.objectives]
        self.signs = np.array([objective.sign for objective in self.study.objectives])
        self.period: Period = folder.periods[-1]  # the one to report on

    def phrase(self, period: Period) -> str:
        """The name of a period in a sentence, such as "held-out period" or "fresh seeds"."""
        return f"{self.study.period_names[period]} {self.study.period_noun}"

    @cached_property
    def _asked_for(self) -> list[str]:
        constrained = [constraint.metric for constraint in self.study.constraints]
        return list(dict.fromkeys([*self.objectives, *constrained, *self.study.shown_metrics]))

    @cached_property
    def metrics(self) -> list[str]:
        """The metrics that every table shows."""
        names = ("max_eligible_wait", "max_wait", "jobs_not_run")
        eligible, longest, not_run = np.vstack([scores(self.listed, at, names) for at in self.folder.periods]).T
        wanted = {
            "max_eligible_wait": (eligible < longest).any(),
            "work_not_run": "work_not_run" in self.study.metrics,
            "jobs_not_run": (not_run > 0).any(),
        }
        return list(dict.fromkeys([*self._asked_for, *filter(wanted.get, wanted)]))

    @cached_property
    def with_ratios(self) -> list[str]:
        """`metrics`, and the ratios to the lower bounds if the folder has them."""
        stored = [name for name in RATIOS if f"train_{name}" in self.folder.trials.column_names]
        return list(dict.fromkeys([*self.metrics, *stored]))

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.folder, self._asked_for)

    def _entry(self, row: dict[str, Any], name: str = "") -> Entry:
        return Entry(self.accounts.with_shares(row), name, self.knows_run_times)

    @cached_property
    def knows_run_times(self) -> bool:
        return any(KNOWS_THE_FUTURE in text for item in self.folder.manifest["workloads"] for text in item["warnings"])

    @cached_property
    def _simulations(self) -> pa.Table:
        return self.folder.read(SIMULATIONS)

    def simulations(self, entry: Entry, period: Period) -> list[dict[str, Any]]:
        """The rows of a trial's or baseline's simulations in a period."""
        is_own = (pc.field(entry.column) == entry.row[entry.column]) & (pc.field("period") == period)
        return self._simulations.filter(is_own).to_pylist()

    def values(self, entry: Entry, period: Period, metric: str) -> Floats:
        """A metric's value in each of those simulations."""
        return np.array([row[metric] for row in self.simulations(entry, period)], float)

    def tables(self, entry: Entry, period: Period, name: str) -> list[pa.Table]:
        """The stored table of that name from each of those simulations."""
        return [self.folder.read(table_file(name, row["task_id"])) for row in self.simulations(entry, period)]

    def accounts_of(self, entry: Entry) -> dict[str, Account]:
        """What became of the jobs of each workload in the reported period."""
        return self.accounts.of(entry.row, self.period)

    def not_run(self, entry: Entry) -> NotRun:
        return entry.not_run(self.period)

    def doubt(self, one: Entry, other: Entry, workload: str | None = None) -> str:
        """Why the two cannot be ranked on a workload, or on all workloads. It is empty if they can."""
        ours, theirs = self.accounts_of(one), self.accounts_of(other)
        names = [name for name in ours if name in theirs and workload in (None, name)]
        return doubt_between([ours[name] for name in names], [theirs[name] for name in names])

    @cached_property
    def baselines(self) -> list[Entry]:
        return [self._entry(row) for row in self.folder.baselines.to_pylist() if not row.get("agent")]

    @cached_property
    def agents(self) -> list[Entry]:
        """The agents that the study trained, one per seed and preference."""
        return [self._entry(row) for row in self.folder.baselines.to_pylist() if row.get("agent")]

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """The rows of the table of training runs."""
        return self.folder.read(TRAINING_RUNS).to_pylist() if self.study.agent_training else []

    @property
    def has_search(self) -> bool:
        """Whether the trials are worth showing. A study that only trains agents has one trial, which is not."""
        return self.study.has_front and (bool(self.study.space) or not self.study.agent_training)

    def _entries(self, trials: pa.Table) -> list[Entry]:
        """Without a space, the only trial is named after its policy, unless a baseline has that name."""
        if self.study.space:
            return list(map(self._entry, trials.to_pylist()))
        name = self.study.sole_trial_label
        if len(name) > _LONGEST_NAME or name in self.folder.baselines["baseline"].to_pylist():
            name = "this study"
        return [self._entry(row, name) for row in trials.to_pylist()]

    @cached_property
    def trials(self) -> list[Entry]:
        return self._entries(self.folder.trials)

    def _marked(self, column: str) -> list[Entry]:
        """The trials marked in a column, in the order of `front_of`, on which ties between picks depend."""
        entries = self._entries(self.folder.trials.filter(self.folder.trials[column]))
        return [entries[row] for row in np.lexsort(self.costs(entries, "train").T[::-1])]

    @cached_property
    def front(self) -> list[Entry]:
        """The Pareto front, sorted by the first objective in training."""
        return self._marked("on_front")

    @cached_property
    def picks(self) -> list[Entry]:
        """The trials that are looked at closely, the balanced one first. They were chosen on training scores."""
        if not self.front:
            return self._marked("picked")
        return [self.front[row] for row in picks_of(self.costs(self.front, "train"))]

    @cached_property
    def chosen(self) -> list[Entry]:
        """The front; or, if no trial meets the constraints, the one that comes closest."""
        return self.front or self.picks

    @cached_property
    def grid(self) -> list[Entry]:
        """Every point of a grid, on the front or not; nothing for another search, or a grid too large to list."""
        is_grid = self.study.search.is_grid and self.study.space
        return self.trials if is_grid and len(self.folder.trials) <= MOST_GRID_POINTS else []

    @cached_property
    def listed(self) -> list[Entry]:
        """Every trial, baseline and agent that has a row in the report's tables."""
        return [*((self.grid or self.chosen) if self.has_search else ()), *self.baselines, *self.agents]

    @cached_property
    def least_not_run(self) -> dict[Period, NotRun]:
        """Per period, the least work and the fewest jobs that any listed entry left out."""
        return {period: least_of(entry.not_run(period) for entry in self.listed) for period in self.folder.periods}

    @cached_property
    def ran_less(self) -> NDArray[np.bool_]:
        """For each trial, whether it is kept off the front because it left out too much work in training."""
        if not (self.accounts.is_stored and needs_equal_work(self.study)):
            return np.zeros(len(self.feasible), bool)
        others = [entry for entry in (*self.baselines, *self.agents) if entry.row["state"] == "complete"]
        standard = WorkStandard(entry.not_run("train") for entry in others)
        shares = self.trial_scores("train", NotRun._fields)
        if self.feasible.any():
            standard.raise_to(NotRun(*shares[self.feasible].min(axis=0)))
        return np.array([standard.missed_by(NotRun(*row)) > 0 for row in shares.tolist()]) & ~self.feasible

    def costs(self, entries: list[Entry], period: Period) -> Floats:
        """The objectives of each entry, signed so that lower is better."""
        return scores(entries, period, self.objectives) * self.signs

    def trial_scores(self, period: Period, metrics: Sequence[str]) -> Floats:
        """Like `scores`, for every trial. A missing score is NaN."""
        return np.column_stack([self.folder.trials[f"{period}_{name}"].to_numpy() for name in metrics])

    @cached_property
    def feasible(self) -> NDArray[np.bool_]:
        return self.folder.trials["feasible"].to_numpy(zero_copy_only=False)

    @cached_property
    def counts(self) -> dict[str, int]:
        states = self.folder.trials["state"].to_pylist()
        return {state: states.count(state) for state in ("complete", "pruned", "failed")}

    def core_trial_table(self) -> pa.Table:
        """The trial table without the metrics that this study does not show."""
        unused = self.study.metrics.keys() - self.with_ratios
        hidden = {f"{period}_{name}" for period in ("train", "held_out") for name in unused}
        return self.folder.trials.select([name for name in self.folder.trials.column_names if name not in hidden])
