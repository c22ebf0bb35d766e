"""WfFormat 1.2 and its later minor versions, the JSON in which WfCommons records runs of workflows."""

import heapq
import itertools
import re
import string
from pathlib import Path
from typing import Any

import numpy as np

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import MAX_TIME
from sim_engine.machine.resources import MAX_AMOUNT, MAX_MACHINE_SIZE
from sim_engine.native import Floats, Ints
from sim_engine.tables.lines import is_json, open_log, read_json
from sim_engine.workflows.graph import LEAST_RUNTIME, MAX_TASKS, Graph
from sim_engine.workloads.job_table import KNOWS_THE_FUTURE

_VERSIONS = re.compile(r"1\.([2-9]|[1-9]\d+)(\.\d+)?")

Record = dict[str, Any]


def holds_json(path: Path) -> bool:
    if ".json" in path.name.lower() or not path.is_file():  # a pipe can be read once only
        return True
    with open_log(path) as source:
        return is_json(source)


def read_wfformat(path: Path, with_kinds: bool = False) -> Graph:
    with open_log(path) as source:
        content = read_json(source)
    try:
        return _graph(content, with_kinds)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _graph(content: Any, with_kinds: bool) -> Graph:
    if not isinstance(content, dict) or not isinstance(workflow := content.get("workflow"), dict):
        raise InputError("the key 'workflow' is missing or holds no object. Give a file in WfFormat.")
    if not _VERSIONS.fullmatch(str(version := content.get("schemaVersion", "1.5")).strip()):
        raise InputError(f"schemaVersion is {excerpt(version)}; convert the file to 1.2 or a later 1.x.")
    if "specification" in workflow:
        tasks = _by("id", workflow["specification"], "workflow.specification", "tasks")
        if "execution" not in workflow:
            raise InputError("workflow.execution is missing, so no task has a run time. Give the record of a run.")
        runs = _by("id", workflow["execution"], "workflow.execution", "tasks")
        if runs.keys() != tasks.keys():
            name = next(name for name in (*runs, *tasks) if name not in tasks or name not in runs)
            if name in runs:
                raise InputError(f"workflow.execution.tasks has the unknown id {excerpt(name)}. Mend or remove it.")
            raise InputError(f"workflow.execution.tasks has no id {excerpt(name)}. Add it, with runtimeInSeconds.")
    else:
        tasks = runs = _by("name", workflow, "workflow", "jobs" if "jobs" in workflow else "tasks")

    names, parents = _in_order(list(tasks), _parents(tasks))
    records = {name: runs[name] for name in names}
    runtime = _numbers(records, {"runtimeInSeconds": 1, "runtime": 1}, None, MAX_TIME)
    size = np.maximum(np.ceil(_numbers(records, {"coreCount": 1, "cores": 1}, 1, MAX_MACHINE_SIZE)), 1)
    memory = _numbers(records, {"memoryInBytes": 1, "memory": 1000}, 0, MAX_AMOUNT)
    warnings = [f"WfFormat has no time requests, so each task's limit is its true run time: {KNOWS_THE_FUTURE}"]
    if short := np.count_nonzero(runtime < LEAST_RUNTIME):
        warnings.append(f"{short:,} tasks ran for less than {LEAST_RUNTIME:g} s, and are given that long")
    runtime = np.maximum(runtime, LEAST_RUNTIME)
    columns = {"runtime": runtime, "limit": runtime, "size": size, "memory": memory}
    kinds = [_kind(name, tasks[name], record) for name, record in records.items()] if with_kinds else []
    return Graph(names, kinds, parents, columns, tuple(warnings), _cores(workflow))


def _cores(workflow: Record) -> int | None:
    """The cores of all the run's machines, if each machine states them."""
    machines = (workflow["execution"] if "specification" in workflow else workflow).get("machines")
    cores: dict[str, Any] = {}
    for at, machine in enumerate(machines if isinstance(machines, list) else []):
        if not isinstance(machine, dict) or not isinstance(cpu := machine.get("cpu"), dict):
            return None
        cores[str(machine.get("nodeName", at))] = cpu.get("coreCount", cpu.get("count"))
    if not all(type(count) in (int, float) and 1 <= count <= MAX_MACHINE_SIZE for count in cores.values()):
        return None
    return int(sum(cores.values())) or None


def _by(key: str, owner: Any, place: str, field: str) -> dict[str, Record]:
    """The list `field` of an object, by the `key` of each item."""
    items = owner.get(field) if isinstance(owner, dict) else None
    if not isinstance(items, list) or not items:
        raise InputError(f"{place}.{field} is {'missing' if items is None else excerpt(items)}; list the tasks there.")
    if len(items) > MAX_TASKS:
        raise InputError(f"{place}.{field} has {len(items):,} tasks, and the limit is {MAX_TASKS:,}. Split it.")
    found: dict[str, Record] = {}
    for at, item in enumerate(items):
        name = item.get(key) if isinstance(item, dict) else None
        if type(name) not in (str, int) or name == "" or not str(name).isprintable():
            raise InputError(f"{place}.{field}[{at}].{key} is {excerpt(name)}; give each task one, as printable text.")
        if found.setdefault(str(name), item) is not item:
            raise InputError(f"{place}.{field}[{at}].{key} is {excerpt(name)}, as is an earlier one. Rename it.")
    return found


def _parents(tasks: dict[str, Record]) -> list[list[int]]:
    """Each task's parents, from both `parents` and `children`, since either list may be left empty."""
    places = dict(zip(tasks, range(len(tasks)), strict=True))
    named = {key: _named(tasks, key, places) for key in ("parents", "children")}
    after, before = (np.concatenate(ends) for ends in zip(named["parents"], named["children"][::-1], strict=True))
    edges = np.sort(after * len(tasks) + before)
    after, before = np.divmod(edges[np.diff(edges, prepend=-1) > 0], len(tasks))
    parents, firsts = before.tolist(), np.searchsorted(after, np.arange(len(tasks) + 1)).tolist()
    return [parents[first:stop] for first, stop in itertools.pairwise(firsts)]


def _named(tasks: dict[str, Record], key: str, places: dict[str, int]) -> tuple[Ints, Ints]:
    """For each item of the tasks' lists under `key`: the task that names it, and the task that it names."""
    lists = [task.get(key) or [] for task in tasks.values()]
    for name, others in zip(tasks, lists, strict=True):
        if type(others) is not list:
            raise InputError(f"task {excerpt(name)}: {key} is {excerpt(others)}; give a list of tasks.")
    owners, items = np.repeat(np.arange(len(lists)), list(map(len, lists))), list(itertools.chain.from_iterable(lists))
    found = list(map(places.get, map(str, items)))
    if None in found:
        name, other = list(tasks)[owners[found.index(None)]], items[found.index(None)]
        raise InputError(
            f"task {excerpt(name)}: {key} names the unknown task {excerpt(other)}. Add that task, or mend the name."
        )
    return owners, np.array(found, np.int64)


def _in_order(names: list[str], parents: list[list[int]]) -> tuple[list[str], list[list[int]]]:
    """Sort the tasks so that each follows its parents, and otherwise keep the file's order."""
    if all(own[-1] < task for task, own in enumerate(parents) if own):
        return names, parents
    children: list[list[int]] = [[] for _ in names]
    for task, own in enumerate(parents):
        for parent in own:
            children[parent].append(task)
    unmet = [len(own) for own in parents]
    ready = [task for task, count in enumerate(unmet) if not count]
    places: dict[int, int] = {}
    while ready:
        task = heapq.heappop(ready)
        places[task] = len(places)
        for child in children[task]:
            unmet[child] -= 1
            if not unmet[child]:
                heapq.heappush(ready, child)
    if len(places) < len(names):
        cycle = [excerpt(names[task]) for task in _cycle(parents, unmet)]
        shown = " -> ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]])
        raise InputError(f"the tasks form a cycle, each a parent of the next: {shown}. Remove one of these edges.")
    return [names[task] for task in places], [sorted(places[parent] for parent in parents[task]) for task in places]


def _cycle(parents: list[list[int]], unmet: list[int]) -> list[int]:
    """Every task that is left over has a parent that is, so a walk upwards must meet itself."""
    task = next(task for task, count in enumerate(unmet) if count)
    walk: dict[int, int] = {}
    while task not in walk:
        walk[task] = len(walk)
        task = min(parent for parent in parents[task] if unmet[parent])
    return [task, *reversed(list(walk)[walk[task] :])]


def _numbers(records: dict[str, Record], spellings: dict[str, int], default: float | None, most: float) -> Floats:
    """Per task, the value under the first spelling that it has, times that spelling's unit."""
    numbers = np.full(len(records), np.nan)
    for key, unit in spellings.items():
        if not np.isnan(numbers).any():
            return numbers
        values = [record.get(key) for record in records.values()]
        for at, value in enumerate(values):
            if value is not None and (type(value) not in (int, float) or not 0 <= value <= most / unit):
                name = excerpt(list(records)[at])
                raise InputError(f"task {name}: {key} is {excerpt(value)}; give a number from 0 to {most / unit:g}.")
        if values.count(None) < len(values):
            numbers = np.where(np.isnan(numbers), np.array(values, np.float64) * unit, numbers)
    if default is None and (missing := np.isnan(numbers)).any():
        name = excerpt(list(records)[missing.argmax()])
        raise InputError(f"task {name} has no {' or '.join(spellings)}. Give it one.")
    return np.nan_to_num(numbers, nan=default or 0)


def _kind(name: str, task: Record, record: Record) -> str:
    name = str(task.get("name", name))
    command = record.get("command")
    program = command.get("program") if isinstance(command, dict) else None
    return str(record.get("category") or program or name.rstrip(string.digits).removesuffix("ID").rstrip("_.-") or name)
