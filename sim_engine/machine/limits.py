"""Limits on running jobs, as counters that jobs draw on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim_engine.errors import InputError
from sim_engine.machine.model import ROOT, Capped
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload

_ENDLESS = 1 << 60
_KEYS = {"max_running": False, "max_in_use": True, "user_max_running": False, "user_max_in_use": True}
"""Each limit, and whether a job counts with its size."""


class Counters(NamedTuple):
    """As in `core.state.Limits`. Counter 0 is endless."""

    by_size: Ints
    counter: Ints
    capacity: Ints


def _scopes(workload: Workload) -> Iterator[tuple[Sequence[Capped], Ints]]:
    """Sections of which at most one covers each job, and each job's place among them, or -1."""
    machine, requests = workload.machine, workload.requests
    assert machine
    yield [machine], np.zeros(len(workload), np.int64)
    if ROOT in machine.accounts:
        yield [machine.accounts[ROOT]], np.zeros(len(workload), np.int64)
    yield list(machine.partitions.values()), requests.partition
    yield list(machine.qos.values()), requests.qos
    names, codes = workload.texts("account")
    places = {name: at for at, name in enumerate(machine.accounts)}
    lines = [[places[own] for own in machine.lineage(name)[::-1] if own in places] for name in names]
    for depth in range(max(map(len, lines))):
        chosen = np.array([line[depth] if depth < len(line) else -1 for line in lines])
        yield list(machine.accounts.values()), chosen[codes]


def counters_of(workload: Workload) -> Counters:
    """Jobs of unknown users are under no user's limit."""
    by_size, columns, capacity = [], [], [np.array([_ENDLESS])]
    for sections, place in _scopes(workload):
        for key, counts_size in _KEYS.items():
            cap = np.array([getattr(section, key) or 0 for section in sections] + [0])[place]
            group = place
            if key.startswith("user_"):
                cap = cap * (workload.user_number >= 0)
                group = place * len(workload) + workload.user_number
            if len(capped := np.flatnonzero(cap)):
                _, first, codes = np.unique(group[capped], return_index=True, return_inverse=True)
                column = np.zeros(len(workload), np.int64)
                column[capped] = codes + sum(map(len, capacity))
                by_size.append(counts_size)
                columns.append(column)
                capacity.append(cap[capped][first])
    counter = np.array(columns, np.int64).reshape(len(columns), len(workload)).T.copy()
    return Counters(np.array(by_size, np.int64), counter, np.concatenate(capacity))


def check_users_are_known(workload: Workload) -> None:
    limited = (section for sections, _ in _scopes(workload) for section in sections)
    if not workload.has_users and any(section.user_max_running or section.user_max_in_use for section in limited):
        raise InputError(
            f"limits per user need the column 'user', and {workload.name} does not tell users apart. Remove them."
        )
