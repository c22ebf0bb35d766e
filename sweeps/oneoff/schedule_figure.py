"""One replay over time: utilisation, queue length, power and a Gantt chart. Draw it inside `house_style`."""

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sim_engine import Result
from sim_engine.metrics.occupancy import mean_level
from sim_engine.native import Floats
from sim_engine.replay.processors import lay_out
from sweeps.report.style import BLUE, ORANGE, RED, time_unit

GANTT_JOBS = 50_000  # beyond this, jobs are thinner than a pixel anyway
_BINS = 600


def _draw_power(axes: Axes, power: pa.Table, edges: Floats, clock: Floats) -> None:
    start, end, watts, cap = (power[name].to_numpy() for name in ("start", "end", "watts", "cap"))
    axes.stairs(mean_level(start, end, watts, edges) / 1e3, clock, fill=True, color=ORANGE)
    if not np.isnan(cap).all():
        changes = np.r_[True, cap[1:] != cap[:-1]]
        times = np.interp(np.r_[start[changes], end[-1]], edges, clock)
        axes.stairs(cap[changes] / 1e3, times, baseline=None, color="black", linewidth=0.8)
    axes.set(ylabel="kW" if np.isnan(cap).all() else "kW, and cap", ylim=(0, None))


def schedule_figure(result: Result, title: str) -> Figure:
    machine_size = result.workload.machine_size
    submit, job_end = (result.jobs[name].to_numpy() for name in ("submit", "end"))
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    measured = result.workload.measured
    first = max(submit[measured][0], result.workload.resumed_at)
    edges = np.linspace(first, job_end[measured].max(), _BINS + 1)
    unit, unit_name = time_unit((edges[-1] - edges[0]) / 2)
    clock = (edges - first) / unit

    figure = Figure(figsize=(11, 7), layout="constrained")
    heights = (1, 1, 3) if result.power is None else (1, 1, 1, 3)
    top, middle, *more, bottom = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    if result.power is not None:
        _draw_power(more[0], result.power, edges, clock)
    top.stairs(mean_level(start, end, size / machine_size, edges), clock, fill=True, color=BLUE)
    top.set(ylabel="utilisation", ylim=(0, 1), title=title)
    queued = result.jobs["eligible"].to_numpy() if "eligible" in result.jobs.column_names else submit
    present = mean_level(queued, job_end, np.ones(len(submit)), edges)
    running = mean_level(start, end, np.ones(len(size)), edges)
    middle.stairs(present - running, clock, fill=True, color=RED)
    middle.set(ylabel="jobs waiting", ylim=(0, None))

    drawn = np.sort(np.argsort(start, kind="stable")[:GANTT_JOBS])
    job, low, high = np.array(list(lay_out(start[drawn], end[drawn], size[drawn], machine_size))).T
    left, right = ((times[drawn][job] - edges[0]) / unit for times in (start, end))
    corners = np.stack([[left, low], [right, low], [right, high], [left, high]]).transpose(2, 0, 1)
    colours = result.attempt_rows[drawn][job] * 7 % 20  # so that consecutive jobs look different
    boxes = PolyCollection(list(corners), array=colours, cmap="tab20", linewidths=0, rasterized=len(job) > 5000)
    bottom.add_collection(boxes)
    cut = f"; the chart shows the first {GANTT_JOBS:,} jobs" if len(start) > GANTT_JOBS else ""
    origin = "the first submit" if first == submit[measured][0] else "the recorded state, without the jobs running then"
    bottom.set(xlabel=f"{unit_name} from {origin}{cut}", xlim=(0, clock[-1]))
    bottom.set(ylabel="processors", ylim=(0, machine_size))
    bottom.grid(False)
    return figure
