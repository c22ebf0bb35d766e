"""The few jobs of a long log that bear on a span of time, so that a replay from a recorded state starts quickly."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from policies import Policy
from policies.slurm.fair_share import associations_of
from policies.slurm.priority_terms import charges
from sim_engine import Machine, Workload
from sim_engine.machine.limits import ROOT, MachineAccount
from sim_engine.native import Floats
from sim_engine.workloads.arrays import numbers

REMEMBERED = 2000  # the jobs that ended last, from which a policy may learn

_HALF_LIVES = 12  # what was used longer ago counts for less than a four-thousandth


class Schedule(NamedTuple):
    """What the log shows of each job. One that never started has no start, and one that still waits has no end."""

    start: Floats
    end: Floats


def recorded_schedule(log: Workload) -> Schedule:
    """As a recorded state takes it: a job that ran, but whose wait is unknown, started when it was submitted."""
    wait, cancelled = numbers(log, "recorded_wait"), numbers(log, "cancelled_after")
    never = (wait < 0) & ((cancelled >= 0) | log.flags("runtime_guessed"))
    start = np.where(never, math.inf, log.submit + wait.clip(0) + log.amounts("recorded_lost"))
    return Schedule(start, np.where(never & (cancelled >= 0), log.submit + cancelled, start + log.replayed_runtime))


def excerpt(log: Workload, policy: Policy, first: float, last: float, remembered: int = REMEMBERED) -> Workload:
    """The jobs for replays that begin in recorded states from the time `first` on, and end by the time `last`.

    The usage of the earlier jobs that it leaves out is entered in the machine's accounts, so fair share is unchanged.
    """
    schedule = recorded_schedule(log)
    ended = np.flatnonzero(schedule.end < first)
    forgotten = ended[np.argsort(schedule.end[ended], kind="stable")[: max(len(ended) - remembered, 0)]]
    keep = np.arange(len(log)) <= np.searchsorted(log.submit, last, "right")  # with one more, since the log goes on
    keep[forgotten] = False
    machine = log.machine
    if policy.settings.get("order.fairshare") and not keep.all():
        machine = _with_usage(log, schedule, forgotten, first, policy.settings["order.half_life"] or math.inf)
    if machine and machine.maintenance:
        now = first - (machine.origin or 0.0)
        periods = (own for own in machine.maintenance if own.every or own.start + own.duration > now)  # type: ignore[operator]
        machine = machine.model_copy(update={"maintenance": tuple(periods)})
    return log.part(log.jobs.filter(pa.array(keep)).combine_chunks(), machine=machine)


def _with_usage(log: Workload, schedule: Schedule, rows: np.ndarray, time: float, half_life: float) -> Machine:
    """The machine with every association of the whole log, and with what these jobs had used by `time`."""
    machine = log.machine or Machine()
    machine = machine.model_copy(update={"accounts": machine.accounts or {ROOT: MachineAccount()}})
    log, decay = replace(log, machine=machine), math.log(2) / half_life
    tree, since = associations_of(log), float(log.submit[0]) if machine.usage_time is None else machine.usage_time
    used = tree.earlier_usage * math.exp(-decay * max(time - since, 0))
    rows = np.sort(rows[(schedule.start[rows] < time) & (schedule.end[rows] > time - _HALF_LIVES * half_life)])
    if len(rows):
        seconds, end = log.replayed_runtime[rows], schedule.end[rows]
        seconds = -np.expm1(-decay * seconds) / decay * np.exp(decay * (end - time)) if decay else seconds
        billed = charges(log.part(log.jobs.take(rows))) * log.size[rows]
        used += np.bincount(tree.payer[rows], billed * seconds, len(used))
    members: dict[str, dict[str, float]] = {}
    for (account, user), amount in zip(tree.names, used.tolist(), strict=True):
        if user is not None:
            members.setdefault(account, {})[user] = amount
    accounts = dict(machine.accounts)
    for name, usage in members.items():
        own = accounts.get(name, MachineAccount())
        users = own.users | {user: 1 for user in usage if user not in own.users}
        accounts[name] = own.model_copy(update={"users": users, "usage": usage})
    return machine.model_copy(update={"accounts": accounts, "usage_time": time})
