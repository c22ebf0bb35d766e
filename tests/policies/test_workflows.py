"""Workflow schedulers against slow models, brute force and their proven ratios."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import policies
from policies.workflows.task_order import categories
from sim_engine import InputError, Simulation, generate_workload, lower_bounds, read_machine, read_workflow, simulate
from sim_engine.core.state import FUTURE, HELD, View
from sim_engine.workflows.paths import edges_in
from sim_engine.workloads.arrays import with_column
from tests.support import workflows as slow
from tests.support.system import LONG
from tests.support.workflows import SLACK, curves, makespan, random_parents, randoms, tasks
from tests.support.workloads import crowded, peak_use

CAMPAIGN = {
    "start": "plan",
    "tasks": {
        "plan": {"runtime": 5, "then": {"spawn": {"quick": [6, 9], "step": {"low": 4, "high": 6}}, "join": "review"}},
        "quick": {"runtime": {"low": 5, "high": 30}, "size": [1, 2]},
        "step": {"runtime": {"low": 5, "high": 20}, "size": [1, 3], "then": {"probability": 0.5, "spawn": "step"}},
        "review": {"runtime": 3, "then": {"probability": 0.7, "spawn": "plan"}},
    },
}


@cache
def campaign():
    return read_workflow(CAMPAIGN, 5, runs=3, at=7, every=40, mtbf=100, speedup={"serial": 0.2}, seed=1)


def rigid(random, count, processors):
    runtime = random.choice([1, 2, 3, 5, 8, 40], count) / random.choice([1, 16])
    return runtime.tolist(), random.choice([1, 1, (processors + 1) // 2, processors], count).tolist()


def sizes(workload, name, settings=None):
    return Simulation(workload, policies.make(name, settings)).workload.size.tolist()


@pytest.mark.parametrize("name", ["first-fit", "rank", "expected-rank", "oracle-rank", "catbatch"])
def test_every_end_is_that_of_the_slow_model(name):
    for random in randoms(8):
        count, processors = int(random.integers(2, 40)), int(random.integers(1, 9))
        (runtime, size), parents = rigid(random, count, processors), random_parents(random, count)
        failures = random.choice([0, 0, 0, 1, 3], count) * random.integers(2)
        priority = {"first-fit": [0] * count, "catbatch": slow.categories(runtime, parents)}.get(
            name, [-rank for rank in slow.ranks(runtime, parents)]
        )
        result = simulate(tasks(processors, runtime, size, parents, failures=failures), policies.make(name))
        expected = slow.list_schedule(processors, runtime, size, parents, priority, failures, name == "catbatch")
        assert result.jobs["end"].to_pylist() == expected
        assert result.metrics["interruptions"] == failures.sum()
        assert result.metrics["lost_work"] == (failures * runtime * size).sum()


@pytest.mark.parametrize("backfill", ["easy", "catbatch"])
def test_a_long_queue_stays_in_order(backfill):
    """On one processor, 1,500 chains of two."""
    runtime, parents = np.random.default_rng(0).permutation(3000) + 1.0, [[]] * 1500 + [[at] for at in range(1500)]
    order = "category" if backfill == "catbatch" else "rank"
    priority = slow.categories(runtime, parents) if order == "category" else -np.array(slow.ranks(runtime, parents))
    result = simulate(tasks(1, runtime, [1] * 3000, parents), policies.make(order=order, backfill=backfill))
    assert np.argsort(result.jobs["start"]).tolist() == sorted(range(3000), key=priority.__getitem__)


def test_bounds_lie_below_brute_force_and_that_below_every_policy():
    is_tight = []
    for random in randoms(10):
        runtime, size = rigid(random, 5, 4)
        submit = np.sort(random.choice([0, 0, 2, 7], 5)) * random.integers(2)
        parents = random_parents(random, 5) if random.random() < 0.6 else None
        power = random.integers(0, 4, 5)
        workload = tasks(4, runtime, size, parents, submit, {"power": 3}, power=power)
        best = slow.optimum(
            [4, 3], [[(t, (p, w))] for t, p, w in zip(runtime, size, power, strict=True)], parents, submit
        )
        bounds = lower_bounds(workload)
        assert bounds["makespan"] <= best[0] * SLACK
        assert bounds["mean_response"] <= best[1] / 5 * SLACK
        is_tight.append(bounds["makespan"] == pytest.approx(best[0]))
        for name in ("easy", "conservative", "rank", "catbatch"):
            metrics = simulate(workload, policies.make(name)).metrics
            assert best[0] <= metrics["makespan"] * SLACK
            assert best[1] / 5 <= metrics["mean_response"] * SLACK
    assert 0 < sum(is_tight) < len(is_tight)


def test_bounds_allow_for_every_size_of_moldable_tasks():
    for random in randoms(5):
        (columns, times), parents = curves(random, "general", 4, 3), random_parents(random, 4)
        best = slow.optimum([3], [[(time, (p,)) for p, time in enumerate(own, 1)] for own in times], parents)
        workload = tasks(3, parents=parents, **columns)
        assert lower_bounds(workload)["makespan"] <= best[0] * SLACK <= makespan(workload, "moldable") * SLACK**2
        assert lower_bounds(workload)["mean_response"] <= best[1] / 4 * SLACK


def test_sequential_tasks_end_within_grahams_ratio():
    """Of the lower bound, and so of the optimum."""
    unit = {name: kind | {"size": 1} for name, kind in CAMPAIGN["tasks"].items()}
    runs = read_workflow(CAMPAIGN | {"tasks": unit}, 1, runs=200 if LONG else 8, every=1)
    for run, submit in enumerate(np.unique(runs.submit)):
        workload = runs.window(submit, submit + 1).on(read_machine({"size": (processors := 2 + run % 5)}))
        for name in ("expected-rank", "first-fit"):
            ratio = (makespan(workload, name) - submit) / lower_bounds(workload)["makespan"]
            assert 1 / SLACK <= ratio <= (2 - 1 / processors) * SLACK


def test_catbatch_keeps_its_ratio_and_every_edge_raises_the_category():
    for random in randoms(15):
        count, processors = int(random.integers(1, 60)), int(random.integers(1, 33))
        runtime, parents = 10 ** random.uniform(-3, 3, count), random_parents(random, count)
        workload = tasks(processors, runtime, rigid(random, count, processors)[1], parents)
        category, edges = categories(workload), edges_in(workload)
        assert category.tolist() == slow.categories(runtime, parents)
        assert (category[edges.before] < category[edges.after]).all()
        assert makespan(workload, "catbatch") <= (math.log2(count) + 3) * lower_bounds(workload)["makespan"]


def test_catbatch_escapes_the_trap_of_greedy_lists():
    """Each of 32 rounds has a long task, and two short ones of which the second needs the machine and leads on."""
    parents = [own for at in range(0, 96, 3) for own in ([at - 1] * (at > 0), [at - 1] * (at > 0), [at + 1])]
    workload = tasks(32, [1, 2**-12, 2**-12] * 32, [1, 1, 32] * 32, parents)
    assert makespan(workload, "first-fit") > 32
    assert makespan(workload, "catbatch") < 2.1


@pytest.mark.parametrize(
    ("model", "alpha", "beta", "ratio"),
    [
        ("roofline", 1, 1, 2.62),
        ("communication", 4 / 3, 1.5, 3.39),
        ("amdahl", 1.8832, 2.1322, 4.55),
        ("general", 2, 27 / 13, 4.63),
    ],
)
def test_online_allocation_keeps_its_ratio(model, alpha, beta, ratio):
    settings = policies.make("moldable", allocate=model).settings
    assert settings["allocate.alpha"] == pytest.approx(alpha, abs=1e-4)
    assert 1 / settings["allocate.mu"] == pytest.approx(ratio, abs=0.01)
    for random in randoms(10):
        count, processors = int(random.integers(1, 30)), int(random.choice([1, 2, 5, 16, 100]))
        columns, times = curves(random, model, count, processors)
        workload = tasks(processors, parents=random_parents(random, count), **columns)
        allowed = times * np.arange(1, processors + 1) <= settings["allocate.alpha"] * times[:, :1] * SLACK
        fastest = np.where(allowed, times, np.inf).argmin(axis=1)
        assert (times[range(count), fastest] <= beta * 1.0001 * times.min(axis=1)).all()

        jobs = simulate(workload, policies.make("moldable", allocate=model)).jobs
        size, start, end = (jobs[name].to_numpy() for name in ("size", "start", "end"))
        assert size.tolist() == np.minimum(fastest + 1, math.ceil(settings["allocate.mu"] * processors)).tolist()
        assert end - start == pytest.approx(times[range(count), size - 1])
        assert end.max() <= lower_bounds(workload)["makespan"] / settings["allocate.mu"] * SLACK


def test_greedy_lists_of_rigid_tasks_stay_within_twice_the_bound_under_failures():
    for random in randoms(15):
        count, processors = int(random.integers(1, 30)), int(random.integers(1, 20))
        runtime, failures = rigid(random, count, processors)[0], random.geometric(0.5, count) - 1
        size = random.integers(1, processors + 1, count)
        workload = tasks(processors, runtime, size, failures=failures)
        bound = max(max((failures + 1) * runtime), sum((failures + 1) * runtime * size) / processors)
        assert lower_bounds(workload)["makespan"] == pytest.approx(bound)
        assert bound <= makespan(workload, "first-fit", {"order": random.choice(["fcfs", "sjf", "ljf"])}) <= 2 * bound


@pytest.mark.parametrize(("model", "ratio"), [("roofline", 2), ("communication", 3), ("amdahl", 4), ("general", 6)])
def test_lpa_list_keeps_its_ratio_under_failures(model, ratio):
    for random in randoms(10):
        count, processors = int(random.integers(1, 30)), int(random.choice([3, 5, 16, 100]))
        columns, times = curves(random, model, count, processors)
        workload = tasks(processors, failures=random.geometric(random.choice([0.2, 0.9]), count) - 1, **columns)
        alpha, beta = times * np.arange(1, processors + 1) / times[:, :1], times / times.min(axis=1)[:, None]
        guarantee = np.where(
            alpha >= beta, 2 * alpha, (processors * alpha + (processors - 2) * beta) / (processors - 1)
        )
        chosen = guarantee[range(count), np.array(sizes(workload, "lpa-list")) - 1]
        assert chosen == pytest.approx(guarantee.min(axis=1))
        assert chosen.max() <= ratio * SLACK
        assert makespan(workload, "lpa-list") <= chosen.max() * lower_bounds(workload)["makespan"] * SLACK


def test_rigid_lists_on_d_resources_stay_within_d_plus_1_of_brute_force():
    for random in randoms(4):
        pools = dict.fromkeys(["power", "gpus"][: random.integers(1, 3)], 4)
        runtime, demands = rigid(random, 6, 4)[0], random.integers(1, 5, (1 + len(pools), 6))
        workload = tasks(4, runtime, demands[0], pools=pools, **dict(zip(pools, demands[1:], strict=True)))
        best = slow.optimum([4] * len(demands), [[mode] for mode in zip(runtime, demands.T.tolist(), strict=True)])[0]
        assert (
            lower_bounds(workload)["makespan"] <= best <= makespan(workload, "first-fit") <= (len(demands) + 1) * best
        )


def test_balanced_sizes_are_the_best_of_all_and_lists_stay_within_2d_of_them():
    for random in randoms(8):
        pools = dict.fromkeys(["power", "gpus"][: random.integers(3)], 4)
        (columns, times), demands = curves(random, "general", 6, 4), random.integers(0, 5, (len(pools), 6))
        workload = tasks(4, pools=pools, **columns, **dict(zip(pools, demands, strict=True)))
        every = np.indices([4] * 6).reshape(6, -1).T
        time = times[range(6), every]
        area = (time * (every + 1 + demands.sum(axis=0)) / 4).sum(axis=1) / (1 + len(pools))
        score = np.maximum(time.max(axis=1), area)  # no schedule with these sizes is shorter
        chosen = np.ravel_multi_index(np.array(sizes(workload, "multi-resource")) - 1, [4] * 6)
        assert score[chosen] == pytest.approx(score.min())
        assert score.min() / SLACK <= makespan(workload, "multi-resource") <= 2 * (1 + len(pools)) * score.min() * SLACK


def with_another_future(workload, result, moment):
    """Drop some of the tasks that are hidden at the moment, and change the others and the failures still to come."""
    random, edges = np.random.default_rng(0), edges_in(workload)
    start, end = (result.jobs[name].to_numpy() for name in ("start", "end"))
    hidden = np.bincount(edges.after, end[edges.before] > moment, len(workload)) > 0
    attempts = result.attempts.to_pydict()
    failed = [job for job, stop in zip(attempts["job_id"], attempts["end"], strict=True) if stop <= moment]
    so_far = np.array([failed.count(job) for job in workload.jobs["job_id"].to_pylist()])
    failures = np.where(end > moment, so_far + random.integers(0, 3, len(workload)), workload.amounts("failures"))
    changed = with_column(workload, "failures", failures)
    for name in ("runtime", "limit", "expected_rank"):
        changed = with_column(
            changed, name, workload.amounts(name) * np.where(hidden, random.uniform(1, 50, len(start)), 1)
        )
    changed = with_column(changed, "size", np.where(hidden, 4, workload.size))
    dropped = hidden & (np.bincount(edges.before, minlength=len(workload)) == 0) & (random.random(len(start)) < 0.5)
    return replace(changed, jobs=changed.jobs.filter(pa.array(~dropped)))


@pytest.mark.parametrize(
    "name", ["expected-rank", "catbatch", "moldable", "lpa-list", "batch-list", "easy", "wfp", "oracle-rank"]
)
def test_only_an_oracle_sees_the_hidden_tasks_and_failures(name):
    def begun(result, moment):
        attempts = result.attempts.select(["start", "job_id", "size"]).to_pylist()
        return sorted(tuple(attempt.values()) for attempt in attempts if attempt["start"] <= moment)

    workload = campaign()
    result, is_same = simulate(workload, policies.make(name)), []
    for moment in np.quantile(result.jobs["start"], [0.02, 0.1, 0.3, 0.6]):
        other = simulate(with_another_future(workload, result, moment), policies.make(name))
        assert other.jobs["end"] != result.jobs["end"]
        is_same.append(begun(other, moment) == begun(result, moment))
    assert all(is_same) == (name != "oracle-rank")


def test_the_view_holds_nothing_of_a_task_until_it_is_ready():
    state = Simulation(campaign(), policies.make("easy")).run(until=20).state
    held = state.status == HELD
    assert held.any()
    for visible in (state.submit, state.size, state.limit, state.estimate):
        assert ((visible == 0) == (held | (state.status == FUTURE))).all()
    assert not hasattr(View, "dependencies")


@pytest.mark.parametrize("name", ["easy", "conservative", "slurm", "expected-rank", "catbatch"])
def test_among_batch_jobs_tasks_wait_for_their_parents(name):
    log = crowded(3, span=60).on(
        read_machine({"maintenance": {"start": 100, "duration": 20}} if name == "easy" else {})
    )
    workload = read_workflow(CAMPAIGN, log, runs=2, at=30, every=100, mtbf=200)
    paused = Simulation(workload, policies.make(name)).run(until=1100)
    result, edges = paused.copy().result(), edges_in(workload)
    assert result.jobs == paused.result().jobs
    ids, attempts = workload.jobs["job_id"].to_pylist(), result.attempts.to_pylist()
    first = np.array([min(row["start"] for row in attempts if row["job_id"] == job) for job in ids])
    assert (first[edges.after] >= result.jobs["end"].to_numpy()[edges.before]).all()
    assert peak_use(result.attempts) <= 8
    assert (~workload.is_task).sum() == len(log)
    assert result.metrics["interruptions"] == workload.amounts("failures").sum() > 0


@pytest.mark.parametrize("name", ["expected-rank", "catbatch"])
def test_batch_jobs_keep_their_order(name):
    log = crowded(4)
    workload = read_workflow(CAMPAIGN, log, at="1y")
    starts = simulate(workload, policies.make(name)).jobs["start"][: len(log)]
    assert starts == simulate(log, policies.make("first-fit")).jobs["start"]


def test_a_failure_loses_what_a_preemption_had_saved():
    """The task does 4 s, is preempted for 1 s, does the other 6, fails, and does all 10."""
    workload = tasks(1, [10, 1], [1, 1], submit=[0, 4], failures=[1, 0], job_class=["", "on-demand"])
    assert makespan(workload.on(read_machine({"preemption": {"saves_every": 0}})), "class-aware") == 21


@pytest.mark.parametrize(
    ("workload", "name", "settings", "message"),
    [
        (generate_workload(5), "rank", {}, "needs the column 'workflow'"),
        (tasks(2, [1], [1]), "moldable", {}, "needs the column 'parallelism'"),
        (tasks(2, [1], [1], expected_rank=[1.0]), "rank", {}, "Use expected-rank, or oracle-rank"),
        (tasks(2, [1, 1], [1, 1], [[], [0]], parallelism=[2, 2]), "multi-resource", {}, "for independent tasks"),
        (tasks(2, [1], [1]), "catbatch", {"order": "sjf"}, "Set order=category"),
        (tasks(8, [1], [1], parallelism=[8]).on(read_machine({"max_in_use": 2})), "lpa-list", {}, "size 8, can never"),
    ],
)
def test_a_stage_says_what_it_lacks(workload, name, settings, message):
    with pytest.raises(InputError, match=message):
        makespan(workload, name, settings)
