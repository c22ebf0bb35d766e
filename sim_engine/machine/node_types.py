"""The keys that describe a machine's nodes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from sim_engine.base.documents import BadKeyError, Number, Quantity, Section, Whole, listed
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.resources import GRES, MAX_AMOUNT, MAX_MACHINE_SIZE, TYPED_GPUS

MAX_SHARED_NODES = 100_000


@lru_cache(1024)
def host_numbers(hosts: str) -> dict[str, int]:
    return {host: number for number, host in enumerate(dict.fromkeys(expand_hosts(hosts)))}


def _joined(hosts: Any) -> Any:
    return ",".join(map(str, hosts)) if isinstance(hosts, list | tuple) else hosts


def _host_list(hosts: str) -> str:
    hosts = hosts.replace(" ", "")
    host_numbers(hosts)  # which refuses a bad list
    return hosts


Hosts = Annotated[str, BeforeValidator(_joined), AfterValidator(_host_list)]
Count = Annotated[Whole, Field(ge=1, le=MAX_MACHINE_SIZE)]
Capacity = Annotated[Quantity, Field(le=MAX_AMOUNT)]
Names = Annotated[tuple[str, ...], listed]


class NodeType(Section):
    count: Count
    """The number of nodes of this type."""
    cores: Count = 1
    """Cores per node, in the unit of the log's job sizes. Use 1 for a log that counts nodes."""
    memory: Capacity = 0
    """Bytes of memory per node. Give it for every type or for none; with none, jobs' memory is ignored."""
    gpus: Annotated[Number, Field(ge=0, le=MAX_MACHINE_SIZE)] = 0
    """GPUs per node."""
    gpu_types: dict[str, Annotated[Number, Field(gt=0)]] = Field(default_factory=dict)
    """How many of its `gpus` are of each type, as `a100: 4`, for the jobs that name one in the column `gpu_type`."""
    ssd: Capacity = 0
    """Bytes of local storage per node."""
    gres: dict[str, Capacity] = Field(default_factory=dict)
    """Other generic resources per node, as `nvme: 2`. A job's demand for `nvme` is in the column `gres_nvme`."""
    features: Names = ()
    """The features of these nodes, which jobs ask for in the column `constraint`."""
    weight: Annotated[Whole, Field(ge=0, lt=2**32)] = 1
    """The backfill stage `slurm` gives a job the nodes of the lowest weight that have room."""
    speed: Number = Field(default=1, ge=1e-3, le=1e3)
    """The speed of these nodes, relative to those on which the log's run times were measured."""
    shared: bool = False
    """Whether several jobs may use one node."""
    hosts: Hosts = ""
    """The names of its nodes, as `cn[01-16],big1`, which maintenance periods and reservations may use."""

    def amount_of(self, resource: str) -> float:
        """The amount of a resource per node. `gpus:a100` stands for the GPUs of that type."""
        if resource.startswith(GRES):
            return sum(count for name, count in self.gres.items() if GRES + name.lower() == resource)
        if not resource.startswith(TYPED_GPUS):
            return float(getattr(self, resource))
        return sum(count for kind, count in self.gpu_types.items() if TYPED_GPUS + kind.lower() == resource)


def check_node_types(nodes: Mapping[str, NodeType]) -> None:
    if sum(kind.count * kind.cores for kind in nodes.values()) > MAX_MACHINE_SIZE:
        raise BadKeyError(("nodes",), f"the nodes have over {MAX_MACHINE_SIZE:,} cores in all.")
    if sum(kind.count for kind in nodes.values() if kind.shared) > MAX_SHARED_NODES:
        raise BadKeyError(("nodes",), f"over {MAX_SHARED_NODES:,} nodes are shared.")
    for name, kind in nodes.items():
        if not kind.memory and any(other.memory for other in nodes.values()):
            raise BadKeyError(("nodes", name), "give 'memory' for every type of node, or for none.")
        if sum(kind.gpu_types.values()) > kind.gpus:
            raise BadKeyError(("nodes", name, "gpu_types"), f"they add up to more than 'gpus', which is {kind.gpus:g}.")
