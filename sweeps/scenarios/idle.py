"""The parts of a scenario that can have no effect. A reader must not take them for changes that were tried in vain."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from policies import Policy
from sim_engine import Machine, Workload
from sim_engine.base.documents import Key
from sim_engine.machine.limits import JOB_LIMITS
from sim_engine.workloads.arrays import alike, user_column
from sim_engine.workloads.columns import ALWAYS, set_columns
from sim_engine.workloads.on_machine.job_limits import job_bounds
from sim_engine.workloads.on_machine.limit_levels import covers_of
from sweeps.questions.words import listed
from sweeps.scenarios.building import Built
from sweeps.scenarios.change import Change
from sweeps.scenarios.words import EVERY

MOST_CHECKED = 20  # keys of one scenario, where the check of each has to go through the machine

_OWNERS = {"partitions": "the partition {}", "qos": "the QOS {}", "accounts": "an account", "users": "a user"}
_NO_VICTIMS = {"qos": "no QOS lists another under Preempt", "partition": "all partitions are of one tier"}
_COVERED_BY = ("partition", "qos", "account", "user_name")
_WEIGHED = (  # the keys of the machine that count only through a weight of the policy
    ("accounts", ("shares", "users"), "order.fairshare", "shares"),
    ("partitions", ("billing",), "order.fairshare", "billing weights"),
    ("qos", ("priority",), "order.qos", "priority of a QOS"),
    ("partitions", ("priority",), "order.partition", "priority of a partition"),
)


def key_words(key: Key) -> str:
    """A key of a scenario as a sentence has it, without the names of users and accounts."""
    top, *rest = map(str, key)
    if top in _OWNERS:
        return f"{rest[-1]} of {'every partition' if rest[0] == EVERY else _OWNERS[top].format(rest[0])}"
    if top == "set" and rest[0].lower().startswith("machine.accounts."):
        return "a key of an account"
    return rest[-1]


def idle_sentences(keys: Iterable[Key]) -> Iterator[str]:
    if names := [*dict.fromkeys(map(key_words, keys))]:
        more = [f"{len(names) - 5:,} more"] if len(names) > 6 else names[5:]
        yield f"Setting {listed([*names[:5], *more])} changes nothing: the value is today's, or other settings void it."


def without_effect(change: Change, today: Workload, built: Built, policy: Policy, affected: int) -> Iterator[str]:
    """`affected` is the number of jobs that the scenario would refuse as they are."""
    before, after, settings = today.machine or Machine(), built.machine, policy.settings

    def differs(key: str, *fields: str) -> bool:
        return any(getattr(old, it) != getattr(new, it) for old, new in _pairs(before, after, key) for it in fields)

    unused = [*_without_jobs(change, before, after, built.jobs)]
    yield from unused or _overridden(built)
    for key, fields, setting, what in _WEIGHED:
        if differs(key, *fields) and not settings.get(setting):
            yield f"The change to the {what} does not reorder the queue, since the scheduler gives that no weight."
    if differs("partitions", "tier") and settings["order"] != "multifactor":
        yield "The change to a partition's tier has no effect, since this policy does not rank by tier."
    is_preemption_set = differs("qos", "preempts", "preempt_mode") or differs("partitions", "preempt_mode")
    if not after.preemption.by and (is_preemption_set or differs("qos", "grace") or differs("partitions", "grace")):
        yield "The settings for preemption have no effect, since PreemptType and PreemptMode do not switch it on."
    if after.preemption.by != before.preemption.by and after.preemption.by and not _has_victims(after):
        yield f"No job can preempt another, since {_NO_VICTIMS[after.preemption.by]}."
    if not after.nodes and "nodes" not in today.column_names and differs("partitions", "max_nodes"):
        yield "The log does not say how many nodes a job had, so each processor counts as a node."
    if differs("partitions", "memory_per_core", "memory_per_node", "memory_per_gpu"):
        count = np.count_nonzero(today.amounts("memory") == 0)
        yield f"Jobs keep the memory that they have today, so the default of memory applies to only {count:,} jobs."
    steps = [] if change.merge else [*_steps_of_job_limits(before, after)]
    if any(new > old for old, new in steps):
        yield "Jobs ask for what they do today, so none grows or runs longer where a limit on single jobs is raised."
    if any(new < old for old, new in steps) and not affected:
        yield "Every job already keeps to the lower limit on single jobs, in at least one of its partitions."


def _has_victims(machine: Machine) -> bool:
    if machine.preemption.by == "qos":
        return any(own.preempts for own in machine.qos.values())
    return len({own.tier for own in machine.partitions.values()}) > 1


def _pairs(before: Machine, after: Machine, key: str) -> Iterator[tuple[Any, Any]]:
    """Each section of a kind that the scenario has changed, with today's."""
    old = getattr(before, key)
    for name, new in getattr(after, key).items():
        if old.get(name) is not new and (name in old or key != "partitions" or not old):
            yield old.get(name) or type(new)(), new


def _steps_of_job_limits(before: Machine, after: Machine) -> Iterator[tuple[float, float]]:
    pairs = [pair for key in ("partitions", "qos", "accounts") for pair in _pairs(before, after, key)]
    for old, new in _pairs(before, after, "accounts"):
        pairs += [(old.user_limits.get(user) or type(own)(), own) for user, own in new.user_limits.items()]
    for old, new in pairs:
        for key in ("max_time", "max_size", "max_nodes"):
            yield getattr(old, key, None) or math.inf, getattr(new, key, None) or math.inf
        for one, other in ((getattr(old, key, {}), getattr(new, key, {})) for key in JOB_LIMITS):
            yield from ((one.get(name, math.inf), other.get(name, math.inf)) for name in one | other)


def _overridden(built: Built) -> Iterator[str]:
    """The limits that leave every job under the limits that it had."""
    if not (limits := built.limits[:MOST_CHECKED]):
        return
    jobs = built.jobs
    columns = [name for name in _COVERED_BY if name in jobs.column_names]
    _, first = alike([jobs.user_number, *(jobs.texts(name)[1] for name in columns)])
    table = jobs.jobs.select([*ALWAYS, *columns]).take(first)
    table = set_columns(table, {"size": np.ones(len(first), np.int64), "limit": np.ones(len(first))})

    def in_force(machine: Machine) -> list[Any]:
        requests = replace(jobs, jobs=table, machine=machine, warmup_jobs=0, cooldown_jobs=0).requests
        requests = requests.routes.requests if requests.routes else requests
        covers = covers_of(requests.workload, np.maximum(requests.named_partition, requests.partition))
        held = [(it.name, it.job[it.holds].tolist(), it.most[it.counter[it.holds]].tolist()) for it in covers]
        bounds = {limit: most.tolist() for limit, most in job_bounds(requests).items() if np.isfinite(most).any()}
        return [sorted(own for own in held if own[1]), bounds]

    if keys := [key_words(key) for key, before, after in limits if in_force(before) == in_force(after)]:
        yield f"Setting {listed(keys)} has no effect, since another limit of that kind takes precedence for its jobs."


def _without_jobs(change: Change, before: Machine, after: Machine, workload: Workload) -> Iterator[str]:
    partitions = {
        name.lower() for it in ("partition", "partitions") for text in workload.texts(it)[0] for name in text.split(",")
    }
    if all(text.split(",")[0] in after.partitions for text in workload.texts("partition")[0]):  # others go anywhere
        named = {name.lower() for name in change.partitions}
        for name in after.partitions:
            if name.lower() not in partitions and (name.lower() in named or name not in before.partitions):
                yield f"No job uses the partition {name}. The key 'move' sends jobs to it."
    qos = {*map(str.lower, workload.texts("qos")[0]), *((own.qos or "").lower() for own in after.partitions.values())}
    for name in (name for name in change.qos if name.lower() not in qos):
        yield f"No job uses the QOS {name}. The key 'move' sends jobs to it."
    accounts = {own.lower() for name in workload.texts("account")[0] for own in (*after.lineage(name), "root")}
    users = set(map(str.lower, workload.texts(user_column(workload))[0]))
    for names, known, noun in ((change.accounts, accounts, "accounts"), (change.users, users, "users")):
        if count := sum(name.lower() not in known for name in names):
            yield f"{count:,} of the {noun} that it names submitted no job in this period."
