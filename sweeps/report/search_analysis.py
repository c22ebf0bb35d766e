"""The sections on how the search went: whether it overfitted, its progress, and which parameters mattered."""

import textwrap
import warnings
from collections.abc import Iterator

import numpy as np

from sim_engine.native import Floats, Ints
from sweeps.report.entries import Results
from sweeps.report.page import ReportSection
from sweeps.report.scoring_words import searched
from sweeps.report.style import BLUE, COLOURS, GREY, add_legend, grouped_bars, metric_axis, panels, pick_looks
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
    """Scores on replicas are of shorter, typical periods, so only ratios to a baseline compare with held-out ones."""
    figure, grid = panels(len(results.objectives))
    entries, count, names = [*results.chosen, *results.baselines], len(results.chosen), results.study.period_names
    both = np.stack([results.ranked(entries, period, results.objectives) for period in results.folder.periods], axis=2)
    reference = results.reference if searched(results) or results.pools_ratios else None
    divisors = both[count + results.baselines.index(reference)] if reference else np.zeros(1)
    if is_ratio := bool((divisors > 0).all()):
        both /= divisors
    for axes, metric, own in zip(grid, results.objectives, both.transpose(1, 0, 2), strict=True):
        for side, period in zip("xy", results.folder.periods, strict=True):
            values = np.append(own, [0.5, 2]) if is_ratio else own
            unit = metric_axis(axes, side, results.study.metrics[metric], values, f"{names[period]} ", is_ratio)
        points = own / unit
        axes.scatter(points[:count, 0], points[:count, 1], s=12, color=BLUE, label="front", zorder=3)
        if results.recommended in results.chosen and results.front:
            (colour, marker), (x, y) = next(pick_looks()), points[results.chosen.index(results.recommended)]
            axes.scatter(x, y, 60, marker=marker, facecolor="none", edgecolor=colour, label="recommended", zorder=5)
        draw_baselines(axes, results.baselines, results.period, points[count:])
        known = [*points[np.isfinite(points)], *([0.5, 2] if is_ratio else [])]
        ends = [min(known, default=0), max(known, default=0)]
        axes.plot(ends, ends, color=GREY, linestyle="--", label="equal")
    add_legend(figure)
    text = (
        f"{difference} If the front leads the baselines in training but not in the {results.phrase('held_out')}, "
        "the search has overfitted."
    )
    if is_ratio and reference:
        text = (
            f"Each score is divided by that of {reference.label} in the same period. If the front lies on the worse "
            "side of the dashed line and the baselines do not, the search has overfitted. One real history is noisy, "
            "so some scatter is normal."
        )
    if searched(results):
        text += " Training scores are those on replicas, and held-out scores those on the real history."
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
    text += " A pruned trial counts as worse than all others." if results.counts["pruned"] else ""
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
    points, feasible = results.ranked_trials("train", results.objectives) * results.signs, results.feasible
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

    axes, points = results.folder.space.axes, results.ranked_trials("train", results.objectives) * results.signs
    is_scored = np.isfinite(points).all(axis=1)
    is_pruned = ~is_scored & (results.folder.trials["state"].to_numpy() == "pruned")
    rows = np.flatnonzero(is_scored | is_pruned)
    if len(axes) < 2 or len(rows) < _LEAST_TRIALS or not is_scored.any():
        return {}
    # Left out, the pruned trials would hide the very parameters that got them pruned.
    points[is_pruned] = points[is_scored].max(axis=0) + np.ptp(points[is_scored], axis=0)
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
