"""`schedlab network`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from orchestrator.cli.options import Changes, Force, Json
from orchestrator.cli.targets import claim


def network(
    topology: Annotated[
        str | None,
        Option(
            metavar="KIND[:SIZES]",
            help="dragonfly, dragonfly2d, theta, dragonfly+, fattree, torus or mesh. Default: dragonfly:p=4,a=8,h=4.",
        ),
    ] = None,
    routing: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="min (the default), valg, valn, ugalg, ugaln, par, fpar, q-adaptive, d-mod-k or dimension-order.",
        ),
    ] = None,
    traffic: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="uniform (the default), adversarial, shift, stencil, many-to-many or random-neighbors.",
        ),
    ] = None,
    load: Annotated[float | None, Option(metavar="X", help="Flits per node and cycle. Default: 0.1.")] = None,
    jobs: Annotated[
        list[str] | None,
        Option(
            "--job",
            metavar="SKELETON[:KEY=VALUE,...]",
            help="Run this job in place of synthetic traffic, as in stencil:ranks=64,size=4K or mine.py. Repeat it.",
        ),
    ] = None,
    placement: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Of the jobs: contiguous (the default), random-node, random-router, random-group or hybrid.",
        ),
    ] = None,
    changes: Changes = None,
    jobs_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write each job's times, as .csv or .parquet.")
    ] = None,
    links_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write each link's use, as .csv or .parquet.")
    ] = None,
    timeline_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write latency and throughput over time, as .csv or .parquet.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Simulate an interconnect flit by flit.

    It carries synthetic traffic, or with --job a mix of jobs.

    --set takes seed and the keys of routers, routings and the window, such as packet_flits, vcs, warmup and cycles.
    """
    from orchestrator.cli import output
    from sim_engine import InputError
    from sim_engine.base.documents import parse_assignments
    from sim_engine.base.errors import excerpt
    from sim_engine.interconnect.settings import read_network
    from sim_engine.models.flits.results import LEARNING_METRICS, NETWORK_METRICS, UNSETTLED
    from sweeps.report.table import Table, number_cell

    for path in (jobs_out, links_out, timeline_out):
        claim(path, output.TABLE_FORMATS, force)
    keys = {key.lower(): value for key, value in parse_assignments(changes or ()).items()}
    for key, value in {"topology": topology, "routing": routing, "traffic": traffic, "load": load}.items():
        if value is not None and key in keys:
            raise InputError(f"{key} is given by --{key} and by --set. Keep one.")
        keys.setdefault(key, value)
    seed = keys.pop("seed", 0)
    if not isinstance(seed, int) or isinstance(seed, bool) or seed < 0:
        raise InputError(f"seed: the value is {excerpt(seed)}, but it should be a whole number, 0 or more.")
    if jobs:
        from orchestrator.cli.mix import run_jobs

        run_jobs(keys, jobs, placement, seed, jobs_out, links_out, timeline_out, as_json)
        return
    if placement or jobs_out:
        raise InputError(f"--{'placement' if placement else 'jobs-out'} is for jobs. Add --job, or drop it.")
    settings = read_network(keys)
    if settings.unused:
        run = f"{settings.routing} on a {settings.shape.kind} under {settings.traffic} traffic"
        raise InputError(f"{settings.unused[0]} has no effect on {run}. Drop it.")

    from sim_engine import run_network

    result = run_network(settings, seed)
    metrics, warnings = result.metrics, []
    if not metrics["packets"]:
        warnings.append("No packet arrived in the measured cycles. Raise cycles, or the load.")
    elif metrics["saturated"]:
        growth = " Latency grows with the length of the run." * (settings.patience is None)
        warnings.append(
            f"The network delivered less than it was offered, so the metrics favour the nodes that got through.{growth}"
        )
    if metrics["unsettled"]:
        warnings.append(f"{UNSETTLED}.")
    output.warn(warnings)
    for target, table in ((links_out, result.links), (timeline_out, result.timeline)):
        if target:
            output.write_table(table, target)
    if as_json:
        about = {"settings": settings.model_dump(), "seed": seed, "nodes": result.nodes, "warnings": warnings}
        output.print_json(about | metrics)
        return
    print(f"{settings.topology}, {result.nodes:,} nodes, {settings.routing} routing, {settings.traffic} traffic\n")
    shown = {name: value for name, value in metrics.items() if settings.learns or name not in LEARNING_METRICS}
    rows: Any = [[name, number_cell(value), NETWORK_METRICS[name].unit] for name, value in shown.items()]
    output.print_table(Table(["metric", "value", "unit"], rows))
