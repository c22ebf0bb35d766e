"""The workloads and machines on which a user's file is checked. Made-up ones have the columns that the file names."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from policies.stages.columns import OUTCOMES, STATED
from sim_engine import Machine, Workload, generate_workload, read_machine
from sim_engine.machine.resources import DEMANDS, GRES, LICENSE
from sim_engine.workloads.columns import ALWAYS, KNOWN, set_columns

PLAIN, NODES, POOLS, OWN = "plain", "nodes", "pools", "own-input"

_SIZE = 32
_JOBS, _OWN_JOBS = 300, 600
_GIB = 2.0**30
_NODES = {
    "gpu": {"count": 2, "cores": 8, "gpus": 4, "memory": "64G", "shared": True},
    "cpu": {"count": 2, "cores": 8, "memory": "64G", "shared": True},
}
_TEXTS = {
    "account": ("physics", "biology", "chemistry"),
    "partition": ("batch", "batch", "debug", "gpu"),
    "qos": ("normal", "normal", "high", "low"),
    "job_class": ("capability", "capacity", ""),
    "state": ("COMPLETED", "COMPLETED", "FAILED", "TIMEOUT"),
    "cluster": ("alpha",),
    "comm_pattern": ("uniform", "stencil"),
    "comm_class": ("light", "heavy"),
}


def _crowded() -> Workload:
    """Few distinct values, so that submits, ends and keys tie. Some jobs pass their limits."""
    random, count = np.random.default_rng(1), 80
    runtime = 60 * random.choice([1, 2, 3, 5, 8, 60], count)
    return Workload.from_arrays(
        submit=86400 + 60 * random.integers(0, 2 * count, count),
        runtime=runtime,
        size=random.choice([1, 1, 2, 4, 8, _SIZE // 2, _SIZE], count),
        limit=np.maximum(60, runtime + 60 * random.choice([-1, 0, 1, 3, 10, 60], count)),
        user=random.integers(1, 5, count),
        machine_size=_SIZE,
    )


def _pools(words: Collection[str]) -> dict[str, float]:
    named = (word for word in words if word in ("ssd", "pooled_memory") or word.startswith(LICENSE))
    return {"gpus": 8, "burst_buffer": 8 * _GIB} | {name: 8 if LICENSE in name else 8 * _GIB for name in sorted(named)}


def _filled(workload: Workload, words: Collection[str], pools: dict[str, float], log: Workload | None) -> Workload:
    """With demands, and with the other columns that the file names. Those that a log has are taken from it."""
    random, count, size = np.random.default_rng(2), len(workload), workload.size
    columns: dict[str, Any] = {name: random.choice(texts, count) for name, texts in _TEXTS.items()}
    columns |= {name: random.integers(1, 6, count) for name in ("group", "executable", "queue", "nice")}
    columns |= {"user_name": [f"user{user}" for user in workload.jobs["user"].to_pylist()]}
    columns |= {"energy": size * workload.runtime * 20, "power": 20.0 * size, "comm_fraction": random.random(count)}
    columns |= {"recorded_wait": random.integers(0, 3600, count).astype(float)}
    columns = {name: values for name, values in columns.items() if name in words}
    columns |= {name: room * random.choice([0, 0, 0.125, 0.25, 0.625], count) for name, room in pools.items()}
    columns["memory"] = size * _GIB * random.choice([1, 2, 6], count)
    columns["gpus"] = np.where(size <= 8, random.choice([0.0, 0.0, 1.0, 2.0, 4.0], count), 0.0)
    for name in sorted(log.column_names & {*words}) if log else ():
        is_demand = name in (*DEMANDS, *pools) or name.startswith(GRES)
        if log and not is_demand and (name not in KNOWN or name in (*_TEXTS, "user_name", "job_id")):
            columns[name] = log.jobs[name].take(np.arange(count) % len(log)).combine_chunks()
    return replace(workload, jobs=set_columns(workload.jobs, columns))


def own_columns(log: Workload, words: Collection[str]) -> list[str]:
    """The columns that the file names, and whose meaning schedlab does not know."""
    return sorted(log.column_names & {*words} - {*KNOWN, *STATED, *OUTCOMES, *ALWAYS})


def first_jobs(log: Workload, count: int) -> Workload:
    """The beginning of a log, so that its jobs keep their numbers."""
    log = log.under().released
    return log.window(-math.inf, math.nextafter(log.foreground.submit[:count][-1], math.inf))


def benches(words: Collection[str], log: Workload | None, machine: Machine | None) -> dict[str, list[Workload]]:
    """By the name of a check, the workloads that it replays. A `log` is on its machine already."""
    logs = {"crowded": _crowded(), "generated": generate_workload(_JOBS, _SIZE, load=0.95, users=12, seed=3)}
    pools = _pools(words)
    found: dict[str, list[Workload]] = {}
    for bench, keys in {PLAIN: None, NODES: {"nodes": _NODES}, POOLS: {"pools": pools}}.items():
        filled = [replace(_filled(own, words, pools, log), name=f"{bench}-{name}") for name, own in logs.items()]
        found[bench] = [(own.on(read_machine(keys)) if keys else own).under(overrun=False) for own in filled]
    if log:
        found[OWN] = [first_jobs(log, _OWN_JOBS)]
    elif machine:
        jobs = generate_workload(_JOBS, machine.processors or _SIZE, load=0.95, users=12, seed=3)
        jobs = _filled(jobs, {*words} - {"partition", "qos", "account"}, dict(machine.pools), None)
        found[OWN] = [replace(jobs, name=f"{OWN}-generated").on(machine).under(overrun=False)]
    return found
