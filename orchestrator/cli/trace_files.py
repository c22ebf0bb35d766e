"""`schedlab trace convert` and `schedlab trace get`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.options import Force, Log
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.terminal import marked, warn
from sim_engine.base.errors import InputError, excerpt, suggest


def convert(
    log: Log,
    out: Annotated[
        Path, Argument(metavar="OUT", help="The file to write: .parquet, .swf, .json (Batsim) or .csv; .gz may follow.")
    ],
    log_options: LogOptions,
    anonymize: Annotated[bool, Option("--anonymize", help="Replace all names and ids with numbers.")] = False,
    batsim_version: Annotated[int, Option(min=4, max=5, metavar="N", help="Batsim's version, for .json.")] = 5,
    force: Force = False,
) -> None:
    """Convert a log to another format.

    The name of OUT chooses the format. Jobs that cannot be replayed are left out, and counted.

    Example: `schedlab trace convert jobs.sacct jobs.swf --anonymize`
    """
    from sim_engine.logs.writing import check_output, write_workload
    from sweeps.oneoff.workload_tables import set_aside_text

    site = log_options.site(log)
    check_output(out, force=True, batsim_version=batsim_version)
    check_output_path(out.expanduser(), None, force)
    workload = site.read()
    warn(workload.warnings)
    notes = write_workload(workload, out, anonymize=anonymize, batsim_version=batsim_version, force=force)
    aside = set_aside_text(workload.set_aside)
    labelled = marked(str(out), workload.synthetic) + (" (anonymised)" if anonymize else "")
    print(f"{workload.jobs_read:,} jobs read: {len(workload):,} written to {labelled}{aside}")
    for note in notes:
        print(f"Note: {note}.")


def get(name: Annotated[str, Argument(metavar="NAME", help="A name from `schedlab list`, such as kth-sp2.")]) -> None:
    """Download a public log, unless it is on this computer already.

    This prints the log's path. Its credit and terms of use go to standard error.

    Example: `schedlab trace get kth-sp2`
    """
    from sim_engine.logs.catalogue import CATALOGUE, download, find

    if (entry := CATALOGUE.get(name.lower())) is None:
        raise InputError(f"{excerpt(name)} is not the name of a public log. {suggest(name, CATALOGUE)}")
    if path := find(entry):
        print(entry.notice, file=sys.stderr)
    print(path or download(entry))
