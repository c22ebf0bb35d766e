"""Slurm's reasons for a wait, as `sacct` and `squeue` show them, beside the replay's causes."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from policies.slurm.status_tables import numbered_lines, read_table
from sim_engine.causes.kinds import Kind
from sweeps.report.table import printable
from sweeps.why.split import Split

_OUT_OF_USE = (Kind.RESERVATION, Kind.MAINTENANCE, Kind.DRAIN, Kind.FAILURE)
_NO_ROOM = (Kind.RESOURCE, Kind.FRAGMENTED, Kind.PRIORITY, Kind.SCHEDULER, *_OUT_OF_USE)
_MEANINGS = {  # Slurm says Resources of a partition's first job and Priority of the others, whatever keeps them waiting
    "Resources|Priority|Nodes.required": _NO_ROOM,
    "QOS|Assoc|Max": (Kind.LIMIT,),
    "Dependency": (Kind.DEPENDENCY, Kind.HELD),  # a dependency that the dump does not spell out is replayed as a hold
    "JobArrayTaskLimit": (Kind.THROTTLE, Kind.HELD),
    "BeginTime": (Kind.HELD, Kind.REQUEUE),
    "JobHeld|JobHold|.*requeued.held": (Kind.HELD,),
    "Licenses|BurstBufferResources": (Kind.RESOURCE,),
    "ReqNodeNotAvail|Reservation|NodeDown": _OUT_OF_USE,
}
_COLUMNS = ("jobid", "arrayjobid", "arraytaskid", "state", "st", "reason", "nodelistreason")


def kinds_of(reason: str) -> tuple[Kind, ...]:
    """The kinds of cause that a reason can stand for. There are none for a reason that says nothing of the cause."""
    return next((kinds for start, kinds in _MEANINGS.items() if re.match(start, reason, re.IGNORECASE)), ())


def agrees(reason: str, kind: str) -> bool | None:
    """Whether a reason can stand for a cause of this kind, or None if the reason says nothing of the cause.

    Example:
        >>> agrees("QOSMaxCpuPerUserLimit", Kind.LIMIT), agrees("Priority", Kind.LIMIT), agrees("None", Kind.LIMIT)
        (True, False, None)
    """
    return kind in kinds if (kinds := kinds_of(reason)) else None


def read_reasons(path: Path) -> dict[str, str]:
    """The waiting jobs in the output of `squeue`, by the ids that `sacct` prints, with their reasons.

    A row that stands for several tasks has the id of its array.
    """
    cells, reasons = read_table(path, numbered_lines(path), _COLUMNS, skips_broken=True), {}
    for job, array, task, state, short, reason, either in zip(
        *(cells.text(name).to_pylist() for name in _COLUMNS), strict=True
    ):
        if (state or short).upper() in ("PENDING", "PD") or (not (state or short) and either.startswith("(")):
            name = f"{array}_{task}" if task.isdecimal() else job.partition("_[")[0]
            reasons[name] = (reason or either).strip("()").partition(",")[0]  # the rest may list nodes
    return reasons


def reason_of(job: str, reasons: dict[str, str]) -> str:
    return reasons.get(job) or reasons.get(job.partition("_")[0], "")


def recorded_reasons(split: Split) -> list[dict[str, Any]]:
    """For each reason in the accounting that names a rule, its jobs, and how many meet such a rule in the replay."""
    names, codes = split.workload.texts("recorded_reason")
    counts, rows, found = np.bincount(codes[split.is_measured], minlength=len(names)), [], {}
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        if (kinds := kinds_of(names[code])) and kinds != _NO_ROOM:
            if kinds not in found:
                has = np.any([split.has_kind(kind) for kind in kinds], axis=0)
                found[kinds] = np.bincount(codes[has & split.is_measured], minlength=len(names))
            jobs, agreeing = int(counts[code]), int(found[kinds][code])
            rows.append({"reason": printable(names[code]), "jobs": jobs, "jobs_with_such_a_cause": agreeing})
    return rows
