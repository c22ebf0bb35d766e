"""`schedlab sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.cli.options import Address, Changes, DryRun, FailFast, Out, StudyFile, Trace, Trials, Workers
from orchestrator.cli.publishing import publish
from orchestrator.shipped import shipped_files
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    from sweeps.study.plan import Plan


def sweep(
    study: StudyFile,
    trace: Trace = None,
    trials: Trials = None,
    workers: Workers = None,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    fail_fast: FailFast = False,
    dry_run: DryRun = False,
) -> None:
    """Run a study, or resume or extend it."""
    run_and_publish(*prepare(study, trace, trials, out, changes), workers, address, fail_fast, dry_run)


def run_and_publish(
    plan: "Plan", path: Path, workers: int | None, address: str | None, fail_fast: bool, dry_run: bool
) -> None:
    from orchestrator.driver import executor_for, run_study

    print(_describe(plan, path), flush=True)
    if not dry_run:
        publish(run_study(plan, path, lambda: executor_for(plan, workers, address), fail_fast))


def prepare(
    study: Path,
    trace: str | None,
    trials: int | None,
    out: Path | None,
    changes: list[str] | None,
    agents: list[str] | None = None,
) -> "tuple[Plan, Path]":
    """The checked plan, and its folder."""
    from orchestrator.cli.output import warn
    from orchestrator.store.store import check_folder, default_folder
    from sim_engine.base.documents import parse_assignments
    from sweeps.loading import load_plan, open_folder, reload_plan

    if study.is_dir():
        if trace or agents:
            raise InputError(f"{study} is a folder, whose study is fixed but for --trials and limits.")
        plan, out = reload_plan(open_folder(study), trials, parse_assignments(changes or ())), out or study
    elif study.suffix == ".py":
        raise InputError(f"{study} is Python, and a study is YAML. List it under a study's 'plugins'.")
    elif not study.exists() and study in shipped_files():
        raise InputError(f"{study} is not here yet. `schedlab init` copies it, with the other shipped studies.")
    else:
        given: dict[str, Any] = {"training.agents": agents} if agents else {}
        given |= parse_assignments(changes or ()) | ({"search.trials": trials} if trials else {})
        plan = load_plan(study, given, trace)
    warn(f"{item['name']}: {warning}" for item in plan.workload_records() for warning in item["warnings"])
    path = out or default_folder(plan)
    check_folder(path, plan)
    return plan, path


def _describe(plan: "Plan", path: Path) -> str:
    from sweeps.study.checks import sample_settings

    lines = [
        f"{item.name}{' (synthetic)' * item.synthetic}: {len(item):,} of {item.jobs_read:,} jobs on "
        f"{item.machine_size:,} processors, offered load {item.load:.2f}"
        for item in plan.workloads
    ]
    study, draws = plan.study, set(map(plan.draws, sample_settings(plan.study)))
    train, held_out = (len(plan.in_period(period, all(draws))) for period in ("train", "held_out"))
    seeds = f", times {study.seeds} seeds if it draws random numbers" if len(draws) > 1 else ""
    if training := plan.study.agent_training:
        lines += [
            f"{entry.title}: {training.seeds} seed{'s' * (training.seeds > 1)} of {entry.total_updates:,} "
            f"updates, each on {entry.episodes:,} episodes of {entry.episode_jobs:,} jobs"
            + ", after a search of hyperparameters"
            * bool(entry.space)
            for entry in training.agents
        ]
    search = f"{plan.trials:,} trials of {plan.study.search.sampler}; " * (not training or bool(plan.study.space))
    lines.append(
        f"{search}simulations per policy: {train:,} in training, {held_out:,} held out{seeds}; results in {path}"
    )
    if not any(draws):
        lines.append(f"Nothing here draws random numbers, so each window is replayed once, not {study.seeds} times.")
    return "\n".join(lines)
