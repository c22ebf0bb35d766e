"""The waiting jobs whose start cannot be forecast, and why."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine import Workload
from sim_engine.workloads.on_machine.admission import reasons_never_to_start

HELD, NEVER_SATISFIED, BEHIND, DEPENDENCY, BEGIN_TIME = (
    "held",
    "dependency_never_satisfied",
    "behind_another",
    "dependency_unknown",
    "begin_time_unknown",
)
ABOVE_LIMIT, NO_NODES, CLOSED, UNREAD, BEYOND = (
    "above_limit",
    "no_such_nodes",
    "closed",
    "not_recorded",
    "beyond_horizon",
)
PHRASES = {  # after "it", and after a number of jobs
    HELD: ("is held", "are held"),
    NEVER_SATISFIED: ("has a dependency that can never be met", "have dependencies that can never be met"),
    BEHIND: ("depends on a job that cannot be forecast", "depend on jobs that cannot be forecast"),
    DEPENDENCY: ("has a dependency that the files do not show", "have dependencies that the files do not show"),
    BEGIN_TIME: ("has a begin time that the files do not show", "have begin times that the files do not show"),
    ABOVE_LIMIT: ("asks for more than a limit allows", "ask for more than a limit allows"),
    NO_NODES: ("asks for nodes that its partition does not have", "ask for nodes that their partitions do not have"),
    CLOSED: ("is barred from its partition, account or QOS", "are barred from their partitions, accounts or QOS"),
    UNREAD: ("is not described by the files", "are not described by the files"),
    BEYOND: ("starts later than the forecast looks", "start later than the forecast looks"),
}

_OF_SLURM = {  # the reasons for which a job waits until somebody does something
    r"JobHeld|.*requeued.held|.*held state|JobHoldMaxRequeue|ReservationDeleted": HELD,
    r"DependencyNeverSatisfied": NEVER_SATISFIED,
    r"Partition(Time|Node)Limit|(QOS|Assoc)(Max\w+Per(Job|Node)|Min[A-Z])": ABOVE_LIMIT,
    r"(QOS|Assoc)Grp(?!\w*RunMin)\w*(Minutes|Wall)": ABOVE_LIMIT,  # a budget is spent
    r"BadConstraints|PartitionConfig": NO_NODES,
    r"Partition(Down|Inactive)|Invalid(Account|QOS)|(Account|QOS)NotAllowed": CLOSED,
}
_OF_THE_MACHINE = {"no_such_nodes": NO_NODES, "larger_than_machine": NO_NODES}


class Unforecast(NamedTuple):
    job_id: str
    reason: str  # a key of `PHRASES`
    not_before: float | None = None  # a time of the log


def lasting_reason(reason: str, partitions: str) -> str | None:
    """What squeue's reason says, if it does not pass by itself. Another partition may take what one refuses."""
    if "," in partitions and reason.startswith("Partition"):
        return None
    return next((own for pattern, own in _OF_SLURM.items() if re.match(pattern, reason)), None)


def refusals(offered: Workload, placed: Workload, ids: list[str]) -> dict[str, str]:
    """Why the machine has set aside each of these jobs, by the names in `Workload.set_aside`."""
    found, names = dict.fromkeys(ids, "larger_than_machine"), offered.jobs["job_id"].cast(pa.string())
    is_asked = np.asarray(pc.is_in(names, pa.array(ids, pa.string()))) & (offered.size <= placed.machine_size)
    if placed.machine and is_asked.any():
        jobs = replace(placed, jobs=offered.jobs.filter(is_asked))
        for reason, applies in reversed(list(reasons_never_to_start(jobs.requests))):
            found |= dict.fromkeys(
                names.filter(is_asked).filter(np.broadcast_to(applies, len(jobs))).to_pylist(), reason
            )
    return found


def of_refusal(reason: str) -> str:
    return _OF_THE_MACHINE.get(reason, ABOVE_LIMIT)
