"""Reading a log of any format as a workload."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.logs.catalogue import entry_of, locate
from sim_engine.logs.folders import JOBS_FILE, find_jobs_file
from sim_engine.logs.formats.sacct import REMEDY
from sim_engine.logs.recognition import FORMATS, read_log
from sim_engine.logs.rows import UNSTATED_SIZE, ReadOptions, to_workload, with_machine_size
from sim_engine.workloads.columns import NEVER_STARTED
from sim_engine.workloads.job_table import check_machine_size
from sim_engine.workloads.time_limits import with_longest_limit
from sim_engine.workloads.workload import Workload


def read_workload(
    log: str | os.PathLike[str],
    machine_size: int | None = None,
    *,
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    mapping: Mapping[str, str] | None = None,
    flops: float | None = None,
    whole_queue: bool = False,
) -> Workload:
    """Read a job log. Rows that cannot be replayed are counted in the workload's `set_aside`.

    Args:
        log: The path of a log or of a site's folder, or the name of a public log, such as `kth-sp2`.
        machine_size: The number of processors, in place of the number that the log states.
        format: The log's format, such as `swf` or `sacct`. By default it is detected from the file.
        columns: The names of the columns, in order, for a log without a header.
        mapping: Which column of a table holds what, and in which unit, as in `{"limit": "wall:min"}`.
        flops: The speed of one processor in flop/s, for Batsim's parallel profiles.
        whole_queue: Also keep the jobs that never started, still run or took no time, and read Slurm's dependencies
            and array throttles as rules. A replay of a Slurm site needs them.

    Example:
        >>> import schedlab
        >>> notes = schedlab.write_workload(schedlab.generate_workload(jobs=100), "example.swf")
        >>> schedlab.read_workload("example.swf")
        <Workload example.swf: 100 jobs on 256 processors>
    """
    if machine_size is not None:
        check_machine_size(machine_size)
    kind = _format(format)
    options = _options(columns, mapping, flops)._replace(machine_size=machine_size, whole_queue=bool(whole_queue))
    path = locate(log)
    name, entry = os.path.basename(os.path.abspath(log) if path.is_dir() else os.path.normpath(log)), entry_of(path)
    if path.is_dir() and kind != "pbs":
        path = find_jobs_file(path) or path
    rows = read_log(path, kind, options)
    if isinstance(rows, Workload):
        stored = with_longest_limit(replace(rows, name=name))
        return stored if machine_size is None else with_machine_size(stored, machine_size)
    if entry and entry.machine_size and not (machine_size or rows.machine_size or "size" in options.mapping):
        note = f"{UNSTATED_SIZE}; using {entry.machine_size:,}, which the catalogue gives"
        rows = rows._replace(machine_size=entry.machine_size, warnings=[*rows.warnings, note])
    workload = to_workload(rows, name, machine_size, options.whole_queue)
    return replace(workload, synthetic=True) if entry and entry.synthetic else workload


def held_jobs(
    log: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    mapping: Mapping[str, str] | None = None,
    flops: float | None = None,
) -> list[str]:
    """The ids of a dump's pending jobs that `read_workload` sets aside, since they never became eligible."""
    path = locate(log)
    path = (find_jobs_file(path) if path.is_dir() else None) or path
    rows = read_log(path, _format(format), _options(columns, mapping, flops)._replace(whole_queue=True))
    if isinstance(rows, Workload) or NEVER_STARTED not in rows.reasons or "state" not in rows.columns:
        return []
    is_held = pc.and_(pc.equal(rows.columns["state"], "PENDING"), rows.reasons[NEVER_STARTED])
    return [str(name) for name in pc.filter(rows.columns["job_id"], is_held).to_pylist()]


def _format(name: str | None) -> str | None:
    if name is not None and str(name).lower() not in FORMATS:
        raise InputError(f"{excerpt(name)} is not a format of log. {suggest(name, FORMATS)}")
    return None if name is None else str(name).lower()


def jobs_file(folder: str | os.PathLike[str]) -> Path:
    """The file that holds the jobs of a site's folder: `jobs.sacct`, or else the only dump of sacct in it."""
    if (found := find_jobs_file(Path(os.path.expanduser(folder)))) is None:
        raise InputError(f"{folder} has no {JOBS_FILE}, and no other output of sacct. {REMEDY}")
    return found


def _options(
    columns: Sequence[str] | str | None, mapping: Mapping[str, str] | None, flops: float | None
) -> ReadOptions:
    names = columns.split(",") if isinstance(columns, str) else [] if columns is None else columns
    if columns is not None and not (
        isinstance(names, Sequence) and len(names) > 1 and all(isinstance(name, str) for name in names)
    ):
        raise InputError(f"the columns are {excerpt(columns)}; name them all, in order, such as JobID,Submit,Start.")
    if mapping is not None and not (
        isinstance(mapping, Mapping) and all(isinstance(text, str) for pair in mapping.items() for text in pair)
    ):
        raise InputError(f"the mapping is {excerpt(mapping)}; give names for names, such as {{'runtime': 'elapsed'}}.")
    if flops is not None and (
        isinstance(flops, bool) or not isinstance(flops, int | float) or not 0 < flops < math.inf
    ):
        raise InputError(f"flops is {excerpt(flops)}; give the speed of one processor in flop/s, such as 1e9.")
    return ReadOptions([name.partition("%")[0].strip() for name in names], dict(mapping or {}), flops)
