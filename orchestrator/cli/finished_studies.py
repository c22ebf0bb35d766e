"""The commands that work on finished studies."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import Folder, Force, JobsOut, Json, UserNames
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.errors import RunError
from orchestrator.output.files import TABLE_FORMATS, write_table, writing_to
from orchestrator.output.terminal import print_json, print_table, running_users_code, warn
from orchestrator.places import RUNS
from sim_engine.base.errors import InputError


def report(folder: Folder, user_names: UserNames = False, as_json: Json = False) -> None:
    """Write a study's HTML report, figures and tables again.

    `schedlab sweep` writes them when a study ends. Use this command to restore them, or to show users' real names.

    Example: `schedlab report runs/first`
    """
    from sweeps.finished.report import write_report
    from sweeps.kinds.registry import reporter_for
    from sweeps.loading import open_finished

    with writing_to(folder):
        page = write_report(study := open_finished(folder), user_names)
    if as_json:
        recommendation = reporter_for(study).recommendation()
        print_json({"report": str(page), "recommended": recommendation and recommendation.content()})
    else:
        print(page)


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The folders of two or more finished studies.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write an HTML report into this folder.")] = None,
    force: Force = False,
) -> None:
    """Compare studies.

    Which study found the better policies? This prints the best trials of each study beside the baselines.

    Example: `schedlab compare runs/first runs/second --out comparison`
    """
    from sweeps.finished.compare_points import compared
    from sweeps.loading import open_finished
    from sweeps.stored.folder import FIGURES, MANIFEST, REPORT, TABLES

    if out and ((out / MANIFEST).exists() or ((out / REPORT).exists() and not force)):
        raise InputError(f"{out} holds a report already. Choose another folder, or add --force if it is a comparison.")
    parts = (FIGURES, "png"), (FIGURES, "pdf"), (TABLES, "csv"), (TABLES, "tex")
    for name in (REPORT, *(f"{place}/comparison.{kind}" for place, kind in parts)):
        check_output_path(out and out / name, None, force)
    comparison = compared([open_finished(folder) for folder in folders])
    print_table(comparison.table(), f"The best trials of each study and the baselines, on the {comparison.phrase}")
    print("", *comparison.notes, sep="\n")
    if out:
        with writing_to(out):
            print(f"Report: {comparison.write(out)}")


def rerun(
    folder: Folder,
    trial: Annotated[
        str, Argument(metavar="TRIAL", help="A trial's number, 'recommended', or a baseline's or a scenario's name.")
    ],
    jobs_out: JobsOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Repeat one trial of a study, and write a row for each job.

    What happened to each job under this trial's settings? The command also checks that the scores equal the stored
    ones. It runs the Python policy files that are stored in the folder. The table goes to DIR/reruns unless you give
    --jobs-out.

    Example: `schedlab rerun runs/first recommended --jobs-out jobs.csv`
    """
    from policies.stage_settings import assumptions
    from sweeps.finished.rerun import repeat
    from sweeps.loading import open_finished
    from sweeps.report.naming import RECOMMENDED
    from sweeps.report.table import Table, metric_cell
    from sweeps.report.words import point_words
    from sweeps.stored.folder import ADVICE

    check_output_path(jobs_out, TABLE_FORMATS, force)
    study = open_finished(folder)
    with running_users_code():
        again = repeat(study, trial)
    if again.other_code:
        warn([f"the stored scores come from other code: {'; '.join(again.other_code)}"])
    warn(assumptions(again.entry.settings))
    if study.has_advice and trial.lower() == RECOMMENDED:
        warn([f"this is the search's choice in training. The advice of tune, in {folder / ADVICE}, may turn it down"])
    table = again.table_name
    path = jobs_out or folder / "reruns" / f"{again.file_name}.parquet"
    write_table(again.jobs, path)
    if as_json:
        head: dict[str, object] = {"policy": again.entry.label, "settings": again.entry.settings, table: str(path)}
        head |= {"trial": again.entry.row.get("trial"), "recommended": bool(again.entry.row.get("recommended"))}
        head |= {"points": [{"point": point, **scores} for point, scores in again.points]} if again.points else {}
        print_json(head | {"matches_stored": again.matches, "other_code": again.other_code, **again.scores})
    else:
        print(f"Settings of {again.entry.label}:", *(f"{key}={value}" for key, value in again.entry.settings.items()))
        metrics = [study.study.metrics[name] for name in again.metrics]
        for point, scores in again.points or [({}, again.scores)]:
            rows = [[item.name, *(metric_cell(item, own[item.name]) for own in scores.values())] for item in metrics]
            where = f" at {point_words(point)}" if again.points else ""
            print_table(Table(["metric", *scores], rows), f"Scores in each period{where}")  # type: ignore[arg-type]
        if (count := -(-len(study.manifest["workloads"]) // max(1, len(again.points)))) > 1:
            print(f"\nScores are means over the {count} workloads, so a count of jobs is not their total.")
        if again.replicas:
            print(f"\nTraining scores are those of {again.replicas} replicas, told apart by the column 'replica'.")
        print(f"\n{table.capitalize()}: {path}")
        if again.matches:
            print("Every stored score came out the same.")
    if not again.matches:
        why = "the code has changed since the study ran" if again.other_code else "the policy is not repeatable"
        raise RunError(f"the scores differ from the stored ones, because {why}.")


def track(
    folder: Folder,
    uri: Annotated[
        str | None, Option(metavar="URL", help="An MLflow server, or 'local'. Default: the study's key tracking.uri.")
    ] = None,
) -> None:
    """Export a study's results to MLflow.

    `schedlab sweep` does this when a study ends. Use this command to repeat the export, or to send it to another
    server. Your own notes, tags and artifacts are kept. To log in to a server, set MLFLOW_TRACKING_USERNAME and
    MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.

    Example: `schedlab track runs/first --uri local`
    """
    from sweeps.loading import open_finished
    from sweeps.stored.folder import REPORT
    from sweeps.study.logins import VARIABLES, forget_logins

    study = open_finished(folder)
    if any(name in os.environ for name in VARIABLES[1:]):
        forget_logins()  # the environment wins over an outdated login that an early release stored in the folder
    if not (folder / REPORT).exists():
        report(folder)
    from orchestrator.tracking.track import track as log

    print(f"MLflow: {log(study, None if uri == 'local' else uri or study.study.tracking.uri)}")


def ui(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that holds your studies, or one study.")] = RUNS,
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="The port. Default: 5000, or else any free one.")
    ] = None,
    on_socket: Annotated[
        bool, Option("--socket/--no-socket", help="Serve on a private socket for `ssh -L`, not on a port.")
    ] = False,
) -> None:
    """Browse your studies in MLflow's web interface.

    This starts a local server and prints a link. The link contains a token, so that other users cannot connect.

    Example: `schedlab ui --port 8080`
    """
    from orchestrator.tracking.ui import serve

    remote = any(name in os.environ for name in ("SSH_CONNECTION", "SLURM_JOB_ID", "PBS_JOBID"))
    has_screen = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    serve(folder, port, on_socket, remote, open_browser=has_screen and sys.stdout.isatty())
