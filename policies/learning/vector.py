"""Several episodes side by side in one process."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from numpy.typing import NDArray

from policies.learning.environment import SchedulingEnv, open_workload
from sim_engine import InputError, Workload


class _Member(SchedulingEnv):
    """It keeps its reward in `last_reward`, because Gymnasium's vector environments cannot carry a vector."""

    def reset(self, **arguments: Any) -> Any:
        self.last_reward = np.zeros(self.reward_space.shape)
        return super().reset(**arguments)

    def step(self, action: int) -> Any:
        observation, self.last_reward, *others = super().step(action)
        return observation, 0.0, *others


class SchedulingVectorEnv(SyncVectorEnv):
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

    def __init__(
        self, num_envs: int, workload: Workload | str | os.PathLike[str] = "generated", **options: Any
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs is {num_envs}; it must be at least 1.")
        super().__init__([functools.partial(_Member, open_workload(workload), **options)] * num_envs)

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
