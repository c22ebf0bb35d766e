"""What is in the way of a waiting job at the instant at which the observer stands."""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.causes.catalogue import Catalogue
from sim_engine.causes.hardware import Hardware
from sim_engine.causes.judging import NO_ROOM
from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.layout import Observation
from sim_engine.causes.occupancy import free_for, held_on
from sim_engine.causes.picture import END, NODES_IN_SERVICE, ROOMS, TASKS_IN_SERVICE
from sim_engine.causes.results import Obstacle
from sim_engine.core.batches import score
from sim_engine.core.places import HOLDS
from sim_engine.core.queue import GAP
from sim_engine.core.state import FINISHED, HELD, QUEUED, RUNNING, Batch, State
from sim_engine.machine.limits import SUBMITTED
from sim_engine.native import Ints, compiled
from sim_engine.workloads.on_machine.limits import GROUP, HOLDING_MINUTES, OTHERS, SECTIONS, SIZE, THROTTLE
from sim_engine.workloads.workload import Workload

MOST_LISTED = 20


@compiled
def _weigh_holdings(batch: Batch, seen: Observation, types: int, resource: int) -> None:
    for at in range(batch.stop):
        batch.key[at] = held_on(seen, batch.job[at], types, resource)


def _listing(jobs: Ints, amounts: NDArray[Any] | None = None) -> Obstacle:
    """With `amounts`, the jobs that have any, largest first."""
    if amounts is not None:
        jobs = jobs[np.lexsort((jobs, -amounts))[: np.count_nonzero(amounts > 0)]]
    return Obstacle(tuple(jobs[:MOST_LISTED].tolist()), len(jobs))


class Scene:
    """One instant of a run. What several jobs have in common is found once."""

    def __init__(self, seen: Observation, state: State, workload: Workload, names: tuple[Hardware, Catalogue]) -> None:
        self._seen, self._state, self._workload, (self._hardware, self._catalogue) = seen, state, workload, names
        self._running = state.running[: state.running_count]
        self._of_cohort: dict[int, Obstacle] = {}
        self._rivals: dict[int, Ints] = {}

    @cached_property
    def _line(self) -> Ints:
        """The jobs in the queue that no limit holds and no period shuts out, in the order of their priority."""
        state, queue = self._state, self._state.queue
        jobs = queue.job[queue.first : queue.stop][queue.size[queue.first : queue.stop] != GAP]
        if queue.stale and state.order.function and state.order.keeps_own_memory():
            batch = Batch.zeros(len(jobs), job=jobs, stop=len(jobs))
            score(copy.deepcopy(state.order), state, batch)
            jobs = jobs[np.lexsort((jobs, batch.key))]
        return jobs[self._seen.cohorts.rank[self._seen.jobs.cohort[jobs]] >= NO_ROOM]

    @cached_property
    def _by_slot(self) -> Ints:
        places = np.zeros(self._state.queue.stop, np.int64)
        places[self._state.place[self._line]] = np.arange(len(self._line))
        return places

    def _place_of(self, job: int) -> int:
        return int(self._by_slot[self._state.place[job]])

    @cached_property
    def firsts(self) -> set[int]:
        """The first job of the line in each partition."""
        workload, jobs, following = self._workload, self._line, self._seen.jobs.next_route
        if not (workload.machine and workload.machine.partitions):
            return set(jobs[:1].tolist())
        requests, best = workload.requests, np.full(len(workload.machine.partitions), len(jobs))
        route, place = jobs, np.arange(len(jobs))
        while len(route):
            apart = requests.routes
            np.minimum.at(
                best, apart.requests.partition[apart.row[route]] if apart else requests.partition[route], place
            )
            route, place = following[route][following[route] != END], place[following[route] != END]
        return set(jobs[best[best < len(jobs)]].tolist())

    def _types_of(self, cohort: Ints | int) -> Any:
        seen = self._seen
        return seen.shapes.types[seen.shapes.mask[seen.cohorts.shape[cohort]]]

    def _ahead_of(self, job: int) -> Ints:
        """The places in the line of the jobs before this one that may use, or keep it from, one of its types."""
        seen, types = self._seen, int(self._types_of(self._seen.jobs.cohort[job]))
        if types not in self._rivals:
            self._rivals[types] = np.flatnonzero(self._types_of(seen.jobs.cohort[self._line]) & types)
        return self._rivals[types][: np.searchsorted(self._rivals[types], self._place_of(job))]

    def obstacle(self, job: int) -> Obstacle:
        seen, cohort = self._seen, int(self._seen.jobs.cohort[job])
        cause = self._catalogue[int(seen.cohorts.cause[cohort])]
        if cause.kind == Kind.DEPENDENCY:
            return _listing(self._predecessors(job))
        if cohort not in self._of_cohort:
            self._of_cohort[cohort] = self._shared_obstacle(job, cohort, cause)
        obstacle = self._of_cohort[cohort]
        if self._state.status[job] != QUEUED or seen.cohorts.rank[cohort] < NO_ROOM:
            return obstacle
        ahead = self._ahead_of(job)
        if cause.kind == Kind.PRIORITY:  # with no rival ahead, a job on other nodes has stopped the queue
            before = self._line[ahead[:MOST_LISTED]] if len(ahead) else self._line[: self._place_of(job)]
            obstacle = _listing(before)._replace(job_count=len(ahead) or len(before))
        return obstacle._replace(ahead=len(ahead), is_first=job in self.firsts)

    def _shared_obstacle(self, job: int, cohort: int, cause: Cause) -> Obstacle:
        detail = int(self._seen.cohorts.detail[cohort])
        if cause.kind in (Kind.RESERVATION, Kind.MAINTENANCE, Kind.DRAIN):
            return Obstacle(period=detail)
        if cause.kind in (Kind.RESOURCE, Kind.FRAGMENTED):
            return self._shortage(cohort)
        if cause.kind == Kind.THROTTLE:
            limits = self._state.ledger.limits
            tasks = self._running[limits.rows[limits.row[self._running] + THROTTLE] == detail]
            return _listing(np.sort(tasks))._replace(needed=1.0, free=0.0)
        if cause.kind == Kind.LIMIT:
            return self._submitted(detail) if cause.resource == SUBMITTED else self._limit(job, cohort, cause, detail)
        return Obstacle()

    def _predecessors(self, job: int) -> Ints:
        graph, jobs, nodes, found = self._state.dependencies, len(self._workload), np.array([job]), []
        while len(nodes):
            nodes = np.searchsorted(graph.first, np.flatnonzero(np.isin(graph.successor, nodes)), "right") - 1
            found.append(nodes[nodes < jobs])
            nodes = nodes[nodes >= jobs]
        before = np.unique(np.concatenate(found))
        return before[self._state.status[before] != FINISHED]

    def _submitted(self, counter: int) -> Obstacle:
        places, status = self._state.dependencies.submitted, self._state.status
        groups = (np.searchsorted(places.first, np.flatnonzero(places.counter == counter), "right") - 1) // SECTIONS
        jobs = np.flatnonzero(np.isin(status, (QUEUED, RUNNING, HELD)))
        jobs = jobs[np.isin(places.group[jobs], groups) & (places.standing[jobs] == HOLDS)]
        return _listing(jobs)._replace(needed=1.0, free=0.0)

    def _limit(self, job: int, cohort: int, cause: Cause, counter: int) -> Obstacle:
        state, limits, counters = self._state, self._state.ledger.limits, self._catalogue.counters
        assert counters
        entries = np.flatnonzero(limits.counter == counter)
        groups, sections = np.divmod(np.searchsorted(limits.first, entries, "right") - 1, SECTIONS)
        jobs = np.append(self._running, job)
        rows = np.append(limits.row[self._running], self._seen.jobs.limit_row[self._seen.cohorts.route[cohort]])
        field = limits.field[entries[0]]
        takes = (state.size[jobs] if field == SIZE else limits.rows[rows + field]).astype(np.float64)
        if HOLDING_MINUTES <= sections[0] < OTHERS:
            takes *= np.maximum(state.limit[jobs] - (state.now - state.start[jobs]) * (jobs != job), 0)
        unit = cause.most / counters.running.capacity[counter]
        holders = _listing(jobs[:-1], (takes * np.isin(limits.rows[rows + GROUP], groups))[:-1])
        return holders._replace(needed=float(takes[-1] * unit), free=float(max(limits.left[counter], 0) * unit))

    def _shortage(self, cohort: int) -> Obstacle:
        seen, hardware, running = self._seen, self._hardware, self._running
        shapes, shape, short = seen.shapes, int(seen.cohorts.shape[cohort]), int(seen.cohorts.short[cohort])
        if (pool := short - shapes.resources) >= 0:
            demand = shapes.pool.reshape(-1, len(hardware.pools))[:, pool]
            unit = [*hardware.machine.pools.values()][pool] / hardware.pools[pool]
            needed, free, held = demand[shape], seen.occupancy.pool_free[pool], demand[seen.jobs.runs_as[running]]
            return _listing(running, held)._replace(needed=float(needed * unit), free=float(free * unit))
        batch = Batch(job=running, key=self._state.size[running], stop=len(running))
        if hardware.counts_nodes:
            _weigh_holdings(batch, seen, int(self._types_of(cohort)), max(short, 0))
        if short >= 0:
            needed = shapes.need[shape * shapes.resources + short] * seen.cohorts.size[cohort] * hardware.unit[short]
            free = free_for(seen.occupancy, shapes, shape, short) * hardware.unit[short]
        elif shapes.nodes[shape]:
            needed, free = shapes.nodes[shape], shapes.room[shape * ROOMS + NODES_IN_SERVICE]
            free = free if shapes.is_simple[shape] or free < needed else math.nan
        else:
            cores = shapes.part[shape * shapes.resources]
            needed, free = shapes.tasks[shape] * cores, shapes.room[shape * ROOMS + TASKS_IN_SERVICE] * cores
        return _listing(running, batch.key)._replace(needed=float(needed), free=float(free))
