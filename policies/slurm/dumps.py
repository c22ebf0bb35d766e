"""Accounts, shares and QOS from the output of `sacctmgr` and `sshare`, as keys of a machine file."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from policies.slurm.conf import ABSENT, KeyValues, Value
from policies.slurm.listings import read_rows
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import prefix_factor
from sim_engine.machine.limits import ROOT
from sim_engine.machine.resources import LICENSE, TYPED_GPUS
from sim_engine.workloads.workload import Workload

COMMANDS = (
    "sacctmgr -P show assoc format=Cluster,Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,MaxJobs,MaxWall",
    "sacctmgr -P show qos",
)

_LIMITING = re.compile(r"grp.*|max.*|min.*|preempt|flags|priority|usagefactor|usagethres.*|partition")
_NO_LIMIT = ("", "-1", "unlimited")
_UNSET = (*_NO_LIMIT, "0", "1.000000")
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)
_PARENT_HEADINGS = ("parentname", "parname")
_INHERITED = ("user_max_running", "max_time")

# The headings of a limit on jobs and of one on TRES, by the prefix of their keys in a machine file
_GROUP = {"": (["grpjobs"], ["grptres"])}
_ASSOCIATION: dict[str, tuple[list[str], list[str]]] = _GROUP | {"user_": (["maxjobs"], [])}
_QOS = _GROUP | {
    "user_": (["maxjobspu", "maxjobsperuser"], ["maxtrespu", "maxtresperuser"]),
    "account_": (["maxjobspa", "maxjobsperaccount"], ["maxtrespa", "maxtresperaccount"]),
}

Keys = dict[str, Any]


class AssociationTree(NamedTuple):
    """One cluster's associations."""

    cluster: str  # in lower case; "" if the dump does not say
    accounts: dict[str, Keys]
    not_modelled: list[str]

    @property
    def pairs(self) -> set[tuple[str, str]]:
        """Each association as its account, in lower case, and its user."""
        return {(name.lower(), user) for name, account in self.accounts.items() for user in account["users"]}


def read_dump(path: Path, with_limits: bool) -> tuple[dict[str, Keys], list[AssociationTree], list[str]]:
    """The QOS by name, one tree per cluster, and what the QOS set and the model leaves out."""
    if not (rows := read_rows(path)):
        raise InputError(
            f"{path} lists neither shares nor QOS under a header. Give the output of 'sshare -a -P', "
            f"'{COMMANDS[0]}' or '{COMMANDS[1]}'."
        )
    of_qos, associations = ([row for row in rows if ("account" in row) == wanted] for wanted in (False, True))
    qos = {_name(row.pop("name")): _qos(row, with_limits) for row in of_qos}
    _refuse_total_rows(associations)
    _unify_letter_case(associations)
    trees = [_tree(cluster, own, path, with_limits) for cluster, own in _by_cluster(associations)]
    return qos, trees, list(_not_modelled(of_qos, "QOS"))


def merged(trees: Sequence[AssociationTree], logged: Iterable[str] = ()) -> dict[str, Keys]:
    """The accounts of several dumps of one cluster. Where they differ, the later dump holds.

    An account takes the letter case that it has among the `logged` accounts, so that their jobs are charged to it.
    """
    spelling = _spellings((name for tree in trees for name in tree.accounts), logged)
    accounts: dict[str, Keys] = {}
    for name, account in (item for tree in trees for item in tree.accounts.items()):
        known = accounts.get(spelling[name.lower()], {"users": {}})
        own = accounts[spelling[name.lower()]] = known | account | {"users": known["users"] | account["users"]}
        if "parent" in own:
            own["parent"] = spelling.get(own["parent"].lower(), own["parent"])
    return accounts


def _spellings(names: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """Slurm ignores letter case in the names of accounts. Choose one spelling of each name, lower case if it occurs."""
    return {name.lower(): name for name in (*sorted(names), *sorted(preferred), ROOT)}


def _unify_letter_case(rows: list[KeyValues]) -> None:
    cells = [(row, key, row[key]) for row in rows for key in ("account", *_PARENT_HEADINGS) if key in row]
    spelling = _spellings(cell.text.strip() for _, _, cell in cells)
    for row, key, cell in cells:
        name = cell.text.strip()
        row[key] = cell._replace(text=cell.text.replace(name, spelling[name.lower()]))


def _refuse_total_rows(rows: list[KeyValues]) -> None:
    """A real account may be called `total`, but then it has a parent, an indent or a user, or another row names it."""
    mentions = Counter(cell.text.strip().lower() for row in rows for cell in row.values())
    for row in rows:
        texts = {key: cell.text for key, cell in row.items()}
        is_placed = any(texts.get(key) for key in _PARENT_HEADINGS) or texts["account"].startswith(" ")
        if is_placed or (texts["account"] and re.search(r"\D", texts.get("user", ""))):
            continue
        for cell in (row.get(key, ABSENT) for key in ("account", "cluster", "user")):
            if _TOTAL.fullmatch(cell.text) and mentions[cell.text.lower()] == 1:
                raise InputError(
                    f"{cell.where}: {cell.key} is {excerpt(cell.text)}, so the row is a total and not an association. "
                    "Remove it. If it is an account, name its parent in a column ParentName."
                )


def _by_cluster(rows: list[KeyValues]) -> list[tuple[str, list[KeyValues]]]:
    """Where clusters are not named, the next one begins with the first account that comes a second time."""
    clusters: dict[tuple[str, int], list[KeyValues]] = {}
    number, seen = 0, set[str]()
    for row in rows:
        name = (row.take("cluster") or ABSENT).text.lower()
        name = "" if name.endswith("+") else name
        if not name and not row.get("user", ABSENT).text:
            account = _name(row["account"])
            number, seen = (number + 1, set()) if account in seen else (number, seen)
            seen.add(account)
        clusters.setdefault((name, 0 if name else number), []).append(row)
    return [(name, own) for (name, _), own in clusters.items()]


def _qos(row: KeyValues, with_limits: bool) -> Keys:
    priority, flags = row.take("priority"), row.get("flags", ABSENT).options()
    keys: Keys = {
        "priority": priority.whole() if priority and priority.text else 0,
        "before_partition": flags.take("OverPartQOS") is not None,
        "lifts_max_time": flags.take("PartitionTimeLimit") is not None,
    }
    if "flags" in row:
        row["flags"] = row["flags"]._replace(text=",".join(flags.untaken()))
    if "relative" in flags:  # its limits are percentages
        return keys
    limits = _limits(row, _QOS)
    return keys | limits if with_limits else keys


def _tree(cluster: str, rows: list[KeyValues], path: Path, with_limits: bool) -> AssociationTree:
    """Without a column of parents, the indentation of the accounts gives the tree."""
    accounts: dict[str, Keys] = {}
    above: list[tuple[int, str]] = []
    nested = False
    for row in rows:
        cell, user = row.pop("account"), row.take("user")
        name, depth = _name(cell), len(cell.text) - len(cell.text.lstrip())
        share = row.take("share") or row.take("rawshares") or row.take("fairshare")
        as_parent = share and share.text in ("parent", "2147483647")
        shares = "parent" if as_parent else share.whole() if share and share.text else 1
        account = accounts.setdefault(name, {"users": {}})
        limits = {} if row.get("partition", ABSENT).text else _limits(row, _ASSOCIATION)
        limits = limits if with_limits else {}
        if user and user.text:
            account["users"][_name(user)] = shares
            account.setdefault("user_limits", {}).update({_name(user): limits} if limits else {})
        else:
            parent = row.take("parentname") or row.take("parname")
            nested |= parent is not None or depth > 0
            above = [*(item for item in above if item[0] < depth), (depth, name)]
            if parent and parent.text:
                account["parent"] = _name(parent)
            elif len(above) > 1:
                account["parent"] = above[-2][1]
            account |= {"shares": shares, **limits}
    _drop_inherited(accounts)
    not_modelled = list(_not_modelled(rows, "association"))
    if len(accounts) > 2 and not nested:
        not_modelled.append(f"the tree of accounts, since {path.name} has no column ParentName")
    return AssociationTree(cluster, accounts, not_modelled)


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


def _not_modelled(rows: list[KeyValues], kind: str) -> Iterator[str]:
    for key, value in (item for row in rows for item in row.items()):
        if _LIMITING.fullmatch(key) and value.text.lower() not in _UNSET:
            yield f"{kind}: {value.key}"


def _name(value: Value) -> str:
    if not value.text.strip() or value.text.endswith("+"):
        value.refuse("a whole name. Run the command again with -P")
    return value.text.strip()


def _limits(row: KeyValues, headings: dict[str, tuple[list[str], list[str]]]) -> Keys:
    """A limit of 0 closes an account or a QOS today. The log's jobs ran all the same, so it counts as none."""
    keys: Keys = {}
    for prefix, (of_jobs, of_tres) in headings.items():
        for value in _stated(row, of_jobs):
            keys[f"{prefix}max_running"] = value.whole()
        for heading in (heading for heading in of_tres if heading in row):
            amounts = _take_tres(row, heading)
            keys |= {f"{prefix}max_in_use": amounts.pop("cpu", None), f"{prefix}max_resources": amounts}
    for value in _stated(row, ["maxwall", "maxwalldurationperjob"]):
        keys["max_time"] = value.seconds() if value.seconds() < math.inf else None
    return {key: limit for key, limit in keys.items() if limit}


def _stated(row: KeyValues, headings: list[str]) -> list[Value]:
    return [value for heading in headings if (value := row.take(heading)) and value.text.lower() not in _NO_LIMIT]


def _take_tres(row: KeyValues, heading: str) -> dict[str, int]:
    """From a list such as `cpu=100,mem=1T`, by the names of a machine file. The rest stays in the row."""
    items, amounts = row[heading].options(), {}
    for key, value in list(items.items()):
        if (name := _resource(value.key)) and _stated(items, [key]):
            amounts[name] = _amount(value, name)
    row[heading] = row[heading]._replace(text=",".join(items.untaken()))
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


class Candidates(NamedTuple):
    """The trees of one dump that may be the site's. One database often serves several clusters."""

    file: str
    trees: tuple[AssociationTree, ...]

    def named(self, cluster: str) -> Self:
        """Keep the trees of the named cluster, if names are known. Drop those without users, which ran no job."""
        trees = list(self.trees)
        if cluster and all(tree.cluster for tree in trees):
            trees = [tree for tree in trees if tree.cluster == cluster.lower()]
            if not trees:
                raise InputError(
                    f"{self.file} has the associations of {self._names}, but the site's cluster is {excerpt(cluster)}. "
                    f"Give the output of '{COMMANDS[0]}' on that cluster."
                )
        trees = [tree for tree in trees if tree.pairs - {(ROOT, ROOT)}] or trees
        alike = all(tree.accounts == trees[0].accounts for tree in trees)
        return self._replace(trees=tuple(trees[:1] if alike else trees))

    def for_log(self, log: Workload) -> AssociationTree:
        """The tree of the log's cluster, or else the only one that has all of the log's known associations."""
        if len(self.trees) == 1:
            return self.trees[0]
        names = clusters_in(log)
        trees = self.named(names[0] if len(names) == 1 else "").trees
        (accounts, account_codes), (users, user_codes) = log.texts("account"), log.texts("user_name")
        codes = np.unique(account_codes * len(users) + user_codes)
        logged = {(accounts[code // len(users)].lower(), users[code % len(users)]) for code in codes}
        known = set().union(*(tree.pairs & logged for tree in trees))
        fitting = [tree for tree in trees if known <= tree.pairs]
        return fitting[0] if len(fitting) == 1 else self.refuse()

    def refuse(self) -> NoReturn:
        raise InputError(
            f"{self.file} holds several clusters ({self._names}), and nothing says which is meant. "
            "Add 'where cluster=NAME' to the sacctmgr command."
        )

    @property
    def _names(self) -> str:
        return ", ".join(excerpt(tree.cluster) for tree in self.trees if tree.cluster) or f"{len(self.trees)} unnamed"


def clusters_in(log: Workload) -> list[str]:
    return [name for name in log.texts("cluster")[0] if name]
