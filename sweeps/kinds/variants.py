"""A workload at a point of a study's axes: its entry in the study, with other keys."""

from collections.abc import Mapping
from typing import Any

from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.overrides import assign
from sweeps.study.schema.workloads import WorkloadEntry


def changed_entry(entry: WorkloadEntry, changes: Mapping[str, Any]) -> WorkloadEntry:
    """The entry with keys such as `workload.add.gpus.share` set. A BadKeyError has the key that is likely at fault."""
    content = entry.model_dump(exclude_unset=True)
    for key, value in changes.items():
        parts = key.lower().split(".")[1:]
        if parts[0] == "generate" and (entry.trace is not None or entry.is_workflow_alone):
            raise BadKeyError((key,), "it applies to generated workloads, and the study has one that is not.")
        try:
            assign(content, parts, value)
        except BadKeyError:
            raise BadKeyError((key,), f"there is no such key below workload.{parts[0]}.") from None
    try:
        return validate(WorkloadEntry, content).model_copy(update={"machine": entry.machine})
    except BadKeyError as error:
        inner = ".".join(["workload", *(part for part in error.key if isinstance(part, str))])
        key = next((key for key in changes if key.lower().startswith(inner)), "")
        problem = error.problem if key else f"{inner}: {error.problem}"
        raise BadKeyError((key or next(iter(changes)),), problem) from None
