"""`schedlab sweep` and `schedlab train`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from orchestrator.cli.options import Address, Changes, Out, Trials, Workers, changed_keys
from orchestrator.output.terminal import marked, warn
from orchestrator.places import shipped_files
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    from sweeps.study.plan import Plan

STUDY_HELP = "The study's YAML file, or the folder of an earlier run to resume or extend."
StudyFile = Annotated[Path, Argument(metavar="STUDY", help=STUDY_HELP)]
DryRun = Annotated[bool, Option("--dry-run", help="Check the study and say what it would run.")]
Agents = Annotated[
    list[str] | None,
    Option("--agent", metavar="NAME", help="Train this agent instead of those in the study; may be repeated."),
]


@dataclass(frozen=True)
class StudyOptions:
    """The options of every command that runs a study, whether here or in a batch job."""

    trace: Annotated[
        str | None, Option(metavar="LOG", help="Use this log or site folder instead of the study's workloads.")
    ] = None
    trials: Trials = None
    out: Out = None
    changes: Changes = None
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop at the first simulation that fails.")] = False

    def load(
        self, study: Path, agents: list[str] | None = None, keys: Mapping[str, Any] | None = None
    ) -> "tuple[Plan, Path]":
        """Return the study's checked plan, and the folder for its results. `keys` come from further options."""
        from orchestrator.store.store import check_folder, default_folder
        from sweeps.loading import load_plan, open_folder, reload_plan

        if study.is_dir():
            if self.trace or agents or keys:
                given = "the site's options" if keys else "--trace and --agent"
                raise InputError(f"{given} cannot change the stored study in {study}. Name its YAML file.")
            plan, path = reload_plan(open_folder(study), self.trials, changed_keys(self.changes)), self.out or study
        elif study.suffix == ".py":
            raise InputError(f"{study} is a Python file, but a study is YAML. List it under a study's 'plugins'.")
        elif not study.exists() and study in shipped_files():
            raise InputError(f"{study} is an example study that is not in this folder yet. `schedlab init` copies it.")
        else:
            changes = ({"training.agents": agents} if agents else {}) | dict(keys or {})
            changes |= changed_keys(self.changes, self.trials)
            plan = load_plan(study, changes, self.trace)
            path = self.out or default_folder(plan)
        warn(f"{item['name']}: {warning}" for item in plan.workload_records() for warning in item["warnings"])
        check_folder(path, plan)
        return plan, path


@dataclass(frozen=True)
class SweepOptions(StudyOptions):
    workers: Workers = None
    address: Address = None
    dry_run: DryRun = False

    def run(self, plan: "Plan", path: Path) -> None:
        from orchestrator.driver import executor_for, run_study

        print_plan(plan, path)
        if not self.dry_run:
            folder = run_study(plan, path, lambda: executor_for(plan, self.workers, self.address), self.fail_fast)
            from orchestrator.output.study_summary import present_study

            present_study(folder)


def sweep(study: StudyFile, options: SweepOptions) -> None:
    """Run a study: search for the best settings, or compare policies.

    Which settings do best on the study's objectives, and do they beat its baselines? Repeat the command to resume an
    interrupted study, or raise --trials to extend a finished one.

    --set takes any key of a study file, such as search.sampler=tpe. The manual's page reference/keys.md lists them.

    Example: `schedlab sweep conf/quickstart.yaml --trials 100`
    """
    options.run(*options.load(study))


def train(study: StudyFile, options: SweepOptions, agents: Agents = None) -> None:
    """Train scheduling agents by reinforcement learning.

    Can a trained agent beat the study's baselines on jobs that it has not seen? Repeat the command to resume
    interrupted training. `schedlab list` shows the agents.

    --set takes any key of a study file, such as training.seeds=3. The manual's page reference/keys.md lists them.

    Example: `schedlab train conf/train.yaml --agent ppo`
    """
    plan, path = options.load(study, agents)
    if not plan.study.agent_training:
        raise InputError(f"{study} has no key 'training'. Add it, or name an agent, as in --agent ppo.")
    options.run(plan, path)


def print_plan(plan: "Plan", path: Path) -> None:
    from sweeps.kinds.whatif.run import WhatIfPlan
    from sweeps.study.checks import sample_settings

    if isinstance(plan, WhatIfPlan):
        print(*plan.outline(), f"Results go to {path}", sep="\n", flush=True)
        return
    for item in plan.workloads:
        print(
            f"Workload {marked(item.name, item.synthetic)}: {len(item.foreground):,} of {item.jobs_read:,} jobs "
            f"on {item.machine_size:,} processors, offered load {item.load:.2f}"
        )
    study, is_random = plan.study, set(map(plan.draws, sample_settings(plan.study)))
    if training := study.agent_training:
        for agent in training.agents:
            seeds = "1 seed" if training.seeds == 1 else f"{training.seeds} seeds"
            search = ", after a search of hyperparameters" if agent.space else ""
            print(
                f"Training {agent.title}: {seeds} of {agent.total_updates:,} updates, "
                f"each update on {agent.episodes:,} episodes of {agent.episode_jobs:,} jobs{search}"
            )
    if study.space or not training:
        print(f"Search: {plan.trials:,} trials, chosen by the sampler {study.search.sampler}")
    in_training, held_out = (len(plan.in_period(period, all(is_random))) for period in ("train", "held_out"))
    print(f"Simulations per policy: {in_training:,} in the training period, {held_out:,} in the held-out period")
    if len(is_random) > 1:
        print(f"A policy that uses random numbers repeats each simulation with {study.seeds} seeds.")
    elif not any(is_random):
        print(f"Nothing in this study is random, so each segment is replayed once, not {study.seeds} times.")
    print(f"Results go to {path}", flush=True)
