"""Fitness: one number for how well an agent did, which can be averaged over episodes and logs that differ in scale."""

import math
from collections.abc import Mapping, Sequence

from policies.learning.recipes import Recipe
from policies.learning.rewards import is_step_reward
from policies.learning.rollouts import EpisodeResult
from sweeps.study.policies import baseline_label, make_policy
from sweeps.study.schema import Study


def _log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


class Fitness:
    """A step reward counts as it is. A total, and the factor by which a constraint is broken, count by logarithm."""

    def __init__(self, study: Study, recipe: Recipe) -> None:
        self._recipe, self._constraints = recipe, study.constraints if recipe.penalty else ()
        needed = {constraint.relative_to for constraint in self._constraints}
        baselines = {label: entry for entry in study.baselines if (label := baseline_label(entry)) in needed}
        self._labels = list(baselines)
        self.references = tuple(map(make_policy, baselines.values()))  # they must run the same episode
        self.metrics = tuple(constraint.metric for constraint in self._constraints)

    def __call__(
        self, result: EpisodeResult, preference: Sequence[float], references: Sequence[Mapping[str, float]]
    ) -> float:
        parts = zip(self._recipe.reward, result.scores.tolist(), preference or (1.0,), strict=True)
        total = sum(share * (score if is_step_reward(name) else _log(score)) for name, score, share in parts)
        for constraint in self._constraints:
            metric, label = constraint.metric, constraint.relative_to
            scale = 1.0 if label is None else references[self._labels.index(label)][metric]
            for sign, bound in ((-1, constraint.min), (1, constraint.max)):
                if bound is not None and (excess := sign * (_log(result.metrics[metric]) - _log(bound * scale))) > 0:
                    total -= self._recipe.penalty * excess
        return total
