"""From a study file or a study's folder to a plan that has been checked as a whole."""

import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from sim_engine import InputError, read_machine
from sim_engine.base.documents import Document, at_key, below_key
from sim_engine.base.overrides import top_key
from sim_engine.programs.program import running
from sweeps.kinds.registry import KINDS, read_study
from sweeps.kinds.replay.growing import GROWING_KEYS, grown, with_files
from sweeps.kinds.replay.inputs import site_folder
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.kinds.whatif.overrides import is_what_if, with_changes
from sweeps.kinds.workloads import is_local_log
from sweeps.session import Session
from sweeps.sites.machine import split_inner_keys
from sweeps.stored.folder import StudyFolder
from sweeps.study.changes import change_study
from sweeps.study.plan import Origin, Plan


def load_plan(
    study: str | os.PathLike[str] | dict[str, Any],
    changes: Mapping[str, Any] | None = None,
    trace: str | None = None,
    session: Session | None = None,
) -> Plan:
    """Read a study file, or its keys, with all its inputs. `changes` are dotted keys to set, and `trace` replaces its
    workloads. With a `session`, the study may name the parts that this process has defined."""
    document, changes = None if isinstance(study, dict) else Document(study), changes or {}
    content: Any = document.content if document else study
    if trace is not None and is_what_if(content):
        changes = {"site.log": trace, **changes}
    elif trace is not None:
        log = os.path.abspath(trace) if is_local_log(trace, Path(trace)) else trace
        changes = {"workloads": [{"trace": log}], **changes}
    with document.blame() if document else nullcontext():
        return make_plan(content, changes, document, session)


def make_plan(
    content: Mapping[str, Any],
    changes: Mapping[str, Any],
    document: Document | None = None,
    session: Session | None = None,
) -> Plan:
    """Make the plan of a study's keys. Paths start at the `document` that held them, or else at the working folder."""
    keys = {str(key).lower(): value for key, value in content.items()}
    if len(keys) < len(content):  # a key appears twice, which `read_study` will report
        keys = dict(content)
    folder = document.path.parent if document else Path()
    if document:
        keys.setdefault("name", document.path.stem)
    if is_what_if([*keys, *map(top_key, changes)]):
        return _checked(keys, Origin(folder, with_changes(keys, changes, document)), session)
    has_site = _has_site(keys, changes, folder)
    _read_machine_files(keys, folder, has_site)
    changes, inside_machine = split_inner_keys(changes) if has_site else (changes, {})
    for dotted, value in changes.items():
        key = change_study(keys, dotted, value)
        if document:
            document.forget_line(key)
        _read_machine_files(keys, Path(), has_site)
    own_machine = keys.pop("machine") if has_site and isinstance(keys.get("machine"), dict) else {}
    return _checked(keys, Origin(folder, changes.keys(), own_machine, inside_machine), session)


def _checked(keys: Mapping[str, Any], origin: Origin, session: Session | None) -> Plan:
    keys = session.added_to(keys, origin.folder) if session else keys
    study = read_study(keys)
    study.check_keys()
    plan = KINDS[study.kind].plan(study).load(origin)
    with running(plan.programs):
        plan.check()
    return plan


def _has_site(keys: Mapping[str, Any], changes: Mapping[str, Any], folder: Path) -> bool:
    """Whether a study that has not been checked yet will get its machine from Slurm's files."""
    if any(changes.get(key, keys.get(key)) for key in ("slurm_conf", "slurm_dumps")):
        return True
    if any(keys.get(kind) for kind in KINDS) or any(top_key(dotted) in KINDS for dotted in changes):
        return False  # the other kinds of study take only the jobs of a site folder
    content = {"workloads": deepcopy(keys.get("workloads"))}
    with suppress(InputError):  # it is reported later, at its key
        for dotted in (dotted for dotted in changes if top_key(dotted) == "workloads"):
            change_study(content, dotted, deepcopy(changes[dotted]))
        entries = content["workloads"]
        return any(
            site_folder([_trace_of(own)], folder) for own in (entries if isinstance(entries, list) else [entries])
        )
    return False


def _trace_of(entry: Any) -> Any:
    return {str(key).lower(): value for key, value in entry.items()}.get("trace") if isinstance(entry, dict) else entry


def _read_machine_files(content: dict[str, Any], folder: Path, has_site: bool) -> None:
    """Read the study's machine file, and those of its workloads."""
    _read_machine_file(content, folder, has_site)

    def with_machine(place: int, entry: Any) -> Any:
        names = [key for key in entry if str(key).lower() == "machine"] if isinstance(entry, dict) else []
        if len(names) != 1:
            return entry
        own = {"machine": entry[names[0]]}
        with below_key("workloads", place):
            _read_machine_file(own, folder, False)
        return entry | {names[0]: own["machine"]}

    if isinstance(entries := content.get("workloads"), list):
        content["workloads"] = [with_machine(*item) for item in enumerate(entries)]
    elif entries:
        content["workloads"] = with_machine(0, entries)


def _read_machine_file(content: dict[str, Any], folder: Path, has_site: bool) -> None:
    """Replace the name of a machine file by its keys. Beside Slurm's files, they are checked once those are read."""
    if isinstance(content.get("machine"), str):
        path = folder / os.path.expanduser(content["machine"])
        with at_key("machine"):
            if has_site:
                content["machine"] = Document(path).content
            else:
                content["machine"] = read_machine(path).model_dump(mode="json", exclude_unset=True)


def open_folder(path: str | os.PathLike[str]) -> StudyFolder:
    """Open the folder of a study of any kind, whether or not it has finished."""
    return StudyFolder(path, read_study, lambda study: KINDS[study.kind].plan(study))


def open_finished(path: str | os.PathLike[str]) -> StudyFolder:
    """Open the folder of a study that must have finished."""
    folder = open_folder(path)
    if not folder.manifest["finished"]:
        raise InputError(f"the study in {path} has not finished. Run its command again to resume it.")
    return folder


def reload_plan(
    folder: StudyFolder, trials: int | None, changes: Mapping[str, Any] | None = None, session: Session | None = None
) -> Plan:
    """The study in a folder, from the copies of its inputs there, possibly with more trials, parts or other limits."""
    growing = GROWING_KEYS if folder.study.is_default else ()
    changes = {**(changes or {}), **({"search.trials": trials} if trials else {})}
    if str(changes.get("search.sampler")).lower() == folder.study.search.sampler.lower():
        del changes["search.sampler"]
    elif "search.sampler" in changes:
        problem = f"the study in {folder.path} has the sampler {folder.study.search.sampler}"
        raise InputError(f"{problem}, not {changes['search.sampler']}. Give the same one, or run it in a new folder.")
    for dotted in changes:
        if dotted.lower() != "search.trials" and top_key(dotted) not in ("limits", *growing):
            raise InputError(
                f"--set {dotted} cannot change the study that is stored in {folder.path}. Only --trials and the keys "
                f"under {', '.join(('limits', *growing))} can. To change other keys, name the study's YAML file."
            )
    if "search.trials" in map(str.lower, changes) and "search" not in folder.study.top_keys():
        raise InputError(f"the study in {folder.path} has no trials. Drop --trials.")
    plan = folder.plan_to_run()
    plan.install()
    if not changes:
        return plan
    content: dict[str, Any] = plan.study.model_dump(mode="json") | ({"plugins": []} if growing else {})
    for dotted, value in changes.items():
        change_study(content, dotted, value)
    if not (isinstance(plan, ReplayPlan) and any(top_key(dotted) in growing for dotted in changes)):
        content |= {"plugins": plan.study.plugins} if isinstance(plan, ReplayPlan) else {}
        return replace(plan, study=read_study(content).with_metrics(plan.study.own_metrics))
    plan = with_files(plan, files if isinstance(files := content.pop("plugins") or [], list) else [files])
    plan = with_files(plan, session.files_for(changes, plan.plugins) if session else [])
    return grown(plan, cast(ReplayStudy, read_study(content)))
