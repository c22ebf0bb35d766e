"""`schedlab speedup`."""

import math
from typing import Any

from orchestrator.cli.options import Changes, Json, changed_keys
from orchestrator.output.terminal import print_json, print_table


def speedup(changes: Changes = None, as_json: Json = False) -> None:
    """Find the job size with the best speed-up on nodes that fail.

    Beyond how many nodes do failures and checkpoints cost a job more time than the extra nodes save?

    Example: `schedlab speedup --set serial=0.001 --set node_mtbf=2y`
    """
    from sim_engine import reliable_speedup
    from sim_engine.base.units import format_duration
    from sweeps.report.table import Cell, Table, format_number

    found = reliable_speedup(changed_keys(changes))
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
