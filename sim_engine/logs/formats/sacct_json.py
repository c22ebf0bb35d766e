"""What `sacct --json` prints, from Slurm 21.08 on, as the table that sacct prints without that option."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, excerpt
from sim_engine.logs.formats.sacct import REMEDY
from sim_engine.tables.cells import Cells, Sheet

_NO_VALUE = (1 << 32) - 2  # and one more means "infinite"
_OVERRIDING_FLAGS = ("REQUEUED", "RESIZING", "REVOKED", "COMPLETING", "CONFIGURING")  # the state beside them is PENDING
_BATCH = 50_000


def is_sacct_json(content: Any) -> bool:
    """Whether this is sacct's JSON, or only its list of jobs, as `jq .jobs` leaves it."""
    jobs = content.get("jobs") if isinstance(content, dict) and "profiles" not in content else content
    if not isinstance(jobs, list):
        return False
    return isinstance(jobs[0], dict) and isinstance(jobs[0].get("time"), dict) if jobs else "meta" in content


def sacct_sheet(path: Path, content: Any) -> Sheet:
    """A job's steps are part of its record, so they are no rows."""
    jobs = content.get("jobs") if isinstance(content, dict) else content
    if not isinstance(jobs, list):
        raise InputError(f"{path} is not what sacct --json prints, which has a list 'jobs'. {REMEDY}")

    def batch(first: int) -> Cells:
        rows = []
        for number, job in enumerate(jobs[first : first + _BATCH], first + 1):
            try:
                rows.append(_row(job))
            except (AttributeError, KeyError, TypeError, OverflowError):
                raise InputError(
                    f"{path}, job {number}: {excerpt(job)} is not a job as sacct --json prints it. {REMEDY}"
                ) from None
        columns = {name: pa.array([_text(row[name]) for row in rows], pa.string()) for name in rows[0]}
        return Cells(path, np.arange(first, first + len(rows)) + 1, columns, "job", REMEDY)

    return Sheet(path, list(_row({"job_id": 0, "time": {}})), lambda _: map(batch, range(0, len(jobs), _BATCH)), [])


def _text(value: Any) -> bytes:
    return b"" if value is None else str(value).encode(errors="replace")


def _number(value: Any) -> Any:
    """A number, or None for no value or no limit. From Slurm 23.02 on, many numbers are wrapped in an object."""
    if isinstance(value, dict):
        value = value["number"] if value.get("set", True) and not value.get("infinite") else None
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return None if value in (_NO_VALUE, _NO_VALUE + 1, "Infinity") else value


def _row(job: dict[str, Any]) -> dict[str, Any]:
    time = {key: _number(job["time"].get(key)) for key in ("submission", "eligible", "start", "end", "limit")}
    elapsed, suspended = (_number(job["time"].get(key)) for key in ("elapsed", "suspended"))
    if time["end"] and elapsed and time["start"] == time["eligible"]:  # 21.08 and early 22.05 print that as the start
        time["start"] = time["end"] - elapsed - (suspended or 0)
    required, tres, owner, reservation = (
        job.get(key) or {} for key in ("required", "tres", "association", "reservation")
    )
    per_cpu, per_node = (_number(required.get(key)) for key in ("memory_per_cpu", "memory_per_node"))
    return {
        "JobID": _id(job),
        "JobIDRaw": _number(job["job_id"]),
        "JobName": job.get("name"),
        "Cluster": job.get("cluster"),
        "User": job.get("user") or owner.get("user"),
        "Account": job.get("account") or owner.get("account"),
        "Partition": job.get("partition"),
        "QOS": job.get("qos"),
        # Up to 22.05 the name is a meaningless number.
        "Reservation": name if isinstance(name := reservation.get("name"), str) else reservation.get("id") or None,
        "Submit": time["submission"] or None,
        "Eligible": time["eligible"] or None,
        "Start": time["start"],
        "End": time["end"],
        "ElapsedRaw": elapsed,
        "Suspended": suspended,
        "TimelimitRaw": time["limit"],
        "State": _state(job.get("state")),
        "NNodes": _number(job.get("allocation_nodes")),
        "NodeList": job.get("nodes"),
        "Constraints": job.get("constraints"),
        "Priority": _number(job.get("priority")),
        "Reason": state.get("reason") if isinstance(state := job.get("state"), dict) else None,
        "SubmitLine": job.get("submit_line"),
        "ReqCPUS": _number(required.get("CPUs")),
        "ReqMem": f"{per_cpu}Mc" if per_cpu else f"{per_node}Mn" if per_node else None,
        "ReqTRES": _tres(tres.get("requested")),
        "AllocTRES": _tres(tres.get("allocated")),
        "AllocGRES": job.get("used_gres"),
        "Licenses": job.get("licenses"),
    }


def _id(job: dict[str, Any]) -> Any:
    array, parts = job.get("array") or {}, job.get("het") or {}
    if whole := _number(array.get("job_id")):
        if array.get("task"):
            return f"{whole}_[{_tasks(array)}]"
        if (task := _number(array.get("task_id"))) is not None:
            return f"{whole}_{task}"
    if (whole := _number(parts.get("job_id"))) and (part := _number(parts.get("job_offset"))) is not None:
        return f"{whole}+{part}"
    return _number(job["job_id"])


def _tasks(array: dict[str, Any]) -> str:
    """The tasks that share a record, with their throttle. Some versions print them as a mask of bits."""
    tasks = str(array["task"])
    if re.fullmatch(r"0x[\da-fA-F]+", tasks):
        runs = re.finditer("1+", f"{int(tasks, 16):b}"[::-1])
        tasks = ",".join(f"{run.start()}-{run.end() - 1}" for run in runs)
    most = _number((((array.get("limits") or {}).get("max") or {}).get("running") or {}).get("tasks"))
    return f"{tasks}%{most}" if most and "%" not in tasks else tasks


def _state(state: Any) -> Any:
    """A job's state. From Slurm 23.11 on, it is a list of the state and its flags."""
    current = state.get("current") if isinstance(state, dict) else state
    if not isinstance(current, list):
        return current
    return next((flag for flag in current if flag in _OVERRIDING_FLAGS), current[0] if current else None)


def _tres(items: Any) -> str:
    """The resources as text, such as `cpu=4,gres/gpu=2,mem=4000`. A count below 0 stands for no value."""
    counts = {
        f"{item['type']}/{item['name']}" if item.get("name") else item["type"]: _number(item["count"])
        for item in items or ()
    }
    return ",".join(f"{name}={count}" for name, count in counts.items() if count is not None and count >= 0)
