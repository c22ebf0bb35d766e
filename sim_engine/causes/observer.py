"""Running a replay under observation."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sim_engine.base.errors import InputError
from sim_engine.causes import layout
from sim_engine.causes.building import new_observation
from sim_engine.causes.cohorts import settle_all
from sim_engine.causes.following import observe
from sim_engine.causes.hardware import Hardware
from sim_engine.causes.idleness import USES, pass_time
from sim_engine.causes.kinds import Cause
from sim_engine.causes.obstacles import Scene
from sim_engine.causes.results import Causes, Idle, Obstacle, OverTime, Span, Waiting
from sim_engine.core.loop import REACHED
from sim_engine.core.state import FINISHED, RUNNING, State
from sim_engine.native import Floats, Ints
from sim_engine.replay.simulation import Simulation
from sim_engine.workloads.workload import Workload

BINS = 100
_ROUNDING = 1e-6  # seconds


class Observer:
    """Runs a replay, and splits the waits of its jobs by cause. The schedule is the same as without it.

    Args:
        simulation: A replay that has not begun. From here on, only the observer may run it.
        watch: Rows of `simulation.workload`, for whose jobs it keeps timelines.
        weights: A function that gives a weight to each job of a workload, for `OverTime.weighted`. It is called with
            the foreground jobs.
        edges: The times at which one bin ends and the next begins. By default, 100 equal bins reach to the earliest
            time at which all jobs can have ended, and the last of them goes on to the end of the replay.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 1, 2], runtime=[10, 5, 20], size=[3, 4, 1], machine_size=4)
        >>> causes = Observer(schedlab.Simulation(jobs, schedlab.make("easy"))).run().causes()
        >>> {str(cause.kind): seconds for cause, seconds in causes.of_job(2).items()}
        {'priority': 8.0, 'resource': 5.0}
    """

    def __init__(
        self,
        simulation: Simulation,
        *,
        watch: Sequence[int] | Ints = (),
        weights: Callable[[Workload], Floats] | None = None,
        edges: ArrayLike | None = None,
    ) -> None:
        self.simulation, workload, state = simulation, simulation.workload, simulation.state
        self._watched = np.unique(np.asarray(watch, np.int64))
        if state.instants:
            raise InputError("the replay has begun already. Give the observer a fresh Simulation.")
        if state.tester.function:
            raise InputError(
                "waits cannot be split by cause with test_runs, because the time in a test turns out to be waiting "
                "only when the test is stopped. Leave out test_runs."
            )
        if len(self._watched) and not 0 <= self._watched[0] <= self._watched[-1] < len(workload):
            raise InputError(f"the jobs to watch must be rows from 0 to {len(workload) - 1:,}.")
        per_job = np.ones(len(workload))
        if weights:
            per_job[slice(None) if workload.background is None else ~workload.background] = weights(workload.foreground)
        self._hardware = Hardware(workload, state)
        self._seen, self._catalogue = new_observation(
            workload, state, simulation.effects, self._hardware, per_job, self._watched
        )
        if edges is None:
            last = float((workload.submit + workload.replayed_runtime).max())
            edges = np.linspace(state.began, last, BINS + 1)[1:-1]
        inner = np.unique(np.asarray(edges, np.float64))
        self._edges = [state.began, *inner[(inner > state.began) & (inner < math.inf)].tolist(), math.inf]
        self._bins: list[tuple[Ints, Floats, Floats, Floats]] = []  # of those that are over
        self._before = self._waits_before_beginning()
        self._spans: dict[int, list[Span]] = {job: [] for job in self._watched.tolist()}
        self._watched_causes = np.full(len(self._watched), -1)
        for job, cause, start, end in zip(
            *(own[np.isin(self._before[0], self._watched)] for own in self._before), strict=True
        ):
            self._spans[job].append(Span(float(start), float(end), self._catalogue[cause], Obstacle()))
        self._stops_after_watched = False
        self._advance(state, -math.inf, 0)

    def _waits_before_beginning(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The job, cause, start and end of each."""
        workload, state = self.simulation.workload, self.simulation.state
        jobs = np.flatnonzero(workload.logged_submit < state.began)
        queued = np.minimum(workload.queued_at[jobs], state.began)
        left = np.where(np.isin(state.status[jobs], (RUNNING, FINISHED)), state.start[jobs], state.began)
        start, end = np.append(workload.logged_submit[jobs], queued), np.append(queued, left)
        job, cause, lasts = (
            np.tile(jobs, 2),
            np.repeat([layout.HELD, layout.BEFORE_REPLAY], len(jobs)),
            end - start > _ROUNDING,
        )
        return job[lasts], cause[lasts], start[lasts], end[lasts]

    def run(self, until: float = math.inf, *, stop_after_watched: bool = False) -> Self:
        """Go on to the end, or to a time. It may be called again to go further.

        Args:
            until: A time in seconds on the log's clock. The instant at this time is handled too.
            stop_after_watched: Whether to stop as soon as no watched job is still to start.
        """
        simulation, seen = self.simulation, self._seen
        self._stops_after_watched = stop_after_watched
        while True:
            edge = self._edges[len(self._bins) + 1]
            simulation.run_with(self._advance, min(until, edge))
            if simulation.done or simulation.needs_decision or self._is_over() or min(until, edge) == math.inf:
                return self
            pass_time(seen, max(min(until, edge), seen.now))
            if until <= edge:
                return self
            self._bins.append(self._present_bin())
            seen.in_bin[:] = seen.weighted_in_bin[:] = seen.idleness.seconds[:] = 0

    def _is_over(self) -> bool:
        return self._stops_after_watched and bool(
            np.isin(self.simulation.state.status[self._watched], (RUNNING, FINISHED)).all()
        )

    def _advance(self, state: State, until: float, steps: int) -> int:
        stop = observe(self._seen, state, until, steps)
        if self._seen.has_news:
            self._seen.has_news = False
            self._follow_watched()
        return REACHED if self._is_over() else stop

    def _scene(self) -> Scene:
        return Scene(self._seen, self.simulation.state, self.simulation.workload, (self._hardware, self._catalogue))

    def _follow_watched(self) -> None:
        """A span that has not ended has the end infinity."""
        seen, scene, cohort = self._seen, self._scene(), self._seen.jobs.cohort[self._watched]
        before, self._watched_causes = self._watched_causes, np.where(cohort < 0, -1, seen.cohorts.cause[cohort])
        for at in np.flatnonzero(before != self._watched_causes):
            job, number = int(self._watched[at]), int(self._watched_causes[at])
            spans = self._spans[job]
            if before[at] >= 0:
                spans[-1:] = [spans[-1]._replace(end=seen.now)] if spans[-1].start < seen.now else []
            if number < 0:
                continue
            if spans and spans[-1].end == seen.now and spans[-1].cause == self._catalogue[number]:
                spans[-1] = spans[-1]._replace(end=math.inf)
            else:
                spans.append(Span(seen.now, math.inf, self._catalogue[number], scene.obstacle(job)))

    def _present_bin(self) -> tuple[Ints, Floats, Floats, Floats]:
        seen = self._seen
        settle_all(seen, False)
        numbers = np.flatnonzero(seen.in_bin)
        return numbers, seen.in_bin[numbers], seen.weighted_in_bin[numbers], seen.idleness.seconds.copy()

    def causes(self) -> Causes:
        """The waiting up to where the observer stands. The replay can go on afterwards."""
        seen, hardware, waited = self._seen, self._hardware, self._seen.waited
        settle_all(seen, True)
        bins, edges = [*self._bins, self._present_bin()], [*self._edges[: len(self._bins) + 1], seen.now]
        before_job, before_cause, start, end = self._before
        row = self.simulation.result_rows[np.append(before_job, waited.job[: waited.count])]
        number = np.append(before_cause, waited.cause[: waited.count])[row >= 0]
        seconds = np.append(end - start, waited.seconds[: waited.count])[row >= 0]

        places: dict[Cause, int] = {}
        place_of = np.zeros(self._catalogue.size, np.int64)
        for own in np.flatnonzero(np.bincount(np.concatenate([number, *(own[0] for own in bins)]))).tolist():
            place_of[own] = places.setdefault(self._catalogue[own], len(places))
        pairs, pair = np.unique(row[row >= 0] * len(places) + place_of[number], return_inverse=True)
        job, cause = np.divmod(pairs, max(len(places), 1))
        plain, weighted = (
            np.array([np.bincount(place_of[own[0]], own[at], len(places)) for own in bins], np.float64) for at in (1, 2)
        )
        idle = Idle(
            tuple(hardware.types),
            tuple(hardware.resources),
            hardware.capacity * hardware.counts[:, None] * hardware.unit,
            np.array([own[3] for own in bins]).reshape(len(bins), *hardware.capacity.shape, USES)
            * hardware.unit[:, None],
        )
        timelines = {
            job: [span._replace(end=min(span.end, seen.now)) for span in spans if span.start < seen.now]
            for job, spans in self._spans.items()
        }
        sums, no_room = (
            np.bincount(pair, own).astype(np.float64) for own in (seconds, seconds * self._catalogue.lacks_room(number))
        )
        return Causes(
            tuple(places), job, cause, sums, no_room, np.array(edges), OverTime(plain, weighted), idle, timelines
        )

    def waiting(self) -> Waiting:
        """The jobs that wait at present. For a recorded state, first call `run(until=simulation.now)`."""
        seen, state = self._seen, self.simulation.state
        jobs, running = np.flatnonzero(seen.jobs.cohort >= 0), np.sort(state.running[: state.running_count])
        causes = [self._catalogue[number] for number in seen.cohorts.cause[seen.jobs.cohort[jobs]].tolist()]
        is_first = np.isin(jobs, [*self._scene().firsts])
        return Waiting(seen.now, jobs, causes, is_first, running[state.start[running] == seen.now])

    def obstacle(self, job: int) -> Obstacle:
        """What is in the way of one of the jobs that `waiting` lists. `job` is a row of `simulation.workload`."""
        if not (0 <= job < len(self.simulation.workload) and self._seen.jobs.cohort[job] >= 0):
            raise InputError(f"the job in row {job} does not wait at the time {self._seen.now:.15g}.")
        return self._scene().obstacle(job)
