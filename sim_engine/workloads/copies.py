"""Adding copies of jobs to a workload, as the jobs of new users who have the standing of the old ones."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import Reservation
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers, places_in, user_column
from sim_engine.workloads.columns import LOG_ROW, set_columns
from sim_engine.workloads.job_table import AnyJobs, JobTable
from sim_engine.workloads.sessions import Dependencies, Period


class Copies(NamedTuple):
    """An entry for each new job, in the order of `copy` and then of `row`."""

    row: Ints  # of the job that it copies
    copy: Ints  # which copy of that job's user it belongs to, from 1
    shift: Floats  # the seconds by which it is submitted later


def with_copies(log: AnyJobs, copies: Copies, dependencies: Dependencies, period: Period) -> tuple[AnyJobs, Ints]:
    """The workload with the new jobs. Also, for each of its rows, the place among the old jobs and then the new."""
    table, users = log.jobs, _NewUsers(log, copies)
    for name in {"job_id", "array", "workflow", "user"} & log.column_names:
        if pa.types.is_integer(table[name].type):  # there must be room for the new numbers
            table = set_columns(table, {name: table[name].cast(pa.int64()).combine_chunks()})
    columns = {"submit": log.submit[copies.row] + copies.shift, **users.columns, **_ids(log, copies, dependencies)}
    if "eligible" in log.column_names:
        eligible = numbers(log, "eligible")[copies.row]
        columns["eligible"] = np.where(eligible >= 0, eligible + copies.shift, -1)
    machine, standing = log.machine, _standing_reservations(log.machine, period)
    if machine and machine.reservations and "reservation" in log.column_names:
        is_kept = places_in(log, "reservation", standing)[copies.row] >= 0
        columns["reservation"] = pc.if_else(is_kept, table["reservation"].combine_chunks().take(copies.row), "")
    typed = {name: pa.array(values).cast(table[name].type, safe=False) for name, values in columns.items()}
    both = pa.concat_tables([table, set_columns(table.take(copies.row), typed).cast(table.schema)])
    if LOG_ROW in log.column_names:
        both = set_columns(both, {LOG_ROW: _log_rows(log, copies)})
    order = np.argsort(both["submit"].to_numpy(), kind="stable")
    machine = machine and _with_users(machine, users.by_old_name, standing)
    return replace(log, jobs=both.take(order), machine=machine, overrun=log.overruns), order


class _NewUsers:
    """Each copy of a user has a number and a name that the log lacks. Jobs of unknown users stay so."""

    def __init__(self, log: JobTable, copies: Copies) -> None:
        self.columns: dict[str, Any] = {}
        self.by_old_name: dict[str, list[str]] = {}
        if not (log.has_users or "user_name" in log.column_names):
            return
        old = log.jobs["user"].to_numpy()[copies.row]
        names, codes = log.texts(user_column(log))
        new, first = alike([copies.copy, old, codes[copies.row]])
        after = 1 + max(int(log.jobs["user"].to_numpy().max()), int(log.users_in_order.max(initial=0)))
        self.columns["user"] = np.where(old >= 0, after + alike([copies.copy, old])[0], -1)
        old_names = [names[code] for code in codes[copies.row[first]].tolist()]
        if "user_name" in log.column_names:
            mark = "+"
            while any(mark in name for name in names):
                mark += "+"
            marked = zip(old_names, copies.copy[first].tolist(), strict=True)
            new_names = [name and f"{name}{mark}{copy}" for name, copy in marked]
            self.columns["user_name"] = pa.array(new_names, pa.string()).take(new)
        else:
            new_names = list(map(str, self.columns["user"][first].tolist()))
        for old_name, new_name in zip(old_names, new_names, strict=True):
            self.by_old_name.setdefault(old_name, []).append(new_name)


def _ids(log: JobTable, copies: Copies, dependencies: Dependencies) -> dict[str, Any]:
    """New numbers for jobs, arrays and workflows, above all that the log has, and the dependencies among those."""
    count, labels = len(copies.row), [name for name in ("array", "workflow") if name in log.column_names]
    first = 1 + max(map(_highest_number, [dependencies.names, *(log.jobs[name] for name in ("job_id", *labels))]))
    columns: dict[str, Any] = {"job_id": first + np.arange(count)}
    fresh = {"array": np.zeros(count, np.int64)}
    for name in labels:
        names, codes = log.texts(name)
        fresh[name] = first + count + alike([copies.copy, codes[copies.row]])[0]
        is_member, old = np.array([text != "" for text in names])[codes[copies.row]], log.jobs[name].combine_chunks()
        old = old.cast(pa.int64()) if pa.types.is_integer(old.type) else old
        columns[name] = pc.if_else(is_member, pa.array(fresh[name]).cast(old.type, safe=False), old.take(copies.row))
    if len(dependencies.after):
        columns["depends_on"] = _depends_on(len(log), copies, dependencies, columns["job_id"], fresh["array"])
    return columns


def _highest_number(values: pa.Array | pa.ChunkedArray) -> int:
    texts = values.cast(pa.string())
    return pc.max(texts.filter(pc.match_substring_regex(texts, r"^\d{1,18}$")).cast(pa.int64())).as_py() or 0


def _depends_on(jobs: int, copies: Copies, dependencies: Dependencies, ids: Ints, arrays: Ints) -> pa.Array:
    """A copy waits for the copies of its predecessors. One that has no copy, since it came earlier, counts as done."""
    begin, stop = np.searchsorted(dependencies.after, [copies.row, copies.row + 1])
    job = np.repeat(np.arange(len(ids)), stop - begin)
    entry = begin[job] + np.arange(len(job)) - np.searchsorted(job, job)
    keys, wanted = copies.copy * jobs + copies.row, copies.copy[job] * jobs + dependencies.before[entry]
    before = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = (keys[before] == wanted) & (dependencies.before[entry] >= 0)
    names = np.where(dependencies.names_array[entry], arrays[before], ids[before])[found]
    offsets = np.searchsorted(job[found], np.arange(len(ids) + 1))
    return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(names).cast(pa.string())), " ")


def _log_rows(log: JobTable, copies: Copies) -> Ints:
    """In a released log, the places that the old and the new jobs have in the order of their submits."""
    old = numbers(log, LOG_ROW)
    in_log_order, submit = np.argsort(old), np.empty(len(log))
    submit[in_log_order] = np.maximum.accumulate(log.logged_submit[in_log_order])  # rounding must not disturb it
    keys = (old, old[copies.row]), (np.zeros(len(log)), copies.copy), (submit, submit[copies.row] + copies.shift)
    return np.argsort(np.lexsort([np.concatenate(key) for key in keys]))


def _standing_reservations(machine: Machine | None, period: Period) -> list[str]:
    """Those that repeat or last throughout. Any other is for one occasion, which a shifted copy misses."""

    def stands(own: Reservation, origin: float) -> bool:
        assert isinstance(own.start, float)
        start, slack = origin + own.start, period.step
        return bool(own.every) or (start <= period.start + slack and start + own.duration >= period.end - slack)

    return [name for name, own in machine.reservations.items() if stands(own, machine.origin or 0)] if machine else []


def _with_users(machine: Machine, new_names: dict[str, list[str]], standing: list[str]) -> Machine:
    """New users have their originals' shares, limits and standing reservations, but no usage from before the log."""

    def extended(by_user: dict[str, Any]) -> dict[str, Any]:
        return by_user | {new: value for old, value in by_user.items() for new in new_names.get(old, ())}

    accounts = {
        name: own.model_copy(update={"users": extended(own.users), "user_limits": extended(own.user_limits)})
        for name, own in machine.accounts.items()
    }
    reservations = {
        name: own.model_copy(update={"users": tuple(extended(dict.fromkeys(own.users)))}) if name in standing else own
        for name, own in machine.reservations.items()
    }
    return machine.model_copy(update={"accounts": accounts, "reservations": reservations})
