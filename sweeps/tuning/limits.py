"""The limits that `tune` searches: those for which jobs wait today, each over a range around its value."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from policies.slurm.tres import MEGABYTE
from sim_engine import Simulation, Workload
from sim_engine.causes.kinds import Kind
from sim_engine.causes.observer import Observer
from sim_engine.machine.limits import MINUTES, SUBMITTED
from sim_engine.machine.resources import BESIDE_CORES, GRES, IN_BYTES, TYPED_GPUS
from sim_engine.metrics.harm import USER_CLASS
from sim_engine.workloads.arrays import alike
from sim_engine.workloads.columns import set_columns
from sweeps.kinds.replay.machine_keys import MachineKeys, key_of
from sweeps.questions.breakdown import PARTITION, breakdown
from sweeps.scenarios.refitting import refit
from sweeps.tuning.limit_changes import limit_words, value_words

FACTORS = (1, 1.25, 0.75, 1.5, 0.5, 2, 3, 4)  # by their distance from today, since the first of equal trials is kept
LEAST_SHARE = 0.01  # of the waiting, that a limit must cause
MOST_LIMITS = 6
LIGHT = "light"  # how the name of a class of light users begins
NONE_BINDS = f"No limit that the model has causes {LEAST_SHARE:.0%} of the waiting in the training period."


class BindingLimit(NamedTuple):
    key: str  # of the study's space, with pseudonyms
    name: str  # in words
    today: str
    tried: str  # the range, in words
    share_of_waiting: float  # in the training period, without holds
    share_of_jobs: float  # that waited for it
    choices: list[float]


def binding_limits(training: Simulation, log: Workload) -> list[BindingLimit]:
    """The limits for which jobs wait most in a replay of the training period.

    A limit on submitted jobs is left alone, since a log does not show the jobs that it turned away.

    Args:
        training: That replay under today's settings, before it has begun.
        log: The study's whole workload, from which pseudonyms come.
    """
    if not log.machine:
        return []
    causes = Observer(training, edges=()).run().causes()
    totals = {own: time for own, time in causes.totals().items() if own.kind not in (Kind.HELD, Kind.BEFORE_REPLAY)}
    keys, waiting, jobs = MachineKeys(log), sum(totals.values()), training.workload.foreground
    found = []
    for cause, seconds in totals.items():
        if cause.kind == Kind.LIMIT and cause.resource != SUBMITTED and seconds >= LEAST_SHARE * waiting:
            path = keys.hidden(cause.key)
            share = int(np.count_nonzero(causes.cause == causes.causes.index(cause))) / len(jobs)
            choices = _choices(cause.most, cause.resource, cause.key, keys, training.workload)
            today, least, most = (value_words(path, value) for value in (cause.most, min(choices), max(choices)))
            words = limit_words(path), today, f"{least} to {most}"
            found.append(BindingLimit(key_of(path), *words, seconds / waiting, share, choices))
    return found[:MOST_LIMITS]


def _choices(today: float, resource: str, path: tuple[str, ...], keys: MachineKeys, jobs: Workload) -> list[float]:
    """None is so low that a job of the training period could not run as it is, or beyond all that the machine has."""
    unit = MEGABYTE if resource.removeprefix(MINUTES) in IN_BYTES else 1
    values = [today, *(max(1, math.ceil(today * factor / unit)) * unit for factor in FACTORS[1:])]
    whole = max(today, _capacity(resource, jobs))
    distinct = dict.fromkeys(int(min(value, whole)) if value % 1 == 0 else value for value in values)
    lower = {value: keys.changed({key_of(path): value}) for value in distinct if value < today}
    return [value for value in distinct if value >= today or not refit(jobs, lower[value]).is_touched.any()]


def _capacity(resource: str, log: Workload) -> float:
    assert log.machine
    if resource in ("size", "jobs"):
        return log.machine_size
    is_of_nodes = resource in ("nodes", *BESIDE_CORES) or resource.startswith((GRES, TYPED_GPUS))
    kinds = log.machine.nodes.values() if is_of_nodes else ()
    total = sum(kind.count * (1 if resource == "nodes" else kind.amount_of(resource)) for kind in kinds)
    return log.machine.pools.get(resource) or total or math.inf


def with_user_classes(log: Workload, train: float) -> Workload:
    """Add the column that tells light users from heavy ones, so that the guard against harm covers both.

    A limit shields light users, each of whom has too few jobs to show a loss alone. A user is light in a partition if
    they ran no more work there than its mean user. Work is GPU time for the jobs with GPUs, which are classed apart.

    Args:
        log: The jobs.
        train: The training period's share of the time. Each period is classed by its own jobs.

    Example:
        >>> log = Workload.from_arrays(submit=[0, 0], runtime=[90, 5], size=[1, 1], user=[0, 1], machine_size=1)
        >>> with_user_classes(log, 0.6).jobs[USER_CLASS].to_pylist()
        ['heavy users', 'light users']
    """
    gpus, partitions = log.amounts("gpus"), next((own for own in breakdown(log) if own.kind == PARTITION), None)
    place = partitions.codes if partitions else np.zeros(len(log), np.int64)
    pool, _ = alike([place, gpus > 0, log.submit < log.released.time_at(train)])
    member, first = alike([pool, log.user_number])
    work = np.bincount(member, np.where(gpus > 0, gpus, log.size) * log.runtime)
    mean = np.bincount(pool[first], work) / np.bincount(pool[first])
    is_light = (work <= mean[pool[first]] * (1 + 1e-9))[member]
    names = [
        f"{weight} users{what}{where}"
        for where in ([f" in {name}" for name in partitions.names] if partitions else [""])
        for what in ("", " of GPUs")
        for weight in ("heavy", LIGHT)
    ]
    column = pa.array(names).take(4 * place + 2 * (gpus > 0) + is_light)
    return replace(log, jobs=set_columns(log.jobs, {USER_CLASS: column}))
