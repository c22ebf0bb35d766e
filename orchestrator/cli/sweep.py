"""`schedlab sweep` and `schedlab train`."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from orchestrator.cli.options import Address, Changes, Json, Out, Trials, Workers, changed_keys
from orchestrator.output.plan_summary import print_plan
from orchestrator.output.terminal import print_json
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
        from orchestrator.api.request import Request

        return Request(study, self.out, self.trace, self.trials, agents, changed_keys(self.changes), keys or {}).load()


@dataclass(frozen=True)
class SweepOptions(StudyOptions):
    workers: Workers = None
    address: Address = None
    dry_run: DryRun = False
    as_json: Json = False

    def run(self, study: Path, agents: list[str] | None = None, must_train: bool = False) -> None:
        from orchestrator.driver import executor_for, run_study

        recommendation = None
        with redirect_stdout(sys.stderr if self.as_json else sys.stdout):
            plan, path = self.load(study, agents)
            if must_train and not plan.study.agent_training:
                raise InputError(f"{study} has no key 'training'. Add it, or name an agent, as in --agent ppo.")
            print_plan(plan, path)
            if not self.dry_run:
                folder = run_study(plan, path, lambda: executor_for(plan, self.workers, self.address), self.fail_fast)
                from orchestrator.output.study_summary import present_study
                from sweeps.kinds.registry import reporter_for

                present_study(folder)
                recommendation = reporter_for(folder).recommendation() if self.as_json else None
        if self.as_json:
            recommended = recommendation and recommendation.content()
            print_json({"folder": str(path), "trials": plan.trials, "recommended": recommended})


def sweep(study: StudyFile, options: SweepOptions) -> None:
    """Run a study: search for the best settings, or compare policies.

    Which settings do best on the study's objectives, and do they beat its baselines? Repeat the command to resume an
    interrupted study, or raise --trials to extend a finished one.

    --set takes any key of a study file, such as search.sampler=tpe. The manual's page reference/keys.md lists them.

    Example: `schedlab sweep conf/quickstart.yaml --trials 100`
    """
    options.run(study)


def train(study: StudyFile, options: SweepOptions, agents: Agents = None) -> None:
    """Train scheduling agents by reinforcement learning.

    Can a trained agent beat the study's baselines on jobs that it has not seen? Repeat the command to resume
    interrupted training. `schedlab list` shows the agents.

    --set takes any key of a study file, such as training.seeds=3. The manual's page reference/keys.md lists them.

    Example: `schedlab train conf/train.yaml --agent ppo`
    """
    options.run(study, agents, must_train=True)
