"""A rollout as a unit of work, and the object that a worker keeps to run many."""

import functools
import math
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from policies.demands import resource_names
from policies.learning.episodes import Episodes, Source, piece
from policies.learning.recipes import Recipe
from policies.learning.rewards import AT_ONCE
from policies.learning.rollouts import Played, Player, play
from sim_engine import Workload, simulate
from sweeps.study.policies import PolicyAndEffects
from sweeps.study.workload_plan import WorkloadPlan

Part = Literal["fit", "validation", "held_out"]

_WARM_UP_JOBS = 100  # of which an effect may refuse some


class Rollout(NamedTuple):
    """Players on one episode: a piece of the fitting period, or the whole of a later one.

    A later period with a number of `jobs` is played in pieces of that length, and the scores are their means.
    """

    id: str
    workload: int
    source: Source | Literal["validation", "held_out"]
    jobs: int
    seed: int
    players: tuple[Player, ...]
    rewards: tuple[str, ...]
    keep: bool = False
    references: tuple[PolicyAndEffects, ...] = ()  # they play it too, for comparison


class RolloutReport(NamedTuple):
    plays: list[Played]
    references: list[Mapping[str, float]]  # metrics
    seconds: float  # of processor time


def part_of(plan: WorkloadPlan, number: int, part: Part) -> Workload:
    """The training period is cut in two. Each part ends without later jobs, so that none sees into the next."""
    assert plan.study.agent_training
    workload, periods = plan.workloads[number], plan.study.periods
    cut = workload.time_at(periods.train * (1 - plan.study.agent_training.validation))
    split = workload.time_at(periods.train) if periods.train < 1 else math.inf
    if part == "fit":
        return workload.window(-math.inf, cut)
    return workload.window(*((cut, split) if part == "validation" else (split, math.inf)), periods.warmup)


def warm_up(plan: WorkloadPlan, recipe: Recipe) -> None:
    """Compile, or load, what an agent's rollouts run. What a log lacks for them shows here."""
    for number, workload in enumerate(plan.workloads):
        effects = plan.effects(number)
        episode = piece(workload, 0, _WARM_UP_JOBS if effects else 2)
        design = recipe.design(resource_names(workload))
        teacher = Player(
            design, None, recipe.settings, preference=(1.0,) * len(design.objectives), teacher=recipe.imitate or "sjf"
        )
        for player in (teacher, teacher._replace(vector=np.zeros(design.size, np.float32))):
            play(episode, player, AT_ONCE[:1], keep=True, seed=plan.study.seed, effects=effects)


def _averaged(plays: list[Played]) -> Played:
    """The first, with the mean scores of those that had a pick to make."""
    scores = [played.scores for played in plays if played.decisions] or [plays[0].scores]
    return plays[0]._replace(scores=np.mean(scores, axis=0))


class Playground:
    """Runs a plan's rollouts, and keeps what it has prepared to draw their episodes."""

    def __init__(self, plan: WorkloadPlan) -> None:
        self._plan = plan
        self._episodes: dict[int, Episodes] = {}

    def run(self, rollout: Rollout) -> RolloutReport:
        began, replay, episodes = time.process_time(), self._plan.study.replay, self._episodes_of(rollout)
        options: dict[str, Any] = {"seed": rollout.seed, "overrun": replay.overrun, "max_events": replay.max_events}
        effects = functools.partial(self._plan.effects, rollout.workload)
        plays = [
            _averaged(
                [play(one, player, rollout.rewards, rollout.keep, effects=effects(), **options) for one in episodes]
            )
            for player in rollout.players
        ]
        references = [  # a baseline may change the study's effects
            simulate(episodes[0], policy, effects=effects(changes), **options).metrics
            for policy, changes in rollout.references
        ]
        return RolloutReport(plays, references, time.process_time() - began)

    def _episodes_of(self, rollout: Rollout) -> list[Workload]:
        number, jobs = rollout.workload, rollout.jobs
        if rollout.source == "validation" or rollout.source == "held_out":
            whole = part_of(self._plan, number, rollout.source)
            firsts = range(whole.warmup_jobs, len(whole) - jobs + 1, jobs) if jobs else ()
            return [piece(whole, first, jobs) for first in firsts] or [whole]
        if number not in self._episodes:
            self._episodes[number] = Episodes(part_of(self._plan, number, "fit"), self._plan.effects(number))
        return [self._episodes[number].draw(rollout.source, jobs, rollout.seed)]
