"""`schedlab sweep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from orchestrator.cli.options import Address, Changes, FailFast, Out, StudyFile, Trace, Trials, Workers
from orchestrator.errors import RunError
from sim_engine.errors import InputError

if TYPE_CHECKING:
    from sweeps.folder import StudyFolder
    from sweeps.study.plan import Plan

_FRONT_ROWS = 12


def sweep(
    study: StudyFile,
    trace: Trace = None,
    trials: Trials = None,
    workers: Workers = None,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    fail_fast: FailFast = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study and say what it would run.")] = False,
) -> None:
    """Run a study, or resume or extend it."""
    from orchestrator.driver import executor_for, run_study

    plan, path = prepare(study, trace, trials, out, changes)
    print(_describe(plan, path), flush=True)
    if not dry_run:
        publish(run_study(plan, path, lambda: executor_for(plan, workers, address), fail_fast))


def prepare(
    study: Path, trace: str | None, trials: int | None, out: Path | None, changes: list[str] | None
) -> "tuple[Plan, Path]":
    """The checked plan, and its folder."""
    from orchestrator.cli.output import warn
    from orchestrator.store.store import check_folder, default_folder
    from sim_engine.documents import parse_assignments
    from sweeps.folder import StudyFolder
    from sweeps.study.loading import load_plan, reload_plan

    if study.is_dir():
        if trace or changes or out:
            raise InputError(f"{study} is a folder, whose study is fixed; only --trials can change it.")
        plan, out = reload_plan(StudyFolder(study), trials), study
    else:
        plan = load_plan(study, parse_assignments(changes or ()) | ({"search.trials": trials} if trials else {}), trace)
    warn(f"{workload.name}: {warning}" for workload in plan.workloads for warning in workload.warnings)
    path = out or default_folder(plan)
    check_folder(path, plan)
    return plan, path


def _describe(plan: "Plan", path: Path) -> str:
    lines = [
        f"{item.name}{' (synthetic)' * item.synthetic}: {len(item):,} of {item.jobs_read:,} jobs on "
        f"{item.machine_size:,} processors, offered load {item.load:.2f}"
        for item in plan.workloads
    ]
    train, held_out = len(plan.in_period("train")), len(plan.in_period("held_out"))
    lines.append(
        f"{plan.trials:,} trials of {plan.study.search.sampler}; simulations per policy: {train:,} in training, "
        f"{held_out:,} held out; results in {path}"
    )
    return "\n".join(lines)


def report_and_track(folder: "StudyFolder", user_names: bool = False) -> list[str]:
    """Write the report and update MLflow. Return where each is; a failure only warns."""
    from orchestrator.cli.output import warn
    from orchestrator.tracking.places import RUNS, STORE, store_for
    from sweeps.report.study_report import write_report

    quoted = shlex.quote(str(folder.path))
    links = []
    try:
        links.append(f"Report: {write_report(folder, user_names)}")
    except (OSError, InputError) as error:
        warn([f"the report was not written ({error}). Try again with: schedlab report {quoted}"])
    if (tracking := folder.study.tracking).enabled:
        from orchestrator.tracking.track import track

        try:
            track(folder, tracking.uri)
            shared = store_for(folder.path) == RUNS / STORE
            links.append(
                f"MLflow: {tracking.uri or ('make ui, or schedlab ui' if shared else f'schedlab ui {quoted}')}"
            )
        except (RunError, InputError) as error:
            warn([f"{error}\nThe results are safe. Try again with: schedlab track {quoted}"])

    return links


def publish(folder: "StudyFolder") -> bool:
    """Write the report, update MLflow and print the front. A failure of the first two only warns, and gives False."""
    from orchestrator.cli.output import print_table
    from sweeps.report.entries import Results
    from sweeps.report.summary import PERIOD_NAMES, front_table, thinned_front, verdict

    results, links = Results(folder), report_and_track(folder)
    shown = thinned_front(results, _FRONT_ROWS)
    some = f" ({len(shown)} of {len(results.chosen)} trials)" * (len(shown) < len(results.chosen))
    print(f"\nThe front{some} and the baselines on the {PERIOD_NAMES[results.period]} period\n")
    print_table(front_table(results, shown, [results.period]))
    print("", *filter(None, [verdict(results), *results.notes()]), "", *links, sep="\n")
    if not results.counts["complete"]:
        raise RunError(f"every trial failed. The first: {folder.trials['error'][0].as_py()}")
    return len(links) == 1 + folder.study.tracking.enabled
