"""`schedlab detect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sim_engine
from orchestrator.cli.options import Changes, Force, Json, changed_keys
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import FIGURE_FORMATS, write_figure, write_table, writing_to
from orchestrator.output.terminal import print_json, print_table, warn

_ALARMS_SHOWN = 20


def faults(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table of time, node, group and a column per sensor.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the alarms, as .csv.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Detect faulty nodes from their sensor readings.

    Which nodes behave abnormally, and since when? A replay can use the alarms through the key alarms.file.

    Example: `schedlab detect faults readings.csv --out alarms.csv`
    """
    from sim_engine.base.atomic import write_file
    from sim_engine.base.errors import excerpt
    from sweeps.report.table import to_csv

    check_output_path(out, (".csv",), force)
    found = sim_engine.find_faults(table, changed_keys(changes))
    warn(f"the column {excerpt(name)} holds no numbers, and is ignored" for name in found.readings.ignored)
    if out:
        with writing_to(out):
            write_file(out, to_csv(found.alarms.column_names, (row.values() for row in found.alarms.to_pylist())))
    account = found.account()
    if as_json:
        print_json(account)
        return
    print("{readings:,} readings of {nodes:,} nodes, of which {judged:,} readings were tested".format_map(account))
    print(f"Method {found.settings.method}: {account['alarms']:,} alarms on {account['nodes_with_alarms']:,} nodes")
    if "faults" in account:
        print("{faults_found:,} of {faults:,} faults found".format_map(account))
        print("Per reading: sensitivity {sensitivity:.3f}, specificity {specificity:.4f}".format_map(account))


def generate(
    out: Annotated[Path, Argument(metavar="FILE", help="The .csv file of readings to write.")],
    failures: Annotated[Path | None, Option(metavar="FILE", help="Write the matching failure log, as .csv.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Generate synthetic sensor readings with labelled faults.

    Use them to measure how many faults `schedlab detect faults` finds.

    Example: `schedlab detect generate readings.csv --set nodes=32`
    """
    from sim_engine.models.detection.synthetic import generate_readings

    for path in (out, failures):
        check_output_path(path, (".csv",), force)
    readings, log = generate_readings(changed_keys(changes))
    write_table(readings, out)
    write_table(log, failures)
    if as_json:
        print_json({"synthetic": True, "readings": len(readings), "failures": len(log)})
    else:
        print(f"Wrote {out}: {len(readings):,} synthetic readings, with {len(log):,} failures.")


def corruption(
    series: Annotated[Path, Argument(metavar="SERIES", help="A .npy file of floats whose first axis is time.")],
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Detect silent data corruption in a series of arrays.

    Which values lie too far from what the earlier time steps predict? The command can also choose the processes that
    are most worth replicating.

    Example: `schedlab detect corruption series.npy`
    """
    found = sim_engine.find_corruption(series, changed_keys(changes))
    if as_json:
        print_json(found)
        return
    print(f"{len(found['alarms']):,} alarms in {found['steps_judged']:,} steps")
    for alarm in found["alarms"][:_ALARMS_SHOWN]:
        print("step {step}, process {process}, index {index}: error {error:.3g}, radius {radius:.3g}".format_map(alarm))
    if len(found["alarms"]) > _ALARMS_SHOWN:
        print("Use --json to see them all.")
    if found["replicas"]:
        latest = found["replicas"][-1]
        print(f"From step {latest['step']}, replicate the processes {', '.join(map(str, latest['processes']))}.")


def bit_flips(
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot recall by bit, as .png, .pdf or .svg.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure how many bit flips the corruption detector finds.

    This flips bits in a solver of the heat equation, and reports each detector's recall and false alarms.

    Example: `schedlab detect bit-flips --plot recall.png`
    """
    from sim_engine.models.detection.bit_flips import flip_bits
    from sweeps.report.table import Cell, Table

    check_output_path(plot, FIGURE_FORMATS, force)
    found = flip_bits(changed_keys(changes))
    if plot:
        from sweeps.oneoff.recall_figure import recall_figure

        write_figure(lambda: recall_figure(found["detectors"]), plot)
    if as_json:
        print_json(found)
        return
    columns = ("recall", "harmful_recall", "false_alarms")
    rows: Any = [
        [name, *(Cell(scores[key], f"{scores[key]:.2%}") for key in columns)]
        for name, scores in found["detectors"].items()
    ]
    print_table(Table(["detector", *columns], rows), "Bit flips in the heat equation (synthetic)")
