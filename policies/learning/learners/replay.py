"""The replay buffer and the epsilon-greedy exploration of DQN and direct future prediction."""

from typing import Any

from policies.learning.learners.minibatches import joined
from policies.learning.rollouts import Experience

_KEYS = [f"memory.{name}" for name in Experience._fields]
_EPSILON_AFTER_IMITATION = 0.2  # more exploration would waste what was imitated


def decayed_epsilon(update: int, decay: float, least: float, has_imitated: bool) -> float:
    return max(least, (_EPSILON_AFTER_IMITATION if has_imitated else 1.0) * decay**update)


def add_to_buffer(state: dict[str, Any], new: Experience, capacity: int) -> Experience:
    """Append to the replay buffer in a learner's state, drop the oldest steps beyond its capacity, and return it."""
    both = joined([Experience(*(state[key] for key in _KEYS)), new]) if _KEYS[0] in state else new
    buffer = Experience._make(column[-capacity:] for column in both)
    buffer = buffer._replace(rows=both.rows[len(both.rows) - buffer.offered.sum() :])
    state.update(zip(_KEYS, buffer, strict=True))
    return buffer
