"""Slurm's recorded reasons for a wait, and whether the model has the rule that each one names."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from sim_engine import Machine, Workload
from sim_engine.machine.limits import RunningLimits
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import holds_in
from sweeps.checking.match import Members

DRAIN, LIMIT = "drain or reservation", "limit"

_OF_A_LIMIT = re.compile(r"(QOS|Assoc|Max)\w*")
_KEYS = (  # a word of a reason, the key of the limit without its scope, and the resources that the key may then name
    ("RunMinutes", "max_run_minutes", ("",)),
    ("Minutes|Wall|PerJob|PerNode|Min[A-Z]", "", ()),  # budgets and limits on one job, which the model never has
    ("Submit", "max_submitted", ()),
    ("Job", "max_running", ()),
    ("Cpu|CPU", "max_in_use", ()),
    ("GRES", "max_resources", ("gpus", "gres_")),
    ("Mem", "max_resources", ("memory",)),
    ("Node", "max_resources", ("nodes",)),
    ("Billing", "max_resources", ("billing",)),
    ("License", "max_resources", ("license_",)),
    ("", "max_resources", ("",)),
)


def recorded_rules(workload: Workload) -> Iterator[tuple[str, str, Members, Members]]:
    """Each reason that names a rule, the kind of that rule, its jobs, and those for which the model has it."""
    names, codes = workload.texts("recorded_reason")
    machine, is_held = workload.machine or Machine(), holds_in(workload) > 0
    for code, reason in enumerate(names):
        if _OF_A_LIMIT.fullmatch(reason):
            kind, known = LIMIT, _has_limit(workload, machine, reason)
        elif reason == "BeginTime":  # Slurm also gives this reason to a job that it has just requeued
            kind, known = "hold", is_held | (workload.amounts("recorded_lost") > 0)
        elif reason.startswith(("JobHeld", "JobHold")):
            kind, known = "hold", is_held
        elif reason == "Dependency":
            lists, own = workload.texts("depends_on")
            kind, known = "dependency", is_held | (np.array(lists) != "")[own] & machine.dependencies
        elif reason == "JobArrayTaskLimit":
            kind, known = "throttle", is_held | (numbers(workload, "array_throttle") > 0)
        elif reason == "Licenses":
            demands = [workload.amounts(name) > 0 for name in machine.pools if name.startswith("license_")]
            kind, known = "licence", np.any([np.zeros(len(workload), bool), *demands], axis=0)
        elif reason.startswith(("ReqNodeNotAvail", "Reservation", "NodeDown")):
            kind, known = DRAIN, np.full(len(workload), bool(machine.periods))
        elif reason in ("PartitionDown", "PartitionInactive"):
            kind, known = "closed partition", np.zeros(len(workload), bool)
        else:
            continue
        yield reason, kind, codes == code, known


def _has_limit(workload: Workload, machine: Machine, reason: str) -> Members:
    """A limit of the machine or of a partition counts too, since a user may describe Slurm's in that way."""
    key, resources = next((key, resources) for word, key, resources in _KEYS if re.search(word, reason))
    scopes = [("user_" if "PerUser" in reason else "") + ("account_" if "PerAccount" in reason else "")]

    def is_in(sections: Iterable[RunningLimits]) -> bool:
        values = (vars(section).get(scope + key) for section in sections for scope in scopes)
        return any(any(name.startswith(resources) for name in own) if resources else own for own in values if own)

    general: list[RunningLimits] = [machine, *machine.partitions.values()]
    if reason.startswith("Assoc"):
        scopes.append("user_")
        users = [own for account in machine.accounts.values() for own in account.user_limits.values()]
        return np.full(len(workload), is_in([*general, *machine.accounts.values(), *users]))
    known = np.full(len(workload), is_in(general))
    of_partitions = {name: own.qos for name, own in machine.partitions.items()}
    for column in ("qos", "partition"):
        names, codes = workload.texts(column)
        lists = [[own if column == "qos" else of_partitions.get(own) for own in name.split(",")] for name in names]
        known |= np.array([is_in(machine.qos[name] for name in own if name in machine.qos) for own in lists])[codes]
    return known
