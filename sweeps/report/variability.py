"""How much the network slows jobs, by how full the machine was while they ran."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from sweeps.report.page import ReportSection
from sweeps.report.style import add_legend, label_axis, look, panels
from sweeps.report.table import Row, Table, count_cell, decimal_cell
from sweeps.report.words import shown, tidied

_EDGES = (50, 70, 80, 90, 95)  # per cent; a band includes its upper edge
_BANDS = (f"to {_EDGES[0]}%", *(f"{low}-{high}%" for low, high in itertools.pairwise(_EDGES)), f"over {_EDGES[-1]}%")
_COLUMNS = ("size", "utilization", "neighbor_slowdown", "interference_slowdown")


class Band(NamedTuple):
    place: int
    jobs: int
    mean: float  # of the slowdown against running alone
    deviation: float
    p99: float
    most: float
    against_log: float  # the mean with the placement's own part


def bands_of(tables: Sequence[pa.Table]) -> list[Band]:
    """The bands of utilisation in which any job of several processors ran."""
    size, utilization, crowded, total = (np.concatenate([table[name] for table in tables]) for name in _COLUMNS)
    place = np.where((size > 1) & (utilization > 0), np.searchsorted(_EDGES, np.round(100 * utilization, 6)), -1)
    return [
        Band(at, len(own), own.mean(), own.std(), np.quantile(own, 0.99), own.max(), total[place == at].mean())
        for at in range(len(_BANDS))
        if len(own := crowded[place == at])
    ]


def variability_sections(runs: Mapping[str, Sequence[pa.Table]], seeds: Mapping[str, int]) -> Iterator[ReportSection]:
    """The section on slowdown, if any policy ran with the effect `interference`."""
    known = {label: bands_of(tables) for label, tables in runs.items() if "utilization" in tables[0].column_names}
    if not any(known.values()):
        return
    text = (
        "Held-out jobs of several processors, by the share of the machine in use while they ran. Slowdown is "
        "relative to running alone on the same nodes. The last column is relative to the logged run time, and so "
        "includes the effect of placement. Counts are for one replay; with several seeds, they are means."
    )
    rows: list[Row] = [
        [label, _BANDS[place], count_cell(round(jobs / seeds[label])), *map(decimal_cell, values)]
        for label, bands in known.items()
        for place, jobs, *values in bands
    ]
    header = ["policy", "utilisation", "jobs", "mean", "standard deviation", "p99", "max", "mean against the log"]
    table = Table(header, rows)
    yield ReportSection("variability", "Slowdown against utilisation", [text], _figure(known), table, True)


def _figure(by_policy: Mapping[str, list[Band]]) -> Figure:
    figure, grid = panels(2)
    for axes, field in zip(grid, ("mean", "p99"), strict=True):
        for number, label in enumerate(by_policy):
            places, values = np.transpose([(band.place, getattr(band, field)) for band in by_policy[label]])
            axes.plot(places, values, label=shown(label), **look(number))
        axes.set_xticks(range(len(_BANDS)), _BANDS)
        axes.set_xlabel("Utilisation while the job ran")
        label_axis(axes, "y", f"{tidied(field)} slowdown by neighbours")
    add_legend(figure)
    return figure
