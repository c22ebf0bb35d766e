"""`schedlab detect`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from orchestrator.cli.options import Changes, Force, Json
from orchestrator.cli.targets import claim

app = Typer(help="Find faulty nodes and corrupted values.", no_args_is_help=True, rich_markup_mode=None)

_SHOWN = 20  # alarms


@app.command()
def faults(
    table: Annotated[Path, Argument(metavar="TABLE", help="Sensor readings: time, node, group, and the sensors.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the alarms, as .csv.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Raise alarms on nodes from their sensor readings.

    --set takes method (void, peers, distance or mahalanobis), successive, repeat and the method's own keys.
    """
    from orchestrator.cli import output
    from sim_engine import find_faults
    from sim_engine.base.atomic import write_file
    from sim_engine.base.documents import parse_assignments
    from sim_engine.base.errors import excerpt
    from sweeps.report.table import to_csv

    claim(out, (".csv",), force)
    found = find_faults(table, parse_assignments(changes or ()))
    output.warn(f"the column {excerpt(name)} holds no numbers, and is ignored" for name in found.readings.ignored)
    if out:
        with output.writing_to(out):
            write_file(out, to_csv(found.alarms.column_names, (row.values() for row in found.alarms.to_pylist())))
    account = found.account()
    if as_json:
        output.print_json(account)
        return
    print("{readings:,} readings of {nodes:,} nodes, {judged:,} of them judged".format_map(account))
    print(f"{found.settings.method}: {account['alarms']:,} alarms on {account['nodes_with_alarms']:,} nodes")
    if "faults" in account:
        scores = (
            "{faults_found:,} of {faults:,} faults found; sensitivity {sensitivity:.3f}, specificity {specificity:.4f}"
        )
        print(scores.format_map(account))


@app.command()
def generate(
    out: Annotated[Path, Argument(metavar="FILE", help="The .csv file of readings to write.")],
    failures: Annotated[Path | None, Option(metavar="FILE", help="Write the matching failure log, as .csv.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make up sensor readings with labelled faults.

    --set takes nodes, groups, length, period, healthy, node_mtbf, repair, lead, announced, severity and seed.
    """
    from orchestrator.cli import output
    from sim_engine.base.documents import parse_assignments
    from sim_engine.models.detection.synthetic import generate_readings

    for path in (out, failures):
        claim(path, (".csv",), force)
    readings, log = generate_readings(parse_assignments(changes or ()))
    output.write_table(readings, out)
    if failures:
        output.write_table(log, failures)
    if as_json:
        output.print_json({"synthetic": True, "readings": len(readings), "failures": len(log)})
    else:
        print(f"Wrote {out}: {len(readings):,} synthetic readings, with {len(log):,} failures.")


@app.command()
def corruption(
    series: Annotated[Path, Argument(metavar="SERIES", help="A .npy file of floats whose first axis is time.")],
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Find values that stray from their prediction.

    This also chooses the processes to replicate.

    --set takes predictor (last, linear or acceleration), window, factor, tolerance, processes, replica_share and every.
    """
    from orchestrator.cli import output
    from sim_engine import find_corruption
    from sim_engine.base.documents import parse_assignments

    found = find_corruption(series, parse_assignments(changes or ()))
    if as_json:
        output.print_json(found)
        return
    print(f"{len(found['alarms']):,} alarms in {found['steps_judged']:,} steps")
    for alarm in found["alarms"][:_SHOWN]:
        print(
            "step {step}, process {process}, index {index}: off by {error:.3g}, radius {radius:.3g}".format_map(alarm)
        )
    if len(found["alarms"]) > _SHOWN:
        print("--json lists them all.")
    for latest in found["replicas"][-1:]:
        print(f"From step {latest['step']}, replicate the processes {', '.join(map(str, latest['processes']))}.")


@app.command("bit-flips")
def bit_flips(
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw recall by bit, as .png, .pdf or .svg.")] = None,
    changes: Changes = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Test `corruption` on bit flips in the heat equation.

    --set takes the keys of `corruption`, and side, steps, flips and seed.
    """
    from orchestrator.cli import output
    from sim_engine.base.documents import parse_assignments
    from sim_engine.models.detection.bit_flips import flip_bits
    from sweeps.report.table import Cell, Table

    claim(plot, output.FIGURE_FORMATS, force)
    found = flip_bits(parse_assignments(changes or ()))
    if plot:
        from sweeps.oneoff.recall_figure import recall_figure

        output.write_figure(partial(recall_figure, found["detectors"]), plot)
    if as_json:
        output.print_json(found)
        return
    columns = ("recall", "harmful_recall", "false_alarms")
    rows: Any = [
        [name, *(Cell(scores[key], f"{scores[key]:.2%}") for key in columns)]
        for name, scores in found["detectors"].items()
    ]
    print("Bit flips in the heat equation (synthetic)\n")
    output.print_table(Table(["detector", *columns], rows))
