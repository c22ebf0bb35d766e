"""Campaigns driven by hand, with outcomes from a formula."""

import numpy as np

from sim_engine.effects.registry import METRICS
from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.tasks import Outcome
from sweeps.kinds.replay.schema import ReplayStudy

COLUMN = ReplayStudy().metric_index


def formula(task):
    """Two bowls, with their bottoms at (0, 0) and (-1, 0): the front is the line between them."""
    x, y = task.settings.get("order.estimate", 3), task.settings.get("order.size", 3)
    values = np.ones(len(METRICS))
    values[COLUMN["mean_bounded_slowdown"]], values[COLUMN["max_wait"]] = x * x + y * y, (x + 1) ** 2 + y * y
    return Outcome(task.id, values)


def drive(plan, evaluate=formula, shuffle=None, known=()):
    campaign, pending, ran = Campaign(plan, known), [], 0
    while all(campaign.step() for _ in range(shuffle.randint(1, 9) if shuffle else 64)) or not campaign.done:
        pending += campaign.ready
        campaign.ready.clear()
        for _ in range(shuffle.randint(0, len(pending)) if shuffle else len(pending)):
            campaign.record(evaluate(pending.pop(shuffle.randrange(len(pending)) if shuffle else 0)))
            ran += 1
    campaign.ran = ran
    return campaign
