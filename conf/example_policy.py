"""A policy file to copy: a compiled order, a plain Python way of backfilling, and a name for the two together.

schedlab simulate generated --policy conf/example_policy.py --set order.power=2
"""

from schedlab import Cluster, Duration, Job, backfill, order, preset


@order
def expansion(job: Job, power: float = 1.0) -> float:
    """Highest expansion factor first, favouring large jobs."""
    return -(((job.wait + job.estimate) / job.estimate) ** power) * job.size


@backfill(compiled=False)
def patient(cluster: Cluster, patience: Duration = 6 * 3600) -> None:
    """Start whatever fits, but pass no job that has waited longer than `patience`."""
    for job in cluster.queue():
        if cluster.fits(job):
            cluster.start(job)
        elif job.wait > patience:
            break


preset("example", {"order": "expansion", "backfill": "patient"}, "The two stages of the example file.")
