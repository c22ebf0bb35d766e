"""Racing: a trial runs more and more of the search's replicas, and stops at a rung where it is clearly poor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from sim_engine.base.documents import Number, Section, Whole
from sim_engine.native import Floats

MIN_HISTORY = 20  # the trials that must be known before any is stopped
HISTORY = 200  # the latest trials that a decision looks at
FINISHERS = 30  # the latest finished trials, which show how a score moves between a rung and the end
FEWEST_RIVALS = 5
SURE = 0.9  # the share of a trial's possible ends that must agree
G = 1


class Pruning(Section):
    replicas: Whole = Field(default=2, ge=1)
    """How many search replicas a trial runs before it may first be stopped. The number doubles from rung to rung."""
    windows: Whole = Field(default=1, ge=1)
    """In a search without replicas, how many of each workload's first segments it runs before it may be stopped."""
    share: Number = Field(default=0.25, gt=0, le=1)
    """A trial is stopped if this share of the earlier trials at a rung beat it there in every objective."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {} if value is True else value

    def rungs(self, replicas: int) -> tuple[int, ...]:
        """The numbers of replicas after which a trial may be stopped. Without replicas, the one rung counts windows.

        Args:
            replicas: The search's replicas, or 0 if it scores on the real history.

        Example:
            >>> Pruning().rungs(16), Pruning(replicas=3).rungs(10), Pruning().rungs(0)
            ((2, 4, 8), (3, 6), (1,))
        """
        counts = (self.replicas << rung for rung in range(replicas.bit_length()))
        return tuple(count for count in counts if count < replicas) if replicas else (self.windows,)


class Standing(NamedTuple):
    """A trial's scores on the replicas up to a rung, or on all."""

    values: Any  # the objectives, each to be minimised
    violations: Any  # per bound, the share by which it is broken; zero or less where it holds


class _Runner(NamedTuple):
    rows: list[Floats]  # the values and then the violations, at each rung that it reached
    final: Floats | None
    counts: bool  # whether it may be a reason to stop another


class Race:
    """Decides from the first `known` trials only, so that no answer depends on timing."""

    def __init__(self, pruning: Pruning) -> None:
        self._share = pruning.share
        self._runners: list[_Runner | None] = []

    @property
    def known(self) -> int:
        return len(self._runners)

    def is_open(self, known: int) -> bool:
        """Whether a trial that was asked when so many were known can be stopped at all."""
        return known >= MIN_HISTORY

    def stops(self, standings: Sequence[Standing], known: int) -> bool:
        """Whether a trial stops at the last of the rungs for which it has `standings`."""
        rung, row, count = len(standings) - 1, _row(standings[-1]), len(standings[-1].values)
        rivals = self._at(rung, known)
        if not self.is_open(known) or len(rivals) < FEWEST_RIVALS:
            return False
        theirs = np.array([rival.rows[rung][:count] for rival in rivals])
        beaten_by = (theirs <= row[:count]).all(axis=1) & (theirs < row[:count]).any(axis=1)
        ends = _ends(row, rung, rivals, count)
        is_infeasible = (ends[:, count:] > 0).any(axis=1)
        if len(ends) >= FEWEST_RIVALS and is_infeasible.mean() >= SURE:
            beaten_by[:] = True
        if (beaten_by & [rival.counts for rival in rivals]).mean() < self._share:
            return False
        if rung < G:
            return True
        finals = [rival.final[:count] for rival in rivals if rival.counts and rival.final is not None]
        is_behind = (np.reshape(finals, (1, -1, count)) <= ends[:, None, :count]).all(axis=2).any(axis=1)
        return len(ends) >= FEWEST_RIVALS and bool((is_infeasible | is_behind).mean() >= SURE)

    def remember(self, standings: Sequence[Standing], final: Standing | None) -> Standing | None:
        """Add the next trial, and return its final standing. For one that was stopped, that is an estimate."""
        if not standings:
            self._runners.append(None)
            return final
        rows, count = [*map(_row, standings)], len(standings[0].values)
        end = None if final is None else _row(final)
        if final is None and len(ends := _ends(rows[-1], len(rows) - 1, self._at(len(rows) - 1, self.known), count)):
            middle = np.median(ends, axis=0)
            final = Standing(middle[:count].tolist(), middle[count:].tolist()) if np.isfinite(middle).all() else None
        self._runners.append(_Runner(rows, end, final is None or max(final.violations, default=0) <= 0))
        return final

    def _at(self, rung: int, known: int) -> list[_Runner]:
        return [runner for runner in self._runners[max(0, known - HISTORY) : known] if runner and runner.rows[rung:]]


def _row(standing: Standing) -> Floats:
    return np.concatenate([standing.values, standing.violations])


def _ends(row: Floats, rung: int, rivals: Sequence[_Runner], objectives: int) -> Floats:
    """Where a trial would end if its scores moved from the rung as those of each of the latest finishers did."""
    finishers = [rival for rival in rivals if rival.final is not None][-FINISHERS:]
    if not finishers:
        return np.empty((0, len(row)))
    before, after = np.array([it.rows[rung] for it in finishers]), np.array([it.final for it in finishers])
    in_proportion = ((before * row > 0) & (after * row > 0)).all(axis=0) & (np.arange(len(row)) < objectives)
    with np.errstate(all="ignore"):
        return np.where(in_proportion, row * after / before, row + after - before)
