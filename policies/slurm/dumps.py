"""Accounts, their shares and their limits from the output of `sacctmgr` and `sshare`, as keys of a machine file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from policies.slurm.conf import ABSENT, KeyValues
from policies.slurm.limits import INHERITED, OF_ASSOCIATIONS, LimitReader
from policies.slurm.listings import name_in, read_rows
from policies.slurm.notes import ACCOUNTS, Note, Notes, Scope, Subject
from policies.slurm.qos import read_qos
from sim_engine.base.errors import InputError, excerpt
from sim_engine.machine.limits import ROOT
from sim_engine.workloads.workload import Workload

COMMANDS = (
    "sacctmgr -P show assoc format=Cluster,Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,MaxJobs,MaxWall",
    "sacctmgr -P show qos",
)

_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)
_PARENT_HEADINGS = ("parentname", "parname")

Keys = dict[str, Any]


class AssociationTree(NamedTuple):
    """One cluster's associations."""

    cluster: str  # in lower case; "" if the dump does not say
    accounts: dict[str, Keys]  # with only the keys that the dump states; a user's shares may be None
    notes: tuple[Note, ...]

    @property
    def pairs(self) -> set[tuple[str, str]]:
        """Each association as its account, in lower case, and its user."""
        return {(name.lower(), user) for name, account in self.accounts.items() for user in account["users"]}


def dump_rows(path: Path) -> list[KeyValues]:
    if (rows := read_rows(path)) is None:
        raise InputError(
            f"{path} lists neither shares nor QOS under a header. Give the output of 'sshare -a -P', "
            f"'{COMMANDS[0]}' or '{COMMANDS[1]}'."
        )
    return rows


def read_dump(rows: list[KeyValues], with_limits: bool, notes: Notes) -> tuple[dict[str, Keys], list[AssociationTree]]:
    """The QOS by name, and one tree per cluster. What the QOS set and the model leaves out is added to `notes`."""
    of_qos, associations = (
        [KeyValues(row) for row in rows if ("account" in row) == wanted] for wanted in (False, True)
    )
    for name in (row["name"] for row in of_qos[-1:]):
        if _TOTAL.fullmatch(name.text) and not (name.text.isalpha() and name.text.islower()):  # as Slurm's names are
            raise InputError(f"{name.where}: {excerpt(name.text)} is a row of totals and not a QOS. Remove it.")
    _refuse_total_rows(associations)
    _unify_letter_case(associations)
    trees = [_tree(cluster, own, with_limits) for cluster, own in _by_cluster(associations)]
    return read_qos(of_qos, with_limits, notes), trees


def merged(trees: Sequence[AssociationTree], logged: Iterable[str] = ()) -> dict[str, Keys]:
    """The accounts of several dumps of one cluster. Where two state the same key, the later dump holds.

    An account takes the letter case that it has among the `logged` accounts, so that their jobs are charged to it.
    """
    spelling = _spellings((name for tree in trees for name in tree.accounts), logged)
    accounts: dict[str, Keys] = {}
    for name, stated in (item for tree in trees for item in tree.accounts.items()):
        own = accounts.setdefault(spelling[name.lower()], {"users": {}, "user_limits": {}})
        own |= {key: value for key, value in stated.items() if key not in ("users", "user_limits")}
        for user, shares in stated["users"].items():
            own["users"][user] = own["users"].get(user, 1) if shares is None else shares
        for user, limits in stated["user_limits"].items():
            own["user_limits"][user] = own["user_limits"].get(user, {}) | limits
        if "parent" in own:
            own["parent"] = spelling.get(own["parent"].lower(), own["parent"])
    _drop_inherited(accounts)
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
            account = name_in(row["account"])
            number, seen = (number + 1, set()) if account in seen else (number, seen)
            seen.add(account)
        clusters.setdefault((name, 0 if name else number), []).append(row)
    return [(name, own) for (name, _), own in clusters.items()]


def _tree(cluster: str, rows: list[KeyValues], with_limits: bool) -> AssociationTree:
    """Without a column of parents, the indentation of the accounts gives the tree, if there is any."""
    accounts: dict[str, Keys] = {}
    above: list[tuple[int, str]] = []
    reader = LimitReader(OF_ASSOCIATIONS, notes := Notes())
    for row in rows:
        cell, partition = row["account"], row.get("partition", ABSENT).text
        name, depth = name_in(cell), len(cell.text) - len(cell.text.lstrip())
        user = name_in(row["user"]) if row.get("user", ABSENT).text else ""
        share = row.get("share") or row.get("rawshares") or row.get("fairshare") or ABSENT
        shares = "parent" if share.text in ("parent", "2147483647") else share.whole() if share.text else None
        account = accounts.setdefault(name, {"users": {}, "user_limits": {}})
        subject = Subject(Scope(partition=partition, account=name, user=user), ACCOUNTS, name)
        limits = reader.limits(row, subject) if with_limits else {}
        if partition and user:
            notes.add("Partition", subject, "neither its limits nor its own fair share are applied")
            account["users"].setdefault(user, shares)
        elif user:
            account["users"][user] = shares
            account["user_limits"] |= {user: limits} if limits else {}
        else:
            parent = next((row[key] for key in _PARENT_HEADINGS if key in row), None)
            above = [*(item for item in above if item[0] < depth), (depth, name)]
            if parent and parent.text:
                account["parent"] = name_in(parent)
            elif len(above) > 1:
                account["parent"] = above[-2][1]
            account |= limits | ({} if shares is None else {"shares": shares})
    return AssociationTree(cluster, accounts, tuple(notes))


def _drop_inherited(accounts: dict[str, Keys]) -> None:
    """A listing repeats these limits all the way down. Keep each where it is set, so that changing it there works."""
    shown = dict(accounts)

    def own(keys: Keys, above: str) -> Keys:
        return {key: it for key, it in keys.items() if key not in INHERITED or it != shown.get(above, {}).get(key)}

    for name, account in shown.items():
        users = {user: own(limits, name) for user, limits in account["user_limits"].items()}
        accounts[name] = dict(account) if name == ROOT else own(account, account.get("parent", ROOT))
        accounts[name]["user_limits"] = {user: limits for user, limits in users.items() if limits}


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
