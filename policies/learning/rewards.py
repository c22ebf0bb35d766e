"""The rewards. A step reward is paid for each action. Any other is a total over the episode, such as a metric."""

import math
from collections.abc import Collection, Mapping, Sequence

from policies.common.demands import share_of
from policies.common.waiting import waited
from policies.learning.choices import Choices
from policies.learning.observations.resources import ResourceGoal, new_resource_goal, update_goal
from policies.learning.signals import STEP_REWARDS, WHERE_OWN
from policies.registry import REWARDS
from policies.stages.probes import Probe, value_for
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import fits
from sim_engine.core.listeners import END
from sim_engine.core.queue import GAP
from sim_engine.core.state import Effect, Listener, View
from sim_engine.effects.registry import METRICS
from sim_engine.effects.reporting import Tally, new_tally
from sim_engine.native import Block, Floats, Ints, Stage, Stages, address_of, cast, compiled, floats, inlined, ints
from sim_engine.workloads.workload import Workload

_CAPABILITY, _CAPACITY, _GOAL, _USERS, _NOT_PER_STEP = range(len(STEP_REWARDS) + 2)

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


class _JobReward(Listener):
    """Adds up a user's reward over the measured jobs as they end."""

    probe: Probe
    is_measured: Ints  # per job
    tally: Tally  # like every tally, it counts a cost


@compiled
def _pay_for_job(reward: _JobReward, view: View, news: int, job: int) -> int:
    if news == END and reward.is_measured[job]:
        reward.tally.total -= value_for(reward.probe, view, job)
    return 0


@compiled
def _is_up_to_date(tally: Tally, view: View) -> int:
    return 0


class Rewards(Block):
    """The rewards of one episode. Each array has an entry per reward."""

    kinds: Ints
    probes: Stages  # absent unless the reward is a user's function
    goal: ResourceGoal
    paid: Floats  # by the last `pay`; 0 unless it is a step reward

    _names: Sequence[str]
    _per_job: dict[str, _JobReward]

    @classmethod
    def named(cls, names: Sequence[str]) -> "Rewards":
        own = {name: Probe.new(REWARDS[name].code, REWARDS[name].per_job) for name in names if name in REWARDS}
        kinds = [
            STEP_REWARDS.index(name) if name in STEP_REWARDS else _USERS if is_step_reward(name) else _NOT_PER_STEP
            for name in names
        ]
        probes = tuple(own.get(name) or Stage() for name in names)
        rewards = cls(kinds=kinds, probes=probes, goal=new_resource_goal(None), paid=floats(len(names)))
        rewards._names, rewards._per_job = names, {}
        return rewards

    def prepare(self, workload: Workload) -> tuple[Listener, ...]:
        """Return the parts that must hear of jobs."""
        if "goal" in self._names:
            self.goal = new_resource_goal(workload)
        own = {name: probe for name, probe in zip(self._names, self.probes, strict=True) if isinstance(probe, Probe)}
        for name, probe in own.items():
            probe.prepare(workload)
            if probe.has_ended:
                is_measured, tally = ints(len(workload)), Tally(function=address_of(_is_up_to_date))
                is_measured[workload.counted] = 1
                self._per_job[name] = _JobReward(
                    function=address_of(_pay_for_job), probe=probe, is_measured=is_measured, tally=tally
                )
        return *own.values(), *self._per_job.values()

    def tallies(self, workload: Workload, effects: Mapping[str, Effect]) -> tuple[Tally, ...]:
        """Per reward, the running total of its cost, which is absent if nothing keeps one."""
        own = self._per_job
        return tuple(own[name].tally if name in own else new_tally(name, workload, effects) for name in self._names)

    def total(self, name: str, metrics: Mapping[str, float]) -> float:
        """For a reward that is not a step reward: its value for the finished episode, signed so that more is better."""
        if name in self._per_job:
            return -self._per_job[name].tally.total
        if math.isnan(metrics[name]):
            remedy = "Choose another, or longer episodes."
            raise InputError(f"the reward {name} has no value for this episode's jobs. {remedy}")
        return metrics[name] if METRICS[name].maximize else -metrics[name]


@compiled
def pay(rewards: Rewards, choices: Choices, view: View) -> None:
    """Compute the step rewards for the action that is about to be taken."""
    job = choices.offer[choices.action]
    for place in range(len(rewards.kinds)):
        kind = rewards.kinds[place]
        if kind == _USERS:
            rewards.paid[place] = value_for(cast(rewards.probes[place], Probe), view, job)
        elif kind != _NOT_PER_STEP:
            starts = fits(view, job)
            if kind == _GOAL:
                rewards.paid[place] = _goal(rewards.goal, view, job, starts)
            else:
                value = _capacity(view, job, starts) if kind == _CAPACITY else _capability(view, job, starts)
                rewards.paid[place] = value


def is_step_reward(name: str) -> bool:
    return name in STEP_REWARDS or (name in REWARDS and not REWARDS[name].per_job)


def check_reward(name: str, metrics: Collection[str] = METRICS) -> None:
    if name not in (known := (*REWARDS, *STEP_REWARDS, *metrics)):
        hint = suggest(name, known)
        raise InputError(f"there is no reward {excerpt(name)}. {hint}{'' if hint.endswith('?') else f' {WHERE_OWN}'}")
    if name in REWARDS and name in metrics:
        raise InputError(f"'{name}' is both a metric and a reward of {REWARDS[name].source}. Rename one of them.")


def check_effects_for(name: str, effects_on: Collection[str]) -> None:
    if name in METRICS and (needs := METRICS[name].needs) and not set(needs) & set(effects_on):
        raise InputError(f"the reward {name} needs the effect {' or '.join(needs)}. Turn it on, or choose another.")
