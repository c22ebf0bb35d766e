"""Whether the causes of waiting agree with a real Slurm and with replays that lack them, and what they cost."""

import csv
import functools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import schedlab
from benchmarks.fidelity import OWN_RECORDINGS, TODAY
from benchmarks.generated_site import write_site
from benchmarks.measuring import cpu_time, show
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.observer import Observer
from sim_engine.workloads.arrays import with_column
from sweeps.sites.replay import SingleReplay
from sweeps.sites.site import Site

_SLURM_LIMITS = {"MaxTRESPerUser gres/gpu": "QOSMaxGRESPerUser", "MaxTRESPerUser cpu": "QOSMaxCpuPerUserLimit"}
_SLURM_KINDS = {Kind.DEPENDENCY: "Dependency", Kind.THROTTLE: "JobArrayTaskLimit", Kind.HELD: "held"}
_PERIODS = Kind.RESERVATION, Kind.MAINTENANCE, Kind.DRAIN
_STARTED, _ABSENT = "started", "not replayed"


def _observer(workload: schedlab.Workload, policy: schedlab.Policy) -> Observer:
    return Observer(schedlab.Simulation(workload, policy))


def _recorded_reasons(folder: Path) -> dict[str, str]:
    """By the ids that `sacct` prints. The file is read without schedlab's readers."""
    with (folder / "squeue.txt").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="|", quoting=csv.QUOTE_NONE) if row["ST"] == "PD"]
    names = (
        row["ARRAY_JOB_ID"] + (f"_{row['ARRAY_TASK_ID']}" if row["ARRAY_TASK_ID"].isdecimal() else "") for row in rows
    )
    return {name: row["REASON"].partition(",")[0] for name, row in zip(names, rows, strict=True)}


def as_reason(cause: Cause, is_first: bool) -> str:
    """What Slurm would print for a cause."""
    if cause.kind == Kind.LIMIT:
        return _SLURM_LIMITS.get(cause.slurm_limit, cause.slurm_limit)
    if cause.kind in _PERIODS and not is_first:
        return "ReqNodeNotAvail"
    return _SLURM_KINDS.get(cause.kind, "Resources" if is_first else "Priority")


def confusion(folder: Path) -> Counter[tuple[str, str, str]]:
    """The jobs that wait in a snapshot, by Slurm's reason, the replay's kind of cause, and that cause as a reason."""
    if not (reasons := _recorded_reasons(folder)):
        return Counter()
    replay = SingleReplay(Site(str(folder), {}), ["start=dump"])
    observer = _observer(replay.workload, replay.policy)
    waiting = observer.run(observer.simulation.now).waiting()
    ids = [str(name) for name in observer.simulation.workload.jobs["job_id"].to_pylist()]
    found = {ids[job]: (_STARTED, _STARTED) for job in waiting.started}
    for job, cause, is_first in zip(waiting.job, waiting.causes, waiting.is_first, strict=True):
        found[ids[job]] = str(cause.kind), as_reason(cause, is_first)
    return Counter((reason, *found.get(job, (_ABSENT, _ABSENT))) for job, reason in reasons.items())


def agreement(counts: Counter[tuple[str, str, str]], merges: bool) -> float:
    """The share of the jobs that get Slurm's reason. With `merges`, Priority and Resources count as one."""

    def merged(reason: str) -> str:
        return re.sub("Priority", "Resources", reason) if merges else reason

    return sum(count for (real, _, own), count in counts.items() if merged(real) == merged(own)) / counts.total()


def _print_table(counts: Counter[tuple[str, str, str]], column: int) -> None:
    cells: Counter[tuple[str, str]] = Counter()
    for key, count in counts.items():
        cells[key[0], key[column]] += count
    rows, columns = (sorted({pair[at] for pair in cells}) for at in (0, 1))
    print(f"\n| Slurm's reason | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in rows:
        print(f"| {row} | {' | '.join(str(cells[row, own] or '') for own in columns)} |")


def without(cause: Cause, workload: schedlab.Workload) -> schedlab.Workload | None:
    """The jobs on a machine that lacks a limit or dependencies, or has twice the nodes that were short."""
    assert workload.machine
    keys: dict[str, Any] = workload.machine.model_dump(exclude_defaults=True)
    if cause.kind == Kind.LIMIT:
        del functools.reduce(dict.__getitem__, cause.key[:-1], keys)[cause.key[-1]]
    elif cause.kind == Kind.DEPENDENCY:
        keys["dependencies"] = False
    elif cause.kind == Kind.THROTTLE:
        return with_column(workload, "array_throttle", np.zeros(len(workload), np.int64))
    elif cause.kind == Kind.RESOURCE and cause.resource in keys.get("pools", {}):
        keys["pools"][cause.resource] *= 2
    elif cause.kind in (Kind.RESOURCE, Kind.FRAGMENTED):
        for name in cause.node_types:
            keys["nodes"][name]["count"] *= 2
    else:
        return None
    machine = schedlab.read_machine(keys)
    return replace(workload, machine=machine, machine_size=machine.processors or workload.machine_size)


def removals(folder: Path, most: int = 3) -> Iterator[tuple[Cause, float, float]]:
    """The largest causes that can be removed, each with its share of the wait and the mean wait's change without it."""
    site = schedlab.read_site(folder)
    observer = _observer(site.workload, site.policy).run()
    totals, wait = observer.causes().totals(), observer.simulation.result().metrics["mean_wait"]
    for cause, seconds in totals.items():
        if most and (changed := without(cause, site.workload)):
            most -= 1
            after = schedlab.simulate(changed, site.policy).metrics["mean_wait"]
            yield cause, seconds / sum(totals.values()), after / wait - 1


def _cost(label: str, workload: schedlab.Workload, policy: schedlab.Policy) -> None:
    plain = cpu_time(lambda: schedlab.simulate(workload, policy), 2)
    observed = cpu_time(lambda: _observer(workload, policy).run().causes(), 2)
    show(f"{label}: the plain replay", plain, "s")
    show("  with causes", observed / plain, "times as long", at_most=5)


def _varied(workload: schedlab.Workload) -> schedlab.Workload:
    """Nearly every job asks for its own amount of memory, so that few are alike."""
    factors = np.random.default_rng(0).uniform(0.5, 1, len(workload))
    return with_column(workload, "memory", np.floor(workload.amounts("memory") * factors))


def _costs() -> None:
    for name in ("kth-sp2", "ricc"):
        _cost(name, schedlab.read_workload(name), schedlab.make("easy"))
    tasks = np.arange(200_000)
    array = schedlab.Workload.from_arrays(
        submit=0 * tasks, runtime=60 + tasks % 997, size=1 + 0 * tasks, machine_size=512
    )
    _cost("200,000 jobs at once", array, schedlab.make("easy"))
    with tempfile.TemporaryDirectory() as scratch:
        site = schedlab.read_site(write_site(Path(scratch, "campus"), 100_000, 0.85))
        _cost("campus", site.workload, site.policy)
        site = schedlab.read_site(write_site(Path(scratch, "overloaded"), 30_000, 1.1))
        _cost("overloaded campus", site.workload, site.policy)
        _cost("the same, with no two requests alike", _varied(site.workload), site.policy)


def main() -> None:
    recordings = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve().parent / "real_slurm"
    if counts := sum(map(confusion, sorted(recordings.glob("*/snapshot-*"))), Counter()):
        _print_table(counts, 1)
        _print_table(counts, 2)
        show("waiting jobs in the snapshots", counts.total(), "")
        show("  with Slurm's reason", 100 * agreement(counts, False), "%")
        show("  if Priority and Resources count as one", 100 * agreement(counts, True), "%")
    for folder in sorted(path for root in (recordings, OWN_RECORDINGS) for path in root.glob(f"*/{TODAY}")):
        for cause, share, change in removals(folder):
            words = cause.kind, cause.slurm_limit or cause.resource, cause.name or cause.account, *cause.node_types
            print(f"{folder.parent.name}: {' '.join(filter(None, words))}")
            show("  share of the wait", 100 * share, "%")
            show("  change of the mean wait without it", 100 * change, "%")
    _costs()
