"""Blue Gene/Q's allocation: a job owns a box of midplanes and its cables."""

from sim_engine.combinations.features import MULTICORE_NODES, NODE_TYPES, SHARED_NODES, machine_feature
from sim_engine.combinations.rules import Conflicts
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric

_PARTLY_CLOSED = machine_feature(
    "reservations or maintenance that take some nodes",
    lambda machine: machine.reservations or any(map(machine.taken_by, machine.maintenance)),
)

MIDPLANES = EffectKind(
    "midplanes",
    keys=f"{__name__}.settings:Midplanes",
    build=f"{__name__}.effect:new_gate",
    metrics=(
        Metric(
            "stranded_capacity",
            "",
            "integral of idle nodes while a job no larger than that waits / (machine size * makespan)",
            "per second",
        ),
        Metric("rounding_waste", "", "node-seconds held beyond jobs' sizes / (machine size * makespan)", "per second"),
        Metric("mesh_slowed_rate", "", "share of the jobs that a mesh slowed"),
    ),
    rules=(
        Conflicts("failures", "a box cannot do without a failed node"),
        Conflicts("contention", "a box belongs to one job"),
        Conflicts("malleability", "a box cannot change its size"),
        Conflicts("interference", "jobs in boxes share no cable"),
        Conflicts(
            (NODE_TYPES, SHARED_NODES, MULTICORE_NODES), "a box has whole, equal nodes that count as one processor each"
        ),
        Conflicts(_PARTLY_CLOSED, "they do not say which midplanes", "Remove them, or close the whole machine."),
    ),
)
