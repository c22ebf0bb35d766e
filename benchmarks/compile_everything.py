"""Run every stage, observation, ledger and effect and the flit level once, which fills the cache of compiled code."""

from pathlib import Path

import policies
from policies.learning.design import Design
from policies.learning.learners.learner import untrained
from policies.learning.observations import ENCODINGS, ObservationSpec
from policies.learning.rollouts import RolloutPolicy, roll_out
from policies.registry import STAGES
from sim_engine import (
    Simulation,
    add_demands,
    generate_workload,
    read_machine,
    read_workflow,
    run_mix,
    run_network,
    simulate,
)
from sim_engine.causes.observer import Observer

_EFFECTS: dict[str, dict[str, object]] = {  # that the stages in each folder need
    "sharing": {"contention": True, "malleability": True},
    "energy": {"power": {"node_watts": 9, "spread": 0.5, "cap": 1e6, "off_after": 1}, "price.flat": 1},
    "network": {"interference": True},
    "resilience": {"failures.node_mtbf": "1y", "corruption.node_mtbf": "1y", "io": True, "alarms": True},
}

if __name__ == "__main__":
    workload = add_demands(generate_workload(10), {"classes": True, "power": 1})
    for machine in ({"pools": {"power": 999}}, {"maintenance": {"start": 0, "duration": 1}}):
        simulate(workload.on(read_machine(machine)), policies.make("easy"))
    shared = {"nodes": {"n": {"count": 16, "cores": workload.machine_size, "shared": True}}, "user_max_submitted": 9}
    Observer(Simulation(workload.on(read_machine(shared)), policies.make("slurm"))).run()
    simulate(workload, policies.make("easy"), effects={"interference": True})
    small = {"topology": "dragonfly:p=1,a=2,h=1"}
    run_network(small | {"warmup": 0, "cycles": 10})
    run_mix(small | {"jobs": {"pair": {"skeleton": "ping-pong", "ranks": 2}}})
    tasks = {"start": "a", "tasks": {"a": {"runtime": 1}}}
    simulate(read_workflow(tasks, 1, mtbf=0.1), policies.make("catbatch"))
    policies.make("batch-list").build()
    simulate(workload.on(read_machine({"preemption": {"saves_every": 0}})), policies.make("round-robin"))
    simulate(workload, policies.make("easy"), effects={"midplanes.grid": 1})
    for role, kinds in STAGES.items():
        for name, kind in kinds.items():
            folder = Path(kind.source).parent.name
            if name not in ("agent", "round-robin") and folder != "workflows":
                settings = {"order": kind.needed_stage("order") or "fcfs", role: name}
                _ = simulate(workload, policies.make("easy", settings), effects=_EFFECTS.get(folder)).metrics
    for observation in ENCODINGS:
        design = Design("kernel", (8,), ObservationSpec(observation, 2, 2))
        roll_out(workload, RolloutPolicy(design, untrained(design, 0), {}), ["capability"])
    roll_out(
        workload,
        RolloutPolicy(design, None, {}),
        ["energy_cost", "lost_work"],
        True,
        effects=_EFFECTS["energy"] | _EFFECTS["resilience"],
    )
