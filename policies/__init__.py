"""Decisions: a policy is an estimate, an order, a way of backfilling and a placement, each swappable and tunable."""

from policies.plugins import load
from policies.policy import Policy, make
from policies.presets import preset
from policies.stages.cluster import Cluster, backfill
from policies.stages.job import Job
from policies.stages.scoring import estimate, order
from sim_engine.units import Duration

from policies import backfilling, estimates, orders, placement  # isort: skip  # registers the built-in stages

__all__ = [
    "Cluster",
    "Duration",
    "Job",
    "Policy",
    "backfill",
    "backfilling",
    "estimate",
    "estimates",
    "load",
    "make",
    "order",
    "orders",
    "placement",
    "preset",
]
