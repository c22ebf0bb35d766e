"""For each job that a machine refuses, the widest form that it accepts, and the longest time for that form."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine import Workload
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, demand_names, numbers
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.job_table import STARTED_AT
from sweeps.scenarios.acceptance import Acceptance, Mask

_WISHES = (("partition", "partitions"), ("gpu_type",), ("constraint",))  # what a job can give up, the dearest first
_TEXTS = ("partition", "partitions", "gpu_type", "constraint", "qos", "account", "user_name", "user", "reservation")
_SHAPE = ("size", "nodes", "task_cores")
_INSTANT = 1.0  # seconds: a limit that only a job's width can make too long


class Forms(NamedTuple):
    """An entry for each job."""

    jobs: pa.Table  # in their new forms, with their times as they were
    is_saved: Mask  # whether some form is accepted
    is_moved: Mask
    is_narrowed: Mask
    stretch: Floats  # by how much longer it must run to use as much processor time and GPU time
    longest: Floats  # the longest limit that is accepted for it; infinite if that is more than it needs


def accepted_forms(jobs: Workload, rules: Acceptance, wanted: Floats) -> Forms:
    """`wanted` is the time limit that each job would like in its present form."""
    demands = _demands(jobs, rules)
    keys: list[np.ndarray] = [jobs.texts(name)[1] for name in _TEXTS] + [
        jobs.amounts(name) for name in (*_SHAPE, *demands)
    ]
    keys += [jobs.flags("any_nodes"), numbers(jobs, STARTED_AT) >= 0, *rules.broken.values()]
    group, first = alike(keys)
    times = {"limit": np.full(len(first), _INSTANT), "limit_unknown": np.zeros(len(first), bool)}
    sample, rules = replace(jobs, jobs=set_columns(jobs.jobs.take(first), times)), rules.of_rows(first)

    table, is_moved = sample.jobs, np.zeros(len(first), bool)
    if not (fits := rules.accepts(sample, table)).all():
        any_size = {name: own.model_copy(update={"min_size": 1}) for name, own in rules.after.partitions.items()}
        lenient = replace(rules, after=rules.after.model_copy(update={"partitions": any_size}))
        moved, is_moved = _moved(sample, lenient, fits)
        table = _narrowed(moved, lenient, fits)
        fits = rules.accepts(sample, table)
    new = replace(sample, jobs=table)
    gpus = sample.amounts("gpus")
    stretch = np.maximum(
        sample.size / new.size, np.divide(gpus, new.amounts("gpus"), np.ones_like(gpus), where=gpus > 0)
    )
    needed = np.zeros(len(first))
    np.maximum.at(needed, group, wanted * stretch[group])
    most = np.where(fits, np.ceil(needed), 0).astype(np.int64)

    def accepts_time(time: Ints) -> Mask:
        return rules.accepts(sample, set_columns(table, {"limit": np.maximum(time, _INSTANT)}))

    longest = _largest(accepts_time, most)
    changed = {*_SHAPE, *demands, *itertools.chain(*_WISHES)} & jobs.column_names
    forms = set_columns(jobs.jobs, {name: table[name].combine_chunks().take(group) for name in sorted(changed)})
    limits = np.where(longest < most, longest, np.inf)
    return Forms(forms, fits[group], is_moved[group], (stretch > 1)[group], stretch[group], limits[group])


def _demands(jobs: Workload, rules: Acceptance) -> list[str]:
    return list(dict.fromkeys([*demand_names(jobs), *filter(jobs.column_names.__contains__, rules.after.pools)]))


def _largest(accepts: Callable[[Ints], Mask], most: Ints) -> Ints:
    """Per job, the largest number up to `most` that is accepted, by bisection. It is 1 if no larger one is."""
    low, high = np.where(accepts(np.maximum(most, 1)), most, 1), most
    while (high - low > 1).any():
        middle = (low + high) // 2
        is_accepted = accepts(np.maximum(middle, 1))
        low, high = np.where(is_accepted, np.maximum(middle, low), low), np.where(is_accepted, high, middle)
    return np.maximum(low, 1)


def _moved(jobs: Workload, rules: Acceptance, fits: Mask) -> tuple[Workload, Mask]:
    """A job that is refused even at its narrowest gives up its constraint, its type of GPU or its partition."""
    ones = np.ones(len(jobs), np.int64)
    narrowest, table = _scaled(jobs, rules, 1 / _steps(jobs), ones), jobs.jobs
    is_open, is_moved = ~(fits | rules.accepts(jobs, narrowest)), np.zeros(len(jobs), bool)
    wishes = [own for own in ([name for name in names if name in jobs.column_names] for names in _WISHES) if own]
    for choice in itertools.islice(itertools.product((False, True), repeat=len(wishes)), 1, None):
        if not is_open.any():
            break
        names = [*itertools.chain(*itertools.compress(wishes, choice))]
        helps = is_open & rules.accepts(jobs, _blanked(narrowest, names, is_open))
        table, is_open, is_moved = _blanked(table, names, helps), is_open & ~helps, is_moved | helps
    return replace(jobs, jobs=table), is_moved


def _blanked(table: pa.Table, names: list[str], rows: Mask) -> pa.Table:
    texts = {name: table[name].cast(pa.string()).combine_chunks() for name in names}
    return set_columns(table, {name: pc.if_else(rows, "", own) for name, own in texts.items()})


def _nodes(jobs: Workload) -> Ints:
    """The nodes on which each job insists, or 1."""
    stated = np.where(jobs.flags("any_nodes"), 1, jobs.amounts("nodes"))
    return np.clip(stated, 1, jobs.size).astype(np.int64)


def _steps(jobs: Workload) -> Ints:
    """The steps into which a job's part on one node is divided. Every count of cores or of GPUs is among them."""
    return -(-jobs.size // _nodes(jobs)) * np.ceil(jobs.amounts("gpus") / _nodes(jobs)).clip(1).astype(np.int64)


def _narrowed(jobs: Workload, rules: Acceptance, fits: Mask) -> pa.Table:
    """First narrow the part on one node until it is accepted, and then take as many nodes as are.

    Where it can, a job keeps its ratio of processors to GPUs, so that it uses exactly as much time of both.
    """
    nodes, steps, ones = _nodes(jobs), _steps(jobs), np.ones(len(jobs), np.int64)
    step = _largest(lambda step: fits | rules.accepts(jobs, _scaled(jobs, rules, step / steps, ones)), steps)
    gpus = np.ceil(jobs.amounts("gpus") / nodes).astype(np.int64)
    units = np.gcd(-(-jobs.size // nodes), gpus)
    share = np.where(step * units >= steps, step * units // steps / units, step / steps)
    count = _largest(lambda count: fits | rules.accepts(jobs, _scaled(jobs, rules, share, count)), nodes)
    return _scaled(jobs, rules, share, count)


def _scaled(jobs: Workload, rules: Acceptance, share: Floats, count: Ints) -> pa.Table:
    """The jobs on `count` of their nodes, with this share of what they had on each. Memory goes with the cores."""
    nodes = _nodes(jobs)
    part, gpus = share * count / nodes, jobs.amounts("gpus")
    size = np.maximum(np.floor(jobs.size * part + 1e-6), count)
    of_size = size / jobs.size
    columns = {"size": size}
    for name in _demands(jobs, rules):
        amounts = jobs.amounts(name)
        is_counted = name.startswith((GRES, LICENSE)) or pa.types.is_integer(jobs.jobs[name].type)
        columns[name] = np.minimum(amounts, np.ceil(amounts * of_size - 1e-6)) if is_counted else amounts * of_size
    if "gpus" in columns:
        columns["gpus"] = np.minimum(gpus, np.maximum(np.floor(gpus * part + 1e-6), np.where(gpus >= nodes, count, 1)))
    if "nodes" in jobs.column_names:
        stated = numbers(jobs, "nodes")
        columns["nodes"] = np.where(stated > 0, np.where(nodes > 1, count, np.ceil(stated * of_size - 1e-6)), stated)
    if "task_cores" in jobs.column_names:
        columns["task_cores"] = np.minimum(jobs.amounts("task_cores"), size)
    typed = {name: pa.array(values).cast(jobs.jobs[name].type, safe=False) for name, values in columns.items()}
    return set_columns(jobs.jobs, typed)
