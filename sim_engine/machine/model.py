"""The keys of a machine file."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sim_engine.base.documents import (
    BadKeyError,
    Document,
    Number,
    Quantity,
    Seconds,
    Section,
    Whole,
    listed,
    only_version,
    validate,
)
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import parse_duration
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.workloads.columns import DEMANDS, LICENSE
from sim_engine.workloads.workload import MAX_MACHINE_SIZE

MACHINE_VERSION = 1
MAX_NODE_TYPES = 62
MAX_SHARED_NODES = 100_000
MAX_AMOUNT = 2.0**60

ROOT = "root"
TYPED_GPUS = "gpus:"  # before a type, as the name of a resource


def _moment(value: Any) -> float | datetime:
    if isinstance(value, date):
        value = value.isoformat()
    try:
        seconds = parse_duration(value)
    except InputError:
        seconds = math.inf
    try:
        return seconds if seconds < math.inf else datetime.fromisoformat(str(value)).replace(tzinfo=None)
    except ValueError:
        raise ValueError(f"{excerpt(value)} is neither a date, as 2022-03-07 08:00, nor a duration, as 30d.") from None


@lru_cache(1024)
def _numbered(hosts: str) -> dict[str, int]:
    return {host: number for number, host in enumerate(dict.fromkeys(expand_hosts(hosts)))}


def _joined(hosts: Any) -> Any:
    return ",".join(map(str, hosts)) if isinstance(hosts, list | tuple) else hosts


def _host_list(hosts: str) -> str:
    hosts = hosts.replace(" ", "")
    try:
        _numbered(hosts)
    except InputError as error:
        raise ValueError(str(error)) from None
    return hosts


Hosts = Annotated[str, BeforeValidator(_joined), AfterValidator(_host_list)]
Count = Annotated[Whole, Field(ge=1, le=MAX_MACHINE_SIZE)]
Capacity = Annotated[Quantity, Field(le=MAX_AMOUNT)]
Priority = Annotated[Whole, Field(ge=0, lt=2**32)]
Shares = Priority | Literal["parent"]
Amounts = dict[str, Annotated[Capacity, Field(gt=0)]]
Names = Annotated[tuple[str, ...], listed]


class NodeType(Section):
    count: Count
    """Nodes of this type."""
    cores: Count = 1
    """Per node, in the unit of the log's sizes, so 1 for a log that counts nodes."""
    memory: Capacity = 0
    """Bytes per node, for every type or for none. A resource that no type has is ignored, with a warning."""
    gpus: Annotated[Number, Field(ge=0, le=MAX_MACHINE_SIZE)] = 0
    """Per node."""
    gpu_types: dict[str, Annotated[Number, Field(gt=0)]] = Field(default_factory=dict)
    """How many of its `gpus` are of each type, as `a100: 4`, for the jobs that name one in the column `gpu_type`."""
    ssd: Capacity = 0
    """Bytes of local storage per node."""
    speed: Number = Field(default=1, ge=1e-3, le=1e3)
    """Relative to the nodes on which the log's run times hold."""
    shared: bool = False
    """Whether several jobs may use one node."""
    hosts: Hosts = ""
    """The names of its nodes, as `cn[01-16],big1`, by which windows may take them."""

    def amount_of(self, resource: str) -> float:
        """Per node. `gpus:a100` stands for the GPUs of that type."""
        if not resource.startswith(TYPED_GPUS):
            return float(getattr(self, resource))
        return sum(count for kind, count in self.gpu_types.items() if TYPED_GPUS + kind.lower() == resource)


class Capped(Section):
    """Limits on what runs at once, of all the jobs that the section covers and of each user's."""

    max_running: Count | None = None
    """The most of its jobs that may run at once. Absent: any number."""
    max_in_use: Count | None = None
    """The most processors that its jobs may hold at once. Absent: any number."""
    user_max_running: Count | None = None
    """As `max_running`, for each user."""
    user_max_in_use: Count | None = None
    """As `max_in_use`, for each user."""
    max_resources: Amounts = Field(default_factory=dict)
    """The most of [another resource](../machines.md#limits) that its jobs may hold at once, as `gpus: 8`."""
    user_max_resources: Amounts = Field(default_factory=dict)
    """As `max_resources`, for each user."""

    def limits(self) -> dict[tuple[str, str], float]:
        """By whom each is for, which is "" for all, "user" or "account", and by what it counts."""
        found: dict[tuple[str, str], float | None] = {}
        for scope, prefix in (("", ""), ("user", "user_"), ("account", "account_")):
            keys = vars(self)
            found[scope, "jobs"] = keys.get(f"{prefix}max_running")
            found[scope, "size"] = keys.get(f"{prefix}max_in_use")
            found |= {(scope, name): most for name, most in keys.get(f"{prefix}max_resources", {}).items()}
        return {key: most for key, most in found.items() if most}

    @property
    def is_capped(self) -> bool:
        return bool(self.limits())


class Partition(Capped):
    nodes: Names = ()
    """The types of node that it may use. Absent: all. Partitions may overlap."""
    min_size: Count = 1
    """The fewest processors of a job that it takes."""
    max_size: Count | None = None
    """The most processors of a job that it takes. Absent: any number."""
    max_time: Seconds | None = Field(default=None, gt=0)
    """The longest limit that it takes. A job that names it and requests no time gets this. Absent: any."""
    priority: Priority = 1
    """Its factor in the [`multifactor` order](../slurm.md#priority) is this over the highest."""
    tier: Whole = Field(default=1, ge=0, le=65535)
    """In the `multifactor` order, the jobs of a higher tier go first."""
    qos: str | None = None
    """A QOS whose limits cover its jobs too. Partitions that name the same one share its counts."""


class Terms(Capped):
    """What a QOS, an account or one user of an account may do."""

    max_time: Seconds | None = Field(default=None, gt=0)
    """The limit of its jobs that request no time, unless their partition's is shorter. It refuses no job."""


class Qos(Terms):
    account_max_running: Count | None = None
    """As `max_running`, for each account."""
    account_max_in_use: Count | None = None
    """As `max_in_use`, for each account."""
    account_max_resources: Amounts = Field(default_factory=dict)
    """As `max_resources`, for each account."""
    before_partition: bool = False
    """Whether `limit_rule: first` asks it before the QOS of its job's partition."""
    lifts_max_time: bool = False
    """Whether its jobs may request more than their partition's `max_time`."""
    priority: Priority = 0
    """Its factor in the [`multifactor` order](../slurm.md#priority) is this over the highest."""


class Account(Terms):
    parent: str = ROOT
    """The account above it. An account's limits also cover those below it, and those of `root` every job."""
    shares: Shares = 1
    """Among its siblings, for [fair share](../slurm.md#priority). With `parent`, its children count as its parent's."""
    users: dict[str, Shares] = Field(default_factory=dict)
    """Each user's shares, or `parent` for the account's own standing. A user who is not listed has one."""
    user_limits: dict[str, Terms] = Field(default_factory=dict)
    """The limits of one user's jobs in this account."""


class MachineWindow(Section):
    start: Annotated[float | datetime, BeforeValidator(_moment), Field(description="duration or date")]
    """A time since `origin`, as `30d`, or a date by the log's clock, as `2022-03-07 08:00`."""
    duration: Seconds = Field(gt=0)
    """Its length."""
    every: Seconds | None = None
    """Its period. Absent: it comes once."""
    size: Count | None = None
    """The processors that it takes, on a machine without `nodes`."""
    nodes: dict[str, Count] = Field(default_factory=dict)
    """How many nodes of each type it takes. Maintenance without this, `hosts` or `size` closes the machine."""
    hosts: Hosts = ""
    """The nodes that it takes by name, as `cn[03-04],gpu1`."""

    @property
    def gap(self) -> float:
        """From the end of one occurrence to the start of the next."""
        return self.every - self.duration if self.every else math.inf

    @model_validator(mode="after")
    def _leaves_a_gap(self) -> Self:
        if self.every is not None and self.every <= self.duration:
            raise ValueError("'every' must be longer than 'duration'.")
        return self


class Maintenance(MachineWindow):
    announced: bool = True
    """If false, the scheduler learns of it as it begins, and running jobs go on."""


class Reservation(MachineWindow):
    users: Names = ()
    """Whose jobs may use it, besides those that name it in the column `reservation`."""
    accounts: Names = ()
    """Likewise, by the column `account`."""


class Preemption(Section):
    saves_every: Seconds | None = None
    """The work between the points from which a preempted job goes on; 0 for any point. Absent: it starts afresh."""
    restart: Seconds = 0
    """The work that each attempt after a preemption adds."""


class Machine(Capped):
    """The nodes, pools, partitions and limits that `read_machine` gives, for `Workload.on`."""

    version: Annotated[Whole, only_version(MACHINE_VERSION)] = MACHINE_VERSION
    """Of this format."""
    size: Count | None = None
    """Processors, if there are no `nodes`. Absent: as many as the log says."""
    nodes: dict[str, NodeType] = Field(default_factory=dict, max_length=MAX_NODE_TYPES)
    """A type of node, of at most 62."""
    pools: dict[str, Capacity] = Field(default_factory=dict, max_length=64)
    """The capacity of each pool, from which a job takes the log's [column](../logs.md#columns) of that name, such as
    `burst_buffer`, `pooled_memory`, `license_ansys` or `power`."""
    partitions: dict[str, Partition] = Field(default_factory=dict)
    """A partition, or queue. A job is in the one that it names, or else in the first that takes it."""
    qos: dict[str, Qos] = Field(default_factory=dict)
    """A quality of service, for the jobs that name it in the column `qos`."""
    accounts: dict[str, Account] = Field(default_factory=dict)
    """An account, for the jobs that name it in the column `account`."""
    limit_rule: Literal["all", "first"] = "all"
    """Whether a job is held by all [limits](../machines.md#limits) that cover it, or, as in Slurm, by the first."""
    only_listed_users: bool = False
    """Whether a user whom `accounts` does not list has the [fair-share factor](../slurm.md#priority) 0."""
    maintenance: Annotated[tuple[Maintenance, ...], listed] = ()
    """A [window](../machines.md#windows) in which nodes take no job."""
    reservations: dict[str, Reservation] = Field(default_factory=dict)
    """A [window](../machines.md#windows) that keeps `size`, `nodes` or `hosts` for some jobs."""
    preemption: Preemption = Preemption()
    """[What a preemption costs](../machines.md#on-demand-jobs-and-preemption)."""
    dependencies: bool = False
    """Whether to obey the column `depends_on`."""
    origin: Number | None = None
    """The time on the log's clock, in seconds, from which windows count. Absent: the first submit."""

    @property
    def processors(self) -> int | None:
        """None if the log decides."""
        return sum(kind.count * kind.cores for kind in self.nodes.values()) or self.size

    @property
    def windows(self) -> list[Reservation | Maintenance]:
        """The reservations first."""
        return [*self.reservations.values(), *self.maintenance]

    @property
    def is_plain(self) -> bool:
        """Whether it says no more than a number of processors."""
        return self.model_dump(exclude_defaults=True).keys() <= {"size"}

    @property
    def limited_resources(self) -> list[str]:
        """Those that some limit counts, besides jobs and processors."""
        return sorted({name for _, section in self._capped() for _, name in section.limits()} - {"jobs", "size"})

    def _capped(self) -> Iterator[tuple[tuple[str, ...], Capped]]:
        yield (), self
        for key in ("partitions", "qos", "accounts"):
            yield from (((key, name), section) for name, section in getattr(self, key).items())
        for name, account in self.accounts.items():
            yield from ((("accounts", name, "user_limits", user), own) for user, own in account.user_limits.items())

    def canonical(self) -> str:
        """The keys that differ from their defaults, so that keys added later change no hash."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True))

    def taken_by(self, window: MachineWindow) -> dict[str, int]:
        """The nodes of each type that a window takes; none if it closes the machine. Bare processors are type ""."""
        if window.size:
            return {"": window.size}
        named = self.named_by(window)
        counts = {kind: window.nodes.get(kind, 0) + len(named.get(kind, ())) for kind in self.nodes}
        return {kind: count for kind, count in counts.items() if count}

    def named_by(self, window: MachineWindow) -> dict[str, list[int]]:
        """The nodes that a window takes by name, as their numbers within each type."""
        hosts = self._hosts_of(window)
        numbers = {name: _numbered(kind.hosts) for name, kind in self.nodes.items() if hosts}
        return {
            name: [own[host] for host in hosts if own.get(host, math.inf) < self.nodes[name].count]
            for name, own in numbers.items()
        }

    def _hosts_of(self, window: MachineWindow) -> list[str]:
        """Slurm's files name a type after its first node, so the other nodes' names may stand under `nodes` too."""
        return list(
            dict.fromkeys([*_numbered(window.hosts), *(name for name in window.nodes if name not in self.nodes)])
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_nodes()
        self._check_accounts()
        self._check_limits()
        for name, partition in self.partitions.items():
            if partition.qos is not None and partition.qos not in self.qos:
                problem = f"there is no QOS {excerpt(partition.qos)}. {suggest(partition.qos, self.qos)}"
                raise BadKeyError(("partitions", name, "qos"), problem)
            for kind in partition.nodes:
                self._check_type(("partitions", name, "nodes"), kind)
            if partition.min_size > (partition.max_size or math.inf):
                raise BadKeyError(("partitions", name, "min_size"), "it is above max_size.")
        for place, closure in enumerate(self.maintenance):
            self._check_window(("maintenance", place), closure)
        for name, reservation in self.reservations.items():
            self._check_window(("reservations", name), reservation)
            taken = self.taken_by(reservation)
            if not taken:
                raise BadKeyError(
                    ("reservations", name), "give 'size', 'nodes' or 'hosts'. To close all, use maintenance."
                )
            if len({(self.nodes[kind].shared, self.nodes[kind].speed) for kind in taken if kind}) > 1:
                problem = "its nodes must be of one speed, and all whole or all shared. Make it two reservations."
                raise BadKeyError(("reservations", name), problem)
        return self

    def _check_nodes(self) -> None:
        if self.nodes and self.size not in (None, self.processors):
            raise BadKeyError(("size",), f"it is {self.size:,}, but the nodes have {self.processors:,} cores. Drop it.")
        if (self.processors or 0) > MAX_MACHINE_SIZE:
            raise BadKeyError(("nodes",), f"they have over {MAX_MACHINE_SIZE:,} cores.")
        if sum(kind.count for kind in self.nodes.values() if kind.shared) > MAX_SHARED_NODES:
            raise BadKeyError(("nodes",), f"over {MAX_SHARED_NODES:,} of them are shared.")
        for name, kind in self.nodes.items():
            if not kind.memory and any(other.memory for other in self.nodes.values()):
                raise BadKeyError(("nodes", name), "give 'memory' for every type of node, or for none.")
            if sum(kind.gpu_types.values()) > kind.gpus:
                raise BadKeyError(
                    ("nodes", name, "gpu_types"), f"they add up to more than 'gpus', which is {kind.gpus:g}."
                )

    def _check_type(self, key: tuple[str | int, ...], kind: str) -> None:
        if kind not in self.nodes:
            raise BadKeyError(key, f"there is no type of node {excerpt(kind)}. {suggest(kind, self.nodes)}")

    def _check_window(self, key: tuple[str | int, ...], window: MachineWindow) -> None:
        if window.size and self.nodes:
            raise BadKeyError((*key, "size"), "this machine has nodes; say how many of each type under 'nodes'.")
        if window.size and window.size > (self.size or math.inf):
            raise BadKeyError((*key, "size"), f"it is {window.size:,}, and the machine has {self.size:,}.")
        if self._hosts_of(window):
            known = dict.fromkeys(host for own in self.nodes.values() for host in [*_numbered(own.hosts)][: own.count])
            for host in _numbered(window.hosts):
                if host not in known:
                    raise BadKeyError((*key, "hosts"), f"no node is named {excerpt(host)}. {suggest(host, known)}")
            for name, count in window.nodes.items():
                if not (name in known and count == 1):
                    self._check_type((*key, "nodes"), name)
        for kind, count in self.taken_by(window).items():
            if kind and count > self.nodes[kind].count:
                raise BadKeyError((*key, "nodes", kind), f"it is {count:,}, and there are {self.nodes[kind].count:,}.")

    def _check_limits(self) -> None:
        known = ["nodes", *DEMANDS, *self.pools]
        for key, section in self._capped():
            for field in ("max_resources", "user_max_resources", "account_max_resources"):
                for name in vars(section).get(field, ()):
                    if name not in known and not name.startswith((TYPED_GPUS, LICENSE)):
                        problem = f"there is no resource {excerpt(name)}. {suggest(name, known)}"
                        raise BadKeyError((*key, field, name), problem)

    def _check_accounts(self) -> None:
        for name in self.accounts:
            self.lineage(name)

    def lineage(self, account: str) -> list[str]:
        """The account and those above it, without the root."""
        line: list[str] = []
        while account != ROOT:
            if account in line:
                raise BadKeyError(("accounts", account, "parent"), "the account lies below itself.")
            if line and account not in self.accounts:
                problem = f"there is no account {excerpt(account)}. {suggest(account, [ROOT, *self.accounts])}"
                raise BadKeyError(("accounts", line[-1], "parent"), problem)
            line.append(account)
            account = self.accounts[account].parent if account in self.accounts else ROOT
        return line


def read_machine(source: str | os.PathLike[str] | Mapping[str, Any]) -> Machine:
    """A machine from its YAML file, or from a mapping of the same keys."""
    if isinstance(source, Mapping):
        return validate(Machine, source)
    document = Document(source)
    with document.blame():
        return validate(Machine, document.content)
