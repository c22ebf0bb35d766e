"""The engine on one core: replay rates, growth with size, memory, compiling and start-up."""

import functools
import gzip
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import policies
from benchmarks.measuring import SCHEDLAB, best_time, cpu_time, run_process, show
from sim_engine import InputError, Workload, generate_workload, read_workload, simulate
from sim_engine.logs.catalogue import locate
from sweeps.evaluation.tasks import Evaluator, Task
from sweeps.loading import load_plan

RATES = (
    ("kth-sp2", "easy", 4_000_000),
    ("kth-sp2", "wfp", 1_000_000),
    ("kth-sp2", "conservative", 100_000),
    ("kth-sp2", "replan", None),
    ("ricc", "easy", 1_000_000),
    ("ricc", "wfp", None),
    ("kth-sp2", "easy-test-runs", 1_000_000),
    ("ricc", "easy-test-runs", 300_000),
)


def replay_seconds(workload: Workload, policy: str, repeats: int) -> float:
    """Setting up the state and running the loop; neither reading the log nor the metrics."""
    return best_time(functools.partial(simulate, workload, policies.make(policy)), repeats)


def trial_costs() -> None:
    """What a worker spends on one simulation of a study, with all its metrics, against the bare replay."""
    whole = read_workload("kth-sp2")
    for jobs, policy in ((len(whole), "easy"), (len(whole), "wfp"), (5000, "easy"), (10, "easy")):
        with tempfile.NamedTemporaryFile(suffix=".swf") as log:
            _write_swf(whole.part(whole.jobs.slice(0, jobs)), Path(log.name))
            plan = load_plan({"version": 1, "workloads": [{"trace": log.name}], "periods": {"train": 1}})
        made = policies.make(policy)
        trial = functools.partial(Task("", made.settings, 0).run, Evaluator(plan))
        replay = functools.partial(simulate, plan.workloads[0], made)
        own, bare = np.min([(cpu_time(trial, 5), cpu_time(replay, 5)) for _ in range(8)], axis=0)
        show(f"a trial of {policy} on {jobs:,} jobs of kth-sp2", 1000 * own, "ms")
        show("that against the bare replay", own / bare, "times", at_most=1.25 if jobs == len(whole) else None)


def _write_swf(workload: Workload, path: Path) -> None:
    columns = [workload.jobs[name].to_numpy() for name in ("job_id", "submit", "runtime", "size", "limit", "user")]
    row = "%d %d -1 %d -1 -1 -1 %d %d -1 1 %d -1 -1 -1 -1 -1 -1"
    np.savetxt(path, np.column_stack(columns), row, header=f"MaxProcs: {workload.machine_size}", comments="; ")


def _cqsim_rate(checkout: Path, scratch: Path) -> float:
    """Jobs per second of a whole CQSim process with FCFS and EASY backfilling on KTH, run from a copy."""
    if not (checkout / "src" / "cqsim.py").is_file():
        raise InputError(f"{checkout} is not a checkout of CQSim: it has no src/cqsim.py.")
    shutil.copytree(checkout / "src", scratch / "src")
    (scratch / "data" / "InputFiles").mkdir(parents=True)
    log = locate("kth-sp2")
    content = gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes()
    (scratch / "data" / "InputFiles" / "kth.swf").write_bytes(content)
    settings = scratch / "src" / "Config" / "config_sys.set"  # its least logging; the flag for that has no effect
    settings.write_text(re.sub(r"debug_lvl=\d", "debug_lvl=1", settings.read_text()))
    command = [sys.executable, *"cqsim.py -j kth.swf -n kth.swf -R 1000000 -b 1 -w 1 -W 1 -W 0 -W 0".split()]  # noqa: SIM905
    seconds = run_process(command, cwd=scratch / "src").seconds
    return len((scratch / "data" / "Results" / "kth.rst").read_text().splitlines()) / seconds


def main(cqsim: Path | None) -> None:
    if hasattr(os, "sched_setaffinity"):
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cpus)})
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _measure(cqsim, Path(scratch))
    finally:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cpus)


def _measure(cqsim: Path | None, scratch: Path) -> None:
    cold = os.environ | {"SCHEDLAB_CACHE": str(scratch / "cache")}
    seconds = run_process([sys.executable, "-m", "benchmarks.compile_everything"], env=cold).seconds
    show("compiling every stage, once", seconds, "s", at_most=60)
    command = [*SCHEDLAB, "simulate", locate("kth-sp2")]
    whole = min(run_process(command, env=cold).seconds for _ in range(3))
    show("schedlab simulate kth-sp2", whole, "s", at_most=3)
    show("schedlab --help", min(run_process([*SCHEDLAB, "--help"]).seconds for _ in range(3)), "s", at_most=0.5)
    run_process([sys.executable, "-m", __name__, scratch / "large.swf"])
    usage = run_process([*SCHEDLAB, "simulate", scratch / "large.swf"], env=cold)
    show("schedlab simulate on 5 million jobs: peak memory", usage.gigabytes, "GB", at_most=2)
    show("schedlab simulate on 5 million jobs: time", usage.seconds, "s")

    logs, rates = {name: read_workload(name) for name in ("kth-sp2", "ricc")}, {}
    for log, policy, target in RATES:
        rate = rates[log, policy] = len(logs[log]) / replay_seconds(logs[log], policy, 30 if log == "kth-sp2" else 3)
        show(f"{policy} on {log}", rate, "jobs/s", at_least=target)
    results = [simulate(logs["kth-sp2"], policies.make("easy")) for _ in range(10)]
    show("all metrics of a replay of kth-sp2", 1000 * best_time(lambda: results.pop().metrics, 10), "ms")
    trial_costs()
    small, large = (replay_seconds(generate_workload(jobs), "easy", 5) for jobs in (200_000, 2_000_000))
    show("2,000,000 generated jobs against 200,000", large / small, "times", at_most=12)
    if cqsim:
        theirs = _cqsim_rate(cqsim, scratch)
        show("CQSim, EASY on kth-sp2, whole process", theirs, "jobs/s")
        show("our simulation against that", rates["kth-sp2", "easy"] / theirs, "times")
        show("our whole process against that", len(logs["kth-sp2"]) / whole / theirs, "times")


if __name__ == "__main__":
    _write_swf(generate_workload(5_000_000), Path(sys.argv[1]))
