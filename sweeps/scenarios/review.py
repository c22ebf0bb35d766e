"""What a reader must know about a scenario: which keys change nothing, and which rules its result rests on."""

from collections.abc import Iterable, Iterator

import numpy as np

from policies import Policy
from sim_engine import Machine, Workload
from sim_engine.base.documents import Key
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.workloads.arrays import places_in, user_column
from sweeps.questions.words import duration_words, listed, share_words
from sweeps.scenarios.building import Built
from sweeps.scenarios.change import Change
from sweeps.scenarios.words import EVERY
from sweeps.sites.records import SLURM

_OWNERS = {"partitions": "the partition {}", "qos": "the QOS {}", "accounts": "an account", "users": "a user"}
_REFUSED_TODAY = ("no_such_nodes", "no_partition", "larger_than_pool", "larger_than_limit", "larger_than_machine")


def key_words(key: Key) -> str:
    """A key of a scenario as a sentence has it, without the names of users and accounts."""
    top, *rest = map(str, key)
    if top in _OWNERS:
        return f"{rest[-1]} of {'every partition' if rest[0] == EVERY else _OWNERS[top].format(rest[0])}"
    if top == "set" and rest[0].lower().startswith("machine.accounts."):
        return f"{rest[0].rpartition('.')[2] if '.users.' not in rest[0] else 'a share'} in an account"
    return rest[-1]


def idle_sentences(keys: Iterable[Key]) -> Iterator[str]:
    if names := [*dict.fromkeys(map(key_words, keys))]:
        more = [f"{len(names) - 5:,} more"] if len(names) > 6 else names[5:]
        yield f"Setting {listed([*names[:5], *more])} changes nothing: the value is today's, or other settings void it."


def machine_remarks(change: Change, today: Workload, built: Built, workload: Workload, policy: Policy) -> Iterator[str]:
    """`workload` has the jobs as the scenario replays them."""
    before, after = today.machine or Machine(), built.machine
    yield from _of_nodes(before, after, workload, policy)
    for name in change.merge:
        if own := after.partitions.get(name):
            time = f"jobs of up to {duration_words(own.max_time)}" if own.max_time else "jobs of any length"
            qos = f"the QOS {own.qos}" if own.qos else "no QOS of its own"
            yield f"The merged partition {name} takes {time}, and has the tier {own.tier} and {qos}."
    if change.preemptible:
        yield _of_preemptible(change, built)
    for move in change.move:
        share = np.count_nonzero(move.chosen(today)[today.counted]) / len(today.submit[today.counted])
        yield f"It is assumed that {share_words(share)} of the jobs move, and run for as long as they do today."
    yield from _without_jobs(change, before, after, workload)
    yield from _without_effect(before, after, today, policy)
    if workload is not today and (count := sum(today.set_aside.get(reason, 0) for reason in _REFUSED_TODAY)):
        yield f"The {count:,} jobs that today's machine cannot run stay out of this scenario too."


def _of_nodes(before: Machine, after: Machine, workload: Workload, policy: Policy) -> Iterator[str]:
    if gone := [host for host in before.hosts if host not in after.hosts]:
        hosts = fold_hosts(gone)
        yield f"It removes {hosts if len(hosts) < 100 else f'{len(gone):,} nodes'}."
    for key, noun in (("partitions", "partition"), ("reservations", "reservation")):
        if gone and (lost := [name for name in getattr(before, key) if name not in getattr(after, key)]):
            yield f"The {noun} {listed(lost)} would be gone, so its jobs go elsewhere."
    has_gpus = workload.amounts("gpus") > 0
    for name in (name for name, kind in after.nodes.items() if kind.gpus and name not in before.nodes):
        usable = has_gpus & (places_in(workload, "gpu_type", _spellings(workload, after.nodes[name].gpu_types)) >= 0)
        if (share := 1 - usable.sum() / max(has_gpus.sum(), 1)) > 0.005 and has_gpus.any():
            yield (
                f"{share_words(share).capitalize()} of the GPU jobs ask for another type by name, and cannot use "
                f"the new nodes {name}. The key 'move' lets them ask for that type, or for any."
            )
    speeds = [len({kind.speed for kind in own.nodes.values()}) > 1 for own in (before, after)]
    if policy.settings["backfill"] == SLURM and speeds[0] != speeds[1] and (after.hosts or before.hosts):
        yield (
            "On nodes of several speeds the model plans more tightly than Slurm does, so a part of the difference to "
            "today comes from that and not from the nodes."
        )


def _spellings(workload: Workload, kinds: Iterable[str]) -> list[str]:
    known = {"", *map(str.lower, kinds)}
    return [text for text in workload.texts("gpu_type")[0] if text.lower() in known]


def _of_preemptible(change: Change, built: Built) -> str:
    assert change.preemptible
    rule, jobs, saves_every = change.preemptible, built.jobs, built.machine.preemption.saves_every
    share = float((places_in(jobs, "qos", [rule.name]) >= 0)[jobs.counted].mean())
    again = "starts from the beginning" if saves_every is None else "goes on from its last checkpoint"
    fate = {"requeue": f"queues again and {again}", "cancel": "ends, and loses its work", "suspend": "pauses"}[
        rule.mode
    ]
    return f"It is assumed that {share_words(share)} of the jobs use the QOS {rule.name}. A preempted job {fate}."


def _without_jobs(change: Change, before: Machine, after: Machine, workload: Workload) -> Iterator[str]:
    partitions = {
        name.lower() for it in ("partition", "partitions") for text in workload.texts(it)[0] for name in text.split(",")
    }
    if "" not in map(str.lower, workload.texts("partition")[0]):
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


def _without_effect(before: Machine, after: Machine, today: Workload, policy: Policy) -> Iterator[str]:
    """Priorities and shares count only through their weights, and preemption only where it is switched on."""

    def differs(key: str, *fields: str) -> bool:
        old, new = getattr(before, key), getattr(after, key)
        pairs = ((own, old.get(name) or type(own)()) for name, own in new.items() if key != "partitions" or name in old)
        return any(getattr(one, it) != getattr(other, it) for one, other in pairs for it in fields)

    settings = policy.settings
    for key, fields, setting, what in (
        ("accounts", ("shares", "users"), "order.fairshare", "shares"),
        ("partitions", ("billing",), "order.fairshare", "billing weights"),
        ("qos", ("priority",), "order.qos", "priority of a QOS"),
        ("partitions", ("priority",), "order.partition", "priority of a partition"),
    ):
        if differs(key, *fields) and not settings.get(setting):
            yield f"The change to the {what} does not reorder the queue, since the scheduler gives that no weight."
    if differs("partitions", "tier") and settings["order"] != "multifactor":
        yield "The change to a partition's tier has no effect, since this policy does not rank by tier."
    if not after.preemption.by and (
        differs("qos", "preempts", "preempt_mode", "grace") or differs("partitions", "preempt_mode", "grace")
    ):
        yield "The settings for preemption have no effect, since PreemptType and PreemptMode do not switch it on."
    if differs("partitions", "memory_per_core", "memory_per_node", "memory_per_gpu"):
        count = np.count_nonzero(today.amounts("memory") == 0)
        yield f"Jobs keep the memory that they have today, so the default of memory applies to only {count:,} jobs."
