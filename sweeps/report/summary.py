"""The front beside the baselines."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policies.registry import STAGES
from sim_engine.base.units import format_duration
from sim_engine.effects.settings import duration_keys
from sweeps.report.accounts import DIFFERENT_WORK
from sweeps.report.entries import Entry, Results
from sweeps.report.table import Cell, Table, format_number, metric_cell
from sweeps.study.schema import Period

RATIOS_EXPLAINED = (
    "The two ratios divide the makespan and the mean response time by lower bounds that no schedule can beat. Even the "
    "best schedule may lie well above its bound, so a ratio overstates what could still be gained."
)


def param_cell(entry: Entry, key: str) -> str | Cell:
    value: Any = entry.params.get(key, "")
    if isinstance(value, str | bool):
        return str(value)
    owner, _, name = key.rpartition(".")
    stage = STAGES.get(owner.rpartition(".")[2], {}).get(entry.settings.get(owner, ""))
    is_duration = stage and any(item.name == name and item.kind == "duration" for item in stage.parameters)
    is_duration = is_duration or name in duration_keys(owner)
    return Cell(value, format_duration(value) if is_duration else format_number(value))


def thinned_front(results: Results, most: int) -> list[Entry]:
    """The picks, and others spread evenly along the front."""
    chosen = results.chosen
    spread = np.linspace(0, len(chosen) - 1, max(0, min(len(chosen), most - len(results.picks)))).round()
    return [entry for at, entry in enumerate(chosen) if len(chosen) <= most or at in spread or entry in results.picks]


def front_table(results: Results, trials: list[Entry], periods: list[Period], ratios: bool = False) -> Table:
    """Trials, then baselines. The last period gets every shown metric, and an earlier one the objectives.

    The points of a whole grid are known by their parameters, so there those come first.
    """
    shown = results.with_ratios if ratios else results.metrics
    columns = [(p, name) for p in periods for name in (shown if p == periods[-1] else results.objectives)]
    keys = list(results.study.space)
    header = [f"{results.study.period_names[period]} {name}" if len(periods) > 1 else name for period, name in columns]
    is_grid, rows = trials is results.grid, list[list[str | Cell]]()
    for entry in (*trials, *results.baselines):
        scores = [metric_cell(name, entry.score(period, name)) for period, name in columns]
        params = [param_cell(entry, key) for key in keys]
        rows.append([entry.label, *([*params, _standing(results, entry), *scores] if is_grid else [*scores, *params])])
    keys = ["preset" if key == "policy" else key for key in keys]  # the first column has that name
    return Table(["policy", *([*keys, "standing", *header] if is_grid else [*header, *keys])], rows)


def _standing(results: Results, trial: Entry) -> str:
    """How the trial fared in training."""
    if trial.is_baseline:
        return "baseline"
    if trial.row["state"] != "complete":
        return trial.row["state"]
    if not trial.row["feasible"]:
        return "runs less work" if results.ran_less[trial.row["trial"]] else "breaks a constraint"
    return "on the front" if trial.row["on_front"] else ""


def _count(results: Results, baseline: Entry, wins: NDArray[np.bool_]) -> str:
    """Without a held-out period there are no intervals, and so no test of them."""
    doubts = [results.doubt(entry, baseline) for entry in results.front]
    unsure = np.array([own == DIFFERENT_WORK or bool(own and results.study.has_held_out) for own in doubts], bool)
    if unsure.all():
        return "no verdict"
    return f"{wins[~unsure].sum()}" + (f" (no verdict on {unsure.sum()})" if unsure.any() else "")


def verdict(results: Results) -> str:
    """One sentence on how the front fares against the baselines in the reported period, if there are both."""
    ours, theirs = (results.points(some, results.period) * results.signs for some in (results.front, results.baselines))
    wins = (ours[:, None] <= theirs).all(axis=2) & (ours[:, None] < theirs).any(axis=2)
    counts = [
        f"{baseline.label}: {_count(results, baseline, won)}"
        for baseline, won, point in zip(results.baselines, wins.T, theirs, strict=True)
        if not math.isnan(point.sum())
    ]
    if not len(ours) or not counts:
        return ""
    return (
        f"The front has {len(ours)} {'trial' if len(ours) == 1 else 'trials'}. For each baseline, this is how many "
        f"of them beat it on every objective in the {results.phrase(results.period)}: {', '.join(counts)}."
    )
