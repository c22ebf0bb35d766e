"""Decisions: a policy is an estimate, an order, a way of backfilling and a placement, each swappable and tunable."""

from policies.effects.declaration import effect
from policies.effects.world import World
from policies.forecasting.character import characterize
from policies.forecasting.scoring import forecast
from policies.learning import agent as _built_in_agents
from policies.learning import registration
from policies.learning.signals import feature, reward
from policies.learning.wrapping import agent
from policies.parameters import Duration
from policies.plugins import load
from policies.policy import Policy, make
from policies.prediction.processor_sharing import preferential_round_robin
from policies.presets import preset
from policies.slurm.site import read_slurm
from policies.speculation.sequences import optimal_requests
from policies.stages.batches import Jobs
from policies.stages.cluster import Cluster, backfill
from policies.stages.job import Job
from policies.stages.node import Node
from policies.stages.placement import placement
from policies.stages.scoring import estimate, order

# The built-in stages
from policies import backfilling, estimates, lookahead, orders, placers, prediction  # isort: skip
from policies import energy, network, resilience, sharing, windows, workflows  # isort: skip

__all__ = [
    "Cluster",
    "Duration",
    "Job",
    "Jobs",
    "Node",
    "Policy",
    "World",
    "agent",
    "backfill",
    "characterize",
    "effect",
    "estimate",
    "feature",
    "forecast",
    "load",
    "make",
    "optimal_requests",
    "order",
    "placement",
    "preferential_round_robin",
    "preset",
    "read_slurm",
    "reward",
]
