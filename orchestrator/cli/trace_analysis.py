"""`schedlab trace inspect` and `schedlab trace generate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.options import Force, Json, Log, UserNames
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import print_json, print_table, warn

_TERMINAL_ROWS = 5


def inspect(
    log: Log,
    log_options: LogOptions,
    as_json: Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write an HTML page with plots here.")] = None,
    user_names: UserNames = False,
    force: Force = False,
) -> None:
    """Summarise a log.

    What is in this log, and can it be replayed? This shows the jobs that would be set aside, the load, the daily and
    weekly cycles, the sizes and time limits, and the busiest users.

    Example: `schedlab trace inspect kth-sp2 --out kth-summary`
    """
    from sim_engine.metrics.workload_summary import summarize
    from sweeps.oneoff import workload_tables as tables

    if out:
        from sweeps.oneoff.workload_page import page_files, write_workload_page

        for path in page_files(out):
            check_output_path(path, None, force)
    workload = log_options.read(log)
    summary = summarize(workload, user_names)
    if out:
        with writing_to(out):
            page = write_workload_page(out, workload, summary)
    if as_json:
        print_json(summary)
        return
    print(tables.title(summary))
    for lines in (tables.account_lines, tables.load_lines, tables.cycle_lines, tables.size_lines, tables.limit_lines):
        print(*lines(summary), sep="\n")
    groups = tables.group_tables(summary, _TERMINAL_ROWS)
    for table in (tables.spread_table(summary), tables.class_table(summary), *groups.values()):
        print()
        print_table(table, wrap=True)
    if out:
        print(f"\nPlots: {page}")


def generate(
    log: Log,
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write, as .parquet, .swf, .csv or .json.")],
    log_options: LogOptions,
    jobs: Annotated[int | None, Option(metavar="N", help="The number of jobs. Default: as in the log.")] = None,
    load: Annotated[float | None, Option(metavar="X", help="The offered load. Default: as in the log.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Each seed gives a different workload.")] = 0,
    force: Force = False,
) -> None:
    """Generate a synthetic workload that resembles a log.

    Use this command to get more jobs, or another load, than the log has. It also shows how close the imitation is.

    Example: `schedlab trace generate kth-sp2 like-kth.swf --load 0.85`
    """
    from sim_engine import fit_workload, write_workload
    from sim_engine.logs.writing import check_output
    from sim_engine.synthetic.fitting.closeness import distances, traits
    from sweeps.oneoff.workload_tables import closeness_tables

    check_output(out, force=True)
    check_output_path(out.expanduser(), None, force)
    real = log_options.read(log)
    synthetic = fit_workload(real).generate(jobs, load, seed)
    warn(write_workload(synthetic, out, force=force))
    print(
        f"Wrote {out}: {len(synthetic):,} synthetic jobs for {synthetic.machine_size:,} processors ({synthetic.name})"
    )
    for table in closeness_tables(distances(real, synthetic), traits(real), traits(synthetic)):
        print()
        print_table(table)
