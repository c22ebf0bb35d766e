"""Training on your own reward and feature: jobs with GPUs should start soon, and the agent can see which those are."""

import pyarrow as pa
import pyarrow.compute as pc

from schedlab import Job, feature, metric, reward


@feature
def has_gpus(job: Job) -> float:
    """No built-in observation shows this, unless the machine has a pool of GPUs."""
    return job.gpus > 0


@metric(unit="s")
def gpu_wait(jobs: pa.Table) -> float:
    """The mean wait of the jobs with GPUs. As a reward, it is paid at the end of an episode."""
    return pc.mean(jobs.filter(pc.field("gpus") > 0)["wait"])


@reward(per="job")
def gpu_hours_waited(job: Job) -> float:
    """The same aim, paid whenever a job ends."""
    return -job.wait / 3600 if job.gpus > 0 else 0.0
