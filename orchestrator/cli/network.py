"""`schedlab network`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from orchestrator.cli.options import Changes, Force, JobsOut, Json, changed_keys
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import TABLE_FORMATS, write_table
from orchestrator.output.terminal import print_json, print_table, warn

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
    from sim_engine import InputError
    from sim_engine.base.errors import excerpt
    from sim_engine.interconnect.settings import read_network
    from sim_engine.models.flits.results import LEARNING_METRICS, NETWORK_METRICS, UNSETTLED
    from sweeps.report.table import Table, number_cell

    for path in (jobs_out, links_out, timeline_out):
        check_output_path(path, TABLE_FORMATS, force)
    keys = {key.lower(): value for key, value in changed_keys(changes).items()}
    for key, value in {"topology": topology, "routing": routing, "traffic": traffic, "load": load}.items():
        if value is not None and key in keys:
            raise InputError(f"{key} is given by --{key} and by --set. Keep one.")
        keys.setdefault(key, value)
    seed = keys.pop("seed", 0)
    if not isinstance(seed, int) or isinstance(seed, bool) or seed < 0:
        raise InputError(f"seed: the value is {excerpt(seed)}, but it should be a whole number, 0 or more.")
    if jobs:
        from orchestrator.cli.network_jobs import run_jobs

        if timeline_out:
            raise InputError("--timeline-out works only with synthetic traffic. Remove either it or --job.")
        run_jobs(keys, jobs, placement, seed, jobs_out, links_out, as_json)
        return
    if placement or jobs_out:
        raise InputError(f"--{'placement' if placement else 'jobs-out'} needs jobs. Add --job, or remove it.")
    settings = read_network(keys)
    if settings.unused:
        run = f"{settings.routing} on a {settings.shape.kind} under {settings.traffic} traffic"
        raise InputError(f"{settings.unused[0]} has no effect on {run}. Remove it.")

    from sim_engine import run_network

    result = run_network(settings, seed)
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
