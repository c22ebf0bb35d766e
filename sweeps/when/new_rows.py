"""Adding to a log the waiting jobs that it lacks, from their sizes and their options as `sbatch` takes them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine import Workload
from sim_engine.logs.formats.slurm_ids import arrays_of, leading_numbers
from sim_engine.logs.formats.slurm_requests import with_requests
from sim_engine.logs.formats.submit_lines import SubmitLines
from sim_engine.machine.resources import LICENSE
from sim_engine.workloads.arrays import numbers, user_column
from sim_engine.workloads.columns import NEVER_STARTED, blank


class NewRow(NamedTuple):
    """The fields have the names of a workload's columns."""

    job_id: str
    submit: float
    limit: float  # infinite if it requests none
    size: int
    nodes: int
    memory: float = 0.0  # in all; 0 for the partition's default
    user_name: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    reservation: str = ""
    depends_on: str = ""
    eligible: float = -1.0
    line: str = "sbatch"  # with its other requests, as SubmitLine would show them


def with_rows(log: Workload, rows: Sequence[NewRow]) -> Workload:
    """The log with these jobs as ones that still wait. Ids become text."""
    if not rows:
        return log
    columns: dict[str, Any] = {
        name: pa.array(values) if isinstance(values[0], str) else np.array(values, float)
        for name, values in zip(NewRow._fields, zip(*rows, strict=True), strict=True)
    }
    lines = SubmitLines(columns.pop("line"))
    columns = with_requests(columns, lambda field: None, lines)
    is_unknown = columns["limit"] == np.inf
    columns["limit"] = columns["runtime"] = np.where(is_unknown, log.limit.max(), columns["limit"])
    columns |= {"limit_unknown": is_unknown, "runtime_guessed": np.ones(len(rows), bool)}
    columns |= {"background": pa.repeat(NEVER_STARTED, len(rows)), **_users(log, columns.pop("user_name"))}
    if (arrays := arrays_of(columns["job_id"])) is not None:
        throttles = dict(zip(numbers(log, "array").tolist(), log.amounts("array_throttle").tolist(), strict=True))
        columns["array"] = np.nan_to_num(arrays, nan=-1)
        columns["array_throttle"] = np.array([throttles.get(array, 0) for array in arrays.tolist()])
    spelt = {name.lower(): name for name in log.column_names if name.startswith(LICENSE)}
    jobs = _joined(log.jobs, {spelt.get(name.lower(), name): values for name, values in columns.items()}, len(rows))
    number = np.nan_to_num(leading_numbers(jobs["job_id"].combine_chunks()), nan=np.inf) if log.from_slurm else 0
    order = np.lexsort((np.broadcast_to(number, len(jobs)), jobs["submit"].to_numpy()))
    return replace(log, jobs=jobs.take(order))


def _users(log: Workload, names: pa.Array) -> dict[str, Any]:
    """The users' numbers in the log. One whom it does not know gets a new number."""
    (known, codes), logged = log.texts(user_column(log)), log.jobs["user"].to_numpy()
    number = dict(zip(known, logged[np.unique(codes, return_index=True)[1]].tolist(), strict=True)) | {"": -1}
    unused = int(logged.max()) + 1
    users = np.array([number.setdefault(name, unused + len(number)) for name in names.to_pylist()])
    return {"user": users} | ({"user_name": names} if "user_name" in log.column_names else {})


def _joined(jobs: pa.Table, added: dict[str, Any], count: int) -> pa.Table:
    """A column that one side lacks is blank there. One that would be blank throughout is left out."""
    columns = {}
    for name in dict.fromkeys([*jobs.column_names, *added]):
        new = added.get(name, pa.nulls(count))
        new = pa.array(new, from_pandas=True) if isinstance(new, np.ndarray) else new
        if name not in jobs.column_names and set(new.to_pylist()) <= {blank(name), None}:
            continue
        old = jobs[name].combine_chunks() if name in jobs.column_names else pa.nulls(len(jobs), new.type)
        kind = pa.string() if new.type == pa.string() else old.type
        column = pa.concat_arrays([old.cast(kind), new.cast(kind, safe=False)])
        columns[name] = column.fill_null(pa.scalar(blank(name)).cast(kind))
    return pa.table(columns)
