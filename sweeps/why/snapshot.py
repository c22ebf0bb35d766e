"""The jobs that waited when a site was dumped, each with the model's cause beside the reason that `squeue` gave."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from policies.slurm.folder import SQUEUE
from policies.slurm.live_queue import with_live_facts
from sim_engine import Machine, Workload
from sim_engine.causes.kinds import Kind
from sim_engine.causes.observer import Observer
from sweeps.questions.labels import Label, site_labels
from sweeps.questions.names import Names, counted
from sweeps.questions.words import duration_words, moment, share_words
from sweeps.report.table import Row, Table, count_cell, printable
from sweeps.sites.replay import SingleReplay
from sweeps.sites.site import Site
from sweeps.when.live_queue import read_listing, with_listing
from sweeps.why.answer import Answer, Part, duration_cell
from sweeps.why.excerpt import excerpt, recorded_schedule
from sweeps.why.following import simulation_of
from sweeps.why.reasons import agrees, reason_of
from sweeps.why.set_aside import held_ids, live_reasons
from sweeps.why.timeline import iso_date

_STARTS = Label(Kind.SCHEDULER.value, "none: the model starts it", "")
_LEFT_OUT = Label("set_aside", "none: it is not in the replay", "")
_ROWS_PRINTED, _JOBS_ON_PAGE = 10, 200
_LEGEND = "Slurm says Resources of a partition's first job and Priority of the others, so both fit any lack of room."


def _with_squeue(log: Workload, site: Site, time: float) -> Workload:
    """Add the jobs that only squeue shows. sacct leaves out those that have never been eligible, unless it is asked."""
    if not (site.records and (path := site.records.files.file(SQUEUE)) and log.local_epoch is not None):
        return log
    listing = read_listing(path, site.records.files.clock(log))
    whole = with_live_facts(with_listing(log, listing, log.machine, time), path)
    machine = (log.machine or Machine()).model_copy(update={"dependencies": "depends_on" in whole.column_names})
    return whole.on(machine)


class Queue:
    """`jobs` is empty unless the log shows jobs that still wait."""

    def __init__(self, replay: SingleReplay, names: Names) -> None:
        self.log = log = replay.placed.whole.under(replay.workload.overruns, replay.options.unknown_limit)
        self.jobs: list[dict[str, Any]] = []
        if not replay.site.records:
            return
        self.time, reasons = replay.site.dump_time(log), live_reasons(replay.site)
        ours = self._causes(replay, names) if reasons or (recorded_schedule(log).end == math.inf).any() else []
        known = {name for job, *_ in ours for name in (job, job.partition("_")[0])}
        for job, waited, label in [*ours, *((job, math.nan, _LEFT_OUT) for job in reasons if job not in known)]:
            reason = reason_of(job, reasons)
            is_same = None if label == _LEFT_OUT else agrees(reason, label.kind)
            is_same = False if label == _STARTS and is_same else is_same
            row = {"job_id": job, "waited": waited, "cause": label.name, "kind": label.kind}
            self.jobs.append(row | {"squeue_reason": reason or None, "agrees": is_same})

    def _causes(self, replay: SingleReplay, names: Names) -> list[tuple[str, float, Label]]:
        log = _with_squeue(excerpt(self.log, replay.policy, self.time, self.time), replay.site, self.time)
        if not (recorded_schedule(log).end == math.inf).any():
            return []
        simulation = simulation_of(replay, log.from_recorded_state(self.time))
        waiting, jobs = Observer(simulation, edges=()).run(self.time).waiting(), simulation.workload
        distinct = list(dict.fromkeys(waiting.causes))
        labels = dict(zip(distinct, site_labels(distinct, names), strict=True))
        started = waiting.started if jobs.background is None else waiting.started[~jobs.background[waiting.started]]
        rows = np.concatenate([waiting.job, started])
        own = [*(labels[cause] for cause in waiting.causes), *[_STARTS] * len(started)]
        ids, waited = jobs.jobs["job_id"].take(rows).cast(pa.string()).to_pylist(), self.time - jobs.logged_submit[rows]
        return sorted(zip(ids, waited.tolist(), own, strict=True), key=lambda job: -job[1])

    def answer_for(self, typed: str, replay: SingleReplay) -> Answer | None:
        """For a job or an array that no replay has, the cause at the dump is all that can be known."""
        name = typed.strip().partition("_[")[0]
        if job := next((own for own in self.jobs if name in (own["job_id"], own["job_id"].partition("_")[0])), None):
            summary = self._of_listed(job)
        elif name in held_ids(replay):
            job = {"job_id": name, "waited": math.nan, "squeue_reason": None}
            summary = [
                f"Job {printable(name)} still waited when the log was written, and had never been eligible to start.",
                "It is held, or it has a begin time or a dependency that is not met, so it does not wait for room.",
            ]
        else:
            return None
        name, reason, log = printable(job["job_id"]), job["squeue_reason"], self.log
        content = {"summary": summary, "workload": log.name, "synthetic": log.synthetic, "policy": replay.policy.name}
        content |= {"job_id": job["job_id"], "outcome": "waiting", "basis": "none", "set_aside": "never_started"}
        content |= {"wait": None, "causes": [], "timeline": [], "recorded_wait": job["waited"], "squeue_reason": reason}
        title = f"Why job {name} waited on {log.name}"
        return Answer(title, content | {"warnings": replay.warnings}, [], lambda: pa.table({"job_id": [job["job_id"]]}))

    def _of_listed(self, job: dict[str, Any]) -> list[str]:
        waited = "" if math.isnan(job["waited"]) else f" after {duration_words(job['waited'])}"
        cause = "" if job["kind"] == _LEFT_OUT.kind else f" The model's cause was: {job['cause']}."
        return [
            f"Job {printable(job['job_id'])} still waited{waited} when the site was dumped, at "
            f"{moment(self.log, self.time)}. Slurm gave the reason {printable(job['squeue_reason'] or 'None')}.{cause}",
            "Only squeue shows this job, so it has no timeline. The accounting lists a job once it is eligible.",
        ]

    def _agreement(self) -> tuple[int, int]:
        verdicts = [job["agrees"] for job in self.jobs if job["agrees"] is not None]
        return sum(verdicts), len(verdicts)

    def content(self) -> dict[str, Any] | None:
        if not self.jobs:
            return None
        agreeing, compared = self._agreement()
        times = {"time": self.time, "date": iso_date(self.log, self.time)}
        return times | {"compared": compared, "agreeing": agreeing, "jobs": self.jobs}

    def sentence(self) -> str:
        if not self.jobs:
            return ""
        agreeing, compared = self._agreement()
        count = f"{counted(len(self.jobs), 'jobs')} {'was' if len(self.jobs) == 1 else 'were'}"
        text = f"When the site was dumped, at {moment(self.log, self.time)}, {count} still waiting."
        if not compared:
            return text
        among = "them" if compared == len(self.jobs) else f"the {compared:,} that can be compared"
        share = share_words(agreeing / compared)
        return f"{text} The model's cause fits the reason that Slurm gave for {share} of {among}."

    def parts(self) -> list[Part]:
        """Without the output of squeue, the tables lack its columns."""
        if not self.jobs:
            return []
        has_reasons, verdicts = any(job["squeue_reason"] for job in self.jobs), {True: "yes", False: "NO", None: ""}

        def table(header: list[str], rows: list[Row], of_squeue: int) -> Table:
            width = len(header) - (0 if has_reasons else of_squeue)
            return Table(header[:width], [row[:width] for row in rows])

        pairs = Counter((job["cause"], job["squeue_reason"] or "", job["agrees"]) for job in self.jobs).most_common()
        rows: list[Row] = [
            [cause, count_cell(count), printable(reason), verdicts[fits]] for (cause, reason, fits), count in pairs
        ]
        whole, brief = (
            table(["the model's cause", "jobs", "squeue's reason", "fits"], own, 2)
            for own in (rows, rows[:_ROWS_PRINTED])
        )
        legend = [_LEGEND] if has_reasons else []
        more = [f"Use --json to see all {len(self.jobs):,} jobs."] if len(rows) > _ROWS_PRINTED else []
        rows = [
            [
                printable(job["job_id"]),
                duration_cell(job["waited"]),
                job["cause"],
                printable(job["squeue_reason"] or ""),
            ]
            for job in self.jobs[:_JOBS_ON_PAGE]
        ]
        title = "Each waiting job" if len(rows) == len(self.jobs) else f"The {len(rows)} jobs that had waited longest"
        each = table(["job", "waited", "the model's cause", "squeue's reason"], rows, 1)
        return [
            Part(
                "queue",
                "The queue at the time of the dump",
                [self.sentence(), *legend],
                whole,
                None,
                brief,
                legend + more,
            ),
            Part("waiting-jobs", title, table=each),
        ]
