"""A workload through the cluster's net, and what came of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY
from sim_engine.effects.draws import job_draws
from sim_engine.metrics.measure import bounded_slowdown, not_run
from sim_engine.models.petri import power, resilience
from sim_engine.models.petri.jobs import ClusterNet, NetJob, PowerUse
from sim_engine.models.petri.net import Net, Transition
from sim_engine.models.petri.settings import NetSettings, read_settings
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload

MAX_FAILING_NODES = 1_000_000
SYNTHETIC = {"power": "the jobs' power is synthetic", "failures": "failures are synthetic"}


@dataclass(frozen=True)
class PetriResult:
    settings: NetSettings
    metrics: dict[str, float]
    jobs: pa.Table
    timeline: pa.Table  # from each time on: the busy and down nodes, the frequency and the watts
    set_aside: dict[str, int]
    warnings: list[str]
    rows: Ints  # of the workload, that `jobs` has


class PetriRun:
    def __init__(self, workload: Workload, settings: NetSettings, part: str = "") -> None:
        """`part` names the segment of the log, so that each segment gets different failures."""
        if workload.machine:
            raise InputError(f"the net models only a count of nodes, but {workload.name} is on a described machine.")
        self._workload, self._settings, petri = workload, settings, settings.petri
        self.cluster = cluster = ClusterNet(workload.machine_size, settings)
        self._set_aside = {"too_large_to_replicate": 0, "above_cap": 0}
        self._jobs = list(self._admitted())
        if not any(self._is_measured(job.number) for job in self._jobs):
            if self._set_aside["above_cap"]:
                problem = f"no job fits below it; idle, the machine draws {cluster.watts(PowerUse(), 1):g} W. Raise it."
                raise BadKeyError(("power", "cap"), problem)
            raise BadKeyError(("petri", "replicate"), "no job fits the machine twice. Give a larger machine.")

        self._begin = float(workload.submit[self._jobs[0].number])
        transitions, marking = cluster.transitions(), cluster.marking()
        marking += [cluster.future(job, float(workload.submit[job.number])) for job in self._jobs]
        if petri.capping != "block":
            transitions += (power.scaling if petri.capping == "dvfs" else power.allocation)(cluster)
        if settings.checkpoint:
            transitions += resilience.checkpointing(cluster, settings.checkpoint)
        if settings.failures:
            if cluster.size > MAX_FAILING_NODES:
                raise BadKeyError(("failures",), f"with failures, the net allows up to {MAX_FAILING_NODES:,} nodes.")
            failing = resilience.NodeFailures(cluster, settings.failures, part)
            transitions += failing.transitions()
            marking += failing.marking(self._begin)
        self.net = Net(transitions, marking)
        self._timeline: dict[float, tuple[int, int, float, float]] = {}

    def _admitted(self) -> Iterator[NetJob]:
        workload, settings, petri = self._workload, self._settings, self._settings.petri
        varying = settings.power.node_watts - settings.static_watts if settings.power else 0
        dynamic = varying * (1 + petri.spread * (2 * job_draws(workload, settings.seed, "petri.power") - 1))
        intervals = {size: resilience.interval_for(size, settings) for size in np.unique(workload.size).tolist()}
        rows = zip(workload.size.tolist(), dynamic.tolist(), workload.replayed_runtime.tolist(), strict=True)
        for number, (size, watts, work) in enumerate(rows):
            job = NetJob(number, size * (1 + petri.replicate), watts, intervals[size], work, work, work)
            if job.nodes > workload.machine_size:
                self._set_aside["too_large_to_replicate"] += self._is_measured(number)
            elif not self.cluster.has_power(job, PowerUse()):
                self._set_aside["above_cap"] += self._is_measured(number)
            else:
                yield job

    def _is_measured(self, number: int) -> bool:
        return self._workload.measured.start <= number < self._workload.measured.stop

    def steps(self) -> Iterator[Transition]:
        """Each transition as it fires, until every job is done."""
        cluster, budget = self.cluster, self._settings.max_events or 1_000_000 + 200 * len(self._jobs)
        for count, transition in enumerate(self.net.run(), 1):
            use, frequency = cluster.budget.first, cluster.frequency.first
            self._timeline[self.net.now] = use.nodes, len(cluster.down), frequency, cluster.watts(use, frequency)
            yield transition
            if len(cluster.done) == len(self._jobs):
                return
            if count >= budget:
                break
        stuck = min({job.number for job in self._jobs} - {job.number for job in cluster.done})
        raise InputError(
            f"the net used its budget of {budget:,} firings, and job {self._workload.jobs['job_id'][stuck]} has not "
            "finished. It may never get the nodes, or the time between failures, that it needs: checkpoint it, "
            "shorten failures.repair, or raise max_events."
        )

    def to_the_end(self) -> PetriResult:
        for _ in self.steps():
            pass
        return self.result()

    def _not_run(self, rows: Ints) -> dict[str, float]:
        """The metrics of jobs that the machine or the net set aside, and of the work beyond these rows' limits."""
        workload, refused = self._workload, sum(self._set_aside.values())
        undone = workload.runtime.copy()
        undone[rows] -= workload.replayed_runtime[rows]
        lost = float(workload.size[workload.measured] @ undone[workload.measured])
        shares = not_run(workload, {"jobs": len(rows) + refused, "unfinished_work": lost})
        return shares | {"jobs_not_run": shares["jobs_not_run"] + refused / shares["jobs_submitted"]}

    def result(self) -> PetriResult:
        workload, settings = self._workload, self._settings
        measured = sorted(job for job in self.cluster.done if self._is_measured(job.number))
        done = dict(zip(NetJob._fields, map(np.array, zip(*measured, strict=True)), strict=True))
        rows, end, nodes = done["number"], done["since"], done["nodes"]
        submit = workload.logged_submit[rows]
        wait = np.maximum(done["start"] - submit - done["ran"], 0)
        time = np.array(list(self._timeline))
        busy, down, frequency, watts = map(np.array, zip(*self._timeline.values(), strict=True))
        first, last = float(workload.submit[rows[0]]), float(end.max())
        lengths, makespan = np.diff(time.clip(first, last), append=last), last - first
        metrics = {
            "jobs": len(rows),
            "mean_wait": wait.mean(),
            "p99_wait": np.quantile(wait, 0.99),
            "max_wait": wait.max(),
            "mean_response": (end - submit).mean(),
            "mean_bounded_slowdown": bounded_slowdown(end - submit, wait).mean(),
            "makespan": makespan,
            "utilization": busy @ lengths / (workload.machine_size * makespan),
            "jobs_per_day": len(rows) * DAY / makespan,
            "jobs_killed": (workload.runtime > workload.replayed_runtime)[rows].sum(),
            "jobs_refused": sum(self._set_aside.values()),
            "energy_joules": watts @ lengths if settings.power else np.nan,
            "peak_watts": watts[lengths > 0].max() if settings.power else np.nan,
            "interruptions": done["interruptions"].sum(),
            "work_redone": done["lost"] @ nodes,
            "checkpoint_overhead": done["writing"] @ nodes,
            "recovery_time": done["recovering"] @ nodes,
            **self._not_run(rows),
            "max_eligible_wait": np.maximum(wait - (workload.submit[rows] - submit), 0).max(),
        }
        jobs = {"job_id": workload.jobs["job_id"].take(rows), "submit": submit, "start": done["start"], "end": end}
        return PetriResult(
            settings,
            {name: np.asarray(value).item() for name, value in metrics.items()},
            pa.table(jobs | {"size": nodes, "wait": wait, "interruptions": done["interruptions"]}),
            pa.table({"time": time, "busy": busy, "down": down, "frequency": frequency, "watts": watts}),
            {reason: count for reason, count in self._set_aside.items() if count},
            [note for name, note in SYNTHETIC.items() if getattr(settings, name)],
            rows,
        )


def run_petri(workload: Workload, settings: Mapping[str, Any] | None = None) -> PetriResult:
    """Run a workload, first come first served, through a Petri net of a cluster.

    Args:
        workload: The jobs. Its machine must be a plain count of nodes.
        settings: Dotted keys under `power`, `failures`, `checkpoint` and `petri`, such as `power.cap`.

    Returns:
        A result with `metrics`, and the Arrow tables `jobs` and `timeline`.

    Example:
        >>> import schedlab
        >>> schedlab.run_petri(schedlab.generate_workload(jobs=50), {"failures.node_mtbf": "5y"}).metrics["jobs"]
        50
    """
    return PetriRun(workload.released, read_settings(settings or {})).to_the_end()
