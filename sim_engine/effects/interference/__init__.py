"""The link-load model: jobs that share links of the network slow each other."""

from sim_engine.combinations.features import SHARED_NODES
from sim_engine.combinations.rules import Conflicts
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric

INTERFERENCE = EffectKind(
    "interference",
    keys=f"{__name__}.settings:Interference",
    build=f"{__name__}.effect:new_interference",
    shared={"nodes": "sim_engine.effects.nodes:nodes_of_run"},
    metrics=(
        Metric("mean_interference_slowdown", "", "mean of run / (run - the delay from the network)"),
        Metric("p99_interference_slowdown", "", "99th percentile of that slowdown"),
        Metric("max_interference_slowdown", "", "maximum of that slowdown", "max"),
        Metric("heavy_interference_slowdown", "", "its mean over the heavy communicators"),
        Metric("light_interference_slowdown", "", "its mean over the light communicators"),
        Metric("mean_neighbor_slowdown", "", "mean of run / the run alone on the same nodes"),
        Metric("interference_delay", "processor-s", "sum of size * the delay from the network", "sum"),
        Metric("mean_groups", "", "mean number of groups that a job's nodes are in"),
        Metric("jobs_overrun", "jobs", "jobs that the delay from the network took past their limit", "sum"),
    ),
    rules=(Conflicts(SHARED_NODES, "it routes traffic between whole nodes", "Remove 'shared' from the machine."),),
)
