"""A finished study as an Optuna study."""

import json
import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sweeps.evaluation.points import Scores, worst_violations
from sweeps.search.space import Axis
from sweeps.stored.columns import score_matrix
from sweeps.stored.folder import StudyFolder
from sweeps.stored.points import at_each_point
from sweeps.stored.ranking import Who, ranking_scores

EQUAL_WORK = "runs less work than others"

Row = Mapping[str, Any]


def as_optuna(folder: StudyFolder, storage: Any, name: str) -> optuna.Study:
    trials, objectives = _Trials(folder).all(), folder.study.objectives
    if isinstance(storage, str | os.PathLike) and "://" not in str(storage):
        storage = f"sqlite:///{os.path.abspath(storage)}"
    directions: list[Any] = ["minimize" if objective.sign > 0 else "maximize" for objective in objectives]
    try:
        study = optuna.create_study(storage=storage, study_name=name, directions=directions)
    except optuna.exceptions.DuplicatedStudyError:
        raise InputError(f"the storage has a study called {excerpt(name)} already. Give another name=.") from None
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([objective.metric for objective in objectives])
    study.set_user_attr("folder", str(folder.path))
    study.add_trials(trials)
    return study


class _Trials:
    def __init__(self, folder: StudyFolder) -> None:
        self._folder, self._study = folder, folder.study
        self._objectives = [objective.metric for objective in self._study.objectives]
        self._metrics = list(dict.fromkeys([*self._objectives, *(item.metric for item in self._study.constraints)]))
        self._distributions = {axis.key: axis.distribution(by_value=True) for axis in folder.space.axes}
        self._points: list[StudyFolder] = [*at_each_point(folder)] or [folder]
        self._trials = self._scores("trial")
        self._baselines = dict(zip(folder.baselines["baseline"].to_pylist(), self._scores("baseline"), strict=True))
        self._bounds = [
            f"{item.metric} {sign} {bound:g}" + (f" x {item.relative_to}" if item.relative_to else "")
            for item in self._study.constraints
            for sign, bound in ((">=", item.min), ("<=", item.max))
            if bound is not None
        ]

    def all(self) -> list[FrozenTrial]:
        table = self._folder.trials
        scores = {f"{period}_{metric}" for period in ("train", "held_out") for metric in self._metrics}
        others = ("train_", "held_out_", "ratio_")
        names = [name for name in table.column_names if name in scores or not name.startswith(others)]
        rows = table.select(names).to_pylist()
        constraints = [self._constraints(row) for row in rows]
        scored = [(row, own) for row, own in zip(rows, constraints, strict=True) if own is not None]
        lacks_work = [not row["feasible"] and max(own.values(), default=0) <= 0 for row, own in scored]
        if any(lacks_work):
            for (_, own), lacks in zip(scored, lacks_work, strict=True):
                own[EQUAL_WORK] = float(lacks)
        return [self._trial(row, own) for row, own in zip(rows, constraints, strict=True)]

    def _scores(self, who: Who) -> list[Scores]:
        folders = [self._folder, *self._points]
        metrics = self._study.metrics
        tables = (own.trials if who == "trial" else own.baselines for own in folders)
        pooled = np.stack([score_matrix(table, "train_", metrics) for table in tables], axis=1)
        ranking = np.stack([ranking_scores(own, who, "train", metrics) for own in folders], axis=1)
        return [Scores(ours[0], ranked[0], ours[1:], ranked[1:]) for ours, ranked in zip(pooled, ranking, strict=True)]

    def _constraints(self, row: Row) -> dict[str, float] | None:
        """The share by which each bound is broken, as the sampler was told. None if the trial has no scores."""
        if row["state"] != "complete" or any(row.get(f"train_{metric}") is None for metric in self._metrics):
            return None
        shares = worst_violations(self._study, self._trials[row["trial"]], self._baselines)
        return dict(zip(self._bounds, shares, strict=True))

    def _trial(self, row: Row, constraints: dict[str, float] | None) -> FrozenTrial:
        params: dict[str, Any] = {}
        for axis in self._folder.space.axes:
            if axis.applies(params):
                params[axis.key] = _value_on(axis, row[f"param_{axis.key}"])
        notes = {key: row.get(key) for key in ("on_front", "picked", "recommended", "error")}
        notes["settings"] = json.loads(row["settings"])
        notes |= {key: row.get(key) for key in (f"held_out_{metric}" for metric in self._metrics)}
        places = [self._study.metric_index[metric] for metric in self._objectives]
        unscored = TrialState.PRUNED if row["state"] == "pruned" else TrialState.FAIL
        return optuna.trial.create_trial(
            state=unscored if constraints is None else TrialState.COMPLETE,
            values=None if constraints is None else self._trials[row["trial"]].ranking[places].tolist(),
            params=params,
            distributions={key: self._distributions[key] for key in params},
            user_attrs={key: value for key, value in notes.items() if value not in (None, math.inf, -math.inf)},
            constraints=constraints or None,
            system_attrs={"constraints": [*constraints.values()]} if constraints else None,  # for optuna-dashboard
        )


def _value_on(axis: Axis, stored: Any) -> Any:
    """A column holds choices of mixed types as text, and a grid's points are rounded."""
    if choices := axis.dimension.choices:
        return next(choice for choice in choices if stored in (choice, str(choice)))
    return min(max(stored, axis.range["low"]), axis.range["high"])
