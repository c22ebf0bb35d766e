"""Setting up an `Observation` for a run that has not begun."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sim_engine.causes.catalogue import Catalogue
from sim_engine.causes.hardware import Hardware
from sim_engine.causes.idleness import USES
from sim_engine.causes.layout import STANCES, Cohorts, Entries, Idleness, Jobs, Observation, Waited
from sim_engine.causes.picture import END
from sim_engine.core.loop import advance
from sim_engine.core.state import Effect, State
from sim_engine.effects.nodes import Nodes
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.usage_counters import job_counters
from sim_engine.machine.resources import LICENSE
from sim_engine.native import ROOM, Floats, Ints, address_of, floats, ints
from sim_engine.workloads.arrays import alike
from sim_engine.workloads.workload import Workload


def _next_routes(workload: Workload, state: State, routes: int) -> Ints:
    """Only the selector `slurm` tries a job in other partitions than its own."""
    following = np.full(routes, END)
    if workload.machine and workload.requests.routes and state.selector.books_whole_nodes:
        job = workload.requests.routes.job
        order = np.argsort(job, kind="stable")
        is_same = job[order[1:]] == job[order[:-1]]
        following[order[:-1][is_same]] = order[1:][is_same]
    return following


def _closed_by(workload: Workload, state: State, routes: int) -> Ints:
    """Under `slurm`, a job keeps others from its partition, and from pools that it reserves. Else it may stop any."""
    selector = state.selector
    if not (workload.machine and selector.books_whole_nodes):
        return np.full(routes, -1)
    requests = workload.requests
    reserved = [not (selector.ignores_licenses and name.startswith(LICENSE)) for name in requests.machine.pools]
    has_pools = requests.per_route(lambda jobs: jobs.requests.pool_demand)[:, reserved].any(axis=1)
    return np.where(has_pools, -1, requests.per_route(lambda jobs: jobs.requests.partition_types))


def _jobs(workload: Workload, state: State, shape: Ints, weights: Floats, watched: Ints) -> Jobs:
    jobs, routes, limits = len(workload), len(shape), state.ledger.limits
    following, closes = _next_routes(workload, state, routes), _closed_by(workload, state, routes)
    limit_row = limits.row.copy() if state.has_ledger else ints(routes)
    of_route, _ = alike([shape, closes, limit_row])
    columns: list[NDArray[Any]] = [of_route[:jobs]]
    route = following[:jobs]
    while (route != END).any():
        columns.append(np.where(route == END, END, of_route[route]))
        route = np.where(route == END, END, following[route])
    columns += [workload.limit] if limits.function else []  # of which limits on running minutes take account
    likeness, examples = alike(columns + ([] if state.ledger.counts_nodes else [workload.size]))
    is_measured, is_watched = ints(jobs), ints(jobs)
    is_measured[workload.counted] = is_watched[watched] = 1
    return Jobs(
        shape=shape,
        limit_row=limit_row,
        closes=closes,
        next_route=following,
        likeness=likeness,
        is_measured=is_measured,
        weight=weights * is_measured,
        is_watched=is_watched,
        first_cohort=np.full(len(examples) * STANCES, END),
        is_passed=ints(max(len(state.dependencies.unfinished) - jobs, 0)),
        **{name: np.full(jobs, END) for name in ("cohort", "before", "after", "first_entry", "runs_as", "first_claim")},
    )


def new_observation(
    workload: Workload, state: State, effects: Mapping[str, Effect], hardware: Hardware, weights: Floats, watched: Ints
) -> tuple[Observation, Catalogue]:
    """From here on, the run lists the jobs that join its queue after they were held."""
    shapes, shape = hardware.shapes()
    calendar, masks, resources = hardware.calendar(shapes.types, effects), len(shapes.types), len(hardware.resources)
    # `Nodes` gates for a placer that waits for better nodes. That is the policy's choice, and asking would change it.
    gates = {name: effect.number for name, effect in effects.items() if effect.gates and not isinstance(effect, Nodes)}
    counters = job_counters(workload, state.selector.ignores_licenses) if workload.machine else None
    catalogue = Catalogue(hardware.machine, hardware.types, [*hardware.resources], shapes.types, [*gates], counters)
    if state.has_dependencies:
        state.dependencies.joined = ints(len(workload))
    held = np.flatnonzero((workload.logged_submit < workload.queued_at) & (workload.queued_at > state.began))
    held = held[np.argsort(workload.logged_submit[held], kind="stable")]
    widest = 0
    if hardware.counts_nodes and not hardware.is_mapped:
        claims = cast(Planner, state.ledger).claims
        widest = np.diff(claims.first, append=len(claims.counter)).max()
    seen = Observation(
        now=state.began,
        advance=address_of(advance),
        minds_estimates=len(calendar.announced) > 0,
        gates=np.array([*gates.values()], np.int64),
        numbering=catalogue.numbering,
        shapes=shapes,
        occupancy=hardware.occupancy(),
        calendar=calendar,
        cohorts=Cohorts.zeros(ROOM, vacant=END),
        entries=Entries.zeros(ROOM, vacant=END),
        waited=Waited.zeros(ROOM),
        jobs=_jobs(workload, state, shape, weights, watched),
        idleness=Idleness(
            demand=floats(USES * masks * resources),
            askers=ints(USES * masks),
            left=floats(hardware.capacity.size),
            wanted=ints(resources),
            machine=(hardware.capacity * hardware.counts[:, None]).ravel(),
            seconds=floats(hardware.capacity.size * USES),
        ),
        in_bin=floats(catalogue.size),
        weighted_in_bin=floats(catalogue.size),
        crowd=floats(masks),
        kept_claims=ints(3 * widest),
        hold_begin=np.maximum(workload.logged_submit[held], state.began),
        hold_job=held,
        joined=state.dependencies.queued,
        finished=state.finished_count,
    )
    return seen, catalogue
