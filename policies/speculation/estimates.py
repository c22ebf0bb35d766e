"""Requests from a job's run-time distribution, which it states or which is learnt from its user's latest jobs."""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from policies.prediction.latest import Latest, kept, new_latest, ranked, remember
from policies.prediction.predictor import NEEDS_USERS, ByRequest
from policies.registry import Role, register_stage
from policies.speculation.sequences import Costs, Programme, best_requests, solve
from sim_engine.base.documents import Number, Whole
from sim_engine.combinations.rules import Conflicts, Needs
from sim_engine.core.jobs import run_time
from sim_engine.core.state import Batch, Scorer, State, View
from sim_engine.native import Block, Floats, Ints, address_of, call_python, cast, compiled, floats, inlined, ints
from sim_engine.workloads.arrays import applications
from sim_engine.workloads.distributions import law_in
from sim_engine.workloads.workload import Workload

_POINTS = 200  # the number of values to which a stated distribution is rounded


class Learning(NamedTuple):
    learn: Annotated[bool, "Ignore the run-time distributions that jobs state, and always learn them."] = False
    memory: Annotated[Whole, Field(ge=1, le=200), "How many finished jobs are kept per user."] = 20
    by_request: ByRequest = False


class Attempts(Block):
    """Sequences of attempts, end to end."""

    milestone: Floats
    saves: Ints
    count: int


def _states_distribution(workload: Workload) -> NDArray[np.bool_]:
    texts, text_of_job = workload.texts("runtime_law")
    return np.array([text != "" for text in texts])[text_of_job] & ~workload.on_demand


class Speculation(Scorer):
    """It keeps hidden run times in order to simulate checkpoints. A request uses only those of finished jobs."""

    programme: Programme
    steps: Attempts
    margin: float
    mean_only: bool

    # Per job
    step: Ints  # its attempt's place in `steps`
    stop: Ints  # the end of its sequence there; 0 until it has one
    saved: Floats  # the milestone of its last checkpoint
    whole: Floats  # its run time from scratch
    user: Ints  # -1 for nobody

    run_times: Latest  # a series per user
    seen: int  # of `View.finished`

    _costs: Costs
    _learning: Learning

    def prepare(self, workload: Workload) -> None:
        count = len(workload)
        self.step, self.stop, self.saved, self.whole = ints(count), ints(count), floats(count), floats(count)
        texts, text_of_job = workload.texts("runtime_law")
        stated = _states_distribution(workload) & (not self._learning.learn)
        self.user = np.full(count, -1)
        if workload.has_users or self._learning.by_request:
            self.user = applications(workload) if self._learning.by_request else workload.user_number
        self.run_times = new_latest(self.user.max() + 1, self.run_times.memory)
        self.user = np.where(workload.on_demand, -1, self.user)

        kinds, kind = np.unique(np.column_stack([text_of_job, workload.limit])[stated], axis=0, return_inverse=True)
        sequences = [_stated(texts[int(at)], limit, self._costs, self.mean_only) for at, limit in kinds.tolist()]
        edges = np.cumsum([0, *(len(milestones) for milestones, _ in sequences)])
        self.step[stated], self.stop[stated] = edges[kind], edges[kind + 1]
        self.steps = Attempts(
            milestone=np.concatenate([*(milestones for milestones, _ in sequences), floats()]),
            saves=np.concatenate([*(saves for _, saves in sequences), ints()]),
            count=edges[-1],
        )


@lru_cache(maxsize=256)
def _stated(text: str, limit: float, costs: Costs, mean_only: bool) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    distribution = law_in(text)
    if mean_only and distribution.law != "discrete":  # rounding up would bias it
        return (float(np.minimum(distribution.quantiles((np.arange(10_000) + 0.5) / 10_000), limit).mean()),), (False,)
    values, probabilities = distribution.discretized(_POINTS)
    values, place = np.unique(np.minimum(values, limit), return_inverse=True)
    probabilities = np.bincount(place, probabilities).astype(np.float64)
    if mean_only:
        return (min(float(values @ probabilities), limit),), (False,)
    best = best_requests(values, probabilities, costs)
    return best.milestones, best.saves


@inlined
def _learn_sequence(stage: Speculation, view: View, job: int) -> None:
    """After m similar jobs, the next is the longest with probability 1 / (m + 1), which is given to the limit."""
    programme, steps, user, limit = stage.programme, stage.steps, stage.user[job], view.limit[job]
    held = kept(stage.run_times, user) if user >= 0 else 0
    count, total = 0, 0.0
    for at in range(held + 1):
        seconds = min(ranked(stage.run_times, user, at) * stage.margin, limit) if at < held else limit
        total += seconds if at < held or not held else 0.0
        if count == 0 or seconds > programme.value[count - 1]:
            programme.value[count], programme.tail[count] = seconds, (held + 1 - at) / (held + 1)
            count += 1
    programme.count, programme.tail[count] = count, 0.0
    if stage.mean_only:
        attempts, programme.milestone[0], programme.saves[0] = 1, min(total / max(held, 1), limit), 0
    else:
        attempts = solve(programme)
    while steps.count + attempts > len(steps.saves):
        call_python(steps, "grow")
    stage.step[job], stage.stop[job] = steps.count, steps.count + attempts
    for at in range(attempts):
        steps.milestone[steps.count], steps.saves[steps.count] = programme.milestone[at], programme.saves[at]
        steps.count += 1


@inlined
def from_checkpoint(stage: Speculation, job: int, runtime: float) -> float:
    """How long the job's attempt takes to get as far as a run from scratch does in `runtime`."""
    return stage.programme.restart - stage.saved[job] + runtime if stage.saved[job] else runtime


@inlined
def request(stage: Speculation, job: int) -> float:
    steps, step = stage.steps, stage.step[job]
    return from_checkpoint(stage, job, steps.milestone[step]) + (stage.programme.checkpoint if steps.saves[step] else 0)


@inlined
def time_to_save(stage: Speculation, job: int) -> float:
    """What the attempt will spend on a checkpoint. A job that has not finished at its milestone stops to write one."""
    steps, step = stage.steps, stage.step[job]
    return stage.programme.checkpoint if steps.saves[step] and stage.whole[job] > steps.milestone[step] else 0.0


@compiled
def _first_request(stage: Speculation, view: View, batch: Batch) -> int:
    for at in range(stage.seen, view.finished_count):
        job, cut = view.finished[at], cast(view, State).progress.unfinished
        # As the predictor of an order, the stage is not asked about a job that starts before it is ranked.
        seconds = stage.whole[job] if stage.whole[job] else run_time(view, job)
        is_cancelled = view.has_dependencies and cut[job]  # which hides its run time
        if stage.user[job] >= 0 and seconds > 0 and not is_cancelled:
            remember(stage.run_times, stage.user[job], seconds)
    stage.seen = view.finished_count
    job, work = batch.job[0], cast(view, State).work
    if stage.stop[job] == 0:
        _learn_sequence(stage, view, job)
    batch.key[0], stage.whole[job] = request(stage, job), work[job]
    work[job] += time_to_save(stage, job)
    return 0


def _new_speculation(costs: Costs, margin: float, learning: Learning, mean_only: bool) -> Speculation:
    stage = Speculation.zeros(
        0,
        function=address_of(_first_request),
        programme=Programme.zeros(learning.memory + 2, **costs._asdict()),
        steps=Attempts.zeros(0),
        run_times=new_latest(0, learning.memory),
        margin=margin,
        mean_only=mean_only,
        is_sequence=not mean_only,
    )
    stage._costs, stage._learning = costs, learning
    return stage


_NEEDS_HISTORY = replace(
    NEEDS_USERS,
    reason="it learns from each user's earlier jobs unless jobs state their distributions",
    when=lambda own, run: not own["by_request"] and (own["learn"] or not _states_distribution(run.workload).any()),
)
_RULES = (
    Needs("correct=resubmit", "no other correction makes its later requests", "Set correct=resubmit."),
    Conflicts("periodic checkpoints", "both would save jobs", key="checkpoint"),
    _NEEDS_HISTORY,
)


@register_stage(Role.ESTIMATE, "speculative", rules=_RULES)
def _new_speculative(
    costs: Costs,
    *,
    margin: Annotated[Number, Field(ge=1, le=1000), "The factor on the past run times that it learns from."] = 1.1,
    learning: Learning,
) -> Speculation:
    """Requests that cost least, at alpha * time asked + beta * time used + gamma each; stop the job after each."""
    costs.check("estimate.")
    return _new_speculation(costs, margin, learning, mean_only=False)


@register_stage(Role.ESTIMATE, "mean", rules=(_NEEDS_HISTORY,))
def _new_mean(learning: Learning) -> Speculation:
    """The mean of the job's stated run-time distribution, or of its user's latest jobs."""
    return _new_speculation(Costs(beta=0.0), 1.0, learning, mean_only=True)
