"""Replaying today and each scenario on the log and on its shaken copies."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sim_engine import Simulation, Workload
from sim_engine.base.documents import validate
from sim_engine.native import Ints
from sim_engine.workloads.shaking import MOST_SHIFT, shaken
from sweeps.kinds.whatif import loading
from sweeps.kinds.whatif.bounded import Budget, run_within
from sweeps.kinds.whatif.capacity.goal import Goal
from sweeps.kinds.whatif.capacity.probes import Search
from sweeps.kinds.whatif.capacity.searches import searches_of
from sweeps.kinds.whatif.facts import facts_of_scenario, facts_of_today
from sweeps.kinds.whatif.inputs import today_of, unpacked
from sweeps.kinds.whatif.measuring import Measured
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.kinds.whatif.tally import Frame, Tally
from sweeps.report.table import printable
from sweeps.scenarios.change import Change
from sweeps.scenarios.today import Today
from sweeps.scenarios.waits import ROW
from sweeps.stored.folder import TALLIES
from sweeps.study.plan import Origin, Plan, Scenario, digest_of
from sweeps.study.schema import Settings

_SHIFT_OF_RUNTIME = 0.05  # where jobs are very short, submits move by at most this share of the mean run time
_WARM_UP_JOBS = 200


class Run(NamedTuple):
    metrics: Mapping[str, float]
    measured: Measured
    change: Change
    copy: int


class WhatIfPlan(Plan):
    """Its one workload is the log as it was read. What other kinds call a scenario is a copy of the log here."""

    study: WhatIfStudy
    tables = (TALLIES,)

    def load(self, origin: Origin) -> Self:
        study, log, inputs, plugins, today = loading.load(self.study, origin)
        files, weights = tuple(inputs.files.values()), tuple(inputs.weights.values())
        plan = replace(self, study=study, workloads=(log,), files=files, weights=weights, plugins=plugins)
        vars(plan)["_record"] = _record_of(log, today)  # whose warnings name the user's own files
        return plan

    def __getstate__(self) -> dict[str, Any]:
        names = {"code", *(item.name for item in fields(self))}
        return {name: value for name, value in vars(self).items() if name in names}

    @cached_property
    def _site(self) -> tuple[Today, list[str]]:
        return today_of(self.study, self.workloads[0])

    @property
    def today(self) -> Today:
        return self._site[0]

    @cached_property
    def _frame(self) -> Frame:
        return Frame.of(self.today.jobs)

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        copies = self.study.copies or loading.default_copies(self.today.jobs)
        return tuple(Scenario("train", self.study.seed + copy) for copy in range(copies))

    def searches(self) -> list[Search]:
        study = self.study
        if not (study.headroom or study.purchase):
            return []
        return searches_of(study.headroom, study.purchase, study.scenarios, self.today.workload, len(self.scenarios))

    def outline(self) -> list[str]:
        """What the study will run, in a line or two."""
        study, record = self.study, self._record
        count, copies = len(study.scenarios), len(self.scenarios)
        where = "the log" + (
            f" and up to {copies - 1} shaken {'copy' if copies == 2 else 'copies'}" if copies > 1 else ""
        )
        others = f" and {count} scenario{'s' if count > 1 else ''}" if count else ""
        searches = [key for key in ("headroom", "purchase") if getattr(study, key)]
        jobs = f"{record['jobs_simulated']:,} job{'s' if record['jobs_simulated'] > 1 else ''}"
        return [
            f"Replaying today{others} at {printable(record['name'])} ({jobs}) on {where}.",
            *([f"The search for {' and '.join(searches)} adds further replays."] if searches else []),
        ]

    def warm_up(self) -> None:
        """Replay a few jobs. Other scenarios may need more code, which is compiled when they first run."""
        variant, log = self.today.apply(Change()), self.today.workload
        first = int(np.arange(len(log))[log.counted][0])
        few = log.part(log.jobs.slice(first, _WARM_UP_JOBS))
        _ = Simulation(few, variant.policy, **variant.options).result().metrics

    def simulate(self, settings: Settings, number: int) -> Run:
        """Copy 0 is the log itself. With `today` among the settings, a replay is stopped if it costs far more."""
        change, seed = unpacked(validate(Change, settings["change"])), self.study.seed + number
        variant, (begin, end) = self.today.apply(change, seed), self._frame.step_edges[[0, -1]].tolist()
        workload = variant.workload
        if number:
            most = min(MOST_SHIFT, int(_SHIFT_OF_RUNTIME * self.today.jobs.runtime.mean()))
            workload = shaken(workload, seed, most)
        simulation = Simulation(workload, variant.policy, **variant.options | {"seed": variant.rules["seed"] + number})
        budget = Budget()
        if today := settings.get("today"):
            budget = Budget.beside(today["effort"], today["longest_queue"], len(workload) / len(self.today.workload))
        progress = run_within(simulation, begin, end, budget)
        goal = validate(Goal, settings["goal"]) if "goal" in settings else None
        measured = Measured(simulation, progress, self._frame, variant.affected, goal)
        return Run(measured.metrics, measured, change, number)

    def tables_of(self, run: Run) -> dict[str, pa.Table]:
        measured, facts = run.measured, {} if run.copy else facts_of_scenario(self.today, run.change)
        if measured.is_stopped:
            return {TALLIES: Tally.of_nothing(facts).table()}
        if not run.copy and run.change == Change():
            facts |= facts_of_today(*self._site, measured.jobs, float(np.ptp(self._frame.step_edges)))
        return {TALLIES: self._frame.tally(measured.waits, self._rejected(run), measured.in_use, facts).table()}

    def _rejected(self, run: Run) -> Ints:
        """The rows of today's jobs that the log's own replay does not run, other than for a lower demand."""
        is_absent = np.zeros(len(self.today.jobs), bool)
        if not run.copy:
            rows = run.measured.jobs.row
            if run.change.demand:
                rows = self.today.apply(run.change.model_copy(update={"demand": ()})).workload.jobs[ROW].to_numpy()
            is_absent[self.today.jobs.measured] = True
            is_absent[rows[rows >= 0]] = False
        return np.flatnonzero(is_absent)

    def job_table(self, run: Run) -> pa.Table:
        return run.measured.result.jobs

    def task_id(self, policy_digest: str, scenario: int) -> str:
        return hashlib.sha256(f"{self._digest} {scenario} {policy_digest}".encode()).hexdigest()[:24]

    @cached_property
    def _digest(self) -> str:
        return digest_of([self._all_code, self.study.kind, self.study.identity()])

    @property
    def fingerprint(self) -> str:
        return self._digest

    def columns_of(self, number: int) -> dict[str, Any]:
        return {"period": "train", "seed": self.study.seed + number, "copy": number}

    @cached_property
    def _record(self) -> dict[str, Any]:
        return _record_of(self.workloads[0], self.today)

    def workload_records(self) -> list[dict[str, Any]]:
        return [self._record]


def _record_of(log: Workload, today: Today) -> dict[str, Any]:
    """The manifest describes what today replays. `as_read` has what the stored table needs to be the log again."""
    jobs = today.jobs
    kept = ("machine_size", "set_aside", "warnings", "synthetic", "overrun", "from_slurm", "among_users")
    return {
        "name": log.name,
        "sha256": log.digest,
        "machine_size": int(jobs.machine_size),
        "jobs_read": log.jobs_read,
        "jobs_simulated": jobs.measured.stop - jobs.measured.start,
        "set_aside": dict(jobs.set_aside),
        "synthetic": jobs.synthetic,
        "local_epoch": log.local_epoch,
        "utc_offset": log.utc_offset,
        "has_machine": log.machine is not None,
        "has_refused": bool(log.refused),
        "warnings": list(today.warnings),
        "as_read": {name: getattr(log, name) for name in kept} | {"machine_size": int(log.machine_size)},
    }
