"""A replay as a Gymnasium environment."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from policies.learning.episodes import episode_at
from policies.learning.interface import Count, Interface, place_in, shape_of
from policies.learning.observations import ObservationSpec, check_observation
from policies.learning.observing import Observing
from policies.learning.rewards import Rewards, check_effects_for, check_reward, is_step_reward, pay
from policies.parameters import checked
from policies.stage_settings import StageSettings, complete_settings
from policies.stages.probes import LARGEST_VALUE
from sim_engine import InputError, Result, Simulation, Workload, generate_workload, read_workload
from sim_engine.base.errors import check_count, excerpt, suggest
from sim_engine.core.loop import NEED_DECISION
from sim_engine.core.state import View
from sim_engine.effects.settings import read_effects
from sim_engine.metrics.custom import CUSTOM_METRICS
from sim_engine.native import address_of, call_stage, compiled

_RESET_OPTIONS = ("first_job", "replay_seed")

Array = NDArray[np.float32]


class _Pausing(Observing):
    """The selector that hands each decision to Python."""

    rewards: Rewards


@compiled
def _observe(stage: _Pausing, view: View) -> None:
    call_stage(stage.observer, stage.choices, view)


@compiled
def _pause(stage: _Pausing, view: View) -> int:
    if stage.choices.offered:
        pay(stage.rewards, stage.choices, view)
    stop = call_stage(stage.choices, view)
    if stop == NEED_DECISION:
        _observe(stage, view)
    return stop


def _observation_space(spec: ObservationSpec) -> Any:
    """Only a user's feature may lie outside the range from 0 to 1."""
    is_own, first = np.zeros(spec.length, bool), spec._replace(features=()).per_job
    is_own[: spec.window * spec.per_job].reshape(spec.window, -1)[:, first :: spec.spacing] = True
    low, high = (np.where(is_own, *ends).astype(np.float32) for ends in ((-LARGEST_VALUE, 0), (LARGEST_VALUE, 1)))
    return gymnasium.spaces.Box(low.reshape(shape_of(spec)), high.reshape(shape_of(spec)), dtype=np.float32)


def open_workload(workload: Workload | str | PathLike[str]) -> Workload:
    if isinstance(workload, Workload):
        return workload
    return generate_workload() if workload == "generated" and not os.path.exists(workload) else read_workload(workload)


class SchedulingEnv(gymnasium.Env[Array, Any]):
    """EASY backfilling in which the agent chooses each job. An action is a place in the window of candidate jobs.

    Args:
        workload: A path, the name of a public log, `generated`, or a `Workload`.
        observation: `running`, `nodes`, `jobs`, `resources`, `history` or `effects`.
        reward: `capability`, `capacity`, `goal`, a metric or your own `@reward`. A list makes the reward a vector.
        window: The most jobs that the agent chooses among.
        slots: The running jobs that the observation `running` shows, or the rows per resource in `resources`.
        features: The names of your own features, which end the row of each job in the window.
        episode_jobs: The number of consecutive jobs in an episode; by default the whole workload.
        starvation: A job in the window that has waited this long is chosen without asking the agent.
        horizon: Except to backfill, the window holds no job that was submitted more than this after the oldest.
        settings: The policy's stages other than `backfill`. The order decides which jobs enter the window.
        effects: The keys of effects, as for `simulate`.
        render_mode: Only None, because the environment draws nothing.

    Example:
        >>> import gymnasium
        >>> env = gymnasium.make("policies:schedlab/Scheduling-v0", episode_jobs=100, reward="mean_wait")
        >>> (observation, info), terminated = env.reset(seed=0), False
        >>> while not terminated:
        ...     observation, reward, terminated, truncated, info = env.step(0)
        >>> reward == -info["metrics"]["mean_wait"]
        True
    """

    def __init__(
        self,
        workload: Workload | str | PathLike[str] = "generated",
        *,
        observation: str = "running",
        reward: str | Sequence[str] = "capability",
        window: int = 50,
        slots: int = 32,
        features: Sequence[str] = (),
        episode_jobs: int | None = None,
        starvation: float | str = math.inf,
        horizon: float | str = math.inf,
        settings: Mapping[str, Any] | None = None,
        effects: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        interface = Interface.read(observation, window, slots, features, starvation, horizon, settings)
        self._guards = interface.starvation, interface.horizon
        self._is_vector = isinstance(reward, Iterable) and not isinstance(reward, str)
        self._rewards: list[Any] = list(reward) if self._is_vector else [reward]
        for name in self._rewards or [""]:
            check_reward(name)
        self._settings, self._window = complete_settings(interface.settings), interface.window
        self.workload = open_workload(workload).released
        episode_jobs = len(self.workload) if episode_jobs is None else episode_jobs
        self._episode_jobs = checked("episode_jobs", Count, episode_jobs)
        if self._episode_jobs > len(self.workload):
            raise InputError(f"episode_jobs is {episode_jobs}, but {self.workload.name} has {len(self.workload):,}.")

        self._effects = read_effects({} if effects is None else effects).settled(self.workload)
        check_observation(observation, self._effects.names)
        for name in self._rewards:
            check_effects_for(name, self._effects.names)

        self._spec = interface.spec(self.workload)
        self.observation_space, self._shape = _observation_space(self._spec), shape_of(self._spec)
        self.action_space = gymnasium.spaces.Discrete(self._window)
        reward_shape = (len(self._rewards),) if self._is_vector else ()
        self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, reward_shape, np.float64)
        self._places = np.arange(self._window)
        self.result: Result | None = None  # of the last episode that ended
        self._simulation: Simulation | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Begin on an empty machine, at the job `options["first_job"]` or else at a random one.

        `options["replay_seed"]` is the seed that `simulate` would take, for the effects and the other stages.
        """
        super().reset(seed=seed)
        given = options or {}
        if (key := next((key for key in given if key not in _RESET_OPTIONS), None)) is not None:
            raise InputError(f"reset has no option {excerpt(key)}. {suggest(key, _RESET_OPTIONS)}")
        episode, drawn = self._episode(given.get("first_job")), int(self.np_random.integers(2**32))
        check_count("replay_seed", seed := given.get("replay_seed", drawn), 0, 2**32 - 1)
        rewards, self._simulation = Rewards.named(self._rewards), None
        stage = _Pausing.over(self._window, *self._guards, function=address_of(_pause), rewards=rewards)
        stage._spec, stage._rewards = self._spec, rewards
        simulation = Simulation(episode, StageSettings(self._settings, stage), seed=int(seed), effects=self._effects)
        self._stage, self._choices, self._observer, self._earned = stage, stage.choices, stage.observer, rewards.paid
        tallies = rewards.tallies(simulation.workload, simulation.effects)  # without the jobs that an effect refuses
        self._tallies = {place: tally for place, tally in enumerate(tallies) if tally.function}
        self._paid = [0.0] * len(self._rewards)
        return self._go_on(simulation)

    def _episode(self, first: Any) -> Workload:
        starts = len(self.workload) - self._episode_jobs + 1
        if first is None:
            first = int(self.np_random.integers(starts))
        elif not isinstance(first, int | np.integer) or not 0 <= first < starts:
            raise InputError(f"first_job is {excerpt(first)}; it must be a whole number from 0 to {starts - 1:,}.")
        return self.workload if starts == 1 else episode_at(self.workload, first, self._episode_jobs)

    def step(self, action: int) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        """Choose the job at this place in the window. A masked action counts as 0, and `info["masked"]` says so."""
        if (simulation := self._simulation) is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset.")
        if (place := place_in(action, self._window)) is None:
            raise InputError(f"action is {excerpt(action)}; it must be a whole number from 0 to {self._window - 1}.")
        masked = place >= max(self._choices.offered, 1)
        self._choices.action = 0 if masked else place
        observation, info = self._go_on(simulation)
        info["masked"], rewards = masked, self._earned.tolist()
        if terminated := not simulation.needs_decision:
            self._simulation, self.result = None, simulation.result()
            every = self.result.metrics  # reading a user's metric calls it
            metrics = {name: every[name] for name in every if name not in CUSTOM_METRICS or name in self._rewards}
            info["metrics"], total = metrics, self._stage.rewards.total
            rewards = [
                own if is_step_reward(name) else total(name, metrics) - paid
                for name, own, paid in zip(self._rewards, rewards, self._paid, strict=True)
            ]
        else:
            for at, tally in self._tallies.items():
                due = -tally.so_far(simulation.state)
                rewards[at], self._paid[at] = due - self._paid[at], due
        reward = np.array(rewards, np.float64) if self._is_vector else float(rewards[0])
        return observation, reward, terminated, False, info

    def action_masks(self) -> NDArray[np.bool_]:
        """Which places hold a job. An episode in which nothing is left to decide still allows place 0."""
        return self._places < (max(self._choices.offered, 1) if self._simulation else 1)

    def _go_on(self, simulation: Simulation) -> tuple[Array, dict[str, Any]]:
        """Run to the next decision or to the end. If that fails, the episode is over."""
        self._simulation = None
        if not simulation.run().needs_decision:
            _observe(self._stage, simulation.state)
        self._simulation = simulation
        info = {"time": simulation.now, "backfilling": self._choices.backfilling, "action_mask": self.action_masks()}
        return self._observer.values.astype(np.float32).reshape(self._shape), info
