"""A backfill that reserves a pool: EASY, with further reservations for the jobs that wait for the burst buffer."""

from schedlab import Cluster, backfill


@backfill
def reserve_pool(cluster: Cluster, extra: int = 1) -> None:
    """Reserve for the first job that cannot start, and for `extra` more that lack burst buffer."""
    has_reservation = False
    for job in cluster.queue():
        if cluster.fits(job):  # it also delays no reservation
            cluster.start(job)
        elif not has_reservation:
            cluster.reserve(job)
            has_reservation = True
        elif extra > 0 and job.burst_buffer > cluster.free_of("burst_buffer"):
            cluster.reserve(job)
            extra -= 1
