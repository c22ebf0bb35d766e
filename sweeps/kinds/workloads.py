"""Reading the workloads that a study names, for the kinds that schedule jobs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from sim_engine import InputError, Workload, generate_workload
from sim_engine.base.documents import at_key, below_key
from sim_engine.base.errors import excerpt
from sim_engine.logs.catalogue import CATALOGUE
from sim_engine.synthetic.transforms import add_demands
from sweeps.sites.machine import SiteMachine
from sweeps.sites.model import SiteModel, at_load
from sweeps.study.schema import WorkloadStudy
from sweeps.study.schema.study import Constraint
from sweeps.study.schema.workloads import Generator
from sweeps.study.workload_plan import WorkloadPlan

AnyPlan = TypeVar("AnyPlan", bound=WorkloadPlan)

_given: list[Mapping[str, Workload]] = [{}]


@contextmanager
def given_workloads(workloads: Mapping[str, Workload]) -> Iterator[None]:
    """Inside the block, a `trace` with one of these names stands for the workload itself."""
    _given.append(workloads)
    try:
        yield
    finally:
        _given.pop()


def with_workloads(plan: AnyPlan, folder: Path, site: SiteModel | None = None) -> AnyPlan:
    """Read the workloads, put them on the machine, and fill in the keys that depend on them."""
    study, search = plan.study, plan.study.search
    site = site or SiteModel(SiteMachine(None, study.machine.model_dump(exclude_unset=True)))
    workloads = _read_all(study, folder, site)
    if any(workload.held is not None for workload in workloads):
        study = study.model_copy(update={"constraints": (*study.constraints, *_bounds_since_release(study))})
    if search.is_grid and "held_out" not in search.model_fields_set:  # a grid's table shows every point
        study = study.model_copy(update={"search": search.model_copy(update={"held_out": "all"})})
    return replace(plan, study=study, workloads=workloads)


def _bounds_since_release(study: WorkloadStudy) -> list[Constraint]:
    """For each upper bound on a wait that is relative to a baseline, the same bound on the wait without holds.

    One job that was held for a month has the longest wait under every policy, and would excuse any starvation.
    """
    twins = [
        bound.model_copy(update={"metric": name, "min": None})
        for bound in study.constraints
        if bound.relative_to and bound.max is not None and bound.metric.endswith("_wait")
        if (name := bound.metric.replace("_wait", "_eligible_wait")) in study.metrics
    ]
    return [bound for bound in twins if bound not in study.constraints]


def is_local_log(log: str, path: Path) -> bool:
    """Whether the name of a log stands for this path, and not for an entry of the catalogue."""
    return os.path.isfile(path) or (os.path.isdir(path) and log.lower() not in CATALOGUE)


def log_named(trace: str, folder: Path) -> Path | str:
    """The path that a study's `trace` stands for, or else the name of a public log."""
    beside = folder / os.path.expanduser(trace)
    return beside if is_local_log(trace, beside) or "." in trace or "/" in trace else trace


def _log(study: WorkloadStudy, place: int, folder: Path, site: SiteModel) -> Workload:
    entry, processors = study.workloads[place], study.machine.processors
    if entry.trace is None:
        generator = entry.generate or Generator()
        keeps_own = study.machine.nodes and "machine_size" in generator.model_fields_set
        size = {"machine_size": processors} if processors and not keeps_own else {}
        source = generate_workload(**generator.model_dump() | size)
    elif (given := _given[-1].get(entry.trace)) is not None:
        if entry.reading:
            raise InputError(f"'{next(iter(entry.reading))}' says how to read a log, and {given!r} has been read.")
        if given.warmup_jobs or given.cooldown_jobs:
            raise InputError(f"{given!r} has a warm-up or a cool-down. A study takes those from the key 'periods'.")
        source = replace(given, log_users=None, among_users=False)  # as a log of its own, which the folder can keep
    else:
        source = site.read(log_named(entry.trace, folder), processors, entry.reading)
    if entry.add:
        with below_key("workloads", place, "add"):
            source = add_demands(source, entry.add)
    return source


def _with_workflow(study: WorkloadStudy, place: int, folder: Path, log: Workload | None) -> Workload:
    from sim_engine.workflows.submission import submit

    entry = study.workloads[place].workflow
    assert entry
    if not isinstance(entry.history, int):
        entry = entry.model_copy(update={"history": [folder / os.path.expanduser(name) for name in entry.history]})
    with below_key("workloads", place, "workflow"):
        return submit(folder / os.path.expanduser(entry.file), entry, study.machine if log is None else log)


def under_rules(study: WorkloadStudy, log: Workload) -> Workload:
    """The log with the study's rules for time limits."""
    return log.under(study.effects.overrun_option(study.replay.overrun), study.replay.unknown_limit)


def _read_all(study: WorkloadStudy, folder: Path, site: SiteModel) -> tuple[Workload, ...]:
    workloads: dict[str, Workload] = {}
    for place, entry in enumerate(study.workloads):
        with at_key("workloads", place):
            log = None
            if not entry.is_workflow_alone:
                log = under_rules(study, site.place(_log(study, place, folder, site)).from_start)
            source = _with_workflow(study, place, folder, log) if log is None or entry.workflow else log
            name = entry.name or source.name
            scaled = [(f"{name}@{load:g}", at_load(source, load)) for load in entry.load]
            for label, workload in scaled or [(name, source)]:
                if label in workloads:
                    raise InputError(f"two workloads are called {excerpt(label)}. Give each a 'name'.")
                workloads[label] = replace(workload.released, name=label)
    return tuple(workloads.values())
