"""The tree of accounts and users that jobs are charged to."""

from typing import NamedTuple

import numpy as np

from sim_engine.machine.limits import ROOT, MachineAccount
from sim_engine.machine.machine import Machine
from sim_engine.native import Floats, Ints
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


def _is_closed(machine: Machine, account: str) -> bool:
    """An account that lists nobody stays open, since some dumps leave the users out."""
    return machine.only_listed_users and (account not in machine.accounts or bool(machine.accounts[account].users))


def associations_of(workload: Workload) -> Associations:
    """Those of the machine, and those that only the log shows, with one share each, unless the machine excludes them.

    An account with the shares `parent` is left out, and its children count as its parent's.
    """
    machine = workload.machine or Machine()
    accounts = {ROOT: MachineAccount(), **machine.accounts}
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
            accounts.setdefault(logged[-1][0], MachineAccount())
            shares.setdefault(logged[-1], 1)

    def ranked_line(account: str) -> list[str]:
        return [name for name in machine.lineage(account) if accounts[name].shares != "parent"] + [ROOT]

    ranked = sorted(
        (name for name in accounts if name == ranked_line(name)[0] != ROOT), key=lambda n: len(ranked_line(n))
    )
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
    )
