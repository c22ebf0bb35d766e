"""Reading the workloads that a study names, for the kinds that schedule jobs."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from sim_engine import InputError, Machine, Workload, generate_workload
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import excerpt
from sim_engine.base.overrides import split_keys
from sim_engine.logs.catalogue import CATALOGUE
from sim_engine.synthetic.transforms import add_demands
from sweeps.kinds.variants import changed_entry
from sweeps.sites.machine import SiteMachine
from sweeps.sites.model import SiteModel, at_load
from sweeps.study.schema import WorkloadStudy
from sweeps.study.schema.study import Constraint
from sweeps.study.schema.workloads import Generator, WorkflowEntry, WorkloadEntry
from sweeps.study.workload_plan import WorkloadPlan

AnyPlan = TypeVar("AnyPlan", bound=WorkloadPlan)

_GENERATED_SIZE = "workload.generate.machine_size"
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


def _log(entry: WorkloadEntry, machine: Machine, folder: Path, site: SiteModel) -> Workload:
    """The jobs before any additions."""
    processors = machine.processors
    if entry.trace is None:
        generator = entry.generate or Generator()
        keeps_own = machine.nodes and "machine_size" in generator.model_fields_set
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
    return source


def _with_workflow(entry: WorkflowEntry, folder: Path, beside: Workload | Machine) -> Workload:
    from sim_engine.workflows.submission import submit

    if not isinstance(entry.history, int):
        entry = entry.model_copy(update={"history": [folder / os.path.expanduser(name) for name in entry.history]})
    with below_key("workflow"):
        return submit(folder / os.path.expanduser(entry.file), entry, beside)


def under_rules(study: WorkloadStudy, log: Workload) -> Workload:
    """The log with the study's rules for time limits."""
    return log.under(study.effects.overrun_option(study.replay.overrun), study.replay.unknown_limit)


def _site_of(machine: Machine) -> SiteModel:
    return SiteModel(SiteMachine(None, machine.model_dump(exclude_unset=True)))


def _made(
    study: WorkloadStudy, entry: WorkloadEntry, folder: Path, site: SiteModel, read: Callable[[], Workload]
) -> Workload:
    """An entry's jobs on their machine, at their own load. A BadKeyError counts its key from the entry."""
    log = None
    if not entry.is_workflow_alone:
        source = read()
        with below_key("add"):
            source = add_demands(source, entry.add) if entry.add else source
        log = under_rules(study, site.place(source).from_start)
    if entry.workflow:
        return _with_workflow(entry.workflow, folder, (entry.machine or study.machine) if log is None else log)
    assert log is not None
    return log


def generated_again(study: WorkloadStudy, entry: WorkloadEntry) -> Workload:
    """The workload of an entry that names no file."""
    site = _site_of(study.machine)
    log = _made(study, entry, Path(), site, functools.partial(_log, entry, study.machine, Path(), site))
    return (at_load(log, entry.load[0]) if entry.load else log).released


def _at_each_point(study: WorkloadStudy, place: int, folder: Path, site: SiteModel | None) -> Iterator[Workload]:
    """One entry's workloads, all on its own machine. Its log is read once."""
    own = study.workloads[place]
    if own.machine and site:
        problem = "Slurm's files describe one site, whose machine all workloads share. Drop this key."
        raise BadKeyError(("workloads", place, "machine"), problem)
    machine = own.machine or study.machine
    if _GENERATED_SIZE in study.axes and machine.processors and not machine.nodes:
        problem = "the size of the machine takes its place, so it would change nothing. Drop that size, or this key."
        raise BadKeyError(("space", _GENERATED_SIZE), problem)
    model, made = site or _site_of(machine), dict[str, Workload]()
    read_once = functools.cache(functools.partial(_log, own, machine, folder, model))
    for variant in (variant for variant in study.variants if variant.entry == place):
        with below_key("space"):
            keys = split_keys(variant.point, {"workload"})[0]
            entry = changed_entry(own, keys) if keys else own
        read = read_once if entry.generate == own.generate else functools.partial(_log, entry, machine, folder, model)
        with at_key("workloads", place), below_key("workloads", place):
            if (key := entry.model_dump_json(exclude={"load"})) not in made:
                made[key] = _made(study, entry, folder, model, read)
            workload = at_load(made[key], entry.load[0]) if entry.load else made[key]
        yield replace(workload.released, name=(entry.name or workload.name) + variant.suffix)


def _read_all(study: WorkloadStudy, folder: Path, site: SiteModel | None) -> tuple[Workload, ...]:
    """A workload for each of the study's variants."""
    workloads: dict[str, Workload] = {}
    for place in range(len(study.workloads)):
        for workload in _at_each_point(study, place, folder, site):
            if workloads.setdefault(workload.name, workload) is not workload:
                problem = f"two workloads are called {excerpt(workload.name)}. Give each a 'name'."
                raise BadKeyError(("workloads", place), problem)
    return tuple(workloads.values())
