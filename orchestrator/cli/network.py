"""`schedlab network`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sim_engine
from orchestrator.cli.options import Changes, Force, JobsOut, Json, changed_keys
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import TABLE_FORMATS, write_table
from orchestrator.output.terminal import print_json, print_table, running_users_code, warn
from sim_engine.base.errors import InputError, excerpt

_TOPOLOGY = "dragonfly, dragonfly2d, theta, dragonfly+, fattree, torus or mesh. Default: dragonfly:p=4,a=8,h=4."
_ROUTING = "min (the default), valg, valn, ugalg, ugaln, par, fpar, q-adaptive, d-mod-k or dimension-order."
_TRAFFIC = "uniform (the default), adversarial, shift, stencil, many-to-many or random-neighbors."
_JOB = "Run a job instead of synthetic traffic, such as stencil:ranks=64,size=4K or mine.py; may be repeated."
_PLACEMENT = "How jobs get their nodes: contiguous (the default), random-node, random-router, random-group or hybrid."


def network(
    topology: Annotated[str | None, Option(metavar="KIND[:SIZES]", help=_TOPOLOGY)] = None,
    routing: Annotated[str | None, Option(metavar="NAME", help=_ROUTING)] = None,
    traffic: Annotated[str | None, Option(metavar="NAME", help=_TRAFFIC)] = None,
    load: Annotated[float | None, Option(metavar="X", help="Flits that a node sends per cycle. Default: 0.1.")] = None,
    jobs: Annotated[list[str] | None, Option("--job", metavar="SKELETON[:KEY=VALUE,...]", help=_JOB)] = None,
    placement: Annotated[str | None, Option(metavar="NAME", help=_PLACEMENT)] = None,
    changes: Changes = None,
    jobs_out: JobsOut = None,
    links_out: Annotated[Path | None, Option(metavar="FILE", help="Write link usage, as .csv or .parquet.")] = None,
    timeline_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write latency and throughput over time, as .csv or .parquet.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Simulate an interconnect flit by flit.

    What latency and throughput does this topology and routing give? With --job, how much do jobs slow each other
    down? A flit is the part of a packet that crosses a link in one cycle. `schedlab list` describes the topologies,
    routings, traffic patterns and skeletons.

    Besides the keys below, --set takes seed. For its keys with --job, see `mix` in the manual's page reference/keys.md.

    Example: `schedlab network --routing ugalg --load 0.3`
    """
    from sim_engine.interconnect.settings import read_network
    from sim_engine.models.flits.results import LEARNING_METRICS, NETWORK_METRICS, UNSETTLED
    from sweeps.report.table import Table, number_cell

    for path in (jobs_out, links_out, timeline_out):
        check_output_path(path, TABLE_FORMATS, force)
    keys = {key.lower(): value for key, value in changed_keys(changes).items()}
    _add_options(keys, topology=topology, routing=routing, traffic=traffic, load=load)
    seed = keys.pop("seed", 0)
    if not isinstance(seed, int) or isinstance(seed, bool) or seed < 0:
        raise InputError(f"seed: the value is {excerpt(seed)}, but it should be a whole number, 0 or more.")
    if jobs:
        if timeline_out:
            raise InputError("--timeline-out works only with synthetic traffic. Remove either it or --job.")
        _add_options(keys, jobs=jobs, placement=placement)
        _run_jobs(keys, seed, jobs_out, links_out, as_json)
        return
    if placement or jobs_out:
        raise InputError(f"--{'placement' if placement else 'jobs-out'} needs jobs. Add --job, or remove it.")
    settings = read_network(keys)
    if settings.unused:
        run = f"{settings.routing} on a {settings.shape.kind} under {settings.traffic} traffic"
        raise InputError(f"{settings.unused[0]} has no effect on {run}. Remove it.")

    result = sim_engine.run_network(settings, seed)
    metrics, warnings = result.metrics, []
    if not metrics["packets"]:
        warnings.append("No packet arrived in the measured cycles. Raise cycles, or the load.")
    elif metrics["saturated"]:
        growth = " Latency grows with the length of the run." if settings.patience is None else ""
        warnings.append(f"The network is saturated, so the metrics favour the nodes whose packets got through.{growth}")
    if metrics["unsettled"]:
        warnings.append(f"{UNSETTLED}.")
    warn(warnings)
    write_table(result.links, links_out)
    write_table(result.timeline, timeline_out)
    if as_json:
        about = {"settings": settings.model_dump(), "seed": seed, "nodes": result.nodes, "warnings": warnings}
        print_json(about | metrics)
        return
    print(f"{settings.topology}, {result.nodes:,} nodes, {settings.routing} routing, {settings.traffic} traffic\n")
    shown = {name: value for name, value in metrics.items() if settings.learns or name not in LEARNING_METRICS}
    rows: Any = [[name, number_cell(value), NETWORK_METRICS[name].unit] for name, value in shown.items()]
    print_table(Table(["metric", "value", "unit"], rows))


def _add_options(keys: dict[str, Any], **options: Any) -> None:
    for key, value in options.items():
        if value is not None and key in keys:
            raise InputError(f"{key} is given by its own option and by --set. Keep one.")
        keys.setdefault(key, value)


def _run_jobs(keys: dict[str, Any], seed: int, jobs_out: Path | None, links_out: Path | None, as_json: bool) -> None:
    from sim_engine.models.applications.results import scale_notes
    from sim_engine.models.applications.settings import read_mix
    from sim_engine.models.flits.results import UNSETTLED

    with running_users_code():
        mix = read_mix({key: value for key, value in keys.items() if value is not None})
        if key := next(iter(mix.unread), None):
            raise InputError(f"{key}: {mix.unread[key]} Remove it.")
        result = sim_engine.run_mix(mix, seed)
    rows = result.jobs.to_pylist()
    warnings = scale_notes(rows)
    if result.metrics["unsettled"]:
        warnings.append(f"{UNSETTLED}.")
    warn(warnings)
    write_table(result.jobs, jobs_out)
    write_table(result.links, links_out)
    if as_json:
        about = {"settings": mix.model_dump(), "seed": seed, "nodes": mix.shape.nodes, "warnings": warnings}
        print_json(about | result.metrics | {"jobs": rows})
        return
    rate = mix.flit_bytes / mix.cycle_ns
    print(f"{mix.topology}, {mix.shape.nodes:,} nodes, {mix.routing} routing, {rate:.3g} GB/s per node\n")
    _print_jobs(rows, mix.alone)
    if mix.learns:
        print(f"\nThe routers first learned from these jobs for up to {result.metrics['learning_cycles']:,.0f} cycles.")


def _print_jobs(rows: list[dict[str, Any]], alone: bool) -> None:
    """Print each job's times with the other jobs and, if it also ran `alone`, its times alone and its slowdowns."""
    from sim_engine.models.applications.results import SLOWDOWNS
    from sweeps.report.table import Cell, Table, count_cell, format_number

    lines: list[list[str | Cell]] = []
    for row in rows:
        about = [row["job"], count_cell(row["ranks"]), row["placement"]]
        for name in (*SLOWDOWNS.values(), "io_time") if row["io_time"] else SLOWDOWNS.values():
            own = row[f"{name}_alone"]
            values = [1e6 * row[name], 1e6 * own, row[name] / own if own else float("nan")][: 3 if alone else 1]
            texts = [*map(format_number, values[:2]), *(f"{value:.3f}".replace("nan", "-") for value in values[2:])]
            lines.append([*about, name, *map(Cell, values, texts)])
            about = [""] * len(about)
    header = ["job", "ranks", "placement", "time", "in company (us)"]
    print_table(Table([*header, "alone (us)", "slowdown"] if alone else header, lines))
