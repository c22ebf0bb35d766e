"""Rollouts as units of work."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from policies.common.demands import resource_names
from policies.learning.episodes import Source, episode_at, with_tail
from policies.learning.recipes import Recipe
from policies.learning.rollouts import EpisodeResult, RolloutPolicy, roll_out
from policies.learning.signals import STEP_REWARDS
from policies.registry import REWARDS
from sim_engine import InputError, Workload, simulate
from sweeps.evaluation.tasks import Evaluator, Outcome
from sweeps.study.policies import PolicyAndEffects
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.periods import Histories, Part, training_episodes

_WARM_UP_JOBS = 100  # of which an effect may refuse some


class RolloutReport(NamedTuple):
    results: list[EpisodeResult]  # per policy
    references: list[Mapping[str, float]]  # the metrics of each reference policy
    seconds: float  # of processor time


class Rollout(NamedTuple):
    """One episode, run by each of several policies: one that is drawn from a `Source`, or the whole of a `Part`.

    If `jobs` is above 0, a part is cut into episodes of that length, and the scores are means over those.
    """

    id: str
    workload: int
    source: Source | Part
    jobs: int
    seed: int
    policies: tuple[RolloutPolicy, ...]
    rewards: tuple[str, ...]
    keep: bool = False  # whether to return the experience
    references: tuple[PolicyAndEffects, ...] = ()  # heuristics that also run the episode, for comparison
    metrics: tuple[str, ...] = ()  # those that the report gives; reading one of a user's calls its function
    tail: float = 0.0  # for how many seconds jobs go on arriving behind the measured ones
    replica: int = 0  # of a part; 0 is its real history

    def run(self, evaluator: Evaluator) -> Outcome[RolloutReport]:
        began, plan = time.process_time(), cast(WorkloadPlan, evaluator.plan)
        episodes = self._episodes(evaluator)
        replay, effects, results = plan.study.replay, plan.effects(self.workload), []
        options: dict[str, Any] = {"seed": self.seed, "overrun": replay.overrun, "max_events": replay.max_events}
        for policy in self.policies:
            own = [roll_out(one, policy, self.rewards, self.keep, effects=effects, **options) for one in episodes]
            scores = [result.scores for result in own if result.decisions] or [own[0].scores]
            results.append(own[0]._replace(metrics=self._kept(own[0].metrics), scores=np.mean(scores, axis=0)))
        references = [  # a baseline may change the study's effects
            self._kept(simulate(episodes[0], policy, effects=plan.effects(self.workload, changes), **options).metrics)
            for policy, changes, *_ in self.references
        ]
        return Outcome(self.id, RolloutReport(results, references, time.process_time() - began))

    def _episodes(self, evaluator: Evaluator) -> list[Workload]:
        if self.source not in get_args(Part):
            drawing = evaluator.cached(training_episodes, self.workload)
            return [drawing.draw(self.source, self.jobs, self.seed, self.tail)]
        whole = evaluator.cached(Histories, self.workload, self.source).numbered(self.replica)
        firsts = range(whole.warmup_jobs, len(whole) - self.jobs + 1, self.jobs) if self.jobs else ()
        return [episode_at(whole, first, self.jobs, self.tail) for first in firsts] or [with_tail(whole, self.tail)]

    def _kept(self, metrics: Mapping[str, float]) -> Mapping[str, float]:
        return {name: metrics[name] for name in self.metrics}


def warm_up(plan: WorkloadPlan, recipe: Recipe) -> None:
    """Compile or load the code of an agent's rollouts. This also raises if a log lacks a column that they need."""
    own_rewards = [name for name in recipe.reward if name in REWARDS]
    rewards = [STEP_REWARDS[0], *own_rewards]
    for number, workload in enumerate(plan.workloads):
        effects, design = plan.effects(number), recipe.design(resource_names(workload))
        episode, preference = (
            episode_at(workload.foreground, 0, _WARM_UP_JOBS if effects else 2),
            (1.0,) * len(design.objectives),
        )
        teacher = RolloutPolicy(design, None, recipe.settings, preference=preference, teacher=recipe.imitate or "sjf")
        for policy in (teacher, teacher._replace(vector=np.zeros(design.size, np.float32))):
            roll_out(episode, policy, rewards, keep=True, seed=plan.study.seed, effects=effects)
        if recipe.curriculum and (recipe.features or own_rewards):
            fitted = training_episodes(plan, number).draw("synthetic", len(episode), 0)
            try:
                roll_out(fitted, teacher, rewards, keep=True, seed=plan.study.seed, effects=effects)
            except InputError as error:
                remedy = "Those are the fitted jobs of the curriculum, so set curriculum to false."
                raise InputError(f"{error} {remedy}") from None
