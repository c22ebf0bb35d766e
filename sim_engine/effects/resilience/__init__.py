"""Failures and what guards against them: alarms, checkpoints and replicas. Also silent corruption, and I/O."""

from sim_engine.combinations.features import MULTICORE_NODES, SHARED_NODES
from sim_engine.combinations.rules import Caution, Conflicts, Needs, Trait
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric

# One compiled effect follows what each job is busy with, and keeps the account of its time for four of these kinds.
_ACTIVITIES = {"activities": f"{__name__}.building:new_activities"}
_TIME_ACCOUNT = (
    Metric("useful_work", "processor-s", "time held for work that stood", "sum", maximize=True),
    Metric("checkpoint_overhead", "processor-s", "time held for checkpoints and migrations", "sum"),
    Metric("recovery_time", "processor-s", "time held for recovery after an interruption", "sum"),
    Metric("replica_overhead", "processor-s", "time that replicas held for work that stood", "sum"),
    Metric("down_time", "processor-s", "time out of service for repair", "sum"),
    Metric("idle_time", "processor-s", "time in service and held by no job", "sum"),
    Metric("jobs_abandoned", "jobs", "jobs that were given up on", "sum"),
)


def _needs_failure_rate(key: str) -> Needs:
    return Needs(
        ("failures", "corruption"),
        "young and daly compute the interval from a rate of failures",
        "Set failures.node_mtbf, or give a duration.",
        key,
        when=lambda own, _: own[key] in ("young", "daly"),
    )


FAILURES = EffectKind(
    "failures",
    keys=f"{__name__}.distributions:Failures",
    build=f"{__name__}.building:new_failures",
    shared={"nodes": "sim_engine.effects.nodes:nodes_of_run"} | _ACTIVITIES,
    metrics=(
        *_TIME_ACCOUNT,
        Metric("node_failures", "", "failures of nodes, busy or not", "sum"),
        Metric("migrations", "", "moves of a running job to other nodes", "sum"),
    ),
    rules=(Trait("interruptions of jobs"), Trait("planning with estimates")),
)
ALARMS = EffectKind(
    "alarms",
    keys=f"{__name__}.settings:Alarms",
    rules=(
        Needs("failures", "there is nothing to warn of without it", "Set failures.node_mtbf or failures.log."),
        Trait("no effect on run times"),
        Caution(
            "nothing heeds the alarms without place=fault-aware, migrate or checkpoint.on_alarm",
            unless="a reaction to alarms",
        ),
    ),
)
CHECKPOINT = EffectKind(
    "checkpoint",
    keys=f"{__name__}.settings:Checkpoint",
    shared=_ACTIVITIES,
    metrics=_TIME_ACCOUNT,
    rules=(
        _needs_failure_rate("interval"),
        _needs_failure_rate("local_interval"),
        Needs("io", "writing the bytes needs a file system", "Set io.bandwidth.", key="node_bytes"),
        Needs("alarms", "nothing raises alarms without it", "Set alarms.recall or alarms.file.", key="on_alarm"),
        Trait("periodic checkpoints"),
        Trait("file transfers"),
        Trait("a reaction to alarms", when=lambda own, _: own["on_alarm"]),
        Caution(
            "checkpoints only take time here, since no job ever goes back to one",
            unless=("interruptions of jobs", "correct=resubmit"),
        ),
    ),
)
REPLICATION = EffectKind(
    "replication",
    keys=f"{__name__}.settings:Replication",
    rules=(
        Needs(
            ("failures", "corruption"),
            "there is nothing to guard against otherwise",
            "Set failures.node_mtbf or corruption.node_mtbf.",
        ),
        Conflicts((SHARED_NODES, MULTICORE_NODES), "a replica takes whole nodes that count as one processor each"),
        Conflicts(("malleability", "contention"), "replicas need nodes that stay theirs alone"),
    ),
)
CORRUPTION = EffectKind(
    "corruption",
    keys=f"{__name__}.settings:Corruption",
    build=f"{__name__}.building:new_corruptions",
    shared=_ACTIVITIES,
    metrics=(*_TIME_ACCOUNT, Metric("wrong_results", "jobs", "jobs that ended with an unnoticed corruption", "sum")),
    rules=(Trait("interruptions of jobs"),),
)
IO = EffectKind(
    "io",
    keys=f"{__name__}.volumes:Io",
    shared=_ACTIVITIES,
    metrics=(
        *_TIME_ACCOUNT,
        Metric("io_bytes", "B", "bytes moved to and from the file system", "sum"),
        Metric("io_delay", "processor-s", "sum of size * time that congestion added to transfers", "sum"),
    ),
    rules=(
        Trait(
            "file transfers",
            when=lambda own, run: own["fraction"] or own["file"] or "io_bytes" in run.workload.jobs.column_names,
        ),
    ),
)
