"""A scenario's key `preemptible`: a QOS that frees jobs of their limits, at the price that others may preempt them."""

from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import BadKeyError, Seconds, at_key, lower_case
from sim_engine.machine.limits import Qos, RunningLimits
from sim_engine.machine.node_types import Names
from sim_engine.machine.resources import MAX_AMOUNT, MAX_MACHINE_SIZE
from sim_engine.workloads.arrays import with_column
from sweeps.scenarios.moves import ChosenJobs, named, rewritten
from sweeps.values import Name

_USUAL = "normal"  # the QOS of the jobs that name none
_NEVER_REACHED = 10_000  # times the highest limit of today's


class Preemptible(ChosenJobs):
    """A QOS whose jobs may be preempted, and the jobs that would use it. Its limits go under the scenario's `qos`."""

    name: Annotated[Name, Field(pattern=r"^\w")] = "preemptible"
    """The name of the QOS. It is made if the site lacks it, with priority 0 and no limits."""
    lifts: Annotated[Literal["qos", "all"], lower_case] = "qos"
    """Its jobs are free of the limits of their own QOS. With `all`, they are also free of the usage limits of their
    partition's QOS, their account and their user."""
    also_in: Names = ()
    """Further partitions in which its jobs may run."""
    preempted_by: Names = ()
    """The QOS whose jobs may preempt its jobs. Absent: all others."""
    mode: Annotated[Literal["requeue", "cancel", "suspend"], lower_case] = "requeue"
    """What happens to a preempted job."""
    grace: Seconds = 0
    """How long a job runs on after it has been chosen for preemption."""
    exempt: Seconds | None = None
    """How long a job runs before it may be preempted."""
    saves_every: Seconds | None = None
    """The run time between the checkpoints from which a requeued job resumes. Absent: it starts from the beginning."""
    restart: Seconds | None = None
    """The extra run time that a job needs after each preemption."""


def with_preemptible(log: Workload, jobs: Workload, machine: Machine, rule: Preemptible) -> tuple[Workload, Machine]:
    """The jobs and the machine with that QOS. Its jobs are chosen among today's, `log`."""
    if machine.preemption.by == "partition":
        raise InputError(
            "the site preempts by partition, and Slurm cannot preempt by QOS as well. Move the jobs to a partition of "
            "a lower tier, or add 'slurm: {PreemptType: preempt/qos}'."
        )
    chosen = rule.chosen(log)
    jobs = rewritten(rewritten(jobs, "qos", True, lambda name: name or _USUAL), "qos", chosen, rule.name)
    qos = {name: Qos() for name in jobs.texts("qos")[0]} | machine.qos
    if not machine.preemption.by:  # lists that have no effect today must not come into force
        qos = {name: own.model_copy(update={"preempts": ()}) for name, own in qos.items()}
    others = [name for name in qos if name != rule.name]
    with at_key("preempted_by"):
        preemptors = [named(name, others, "other QOS") for name in rule.preempted_by] or others
        if set(preemptors).isdisjoint(jobs.texts("qos")[0]):
            raise InputError("no job would be left to preempt these jobs. Choose fewer jobs, or other QOS.")
    for name in preemptors:
        qos[name] = qos[name].model_copy(update={"preempts": tuple(dict.fromkeys([*qos[name].preempts, rule.name]))})
    keys = {"preempt_mode": rule.mode, "grace": rule.grace, "exempt": rule.exempt}
    qos[rule.name] = qos[rule.name].model_copy(update=keys | (_lifted(machine) if rule.lifts == "all" else {}))
    costs = rule.model_dump(include={"saves_every", "restart"}, exclude_none=True)
    preemption = machine.preemption.model_copy(update={"by": "qos", **costs})
    if rule.also_in:
        with at_key("also_in"):
            jobs = _also_in(
                jobs, chosen, [named(name, machine.partitions, "partition") for name in rule.also_in], machine
            )
    return jobs, machine.model_copy(update={"qos": qos, "preemption": preemption})


def _also_in(jobs: Workload, chosen: np.ndarray, more: list[str], machine: Machine) -> Workload:
    (names, name_codes), (lists, list_codes) = jobs.texts("partition"), jobs.texts("partitions")
    pairs, codes = np.unique(name_codes * len(lists) + list_codes, return_inverse=True)
    usual = [lists[pair % len(lists)] or names[pair // len(lists)] or ",".join(machine.partitions) for pair in pairs]
    longer = [",".join(dict.fromkeys([*text.split(","), *more])) for text in usual]
    return with_column(
        jobs, "partitions", pa.array([*lists, *longer]).take(np.where(chosen, len(lists) + codes, list_codes))
    )


def _lifted(machine: Machine) -> dict[str, Any]:
    """As in Slurm, a QOS lifts a limit by having one of the same kind that takes precedence, and is never reached."""
    if machine.limit_rule != "first":
        raise BadKeyError(("lifts",), "on this machine every limit applies, whatever the QOS. Drop this key.")
    users = [own for account in machine.accounts.values() for own in account.user_limits.values()]
    shared = [machine.qos[own.qos] for own in machine.partitions.values() if own.qos]
    keys: dict[str, Any] = {"before_partition": True}
    for section in (*shared, *machine.accounts.values(), *users):
        for key, limit in vars(section).items():
            if limit and key.removeprefix("account_") in RunningLimits.model_fields:
                high = keys.setdefault(key, {} if isinstance(limit, dict) else MAX_MACHINE_SIZE)
                for name, amount in limit.items() if isinstance(limit, dict) else ():
                    high[name] = max(high.get(name, 0), min(amount * _NEVER_REACHED, MAX_AMOUNT))
    return keys
