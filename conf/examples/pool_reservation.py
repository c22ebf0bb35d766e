"""A backfill that reserves a pool: EASY, with further reservations for the jobs that wait for the burst buffer."""

import math

from schedlab import Cluster, backfill


@backfill
def reserve_pool(cluster: Cluster, extra: int = 1) -> None:
    """Reserve for the first job that cannot start, and for `extra` more that lack burst buffer."""
    has_reservation = False
    for job in cluster.queue():
        if cluster.fits(job):  # it also delays no reservation
            cluster.start(job)
        elif not has_reservation:
            has_reservation = cluster.reserve(job) < math.inf  # a job that a usage limit holds gets none
        elif extra > 0 and job.burst_buffer > cluster.free_of("burst_buffer"):
            cluster.reserve(job)
            extra -= 1
