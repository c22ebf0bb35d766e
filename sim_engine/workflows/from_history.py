"""A dynamic workflow's branches, fan-out and loops, from the graphs of earlier runs."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.workflows.dynamic import MODEL_VERSION, DynamicWorkflow
from sim_engine.workflows.graph import Graph
from sim_engine.workflows.wfformat import read_wfformat

MAX_CHOICES = 100

Outcome = tuple[tuple[str, ...], str | None]  # the types that it spawns, and that of its join


def learn_workflow(runs: Sequence[str | os.PathLike[str]] | str | os.PathLike[str]) -> dict[str, Any]:
    """Learn a dynamic workflow from earlier runs. Returns the keys of its file, which `read_workflow` takes.

    Args:
        runs: The path of one run's record in WfFormat, or a list of such paths.

    Example:
        >>> import schedlab
        >>> import json, pathlib
        >>> _ = pathlib.Path("run.json").write_text(json.dumps({"workflow": {"tasks": [{"name": "a", "runtime": 60}]}}))
        >>> schedlab.learn_workflow("run.json")["tasks"]
        {'a': {'runtime': 60.0, 'size': 1}}
    """
    paths = [runs] if isinstance(runs, str | os.PathLike) else runs
    return learn((os.fspath(path), read_wfformat(Path(path), with_kinds=True)) for path in paths)


def learn(runs: Iterable[tuple[str, Graph]]) -> dict[str, Any]:
    """Each outcome gets the share of its type's tasks that had it, which is the most likely model."""
    start = None
    seen: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    outcomes: dict[str, dict[Outcome, list[Counter[str]]]] = defaultdict(lambda: defaultdict(list))
    for label, graph in runs:
        spawned, joins = _structure(label, graph)
        if (start := start or graph.kinds[0]) != graph.kinds[0]:
            raise InputError(
                f"{label} starts with {excerpt(graph.kinds[0])}, and an earlier run with {excerpt(start)}. "
                "Give runs of one workflow."
            )
        for column in ("runtime", "size"):
            for kind, value in zip(graph.kinds, graph.columns[column].tolist(), strict=True):
                seen[kind][column].append(value)
        for task, kind in enumerate(graph.kinds):
            if spawned[task]:
                counts = Counter(graph.kinds[child] for child in spawned[task])
                join = graph.kinds[joins[task]] if task in joins else None
                outcomes[kind][tuple(sorted(counts)), join].append(counts)
    if start is None:
        raise InputError("there is no run to learn from. Give at least one.")

    tasks: dict[str, Any] = {}
    for kind, columns in seen.items():
        tasks[kind] = {"runtime": _choices(columns["runtime"], False), "size": _choices(columns["size"], True)}
        for (children, join), cases in outcomes[kind].items():
            spawn = {child: _choices([counts[child] for counts in cases], True) for child in children}
            outcome = {"probability": len(cases) / len(columns["size"]), "spawn": spawn}
            tasks[kind].setdefault("then", []).append(outcome if join is None else outcome | {"join": join})
    content = {"version": MODEL_VERSION, "start": start, "tasks": tasks}
    try:
        validate(DynamicWorkflow, content)
    except BadKeyError as error:
        raise InputError(f"the runs give no usable model: {error}") from None
    return content


def _structure(label: str, graph: Graph) -> tuple[list[list[int]], dict[int, int]]:
    """The tasks that each one spawned, and the join of each that has one: that of which it is the nearest dominator."""

    def refusal(task: int, problem: str) -> InputError:
        return InputError(
            f"{label}: the task {excerpt(graph.names[task])} {problem}. Only runs that start with one task, and whose "
            "forks and joins nest, can be learned from. Leave this one out."
        )

    dominator = [0] * len(graph.names)
    spawned: list[list[int]] = [[] for _ in dominator]
    joins: dict[int, int] = {}
    for task, parents in enumerate(graph.parents[1:], 1):
        if not parents:
            raise refusal(task, "is a second task without parents")
        if len(parents) == 1:
            dominator[task] = parents[0]
            spawned[parents[0]].append(task)
            continue
        fork = _nearest_common(parents, dominator)
        if fork in joins:
            raise refusal(task, f"is a second join of what {excerpt(graph.names[fork])} spawns")
        dominator[task], joins[fork] = fork, task
    for fork, join in joins.items():
        pending, waited_for = list(spawned[fork]), set(graph.parents[join])
        while pending:
            task = pending.pop()
            pending += [joins[task]] if task in joins else spawned[task]
            if not spawned[task] and task not in waited_for:
                raise refusal(join, f"joins only a part of what {excerpt(graph.names[fork])} spawns")
    return spawned, joins


def _nearest_common(tasks: list[int], dominator: list[int]) -> int:
    """The nearest common ancestor of some tasks in the dominator tree. Each task comes after its dominator."""
    met, latest = set(tasks), [-task for task in tasks]
    heapq.heapify(latest)
    while len(latest) > 1:
        if (above := dominator[-heapq.heappop(latest)]) not in met:
            met.add(above)
            heapq.heappush(latest, -above)
    return -latest[0]


def _choices(values: Sequence[float], whole: bool) -> Any:
    """The one value, or all of them, or the means of equal shares of them."""
    ordered = np.sort(values)
    if ordered[0] == ordered[-1]:
        ordered = ordered[:1]
    elif len(ordered) > MAX_CHOICES:
        edges = np.linspace(0, len(ordered), MAX_CHOICES + 1)
        sums = np.interp(edges, np.arange(len(ordered) + 1), np.concatenate([[0], ordered.cumsum()]))
        ordered = np.diff(sums) / edges[1]
    choices = [round(value) if whole else round(value, 6) for value in ordered.tolist()]
    return choices[0] if len(choices) == 1 else choices
