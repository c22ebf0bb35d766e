"""What a described machine and Slurm's scheduler cost, beside a bare count of processors in the same run."""

import functools
from collections.abc import Mapping
from typing import Any

import policies
from benchmarks.measuring import best_time, show
from sim_engine import Workload, add_demands, generate_workload, read_machine, read_workload, simulate

_POOLS = ("burst_buffer", "gpus", "power")
_FAIR_SHARE = {"order.age": 1000, "order.fairshare": 1000}


def _seconds(workload: Workload, policy: str, repeats: int, settings: Mapping[str, Any] | None = None) -> float:
    return best_time(functools.partial(simulate, workload, policies.make(policy, settings)), repeats)


def _pools(log: Workload, repeats: int) -> None:
    """Every job asks for all three. The two replays take turns, since the computer's pace drifts."""
    demanding = add_demands(log, {name: {"amount": [0.2, 1], "per": "processor"} for name in _POOLS})
    for label, share in (("spare", 1.0), ("scarce", 0.7)):
        described = demanding.on(read_machine({"pools": dict.fromkeys(_POOLS, share * log.machine_size)}))
        turns = [(_seconds(log, "easy", 1), _seconds(described, "easy", 1)) for _ in range(repeats)]
        plain, with_pools = map(min, zip(*turns, strict=True))
        show(f"easy on {log.name}, three {label} pools against none", with_pools / plain, "times", at_most=2)


def main() -> None:
    kth = read_workload("kth-sp2")
    _pools(kth, 40)
    _pools(read_workload("theta-2022"), 20)
    large = generate_workload(30_000, 500 * 32, load=0.85)
    shared = large.on(read_machine({"nodes": {"n": {"count": 500, "cores": 32, "shared": True}}}))
    cases = {
        "kth-sp2": kth,
        "kth-sp2 with maintenance": kth.on(
            read_machine({"maintenance": {"start": 0, "duration": "4h", "every": "2w"}})
        ),
        "kth-sp2 on 25 shared nodes": kth.on(read_machine({"nodes": {"n": {"count": 25, "cores": 4, "shared": True}}})),
        "500 shared nodes": shared,
    }
    for label, workload in cases.items():
        for name, policy, settings in (("easy", "easy", None), ("slurm with fair share", "slurm", _FAIR_SHARE)):
            show(f"{name} on {label}", len(workload) / _seconds(workload, policy, 3, settings), "jobs/s")
