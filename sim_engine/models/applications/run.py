"""A mix of jobs on the flit-level network: all together, and each alone on the same nodes."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.documents import BadKeyError
from sim_engine.interconnect.topologies import build_topology
from sim_engine.models.applications.execution import Prepared, Ranks, advance, build_ranks
from sim_engine.models.applications.expansion import prepare
from sim_engine.models.applications.results import SLOWDOWNS, TIMES, MixResult
from sim_engine.models.applications.settings import Mix, read_mix
from sim_engine.models.flits.initial_state import build_fabric
from sim_engine.models.flits.router_training import MIX_THROUGHPUT, Period, RouterTraining, learn
from sim_engine.models.flits.run import WORK, link_table
from sim_engine.models.flits.state import Fabric, RoutingTables
from sim_engine.native import Floats

Columns = dict[str, Floats]  # by rank


def _run_once(mix: Mix, jobs: Sequence[Prepared], seed: int, routes: RoutingTables | None) -> tuple[Fabric, Ranks]:
    fabric, ranks = build_fabric(mix, seed, routes), build_ranks(jobs, mix.servers, mix.flit_bytes)
    while advance(fabric, ranks, WORK):
        if ranks.flits_posted > mix.max_flits:
            problem = f"the background has sent {mix.max_flits:.3g} flits, and the other jobs have not ended."
            raise BadKeyError(("max_flits",), f"{problem} Raise it, or lower their scale or rounds.")
    assert not ranks.unfinished, "the network is stuck"
    return fabric, ranks


def _trained(mix: Mix, jobs: Sequence[Prepared], seed: int) -> tuple[RoutingTables, RouterTraining]:
    """Run the jobs again and again, on routers that keep their tables."""
    routes = build_fabric(mix, seed).routes

    def run_period(cycles: int) -> Period:
        total = Period(0, 0, 0, 0)
        while total.cycles < cycles:
            fabric, ranks = _run_once(mix, jobs, seed, routes)
            if not ranks.busy_cycles:
                break
            total = Period(*np.add(total, Period.of(ranks.busy_cycles, fabric.counters)))
        return total

    return routes, learn(mix, run_period, MIX_THROUGHPUT)


def _run(mix: Mix, jobs: Sequence[Prepared], seed: int) -> tuple[Fabric, list[Columns], RouterTraining]:
    routes, learning = _trained(mix, jobs, seed) if mix.learns else (None, RouterTraining())
    fabric, ranks = _run_once(mix, jobs, seed, routes)
    second, counts = mix.cycle_ns / 1e9, [len(job.node_of) for job in jobs]
    columns = {
        "runtime": (ranks.finished - np.repeat([job.start for job in jobs], counts)) * second,
        "comm_time": ranks.waited[::2] * second,
        "io_time": ranks.waited[1::2] * second,
        "latency": ranks.latency * second,
        "max_latency": ranks.max_latency * second,
        "delivered": ranks.delivered,
    }
    edges = np.cumsum([0, *counts])
    by_job = [{name: column[first:stop] for name, column in columns.items()} for first, stop in pairwise(edges)]
    return fabric, by_job, learning


def _times(ranks: Columns) -> dict[str, float]:
    delivered = ranks["delivered"].sum()
    return {
        "runtime": ranks["runtime"].max(),
        "comm_time": ranks["comm_time"].mean(),
        "max_comm_time": ranks["comm_time"].max(),
        "io_time": ranks["io_time"].mean(),
        "message_latency": ranks["latency"].sum() / delivered if delivered else math.nan,
        "max_message_latency": ranks["max_latency"].max() if delivered else math.nan,
    }


def _row(job: Prepared, together: Columns, alone: Columns | None) -> dict[str, Any]:
    times, own = _times(together), _times(alone) if alone else dict.fromkeys(TIMES, math.nan)
    return {
        "job": job.name,
        "ranks": len(job.node_of),
        "nodes": len(np.unique(job.node_of)),
        "placement": job.placement,
        "background": job.background,
        "scale": job.scale,
        "messages": job.rounds * len(job.program.size),
        "bytes": job.rounds * int(job.program.size.sum()),
        **{name + end: float(some[name]) for name in TIMES for end, some in (("", times), ("_alone", own))},
        **{name: float(times[of] / own[of]) if own[of] else math.nan for name, of in SLOWDOWNS.items()},
    }


def _rank_table(job: Prepared, together: Columns, alone: Columns | None) -> pa.Table:
    count = len(job.node_of)
    columns = {"job": [job.name] * count, "rank": np.arange(count), "node": job.node_of}
    for name in ("runtime", "comm_time", "io_time"):
        columns |= {name: together[name], f"{name}_alone": alone[name] if alone else np.full(count, math.nan)}
    return pa.table(columns)


def run_mix(mix: Mix | Mapping[str, Any], seed: int = 0) -> MixResult:
    """Run jobs together on a flit-level network, and then each alone on the same nodes, to measure their slowdown.

    Args:
        mix: The keys of the network and its `jobs`, as a study gives them under `mix`.
        seed: The seed of the placements, the routing and the jobs' random choices.

    Returns:
        A result with `metrics`, and the Arrow tables `jobs`, `ranks` and `links`.

    Example:
        >>> import schedlab
        >>> schedlab.run_mix({"topology": "mesh:k=2,n=1", "jobs": ["ping-pong"]}).metrics["mean_job_slowdown"]
        1.0
    """
    mix = read_mix(mix)
    jobs = prepare(mix, seed)
    fabric, together, learning = _run(mix, jobs, seed)
    end, links = fabric.now, link_table(fabric, build_topology(mix.topology), max(fabric.now, 1))
    del fabric
    alone: Sequence[Columns | None] = together if mix.alone else [None] * len(jobs)
    if mix.alone and len(jobs) > 1:
        runs = [_run(mix, [job], seed)[1:] for job in jobs]
        alone = [own for (own,), _ in runs]
        learning = RouterTraining(*map(max, learning, *(own for _, own in runs)))  # the worst of all runs
    rows = list(map(_row, jobs, together, alone))
    pooled = [row for row in rows if not row["background"]] or rows

    def over_jobs(pool: Callable[[list[float]], Any], name: str) -> float:
        values = [row[name] for row in pooled if not math.isnan(row[name])]
        return float(pool(values)) if values else math.nan

    metrics = {
        "mix_time": end * mix.cycle_ns / 1e3,
        "mean_job_slowdown": over_jobs(np.mean, "slowdown"),
        "max_job_slowdown": over_jobs(max, "slowdown"),
        "mean_comm_time": 1e6 * over_jobs(np.mean, "comm_time"),
        "mean_comm_slowdown": over_jobs(np.mean, "comm_slowdown"),
        "max_comm_slowdown": over_jobs(max, "comm_slowdown"),
        "max_latency_slowdown": over_jobs(max, "latency_slowdown"),
        **learning._asdict(),
    }
    ranks = pa.concat_tables(map(_rank_table, jobs, together, alone))
    return MixResult(mix, seed, metrics, pa.Table.from_pylist(rows), ranks, links)
