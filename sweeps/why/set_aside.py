"""A job that the log has, but that a replay of the site leaves out."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from policies.slurm.folder import SQUEUE
from sim_engine import InputError, Machine, Workload, read_workload
from sim_engine.base.errors import excerpt
from sim_engine.base.units import MINUTE
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.logs.reading import held_jobs
from sim_engine.machine.limits import MINUTES, RunningLimits
from sim_engine.machine.resources import MAX_MACHINE_SIZE
from sim_engine.native import Floats
from sim_engine.workloads.arrays import user_column
from sim_engine.workloads.columns import NEVER_STARTED
from sim_engine.workloads.on_machine.admission import reasons_never_to_start
from sim_engine.workloads.on_machine.amounts import demand_for
from sweeps.sites.replay import SingleReplay
from sweeps.sites.site import GENERATED, Site
from sweeps.why.excerpt import recorded_schedule
from sweeps.why.reasons import read_reasons

REFUSALS = {  # each can follow "because"
    "larger_than_machine": "it is larger than the machine",
    "no_such_nodes": "its partition lacks the nodes that it asks for",
    "no_partition": "no partition accepts its size and its time limit",
    "larger_than_pool": "it asks for more of a licence or another shared pool than there is",
    "larger_than_limit": "it asks for more than a limit of its QOS, account or partition allows",
    "between_windows": "its time limit is longer than any gap between the reservations or maintenance periods",
}


def live_reasons(site: Site) -> dict[str, str]:
    """What `squeue` said of the waiting jobs when the site was dumped."""
    return read_reasons(path) if site.records and (path := site.records.files.file(SQUEUE)) else {}


def every_job(site: Site) -> Workload:
    """The log again, with the jobs that never started or fit no machine, and with a row for each attempt."""
    log = read_workload(site.log, MAX_MACHINE_SIZE, whole_queue=True, **site.reading)
    return site.slurm.checked(log) if site.slurm else log


def has_set_aside(replay: SingleReplay) -> bool:
    return bool(replay.placed.whole.set_aside) and not (replay.site.log == GENERATED and replay.workload.synthetic)


def held_ids(replay: SingleReplay) -> set[str]:
    """The pending jobs and arrays that have never been eligible, and that the log therefore leaves out."""
    log, site = replay.placed.whole, replay.site
    names = held_jobs(site.log, **site.reading) if log.from_slurm and log.set_aside.get(NEVER_STARTED) else []
    return {own for name in names for own in (name, name.partition("_")[0])}


class Refusal(NamedTuple):
    """Why a job could never start: a key of `REFUSALS`, and the limit that it exceeds, if that is the reason."""

    reason: str
    limit: Cause | None = None


def refusal_of(job: Workload, placed: Workload) -> Refusal | None:
    """For a workload of one job, on the machine of `placed`."""
    if job.size[0] > placed.machine_size:
        return Refusal("larger_than_machine")
    job = replace(job, machine=placed.machine or Machine(), machine_size=placed.machine_size)
    reason = next((reason for reason, bad in reasons_never_to_start(job.requests) if bad.any()), None)
    return None if reason is None else Refusal(reason, _exceeded(job) if reason == "larger_than_limit" else None)


def _exceeded(job: Workload) -> Cause | None:
    machine = job.requests.machine
    qos, account, user = (job.texts(column)[0][0] for column in ("qos", "account", user_column(job)))
    partition, of_partition = ([*machine.partitions.items(), ("", None)])[job.requests.partition[0]]
    limit = partial(Cause, Kind.LIMIT)
    owners: list[tuple[RunningLimits | None, Cause]] = [
        *(
            (machine.qos.get(name), limit(name, section="qos"))
            for name in (of_partition and of_partition.qos, qos)
            if name
        ),
        (of_partition, limit(partition, section="partitions")),
        (
            machine.accounts[account].user_limits.get(user) if account in machine.accounts else None,
            limit(section="user_limits", account=account, user=user),
        ),
        *((machine.accounts.get(name), limit(section="accounts", account=name)) for name in machine.lineage(account)),
        (machine, limit(section="machine")),
    ]
    for section, owner in owners:
        for (scope, resource), most in section.limits().items() if section else ():
            minutes = job.limit[0] / MINUTE if resource.startswith(MINUTES) else 1
            if demand_for(job, resource.removeprefix(MINUTES))[0] * minutes > most:
                return replace(owner, scope=scope, resource=resource, most=most)
    return None


def with_whole_queue(everything: Workload, placed: Workload) -> Workload:
    """A plain log on its machine, with the jobs that were cancelled in the queue, or had not ended, as background."""
    keys = {"size": placed.machine_size, "dependencies": "depends_on" in everything.column_names}
    return everything.on((placed.machine or Machine()).model_copy(update=keys)).under(placed.overruns)


def preempted_runs(site: Site, log: Workload, row: int) -> Floats:
    """The start and the end of each attempt before a job's last one, which a site's log has merged into that."""
    if not log.amounts("recorded_lost")[row]:
        return np.zeros((0, 2))
    everything = every_job(site)
    rows = np.flatnonzero(pc.equal(everything.jobs["job_id"], log.jobs["job_id"][row]))
    attempts = everything.part(everything.jobs.take(rows))
    start, (last_start, last_end) = recorded_schedule(attempts).start, (own[row] for own in recorded_schedule(log))
    is_earlier = (attempts.submit >= log.submit[row]) & (start < min(last_start, last_end))
    return np.column_stack([start, start + attempts.runtime])[is_earlier]


def not_found(log: Workload, typed: str) -> InputError:
    ids = (excerpt(str(log.jobs["job_id"][row].as_py())) for row in (0, -1))
    counts = ", ".join(f"{count:,} as {reason}" for reason, count in log.set_aside.items())
    aside = f" It may be among the rows that are set aside without their ids ({counts})." if counts else ""
    return InputError(
        f"{log.name} has no job {excerpt(typed)}. Its first and last jobs are {' and '.join(ids)}.{aside} "
        "Check the id and the period of the log, or leave the id out to ask about all jobs."
    )
