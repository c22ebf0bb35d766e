"""`schedlab trace convert` and `schedlab trace get`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import Force, Log, MachineSize
from orchestrator.cli.targets import claim
from sim_engine.base.errors import InputError, excerpt, suggest


def convert(
    log: Log,
    out: Annotated[
        Path, Argument(metavar="OUT", help="A .parquet, .swf, .json (Batsim) or .csv file; .gz may follow.")
    ],
    anonymize: Annotated[bool, Option("--anonymize", help="Put numbers in place of all names and ids.")] = False,
    batsim_version: Annotated[int, Option(min=4, max=5, metavar="N", help="The Batsim that a .json is for.")] = 5,
    machine_size: MachineSize = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    force: Force = False,
) -> None:
    """Write a log's replayable jobs in another format."""
    from orchestrator.cli import output
    from sim_engine.logs.writing import check_output, write_workload
    from sweeps.oneoff.workload_tables import set_aside_text
    from sweeps.sites.site import Site

    site = Site(log, reading_options(log_format, columns, maps, flops), machine_size)
    check_output(out, force=True, batsim_version=batsim_version)
    claim(out.expanduser(), None, force)
    workload = site.read()
    output.warn(workload.warnings)
    notes = write_workload(workload, out, anonymize=anonymize, batsim_version=batsim_version, force=force)
    aside = set_aside_text(workload.set_aside)
    labels = " (synthetic)" * workload.synthetic + " (anonymised)" * anonymize
    print(f"{workload.jobs_read:,} jobs read: {len(workload):,} written to {out}{labels}{aside}")
    for note in notes:
        print(f"Note: {note}.")


def get(name: Annotated[str, Argument(metavar="NAME", help="A name from `schedlab list`, such as kth-sp2.")]) -> None:
    """Download a public log, unless it is here already. Prints its path, and on standard error its credit and terms."""
    from sim_engine.logs.catalogue import CATALOGUE, download, find

    if (entry := CATALOGUE.get(name.lower())) is None:
        raise InputError(f"{excerpt(name)} is not the name of a public log. {suggest(name, CATALOGUE)}")
    if path := find(entry):
        print(entry.notice, file=sys.stderr)
    print(path or download(entry))
