"""The observations of DRAS, SEM and RLScheduler, which show processors only."""

from typing import Any

import numpy as np

from policies.common.waiting import waited
from policies.learning.choices import Choices
from policies.learning.observations.observer import Encoding, Observer, clear_rest, describe_units, list_running, squash
from sim_engine.core.batches import sort
from sim_engine.core.jobs import fits
from sim_engine.core.state import View
from sim_engine.native import Floats, compiled, inlined
from sim_engine.workloads.workload import Workload

_MEMORY_SCALE = 4.0 * 2**30  # bytes per processor
_NAME_SCALE = 50.0
_TRAITS = 4  # per job: memory, user, group, executable


class TraitObserver(Observer):
    traits: Floats  # per job and trait


def priority_bits(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    return {"traits": workload.on_demand}


def job_traits(workload: Workload, resources: tuple[str, ...]) -> dict[str, Any]:
    """Names count by first appearance, so that nothing depends on later jobs."""
    memory = workload.amounts("memory") / workload.size
    columns = [memory / (memory + _MEMORY_SCALE)]
    for column in ("user", "account" if "account" in workload.jobs.column_names else "group", "executable"):
        names, codes = workload.texts(column)
        numbers = np.cumsum(known := np.array(names) != "") * known
        columns.append((numbers / (numbers + _NAME_SCALE))[codes])
    return {"traits": np.column_stack(columns).ravel()}


@inlined
def _begin(observer: TraitObserver, choices: Choices, view: View) -> int:
    """Write each offered job's size, estimate, on-demand bit and wait, and return where the context goes."""
    values = observer.values
    for at in range(choices.offered):
        job = choices.offer[at]
        values[4 * at], values[4 * at + 1] = view.size[job] / view.machine_size, squash(view.estimate[job])
        values[4 * at + 2], values[4 * at + 3] = observer.traits[job], squash(waited(view, job, view.now))
    return clear_rest(observer, choices)


@compiled
def observe_nodes(observer: TraitObserver, choices: Choices, view: View) -> int:
    releases, first, below = view.releases, _begin(observer, choices, view), view.free
    row = describe_units(observer.values, first, observer.slots, 0, below / view.machine_size, 0.0)
    for step in range(releases.count):
        below += releases.size[step]
        left = releases.time[step] - view.now
        row = describe_units(observer.values, first, observer.slots, row, below / view.machine_size, left)
    return 0


@compiled
def observe_running(observer: TraitObserver, choices: Choices, view: View) -> int:
    values, running, first = observer.values, observer.running, _begin(observer, choices, view)
    list_running(running, view)
    if running.stop > observer.slots:
        for at in range(running.stop):
            running.key[at] = -view.size[running.job[at]]
        sort(running)
        running.stop = observer.slots
        for at in range(running.stop):
            running.key[at] = view.planned_end[running.job[at]]
    sort(running)
    omitted = view.machine_size - view.free
    for at in range(running.stop):
        values[first + 2 * at] = view.size[running.job[at]] / view.machine_size
        values[first + 2 * at + 1] = squash(running.key[at] - view.now)
        omitted -= view.size[running.job[at]]
    last = first + 2 * observer.slots
    values[last], values[last + 1] = view.free / view.machine_size, omitted / view.machine_size
    values[last + 2] = choices.backfilling
    return 0


@compiled
def observe_jobs(observer: TraitObserver, choices: Choices, view: View) -> int:
    values = observer.values
    clear_rest(observer, choices)
    for at in range(choices.offered):
        job, row = choices.offer[at], 8 * at
        values[row], values[row + 1] = squash(waited(view, job, view.now)), squash(view.estimate[job])
        values[row + 2] = view.size[job] / view.machine_size
        for trait in range(_TRAITS):
            values[row + 3 + trait] = observer.traits[_TRAITS * job + trait]
        values[row + 7] = fits(view, job)
    return 0


RUNNING = Encoding(lambda slots, _: (4, 2 * slots + 3), observe_running, TraitObserver, priority_bits)
NODES = Encoding(lambda slots, _: (4, 2 * slots), observe_nodes, TraitObserver, priority_bits)
JOBS = Encoding(lambda *_: (8, 0), observe_jobs, TraitObserver, job_traits)
