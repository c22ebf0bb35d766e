"""A scenario's keys `partitions`, `qos`, `accounts` and `users`, which take Slurm's words, applied to a machine."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from policies.slurm.tres import tres_named
from policies.slurm.words import (
    OF_NODES_IN_PARTITIONS,
    KeyEdits,
    association_edits,
    edited_keys,
    is_limit,
    partition_edits,
    qos_edits,
)
from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import AnySection, BadKeyError, Key, at_key, validate
from sim_engine.base.errors import excerpt
from sim_engine.machine.limits import ROOT, MachineAccount, Qos, UsageLimits
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.workloads.arrays import user_column
from sweeps.scenarios.machines import with_logged_partitions
from sweeps.scenarios.moves import named

EVERY = "DEFAULT"  # as the name of a partition


def as_text(value: Any) -> str:
    """A value as slurm.conf would have it. YAML reads 4:00:00 as a number, and YES as true."""
    if isinstance(value, Mapping):
        return ",".join(f"{key}={as_text(item) or -1}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bool) or value is None:
        return {True: "YES", False: "NO", None: ""}[value]
    if len(text := str(getattr(value, "text", value)).strip()) > 10_000:
        raise ValueError("it is over 10,000 characters long.")
    return text


def _words(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise ValueError(f"it is {excerpt(value)}; give Slurm's settings with their values, as {{MaxTime: 1-0}}.")
    texts = {str(word): as_text(item) for word, item in value.items()}
    return {word: "OFF" if (word.lower(), text) == ("preemptmode", "NO") else text for word, text in texts.items()}


def _settings(value: Any) -> Any:
    texts = _words(value)
    lists = {word: item for word, item in zip(texts, value.values(), strict=True) if isinstance(item, Mapping)}
    return texts | {word: _words(item) for word, item in lists.items()}


Words = Annotated[dict[str, str], BeforeValidator(_words)]
Settings = Annotated[dict[str, str | dict[str, str]], BeforeValidator(_settings)]


def needs_the_file(word: str) -> bool:
    return word.lower() in map(str.lower, OF_NODES_IN_PARTITIONS)


@dataclass
class Editor:
    """Applies words to `machine`, and lists the keys of those that leave it as it was."""

    machine: Machine
    jobs: Workload
    enforces_limits: bool
    idle: list[Key] = field(default_factory=list)
    limits: list[tuple[Key, Machine, Machine]] = field(default_factory=list)  # with the machine before and after each

    def _set(self, key: str, name: str, section: Any) -> None:
        self.machine = self.machine.model_copy(update={key: getattr(self.machine, key) | {name: section}})

    def _edits(
        self, key: Key, words: Mapping[str, str], read: Callable[[str, str], KeyEdits]
    ) -> Iterator[tuple[Key, KeyEdits]]:
        for word, text in words.items():
            with at_key(*key, word):
                edits = read(word, text)
                if key[0] != "partitions" and is_limit(word) and not self.enforces_limits:
                    raise InputError(
                        "this limit would have no effect, since AccountingStorageEnforce in slurm.conf lacks 'limits'. "
                        "To enforce all limits of the dumps, add 'slurm: {AccountingStorageEnforce: limits}'."
                    )
                before, edits = self.machine, self._respelt(edits)
            yield (*key, word), edits
            if key[0] != "partitions" and is_limit(word) and (*key, word) not in self.idle:
                self.limits.append(((*key, word), before, self.machine))

    def _respelt(self, edits: KeyEdits) -> KeyEdits:
        """Check the QOS and the resources that the edits name, and spell them as the site does."""
        found: KeyEdits = {}
        for (key, *resource), value in edits.items():
            if key == "qos" and value:
                value = named(value, self.machine.qos, "QOS")
            if key == "preempts" and value:
                value = [named(name, self.machine.qos, "QOS") for name in value]
            if resource and value is not None:
                known = self._resources
                resource = [known[named(tres_named(resource[0]), known, "resource here called")]]
            found[key, *resource] = value
        return found

    @property
    def _resources(self) -> dict[str, str]:
        """Those that jobs or nodes have, by Slurm's names."""
        typed = [f"gpus:{name.lower()}" for name in self.jobs.texts("gpu_type")[0] if name]
        typed += [f"gpus:{name.lower()}" for kind in self.machine.nodes.values() for name in kind.gpu_types]
        stated = [
            name
            for name in self.jobs.jobs.column_names
            if name == "gpus" or name.startswith((GRES, LICENSE, "burst_buffer"))
        ]
        return {tres_named(name): name for name in ("cores", "memory", "nodes", "billing", *stated, *typed)}

    def _applied(self, sections: list[AnySection], key: Key, edits: KeyEdits) -> list[AnySection]:
        try:
            edited = [
                validate(type(own), edited_keys(own.model_dump(exclude_defaults=True), edits)) for own in sections
            ]
        except BadKeyError as error:
            raise BadKeyError(key, error.problem) from None
        self.idle += [key] if edited == sections else []
        return edited

    def partitions(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        if entries:
            self.machine = with_logged_partitions(self.machine, self.jobs)
        for name, words in sorted(entries.items(), key=lambda entry: entry[0] != EVERY):
            with at_key("partitions", name):
                names = [*self.machine.partitions] if name == EVERY else [self._partition_named(name)]
            for key, edits in self._edits(("partitions", name), words, partition_edits):
                edited = self._applied([self.machine.partitions[own] for own in names], key, edits)
                for own, partition in zip(names, edited, strict=True):
                    self._set("partitions", own, partition)

    def _partition_named(self, name: str) -> str:
        try:
            return named(name, self.machine.partitions, "partition")
        except InputError as error:
            raise InputError(f"{error} Write {EVERY} for every partition. A new one needs 'Nodes'.") from None

    def add_qos(self, names: Collection[str], may_be_new: Collection[str]) -> None:
        """Make the QOS that only the log names, or that the scenario sends jobs to."""
        known = [*self.machine.qos, *self.jobs.texts("qos")[0]]
        for name in names:
            with at_key("qos", name):
                try:
                    name = named(name, [*known, *([name] if name in may_be_new else [])], "QOS")
                except InputError as error:
                    raise InputError(f"{error} A new QOS needs jobs: send some to it with 'move'.") from None
            self._set("qos", name, self.machine.qos.get(name, Qos()))

    def qos(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        for name, words in entries.items():
            own = named(name, self.machine.qos, "QOS")
            for key, edits in self._edits(("qos", name), words, qos_edits):
                self._set("qos", own, *self._applied([self.machine.qos[own]], key, edits))

    def accounts(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        for name, words in entries.items():
            with at_key("accounts", name):
                own = named(name, [*self.machine.accounts, *self.jobs.texts("account")[0], ROOT], "account")
            for key, edits in self._edits(("accounts", name), words, association_edits):
                self._set(
                    "accounts", own, *self._applied([self.machine.accounts.get(own, MachineAccount())], key, edits)
                )

    def users(self, entries: Mapping[str, Mapping[str, str]]) -> None:
        """Words hold in each account of a user, or in the one that the word `Account` names."""
        homes = self._accounts_by_user() if entries else {}
        for name, words in entries.items():
            with at_key("users", name):
                accounts = [*homes[user := named(name, homes, "user")]]
            for word in (word for word in words if word.lower() == "account"):
                with at_key("users", name, word):
                    accounts = [named(words[word], accounts, "account of this user called")]
            words = {word: text for word, text in words.items() if word.lower() != "account"}
            for key, edits in self._edits(("users", name), words, association_edits):
                old = [self.machine.accounts.get(own, MachineAccount()) for own in accounts]
                if shares := [value for path, value in edits.items() if path == ("shares",)]:
                    self.idle += [key] if all(own.users.get(user, 1) == shares[0] for own in old) else []
                    changes = [{"users": own.users | {user: shares[0]}} for own in old]
                else:
                    limits = self._applied([own.user_limits.get(user, UsageLimits()) for own in old], key, edits)
                    changes = [
                        {"user_limits": own.user_limits | {user: it}} for own, it in zip(old, limits, strict=True)
                    ]
                for account, own, change in zip(accounts, old, changes, strict=True):
                    self._set("accounts", account, own.model_copy(update=change))

    def _accounts_by_user(self) -> dict[str, dict[str, None]]:
        (accounts, account_codes), (users, user_codes) = map(self.jobs.texts, ("account", user_column(self.jobs)))
        pairs = [
            (users[it % len(users)], accounts[it // len(users)])
            for it in np.unique(account_codes * len(users) + user_codes)
        ]
        homes: dict[str, dict[str, None]] = {}
        for user, account in [
            *pairs,
            *((user, name) for name, own in self.machine.accounts.items() for user in own.users),
        ]:
            homes.setdefault(user, {})[account] = None
        return homes
