"""Runs of a workflow as the jobs of a workload, alone or among those of a log."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from sim_engine.base.documents import BadKeyError, Document, at_key, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.garbage_collection import collector_paused
from sim_engine.machine.machine import Machine
from sim_engine.native import Floats
from sim_engine.streams import stream
from sim_engine.workflows.dynamic import DynamicWorkflow, Speedup
from sim_engine.workflows.from_history import learn, learn_workflow
from sim_engine.workflows.generation import draw, expected_spans
from sim_engine.workflows.graph import MAX_TASKS, Graph
from sim_engine.workflows.options import Submission
from sim_engine.workflows.speedup import Curves
from sim_engine.workflows.wfformat import holds_json, read_wfformat
from sim_engine.workloads.columns import ALWAYS, SHARE, STEP, blank, set_columns
from sim_engine.workloads.job_table import check_machine_size
from sim_engine.workloads.workload import Workload

MAX_FAILURES = 1_000_000

_SEPARATES_IDS = re.compile(r"[\s%]")

WorkflowSource = str | os.PathLike[str] | Mapping[str, Any]


def read_workflow(source: WorkflowSource, on: int | Machine | Workload | None = None, **keys: Any) -> Workload:
    """Read a workflow as a workload whose jobs are its tasks.

    Args:
        source: A file in WfFormat, the YAML file of a dynamic workflow, or a mapping with that file's keys.
        on: Where it runs: alone on a number of processors or on a machine, or among the jobs of a workload. By default
            it has the cores of the machines that a file in WfFormat lists.
        **keys: How it is submitted, as a study says under `workflow`: `runs`, `every`, `seed` and so on.

    Example:
        >>> import schedlab
        >>> tasks = {"split": {"runtime": 60, "then": {"spawn": {"work": 3}}}, "work": {"runtime": "1h"}}
        >>> len(schedlab.read_workflow({"start": "split", "tasks": tasks}, on=8, runs=2))
        8
    """
    if on is None:
        on = Machine()
    elif not isinstance(on, Machine | Workload):
        check_machine_size(on)
        on = Machine(size=int(on))
    return submit(source, validate(Submission, keys), on)


@collector_paused()
def submit(source: WorkflowSource, options: Submission, on: Machine | Workload) -> Workload:
    name = "workflow" if isinstance(source, Mapping) else Path(source).name
    log, machine = (on, on.machine or Machine()) if isinstance(on, Workload) else (None, on)
    runs = _runs(source, options)
    first_run = next(runs)
    machine_size = (machine.processors or first_run.cores) if log is None else log.machine_size
    if machine_size is None:
        raise InputError(f"{name} does not say how large the machine is. Give --machine-size, or machine.size.")
    if log is not None and (log.warmup_jobs or log.cooldown_jobs):
        raise InputError("add the workflow to the whole log, and cut segments from the result.")

    origin = options.at + (0.0 if log is None else max(log.submit[0], log.resumed_at))
    first = 1 if log is None else 1 + len(set(log.texts("workflow")[0]) - {""})
    tables, tasks = [], 0
    for run, graph in enumerate(itertools.chain([first_run], runs)):
        if (tasks := tasks + len(graph.names)) > MAX_TASKS:
            raise BadKeyError(("runs",), f"{options.runs:,} runs have over {MAX_TASKS:,} tasks in all. Ask for fewer.")
        columns = _with_speedup(graph.columns, options.speedup)
        columns |= _moldable_demands(name, graph.names, columns, machine)
        if (size := columns["size"].max()) > machine_size:
            task = excerpt(graph.names[columns["size"].argmax()])
            raise InputError(
                f"{name}: the task {task} needs {size:,.0f} processors, and the machine has {machine_size:,}. "
                "Enlarge the machine."
            )
        if options.mtbf:
            columns = columns | {"failures": _failures(columns, options.mtbf, stream(options.seed, f"errors {run}"))}
        tables.append(_table(graph._replace(columns=columns), f"w{first + run}", origin + run * options.every))
    jobs = pa.concat_tables(tables).combine_chunks()
    if options.mtbf and jobs["failures"].to_numpy().sum() > MAX_FAILURES:
        raise BadKeyError(("mtbf",), f"at {options.mtbf:g} s, over {MAX_FAILURES:,} attempts fail. Raise it.")

    synthetic = "expected_rank" in jobs.column_names or bool(options.speedup or options.mtbf)
    if log is None:
        return Workload(jobs, machine_size, name, warnings=graph.warnings, synthetic=synthetic).on(machine)
    both = replace(
        log,
        jobs=_among(log, jobs),
        name=f"{log.name}+{name}",
        warnings=(*log.warnings, *graph.warnings),
        synthetic=log.synthetic or synthetic,
    ).on(machine)
    return replace(both, warnings=tuple(dict.fromkeys(both.warnings)))


def _runs(source: WorkflowSource, options: Submission) -> Iterator[Graph]:
    if isinstance(source, Mapping):
        model = validate(DynamicWorkflow, source)
    elif holds_json(path := Path(source)):
        if options.history:
            raise BadKeyError(("history",), f"{path} is a fixed graph, so there is nothing to learn. Drop the key.")
        yield from [read_wfformat(path)] * options.runs
        return
    else:
        document = Document(path)
        with document.blame():
            model = validate(DynamicWorkflow, document.content)
    with at_key("history"):
        spans = expected_spans(_scheduler_model(model, options))
    warnings: tuple[str, ...] = ()
    if isinstance(options.history, tuple) and (unseen := [name for name in model.tasks if name not in spans]):
        types = excerpt(", ".join(unseen))
        warnings = (f"the history has no task of the types {types}, so expected-rank ranks them by their limits",)
    for run in range(options.runs):
        yield draw(model, stream(options.seed, f"workflow {run}"), spans)._replace(warnings=warnings)


def _scheduler_model(model: DynamicWorkflow, options: Submission) -> DynamicWorkflow:
    """What the scheduler takes the model to be."""
    if not isinstance(options.history, int):
        return validate(DynamicWorkflow, learn_workflow(options.history))
    if options.history == 0:
        return model
    seeds = (stream(options.seed, f"earlier workflow {run}") for run in range(options.history))
    return validate(DynamicWorkflow, learn(("an earlier run", draw(model, seed, {})) for seed in seeds))


def _with_speedup(columns: dict[str, Floats], speedup: Speedup | None) -> dict[str, Floats]:
    if speedup is None:
        return dict(columns)
    kept = {name: column for name, column in columns.items() if not name.startswith((SHARE, STEP))}
    return kept | {name: np.full(len(columns["size"]), float(value)) for name, value in speedup.columns().items()}


def _moldable_demands(name: str, tasks: list[str], columns: dict[str, Floats], machine: Machine) -> dict[str, Floats]:
    """A task that states none of a pool that it is moldable in has one step of it."""
    demands = {}
    for pool in (column.removeprefix(SHARE) for column in columns if column.startswith(SHARE)):
        if not machine.pools.get(pool):
            raise InputError(
                f"{name}: speedup.pools.{pool} needs a machine with the pool '{pool}'. Add the pool, or drop the key."
            )
        stated = columns.get(pool, np.zeros(len(tasks)))
        demands[pool] = np.where(stated > 0, stated, columns[STEP + pool])
        if (lacking := (columns[SHARE + pool] > 0) & (demands[pool] == 0)).any():
            raise InputError(
                f"{name}: the task {excerpt(tasks[lacking.argmax()])} is moldable in '{pool}', and asks for none. "
                f"Give it a demand, or set speedup.pools.{pool}.step."
            )
    return demands


def _failures(columns: dict[str, Floats], mtbf: float, seed: int) -> Any:
    """A moldable task's area counts as on one processor, so that it fails as often at any size."""
    size = columns["size"].astype(np.int64)
    area = columns["runtime"] * size
    if "parallelism" in columns:
        curves = Curves(columns["serial"], columns["communication"], np.maximum(columns["parallelism"], 1), size, size)
        area = np.where(columns["parallelism"] > 0, columns["runtime"] / curves.time(size), area)
    success = np.maximum(np.exp(-area / mtbf), 1e-12)
    return np.random.default_rng(seed).geometric(success) - 1


def _table(graph: Graph, run: str, submit: float) -> pa.Table:
    names = graph.names
    if _SEPARATES_IDS.search("".join(names)):
        names = [_SEPARATES_IDS.sub(lambda found: quote(found[0]), name) for name in names]
    ids = [f"{run}/{name}" for name in names]
    columns: dict[str, Any] = graph.columns | {
        "job_id": ids,
        "submit": np.full(len(ids), submit, np.float64),
        "size": graph.columns["size"].astype(np.int64),
        "user": np.full(len(ids), -1),
        "workflow": pa.repeat(run, len(ids)),
        "depends_on": [" ".join([ids[parent] for parent in parents]) for parents in graph.parents],
    }
    return pa.table({name: columns[name] for name in (*ALWAYS, *columns)})


def _among(log: Workload, tasks: pa.Table) -> pa.Table:
    """Both tables in submit order, each with blanks for the columns of the other."""
    jobs = set_columns(log.jobs, {"job_id": log.jobs["job_id"].cast(pa.string())})
    if "depends_on" in jobs.column_names and not (log.machine and log.machine.dependencies):
        jobs = jobs.drop_columns("depends_on")
    columns = {}
    for name in dict.fromkeys([*jobs.column_names, *tasks.column_names]):
        kind = (tasks if name in tasks.column_names else jobs)[name].type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        filler = pa.scalar("" if pa.types.is_string(kind) else blank(name)).cast(kind)
        parts = [
            table[name].cast(kind, safe=False).combine_chunks()
            if name in table.column_names
            else pa.repeat(filler, len(table))
            for table in (jobs, tasks)
        ]
        columns[name] = pa.concat_arrays(parts)
    return pa.table(columns).sort_by("submit")
