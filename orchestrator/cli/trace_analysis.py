"""`schedlab trace inspect` and `schedlab trace generate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import Force, Json, Log, MachineSize, UserNames
from orchestrator.cli.targets import claim

if TYPE_CHECKING:
    from sim_engine import Workload
    from sweeps.sites.site import Site

_TERMINAL_ROWS = 5


def inspect(
    log: Log,
    as_json: Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a page with plots into this folder.")] = None,
    user_names: UserNames = False,
    machine_size: MachineSize = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    force: Force = False,
) -> None:
    """Describe a log.

    This shows its rows, load, cycles, sizes, limits, users and classes of job.
    """
    from orchestrator.cli import output
    from sim_engine.metrics.workload_summary import summarize
    from sweeps.oneoff import workload_tables as tables
    from sweeps.sites.site import Site

    if out:
        from sweeps.oneoff.workload_page import page_files, write_workload_page

        for path in page_files(out):
            claim(path, None, force)
    workload = _read(Site(log, reading_options(log_format, columns, maps, flops), machine_size))
    summary = summarize(workload, user_names)
    if out:
        with output.writing_to(out):
            page = write_workload_page(out, workload, summary)
    if as_json:
        output.print_json(summary)
        return
    print(tables.title(summary))
    for lines in (tables.account_lines, tables.load_lines, tables.cycle_lines, tables.size_lines, tables.limit_lines):
        print(*lines(summary), sep="\n")
    groups = tables.group_tables(summary, _TERMINAL_ROWS)
    for table in (tables.spread_table(summary), tables.class_table(summary), *groups.values()):
        print()
        output.print_table(table, wrap=True)
    if out:
        print(f"\nPlots: {page}")


def generate(
    log: Log,
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write, as .parquet, .swf, .csv or .json.")],
    jobs: Annotated[int | None, Option(metavar="N", help="How many to make. Default: as many as the log has.")] = None,
    load: Annotated[float | None, Option(metavar="X", help="The offered load. Default: the log's.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Each seed gives another workload.")] = 0,
    machine_size: MachineSize = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    force: Force = False,
) -> None:
    """Imitate a log, and show how close the synthetic jobs come."""
    from orchestrator.cli import output
    from sim_engine import fit_workload, write_workload
    from sim_engine.logs.writing import check_output
    from sim_engine.synthetic.fitting.closeness import distances, traits
    from sweeps.oneoff.workload_tables import closeness_tables
    from sweeps.sites.site import Site

    check_output(out, force=True)
    claim(out.expanduser(), None, force)
    real = _read(Site(log, reading_options(log_format, columns, maps, flops), machine_size))
    synthetic = fit_workload(real).generate(jobs, load, seed)
    output.warn(write_workload(synthetic, out, force=force))
    print(f"{out}: {len(synthetic):,} synthetic jobs for {synthetic.machine_size:,} processors, {synthetic.name}")
    for table in closeness_tables(distances(real, synthetic), traits(real), traits(synthetic)):
        print()
        output.print_table(table)


def _read(site: "Site") -> "Workload":
    from orchestrator.cli import output

    workload = site.read()
    output.warn(workload.warnings)
    return workload
