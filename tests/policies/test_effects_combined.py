"""Every policy with all the effects on at once."""

from pathlib import Path

import numpy as np
import pytest

import policies
from policies.registry import PRESETS, STAGES
from sim_engine import InputError, Simulation, generate_workload, read_machine
from tests.support.accounts import check_account, outages_of
from tests.support.agents import some_weights
from tests.support.machines import with_columns
from tests.support.workloads import jobs

NODE, IDLE = 200, 50
WORLD = {
    "failures": {"node_mtbf": "3d", "repair": "20m", "shape": 0.7, "rack_size": 4, "rack_mtbf": "10d", "spares": 1},
    "alarms": {"precision": 0.6, "recall": 0.6},
    "checkpoint": {"cost": 20, "node_bytes": "1G", "local_interval": "daly", "local_cost": 5, "on_alarm": True},
    "corruption": {"node_mtbf": "5d", "recall": 0.8, "overhead": 0.05},
    "io": {"bandwidth": "200M", "period": "30m"},
    "interference": {"topology": "dragonfly:p=2,a=3,h=1", "fraction": 0.4},
    "power": {"node_watts": NODE, "idle_watts": IDLE, "cap": 4500, "profiles": "exact"},
    "price": {"off_peak": -10, "peak": 90},
    "carbon": {"flat": 300},
}
OWN = {  # what a policy needs beyond that
    "coschedule": {"contention": True},
    "malleable": {"malleability.share": 0.6, "power.cap": 6000},
}
SMALL = {"mcts": {"iterations": 4, "depth": 5}, "genetic": {"generations": 3}, "bbsched": {"generations": 10}}
AGENT = some_weights("dras-pg")
POLICIES = [
    *(
        name
        for name, preset in PRESETS.items()
        if "conf" not in preset.source.split("/") and "test_runs" not in preset.settings
    ),
    AGENT.reference("a.safetensors"),
]


def policy_named(name):
    backfill = policies.make(name).settings["backfill"]
    return policies.make(name, {f"backfill.{key}": value for key, value in SMALL.get(backfill, {}).items()})


def is_for_workflows(name):
    kinds = (STAGES[role][stage] for role, stage in policies.make(name).settings.items() if role in STAGES)
    return any(Path(kind.source).parent.name == "workflows" for kind in kinds)


def workload_for(name, seed):
    log = generate_workload(120, 24, load=0.6, users=4, seed=seed)
    random = np.random.default_rng(seed)
    log = with_columns(
        log,
        power=log.size * random.uniform(100, 200, len(log)),
        job_class=random.choice(["on-demand", "capacity", "capacity", "gpu"], len(log)),
        burst_buffer=random.choice([0, 0, 3, 6], len(log)),
    )
    if is_for_workflows(name):
        parallelism = np.resize([0, 3, 20], len(log))
        columns = {"depends_on": [""] * len(log), "parallelism": parallelism, "serial": 0.1 * (parallelism > 0)}
        return with_columns(log, workflow=(log.submit // 20_000).astype(str), **columns)
    machine = {"pools": {"burst_buffer": 10}} if seed % 2 else {}
    machine |= {"preemption": {"saves_every": 0}} if name == "round-robin" else {}
    return log.on(read_machine(machine)) if machine else log


def power_from_attempts(simulation, result):
    """The edges in time, and the watts between them."""
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    above_idle = size * ((result.workload.amounts("power") / result.workload.size)[result.attempt_rows] - IDLE)
    time, down = outages_of(simulation)
    edges, places = np.unique(np.concatenate([start, end, time, result.workload.submit[:1]]), return_inverse=True)
    changes = np.concatenate([above_idle, -above_idle, -IDLE * np.diff(down, prepend=0), [24 * IDLE]])
    return np.minimum(edges, end.max()), np.cumsum(np.bincount(places, changes))[:-1]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", POLICIES, ids=lambda name: name.partition("#")[0])
def test_time_and_energy_add_up(name, seed):
    effects = WORLD | {"checkpoint.stagger": seed == 1} | OWN.get(name, {})
    effects |= {"replication.share": 0.2} if seed == 1 and name not in OWN else {}
    workload = workload_for(name, seed)
    effects |= {"power.cap": 10_000} if workload.has_workflows else {}  # a task that can never start is an error
    simulation = Simulation(workload, policy_named(name), seed=seed, effects=effects)
    twin = simulation.run(until=simulation.workload.time_at(0.5)).copy()
    result = check_account(simulation)
    metrics, drawn = result.metrics, result.power.to_pydict()
    assert min(metrics[key] for key in ("interruptions", "down_time", "io_delay", "lost_work")) > 0
    assert metrics["max_interference_slowdown"] > 1
    assert twin.result().attempts == result.attempts
    assert not metrics["response_ratio"] < 1

    assert metrics["energy_joules"] == pytest.approx(np.subtract(drawn["end"], drawn["start"]) @ drawn["watts"])
    assert metrics["carbon_kg"] == pytest.approx(metrics["energy_joules"] / 3.6e6 * 0.3)
    if name != "malleable":  # nothing holds back a job that grows
        assert metrics["time_above_cap"] == 0
    if name not in ("dvfs", "batch-list"):  # the attempts do not say at what frequency, or from what size, a job ran
        edges, watts = power_from_attempts(simulation, result)
        assert metrics["energy_joules"] == pytest.approx(np.diff(edges) @ watts)


def test_a_resubmitted_job_keeps_what_the_effect_has_saved():
    policy = policies.make("easy", {"estimate": "scaled", "estimate.factor": 0.25, "correct": "resubmit"})
    effects = {"checkpoint": {"interval": 100, "cost": 0, "restart": 5}}
    result = check_account(Simulation(jobs(1, (0, 600, 1, 1000)), policy, effects=effects))
    assert result.attempts["end"].to_pylist() == pytest.approx([250, 655])
    with pytest.raises(InputError, match="both would save jobs"):
        Simulation(workload_for("easy", 0), policies.make("speculative", {"estimate.checkpoint": 9}), effects=effects)
