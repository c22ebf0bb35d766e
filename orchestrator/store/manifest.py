"""What a folder says of its study, and whether a study may continue in it."""

import itertools
import shlex
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.provenance import recorded_command, versions
from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.programs.declarations import is_session
from sweeps.stored.folder import BASELINES, FORMAT_VERSION, INPUTS, StudyFolder
from sweeps.stored.records import read_record
from sweeps.study.metrics import metric_records
from sweeps.study.plan import Plan


def new_manifest(plan: Plan, earlier: dict[str, Any] | None) -> dict[str, Any]:
    used = list(earlier["versions"]) if earlier else []
    labels = [plan.study.label(entry) for entry in plan.study.baselines]
    settled = _settled(earlier) if earlier else plan.parts
    return {
        "format_version": FORMAT_VERSION,
        "id": earlier["id"] if earlier else uuid.uuid4().hex,
        "created": earlier["created"] if earlier else datetime.now(UTC).isoformat(timespec="seconds"),
        "finished": False,
        "command": recorded_command(),
        "versions": used if versions() in used else [*used, versions()],
        "code": plan.code,
        "study": plan.study.model_dump(mode="json"),
        "metrics": metric_records(plan.study.own_metrics),
        "trials": plan.trials,
        "search": plan.study.search.record(plan.space, plan.replica_count("train")),
        "integer_parameters": [axis.key for axis in plan.space.axes if axis.whole],
        "parameters": plan.parameter_records(),
        "workloads": plan.workload_records(),
        "plugins": [{"name": Path(plugin.path).name, "sha256": plugin.digest} for plugin in plan.plugins],
        "programs": [program.digest for program in plan.programs],
        "weights": [weights.digest for weights in plan.weights],
        "files": [file.digest for file in plan.files],
        "inputs": plan.input_digests,
        "users_code": plan.users_code,
        "parts": plan.parts,
        "new_parts": [key for key, digest in plan.parts.items() if settled.get(key) != digest],
        "first_baselines": earlier.get("first_baselines", labels) if earlier else labels,
    }


def _settled(manifest: dict[str, Any]) -> dict[str, str]:
    """The parts, less those that were added by a run that has not finished."""
    added = () if manifest["finished"] else manifest.get("new_parts", ())
    return {key: digest for key, digest in manifest.get("parts", {}).items() if key not in added}


def check_same_study(folder: StudyFolder, plan: Plan) -> None:
    """Refuse a plan that differs from the folder's in anything but more trials or parts, its limits or the code."""
    old, new = folder.manifest, new_manifest(plan, None)
    if folder.is_of_earlier_release:
        old = old | {"workloads": folder.plan_to_run().workload_records()}
    differences = list(_differences(folder.study.identity(), plan.study.identity()))
    differences += _changed_workloads(old, new, differences == []) + _changed_files(folder, plan, new)
    differences = differences or [f"{subject} has changed" for subject in folder.changed_reads(plan)]
    if not differences and not folder.changed_code(plan):  # other code may hash the same inputs differently
        differences += _changed_hashes(old, new)
    differences += changed_parts(folder, plan)
    if differences:
        listed = "; ".join(differences[:5]) + ("; and more" if len(differences) > 5 else "")
        remedy = (
            "An earlier release wrote it, whose defaults and readers differ, so choose another folder with --out."
            if old["format_version"] < FORMAT_VERSION
            else "Undo that, or choose another folder with --out."
        )
        raise InputError(
            f"{folder.path} holds another study: {listed}. {remedy} "
            f"`schedlab sweep {shlex.quote(str(folder.path))}` goes on with the folder's own study and inputs."
        )
    if plan.trials < old["trials"]:
        raise InputError(
            f"{folder.path} is a study of {old['trials']:,} trials, which can grow but not shrink to {plan.trials:,}. "
            f"Ask for at least {old['trials']}, or choose another folder with --out."
        )


def _changed_workloads(old: dict[str, Any], new: dict[str, Any], has_same_keys: bool) -> list[str]:
    found = []
    for before, after in itertools.zip_longest(old["workloads"], new["workloads"]):
        if before is None or after is None:
            found.append(f"the workload {(before or after)['name']} was {'removed' if before else 'added'}")
        elif before["sha256"] != after["sha256"]:
            found.append(f"the workload {after['name']} has changed")
        elif has_same_keys:
            then, now = (set(own.get("effects_sha256", ())) for own in (before, after))
            if then - now and now - then:  # a new baseline may read more
                found.append(f"what effects or the trials' machines read of {after['name']} has changed")
    return found


def _changed_files(folder: StudyFolder, plan: Plan, new: dict[str, Any]) -> list[str]:
    """Policy files may be added and edited, as long as the code that decides the trials stays the same."""
    entries, successors = folder.manifest["plugins"], folder.successors(plan)
    then, now = folder.manifest.get("users_code"), new["users_code"]
    lost = {number: entry["name"] for number, entry in enumerate(entries) if number not in successors}
    edited = [Path(own.path).name for number, own in successors.items() if own.digest != entries[number]["sha256"]]
    added = [Path(own.path).name for own in plan.plugins if own not in successors.values()]
    if then == now:  # only what a lost file has read is left in doubt
        edited, added = [], []
        lost = {number: name for number, name in lost.items() if now and _has_read(folder, number)}
    parts = [key for key in {**(then or {}), **now} if key != "files" and then and then.get(key) != now.get(key)]
    which = f" in the {', the '.join(parts)}, or in what that uses" if parts else ""
    changes = {"was removed": list(lost.values()), f"has changed{which}": edited, "was added": added}
    return [
        f"{'the code of this notebook or script' if is_session(name) else f'the policy file {name}'} {change}"
        for change, names in changes.items()
        for name in names
    ]


def _has_read(folder: StudyFolder, number: int) -> bool:
    return any(item.verb not in ("library", "module") for item in read_record(folder.path / INPUTS, number).answers)


def _changed_hashes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    meanings = {
        "users_code": "its Python files read other files as they load",
        "inputs": "a column of a workload has changed",
    }
    return [meaning for key, meaning in meanings.items() if old.get(key, new[key]) != new[key]]


def changed_parts(folder: StudyFolder, plan: Plan) -> Iterator[str]:
    """A study may gain parts, but the results of one that is changed or removed would be lost.

    A baseline that failed has none, and nor has a part that was added by a run which did not finish.
    """
    if "parts" in folder.manifest and not folder.changed_code(plan):
        then, now = _settled(folder.manifest), plan.parts
    else:
        then, now = folder.study.parts(), plan.study.parts()
    changed = [key for key, part in then.items() if key not in now or now[key] != part]
    if changed and (folder.path / BASELINES).exists():
        failed = {f"baselines.{row['baseline']}" for row in folder.baselines.to_pylist() if row["state"] == "failed"}
        changed = [key for key in changed if key not in failed]
    return (f"{key} {'has changed' if key in now else 'was removed'}" for key in changed)


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        before, after = ("unset" if value is None else excerpt(value) for value in (old, new))
        yield f"{key} was {before} and is now {after}"
