"""The loop that joins a trainer, an executor and the checkpoints. The learners run in this process."""

from collections.abc import Callable

from orchestrator.errors import RunError
from orchestrator.execution.executor import Executor
from orchestrator.progress import ProgressDisplay
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.store import Store
from sweeps.report.table import metric_cell
from sweeps.study.plan import Plan
from sweeps.training.trainer import Trainer

_FEW_RUNS = 3  # up to this many, every validation is shown


class TrainingLoop:
    def __init__(self, plan: Plan, store: Store) -> None:
        self._store, self._checkpoints = store, Checkpoints(store.path)
        self.trainer = Trainer(plan, self._checkpoints.read)
        self._shown = {run.id: self._news(run.id) for run in self.trainer.runs.values()}

    @property
    def updates(self) -> int:
        return sum(run.updates for run in self.trainer.runs.values())

    def drive(self, executor: Executor, must_stop: Callable[[], bool]) -> None:
        """Train to the end, or until told to stop. Either way, every whole update is then saved."""
        trainer, rollouts = self.trainer, 0
        with ProgressDisplay(trainer.expected_updates, "updates", "rollouts") as display:
            if self.updates:
                display.say(f"Resuming with {self.updates:,} stored updates.")
            while not (trainer.done or must_stop()):
                stepped = trainer.advance(2 + executor.workers // 2)
                outcomes = executor.exchange(trainer.ready, 0.0 if stepped else 0.1)
                self._store.keep_records()
                for outcome in outcomes:
                    if outcome.error:
                        self._checkpoints.save(trainer.runs.values(), now=True)
                        raise RunError(f"a rollout failed: {outcome.error} The updates so far are saved.")
                    trainer.record(outcome.task_id, outcome.report)
                    rollouts += 1
                if stepped:
                    self._checkpoints.save(trainer.runs.values())
                    self._tell(display)
                    display.update(self.updates, rollouts, executor.workers)
            self._checkpoints.save(trainer.runs.values(), now=True)

    def _news(self, run_id: str) -> tuple[int, bool]:
        """What there is to tell of a run: its last validated update, or -1, and whether it has finished."""
        run = self.trainer.runs[run_id]
        if len(self.trainer.runs) > _FEW_RUNS:
            return -1, run.finished
        return next((int(point["update"]) for point in reversed(run.curve) if "validation" in point), -1), run.finished

    def _tell(self, display: ProgressDisplay) -> None:
        for candidate in self.trainer.candidates:
            run, news = candidate.run, self._news(candidate.run.id)
            if news != self._shown.get(run.id, (-1, False)) and (run.finished or news[0] >= 0):
                self._shown[run.id] = news
                point = run.best_point if run.finished else run.curve[news[0]]
                metrics = [
                    (key.removeprefix("validation_"), value)
                    for key, value in point.items()
                    if key.startswith("validation_")
                ]
                figures = ", ".join(f"{name} {metric_cell(name, value).text}" for name, value in metrics)
                display.say(
                    f"{candidate.label} {'keeps' if run.finished else 'at'} update {point['update']} of {run.total}; "
                    f"on the validation period: {figures}, fitness {point['validation']:.4g}"
                )
