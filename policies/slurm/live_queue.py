"""What `squeue` knows of the waiting jobs and the accounting does not, such as a hold that came after the submit."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from policies.slurm.status_tables import numbered_lines, read_table
from sim_engine.workloads.arrays import numbers, places_in
from sim_engine.workloads.columns import NEVER_STARTED, set_columns
from sim_engine.workloads.workload import Workload

_HELD = re.compile(r"\(?(JobHeld|DependencyNeverSatisfied|.*requeued.held)", re.IGNORECASE)
_COLUMNS = ("jobid", "arrayjobid", "arraytaskid", "partition", "dependency", "reason", "nodelistreason")


class _Waiting(NamedTuple):
    partitions: str
    predecessors: list[str]
    is_held: bool
    is_throttled: bool


def _still_waiting(log: Workload) -> NDArray[np.bool_]:
    """The jobs that were in the queue when the log was dumped."""
    return (places_in(log, "background", [NEVER_STARTED]) == 0) & (numbers(log, "cancelled_after") < 0)


def with_live_facts(log: Workload, path: Path) -> Workload:
    """Give the waiting jobs the partitions, dependencies and throttles that squeue shows, and set the held aside."""
    if not len(rows := np.flatnonzero(_still_waiting(log))) or not (live := _read_queue(path)):
        return log
    guessed = np.flatnonzero(log.flags("runtime_guessed"))  # the others have ended, so nothing waits for them
    unfinished = dict(zip(guessed.tolist(), map(str, log.jobs["job_id"].take(guessed).to_pylist()), strict=True))
    first_rows = {name: row for row, own in reversed(unfinished.items()) for name in (own, own.partition("_")[0])}
    is_running = places_in(log, "background", [NEVER_STARTED]) < 0
    running = Counter(own.partition("_")[0] for row, own in unfinished.items() if is_running[row])

    texts = {name: log.texts(name) for name in ("partitions", "depends_on")}
    arrays, throttles = numbers(log, "array"), log.amounts("array_throttle").astype(np.int64)
    keep, held = np.ones(len(log), bool), set[str]()
    for row in rows.tolist():
        own = unfinished.get(row, "")
        job, array = live.get(own, _Waiting("", [], False, False)), own.partition("_")[0]
        stated = texts["depends_on"][0][texts["depends_on"][1][row]].split()
        predecessors = dict.fromkeys([*stated, *(name for name in job.predecessors if first_rows.get(name, row) < row)])
        if job.is_held or not held.isdisjoint(predecessors):
            keep[row] = False
            held |= {own, array}
        changes = {"depends_on": " ".join(predecessors), "partitions": job.partitions * ("," in job.partitions)}
        for name, (values, codes) in texts.items():
            if changes[name] not in ("", values[codes[row]]):
                codes[row] = len(values)
                values.append(changes[name])
        if job.is_throttled and not throttles[row] and arrays[row] >= 0:
            throttles[arrays == arrays[row]] = running[array]

    columns = {name: pa.array(values).take(codes) for name, (values, codes) in texts.items() if any(values)}
    jobs = set_columns(log.jobs, columns | ({"array_throttle": throttles} if throttles.any() else {}))
    set_aside = Counter(log.set_aside) + Counter({NEVER_STARTED: int(np.count_nonzero(~keep))})
    return replace(log, jobs=jobs if keep.all() else jobs.filter(keep), set_aside=dict(set_aside))


def _read_queue(path: Path) -> dict[str, _Waiting]:
    """By the ids that sacct prints."""
    cells = read_table(path, numbered_lines(path), _COLUMNS, skips_broken=True)
    queue = {}
    for job, array, task, partitions, dependency, *reasons in zip(
        *(cells.text(name).to_pylist() for name in _COLUMNS), strict=True
    ):
        reason, name = reasons[0] or reasons[1], f"{array}_{task}" if task.isdecimal() else job
        predecessors = _predecessors(dependency, task)
        queue[name] = _Waiting(partitions, predecessors, bool(_HELD.match(reason)), "JobArrayTaskLimit" in reason)
    return queue


def _predecessors(dependency: str, task: str) -> list[str]:
    """From a text such as `afterok:12(unfulfilled),afterany:15_*(unfulfilled)`. A choice among jobs gives none."""
    clauses = re.findall(r"after(any|ok|notok|corr):(\d+)(_\d+)?", dependency * ("?" not in dependency))
    return [f"{job}_{task}" if kind == "corr" and task.isdecimal() else job + own for kind, job, own in clauses]
