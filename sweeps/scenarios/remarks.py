"""What a reader must know about a scenario: what it was taken to mean, and what its result rests on."""

from collections.abc import Iterable, Iterator

import numpy as np

from sim_engine import Machine, Workload
from sim_engine.base.units import format_bytes
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.workloads.arrays import places_in
from sweeps.questions.words import duration_words, listed, share_words
from sweeps.scenarios.building import Built
from sweeps.scenarios.change import Change

_REFUSED_TODAY = ("no_such_nodes", "no_partition", "larger_than_pool", "larger_than_limit", "larger_than_machine")


def assumptions(change: Change, today: Workload, built: Built, workload: Workload) -> Iterator[str]:
    """`workload` has the jobs as the scenario replays them."""
    before, after = today.machine or Machine(), built.machine
    yield from _of_nodes(before, after, workload)
    for name in change.merge:
        if own := after.partitions.get(name):
            time = f"jobs of up to {duration_words(own.max_time)}" if own.max_time else "jobs of any length"
            qos = f"the QOS {own.qos}" if own.qos else "no QOS of its own"
            yield f"The merged partition {name} takes {time}, and has the tier {own.tier} and {qos}."
    if change.preemptible:
        yield _of_preemptible(change, built)
        costs = [(own.preemption.saves_every, own.preemption.restart) for own in (before, after)]
        if before.preemption.by and costs[0] != costs[1]:
            yield "Those costs of a preemption also hold for the jobs that can be preempted today."
    for move in change.move:
        share = np.count_nonzero(move.chosen(today)[today.counted]) / len(today.submit[today.counted])
        yield f"It is assumed that {share_words(share)} of the jobs move, and run for as long as they do today."
    if workload is not today and (count := sum(today.set_aside.get(reason, 0) for reason in _REFUSED_TODAY)):
        yield f"The {count:,} jobs that today's machine cannot run stay out of this scenario too."


def _of_nodes(before: Machine, after: Machine, workload: Workload) -> Iterator[str]:
    if gone := [host for host in before.hosts if host not in after.hosts]:
        hosts = fold_hosts(gone)
        yield f"It removes {hosts if len(hosts) < 100 else f'{len(gone):,} nodes'}."
    for key, noun in (("partitions", "partition"), ("reservations", "reservation")):
        if gone and (lost := [name for name in getattr(before, key) if name not in getattr(after, key)]):
            yield f"The {noun} {listed(lost)} would be gone, so its jobs go elsewhere."
    old_types = {name.lower() for kind in before.nodes.values() for name in kind.gpu_types}
    has_gpus = workload.amounts("gpus") > 0
    for name, kind in after.nodes.items():
        if (count := kind.count - (before.nodes[name].count if name in before.nodes else 0)) > 0 and before.nodes:
            yield f"It adds {count:,} node{'' if count == 1 else 's'} {_hardware(after, name)}."
        if (new := [own for own in kind.gpu_types if own.lower() not in old_types]) and has_gpus.any():
            is_barred = has_gpus & (places_in(workload, "gpu_type", _spellings(workload, kind.gpu_types)) < 0)
            if is_barred.any():
                share = share_words(is_barred.sum() / has_gpus.sum()).capitalize()
                yield (
                    f"{share} of the GPU jobs ask for another type by name, and cannot use the {new[0]} GPUs. "
                    "The key 'move' lets them ask for that type, or for any."
                )


def _hardware(machine: Machine, name: str) -> str:
    kind = machine.nodes[name]
    parts = [f"{kind.cores:,} core{'' if kind.cores == 1 else 's'}"]
    parts += [f"{format_bytes(kind.memory)} of memory"] if kind.memory else []
    parts += [" ".join([f"{kind.gpus:g}", *kind.gpu_types, "GPUs"])] if kind.gpus else []
    homes = [own for own, partition in machine.partitions.items() if name in (partition.nodes or machine.nodes)]
    return f"with {listed(parts)}{f', in {listed(homes)}' if homes else ''}"


def _spellings(workload: Workload, kinds: Iterable[str]) -> list[str]:
    known = {"", *map(str.lower, kinds)}
    return [text for text in workload.texts("gpu_type")[0] if text.lower() in known]


def _of_preemptible(change: Change, built: Built) -> str:
    assert change.preemptible
    rule, jobs, saves_every = change.preemptible, built.jobs, built.machine.preemption.saves_every
    share = float((places_in(jobs, "qos", [rule.name]) >= 0)[jobs.counted].mean())
    again = "starts from the beginning" if saves_every is None else "goes on from its last checkpoint"
    fates = {"requeue": f"queues again and {again}", "cancel": "ends, and loses the rest of its work"}
    fate = fates.get(rule.mode, "pauses, and loses no work")
    return f"It is assumed that {share_words(share)} of the jobs use the QOS {rule.name}. A preempted job {fate}."
