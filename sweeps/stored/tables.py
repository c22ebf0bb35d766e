"""A finished study's Arrow tables. docs/guide/results.md describes the columns."""

import functools
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.native import Floats
from sweeps.evaluation.campaign import Candidate
from sweeps.evaluation.course import Course
from sweeps.search.space import Axis
from sweeps.study.plan import Plan

_CANDIDATES_PER_PIECE = 2000
_SIMULATION_KEYS = {
    "trial": pa.int64(),
    "baseline": pa.string(),
    "task_id": pa.string(),
    "workload": pa.string(),
    "period": pa.string(),
    "window": pa.int64(),
    "seed": pa.int64(),
    "copy": pa.int64(),
    "window_start": pa.float64(),
    "window_end": pa.float64(),
    "error": pa.string(),
}


def metric_columns(rows: Sequence[Floats | None], metrics: Collection[str], prefix: str = "") -> dict[str, pa.Array]:
    """One column per metric, null where there is no value."""
    nothing = np.full(len(metrics), np.nan)
    matrix = np.array([nothing if row is None else row for row in rows]).reshape(-1, len(metrics)).T.copy()
    return {
        prefix + name: pa.array(column, mask=np.isnan(column)) for name, column in zip(metrics, matrix, strict=True)
    }


def settings_json(settings: Mapping[str, Any]) -> str:
    """Settings that `policies.make` accepts, with infinities as text, which JSON lacks."""
    return json.dumps({key: str(value) if value in (math.inf, -math.inf) else value for key, value in settings.items()})


def _param_column(axis: Axis, candidates: Sequence[Candidate]) -> pa.Array:
    values = [candidate.params.get(axis.key) for candidate in candidates]
    kinds = set(map(type, axis.dimension.choices)) if axis.dimension.choices else {int if axis.whole else float}
    for allowed, kind in (({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())):
        if kinds <= allowed and all(abs(choice) <= 2**53 for choice in axis.dimension.choices or ()):
            return pa.array(values, kind)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _score_columns(plan: Plan, candidates: Sequence[Candidate]) -> dict[str, pa.Array]:
    return {
        "state": pa.array([candidate.state for candidate in candidates], pa.string()),
        "feasible": pa.array([candidate.feasible for candidate in candidates], pa.bool_()),
        "error": pa.array([candidate.error for candidate in candidates], pa.string()),
        "settings": pa.array([settings_json(candidate.settings) for candidate in candidates], pa.string()),
        **metric_columns([candidate.train for candidate in candidates], plan.study.metrics, "train_"),
        **metric_columns([candidate.held_out for candidate in candidates], plan.study.metrics, "held_out_"),
    }


def trial_table(plan: Plan, trials: Sequence[Candidate]) -> pa.Table:
    columns = {
        "trial": pa.array([trial.trial for trial in trials], pa.int64()),
        "on_front": pa.array([trial.on_front for trial in trials], pa.bool_()),
        "picked": pa.array([trial.picked for trial in trials], pa.bool_()),
        **{f"param_{axis.key}": _param_column(axis, trials) for axis in plan.space.axes},
    }
    return pa.table(columns | _score_columns(plan, trials))


def baseline_table(plan: Plan, baselines: Sequence[Candidate]) -> pa.Table:
    columns = {"baseline": pa.array([item.label for item in baselines], pa.string()), **_score_columns(plan, baselines)}
    if any(agents := [item.trained for item in baselines]):
        columns["agent"] = pa.array([agent.agent if agent else None for agent in agents], pa.string())
        columns["agent_seed"] = pa.array([agent.seed if agent else None for agent in agents], pa.int64())
    return pa.table(columns)


def simulation_tables(campaign: Course) -> Iterator[pa.Table]:
    """One row per candidate and simulation, baselines first, in pieces of bounded size."""
    plan, candidates = campaign.plan, [*campaign.baselines, *campaign.trials]
    where = functools.cache(plan.columns_of)
    names = ["trial", "baseline", "task_id", *where(0), "error"]
    for first in range(0, len(candidates), _CANDIDATES_PER_PIECE):
        keys, values = [], []
        for candidate in candidates[first : first + _CANDIDATES_PER_PIECE]:
            who = (candidate.trial, candidate.label if candidate.trial is None else None)
            for number, outcome in campaign.simulations_of(candidate):
                keys.append((*who, outcome.task_id, *where(number).values(), outcome.error))
                values.append(outcome.values)
        columns = zip(names, zip(*keys, strict=True), strict=True)
        arrays = {name: pa.array(column, _SIMULATION_KEYS[name]) for name, column in columns}
        yield pa.table(arrays | metric_columns(values, plan.study.metrics))
