"""The figures and the sums of one replay of a scenario."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sim_engine import Simulation, Workload
from sim_engine.metrics.occupancy import mean_level
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.nodes import node_totals
from sweeps.kinds.whatif.bounded import Progress
from sweeps.kinds.whatif.capacity.goal import Goal
from sweeps.kinds.whatif.metrics import HIGH_SHARE, METRICS
from sweeps.kinds.whatif.tally import Frame, Waits
from sweeps.questions.breakdown import weighted_mean, weighted_quantile
from sweeps.scenarios.affected import Affected
from sweeps.scenarios.waits import JobWaits, job_waits


class Measured:
    """A replay that has ended or has been stopped. Only its `metrics` mean anything if it was stopped."""

    def __init__(
        self, simulation: Simulation, progress: Progress, frame: Frame, affected: Affected, goal: Goal | None = None
    ) -> None:
        self._simulation, self._frame, self._affected, self._goal = simulation, frame, affected, goal
        self.progress = progress
        if not self.is_stopped:
            self.result = simulation.result()

    @property
    def is_stopped(self) -> bool:
        return self.progress.stopped_at is not None

    @cached_property
    def jobs(self) -> JobWaits:
        found = job_waits(self.result)
        order = np.argsort(found.place)
        return JobWaits._make(column[order] for column in found)

    @cached_property
    def _workload(self) -> Workload:
        """The entries of `jobs`. A split job has the run time of all its pieces."""
        log, jobs = self.result.workload, self.jobs
        whole = log.part(log.jobs.take(jobs.place))
        if len(whole) == self.result.metrics["jobs"]:
            return whole
        runtime = np.maximum(jobs.turnaround - jobs.wait, whole.replayed_runtime)
        return replace(whole, jobs=set_columns(whole.jobs, {"runtime": runtime}), overrun=True)

    @cached_property
    def waits(self) -> Waits:
        """A job of today's keeps its unshaken submit time, so that it lies in the same block in every replay."""
        jobs, log = self.jobs, self._workload
        submit = np.where(jobs.copy == 0, self._frame.submit[jobs.row], log.logged_submit)
        runtime = log.replayed_runtime
        return Waits(jobs.row, submit, jobs.wait, runtime * log.size, runtime * log.amounts("gpus"))

    @cached_property
    def _stays(self) -> tuple[Floats, Floats, list[Floats]]:
        """When each stay on the machine began and ended, and its processors and GPUs. Background jobs count too."""
        log = self._simulation.workload
        job, start, end, size = Schedule(log, self._simulation.state).stays
        return start, end, [size.astype(float), log.amounts("gpus")[job]]

    @cached_property
    def in_use(self) -> Floats:
        """As in `Tally`."""
        log, (start, end, amounts) = self._simulation.workload, self._stays
        gpus = (node_totals(log).get("gpus") or log.machine.pools.get("gpus")) if log.machine else None
        levels = [mean_level(start, end, amount, self._frame.step_edges) for amount in amounts]
        return np.transpose(levels) / [log.machine_size, gpus or math.nan]

    def _work_left(self) -> list[float]:
        start, end, amounts = self._stays
        first, last = self._frame.step_edges[[0, -1]]
        whole, left = ((end - np.maximum(start, time)).clip(0) for time in (first, last))
        return [float(left @ amount / (whole @ amount or math.nan)) for amount in amounts]

    @property
    def _rejected(self) -> float:
        return self._affected.counts.get("rejected", 0) / max(self._affected.jobs, 1)

    @cached_property
    def metrics(self) -> dict[str, float]:
        affected = self._affected
        values: dict[str, Any] = self.progress._asdict() | {
            "jobs_affected": affected.job_share,
            "jobs_rejected": self._rejected,
            "work_lost": affected.lost_share,
            "added_runtime": affected.added_time * affected.counts.get("narrowed", 0) / max(affected.jobs, 1),
            "gpu_work_lost": affected.lost_gpu_share,
        }
        values |= {} if self.is_stopped else self._of_the_jobs()
        return {name: math.nan if values.get(name) is None else float(values[name]) for name in METRICS}

    def _of_the_jobs(self) -> dict[str, float]:
        waits, of_engine, log = self.waits, self.result.metrics, self.result.workload
        weights, work = self._frame.weights_of(waits.row), float(waits.work.sum())
        past_limits = float((log.runtime - log.replayed_runtime)[log.measured] @ log.size[log.measured])
        killed = round(max(of_engine["unfinished_work"] - past_limits, 0) / max(work, self._affected.work), 9)
        reading = (self._goal or Goal()).read(self._workload, waits.wait)
        is_whole, is_plain = len(weights) == of_engine["jobs"], (weights == 1).all()
        per_job = of_engine["mean_wait"] if is_whole else waits.wait.mean()
        return {
            "mean_submission_wait": per_job if is_plain else weighted_mean(waits.wait, weights),
            "p95_submission_wait": weighted_quantile(waits.wait, weights, HIGH_SHARE),
            "mean_submission_runtime": weighted_mean(self.jobs.turnaround - waits.wait, weights),
            "jobs": len(weights),
            "mean_wait": per_job,
            "max_wait": waits.wait.max(),
            "utilization": of_engine["utilization"],
            **dict(zip(("processors_in_use", "gpus_in_use"), self.in_use.mean(axis=0), strict=True)),
            "work_offered": work,
            "work_lost": self._affected.lost_share + killed,
            "work_killed": killed,
            "jobs_rejected": self._rejected + of_engine["jobs_refused"] / max(len(weights), self._affected.jobs),
            "work_repeated": of_engine["lost_work"] / work,
            **dict(zip(("work_left", "gpu_work_left"), self._work_left(), strict=True)),
            "resource_load": reading.load,
            "shortfall": max(reading.growth, 1 - 1 / max(reading.load, 1)),
            **{f"reading_{name}": value for name, value in reading._asdict().items() if self._goal},
        }
