"""`schedlab network --job`."""

from pathlib import Path
from typing import Any

from orchestrator.output.files import write_table
from orchestrator.output.terminal import print_json, print_table, running_users_code, warn
from sim_engine import InputError
from sim_engine.models.applications.results import SLOWDOWNS, scale_notes
from sim_engine.models.applications.settings import read_mix
from sim_engine.models.flits.results import UNSETTLED
from sweeps.report.table import Cell, Table, count_cell, format_number


def _table(rows: list[dict[str, Any]], alone: bool) -> Table:
    """Each job's times with the other jobs and, if it also ran `alone`, its times alone and its slowdowns."""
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
    return Table([*header, "alone (us)", "slowdown"] if alone else header, lines)


def run_jobs(
    keys: dict[str, Any],
    jobs: list[str],
    placement: str | None,
    seed: int,
    jobs_out: Path | None,
    links_out: Path | None,
    as_json: bool,
) -> None:
    if twice := "jobs" if "jobs" in keys else "placement" if placement and "placement" in keys else None:
        raise InputError(f"{twice} is given by its own option and by --set. Keep one.")
    given = {"jobs": jobs, "placement": placement} | keys
    with running_users_code():
        mix = read_mix({key: value for key, value in given.items() if value is not None})
    if key := next(iter(mix.unread), None):
        raise InputError(f"{key}: {mix.unread[key]} Remove it.")

    from sim_engine import run_mix

    with running_users_code():
        result = run_mix(mix, seed)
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
    print_table(_table(rows, mix.alone))
    if mix.learns:
        print(f"\nThe routers first learned from these jobs for up to {result.metrics['learning_cycles']:,.0f} cycles.")
