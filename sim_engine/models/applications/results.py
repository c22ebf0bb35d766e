"""What a mix gives, and every metric's name, unit and formula."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sim_engine.metrics.definitions import Metric
from sim_engine.models.applications.settings import Mix
from sim_engine.models.flits.results import LEARNING_METRICS

if TYPE_CHECKING:
    import pyarrow as pa

_METRICS = (
    Metric("mix_time", "us", "time until the last job ends"),
    Metric("mean_job_slowdown", "", "mean of the jobs' slowdown"),
    Metric("max_job_slowdown", "", "maximum of the jobs' slowdown"),
    Metric("mean_comm_time", "us", "mean of the jobs' comm_time"),
    Metric("mean_comm_slowdown", "", "mean of the jobs' comm_slowdown"),
    Metric("max_comm_slowdown", "", "maximum of the jobs' comm_slowdown"),
    Metric("max_latency_slowdown", "", "maximum of the jobs' latency_slowdown"),
)
MIX_METRICS = {metric.name: metric for metric in _METRICS} | LEARNING_METRICS
TIMES = ("runtime", "comm_time", "max_comm_time", "io_time", "message_latency", "max_message_latency")
SLOWDOWNS = {"slowdown": "runtime", "comm_slowdown": "comm_time", "latency_slowdown": "message_latency"}


def scale_notes(jobs: Iterable[Mapping[str, Any]]) -> list[str]:
    """A note on which of these rows of `MixResult.jobs` are scaled, if any is."""
    scaled = dict.fromkeys(f"{job['job']} by {job['scale']:g}" for job in jobs if job["scale"] != 1)
    return [f"Sizes and compute times are scaled, and latencies are not: {', '.join(scaled)}."] if scaled else []


@dataclass(frozen=True)
class MixResult:
    """Times in the tables are seconds. What compares with a run alone is NaN if there was none.

    The metrics pool the jobs that are not in the background, or all if there are none.
    `jobs` has a row per job: its name, each of `TIMES` in the mix and with `_alone`, and the `SLOWDOWNS`.
    `ranks` has a row per rank, with its node. `links` is as for synthetic traffic, over the whole run of the mix.
    """

    mix: Mix
    seed: int
    metrics: dict[str, float]
    jobs: "pa.Table"
    ranks: "pa.Table"
    links: "pa.Table"

    def job(self, name: str) -> dict[str, Any]:
        """The row of `jobs` that has this name."""
        return {row["job"]: row for row in self.jobs.to_pylist()}[name]
