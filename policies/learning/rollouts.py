"""Playing an episode in the compiled loop, and keeping what a learner needs of it. Nothing here imports JAX."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from policies.learning.agent import Agent, new_agent
from policies.learning.choices import Choices
from policies.learning.design import Design, Vector
from policies.learning.network import new_network
from policies.learning.observer import Observer
from policies.learning.rewards import AT_ONCE, at_the_end, earned
from policies.learning.scarcity import Scarcity, new_scarcity, no_scarcity
from policies.learning.tallies import Tally, new_tally
from policies.policy import WithSelector, make
from sim_engine import Result, Simulation, Workload
from sim_engine.core.state import View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import (
    Block,
    Floats,
    Ints,
    Stage,
    Stages,
    address_of,
    call_python,
    call_stage,
    cast,
    compiled,
    floats,
    inlined,
)

ACCRUING = ("mean_wait", "mean_response", "mean_bounded_slowdown")

_TIME, _OFFERED, _ACTION, _REWARDS = range(4)  # a step's entries on its tape


class Player(NamedTuple):
    """Who picks: the network if there is a `vector`, else the order `teacher`; with chance `epsilon`, nobody."""

    design: Design
    vector: Vector | None
    settings: Mapping[str, Any]  # of the other stages
    starvation: float = math.inf
    preference: tuple[float, ...] = ()
    samples: bool = False
    epsilon: float = 0.0
    teacher: str = "fcfs"
    number: int = 0  # players with different numbers draw differently


class Experience(NamedTuple):
    """Decisions in order. `rows` holds only those of the jobs on offer."""

    rows: Vector
    context: Vector  # with the preference
    offered: Ints
    action: Ints
    rewards: Vector  # per decision and reward
    time: Floats
    left: Ints  # decisions of the same episode that follow


class Played(NamedTuple):
    metrics: Mapping[str, float]
    scores: Floats  # per reward: its mean per pick, or the signed metric
    decisions: int
    experience: Experience | None


class _Tape(Block):
    values: Floats
    count: int


class _Recorder(Stage):
    steps: _Tape
    rows: _Tape
    context: _Tape
    rewards: Ints  # places in AT_ONCE; -1 for a metric
    tallies: Stages  # per reward; a step then holds the total so far
    scarcity: Scarcity
    keeps_observations: bool


@inlined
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
    at = _extend(recorder.steps, _REWARDS + len(recorder.rewards))
    step = recorder.steps.values
    step[at + _TIME], step[at + _OFFERED], step[at + _ACTION] = view.now, choices.offered, choices.answer
    for place in range(len(recorder.rewards)):
        if recorder.rewards[place] >= 0:
            step[at + _REWARDS + place] = earned(recorder.rewards[place], recorder.scarcity, choices, view)
        elif cast(recorder.tallies[place], Tally).function:
            call_stage(recorder.tallies[place], view)
            step[at + _REWARDS + place] = cast(recorder.tallies[place], Tally).total
    if recorder.keeps_observations:
        _copy(recorder.rows, observer.values, 0, choices.offered * observer.per_job)
        _copy(recorder.context, observer.values, len(choices.offer) * observer.per_job, len(observer.values))
    return 0


def _agent(player: Player, keep: bool) -> Agent:
    design, vector = player.design, player.vector
    return new_agent(
        design.sight.window,
        player.starvation,
        design.sight if keep or vector is not None else None,
        None if vector is None else new_network(design, vector, player.preference),
        make(order=player.teacher).build().order if vector is None else None,
        player.epsilon,
        player.samples,
    )


def play(workload: Workload, player: Player, rewards: Sequence[str], keep: bool = False, **options: Any) -> Played:
    """Replay a workload with `options` as for `simulate`. With `keep`, return the experience too."""
    agent, room = _agent(player, keep), 16 * min(len(workload), 4096)
    agent.draws = player.number << 32
    simulation = Simulation(workload, WithSelector(make("easy", player.settings), agent), **options)
    workload = simulation.workload  # without the jobs that an effect refuses
    agent.recorder = recorder = _Recorder(
        function=address_of(_record),
        **{name: _Tape(values=floats(room if keep or name == "steps" else 0)) for name in ("steps", "rows", "context")},
        rewards=[AT_ONCE.index(name) if name in AT_ONCE else -1 for name in rewards],
        tallies=tuple(new_tally(name, workload, simulation.effects if keep else {}) for name in rewards),
        scarcity=new_scarcity(workload) if "goal" in rewards else no_scarcity(),
        keeps_observations=keep,
    )
    result = simulation.result()
    steps = recorder.steps.values[: recorder.steps.count].reshape(-1, _REWARDS + len(rewards))
    counted = steps[steps[:, _TIME] >= workload.submit[workload.warmup_jobs], _REWARDS:]
    means = counted.sum(axis=0) / max(len(counted), 1)
    scores = [
        mean if name in AT_ONCE else at_the_end(name, result.metrics) for name, mean in zip(rewards, means, strict=True)
    ]
    experience = _experience(recorder, steps, player, rewards, result, bool(simulation.effects)) if keep else None
    return Played(result.metrics, np.array(scores), len(steps), experience)


def _experience(
    recorder: _Recorder, steps: Floats, player: Player, rewards: Sequence[str], result: Result, has_effects: bool
) -> Experience:
    sight, count, paid = player.design.sight, len(steps), steps[:, _REWARDS:].copy()
    for place, name in enumerate(rewards if count else ()):
        if name in ACCRUING:
            paid[:, place] = -accrued(name, result, steps[:, _TIME], has_effects)
        elif recorder.tallies[place].function:
            paid[:, place] = -np.diff(paid[1:, place], prepend=0, append=result.metrics[name])
        elif name not in AT_ONCE:
            paid[-1, place] = at_the_end(name, result.metrics)
    context = recorder.context.values[: recorder.context.count].reshape(count, sight.context)
    return Experience(
        recorder.rows.values[: recorder.rows.count].reshape(-1, sight.per_job).astype(np.float32),
        np.hstack([context, np.tile(player.preference, (count, 1))], dtype=np.float32),
        steps[:, _OFFERED].astype(np.int64),
        steps[:, _ACTION].astype(np.int64),
        paid.astype(np.float32),
        steps[:, _TIME].copy(),
        np.arange(count)[::-1].copy(),
    )


def accrued(metric: str, result: Result, times: Floats, has_effects: bool) -> Floats:
    """What the waiting jobs add to a metric from each of the times to the next, and from the last on.

    This is hindsight, with true run times, which only the learner gets. It tells which picks a cost followed.
    With effects the picks also decide how long jobs run, so that time counts towards the response.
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
