"""`schedlab site dump`."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from orchestrator.dump import dump_script
from sim_engine.base.errors import InputError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def dump(
    folder: Annotated[Path | None, Argument(metavar="DIR", show_default=False, help="The folder to write.")] = None,
    days: Annotated[int | None, Option(metavar="N", help="Collect the last N days. Default: 365.")] = None,
    start: Annotated[str | None, Option(metavar="DATE", help="Collect from this date, as in 2024-03-01.")] = None,
    cluster: Annotated[str | None, Option(metavar="NAME", help="The cluster. Default: that of this node.")] = None,
    force: Annotated[
        bool, Option("--force", help="Replace an earlier dump in DIR, once the new one is whole.")
    ] = False,
    script: Annotated[bool, Option("--script", help="Print a shell script that does the same, and stop.")] = False,
) -> None:
    """Collect a Slurm site's jobs and settings.

    Run it on a login node. It only reads from Slurm, and it leaves out scripts, their arguments, paths, comments, job
    names and passwords. For a login node without schedlab, save the output of --script as dump.sh, copy it there, and
    run `sh dump.sh DIR` with the same options.

    Example: `schedlab site dump mysite --days 90`
    """
    values = {"--days": days, "--start": start, "--cluster": cluster}
    options = [f"{name}={value}" for name, value in values.items() if value is not None] + ["--force"] * force
    if script:
        if folder or options:
            raise InputError("--script takes no folder and no other option. Give those to the script: sh dump.sh DIR")
        print(dump_script(), end="")
    elif folder is None:
        raise InputError("name the folder to write, as in `schedlab site dump mysite`, or give --script.")
    else:
        raise Exit(run_script([f"./{folder}" if str(folder).startswith("-") else str(folder), *options]))


def run_script(arguments: list[str], is_quiet: bool = False) -> int:
    """A signal to this process goes on to the script and to the command that it waits for, so that it cleans up."""
    command = ["/bin/sh", "-c", dump_script(), "dump.sh", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL if is_quiet else None, start_new_session=True) as shell:

        def pass_on(number: int, _: object) -> None:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, number)

        wanted = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores one
        before = {number: signal.signal(number, pass_on) for number in wanted}
        try:
            status = shell.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    return status if status >= 0 else 128 - status
