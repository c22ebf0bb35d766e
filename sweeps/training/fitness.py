"""One number for how well an agent did, which can be averaged over episodes and logs that differ in scale."""

import math
from collections.abc import Mapping, Sequence

from policies.learning.rewards import STEP_REWARDS
from policies.learning.rollouts import EpisodeResult
from sweeps.study.policies import baseline_label, make_policy
from sweeps.study.schema import Study


def _log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


class Fitness:
    """A step reward counts as it is. A metric, and the factor by which a constraint is broken, count by logarithm."""

    def __init__(self, study: Study, rewards: Sequence[str], penalty: float) -> None:
        self._rewards, self._penalty = rewards, penalty
        self._constraints = study.constraints if penalty else ()
        needed = {constraint.relative_to for constraint in self._constraints}
        entries = {label: entry for entry in study.baselines if (label := baseline_label(entry)) in needed}
        self._labels = list(entries)
        self.references = tuple(map(make_policy, entries.values()))

    def __call__(
        self, result: EpisodeResult, preference: Sequence[float], references: Sequence[Mapping[str, float]]
    ) -> float:
        """`references` begins with the metrics of `self.references` on the same episode."""
        parts = zip(self._rewards, result.scores.tolist(), preference or (1.0,), strict=True)
        total = sum(share * (score if name in STEP_REWARDS else _log(score)) for name, score, share in parts)
        for constraint in self._constraints:
            metric, label = constraint.metric, constraint.relative_to
            scale = 1.0 if label is None else references[self._labels.index(label)][metric]
            for sign, bound in ((-1, constraint.min), (1, constraint.max)):
                if bound is not None and (excess := sign * (_log(result.metrics[metric]) - _log(bound * scale))) > 0:
                    total -= self._penalty * excess
        return total
