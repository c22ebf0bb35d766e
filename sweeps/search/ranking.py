"""Ranking trials by their constraints and any number of objectives. A row of scores has the objectives first."""

from typing import Any

import numpy as np

from sim_engine.native import Floats
from sweeps.search.front import front_of

MOST_ELITES = 100


def logarithm(values: Floats) -> Floats:
    """An increasing transform that is as near to a logarithm as zeros and mixed signs allow."""
    if (values > 0).all() or (values < 0).all():
        return np.sign(values) * np.log(np.abs(values))
    return np.arcsinh(values / np.abs(values[values != 0]).min()) if values.any() else values


def compress_tail(values: Floats) -> Floats:
    """Compress the worse half of the values, so that one outlier does not set the scale."""
    middle = np.median(values)
    scale = middle - values.min() or 1.0
    return np.minimum(values, middle) + scale * np.log1p(np.maximum(values - middle, 0) / scale)


def margins(points: Floats, rivals: Floats) -> Floats:
    """By how much each point could get worse before a rival beats it on everything; negative if one does."""
    return (rivals[None] - points[:, None]).max(axis=2).min(axis=1, initial=np.inf)


def excess(scores: Floats, objectives: int) -> Floats:
    """The sum of the shares by which each row breaks its bounds."""
    return scores[:, objectives:].clip(min=0).sum(axis=1)


def elites_of(scores: Floats, objectives: int) -> Any:
    """The rows on the front of those that come nearest to keeping their bounds; the last ones, if they are many."""
    broken = excess(scores, objectives)
    nearest = np.flatnonzero(broken == broken.min())
    return np.sort(nearest[front_of(scores[nearest, :objectives])])[-MOST_ELITES:]


def levelled(scores: Floats, objectives: int) -> Floats:
    """The scores with objectives whose differences can be compared, and without long tails."""
    values = np.column_stack([compress_tail(logarithm(column)) for column in scores.T[:objectives]])
    spread = np.median(values, axis=0) - values.min(axis=0)
    spread = np.where(spread > 0, spread, np.ptp(values, axis=0))
    return np.hstack([values / np.where(spread > 0, spread, 1), np.arcsinh(scores[:, objectives:])])


def best_first(scores: Floats, front: Floats, objectives: int) -> Any:
    """The order of the rows: by how far they break bounds, and then by how far they get beyond the front."""
    keys = [-margins(scores[:, :objectives], front[:, :objectives]), excess(scores, objectives)]
    return np.lexsort(np.round(keys, 9))
