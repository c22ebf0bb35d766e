"""An order on GPU area: the job that asks for the fewest GPU-seconds goes first, and waiting shrinks a job's area."""

from schedlab import Duration, Job, order


@order
def gpu_area(job: Job, cores_per_gpu: float = 16.0, half_life: Duration = 24 * 3600) -> float:
    """(gpus + size / cores_per_gpu) * estimate, halved for each `half_life` of waiting."""
    area = (job.gpus + job.size / cores_per_gpu) * job.estimate
    return area * 0.5 ** (job.wait / half_life)
