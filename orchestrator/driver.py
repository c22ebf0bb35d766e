"""Running a study in its folder: training its agents, then its campaign, while storing results and heeding signals."""

import functools
import math
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from orchestrator.errors import RunError, StoppedError
from orchestrator.execution.executor import Executor, InProcess, drive
from orchestrator.interrupts import STOP_SIGNALS, abandon_task, saving_if_stuck
from orchestrator.processes import handling
from orchestrator.progress import ProgressDisplay
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.store import Store, check_has_sampler, is_done, writing
from sim_engine.base.units import format_duration
from sweeps.evaluation.candidates import TrainedAgent
from sweeps.evaluation.course import Course
from sweeps.evaluation.remeasuring import Remeasuring
from sweeps.kinds.registry import campaign_for
from sweeps.loading import open_folder
from sweeps.report.table import metric_cell
from sweeps.stored.folder import StudyFolder
from sweeps.study.plan import Plan
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.trainer import AgentRun, Trainer

_DRAIN_SECONDS = 3.0  # for batches that are under way when a run stops
_FEW_RUNS = 3  # with up to this many training runs, every validation is shown


def executor_for(plan: Plan, workers: int | None, address: str | None) -> AbstractContextManager[Executor]:
    """With 0 workers, this process; otherwise Ray, with one worker per CPU unless told."""
    if workers == 0:
        return nullcontext(InProcess(plan))
    from orchestrator.execution.on_ray import ray_pool

    return ray_pool(plan, workers, address)


def run_study(
    plan: Plan,
    path: Path,
    open_executor: Callable[[], AbstractContextManager[Executor]],
    fail_fast: bool = False,
    sampler: Any = None,
) -> StudyFolder:
    """Run, resume or extend a study in its folder. The executor is opened only if there is something to run.

    `sampler` is the object for which the study's `search.sampler` stands, if the user has made one.
    """
    if sampler is None:
        check_has_sampler(path, plan)
    try:
        with writing(path, plan) as earlier:
            if not is_done(earlier, plan):
                with closing(Store(path, plan, earlier)) as store:
                    _StudyRun(plan, store, fail_fast, sampler).to_the_end(open_executor)
    except OSError as error:
        raise RunError(
            f"{path} cannot be written: {error.strerror or error}. What was stored is safe; "
            "once that is mended, the same command resumes the study."
        ) from error
    return open_folder(path)


class _StudyRun:
    def __init__(self, plan: Plan, store: Store, fail_fast: bool, sampler: Any) -> None:
        self._past = replace(store.past, sampler=sampler)
        self._plan, self._store, self._fail_fast = plan, store, fail_fast
        self._signal: int | None = None
        self._failure: str | None = None

    def to_the_end(self, open_executor: Callable[[], AbstractContextManager[Executor]]) -> None:
        with ExitStack() as stack:

            @functools.cache
            def executor() -> Executor:
                opened = stack.enter_context(open_executor())
                stack.enter_context(self._catching_signals())
                stack.enter_context(saving_if_stuck(self._store.flush))
                stack.callback(self._store.flush)  # first, since leaving a broken cluster can take long
                return opened

            known = list(self._store.stored(retry_crashes=not self._fail_fast))
            agents = self._train(executor()) if self._plan.study.agent_training else []
            campaign = campaign_for(self._plan, known, self._store.has_tables, agents, self._past)
            with ProgressDisplay(*campaign.progress[1:]) as display:
                if campaign.outcomes:
                    display.say(f"Resuming with {len(campaign.outcomes):,} stored simulations.")
                while campaign.advance(1) and not campaign.ready:
                    pass
                if not campaign.done:
                    self._search(campaign, executor(), display)
            if not self._must_stop() and (missing := Remeasuring(campaign, self._store.has_tables)).total:
                self._remeasure(missing, executor())
                campaign = campaign_for(
                    self._plan, missing.outcomes.values(), self._store.has_tables, agents, self._past
                )
                while campaign.advance(1):
                    pass
        if self._store.full:
            raise self._store.full
        if self._failure:
            raise RunError(self._failure)
        if self._signal:
            raise StoppedError(self._signal, len(campaign.outcomes))
        self._store.finish(campaign)

    def _must_stop(self) -> object:
        return self._signal or self._failure or self._store.full

    def _remeasure(self, missing: Remeasuring, executor: Executor) -> None:
        with ProgressDisplay(missing.total, "simulations") as display:
            display.say(f"Replaying {missing.total:,} simulations for the new metrics.")
            for outcomes in drive(missing, executor, self._must_stop, _DRAIN_SECONDS):
                self._store.add([missing.completed(outcome) for outcome in outcomes if not outcome.error])
                if errors := [outcome.error for outcome in outcomes if outcome.error]:
                    raise RunError(
                        f"a replay for a new metric failed: {str(errors[0]).rstrip('.')}. "
                        "The earlier results are safe. Mend or remove the metric, and run the study again."
                    )
                display.update(missing.recorded, missing.recorded, executor.workers)
            display.update(missing.recorded, missing.recorded, executor.workers, last=True)

    def _train(self, executor: Executor) -> list[TrainedAgent]:
        """The learners run in this process. After a signal or a failed rollout, every whole update is saved."""

        def on_step(item: AgentRun) -> None:
            checkpoints.save(trainer.runs.values())
            if item.run.finished or (len(trainer.runs) <= _FEW_RUNS and "validation" in item.run.curve[-1]):
                display.say(_validation_line(item))
            display.update(trainer.updates, rollouts, executor.workers)

        checkpoints, rollouts = Checkpoints(self._store.path), 0
        trainer = Trainer(cast(WorkloadPlan, self._plan), checkpoints.read, on_step)
        with ProgressDisplay(trainer.expected_updates, "updates", "rollouts") as display:
            if trainer.updates:
                display.say(f"Resuming with {trainer.updates:,} stored updates.")
            for outcomes in drive(trainer, executor, lambda: self._signal):
                self._store.keep_records()
                rollouts += len(outcomes)
                if errors := [outcome.error for outcome in outcomes if outcome.error]:
                    checkpoints.save(trainer.runs.values(), now=True)
                    raise RunError(f"a rollout failed: {errors[0]} The updates so far are saved.")
            checkpoints.save(trainer.runs.values(), now=True)
        if self._signal:
            raise StoppedError(self._signal, trainer.updates, "updates")
        return self._store.add_training(trainer)

    def _search(self, campaign: Course, executor: Executor, display: ProgressDisplay) -> None:
        simulations, warned = 0, False
        exchanges = drive(campaign, executor, self._must_stop, _DRAIN_SECONDS)
        for outcomes in exchanges:
            self._store.add(outcomes)
            for outcome in (outcome for outcome in outcomes if outcome.error):
                candidate, error = campaign.failure(outcome)
                who, params = candidate.label, ", ".join(f"{key}={value}" for key, value in candidate.params.items())
                display.failure(who, f"{error} ({params})" if params else error)
                if self._fail_fast:
                    self._failure = f"{who} failed, and --fail-fast is on. The same command goes on from here."
            simulations, workers = simulations + len(outcomes), executor.workers
            display.follow(*campaign.progress, simulations, workers)
            if workers > 1 and not warned and 2 * workers > (supply := campaign.most_in_flight or math.inf):
                warned = True
                display.say(f"Warning: only {supply} simulations can be in flight. Raise search.in_flight.")
        display.follow(*campaign.progress, simulations, executor.workers, last=True)

    def _catching_signals(self) -> AbstractContextManager[None]:
        """Stop in good order at the first signal, and at once at the second Ctrl-C."""

        def note(number: int, frame: Any) -> None:
            if self._signal and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._signal = number
            abandon_task(frame)

        is_main = threading.current_thread() is threading.main_thread()
        wanted = [number for number in STOP_SIGNALS if is_main and signal.getsignal(number) != signal.SIG_IGN]
        return handling(wanted, note)


def _validation_line(item: AgentRun) -> str:
    run = item.run
    point = run.best_point if run.finished else run.curve[-1]
    metrics = {key.removeprefix("validation_"): value for key, value in point.items() if key.startswith("validation_")}
    figures = ", ".join(f"{name} {metric_cell(name, value).text}" for name, value in metrics.items())
    bound = f", with a horizon of {format_duration(run.horizon)}" if run.finished and run.horizon < math.inf else ""
    return (
        f"{item.label} {'keeps' if run.finished else 'at'} update {point['update']} of {run.total}{bound}; "
        f"on the validation period: {figures}, fitness {point['validation']:.4g}"
    )
