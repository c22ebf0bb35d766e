"""A replay as a Gymnasium environment."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from policies.demands import PROCESSORS, resource_names
from policies.learning.choices import new_choices
from policies.learning.episodes import piece
from policies.learning.observations import ENCODINGS, Sight, check_observation
from policies.learning.rewards import AT_ONCE, at_the_end, check_effects_for, check_reward, earned
from policies.learning.scarcity import new_scarcity, no_scarcity
from policies.learning.tallies import new_tally
from policies.parameters import Parameter, duration
from policies.policy import WithSelector, flatten, make
from sim_engine import InputError, Result, Simulation, Workload, generate_workload, read_workload
from sim_engine.base.errors import excerpt, suggest
from sim_engine.effects.settings import read_effects

MAX_OBSERVATION = 10_000_000  # numbers

_NO_SCARCITY = no_scarcity()
_COLUMNS = {"nodes": 2, "jobs": 8}  # of the observations that are matrices

Seen = NDArray[np.float32]  # an observation, as Gymnasium hands it out


def open_workload(workload: Workload | str | os.PathLike[str]) -> Workload:
    if isinstance(workload, Workload):
        return workload
    return generate_workload() if workload == "generated" and not os.path.exists(workload) else read_workload(workload)


def _whole(name: str, value: Any) -> int:
    return Parameter(name, "int", None, minimum=1).check(name, value)


class SchedulingEnv(gymnasium.Env[Seen, Any]):
    """The action is a place in the window of jobs on offer. docs/learning.md describes the arguments."""

    def __init__(
        self,
        workload: Workload | str | os.PathLike[str] = "generated",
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
        self._policy = make("easy", settings)
        self._window, slots = _whole("window", window), _whole("slots", slots)
        self._starvation = duration("starvation", starvation)
        self.workload = open_workload(workload).released
        self._episode_jobs = len(self.workload) if episode_jobs is None else _whole("episode_jobs", episode_jobs)
        if self._episode_jobs > len(self.workload):
            raise InputError(f"episode_jobs is {episode_jobs:,}, but {self.workload.name} has {len(self.workload):,}.")

        self._effects = read_effects({} if effects is None else effects).settled(self.workload)
        check_observation(observation, self._effects.names)
        for name in self._rewards:
            check_effects_for(name, self._effects.names)

        slots = self.workload.machine_size if observation == "nodes" else slots
        resources = resource_names(self.workload) if observation == "resources" else (PROCESSORS,)
        self._sight, self._fill = Sight(observation, self._window, slots, resources), ENCODINGS[observation].fill
        columns = _COLUMNS.get(observation)
        self._shape = (self._sight.length // columns, columns) if columns else (self._sight.length,)
        if self._sight.length > MAX_OBSERVATION:
            raise InputError(
                f"an observation would have over {MAX_OBSERVATION:,} numbers. Choose a smaller kind or window."
            )
        self.observation_space = gymnasium.spaces.Box(0, 1, self._shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(self._window)
        self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self._rewards),) * self._is_vector, np.float64)
        self._places = np.arange(self._window)
        self.result: Result | None = None  # of the last episode that ended
        self._simulation: Simulation | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, dict[str, Any]]:
        """Begin on an empty machine, at the job `options["first_job"]` or else at a random one."""
        super().reset(seed=seed)
        episode = self._episode(dict(options or {}))
        self._choices = new_choices(self._window, self._starvation)
        policy, seed = WithSelector(self._policy, self._choices), int(self.np_random.integers(2**32))
        self._simulation = simulation = Simulation(episode, policy, seed=seed, effects=self._effects)
        episode = simulation.workload  # without the jobs that an effect refuses
        self._observer = self._sight.observer(episode)
        self._observer.connect(simulation.effects)
        self._scarcity = new_scarcity(episode) if "goal" in self._rewards else _NO_SCARCITY
        tallies = (new_tally(name, episode, simulation.effects) for name in self._rewards)
        self._tallies = {place: tally for place, tally in enumerate(tallies) if tally.function}
        self._paid = [0.0] * len(self._rewards)
        return self._observe(simulation.run())

    def _episode(self, options: dict[str, Any]) -> Workload:
        starts = len(self.workload) - self._episode_jobs + 1
        first = options.pop("first_job", None)
        for key in options:
            raise InputError(f"reset has no option {excerpt(key)}. {suggest(key, ['first_job'])}")
        if first is None:
            first = int(self.np_random.integers(starts))
        elif not isinstance(first, int | np.integer) or not 0 <= first < starts:
            raise InputError(f"first_job is {excerpt(first)}; it must be a whole number from 0 to {starts - 1:,}.")
        return self.workload if starts == 1 else piece(self.workload, first, self._episode_jobs)

    def step(self, action: int) -> tuple[Seen, Any, bool, bool, dict[str, Any]]:
        """A place that is masked counts as place 0, and `info["masked"]` says so."""
        if (simulation := self._simulation) is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset.")
        place = action if type(action) is int else np.asarray(action).tolist()
        if type(place) is not int or not 0 <= place < self._window:
            raise InputError(
                f"the action is {excerpt(action)}; it must be a whole number from 0 to {self._window - 1}."
            )
        choices, offered = self._choices, self._choices.offered
        masked = place >= max(offered, 1)
        choices.answer = 0 if masked else place
        rewards = [
            earned(AT_ONCE.index(name), self._scarcity, choices, simulation.state)
            if offered and name in AT_ONCE
            else 0.0
            for name in self._rewards
        ]
        simulation.run()
        observation, info = self._observe(simulation)
        info["masked"] = masked
        if over := not simulation.needs_decision:
            self._simulation, self.result = None, simulation.result()
            info["metrics"] = metrics = dict(self.result.metrics)
            rewards = [
                own if name in AT_ONCE else at_the_end(name, metrics) - paid
                for name, own, paid in zip(self._rewards, rewards, self._paid, strict=True)
            ]
        else:
            for at, tally in self._tallies.items():
                due = -tally.so_far(simulation.state)
                rewards[at], self._paid[at] = due - self._paid[at], due
        return observation, np.array(rewards, np.float64) if self._is_vector else float(rewards[0]), over, False, info

    def action_masks(self) -> NDArray[np.bool_]:
        """Which places hold a job. An episode in which nothing is left to decide still allows place 0."""
        return self._places < (max(self._choices.offered, 1) if self._simulation else 1)

    def _observe(self, simulation: Simulation) -> tuple[Seen, dict[str, Any]]:
        self._fill(self._observer, self._choices, simulation.state)
        info = {"time": simulation.now, "backfilling": self._choices.backfilling, "action_mask": self.action_masks()}
        return self._observer.values.astype(np.float32).reshape(self._shape), info
