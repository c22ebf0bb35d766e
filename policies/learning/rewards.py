"""The rewards. A step reward is paid for each action; any other reward is a metric of the whole episode."""

import math
from collections.abc import Collection, Mapping

from policies.common.demands import share_of
from policies.common.waiting import waited
from policies.learning.choices import Choices
from policies.learning.observations.resources import ResourceGoal, update_goal
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import fits
from sim_engine.core.queue import GAP
from sim_engine.core.state import View
from sim_engine.effects.registry import METRICS
from sim_engine.native import compiled, inlined

STEP_REWARDS = ("capability", "capacity", "goal")
_CAPABILITY, _CAPACITY, _GOAL = range(len(STEP_REWARDS))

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
    """The mean of -1 / estimate in hours over the jobs that still wait after the action."""
    queue, total = view.queue, 0.0
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP and not (starts and queue.job[slot] == job):
            total -= HOUR / queue.estimate[slot]
    return total / (queue.count - starts)


@inlined
def _goal(goal: ResourceGoal, view: View, job: int, starts: bool) -> float:
    """Each resource's utilisation with the job if it starts, weighted by the goal."""
    update_goal(goal, view)
    total = 0.0
    for resource in range(len(goal.weights)):
        total += goal.weights[resource] * (goal.use[resource] + starts * share_of(goal.demands, job, resource))
    return total


@compiled
def step_reward(reward: int, goal: ResourceGoal, choices: Choices, view: View) -> float:
    """The reward with this index in STEP_REWARDS, for the action that is about to be taken."""
    job = choices.offer[choices.action]
    starts = fits(view, job)
    if reward == _GOAL:
        return _goal(goal, view, job, starts)
    return _capacity(view, job, starts) if reward == _CAPACITY else _capability(view, job, starts)


def check_reward(name: str) -> str:
    if name not in (*STEP_REWARDS, *METRICS):
        raise InputError(f"there is no reward {excerpt(name)}. {suggest(name, [*STEP_REWARDS, *METRICS])}")
    return name


def check_effects_for(name: str, effects_on: Collection[str]) -> None:
    if name in METRICS and (needs := METRICS[name].needs) and not set(needs) & set(effects_on):
        raise InputError(f"the reward {name} needs the effect {' or '.join(needs)}. Turn it on, or choose another.")


def terminal_reward(name: str, metrics: Mapping[str, float]) -> float:
    """A metric, signed so that more is better."""
    if math.isnan(metrics[name]):
        raise InputError(f"the reward {name} has no value for this episode's jobs. Choose another, or longer episodes.")
    return metrics[name] if METRICS[name].maximize else -metrics[name]
