"""Finding nodes that differ from their peers at one time, after Yu and Lan. It needs neither labels nor history."""

import numpy as np

from sim_engine.models.detection.readings import Flags, Floats

MIN_PEERS = 3  # fewer have no majority to differ from
_VOTERS = 32  # other sets that are asked about a suspect
_MAD_TO_DEVIATION = 1.4826
_SHIFTS = 30


def _squared_distances(some: Floats, others: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return cdist(some, others, "sqeuclidean")


def majority(points: Floats, radius: float) -> Flags:
    """The cluster that holds over half of the points, if there is one, by mean shift with a flat kernel."""
    near = _squared_distances(points, points) <= radius**2
    for _ in range(_SHIFTS):
        modes = near @ points / near.sum(axis=1, keepdims=True)
        before, near = near, _squared_distances(modes, points) <= radius**2
        if (near == before).all():
            break
    together = _squared_distances(modes, modes) <= (radius / 2) ** 2
    largest = together[together.sum(axis=1).argmax()]
    return largest & (2 * largest.sum() > len(points))


def unlike_peers(values: Floats, set_size: int, bandwidth: float, tolerance: float) -> Flags:
    """For one row per node of a group, whether the node is anomalous."""
    centre = np.median(values, axis=0)
    scale = np.maximum(_MAD_TO_DEVIATION * np.median(np.abs(values - centre), axis=0), tolerance * np.abs(centre))
    points = ((values - centre) / np.maximum(scale, 1e-30)).clip(-1e6, 1e6)
    radius = bandwidth * values.shape[1] ** 0.5

    # Nodes are dealt out in turn, so that neighbours which fail together do not make a set's majority.
    sets = max(1, round(len(values) / set_size))
    own_set, normal = np.arange(len(values)) % sets, np.zeros(len(values), bool)
    for number in range(sets):
        normal[number::sets] = majority(points[number::sets], radius)

    suspects, voters = np.flatnonzero(~normal), np.unique(own_set[normal])
    asked, against = np.zeros((2, len(suspects)), int)
    for number in voters[:_VOTERS] if len(suspects) else ():
        is_other = own_set[suspects] != number
        nearest = _squared_distances(points[suspects], points[number::sets][normal[number::sets]]).min(axis=1)
        asked += is_other
        against += is_other & (nearest > radius**2)
    anomalous = np.zeros(len(values), bool)
    anomalous[suspects] = np.where(asked > 0, 2 * against > asked, len(voters) > 0)
    return anomalous
