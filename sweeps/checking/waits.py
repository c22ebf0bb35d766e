"""The recorded waits by which every model of a site is judged. No step of the calibration changes them."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim_engine import Workload
from sim_engine.native import Floats
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.holds import holds_in
from sweeps.checking.match import HELD_OUT, NEGLIGIBLE, WHOLE, Match, Members, Reading

_SPANS = 8  # of the training period; each half has four


class RecordedWaits:
    """Waits count from submission. The periods are those of a study with this share for training.

    `holds` are the parts of the waits that a replay takes as logged, which includes any time before it begins.
    """

    def __init__(self, workload: Workload, measured: Members, train: float) -> None:
        self.workload, self.waits = workload, numbers(workload, "recorded_wait")
        self.submit = np.maximum(workload.submit, workload.resumed_at)
        self.holds = np.maximum(holds_in(workload), self.submit - workload.submit)
        self.judged = measured & (self.waits >= 0)
        self.split, arrival = workload.released.time_at(train), workload.submit + self.holds
        self.is_later = arrival >= self.split
        self.training, self.held_out = self.judged & ~self.is_later, self.judged & self.is_later
        early = arrival[self.training]
        first = early.min(initial=self.split)
        self._span = ((early - first) * _SPANS // max(self.split - first, 1)).astype(np.int64)

    def match(self, replayed: Floats, members: Members) -> Match:
        return Match.of(self.waits[members], replayed[members])

    def readings(self, replays: Sequence[Floats], members: Members) -> Iterator[Reading]:
        """The whole log and the held-out period, and then both without holds, which any replay gets right."""
        has_holds = (self.holds[members] > NEGLIGIBLE).any()
        for less, words in ((0, ""), (1, ", not counting holds"))[: 1 + has_holds]:
            for period, own in ((WHOLE, members & self.judged), (HELD_OUT, members & self.held_out)):
                rows = np.flatnonzero(own)
                recorded, *replayed = (waits[rows] - less * self.holds[rows] for waits in (self.waits, *replays))
                yield Reading.of(period + words, recorded, replayed)

    def training_errors(self, replayed: Floats) -> Floats:
        """Errors in the training period: of its course, of the course of each half, and of its mean.

        The error of a course adds up those of each span's total wait, so that too much in one span does not make up for
        too little in another. Each is a share of the recorded waiting, less the holds.
        """
        own = self.training
        error = np.bincount(self._span, (replayed - self.waits)[own], _SPANS)
        waiting = np.bincount(self._span, (self.waits - self.holds)[own] + NEGLIGIBLE, _SPANS)
        parts = slice(None), slice(_SPANS // 2), slice(_SPANS // 2, None)
        courses = [np.abs(error[part]).sum() / max(waiting[part].sum(), 1) for part in parts]
        return np.array([*courses, abs(error.sum()) / max(waiting.sum(), 1)])
