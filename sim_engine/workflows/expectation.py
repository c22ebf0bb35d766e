"""The critical path that a task of each type is expected to start."""

import numpy as np

from sim_engine.native import Floats
from sim_engine.workflows.dynamic import DynamicWorkflow, TaskType

SAMPLES = 8192

_NEGLIGIBLE = 1e-4  # tasks that a sample leaves out, on average, by ending its loops early


def expected_spans(model: DynamicWorkflow) -> dict[str, float]:
    """Per type, the mean time from a task's start to the end of all that it leads to, on unlimited processors.

    Each type has a sorted sample of that time, drawn from the samples of the types that it spawns. So the cost does
    not grow with the fan-out. Loops take further sweeps, each of which lets them go round once more.
    """
    names, offspring, random = list(model.tasks), model.offspring(), np.random.default_rng(0)
    samples = dict.fromkeys(names, np.zeros(SAMPLES))
    left_out, order = np.ones(len(names)), _children_first(offspring)
    while left_out.max() > _NEGLIGIBLE:
        for at in order:
            if left_out[at] > 0:
                samples[names[at]] = _sample(model.tasks[names[at]], samples, random)
                left_out[at] = offspring[at] @ left_out
    return {name: float(sample.mean()) for name, sample in samples.items()}


def _children_first(offspring: Floats) -> list[int]:
    order: list[int] = []
    seen: set[int] = set()
    pending = [(at, False) for at in range(len(offspring))]
    while pending:
        at, is_done = pending.pop()
        if is_done:
            order.append(at)
        elif at not in seen:
            seen.add(at)
            pending += [(at, True), *((child, False) for child in np.flatnonzero(offspring[at]).tolist())]
    return order


def _sample(kind: TaskType, samples: dict[str, Floats], random: np.random.Generator) -> Floats:
    def chances(count: int) -> Floats:
        """Draw one number from each of `count` equal parts of [0, 1), which steadies the mean."""
        return (random.permutation(count) + random.random(count)) / max(count, 1)

    def longest_of(count: Floats, name: str) -> Floats:
        quantile = chances(len(count)) ** (1 / np.maximum(count, 1))
        return samples[name][np.minimum(quantile * SAMPLES, SAMPLES - 1).astype(np.int64)] * (count > 0)

    span = kind.runtime.at(chances(SAMPLES))
    chosen = np.searchsorted(np.cumsum([outcome.probability for outcome in kind.then]), chances(SAMPLES), "right")
    for at, outcome in enumerate(kind.then):
        rows = np.flatnonzero(chosen == at)
        branches = [longest_of(count.at(chances(len(rows))), child) for child, count in outcome.spawn.items()]
        span[rows] += np.max([np.zeros(len(rows)), *branches], axis=0)
        if outcome.join is not None:
            span[rows] += longest_of(np.ones(len(rows)), outcome.join)
    return np.sort(span)
