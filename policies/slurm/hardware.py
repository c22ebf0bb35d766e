"""The nodes, partitions and licences of a slurm.conf, as keys of a machine file."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf, Value
from sim_engine.base.errors import InputError, excerpt
from sim_engine.machine.hostlist import expand_hosts, fold_hosts
from sim_engine.machine.machine import MAX_NODE_TYPES

_MEGABYTE = 1 << 20
_ADDRESSING = ("NodeAddr", "NodeHostname", "BcastAddr", "Port", "Reason", "CpuBind", "Hidden")
_IN_SERVICE = ("", "UNKNOWN", "IDLE", "UP")
_HARMLESS = {"state=up", "oversubscribe=no", "shared=no", "maxnodes=unlimited", "allowgroups=all", "preemptmode=off"}


class _Node(NamedTuple):
    weight: int  # Slurm prefers the lowest
    cores: int
    memory: int
    gpus: int
    gpu_types: tuple[tuple[str, int], ...]


class MachineKeys(NamedTuple):
    keys: dict[str, Any]
    partition_qos: dict[str, str]
    not_modelled: list[str]


def _hosts(value: Value) -> list[str]:
    try:
        return expand_hosts(value.text)
    except InputError as error:
        raise InputError(f"{value.where}: {error}") from None


def _node(record: KeyValues, counts_memory: bool, not_modelled: list[str]) -> _Node:
    def number(*keys: str, low: int = 1) -> int:
        values = [value.whole(low) for key in keys if (value := record.take(key))]
        return values[0] if values else low

    boards, per_board = number("Boards"), number("SocketsPerBoard")
    threads = max(number("Sockets"), boards * per_board) * number("CoresPerSocket") * number("ThreadsPerCore")
    cores = number("CPUs", "Procs", low=0) or threads
    memory = max(number("RealMemory") - number("MemSpecLimit", low=0), 1) * _MEGABYTE
    gpus = _gpus(record.take("Gres") or ABSENT, not_modelled)
    typed = tuple(sorted((kind, count) for kind, count in gpus.items() if kind and count))
    return _Node(number("Weight", low=0), cores, memory * counts_memory, gpus.total(), typed)


def _gpus(gres: Value, not_modelled: list[str]) -> Counter[str]:
    """By type, from items such as `gpu`, `gpu:2`, `gpu:a100` and `gpu:3090:8(S:0)`. Only a last number is a count."""
    gpus: Counter[str] = Counter()
    for item in re.sub(r"\(.*?\)", "", gres.text).split(","):
        if match := re.fullmatch(r"gpu(?::([^:]+))??(?::(\d{1,6}))?", item, re.IGNORECASE):
            gpus[(match[1] or "").lower()] += int(match[2] or 1)
        elif item:
            not_modelled.append(f"NodeName: Gres={item}")
    return gpus


def _take_nodes(
    conf: SlurmConf, counts_memory: bool, not_modelled: list[str]
) -> tuple[dict[str, _Node], dict[str, list[str]]]:
    """The nodes by name, and the hosts that each name in a partition's list stands for."""
    nodes: dict[str, _Node] = {}
    groups: dict[str, list[str]] = {}
    featured: dict[str, list[str]] = {}
    for record in conf.records["nodename"]:
        hosts, state = _hosts(record.pop("nodename")), (record.take("State") or ABSENT).text
        if state.upper() == "FUTURE":
            groups |= {host: [] for host in hosts}
            record.clear()
            continue
        if state.upper() not in _IN_SERVICE:
            not_modelled.append(f"NodeName: State={state}")
        nodes |= dict.fromkeys(hosts, _node(record, counts_memory, not_modelled))
        features = record.take("Features") or record.take("Feature") or ABSENT
        for feature in filter(None, features.text.split(",")):
            featured.setdefault(feature, []).extend(hosts)
    if featured:
        not_modelled.append("NodeName: Features")
    groups |= {host: [host] for host in nodes} | {"ALL": list(nodes)}
    for record in conf.records["nodeset"]:
        groups[record["nodeset"].text] = _members(record, groups) + featured.get(record.get("feature", ABSENT).text, [])
    return nodes, groups


def _members(record: KeyValues, groups: dict[str, list[str]]) -> list[str]:
    """The hosts that the key `Nodes` of a partition or a node set stands for."""
    if not (value := record.take("Nodes")):
        return []
    names = ["ALL"] if value.text.upper() == "ALL" else _hosts(value)
    if unknown := [excerpt(name) for name in names if name not in groups]:
        raise InputError(f"{value.where}: no NodeName line defines {unknown[0]}. Put included files beside this one.")
    return [host for name in names for host in groups[name]]


def _partition(record: KeyValues) -> dict[str, Any]:
    both = record.take("Priority")
    factor, tier = record.take("PriorityJobFactor") or both, record.take("PriorityTier") or both
    time = value.seconds() if (value := record.take("MaxTime")) else math.inf
    return {
        "priority": factor.whole(0, 65535) if factor else None,
        "tier": tier.whole(0, 65535) if tier else None,
        "max_time": time if 0 < time < math.inf else None,
    }


def _take_selection(conf: SlurmConf, not_modelled: list[str]) -> tuple[bool, bool]:
    """Whether jobs get whole nodes, and whether they consume memory.

    On shared nodes Slurm's default is CR_Core_Memory, which means something only if the nodes state their memory.
    """
    linear = (conf.settings.take("SelectType") or ABSENT).text.lower() == "select/linear"
    options = [item for item in (conf.settings.take("SelectTypeParameters") or ABSENT).text.upper().split(",") if item]
    not_modelled += [
        f"SelectTypeParameters={item}" for item in options if not re.fullmatch(r"CR_(CPU|CORE)?_?(MEMORY)?", item)
    ]
    if options or linear:
        return linear, any(item.endswith("MEMORY") for item in options)
    return linear, all("realmemory" in record for record in conf.records["nodename"])


def take_hardware(conf: SlurmConf) -> MachineKeys:
    """Nodes that are alike, and lie in the same partitions, form a type, named after the first of them."""
    not_modelled: list[str] = []
    linear, counts_memory = _take_selection(conf, not_modelled)
    nodes, groups = _take_nodes(conf, counts_memory, not_modelled)

    partitions: dict[str, dict[str, Any]] = {}
    homes: dict[str, set[str]] = {host: set() for host in nodes}
    exclusive, partition_qos = set(), dict[str, str]()
    for record in conf.records["partitionname"]:
        name, hosts, default = record.pop("partitionname").text, _members(record, groups), record.take("Default")
        for host in hosts:
            homes[host].add(name)
        for key in ("oversubscribe", "shared"):
            if key in record and record[key].text.upper() == "EXCLUSIVE":
                exclusive.add(name)
                record.take(key)
        if qos := record.take("QOS"):
            partition_qos[name] = qos.text
        own = {name: _partition(record)} if hosts else {}
        partitions = own | partitions if default and default.yes() else partitions | own

    used = [host for host in sorted(nodes, key=lambda host: nodes[host].weight) if homes[host] or not partitions]
    kinds: dict[tuple[_Node, frozenset[str]], list[str]] = {}
    for host in used:
        kinds.setdefault((nodes[host]._replace(weight=0), frozenset(homes[host])), []).append(host)
    if len(kinds) > MAX_NODE_TYPES:
        raise InputError(f"the nodes are of {len(kinds)} kinds, and at most {MAX_NODE_TYPES} are modelled. Merge some.")
    types = {
        hosts[0]: {
            "count": len(hosts),
            **{key: getattr(node, key) for key in ("cores", "memory", "gpus")},
            "gpu_types": dict(node.gpu_types),
            "shared": not (linear or (home and home <= exclusive)),
            "hosts": fold_hosts(hosts),
        }
        for (node, home), hosts in kinds.items()
    }
    for name, partition in partitions.items():
        partition["nodes"] = [hosts[0] for (_, home), hosts in kinds.items() if name in home]
        if name in exclusive and any(types[kind]["shared"] for kind in partition["nodes"]):
            not_modelled.append(f"PartitionName={name}: OverSubscribe=EXCLUSIVE on nodes that another partition shares")
    keys = {"nodes": types, "partitions": partitions, "pools": _licences(conf)}
    return MachineKeys(keys, partition_qos, not_modelled + _not_modelled(conf))


def _licences(conf: SlurmConf) -> dict[str, int]:
    pools, value = {}, conf.settings.take("Licenses") or ABSENT
    for item in filter(None, value.text.split(",")):
        name, _, count = item.replace("*", ":").partition(":")
        pools[f"license_{name}"] = Value(f"the count of {name}", count or "1", value.where).whole()
    return pools


def _not_modelled(conf: SlurmConf) -> list[str]:
    not_modelled = ["DownNodes"] if conf.records["downnodes"] else []
    for kind, label in (("nodename", "NodeName"), ("partitionname", "PartitionName")):
        for record in conf.records[kind]:
            for key in _ADDRESSING:
                record.take(key)
            not_modelled += [f"{label}: {item}" for item in record.untaken() if item.lower() not in _HARMLESS]
    return not_modelled
