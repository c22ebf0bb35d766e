"""Jobs that share a node or processors slow each other."""

from sim_engine.combinations.features import SHARED_NODES
from sim_engine.combinations.rules import Unused
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric

CONTENTION = EffectKind(
    "contention",
    keys=f"{__name__}.settings:Contention",
    build=f"{__name__}.effect:new_contention",
    metrics=(
        Metric("mean_contention_slowdown", "", "mean of run / (run - the delay from contention)"),
        Metric("max_contention_slowdown", "", "the most that contention slowed any job at any time", "max"),
        Metric("sharing_rate", "", "share of the jobs that ever shared a node or processors"),
        Metric("over_tolerance_rate", "", "share of the jobs that were ever slowed by more than contention.tolerance"),
        Metric("corun_error", "", "mean of abs(predicted slowdown - true slowdown) over both jobs of each pair"),
        Metric("corun_coverage", "", "share of those true slowdowns that were within their bound", maximize=True),
    ),
    rules=(Unused("no node is shared and backfill is not coschedule", unless=("paired jobs", SHARED_NODES)),),
)
