"""The effect `interference` in a replay."""

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, generate_workload, read_machine, read_workload, simulate, write_workload
from sim_engine.core.state import Batch
from sim_engine.effects.interference.neighbors import foresee
from sim_engine.effects.interference.settings import Interference, fitting_topology
from sim_engine.interconnect.shapes import read_shape
from sim_engine.logs.anonymizing import anonymized
from tests.support.machines import with_columns
from tests.support.slow_links import slow_slowdowns
from tests.support.workloads import jobs

SMALL = "dragonfly:p=2,a=4,h=2"
EASY = policies.make("easy")
BANDWIDTH_ONLY = {"fraction": 1, "heavy": 1, "heavy_flits": 1e12, "reference": "own"}


def replay(workload, policy=EASY, others=(), **keys):
    return Simulation(workload, policy, effects={"interference": keys, **dict(others)})


def neighbors_of(simulation):
    return simulation.effects["interference"].neighbors


def test_without_communication_it_is_the_plain_replay():
    log = generate_workload(400, 72, load=0.9, seed=1)
    plain, result = simulate(log, EASY), replay(log, fraction=0).result()
    assert result.jobs.select(plain.jobs.column_names) == plain.jobs
    assert result.metrics["max_interference_slowdown"] == 1 < result.metrics["mean_groups"]
    assert replay(log, fraction=0.3).result().jobs["end"] != plain.jobs["end"]


def test_two_jobs_on_one_bottleneck_take_twice_as_long():
    """Two routers with one link each way. The first job has nodes 3 and 4, and the second then gets 2 and 5."""
    log = jobs(8, (0, 900, 2, 900), (0, 10, 1, 10), (0, 100, 2, 100), (10, 300, 2, 400))
    result = replay(log, topology="mesh:k=2,n=1,p=4", **BANDWIDTH_ONLY).result()
    assert result.jobs["end"].to_pylist() == pytest.approx([900, 10, 10 + 2 * 90, 10 + 2 * 90 + 210])
    assert result.jobs["interference_slowdown"].to_pylist() == pytest.approx([1, 1, 1.9, 1.3])
    expected = {"interference_delay": 2 * 2 * 90, "jobs_overrun": 1, "mean_neighbor_slowdown": 1.3, "jobs_killed": 0}
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)

    killed = replay(log, others={"delays": "kill"}, topology="mesh:k=2,n=1,p=4", **BANDWIDTH_ONLY).result()
    assert killed.jobs["end"].to_pylist() == pytest.approx([900, 10, 100, 100 + 255])
    assert killed.metrics["jobs_overrun"] == killed.metrics["jobs_killed"] == 1


@pytest.mark.parametrize(("topology", "group"), [(SMALL, 8), ("dragonfly2d:p=2,rows=2,columns=2,h=2", 8)])
def test_under_min_jobs_in_separate_groups_never_interfere(topology, group):
    random = np.random.default_rng(0)
    log = jobs(72, *((10 * at, random.integers(20, 90), group * random.integers(1, 4), 99) for at in range(200)))
    keys = {"topology": topology, "fraction": 0.9, "reference": "own"}
    assert replay(log, routing="min", **keys).result().jobs["end"] == simulate(log, EASY).jobs["end"]
    assert replay(log, routing="valn", **keys).result().metrics["mean_neighbor_slowdown"] > 1.01


MIGRATING = {"failures": {"node_mtbf": "2d", "repair": 60}, "alarms": {"recall": 1, "lead": "1h"}}


@pytest.mark.parametrize(
    ("policy", "others", "keys", "happens"),
    [
        (EASY, {}, {"routing": "min"}, "mean_groups"),
        (EASY, {}, {"routing": "valg", "reference": "own", "reference_use": 0.2, "global_bandwidth": 0.5}, "jobs"),
        (policies.make("malleable"), {"malleability.share": 1}, {"routing": "min"}, "resizes"),
        (policies.make("easy", {"migrate": "knapsack"}), MIGRATING, {"routing": "min"}, "migrations"),
    ],
)
def test_at_any_time_the_rates_are_those_of_the_nodes_held(policy, others, keys, happens):
    log = generate_workload(60, 24, load=0.9, seed=3)
    keys = {"topology": "dragonfly:p=2,a=3,h=1", "fraction": 0.5, "patterns": "uniform,stencil,ring,bisection"} | keys
    simulation, seen = replay(log, policy, others, **keys), []
    effect, state, neighbors = simulation.effects["interference"], simulation.state, neighbors_of(simulation)
    for time in np.linspace(log.submit[0], log.submit[-1], 40):
        simulation.run(until=time)
        held = {job: np.flatnonzero(neighbors.nodes.owner == job) for job in state.running[: state.running_count]}
        for job, slowdown in slow_slowdowns(Interference(**keys), log, held).items():
            assert 1 / state.progress.pace[job * (len(state.effects) + 1) + effect.number] == pytest.approx(
                slowdown, rel=1e-3
            )
            seen.append(slowdown)
    assert np.ptp(seen) > 0.1
    assert simulation.result().metrics[happens] > 1
    assert not neighbors.loads.use.any()
    assert not neighbors.loads.jam.any()


def test_the_column_is_the_time_run_over_the_time_logged():
    log = generate_workload(300, 72, load=0.8, seed=2)
    result = replay(log, fraction=0.6, routing="min").result()
    run = np.subtract(result.jobs["end"], result.jobs["start"])
    slowdown = result.jobs["interference_slowdown"].to_numpy()
    assert slowdown == pytest.approx(run / np.minimum(log.runtime, log.limit))
    assert result.metrics["jobs_overrun"] == np.count_nonzero(run > log.limit * (1 + 1e-9)) > 0
    assert slowdown.min() < 1 <= result.jobs["neighbor_slowdown"].to_numpy().min()
    assert min(result.metrics["response_ratio"], result.metrics["makespan_ratio"]) >= 1


def test_a_job_that_is_faster_than_logged_does_not_beat_the_bounds():
    result = replay(jobs(72, (0, 100, 6, 100)), reference="random", fraction=0.9, heavy=0, overhead=0).result()
    assert result.metrics["makespan"] < 50
    assert result.metrics["makespan_ratio"] >= 1


def test_a_paired_job_talks_from_the_nodes_that_it_runs_on():
    log = jobs(16, (0, 1000, 16, 1000), (1, 100, 16, 100))
    others = {"contention": {"pressure": 0}}
    result = replay(
        log,
        policies.make("easy", {"backfill": "blind-coschedule"}),
        others,
        topology=SMALL,
        routing="min",
        patterns="uniform",
        **BANDWIDTH_ONLY,
    ).result()
    assert result.jobs["start"].to_pylist() == [0, 1]
    assert result.jobs["interference_slowdown"][1].as_py() == pytest.approx(2)


def test_foreseeing_tells_what_a_start_will_do_and_changes_nothing():
    log = jobs(72, (0, 500, 5, 500), (0, 10, 9, 10), (0, 500, 13, 500), (0, 500, 1, 500), (20, 100, 22, 100))
    simulation = replay(log, topology=SMALL, routing="valn", fraction=0.7, heavy=1, reference="random").run(until=15)
    twin, neighbors, state = simulation.copy(), neighbors_of(simulation), simulation.state
    before, use = neighbors.slowdown.copy(), neighbors.loads.use.copy()
    free, state.estimate[4] = np.flatnonzero(neighbors.nodes.owner < 0), 100  # as it will be on arrival
    for nodes in (free[-22:], free[21::-1]):
        foresee(neighbors, state, 4, Batch(job=nodes, key=np.zeros(22)), 22)
    assert use.any()
    assert np.array_equal(neighbors.loads.use, use)
    after, running = neighbors_of(simulation.run(until=20)).slowdown, [0, 2, 3]  # all of which outlast the job
    lost = 100 * after[4] * (1 - before[running] / after[running]) @ log.size[running]
    assert (neighbors.own, neighbors.lost) == pytest.approx((after[4], lost))
    assert lost > 10
    assert simulation.result().jobs == twin.result().jobs


def test_columns_overrule_the_keys_where_they_say_something(tmp_path):
    cells = ["0,Many to Many,HEAVY", "0.9,,light", ",,", "-1,ring,heavy"]
    rows = ["submit,runtime,size,Comm fraction,comm_pattern,kind", *(f"0,5,2,{some}" for some in cells)]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    write_workload(read_workload(tmp_path / "log.csv", 72, mapping={"comm_class": "kind"}), tmp_path / "again.csv")
    log, _ = anonymized(read_workload(tmp_path / "again.csv"))
    traits = Interference(fraction=0.3, patterns="stencil", heavy=0).traits(log, 0)
    assert [column.tolist() for column in traits] == [[0, 0.9, 0.3, 0.3], [1, 2, 2, 3], [True, False, False, True]]
    notes = Interference(fraction=0.3, topology=SMALL).notes(
        with_columns(generate_workload(2, 72), comm_fraction=[0, 1])
    )
    assert [("changes nothing" in note, "comm_pattern" in note) for note in notes] == [(True, False), (False, True)]
    drawn = Interference(patterns="ring=3, uniform", heavy=0.2).traits(generate_workload(4000, 72), 0)
    assert [*np.bincount(drawn.pattern) / 4000, drawn.heavy.mean()] == pytest.approx([0.25, 0, 0, 0.75, 0.2], abs=0.02)


def test_the_default_topology_fits_the_machine():
    assert read_shape(fitting_topology(4360)) == read_shape("theta")
    assert read_shape(fitting_topology(1056)) == read_shape("dragonfly:p=4,a=8,h=4")
    for nodes in (1, 6, 7, 100, 343, 2550, 2551, 24_576):
        assert nodes <= read_shape(fitting_topology(nodes)).nodes <= max(4, 1.2 * nodes + 9)
    assert replay(jobs(1, (0, 5, 1, 5))).result().metrics["mean_interference_slowdown"] == 1
    assert replay(jobs(4, (0, 5, 3, 5)), topology="fattree:k=4,n=1").result().metrics["makespan"] == 5


@pytest.mark.parametrize(
    ("keys", "columns", "message"),
    [
        ({"topology": SMALL}, {}, "interference.topology: .* has 72 nodes, and the machine 100"),
        ({"topology": "dragonfl"}, {}, "interference.topology: .*dragonfly"),
        ({"topology": "torus:k=32,n=3"}, {}, "interference.topology: .* too large"),
        ({"topology": "torus:k=10", "routing": "par"}, {}, "interference.routing: par does not fit a torus"),
        ({"topology": "torus:k=10", "global_bandwidth": 0.5}, {}, "interference.global_bandwidth: .* no global"),
        ({"routing": "ugal"}, {}, "interference.routing: there is no routing"),
        ({"patterns": "stencl=2"}, {}, "interference.patterns: .*stencil"),
        ({"patterns": "ring=0"}, {}, "no pattern any weight"),
        ({"patterns": "ring=-1"}, {}, "weight of ring"),
        ({"patterns": "ring,ring"}, {}, "twice"),
        ({"fraction": 20}, {}, "interference.fraction"),
        ({}, {"comm_fraction": [0.1, 30]}, "job 2 has comm_fraction 30"),
        ({}, {"comm_fraction": ["a", "b"]}, "must hold numbers"),
        ({}, {"comm_class": ["heavy", "medium"]}, "job 2: there is no comm_class"),
    ],
)
def test_bad_input_is_named(keys, columns, message):
    with pytest.raises(InputError, match=message):
        replay(with_columns(jobs(100, (0, 5, 1, 5), (0, 5, 1, 5)), **columns), **keys)


def test_machines_that_it_cannot_serve_are_refused():
    with pytest.raises(InputError, match=r"interference\.topology: there is no default"):
        replay(jobs(100_000, (0, 5, 1, 5)))
    shared = read_machine({"nodes": {"cpu": {"count": 4, "cores": 8, "shared": True}}})
    with pytest.raises(InputError, match="interference: it cannot be used with shared nodes"):
        replay(jobs(32, (0, 5, 1, 5)).on(shared))


def test_on_a_described_machine_a_rank_is_a_node():
    machine = read_machine({"nodes": {"cpu": {"count": 72, "cores": 4}}})
    rows = [(0, 50, 5, 90), (0, 80, 20, 90), (5, 70, 30, 90), (60, 30, 12, 90)]
    by_cores = jobs(288, *((submit, run, 4 * size, limit) for submit, run, size, limit in rows)).on(machine)
    ends = [replay(log, fraction=0.8).result().jobs["end"].to_pylist() for log in (by_cores, jobs(72, *rows))]
    assert ends[0] == pytest.approx(ends[1])
    assert ends[0] != [50, 80, 75, 90]
