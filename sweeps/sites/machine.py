"""One machine from its sources: Slurm's files, what the site recorded, the user's own keys and `--set machine.KEY`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from policies.slurm.calendar import Calendar
from policies.slurm.past_usage import Usage
from policies.slurm.site import SlurmSite
from sim_engine import InputError, Machine, Workload, read_machine
from sim_engine.base.documents import Document, below_key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.machine.node_types import host_numbers

_PERIODS = ("maintenance", "reservations")


class History(NamedTuple):
    """What a site's records add to its machine for one log."""

    calendar: Calendar | None
    usage: Usage


@dataclass(frozen=True)
class SiteMachine:
    """Each of the user's `own` keys replaces Slurm's whole. Each dotted key of `changes` then changes one value.

    Maintenance periods and reservations are the exception: the user's own are added to those of the site.
    """

    slurm: SlurmSite | None
    own: Mapping[str, Any] = field(default_factory=dict)  # unchecked, since they may name what only Slurm's files have
    changes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, slurm: SlurmSite | None, file: Path | None, changes: Mapping[str, Any]) -> Self:
        """Combine Slurm's files with the file of `--machine` and the keys of `--set`, and check the result."""
        if not (file or changes):
            return cls(slurm)
        own: Mapping[str, Any] = {}
        if file:
            document = Document(file)
            own = document.content
            with document.blame():
                cls(slurm, own).for_log(None)
        whole, inner = split_inner_keys(changes)
        site = cls(slurm, assigned(own, whole), inner)
        with below_key("machine"):
            site.for_log(None)
        return site

    def for_log(self, log: Workload | None, history: History | None = None) -> Machine | None:
        """Without a log, the changes to periods wait, since they may be to those that the site recorded."""
        machine = self.slurm.machine_for(log) if self.slurm else None
        if machine and self.has_slurms_nodes:
            check_node_types(machine, self.changes)
        if machine and log is not None:
            machine = _with_rules_of(log, machine, history.usage if history else {})
        calendar = history and history.calendar
        if not (self.own or self.changes or calendar):
            return machine
        later = {key: value for key, value in self.changes.items() if key.lower().split(".")[1] in _PERIODS}
        later = later if self.slurm else {}
        keys = assigned(
            self._replaced(machine), {key: value for key, value in self.changes.items() if key not in later}
        )
        changed = read_machine(keys)
        if log is not None and (calendar or later):
            with below_key("machine"):
                changed = read_machine(assigned(_with_periods(keys, changed, calendar), later))
        if machine and log is not None:
            replaced = [*map(str.lower, self.own), *([] if self.has_slurms_nodes else ["partitions"])]
            check_new_names(machine, changed, log, replaced)
        return changed

    def place(self, log: Workload, history: History | None = None) -> Workload:
        machine = self.for_log(log, history)
        return log if machine is None else log.on(machine)

    @property
    def has_slurms_nodes(self) -> bool:
        return not {str(key).lower() for key, value in self.own.items() if value} & {"size", "nodes"}

    def _replaced(self, machine: Machine | None) -> Mapping[str, Any]:
        replaced = {str(key).lower() for key in self.own}
        if not self.has_slurms_nodes:  # Slurm's partitions name its own nodes
            replaced |= {"nodes", "partitions"}
        if "accounts" in replaced:
            replaced |= {"only_listed_users", "usage_time"}
        keys = (machine.model_dump(exclude_defaults=True, exclude=replaced) if machine else {}) | dict(self.own)
        if machine and "qos" in replaced and "partitions" not in replaced:
            keys = _with_partitions_qos(keys, machine)
        return keys


def check_node_types(machine: Machine, changes: Mapping[str, Any]) -> None:
    """A count for an unknown name would add a type of node that has one core and lies in no partition."""
    paths = [key.split(".")[2:] for key in changes if key.lower().startswith("machine.nodes.")]
    paths = [path for path in paths if ".".join(path[:-1]) not in machine.nodes]  # a name may contain dots
    described = {name for name, *rest in paths if not rest or rest[0].lower() == "cores"}
    if machine.nodes and (unknown := {name for name, *_ in paths} - {*described, *machine.nodes}):
        name = min(unknown)
        homes = [own for own, kind in machine.nodes.items() if kind.hosts and name in host_numbers(kind.hosts)]
        hint = f"That node is of the type {excerpt(homes[0])}." if homes else suggest(name, machine.nodes)
        raise InputError(f"--set machine.nodes: no type of node is called {excerpt(name)}. {hint}")


def check_new_names(before: Machine, after: Machine, log: Workload, replaced: Collection[str] = ()) -> None:
    """A misspelt account, QOS or partition would be added, and change nothing. Keys in `replaced` are new."""
    parents = {"root", *(account.parent for account in after.accounts.values())}
    kinds = [("accounts", "account", parents), ("qos", "qos", set())]
    if before.partitions:
        kinds.append(("partitions", "partition", {name for name, own in after.partitions.items() if own.nodes}))
    for key, column, used in kinds:
        known = dict.fromkeys([*getattr(before, key), *filter(None, log.texts(column)[0])])
        if key not in replaced and (unknown := getattr(after, key).keys() - {*known, *used}):
            raise InputError(
                f"--set machine.{key}: neither Slurm's files nor the log has the {column} "
                f"{excerpt(min(unknown))}. {suggest(min(unknown), known)}"
            )


def _with_rules_of(log: Workload, machine: Machine, usage: Usage) -> Machine:
    """Slurm obeys dependencies and array throttles, and remembers the usage from before the log."""
    changes: dict[str, Any] = {"dependencies": bool(log.column_names & {"depends_on", "array_throttle"})}
    by_account: dict[str, dict[str, float]] = {}
    for (account, user), amount in usage.items():
        by_account.setdefault(account, {})[user] = amount
    if any(name.lower() in by_account for name in machine.accounts):
        changes["usage_time"] = float(log.submit[0])
        changes["accounts"] = {
            name: account.model_copy(update={"usage": by_account.get(name.lower(), {})})
            for name, account in machine.accounts.items()
        }
    return machine.model_copy(update=changes)


def _with_periods(keys: Mapping[str, Any], machine: Machine, calendar: Calendar | None) -> Mapping[str, Any]:
    """Add the site's periods to the user's. A key that the user has left empty removes the site's."""
    if not calendar:
        return keys
    stated, recorded = {str(key).lower() for key in keys}, calendar.keys_for(machine)
    own = machine.model_dump(include=set(_PERIODS), exclude_unset=True)
    both = {
        "maintenance": [*own.get("maintenance", ()), *recorded["maintenance"]],
        "reservations": recorded["reservations"] | own.get("reservations", {}),
    }
    if "reservations" in stated and not machine.reservations:  # those that no job uses have become maintenance
        both["maintenance"] = [
            *own.get("maintenance", ()),
            *calendar._replace(bookings={}).keys_for(machine)["maintenance"],
        ]
    both = {key: value for key, value in both.items() if key not in stated or getattr(machine, key)}
    return {key: value for key, value in keys.items() if str(key).lower() not in _PERIODS} | both


def _with_partitions_qos(keys: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
    """A QOS that one of Slurm's partitions names stays, unless the user's own has that name."""
    stated = next((value for key, value in keys.items() if str(key).lower() == "qos"), None)
    named = {own.qos: machine.qos[own.qos].model_dump() for own in machine.partitions.values() if own.qos}
    for qos in named.values():
        qos["preempts"] = [
            name for name in qos["preempts"] if name in named or (isinstance(stated, Mapping) and name in stated)
        ]
    return {
        key: {**named, **(value or {})} if str(key).lower() == "qos" and isinstance(value, Mapping | None) else value
        for key, value in keys.items()
    }


def split_inner_keys(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the changes inside a key of the machine (second), which apply only after Slurm's files are read."""
    others: dict[str, Any] = {}
    inner: dict[str, Any] = {}
    for dotted, value in changes.items():
        if dotted.lower().startswith("machine.") and dotted.count(".") > 1:
            inner[dotted] = value
        else:
            others[dotted] = value
            inner = {key: old for key, old in inner.items() if not key.lower().startswith(f"{dotted.lower()}.")}
    return others, inner


def assigned(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> Mapping[str, Any]:
    if not changes:
        return keys
    from sweeps.study.changes import change_study

    content = {"machine": dict(keys)}
    for dotted, value in changes.items():
        change_study(content, dotted, value)
        if not isinstance(content["machine"], dict):
            raise InputError("--set machine takes keys, as in machine.max_running=100. Name a file with --machine.")
    return content["machine"]
