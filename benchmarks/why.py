"""Whether the causes of waiting agree with a real Slurm and with replays that lack them, and what they cost."""

import csv
import functools
import math
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import schedlab
from benchmarks.fidelity import OWN_RECORDINGS, TODAY
from benchmarks.generated_site import write_site
from benchmarks.measuring import cpu_time, run_process, show
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.observer import Observer
from sim_engine.workloads.arrays import with_column
from sim_engine.workloads.shaking import shaken
from sweeps.sites.site import Site
from sweeps.when.situation import Moment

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
    site = Site(str(folder), {})
    moment = Moment(site)  # which adds the jobs that squeue has and sacct has not
    workload = site.model.place(moment.log).whole.from_recorded_state(moment.time)
    observer = _observer(workload, schedlab.make("slurm", site.settings))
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


class Removal(NamedTuple):
    cause: Cause
    share: float  # of the wait
    without_room: float  # the share of its time in which the jobs had no room either
    change: float  # of the mean wait, without the cause
    error: float  # the standard error of that


def removals(folder: Path, most: int = 3, copies: int = 40) -> Iterator[Removal]:
    """The largest causes that can be removed. Schedules are chaotic, so changes are means over shaken copies."""
    site = schedlab.read_site(folder)

    def mean_waits(workload: schedlab.Workload) -> np.ndarray:
        results = (schedlab.simulate(shaken(workload, seed), site.policy) for seed in range(copies))
        return np.array([result.metrics["mean_wait"] for result in results])

    causes, today = _observer(site.workload, site.policy).run().causes(), mean_waits(site.workload)
    for cause, seconds in causes.totals().items():
        if most and (changed := without(cause, site.workload)):
            most -= 1
            changes = (mean_waits(changed) - today) / today.mean()
            without_room = causes.also_no_room[causes.cause == causes.causes.index(cause)].sum() / seconds
            error = changes.std(ddof=1) / math.sqrt(copies)
            yield Removal(cause, seconds / causes.seconds.sum(), without_room, changes.mean(), error)


def _cost(label: str, workload: schedlab.Workload, policy: schedlab.Policy) -> None:
    plain = cpu_time(lambda: schedlab.simulate(workload, policy), 2)
    observed = cpu_time(lambda: _observer(workload, policy).run().causes(), 2)
    show(f"{label}: the plain replay", plain, "s")
    show("  with causes", observed / plain, "times as long", at_most=5)


def _varied(workload: schedlab.Workload) -> schedlab.Workload:
    """Nearly every job asks for its own amount of memory, so that few are alike."""
    factors = np.random.default_rng(0).uniform(0.5, 1, len(workload))
    return with_column(workload, "memory", np.floor(workload.amounts("memory") * factors))


def _large_site() -> schedlab.Workload:
    """5,000 shared nodes with 20,000 drains."""
    random, log = np.random.default_rng(0), schedlab.generate_workload(5000, 5000 * 32, load=0.9)
    log = with_column(log, "memory", log.size * random.integers(1, 9, len(log)))
    starts, hosts = random.uniform(0, np.ptp(log.submit), 20_000), random.integers(1, 5001, 20_000)
    drains = [
        {"start": round(start), "duration": 7200, "hosts": f"n{host}", "announced": False}
        for start, host in zip(starts, hosts, strict=True)
    ]
    nodes = {"n": {"count": 5000, "cores": 32, "memory": 256, "shared": True, "hosts": "n[1-5000]"}}
    return log.on(schedlab.read_machine({"nodes": nodes, "maintenance": drains}))


def _memory() -> None:
    replay = "import schedlab as s; run = s.Simulation(s.generate_workload(2_000_000, 4096, load=0.9), s.make('easy'))"
    observed = "from sim_engine.causes.observer import Observer; Observer(run).run().causes()"
    for label, code in (("2 million jobs: peak memory", "run.run()"), ("  with causes", observed)):
        show(label, run_process([sys.executable, "-c", f"{replay}; {code}"]).gigabytes, "GB")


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
    _cost("5,000 nodes and 20,000 drains", _large_site(), schedlab.make("slurm"))
    _memory()


def main() -> None:
    recordings = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve().parent / "real_slurm"
    if counts := sum(map(confusion, sorted(recordings.glob("*/snapshot-*"))), Counter()):
        _print_table(counts, 1)
        _print_table(counts, 2)
        show("waiting jobs in the snapshots", counts.total(), "")
        show("  with Slurm's reason", 100 * agreement(counts, False), "%")
        show("  if Priority and Resources count as one", 100 * agreement(counts, True), "%")
    for folder in sorted(path for root in (recordings, OWN_RECORDINGS) for path in root.glob(f"*/{TODAY}")):
        for cause, share, without_room, change, error in removals(folder):
            words = cause.kind, cause.slurm_limit or cause.resource, cause.name or cause.account, *cause.node_types
            print(f"{folder.parent.name}: {' '.join(filter(None, words))}")
            show("  share of the wait", 100 * share, "%")
            show("  the part of it at a limit, with no room either", 100 * without_room, "%")
            show("  change of the mean wait without it", 100 * change, "%")
            show("  its standard error", 100 * error, "%")
    _costs()
