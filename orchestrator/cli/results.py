"""The commands that work on finished studies."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import Folder, Force, JobsOut, Json, UserNames
from orchestrator.cli.targets import claim
from orchestrator.errors import RunError
from orchestrator.places import RUNS
from sim_engine.base.errors import InputError


def report(folder: Folder, user_names: UserNames = False) -> None:
    """Write a study's HTML report, figures and tables."""
    from orchestrator.cli.output import writing_to
    from sweeps.finished.report import write_report
    from sweeps.loading import open_finished

    with writing_to(folder):
        print(write_report(open_finished(folder), user_names))


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Two or more studies' folders.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a page, with its figure, here.")] = None,
    force: Force = False,
) -> None:
    """Set studies side by side."""
    from orchestrator.cli.output import print_table, writing_to
    from sweeps.finished.compare import Comparison
    from sweeps.loading import open_finished
    from sweeps.stored.folder import FIGURES, MANIFEST, REPORT, TABLES

    if out and ((out / MANIFEST).exists() or ((out / REPORT).exists() and not force)):
        raise InputError(f"{out} holds a report already. Choose another folder; --force replaces a comparison.")
    parts = (FIGURES, "png"), (FIGURES, "pdf"), (TABLES, "csv"), (TABLES, "tex")
    for name in (REPORT, *(f"{place}/comparison.{kind}" for place, kind in parts)):
        claim(out and out / name, None, force)
    comparison = Comparison([open_finished(folder) for folder in folders])
    print(f"Picks and baselines on the {comparison.phrase}\n")
    print_table(comparison.table())
    print("", *comparison.notes, sep="\n")
    if out:
        with writing_to(out):
            print(f"Report: {comparison.write(out)}")


def rerun(
    folder: Folder,
    trial: Annotated[str, Argument(metavar="TRIAL", help="A trial's number, or a baseline's label.")],
    jobs_out: JobsOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Repeat one trial, and write its per-job table.

    This runs the folder's copies of the study's policy files, in this process. The table goes to DIR/reruns unless
    --jobs-out is given.
    """
    from orchestrator.cli import output
    from sweeps.finished.rerun import repeat
    from sweeps.loading import open_finished
    from sweeps.report.table import Table, metric_cell

    claim(jobs_out, output.TABLE_FORMATS, force)
    study = open_finished(folder)
    with output.running_users_code():
        again = repeat(study, trial)
    if again.other_code:
        output.warn([f"the stored scores come from other code: {'; '.join(again.other_code)}"])
    table = again.table_name
    path = jobs_out or folder / "reruns" / f"{again.file_name}.parquet"
    output.write_table(again.jobs, path)
    if as_json:
        head = {"policy": again.entry.label, "settings": again.entry.settings, table: str(path)}
        output.print_json(head | {"matches_stored": again.matches, "other_code": again.other_code, **again.scores})
    else:
        print(f"{again.entry.label}: {' '.join(f'{key}={value}' for key, value in again.entry.settings.items())}\n")
        rows = [[name, *(metric_cell(name, own[name]) for own in again.scores.values())] for name in again.metrics]
        output.print_table(Table(["metric", *again.scores], rows))  # type: ignore[arg-type]
        if (count := len(study.manifest["workloads"])) > 1:
            print(f"\nScores are means over the {count} workloads, so a count of jobs is not their total.")
        print(f"\n{table.capitalize()}: {path}" + "\nEvery stored score came out the same." * again.matches)
    if not again.matches:
        why = "other code gave those" if again.other_code else "the policy is not repeatable"
        raise RunError(f"the scores differ from the stored ones: {why}.")


def track(
    folder: Folder,
    uri: Annotated[
        str | None, Option(metavar="URL", help="An MLflow server, or 'local'. Default: the study's.")
    ] = None,
) -> None:
    """Update a study's runs in MLflow from its folder.

    Your notes, tags and artifacts stay. A server's login comes from MLFLOW_TRACKING_USERNAME and
    MLFLOW_TRACKING_PASSWORD, or from MLFLOW_TRACKING_TOKEN.
    """
    from sweeps.loading import open_finished
    from sweeps.stored.folder import REPORT
    from sweeps.study.logins import VARIABLES, forget_logins

    study = open_finished(folder)
    if any(name in os.environ for name in VARIABLES[1:]):
        forget_logins()  # an early release may have stored one, which has been changed since
    if not (folder / REPORT).exists():
        report(folder)
    from orchestrator.tracking.track import track as log

    print(f"MLflow: {log(study, None if uri == 'local' else uri or study.study.tracking.uri)}")


def ui(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of runs, or a study's folder.")] = RUNS,
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="The port to browse. Default: 5000, or any free one.")
    ] = None,
    on_socket: Annotated[
        bool, Option("--socket/--no-socket", help="Open no port, and serve on a private socket for `ssh -L`.")
    ] = False,
) -> None:
    """Browse runs in the MLflow UI, through a link with a token."""
    from orchestrator.tracking.ui import serve

    remote = any(name in os.environ for name in ("SSH_CONNECTION", "SLURM_JOB_ID", "PBS_JOBID"))
    has_screen = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    serve(folder, port, on_socket, remote, open_browser=has_screen and sys.stdout.isatty())
