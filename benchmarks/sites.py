"""How fast the model of Slurm replays sites of 500 shared nodes with fair share and limits."""

import functools
import tempfile
from pathlib import Path

import schedlab
from benchmarks.generated_site import JOBS_PER_YEAR, write_site
from benchmarks.measuring import SCHEDLAB, best_time, run_process, show

_LIMITED = {
    "nodes": {"n": {"count": 500, "cores": 32, "shared": True}},
    "user_max_running": 50,
    "user_max_in_use": 16_000,
}


def _rate(label: str, workload: schedlab.Workload, policy: schedlab.Policy, at_least: float | None = None) -> None:
    replay = functools.partial(schedlab.simulate, workload, policy)
    waiting = replay().metrics["mean_wait"] * len(workload) / (workload.submit[-1] - workload.submit[0])
    show(f"{label}, {waiting:.0f} waiting", len(workload) / best_time(replay, 3), "jobs/s", at_least=at_least)


def main() -> None:
    wide = schedlab.generate_workload(30_000, 500 * 32, load=0.85).on(schedlab.read_machine(_LIMITED))
    _rate("wide jobs", wide, schedlab.make("slurm", {"order.age": 1000, "order.fairshare": 1000}), 100_000)
    with tempfile.TemporaryDirectory() as scratch:
        for label, jobs, load, target in (("campus", 100_000, 0.85, 100_000), ("overloaded campus", 30_000, 1.1, None)):
            site = schedlab.read_site(write_site(Path(scratch, label), jobs, load))
            _rate(label, site.workload, site.policy, target)
        year = write_site(Path(scratch, "year"), JOBS_PER_YEAR)
        with Path(scratch, "answer.json").open("w") as answer:
            usage = run_process([*SCHEDLAB, "simulate", year, "--json"], cwd=scratch, stdout=answer)
    show("schedlab simulate, a year of 2 million jobs", usage.seconds, "s", at_most=60)
    show("  its peak memory", usage.gigabytes, "GB", at_most=4)
