"""Makes `gymnasium.make("policies:schedlab/Scheduling-v0")` work. The environment itself loads when it is asked for."""

import gymnasium

# With no wrapper around it, `action_masks` can be called directly. The checker would object to vector rewards.
gymnasium.register(
    "schedlab/Scheduling-v0",
    entry_point="policies.learning.environment:SchedulingEnv",
    vector_entry_point="policies.learning.vector_environment:SchedulingVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
