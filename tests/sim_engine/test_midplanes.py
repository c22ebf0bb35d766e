"""Blue Gene/Q's boxes."""

import itertools
import math
import os

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, generate_workload, read_machine, read_workload, simulate
from sim_engine.effects.draws import job_draws
from sim_engine.effects.midplanes.boxes import WIRINGS, list_boxes, read_shapes, sizes_of
from tests.policies.test_effects_combined import POLICIES, WORLD, policy_named, workload_for
from tests.support.accounts import check_account
from tests.support.slow_boxes import SlowBoxes, owned
from tests.support.workloads import crowded, jobs, starts

LONG = bool(os.environ.get("SCHEDLAB_TEST_LONG"))
EASY = policies.make("easy")
REFUSED = ["class-aware", "batch-list", "fault-aware", "coschedule", "malleable", "round-robin"]
UNLIKE = ["wfp", "conservative", "slurm", "genetic", "power-cap", "catbatch", POLICIES[-1]]


def line(wiring="torus", **keys):
    return {"midplanes": {"grid": 4, "wiring": wiring, **keys}}


def test_a_line_of_four_holds_two_meshes_of_two_but_one_torus():
    pair = jobs(4, (0, 10, 2), (0, 10, 2), (0, 10, 1), (0, 10, 1))
    assert starts(pair, "fcfs", effects=line()) == [0, 10, 10, 10]
    assert starts(pair, "easy", effects=line()) == [0, 10, 0, 0]  # single midplanes need no cable
    assert starts(pair, effects=line("mesh", sensitive=0)) == [0, 0, 10, 10]
    assert starts(pair, effects=line("cfca", sensitive=0)) == [0, 0, 10, 10]
    assert starts(pair, effects=line("cfca", sensitive=1)) == [0, 10, 0, 0]


def test_metrics_of_a_small_case():
    metrics = simulate(jobs(400, (0, 10, 150), (0, 30, 200)), EASY, effects=line()).metrics
    assert metrics["stranded_capacity"] == 200 * 10 / (400 * 40)
    assert metrics["rounding_waste"] == 50 * 10 / (400 * 40)
    assert metrics["utilization"] == 0.5
    drained = simulate(jobs(4, (0, 10, 2), (0, 10, 4)), EASY, effects=line()).metrics
    assert (drained["stranded_capacity"], drained["loss_of_capacity"]) == (0, 0.25)


def test_a_mesh_slows_sensitive_jobs_of_several_midplanes():
    result = simulate(jobs(4, (0, 100, 2), (0, 100, 1)), EASY, effects=line("mesh", sensitive=1, mesh_overhead=0.25))
    assert result.jobs["end"].to_pylist() == [125, 100]
    assert result.metrics["mesh_slowed_rate"] == 0.5
    cut = simulate(jobs(4, (0, 100, 2)), EASY, effects=line("mesh", sensitive=1) | {"delays": "kill"})
    assert (cut.metrics["jobs_killed"], cut.metrics["makespan"]) == (1, 100)


def test_a_job_that_a_mesh_would_slow_past_the_reservation_is_not_backfilled():
    log = jobs(4, (0, 100, 1), (0, 10, 4), (0, 90, 2))
    assert starts(log, effects=line("mesh", sensitive=1, mesh_overhead=0.1))[1:] == [100, 0]
    assert starts(log, effects=line("mesh", sensitive=1, mesh_overhead=0.2))[1:] == [100, 112]


@pytest.mark.parametrize("name", ["easy", "wfp", "conservative", "replan", "slurm"])
def test_a_reservation_holds_cables_against_a_stream_of_small_jobs(name):
    """By a count of nodes, the small ones would leave room for the second job at any time."""
    log = jobs(8, (0, 100, 2), (1, 10, 4), *((50 * at, 100, 2) for at in range(1, 40)))
    effects = {"midplanes": {"grid": "2x4", "shapes": "1,1x2,2x2"}}
    assert starts(log, name, effects=effects)[1] == 100
    assert starts(log, "first-fit", effects=effects)[1] > 2000


@pytest.mark.parametrize("wiring", WIRINGS)
@pytest.mark.parametrize(("policy", "grid"), [*itertools.product(["easy", "conservative"], [(2, 4), (6,), (3, 4)])])
def test_agrees_with_the_slow_model(policy, grid, wiring):
    for seed in range(30 if LONG else 2):
        log = crowded(seed, 30, math.prod(grid))
        is_sensitive = job_draws(log, seed, "bandwidth-sensitive") < 0.3
        forms = [WIRINGS[wiring][0 if sensitive else -1] for sensitive in is_sensitive]
        slowed = wiring == "mesh" and policy == "easy"  # under conservative, each delay begins the plan anew
        keys = {"grid": "x".join(map(str, grid)), "wiring": wiring}
        keys |= {"mesh_overhead": int(slowed)} if wiring == "mesh" else {}
        slow = SlowBoxes(log, grid, forms, 1 + slowed * is_sensitive * (log.size > 1))
        assert starts(log, policy, seed=seed, effects={"midplanes": keys}) == slow.starts(policy)


def check_ownership(simulation, grid, shapes, wiring):
    """Run it instant by instant."""
    boxes, state = list_boxes(grid, read_shapes(grid, shapes), wiring), simulation.state
    box_of, forms = simulation.effects["midplanes"].box, np.repeat(WIRINGS[wiring], len(boxes) // len(WIRINGS[wiring]))
    parts = [owned(grid, box.corner, box.sides, form) for box, form in zip(boxes, forms, strict=True)]
    for time in np.unique(simulation.copy().result().attempts["start"]):
        simulation.run(until=time)
        running = state.running[: state.running_count]
        held = [part for job in running for part in parts[box_of[job]]]
        assert len(held) == len(set(held))
        midplanes = [math.prod(boxes[box_of[job]].sides) for job in running]
        assert np.multiply(midplanes, state.machine_size // math.prod(grid)).tolist() == state.size[running].tolist()


@pytest.mark.parametrize("wiring", WIRINGS)
@pytest.mark.parametrize("name", ["easy", "conservative", "first-fit", "easy++"])
def test_nothing_of_mira_is_owned_twice(name, wiring):
    log = generate_workload(300, 49_152, load=1.2, users=5, seed=len(name))
    simulation = Simulation(log, policies.make(name), effects={"midplanes.wiring": wiring}, overrun=True)
    check_ownership(simulation, (2, 3, 4, 4), None, wiring)


@pytest.mark.parametrize("name", POLICIES if LONG else [*REFUSED, *UNLIKE], ids=lambda name: name.partition("#")[0])
def test_every_policy_runs_with_all_other_effects_or_is_refused(name):
    seed = POLICIES.index(name) % 2
    effects = {key: value for key, value in WORLD.items() if key not in ("failures", "alarms", "interference")}
    effects |= {"checkpoint": {"interval": "1h", "cost": 20}, "power.cap": 10_000, "replication.share": 0.2}
    effects |= {"midplanes": {"grid": "3x4", "wiring": "mesh"}}
    arguments = workload_for(name, seed), policy_named(name)
    if name in REFUSED:
        with pytest.raises(InputError, match=r"cannot be used with the effect 'midplanes'|needs the effect"):
            Simulation(*arguments, effects=effects)
        return
    simulation = Simulation(*arguments, seed=seed, effects=effects)
    check_ownership(simulation, (3, 4), None, "mesh")
    assert check_account(simulation).metrics["time_above_cap"] == 0


def test_a_window_on_a_described_machine_takes_replicas_and_boxes():
    window = crowded(2, span=40).on(read_machine({"user_max_running": 2})).window(1100, 1300, warmup=100)
    effects = {"midplanes.grid": "2x4", "replication.share": 0.3, "corruption.node_mtbf": "1y"}
    sizes = simulate(window, EASY, effects=effects).jobs["size"].to_pylist()
    assert sizes == [{1: 2, 2: 3, 3: 4, 4: 6, 8: 8}[size] for size in window.size]


def test_a_grid_of_one_midplane_per_job_changes_nothing():
    log = generate_workload(200, 1, load=0.9, seed=1)
    assert starts(log, effects={"midplanes.grid": 1}) == starts(log)


@pytest.mark.parametrize("keys", [{"nodes": {"n": {"count": 8, "speed": 2}}}, {"user_max_running": 2}])
@pytest.mark.parametrize("name", ["easy", "conservative"])
def test_on_a_described_machine(name, keys):
    log = crowded(3).on(read_machine(keys | {"maintenance": {"start": 200, "duration": 50}}))
    simulation = Simulation(log, policies.make(name), effects={"midplanes.grid": "2x4"})
    check_ownership(simulation, (2, 4), None, "torus")


def test_stranded_capacity_by_the_second():
    policy = policies.make("easy", {"estimate": "scaled", "estimate.factor": 0.5, "correct": "resubmit"})
    result = simulate(crowded(5), policy, effects={"midplanes.grid": "2x4"})
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    log, lost = result.workload, 0
    for time in np.arange(log.submit[0], end.max()):
        runs = (start <= time) & (time < end)
        waits = (log.submit <= time) & (time < result.jobs["end"].to_numpy())
        waits[result.attempt_rows[runs]] = False
        idle = 8 - size[runs].sum()
        lost += idle * (log.size[waits] <= idle).any()
    assert min(lost, result.metrics["interruptions"]) > 0
    assert result.metrics["stranded_capacity"] == pytest.approx(lost / 8 / result.metrics["makespan"])


def test_jobs_larger_than_any_box_are_set_aside():
    result = simulate(jobs(4, (0, 10, 3), (0, 10, 1)), EASY, effects=line(shapes=[1, 2]))
    assert result.workload.set_aside == {"larger_than_any_box": 1}
    assert result.metrics["unfinished_work"] == 30


@pytest.mark.parametrize(
    ("effects", "machine", "message"),
    [
        ({"midplanes": True}, {}, "96 midplanes do not divide the 4 nodes"),
        ({"midplanes.grid": "4x0"}, {}, "midplanes.grid.*such as 2x3x4x4"),
        ({"midplanes.grid": "8x12x16x16x2"}, {}, "Count midplanes"),
        ({"midplanes.grid": "7x7x7"}, {}, "List fewer shapes"),
        (line(shapes="1,5"), {}, "midplanes.shapes.*no box of '5'"),
        (line(shapes="2x2"), {}, "no box of '2x2'"),
        (line(shapes=[]), {}, "midplanes.shapes"),
        (line(sensitive=0.5), {}, "sensitive: it has no effect"),
        (line("cfca", mesh_overhead=0.5), {}, "mesh_overhead: it has no effect"),
        (line() | {"failures.node_mtbf": "1y"}, {}, "cannot be used with the effect 'failures'"),
        (line() | {"contention": True}, {}, "cannot be used with the effect 'contention'"),
        (line() | {"malleability": True}, {}, "cannot be used with the effect 'malleability'"),
        (line() | {"interference": True}, {}, "cannot be used with the effect 'interference'"),
        (line(), {"nodes": {"n": {"count": 2, "cores": 2}}}, "whole, equal nodes"),
        (line(), {"maintenance": {"start": 0, "duration": 5, "size": 1}}, "which midplanes"),
        (line(shapes=[1, 4]), {"max_in_use": 3}, "exceed"),
    ],
)
def test_refusals(effects, machine, message):
    with pytest.raises(InputError, match=message):
        simulate(jobs(4, (0, 10, 3)).on(read_machine(machine)), EASY, effects=effects)


@pytest.mark.slow
def test_mira(data):
    assert sizes_of(read_shapes((2, 3, 4, 4), None)).tolist() == [1, 2, 4, 8, 16, 24, 32, 48, 64, 96]
    log = read_workload("mira-2018")
    results = [simulate(log, EASY, effects={"midplanes.wiring": wiring}).metrics for wiring in ("torus", "cfca")]
    assert [metrics["jobs"] for metrics in results] == [22_508] * 2
    assert results[1]["stranded_capacity"] < results[0]["stranded_capacity"]
