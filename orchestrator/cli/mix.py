"""`schedlab network --job`."""

from pathlib import Path
from typing import Any

from orchestrator.cli import output
from sim_engine import InputError
from sim_engine.models.applications.results import SLOWDOWNS, scale_notes
from sim_engine.models.applications.settings import read_mix
from sim_engine.models.flits.results import UNSETTLED
from sweeps.report.table import Cell, Table, count_cell, format_number


def _table(rows: list[dict[str, Any]], alone: bool) -> Table:
    """A job's times in company, alone, and the one over the other."""
    lines: list[list[str | Cell]] = []
    for row in rows:
        about = [row["job"], count_cell(row["ranks"]), row["placement"]]
        for name in (*SLOWDOWNS.values(), *["io_time"] * bool(row["io_time"])):
            own = row[f"{name}_alone"]
            values = [1e6 * row[name], 1e6 * own, row[name] / own if own else float("nan")][: 3 if alone else 1]
            texts = [*map(format_number, values[:2]), *(f"{value:.3f}".replace("nan", "-") for value in values[2:])]
            lines.append([*about, name, *map(Cell, values, texts)])
            about = [""] * len(about)
    return Table(["job", "ranks", "placement", "time", "in company (us)", *["alone (us)", "slowdown"] * alone], lines)


def run_jobs(
    keys: dict[str, Any],
    jobs: list[str],
    placement: str | None,
    seed: int,
    jobs_out: Path | None,
    links_out: Path | None,
    timeline_out: Path | None,
    as_json: bool,
) -> None:
    if timeline_out:
        raise InputError("--timeline-out is for synthetic traffic. Drop it, or drop --job.")
    if twice := "jobs" if "jobs" in keys else "placement" if placement and "placement" in keys else None:
        raise InputError(f"{twice} is given by its own option and by --set. Keep one.")
    given = {"jobs": jobs, "placement": placement} | keys
    with output.running_users_code():
        mix = read_mix({key: value for key, value in given.items() if value is not None})
    for key, why in mix.unread.items():
        raise InputError(f"{key}: {why} Drop it.")

    from sim_engine import run_mix

    with output.running_users_code():
        result = run_mix(mix, seed)
    rows = result.jobs.to_pylist()
    warnings = scale_notes(rows)
    if result.metrics["unsettled"]:
        warnings.append(f"{UNSETTLED}.")
    output.warn(warnings)
    for target, table in ((jobs_out, result.jobs), (links_out, result.links)):
        if target:
            output.write_table(table, target)
    if as_json:
        about = {"settings": mix.model_dump(), "seed": seed, "nodes": mix.shape.nodes, "warnings": warnings}
        output.print_json(about | result.metrics | {"jobs": rows})
        return
    rate = mix.flit_bytes / mix.cycle_ns
    print(f"{mix.topology}, {mix.shape.nodes:,} nodes, {mix.routing} routing, {rate:.3g} GB/s a node\n")
    output.print_table(_table(rows, mix.alone))
    if mix.learns:
        print(f"\nThe routers practised on these jobs for up to {result.metrics['learning_cycles']:,.0f} cycles.")
