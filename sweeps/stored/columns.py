"""Columns of the tables of trials and baselines that are made both while a study runs and from its folder."""

import json
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa

from sim_engine.native import Floats
from sweeps.evaluation.candidates import has_other_conditions
from sweeps.evaluation.selection import recommend
from sweeps.study.schema import Period, Settings, Study


def metric_columns(
    rows: Sequence[Floats | None] | Floats, metrics: Collection[str], prefix: str = ""
) -> dict[str, pa.Array]:
    """One column per metric, null where there is no value."""
    nothing = np.full(len(metrics), np.nan)
    matrix = np.array([nothing if row is None else row for row in rows]).reshape(-1, len(metrics)).T.copy()
    return {prefix + name: pa.array(column, from_pandas=True) for name, column in zip(metrics, matrix, strict=True)}


def score_matrix(table: pa.Table, prefix: str, metrics: Iterable[str]) -> Floats:
    """A column for each metric. It is NaN where the table has no value, or lacks the metric."""
    names, nothing = set(table.column_names), np.full(len(table), np.nan)
    return np.column_stack([table[prefix + name].to_numpy() if prefix + name in names else nothing for name in metrics])


def marked(table: pa.Table, column: str) -> list[int]:
    """The rows in which a Boolean column is true."""
    return np.flatnonzero(table[column].to_numpy(zero_copy_only=False)).tolist()


def with_marks(table: pa.Table, column: str, rows: Sequence[int]) -> pa.Table:
    """The table with a Boolean column that is true in just these rows."""
    marks = pa.array(np.isin(np.arange(len(table)), rows))
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | {column: marks})


def reference_row(study: Study, baselines: Iterable[tuple[Settings, bool]]) -> int | None:
    """Given each baseline's settings and whether it has training scores, the first that others can be compared with."""
    fit = (has_scores and not has_other_conditions(study, settings) for settings, has_scores in baselines)
    return next((row for row, is_fit in enumerate(fit) if is_fit), None)


def ratio_columns(
    study: Study, period: Period, rankings: Sequence[Floats | None] | Floats, reference: Floats | None
) -> dict[str, pa.Array]:
    """The ratios of ranking scores to the reference's, for the metrics that the study is about."""
    named = (item.metric for some in (study.objectives, study.constraints) for item in some)
    names = list(dict.fromkeys([*named, *study.shown_metrics, *study.headline]))
    places = [study.metric_index[name] for name in names]
    divisors = np.full(len(names), np.nan) if reference is None else reference[places]
    divisors = np.where(divisors == 0, np.nan, divisors)
    with np.errstate(invalid="ignore"):
        ratios = [None if own is None else own[places] / divisors for own in rankings]
    return metric_columns(ratios, names, f"ratio_{period}_")


def with_recommended(study: Study, trials: pa.Table, baselines: pa.Table) -> pa.Table:
    """For a folder that stored no recommended trial. It is one of the picks, since only they have held-out jobs."""
    picks = marked(trials, "picked") if study.has_front else []
    if len(picks) > 1:
        names, signs = zip(*((objective.metric, objective.sign) for objective in study.objectives), strict=True)
        settings = map(json.loads, baselines["settings"].to_pylist())
        rivals = baselines.filter(pa.array([not has_other_conditions(study, own) for own in settings], pa.bool_()))
        ours, theirs = (score_matrix(table, "train_", names) * signs for table in (trials.take(picks), rivals))
        picks = [picks[recommend(study, ours, theirs, rivals["feasible"].to_pylist())]]
    return with_marks(trials, "recommended", picks)
