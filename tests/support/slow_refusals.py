"""The combinations that schedlab refuses, in a list and a checker that share nothing with the real ones."""

from typing import Any, NamedTuple

from sim_engine.combinations import features
from sim_engine.workflows.paths import edges_in


class Refusal(NamedTuple):
    parts: str  # effects, and stages as role=name
    relation: str  # needs: one of `names` must be present; conflicts: none may be; only: no other effect may be
    names: tuple[str, ...]
    key: str = ""  # with a key, it holds only if `applies(value, own settings, workload)`
    applies: Any = None


def _stages(role, names):
    return " ".join(f"{role}={name}" for name in names.split())


def needs(parts, *names, **condition):
    return Refusal(parts, "needs", names, **condition)


def conflicts(parts, *names, **condition):
    return Refusal(parts, "conflicts", names, **condition)


def _if(key, test):
    return {"key": key, "applies": test}


def _if_set(key, default=0):
    return _if(key, lambda value, *_: value not in (None, default))


def _is_formula(value, *_):
    return value in ("young", "daly")


def _differs_in_ssd(value, _, workload):
    return value and len({kind.ssd for kind in workload.machine.nodes.values()}) > 1


PAIRING = _stages("backfill", "coschedule blind-coschedule oracle-coschedule")
ALLOCATORS = _stages("allocate", "roofline communication amdahl general lpa balanced time-area")
BY_TOPOLOGY = _stages("place", "contiguous random-node random-router random-group hybrid interference-aware")
SHARING = _stages("share", "fair proportional fcfs max-util min-inst-slowdown min-aggr-slowdown adaptive")
SHARED, TYPES, MULTICORE = "shared nodes", "several types of node", "nodes of several cores"
HIDDEN_GRAPH = "a graph that shows only as tasks finish"

REFUSALS = [
    *(conflicts("midplanes", name) for name in ("failures", "contention", "malleability", "interference")),
    conflicts("midplanes", TYPES, SHARED, MULTICORE),
    conflicts("midplanes", "reservations or maintenance that take some nodes"),
    conflicts("interference place=fault-aware migrate=knapsack", SHARED),
    needs("alarms place=fault-aware migrate=knapsack", "failures"),
    needs("checkpoint", "failures", "corruption", **_if("interval", lambda value, *_: _is_formula(value or "daly"))),
    needs("checkpoint", "failures", "corruption", **_if("local_interval", _is_formula)),
    needs("checkpoint", "io", **_if_set("node_bytes")),
    needs("checkpoint", "alarms", **_if_set("on_alarm")),
    needs("replication", "failures", "corruption"),
    conflicts("replication", SHARED, MULTICORE),
    conflicts("replication", "malleability", "contention"),
    conflicts("power", SHARED, **_if_set("off_after")),
    needs("price carbon throttle=dvfs backfill=power-cap backfill=price-aware", "power"),
    needs("backfill=power-cap", "a power cap"),
    needs("throttle=dvfs", "a power cap", **_if_set("min_frequency", 0.6)),
    needs("throttle=dvfs", "a power cap", **_if_set("step", 0.05)),
    needs("throttle=dvfs", "price", **_if("dear", lambda dear, own, _: dear != 1 and not own["carbon"])),
    needs("throttle=dvfs", "carbon", **_if("dear", lambda dear, own, _: dear != 1 and own["carbon"])),
    needs("backfill=price-aware", "price", **_if("carbon", lambda carbon, *_: not carbon)),
    needs("backfill=price-aware", "carbon", **_if_set("carbon")),
    needs(BY_TOPOLOGY, "interference"),
    conflicts("place=interference-aware", TYPES, **_if_set("patience")),
    needs(SHARING, "io"),
    needs("migrate=knapsack", "alarms"),
    conflicts("migrate=knapsack", "contention"),
    needs(PAIRING, "contention"),
    conflicts(PAIRING, "max_in_use or user_max_in_use"),
    conflicts(f"{PAIRING} resize=malleable", features.NODE_PLAN),
    needs("resize=malleable", "malleability"),
    conflicts("resize=malleable", "paired jobs"),
    conflicts(_stages("backfill", "preemptive round-robin batch-list"), "midplanes"),
    needs("backfill=round-robin", "jobs that can be suspended", **_if_set("trust", 1)),
    conflicts("backfill=bbsched", SHARED, **_if("ssd", _differs_in_ssd)),
    needs("order=class-aware backfill=preemptive", "the column 'job_class'"),
    needs("order=multifactor", "the column 'user' or 'account'", **_if_set("fairshare")),
    needs(
        _stages("estimate", "last-two quantile regression trip mean speculative"),
        "the column 'user'",
        **_if("by_request", lambda value, *_: not value),  # no drawn job states a distribution
    ),
    needs("estimate=speculative", "correct=resubmit"),
    conflicts("estimate=speculative", "periodic checkpoints", **_if_set("checkpoint", float("inf"))),
    conflicts("correct=resubmit", "estimate=speculative", **_if_set("factor", 2)),
    needs(f"{ALLOCATORS} backfill=batch-list", "the column 'parallelism'"),
    needs(_stages("order", "rank expected-rank oracle-rank category"), "the column 'workflow'"),
    needs("allocate=balanced allocate=time-area backfill=batch-list backfill=catbatch", "the column 'workflow'"),
    conflicts("order=rank allocate=time-area", HIDDEN_GRAPH),
    conflicts("allocate=balanced", "tasks that have parents"),
    conflicts("backfill=batch-list", "allocate"),
    conflicts(
        "backfill=batch-list",
        "described nodes",
        "described partitions",
        "maintenance periods",
        "advance reservations",
        "usage limits",
    ),
    needs("backfill=catbatch", "order=category"),
    needs("backfill=deadline", "order=deadline"),
    conflicts("backfill=catbatch", "resize"),
    needs("test_runs=short", *_stages("backfill", "easy deadline replan first-fit none").split()),
    conflicts("test_runs=short", "resize", "migrate", "throttle"),
    conflicts("test_runs=short", "correct=resubmit"),
    conflicts("test_runs=short", "a power cap"),
    Refusal("test_runs=short", "only", ("power", "price", "carbon")),
]


def _present(settings, effects, workload):
    """The names that hold of a drawn case."""
    machine, columns, power = workload.machine, workload.jobs.column_names, effects.get("power", {})
    facts = {
        "a power cap": "cap" in power or "peak_cap" in power,
        "paired jobs": f"backfill={settings.get('backfill')}" in PAIRING.split(),
        "periodic checkpoints": "checkpoint" in effects,
        "the column 'user'": workload.has_users,
        "the column 'user' or 'account'": workload.user_number.max() >= 0 or "account" in columns,
        "tasks that have parents": "workflow" in columns and len(edges_in(workload).after),
        **{f"the column '{column}'": column in columns for column in ("job_class", "workflow", "parallelism")},
    }
    if machine:
        kinds, limits = machine.nodes.values(), workload.requests.counters.by_size
        facts |= {
            SHARED: any(kind.shared for kind in kinds),
            TYPES: len(kinds) > 1,
            MULTICORE: any(kind.cores > 1 for kind in kinds),
            "described nodes": kinds,
            "described partitions": machine.partitions,
            "maintenance periods": machine.maintenance,
            "advance reservations": machine.reservations,
            "reservations or maintenance that take some nodes": machine.reservations
            or any(period.size or period.nodes for period in machine.maintenance),
            "usage limits": len(limits),
            "max_in_use or user_max_in_use": limits.any(),
            "jobs that can be suspended": machine.preemption.saves_every is not None,
            features.NODE_PLAN: features.needs_node_plan(workload),  # the ledgers' tests hold this one
        }
    stages = {name for key, value in settings.items() if "." not in key for name in (key, f"{key}={value}")}
    return {name for name, holds in facts.items() if holds} | stages | set(effects)


def _is_broken(refusal, present, effects):
    if refusal.relation == "only":
        return bool(effects.keys() - {*refusal.names, "delays"})
    return (refusal.relation == "needs") == present.isdisjoint(refusal.names)


def violations(settings, effects, workload):
    """Each part with a refusal that it meets. `settings` name every stage and every parameter."""
    parts = [(name, keys) for name, keys in effects.items() if name != "delays"]
    for key, name in settings.items():
        last = key.rpartition(".")[2]
        role = {"by": "order", "then": "order", "predictor": "estimate"}.get(last, last)
        parts.append((f"{role}={name}", {other.removeprefix(f"{key}."): value for other, value in settings.items()}))
    present = _present(settings, effects, workload)
    return [
        (part, refusal)
        for part, own in parts
        for refusal in REFUSALS
        if part in refusal.parts.split()
        and _is_broken(refusal, present, effects)
        and (not refusal.key or refusal.applies(own.get(refusal.key), own, workload))
    ]
