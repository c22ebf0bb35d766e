"""The outcome of a replay: per-job tables, and the metrics that follow from them."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.core.state import Effect, State
from sim_engine.effects.registry import EFFECTS, METRICS
from sim_engine.effects.reporting import reporting
from sim_engine.metrics.breakdown import by_class
from sim_engine.metrics.custom import CUSTOM_METRICS, CustomMetric, LazyMetrics
from sim_engine.metrics.definitions import check_values
from sim_engine.metrics.measure import bounded_slowdown, measure
from sim_engine.metrics.occupancy import area_until, by_resource
from sim_engine.metrics.schedule import Refused, Schedule
from sim_engine.native import Floats, Ints
from sim_engine.replay.job_columns import Partitions, request_columns, with_logged_columns
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.holds import as_logged
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.energy.meter import Meter


def _first_estimates(state: State) -> Floats:
    record, estimates = state.interruptions, state.estimate
    if record.count and not state.reshaped:  # a reshaped task keeps the estimate of its last attempt
        jobs, first = np.unique(record.job[: record.count], return_index=True)
        estimates = estimates.copy()
        estimates[jobs] = record.estimate[first]
    return estimates


class Result:
    """The outcome of a replay: `metrics`, `jobs` and more. Each part is computed when first asked for.

    `simulate` and `Simulation.result` return one. It leaves out the background jobs, so join its tables with its own
    `workload`.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> result = schedlab.simulate(jobs, schedlab.make("fcfs"))
        >>> result.metrics["mean_wait"], result.jobs["start"].to_pylist()
        (2.5, [0.0, 10.0])
    """

    def __init__(
        self,
        workload: Workload,
        state: State,
        effects: Mapping[str, Effect],
        effect_names: tuple[str, ...],
        bounds: Callable[[], dict[str, float]],
        refused: Refused | None = None,
        was_released: bool = False,
    ) -> None:
        """`workload` has the order of the state, whose effects are closed. The tables have the order of the log."""
        self._whole = workload, Schedule(workload, state)  # with the background jobs, which effects know too
        self._kept: NDArray[Any] | slice = slice(None) if workload.background is None else ~workload.background
        self.workload = self._replayed = workload.foreground
        self._rows: Ints | slice = slice(None)
        if was_released:
            self.workload, self._rows = as_logged(self._replayed)
        self._bounds = bounds
        self._schedule = self._whole[1].of_foreground()
        self._effects, self._refused = effects, refused
        self._effect_metrics = [metric.name for name in effect_names for metric in EFFECTS[name].metrics]
        self._estimates = _first_estimates(state)[self._kept]
        self.estimates = self._estimates[self._rows]  # per job: the run time that planning assumed on its arrival
        self._partitions = Partitions.of(workload, state)
        self._custom_values: dict[CustomMetric, float] = {}

    @property
    def metrics(self) -> Mapping[str, float]:
        """Every metric by name, over the measured jobs. One that has no meaning here is NaN.

        A function that `metric` has registered is called when its value is first read.
        """
        return LazyMetrics(self._declared_metrics, self._value_of) if CUSTOM_METRICS else self._declared_metrics

    def _value_of(self, metric: CustomMetric) -> float:
        if metric not in self._custom_values:
            self._custom_values[metric] = metric(self.measured_jobs)
        return self._custom_values[metric]

    @cached_property
    def _declared_metrics(self) -> dict[str, float]:
        """Those of the core and of the effects."""
        bounds = self._bounds()  # first, so that their memory is free again
        of_core = measure(self._replayed, self._schedule, self._estimates, bounds, self._refused)
        of_effects: dict[str, float] = {}
        for effect in reporting(self._effects):
            of_effects |= effect.metrics(*self._whole)
        if of_effects or self._effect_metrics:
            check_values(self._effect_metrics, of_effects, {*METRICS, *self._effect_metrics})
        values = {**dict.fromkeys(METRICS, math.nan), **of_core, **of_effects}
        for name in CUSTOM_METRICS:
            del values[name]
        return values

    @cached_property
    def classes(self) -> Mapping[str, Mapping[str, float]]:
        """Some metrics for each value of the column `job_class`, if the workload has it."""
        return by_class(self._replayed, self._schedule)

    @cached_property
    def resources(self) -> Mapping[str, float]:
        """The utilisation of each resource of a described machine, other than its processors."""
        return by_resource(self._replayed, self._schedule)

    @cached_property
    def jobs(self) -> pa.Table:
        """One row per job, in the order of this result's `workload.jobs`. `start` is that of the last attempt."""
        log, schedule = self._replayed.jobs, self._schedule
        measured = np.zeros(len(log), bool)
        measured[self._replayed.measured] = True
        of_effects = {name: column for effect in reporting(self._effects) for name, column in effect.columns().items()}
        classes = {}
        if "job_class" in log.column_names:
            interruptions = np.bincount(schedule.interrupted.job, minlength=len(log))
            classes = {"job_class": log["job_class"], "interruptions": interruptions}
        table = pa.table(
            {
                "job_id": log["job_id"],
                "submit": self._replayed.logged_submit,
                "start": schedule.start,
                "end": schedule.end,
                "size": log["size"],
                "limit": log["limit"],
                "user": log["user"],
                "wait": schedule.wait,
                "killed": schedule.cut > 0,
                "measured": measured,
                **({} if self._replayed.held is None else {"eligible": self._replayed.queued_at}),
                **classes,
                **(schedule.tests.columns() if schedule.tests else {}),
                **{name: column[self._kept] for name, column in of_effects.items()},
                **request_columns(self._replayed, self._partitions and self._partitions.names(self._kept)),
            }
        )
        return table if isinstance(self._rows, slice) else table.take(self._rows)

    @cached_property
    def measured_jobs(self) -> pa.Table:
        """The table that a user's metric gets: the measured rows of `jobs`, with every column of the log.

        It also has each job's `estimate`, `response`, `bounded_slowdown` and `interruptions`, and the `machine_size`.
        """
        jobs = self.jobs
        response = jobs["end"].to_numpy() - jobs["submit"].to_numpy()
        derived = {
            "estimate": self.estimates,
            "response": response,
            "bounded_slowdown": bounded_slowdown(response, jobs["wait"].to_numpy()),
            "interruptions": np.bincount(self._schedule.interrupted.job, minlength=len(jobs))[self._rows],
            "machine_size": np.full(len(jobs), self.workload.machine_size),
        }
        table = with_logged_columns(set_columns(jobs, derived), self.workload.jobs).drop_columns("measured")
        return table.filter(jobs["measured"]) if self._replayed.measured != slice(0, len(jobs)) else table

    @cached_property
    def attempts(self) -> pa.Table:
        """One row per stay on the machine: those that an interruption or a resize ended, then each job's last."""
        job, start, end, size = self._schedule.stays
        finished = np.arange(len(job)) >= len(job) - len(self.workload)
        job_id = self._replayed.jobs["job_id"].take(job)
        return pa.table({"job_id": job_id, "start": start, "end": end, "size": size, "finished": finished})

    @cached_property
    def power(self) -> pa.Table | None:
        """With the effect `power`, the machine's `watts` and `cap` from each `start` to its `end`. Otherwise None."""
        meter = self._effects.get("power")
        return cast("Meter", meter).table(self._schedule.period) if meter else None

    def utilization_during_jobs(self) -> Floats:
        """Per job, the mean share of the machine that was in use during its last attempt."""
        stays, start, end = self._schedule.stays, self._schedule.start, self._schedule.end
        before, after = area_until(stays.start, stays.end, stays.size, np.array([start, end]))
        with np.errstate(invalid="ignore"):  # an attempt of no length gets NaN
            return ((after - before) / (end - start) / self.workload.machine_size)[self._rows]

    @property
    def attempt_rows(self) -> Ints:
        """For each row of `attempts`, the row of its job in `jobs`. A join on `job_id` fails where ids repeat."""
        job = self._schedule.stays.job
        return job if isinstance(self._rows, slice) else np.argsort(self._rows)[job]


def with_pieces_joined(result: Result, column: str) -> Result:
    """The result with one job for each run of rows that share a value of a column, as the pieces of a split job do.

    Such a job waits whenever none of its pieces runs. The columns of effects are those of its first piece, and the
    lower bounds are unknown. Call this before anything is asked of `result`, whose workload must be a released one.
    """
    pieces = result._replayed
    source = pieces.jobs[column].to_numpy()
    if (is_first := np.append(True, source[1:] != source[:-1])).all():
        return result
    job, measured, whole = is_first.cumsum() - 1, pieces.measured, copy.copy(result)
    times = {"runtime": np.bincount(job, pieces.runtime), "limit": np.bincount(job, pieces.limit)}
    whole.workload = whole._replayed = replace(
        pieces,
        jobs=set_columns(pieces.jobs.filter(is_first), times),
        warmup_jobs=int(is_first[: measured.start].sum()),
        cooldown_jobs=int(is_first[measured.stop :].sum()),
        overrun=pieces.overruns,
    )
    whole._schedule = result._schedule.of_whole_jobs(whole.workload, job)
    whole._kept = np.arange(len(result._whole[0]))[result._kept][is_first]
    whole.estimates = whole._estimates = np.add.reduceat(result._estimates, np.flatnonzero(is_first))
    whole._bounds = lambda: dict.fromkeys(result._bounds(), math.nan)
    return whole
