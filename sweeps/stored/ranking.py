"""The scores by which a finished study ranked its trials, and what it chose by them."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.native import Floats
from sweeps.evaluation.scores import Pooling, Series
from sweeps.evaluation.selection import Selection, select
from sweeps.stored.columns import marked, score_matrix
from sweeps.stored.folder import SIMULATIONS, StudyFolder
from sweeps.study.schema import Period

Who = Literal["trial", "baseline"]

_FIRST_WITH_RANKING = 8  # earlier formats ranked by the pooled scores
_RANKINGS: WeakKeyDictionary[StudyFolder, dict[tuple[Who, Period], Floats]] = WeakKeyDictionary()


def pooled_again(folder: StudyFolder, table: pa.Table, who: Who, period: Period) -> tuple[Floats, Floats]:
    """The pooled and the ranking scores of each row of a table of trials or baselines, from the folder's simulations.

    A row that has no scores in that period gets none.
    """
    metrics, rows = folder.study.metrics, folder.read(SIMULATIONS)
    rows = rows.filter((pc.field("period") == period) & pc.field(who).is_valid())
    values = score_matrix(rows, "", metrics)
    replicas = rows["replica"].to_pylist() if "replica" in rows.column_names else [0] * len(rows)
    series = list(map(Series, rows["workload"].to_pylist(), replicas, rows["seed"].to_pylist()))
    places: dict[Any, list[int]] = {}
    for place, owner in enumerate(rows[who].to_pylist()):
        places.setdefault(owner, []).append(place)
    pooling = functools.cache(lambda own: Pooling(own, metrics))
    scores = np.full((2, len(table), len(metrics)), np.nan)
    for row in np.flatnonzero(table[f"{period}_jobs"].is_valid().to_numpy()).tolist():
        own = places[table[who][row].as_py()]
        scores[:, row] = pooling(tuple(series[at] for at in own)).with_ranking(values[own])
    return scores[0], scores[1 if ranks_by_ratios(folder.manifest) else 0]


def ranks_by_ratios(manifest: Mapping[str, Any]) -> bool:
    """Whether the ranking scores may differ from those in the tables."""
    return len(manifest["workloads"]) > 1 and manifest["format_version"] >= _FIRST_WITH_RANKING


def ranking_scores(folder: StudyFolder, who: Who, period: Period, metrics: Iterable[str]) -> Floats:
    """The scores by which policies are compared: geometric means over the workloads. A missing score is NaN.

    Args:
        folder: A finished study, or one point of its axes.
        who: Whether the rows are those of the table of trials or of baselines.
        period: The period.
        metrics: The columns.
    """
    table = folder.trials if who == "trial" else folder.baselines
    if not ranks_by_ratios(folder.manifest):
        return score_matrix(table, f"{period}_", metrics)
    if (who, period) not in (known := _RANKINGS.setdefault(folder, {})):
        known[who, period] = pooled_again(folder, table, who, period)[1]
    return known[who, period][:, [folder.study.metric_index[name] for name in metrics]]


def selection_of(folder: StudyFolder) -> Selection:
    """The front and the picks, by the numbers of the trials.

    Args:
        folder: A finished study without axes, or one point of the axes.
    """
    objectives = folder.study.objectives
    scores = ranking_scores(folder, "trial", "train", (objective.metric for objective in objectives))
    selection = select(scores * [objective.sign for objective in objectives], marked(folder.trials, "on_front"))
    return selection._replace(recommended=folder.recommended)
