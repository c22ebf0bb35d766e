"""Who submits a proposed job, under which account and QOS, and which partitions are open to it."""

import getpass
import math
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policies.slurm.conf import ABSENT, KeyValues, parse_conf
from policies.slurm.folder import ASSOC
from policies.slurm.listings import read_rows
from sim_engine import InputError, Machine, Workload
from sim_engine.base.errors import excerpt, suggest
from sim_engine.workloads.arrays import alike, numbers, places_in, user_column
from sweeps.sites.site import Site
from sweeps.when.sbatch import Options, refused

_RECENT = 5000  # jobs


class Owner(NamedTuple):
    user: str
    account: str
    qos: str
    is_typical: bool  # nothing named the user, so one of the site's stands in


def _names(text: str) -> set[str]:
    return set(filter(None, text.lower().split(",")))


class Access:
    """The rules by which a site accepts a job. No replay needs them, since every logged job was accepted."""

    def __init__(self, site: Site, log: Workload) -> None:
        self._site, self._log, self.machine = site, log, site.machine.for_log(log) or Machine()
        self._users = user_column(log)

    @cached_property
    def _partitions(self) -> dict[str, KeyValues]:
        folders = [self._site.folder.jobs.parent] if self._site.folder and self._site.folder.jobs else []
        records = parse_conf(self._site.conf, folders).records["partitionname"] if self._site.conf else []
        return {record["partitionname"].text: record for record in records}

    def _setting(self, partition: str, key: str) -> str:
        return self._partitions.get(partition, KeyValues()).get(key, ABSENT).text

    def _association(self, user: str, account: str) -> KeyValues:
        path = self._site.records and self._site.records.files.file(ASSOC)
        for row in (read_rows(path) if path else None) or ():
            if (row.get("user", ABSENT).text, row.get("account", ABSENT).text.strip().lower()) == (
                user,
                account.lower(),
            ):
                return row
        return KeyValues()

    def _usual(self, column: str, **of: str) -> list[str]:
        """The values of a column among the latest submissions that have the values `of`, the commonest first."""
        log, array = self._log, numbers(self._log, "array")
        rows = alike([np.where(array >= 0, array, -1 - np.arange(len(log)))])[1]
        for name, value in of.items():
            rows = rows[places_in(log, name, [value])[rows] == 0] if value else rows
        names, codes = log.texts(column)
        return [names[code] for code, _ in Counter(codes[rows[-_RECENT:]].tolist()).most_common() if names[code]]

    def owner(self, options: Options, user: str | None, partition: str) -> Owner:
        """The user is the one who is named, or else whoever runs this if the site knows them."""
        machine, account = self.machine, options.get("account", "")
        listed = {name: own.users for name, own in machine.accounts.items() if own.users}
        known = {*filter(None, self._log.texts(self._users)[0]), *(name for own in listed.values() for name in own)}
        account = next(
            (name for name in [*machine.accounts, *self._usual("account")] if name.lower() == account.lower()), account
        )
        if account and machine.accounts and account not in machine.accounts:
            raise refused(f"there is no account {excerpt(account)}. Check its spelling.")
        if (user := user or options.get("uid")) and known and user not in known:
            raise InputError(
                f"neither the log nor the accounts have the user {excerpt(user)}. Check the spelling of --user."
            )
        with suppress(OSError, KeyError):
            user = user or (getpass.getuser() if getpass.getuser() in known - {"root"} else None)
        if is_typical := not user:
            users = self._usual(self._users, account=account, partition=partition) or self._usual(
                self._users, account=account
            )
            users = users or list(listed.get(account, ()))
            user = users[len(users) // 2] if users else ""
        assert user is not None
        own = [name for name, users in listed.items() if user in users]
        if account and account in listed and account not in own and not machine.only_listed_users and not is_typical:
            raise refused(
                f"the user has no association with the account {excerpt(account)}. Name one of the user's accounts."
            )
        account = account or next(iter([*self._usual("account", **{self._users: user}), *own]), "")
        return Owner(user, account, self._qos(options.get("qos", ""), user, account), is_typical and bool(user))

    def _qos(self, asked: str, user: str, account: str) -> str:
        association, spelt = self._association(user, account), {name.lower(): name for name in self.machine.qos}
        allowed = {name.lstrip("+") for name in _names(association.get("qos", ABSENT).text)}
        if not asked:
            stated = (association.get("defqos") or association.get("defaultqos", ABSENT)).text
            choices = [stated, *(allowed if len(allowed) == 1 else ()), "normal" if "normal" in spelt else ""]
            asked = next(filter(None, [*choices, *self._usual("qos", **{self._users: user})]), "")
        elif spelt and asked.lower() not in spelt:
            raise refused(f"there is no QOS {excerpt(asked)}. {suggest(asked, spelt)}")
        elif allowed and asked.lower() not in allowed and self._enforces_qos:
            raise refused(f"the user may not use the QOS {excerpt(asked)}. Choose from: {', '.join(sorted(allowed))}.")
        return spelt.get(asked.lower(), asked)

    @property
    def _enforces_qos(self) -> bool:
        enforced = self._site.slurm.written.get("accountingstorageenforce", "") if self._site.slurm else ""
        return not _names(enforced).isdisjoint(("qos", "all"))

    def default_time(self, partition: str) -> float:
        value = self._partitions.get(partition, KeyValues()).get("defaulttime")
        return (value.seconds() or math.inf) if value and value.text.upper() != "NONE" else math.inf

    def bar(self, partition: str, owner: Owner) -> str:
        """Why a partition takes no job of this owner, or nothing."""
        if (state := self._setting(partition, "state").upper()) not in ("", "UP"):
            return f"the partition {excerpt(partition)} is {state.lower()}"
        lineage = self.machine.lineage(owner.account) if owner.account else []
        for key, noun, own in (("accounts", "account", lineage), ("qos", "QOS", [owner.qos] * bool(owner.qos))):
            allowed, denied = (_names(self._setting(partition, f"{rule}{key}")) - {"all"} for rule in ("allow", "deny"))
            names = {name.lower() for name in own}
            if names and (allowed.isdisjoint(names) if allowed else not denied.isdisjoint(names)):
                return f"the partition {excerpt(partition)} is closed to this {noun}"
        return ""

    def suits(self, partition: str, owner: Owner, has_gpus: bool) -> bool:
        """Whether to suggest a partition: not if it is for some groups only, or has had jobs but none like this."""
        jobs = places_in(self._log, "partition", [partition]) == 0
        if (
            _names(self._setting(partition, "allowgroups")) - {"all"}
            or self._setting(partition, "reqresv").upper() == "YES"
        ):
            return bool((jobs & (places_in(self._log, self._users, [owner.user]) == 0)).any())
        return not jobs.any() or bool((jobs & ((self._log.amounts("gpus") > 0) == has_gpus)).any())
