"""From a study file and the command line's changes to a plan that has been checked whole."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from policies.plugins import Plugin
from sim_engine import InputError, Workload, generate_workload, read_machine, read_workload
from sim_engine.base.documents import Document, at_key, below_key, validate
from sim_engine.base.errors import excerpt
from sim_engine.logs.catalogue import CATALOGUE
from sim_engine.programs.program import UserProgram, running
from sim_engine.programs.record import Record
from sim_engine.synthetic.transforms import add_demands
from sweeps.kinds import REPLAY
from sweeps.sites.machine import SiteMachine, split_inner_keys
from sweeps.stored.folder import StudyFolder
from sweeps.study.changes import assign
from sweeps.study.checks import check_plan, check_policies
from sweeps.study.holds import with_bounds_since_release
from sweeps.study.plan import Plan
from sweeps.study.schema import Generator, Study
from sweeps.study.slurm import at_site
from sweeps.study.weights import pin_weights


def load_plan(path: str | os.PathLike[str], changes: Mapping[str, Any] | None = None, trace: str | None = None) -> Plan:
    """Read a study with its workloads and policy files. `trace` replaces its workloads."""
    document = Document(path)
    content = {str(key).lower(): value for key, value in document.content.items()}
    if len(content) < len(document.content):  # a key appears twice, which `validate` will say
        content = document.content
    content, changes = {"name": document.path.stem} | content, changes or {}
    if trace is not None:
        log = os.path.abspath(trace) if _is_local(trace, Path(trace)) else trace
        changes = {"workloads": [{"trace": log}], **changes}
    with document.blame():
        folder = document.path.parent
        has_site = any(changes.get(key, content.get(key)) for key in ("slurm_conf", "slurm_dumps"))
        _read_machine_file(content, folder, has_site)
        changes, inside_machine = split_inner_keys(changes) if has_site else (changes, {})
        for dotted, value in changes.items():
            document.forget_line(assign(content, dotted, value))
            _read_machine_file(content, Path(), has_site)
        own_machine = content.pop("machine") if has_site and isinstance(content.get("machine"), dict) else {}
        study = validate(Study, content)
        study.kind.check_study(study)
        study = study.kind.completed(study)
        study, site = at_site(study, folder, changes.keys(), SiteMachine(None, own_machine, inside_machine))
        study, weights = pin_weights(study, folder)
        study, files = study.kind.pinned(study, folder, changes.keys())
        plugins = []
        for place, name in enumerate(study.plugins):
            with at_key("plugins", place):
                plugins.append(Plugin.read(folder / os.path.expanduser(name), for_study=True))
                plugins[-1].install()
        skeletons = _skeletons(study)
        with running([*(plugin.program for plugin in plugins), *skeletons.values()]):
            space = check_policies(study)
            workloads = _workloads(study, folder, site)
            study = with_bounds_since_release(study, workloads)
            plan = Plan(study, workloads, tuple(plugins), space, weights, files, skeletons)
            check_plan(plan)
    return plan


def _skeletons(study: Study) -> dict[str, UserProgram]:
    """The user's own, loaded with records."""
    found: dict[str, UserProgram] = {}
    for name, job in study.mix.jobs.items() if study.mix else ():
        from sim_engine.models.applications.skeletons import loaded, program_of, use_program

        if job.is_file and (reference := str(job.skeleton)) not in found:
            file = program_of(job)
            found[reference] = use_program(reference, UserProgram(file.path, file.source, Record(file.path)))
            with at_key("mix", "jobs", name, "skeleton"):
                loaded(found[reference])
    return found


def plan_for(workload: Workload, content: Mapping[str, Any], changes: Mapping[str, Any]) -> Plan:
    """A study of a workload that is in hand, and on its machine already."""
    content = dict(content)
    for dotted, value in changes.items():
        if dotted.partition(".")[0].lower() in ("workloads", "machine", "slurm_conf", "slurm_dumps", "plugins"):
            raise InputError(f"--set {dotted}: this command has options of its own for the log and the machine.")
        assign(content, dotted, value)
    study = validate(Study, content)
    if study.kind.name != REPLAY:
        raise InputError(f"--set {study.kind.name}: this command replays the log. Write a study for `schedlab sweep`.")
    study, weights = pin_weights(study, Path())
    study, files = study.pinned(Path())
    plan = Plan(study, (_under_rules(study, workload).released,), (), check_policies(study), weights, files)
    check_plan(plan)
    return plan


def _read_machine_file(content: dict[str, Any], folder: Path, has_site: bool) -> None:
    """Beside Slurm's files its keys are checked later, since they may name what only those have."""
    if isinstance(content.get("machine"), str):
        path = folder / os.path.expanduser(content["machine"])
        with at_key("machine"):
            keys = (
                Document(path).content if has_site else read_machine(path).model_dump(mode="json", exclude_unset=True)
            )
        content["machine"] = keys


def reload_plan(folder: StudyFolder, trials: int | None, changes: Mapping[str, Any] | None = None) -> Plan:
    """The study in a folder, from the copies of its inputs there, possibly with more trials or other limits."""
    changes = {**(changes or {}), **({"search.trials": trials} if trials else {})}
    for dotted in changes:
        if dotted.lower() != "search.trials" and dotted.lower().partition(".")[0] != "limits":
            raise InputError(
                f"--set {dotted}: {folder.path} is a folder, whose study is fixed but for --trials and limits. "
                "Give the study's file instead."
            )
    plan = folder.plan_to_run()
    plan.install()
    if not changes:
        return plan
    content = plan.study.model_dump(mode="json")
    for dotted, value in changes.items():
        assign(content, dotted, value)
    return replace(plan, study=validate(Study, content))


def _is_local(log: str, path: Path) -> bool:
    return os.path.isfile(path) or (os.path.isdir(path) and log.lower() not in CATALOGUE)


def _log(study: Study, place: int, folder: Path) -> Workload:
    entry, processors = study.workloads[place], study.machine.processors
    if entry.trace is None:
        generator = entry.generate or Generator()
        keeps_own = study.machine.nodes and "machine_size" in generator.model_fields_set
        size = {"machine_size": processors} if processors and not keeps_own else {}
        source = generate_workload(**generator.model_dump() | size)
    else:
        beside = folder / os.path.expanduser(entry.trace)
        is_path = _is_local(entry.trace, beside) or "." in entry.trace or "/" in entry.trace
        source = read_workload(beside if is_path else entry.trace, processors, **entry.reading)
    if entry.add:
        with below_key("workloads", place, "add"):
            source = add_demands(source, entry.add)
    return source


def _with_workflow(study: Study, place: int, folder: Path, log: Workload | None) -> Workload:
    from sim_engine.workflows.submission import submit

    entry = study.workloads[place].workflow
    assert entry
    if not isinstance(entry.history, int):
        entry = entry.model_copy(update={"history": [folder / os.path.expanduser(name) for name in entry.history]})
    with below_key("workloads", place, "workflow"):
        return submit(folder / os.path.expanduser(entry.file), entry, study.machine if log is None else log)


def _under_rules(study: Study, log: Workload) -> Workload:
    return log.under(study.effects.rule_on_overruns(study.replay.overrun), study.replay.unknown_limit)


def _workloads(study: Study, folder: Path, site: SiteMachine) -> tuple[Workload, ...]:
    workloads: dict[str, Workload] = {}
    for place, entry in enumerate(() if "workloads" in study.kind.refused else study.workloads):
        with at_key("workloads", place):
            log = None if entry.is_workflow_alone else _under_rules(study, site.place(_log(study, place, folder)))
            source = _with_workflow(study, place, folder, log) if log is None or entry.workflow else log
            name = entry.name or source.name
            scaled = [(f"{name}@{load:g}", source.at_load(load)) for load in entry.load]
            for label, workload in scaled or [(name, source)]:
                if label in workloads:
                    raise InputError(f"two workloads are called {excerpt(label)}. Give each a 'name'.")
                workloads[label] = replace(workload.released, name=label, warnings=(*workload.warnings, *site.warnings))
    return tuple(workloads.values())


def open_folder(path: str | os.PathLike[str]) -> StudyFolder:
    return StudyFolder(path)


def open_finished(path: str | os.PathLike[str]) -> StudyFolder:
    return StudyFolder.finished(path)
