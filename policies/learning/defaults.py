"""The agents by name, each a set of defaults for a `Recipe`. docs/agents.md says where they leave their papers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

COMMON: dict[str, Any] = {
    "network": "window",
    "hidden": (64, 32),
    "observation": "running",
    "window": 50,
    "reward": ("capability",),
    "updates": 150,
    "episodes": 8,
    "episode_jobs": 256,
    "learning_rate": 0.003,
    "penalty": 0,
}
_RETURNS = {"discount": 0.6, "horizon": 0, "accrue": True}
_GRADIENT = _RETURNS | {"repeats": 1, "entropy": 0.0, "max_gradient": 0.5}
_CRITIC = {"trace_decay": 0.95, "critic_rate": 0.003, "entropy": 0.001}
_MEMORY = {"epsilon_decay": 0.97, "epsilon_end": 0.05, "memory": 20_000, "minibatch": 256, "steps": 16}

# Each algorithm's own keys, with their defaults
ALGORITHMS: dict[str, dict[str, Any]] = {
    "pg": _GRADIENT | {"standardize": True},
    "a2c": _GRADIENT | _CRITIC,
    "ppo": _GRADIENT | _CRITIC | {"clip": 0.2, "epochs": 2, "minibatch": 512, "target_kl": 0.015},
    "dql": _MEMORY | _RETURNS | {"target_every": 4},
    "dfp": _MEMORY | {"horizon_weights": (1, 0.5, 0.25, 0, 0, 0), "memory": 100_000, "steps": 48},
    "es": {"sigma": 0.15, "weight_decay": 0.01},
}


class AgentKind(NamedTuple):
    summary: str
    defaults: Mapping[str, Any]


_DRAS = {"observation": "nodes", "slots": 128, "pair_filter": True, "curriculum": True}
_KERNEL = {"network": "kernel", "hidden": (32, 16, 8), "window": 128, "reward": ("mean_bounded_slowdown",)}
_EVOLVED = _KERNEL | {
    "algorithm": "es",
    "observation": "history",
    "hidden": (16,),
    "episodes": 16,
    "episode_jobs": 2048,
    "learning_rate": 0.05,
}

AGENTS = {
    "pg": AgentKind("REINFORCE, after CQGym.", {"algorithm": "pg"}),
    "a2c": AgentKind("Advantage actor-critic, after CQGym.", {"algorithm": "a2c"}),
    "ppo": AgentKind(
        "Proximal policy optimisation, after CQGym.", {"algorithm": "ppo", "learning_rate": 0.001, "updates": 80}
    ),
    "dql": AgentKind(
        "Deep Q-learning with replay and a target network, after CQGym.",
        {"algorithm": "dql", "network": "kernel", "learning_rate": 0.001, "updates": 100, "episodes": 4},
    ),
    "dras-pg": AgentKind(
        "DRAS with policy gradients: a state per node, and the curriculum.", _DRAS | {"algorithm": "pg"}
    ),
    "dras-dql": AgentKind(
        "DRAS with Q-learning, which scores one job at a time.",
        _DRAS | {"algorithm": "dql", "network": "kernel", "learning_rate": 0.001, "updates": 100, "episodes": 4},
    ),
    "rlscheduler": AgentKind(
        "RLScheduler: a kernel network of 961 parameters, PPO and trajectory filtering.",
        {
            **_KERNEL,
            "algorithm": "ppo",
            "observation": "jobs",
            "filtering": 0.5,
            "discount": 1,
            "horizon": "4h",
            "repeats": 4,
            "trace_decay": 0.97,
            "updates": 60,
        },
    ),
    "mrsch": AgentKind(
        "MRSch: direct future prediction of each resource's use, weighted by a dynamic goal.",
        {
            "algorithm": "dfp",
            "network": "future",
            "observation": "resources",
            "window": 10,
            "reward": ("goal",),
            "slots": 8,
            "hidden": (128, 64),
            "curriculum": True,
            "updates": 100,
        },
    ),
    "morl": AgentKind(
        "One network for several objectives, whose weights are set when it is used.",
        _EVOLVED | {"reward": ("mean_bounded_slowdown", "max_wait"), "episodes": 24, "episode_jobs": 1024},
    ),
    "es": AgentKind(
        "Evolution strategies on any of the networks, within the study's constraints.", _EVOLVED | {"penalty": 1.5}
    ),
}
