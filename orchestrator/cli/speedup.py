"""`schedlab speedup`."""

import math
from typing import Any

from orchestrator.cli.options import Changes, Json


def speedup(changes: Changes = None, as_json: Json = False) -> None:
    """Find the job size with the best speed-up on nodes that fail.

    --set takes law, serial, node_mtbf, shape, downtime, storage, cost, restart, node_bytes, bandwidth, work, max_nodes
    and seed.
    """
    from orchestrator.cli import output
    from sim_engine import reliable_speedup
    from sim_engine.base.documents import parse_assignments
    from sim_engine.base.units import format_duration
    from sweeps.report.table import Cell, Table, format_number

    found = reliable_speedup(parse_assignments(changes or ()))
    if as_json:
        output.print_json(found)
        return

    def cell(name: str, value: float) -> Cell:
        is_time = name in ("cost", "interval") and not math.isnan(value)
        return Cell(value, format_duration(value) if is_time else format_number(value))

    best = found["best"]
    rows: Any = [[cell(*item) for item in row.items()] for row in found["curve"]]
    output.print_table(Table(list(best), rows))
    print(f"\nThe best size is {best['nodes']:,} nodes, with a speed-up of {format_number(best['speedup'])}.")
    if best["nodes"] == found["settings"]["max_nodes"]:
        print("That is max_nodes, so a larger job may do better.")
