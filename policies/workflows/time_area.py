"""After Perotin, Sun and Raghavan: amounts of every resource for the tasks of a graph that is known in advance.

A linear programme lets each task mix its modes, and finds the least L that bounds both the critical path and the sum
of areas; no schedule is shorter. Rounding then costs a factor of 1 / rho in the one and 1 / (1 - rho) in the other.
"""

import hashlib
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from policies.registry import Role, register_stage
from policies.workflows.allocators import NEEDS_MOLDABLE
from policies.workflows.modes import Choice, Modes, capacities
from policies.workflows.task_order import HIDDEN_GRAPH, NEEDS_WORKFLOWS, submissions
from sim_engine.base.documents import Number
from sim_engine.base.errors import InputError, PolicyError
from sim_engine.combinations.rules import Conflicts
from sim_engine.core.state import Allocator
from sim_engine.native import Floats, Ints
from sim_engine.workflows.paths import edges_in
from sim_engine.workflows.speedup import Curves, first_where, pool_laws
from sim_engine.workloads.workload import Workload

GOLDEN = (1 + math.sqrt(5)) / 2
MAX_TASKS = 3_000  # in one run; three times as many can take minutes

_AREA_WEIGHT = 1e-4  # the weight of area beside L, so that tasks off the critical path take no more than they need
_CACHED_TASKS = 2_000_000

_solved: dict[bytes, Floats] = {}  # a study meets the same programmes in every trial


class TimeArea(Allocator):
    mu: float

    def choose(self, workload: Workload) -> Choice:
        modes = Modes(workload, Curves.of(workload), convex=True)
        pools, time = capacities(workload), relaxed_times(workload, modes)

        # The programme's answer mixes two neighbours; take the slower if its weight is at least rho.
        rho = 1 / (math.sqrt(GOLDEN * (1 + len(pools))) + 1)
        fast = first_where(modes.cheapest, modes.fastest, lambda mode: modes.time(mode) <= time)
        slow = np.maximum(fast - 1, modes.cheapest)
        is_slow = time - modes.time(fast) >= rho * (modes.time(slow) - modes.time(fast))
        sizes, amounts = modes.choice(np.where(is_slow, slow, fast))

        def capped(amount: Any, step: Any, capacity: float) -> Any:
            with np.errstate(divide="ignore", invalid="ignore"):  # a step of 0 belongs to an amount of 0
                return np.fmin(amount, step * np.maximum(1, np.ceil(min(self.mu, 1) * capacity / step)))

        laws = pool_laws(workload)
        return capped(sizes, 1, workload.machine_size).astype(np.int64), {
            name: capped(amount, laws[name].step, pools[name]) for name, amount in amounts.items()
        }


def relaxed_times(workload: Workload, modes: Modes) -> Floats:
    """Per job, its time in the programme of its own run."""
    run, edges, time = submissions(workload), edges_in(workload), modes.time(modes.fastest)
    if (largest := np.bincount(run).max()) > MAX_TASKS:
        raise InputError(
            f"allocate=time-area takes up to {MAX_TASKS:,} tasks in a run, and {workload.name} has {largest:,}. "
            "Use the policy moldable."
        )
    inside = np.flatnonzero(run[edges.before] == run[edges.after])
    firsts = np.unique(run[(modes.cheapest < modes.fastest) & (np.bincount(run)[run] > 1)])  # one alone goes fastest
    for jobs, own in zip(_members(run, firsts), _members(run[edges.after[inside]], firsts), strict=True):
        counts = modes.fastest[jobs] - modes.cheapest[jobs]
        task = np.repeat(np.arange(len(jobs)), counts)  # per step from a mode to the next slower
        job = jobs[task]
        slow = modes.cheapest[job] + np.arange(len(task)) - (counts.cumsum() - counts)[task]
        unit = max(time[jobs].max(), modes.area(modes.cheapest[jobs], jobs).sum())
        time[jobs] += unit * _cached_delays(
            time[jobs] / unit,
            modes.area(modes.fastest[jobs], jobs) / unit,
            task,
            (modes.time(slow, job) - modes.time(slow + 1, job)) / unit,
            (modes.area(slow + 1, job) - modes.area(slow, job)) / unit,
            *(np.searchsorted(jobs, ends[inside[own]]) for ends in (edges.before, edges.after)),
        )
    return time


def _members(labels: Ints, wanted: Ints) -> list[Ints]:
    """For each wanted label, the places that have it."""
    order = np.argsort(labels, kind="stable")
    begins, ends = np.searchsorted(labels[order], [wanted, wanted + 1])
    return [order[begin:end] for begin, end in zip(begins, ends, strict=True)]


def _cached_delays(*arrays: Any) -> Floats:
    key = b"".join(hashlib.sha256(array.tobytes()).digest() for array in arrays)
    if key not in _solved:
        if len(_solved) >= _CACHED_TASKS // max(len(arrays[0]), 500):
            _solved.clear()
        _solved[key] = _delays(*arrays)
    return _solved[key]


def _delays(time: Floats, area: Floats, task: Ints, delay: Floats, saving: Floats, before: Ints, after: Ints) -> Floats:
    """How much longer than its shortest `time` each task takes. Each step trades a `delay` for a `saving` of area."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    # The unknowns are the part taken of each step, each task's start and end, and L.
    steps, tasks = np.arange(len(task)), np.arange(len(time))
    start, end, bound = len(steps) + tasks, len(steps) + len(tasks) + tasks, len(steps) + 2 * len(tasks)
    last = np.setdiff1d(tasks, before)
    edge, sink = len(tasks) + np.arange(len(before)), len(tasks) + len(before) + np.arange(len(last))
    total = sink[-1] + 1
    terms: list[tuple[Any, Any, Any]] = [  # row, unknown and factor
        *((tasks, start, 1), (task, steps, delay), (tasks, end, -1)),
        *((edge, end[before], 1), (edge, start[after], -1)),
        *((sink, end[last], 1), (sink, bound, -1)),
        *((total, steps, -saving), ([total], bound, -1)),
    ]
    rows, unknowns, factors = np.hstack([np.broadcast_arrays(*term) for term in terms])
    answer = linprog(
        np.concatenate([-_AREA_WEIGHT * saving, np.zeros(2 * len(tasks)), [1]]) * len(steps),
        coo_array((factors, (rows.astype(np.int64), unknowns.astype(np.int64)))),
        np.concatenate([-time, np.zeros(total - len(tasks)), [-area.sum()]]),
        bounds=np.column_stack([np.zeros(bound + 1), np.where(np.arange(bound + 1) < len(steps), 1, np.inf)]),
    )
    if not answer.success:
        raise PolicyError(f"allocate=time-area could not solve its programme ({answer.message}). Use moldable.")
    return np.bincount(task, answer.x[steps] * delay, len(tasks)).astype(np.float64)


_KNOWN_GRAPH = Conflicts(HIDDEN_GRAPH, "it needs the whole graph", "Use the policy moldable.")


@register_stage(Role.ALLOCATE, "time-area", rules=(NEEDS_MOLDABLE, NEEDS_WORKFLOWS, _KNOWN_GRAPH))
def _new_time_area(
    mu: Annotated[Number, Field(ge=0), "The largest share of a resource for one task."] = 1 - 1 / GOLDEN,
) -> TimeArea:
    """Round the programme that balances a known graph's critical path against its area; up to `mu` of a resource."""
    return TimeArea(mu=mu)
