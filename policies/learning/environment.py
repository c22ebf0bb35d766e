"""A replay as a Gymnasium environment, alone or with several episodes side by side."""

import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from policies.common.demands import PROCESSORS, resource_names
from policies.learning.choices import new_choices
from policies.learning.episodes import episode_at
from policies.learning.observations import ENCODINGS, ObservationSpec, check_observation
from policies.learning.observations.resources import new_resource_goal
from policies.learning.rewards import STEP_REWARDS, check_effects_for, check_reward, step_reward, terminal_reward
from policies.parameters import Duration, checked
from policies.stage_settings import StageSettings, complete_settings
from sim_engine import InputError, Result, Simulation, Workload, generate_workload, read_workload
from sim_engine.base.documents import Whole
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten
from sim_engine.effects.reporting import new_tally
from sim_engine.effects.settings import read_effects

MAX_OBSERVATION = 10_000_000  # numbers

_COLUMNS = {"nodes": 2, "jobs": 8}  # of the observations that are matrices

_Count = Annotated[Whole, Field(ge=1)]

Array = NDArray[np.float32]


def _open_workload(workload: Workload | str | PathLike[str]) -> Workload:
    if isinstance(workload, Workload):
        return workload
    return generate_workload() if workload == "generated" and not os.path.exists(workload) else read_workload(workload)


class SchedulingEnv(gymnasium.Env[Array, Any]):
    """EASY backfilling in which the agent chooses each job. An action is a place in the window of candidate jobs.

    Args:
        workload: A path, the name of a public log, `generated`, or a `Workload`.
        observation: `running`, `nodes`, `jobs`, `resources`, `history` or `effects`.
        reward: `capability`, `capacity`, `goal` or a metric. A list of these makes the reward a vector.
        window: The most jobs that the agent chooses among.
        slots: The running jobs that the observation `running` shows, or the rows per resource in `resources`.
        episode_jobs: The number of consecutive jobs in an episode; by default the whole workload.
        starvation: A job in the window that has waited this long is chosen without asking the agent.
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
        episode_jobs: int | None = None,
        starvation: float | str = math.inf,
        settings: Mapping[str, Any] | None = None,
        effects: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        if observation not in tuple(ENCODINGS):
            raise InputError(f"there is no observation {excerpt(observation)}. {suggest(observation, ENCODINGS)}")
        self._is_vector = isinstance(reward, Iterable) and not isinstance(reward, str)
        self._rewards: list[Any] = list(reward) if self._is_vector else [reward]
        for name in self._rewards or [""]:
            check_reward(name)
        if settings and not isinstance(settings, Mapping):
            raise InputError(f"settings is {excerpt(settings)}; give keys with values, as in {{'order': 'sjf'}}.")
        if any(key.partition(".")[0] == "backfill" for key in flatten(settings or {})):
            raise InputError("settings: the agent takes the place of 'backfill'. Set estimate, order or place.")
        self._settings = complete_settings(flatten(settings or {}))
        self._window, slots = checked("window", _Count, window), checked("slots", _Count, slots)
        self._starvation = checked("starvation", Duration, starvation)
        self.workload = _open_workload(workload).released
        episode_jobs = len(self.workload) if episode_jobs is None else episode_jobs
        self._episode_jobs = checked("episode_jobs", _Count, episode_jobs)
        if self._episode_jobs > len(self.workload):
            raise InputError(f"episode_jobs is {episode_jobs}, but {self.workload.name} has {len(self.workload):,}.")

        self._effects = read_effects({} if effects is None else effects).settled(self.workload)
        check_observation(observation, self._effects.names)
        for name in self._rewards:
            check_effects_for(name, self._effects.names)

        slots = self.workload.machine_size if observation == "nodes" else slots
        resources = resource_names(self.workload) if observation == "resources" else (PROCESSORS,)
        self._spec = ObservationSpec(observation, self._window, slots, resources)
        self._fill = ENCODINGS[observation].fill
        columns = _COLUMNS.get(observation)
        self._shape = (self._spec.length // columns, columns) if columns else (self._spec.length,)
        if self._spec.length > MAX_OBSERVATION:
            raise InputError(f"an observation would have over {MAX_OBSERVATION:,} numbers. Choose a smaller one.")
        self.observation_space = gymnasium.spaces.Box(0, 1, self._shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(self._window)
        reward_shape = (len(self._rewards),) if self._is_vector else ()
        self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, reward_shape, np.float64)
        self._places = np.arange(self._window)
        self.result: Result | None = None  # of the last episode that ended
        self._simulation: Simulation | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Begin on an empty machine, at the job `options["first_job"]` or else at a random one."""
        super().reset(seed=seed)
        episode = self._episode(dict(options or {}))
        self._choices = new_choices(self._window, self._starvation)
        policy, seed = StageSettings(self._settings, self._choices), int(self.np_random.integers(2**32))
        self._simulation = simulation = Simulation(episode, policy, seed=seed, effects=self._effects)
        episode = simulation.workload  # without the jobs that an effect refuses
        self._observer = self._spec.observer(episode)
        self._observer.connect(simulation.effects)
        self._goal = new_resource_goal(episode if "goal" in self._rewards else None)
        tallies = (new_tally(name, episode, simulation.effects) for name in self._rewards)
        self._tallies = {place: tally for place, tally in enumerate(tallies) if tally.function}
        self._paid = [0.0] * len(self._rewards)
        return self._observe(simulation.run())

    def _episode(self, options: dict[str, Any]) -> Workload:
        starts = len(self.workload) - self._episode_jobs + 1
        first = options.pop("first_job", None)
        if options:
            key = next(iter(options))
            raise InputError(f"reset has no option {excerpt(key)}. {suggest(key, ['first_job'])}")
        if first is None:
            first = int(self.np_random.integers(starts))
        elif not isinstance(first, int | np.integer) or not 0 <= first < starts:
            raise InputError(f"first_job is {excerpt(first)}; it must be a whole number from 0 to {starts - 1:,}.")
        return self.workload if starts == 1 else episode_at(self.workload, first, self._episode_jobs)

    def step(self, action: int) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        """Choose the job at this place in the window. A masked action counts as 0, and `info["masked"]` says so."""
        if (simulation := self._simulation) is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset.")
        place = action if type(action) is int else np.asarray(action).tolist()
        if type(place) is not int or not 0 <= place < self._window:
            raise InputError(f"action is {excerpt(action)}; it must be a whole number from 0 to {self._window - 1}.")
        choices, offered = self._choices, self._choices.offered
        masked = place >= max(offered, 1)
        choices.action = 0 if masked else place
        rewards = [
            step_reward(STEP_REWARDS.index(name), self._goal, choices, simulation.state)
            if offered and name in STEP_REWARDS
            else 0.0
            for name in self._rewards
        ]
        observation, info = self._observe(simulation.run())
        info["masked"] = masked
        if terminated := not simulation.needs_decision:
            self._simulation, self.result = None, simulation.result()
            info["metrics"] = metrics = dict(self.result.metrics)
            rewards = [
                own if name in STEP_REWARDS else terminal_reward(name, metrics) - paid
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

    def _observe(self, simulation: Simulation) -> tuple[Array, dict[str, Any]]:
        self._fill(self._observer, self._choices, simulation.state)
        info = {"time": simulation.now, "backfilling": self._choices.backfilling, "action_mask": self.action_masks()}
        return self._observer.values.astype(np.float32).reshape(self._shape), info


class _Member(SchedulingEnv):
    """An environment that keeps its reward in `last_reward`, because `SyncVectorEnv` cannot carry a vector."""

    def reset(self, **arguments: Any) -> Any:
        self.last_reward = np.zeros(self.reward_space.shape)
        return super().reset(**arguments)

    def step(self, action: int) -> Any:
        observation, self.last_reward, *others = super().step(action)
        return observation, 0.0, *others


class SchedulingVectorEnv(gymnasium.vector.SyncVectorEnv):
    """Several `SchedulingEnv`s on one copy of the workload. After an episode ends, the next step resets it.

    Args:
        num_envs: The number of environments.
        workload: A path, the name of a public log, `generated`, or a `Workload`.
        **options: The other arguments of `SchedulingEnv`.

    Example:
        >>> import gymnasium
        >>> envs = gymnasium.make_vec("policies:schedlab/Scheduling-v0", 3, reward=["capability", "max_wait"])
        >>> observations, infos = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, infos = envs.step([0, 0, 0])
        >>> rewards.shape
        (3, 2)
    """

    envs: list[Any]

    def __init__(self, num_envs: int, workload: Workload | str | PathLike[str] = "generated", **options: Any) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs is {num_envs}; it must be at least 1.")
        super().__init__([functools.partial(_Member, _open_workload(workload), **options)] * num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """One seed n stands for n, n + 1 and so on."""
        if isinstance(seed, Sequence) and len(seed) != self.num_envs:
            raise InputError(f"there are {len(seed)} seeds; give one, or one for each of {self.num_envs} episodes.")
        return super().reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu" or actions not in self.action_space:  # before any episode has moved
            raise InputError(f"give {self.num_envs} whole numbers, each a place in the window.")
        observations, _, *others = super().step(actions)
        return observations, np.array([env.last_reward for env in self.envs]), *others

    def action_masks(self) -> NDArray[np.bool_]:
        return np.stack([env.action_masks() for env in self.envs])
