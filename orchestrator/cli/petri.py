"""`schedlab petri`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.options import Changes, Force, JobsOut, Json, Log, changed_keys
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import TABLE_FORMATS, write_table
from orchestrator.output.terminal import marked, print_json, print_table, warn


def petri(
    log: Log,
    log_options: LogOptions,
    changes: Changes = None,
    jobs_out: JobsOut = None,
    timeline_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write nodes, frequency and power over time, as .csv or .parquet.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run a log through a Petri-net model of power and failures.

    What do a power cap, node failures and checkpoints cost in time and energy?

    Example: `schedlab petri generated --set power.node_watts=300`
    """
    from sim_engine import run_petri
    from sim_engine.models.petri.metrics import NET_METRICS
    from sim_engine.models.petri.settings import read_settings
    from sweeps.report.table import Table, metric_cell

    for path in (jobs_out, timeline_out):
        check_output_path(path, TABLE_FORMATS, force)
    keys = changed_keys(changes)
    read_settings(keys)  # report a mistake before reading a long log
    workload = log_options.site(log).read()
    result = run_petri(workload, keys)
    warnings = [*workload.warnings, *result.warnings]
    warn(warnings)
    write_table(result.jobs, jobs_out)
    write_table(result.timeline, timeline_out)
    if as_json:
        about = {"workload": workload.name, "synthetic": workload.synthetic, "machine_size": workload.machine_size}
        about |= {"jobs_read": workload.jobs_read, "jobs_simulated": len(workload) - sum(result.set_aside.values())}
        about |= {"settings": result.settings.model_dump(), "set_aside": {**workload.set_aside, **result.set_aside}}
        print_json(about | {"warnings": warnings} | result.metrics)
        return
    print(f"The Petri net on {marked(workload.name, workload.synthetic)}, {workload.machine_size:,} nodes\n")
    shown: Any = [[name, metric_cell(NET_METRICS[name], value)] for name, value in result.metrics.items()]
    print_table(Table(["metric", "value"], shown))
