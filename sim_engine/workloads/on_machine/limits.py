"""Limits on running jobs, as counters that jobs draw on."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.machine.limits import ROOT, RunningLimits, UsageLimits
from sim_engine.machine.machine import Machine
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import places_in, user_column
from sim_engine.workloads.job_table import JobTable
from sim_engine.workloads.on_machine.amounts import Shapes, demand_for, units

_ENDLESS = 1 << 60
_NODE = 1 << 20  # the units of one node

_Key = tuple[str, str]  # as in `RunningLimits.limits`


class JobCounters(NamedTuple):
    """The arrays from which `core.state.LimitCounters` is made. Counter 0 has no limit."""

    by_size: Ints
    counter: Ints
    takes: Ints
    capacity: Ints

    def too_large(self, size: Ints) -> NDArray[np.bool_]:
        """The jobs that a limit would hold on an empty machine."""
        takes = self.takes[: len(size)] * np.where(self.by_size, size[:, None], 1)
        return np.asarray((takes > self.capacity[self.counter[: len(size)]]).any(axis=1))


class _LimitLevel(NamedTuple):
    kind: Literal["machine", "qos", "association"]
    sections: Sequence[RunningLimits]
    places: Ints  # a row for each section that may cover a job, by precedence: the job's place in `sections`, or -1


def _levels(workload: JobTable, partition: Ints) -> Iterator[_LimitLevel]:
    """The sections whose limits may cover each job, in order of precedence."""
    machine, everyone = workload.machine, np.zeros((1, len(workload)), np.int64)
    assert machine
    yield _LimitLevel("machine", [machine], everyone)
    yield _LimitLevel("machine", list(machine.partitions.values()), partition[None])
    qos = _qos_places(machine, partition, places_in(workload, "qos", machine.qos))
    yield _LimitLevel("qos", list(machine.qos.values()), qos)

    names, codes = workload.texts("account")
    users = {
        (name, user): own for name, account in machine.accounts.items() for user, own in account.user_limits.items()
    }
    if users:
        user_names, user_codes = workload.texts(user_column(workload))
        pairs, job_pairs = np.unique(codes * len(user_names) + user_codes, return_inverse=True)
        numbers = {pair: at for at, pair in enumerate(users)}
        named = ((names[pair // len(user_names)], user_names[pair % len(user_names)]) for pair in pairs)
        found = [numbers.get(pair, -1) for pair in named]
        yield _LimitLevel("association", list(users.values()), np.array(found)[job_pairs][None])
    places = {name: at for at, name in enumerate(machine.accounts)}
    lines = [[places[own] for own in (*machine.lineage(name), ROOT)[::-1] if own in places] for name in names]
    for depth in reversed(range(max(map(len, lines)))):
        present, chosen = np.unique([line[depth] if depth < len(line) else -1 for line in lines], return_inverse=True)
        accounts = [*machine.accounts.values(), UsageLimits()]
        yield _LimitLevel("association", [accounts[at] for at in present], chosen[codes][None])


def _qos_places(machine: Machine, partition: Ints, own: Ints) -> Ints:
    names = list(machine.qos)
    shared = [-1 if section.qos is None else names.index(section.qos) for section in machine.partitions.values()]
    of_partition = np.array([*shared, -1])[partition]
    places = np.array([np.where(of_partition == own, -1, of_partition), own])
    is_own_first = np.array([qos.before_partition for qos in machine.qos.values()] + [False])[own]
    return np.where(is_own_first, places[::-1], places)


def max_time_of(workload: JobTable, partition: Ints) -> Floats:
    """Per job, the `max_time` that its QOS and its account give it; infinite if none does."""
    assert workload.machine
    time = np.full(len(workload), np.inf)
    for level in _levels(workload, partition):
        times = [section.max_time if isinstance(section, UsageLimits) else None for section in level.sections]
        for own in np.array([most or np.inf for most in (*times, None)])[level.places]:
            time = np.minimum(time, own) if workload.machine.limit_rule == "all" else np.where(time < np.inf, time, own)
    return time


def _nodes_held(workload: JobTable, shapes: Shapes) -> Ints:
    """Jobs that share a node hold it once, so each counts with its share of the cores, as if they packed tightly."""
    assert workload.machine
    cores = np.zeros(len(workload), np.int64)
    for at, kind in enumerate(workload.machine.nodes.values()):
        cores = np.maximum(cores, (shapes.types >> at & 1) * (kind.cores if kind.shared else shapes.part[:, 0]))
    return np.where(cores > 0, shapes.nodes * (shapes.part[:, 0] * _NODE // np.maximum(cores, 1)), 0)


def _in_units(workload: JobTable, shapes: Shapes, resource: str, caps: Floats) -> tuple[Ints, Ints]:
    """What each job takes of the resource, and the caps, both in whole units."""
    if resource in ("jobs", "size"):
        return np.ones(len(workload), np.int64), caps.astype(np.int64)
    if resource == "nodes":
        return _nodes_held(workload, shapes), np.minimum(caps * _NODE, _ENDLESS).astype(np.int64)
    return units(demand_for(workload, resource), caps.max()), units(caps, caps.max())


def _owners(workload: JobTable, scope: str, by_association: bool) -> Ints:
    """A number that the jobs share which a limit counts together; -1 for those whose user or account is unknown."""
    if not scope:
        return np.zeros(len(workload), np.int64)
    if scope == "user" and not by_association:
        return workload.user_number
    names, accounts = workload.texts("account")
    if scope == "account":
        return np.where(np.array(names)[accounts] == "", -1, accounts)
    return np.where(workload.user_number < 0, -1, workload.user_number * len(names) + accounts)


def counters_of(workload: JobTable, partition: Ints, shapes: Shapes) -> JobCounters:
    """A job counts towards every limit that covers it, even one that an earlier limit overrides."""
    assert workload.machine
    by_size, columns, amounts, capacity = [], [], [], [np.array([_ENDLESS])]
    nobody, decided = np.zeros(len(workload), bool), dict[_Key, NDArray[np.bool_]]()
    for level in _levels(workload, partition):
        ranked = workload.machine.limit_rule == "first" and level.kind != "machine"
        limits = [section.limits() for section in level.sections]
        for key in dict.fromkeys(key for own in limits for key in own):
            stated = np.array([own.get(key, 0) for own in limits] + [0], np.float64)
            takes, caps = _in_units(workload, shapes, key[1], stated)
            owner = _owners(workload, key[0], ranked and level.kind == "association")
            covered = (caps[level.places] > 0) & (owner >= 0)
            holds = _holding(level, key, covered, decided) if ranked else covered
            group = level.places * (owner.max() + 1) + owner
            groups = np.unique(group[holds & (takes > 0)])
            draws = covered & np.isin(group, groups)
            counter = np.searchsorted(groups, group) + sum(map(len, capacity))
            capacity.append(caps[groups // (owner.max() + 1)])
            for row in np.flatnonzero(draws.any(axis=1)):
                by_size.append(key[1] == "size")
                columns.append(counter[row] * draws[row])
                amounts.append(np.where(holds[row], takes, -takes) * draws[row])
        if level.kind == "qos" and ("account", "jobs") in decided:  # it too stands in for an association's MaxJobs
            decided["user", "jobs"] = decided.get(("user", "jobs"), nobody) | decided["account", "jobs"]

    def table(parts: list[Ints]) -> Ints:
        return np.array(parts, np.int64).reshape(len(parts), len(workload)).T.copy()

    return JobCounters(np.array(by_size, np.int64), table(columns), table(amounts), np.concatenate(capacity))


def _holding(
    level: _LimitLevel, key: _Key, covered: NDArray[np.bool_], decided: dict[_Key, NDArray[np.bool_]]
) -> NDArray[np.bool_]:
    """The covered jobs for which no earlier level has set this limit. Limits on accounts' totals always all apply."""
    holds = covered.copy()
    for row in holds:
        earlier = decided.get(key, np.zeros_like(row))
        row &= ~earlier
        if level.kind == "qos" or key[0] == "user":
            decided[key] = earlier | row
    return holds


def check_users_are_known(workload: JobTable, partition: Ints) -> None:
    """Refuse limits per user on a log without users. A log of one user will do if it names that user."""
    if workload.has_users or user_column(workload) == "user_name":
        return
    sections = (section for level in _levels(workload, partition) for section in level.sections)
    if any(scope == "user" for section in sections for scope, _ in section.limits()):
        raise InputError(
            f"limits per user need the column 'user', and {workload.name} does not tell users apart. Remove them."
        )
