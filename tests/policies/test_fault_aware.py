"""Placement by risk, and migration."""

import itertools

import numpy as np
import pytest

import policies
from policies.resilience.subsets import choose, new_items, offer
from sim_engine import InputError, Simulation, generate_workload, read_machine, simulate
from tests.support.accounts import check_account
from tests.support.workloads import jobs

LOG = generate_workload(600, 32, load=0.7, seed=2)
FAILING = {"failures.node_mtbf": "10d", "failures.repair": "1h"}


def lost(policy, settings=None, **effects):
    return check_account(Simulation(LOG, policies.make(policy, settings), effects=FAILING | effects)).metrics[
        "lost_work"
    ]


def scripted(tmp_path, failures, alarms, **more):
    (tmp_path / "f.csv").write_text("time,node,repair\n" + "".join(f"{time},{node},1000\n" for time, node in failures))
    (tmp_path / "a.csv").write_text("time,node\n" + "".join(f"{time},{node}\n" for time, node in alarms))
    return {"failures.log": str(tmp_path / "f.csv"), "alarms": {"file": str(tmp_path / "a.csv"), "lead": 100}} | more


@pytest.mark.parametrize("seed", range(20))
def test_the_knapsack_equals_enumeration(seed):
    random, items = np.random.default_rng(seed), new_items()
    weights, values, capacity = random.integers(1, 9, 9) * (1 + seed % 3), random.integers(1, 20, 9), 3 * seed
    for name, (weight, value) in enumerate(zip(weights.tolist(), values.tolist(), strict=True)):
        offer(items, name, weight, float(value))
    items.table.best = np.zeros(1)
    choose(items, capacity)
    subsets = np.array(list(itertools.product([1, 0], repeat=9)))
    subsets = subsets[subsets @ weights <= capacity]
    assert items.chosen[:9].tolist() == subsets[np.argmax(subsets @ values)].tolist()


def test_without_recall_or_memory_it_is_easy():
    effects = FAILING | {"alarms.recall": 0}
    wary = simulate(LOG, policies.make("fault-aware", {"place.memory": 0}), effects=effects)
    assert wary.metrics["interruptions"] > 20
    assert wary.attempts == simulate(LOG, policies.make("easy"), effects=FAILING).attempts


def test_a_perfect_predictor_with_spares_loses_no_work():
    perfect = {"alarms": {"precision": 1, "recall": 1, "lead": "10m"}, "failures.spares": 4}
    assert lost("fault-aware", {"migrate.cost": 0}, **perfect) == 0 < lost("easy", **perfect)


def test_placement_and_migration_each_spare_jobs():
    def struck(name, **stages):
        effects = FAILING | {"alarms": {"precision": 0.8, "recall": 0.8, "lead": "6h"}, "checkpoint": True}
        runs = (simulate(LOG, policies.make(name, **stages), seed=seed, effects=effects) for seed in range(8))
        return sum(run.metrics["interruptions"] for run in runs)

    assert struck("fault-aware") < struck("easy", place="fault-aware") < struck("easy")


@pytest.mark.parametrize("memory", ["1d", "inf"])
def test_a_job_avoids_a_node_with_an_alarm_before_one_that_failed_lately(tmp_path, memory):
    policy = policies.make("easy", {"place": "fault-aware", "place.memory": memory})
    effects = scripted(tmp_path, [(1, 1), (2050, 0), (2060, 1)], [(1990, 0)])
    for size, end in ((1, 2100), (2, 2060), (3, 2050)):
        workload = jobs(3, (0, 1, 1), (2000, 100, size))
        attempts = simulate(workload, policy, effects=effects).attempts
        assert min(time for time in attempts["end"].to_pylist() if time > 2000) == end


def test_the_one_spare_goes_to_the_job_with_more_to_lose(tmp_path):
    effects = scripted(tmp_path, [(590, 0), (590, 1)], [(500, 0), (500, 1)], **{"failures.spares": 1})
    result = check_account(
        Simulation(
            jobs(3, (0, 1000, 1), (0, 1000, 2)), policies.make("fault-aware", {"migrate.cost": 10}), effects=effects
        )
    )
    assert result.jobs["end"].to_pylist()[1] == 1010
    assert [result.metrics[name] for name in ("migrations", "checkpoint_overhead", "lost_work")] == [1, 20, 590]


@pytest.mark.parametrize(("cost", "interruptions"), [(20, 0), (40, 1)])
def test_a_failure_strikes_a_job_that_has_not_left_yet(tmp_path, cost, interruptions):
    policy = policies.make("fault-aware", {"migrate.cost": cost})
    metrics = simulate(jobs(2, (0, 1000, 1)), policy, effects=scripted(tmp_path, [(530, 0)], [(500, 0)])).metrics
    assert (metrics["migrations"], metrics["interruptions"]) == (1, interruptions)


def test_a_spare_comes_back_after_a_false_alarm(tmp_path):
    effects = scripted(tmp_path, [(900, 0)], [(500, 0)], **{"failures.spares": 1})
    metrics = simulate(
        jobs(1, (0, 1000, 1)), policies.make("fault-aware", {"migrate.cost": 10}), effects=effects
    ).metrics
    assert (metrics["migrations"], metrics["down_time"], metrics["makespan"]) == (1, 0, 1900)


def test_what_it_cannot_act_on_is_refused():
    with pytest.raises(InputError, match=r"place=fault-aware needs the effect 'failures'.*failures.node_mtbf=5y"):
        simulate(LOG, policies.make("fault-aware"))
    shared = LOG.on(read_machine({"nodes": {"a": {"count": 4, "cores": 8, "shared": True}}}))
    with pytest.raises(InputError, match="cannot be used with shared nodes"):
        simulate(shared, policies.make("fault-aware"), effects=FAILING)
