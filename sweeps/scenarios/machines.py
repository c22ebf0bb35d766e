"""Changing a machine by dotted keys, and keeping its partitions and periods right when its nodes change."""

from collections.abc import Mapping
from typing import Any, TypeVar

from sim_engine import InputError, Machine, Workload, read_machine
from sim_engine.base.documents import BadKeyError, below_key, validate
from sim_engine.base.errors import excerpt
from sim_engine.machine.hostlist import expand_hosts, fold_hosts
from sim_engine.machine.limits import Partition
from sim_engine.machine.node_types import NodeType
from sim_engine.machine.periods import Maintenance, ReservedPeriod
from sweeps.sites.machine import assigned, check_new_names, check_node_types

_Period = TypeVar("_Period", bound=ReservedPeriod)


def checked(machine: Machine) -> Machine:
    """Check a machine that `model_copy` has made."""
    return read_machine(dict(machine))


def with_logged_partitions(machine: Machine, log: Workload) -> Machine:
    """A machine without partitions gets those of the log, each with all nodes. Jobs that name none are in `all`."""
    logged = [name for text in log.texts("partition")[0] for name in text.split(",")]
    partitions = dict.fromkeys(["all", *filter(None, logged)] if "" in logged else logged, Partition())
    return machine if machine.partitions else machine.model_copy(update={"partitions": partitions})


def changed_machine(machine: Machine, changes: Mapping[str, Any], log: Workload | None = None) -> Machine:
    """A machine with some keys changed, as by `--set machine.KEY=VALUE`.

    Args:
        machine: The machine. Its drains and reservations stay, less the nodes that the changes remove.
        changes: Dotted keys that begin with `machine.`. None removes a key, and a count of 0 a type of node.
        log: The jobs. With them, a QOS, account or partition that neither they nor the machine name is refused.

    Example:
        >>> changed_machine(read_machine({"size": 64}), {"machine.user_max_running": 4}).user_max_running
        4
    """
    if not changes:
        return machine
    check_node_types(machine, changes)
    tops = {key.split(".")[1].lower() for key in changes}
    if log is not None:
        logged = tuple(f"machine.partitions.{name}.".lower() for name in log.texts("partition")[0] if name)
        if any(key.lower().startswith(logged) for key in changes):  # or else that one would take all jobs
            machine = with_logged_partitions(machine, log)
    keys = dict(assigned(machine.model_dump(mode="json", exclude_defaults=True, include=tops), changes))
    keys = {str(key).lower(): value for key, value in keys.items()}
    with below_key("machine"):
        if isinstance(nodes := keys.get("nodes"), dict):
            keys["nodes"] = {name: own for name, own in nodes.items() if not _is_none_of(own)}
        if tops & {"nodes", "size"}:
            is_sized = "size" in tops or not machine.nodes
            hardware = {"nodes": machine.nodes, "size": machine.size if is_sized else None}
            new = validate(Machine, hardware | {key: keys.get(key) for key in tops & hardware.keys()})
            machine, old = on_nodes(machine, new.nodes, new.size), machine
            keys = dict(assigned(machine.model_dump(mode="json", exclude_defaults=True, include=tops), _rest(changes)))
        else:
            old = machine
        changed = read_machine({key: value for key, value in machine if key not in tops} | keys)
    if log is not None:
        check_new_names(old, changed, log, [key.lower().removeprefix("machine.") for key in changes])
    return changed


def _is_none_of(kind: Any) -> bool:
    return isinstance(kind, dict) and kind.get("count") == 0 and kind["count"] is not False


def _rest(changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in changes.items() if key.split(".")[1].lower() not in ("nodes", "size")}


def on_nodes(machine: Machine, nodes: dict[str, NodeType], size: int | None = None) -> Machine:
    """The machine with other nodes, or another number of processors.

    A period loses the nodes that are gone, and a partition or a period that has none left goes too. A period that took
    every node of the machine takes the new ones as well.
    """
    if machine.nodes and not nodes and not size:
        raise InputError("no node would be left.")
    after = machine.model_copy(update={"nodes": nodes, "size": size})
    gone = (machine.hosts.keys() - after.hosts.keys()) | (machine.nodes.keys() - nodes.keys() - after.hosts.keys())
    added = [host for host in after.hosts if host not in machine.hosts]
    counts = {name: kind.count for name, kind in machine.nodes.items()}
    shrinks = any(name not in nodes or nodes[name].count < count for name, count in counts.items()) or bool(
        gone or size
    )

    def takes_all(period: ReservedPeriod) -> bool:
        if period.size or not counts:
            return bool(period.size) and period.size == machine.size
        return machine.taken_by(period) == counts

    maintenance, reservations = [], {}
    for period in machine.maintenance:
        if takes_all(period):
            maintenance.append(period.model_copy(update={"hosts": "", "nodes": {}, "size": None}))
        elif left := _on(period, machine, after, gone) if shrinks else period:
            maintenance.append(left)
    for name, reservation in machine.reservations.items():
        if added and takes_all(reservation):
            times = reservation.model_dump(include={"start", "duration", "every"})
            maintenance.append(Maintenance(**times, hosts=fold_hosts(added)))
        if kept := _on(reservation, machine, after, gone) if shrinks else reservation:
            reservations[name] = kept
    partitions = {}
    for name, own in machine.partitions.items():
        if (kinds := tuple(filter(nodes.__contains__, own.nodes))) or not own.nodes:
            partitions[name] = own.model_copy(update={"nodes": kinds})
    if machine.partitions and not partitions:
        raise BadKeyError(
            (), f"no partition would have nodes left, not even {excerpt(next(iter(machine.partitions)))}."
        )
    changes = {"maintenance": tuple(maintenance), "reservations": reservations, "partitions": partitions}
    return after.model_copy(update=changes)


def _on(period: _Period, before: Machine, after: Machine, gone: set[str]) -> _Period | None:
    if period.size:
        return period.model_copy(update={"size": min(period.size, after.size or period.size)})
    if not (period.hosts or period.nodes):
        return period
    hosts = [*expand_hosts(period.hosts), *(name for name in period.nodes if name not in before.nodes)]
    if not period.nodes and gone.isdisjoint(hosts):
        return period
    named = period.model_copy(update={"hosts": fold_hosts(it for it in hosts if it not in gone), "nodes": {}})
    taken = after.taken_by(named)
    counts = {
        name: min(count, after.nodes[name].count - taken.get(name, 0))
        for name, count in period.nodes.items()
        if name in before.nodes and name in after.nodes
    }
    counts = {name: count for name, count in counts.items() if count > 0}
    return named.model_copy(update={"nodes": counts}) if counts or named.hosts else None
