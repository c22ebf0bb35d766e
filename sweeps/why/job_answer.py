"""The answer for one job."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sweeps.questions.labels import KINDS, UNEXPLAINED, label_of
from sweeps.questions.lookup import TASKS
from sweeps.questions.names import Names, counted
from sweeps.questions.trust import NEGLIGIBLE, TOLERANCE
from sweeps.questions.words import duration_words, moment
from sweeps.report.table import Cell, Table, printable
from sweeps.sites.records import SLURM
from sweeps.sites.replay import SingleReplay
from sweeps.why.answer import Answer, Part, draw, due_to, duration_cell, share_cell
from sweeps.why.job_case import NOTHING, RECORD, REPLAY, JobCase
from sweeps.why.request import request_of, request_words
from sweeps.why.set_aside import REFUSALS
from sweeps.why.timeline import Timeline, iso_date
from sweeps.why.waits import CANCELLED, STARTED, UNKNOWN, WAITING

_PHASES_PRINTED, _PHASES_ON_PAGE = 12, 200
_MEMBERS_PRINTED, _MEMBERS_ON_PAGE = 6, 1000
_NOTABLE = 0.05  # of the wait


class JobAnswer:
    def __init__(self, replay: SingleReplay, case: JobCase, names: Names) -> None:
        self.replay, self.case, self.names, self.job = replay, case, names, case.job
        self.log, self.row = case.log, int(case.found.rows[case.place])
        self.submit, self.id = float(self.log.logged_submit[self.row]), printable(str(self.job["job_id"]))
        self.timeline, self.replayed = (
            Timeline(stretches, self.job, self.log, names) for stretches in (case.wait.stretches, case.wait.replayed)
        )
        self.recorded = float(case.recorded.waits[case.place])

    def answer(self) -> Answer:
        title = f"Why job {printable(self.case.found.name)} waited on {self.log.name}"
        return Answer(title, self._content(), list(self._parts()), self._job_table)

    def _content(self) -> dict[str, Any]:
        case, wait = self.case, self.case.wait
        start = wait.replayed_start if case.basis == REPLAY else float(case.recorded.left[case.place])
        start = start if case.basis == REPLAY or case.outcome == STARTED else None
        return {
            "summary": [sentence for sentence in self._summary() if sentence],
            "workload": self.log.name,
            "synthetic": self.log.synthetic,
            "policy": self.replay.policy.name,
            "job_id": str(self.job["job_id"]),
            "request": request_of(self.log, self.row, self.names),
            "outcome": case.outcome,
            "basis": case.basis,
            "set_aside": (case.refusal.reason if case.refusal else "never_started") if case.basis == NOTHING else None,
            "submit": self.submit,
            "submit_date": iso_date(self.log, self.submit),
            "start": start,
            "start_date": iso_date(self.log, start),
            "wait": None if case.basis == NOTHING else float(self.timeline.wait),
            "causes": self.timeline.causes(),
            "timeline": self.timeline.content(),
            "recorded_wait": self.recorded,
            "recorded_reason": self.job.get("recorded_reason") or None,
            "squeue_reason": case.live_reason or None,
            "recorded_states": wait.states,
            "replayed_wait": None if case.basis == NOTHING else float(self.replayed.wait),
            "replayed_started": wait.replayed_start is not None,
            "replayed_causes": self.replayed.causes(),
            "members": self._members(),
            "warnings": self.replay.warnings,
        }

    def _summary(self) -> Iterator[str]:
        case = self.case
        yield " ".join(
            filter(
                None,
                [
                    self._members_words(),
                    self._opening(),
                    request_words(request_of(self.log, self.row, self.names), self.names),
                ],
            )
        )
        if case.basis == NOTHING:
            yield self._why_left_out()
        elif self.timeline.wait:
            main = next(iter(self.timeline.totals))
            shares = {label: seconds / self.timeline.wait for label, seconds in self.timeline.totals.items()}
            longest = self.timeline.longest_of(main)
            obstacle = self.timeline.in_the_way(longest)
            time = f"At {moment(self.log, longest.start)}" if self.log.local_epoch is not None else "At one point"
            example = f" {time}, {obstacle[0].lower()}{obstacle[1:]}" if obstacle else ""
            yield due_to(shares, "that wait") + example
        if case.live_reason:
            yield f"At the time of the dump, Slurm gave the reason {printable(case.live_reason)}."
        if case.basis != NOTHING:
            yield " ".join(self._trust())
        if case.basis == RECORD and case.outcome == WAITING:
            yield "The command schedlab when forecasts its start."
        if case.found.uses > (len(case.found.rows) if case.found.members != TASKS else 1):
            name = printable(case.found.name)
            yield f"The log has the id {name} {case.found.uses:,} times. Ask for {name}@1 to see the first, and so on."

    def _members_words(self) -> str:
        found, waits = self.case.found, self.case.waits
        if not found.members:
            return ""
        name, known = printable(found.name), waits[~np.isnan(waits)]
        if found.members != TASKS:
            total = duration_words(known.sum())
            return f"Job {name} was queued {len(waits):,} times, and waited {total} in all. This is its longest wait."
        spread = f"from {duration_words(known.min())} to {duration_words(known.max())}" if np.ptp(known) else ""
        mean = duration_words(known.mean())
        waited = f"{spread}, and {mean} on average" if spread else f"{mean} each"
        which = "This is the one that waited longest." if spread else "This is the last."
        return f"Job {name} has {counted(len(waits), 'tasks')}, which waited {waited}. {which}"

    def _opening(self) -> str:
        case, submitted = self.case, moment(self.log, self.submit)
        if case.basis == REPLAY:
            end = "" if case.wait.replayed_start is not None else ", until it is cancelled"
            waits = f"waits {duration_words(self.timeline.wait)}{end}" if self.timeline.wait else "starts at once"
            return f"In the replay, job {self.id} {waits}. It was submitted at {submitted}."
        if case.outcome == UNKNOWN:
            return f"Job {self.id} was submitted at {submitted}."
        wait, left = duration_words(self.recorded), moment(self.log, float(case.recorded.left[case.place]))
        if case.outcome == STARTED and not self.recorded:
            return f"Job {self.id} did not wait: it started when it was submitted, at {submitted}."
        if case.outcome == WAITING:
            return f"Job {self.id} was submitted at {submitted}, and still waited at the dump, {wait} later."
        span = f", from {submitted} to {left}" if self.log.local_epoch is not None else f", from {submitted}"
        if case.outcome == CANCELLED:
            return f"Job {self.id} waited {wait}{span}, and was then cancelled without having started."
        lost = self.job.get("recorded_lost")
        return f"Job {self.id} waited {wait}{span}." + (
            f" In between, it ran for {duration_words(lost)} and was preempted." if lost else ""
        )

    def _why_left_out(self) -> str:
        if not (refusal := self.case.refusal):
            return "It is held, or waits for a job that is held, so the scheduler does not consider it."
        words = REFUSALS[refusal.reason]
        words = f"it asks for more than {label_of(refusal.limit, self.names).phrase}" if refusal.limit else words
        if self.case.outcome in (STARTED, UNKNOWN):
            return (
                f"Its wait cannot be explained, since the model would never start it: {words}. "
                "The settings may have changed since it ran."
            )
        return f"It could never have started, because {words}."

    def _trust(self) -> Iterator[str]:
        case, wait, policy = self.case, self.case.wait, self.replay.policy.title
        if case.basis == REPLAY:
            if math.isnan(self.recorded):
                yield "The log does not show how long it really waited, so this could not be checked."
            else:
                yield f"It really waited {duration_words(self.recorded)}. A replay often moves a single job a long way."
        elif self.timeline.wait:
            unexplained = self.timeline.totals.get(UNEXPLAINED, 0)
            if unexplained > _NOTABLE * self.timeline.wait:
                yield (
                    f"For {duration_words(unexplained)} the model would have started the job, but the real scheduler "
                    "did not. The site may have had a limit, a hold or downtime that the model lacks, or have ranked "
                    "the jobs differently."
                )
            else:
                yield "These causes come from the jobs that were really running and waiting then."
            if case.outcome == STARTED and not wait.agrees_on_start:
                yield "In the end, it started sooner than the model would have let it."
        if case.basis == RECORD and (self.timeline.wait or self.replayed.wait):
            yield self._replayed_words()
        if not self.replay.site.slurm and (self.timeline.wait or self.replayed.wait):
            yield f"The log does not say how its site schedules, so the model is the policy {policy}."
        elif self.replay.site.slurm and policy.lower() != SLURM:
            yield f"The model is the policy {policy}, and not the site's own."

    def _replayed_words(self) -> str:
        opening, wait = "Left to itself from the job's submission on, the model", self.replayed.wait
        if self.case.wait.replayed_start is None:
            either = "" if self.case.outcome == STARTED else " either"
            return f"{opening} has not started it after {duration_words(wait)}{either}."
        starts = f"starts it after {duration_words(wait)}" if wait else "starts it at once"
        is_near = (
            abs(wait - self.recorded) <= max(TOLERANCE * self.recorded, NEGLIGIBLE) and self.case.outcome == STARTED
        )
        return f"{opening} {starts}{', which is close to the record' if is_near else ''}."

    def _members(self) -> list[dict[str, Any]]:
        case = self.case
        ids = self.log.jobs["job_id"].take(case.found.rows).cast(pa.string()).to_pylist()
        columns = ids, self.log.logged_submit[case.found.rows].tolist(), case.recorded.outcomes, case.waits.tolist()
        return [
            dict(zip(("job_id", "submit", "outcome", "wait"), own, strict=True)) for own in zip(*columns, strict=True)
        ]

    def _members_table(self, most: int) -> Table:
        members = self._members()
        places = np.unique([*np.linspace(0, len(members) - 1, min(most, len(members))).round(), self.case.place])
        rows: list[list[str | Cell]] = [
            [printable(own["job_id"]), moment(self.log, own["submit"]), duration_cell(own["wait"]), own["outcome"]]
            for own in (members[int(at)] for at in places)
        ]
        return Table(["job", "submitted", "wait", "outcome"], rows)

    def _parts(self) -> Iterator[Part]:
        case, timeline = self.case, self.timeline
        if timeline.wait:
            lanes = (
                {"recorded": timeline, "replayed": self.replayed} if case.basis == RECORD else {"replayed": timeline}
            )
            labels = dict.fromkeys(label for own in lanes.values() for label in own.totals)
            rows: list[list[str | Cell]] = [
                [
                    label.name,
                    share_cell(timeline.totals.get(label, 0) / timeline.wait),
                    *(duration_cell(own.totals.get(label, 0)) for own in lanes.values()),
                ]
                for label in labels
            ]
            table = Table(["cause", "share", *lanes], rows)
            legend = [_TWO_COLUMNS] if case.basis == RECORD else []
            yield Part("causes", "The wait by cause", legend, table, draw("timeline_figure", lanes), table, legend)
            text = ["Each row describes the moment at which the longest stretch of its cause began."]
            tables = timeline.table(_PHASES_ON_PAGE), timeline.table(_PHASES_PRINTED)
            yield Part("timeline", "Timeline", text, tables[0], brief=tables[1])
        if case.found.members:
            count, noun = len(case.found.rows), case.found.members
            page, brief = map(self._members_table, (_MEMBERS_ON_PAGE, _MEMBERS_PRINTED))
            legend = [f"Use --json to see all {count:,} {noun}."] if len(brief.rows) < count else []
            yield Part(noun, f"Its {noun}", legend if len(page.rows) < count else [], page, None, brief, legend)

    def _job_table(self) -> pa.Table:
        timeline = self.timeline
        main = next(iter(timeline.totals.items()), (None, 0.0))
        row = {"job_id": self.job["job_id"], "submit": self.submit, "wait": float(timeline.wait), "measured": True}
        row |= {"main_cause": main[0] and main[0].name, "main_cause_seconds": main[1]} | dict.fromkeys(KINDS, 0.0)
        for label, seconds in timeline.totals.items():
            row[label.kind] += seconds
        return pa.Table.from_pylist([row]).slice(0, int(self.case.basis != NOTHING))


_TWO_COLUMNS = (
    "The recorded wait is split by following what really happened. The replayed one is that of the model, left to "
    "itself from the job's submission on."
)
