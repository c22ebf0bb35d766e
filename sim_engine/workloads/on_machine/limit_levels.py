"""Which of a machine's limits cover which jobs, and which of those hold a job back under Slurm's precedence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.machine.limits import ACCRUING, ROOT, SUBMITTED, RunningLimits, UsageLimits
from sim_engine.machine.machine import Machine
from sim_engine.native import Ints
from sim_engine.workloads.arrays import alike, places_in, user_column
from sim_engine.workloads.columns import ALWAYS
from sim_engine.workloads.job_table import JobTable

Mask = NDArray[np.bool_]

_Key = tuple[str, str]  # as in `RunningLimits.limits`
# The order in which Slurm looks for the one limit on accruing jobs that it applies
_ACCRUAL_ORDER = (
    ("qos", ""),
    ("qos", "account"),
    ("qos", "user"),
    ("user", ""),
    ("user", "user"),
    ("account", "user"),
    ("account", ""),
)


class LimitLevel(NamedTuple):
    kind: Literal["machine", "qos", "user", "account"]
    sections: Sequence[RunningLimits]
    places: Ints  # a row for each section that may cover a job, by precedence: the job's place in `sections`, or -1
    keys: Sequence[tuple[str, ...]]  # per section: its path in a machine file


class CounterSource(NamedTuple):
    """Where the limits of some counters are set."""

    name: str  # what they count
    scope: str
    keys: Sequence[tuple[str, ...]]  # as in `LimitLevel`
    section: Ints  # per counter: its place in `keys`
    most: NDArray[Any]  # per counter: the limit as it is stated


class Cover(NamedTuple):
    """The jobs that one key covers at one level. Those that it counts together share a counter."""

    name: str  # what it counts, as in `RunningLimits.limits`
    job: Ints
    counter: Ints  # for each of `job`
    holds: Mask  # for each of `job`: whether it may hold the job back, and does not only count it
    most: NDArray[Any]  # per counter
    source: CounterSource


def limited(machine: Machine) -> set[str]:
    """What the machine's limits count, as named in `RunningLimits.limits`."""
    users = (own for account in machine.accounts.values() for own in account.user_limits.values())
    sections = (machine, *machine.partitions.values(), *machine.qos.values(), *machine.accounts.values(), *users)
    return {name for section in sections for _, name in section.limits()}


def job_groups(workload: JobTable, partition: Ints, *more: Mask) -> tuple[Ints, Ints, JobTable]:
    """Number the groups of jobs that the same limits cover. Return each job's, each group's first job, and those."""
    columns = [name for name in ("user_name", "account", "qos") if name in workload.column_names]
    group, first = alike([workload.user_number, partition, *more, *(workload.texts(name)[1] for name in columns)])
    jobs = workload.jobs.select([*ALWAYS, *columns]).take(first)
    return group, first, replace(workload, jobs=jobs, warmup_jobs=0, cooldown_jobs=0)


def levels(workload: JobTable, partition: Ints) -> Iterator[LimitLevel]:
    """The sections whose limits may cover each job, in order of precedence."""
    machine, everyone = workload.machine, np.zeros((1, len(workload)), np.int64)
    assert machine
    yield LimitLevel("machine", [machine], everyone, [()])
    keys = [("partitions", name) for name in machine.partitions]
    yield LimitLevel("machine", list(machine.partitions.values()), partition[None], keys)
    qos = _qos_places(machine, partition, places_in(workload, "qos", machine.qos))
    yield LimitLevel("qos", list(machine.qos.values()), qos, [("qos", name) for name in machine.qos])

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
        paths = [("accounts", name, "user_limits", user) for name, user in users]
        yield LimitLevel("user", list(users.values()), np.array(found)[job_pairs][None], paths)
    places = {name: at for at, name in enumerate(machine.accounts)}
    lines = [[places[own] for own in (*machine.lineage(name), ROOT)[::-1] if own in places] for name in names]
    for depth in reversed(range(max(map(len, lines)))):
        present, chosen = np.unique([line[depth] if depth < len(line) else -1 for line in lines], return_inverse=True)
        accounts = [*machine.accounts.values(), UsageLimits()]
        keys = [("accounts", name) for name in (*machine.accounts, "")]
        yield LimitLevel("account", [accounts[at] for at in present], chosen[codes][None], [keys[at] for at in present])


def _qos_places(machine: Machine, partition: Ints, own: Ints) -> Ints:
    names = list(machine.qos)
    shared = [-1 if section.qos is None else names.index(section.qos) for section in machine.partitions.values()]
    of_partition = np.array([*shared, -1])[partition]
    places = np.array([np.where(of_partition == own, -1, of_partition), own])
    is_own_first = np.array([qos.before_partition for qos in machine.qos.values()] + [False])[own]
    return np.where(is_own_first, places[::-1], places)


def covers_of(workload: JobTable, partition: Ints) -> list[Cover]:
    """A job counts towards every limit that covers it, even one that an earlier limit overrides."""
    assert workload.machine
    covers, accruals = [], list[tuple[int, Cover]]()
    nobody, decided = np.zeros(len(workload), bool), dict[_Key, Mask]()
    for level in levels(workload, partition):
        ranked = workload.machine.limit_rule == "first" and level.kind != "machine"
        limits = [section.limits() for section in level.sections]
        for key in dict.fromkeys(key for own in limits for key in own):
            (scope, name), places = key, level.places
            if ranked and name == ACCRUING and level.kind == "qos":  # Slurm does not ask the partition's QOS
                places = places_in(workload, "qos", workload.machine.qos)[None]
            stated = np.array([own.get(key, 0) for own in limits] + [0], np.float64)
            owner = _owners(workload, scope, ranked and level.kind != "qos")
            covered = (stated[places] > 0) & (owner >= 0)
            holds = _holding(level, key, covered, decided) if ranked and name != ACCRUING else covered
            span = max(owner.max(), 0) + 1
            counters, counter = np.unique((places * span + owner)[covered], return_inverse=True)
            source = CounterSource(name, scope, level.keys, counters // span, stated[counters // span])
            covers.append(Cover(name, covered.nonzero()[1], counter, holds[covered], source.most, source))
            if ranked and name == ACCRUING:
                accruals.append((_ACCRUAL_ORDER.index((level.kind, scope)), covers[-1]))
        for name in ("jobs", SUBMITTED):  # a QOS's limit for each account also overrides a user's own
            if level.kind == "qos" and ("account", name) in decided:
                decided["user", name] = decided.get(("user", name), nobody) | decided["account", name]
    has_limit = nobody.copy()
    for _, cover in sorted(accruals, key=lambda item: item[0]):
        cover.holds[:] = ~has_limit[cover.job]
        has_limit[cover.job] = True
    return covers


def _owners(workload: JobTable, scope: str, by_association: bool) -> Ints:
    """A number that the jobs share which a limit counts together; -1 for those whose user or account is unknown."""
    if not scope:
        return np.zeros(len(workload), np.int64)
    if scope == "user" and not by_association:
        return workload.user_number
    names, accounts = workload.texts("account")
    if scope == "account":
        return np.where((np.array(names) == "")[accounts], -1, accounts)
    return np.where(workload.user_number < 0, -1, workload.user_number * len(names) + accounts)


def _holding(level: LimitLevel, key: _Key, covered: Mask, decided: dict[_Key, Mask]) -> Mask:
    """The covered jobs for which no earlier level has set this limit. Limits on accounts' totals always all apply."""
    holds = covered.copy()
    for row in holds:
        earlier = decided.get(key, np.zeros_like(row))
        row &= ~earlier
        if level.kind == "qos" or key[0] == "user":
            decided[key] = earlier | row
    return holds
