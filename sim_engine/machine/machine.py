"""A machine file as a whole, and the checks between its sections."""

import itertools
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from sim_engine.base.documents import (
    BadKeyError,
    Document,
    Number,
    Seconds,
    Section,
    Whole,
    listed,
    only_version,
    validate,
)
from sim_engine.base.errors import excerpt, suggest
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.limits import (
    JOB_LIMITS,
    MINUTES,
    ROOT,
    MachineAccount,
    Partition,
    PreemptMode,
    Qos,
    RunningLimits,
    Weight,
)
from sim_engine.machine.node_types import Capacity, Count, NodeType, check_node_types, host_numbers
from sim_engine.machine.periods import Maintenance, Reservation, ReservedPeriod
from sim_engine.machine.resources import DEMANDS, SITE_NAMED

MACHINE_VERSION = 1
MAX_NODE_TYPES = 62


class _Hosts(NamedTuple):
    nodes: dict[str, NodeType]  # from which it was made
    order: dict[str, int]  # of the types
    places: dict[str, list[tuple[str, int]]]  # each host's type, and its number within that


class Preemption(Section):
    saves_every: Seconds | None = None
    """Run time between the points from which a preempted job can resume; 0 for any point. Absent: it starts again."""
    restart: Seconds = 0
    """The extra run time that a job needs each time that it restarts after a preemption."""
    by: Literal["qos", "partition"] | None = None
    """Under the backfill stage `slurm`, a job preempts the jobs of the QOS that its own `preempts`, or those of the
    partitions of a lower tier. Absent: it preempts none."""
    mode: PreemptMode = "requeue"
    """What happens to a job that `slurm` preempts, unless its QOS or partition has a `preempt_mode`."""
    exempt: Seconds = 0
    """How long a job runs before `slurm` may preempt it."""
    youngest_first: bool = False
    """Whether `slurm` preempts the jobs that started last, and not those of the lowest QOS priority or tier."""


class Machine(RunningLimits):
    """A machine's nodes, pools, partitions and limits. `read_machine` makes one, and `Workload.on` puts jobs on it.

    Its attributes are the keys of a machine file.

    Example:
        >>> import schedlab
        >>> schedlab.read_machine({"nodes": {"cpu": {"count": 4, "cores": 32}}}).nodes["cpu"].cores
        32
    """

    version: Annotated[Whole, only_version(MACHINE_VERSION)] = MACHINE_VERSION
    """The version of the file's format."""
    size: Count | None = None
    """The number of processors, for a machine without `nodes`. Absent: as many as the log says."""
    nodes: dict[str, NodeType] = Field(default_factory=dict, max_length=MAX_NODE_TYPES)
    """A type of node. A machine may have up to 62 types."""
    pools: dict[str, Capacity] = Field(default_factory=dict, max_length=64)
    """The capacity of each pool, from which a job takes the log's [column](../reference/log-formats.md#columns) of that
    name, such as `burst_buffer`, `pooled_memory`, `license_ansys` or `power`."""
    partitions: dict[str, Partition] = Field(default_factory=dict)
    """A partition, or queue. A job is in the one that it names, or else in the first that accepts it."""
    qos: dict[str, Qos] = Field(default_factory=dict)
    """A quality of service, for the jobs that name it in the column `qos`."""
    accounts: dict[str, MachineAccount] = Field(default_factory=dict)
    """An account, for the jobs that name it in the column `account`."""
    limit_rule: Literal["all", "first"] = "all"
    """Whether all the [limits](../models/machines.md#usage-limits) that cover a job apply, or only the first, as in
    Slurm."""
    only_listed_users: bool = False
    """Whether a user whom `accounts` does not list has the [fair-share factor](../models/slurm.md#priority) 0."""
    billing_rule: Literal["sum", "max"] = "sum"
    """Whether a job is charged the sum of the terms of its partition's `billing`, or the largest term among the nodes'
    resources plus the terms of the others."""
    resource_priority: dict[str, Weight] = Field(default_factory=dict)
    """Weights in the [`multifactor` order](../models/slurm.md#priority) for a job's share of a type of GPU, another
    generic resource or a licence, as `gpus:a100: 1000`."""
    usage_time: Number | None = None
    """The log's time, in seconds, at which the accounts' `usage` was measured. Absent: the first submit."""
    maintenance: Annotated[tuple[Maintenance, ...], listed] = ()
    """A [maintenance period](../models/machines.md#maintenance-periods-and-reservations), in which nodes run no job."""
    reservations: dict[str, Reservation] = Field(default_factory=dict)
    """A [reservation](../models/machines.md#maintenance-periods-and-reservations), which keeps processors or nodes for
    certain jobs for a time."""
    preemption: Preemption = Preemption()
    """[What a preemption costs](../models/machines.md#on-demand-jobs-and-preemption)."""
    dependencies: bool = False
    """Whether jobs wait for the jobs that the log's column `depends_on` names."""
    origin: Number | None = None
    """The log's time, in seconds, from which maintenance and reservations count `start`. Absent: the first submit."""

    @property
    def processors(self) -> int | None:
        """The number of processors, or None if the log decides it."""
        return sum(kind.count * kind.cores for kind in self.nodes.values()) or self.size

    @property
    def periods(self) -> list[Reservation | Maintenance]:
        """The reservations, followed by the maintenance periods."""
        return [*self.reservations.values(), *self.maintenance]

    @property
    def is_plain(self) -> bool:
        """Whether it says no more than a number of processors."""
        return self.model_dump(exclude_defaults=True).keys() <= {"size"}

    @property
    def limited_resources(self) -> list[str]:
        """The resources that some limit counts, besides jobs and processors."""
        counted = {name for _, section in self._sections_with_limits() for _, name in section.limits()}
        return sorted({name.removeprefix(MINUTES) for name in counted} - {"jobs", "size", "submitted", "accruing"})

    def _sections_with_limits(self) -> Iterator[tuple[tuple[str, ...], RunningLimits]]:
        yield (), self
        for key in ("partitions", "qos", "accounts"):
            yield from (((key, name), section) for name, section in getattr(self, key).items())
        for name, account in self.accounts.items():
            yield from ((("accounts", name, "user_limits", user), own) for user, own in account.user_limits.items())

    def canonical(self) -> str:
        """The keys that differ from their defaults, so that keys added later change no hash."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def hosts(self) -> Mapping[str, list[tuple[str, int]]]:
        """The type of each named node, and its number within that type."""
        return self._hosts().places

    def taken_by(self, period: ReservedPeriod) -> dict[str, int]:
        """The nodes of each type that a period takes, or none if it closes the machine. Type "" is processors."""
        if period.size:
            return {"": period.size}
        named = self.named_by(period)
        kinds = sorted({*named, *filter(self.nodes.__contains__, period.nodes)}, key=self._hosts().order.__getitem__)
        return {kind: period.nodes.get(kind, 0) + len(named.get(kind, ())) for kind in kinds}

    def named_by(self, period: ReservedPeriod) -> dict[str, list[int]]:
        """The nodes that a period takes by name, as their numbers within each type that has some of them."""
        places, named = self._hosts().places, dict[str, list[int]]()
        for kind, number in (place for host in self._hosts_of(period) for place in places.get(host, ())):
            named.setdefault(kind, []).append(number)
        return named

    @cached_property
    def _kept_hosts(self) -> _Hosts:
        places: dict[str, list[tuple[str, int]]] = {}
        for name, kind in self.nodes.items():
            for host, number in itertools.islice(host_numbers(kind.hosts).items(), kind.count):
                places.setdefault(host, []).append((name, number))
        return _Hosts(self.nodes, {name: at for at, name in enumerate(self.nodes)}, places)

    def _hosts(self) -> _Hosts:
        if self._kept_hosts.nodes is not self.nodes:  # `model_copy` copies what is cached
            del vars(self)["_kept_hosts"]
        return self._kept_hosts

    def _hosts_of(self, period: ReservedPeriod) -> list[str]:
        """Slurm's files name a type after its first node, so the other nodes' names may stand under `nodes` too."""
        hosts = [*expand_hosts(period.hosts), *(name for name in period.nodes if name not in self.nodes)]
        return list(dict.fromkeys(hosts))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.nodes and self.size not in (None, self.processors):
            raise BadKeyError(("size",), f"it is {self.size:,}, but the nodes have {self.processors:,} cores. Drop it.")
        check_node_types(self.nodes)
        for name in self.accounts:
            self.lineage(name)  # which refuses a cycle or an unknown parent
        self._check_limits()
        for name, partition in self.partitions.items():
            if partition.qos is not None:
                _require(("partitions", name, "qos"), "QOS", partition.qos, self.qos)
            for kind in partition.nodes:
                _require(("partitions", name, "nodes"), "type of node", kind, self.nodes)
            if partition.min_size > (partition.max_size or math.inf):
                raise BadKeyError(("partitions", name, "min_size"), "it is above max_size.")
        for place, closure in enumerate(self.maintenance):
            self._check_period(("maintenance", place), closure)
        for name, reservation in self.reservations.items():
            self._check_period(("reservations", name), reservation)
            taken = self.taken_by(reservation)
            if not taken:
                problem = "give 'size', 'nodes' or 'hosts'. To close the whole machine, use maintenance."
                raise BadKeyError(("reservations", name), problem)
            if len({(self.nodes[kind].shared, self.nodes[kind].speed) for kind in taken if kind}) > 1:
                problem = "its nodes must be of one speed, and all whole or all shared. Make it two reservations."
                raise BadKeyError(("reservations", name), problem)
        return self

    def _check_period(self, key: tuple[str | int, ...], period: ReservedPeriod) -> None:
        if period.size and self.nodes:
            raise BadKeyError((*key, "size"), "this machine has nodes; say how many of each type under 'nodes'.")
        if period.size and period.size > (self.size or math.inf):
            raise BadKeyError((*key, "size"), f"it is {period.size:,}, and the machine has {self.size:,}.")
        known = self._hosts().places
        for host in expand_hosts(period.hosts):
            if host not in known:
                raise BadKeyError((*key, "hosts"), f"no node is named {excerpt(host)}. {suggest(host, known)}")
        for name, count in period.nodes.items():
            if not (name in known and count == 1):
                _require((*key, "nodes"), "type of node", name, self.nodes)
        for kind, count in self.taken_by(period).items():
            if kind and count > self.nodes[kind].count:
                raise BadKeyError((*key, "nodes", kind), f"it is {count:,}, and there are {self.nodes[kind].count:,}.")

    def _check_limits(self) -> None:
        counted = ["nodes", "billing", *DEMANDS, *self.pools]
        for key, section in self._sections_with_limits():
            for field, amounts in vars(section).items():
                if field in JOB_LIMITS:
                    _require_resources((*key, field), amounts, [*counted, "cores"])
                elif field.endswith(("max_resources", "max_run_minutes")):
                    _require_resources((*key, field), amounts, counted + ["cores"] * field.endswith("minutes"))
        for name, partition in self.partitions.items():
            _require_resources(("partitions", name, "billing"), partition.billing, ["cores", "nodes", *counted[2:]])
        for name in self.resource_priority:
            if name in ("cores", "cpus", "memory", "nodes", "gpus"):
                setting = f"order.{'cpus' if name == 'cores' else name}"
                raise BadKeyError(("resource_priority", name), f"this weight is the policy's setting {setting}.")
        _require_resources(("resource_priority",), self.resource_priority, counted[2:])
        for name, qos in self.qos.items():
            for other in qos.preempts:
                _require(("qos", name, "preempts"), "QOS", other, self.qos)

    def lineage(self, account: str) -> list[str]:
        """The account and those above it, without the root."""
        line: list[str] = []
        while account != ROOT:
            if account in line:
                problem = "the chain of parents leads back to this account. Change one of them."
                raise BadKeyError(("accounts", account, "parent"), problem)
            if line and account not in self.accounts:
                _require(("accounts", line[-1], "parent"), "account", account, {ROOT: None} | self.accounts)
            line.append(account)
            account = self.accounts[account].parent if account in self.accounts else ROOT
        return line


def _require(key: tuple[str | int, ...], noun: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise BadKeyError(key, f"there is no {noun} {excerpt(name)}. {suggest(name, known)}")


def _require_resources(key: tuple[str, ...], names: Iterable[str], known: Collection[str]) -> None:
    """A site's limits may name a type of GPU, a generic resource or a licence that no node or job has."""
    for name in names:
        if not name.startswith(SITE_NAMED):
            _require((*key, name), "resource", name, known)


def read_machine(source: str | os.PathLike[str] | Mapping[str, Any]) -> Machine:
    """Read and check the description of a machine.

    Args:
        source: The path of a machine file in YAML, or a mapping with the same keys.

    Example:
        >>> import schedlab
        >>> schedlab.read_machine({"size": 64, "pools": {"burst_buffer": "1K"}}).pools
        {'burst_buffer': 1024.0}
    """
    if isinstance(source, Mapping):
        return validate(Machine, source)
    document = Document(source)
    with document.blame():
        return validate(Machine, document.content)
