"""Accounts, shares and QOS from the output of `sacctmgr` and `sshare`, as keys of a machine file."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, Entries, Value
from policies.slurm.listings import read_rows
from sim_engine.base.errors import InputError
from sim_engine.base.units import prefix_factor
from sim_engine.machine.limits import ROOT
from sim_engine.machine.resources import LICENSE, TYPED_GPUS

COMMANDS = (
    "sacctmgr -P show assoc format=Cluster,Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,MaxJobs,MaxWall",
    "sacctmgr -P show qos",
)

_LIMITING = re.compile(r"grp.*|max.*|min.*|preempt|flags|priority|usagefactor|usagethres.*|partition")
_NO_LIMIT = ("", "-1", "unlimited")
_UNSET = (*_NO_LIMIT, "0", "1.000000")
_INHERITED = ("user_max_running", "max_time")

# The headings of a limit on jobs and of one on TRES, by the prefix of their keys in a machine file
_GROUP = {"": (["grpjobs"], ["grptres"])}
_ASSOCIATION: dict[str, tuple[list[str], list[str]]] = _GROUP | {"user_": (["maxjobs"], [])}
_QOS = _GROUP | {
    "user_": (["maxjobspu", "maxjobsperuser"], ["maxtrespu", "maxtresperuser"]),
    "account_": (["maxjobspa", "maxjobsperaccount"], ["maxtrespa", "maxtresperaccount"]),
}

Keys = dict[str, Any]


class Tree(NamedTuple):
    """One cluster's associations."""

    cluster: str  # in lower case; "" if the dump does not say
    accounts: dict[str, Keys]
    left: list[str]  # what is not modelled

    @property
    def pairs(self) -> set[tuple[str, str]]:
        """Account and user."""
        return {(name, user) for name, account in self.accounts.items() for user in account["users"]}


class Dump(NamedTuple):
    qos: dict[str, Keys]
    trees: list[Tree]
    left: list[str]  # of the QOS


def read_dump(path: Path, with_limits: bool) -> Dump:
    if not (rows := read_rows(path)):
        raise InputError(
            f"{path} lists neither shares nor QOS under a header. Give the output of 'sshare -a -P', "
            f"'{COMMANDS[0]}' or '{COMMANDS[1]}'."
        )
    of_qos, associations = ([row for row in rows if ("account" in row.values) == wanted] for wanted in (False, True))
    qos = {_name(row.values.pop("name")): _qos(row, with_limits) for row in of_qos}
    trees = [_tree(cluster, own, path, with_limits) for cluster, own in _by_cluster(associations)]
    return Dump(qos, trees, list(_left(of_qos, "QOS")))


def merged(trees: Iterable[Tree]) -> dict[str, Keys]:
    """The accounts of several dumps of one cluster. Where they differ, the later one holds."""
    accounts: dict[str, Keys] = {}
    for name, account in (item for tree in trees for item in tree.accounts.items()):
        known = accounts.get(name, {"users": {}})
        accounts[name] = known | account | {"users": known["users"] | account["users"]}
    return accounts


def _by_cluster(rows: list[Entries]) -> list[tuple[str, list[Entries]]]:
    """Where clusters are not named, the next one begins with the first account that comes a second time."""
    clusters: dict[tuple[str, int], list[Entries]] = {}
    number, seen = 0, set[str]()
    for row in rows:
        name = (row.take("cluster") or ABSENT).text.lower()
        name = "" if name.endswith("+") else name
        if not name and not row.values.get("user", ABSENT).text:
            account = _name(row.values["account"])
            number, seen = (number + 1, set()) if account in seen else (number, seen)
            seen.add(account)
        clusters.setdefault((name, 0 if name else number), []).append(row)
    return [(name, own) for (name, _), own in clusters.items()]


def _qos(row: Entries, with_limits: bool) -> Keys:
    priority, flags = row.take("priority"), row.values.get("flags", ABSENT).options()
    keys: Keys = {
        "priority": priority.whole() if priority and priority.text else 0,
        "before_partition": flags.take("OverPartQOS") is not None,
        "lifts_max_time": flags.take("PartitionTimeLimit") is not None,
    }
    if "flags" in row.values:
        row.values["flags"] = row.values["flags"]._replace(text=",".join(flags.left()))
    if "relative" in flags.values:  # its limits are percentages
        return keys
    limits = _limits(row, _QOS)
    return keys | limits if with_limits else keys


def _tree(cluster: str, rows: list[Entries], path: Path, with_limits: bool) -> Tree:
    """Without a column of parents, the indentation of the accounts gives the tree."""
    accounts: dict[str, Keys] = {}
    above: list[tuple[int, str]] = []
    nested = False
    for row in rows:
        cell, user = row.values.pop("account"), row.take("user")
        name, depth = _name(cell), len(cell.text) - len(cell.text.lstrip())
        share = row.take("share") or row.take("rawshares") or row.take("fairshare")
        as_parent = share and share.text in ("parent", "2147483647")
        shares = "parent" if as_parent else share.whole() if share and share.text else 1
        account = accounts.setdefault(name, {"users": {}})
        limits = {} if row.values.get("partition", ABSENT).text else _limits(row, _ASSOCIATION)
        limits = limits if with_limits else {}
        if user and user.text:
            account["users"][_name(user)] = shares
            account.setdefault("user_limits", {}).update({_name(user): limits} if limits else {})
        else:
            parent = row.take("parentname") or row.take("parname")
            nested |= parent is not None or depth > 0
            above = [*(item for item in above if item[0] < depth), (depth, name)]
            account |= {"parent": above[-2][1]} if len(above) > 1 else {}
            account |= {"parent": _name(parent)} if parent and parent.text else {}
            account |= {"shares": shares, **limits}
    _drop_inherited(accounts)
    left = list(_left(rows, "association"))
    if len(accounts) > 2 and not nested:
        left.append(f"the tree of accounts, since {path.name} has no column ParentName")
    return Tree(cluster, accounts, left)


def _drop_inherited(accounts: dict[str, Keys]) -> None:
    """A listing repeats these limits all the way down. Keep each where it is set, so that changing it there works."""
    shown = {name: dict(account) for name, account in accounts.items()}

    def own(keys: Keys, above: str) -> Keys:
        return {key: it for key, it in keys.items() if key not in _INHERITED or it != shown.get(above, {}).get(key)}

    for name, account in accounts.items():
        users = {user: own(limits, name) for user, limits in account.pop("user_limits", {}).items()}
        accounts[name] = dict(account) if name == ROOT else own(account, account.get("parent", ROOT))
        if any(users.values()):
            accounts[name]["user_limits"] = {user: limits for user, limits in users.items() if limits}


def _left(rows: list[Entries], kind: str) -> Iterator[str]:
    for key, value in (item for row in rows for item in row.values.items()):
        if _LIMITING.fullmatch(key) and value.text.lower() not in _UNSET:
            yield f"{kind}: {value.key}"


def _name(value: Value) -> str:
    if not value.text.strip() or value.text.endswith("+"):
        value.refuse("a whole name. Run the command again with -P")
    return value.text.strip()


def _limits(row: Entries, headings: dict[str, tuple[list[str], list[str]]]) -> Keys:
    """A limit of 0 closes an account or a QOS today. The log's jobs ran all the same, so it counts as none."""
    keys: Keys = {}
    for prefix, (of_jobs, of_tres) in headings.items():
        for value in _stated(row, of_jobs):
            keys[f"{prefix}max_running"] = value.whole()
        for heading in (heading for heading in of_tres if heading in row.values):
            amounts = _take_tres(row, heading)
            keys |= {f"{prefix}max_in_use": amounts.pop("cpu", None), f"{prefix}max_resources": amounts}
    for value in _stated(row, ["maxwall", "maxwalldurationperjob"]):
        keys["max_time"] = value.seconds() if value.seconds() < math.inf else None
    return {key: limit for key, limit in keys.items() if limit}


def _stated(row: Entries, headings: list[str]) -> list[Value]:
    return [value for heading in headings if (value := row.take(heading)) and value.text.lower() not in _NO_LIMIT]


def _take_tres(row: Entries, heading: str) -> dict[str, int]:
    """From a list such as `cpu=100,mem=1T`, by the names of a machine file. The rest stays in the row."""
    items, amounts = row.values[heading].options(), {}
    for key, value in list(items.values.items()):
        if (name := _resource(value.key)) and _stated(items, [key]):
            amounts[name] = _amount(value, name)
    row.values[heading] = row.values[heading]._replace(text=",".join(items.left()))
    return {name: amount for name, amount in amounts.items() if amount}


def _resource(tres: str) -> str | None:
    if match := re.fullmatch(r"gres/gpu:(.+)|license/(.+)", tres, re.IGNORECASE):
        return TYPED_GPUS + match[1].lower() if match[1] else LICENSE + match[2]
    return {"cpu": "cpu", "mem": "memory", "node": "nodes", "gres/gpu": "gpus"}.get(tres.lower())


def _amount(value: Value, resource: str) -> int:
    """Suffixes are powers of 1,024, and memory without one is in megabytes."""
    if not (match := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([KMGTP]?)", value.text.upper())):
        value.refuse("an amount such as 4 or 500G. If it is cut short, run the command again with -P")
    suffix = match[2] or ("M" if resource == "memory" else "")
    return round(float(match[1]) * prefix_factor(suffix))
