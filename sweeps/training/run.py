"""One agent's training with one seed, as a generator that yields rollouts and is sent their reports."""

import json
import math
import time
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from policies.common.demands import resource_names
from policies.learning.algorithms import ALGORITHMS
from policies.learning.design import Vector
from policies.learning.episodes import Source
from policies.learning.learners.learner import Learner, Purpose, untrained
from policies.learning.recipes import Recipe
from policies.learning.rollouts import Experience, RolloutPolicy
from policies.learning.weights import HORIZON, Weights, new_weights
from sim_engine.native import Floats
from sweeps.study.plan import digest_of
from sweeps.study.policies import make_policy
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.fitness import Fitness
from sweeps.training.horizon import WAITS, default_horizon, tail_for
from sweeps.training.periods import Histories
from sweeps.training.rollouts import Rollout, RolloutReport

Routine = Generator[list[Rollout], list[RolloutReport], None]
Checkpoint = tuple[dict[str, Any], str]  # arrays, and JSON

_CURRICULUM: dict[Source, float] = {"sampled": 0.09, "real": 0.18, "synthetic": 1.0}  # the share at which each ends


class TrainingRun:
    """Whenever `train` is suspended, `checkpoint` returns all that the run needs to continue to the same result."""

    def __init__(self, plan: WorkloadPlan, recipe: Recipe, seed: int) -> None:
        self._plan, self.recipe, self.seed = plan, recipe, seed
        self.id = digest_of([plan.fingerprint, recipe.model_dump(mode="json"), seed])[:16]
        self.design = recipe.design(resource_names(plan.workloads[0]))
        self._fitness = Fitness(plan.study, recipe)
        self._metric_rewards = [name for name in recipe.reward if name in plan.study.metrics]
        self._metrics = (*self._metric_rewards, *self._fitness.metrics)
        self.total, self._imitations = recipe.total_updates, recipe.total_updates - recipe.updates
        self._arrays: dict[str, Any] = {}  # the learner's state
        self.best: Vector = untrained(self.design, seed)
        self.curve: list[dict[str, float]] = [{"update": 0, "decisions": 0}]  # a point per update, and the start
        self.horizon = float(math.nan if recipe.overtaking_horizon is None else recipe.overtaking_horizon)
        self._baselines: list[list[Mapping[str, float]]] = []  # the references' metrics in each rollout of validation
        self.seconds = 0.0
        self.finished = False

    def checkpoint(self) -> Checkpoint:
        arrays = {key: np.asarray(value) for key, value in self._arrays.items()} | {"best": self.best}
        arrays["horizon"] = np.array([self.horizon])
        return arrays, json.dumps({"curve": self.curve, "seconds": self.seconds, "finished": self.finished})

    def restore(self, checkpoint: Checkpoint) -> None:
        self._arrays, facts = dict(checkpoint[0]), json.loads(checkpoint[1])
        self.best = self._arrays.pop("best")
        self.horizon = float(self._arrays.pop("horizon", [self.horizon])[0])
        self.curve, self.seconds, self.finished = facts["curve"], facts["seconds"], facts["finished"]

    @property
    def updates(self) -> int:
        return len(self.curve) - 1

    @property
    def best_point(self) -> dict[str, float]:
        """The first point of the curve with the highest fitness on the validation period."""
        return max(self.curve, key=lambda point: point.get("validation", -math.inf))

    @property
    def tail(self) -> float:
        return tail_for(self._plan.study, self.recipe, self.horizon)

    def weights(self) -> Weights:
        settings: dict[str, Any] = dict(self.recipe.settings)
        settings |= {} if self.recipe.starvation is None else {"backfill.starvation": self.recipe.starvation}
        settings |= {HORIZON: self.horizon} if self.horizon < math.inf else {}
        trained = {
            "workloads": [workload.name for workload in self._plan.workloads],
            "reward": self.recipe.reward,
            "seed": self.seed,
            "update": self.best_point["update"],
        }
        return new_weights(self.recipe.name, self.design, self.best, settings, trained)

    def policy(self, vector: Vector | None, preference: Sequence[float], **options: Any) -> RolloutPolicy:
        starvation = math.inf if self.recipe.starvation is None else self.recipe.starvation
        options |= {"starvation": starvation, "horizon": self.horizon, "preference": tuple(preference)}
        return RolloutPolicy(self.design, vector, self.recipe.settings, **options)

    def preferences(self, steps: int) -> list[tuple[float, ...]]:
        """Weights of the objectives: even ones first, and then `steps` steps from those to each objective alone."""
        count = len(self.design.objectives)
        even = np.ones(count) / max(count, 1)
        shifts = [step / steps * (corner - even) for corner in np.eye(count) for step in range(1, steps + 1)]
        return [tuple((even + shift).tolist()) for shift in (0 * even, *shifts)]

    def train(self) -> Routine:
        if math.isnan(self.horizon):
            yield from self._find_horizon()
        learner = ALGORITHMS[self.recipe.algorithm].learner(self.recipe, self.design, self.seed)
        learner.state |= self._arrays
        self._arrays = learner.state
        spaced = np.linspace(self._imitations, self.total, min(self.recipe.validations, self.total) + 1)
        to_validate = {0, *spaced.round().astype(int).tolist()}
        while np.isfinite(learner.vector).all():  # a run that diverges ends, with its best so far
            if self.updates in to_validate and "validation" not in self.curve[-1]:
                yield from self._validate(learner.vector)
            if self.updates == self.total:
                break
            yield from self._update(learner)
        self._arrays, self.finished = {}, True

    def _find_horizon(self) -> Routine:
        easy: dict[str, Any] = {"references": (make_policy({"name": "easy"}),), "metrics": WAITS}
        numbers, seed = range(len(self._plan.workloads)), self._plan.study.seed  # so all agents get the same
        reports = yield [Rollout(f"{self.id}-h-{at}", at, "fit", 0, seed, (), (), **easy) for at in numbers]
        self.horizon = default_horizon(report.references[0] for report in reports)

    def _source(self, update: int) -> Source:
        share = update / max(self.recipe.updates, 1)
        if update >= 0 and self.recipe.curriculum:
            return next(source for source, end in _CURRICULUM.items() if share < end)
        return "filtered" if 0 <= share < self.recipe.filtering else "real"

    def _rollouts(self, learner: Learner[Any], update: int) -> list[Rollout]:
        """The rollouts for the learner's update, whose number is negative during imitation."""
        recipe, random = self.recipe, learner.random(self.updates, Purpose.EPISODES)
        keep, references = update < 0 or learner.needs_experience, self._fitness.references
        if keep and self._metric_rewards:
            references += (make_policy({"name": "sjf"}),)  # for `_experiences`
        options: dict[str, Any] = {"teacher": recipe.imitate}
        networks: Sequence[Sequence[Vector | None]] = [(None,)] * recipe.episodes
        if update >= 0:
            options = {"samples": learner.samples, "epsilon": learner.epsilon(update)}
            networks = learner.vectors(update)
        rollouts, source, objectives = [], self._source(update), len(self.design.objectives)
        tail = min(self.tail, recipe.foresight)
        for place, vectors in enumerate(networks):
            preference = random.dirichlet([0.5] * objectives).tolist() if objectives else ()  # it favours the corners
            policies = tuple(self.policy(vector, preference, number=at, **options) for at, vector in enumerate(vectors))
            name, seed = f"{self.id}-{self.updates}-{place}", int(random.integers(2**32))
            workload = (self.updates * recipe.episodes + place) % len(self._plan.workloads)
            rollout = Rollout(name, workload, source, recipe.episode_jobs, seed, policies, recipe.reward, keep)
            rollouts.append(rollout._replace(references=references, metrics=self._metrics, tail=tail))
        return rollouts

    def _update(self, learner: Learner[Any]) -> Routine:
        update = self.updates - self._imitations
        rollouts = self._rollouts(learner, update)
        reports = yield rollouts
        began, fitness = time.process_time(), self._fitness_of(rollouts, reports)
        experiences = [own for report in reports for own in self._experiences(report)] if rollouts[0].keep else []
        decisions = sum(result.decisions for report in reports for result in report.results)
        figures = {}
        if decisions and update < 0:
            figures = learner.imitate(self.updates, experiences)
        elif decisions:
            figures = learner.learn(update, experiences, fitness)
        decisions += int(self.curve[-1]["decisions"])
        self.curve.append({"update": self.updates + 1, "decisions": decisions, "train": fitness.mean(), **figures})
        self.seconds += time.process_time() - began

    def _experiences(self, report: RolloutReport) -> list[Experience]:
        """A metric is paid as a multiple of SJF's on the same episode, so that congested episodes do not dominate."""
        of_sjf = {name: np.nan_to_num(report.references[-1][name]) for name in self._metric_rewards}
        scales = [1 + abs(of_sjf.get(name, 0)) for name in self.recipe.reward]
        experiences: list[Any] = [result.experience for result in report.results]
        return [own._replace(rewards=own.rewards / np.array(scales, np.float32)) for own in experiences]

    def _fitness_of(self, rollouts: list[Rollout], reports: list[RolloutReport]) -> Floats:
        """The fitness per rollout and policy. This also counts the rollouts' processor time."""
        rows = []
        for rollout, report in zip(rollouts, reports, strict=True):
            self.seconds += report.seconds
            pairs = zip(rollout.policies, report.results, strict=True)
            rows.append([self._fitness(result, policy.preference, report.references) for policy, result in pairs])
        return np.array(rows)

    @cached_property
    def _validation_counts(self) -> list[int]:
        """Per workload, how many histories of the validation period there are, the real one included."""
        return [1 + Histories(self._plan, at, "validation").replicas for at in range(len(self._plan.workloads))]

    def _validate(self, vector: Vector) -> Routine:
        policies = tuple(self.policy(vector, preference) for preference in self.preferences(1))
        shown = dict.fromkeys([*(objective.metric for objective in self._plan.study.objectives), "max_wait"])
        references, counts = () if self._baselines else self._fitness.references, self._validation_counts
        common = Rollout("", 0, "validation", 0, self.seed, policies, self.recipe.reward, references=references)
        common = common._replace(metrics=(*self._metrics, *shown), tail=self.tail)
        rollouts = [
            common._replace(id=f"{self.id}-v{self.updates}-{at}-{own}", workload=at, seed=self.seed + own, replica=own)
            for at, count in enumerate(counts)
            for own in range(count)
        ]
        reports = yield rollouts
        self._baselines = self._baselines or [report.references for report in reports]
        reports = [report._replace(references=known) for report, known in zip(reports, self._baselines, strict=True)]
        point, shares = self.curve[-1], np.repeat(1 / np.array(counts), counts)  # every workload counts the same
        point["validation"] = np.average(self._fitness_of(rollouts, reports).mean(axis=1), weights=shares)
        real = [report.results[0] for report, own in zip(reports, rollouts, strict=True) if not own.replica]
        for metric in shown:
            point[f"validation_{metric}"] = float(np.mean([result.metrics[metric] for result in real]))
        if self.best_point is point:
            self.best = vector
