"""The trials and baselines of a finished study, as reports and MLflow show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.metrics.definitions import RATIOS
from sim_engine.native import Floats
from sim_engine.workloads.job_table import KNOWS_THE_FUTURE
from sweeps.evaluation.equal_work import NotRun, WorkStandard, least_of, needs_equal_work
from sweeps.evaluation.finals import MOST_COMPARED
from sweeps.report.entry import Entry as Entry
from sweeps.report.entry import scores as scores
from sweeps.report.entry import successful as successful
from sweeps.report.evidence import Evidence
from sweeps.report.naming import name_by_params, role_over_points, roles_in
from sweeps.report.words import Named, key_words, point_words
from sweeps.stored.folder import TRAINING_RUNS, StudyFolder
from sweeps.stored.points import PointFolder, at_each_point
from sweeps.stored.ranking import ranking_scores, ranks_by_ratios, selection_of
from sweeps.study.schema import Period

_LONGEST_NAME = 32  # that a legend shows whole
MOST_GRID_POINTS = 10_000  # that a report lists
_MOST_LINES, _MOST_PICKS = 12, 4

Item = TypeVar("Item")


def spread_over(items: Sequence[Item], most: int) -> list[Item]:
    """All the items, or this many at even steps from the first to the last."""
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))]


class Results(Evidence):
    """A finished study of any kind, arranged for display.

    If it has axes, the scores here are means over their points, and must not be ranked. `points` has those that may.
    """

    def __init__(self, folder: StudyFolder) -> None:
        super().__init__(folder)
        self.objectives = [objective.metric for objective in self.study.objectives]
        self.signs = np.array([objective.sign for objective in self.study.objectives])

    @cached_property
    def points(self) -> list["Results"]:
        """The study at each point of its axes, if it has any."""
        return list(map(Results, at_each_point(self.folder)))

    @property
    def point(self) -> Mapping[str, Any]:
        return self.folder.point if isinstance(self.folder, PointFolder) else {}

    @property
    def where(self) -> str:
        """The point that these results are of, such as "load 0.7". It is empty for a whole study."""
        return point_words(self.point) if isinstance(self.folder, PointFolder) else ""

    def key_words(self, key: str) -> str:
        """A key of the space in words. Its declared meaning serves only if no other key has the same."""
        meanings = [own["meaning"] for own in self._declared.values()]
        meaning = self._declared.get(key, {}).get("meaning", "")
        return key_words(key, meaning if meanings.count(meaning) == 1 else "")

    @property
    def _declared(self) -> Mapping[str, Mapping[str, str]]:
        return self.folder.manifest.get("parameters", {})

    def phrase(self, period: Period) -> str:
        """The name of a period in a sentence, such as "held-out period" or "fresh seeds"."""
        return f"{self.study.period_names[period]} {self.study.period_noun}"

    @cached_property
    def metrics(self) -> list[str]:
        """The metrics that every table shows."""
        names = ("max_eligible_wait", "max_wait", "jobs_not_run")
        eligible, longest, not_run = np.vstack([scores(self.listed, at, names) for at in self.folder.periods]).T
        wanted = {
            "max_eligible_wait": (eligible < longest).any(),
            "work_not_run": "work_not_run" in self.study.metrics,
            "jobs_not_run": (not_run > 0).any(),
            "lost_to_tests": "lost_to_tests" in self.study.metrics and any(entry.assumptions for entry in self.listed),
        }
        return list(dict.fromkeys([*self._asked_for, *filter(wanted.get, wanted)]))

    @cached_property
    def with_ratios(self) -> list[str]:
        """`metrics`, and the ratios to the lower bounds if the folder has them."""
        stored = [name for name in RATIOS if f"train_{name}" in self.folder.trials.column_names]
        return list(dict.fromkeys([*self.metrics, *stored]))

    def _entry(self, row: dict[str, Any], name: str = "") -> Entry:
        entry = Entry(self.accounts.with_shares(row), name, self.knows_run_times, declared=self._declared)
        if entry.is_baseline or name:
            return entry
        own = name_by_params(entry) if self.study.search.is_grid else ""
        title = f"{own} ({entry.label})" if own in self._baseline_labels else own
        return replace(entry, title=title or self._with_role(entry))

    @cached_property
    def _baseline_labels(self) -> list[str]:
        return self.folder.baselines["baseline"].to_pylist()

    @cached_property
    def roles(self) -> dict[int, str]:
        """Why each pick was picked, by its number. The recommended one comes first, and then the last point's."""
        if self.points:
            found: dict[int, list[tuple[Mapping[str, Any], str]]] = {}
            for own in self.points[::-1]:
                for number, role in own.roles.items():
                    found.setdefault(number, []).insert(0, (own.point, role))
            return {number: role_over_points(own, len(self.points)) for number, own in found.items()}
        if not self._numbers_of("on_front"):
            return dict.fromkeys(self._numbers_of("picked"), "closest to the constraints")
        return roles_in(selection_of(self.folder), self.study, self.folder.has_advice)

    def _with_role(self, entry: Entry) -> str:
        role = not (entry.is_baseline or entry.name) and self.roles.get(entry.row["trial"])
        return f"{role} ({entry.label})" if role else entry.label[:]

    def numbered(self, entry: Entry) -> Named:
        """Its label. A pick is shown as in "balanced (trial 7)"."""
        return Named(entry.label[:], entry.marked(self._with_role(entry)))

    @cached_property
    def knows_run_times(self) -> bool:
        return any(KNOWS_THE_FUTURE in text for item in self.folder.manifest["workloads"] for text in item["warnings"])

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
        if len(name) > _LONGEST_NAME or name in self._baseline_labels:
            name = "this study"
        return [self._entry(row, name) for row in trials.to_pylist()]

    @cached_property
    def trials(self) -> list[Entry]:
        return self._entries(self.folder.trials)

    def _numbers_of(self, column: str) -> list[int]:
        """The trials marked in a column, in the order of `front_of`, on which ties between picks depend."""
        numbers = np.flatnonzero(self.folder.trials[column].to_numpy(zero_copy_only=False))
        if not len(numbers):
            return []
        costs = self.ranked_trials("train", self.objectives)[numbers] * self.signs
        return numbers[np.lexsort(costs.T[::-1])].tolist()

    def _with_numbers(self, numbers: Iterable[int]) -> list[Entry]:
        return self._entries(self.folder.trials.take(pa.array(numbers, pa.int64())))

    @cached_property
    def front(self) -> list[Entry]:
        """The Pareto front, sorted by the first objective in training. With axes, the fronts of all points."""
        return self._with_numbers(self._numbers_of("on_front"))

    @cached_property
    def picks(self) -> list[Entry]:
        """The trials that are looked at closely, the recommended one first. They were chosen on training scores."""
        return self._with_numbers(list(self.roles))

    @cached_property
    def recommended(self) -> Entry | None:
        """The one trial that the study recommends, unless its trials are not worth showing."""
        number = self.folder.recommended if self.has_search else None
        return None if number is None else self._with_numbers([number])[0]

    def here(self, trial: Entry) -> Entry:
        """A trial of the whole study, with its scores at this point."""
        return self._with_numbers([trial.row["trial"]])[0]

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
    def reference(self) -> Entry | None:
        """The baseline that others are compared with: the first that ran, under the study's own conditions."""
        return next((entry for entry in successful(self.baselines) if not self.conditions(entry)), None)

    @cached_property
    def compared(self) -> list[Entry]:
        """The policies that are set side by side on each workload, the reference first.

        They are the baselines, the agents, and a small grid or else the picks. A trial that is a baseline is left out.
        """
        trials = self.grid if 0 < len(self.grid) <= MOST_COMPARED else self.picks
        known = [entry.settings for entry in self.baselines]
        trials = [entry for entry in trials if self.has_search and entry.settings not in known]
        baselines = sorted(self.baselines, key=lambda entry: entry != self.reference)
        return [entry for entry in successful([*baselines, *trials, *self.agents]) if self.accounts_of(entry)]

    @cached_property
    def drawn(self) -> list[Entry]:
        """Those of them that get a line in a figure. If the points have many picks together, each has its first."""
        if self.points and not self.grid and len(self.picks) > _MOST_PICKS:
            first = [pick.label for own in spread_over(self.points, _MOST_PICKS) for pick in own.picks[:1]]
            return [entry for entry in self.compared if entry.is_baseline or entry.label in first][:_MOST_LINES]
        if len(self.compared) <= _MOST_LINES:
            return self.compared
        return [entry for entry in self.compared if entry.is_baseline or entry in self.picks][:_MOST_LINES]

    @cached_property
    def least_not_run(self) -> dict[Period, NotRun]:
        """Per period, the least work and the fewest jobs that any listed entry left out."""
        return {period: least_of(entry.not_run(period) for entry in self.listed) for period in self.folder.periods}

    @cached_property
    def ran_less(self) -> NDArray[np.bool_]:
        """For each trial, whether it is kept off the front because it left out too much work in training."""
        if self.points:
            return np.logical_or.reduce([own.ran_less for own in self.points])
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
        return self.ranked(entries, period, self.objectives) * self.signs

    @property
    def pools_ratios(self) -> bool:
        """Whether policies are ranked by geometric means over several workloads, and not by their scores."""
        return ranks_by_ratios(self.folder.manifest)

    def ranked(self, entries: Sequence[Entry], period: Period, metrics: Sequence[str]) -> Floats:
        """Like `scores`, but those by which policies are ranked."""
        if not self.pools_ratios:
            return scores(entries, period, metrics)
        trials, baselines = (
            self.ranked_trials(period, metrics),
            ranking_scores(self.folder, "baseline", period, metrics),
        )
        place = self._baseline_labels.index
        rows = [baselines[place(it.label)] if it.is_baseline else trials[it.row["trial"]] for it in entries]
        return np.reshape(rows, (len(entries), len(metrics)))

    def ranked_trials(self, period: Period, metrics: Sequence[str]) -> Floats:
        return ranking_scores(self.folder, "trial", period, metrics)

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
