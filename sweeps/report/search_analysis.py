"""The sections on how the search went: whether it overfitted, its progress, and which parameters mattered."""

import textwrap
import warnings
from collections.abc import Iterator

import numpy as np

from sim_engine.native import Floats, Ints
from sweeps.report.entries import Results, scores
from sweeps.report.page import ReportSection
from sweeps.report.style import BLUE, COLOURS, GREY, add_legend, grouped_bars, metric_axis, panels
from sweeps.report.summary import draw_baselines
from sweeps.report.table import Row, Table, count_cell, decimal_cell
from sweeps.report.words import Named, capital, metric_heading
from sweeps.search.front import front_of, hypervolume

_CHECKPOINTS = 60
_MOST_TRIALS = 3000
_LEAST_TRIALS = 20


def search_sections(results: Results, difference: str) -> Iterator[ReportSection]:
    """`difference` says why training and held-out scores differ, other than by the search."""
    if not results.study.space:
        return
    if results.study.has_held_out and results.chosen:
        yield _generalization_section(results, difference)
    if results.feasible.any() and not (results.where and results.study.search.is_grid):
        yield _hypervolume_section(results)
    if shares := importances(results):
        yield _importance_section(results, shares)


def _generalization_section(results: Results, difference: str) -> ReportSection:
    figure, grid = panels(len(results.objectives))
    entries, count, names = [*results.chosen, *results.baselines], len(results.chosen), results.study.period_names
    for axes, metric in zip(grid, results.objectives, strict=True):
        points = np.hstack([scores(entries, period, [metric]) for period in results.folder.periods])
        metric_axis(axes, "x", results.study.metrics[metric], points, f"{names['train']} ")
        points /= metric_axis(axes, "y", results.study.metrics[metric], points, f"{names['held_out']} ")
        axes.scatter(points[:count, 0], points[:count, 1], s=12, color=BLUE, label="front", zorder=3)
        draw_baselines(axes, results.baselines, results.period, points[count:])
        ends = [np.nanmin(points), np.nanmax(points)]
        axes.plot(ends, ends, color=GREY, linestyle="--", label="equal")
    add_legend(figure)
    text = (
        f"{difference} If the front leads the baselines in training but not in the {results.phrase('held_out')}, "
        "the search has overfitted."
    )
    return ReportSection("generalization", "Training against held-out", [text], figure)


def _hypervolume_section(results: Results) -> ReportSection:
    counts, volumes = hypervolume_trace(results)
    figure, (axes,) = panels(1, height=1.8)
    axes.plot(counts, volumes, color=BLUE, marker="o" if len(counts) < 3 else "", drawstyle="steps-post")
    axes.set(xlabel="Trials", ylabel="Hypervolume", xlim=(0, None))
    text = (
        "The hypervolume is the share of a fixed box of training scores that the trials so far have beaten. If it "
        "is still rising at the end, more trials will help. Each study has its own box, so the values cannot be "
        "compared between studies."
    )
    rows = [[count_cell(int(count)), decimal_cell(volume)] for count, volume in zip(counts, volumes, strict=True)]
    table = Table(["trials", "hypervolume"], rows)
    return ReportSection("hypervolume", "Progress of the search", [text], figure, table, True)


def _importance_section(results: Results, shares: dict[str, dict[str, float]]) -> ReportSection:
    keys = [Named(key, capital(results.key_words(key))) for key in results.study.space]
    by_metric = {metric_heading(results.study.metrics[name]): list(own.values()) for name, own in shares.items()}
    figure, (axes,) = panels(1, height=0.5 + 0.1 * len(keys) * (len(shares) + 1))
    grouped_bars(axes, [textwrap.fill(key.shown, 24) for key in keys], dict(by_metric.items()), COLOURS)
    axes.set_xlabel("Share of importance")
    add_legend(figure, 3)
    text = "How strongly each parameter separates the best tenth of the trials from the rest, measured by PED-ANOVA."
    rows: list[Row] = [[key, *(decimal_cell(own[key], 2) for own in shares.values())] for key in keys]
    table = Table(["parameter", *by_metric], rows)
    return ReportSection("importance", "Parameter importance", [text], figure, table, True)


def hypervolume_box(points: Floats, whole: bool = False) -> tuple[Floats, Floats]:
    """From the best value of each objective to a tenth beyond the worst on the front and at least the median.

    With `whole`, the box holds every point.
    """
    held = points if whole else points[front_of(points)]
    best, worst = points.min(axis=0), np.maximum(held.max(axis=0), np.median(points, axis=0))
    return best, worst + 0.1 * np.where(worst > best, worst - best, 1)


def hypervolume_trace(results: Results) -> tuple[Ints, Floats]:
    """The hypervolume of the feasible trials' training scores, after growing numbers of trials."""
    points, feasible = results.trial_scores("train", results.objectives) * results.signs, results.feasible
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

    axes, points = results.folder.space.axes, results.trial_scores("train", results.objectives) * results.signs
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
            evaluator = optuna.importance.PedAnovaImportanceEvaluator()
            found = optuna.importance.get_param_importances(study, evaluator=evaluator)
        varies = np.ptp(points[rows, place]) > 0
        shares[objective] = {axis.key: float(found.get(axis.key, 0.0)) * varies for axis in axes}
    return shares
