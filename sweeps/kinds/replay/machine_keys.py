"""The dotted keys by which a trial or a baseline changes the machine, such as `machine.qos.normal.max_running`."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.machine.limits import ROOT
from sim_engine.workloads.arrays import user_column
from sweeps.questions.breakdown import ranked
from sweeps.scenarios.machines import changed_machine

Path = tuple[str, ...]  # the parts of a key of a machine file

_NO_LIMIT = ("inf", "unlimited")
_NOUNS = {"nodes": "type of node", "partitions": "partition", "pools": "pool", "reservations": "reservation"}
_NOUNS |= {"qos": "QOS", "accounts": "account"}
_COLUMNS = {"qos": "qos", "accounts": "account"}  # the sections that a name in the log suffices to add
_OF_THE_LOG = ("version", "origin", "usage_time", "dependencies")


class MachineKeys:
    """Reads and sets keys on the machine of one workload.

    In a key, an account or a user may go by the pseudonym that reports give it, such as `#2`. A study can then vary
    its limits without showing its name.

    Example:
        >>> log = Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=4)
        >>> MachineKeys(log).changed({"machine.size": 8}).size
        8
    """

    def __init__(self, log: Workload) -> None:
        self._log, self.machine = log, log.machine or Machine()

    @cached_property
    def _pseudonyms(self) -> dict[str, dict[str, str]]:
        """By name. Those that have no jobs of their own follow the others."""
        listed = (user for account in self.machine.accounts.values() for user in (*account.users, *account.user_limits))
        return {
            "account": self._numbered("account", self.machine.accounts.keys() - {ROOT}),
            "user": self._numbered(user_column(self._log), listed),
        }

    def _numbered(self, column: str, others: Iterable[str]) -> dict[str, str]:
        names = self._log.texts(column)[0]
        logged = [names[code] for _, code in ranked(self._log, column, hidden=True)]
        everyone = dict.fromkeys([*logged, *sorted(others)])
        return {name: f"#{rank}" for rank, name in enumerate(everyone, 1) if name}

    def hidden(self, path: Path) -> Path:
        """The path with pseudonyms for its account and its user."""
        return tuple(
            self._pseudonyms[kind].get(part, part) if (kind := _person_after(path[:at])) else part
            for at, part in enumerate(path)
        )

    def path(self, key: str) -> Path:
        """The parts of a key, spelt as the machine has them. A name may contain dots."""
        parts, path = key.split(".")[1:], list[str]()
        while parts:
            holder = value_at(self.machine, tuple(path))
            name, length = parts[0] if isinstance(holder, Mapping) else parts[0].lower(), 1
            if (kind := _person_after(tuple(path))) and re.fullmatch(r"#\d+", name):
                name = next((real for real, shown in self._pseudonyms[kind].items() if shown == name), name)
            elif isinstance(holder, Mapping):
                spelt = {own.lower(): own for own in holder}
                for count in range(1, len(parts) + 1):
                    if (joined := ".".join(parts[:count])).lower() in spelt:
                        name, length = joined if joined in holder else spelt[joined.lower()], count
            path.append(name)
            del parts[:length]
        return tuple(path)

    def changed(self, changes: Mapping[str, Any]) -> Machine:
        """The machine with these values. A BadKeyError has the one of these keys that is likely at fault."""
        paths = {key: self.path(key) for key in changes}
        for key, path in paths.items():
            with at_key(key):
                self._check(path, paths.values())
        lifted = [key for key, value in changes.items() if str(value).lower() in _NO_LIMIT]
        for key in lifted:
            if "max_" not in ".".join(paths[key][-2:]):
                raise BadKeyError((key,), f"it is {excerpt(changes[key])}, but the key is no limit. Give a value.")
        if unset := [key for key in lifted if value_at(self.machine, paths[key]) is None]:
            self._with(dict.fromkeys(unset, 1), paths)  # there is nothing to lift, but a misspelt key must show
        values = {key: None if key in lifted else value for key, value in changes.items() if key not in unset}
        return self._with(values, paths)

    def _with(self, changes: Mapping[str, Any], paths: Mapping[str, Path]) -> Machine:
        try:
            return changed_machine(self.machine, {key_of(paths[key]): value for key, value in changes.items()})
        except InputError as error:
            at = tuple(map(str, error.key[1:])) if isinstance(error, BadKeyError) else ()
            key = next((key for key in changes if at and paths[key][: len(at)] == at), None)
            problem = error.problem if key and isinstance(error, BadKeyError) else str(error)
            raise BadKeyError((key or next(iter(changes)),), problem) from None

    def _check(self, path: Path, all_paths: Iterable[Path]) -> None:
        """A misspelt name would add a section that changes nothing, or a partition that takes every job."""
        if not path:
            raise InputError(
                "name one of its keys, as in machine.size. To compare machine files, use `schedlab whatif`."
            )
        if path[0] in _OF_THE_LOG:
            raise InputError("it is the same for the whole study. Set it under 'machine'.")
        if list(all_paths).count(path) > 1:
            raise InputError("it is given twice, in different spellings. Keep one.")
        if path[0] in _NOUNS and path[1:]:
            logged = self._log.texts(_COLUMNS[path[0]])[0] if path[0] in _COLUMNS else ()
            known = [*getattr(self.machine, path[0]), *filter(None, logged)]
            if path[1] not in known and path[:2] != ("accounts", ROOT):
                hint = suggest(path[1], known) if known else "Describe it under 'machine'."
                raise InputError(f"{self._log.name} has no {_NOUNS[path[0]]} {excerpt(path[1])}. {hint}")
        if _person_after(path[:3]) == "user" and path[3:] and path[3] not in self._pseudonyms["user"]:
            hint = suggest(path[3], self._pseudonyms["user"])
            raise InputError(f"{self._log.name} has no user {excerpt(path[3])}. {hint}")


def key_of(path: Path) -> str:
    """The key of a study that stands for a path."""
    return ".".join(("machine", *path))


def _person_after(path: Path) -> str:
    """Whether the next part of a path names an "account" or a "user". It is empty if it names neither."""
    if path == ("accounts",):
        return "account"
    return "user" if len(path) == 3 and path[0] == "accounts" and path[2] in ("users", "user_limits") else ""


def value_at(machine: Machine, path: Path) -> Any:
    """The machine's value for a path, or None if it has none."""
    value: Any = machine
    for part in path:
        if isinstance(value, tuple):
            value = value[int(part)] if part.isdecimal() and int(part) < len(value) else None
        else:
            value = (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).get(part)
    return value
