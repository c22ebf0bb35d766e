"""MRSch's view of several resources: their use, and a goal that weighs each by how much is asked of it."""

from typing import Any

from policies.common.demands import Demands, count_use, demands_of, share_of
from policies.common.waiting import waited
from policies.learning.choices import Choices
from policies.learning.observations.observer import Encoding, Observer, clear_rest, describe_units, list_running, squash
from sim_engine.core.batches import sort
from sim_engine.core.jobs import fits
from sim_engine.core.queue import GAP
from sim_engine.core.state import View
from sim_engine.native import Block, Floats, compiled
from sim_engine.workloads.workload import Workload

FITS = 2  # in a job's row, after its wait and estimate and before its demands


class ResourceGoal(Block):
    """Per resource, as of the last `update_goal`."""

    demands: Demands
    use: Floats
    weights: Floats


class ResourceObserver(Observer):
    goal: ResourceGoal


def new_resource_goal(workload: Workload | None, resources: tuple[str, ...] | None = None) -> ResourceGoal:
    """Without a workload it is empty, for a run that does not need it."""
    demands = Demands.zeros(0) if workload is None else demands_of(workload, resources)
    return ResourceGoal.zeros(len(demands.used), demands=demands)


def _fields(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    return {"goal": new_resource_goal(workload, resources)}


@compiled
def update_goal(goal: ResourceGoal, view: View) -> None:
    """A resource's weight is proportional to the time for which the queued and running jobs would keep it full."""
    demands, weights, queue, total = goal.demands, goal.weights, view.queue, 0.0
    count_use(demands, view)
    for resource in range(len(weights)):
        seconds = 0.0
        for slot in range(queue.first, queue.stop):
            if queue.size[slot] != GAP:
                seconds += share_of(demands, queue.job[slot], resource) * queue.estimate[slot]
        for at in range(view.running_count):
            seconds += share_of(demands, view.running[at], resource) * (view.planned_end[view.running[at]] - view.now)
        weights[resource], goal.use[resource] = seconds, demands.used[resource] / demands.capacity[resource]
        total += seconds
    for resource in range(len(weights)):
        weights[resource] = weights[resource] / total if total > 0 else 1 / len(weights)


@compiled
def observe_resources(observer: ResourceObserver, choices: Choices, view: View) -> int:
    values, running, goal, rows = observer.values, observer.running, observer.goal, observer.slots
    demands, count, first = goal.demands, len(goal.weights), clear_rest(observer, choices)
    for at in range(choices.offered):
        job, row = choices.offer[at], observer.per_job * at
        values[row], values[row + 1] = squash(waited(view, job, view.now)), squash(view.estimate[job])
        values[row + FITS] = fits(view, job)
        for resource in range(count):
            values[row + FITS + 1 + resource] = share_of(demands, job, resource)
    update_goal(goal, view)
    list_running(running, view)
    sort(running)
    last = first + 2 * rows * count
    for resource in range(count):
        below = 1 - goal.use[resource]
        row = describe_units(values, first, rows, 0, below, 0.0)
        for at in range(running.stop):
            below += share_of(demands, running.job[at], resource)
            row = describe_units(values, first, rows, row, below, running.key[at] - view.now)
        values[last + resource], values[last + count + resource] = goal.use[resource], goal.weights[resource]
        first += 2 * rows
    return 0


RESOURCES = Encoding(lambda slots, n: (3 + n, 2 * n * (slots + 1)), observe_resources, ResourceObserver, _fields)
