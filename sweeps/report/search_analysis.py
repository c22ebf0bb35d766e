"""How the search went: its progress, and which parameters mattered."""

import warnings

import numpy as np

from sim_engine.native import Floats, Ints
from sweeps.report.entries import Results
from sweeps.search.front import front_of, hypervolume

_CHECKPOINTS = 60
_MOST_TRIALS = 3000
_LEAST_TRIALS = 20


def hypervolume_box(points: Floats, whole: bool = False) -> tuple[Floats, Floats]:
    """From the best value of each objective to a tenth beyond the worst on the front and at least the median.

    With `whole`, the box holds every point.
    """
    held = points if whole else points[front_of(points)]
    best, worst = points.min(axis=0), np.maximum(held.max(axis=0), np.median(points, axis=0))
    return best, worst + 0.1 * np.where(worst > best, worst - best, 1)


def hypervolume_trace(results: Results) -> tuple[Ints, Floats]:
    """The hypervolume of the feasible trials' training scores, after growing numbers of trials."""
    points, feasible = results.trial_points("train") * results.signs, results.feasible
    box = hypervolume_box(points[feasible])
    counts = np.unique(np.linspace(1, len(points), _CHECKPOINTS).astype(int))
    front, volumes = points[:0], []
    for before, count in zip([0, *counts], counts, strict=False):
        front = np.vstack([front, points[before:count][feasible[before:count]]])
        front = front[front_of(front)]
        volumes.append(hypervolume(front, *box))
    return counts, np.array(volumes)


def importances(results: Results) -> dict[str, dict[str, float]]:
    """Per objective, each parameter's share by Optuna's PED-ANOVA; nothing if there are too few trials for it."""
    import optuna

    axes, points = results.folder.space.axes, results.trial_points("train") * results.signs
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(axes) < 2 or len(rows) < _LEAST_TRIALS:
        return {}
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _MOST_TRIALS).astype(int))]
    table = results.folder.trials.take(rows)
    params: list[dict[str, float]] = [{} for _ in rows]
    distributions = {}
    for axis in axes:
        values, choices = table[f"param_{axis.key}"].to_pylist(), axis.dimension.choices
        if choices or axis.dimension.points:  # a grid's points need not lie on a step
            used = sorted({value for value in values if value is not None})
            distributions[axis.key] = optuna.distributions.CategoricalDistribution(used or [0])
        else:
            distributions[axis.key] = axis.distribution()
        for own, value in zip(params, values, strict=True):
            own.update({} if value is None else {axis.key: value})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    shares = {}
    for place, objective in enumerate(results.objectives):
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler())
        study.add_trials(
            optuna.trial.create_trial(params=own, distributions={key: distributions[key] for key in own}, value=value)
            for own, value in zip(params, points[rows, place].tolist(), strict=True)
        )
        with warnings.catch_warnings(action="ignore"):
            found = optuna.importance.get_param_importances(
                study, evaluator=optuna.importance.PedAnovaImportanceEvaluator()
            )
        varies = np.ptp(points[rows, place]) > 0
        shares[objective] = {axis.key: float(found.get(axis.key, 0.0)) * varies for axis in axes}
    return shares
