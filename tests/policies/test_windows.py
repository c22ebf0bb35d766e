import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, add_demands, generate_workload, read_machine, read_workload, simulate
from sim_engine.core.state import RUNNING
from tests.support.machines import MACHINES, attempt_starts, demanding, on, with_columns
from tests.support.slow_windows import SlowWindows, cost_of, least_cost, pareto, plan_of
from tests.support.workloads import crowded, jobs, peak_use, starts

NAMES = ["bbsched", "knapsack", "binpack", "genetic"]
SHIPPED = Path(__file__).parents[2] / "conf" / "machines"
SSD = {
    "nodes": {"small": {"count": 6, "ssd": 2}, "medium": {"count": 5, "ssd": 4}, "large": {"count": 5, "ssd": 8}},
    "pools": {"burst_buffer": 10},
}


def make(name, **settings):
    return policies.make(name, {f"backfill.{key}": value for key, value in settings.items()})


def at_once(demands, capacity=(100, 100)):
    """Like jobs that arrive together, each with its processors and buffer."""
    sizes, buffers = zip(*demands, strict=True)
    workload = with_columns(jobs(capacity[0], *((0, 100, size) for size in sizes)), burst_buffer=buffers)
    return workload.on(read_machine({"pools": {"burst_buffer": capacity[1]}}))


def first_pass(workload, policy, seed=0):
    """The jobs that start at once, and the search as that left it."""
    state = Simulation(workload, policy, seed=seed).run(until=0).state
    return np.flatnonzero(state.status == RUNNING).tolist(), state.selector.search


def points_of(front):
    """The ledger counts a small pool in thousandths."""
    return set(map(tuple, (front.value[: 2 * front.count].reshape(-1, 2) / [1, 1000]).tolist()))


def feasible_totals(demands, capacity=(100, 100)):
    totals = (np.arange(1, 1 << len(demands))[:, None] >> np.arange(len(demands)) & 1) @ np.array(demands)
    return totals[(totals <= capacity).all(axis=1)]


def random_demands(seed, count):
    random = np.random.default_rng(seed)
    buffers = random.integers(1, 60, count) * (random.random(count) < 0.75)
    return list(zip(random.integers(1, 50, count).tolist(), buffers.tolist(), strict=True))


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("release_rule", "expected"), [(False, [1, 2, 3, 4]), (True, [0, 4])])
def test_bbsched_five_job_example(release_rule, expected, exact):
    workload = at_once([(80, 20), (10, 85), (40, 5), (10, 0), (20, 0)])
    started, search = first_pass(workload, make("bbsched", release_rule=release_rule, exact=exact))
    assert points_of(search.front) == {(100, 20), (80, 90)}
    assert started == expected


@pytest.mark.parametrize(
    ("other", "settings", "switches"),
    [
        ((90, 70), {}, False),  # gains just twice what it loses
        ((90, 71), {}, True),
        ((90, 71), {"factor": 3}, False),
        ((91, 65), {"release_rule": True}, False),  # rises by just 30%
        ((91, 66), {"release_rule": True}, True),
        ((90, 99), {"release_rule": True}, False),  # loses just 0.1
    ],
)
def test_bbsched_rules_at_their_thresholds(other, settings, switches):
    assert first_pass(at_once([(100, 50), other]), make("bbsched", **settings))[0] == [switches]


def test_bbsched_enumerates_the_true_front_and_its_search_comes_close():
    searches = [{"generations": 0}, {}, {"mutation": 0.05}]
    gaps = []  # by how much the search falls short of the worst-served point of the front, in any objective
    for seed in range(20):
        demands = random_demands(seed, 15)
        workload, totals = at_once(demands), set(map(tuple, feasible_totals(demands).tolist()))
        front = pareto(set(dict(sorted(totals)).items()))
        assert points_of(first_pass(workload, make("bbsched", generations=2000))[1].front) == front
        for settings in searches:
            points = points_of(first_pass(workload, make("bbsched", exact=False, **settings))[1].front)
            assert points == pareto(points) <= totals
            gaps.append((np.array([*front])[:, None] - [*points]).max(axis=2).min(axis=1).max())
    unevolved, default, mutating = np.reshape(gaps, (-1, len(searches))).mean(axis=0)
    assert mutating < default < unevolved
    assert default < 3
    assert mutating < 2


def test_bbsched_searches_where_enumeration_would_cost_more():
    workload = at_once([(3 + at % 5, 7 - at % 4) for at in range(62)])
    first, second = (first_pass(workload, make("bbsched", window=62), seed)[0] for seed in (0, 1))
    assert first != second
    assert workload.size[first].sum() > 95


def test_bbsched_avoids_wasting_ssd():
    machine = read_machine({"nodes": {"small": {"count": 4, "ssd": 1}, "large": {"count": 4, "ssd": 8}}})
    workload = with_columns(jobs(8, (0, 9, 6), (0, 9, 4)), ssd=[0, 32]).on(machine)
    # The second job loses 2/8 of the nodes, and gains 32/36 in use and 20/36 in waste.
    assert first_pass(workload, make("bbsched"))[0] == [1]
    assert first_pass(workload, make("bbsched", ssd_factor=5.7))[0] == [1]
    assert first_pass(workload, make("bbsched", ssd_factor=5.8))[0] == [0]
    assert first_pass(workload, make("bbsched", ssd=False))[0] == [0]


def test_bbsched_refuses_to_count_ssd_on_shared_nodes():
    machine = read_machine({"nodes": {"a": {"count": 1, "cores": 4, "shared": True}, "b": {"count": 4, "ssd": 8}}})
    workload = jobs(8, (0, 9, 2), (0, 9, 2)).on(machine)
    with pytest.raises(InputError, match=r"bbsched .* backfill\.ssd=false"):
        simulate(workload, make("bbsched"))
    assert starts(workload, "bbsched", {"backfill.ssd": False}) == [0, 0]


def test_a_job_passed_over_fifty_times_is_forced():
    """Job 1 needs both processors, and a stream of overlapping small jobs always holds one."""
    workload = jobs(2, (0, 15, 1), (1, 10, 2), *((10 * at, 15, 1) for at in range(1, 80)))
    assert starts(workload, "bbsched")[1] == 50 * 10 + 15
    assert starts(workload, "bbsched", {"backfill.patience": math.inf})[1] == 79 * 10 + 15


@pytest.mark.parametrize("pool_weight", [0, 0.25, 1, 4])
def test_knapsack_against_enumeration(pool_weight):
    for seed in range(20):
        demands = random_demands(seed, 14)
        started, _ = first_pass(at_once(demands), make("knapsack", pool_weight=pool_weight))
        best = (feasible_totals(demands) @ [1, pool_weight]).max()
        assert np.array(demands)[started].sum(axis=0) @ [1, pool_weight] == best


def test_knapsack_ends_where_no_bound_helps():
    workload = jobs(1001, *((0, 9, 20 + 2 * at) for at in range(62)))
    assert workload.size[first_pass(workload, make("knapsack", window=62))[0]].sum() == 1000


def test_binpack_takes_the_largest_or_the_best_aligned():
    assert first_pass(jobs(10, (0, 9, 5), (0, 9, 5), (0, 9, 7), (0, 9, 2), (0, 9, 3)), make("binpack"))[0] == [2, 4]
    assert first_pass(at_once([(70, 0), (40, 40)]), make("binpack"))[0] == [1]
    assert first_pass(at_once([(40, 0), (70, 0)], capacity=(100, 0)), make("binpack"))[0] == [1]


def on_any(machine, seed, count):
    if machine not in ("plain", "ssd"):
        return on(demanding(seed, count), MACHINES[machine])
    workload, random = crowded(seed, count, machine_size=16), np.random.default_rng(seed)
    workload = with_columns(workload, partition=[""] * count)
    if machine == "plain":
        return workload, {}
    per_node = np.where(workload.size > 5, random.choice([0, 2], count), random.choice([0, 1, 3, 4, 7], count))
    return on(with_columns(workload, ssd=per_node * workload.size, burst_buffer=random.choice([0, 3, 6], count)), SSD)


@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("machine", ["plain", "ssd", *MACHINES])
@pytest.mark.slow
def test_whole_replays_against_the_slow_model(machine, name):
    options = {"bbsched": {"release_rule": True}, "knapsack": {"pool_weight": 3}, "binpack": {}}[name]
    variants = [("fcfs", 5, math.inf, {}), ("wfp3", 6, 2, {}), ("sjf", 4, 1, options)]
    for seed, (order, window, patience, own) in enumerate(variants * (2 if machine in ("plain", "ssd") else 1)):
        workload, described = on_any(machine, seed, 22)
        slow = SlowWindows(workload, described, order, overrun=seed == 2)
        choose = partial(getattr(slow, name), **own) if own else getattr(slow, name)
        settings = {"order": order, "backfill": {"window": window, "patience": patience, **own}}
        expected = slow.run(partial(slow.windowed, choose, window, patience))
        assert attempt_starts(workload, name, settings, overrun=seed == 2) == expected, f"seed {seed}"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("machine", ["plain", "ssd", *MACHINES])
def test_a_window_of_one_is_easy(machine, name):
    for seed in range(3):
        workload, _ = on_any(machine, seed, 60)
        assert starts(workload, name, {"backfill.window": 1, "order": "wfp3"}) == starts(workload, "wfp")


@pytest.mark.parametrize("name", ["bbsched", "genetic"])
@pytest.mark.parametrize("machine", ["ssd", *MACHINES])
def test_random_searches_finish_and_survive_a_copy_on_every_machine(machine, name):
    workload, _ = on_any(machine, 4, 80)
    policy = make(name, exact=False, generations=4, population=5)
    whole = simulate(workload, policy, seed=3, overrun=True)
    paused = Simulation(workload, policy, seed=3, overrun=True).run(until=np.median(whole.jobs["start"]))
    assert paused.copy().result().jobs == paused.result().jobs == whole.jobs
    assert peak_use(whole.attempts) <= workload.machine_size


def with_buffer(workload, seed):
    buffers = np.random.default_rng(seed).choice([0, 2, 3, 7], len(workload))
    return with_columns(workload, burst_buffer=buffers).on(read_machine({"pools": {"burst_buffer": 10}}))


def facts_of(workload):
    demands = np.column_stack([workload.size, workload.amounts("burst_buffer")]).tolist()
    return list(zip(workload.submit.tolist(), workload.limit.tolist(), demands, strict=True))


@pytest.mark.parametrize("pools", [False, True])
@pytest.mark.parametrize("effort", [{}, {"population": 4, "generations": 0}])
def test_genetic_follows_a_plan_that_is_no_worse_than_its_seeds(pools, effort):
    workload = crowded(7, count=40, span=60)
    workload = with_buffer(workload, 7) if pools else workload
    simulation, facts = Simulation(workload, make("genetic", window=40, penalty=5, **effort)), facts_of(workload)
    state, previous, gains = simulation.state, [], []
    search, window = state.selector.search, state.selector.window
    for now in range(1000, 10_000, 10):
        searches = search.salt
        simulation.run(until=now)
        if search.salt == searches:
            continue
        order = window.pick[: search.planned].tolist()
        running = np.flatnonzero(state.status == RUNNING).tolist()
        holders = [(state.planned_end[job], facts[job][2]) for job in running if job not in order]
        fcfs = sorted(order)
        seeds = [fcfs, sorted(fcfs, key=lambda job: facts[job][1])]
        seeds.append([job for job in previous if job in order] + [job for job in fcfs if job not in previous])
        orders = [[facts[job] for job in item] for item in (order, *seeds)]
        plans = [plan_of(item, now, (8, 10), holders) for item in orders]
        cost, *others = map(partial(cost_of, penalty=5), orders, plans)
        assert search.best == pytest.approx(cost)
        assert cost <= min(others) * (1 + 1e-9)
        assert [job in running for job in order] == [begin == now for begin in plans[0]]
        gains.append(min(others) / cost)
        previous = order
    assert simulation.done
    assert len(gains) > 20
    assert effort or max(gains) > 1.01


@pytest.mark.slow
def test_genetic_against_enumeration_for_seven_jobs():
    excess = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        rows = [(1, int(random.integers(5, 900)), int(random.integers(1, 8))) for _ in range(7)]
        workload = with_buffer(jobs(10, (0, 300, 3), *rows), seed)
        first, *waiting = facts_of(workload)
        best = least_cost(waiting, 1, (10, 10), [(300, first[2])], penalty=1)
        enumerated, evolved = (
            Simulation(workload, make("genetic", generations=generations)).run(until=1).state.selector.search.best
            for generations in (125, 50)  # the first has the budget for all 5,040 orders
        )
        assert enumerated == pytest.approx(best)
        excess.append(evolved / best - 1)
    assert min(excess) > -1e-9
    assert np.mean(excess) < 0.01


def test_genetic_improves_on_random_orders_of_the_same_number():
    def cost(seed, **settings):
        rows = np.random.default_rng(seed).integers([0, 10, 1], [1, 5000, 60], (20, 3)).tolist()
        return first_pass(jobs(64, *rows), make("genetic", **settings))[1].best

    ratios = [cost(seed, generations=11) / cost(seed, population=480, generations=0) for seed in range(10)]
    assert max(ratios) < 1.01
    assert np.mean(ratios) < 0.97


def test_genetic_penalty_protects_the_longest_wait():
    workload = jobs(1, (0, 7200, 1), (1, 3600, 1), (7000, 600, 1))
    assert starts(workload, "genetic") == [0, 7800, 7200]
    assert starts(workload, "genetic", {"backfill.penalty": 100}) == [0, 7200, 10800]


def test_genetic_plans_beside_many_running_jobs():
    workload = jobs(400, *((at, 1000 + at, 1) for at in range(390)), (400, 50, 30), (400, 500, 8), (400, 20, 9))
    assert starts(workload, "genetic")[-3:] == [1000 + 2 * 19, 420, 400]


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("bbsched", "window", 63, "at most 62"),
        ("knapsack", "window", 0, "at least 1"),
        ("binpack", "window", 10**9, "at most 10,000"),
        ("genetic", "population", 10**6, "at most 500"),
        ("genetic", "generations", 10**9, "at most 5,000"),
        ("genetic", "penalty", math.inf, "at most 1,000,000"),
        ("bbsched", "mutation", 5, "at most 1"),
    ],
)
def test_parameters_are_capped(name, key, value, message):
    with pytest.raises(InputError, match=f"backfill.{key} is .*{message}"):
        make(name, **{key: value})


@pytest.mark.parametrize(
    ("name", "share", "lowest", "large_ssd"),
    [
        *[("S1", 0.5, 5, 0), ("S2", 0.75, 5, 0), ("s3", 0.5, 20, 0), ("S4", 0.75, 20, 0)],
        *[("S5", 0.75, 5, 0.2), ("S6", 0.75, 5, 0.5), ("S7", 0.75, 5, 0.8)],
    ],
)
def test_bbsched_workloads(name, share, lowest, large_ssd):
    workload = add_demands(jobs(4, *((at, 9, 1 + at % 4) for at in range(2000))), {"bbsched": name})
    buffer, ssd = workload.amounts("burst_buffer") / 2**40, workload.amounts("ssd") / workload.size / 2**30
    assert np.mean(buffer > 0) == share
    assert lowest <= buffer[buffer > 0].min() < 1.1 * lowest
    assert np.mean(ssd > 128) == large_ssd
    assert ssd.max() <= 256
    assert workload.synthetic
    assert f"BBSched's {name.upper()}" in workload.warnings[-1]


def test_bbsched_workloads_refuse_what_is_unclear():
    log = generate_workload(20)
    with pytest.raises(InputError, match=r"bbsched: there is no workload 'S8'"):
        add_demands(log, {"bbsched": "S8"})
    with pytest.raises(InputError, match="ssd: bbsched S5 sets this already"):
        add_demands(log, {"bbsched": "S5", "ssd": 1})
    with pytest.raises(InputError, match=r"bbsched: .* has the column 'burst_buffer'"):
        add_demands(add_demands(log, {"burst_buffer": 1}), {"bbsched": "S1"})


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(("name", "machine"), [("S3", "theta-bb"), ("S4", "theta-bb"), ("S6", "theta-bb-ssd")])
def test_the_shipped_buffer_is_contended_but_not_overloaded(name, machine):
    workload = add_demands(read_workload("theta-2022"), {"bbsched": name}).on(read_machine(SHIPPED / f"{machine}.yaml"))
    workload = workload.window(workload.submit[0], workload.time_at(0.6))
    offered = workload.amounts("burst_buffer") @ np.minimum(workload.runtime, workload.limit) / np.ptp(workload.submit)
    assert 0.5 < offered / workload.machine.pools["burst_buffer"] < 1
