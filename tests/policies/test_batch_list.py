"""Batch-List against a slow model, and its ratio."""

import itertools
import math

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, read_machine, read_workflow, simulate
from tests.support import workflows as slow
from tests.support.machines import with_columns
from tests.support.workflows import SLACK, curves, random_parents, randoms, tasks
from tests.support.workloads import crowded, jobs, peak_use


def balanced(times, processors):
    """The least max(longest time, area / processors) of all sizes, and the least sizes that keep within it."""

    def score(deadline):
        size = (times <= deadline).argmax(axis=1)
        return max(deadline, times[range(len(times)), size] @ (size + 1) / processors)

    best = min(score(deadline) for deadline in times.ravel() if deadline >= times.min(axis=1).max())
    return best, (times <= best * SLACK).argmax(axis=1) + 1


def slow_batches(processors, times, parents, failures):
    """Each task's end and the sizes of its attempts. A batch is a list schedule of the attempts that it allows."""
    ends, sizes, batches, now = {}, [[] for _ in times], [0] * len(times), 0
    while len(ends) < len(times):
        batch = [task for task, own in enumerate(parents) if task not in ends and all(item in ends for item in own)]
        allowed = np.array([2 ** batches[task] for task in batch])
        size = balanced(times[batch] * allowed[:, None], processors)[1]
        made = np.minimum(allowed, [failures[task] + 1 - len(sizes[task]) for task in batch])
        own = slow.list_schedule(processors, times[batch, size - 1], size, [[]] * len(batch), batch, made - 1)
        for at, task in enumerate(batch):
            sizes[task] += [size[at]] * made[at]
            batches[task] += 1
            if len(sizes[task]) > failures[task]:
                ends[task] = now + own[at]
        now += max(own)
    return [ends[task] for task in range(len(times))], sizes


def test_every_end_and_size_is_that_of_the_slow_model():
    changes = 0
    for random in randoms(25):
        count, processors = int(random.integers(1, 25)), int(random.choice([1, 3, 8, 24]))
        columns, times = curves(random, random.choice(["amdahl", "general"]), count, processors)
        stated = random.integers(1, processors + 1, count)
        columns |= {"size": stated, "runtime": times[range(count), stated - 1]}
        parents = random_parents(random, count) if random.random() < 0.5 else [[]] * count
        failures = random.geometric(random.choice([0.2, 0.7]), count) - 1
        result = simulate(tasks(processors, parents=parents, failures=failures, **columns), policies.make("batch-list"))
        ends, sizes = slow_batches(processors, times, parents, failures)
        assert result.jobs["end"].to_pylist() == pytest.approx(ends)
        held = result.attempts["size"].to_numpy()
        assert [held[result.attempt_rows == task].tolist() for task in range(count)] == sizes
        assert result.jobs["size"].to_pylist() == [own[-1] for own in sizes]
        area = sum(size * times[task, size - 1] for task, own in enumerate(sizes) for size in own)
        assert result.metrics["utilization"] == pytest.approx(area / processors / max(ends))
        assert (result.metrics["estimate_accuracy"], result.metrics["underestimation_rate"]) == (1, 0)
        changes += any(len(set(own)) > 1 for own in sizes)
    assert changes > 5


def test_the_slow_models_sizes_are_the_best_of_all():
    for random in randoms(5):
        times = curves(random, "general", 4, 4)[1]
        every = np.array(list(itertools.product(range(4), repeat=4)))
        time = times[range(4), every]
        assert balanced(times, 4)[0] == pytest.approx(np.maximum(time.max(1), (time * (every + 1)).sum(1) / 4).min())


@pytest.mark.parametrize("model", ["roofline", "communication", "amdahl", "general"])
def test_the_ratio_is_logarithmic_in_the_most_failures(model):
    """Every task of batch k makes 2^(k-1) attempts or more in all. So the sizes that are best with hindsight would
    keep the batch's time and area within their own, and a list takes at most twice that.
    """
    for random in randoms(10):
        count, processors = int(random.integers(1, 30)), int(random.choice([2, 5, 16, 64]))
        columns, times = curves(random, model, count, processors)
        failures = random.geometric(random.choice([0.03, 0.3, 0.9, 1]), count) - 1
        metrics = simulate(tasks(processors, failures=failures, **columns), policies.make("batch-list")).metrics
        batches = math.floor(math.log2(failures.max() + 1)) + 1
        hindsight = balanced(times * (failures[:, None] + 1), processors)[0]
        assert metrics["makespan"] <= 2 * batches * hindsight * SLACK
        assert 1 <= metrics["makespan_ratio"] <= 4.16 * batches


def test_a_task_that_keeps_failing_gets_the_machine():
    """All four take 8 s on one processor each. The last then fails 6 times more, at 2 s on all four."""
    workload = tasks(4, [8] * 4, [1] * 4, parallelism=[4] * 4, failures=[0, 0, 0, 7])
    assert slow.makespan(workload, "batch-list") == 8 + 7 * 2
    assert slow.makespan(workload, "first-fit") == 8 * 8


def test_a_task_that_something_else_makes_ready_gets_a_batch():
    workload = tasks(4, [10, 8], [1, 1], [[], [0]], submit=[0, 1], parallelism=[0, 4])
    assert slow.makespan(workload, "batch-list") == 12


@pytest.mark.parametrize("order", ["fcfs", "wfp3", "smallest-area"])
def test_runs_among_batch_jobs_have_their_own_batches(order):
    fork = {"runtime": 5, "then": {"spawn": {"part": 6}, "join": "part"}}
    model = {"start": "fork", "tasks": {"fork": fork, "part": {"runtime": {"low": 20, "high": 90}}}}
    workload = read_workflow(model, log := crowded(3, span=60), runs=4, every=9, mtbf=80, speedup={"serial": 0.1})
    paused = Simulation(workload, policies.make("batch-list", order=order)).run(until=1100)
    result = paused.copy().result()
    assert result.attempts == paused.result().attempts
    assert peak_use(result.attempts) <= 8
    assert result.metrics["interruptions"] == workload.amounts("failures").sum() > 0
    assert result.jobs["size"].filter(~workload.is_task).to_pylist() == log.size.tolist()
    assert result.metrics["makespan_bound"] == simulate(workload, policies.make("easy")).metrics["makespan_bound"]


def test_a_task_that_an_effect_restarts_at_once_is_settled_once():
    log = jobs(4, (0, 100, 2), (1e6, 100, 2))
    log = with_columns(log, workflow=["a", "a"], depends_on=["", ""], parallelism=[2, 2])
    effects = {"corruption": {"node_mtbf": 100, "recall": 1}}
    result = simulate(log, policies.make("batch-list"), effects=effects, max_events=1000)
    assert (result.attempt_rows == 0).sum() > 1
    assert result.attempts["start"].to_numpy()[result.attempt_rows == 1].min() == 1e6


@pytest.mark.parametrize(
    ("machine", "settings", "message"),
    [
        ({"nodes": {"some": {"count": 2, "cores": 2}}}, {}, "cannot be used with described nodes"),
        ({"max_in_use": 2}, {}, "cannot be used with usage limits"),
        ({}, {"allocate": "lpa"}, "sizes the tasks itself. Remove allocate"),
    ],
)
def test_what_it_cannot_work_with_is_named(machine, settings, message):
    with pytest.raises(InputError, match=message):
        slow.makespan(tasks(4, [1], [1], parallelism=[4]).on(read_machine(machine)), "batch-list", settings)
