"""The `place` stages that go by the network."""

import os
import weakref

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, generate_workload, read_machine, simulate
from sim_engine.base.garbage_collection import collector_paused
from sim_engine.effects.interference.settings import Interference
from sim_engine.interconnect.placement import PLACEMENTS
from sim_engine.workloads.arrays import with_column
from tests.policies.test_effects_combined import OWN, POLICIES, WORLD, policy_named, workload_for
from tests.support.accounts import check_account
from tests.support.machines import with_columns
from tests.support.slow_placement import SlowAware, closest, drawn
from tests.support.workloads import jobs, untied

LONG = bool(os.environ.get("SCHEDLAB_TEST_LONG"))
AWARE = "interference-aware"
TINY = {"topology": "dragonfly:p=2,a=3,h=1", "routing": "min", "fraction": 0.6, "global_bandwidth": 0.5}
UNLIKE = ["conservative", "slurm", "class-aware", "coschedule", "malleable", "genetic", "dvfs", "batch-list"]
# Two routers of four nodes. Jobs that span both share the one link, and then take twice as long.
BRIDGE = {"topology": "mesh:k=2,n=1,p=4", "fraction": 1, "heavy": 1, "heavy_flits": 1e12, "sharing": 1}
BRIDGE |= {"reference": "own", "patterns": "ring"}


def aware(name="easy", **values):
    return policies.make(name, {"place": AWARE} | {f"place.{key}": value for key, value in values.items()})


@pytest.mark.parametrize("name", PLACEMENTS)
def test_each_job_gets_the_nodes_that_its_placement_says(name):
    log = untied(1, 30, 24)
    simulation = Simulation(log, policies.make("fcfs", place=name), effects={"interference": TINY})
    neighbors = simulation.effects["interference"].neighbors
    starts, owner = simulation.copy().result().jobs["start"].to_numpy(), neighbors.nodes.owner
    for job, start in enumerate(starts):
        simulation.run(until=start)
        free, need = np.flatnonzero((owner < 0) | (owner >= job)).tolist(), log.size[job]
        size = {"contiguous": 0, "random-router": 2, "random-group": 6, "hybrid": int(neighbors.heavy[job])}.get(
            name, 1
        )
        expected = drawn(free, need, size, 24, job) if size else closest(free, need)
        assert np.flatnonzero(owner == job).tolist() == expected


@pytest.mark.parametrize(
    ("neighbors", "draws", "wait", "patience"), [(1, 1, 1, 0), (1, 2, 0.005, 300), (4, 1, 0.05, 100), (0, 0, 0, 1000)]
)
def test_aware_agrees_with_the_slow_model(neighbors, draws, wait, patience):
    values = {"neighbors": neighbors, "scatter": 0.1 * (neighbors > 1), "draws": draws}
    values, held = values | {"wait": wait, "patience": patience}, 0
    keys = TINY | {"reference": "own" if draws and patience else "contiguous"}  # against its own, no start is a gain
    for seed in range(8) if LONG else [6]:
        log = untied(seed, 25 if LONG else 16, 24, load=0.8)
        slow = SlowAware(log, Interference(**keys), **values)
        result = simulate(log, aware("fcfs", **values), effects={"interference": keys})
        assert result.jobs["start"].to_pylist() == pytest.approx(slow.starts())
        held += len(slow.deadline)
    assert bool(held) == bool(patience)


@pytest.mark.parametrize("name", ["fcfs", "first-fit", "easy", "conservative", "replan"])
@pytest.mark.parametrize(
    ("values", "start"), [({}, 100), ({"patience": 80}, 10), ({"wait": 100}, 10), ({"patience": 0}, 10)]
)
def test_a_job_waits_for_its_neighbour_only_if_that_pays_and_is_soon(name, values, start):
    """The second job spans the link and leaves a node free on each side, once the first and third have gone."""
    log = jobs(8, (0, 5, 1), (0, 100, 6), (0, 5, 1), (10, 1000, 2))
    result = simulate(
        log, aware(name, draws=0, **{"wait": 1, "patience": 90} | values), effects={"interference": BRIDGE}
    )
    assert result.jobs["start"].to_pylist() == pytest.approx([0, 0, 0, start])


@pytest.mark.parametrize("name", ["easy", "wfp", "conservative", "first-fit", "knapsack"])
def test_a_stream_of_short_jobs_cannot_prolong_a_hold(name):
    """A planned end is always near, and the harm never goes away: the long job has a node on each side."""
    log = jobs(8, (0, 5, 3), (0, 9000, 2), (12, 1000, 4), *((10 * at, 15, 1) for at in range(1, 99)))
    result = simulate(log, aware(name, draws=0, wait=0, patience=200), effects={"interference": BRIDGE})
    assert 200 <= result.jobs["start"].to_numpy()[log.size == 4].item() <= 212


def test_on_an_idle_machine_no_job_waits():
    log = jobs(24, *((1000 * at, 100, 2 + at) for at in range(20)))
    effects = {"interference": TINY | {"reference": "random"}}
    assert simulate(log, aware(wait=0, patience="1y"), effects=effects).metrics["max_wait"] == 0


def test_how_later_jobs_communicate_changes_no_decision():
    log = untied(2, 60, 24)
    patterns = np.where(np.arange(60) < 30, "uniform", [["uniform"], ["ring"]])
    first, second = (
        simulate(with_columns(log, comm_pattern=own), aware(wait=0.1), effects={"interference": TINY}).jobs["start"]
        for own in patterns
    )
    early = first.to_numpy() < log.submit[30]
    assert first.filter(early) == second.filter(early)
    assert first != second


def test_light_jobs_suffer_less_under_hybrid_than_at_random_and_aware_beats_both():
    log = generate_workload(600, 72, load=0.7, seed=1)
    scattered, hybrid, best = (
        simulate(log, policies.make("easy", place=name), effects={"interference.fraction": 0.5}).metrics
        for name in ("random-node", "hybrid", AWARE)
    )
    assert hybrid["light_interference_slowdown"] < scattered["light_interference_slowdown"]
    assert best["interference_delay"] < min(hybrid["interference_delay"], scattered["interference_delay"])


@pytest.mark.parametrize("name", POLICIES if LONG else UNLIKE, ids=lambda name: name.partition("#")[0])
def test_holds_go_with_every_policy_and_all_effects(name):
    seed, effects = POLICIES.index(name) % 2, WORLD | {"power.cap": 10_000} | OWN.get(name, {})
    settings = {**policy_named(name).settings, "place": AWARE, "place.wait": 0.01, "place.patience": "2h"}
    policy = policies.make(name, {key: value for key, value in settings.items() if key != "place.memory"})
    result = check_account(Simulation(workload_for(name, seed), policy, seed=seed, effects=effects))
    assert result.metrics["max_interference_slowdown"] > 1


@pytest.mark.parametrize("name", ["fcfs", "first-fit"])
def test_on_nodes_of_several_cores_it_decides_as_on_a_count_of_nodes(name):
    log, effects = untied(3, 60, 24), {"interference": TINY}
    in_cores = with_column(log.on(read_machine({"size": 96})), "size", 4 * log.size)
    in_cores = in_cores.on(read_machine({"nodes": {"n": {"count": 24, "cores": 4}}}))
    plain, described = (simulate(item, aware(name, wait=0.1), effects=effects).jobs for item in (log, in_cores))
    assert described["start"].to_pylist() == pytest.approx(plain["start"].to_pylist())
    assert plain != simulate(log, aware(name, patience=0), effects=effects).jobs


def test_a_finished_run_frees_its_arrays_without_the_collector():
    with collector_paused():
        simulation = Simulation(untied(0, 9, 24), aware(), effects={"interference": TINY})
        neighbors = weakref.ref(simulation.effects["interference"].neighbors)
        simulation.result()
        del simulation
        assert neighbors() is None


def test_refusals():
    log = jobs(8, (0, 10, 3), (0, 10, 3))
    for name in (*PLACEMENTS, AWARE):
        with pytest.raises(InputError, match=f"place={name} needs the effect 'interference'"):
            simulate(log, policies.make("easy", place=name))
    with pytest.raises(InputError, match="patience"):
        aware(patience="inf").build()
    mixed = log.on(read_machine({"nodes": {"a": {"count": 4}, "b": {"count": 4, "speed": 2}}}))
    with pytest.raises(InputError, match="one type of node"):
        simulate(mixed, aware(), effects={"interference": True})
    assert simulate(mixed, aware(patience=0), effects={"interference": True}).metrics["max_wait"] == 0
