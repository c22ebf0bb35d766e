"""The tree of accounts and users, and each user's fair-share factor by Slurm's classic formula or by Fair Tree."""

import math
from typing import NamedTuple

import numpy as np

from sim_engine.core.batches import sort
from sim_engine.core.state import Batch
from sim_engine.core.usage import Usage
from sim_engine.machine.limits import ROOT, MachineAccount
from sim_engine.machine.machine import Machine
from sim_engine.native import Block, Floats, Ints, compiled, floats, inlined, ints
from sim_engine.workloads.arrays import user_column
from sim_engine.workloads.workload import Workload

AS_PARENT = -1.0  # the shares of a user whose standing is that of the account


class Associations(NamedTuple):
    """Node 0 is the root. Users come first after it, then accounts, each after its parent."""

    names: list[tuple[str, str | None]]  # account, and user or None
    users: int
    parent: Ints
    shares: Floats
    payer: Ints  # per job: its user's node, or the root if it has no association
    earlier_usage: Floats  # per node: what it had used before the log


def _is_closed(machine: Machine, account: str) -> bool:
    """An account that lists nobody stays open, since some dumps leave the users out."""
    return machine.only_listed_users and (account not in machine.accounts or bool(machine.accounts[account].users))


def associations_of(workload: Workload) -> Associations:
    """Those of the machine, and those that only the log shows, with one share each, unless the machine excludes them.

    An account with the shares `parent` is left out, and its children count as its parent's.
    """
    machine = workload.machine or Machine()
    unlisted = MachineAccount()
    accounts = {ROOT: unlisted, **machine.accounts}
    shares = {(name, user): own for name, account in accounts.items() for user, own in account.users.items()}
    home = {user: name for name, user in reversed(shares)}
    account_names, account_codes = workload.texts("account")
    user_names, user_codes = workload.texts(user_column(workload) if machine.accounts else "user")
    pairs, job_pairs = np.unique(account_codes * len(user_names) + user_codes, return_inverse=True)
    logged = []
    for account_code, user_code in zip(*np.divmod(pairs, len(user_names)), strict=True):
        user = user_names[user_code]
        logged.append((account_names[account_code] or home.get(user, ROOT), user))
        if logged[-1] in shares or not _is_closed(machine, logged[-1][0]):
            accounts.setdefault(logged[-1][0], unlisted)
            shares.setdefault(logged[-1], 1)

    def ranked_line(account: str) -> list[str]:
        return [name for name in machine.lineage(account) if accounts[name].shares != "parent"] + [ROOT]

    ranked = [name for name in accounts if name == ranked_line(name)[0] != ROOT]
    ranked.sort(key=lambda name: len(ranked_line(name)))
    names: list[tuple[str, str | None]] = [(ROOT, None), *shares, *((name, None) for name in ranked)]
    node = {name: at for at, name in enumerate(names)}
    parent = [0, *(node[ranked_line(name)[user is None], None] for name, user in names[1:])]
    amounts = [1, *shares.values(), *(accounts[name].shares for name in ranked)]
    return Associations(
        names,
        len(shares),
        np.array(parent),
        np.array([AS_PARENT if amount == "parent" else amount for amount in amounts], np.float64),
        np.array([node.get(pair, 0) for pair in logged])[job_pairs],
        np.array([0 if user is None else accounts[name].usage.get(user, 0) for name, user in names], np.float64),
    )


class ShareTree(Block):
    """Nodes are numbered as in `Associations`, so that sorting by (key, number) puts users before accounts."""

    users: int
    parent: Ints
    share: Floats  # of the siblings' total, or AS_PARENT
    first_child: Ints  # per node, and one more: where its children lie in `children`
    children: Batch  # each node's, best first as of the last ranking

    used: Floats  # per node, with all below it
    factor: Floats  # per node; the result, for users, and 0 for the root

    # Scratch
    entitled: Floats
    effective: Floats
    visits: Batch
    frames: Ints  # where to go on, and where to stop, in each level above the current one


def new_share_tree(tree: Associations) -> ShareTree:
    nodes = len(tree.parent)
    totals = np.bincount(tree.parent[1:], np.maximum(tree.shares[1:], 0), nodes)[tree.parent]
    children = 1 + np.argsort(tree.parent[1:], kind="stable")
    return ShareTree.zeros(
        nodes,
        users=tree.users,
        parent=tree.parent,
        share=np.where(tree.shares == AS_PARENT, AS_PARENT, tree.shares / np.maximum(totals, 1)),
        first_child=np.searchsorted(tree.parent[children], np.arange(nodes + 1)),
        children=Batch(job=children, key=floats(nodes)),
        visits=Batch.zeros(nodes),
        frames=ints(2 * nodes),
    )


@inlined
def _sum_up(tree: ShareTree, usage: Usage) -> None:
    used, nodes = tree.used, len(tree.used)
    for node in range(nodes):
        used[node] = usage.amount[node]
    used[0] = 0.0  # jobs without an association are charged to nobody
    for node in range(1, tree.users + 1):
        used[tree.parent[node]] += used[node]
    for node in range(nodes - 1, tree.users, -1):
        used[tree.parent[node]] += used[node]


@inlined
def _descend(tree: ShareTree, node: int) -> None:
    parent, share = tree.parent[node], tree.share[node]
    used = tree.used[node] / tree.used[0] if tree.used[0] > 0 else 0.0
    if share == AS_PARENT:
        tree.entitled[node], tree.effective[node] = tree.entitled[parent], tree.effective[parent]
    else:
        tree.entitled[node] = tree.entitled[parent] * share
        tree.effective[node] = used + (tree.effective[parent] - used) * share if parent else used


@compiled
def classic(tree: ShareTree, usage: Usage, dampening: float) -> None:
    """2^(-effective usage / normalised shares / dampening)."""
    _sum_up(tree, usage)
    tree.entitled[0], tree.effective[0] = 1.0, 1.0 * (tree.used[0] > 0)
    for node in range(tree.users + 1, len(tree.used)):
        _descend(tree, node)
    for node in range(1, tree.users + 1):
        _descend(tree, node)
        entitled = tree.entitled[node]
        tree.factor[node] = 2.0 ** (-tree.effective[node] / entitled / dampening) if entitled > 0 else 0.0


@inlined
def _level_fair_share(tree: ShareTree, node: int) -> float:
    share = tree.share[node]
    if share == 0:
        return 0.0
    if share == AS_PARENT or tree.used[node] == 0:
        return math.inf
    return share / (tree.used[node] / tree.used[tree.parent[node]])


@inlined
def _visit_children(tree: ShareTree, node: int) -> None:
    """Sort a node's children, which are nearly sorted from last time, and add them to the visits."""
    children, visits = tree.children, tree.visits
    children.first, children.stop = tree.first_child[node], tree.first_child[node + 1]
    for at in range(children.first, children.stop):
        children.key[at] = -_level_fair_share(tree, children.job[at])
    sort(children)
    for at in range(children.first, children.stop):
        visits.job[visits.stop], visits.key[visits.stop] = children.job[at], children.key[at]
        visits.stop += 1


@compiled
def fair_tree(tree: ShareTree, usage: Usage) -> None:
    """Rank users depth first, with siblings in order of shares over usage. The factor is rank over users.

    Tied users share a rank, tied accounts pool their children, and a user tied with an account ranks with its best.
    """
    _sum_up(tree, usage)
    visits = tree.visits
    visits.stop = 0
    _visit_children(tree, 0)
    at, stop, depth = 0, visits.stop, 0
    rank = unranked = tree.users
    tied = False
    while at < stop or depth > 0:
        if at == stop:
            depth -= 1
            at, stop, tied = tree.frames[2 * depth], tree.frames[2 * depth + 1], False
        elif visits.job[at] <= tree.users:
            rank = rank if tied else unranked
            tree.factor[visits.job[at]] = rank / tree.users
            unranked -= 1
            at += 1
            tied = at < stop and visits.key[at] == visits.key[at - 1]
        else:
            visits.first, level, pooled = visits.stop, visits.key[at], 0
            while at < stop and visits.key[at] == level:
                _visit_children(tree, visits.job[at])
                at, pooled = at + 1, pooled + 1
            if pooled > 1:
                sort(visits)
            tree.frames[2 * depth], tree.frames[2 * depth + 1] = at, stop
            at, stop, depth = visits.first, visits.stop, depth + 1
