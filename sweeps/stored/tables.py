"""A finished study's Arrow tables. docs/reference/study-folder.md describes the columns."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from policies.stage_settings import assumptions
from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.course import Course
from sweeps.evaluation.tasks import Outcome
from sweeps.search.space import Axis
from sweeps.stored.columns import metric_columns, ratio_columns, reference_row
from sweeps.study.plan import Plan
from sweeps.study.schema import Period

_ROWS_PER_PIECE = 20_000
_SCORED: tuple[Period, ...] = ("train", "held_out")
_SCENARIO_COLUMNS = {
    "workload": pa.string(),
    "period": pa.string(),
    "replica": pa.int64(),
    "window": pa.int64(),
    "seed": pa.int64(),
    "copy": pa.int64(),
    "window_start": pa.float64(),
    "window_end": pa.float64(),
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


def _score_columns(plan: Plan, candidates: Sequence[Candidate], baselines: Sequence[Candidate]) -> dict[str, pa.Array]:
    study = plan.study
    columns = {
        "state": pa.array([candidate.state for candidate in candidates], pa.string()),
        "feasible": pa.array([candidate.feasible for candidate in candidates], pa.bool_()),
        "error": pa.array([candidate.error for candidate in candidates], pa.string()),
        "settings": pa.array([settings_json(candidate.settings) for candidate in candidates], pa.string()),
        "assumes": pa.array(["; ".join(assumptions(item.settings)) or None for item in candidates], pa.string()),
        **metric_columns([candidate.train for candidate in candidates], study.metrics, "train_"),
        **metric_columns([candidate.held_out for candidate in candidates], study.metrics, "held_out_"),
    }
    row = reference_row(study, ((baseline.settings, bool(baseline.scores)) for baseline in baselines))
    reference = {} if row is None else baselines[row].scores
    for period in _SCORED if study.has_front else ():
        rankings = [own[period].ranking if period in own else None for own in (it.scores for it in candidates)]
        columns |= ratio_columns(study, period, rankings, reference[period].ranking if period in reference else None)
    return columns


def trial_table(course: Course) -> pa.Table:
    plan, trials = course.plan, course.trials
    columns = {
        "trial": pa.array([trial.trial for trial in trials], pa.int64()),
        "on_front": pa.array([trial.on_front for trial in trials], pa.bool_()),
        "picked": pa.array([trial.picked for trial in trials], pa.bool_()),
        "recommended": pa.array([trial.recommended for trial in trials], pa.bool_()),
        **{f"param_{axis.key}": _param_column(axis, trials) for axis in plan.space.axes},
    }
    return pa.table(columns | _score_columns(plan, trials, course.baselines))


def baseline_table(course: Course) -> pa.Table:
    baselines = course.baselines
    columns = {"baseline": pa.array([item.label for item in baselines], pa.string())}
    columns |= _score_columns(course.plan, baselines, baselines)
    if any(agents := [item.trained for item in baselines]):
        columns["agent"] = pa.array([agent.agent if agent else None for agent in agents], pa.string())
        columns["agent_seed"] = pa.array([agent.seed if agent else None for agent in agents], pa.int64())
    return pa.table(columns)


def simulation_tables(course: Course) -> Iterator[pa.Table]:
    """One row per candidate and simulation, baselines first, in pieces of bounded size."""
    plan = course.plan
    schema = pa.schema((name, _SCENARIO_COLUMNS[name]) for name in plan.columns_of(0))

    def piece(rows: Sequence[tuple[Candidate, int, Outcome]]) -> pa.Table:
        owners, numbers, outcomes = zip(*rows, strict=True)
        distinct, places = np.unique(numbers, return_inverse=True)  # a course may have more than `plan.scenarios`
        where = pa.Table.from_pylist(list(map(plan.columns_of, distinct.tolist())), schema).take(places)
        columns = {
            "trial": pa.array([owner.trial for owner in owners], pa.int64()),
            "baseline": pa.array([owner.label if owner.trial is None else None for owner in owners], pa.string()),
            "task_id": pa.array([outcome.task_id for outcome in outcomes], pa.string()),
            **dict(zip(where.column_names, where.columns, strict=True)),
            "error": pa.array([outcome.error for outcome in outcomes], pa.string()),
        }
        return pa.table(columns | metric_columns([outcome.values for outcome in outcomes], plan.study.metrics))

    every = ((owner, *run) for owner in (*course.baselines, *course.trials) for run in course.simulations_of(owner))
    while rows := list(itertools.islice(every, _ROWS_PER_PIECE)):
        yield piece(rows)
