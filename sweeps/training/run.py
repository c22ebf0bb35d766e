"""One agent's training with one seed, as a routine that asks for rollouts and is sent their reports."""

import json
import math
import time
from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from policies.demands import resource_names
from policies.learning.design import Vector, untrained
from policies.learning.episodes import Source
from policies.learning.recipes import Recipe
from policies.learning.rewards import AT_ONCE
from policies.learning.rollouts import Experience, Player
from policies.learning.seeds import Purpose, random_for
from policies.learning.weights import Weights, new_weights
from sim_engine.native import Floats
from sweeps.study.plan import digest_of
from sweeps.study.policies import make_policy
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.fitness import Fitness
from sweeps.training.rollouts import Rollout, RolloutReport

if TYPE_CHECKING:
    from policies.learning.learners import Learner

Routine = Generator[list[Rollout], list[RolloutReport], None]
Checkpoint = tuple[dict[str, Any], str]  # arrays, and JSON

_CURRICULUM: dict[Source, float] = {"sampled": 0.09, "real": 0.18, "synthetic": 1.0}  # the share at which each ends


class Run:
    """Between two of its requests, `checkpoint` holds all that it needs to go on to the same result."""

    def __init__(self, plan: WorkloadPlan, recipe: Recipe, seed: int) -> None:
        self._plan, self.recipe, self.seed = plan, recipe, seed
        self.id = digest_of([plan.fingerprint, recipe.model_dump(mode="json", exclude_defaults=True), seed])[:16]
        self.design = recipe.design(resource_names(plan.workloads[0]))
        self._fitness = Fitness(plan.study, recipe.reward, recipe.penalty)
        self.total, self._imitations = recipe.total_updates, recipe.total_updates - recipe.updates
        self._arrays: dict[str, Any] = {}  # the learner's state
        self.best: Vector = untrained(self.design, seed)
        self.curve: list[dict[str, float]] = [{"update": 0, "decisions": 0}]  # a point per update, and the start
        self.seconds = 0.0
        self.finished = False

    def checkpoint(self) -> Checkpoint:
        arrays = {key: np.asarray(value) for key, value in self._arrays.items()} | {"best": self.best}
        return arrays, json.dumps({"curve": self.curve, "seconds": self.seconds, "finished": self.finished})

    def restore(self, checkpoint: Checkpoint) -> None:
        self._arrays, facts = dict(checkpoint[0]), json.loads(checkpoint[1])
        self.best = self._arrays.pop("best")
        self.curve, self.seconds, self.finished = facts["curve"], facts["seconds"], facts["finished"]

    @property
    def updates(self) -> int:
        return len(self.curve) - 1

    @property
    def best_point(self) -> dict[str, float]:
        """The first of those with the highest fitness on the validation period."""
        return max(self.curve, key=lambda point: point.get("validation", -math.inf))

    def weights(self) -> Weights:
        settings: dict[str, Any] = dict(self.recipe.settings)
        settings |= {} if self.recipe.starvation is None else {"backfill.starvation": self.recipe.starvation}
        trained = {
            "workloads": [workload.name for workload in self._plan.workloads],
            "reward": self.recipe.reward,
            "seed": self.seed,
            "update": self.best_point["update"],
        }
        return new_weights(self.recipe.name, self.design, self.best, settings, trained)

    def player(self, vector: Vector | None, preference: Sequence[float], **options: Any) -> Player:
        return Player(self.design, vector, self.recipe.settings, self.recipe.guard, tuple(preference), **options)

    def preferences(self, steps: int) -> list[tuple[float, ...]]:
        """Even weights first; then, in `steps` steps from there, each objective alone."""
        count = len(self.design.objectives)
        even = np.ones(count) / max(count, 1)
        shifts = [step / steps * (corner - even) for corner in np.eye(count) for step in range(1, steps + 1)]
        return [tuple((even + shift).tolist()) for shift in (0 * even, *shifts)]

    def train(self) -> Routine:
        if self.finished:
            return
        from policies.learning.learners import new_learner

        learner = new_learner(self.recipe, self.design, self.seed)
        learner.state |= self._arrays
        self._arrays = learner.state
        spaced = np.linspace(self._imitations, self.total, min(self.recipe.validations, self.total) + 1)
        marks = {0, *spaced.round().astype(int).tolist()}
        while np.isfinite(learner.vector).all():  # a run that diverges ends, with its best so far
            if self.updates in marks and "validation" not in self.curve[-1]:
                yield from self._validate(learner.vector)
            if self.updates == self.total:
                break
            yield from self._update(learner)
        self._arrays, self.finished = {}, True

    def _source(self, update: int) -> Source:
        share = update / max(self.recipe.updates, 1)
        if update >= 0 and self.recipe.curriculum:
            return next(source for source, end in _CURRICULUM.items() if share < end)
        return "filtered" if 0 <= share < self.recipe.filtering else "real"

    def _rollouts(self, learner: "Learner", update: int) -> list[Rollout]:
        """Those of the learner's update, which is negative during imitation."""
        recipe, random = self.recipe, random_for(self.seed, Purpose.EPISODES, self.updates)
        keep = update < 0 or learner.needs_experience
        scales = keep and any(name not in AT_ONCE for name in recipe.reward)
        references = (*self._fitness.references, *[make_policy({"name": "sjf"})] * scales)
        options: dict[str, Any] = {"teacher": recipe.imitate}
        networks: Sequence[Sequence[Vector | None]] = [(None,)] * recipe.episodes
        if update >= 0:
            options = {"samples": learner.samples, "epsilon": learner.epsilon(update)}
            networks = learner.vectors(update)
        rollouts = []
        for place, vectors in enumerate(networks):
            count = len(self.design.objectives)
            preference = random.dirichlet([0.5] * count).tolist() if count else ()  # the corners matter most
            rollouts.append(
                Rollout(
                    f"{self.id}-{self.updates}-{place}",
                    (self.updates * recipe.episodes + place) % len(self._plan.workloads),
                    self._source(update),
                    recipe.episode_jobs,
                    int(random.integers(2**32)),
                    tuple(self.player(vector, preference, number=at, **options) for at, vector in enumerate(vectors)),
                    recipe.reward,
                    keep,
                    references,
                )
            )
        return rollouts

    def _update(self, learner: "Learner") -> Routine:
        update = self.updates - self._imitations
        rollouts = self._rollouts(learner, update)
        reports = yield rollouts
        began, fitness = time.process_time(), self._judge(rollouts, reports)
        episodes = [own for report in reports for own in self._experiences(report)] if rollouts[0].keep else []
        decisions = sum(played.decisions for report in reports for played in report.plays)
        figures: Mapping[str, float] = {}
        if decisions and update < 0:
            figures = learner.imitate(self.updates, episodes)
        elif decisions:
            figures = learner.learn(update, episodes, fitness)
        decisions += int(self.curve[-1]["decisions"])
        self.curve.append({"update": self.updates + 1, "decisions": decisions, "train": fitness.mean(), **figures})
        self.seconds += time.process_time() - began

    def _experiences(self, report: RolloutReport) -> list[Experience]:
        """A metric is paid as a multiple of SJF's on the same episode, or a few congested ones would drown the rest."""
        plays: list[Any] = [played.experience for played in report.plays]
        scales = [1 if name in AT_ONCE else 1 + abs(report.references[-1][name]) for name in self.recipe.reward]
        return [play._replace(rewards=play.rewards / np.array(scales, np.float32)) for play in plays]

    def _judge(self, rollouts: list[Rollout], reports: list[RolloutReport]) -> Floats:
        """The fitness per rollout and player."""
        self.seconds += sum(report.seconds for report in reports)
        return np.array(
            [
                [
                    self._fitness(played, player.preference, report.references)
                    for player, played in zip(rollout.players, report.plays, strict=True)
                ]
                for rollout, report in zip(rollouts, reports, strict=True)
            ]
        )

    def _validate(self, vector: Vector) -> Routine:
        players = tuple(self.player(vector, preference) for preference in self.preferences(1))
        rollouts = [
            Rollout(
                f"{self.id}-v{self.updates}-{number}",
                number,
                "validation",
                jobs=0,
                seed=self.seed,
                players=players,
                rewards=self.recipe.reward,
                references=self._fitness.references,
            )
            for number in range(len(self._plan.workloads))
        ]
        reports = yield rollouts
        study, point = self._plan.study, self.curve[-1]
        point["validation"] = self._judge(rollouts, reports).mean()
        for name in dict.fromkeys([*(objective.metric for objective in study.objectives), "max_wait"]):
            point[f"validation_{name}"] = float(np.mean([report.plays[0].metrics[name] for report in reports]))
        if self.best_point is point:
            self.best = vector
