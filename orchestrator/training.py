"""Driving a trainer, with its checkpoints and its progress. The learners run in this process."""

from collections.abc import Callable

from orchestrator.errors import RunError
from orchestrator.execution.executor import Executor, drive
from orchestrator.progress import ProgressDisplay
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.store import Store
from sweeps.report.table import metric_cell
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.trainer import AgentRun, Trainer

_FEW_RUNS = 3  # up to this many, every validation is shown


def train(plan: WorkloadPlan, store: Store, executor: Executor, must_stop: Callable[[], object]) -> Trainer:
    """Train to the end, or until `must_stop`. Either way, every whole update is then saved."""

    def on_step(item: AgentRun) -> None:
        checkpoints.save(trainer.runs.values())
        if item.run.finished or (len(trainer.runs) <= _FEW_RUNS and "validation" in item.run.curve[-1]):
            display.say(_validation_line(item))
        display.update(trainer.updates, rollouts, executor.workers)

    checkpoints, rollouts = Checkpoints(store.path), 0
    trainer = Trainer(plan, checkpoints.read, on_step)
    with ProgressDisplay(trainer.expected_updates, "updates", "rollouts") as display:
        if trainer.updates:
            display.say(f"Resuming with {trainer.updates:,} stored updates.")
        for outcomes in drive(trainer, executor, must_stop):
            store.keep_records()
            rollouts += len(outcomes)
            if errors := [outcome.error for outcome in outcomes if outcome.error]:
                checkpoints.save(trainer.runs.values(), now=True)
                raise RunError(f"a rollout failed: {errors[0]} The updates so far are saved.")
        checkpoints.save(trainer.runs.values(), now=True)
    return trainer


def _validation_line(item: AgentRun) -> str:
    run = item.run
    point = run.best_point if run.finished else run.curve[-1]
    metrics = {key.removeprefix("validation_"): value for key, value in point.items() if key.startswith("validation_")}
    figures = ", ".join(f"{name} {metric_cell(name, value).text}" for name, value in metrics.items())
    return (
        f"{item.label} {'keeps' if run.finished else 'at'} update {point['update']} of {run.total}; "
        f"on the validation period: {figures}, fitness {point['validation']:.4g}"
    )
