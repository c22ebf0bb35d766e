"""Tasks that are moldable in pools too: the law, `balanced` and `time-area`, against enumeration and brute force."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import linprog

import policies
from policies.workflows import time_area
from policies.workflows.modes import GROWTH, Modes
from sim_engine import InputError, Machine, Simulation, lower_bounds, read_machine, read_workflow, simulate
from sim_engine.workflows.speedup import Curves, resized
from sim_engine.workloads.arrays import with_column
from tests.support import workflows as slow
from tests.support.workflows import SLACK, makespan, random_parents, randoms, tasks

POOLS = ("gpus", "power")
TRAINING = {
    "start": "load",
    "tasks": {
        "load": {"runtime": 10, "demands": {"gpus": 1}, "then": {"spawn": {"train": 3}}},
        "train": {
            "runtime": 600,
            "size": 2,
            "demands": {"gpus": 2},
            "speedup": {"serial": 0.1, "pools": {"gpus": {"share": 0.5, "step": 1}}},
        },
    },
}
GPUS = read_machine({"size": 16, "pools": {"gpus": 8}})


class Case(NamedTuple):
    workload: object
    parents: list
    capacity: np.ndarray
    modes: np.ndarray  # every allocation: an amount per resource
    times: np.ndarray  # per task and allocation

    @property
    def areas(self):
        return self.times * (self.modes / self.capacity).mean(axis=1)

    def chosen(self, name, settings=None):
        sized = Simulation(self.workload, policies.make(name, settings)).workload
        amounts = [sized.size, *(sized.amounts(pool).astype(int) for pool in POOLS[: len(self.capacity) - 1])]
        mode = np.ravel_multi_index(np.array(amounts) - 1, self.capacity)
        assert sized.runtime == pytest.approx(self.times[range(len(mode)), mode])
        return mode


def case(random, count, capacity, parents=None):
    """The law is the papers': a serial part, and for each resource a part that its amount divides."""
    capacity = np.array(capacity)
    work = random.dirichlet(np.full(1 + len(capacity), 0.7), count) * 10 ** random.uniform(0, 2, (count, 1))
    modes = np.array(list(itertools.product(*(range(1, most + 1) for most in capacity))))
    times = work[:, :1] + work[:, 1:] @ (1 / modes.T)
    stated = random.integers(len(modes), size=count)
    parts = work[:, 2:] / modes[stated, 1:]
    on_one = work[:, :2].sum(axis=1) + parts.sum(axis=1)
    columns = {"parallelism": [capacity[0]] * count, "serial": 1 - work[:, 1] / on_one}
    for at, name in enumerate(pools := dict(zip(POOLS, capacity[1:].tolist(), strict=False))):
        columns |= {name: modes[stated, 1 + at], f"speedup_share_{name}": parts[:, at] / on_one}
        columns[f"speedup_step_{name}"] = [1] * count
    workload = tasks(int(capacity[0]), times[range(count), stated], modes[stated, 0], parents, pools=pools, **columns)
    return Case(workload, parents or [[]] * count, capacity, modes, times)


def programme(own):
    """Its least L, with a weight for every allocation of every task. The other unknowns are the ends, and L."""
    count, width = own.times.shape
    weights, ends = np.kron(np.eye(count), np.ones(width)), np.eye(count + 1)
    rows = [np.append(own.areas.ravel(), -ends[-1])]
    for task, parents in enumerate(own.parents):
        time = weights[task] * own.times.ravel()
        rows += [np.append(time, begin - ends[task]) for begin in (0, *ends[parents])]
        rows.append(np.append(0 * time, ends[task] - ends[-1]))
    sums = np.hstack([weights, np.zeros((count, count + 1))])
    return linprog(np.append(0 * weights[0], ends[-1]), rows, np.zeros(len(rows)), sums, np.ones(count)).fun


def ratio(resources):
    return 1.619 * resources + 2.545 * math.sqrt(resources) + 1


def test_the_programme_is_solved_its_rounding_keeps_both_factors_and_the_list_its_ratio():
    for random in randoms(12):
        count, capacity = int(random.integers(2, 20)), random.integers(7, 11, random.integers(1, 4))
        own = case(random, count, capacity, random_parents(random, count))
        bound, rho, every = programme(own), 1 / (math.sqrt(1.618034 * len(capacity)) + 1), np.arange(count)
        relaxed = time_area.relaxed_times(own.workload, Modes(own.workload, Curves.of(own.workload), convex=True))
        assert max(slow.ranks(relaxed, own.parents)) <= bound * 1.0002

        uncapped = own.chosen("multi-resource-graph", {"allocate.mu": 1})
        assert (own.times[every, uncapped] <= relaxed / rho * SLACK).all()
        assert own.areas[every, uncapped].sum() <= bound / (1 - rho) * 1.0002
        capped = np.minimum(own.modes[uncapped], np.ceil(0.38197 * capacity))
        assert (own.modes[own.chosen("multi-resource-graph")] == capped).all()
        assert bound / SLACK <= makespan(own.workload, "multi-resource-graph") <= ratio(len(capacity)) * bound


@pytest.mark.parametrize(("third", "size"), [(100, 1), (40, 2)])
def test_rounding_takes_the_slower_mode_from_a_weight_of_rho_on(third, size):
    """The first task takes 100 on one processor and 75 on two, with areas of 50 and 75; the others are rigid.

    With a weight y on the first mode, the path is 85 + 25 y and the area 80 + `third` / 2 - 25 y. They meet at 0.9 or
    0.3, and rho is 0.44.
    """
    workload = tasks(2, [100, 10, third / 2], [1, 1, 2], [[], [0], []], parallelism=[2, 0, 0], serial=[0.5, 0, 0])
    relaxed = time_area.relaxed_times(workload, Modes(workload, Curves.of(workload), convex=True))
    assert relaxed[0] == pytest.approx(75 + (third / 2 - 5) / 2)
    assert Simulation(workload, policies.make("multi-resource-graph", {"allocate.mu": 1})).workload.size[0] == size


def brute_force(own):
    """The shortest schedule of any allocations. Those whose own path or areas rule them out need no search."""
    count = len(own.parents)
    every = np.indices([len(own.modes)] * count).reshape(count, -1)
    time, ends = np.take_along_axis(own.times, every, axis=1), []
    for task, parents in enumerate(own.parents):
        ends.append(time[task] + np.max([0 * time[0], *(ends[parent] for parent in parents)], axis=0))
    least = np.maximum(np.max(ends, axis=0), (time[..., None] * own.modes[every] / own.capacity).sum(0).max(axis=1))
    best = math.inf
    for at in np.argsort(least):
        if least[at] >= best / SLACK:
            break
        modes = [[mode] for mode in zip(time[:, at].tolist(), own.modes[every[:, at]].tolist(), strict=True)]
        best = slow.optimum(own.capacity.tolist(), modes, own.parents, to_beat=(best, 0))[0]
    return best


@pytest.mark.parametrize("capacity", [(7,), (2, 2), (2, 3)])
def test_on_six_tasks_bounds_lie_below_brute_force_and_the_list_within_its_ratio(capacity):
    for random in randoms(1):
        parents = [[], [0], [0], [int(random.integers(3))], [1, 2], [3, 4]]
        own = case(random, 6, capacity, parents)
        best = brute_force(own)
        assert max(programme(own), lower_bounds(own.workload)["makespan"]) <= best * (1 + 1e-7)
        assert best / SLACK <= makespan(own.workload, "multi-resource-graph") <= ratio(len(capacity)) * best


def test_bounds_take_each_least_over_all_allocations():
    for random in randoms(10):
        own = case(random, int(random.integers(1, 30)), random.integers(1, 6, 3))
        areas = (own.times[..., None] * own.modes / own.capacity).min(axis=1).sum(axis=0)
        assert lower_bounds(own.workload)["makespan"] == pytest.approx(max(own.times.min(axis=1).max(), *areas))


def test_balanced_amounts_are_the_best_of_all_and_lists_stay_within_2d_of_them():
    for random in randoms(10):
        own = case(random, count := int(random.integers(1, 12)), random.integers(1, 7, random.integers(2, 4)))
        deadlines = np.unique(own.times)[:, None, None]
        areas = np.where(own.times <= deadlines, own.areas, np.inf).min(axis=2).sum(axis=1)
        best, mode = np.maximum(deadlines.ravel(), areas).min(), (range(count), own.chosen("multi-resource"))
        assert max(own.times[mode].max(), own.areas[mode].sum()) == pytest.approx(best)
        assert best / SLACK <= makespan(own.workload, "multi-resource") <= 2 * len(own.capacity) * best * SLACK


def test_on_a_large_machine_every_size_has_a_mode_that_is_nearly_as_good():
    workload = tasks(50_000, [1e4], [1], parallelism=[50_000], serial=[1e-4])
    modes, sizes = Modes(workload, Curves.of(workload)), np.arange(1, 50_001)
    rows = np.arange(modes.fastest[0] + 1)
    below = np.searchsorted(modes.choice(rows)[0], sizes, "right") - 1
    assert len(rows) < 500
    assert (modes.time(below) <= (1 + 9999 / sizes) * (GROWTH + 0.005)).all()


def test_the_law_passes_through_what_a_task_states_also_after_it_was_resized():
    """On one processor and 2 GPUs it takes 750 s: 75 serial, 375 for the GPUs and 300 for the processor."""
    workload = read_workflow(TRAINING, GPUS)
    first = resized(workload, np.array([4, 1, 3, 2]), {"gpus": np.array([5, 2, 5, 1])})
    assert first.runtime == pytest.approx([10, 750, 75 + 150 + 100, 75 + 750 + 150])
    assert first.amounts("gpus").tolist() == [1, 2, 5, 1]
    assert resized(first, workload.size, {"gpus": workload.amounts("gpus")}).runtime == pytest.approx(workload.runtime)
    assert simulate(workload, policies.make("moldable")).workload.amounts("gpus").tolist() == [1, 2, 2, 2]
    names = ("speedup_share_gpus", "speedup_step_gpus")
    assert len({workload.digest, *(with_column(workload, name, [0.3] * 4).digest for name in names)}) == 3


def test_amounts_are_whole_steps_and_a_task_without_a_demand_has_one():
    machine = read_machine({"size": 4, "pools": {"burst_buffer": "1TB"}})
    speedup = {"pools": {"burst_buffer": {"share": 0.9, "step": "150GB"}}}
    workload = read_workflow({"start": "a", "tasks": {"a": {"runtime": 100}}}, machine, speedup=speedup)
    steps = [
        simulate(workload, policies.make(name)).workload.amounts("burst_buffer") / workload.amounts("burst_buffer")
        for name in ("multi-resource", "multi-resource-graph")
    ]
    assert steps == [6, 3]


def test_each_run_has_its_own_programme_and_equal_ones_are_solved_once(monkeypatch):
    solved, delays = [], time_area._delays
    monkeypatch.setattr(time_area, "_solved", {})
    monkeypatch.setattr(time_area, "_delays", lambda *arrays: solved.append(1) or delays(*arrays))
    one, three = (
        simulate(read_workflow(TRAINING, GPUS, runs=runs), policies.make("multi-resource-graph")).workload
        for runs in (1, 3)
    )
    assert three.runtime.tolist() == one.runtime.tolist() * 3
    assert len(solved) == 1


def changed(**keys):
    return TRAINING | {"tasks": TRAINING["tasks"] | {"train": TRAINING["tasks"]["train"] | keys}}


@pytest.mark.parametrize(
    ("model", "machine", "message"),
    [
        (
            changed(then={"probability": 0.5, "spawn": "train"}),
            GPUS,
            "time-area cannot be used with a graph that shows only as tasks finish",
        ),
        (changed(speedup={"pools": {"gpu": 0.5}}), GPUS, r"train.speedup.pools.gpu: there is no such .*gpus"),
        (changed(speedup={"serial": 0.6, "pools": {"gpus": 0.5}}), GPUS, "add up to 1.1"),
        (changed(speedup={"pools": {"gpus": {"share": 0.5, "step": 0}}}), GPUS, "gpus.step: the value is 0"),
        (changed(speedup={"pools": {"gpus": 0.5}}, demands={}), GPUS, "'train_2' is moldable in 'gpus', and asks for"),
        (TRAINING, Machine(size=4), "needs a machine with the pool 'gpus'"),
    ],
)
def test_what_makes_no_sense_is_named(model, machine, message):
    with pytest.raises(InputError, match=message):
        makespan(read_workflow(model, machine), "multi-resource-graph")


def test_a_run_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(time_area, "MAX_TASKS", 3)
    with pytest.raises(InputError, match="takes up to 3 tasks in a run"):
        makespan(read_workflow(TRAINING, GPUS), "multi-resource-graph")
