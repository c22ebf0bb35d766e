"""`schedlab petri`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import Changes, Force, JobsOut, Json, Log, MachineSize
from orchestrator.cli.targets import claim


def petri(
    log: Log,
    machine_size: MachineSize = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    changes: Changes = None,
    jobs_out: JobsOut = None,
    timeline_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write nodes, frequency and power over time, as .csv or .parquet.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run a log through a Petri net of power and resilience.

    --set takes power.KEY, failures.KEY, checkpoint.KEY, petri.KEY, seed and max_events.
    """
    from orchestrator.cli import output
    from sim_engine import run_petri
    from sim_engine.base.documents import parse_assignments
    from sim_engine.models.petri.metrics import NET_METRICS
    from sim_engine.models.petri.settings import read_settings
    from sweeps.report.table import Table, metric_cell
    from sweeps.sites.site import Site

    for path in (jobs_out, timeline_out):
        claim(path, output.TABLE_FORMATS, force)
    keys = parse_assignments(changes or ())
    read_settings(keys)
    site = Site(log, reading_options(log_format, columns, maps, flops), machine_size)
    workload = site.read()
    result = run_petri(workload, keys)
    warnings = [*workload.warnings, *result.warnings]
    output.warn(warnings)
    for target, table in ((jobs_out, result.jobs), (timeline_out, result.timeline)):
        if target:
            output.write_table(table, target)
    if as_json:
        about = {"workload": workload.name, "synthetic": workload.synthetic, "machine_size": workload.machine_size}
        about |= {"jobs_read": workload.jobs_read, "jobs_simulated": len(workload) - sum(result.set_aside.values())}
        about |= {"settings": result.settings.model_dump(), "set_aside": {**workload.set_aside, **result.set_aside}}
        output.print_json(about | {"warnings": warnings} | result.metrics)
        return
    print(f"The net on {workload.name}{' (synthetic)' * workload.synthetic}, {workload.machine_size:,} nodes\n")
    shown: Any = [[name, metric_cell(NET_METRICS[name], value)] for name, value in result.metrics.items()]
    output.print_table(Table(["metric", "value"], shown))
