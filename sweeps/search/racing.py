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
FEWEST_FINISHERS = 10


class Pruning(Section):
    replicas: Whole = Field(default=2, ge=1)
    """How many search replicas a trial runs before it may first be stopped. The number doubles from rung to rung."""
    windows: Whole = Field(default=1, ge=1)
    """In a search without replicas, how many of each workload's first segments it runs before it may be stopped."""
    share: Number = Field(default=0.25, gt=0, le=1)
    """A trial is stopped if this share of the earlier trials beat it in every objective at the first rung."""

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
    is_feasible: bool  # as far as is known; only then is it a reason to stop another


class Race:
    """Decides from the first `known` trials only, so that no answer depends on timing.

    Every comparison is paired: the trials in it have run the same replicas.
    """

    def __init__(self, pruning: Pruning, on_replicas: bool) -> None:
        self._share, self._on_replicas = pruning.share, on_replicas
        self._runners: list[_Runner | None] = []

    @property
    def known(self) -> int:
        return len(self._runners)

    def is_open(self, known: int) -> bool:
        """Whether a trial that was asked when so many were known can be stopped at all."""
        return known >= MIN_HISTORY

    def stops(self, standings: Sequence[Standing], known: int) -> bool:
        """Whether a trial stops at the last of the rungs for which it has `standings`."""
        rivals = self._latest(known) if self.is_open(known) else []
        if rivals and len(standings) == 1 and _share_ahead(standings[0], rivals) >= self._share:
            return True
        return self._on_replicas and _is_hopeless(standings, rivals)

    def remember(self, standings: Sequence[Standing], final: Standing | None) -> Standing | None:
        """Add the next trial, and return its final standing. For one that was stopped, that is an estimate.

        A trial from which nothing can be learnt has no `standings`.
        """
        if not standings:
            self._runners.append(None)
            return final
        end = None if final is None else np.concatenate(final)
        if final is None and len(ends := _ends(standings, self._latest(self.known))):
            values, violations = np.split(np.median(ends, axis=0), [len(standings[0].values)])
            final = Standing(values.tolist(), violations.tolist())
        is_feasible = final is None or max(final.violations, default=0) <= 0
        self._runners.append(_Runner([*map(np.concatenate, standings)], end, is_feasible))
        return final

    def _latest(self, known: int) -> list[_Runner]:
        return [runner for runner in self._runners[max(0, known - HISTORY) : known] if runner]


def _share_ahead(first: Standing, rivals: Sequence[_Runner]) -> float:
    """The share of the rivals that are feasible, and beat a trial on every objective at the first rung."""
    theirs = np.array([rival.rows[0] for rival in rivals])[:, : len(first.values)]
    are_ahead = (theirs <= first.values).all(axis=1) & (theirs < first.values).any(axis=1)
    return float((are_ahead & [rival.is_feasible for rival in rivals]).mean())


def _is_hopeless(standings: Sequence[Standing], rivals: Sequence[_Runner]) -> bool:
    """Whether each of a trial's possible ends breaks a bound, or is beaten by a feasible trial that has finished."""
    finals = [rival.final for rival in rivals if rival.is_feasible and rival.final is not None]
    if not finals or len(ends := _ends(standings, rivals)) < FEWEST_FINISHERS:
        return False
    count = len(standings[0].values)
    theirs, own = np.array(finals)[None, :, :count], ends[:, None, :count]
    are_beaten = np.any((theirs <= own).all(axis=2) & (theirs < own).any(axis=2), axis=1)
    return bool((are_beaten | (ends[:, count:] > 0).any(axis=1)).all())


def _ends(standings: Sequence[Standing], rivals: Sequence[_Runner]) -> Floats:
    """Where a trial would end if its scores moved on from its rung as those of each of the latest finishers did.

    Objectives move by a factor, unless they change sign. An end that lacks a value is left out.
    """
    rung, row = len(standings) - 1, np.concatenate(standings[-1])
    finishers = [rival for rival in rivals if rival.final is not None][-FINISHERS:]
    if not finishers:
        return np.empty((0, len(row)))
    before, after = np.array([it.rows[rung] for it in finishers]), np.array([it.final for it in finishers])
    with np.errstate(all="ignore"):
        by_factor = ((before * row > 0) & (after * row > 0)).all(axis=0)
        by_factor[len(standings[-1].values) :] = False
        ends = np.where(by_factor, row * after / before, row + after - before)
    return ends[np.isfinite(ends).all(axis=1)]
