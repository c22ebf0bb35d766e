"""What the net measures."""

from sim_engine.effects.registry import METRICS
from sim_engine.metrics.definitions import Metric

_OWN = (
    Metric("jobs_per_day", "", "jobs / makespan in days", "per second", maximize=True),
    Metric("work_redone", "processor-s", "sum of nodes * work, at full speed, that failures undid", "sum"),
)
_NAMES = """
    jobs mean_wait p99_wait max_wait mean_response mean_bounded_slowdown makespan utilization jobs_per_day jobs_killed
    jobs_refused energy_joules peak_watts interruptions work_redone checkpoint_overhead recovery_time
    jobs_submitted work_submitted jobs_not_run work_not_run max_eligible_wait
"""

NET_METRICS = {name: (METRICS | {metric.name: metric for metric in _OWN})[name] for name in _NAMES.split()}
"""In the order of a run's `metrics`."""
