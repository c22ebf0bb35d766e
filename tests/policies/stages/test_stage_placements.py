"""A user's placement, at each point where the engine chooses nodes."""

import math
from collections import defaultdict

import numpy as np
import pytest

import policies
from policies import placement
from sim_engine import InputError, PolicyError, Simulation, generate_workload, read_machine, simulate
from tests.support.machines import MACHINES, SHARED, SITES, attempt_starts, demanding, on
from tests.support.slow_machine import SlowMachine
from tests.support.stages import BOTH_WAYS, BOTH_WAYS_IF_LONG, example, named
from tests.support.workloads import jobs, starts, untied

NETWORK = {"interference": {"topology": "dragonfly:p=2,a=3,h=1", "routing": "min", "fraction": 0.6}}


def own_best_fit(job, node, cores: float = 4.0):
    return node.free_cores / cores + node.free_memory / 32 + node.free_gpus / 2 + node.free_ssd / 4


def best_of_all(job, nodes):
    return sorted(nodes, key=lambda node: own_best_fit(None, node, 4.0))


@pytest.mark.slow
@BOTH_WAYS_IF_LONG
@pytest.mark.parametrize("preset", ["easy", "conservative", "slurm"])
def test_best_fit_by_a_user_equals_the_built_in(compiled, preset):
    scoring, choosing = (
        named(placement, own_best_fit, compiled=compiled),
        named(placement, best_of_all, chooses=True, compiled=compiled),
    )
    differs = False
    for machine, seed in [(name, seed) for name in ("whole nodes", "shared nodes", "named nodes") for seed in (0, 1)]:
        workload = on(demanding(seed, 40), (MACHINES | SITES)[machine])[0]
        expected = attempt_starts(workload, preset, {"place": "best-fit"})
        assert [attempt_starts(workload, preset, {"place": name}) for name in (scoring, choosing)] == [expected] * 2
        differs |= expected != attempt_starts(workload, preset)
    assert differs


class SlowGpuPlacement(SlowMachine):
    def pick(self, job, kinds, begin, end, stays):
        nodes = []
        for name, number in [(kind, at) for kind in kinds for at in range(self.types[kind]["count"])]:
            left = {r: self.free((name, number, r), begin, end, stays) - job.part[r] for r in job.part}
            if min(left.values()) >= 0:
                cores = self.free((name, number, "cores"), begin, end, stays) - job.size / job.nodes
                gpus = self.free((name, number, "gpus"), begin, end, stays) - job.facts["gpus"] / job.nodes
                total = self.types[name]["cores"]
                nodes.append((max(0, gpus - cores / 2) * total + cores / total, name, number))
        chosen = sorted(nodes, key=lambda node: node[0])[: job.nodes]
        takes = {(name, number, r): amount for _, name, number in chosen for r, amount in job.part.items() if amount}
        return takes if len(chosen) == job.nodes else None


@BOTH_WAYS
def test_the_example_of_a_placement(compiled):
    name, differs = named(placement, example("gpu_placement", "keep_gpus_usable"), compiled=compiled), False
    for seed in range(3):
        workload, machine = on(demanding(seed, 40), {"nodes": dict(reversed(SHARED.items()))})
        slow = SlowGpuPlacement(workload, machine)
        mine = attempt_starts(workload, "easy", {"place": name})
        assert mine == slow.run(slow.easy)
        differs |= mine != attempt_starts(workload)
    assert differs


@pytest.mark.parametrize("preset", ["easy", "conservative"])
@pytest.mark.parametrize("shared", [False, True])
def test_a_placement_may_prefer_slow_nodes(preset, shared):
    nodes = {"new": {"count": 2, "speed": 2, "shared": shared}, "old": {"count": 1, "speed": 0.5, "shared": shared}}
    log = jobs(3, (0, 100, 1), (0, 100, 1), (500, 100, 2)).on(read_machine({"nodes": nodes}))

    def ends(code):
        return (
            simulate(log, policies.make(preset, place=named(placement, code, compiled=False))).jobs["end"].to_pylist()
        )

    assert ends(lambda job, node: node.type == "new") == [200, 50, 700]
    assert ends(lambda job, node: -node.speed) == [50, 50, 550]


def safest(job, node, memory: float = 86400.0):
    return max(0.0, 1 - (job.now - node.last_failure) / memory)


@pytest.mark.slow
@BOTH_WAYS_IF_LONG
def test_avoiding_failed_nodes_equals_the_built_in(compiled):
    log, effects = generate_workload(200, 32, load=0.7, seed=2), {"failures.node_mtbf": "5d", "failures.repair": "1h"}
    mine = policies.make(place=named(placement, safest, compiled=compiled))
    first = Simulation(log, mine, effects=effects).run(until=log.time_at(0.4))
    expected = simulate(log, policies.make(place="fault-aware"), effects=effects).attempts
    assert first.copy().result().attempts == first.result().attempts == expected
    assert expected != simulate(log, policies.make(), effects=effects).attempts


@pytest.mark.slow
def test_a_placement_sees_the_network():
    log = untied(1, 30, 24)
    name = named(placement, lambda job, node: -node.group + node.router % 3 / 10, compiled=False)
    simulation = Simulation(log, policies.make("fcfs", place=name), effects=NETWORK)
    owner = simulation.effects["nodes"].owner
    for job, start in enumerate(simulation.copy().result().jobs["start"].to_numpy()):
        simulation.run(until=start)
        free = sorted(np.flatnonzero((owner < 0) | (owner >= job)), key=lambda node: (-(node // 6), node))
        assert np.flatnonzero(owner == job).tolist() == sorted(free[: log.size[job]])


class LeastWorn:
    def __init__(self):
        self.jobs = defaultdict(int)

    def on_place(self, job, node):
        self.jobs[node.number] += 1

    def __call__(self, job, node):
        return self.jobs[node.number]


@pytest.mark.slow
@BOTH_WAYS_IF_LONG
@pytest.mark.parametrize("preset", ["easy", "slurm"])
def test_a_class_hears_which_nodes_a_job_has_got(compiled, preset):
    policy = policies.make(preset, place=named(placement, LeastWorn, compiled=compiled))
    log = jobs(6, *[(100 * turn, 10, 1) for turn in range(5)])
    nodes = {"a": {"count": 1, "cores": 2, "shared": True}, "b": {"count": 2, "cores": 2, "shared": True}}
    state = Simulation(log.on(read_machine({"nodes": nodes})), policy)
    claims, used = state.state.ledger.claims, []
    for job in range(5):
        state.run(until=100 * job + 5)
        used.append(claims.counter[claims.first[job]] - state.state.ledger.hardware.first_shared)
    assert used == [0, 1, 2, 0, 1]
    tracked = Simulation(
        jobs(3, *[(100 * turn, 10, 2) for turn in range(3)]), policy, effects={"failures.node_mtbf": "99y"}
    )
    assert [tracked.run(until=100 * job).effects["nodes"].owner.tolist().index(-1) for job in range(3)] == [2, 1, 0]


def test_a_placement_that_could_change_nothing_is_refused():
    name = named(placement, own_best_fit, compiled=False)
    for log in (untied(1), untied(1).on(read_machine({"nodes": {"a": {"count": 8, "cores": 2}}}))):
        with pytest.raises(InputError, match=f"place={name} needs shared nodes or .* a placement would change nothing"):
            simulate(log, policies.make(place=name))


@pytest.mark.parametrize(
    ("code", "options", "error", "words"),
    [
        (lambda job, node: node.router, {}, InputError, "line .*: node.router needs the effect 'interference'"),
        (lambda job, node: node.router, {"compiled": True}, InputError, "node.router needs the effect 'interference'"),
        (lambda job, node: node.free_gpu, {}, InputError, "no attribute 'free_gpu'. Did you mean 'free_gpus'"),
        (lambda job, node: math.nan, {}, PolicyError, "for job 1, .* gave NaN for a node"),
        (lambda job, nodes: [0], {"chooses": True}, PolicyError, "must return a list of nodes"),
        (lambda job, nodes: 0, {"chooses": True, "compiled": True}, InputError, "must return a list of nodes"),
    ],
)
def test_a_faulty_placement_is_explained(code, options, error, words):
    name = named(placement, code, **{"compiled": False} | options)
    with pytest.raises(error, match=words):
        starts(jobs(4, (0, 5, 1)).on(read_machine({"nodes": SHARED})), "easy", {"place": name})
