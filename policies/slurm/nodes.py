"""The nodes of a slurm.conf, with the types of their GPUs from gres.conf."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf, Value, statements
from policies.slurm.notes import NODES, Notes, Scope, Subject, jobs_with, shortened
from policies.slurm.tres import MEGABYTE
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import prefix_factor
from sim_engine.machine.hostlist import expand_hosts
from sim_engine.machine.resources import GRES, MAX_AMOUNT

_IN_SERVICE = ("", "UNKNOWN", "IDLE", "UP")
_COUNT = re.compile(r"([0-9]{1,15})(?:([KMGTP])(I?B)?)?", re.IGNORECASE)
_SHARING_GPUS = ("mps", "shard")

Counts = tuple[tuple[str, int], ...]
GpuTypes = dict[str, list[tuple[str, int]]]  # by host; those of "" are on every node that has none of its own


class Hardware(NamedTuple):
    cores: int
    memory: int
    gpus: int
    gpu_types: Counts
    gres: Counts = ()


class Node(NamedTuple):
    hardware: Hardware
    coarse: Hardware  # without specialised cores, other resources and gres.conf
    weight: int  # Slurm prefers the lowest
    features: tuple[str, ...]


def hosts_in(value: Value) -> list[str]:
    try:
        return expand_hosts(value.text)
    except InputError as error:
        raise InputError(f"{value.where}: {error}") from None


def nodes_named(value: Value) -> Subject:
    return Subject(Scope(hosts=frozenset(hosts_in(value))), NODES, value.text)


def read_gpu_types(path: Path, also_in: Sequence[Path]) -> GpuTypes:
    """The GPUs that a gres.conf gives a type. A line stands for `Count` of them, or else for one for each file."""
    found: GpuTypes = {}
    for line in statements(path, [], also_in):
        if line.get("name", ABSENT).text.lower() == "gpu" and (kind := line.get("type", ABSENT).text.lower()):
            files = line.get("file") or line.get("files")
            count = line["count"].whole() if "count" in line else len(hosts_in(files)) if files else 1
            for host in hosts_in(line["nodename"]) if "nodename" in line else [""]:
                found.setdefault(host, []).append((kind, count))
    return found


def take_nodes(
    conf: SlurmConf, counts_memory: bool, gpu_types: Callable[[], GpuTypes], notes: Notes
) -> tuple[dict[str, Node], dict[str, list[str]]]:
    """The nodes by name, and the hosts that each name in a partition's list stands for."""
    nodes: dict[str, Node] = {}
    groups: dict[str, list[str]] = {}
    featured: dict[str, list[str]] = {}
    for record in conf.records["nodename"]:
        name, state = record["nodename"], (record.take("State") or ABSENT).text
        hosts = hosts_in(name)
        if state.upper() == "FUTURE":
            groups |= {host: [] for host in hosts}
            record.clear()
            continue
        if state.upper() not in _IN_SERVICE:
            effect = "jobs wait for them to power up" if state.upper() == "CLOUD" else "the replay uses them"
            notes.add(f"State={shortened(state)}", nodes_named(name), effect)
        node = _node(record, counts_memory, notes)
        is_untyped = node.hardware.gpus and not node.hardware.gpu_types
        nodes |= {host: _typed(node, host, gpu_types()) if is_untyped else node for host in hosts}
        for feature in node.features:
            featured.setdefault(feature, []).extend(hosts)
    groups |= {host: [host] for host in nodes} | {"ALL": list(nodes)}
    for record in conf.records["nodeset"]:
        groups[record["nodeset"].text] = members(record, groups) + featured.get(record.get("feature", ABSENT).text, [])
    return nodes, groups


def members(record: KeyValues, groups: dict[str, list[str]]) -> list[str]:
    """The hosts that the key `Nodes` of a partition or a node set stands for."""
    if not (value := record.take("Nodes")):
        return []
    names = ["ALL"] if value.text.upper() == "ALL" else hosts_in(value)
    if unknown := [excerpt(name) for name in names if name not in groups]:
        raise InputError(f"{value.where}: no NodeName line defines {unknown[0]}. Put included files beside this one.")
    return [host for name in names for host in groups[name]]


def _node(record: KeyValues, counts_memory: bool, notes: Notes) -> Node:
    def number(key: str, low: int = 1) -> int:
        return value.whole(low) if (value := record.take(key)) else low

    boards, per_board, per_core = number("Boards"), number("SocketsPerBoard"), number("ThreadsPerCore")
    real_cores = max(number("Sockets"), boards * per_board) * number("CoresPerSocket")
    cpus = number("CPUs", low=0) or real_cores * per_core
    memory = max(number("RealMemory") - number("MemSpecLimit", low=0), 1) * MEGABYTE
    gpus, others = _gres(record.take("Gres") or ABSENT, notes)
    typed = tuple(sorted((kind, count) for kind, count in gpus.items() if kind and count))
    coarse = Hardware(cpus, memory * counts_memory, gpus.total(), typed)
    usable = cpus - _specialised(record, 1 if cpus == real_cores else per_core, notes)
    listed = record.take("ActiveFeatures") or record.take("Features") or ABSENT
    features = dict.fromkeys(name.strip() for name in listed.text.split(","))
    stated = record.take("Weight")
    weight = 1 if not stated else 2**32 - 1 if stated.text.upper() in ("INFINITE", "UNLIMITED") else stated.whole()
    hardware = coarse._replace(cores=max(usable, 1), gres=tuple(sorted((+others).items())))
    return Node(hardware, coarse, weight, tuple(filter(None, features)))


def _specialised(record: KeyValues, per_core: int, notes: Notes) -> int:
    """The CPUs that are kept for the system. A listed CPU takes its whole core with it."""
    count, listed = record.take("CoreSpecCount"), record.take("CpuSpecList")
    if value := listed or count:
        with notes.unless_readable(value, nodes_named(record["nodename"])):
            if not listed:
                return value.whole() * per_core
            cpus = hosts_in(value._replace(text=f"[{value.text.strip('[]')}]"))
            return len({Value("", cpu, "").whole() // per_core for cpu in cpus}) * per_core
    return 0


def _gres(gres: Value, notes: Notes) -> tuple[Counter[str], Counter[str]]:
    """GPUs by type, and the rest by name, from items such as `gpu`, `gpu:a100`, `gpu:3090:8(S:0)` and `tmp:100G`."""
    gpus, others = Counter[str](), Counter[str]()
    for item in filter(None, re.sub(r"\(.*?\)", "", gres.text).split(",")):
        name, *parts = item.lower().split(":")
        count = 1
        if parts and (match := _COUNT.fullmatch(parts[-1])) and (name != "gpu" or parts[-1].isdigit()):
            count = int(match[1]) * prefix_factor(match[2] or "", 1000 if match[3] == "b" else 1024)
            parts.pop()
        asking = jobs_with("gpus" if name == "gpu" else GRES + name)
        if "no_consume" in parts:
            notes.add(f"Gres={name} with no_consume", asking, "it does not restrict jobs to these nodes")
        elif name == "gpu" and count < 10**6 and len(parts) < 2:
            gpus["".join(parts)] += count
        elif name == "gpu" or not name or others[name] + count > MAX_AMOUNT:
            notes.add(f"Gres={shortened(item)}, which cannot be read", asking)
        else:
            others[name] += count
            if parts:
                notes.add(f"the types of Gres={name}", asking, "jobs get any of them")
            if name in _SHARING_GPUS:
                notes.add(f"Gres={name}", asking, "in the replay, a GPU that jobs share stays free for others")
    return gpus, others


def _typed(node: Node, host: str, known: GpuTypes) -> Node:
    """slurm.conf says how many GPUs a node has, so further ones in gres.conf do not count."""
    types = Counter[str]()
    for kind, count in known.get(host) or known.get("", []):
        types[kind] += min(count, node.hardware.gpus - types.total())
    return node._replace(hardware=node.hardware._replace(gpu_types=tuple(sorted((+types).items()))))
