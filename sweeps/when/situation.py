"""A site as it stood at the moment of a forecast."""

import math
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from policies.slurm.folder import SINFO, SQUEUE, SSHARE
from policies.slurm.live_queue import with_live_facts
from sim_engine import InputError, Machine, Workload, read_workload
from sim_engine.base.errors import excerpt
from sim_engine.base.units import MAX_TIME, MINUTE, format_duration, parse_duration
from sim_engine.logs.reading import held_jobs
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import NEVER_STARTED
from sweeps.sites.site import GENERATED, Site
from sweeps.when import unforecast
from sweeps.when.live_queue import Listed, read_listing, with_listing
from sweeps.when.new_rows import NewRow, with_rows
from sweeps.when.record import Record
from sweeps.when.unforecast import Unforecast

DUMP = "dump"

_EPOCH = datetime(1970, 1, 1)
_ASSUMED = "the log has only jobs that have ended, so the forecast is for its last submission; --at names another time"
_REQUEUE = 3 * MINUTE  # for about so long, a requeued job has the reason BeginTime


class Moment:
    """The log of a site up to a moment, not yet on its machine. `at` is as the option --at has it."""

    def __init__(self, site: Site, at: str | float | None = None) -> None:
        self.site, self.log = site, _read(site)
        self.epoch = _wall_epoch(site, self.log)
        self.dumped = site.dump_time(self.log)
        self._is_assumed = at is None and _has_only_ended_jobs(site, self.log)
        if self._is_assumed:
            self.time, self.log = float(self.log.submit[-1]), replace(self.log, warnings=(*self.log.warnings, _ASSUMED))
        else:
            self.time = self.dumped if at is None else self.time_of(at, "--at")
        self._gaps = _unfinished_jobs(self.log, self.dumped - self.time)
        self.is_dump = self.time == self.dumped
        self.listing: dict[str, Listed] = {}
        self._lost: set[str] = set()  # the waiting jobs that no replay has
        if not self.is_dump:
            count = int(np.searchsorted(self.log.submit, self.time, "right"))
            self.log = replace(self.log, jobs=self.log.jobs.slice(0, count), refused=None)
        elif site.records and (path := site.records.files.file(SQUEUE)) and self.log.local_epoch is not None:
            self.listing = read_listing(path, site.records.files.clock(self.log))
            whole = with_listing(self.log, self.listing, site.machine.for_log(None), self.time)
            self.log = with_live_facts(whole, path)
            self._lost = set(_waiting_ids(whole)) - set(_waiting_ids(self.log))
        if self.is_dump and not self.listing and self.log.from_slurm and self.log.set_aside.get(NEVER_STARTED):
            self._lost |= set(held_jobs(site.log, **site.reading))

    def for_backtest(self) -> "Moment":
        """Unless a moment is named, a backtest judges its forecasts by all that the log shows."""
        if not self._is_assumed:
            return self
        whole = copy(self)
        whole.time, whole.is_dump, whole.log = self.dumped, True, replace(self.log, warnings=self.log.warnings[:-1])
        return whole

    def time_of(self, text: str | float, option: str) -> float:
        """A date, or a duration since the first submit or since the start of the folder's period, if that is later."""
        if str(text).lower() == DUMP:
            return self.dumped
        first, records = float(self.log.submit[0]), self.site.records
        try:
            start = records.files.start(self.log) if records else None
            time = parse_duration(text) + max(first, start or 0)
            meaning = f", which is {self.words(time)}" if self.has_dates and time < MAX_TIME else ""
        except InputError:
            time, meaning = self._time_of_date(str(text), option), ""
        if not first <= time <= self.dumped:
            span = (
                f"{self.words(first)} to {self.words(self.dumped)}"
                if self.has_dates
                else format_duration(self.dumped - first)
            )
            raise InputError(
                f"{option} is {excerpt(text)}{meaning}, but {self.log.name} covers {span}. Give a time in that."
            )
        return time

    def _time_of_date(self, text: str, option: str) -> float:
        try:
            date = datetime.fromisoformat(text)
        except ValueError:
            problem = "give a date such as 2026-03-01T08:00, or a time into the log such as 10d"
            raise InputError(f"{option} is {excerpt(text)}; {problem}.") from None
        if date.tzinfo or not self.has_dates:
            problem = (
                "give the site's local time, without a zone"
                if date.tzinfo
                else "the log has no dates. Give a time such as 10d"
            )
            raise InputError(f"{option} is {excerpt(text)}; {problem}.")
        return (date - _EPOCH).total_seconds() - (self.epoch or 0)

    @property
    def has_dates(self) -> bool:
        return self.epoch is not None

    def iso(self, time: float) -> str:
        """By the site's wall clock. A log without dates is taken to have its time 0 at the start of 1970."""
        seconds = min(math.ceil((self.epoch or 0) + time), 250e9)  # a date has a year of four digits
        return (_EPOCH + timedelta(seconds=seconds)).isoformat()

    def words(self, time: float) -> str:
        if self.has_dates:
            return self.iso(time)[:16].replace("T", " ")
        return f"{format_duration(time - float(self.log.submit[0]))} into the log"

    def placed(self, proposals: Sequence[NewRow] = (), is_for_backtest: bool = False) -> "Situation":
        """A backtest's moments are all earlier ones, so it may use nothing that only the dump shows."""
        site, knows_dump = self.site, self.is_dump and not is_for_backtest
        model, records = site.model, site.records
        if records and not knows_dump and SINFO in records.files.files:
            own, files = (
                replace(folder, files={name: paths for name, paths in folder.files.items() if name != SINFO})
                for folder in (records.own, records.files)
            )
            model = replace(model, records=replace(records, own=own, files=files))
        placed = model.place(with_rows(self.log, proposals))
        log = placed.whole
        if log.machine and records and records.files.file(SSHARE) and not knows_dump:
            accounts = {name: own.model_copy(update={"usage": {}}) for name, own in log.machine.accounts.items()}
            log = replace(log, machine=log.machine.model_copy(update={"accounts": accounts}))
        if not records and log.from_slurm and "depends_on" in log.column_names:
            log = _with_dependencies(log)

        offered = Record.of(placed.offered, self.time, self.is_dump)
        ids = [*offered.requests.ids.take(offered.waiting).to_pylist(), *(row.job_id for row in proposals)]
        record = Record.of(log, self.time, self.is_dump, int(np.count_nonzero(log.submit > self.time)))
        kept = {*record.requests.ids.take(record.waiting).to_pylist(), *record.requests.ids[len(record) :].to_pylist()}
        refused = unforecast.refusals(placed.offered, log, [name for name in ids if name not in kept])
        record, stuck = self._without_stuck(
            record, {name: refused[name] for name in refused.keys() - {row.job_id for row in proposals}}
        )
        return Situation(self, record, stuck, refused, site.doubts(self.log) + ([] if is_for_backtest else self._gaps))

    def _without_stuck(self, record: Record, refused: dict[str, str]) -> tuple[Record, list[Unforecast]]:
        """Take the jobs that cannot be forecast out of the queue."""
        ids = record.requests.ids
        rows = dict(zip(ids.take(record.waiting).to_pylist(), record.waiting.tolist(), strict=True))
        reasons = dict.fromkeys([*self._lost, *ids.take(record.held).to_pylist()], unforecast.HELD)
        reasons |= {name: unforecast.of_refusal(reason) for name, reason in refused.items()}
        listed = {name: job for name, job in self.listing.items() if job.waits}
        known = set(ids.take(record.named(set(listed), np.arange(len(record)))).to_pylist()) if listed else set()
        for name, job in listed.items():
            if name in known and name not in rows:
                continue  # the accounting is the later of the two
            if reason := unforecast.lasting_reason(job.reason, job.fields["partition"]):
                reasons[name] = reason
            elif name in self._lost:
                reasons[name] = unforecast.BEHIND
            elif name not in rows:
                reasons.setdefault(name, unforecast.UNREAD)
            elif (
                job.reason == "BeginTime"
                and record.ready[rows[name]] <= record.submit[rows[name]] < self.time - _REQUEUE
            ):
                reasons[name] = unforecast.BEGIN_TIME
            elif job.reason == "Dependency" and not record.requests.depends[rows[name]] and not job.names_jobs:
                reasons[name] = unforecast.DEPENDENCY
        for name in ids.take(record.behind(set(reasons))).to_pylist():
            reasons.setdefault(name, unforecast.BEHIND)
        record = record.without(np.array([rows[name] for name in reasons if name in rows], np.int64))
        return record, [Unforecast(name, reasons[name]) for name in sorted(reasons, key=_by_number)]


@dataclass(frozen=True)
class Situation:
    """The site on its machine. The jobs that are `stuck` are no part of the record's queue."""

    moment: Moment
    record: Record
    stuck: list[Unforecast]
    refused: dict[str, str]  # by the id of a waiting or proposed job: why the machine has set it aside
    doubts: list[str]


def _read(site: Site) -> Workload:
    """The whole queue, even of a bare dump of sacct. What squeue adds is left for the moment that it belongs to."""
    if site.log == GENERATED and not os.path.exists(site.log):
        log = site.read()
    else:
        log = read_workload(site.log, site.size(), whole_queue=True, **site.reading)
    if not (numbers(log, "recorded_wait") >= 0).any():
        raise InputError(
            f"{log.name} does not record when its jobs started, so nothing says what ran and what waited. "
            "Give a site folder, or a log with waits or start times."
        )
    return log


def _has_only_ended_jobs(site: Site, log: Workload) -> bool:
    """Such a log ends with an empty machine, which its site never had. Slurm's accounting lists unfinished jobs too."""
    return not (site.records or log.from_slurm or log.flags("runtime_guessed").any())


def _unfinished_jobs(log: Workload, ago: float) -> list[str]:
    """A doubt, if the log leaves out its unfinished jobs, and they may have been there so long before its end."""
    running = 0 if log.from_slurm else log.set_aside.get("still_running", 0)
    if not running or ago > (numbers(log, "recorded_wait") + log.runtime).max():
        return []
    return [f"the log lacks the jobs that had not ended when it was written, of which {running:,} had started"]


def _wall_epoch(site: Site, log: Workload) -> float | None:
    """The log's time 0 by the site's wall clock, even if the log has Unix times."""
    if log.local_epoch is None or not site.records:
        return log.local_epoch
    clock = site.records.files.clock(log)
    if clock.log_offset is None or clock.site_offset is None:
        return clock.epoch
    return clock.epoch + clock.site_offset - clock.log_offset


def _with_dependencies(log: Workload) -> Workload:
    return replace(log, machine=(log.machine or Machine()).model_copy(update={"dependencies": True}))


def _waiting_ids(log: Workload) -> list[str]:
    waits = log.flags("runtime_guessed") & (numbers(log, "recorded_wait") < 0) & (numbers(log, "cancelled_after") < 0)
    return log.jobs["job_id"].filter(waits).cast(pa.string()).to_pylist()


def _by_number(name: str) -> list[tuple[int, str]]:
    return [(len(part), part) for part in name.split("_")]
