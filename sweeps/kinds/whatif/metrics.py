"""The metrics of one replay in a what-if study."""

from sim_engine.metrics.definitions import Metric
from sim_engine.metrics.measure import CORE_METRICS
from sweeps.kinds.whatif.capacity.goal import Reading

HIGH_SHARE = 0.95  # of the submissions, for the long wait in the table

_METRICS = (
    Metric("mean_submission_wait", "s", "mean of wait, where an array counts once, and so does a split job"),
    Metric("p95_submission_wait", "s", "95th percentile of that wait"),
    Metric("mean_submission_runtime", "s", "mean time on the machine, with the same weights"),
    *(CORE_METRICS[name] for name in ("jobs", "mean_wait", "max_wait", "utilization")),
    Metric("processors_in_use", "", "share of the processors that jobs held, up to the last submit", maximize=True),
    Metric("gpus_in_use", "", "the same for GPUs", maximize=True),
    Metric("jobs_affected", "", "share of the jobs that a scenario shortened, split, narrowed, moved or rejected"),
    Metric("jobs_rejected", "", "share of the jobs that it rejected, or that an effect would never let start"),
    Metric("work_offered", "processor-s", "sum of size * run time over the measured jobs", "sum"),
    Metric("work_lost", "", "share of the work that the scenario rejected or cut off, or that the replay killed"),
    Metric("work_killed", "", "the part of work_lost that the replay killed, as by preemption"),
    Metric("gpu_work_lost", "", "share of the work on GPUs that the scenario rejected or cut off"),
    Metric("work_repeated", "", "work that interruptions added, as a share of the work"),
    Metric("work_left", "", "share of the work that was still to do at the last submit"),
    Metric("gpu_work_left", "", "the same for the work on GPUs"),
    Metric(
        "shortfall", "", "share of the work of some kind of job that the site lastingly fails to do; 0 if it keeps up"
    ),
    Metric("resource_load", "", "work over what the processors or the GPUs can do in the period, whichever is higher"),
    Metric("added_runtime", "s", "mean time by which the scenario's narrowing makes a job run longer"),
    Metric("longest_queue", "jobs", "most jobs seen in the queue, which is looked at 400 times in the period", "max"),
    Metric("effort", "", "sum over the instants of 20 + the jobs in the queue", "sum"),
    Metric("stopped_at", "", "if the replay was stopped for its effort, the share of the period that had passed"),
    *(Metric(f"reading_{name}", "", "a figure that `headroom` or `purchase` goes by") for name in Reading._fields),
)
METRICS = {metric.name: metric for metric in _METRICS}
