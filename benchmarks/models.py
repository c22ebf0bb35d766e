"""The best job sizes, and the Petri net's methods on a generated workload."""

import time
from typing import Any

from benchmarks.measuring import show
from sim_engine import Workload, generate_workload, reliable_speedup, run_petri
from sim_engine.base.units import HOUR

SIZES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "Weibull 0.7": {"shape": 0.7},
    "shared storage": {"storage": "shared", "node_bytes": "16G", "bandwidth": "250G"},
    "no checkpoints": {"storage": "none", "work": "10y"},
    "Gustafson": {"law": "gustafson"},
}

POWER = {"power.node_watts": 300, "power.idle_watts": 100, "petri.spread": 0.5}
CAP = POWER | {"power.cap": 60_000}
FAILURES = POWER | {"failures.node_mtbf": "30d", "failures.repair": "10m"}
CHECKPOINTS = FAILURES | {"checkpoint.cost": "5m", "checkpoint.restart": "5m"}
NETS: dict[str, dict[str, Any]] = {
    "no cap, no failures": POWER,
    "cap, block": CAP,
    "cap, allocate": CAP | {"petri.capping": "allocate"},
    "cap, dvfs": CAP | {"petri.capping": "dvfs"},
    "failures": FAILURES,
    "failures, checkpoints": CHECKPOINTS,
    "failures, two levels": CHECKPOINTS | {"petri.global_every": 4, "petri.local_cost": 30, "petri.local_restart": 30},
    "failures, replication": FAILURES | {"petri.replicate": True},
}


def main() -> None:
    for name, settings in SIZES.items():
        best = reliable_speedup(settings)["best"]
        print(f"{name:24}{best['nodes']:10,} nodes, speed-up {best['speedup']:8,.0f} of {best['ideal']:,.0f}")

    log = generate_workload(jobs=5000, machine_size=128, load=0.8)
    workload = Workload.from_arrays(
        submit=log.submit, runtime=log.runtime, size=log.size, limit=log.limit, machine_size=256
    )
    print(f"\n{'synthetic':24}mean response (h), MWh, peak kW, interruptions, node-hours redone, jobs refused")
    for name, settings in NETS.items():
        began = time.process_time()
        metrics = run_petri(workload, settings).metrics
        speed = len(workload) / (time.process_time() - began)
        units = {"mean_response": HOUR, "energy_joules": 3.6e9, "peak_watts": 1e3, "interruptions": 1}
        units |= {"work_redone": HOUR, "jobs_refused": 1}
        show(f"{name:24}" + "".join(f"{metrics[key] / unit:10,.2f}" for key, unit in units.items()), speed, "jobs/s")
