"""Several episodes of the Gymnasium environment side by side."""

import functools
from collections.abc import Sequence
from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from policies.learning.environment import SchedulingEnv, open_workload
from sim_engine import InputError, Workload
from sim_engine.base.errors import excerpt, suggest


class _Member(SchedulingEnv):
    """An environment that keeps its reward in `last_reward`, because `SyncVectorEnv` cannot carry a vector."""

    last_reward: Any

    def step(self, action: int) -> Any:
        observation, self.last_reward, *others = super().step(action)
        return observation, 0.0, *others


class SchedulingVectorEnv(gymnasium.vector.SyncVectorEnv):
    """Several `SchedulingEnv`s on one copy of the workload.

    Args:
        num_envs: The number of environments.
        workload: A path, the name of a public log, `generated`, or a `Workload`.
        autoreset_mode: What follows the end of an episode. With `NextStep`, the next step resets it and earns 0. With
            `SameStep`, the same step does, and `info` keeps the end. With `Disabled`, only `reset` does.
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
        self,
        num_envs: int,
        workload: Workload | str | PathLike[str] = "generated",
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs is {num_envs}; it must be at least 1.")
        modes = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*AutoresetMode, *modes):
            raise InputError(f"there is no autoreset_mode {excerpt(autoreset_mode)}. {suggest(autoreset_mode, modes)}")
        members = [functools.partial(_Member, open_workload(workload), **options)] * num_envs
        super().__init__(members, autoreset_mode=autoreset_mode)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """One seed n stands for n, n + 1 and so on. `options["reset_mask"]` resets only the episodes that it marks."""
        if isinstance(seed, Sequence) and len(seed) != self.num_envs:
            raise InputError(f"there are {len(seed)} seeds; give one, or one for each of {self.num_envs} episodes.")
        options = dict(options or {})  # Gymnasium removes the mask, which its wrappers and the caller still need
        if "reset_mask" in options:
            options["reset_mask"] = self._checked_mask(options["reset_mask"])
        return super().reset(seed=seed, options=options)

    def _checked_mask(self, given: Any) -> NDArray[np.bool_]:
        mask = np.asarray(given)
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise InputError(
                f"reset_mask is {excerpt(given)}; give {self.num_envs} booleans, at least one of them True."
            )
        if any(seen is None and not is_reset for seen, is_reset in zip(self._env_obs, mask, strict=True)):
            raise gymnasium.error.ResetNeeded("the first reset must begin every episode; call it without reset_mask.")
        return mask

    def step(self, actions: Any) -> Any:
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu" or actions not in self.action_space:  # before any episode has moved
            raise InputError(f"give {self.num_envs} whole numbers, each a place in the window.")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._autoreset_envs.any():
            ended = np.flatnonzero(self._autoreset_envs).tolist()
            remedy = "call reset(options={'reset_mask': terminated})"
            raise gymnasium.error.ResetNeeded(f"the episodes {ended} have ended, and autoreset is disabled; {remedy}.")
        for env in self.envs:
            env.last_reward = np.zeros(env.reward_space.shape)  # it stays so if this step only resets
        observations, _, *others = super().step(actions)
        return observations, np.array([env.last_reward for env in self.envs]), *others

    def action_masks(self) -> NDArray[np.bool_]:
        return np.stack([env.action_masks() for env in self.envs])
