"""The answer for a whole site."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sim_engine.causes.kinds import Kind, Use
from sim_engine.causes.observer import Observer
from sweeps.questions.breakdown import breakdown, submission_weights, weighted_quantile
from sweeps.questions.labels import KINDS
from sweeps.questions.names import Names, counted
from sweeps.questions.trust import TOLERANCE, Trust
from sweeps.questions.words import comparable_words, duration_words, listed, moment, share_words
from sweeps.report.table import Cell, Table, count_cell
from sweeps.sites.records import SLURM
from sweeps.sites.replay import SingleReplay
from sweeps.why.answer import Answer, Part, draw, due_to, duration_cell, share_cell
from sweeps.why.following import simulation_of
from sweeps.why.groups import Groups
from sweeps.why.idle import USES, idle_sentences, stocks_of
from sweeps.why.period import Period
from sweeps.why.reasons import recorded_reasons
from sweeps.why.remedies import Remedies
from sweeps.why.set_aside import REFUSALS
from sweeps.why.snapshot import Queue
from sweeps.why.split import Split
from sweeps.why.timeline import iso_date
from sweeps.why.waits import has_waits

_CAUSES_PRINTED, _STOCKS_PRINTED = 12, 10
_NOTABLE = 0.1
_CHOICES = {Kind.HELD: "holds", Kind.DEPENDENCY: "dependencies", Kind.THROTTLE: "array throttles"}
_COLUMNS = "The column 'wait' is each cause's part of the mean wait, and 'jobs' counts those that met it at some time."
_SET_ASIDE = {  # each can follow a number of jobs
    "started_before": "that started before the period",
    "cancelled_before": "cancelled before the period",
    "never_started": "that never started",
    "still_running": "still running at the end of the log",
    "no_runtime": "without a run time",
    "no_size": "without a size",
    "no_submit": "without a submit time",
}


class SiteAnswer:
    def __init__(self, replay: SingleReplay, names: Names) -> None:
        self.replay, self.names, self.log = replay, names, replay.placed.whole
        simulation = simulation_of(replay, replay.workload)
        period = Period.of(simulation.workload)
        self.causes = Observer(simulation, weights=submission_weights, edges=period.edges).run().causes()
        self.split = split = Split(simulation.result(), self.causes, names)
        self.bins = bins = period.shown_bins(self.causes)
        self.edges = self.causes.edges[bins.start : bins.stop + 1]
        groupings, waits = breakdown(split.workload, names.shown), np.where(split.is_measured, split.waits, np.nan)
        self.trust = Trust.of(split.workload, waits, groupings, replay.site.doubts(replay.placed.offered))
        self.groups, self.stocks = Groups(split, groupings, self.trust), stocks_of(self.causes.idle, bins, names)
        self.queue, self.reasons = Queue(replay, names), recorded_reasons(split)
        self.remedies, self.account = Remedies(replay, split, names), replay.account(split.result)
        self.mean, self.mean_per_job = float(split.means.sum()), float(split.waits[split.is_measured].mean())
        self.median, self.p90 = (weighted_quantile(split.waits, split.weights, share) for share in (0.5, 0.9))

    def answer(self) -> Answer:
        title = f"Why jobs wait on {self.log.name}{' (synthetic)' if self.log.synthetic else ''}"
        return Answer(title, self._content(), list(self._parts()), self.split.job_table, self.remedies.text)

    def _content(self) -> dict[str, Any]:
        split, causes, edges = self.split, self.split.content(), self.edges.tolist()
        figures = "share", "mean_wait_per_submission", "seconds"
        kinds = {
            kind: {key: sum(own[key] for own in causes if own["kind"] == kind) for key in figures}
            for kind in KINDS
            if any(own["kind"] == kind for own in causes)
        }
        queues = {
            key: {
                label.name: own
                for label, own in zip(split.labels, split.queue(weighted)[self.bins].T.tolist(), strict=True)
            }
            for key, weighted in (("submissions", True), ("jobs", False))
        }
        return {
            "summary": [text for text in self._summary() if text],
            **self.account,
            "jobs": int(split.is_measured.sum()),
            "submissions": float(split.weights.sum()),
            "mean_wait": self.mean_per_job,
            "mean_wait_per_submission": self.mean,
            "median_wait_per_submission": self.median,
            "p90_wait_per_submission": self.p90,
            "causes": causes,
            "kinds": kinds,
            "groups": self.groups.content(),
            "over_time": {"edges": edges, "dates": [iso_date(self.log, edge) for edge in edges], **queues},
            "idle": [own.content() for own in self.stocks],
            "trust": self.trust.content(),
            "recorded_reasons": self.reasons,
            "queue": self.queue.content(),
            "scenarios": self.remedies.scenarios,
        }

    def _summary(self) -> Iterator[str]:
        """A replay that may not show the site says so before it gives advice."""
        split, trust = self.split, " ".join(self._trust())
        if not split.labels:
            yield from (f"In a replay of {self.log.name}, no job waits.", trust, self.queue.sentence())
            return
        shares = dict(zip(split.labels, split.shares.tolist(), strict=True))
        yield " ".join([self._how_long(), due_to(shares, "the waiting"), *self._full_as_well(), *self._choices()])
        details = [*self.groups.sentences(), *idle_sentences(self.stocks), self.remedies.sentence()]
        yield from [*details, trust] if self.trust.is_reliable else [trust, *details]
        yield self.queue.sentence()

    def _trust(self) -> Iterator[str]:
        policy = self.replay.policy.title
        if not self.trust.overall and has_waits(self.log) and not self.trust.doubts:
            yield "The replay could not be checked, since the log shows no wait for any of these jobs."
        else:
            yield from self.trust.sentences()
        if not self.replay.site.slurm:
            yield f"The replay uses the policy {policy}, and lacks any limits or downtime that it was not given."
        elif policy.lower() != SLURM:
            yield f"The replay uses the policy {policy}, and not the site's own."
        if refused := sum(count for reason, count in self.account["set_aside"].items() if reason in REFUSALS):
            yield f"It leaves out {counted(refused, 'jobs')} that the machine or its limits would never let start."

    def _how_long(self) -> str:
        mean, per_job = comparable_words(self.mean, self.mean_per_job)
        has_arrays = (self.split.weights[self.split.is_measured] < 1).any()
        arrays = f", counting an array as one job ({per_job} if each of its tasks counts)" if has_arrays else ""
        half = f"Half start within {duration_words(self.median)}" if self.median else "Most start at once"
        tenth = f", and one in ten waits {duration_words(self.p90)} or more" if self.p90 > self.median else ""
        jobs = f"Jobs on {self.log.name}" if self.trust.is_reliable else f"In a replay of {self.log.name}, jobs"
        return f"{jobs} wait {mean} on average{arrays}. {half}{tenth}."

    def _full_as_well(self) -> list[str]:
        """Of the largest limit among the leading causes. Its share alone would promise too much."""
        leading = zip(self.split.labels[:3], self.split.shares, self.split.no_room_shares, strict=False)
        return [
            f"For {share_words(no_room)} of the waiting at {label.phrase}, the nodes were full as well, so a higher "
            "limit alone would not have helped."
            for label, share, no_room in leading
            if label.kind == Kind.LIMIT and min(share, no_room) >= _NOTABLE
        ][:1]

    def _choices(self) -> list[str]:
        pairs = [
            (own, share) for own, share in zip(self.split.labels, self.split.shares, strict=True) if own.is_users_choice
        ]
        if not pairs:
            return []
        share, kinds = sum(share for _, share in pairs), listed([_CHOICES[Kind(own.kind)] for own, _ in pairs])
        rest = duration_words(max(self.mean * (1 - share), 0))
        others = f" The other causes add up to {rest}." if _NOTABLE <= share < 1 - 1e-9 else ""
        return [f"Users choose {share_words(share)} of the waiting themselves, through {kinds}.{others}"]

    def _parts(self) -> Iterator[Part]:
        split, edges = self.split, self.edges
        if split.labels:
            yield self._causes_part()
            text = ["The mean number of submissions that wait, by cause. Jobs that never started are not counted."]
            yield Part(
                "over-time",
                "Over time",
                text,
                draw=draw("over_time_figure", self.log, edges, split.labels, split.queue()[self.bins]),
            )
            yield from self.groups.parts()
            yield self._idle_part()
        yield from self._record_parts()
        yield from self.queue.parts()
        yield from self.remedies.parts()

    def _causes_part(self) -> Part:
        rows: list[list[str | Cell]] = [
            [
                own["name"] + (" (users' choice)" if own["chosen_by_users"] else ""),
                share_cell(own["share"]),
                duration_cell(own["mean_wait_per_submission"]),
                count_cell(own["jobs"]),
                own["slurm_limit"] or "",
            ]
            for own in self.split.content()
        ]
        header = ["cause", "share", "wait", "jobs", "Slurm's name"]
        width = len(header) - (not (self.replay.site.slurm and any(row[-1] for row in rows)))
        table = Table(header[:width], [row[:width] for row in rows])
        brief = [row[:4] for row in rows[:_CAUSES_PRINTED]]
        if rest := len(rows) - len(brief):
            share = float(self.split.shares[-rest:].sum())
            brief.append([f"{counted(rest, 'other causes')}", share_cell(share), duration_cell(share * self.mean), ""])
        text, aside = [_COLUMNS], self.account["set_aside"]
        if aside:
            counts = [f"{count:,} {_SET_ASIDE.get(reason, f'as {reason}')}" for reason, count in aside.items()]
            text.append(f"These of the log's jobs are left out: {listed(counts)}.")
        if self.trust.off:
            text.append(f"Below, a ! marks a recorded wait that the replay misses by over {TOLERANCE:.0%}.")
        return Part("causes", "The waiting by cause", text, table, None, Table(header[:4], brief), text)

    def _idle_part(self) -> Part:
        def table(stocks: list[Any], most: int) -> Table:
            rows: list[list[str | Cell]] = [
                [
                    own.name,
                    *map(share_cell, (own.shares[Use.USED], own.shares[Use.NO_JOBS], own.idle_share)),
                    "; ".join(
                        f"{USES[use][0]} ({share_cell(share / own.idle_share).text})"
                        for use, share in own.reasons[:most]
                        if share > 0.005 * own.idle_share
                    ),
                ]
                for own in stocks
            ]
            return Table(["resource", "in use", "no queue", "idle", "why idle" if most > 1 else "main reason"], rows)

        text = [
            f"The three columns of shares add up to all that the machine had from {moment(self.log, self.edges[0])} to "
            f"{moment(self.log, self.edges[-1])}. What stood unused is under 'no queue' if no job was waiting, and "
            "otherwise under 'idle'. A reason's share is of what stood idle."
        ]
        figure = draw("idle_figure", self.log, self.edges, self.stocks[: 3 * _STOCKS_PRINTED])
        brief = table(self.stocks[:_STOCKS_PRINTED], 1)
        return Part(
            "idle", "What stood idle while jobs waited", text, table(self.stocks, len(Use)), figure, brief, text
        )

    def _record_parts(self) -> Iterator[Part]:
        if (overall := self.trust.overall) and (off := [overall] * overall.is_off + self.trust.off):
            rows: list[list[str | Cell]] = [
                [
                    own.phrase if own is not overall else "all jobs",
                    duration_cell(own.replayed),
                    duration_cell(own.recorded),
                ]
                for own in off
            ]
            header, text = ["group", "replayed", "recorded"], ["The command schedlab site check looks for the reason."]
            title = "Where the replay and the record differ"
            yield Part("record", title, text, Table(header, rows), None, Table(header, rows[:_CAUSES_PRINTED]), text)
        if self.reasons:
            rows = [
                [own["reason"], count_cell(own["jobs"]), share_cell(own["jobs_with_such_a_cause"] / own["jobs"], "0%")]
                for own in self.reasons
            ]
            table = Table(["recorded reason", "jobs", "such a cause in the replay"], rows)
            text = ["Slurm's accounting keeps one reason for each job. These are the ones that name a rule."]
            yield Part("reasons", "The reasons that Slurm recorded", text, table, None, table, text)
