"""Batsim's JSON workloads, of versions 4 and 5. A job's run time follows from its profile."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import MAX_TIME
from sim_engine.logs.formats import left_out
from sim_engine.logs.row_collector import RowCollector
from sim_engine.logs.rows import UNIX_TIMES, ReadOptions, Rows
from sim_engine.machine.resources import MAX_MACHINE_SIZE
from sim_engine.tables.spellings import MAX_AMOUNT
from sim_engine.workloads.arrays import has_limit
from sim_engine.workloads.workload import Workload

VERSION = 1  # of what schedlab adds, under the key `schedlab`
DELAY_TYPES = {4: "delay", 5: "DelayProfile"}
MAX_DEPTH = 50

_CLOCK = ("local_epoch", "utc_offset")
_SEQUENCES = ("composed", "SequentialCompositionProfile")
_VECTORS = ("parallel", "ParallelTaskProfile", "ptask", "msg_par")
_TOTALS = ("parallel_homogeneous_total", "msg_par_hg_tot")
_HOMOGENEOUS = ("parallel_homogeneous", "ParallelTaskHomogeneousProfile", "ptask_homogeneous", "msg_par_hg")
_TRANSFERS = (
    *("parallel_homogeneous_pfs", "msg_par_hg_pfs", "ParallelTaskOnStorageHomogeneousProfile"),
    *("data_staging", "ParallelTaskDataStagingBetweenStoragesProfile"),
)


class _Cost(NamedTuple):
    seconds: float = 0.0
    shared_seconds: float = 0.0  # to be divided among the job's processors
    burst_buffer: float = 0.0  # bytes per processor
    failed: bool = False


def _number(holder: Any, key: Any, largest: float = MAX_TIME, default: float | None = None, least: float = 0) -> float:
    if isinstance(holder, dict) and key not in holder:
        if default is None:
            raise InputError(f"it has no '{key}'")
        return default
    value = holder[key]
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= largest:
        raise InputError(f"{key!r} is {excerpt(value)}, which is not a number from {least:g} to {largest:g}")
    return float(value)


def _whole(holder: Any, key: str, default: float | None = None, least: float = 0) -> float:
    if (value := _number(holder, key, default=default, least=least)) % 1:
        raise InputError(f"{key!r} is {value}, which is not a whole number")
    return value


class _ProfileCosts:
    def __init__(self, profiles: Mapping[str, Any], flops: float | None) -> None:
        self._profiles, self._flops = profiles, flops
        self._costs: dict[str, _Cost] = {}
        self.communicates = False

    def cost(self, name: Any, depth: int = 0) -> _Cost:
        if not isinstance(name, str | int) or not isinstance(self._profiles.get(str(name)), dict):
            raise InputError(f"its profile {excerpt(name)} is not among the profiles")
        if depth > MAX_DEPTH:
            raise InputError(f"its profile {excerpt(name)} contains itself, or nests deeper than {MAX_DEPTH} levels")
        if (name := str(name)) not in self._costs:
            profile = self._profiles[name]
            try:
                cost = self._work(profile, depth)
                buffer = _number(profile, "bb", MAX_AMOUNT, cost.burst_buffer)
            except InputError as error:
                raise InputError(f"in profile {excerpt(name)}, {error}" if not depth else str(error)) from None
            self._costs[name] = cost._replace(burst_buffer=buffer, failed=cost.failed or bool(profile.get("ret")))
        return self._costs[name]

    def _work(self, profile: dict[str, Any], depth: int) -> _Cost:
        kind = profile.get("type")
        if kind in DELAY_TYPES.values():
            return _Cost(_number(profile, "delay"))
        if kind in _SEQUENCES:
            if not isinstance(profile.get("seq"), list) or not profile["seq"]:
                raise InputError("'seq' is not a list of profiles")
            delays, shared, buffers, failed = zip(*(self.cost(part, depth + 1) for part in profile["seq"]), strict=True)
            repeat = _whole(profile, "repeat", 1)
            return _Cost(repeat * sum(delays), repeat * sum(shared), max(buffers), any(failed))
        if kind not in (*_VECTORS, *_TOTALS, *_HOMOGENEOUS, *_TRANSFERS):
            raise InputError(f"the type is {excerpt(kind)}, whose run time only a simulated platform can tell")
        traffic = profile.get("com")
        self.communicates |= kind in _TRANSFERS or (any(traffic) if isinstance(traffic, list) else bool(traffic))
        if kind in _VECTORS:
            if not isinstance(amounts := profile.get("cpu", []), list):
                raise InputError("'cpu' is not a list of numbers")
            flop = max((_number({"cpu": amount}, "cpu", MAX_AMOUNT) for amount in amounts), default=0)
        else:
            flop = _number(profile, "cpu", MAX_AMOUNT, 0)
        if not flop:
            return _Cost()
        if self._flops is None:
            raise InputError("the work is in flop, not seconds; give the speed of one processor, as in --flops 1e9")
        seconds = flop / self._flops
        is_total = kind in _TOTALS or profile.get("generation_strategy") == "DefinedAmountsSpreadUniformly"
        return _Cost(shared_seconds=seconds) if is_total else _Cost(seconds)


def read_batsim(path: Path, content: Any, options: ReadOptions) -> Rows:
    shape = {"jobs": list, "profiles": dict}
    if not isinstance(content, dict) or not all(isinstance(content.get(key), kind) for key, kind in shape.items()):
        raise InputError(
            f"{path} is not a Batsim workload, which has a list 'jobs' and a mapping 'profiles'. Of JSON, only that, "
            "sacct --json and the Philly trace are read; save other logs as CSV."
        )
    try:
        facts = _facts(content)
    except InputError as error:
        raise InputError(f"{path}: {error}. Mend it.") from None
    profiles, rows = _ProfileCosts(content["profiles"], options.flops), []
    for number, job in enumerate(content["jobs"], 1):
        try:
            rows.append(_job(job, profiles, "schedlab" in content))
        except InputError as error:
            name = f" (id {excerpt(job['id'])})" if isinstance(job, dict) and "id" in job else ""
            remedy = "" if "--flops" in str(error) else " Mend or remove the job."
            raise InputError(f"{path}, job {number}{name}: {error}.{remedy}") from None
    collector = RowCollector(path)
    if rows:
        ids, users, states, *numbers = zip(*rows, strict=True)
        keys = ("submit", "runtime", "limit", "size", "burst_buffer")
        batch = {key: np.array(column) for key, column in zip(keys, numbers, strict=True)}
        texts = {"job_id": ids, "user": users, "state": states if "FAILED" in states else [""] * len(ids)}
        collector.add(batch | {key: pa.array(column, pa.string()) for key, column in texts.items()})
        if batch["burst_buffer"].any():
            facts["synthetic"] = True
            collector.warnings.append("'bb' is taken as bytes of burst buffer per processor, and as synthetic")
        if "schedlab" not in content and batch["submit"].min() >= UNIX_TIMES:
            facts["utc_offset"] = 0.0
    if profiles.communicates:
        collector.warnings.append("run times count computation only; the profiles' communication is left out")
    return collector.rows(**facts)


def _facts(content: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {"machine_size": int(_whole(content, "nb_res", 0)) or None}
    if (facts["machine_size"] or 0) > MAX_MACHINE_SIZE:
        raise InputError(f"'nb_res' is above {MAX_MACHINE_SIZE:,}")
    if (ours := content.get("schedlab")) is not None:
        if not isinstance(ours, dict) or ours.get("version") != VERSION:
            raise InputError(f"'schedlab' is {excerpt(ours)}, and this schedlab reads version {VERSION}")
        facts["synthetic"] = bool(ours.get("synthetic"))
        facts |= {key: _number(ours, key, least=-MAX_TIME) for key in _CLOCK if ours.get(key) is not None}
    return facts


def _job(job: Any, profiles: _ProfileCosts, is_ours: bool) -> tuple[Any, ...]:
    if not isinstance(job, dict):
        raise InputError(f"{excerpt(job)} is not a mapping")
    if isinstance(job.get("id"), bool) or not isinstance(job.get("id"), str | int):
        raise InputError("it has no 'id' that is a text or a whole number")
    size, cost = _whole(job, "res"), profiles.cost(job.get("profile"))
    runtime = cost.seconds + cost.shared_seconds / max(size, 1)
    if not runtime <= MAX_TIME:
        raise InputError(f"its run time is {runtime:g} s, which is beyond {MAX_TIME:g}")
    extra = job.get("extra_data")
    user = f"{_whole(extra, 'user', -1, -1):.0f}" if is_ours and isinstance(extra, dict) else ""
    submit, limit = _number(job, "subtime", least=-MAX_TIME), _number(job, "walltime", default=-1, least=-1)
    name = str(job["id"]).encode(errors="replace")
    return name, user, "FAILED" if cost.failed else "COMPLETED", submit, runtime, limit, size, cost.burst_buffer * size


def write_batsim(workload: Workload, path: Path, version: int) -> list[str]:
    """A job without a limit has no `walltime`, which both versions accept."""
    jobs, notes = workload.jobs, [f"the file is for Batsim {version}, with a delay profile per run time"]
    ids = jobs["job_id"].cast(pa.string())
    if pc.count_distinct(ids).as_py() < len(ids) or pc.any(pc.match_substring_regex(ids, "[!#]|^$")).as_py():
        ids = pa.array(np.arange(1, len(ids) + 1)).cast(pa.string())
        notes.append("Batsim needs ids that differ and have no ! or #, so the jobs are numbered from 1")
    delays, profile = np.unique(workload.runtime, return_inverse=True)
    users = jobs["user"].to_numpy()
    table = {
        "id": ids,
        "subtime": workload.submit,
        "res": workload.size,
        "profile": pa.array(profile).cast(pa.string()),
        "walltime": np.where(has_limit(workload), workload.limit, -1),
        "user": users if users.max() <= MAX_TIME else workload.user_number,
    }

    def entries() -> Iterator[str]:
        for batch in pa.table(table).to_batches(1 << 16):
            for job in batch.to_pylist():
                if job["walltime"] < 0:
                    del job["walltime"]
                if (user := job.pop("user")) >= 0:
                    job["extra_data"] = {"user": user}
                yield json.dumps(job)

    head = {
        "description": f"{'A synthetic' if workload.synthetic else 'A'} workload for Batsim {version}",
        "schedlab": {"version": VERSION, "synthetic": workload.synthetic}
        | {key: getattr(workload, key) for key in _CLOCK},
        "nb_res": int(workload.machine_size),
    }
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head)[:-1] + ',\n"jobs": [')
        file.writelines(f"{',' if place else ''}\n{entry}" for place, entry in enumerate(entries()))
        file.write('\n],\n"profiles": {')
        file.writelines(
            f'{"," if place else ""}\n"{place}": {{"type": "{DELAY_TYPES[version]}", "delay": {delay}}}'
            for place, delay in enumerate(delays.tolist())
        )
        file.write("\n}}\n")
    return notes + left_out(workload, "Batsim JSON", ["limit_unknown"])
