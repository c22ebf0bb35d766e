"""An estimate in Python that is called with several jobs at once."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from policies.parameters import Duration, StageParameter, checked
from policies.stages.function import CALL, UserCode
from policies.stages.job import column_for
from policies.stages.job_facts import Sight
from policies.stages.scorers import ScoringScope, UserScorer
from sim_engine.base.errors import PolicyError, excerpt
from sim_engine.core.jobs import replan_end
from sim_engine.core.queue import dequeue, enqueue
from sim_engine.core.state import FINISHED, FUTURE, QUEUED, RUNNING, Batch, State
from sim_engine.native import Floats, Ints, compiled
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload

EVERY = "batch_every"


class Jobs:
    """Several jobs, as an estimate with `batch=True` gets them. Each attribute of a `Job` is a NumPy array here.

    Example:
        >>> import schedlab
        >>> @schedlab.estimate(batch=True)
        ... def at_most_an_hour(jobs: schedlab.Jobs):
        ...     return jobs.limit.clip(max=3600)
    """

    def __init__(self, state: State, numbers: Ints, sight: Sight, workload: Workload | None) -> None:
        self._sight, self._workload, self._stream = sight, workload, state.policy_stream
        self.number, self.submit = numbers.copy(), state.log_submit[numbers] - state.origin
        self.size, self.user = state.log_size[numbers], state.log_user[numbers]
        self.limit, self.estimate = state.log_limit[numbers], state.log_limit[numbers]
        self.machine_size = np.full(len(numbers), state.machine_size)

    def __len__(self) -> int:
        return len(self.number)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "random":
            return np.array([uniform(self._stream, job) for job in self.number.tolist()])
        return column_for(self._workload, self._sight, name)[self.number]


@compiled
def _revise(state: State, job: int, estimate: float) -> None:
    """Replace the limit that a job has been planned with so far. A job that has outlived the estimate keeps it."""
    if state.status[job] == RUNNING:
        end = state.start[job] + (state.planned_end[job] - state.start[job]) * (estimate / state.estimate[job])
        if end > state.now and end != state.planned_end[job]:
            state.estimate[job] = estimate
            replan_end(state, job, end)
    elif estimate != state.estimate[job]:
        state.estimate[job] = estimate
        if state.status[job] == QUEUED:
            dequeue(state, job)
            enqueue(state, job)
            state.disruptions += 1


class BatchEstimator(UserScorer):
    every: float
    due: float  # the next arrival from this time on brings a call
    _ready: dict[int, float]  # the estimates of jobs that have yet to arrive in this instant
    _pending: list[int]  # the jobs that are planned with their limits until the next call

    def score(self, state: State, batch: Batch) -> None:
        job = batch.job.item(0)
        if job not in self._ready:
            is_own = state.estimator is self  # else an order asks, for a job that it is about to rank
            if is_own and self.every and state.began <= state.now < self.due:
                self._pending.append(job)
                batch.key[0] = state.limit[job]
                return
            self._estimate_all(state, _arriving_with(state, job) if is_own else [job])
        batch.key[0] = self._ready.pop(job)

    def _estimate_all(self, state: State, arriving: list[int]) -> None:
        earlier = [job for job in self._pending if state.status[job] != FINISHED and not state.ran_before[job]]
        estimates = self._call(state, np.array(earlier + arriving)).tolist()
        for job, estimate in zip(earlier, estimates, strict=False):
            _revise(state, job, estimate)
        self._pending = []
        self._ready |= zip(arriving, estimates[len(earlier) :], strict=True)
        if self.every and state.now >= state.began:
            self.due = state.origin + (math.floor((state.now - state.origin) / self.every) + 1) * self.every

    def _call(self, state: State, numbers: Ints) -> Floats:
        scope = self.scope
        answer = scope.call(CALL, Jobs(state, numbers, scope.sight(CALL), scope._workload))
        try:
            estimates = np.asarray(answer, np.float64).reshape(len(numbers))
        except (TypeError, ValueError):
            problem = (
                f"returned {excerpt(answer)} for a batch of {len(numbers):,}; it must return a number for each job"
            )
            raise PolicyError(f"{scope._code.source}: '{scope._code.name}' {problem}.") from None
        if not (is_valid := (estimates > 0) & (estimates < math.inf)).all():
            state.refuse_estimate(numbers.item(is_valid.argmin()), estimates.item(is_valid.argmin()))
        return estimates

    def knows_every_job(self) -> bool:
        return True


def _arriving_with(state: State, job: int) -> list[int]:
    """The job, and the others that the scheduler learns of before its next pass. A workflow's tasks come singly."""
    stop = int(state.log_submit.searchsorted(state.now, "right")) if state.status[job] == FUTURE else 0
    hidden = state.dependencies.hidden
    return [job, *(other for other in range(job + 1, stop) if not (len(hidden) and hidden[other]))]


def every_parameter(batch: Any) -> StageParameter:
    meaning = (
        "Call the estimate at most once in this time, and plan with limits until then. 0 calls it at each arrival."
    )
    return StageParameter(
        EVERY, Annotated[Duration, meaning], 0.0 if batch is True else checked("batch", Duration, batch)
    )


def batch_builder(code: UserCode) -> Callable[..., BatchEstimator]:
    def build(**values: Any) -> Any:
        every = values.pop(EVERY)
        stage = BatchEstimator.around(ScoringScope.of(code, values), every=every, due=-math.inf)
        stage._ready, stage._pending = {}, []
        return stage

    return build
