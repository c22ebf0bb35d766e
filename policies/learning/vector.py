"""Several episodes side by side in one process. Gymnasium's own vector environments cannot carry vector rewards."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from policies.learning.environment import Float32s, SchedulingEnv, open_workload
from sim_engine import InputError, Workload

Flags = NDArray[np.bool_]


class SchedulingVectorEnv(VectorEnv[Float32s, Any, Any]):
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

    def __init__(
        self, num_envs: int, workload: Workload | str | os.PathLike[str] = "generated", **options: Any
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs is {num_envs}; it must be at least 1.")
        shared = open_workload(workload)
        self.envs = [SchedulingEnv(shared, **options) for _ in range(num_envs)]
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Float32s, dict[str, Any]]:
        """One seed n stands for n, n + 1 and so on."""
        seeds = seed
        if not isinstance(seeds, Sequence):
            seeds = [None if seeds is None else seeds + at for at in range(self.num_envs)]
        if len(seeds) != self.num_envs:
            raise InputError(f"there are {len(seeds)} seeds; give one, or one for each of {self.num_envs} episodes.")
        starts = [env.reset(seed=own, options=options) for env, own in zip(self.envs, seeds, strict=True)]
        observations, infos = zip(*starts, strict=True)
        self._ended[:] = False
        return np.stack(observations), self._gather(infos)

    def step(self, actions: Any) -> tuple[Float32s, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu" or actions not in self.action_space:  # before any episode has moved
            raise InputError(f"give {self.num_envs} whole numbers, each a place in the window.")
        rewards = np.zeros((self.num_envs, *self.envs[0].reward_space.shape))
        observations, infos = [], []
        for at, env in enumerate(self.envs):
            if self._ended[at]:
                (observation, info), self._ended[at] = env.reset(), False
            else:
                observation, rewards[at], self._ended[at], _, info = env.step(actions[at])
            observations.append(observation)
            infos.append(info)
        return np.stack(observations), rewards, self._ended.copy(), np.zeros(self.num_envs, bool), self._gather(infos)

    def action_masks(self) -> Flags:
        return np.stack([env.action_masks() for env in self.envs])

    def _gather(self, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        gathered: dict[str, Any] = {}
        for at, info in enumerate(infos):
            self._add_info(gathered, info, at)
        return gathered
