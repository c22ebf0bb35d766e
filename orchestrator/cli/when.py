"""`schedlab when`."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from orchestrator.cli import options
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.cli.site_dump import run_script
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import print_json, running_users_code, warn
from sim_engine.base.atomic import write_file
from sim_engine.base.errors import InputError, excerpt

LIVE = "live"

_DAYS = 14
_WORDS = (
    "SITE is a site folder, a log file or a public log's name. Without it, or with 'live', the command asks the Slurm "
    "of this login node. JOB is the id of a waiting job or array. After --, give a new job as you would to sbatch."
)
_AT = (
    "The moment of the forecast: a date as 2026-03-01T08:00, or a time into the log as 10d. Default: that of the dump, "
    "or the last submission if the log has only jobs that have ended."
)
_USER = "Who submits the new job. Default: you, if the site knows you, or else a typical user."
_POLICY = f"{options.POLICY_HELP} Default: easy, or slurm with a site folder or Slurm's files."
_BACKTEST = "Forecast at many past moments, and compare with the starts that followed."
_SINCE = "The backtest's first moment, written like --at. Default: a tenth of the way into the log."


def when(
    log_options: options.LogOptions,
    words: Annotated[
        list[str] | None, Argument(metavar="[SITE] [JOB] [-- SBATCH...]", show_default=False, help=_WORDS)
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help=_AT)] = None,
    user: Annotated[str | None, Option(metavar="NAME", help=_USER)] = None,
    backtest: Annotated[bool, Option("--backtest", help=_BACKTEST)] = False,
    since: Annotated[str | None, Option(metavar="TIME", help=_SINCE)] = None,
    moments: Annotated[
        int | None, Option(min=1, max=10_000, metavar="N", help="The backtest's number of moments. Default: 100.")
    ] = None,
    days: Annotated[
        int | None,
        Option(min=1, max=9999, metavar="N", help=f"The days of history to ask Slurm for. Default: {_DAYS}."),
    ] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY)] = None,
    changes: options.Changes = None,
    machine: options.MachineFile = None,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    plugins: options.Plugins = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a page with figures, as .html.")] = None,
    user_names: options.UserNames = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Forecast when waiting jobs will start.

    When will my job start, and would another partition or a shorter limit be sooner? Each start is a median with an 80%
    range, from many replays of the site. The answer says how well such forecasts have held there.

    Besides the keys below, --set takes the settings of stages that `schedlab list` shows, and machine.KEY.

    Example: `schedlab when mysite -- -p gpu --gres=gpu:2 -t 4:00:00`
    """
    from orchestrator.output.when_summary import print_when
    from sweeps.when.question import MOMENTS, ask

    check_output_path(out, (".html",), force)
    log, job, sbatch = _split(words or [])
    if not backtest and (since or moments):
        raise InputError("--since and --moments say how to run a backtest. Add --backtest, or drop them.")
    if log is not None and days:
        raise InputError("--days says how much to ask Slurm for, and a site is given instead. Drop one of them.")
    with _collected(days or _DAYS) if log is None else nullcontext(log) as name, running_users_code(plugins):
        slurm = {"slurm_conf": slurm_conf, "slurm_dumps": slurm_dumps or ()}
        site = log_options.site(name, machine_file=machine, policy_name=policy, **slurm)
        answer = ask(
            site, changes or (), job, at, sbatch, user, (since, moments or MOMENTS) if backtest else None, user_names
        )
        if out:  # while the inputs exist, since it is to be as private as they are
            from sweeps.when.page import when_page

            with writing_to(out):
                write_file(out, when_page(answer))
    warn(answer.content["warnings"])
    if as_json:
        print_json(answer.content)
        return
    print_when(answer)
    if out:
        print(f"\nPage: {out}")


def _split(words: list[str]) -> tuple[str | None, str | None, list[str] | None]:
    """The site, which is None for the live one, the job, and the words for sbatch. The parser has removed the `--`."""
    first = words[0] if words else LIVE
    is_live = first == LIVE or re.fullmatch(r"-.*|sbatch|\d[\d_+]*", first, re.DOTALL)
    if (is_live and not os.path.exists(first)) or _is_script(first):
        log, rest = None, words[first == LIVE :]
    else:
        log, rest = (first, words[1:]) if words else (None, [])
    if rest and (
        rest[0].startswith("-")
        or rest[0] == "sbatch"
        or _is_script(rest[0])
        or rest[0].endswith((".sh", ".sbatch", ".slurm"))
    ):
        return log, None, rest
    if len(rest) > 1:
        problem = f"both the job {excerpt(rest[0])} and {excerpt(rest[1])} are given"
        raise InputError(f"{problem}. Name one job, or give only the options for sbatch after `--`.")
    return log, rest[0] if rest else None, None


def _is_script(word: str) -> bool:
    """sbatch wants a script to begin with the name of its interpreter."""
    if not os.path.isfile(word):
        return False
    with open(word, "rb") as file:
        return file.read(8).removeprefix(b"\xef\xbb\xbf").startswith((b"#!", b"#SBATCH"))


@contextmanager
def _collected(days: int) -> Iterator[str]:
    """A dump of the last days in a private folder, which is removed afterwards. sshare stands in for older usage."""
    import shutil

    if not shutil.which("sacct"):
        raise InputError(
            "no site is named, and Slurm's sacct is not on the PATH. "
            "Name a site folder or a log, or run this on a login node."
        )
    with tempfile.TemporaryDirectory(prefix="schedlab-") as scratch:
        folder = os.path.join(scratch, "this cluster")
        if status := run_script([folder, f"--days={days}", "--no-lead-in"], is_quiet=True):
            raise Exit(status)
        yield folder
