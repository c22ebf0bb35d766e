"""The nodes, partitions and licences of a slurm.conf, as keys of a machine file."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf, Value
from policies.slurm.grouping import Placed, group_nodes
from policies.slurm.nodes import GpuTypes, members, take_nodes
from policies.slurm.notes import SITE, Notes, Subject, partition_named
from policies.slurm.preemption import take_partitions_preemption
from policies.slurm.tres import IN_MEGABYTES, MEGABYTE, weights_in
from sim_engine.machine.resources import LICENSE, MAX_AMOUNT

Keys = dict[str, Any]


class Cluster(NamedTuple):
    nodes: dict[str, Placed]
    partitions: dict[str, Keys]  # without their nodes; the default one is first
    pools: dict[str, int]

    def keys(self, features: Sequence[str] = ()) -> tuple[Keys, Notes]:
        """The keys of the machine for jobs that ask for these features, the most common first, and what they lose."""
        types = group_nodes(self.nodes, features)
        partitions = {name: own | {"nodes": types.of_partition[name]} for name, own in self.partitions.items()}
        return {"nodes": types.keys, "partitions": partitions, "pools": self.pools}, types.notes


def take_hardware(conf: SlurmConf, gpu_types: Callable[[], GpuTypes], notes: Notes) -> Cluster:
    linear, counts_memory, least_loaded = _take_selection(conf)
    nodes, groups = take_nodes(conf, counts_memory, gpu_types, notes)
    memory = _take_memory(conf.settings, SITE, notes)

    partitions: dict[str, Keys] = {}
    homes: dict[str, set[str]] = {host: set() for host in nodes}
    exclusive = set()
    for record in conf.records["partitionname"]:
        name, hosts, default = record["partitionname"].text, members(record, groups), record.take("Default")
        for host in hosts:
            homes[host].add(name)
        for key in ("oversubscribe", "shared"):
            if key in record and record[key].text.upper() == "EXCLUSIVE":
                exclusive.add(name)
                record.take(key)
        own = {name: partition_keys(record, memory, least_loaded, notes)} if hosts else {}
        partitions = own | partitions if default and default.yes() else partitions | own

    placed = {
        host: Placed(node, frozenset(home), not (linear or (home and home <= exclusive)))
        for host, node in nodes.items()
        if (home := homes[host]) or not partitions
    }
    for name in exclusive.intersection(name for own in set(placed.values()) if own.shared for name in own.partitions):
        partitions[name]["exclusive"] = True
    return Cluster(placed, partitions, _licences(conf))


def _take_selection(conf: SlurmConf) -> tuple[bool, bool, bool]:
    """Whether jobs get whole nodes, whether they consume memory, and whether they go to the least loaded nodes.

    On shared nodes Slurm's default is CR_Core_Memory, which means something only if the nodes state their memory.
    """
    linear = (conf.settings.take("SelectType") or ABSENT).text.lower() == "select/linear"
    options = conf.settings.get("selecttypeparameters", ABSENT).options()
    if options or linear:
        return linear, any(item.endswith("memory") for item in options), "cr_lln" in options
    return linear, all("realmemory" in record for record in conf.records["nodename"]), False


def partition_keys(record: KeyValues, memory: Keys, least_loaded: bool, notes: Notes) -> Keys:
    subject = partition_named(record["partitionname"].text)
    both = record.take("Priority")
    factor, tier = record.take("PriorityJobFactor") or both, record.take("PriorityTier") or both
    time = value.seconds() if (value := record.take("MaxTime")) else math.inf
    keys: Keys = {
        "priority": factor.whole(0, 65535) if factor else None,
        "tier": tier.whole(0, 65535) if tier else None,
        "max_time": time if 0 < time < math.inf else None,
        "least_loaded": least_loaded,
    }
    if (value := record.take("QOS")) and value.text:
        keys["qos"] = value.text
    if (nodes := record.get("maxnodes", ABSENT).text).isdecimal() and len(nodes) < 10:  # `unread.py` notes it too
        keys["max_nodes"] = int(nodes) or None
    if value := record.take("LLN"):
        with notes.unless_readable(value, subject):
            keys["least_loaded"] |= value.yes()
    if (value := record.take("TRESBillingWeights")) and value.text:
        weights = weights_in(value, notes, subject) or {"cores": 0}
        keys["billing"] = {key: weight * (1024 if key in IN_MEGABYTES else 1) for key, weight in weights.items()}
    own = _take_memory(record, subject, notes)
    if own.keys() - {"memory_per_gpu"}:
        memory = {"memory_per_gpu": memory.get("memory_per_gpu", 0)}
    return keys | memory | own | take_partitions_preemption(record, subject, notes)


def _take_memory(values: KeyValues, subject: Subject, notes: Notes) -> Keys:
    """The default memory. Slurm ignores a default per CPU that stands beside one per node."""
    keys: Keys = {}
    for unit in ("Node", "CPU", "GPU"):
        if (value := values.take(f"DefMemPer{unit}")) and value.text.upper() not in ("UNLIMITED", "INFINITE"):
            with notes.unless_readable(value, subject):
                if (megabytes := value.whole(0, int(MAX_AMOUNT // MEGABYTE))) and (unit == "GPU" or not keys):
                    keys[f"memory_per_{'core' if unit == 'CPU' else unit.lower()}"] = megabytes * MEGABYTE
    return keys


def _licences(conf: SlurmConf) -> dict[str, int]:
    pools, value = {}, conf.settings.take("Licenses") or ABSENT
    for item in filter(None, value.text.split(",")):
        name, _, count = item.replace("*", ":").partition(":")
        pools[LICENSE + name] = Value(f"the count of {name}", count or "1", value.where).whole()
    return pools
