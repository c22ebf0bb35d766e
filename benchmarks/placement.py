"""The time that a year of Theta takes with each placement, and Mira's jobs in boxes."""

from typing import Any

import policies
from benchmarks.measuring import cpu_time, show
from sim_engine import Workload, read_workload, simulate
from sim_engine.interconnect.placement import PLACEMENTS


def _seconds(log: Workload, policy: policies.Policy, effects: dict[str, Any]) -> float:
    simulate(log.split(0.01)[0], policy, effects=effects)  # compiles, and builds the tables
    return cpu_time(lambda: simulate(log, policy, effects=effects))


def main() -> None:
    theta, mira = read_workload("theta-2022"), read_workload("mira-2018")
    for name in (*PLACEMENTS, "interference-aware"):
        seconds = _seconds(theta, policies.make("wfp", place=name), {"interference": True})
        show(f"theta-2022, {name}", seconds, "s", at_most=30)
    for name in ("easy", "wfp", "conservative"):
        show(f"mira-2018 in tori, {name}", _seconds(mira, policies.make(name), {"midplanes": True}), "s")
