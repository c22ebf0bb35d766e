"""What an agent sees at a choice, as numbers from 0 to 1. docs/learning.md has the layouts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policies.learning.choices import Choices, waited
from sim_engine.core.allocation import floats, ints
from sim_engine.core.batches import sort
from sim_engine.core.jobs import fits
from sim_engine.core.state import Batch, View
from sim_engine.native import Block, Floats, call_python, compiled, inlined
from sim_engine.units import HOUR
from sim_engine.workloads.workload import Workload

TIME_SCALE = 6 * HOUR

_MEMORY_SCALE = 4.0 * 2**30  # bytes per processor
_NAME_SCALE = 50.0
_TRAITS = 4  # per job: memory, user, group, executable


class Observer(Block):
    values: Floats
    on_demand: Floats  # per job
    traits: Floats  # per job and trait
    slots: int
    running: Batch  # scratch


class Encoding(NamedTuple):
    shape: Callable[[int, int, int], tuple[int, ...]]  # from the window, the slots and the machine's size
    fill: Callable[[Observer, Choices, View], None]


def new_observer(workload: Workload, encoding: Encoding, length: int, slots: int) -> Observer:
    traits = _traits(workload) if encoding.fill is _jobs else floats(0)
    return Observer(
        values=floats(length),
        on_demand=workload.on_demand,
        traits=traits,
        slots=slots,
        running=Batch(job=ints(), key=floats()),
    )


def _traits(workload: Workload) -> Floats:
    """Names count by first appearance, so that nothing depends on later jobs."""
    memory = workload.amounts("memory") / workload.size
    columns = [memory / (memory + _MEMORY_SCALE)]
    for column in ("user", "account" if "account" in workload.jobs.column_names else "group", "executable"):
        names, codes = workload.texts(column)
        numbers = np.cumsum(known := np.array(names) != "") * known
        columns.append((numbers / (numbers + _NAME_SCALE))[codes])
    return np.column_stack(columns).ravel()


@inlined
def _squash(seconds: float) -> float:
    return seconds / (seconds + TIME_SCALE)


@inlined
def _begin(observer: Observer, choices: Choices, view: View) -> int:
    """Clear all, write each offered job's size, estimate, on-demand bit and wait, and return where the rest goes."""
    values = observer.values
    for at in range(len(values)):
        values[at] = 0.0
    for at in range(choices.offered):
        job = choices.offer[at]
        values[4 * at], values[4 * at + 1] = view.size[job] / view.machine_size, _squash(view.estimate[job])
        values[4 * at + 2], values[4 * at + 3] = observer.on_demand[job], _squash(waited(view, job))
    return 4 * len(choices.offer)


@compiled
def _nodes(observer: Observer, choices: Choices, view: View) -> None:
    values, releases, at = observer.values, view.releases, _begin(observer, choices, view)
    for _ in range(view.free):
        values[at] = 1.0
        at += 2
    for step in range(releases.count):
        remaining = _squash(releases.time[step] - view.now)
        for _ in range(releases.size[step]):
            values[at + 1] = remaining
            at += 2


@compiled
def _running(observer: Observer, choices: Choices, view: View) -> None:
    values, running, first = observer.values, observer.running, _begin(observer, choices, view)
    while len(running.job) < view.running_count:
        call_python(running, "grow")
    running.stop = view.running_count
    for at in range(running.stop):
        running.job[at], running.key[at] = view.running[at], -view.size[view.running[at]]
    if running.stop > observer.slots:
        sort(running)
        running.stop = observer.slots
    for at in range(running.stop):
        running.key[at] = view.planned_end[running.job[at]]
    sort(running)
    omitted = view.machine_size - view.free
    for at in range(running.stop):
        values[first + 2 * at] = view.size[running.job[at]] / view.machine_size
        values[first + 2 * at + 1] = _squash(running.key[at] - view.now)
        omitted -= view.size[running.job[at]]
    last = first + 2 * observer.slots
    values[last], values[last + 1] = view.free / view.machine_size, omitted / view.machine_size
    values[last + 2] = choices.backfilling


@compiled
def _jobs(observer: Observer, choices: Choices, view: View) -> None:
    values = observer.values
    for at in range(8 * choices.offered, len(values)):
        values[at] = 0.0
    for at in range(choices.offered):
        job, row = choices.offer[at], 8 * at
        values[row], values[row + 1] = _squash(waited(view, job)), _squash(view.estimate[job])
        values[row + 2] = view.size[job] / view.machine_size
        for trait in range(_TRAITS):
            values[row + 3 + trait] = observer.traits[_TRAITS * job + trait]
        values[row + 7] = fits(view, job)


ENCODINGS = {
    "running": Encoding(lambda window, slots, size: (4 * window + 2 * slots + 3,), _running),
    "nodes": Encoding(lambda window, slots, size: (2 * window + size, 2), _nodes),
    "jobs": Encoding(lambda window, slots, size: (window, 8), _jobs),
}
