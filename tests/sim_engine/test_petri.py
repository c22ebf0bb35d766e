"""The Petri-net simulator, and the cluster's net against the engine and the closed forms."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import policies
from sim_engine import InputError, Workload, run_petri, simulate
from sim_engine.models.petri.net import Arc, Net, Place, Transition
from sim_engine.models.petri.resilience import replicated_mtbf
from sim_engine.models.petri.run import PetriRun
from sim_engine.models.petri.settings import read_settings
from sim_engine.reliability import daly_interval, segment_time
from tests.support.workloads import crowded, jobs

POWER = {"power.node_watts": 300, "power.idle_watts": 100}


def column(workload, name, settings):
    return run_petri(workload, settings).jobs[name].to_pylist()


def test_time_priority_and_guards():
    waiting, server, served = Place("waiting", int, key=lambda n: n), Place("server"), Place("served", tuple)

    def serve(name, **options):
        def fire(now, number, _):
            return [served((name, number, now)), server(None, 10)]

        return Transition(name, [Arc(waiting), Arc(server)], fire, **options)

    transitions = [serve("any"), serve("even", guard=lambda number, _: number % 2 == 0, priority=1)]
    list(Net(transitions, [waiting(3), waiting(2), waiting(1, 10), waiting(0, 45), server(None)]).run())
    assert list(served) == [("even", 2, 0), ("any", 1, 10), ("any", 3, 20), ("even", 0, 45)]
    with pytest.raises(TypeError, match="waiting holds int"):
        Net([], [waiting("text")])


def test_a_token_that_is_taken_early_does_not_come_due():
    timer, reset, rang = Place("timer", str, key=str), Place("reset", str), Place("rang", float)
    transitions = [
        Transition("ring", [Arc(timer)], lambda now, _: [rang(now)]),
        Transition("reset", [Arc(reset), Arc(timer, match=str, early=True)], lambda now, key, _: [timer(key, 10)]),
    ]
    list(Net(transitions, [timer("a", 10), timer("b", 12), reset("a", 5)]).run())
    assert list(rang) == [12, 15]


@pytest.mark.parametrize("seed", range(12))
def test_without_cap_or_failures_it_is_the_engines_fcfs(seed):
    workload = crowded(seed, 80)
    net, engine = run_petri(workload, POWER), simulate(workload, policies.make("fcfs"))
    for name in ("job_id", "start", "end", "wait"):
        assert net.jobs[name].to_pylist() == engine.jobs[name].to_pylist()
    for name in ("mean_wait", "p99_wait", "mean_bounded_slowdown", "utilization", "makespan", "jobs_killed"):
        assert net.metrics[name] == pytest.approx(engine.metrics[name])
    watts = 8 * (100 + 200 * engine.metrics["utilization"])
    assert net.metrics["energy_joules"] == pytest.approx(watts * engine.metrics["makespan"])


def test_under_a_cap_it_is_the_engines_fcfs():
    workload, settings = replace(crowded(5, 80), machine_size=20), POWER | {"power.cap": 3900}
    net, engine = run_petri(workload, settings), simulate(workload, policies.make("fcfs"), effects=settings)
    assert net.jobs["start"].to_pylist() == engine.jobs["start"].to_pylist()
    for name in ("energy_joules", "peak_watts"):
        assert net.metrics[name] == pytest.approx(engine.metrics[name])


@pytest.mark.parametrize("interval", [15, "daly"])
@pytest.mark.slow
def test_under_failures_it_agrees_with_the_engine(interval):
    workload, names = crowded(1, 150, span=700), ("mean_wait", "mean_response", "utilization", "interruptions")
    names += ("recovery_time",)
    settings = {"failures.node_mtbf": 600, "failures.repair": 20, "checkpoint.interval": interval, "checkpoint.cost": 4}
    runs = [
        (
            run_petri(workload, settings | {"seed": seed}),
            simulate(workload, policies.make("fcfs"), seed=seed, effects=settings),
        )
        for seed in range(20)
    ]
    for name in names:
        net, engine = np.array([[run.metrics[name] for run in pair] for pair in runs]).T
        assert abs(net.mean() - engine.mean()) < 3.5 * ((net.var() + engine.var()) / 20) ** 0.5 < 0.25 * net.mean(), (
            name
        )


def test_a_cap_on_equal_jobs_is_a_smaller_machine():
    small = crowded(3, 80)
    capped = column(replace(small, machine_size=20), "start", POWER | {"power.cap": 20 * 100 + 8 * 200})
    assert capped == simulate(small, policies.make("fcfs")).jobs["start"].to_pylist()


@pytest.mark.parametrize(
    ("capping", "levels", "replicate"), list(itertools.product(("block", "allocate", "dvfs"), (1, 3), (False, True)))
)
def test_nodes_power_and_time_add_up(capping, levels, replicate):
    settings = POWER | {"power.cap": 2100, "petri.capping": capping, "petri.spread": 0.5, "petri.replicate": replicate}
    settings |= {"failures.node_mtbf": 500, "failures.repair": 30, "failures.shape": 0.7, "petri.global_every": levels}
    settings |= {"checkpoint.interval": 15, "checkpoint.cost": 4, "checkpoint.restart": 5}
    workload = crowded(levels, 120, span=100)
    run = PetriRun(workload, read_settings(settings))
    cluster, fired = run.cluster, set()
    for transition in run.steps():
        fired.add(transition.name)
        busy = sum(holding.nodes for holding in cluster.busy)
        assert cluster.free.first + busy + len(cluster.down) == 8
        assert cluster.free.first >= 0
        assert cluster.budget.first == pytest.approx((busy, sum(item.nodes * item.dynamic for item in cluster.busy)))
        assert len(cluster.busy) == len(cluster.running) + len(cluster.checkpointing) + len(cluster.recovering)
    assert {"fail in Running", "commit", "restart"} <= fired
    assert ("throttle" in fired, "start from aside" in fired) == (capping == "dvfs", capping == "allocate")
    result = run.result()
    metrics = result.metrics
    assert metrics["peak_watts"] <= 2100
    assert metrics["jobs"] + metrics["jobs_refused"] == len(workload)
    if capping != "dvfs" and not replicate:
        useful = (np.minimum(workload.runtime, workload.limit) * workload.size)[[job.number for job in cluster.done]]
        parts = useful.sum() + metrics["work_redone"] + metrics["checkpoint_overhead"] + metrics["recovery_time"]
        assert parts == pytest.approx(metrics["utilization"] * 8 * metrics["makespan"])


def lone_jobs(count, runtime, size, machine_size):
    """Each has the machine to itself."""
    same = np.ones(count, int)
    return Workload.from_arrays(submit=0 * same, runtime=runtime * same, size=size * same, machine_size=machine_size)


def assert_mean(times, expected):
    assert abs(np.mean(times) - expected) < 4 * np.std(times) / len(times) ** 0.5 < 0.1 * expected


@pytest.mark.parametrize(("size", "repair"), [(1, 900), (4, 0)])
def test_a_lone_job_takes_the_time_of_the_closed_form(size, repair):
    settings = {"failures.node_mtbf": 6000 * size, "failures.repair": repair}
    settings |= {"checkpoint.interval": 3600, "checkpoint.cost": 600, "checkpoint.restart": 1200}
    ends = column(lone_jobs(700, 3 * 3600, size, size), "end", settings)
    assert_mean(np.diff(ends, prepend=0), segment_time(3600, [600, 600, 0], 1200, repair, 6000).sum())


def test_checkpoints_follow_each_interval_but_the_last():
    workload, settings = jobs(4, (0, 100, 4)), {"checkpoint.interval": 20, "checkpoint.cost": 7}
    assert column(workload, "end", settings) == [128]
    assert column(workload, "end", settings | {"petri.global_every": 3, "petri.local_cost": 1}) == [110]
    long = jobs(4, (0, 10.5 * daly_interval(1e-3, 1e9), 4))
    assert run_petri(long, {"checkpoint.cost": 1e-3, "failures.node_mtbf": 4e9}).metrics["checkpoint_overhead"] == (
        pytest.approx(4 * 10 * 1e-3)
    )


@pytest.mark.parametrize(("severe", "segments"), [(0, (500, [50, 50, 200, 50, 50, 0])), (1, (1500, [300, 100]))])
def test_two_levels_lie_between_two_closed_forms(severe, segments):
    settings = {"failures.node_mtbf": 2000, "failures.repair": 0, "checkpoint.interval": 500, "checkpoint.cost": 200}
    settings |= {"petri.global_every": 3, "petri.local_cost": 50, "petri.severe": severe}
    settings |= {"checkpoint.restart": 0, "petri.local_restart": 0}
    ends = column(lone_jobs(500, 3000, 1, 1), "end", settings)
    assert_mean(np.diff(ends, prepend=0), segment_time(*segments, 0, 0, 2000).sum())


def test_a_replicated_job_stops_only_when_a_pair_has_died():
    lives = np.random.default_rng(0).exponential(1000, (20_000, 3, 2))
    assert_mean(lives.max(axis=2).min(axis=1), replicated_mtbf(3, 1000))
    settings = {"failures.node_mtbf": 1000, "failures.repair": 0, "petri.replicate": True}
    stops = column(lone_jobs(1500, 500, 3, 6), "interruptions", settings)
    assert_mean(np.array(stops) == 0, (1 - (1 - np.exp(-0.5)) ** 2) ** 3)


def test_weibull_nodes_fail_at_their_mean_rate_from_the_start():
    settings = {"failures.node_mtbf": 1000, "failures.repair": 1e6, "failures.shape": 0.5}
    run = PetriRun(jobs(20_000, (50, 1e9, 1)), read_settings(settings))
    next(step for step in run.steps() if run.net.now > 60)
    assert len(run.cluster.down) == pytest.approx(20_000 * 10 / 1000, rel=0.25)  # new nodes would give 13 times this


def test_the_frequency_of_least_energy():
    frequencies = np.arange(30, 101, 2) / 100
    settings = {"power.node_watts": 350, "petri.static_watts": 100}
    runs = [run_petri(jobs(1, (0, 100, 1)), settings | {"petri.frequency": item}) for item in frequencies]
    best = frequencies[np.argmin([run.metrics["energy_joules"] for run in runs])]
    assert best == pytest.approx((100 / (2 * 250)) ** (1 / 3), abs=0.01)


def test_throttling_and_restoring():
    settings = {"power.node_watts": 80, "power.cap": 80, "petri.capping": "dvfs", "petri.levels": 2}
    result = run_petri(jobs(2, (0, 100, 1), (20, 20, 1)), settings | {"petri.cpu_bound": 0.5})
    assert result.jobs["end"].to_pylist() == [110, 50]
    assert result.timeline["watts"].to_pylist() == [80, 20, 80, 0]


def test_a_job_stands_aside_for_power_until_its_patience_ends():
    workload = jobs(8, (0, 100, 2), (1, 10, 4), (2, 10, 1), (60, 10, 1))
    settings = {"power.node_watts": 1, "power.cap": 4}
    assert column(workload, "start", settings) == [0, 100, 110, 110]
    settings |= {"petri.capping": "allocate"}
    assert column(workload, "start", settings) == [0, 100, 2, 60]
    assert column(workload, "start", settings | {"petri.patience": 50}) == [0, 100, 2, 110]


def test_jobs_that_can_never_finish_are_reported():
    result = run_petri(jobs(4, (0, 10, 4), (0, 10, 2), (0, 10, 1)), POWER | {"power.cap": 900, "petri.replicate": True})
    assert result.set_aside == {"too_large_to_replicate": 1, "above_cap": 1}
    with pytest.raises(InputError, match="job 2 has not finished"):
        run_petri(jobs(1, (0, 1e-3, 1), (0, 1e6, 1)), {"failures.node_mtbf": 10, "max_events": 500})


def test_sections_are_switched_as_effects_are_and_keys_come_in_any_order():
    failing = {"failures.node_mtbf": 100}
    assert read_settings(failing | {"checkpoint": True}) == read_settings(failing | {"checkpoint.interval": "daly"})
    assert read_settings(failing | {"checkpoint": False}) == read_settings(failing)
    assert read_settings({"failures.repair": 5, "failures": {"node_mtbf": 100}}).failures.repair == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"power.cap": 5}, "power.node_watts: this key is required"),
        ({"power.node_wats": 5}, "Did you mean 'node_watts'"),
        (POWER | {"power.cap": 5}, "power.cap: no job fits"),
        (POWER | {"power.idle_watts": 301}, "power.idle_watts: it is 301"),
        (POWER | {"petri.capping": "dvfs"}, "petri.capping: it does nothing without power.cap"),
        ({"petri.severe": 0.5}, "without petri.global_every"),
        ({"checkpoint.cost": 5}, "daly needs failures.node_mtbf"),
        ({"checkpoint.cost": 5, "checkpoint.interval": "often"}, "Give young, daly or a duration"),
        ({"power": 1, "power.cap": 1}, "both whole and by its keys"),
        ({"checkpoint.cost": 5, "checkpoint": False}, "both whole and by its keys"),
        ({"seed": True}, "seed: it is true"),
        ({"petri.global_every": 10**400}, "petri.global_every: the value is 1000"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        run_petri(jobs(1, (0, 1, 1)), settings)
