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
from sweeps.stored.folder import FORMAT_VERSION, StudyFolder
from sweeps.study.metrics import metric_records
from sweeps.study.plan import Plan
from sweeps.study.schema import Study


def new_manifest(plan: Plan, earlier: dict[str, Any] | None) -> dict[str, Any]:
    used = list(earlier["versions"]) if earlier else []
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
        "integer_parameters": [axis.key for axis in plan.space.axes if axis.whole],
        "workloads": plan.workload_records(),
        "plugins": [{"name": Path(plugin.path).name, "sha256": plugin.digest} for plugin in plan.plugins],
        "programs": [program.digest for program in plan.programs],
        "weights": [weights.digest for weights in plan.weights],
        "files": [file.digest for file in plan.files],
    }


def check_same_study(folder: StudyFolder, plan: Plan) -> None:
    """Refuse a plan that differs from the folder's in anything but more trials or parts, its limits or the code."""
    old, new = folder.manifest, new_manifest(plan, None)
    if folder.is_of_earlier_release:
        old = old | {"workloads": folder.plan_to_run().workload_records()}
    differences = list(_differences(folder.study.identity(), plan.study.identity()))
    differences += changed_parts(folder.study, plan.study)
    for key, noun in (("workloads", "the workload"), ("plugins", "the policy file")):
        for before, after in itertools.zip_longest(old[key], new[key]):
            if before is None or after is None:
                differences.append(f"{noun} {(before or after)['name']} was {'removed' if before else 'added'}")
            elif before["sha256"] != after["sha256"]:
                differences.append(f"{noun} {after['name']} has changed")
            elif not differences and before.get("effects_sha256", []) != after.get("effects_sha256", []):
                differences.append(f"what effects or the trials' machines read of {after['name']} has changed")
    differences = differences or [f"{subject} has changed" for subject in folder.changed_reads(plan)]
    if not differences and old.get("programs", new["programs"]) != new["programs"]:
        differences.append("its Python files read other files as they load")
    if differences:
        listed = "; ".join(differences[:5]) + ("; and more" if len(differences) > 5 else "")
        remedy = (
            "An earlier release wrote it, whose defaults and readers differ, so choose another folder with --out."
            if folder.is_of_earlier_release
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


def changed_parts(old: Study, new: Study) -> Iterator[str]:
    """A study may gain parts, but the results of one that is changed or removed would be lost."""
    parts = new.parts()
    for key, part in old.parts().items():
        if key not in parts or parts[key] != part:
            yield f"{key} {'has changed' if key in parts else 'was removed'}"


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        before, after = ("unset" if value is None else excerpt(value) for value in (old, new))
        yield f"{key} was {before} and is now {after}"
