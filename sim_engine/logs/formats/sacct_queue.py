"""What a batch of sacct's rows says about the whole queue, beyond the jobs that ran and ended."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.logs.formats.slurm_ids import leading_numbers
from sim_engine.logs.formats.slurm_queue import Notes
from sim_engine.logs.formats.submit_lines import UNMODELLED, SubmitLines
from sim_engine.tables.cells import captured_numbers, flags, matches, whole_numbers

FIELDS = ("priority", "reason", "jobname")  # those that only this module reads
OTHER_OPTIONS = (*UNMODELLED, "exclusive-user", "hetjob")  # the words of the column `other_options`

_THROTTLE = r"%(?P<number>\d{1,9})\]?$"
_STARTED = pa.array(["COMPLETED", "TIMEOUT", "OUT_OF_MEMORY", "RUNNING", "SUSPENDED"])

_Bools = NDArray[np.bool_]
_Text = Callable[[str], pa.Array | None]


def never_started(batch: dict[str, Any], text: _Text, seems_so: _Bools) -> _Bools:
    """Old versions give a job that was cancelled in the queue a start, so a job of no length needs a closer look."""
    no_length, is_list = ~(batch["runtime"] > 0), flags(pc.match_substring(batch["job_id"], "["))
    if (state := batch.get("state")) is None:
        return no_length & (seems_so | is_list)
    cancelled, given = flags(pc.equal(state, "CANCELLED")), text("alloctres")
    never = seems_so & ~flags(pc.is_in(state, _STARTED))
    if given is not None:
        never |= (cancelled | seems_so) & flags(pc.equal(given, ""))
    elif text("nodelist") is None:
        never |= cancelled
    # The row of an array's waiting tasks can outlive them, and then gets the state of the last.
    return (no_length & (never | is_list)) | flags(pc.equal(state, "PENDING"))


def with_queue(
    batch: dict[str, Any], text: _Text, lines: SubmitLines | None, never: _Bools, running: _Bools
) -> dict[str, Any]:
    """The batch with the evidence and the `Notes` that `with_whole_queue` needs."""
    batch, ids, unknown = dict(batch), batch["job_id"], np.full(len(never), np.nan)
    start, end = batch.pop("start", None), batch.pop("end", None)
    end = unknown if end is None else np.where(end > 0, end, np.nan)
    is_pending = flags(pc.equal(batch["state"], "PENDING")) if "state" in batch else np.isnan(end)
    batch["cancelled_after"] = np.where(never & ~is_pending, np.maximum(end - batch["submit"], 0), np.nan)
    if start is not None or "recorded_wait" in batch or not np.isnan(end).all():
        wait = batch.get("recorded_wait", (end - batch["runtime"] if start is None else start) - batch["submit"])
        wait = np.where(running, np.maximum(wait, 0), wait)  # if the clocks went back, it would seem to wait still
        batch["recorded_wait"] = np.where(never, np.nan, wait)
    if (
        "partition" in batch and (several := flags(pc.match_substring(batch["partition"], ","))).any()
    ):  # until the job starts
        batch["partitions"] = pc.if_else(several, batch["partition"], batch.get("partitions", ""))
        batch["partition"] = pc.replace_substring_regex(batch["partition"], ",.*", "")

    if (hosts := text("nodelist")) is not None:
        batch["recorded_hosts"] = pc.if_else(pc.starts_with(hosts, "None assi"), "", hosts)
    if (reason := text("reason")) is not None:
        batch["recorded_reason"] = pc.if_else(pc.equal(reason, "None"), "", reason)
    if (priority := text("priority")) is not None:
        batch["recorded_priority"] = whole_numbers(pc.replace_substring_regex(priority, r"\.0$", ""))
    batch["other_options"] = _other_options(ids, lines)

    notes = Notes(never, running & ~never, leading_numbers(ids), eligible=batch.pop("eligible", None))
    if pc.any(pc.ends_with(ids, "]")).as_py():
        notes = notes._replace(throttle=captured_numbers(ids, _THROTTLE))
    if lines:
        name, raw_id = text("jobname"), text("jobidraw")
        notes = notes._replace(
            raw_id=None if raw_id is None else whole_numbers(raw_id),
            dependency=lines.text("dependency"),
            name=lines.text("job-name") if name is None else name,
            timed=lines.has("begin") | lines.has("hold"),
        )
        if "array" in lines.names:
            batch["array_throttle"] = lines.number("array", _THROTTLE)
    return {name: column for name, column in (batch | notes.columns()).items() if column is not None}


def _other_options(ids: pa.Array, lines: SubmitLines | None) -> pa.Array | None:
    used = {name: lines.has(name) for name in lines.names.intersection(UNMODELLED)} if lines else {}
    if lines and "exclusive" in lines.names:
        used["exclusive-user"] = matches(lines.text("exclusive"), "(?i)^(user|mcs)")
    if pc.any(pc.match_substring(ids, "+")).as_py():
        used["hetjob"] = matches(ids, r"\+\d")
    if not used:
        return None
    names = sorted(used)
    sets, places = np.unique(sum(used[name] * (1 << bit) for bit, name in enumerate(names)), return_inverse=True)
    return pa.array([",".join(name for bit, name in enumerate(names) if own >> bit & 1) for own in sets]).take(places)
