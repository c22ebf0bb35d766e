"""MRSch's view of several resources: their use, and a goal that weighs each by how much is asked of it."""

from typing import Any

from policies.demands import Demands, count_use, demands_of, no_demands, share_of
from policies.learning.choices import Choices
from policies.learning.observer import Observer, clear_rest, describe_units, list_running, squash
from policies.waiting import waited
from sim_engine.core.batches import sort
from sim_engine.core.jobs import fits
from sim_engine.core.queue import GAP
from sim_engine.core.state import View
from sim_engine.native import Block, Floats, compiled, floats
from sim_engine.workloads.workload import Workload

FITS = 2  # in a job's row, after its wait and estimate and before its demands


class Scarcity(Block):
    """Per resource, as of the last `weigh`."""

    demands: Demands
    use: Floats
    goal: Floats


class ResourceObserver(Observer):
    scarcity: Scarcity


def new_scarcity(workload: Workload, resources: tuple[str, ...] | None = None) -> Scarcity:
    demands = demands_of(workload, resources)
    return Scarcity(demands=demands, use=floats(len(demands.used)), goal=floats(len(demands.used)))


def no_scarcity() -> Scarcity:
    return Scarcity(demands=no_demands(), use=(), goal=())


def resource_fields(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    return {"scarcity": new_scarcity(workload, resources)}


@compiled
def weigh(scarcity: Scarcity, view: View) -> None:
    """A resource's goal is its part of the time that all would need, at full use, to serve the live jobs."""
    demands, goal, queue, total = scarcity.demands, scarcity.goal, view.queue, 0.0
    count_use(demands, view)
    for resource in range(len(goal)):
        seconds = 0.0
        for slot in range(queue.first, queue.stop):
            if queue.size[slot] != GAP:
                seconds += share_of(demands, queue.job[slot], resource) * queue.estimate[slot]
        for at in range(view.running_count):
            seconds += share_of(demands, view.running[at], resource) * (view.planned_end[view.running[at]] - view.now)
        goal[resource], scarcity.use[resource] = seconds, demands.used[resource] / demands.capacity[resource]
        total += seconds
    for resource in range(len(goal)):
        goal[resource] = goal[resource] / total if total > 0 else 1 / len(goal)


@compiled
def observe_resources(observer: ResourceObserver, choices: Choices, view: View) -> int:
    values, running, scarcity, rows = observer.values, observer.running, observer.scarcity, observer.slots
    demands, count, first = scarcity.demands, len(scarcity.goal), clear_rest(observer, choices)
    for at in range(choices.offered):
        job, row = choices.offer[at], observer.per_job * at
        values[row], values[row + 1] = squash(waited(view, job, view.now)), squash(view.estimate[job])
        values[row + FITS] = fits(view, job)
        for resource in range(count):
            values[row + FITS + 1 + resource] = share_of(demands, job, resource)
    weigh(scarcity, view)
    list_running(running, view)
    sort(running)
    last = first + 2 * rows * count
    for resource in range(count):
        below = 1 - scarcity.use[resource]
        row = describe_units(values, first, rows, 0, below, 0.0)
        for at in range(running.stop):
            below += share_of(demands, running.job[at], resource)
            row = describe_units(values, first, rows, row, below, running.key[at] - view.now)
        values[last + resource], values[last + count + resource] = scarcity.use[resource], scarcity.goal[resource]
        first += 2 * rows
    return 0
