"""Online k-means over finished jobs, with weights that decay. Distances are in doublings of size and run time."""

import math

from policies.forecasting.decayed import decay
from sim_engine.native import Block, Floats, Ints, compiled, inlined, ints

MOST_CLUSTERS = 256
IO_SCALE = 4.0  # doublings that lie between a job without I/O and one that does nothing else
MEMBERS = 16  # the latest jobs that a cluster remembers

_FAR = 2.0  # from every centre: such a job founds a cluster, if there is a vacant one
_VACANT = 0.05  # the weight below which a cluster may be replaced


class Clusters(Block):
    half_life: float
    time: float  # of the latest job
    weight: Floats  # per cluster
    size: Floats  # its centre: the logarithms to base 2
    runtime: Floats
    io: Floats  # and the share, scaled
    joined: Ints  # per cluster: jobs since it was founded
    members: Ints  # per cluster: a ring of the latest


def new_clusters(count: int, half_life: float) -> Clusters:
    return Clusters.zeros(count, half_life=half_life, members=ints(count * MEMBERS))


@compiled
def join(clusters: Clusters, job: int, end: float, size: float, runtime: float, io_fraction: float) -> int:
    """Add a job that has just finished, and return its cluster."""
    size, runtime, io = math.log2(size), math.log2(max(runtime, 1.0)), IO_SCALE * io_fraction
    left, clusters.time = decay(end - clusters.time, clusters.half_life), end
    weight, nearest, lightest, least = clusters.weight, 0, 0, math.inf
    for at in range(len(weight)):
        weight[at] *= left
        distance = (size - clusters.size[at]) ** 2 + (runtime - clusters.runtime[at]) ** 2 + (io - clusters.io[at]) ** 2
        if clusters.joined[at] and distance < least:
            nearest, least = at, distance
        if weight[at] < weight[lightest]:
            lightest = at
    if least > _FAR**2 and weight[lightest] < _VACANT:
        nearest = lightest
        weight[nearest], clusters.joined[nearest] = 0.0, 0
    weight[nearest] += 1
    clusters.size[nearest] += (size - clusters.size[nearest]) / weight[nearest]
    clusters.runtime[nearest] += (runtime - clusters.runtime[nearest]) / weight[nearest]
    clusters.io[nearest] += (io - clusters.io[nearest]) / weight[nearest]
    clusters.members[nearest * MEMBERS + clusters.joined[nearest] % MEMBERS] = job
    clusters.joined[nearest] += 1
    return nearest


@inlined
def draw_job(clusters: Clusters, first: float, second: float) -> int:
    """From two uniform draws: a cluster by its weight, then one of its latest members. Some job must have joined."""
    weight, total, chosen = clusters.weight, 0.0, 0
    for at in range(len(weight)):
        total += weight[at]
    left = first * total
    for at in range(len(weight)):
        if left >= 0 and weight[at] > 0:
            chosen, left = at, left - weight[at]
    return clusters.members[chosen * MEMBERS + int(second * min(clusters.joined[chosen], MEMBERS))]
