"""A rollout: running an episode in the compiled loop, and recording the experience that a learner needs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from policies.learning.agent import new_agent
from policies.learning.choices import Choices
from policies.learning.design import Design, Vector
from policies.learning.network import new_network
from policies.learning.observations.observer import Observer
from policies.learning.rewards import Rewards, is_step_reward, pay
from policies.stage_settings import StageSettings, complete_settings
from sim_engine import Result, Simulation, Workload
from sim_engine.core.state import View
from sim_engine.effects.reporting import Tally
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Block, Floats, Ints, Stage, Stages, address_of, call_python, call_stage, cast, compiled

ACCRUING = ("mean_wait", "mean_response", "mean_bounded_slowdown")

_TIME, _OFFERED, _ACTION, _REWARDS = range(4)  # a step's entries on its tape


class RolloutPolicy(NamedTuple):
    """The network with the parameters `vector`, or else the order `teacher`. A share `epsilon` of actions is random."""

    design: Design
    vector: Vector | None
    settings: Mapping[str, Any]  # of the other stages, under dotted keys
    starvation: float = math.inf
    preference: tuple[float, ...] = ()
    samples: bool = False
    epsilon: float = 0.0
    teacher: str = "fcfs"
    number: int = 0  # rollouts of one episode with different numbers draw different actions
    horizon: float = math.inf  # of overtaking


class Experience(NamedTuple):
    """Steps in order. `rows` has a row for each job in the window at each step."""

    rows: Vector
    context: Vector  # with the preference
    offered: Ints
    action: Ints
    rewards: Vector  # per step and reward
    time: Floats
    left: Ints  # how many steps of the same episode follow


class EpisodeResult(NamedTuple):
    metrics: Mapping[str, float]
    scores: Floats  # per reward: its mean per step, or its signed total
    decisions: int
    experience: Experience | None


class _Tape(Block):
    values: Floats
    count: int


class _Recorder(Stage):
    steps: _Tape
    rows: _Tape
    context: _Tape
    rewards: Rewards
    tallies: Stages  # per reward; a step then holds the total so far
    keeps_observations: bool


@compiled
def _extend(tape: _Tape, length: int) -> int:
    while tape.count + length > len(tape.values):
        call_python(tape, "grow")
    tape.count += length
    return tape.count - length


@compiled
def _copy(tape: _Tape, source: Floats, first: int, stop: int) -> None:
    shift = _extend(tape, stop - first) - first
    for at in range(first, stop):
        tape.values[at + shift] = source[at]


@compiled
def _record(recorder: _Recorder, observer: Observer, choices: Choices, view: View) -> int:
    at = _extend(recorder.steps, _REWARDS + len(recorder.tallies))
    step = recorder.steps.values
    step[at + _TIME], step[at + _OFFERED], step[at + _ACTION] = view.now, choices.offered, choices.action
    pay(recorder.rewards, choices, view)
    for place in range(len(recorder.tallies)):
        step[at + _REWARDS + place] = recorder.rewards.paid[place]
        if cast(recorder.tallies[place], Tally).function:
            call_stage(recorder.tallies[place], view)
            step[at + _REWARDS + place] = cast(recorder.tallies[place], Tally).total
    if recorder.keeps_observations:
        _copy(recorder.rows, observer.values, 0, choices.offered * observer.per_job)
        _copy(recorder.context, observer.values, len(choices.offer) * observer.per_job, len(observer.values))
    return 0


def roll_out(
    workload: Workload, policy: RolloutPolicy, rewards: Sequence[str], keep: bool = False, **options: Any
) -> EpisodeResult:
    """Replay a workload with `options` as for `simulate`. With `keep`, return the experience too."""
    design, vector = policy.design, policy.vector
    observed = design.spec if keep or vector is not None else None
    agent = new_agent(design.spec.window, policy.starvation, policy.horizon, observed)
    agent.epsilon, agent.samples, agent.draws = policy.epsilon, policy.samples, policy.number << 32
    if vector is None:
        agent.teacher = StageSettings(complete_settings({"order": policy.teacher})).build().order
        agent._listeners = agent.teacher._listeners
    else:
        agent.network = new_network(design, vector, policy.preference)
    agent._rewards = paying = Rewards.named(rewards)
    simulation = Simulation(workload, StageSettings(complete_settings(policy.settings), agent), **options)
    workload = simulation.workload  # without the jobs that an effect refuses
    room = 16 * min(len(workload), 4096)
    agent.recorder = recorder = _Recorder(
        function=address_of(_record),
        steps=_Tape(values=np.zeros(room)),
        rows=_Tape(values=np.zeros(room if keep else 0)),
        context=_Tape(values=np.zeros(room if keep else 0)),
        rewards=paying,
        tallies=paying.tallies(workload, simulation.effects if keep else {}),
        keeps_observations=keep,
    )
    result = simulation.result()
    steps = recorder.steps.values[: recorder.steps.count].reshape(-1, _REWARDS + len(rewards))
    counted = steps[steps[:, _TIME] >= workload.submit[workload.warmup_jobs], _REWARDS:]
    means = counted.sum(axis=0) / max(len(counted), 1)
    scores = [
        mean if is_step_reward(name) else paying.total(name, result.metrics)
        for name, mean in zip(rewards, means, strict=True)
    ]
    experience = _experience(recorder, steps, policy, rewards, result, bool(simulation.effects)) if keep else None
    return EpisodeResult(result.metrics, np.array(scores), len(steps), experience)


def _experience(
    recorder: _Recorder, steps: Floats, policy: RolloutPolicy, rewards: Sequence[str], result: Result, has_effects: bool
) -> Experience:
    spec, count, paid = policy.design.spec, len(steps), steps[:, _REWARDS:].copy()
    for place, name in enumerate(rewards if count else ()):
        if name in ACCRUING:
            paid[:, place] = -accrued(name, result, steps[:, _TIME], has_effects)
        elif recorder.tallies[place].function:
            paid[:, place] = -np.diff(paid[1:, place], prepend=0, append=-recorder.rewards.total(name, result.metrics))
        elif not is_step_reward(name):
            paid[-1, place] = recorder.rewards.total(name, result.metrics)
    context = recorder.context.values[: recorder.context.count].reshape(count, spec.context)
    return Experience(
        recorder.rows.values[: recorder.rows.count].reshape(-1, spec.per_job).astype(np.float32),
        np.hstack([context, np.tile(policy.preference, (count, 1))], dtype=np.float32),
        steps[:, _OFFERED].astype(np.int64),
        steps[:, _ACTION].astype(np.int64),
        paid.astype(np.float32),
        steps[:, _TIME].copy(),
        np.arange(count)[::-1].copy(),
    )


def accrued(metric: str, result: Result, times: Floats, has_effects: bool) -> Floats:
    """What the waiting jobs add to a metric from each of the times to the next, and from the last on.

    This is hindsight, with true run times, which only the learner gets. It shows which actions led to a cost.
    With effects the actions also decide how long jobs run, so that time counts towards the response.
    """
    jobs = result.jobs
    submit, start, end = (jobs[name].to_numpy() for name in ("submit", "start", "end"))
    rate = np.full(len(jobs), 1 / len(jobs))
    rows, stays = result.attempt_rows, [result.attempts[name].to_numpy() for name in ("start", "end")]
    if metric == "mean_bounded_slowdown":
        rate /= np.maximum(np.bincount(rows, stays[1] - stays[0]), SLOWDOWN_BOUND)
    edges = [(submit, rate), (start, -rate)]
    if metric == "mean_response" and has_effects:
        edges = [(submit, rate), (end, -rate)]
    elif len(rows) > len(jobs):  # a job waits whenever it is off the machine
        edges = [(submit, rate), (end, -rate), (stays[0], -rate[rows]), (stays[1], rate[rows])]
    moments, changes = map(np.concatenate, zip(*edges, strict=True))
    order = np.argsort(moments, kind="stable")
    slopes = np.cumsum(changes[order])[:-1]
    total = np.concatenate([[0], np.cumsum(slopes * np.diff(moments[order]))])
    return np.diff(np.interp(times, moments[order], total), append=total[-1])
