"""`schedlab petri` and `schedlab speedup`, which model power and failures without a replay."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sim_engine
from orchestrator.cli.options import Changes, Force, JobsOut, Json, Log, LogOptions, changed_keys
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
    from sim_engine.models.petri.metrics import NET_METRICS
    from sim_engine.models.petri.settings import read_settings
    from sweeps.report.table import Table, metric_cell

    for path in (jobs_out, timeline_out):
        check_output_path(path, TABLE_FORMATS, force)
    keys = changed_keys(changes)
    read_settings(keys)  # report a mistake before reading a long log
    workload = log_options.site(log).read()
    result = sim_engine.run_petri(workload, keys)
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


def speedup(changes: Changes = None, as_json: Json = False) -> None:
    """Find the job size with the best speed-up on nodes that fail.

    Beyond how many nodes do failures and checkpoints cost a job more time than the extra nodes save?

    Example: `schedlab speedup --set serial=0.001 --set node_mtbf=2y`
    """
    from sim_engine.base.units import format_duration
    from sweeps.report.table import Cell, Table, format_number

    found = sim_engine.reliable_speedup(changed_keys(changes))
    if as_json:
        print_json(found)
        return

    def cell(name: str, value: float) -> Cell:
        is_time = name in ("cost", "interval") and not math.isnan(value)
        return Cell(value, format_duration(value) if is_time else format_number(value))

    best = found["best"]
    rows: Any = [[cell(*item) for item in row.items()] for row in found["curve"]]
    print("`ideal` is the speed-up without failures. A checkpoint takes `cost`, and follows each `interval`.\n")
    print_table(Table(list(best), rows))
    print(f"\nThe best size is {best['nodes']:,} nodes, with a speed-up of {format_number(best['speedup'])}.")
    if best["nodes"] == found["settings"]["max_nodes"]:
        print("That is the largest size that was tried, so a larger job may do better. Raise max_nodes to find out.")
