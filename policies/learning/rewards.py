"""What a pick earns: something at once, or a metric of the whole episode at its end."""

import math
from collections.abc import Callable, Mapping

from policies.learning.choices import Choices, waited
from sim_engine.core.jobs import fits
from sim_engine.core.queue import GAP
from sim_engine.core.state import View
from sim_engine.errors import InputError
from sim_engine.metrics.definitions import METRICS
from sim_engine.native import compiled
from sim_engine.units import HOUR

_LEAST_LONGEST_WAIT = 6 * HOUR


@compiled
def _capability(choices: Choices, view: View) -> float:
    """The mean of utilisation with the job if it starts, its wait over the longest, and its share of the machine."""
    queue, job, longest = view.queue, choices.offer[choices.answer], _LEAST_LONGEST_WAIT
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            longest = max(longest, waited(view, queue.job[slot]))
    busy = view.machine_size - view.free + view.size[job] * fits(view, job)
    return ((busy + view.size[job]) / view.machine_size + waited(view, job) / longest) / 3


@compiled
def _capacity(choices: Choices, view: View) -> float:
    """The mean of -1 / estimate in hours over the jobs that still wait after the pick."""
    queue, job = view.queue, choices.offer[choices.answer]
    leaves, total = fits(view, job), 0.0
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP and not (leaves and queue.job[slot] == job):
            total -= HOUR / queue.estimate[slot]
    return total / (queue.count - leaves)


AT_ONCE: dict[str, Callable[[Choices, View], float]] = {"capability": _capability, "capacity": _capacity}


def at_the_end(name: str, metrics: Mapping[str, float]) -> float:
    """A metric, signed so that more is better."""
    if math.isnan(metrics[name]):
        raise InputError(f"the reward {name} has no value for this episode's jobs. Choose another, or longer episodes.")
    return metrics[name] if METRICS[name].maximize else -metrics[name]
