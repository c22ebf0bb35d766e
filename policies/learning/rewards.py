"""What a pick earns: something at once, or a metric of the whole episode at its end."""

import math
from collections.abc import Collection, Mapping

from policies.demands import share_of
from policies.learning.choices import Choices
from policies.learning.scarcity import Scarcity, weigh
from policies.waiting import waited
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import fits
from sim_engine.core.queue import GAP
from sim_engine.core.state import View
from sim_engine.metrics.definitions import METRICS
from sim_engine.native import compiled, inlined

AT_ONCE = ("capability", "capacity", "goal")
_CAPABILITY, _CAPACITY, _GOAL = range(len(AT_ONCE))

_LEAST_LONGEST_WAIT = 6 * HOUR


@inlined
def _capability(view: View, job: int, starts: bool) -> float:
    """The mean of utilisation with the job if it starts, its wait over the longest, and its share of the machine."""
    queue, longest = view.queue, _LEAST_LONGEST_WAIT
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            longest = max(longest, waited(view, queue.job[slot], view.now))
    busy = view.machine_size - view.free + view.size[job] * starts
    return ((busy + view.size[job]) / view.machine_size + waited(view, job, view.now) / longest) / 3


@inlined
def _capacity(view: View, job: int, starts: bool) -> float:
    """The mean of -1 / estimate in hours over the jobs that still wait after the pick."""
    queue, total = view.queue, 0.0
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP and not (starts and queue.job[slot] == job):
            total -= HOUR / queue.estimate[slot]
    return total / (queue.count - starts)


@inlined
def _goal(scarcity: Scarcity, view: View, job: int, starts: bool) -> float:
    """Each resource's utilisation with the job if it starts, weighted by the goal."""
    weigh(scarcity, view)
    total = 0.0
    for resource in range(len(scarcity.goal)):
        total += scarcity.goal[resource] * (scarcity.use[resource] + starts * share_of(scarcity.demands, job, resource))
    return total


@compiled
def earned(reward: int, scarcity: Scarcity, choices: Choices, view: View) -> float:
    """The reward with this place in AT_ONCE, for the answer that is about to be taken."""
    job = choices.offer[choices.answer]
    starts = fits(view, job)
    if reward == _GOAL:
        return _goal(scarcity, view, job, starts)
    return _capacity(view, job, starts) if reward == _CAPACITY else _capability(view, job, starts)


def check_reward(name: str) -> str:
    if name not in (*AT_ONCE, *METRICS):
        raise InputError(f"there is no reward {excerpt(name)}. {suggest(name, [*AT_ONCE, *METRICS])}")
    return name


def check_effects_for(name: str, effects: Collection[str]) -> None:
    """`effects` are the names of those that are on."""
    if name in METRICS and (needs := METRICS[name].needs) and not set(needs) & set(effects):
        raise InputError(f"the reward {name} needs the effect {' or '.join(needs)}. Turn it on, or choose another.")


def at_the_end(name: str, metrics: Mapping[str, float]) -> float:
    """A metric, signed so that more is better."""
    if math.isnan(metrics[name]):
        raise InputError(f"the reward {name} has no value for this episode's jobs. Choose another, or longer episodes.")
    return metrics[name] if METRICS[name].maximize else -metrics[name]
