"""Adding copies of jobs to a workload, as the jobs of new users who have the standing of the old ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.machine.machine import Machine
from sim_engine.native import Ints
from sim_engine.workloads.arrays import alike, numbers, user_column
from sim_engine.workloads.columns import LOG_ROW, set_columns
from sim_engine.workloads.job_table import AnyJobs, JobTable
from sim_engine.workloads.moving import Copies, Mover
from sim_engine.workloads.sessions import Dependencies, Period


def with_copies(log: AnyJobs, copies: Copies, dependencies: Dependencies, period: Period) -> tuple[AnyJobs, Ints]:
    """The workload with the new jobs. Also, for each of its rows, the place among the old jobs and then the new."""
    mover, users = Mover(log, dependencies, period), _NewUsers(log, copies)
    both = pa.concat_tables([mover.jobs, mover.moved(copies, users.columns)])
    if LOG_ROW in log.column_names:
        both = set_columns(both, {LOG_ROW: _log_rows(log, copies)})
    order = np.argsort(both["submit"].to_numpy(), kind="stable")
    machine = log.machine and _with_users(log.machine, users.by_old_name, mover.standing)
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


def _log_rows(log: JobTable, copies: Copies) -> Ints:
    """In a released log, the places that the old and the new jobs have in the order of their submits."""
    old = numbers(log, LOG_ROW)
    in_log_order, submit = np.argsort(old), np.empty(len(log))
    submit[in_log_order] = np.maximum.accumulate(log.logged_submit[in_log_order])  # rounding must not disturb it
    keys = (old, old[copies.row]), (np.zeros(len(log)), copies.copy), (submit, submit[copies.row] + copies.shift)
    return np.argsort(np.lexsort([np.concatenate(key) for key in keys]))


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
