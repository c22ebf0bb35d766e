"""The one way in which every command reads a site's log and puts it on its machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from policies.slurm.calendar import Calendar
from policies.slurm.folder import CONF, SQUEUE
from policies.slurm.live_queue import with_live_facts
from policies.slurm.misfits import in_equal_parts, within_max_time
from policies.slurm.omissions import Omission
from sim_engine import Machine, Workload, read_workload
from sim_engine.base.units import DAY
from sim_engine.logs.attempts import merge_preempted
from sim_engine.workloads.job_table import RESUMED_AT, STARTED_AT
from sweeps.sites.machine import History, SiteMachine
from sweeps.sites.records import SiteRecords

_MOST_OMISSIONS = 3  # in a warning
_SEGMENT_WARMUP = 30 * DAY


@dataclass(frozen=True)
class Placed:
    """A log on its machine."""

    offered: Workload  # the site's jobs, each once, with those that the machine refuses
    whole: Workload  # with the jobs from before `start` as ordinary jobs
    start: float | None = None  # of the period that was dumped
    calendar: Calendar | None = None
    omissions: list[Omission] = field(default_factory=list)
    machine: Machine | None = None  # as it is described, before its periods are put on the log's clock
    history: History | None = None

    @cached_property
    def from_start(self) -> Workload:
        """As every command replays it: from the recorded state at `start`, if the log has a history before that."""
        has_history = self.start is not None and self.start > self.whole.submit[0]
        return self.whole.from_recorded_state(self.start or 0) if has_history else self.whole


@dataclass(frozen=True)
class SiteModel:
    machine: SiteMachine
    records: SiteRecords | None = None

    def read(self, log: str | os.PathLike[str], size: int | None, reading: Mapping[str, Any]) -> Workload:
        """With Slurm's files, the log keeps all that was in the queue, and its dependencies are rules."""
        jobs = read_workload(log, size, whole_queue=bool(self.records), **reading)
        return with_live_facts(jobs, path) if self.records and (path := self.records.files.file(SQUEUE)) else jobs

    def place(self, log: Workload) -> Placed:
        if not (records := self.records):
            machine = self.machine.for_log(log)
            return Placed(log, log.on(machine) if machine else log, machine=machine)
        log = records.slurm.checked(log)
        usage, doubts = records.usage(log), records.doubts(log)
        recorded = records.as_recorded.machine_for(None)
        if any(machine and machine.preemption.by for machine in (recorded, self.machine.for_log(None))):
            log = merge_preempted(log)
        if records.own.file(CONF):  # one that is named beside a log may be a proposal
            log = within_max_time(log, recorded)
        log = in_equal_parts(log, recorded)
        calendar = records.calendar(log)
        omissions = records.omissions(log, calendar)
        log = (calendar.named_in(log) if calendar else log).under(overrun=False)
        log = replace(log, overrun=True)  # Slurm has ended the jobs that it would not let run on
        machine = self.machine.for_log(log, history := History(calendar, usage))
        whole = log.on(machine) if machine else log
        whole = replace(whole, warnings=(*whole.warnings, *doubts, *_warning_of(omissions)))
        return Placed(log, whole, records.files.start(whole), calendar, omissions, machine, history)


def site_warmup(log: Workload, has_windows: bool) -> float:
    """The warm-up with which a study's periods meet the queue and the usage that a replay of the whole log has there.

    For each of many segments, all that came before it would cost too much.
    """
    return _SEGMENT_WARMUP if has_windows else float(np.ptp(log.released.submit))


def at_load(log: Workload, load: float) -> Workload:
    """A recorded state does not hold at another load. Its history is replayed instead, and is still not measured."""
    state = [name for name in (STARTED_AT, RESUMED_AT) if name in log.column_names]
    return (replace(log, jobs=log.jobs.drop_columns(state)) if state else log).at_load(load)


def _warning_of(omissions: list[Omission]) -> list[str]:
    if not omissions:
        return []
    listed = [f"{text} [{jobs:,} {'job' if jobs == 1 else 'jobs'}]" for text, jobs in omissions[:_MOST_OMISSIONS]]
    if more := len(omissions) - len(listed):
        listed.append(f"and {more:,} more, which 'schedlab site show' lists")
    return [f"not modelled: {'; '.join(listed)}"]
