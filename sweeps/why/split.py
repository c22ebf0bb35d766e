"""A whole replay's waiting by label: for each job, for groups of jobs and over time."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine import Result
from sim_engine.causes.kinds import Cause
from sim_engine.causes.results import Causes
from sim_engine.native import Floats, Ints
from sweeps.questions.breakdown import Grouping, submission_weights
from sweeps.questions.labels import KINDS, Label, site_labels
from sweeps.questions.names import Names


class Split:
    """`labels` come largest first. `job`, `label` and `seconds` have an entry for each job and each of its labels."""

    def __init__(self, result: Result, causes: Causes, names: Names) -> None:
        self.result, self.workload, self.causes = result, result.workload, causes
        self.is_measured = result.jobs["measured"].to_numpy()
        self.waits = result.jobs["wait"].to_numpy()
        self.weights = submission_weights(self.workload) * self.is_measured
        self._of_cause = np.bincount(causes.cause, causes.seconds * self.weights[causes.job], len(causes.causes))
        own, totals = site_labels(causes.causes, names), dict[Label, float]()
        for label, seconds in zip(own, self._of_cause.tolist(), strict=True):
            totals[label] = totals.get(label, 0) + seconds
        self._all_labels = sorted(totals, key=lambda label: -totals[label])  # some have only jobs of the warm-up
        self.labels = [label for label in self._all_labels if totals[label] > 0]
        places = {label: at for at, label in enumerate(self._all_labels)}
        self._place = np.array([places[label] for label in own], np.int64)
        pairs, entry = np.unique(causes.job * len(places) + self._place[causes.cause], return_inverse=True)
        self.job, self.label = np.divmod(pairs, max(len(places), 1))
        self.seconds = np.bincount(entry, causes.seconds, len(pairs)).astype(float)

    def _per_label(self, values: Floats, group: Ints | int = 0, groups: int = 1) -> Floats:
        count = len(self._all_labels)
        sums = np.bincount(group * count + self.label, values, groups * count)
        return sums.reshape(groups, count)[:, : len(self.labels)].astype(float)

    @cached_property
    def means(self) -> Floats:
        """Per label, the seconds of the mean wait per submission."""
        return self._per_label(self.seconds * self.weights[self.job])[0] / self.weights.sum()

    @cached_property
    def shares(self) -> Floats:
        return self.means / self.means.sum() if self.labels else self.means

    @cached_property
    def no_room_shares(self) -> Floats:
        """Per label, the share of its time in which a job at a limit or a throttle had no room either."""
        seconds = self.causes.also_no_room * self.weights[self.causes.job]
        sums = np.bincount(self._place[self.causes.cause], seconds, len(self._all_labels))[: len(self.labels)]
        return np.minimum(sums / self.weights.sum() / self.means, 1)

    def means_by(self, grouping: Grouping) -> Floats:
        """Per group and label, the seconds of the group's mean wait per submission."""
        sums = self._per_label(self.seconds * self.weights[self.job], grouping.codes[self.job], len(grouping.names))
        return sums / np.maximum(grouping.totals(self.weights), 1e-300)[:, None]

    def causes_of(self, place: int) -> list[Cause]:
        """The engine's causes that have the label at this place, largest first."""
        own = np.flatnonzero(self._place == place)
        return [self.causes.causes[at] for at in own[np.argsort(-self._of_cause[own], kind="stable")]]

    def queue(self, weighted: bool = True) -> Floats:
        """Per bin of time and label, the mean number of submissions that wait, or else of jobs."""
        over_time, lengths = self.causes.over_time, np.diff(self.causes.edges)
        sums = np.zeros((len(self._all_labels), len(lengths)))
        np.add.at(sums, self._place, (over_time.weighted if weighted else over_time.seconds).T)
        return (sums[: len(self.labels)] / np.where(lengths > 0, lengths, 1)).T

    def content(self) -> list[dict[str, Any]]:
        is_counted = self.is_measured[self.job]
        seconds, jobs = (self._per_label(own * is_counted)[0] for own in (self.seconds, self.seconds > 0))
        columns = zip(self.labels, self.shares.tolist(), self.means.tolist(), seconds.tolist(), jobs, strict=True)
        return [
            label.content()
            | {"share": share, "mean_wait_per_submission": mean, "seconds": total, "jobs": int(count)}
            | {"also_no_room": no_room}
            for (label, share, mean, total, count), no_room in zip(columns, self.no_room_shares.tolist(), strict=True)
        ]

    def has_kind(self, kind: str) -> Any:
        """Per job, whether it waited for a cause of this kind."""
        return self._of_kind(kind) > 0

    def _of_kind(self, kind: str) -> Floats:
        own = np.array([label.kind == kind for label in self._all_labels], bool)[self.label]
        return np.bincount(self.job[own], self.seconds[own], len(self.waits)).astype(float)

    def job_table(self) -> pa.Table:
        order = np.lexsort((self.seconds, self.job))
        longest = order[np.diff(self.job[order], append=-1) != 0]
        main, seconds = np.full(len(self.waits), len(self._all_labels)), np.zeros(len(self.waits))
        main[self.job[longest]], seconds[self.job[longest]] = self.label[longest], self.seconds[longest]
        names = pa.array([*(label.name for label in self._all_labels), None], pa.string())
        kinds, zeros = {label.kind for label in self._all_labels}, np.zeros(len(self.waits))
        columns = {name: self.result.jobs[name] for name in ("job_id", "submit", "wait", "measured")}
        columns |= {"main_cause": names.take(main), "main_cause_seconds": seconds}
        return pa.table(columns | {kind: self._of_kind(kind) if kind in kinds else zeros for kind in KINDS})
