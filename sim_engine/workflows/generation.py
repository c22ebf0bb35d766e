"""Sampling a dynamic workflow: one run of it, and the critical path that each type of task is expected to start."""

from collections.abc import Mapping
from random import Random

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.native import Floats
from sim_engine.workflows.dynamic import DynamicWorkflow, TaskType
from sim_engine.workflows.graph import MAX_TASKS, Graph

SAMPLES = 8192

_NEGLIGIBLE = 1e-4  # tasks that a sample leaves out, on average, by ending its loops early


def draw(model: DynamicWorkflow, seed: int, spans: Mapping[str, float]) -> Graph:
    """`spans` is the expected critical path that a task of each type starts; without one, its limit stands in.

    Tasks are listed depth first, so the order of any two says nothing of what is hidden when both wait. A join also
    names the task that made it, which changes no schedule and lets `learn` tell a join of one from a sequence.
    """
    chance = Random(seed).random
    expected = {name: spans.get(name, kind.runtime.most) for name, kind in model.tasks.items()}
    kinds: list[str] = []
    parents: list[list[int]] = []
    ranks: list[float] = []
    # A task's type, its parents, those of the join that waits for it, and the expected path from that join on
    pending: list[tuple[str, list[int], list[int], float]] = [(model.start, [], [], 0.0)]
    while pending:
        name, own, ends, tail = pending.pop()
        task, before, left = len(kinds), len(pending), chance()
        _check_size(task)
        kinds.append(name)
        parents.append(own)
        ranks.append(expected[name] + tail)
        for outcome in model.tasks[name].then:
            if (left := left - outcome.probability) < 0:
                if outcome.join is not None:
                    pending.append((outcome.join, joined := [task], ends, tail))
                    ends, tail = joined, tail + expected[outcome.join]
                for child, count in reversed(outcome.spawn.items()):
                    pending += [(child, [task], ends, tail)] * int(count.at(chance()))
                    _check_size(task + len(pending))
                break
        if len(pending) == before:
            ends.append(task)
    names = [f"{kind}_{task}" for task, kind in enumerate(kinds, 1)]
    columns = _columns(model, kinds, seed) | {"expected_rank": np.array(ranks)}
    return Graph(names, kinds, parents, columns | ({"fixed_graph": np.ones(len(kinds))} if model.is_fixed else {}))


def _check_size(tasks: int) -> None:
    if tasks >= MAX_TASKS:
        raise InputError(f"a run has over {MAX_TASKS:,} tasks, which is the limit. Lower a count or a probability.")


def _columns(model: DynamicWorkflow, kinds: list[str], seed: int) -> dict[str, Floats]:
    places = {name: at for at, name in enumerate(model.tasks)}
    codes, chances = np.array([places[name] for name in kinds]), np.random.default_rng(seed).random((len(kinds), 2))
    columns: dict[str, Floats] = {}
    for code, kind in enumerate(model.tasks.values()):
        rows = np.flatnonzero(codes == code)
        own = {"runtime": kind.runtime.at(chances[rows, 0]), "size": kind.size.at(chances[rows, 1])}
        own |= {"limit": kind.runtime.most, **kind.demands, **(kind.speedup.columns() if kind.speedup else {})}
        for column, values in own.items():
            columns.setdefault(column, np.zeros(len(kinds)))[rows] = values
    return columns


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
