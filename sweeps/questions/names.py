"""What an answer calls a site's resources, nodes, accounts and users."""

import re
from collections.abc import Iterable
from functools import cached_property

from sim_engine import Machine, Workload
from sim_engine.base.units import format_bytes
from sim_engine.machine.hostlist import expand_hosts, fold_hosts
from sim_engine.machine.limits import MINUTES, ROOT, SUBMITTED
from sim_engine.machine.resources import GRES, IN_BYTES, LICENSE, TYPED_GPUS
from sim_engine.workloads.arrays import user_column
from sweeps.questions.breakdown import account_column, ranked
from sweeps.report.table import printable

_NOUNS = {
    "gpus": "GPUs",
    "jobs": "running jobs",
    SUBMITTED: "submitted jobs",
    "nodes": "nodes",
    "billing": "billing units",
    "ssd": "local storage",
    "burst_buffer": "burst buffer",
    "pooled_memory": "pooled memory",
    "power": "watts",
}


def counted(count: float, noun: str) -> str:
    """A number with a noun that is given in the plural."""
    return f"{round(count, 2):,.15g} {noun.removesuffix('s') if count == 1 else noun}"


class Names:
    """Unless `shown`, accounts and users are numbered by their numbers of jobs in `workload`, as in `breakdown`."""

    def __init__(self, workload: Workload, shown: bool) -> None:
        self.workload, self.shown, self.machine = workload, shown, workload.machine or Machine()
        self.account_column, self.user_column = account_column(workload), user_column(workload)

    def _numbered(self, column: str) -> dict[str, str]:
        jobs = self.workload.foreground
        values = jobs.texts(column)[0]
        return {values[code]: name for name, code in ranked(jobs, column, hidden=True)}

    @cached_property
    def _accounts(self) -> dict[str, str]:
        numbered = self._numbered(self.account_column)
        for name in self.machine.accounts:
            numbered.setdefault(name, f"#{len(numbered) + 1}")
        return numbered

    @cached_property
    def _users(self) -> dict[str, str]:
        return self._numbered(self.user_column)

    @cached_property
    def closures(self) -> set[str]:
        """The names of the reservations that stand behind periods of maintenance, without the numbers of repeats."""
        return {re.sub(r"#\d+$", "", period.name) for period in self.machine.maintenance if period.name}

    def account(self, name: str) -> str:
        if self.shown or (name == ROOT and name not in self._accounts):
            return printable(name)
        return self._accounts.setdefault(name, f"#{len(self._accounts) + 1}")

    def user(self, name: str) -> str:
        return printable(name) if self.shown else self._users.setdefault(name, f"#{len(self._users) + 1}")

    def reservation(self, name: str) -> str:
        """Slurm names a reservation that was given no name after its first user or account, as `ann_12`."""
        owner, _, number = name.rpartition("_")
        if not self.shown and number.isdecimal():
            if owner in self._users:
                return f"{number} of user {self.user(owner)}"
            if owner in self._accounts:
                return f"{number} of account {self.account(owner)}"
        return printable(name)

    def resource(self, resource: str) -> str:
        """In the plural, as "a100 GPUs"."""
        if resource.startswith(MINUTES):
            return f"running minutes of {self.resource(resource.removeprefix(MINUTES))}"
        if resource in ("cores", "size"):
            return "cores" if self.machine.nodes else "processors"
        for prefix, pattern in ((TYPED_GPUS, "{} GPUs"), (LICENSE, "{} licences"), (GRES, "units of {}")):
            if resource.startswith(prefix):
                return pattern.format(printable(resource.removeprefix(prefix)))
        return _NOUNS.get(resource, printable(resource))

    def amount(self, resource: str, amount: float) -> str:
        """Such as "64 cores" or "120G of memory"."""
        if resource in IN_BYTES:
            return f"{format_bytes(amount)} of {self.resource(resource)}"
        noun = self.resource(resource)
        return counted(amount, noun) if noun.endswith("s") and " of " not in noun else f"{amount:,.0f} {noun}"

    def number(self, resource: str, amount: float) -> str:
        """An amount of a resource that the sentence has named already."""
        if amount <= 0:
            return "none"
        return format_bytes(amount) if resource in IN_BYTES else f"{round(amount, 2 if amount < 100 else 0):,.15g}"

    def with_gpu_type(self, resource: str, node_types: Iterable[str]) -> str:
        """`gpus` becomes `gpus:a100` if these nodes have no other type."""
        nodes = [self.machine.nodes[name] for name in node_types if name in self.machine.nodes]
        kinds = {kind.lower() for node in nodes if node.gpus for kind in node.gpu_types or [""]}
        return TYPED_GPUS + min(kinds) if resource == "gpus" and len(kinds) == 1 and "" not in kinds else resource

    def place(self, node_types: Iterable[str]) -> str:
        """The smallest partition that has these nodes, or else the nodes. It is empty for the whole machine."""
        wanted, nodes = set(node_types) - {""}, self.machine.nodes
        if not wanted or wanted == nodes.keys():
            return ""
        members = {name: set(own.nodes or nodes) for name, own in self.machine.partitions.items()}
        sizes = {name: sum(nodes[kind].count for kind in own) for name, own in members.items() if wanted <= own}
        if sizes and members[name := min(sizes, key=sizes.__getitem__)] != nodes.keys():
            return f"in partition {printable(name)}"
        return f"on nodes {self.hosts(wanted)}"

    def hosts(self, node_types: Iterable[str]) -> str:
        wanted = set(node_types)
        nodes = {name: own for name, own in self.machine.nodes.items() if name in wanted}
        return printable(fold_hosts(host for name, own in nodes.items() for host in expand_hosts(own.hosts) or [name]))
