"""Which of the clusters in a dump of associations is the site's. One database often serves several."""

from typing import NamedTuple, NoReturn, Self

import numpy as np

from policies.slurm.dumps import COMMANDS, AssociationTree
from sim_engine.base.errors import InputError, excerpt
from sim_engine.machine.limits import ROOT
from sim_engine.workloads.workload import Workload


class Candidates(NamedTuple):
    """The trees of one dump that may be the site's."""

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
