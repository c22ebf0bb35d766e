"""Drawing one run of a dynamic workflow."""

from collections.abc import Mapping
from random import Random

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.native import Floats
from sim_engine.workflows.dynamic import DynamicWorkflow
from sim_engine.workflows.graph import MAX_TASKS, Graph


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
