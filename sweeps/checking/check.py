"""Checking a model against its log: calibration, the match of each group, the noise floor and the verdict."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from sim_engine import Workload
from sim_engine.native import Floats
from sweeps.checking.calibration import GUESSES, KINDS, Calibration
from sweeps.checking.clues import Diagnosis
from sweeps.checking.groups import TIME, Group, by_column, by_resources, by_size, by_time
from sweeps.checking.match import HELD_OUT, WHOLE, Members, MovingMean, Reading, correlation, misses
from sweeps.checking.model import Model
from sweeps.checking.record import Agreement, CheckRecord, GroupMatch
from sweeps.checking.waits import RecordedWaits
from sweeps.report.table import some_of

FEWEST_SHAKES, MOST_SHAKES = 3, 20

_SHAKEN_JOBS = 150_000  # over all shaken replays
_LEAST_KNOWN = 0.5
_FEWEST_WAITS = 30  # in the held-out period
_MOST_DIAGNOSED = 30  # groups
_POINTS = 150  # of the course that is kept
_TOO_FEW = "the log records too few waits to check the replay against"


class ModelCheck:
    """`model` is the calibrated one.

    Args:
        described: The model that the site's files give.
        train: The share of the time from which calibration may learn.
        kinds: The kinds of steps that calibration may try.
        accounts: None, or whether to use real names in checking each account as a group.
        omissions: What the model leaves out of the site's files for some of its jobs.
        guesses: The presets among which calibration may look for the site's policy.
    """

    def __init__(
        self,
        described: Model,
        train: float = 0.6,
        kinds: Collection[str] = KINDS,
        accounts: bool | None = None,
        omissions: Callable[[Workload], Sequence[str]] = lambda jobs: (),
        guesses: Sequence[str] = GUESSES,
    ) -> None:
        self._accounts, self._omissions, measured = accounts, omissions, ~np.isnan(described.waits())
        self._recorded = recorded = RecordedWaits(described.numbered, measured, train)
        self._is_checked = np.count_nonzero(recorded.judged) >= _LEAST_KNOWN * np.count_nonzero(measured)
        self._calibration = Calibration(described, recorded, kinds if self._is_checked else (), guesses)
        self.model = self._calibration.model

    def record(self, doubts: Sequence[str] = (), not_modelled: Sequence[str] = ()) -> CheckRecord:
        """The outcome. `doubts` are those that the site's files raise by themselves."""
        recorded, doubts, today = self._recorded, list(doubts), self.model.policy[0]
        if not self._is_checked or np.count_nonzero(recorded.held_out) < _FEWEST_WAITS:
            doubts.append(_TOO_FEW)
        if not self._is_checked:
            left = list(not_modelled)
            return CheckRecord(today=today, steps=[], held_out=None, doubts=doubts, not_modelled=left, course=[])
        groups, missed = list(self._groups()), list(misses(recorded.readings(self._replays, recorded.judged)))
        first = {miss.scope: miss for miss in sorted(missed, key=lambda miss: not miss.is_beyond_noise)[::-1]}
        for miss in [first[scope] for scope in (WHOLE, HELD_OUT) if scope in first] or missed[:1]:
            doubt = f"the replay's {miss.figure} wait is off by {miss.error:+.0%} {miss.scope}"
            doubts.append(doubt if miss.is_beyond_noise else f"{doubt}, though chance alone could do that in this log")
        return CheckRecord(
            today=today,
            steps=self._calibration.steps,
            held_out=recorded.match(self.model.waits(), recorded.held_out),
            doubts=doubts + [group.off for group in groups if group.off and group.kind != TIME],
            not_modelled=list(not_modelled),
            course=self._course(),
            groups=groups,
            agreement=self._agreement(),
            causes=self._causes(recorded.judged) if any(miss.is_beyond_noise for miss in missed) else [],
            clues=[clue.text for clue in self._diagnosis.clues if clue.is_strong],
        )

    @cached_property
    def _replays(self) -> list[Floats]:
        return self.model.replays(min(max(_SHAKEN_JOBS // self.model.rows, FEWEST_SHAKES), MOST_SHAKES))

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.model, self._recorded)

    @cached_property
    def _moving(self) -> MovingMean:
        return MovingMean(self._recorded.submit[self._recorded.judged])

    def _all_groups(self) -> Iterator[Group]:
        workload = self._recorded.workload
        yield from by_resources(workload)
        yield from by_column(workload, "qos", "QOS")
        if self._accounts is not None:
            yield from by_column(workload, "account", "account", hidden=not self._accounts)
        yield from by_size(workload)
        yield from by_time(workload, self._recorded.judged)

    def _groups(self) -> Iterator[GroupMatch]:
        recorded, diagnosed = self._recorded, 0
        for kind, name, members in self._all_groups():
            if not (jobs := int(np.count_nonzero(members & recorded.judged))):
                continue
            readings = list(recorded.readings(self._replays, members))
            whole, held_out = readings[:2]
            if kind == TIME or np.count_nonzero(members & recorded.held_out) < _FEWEST_WAITS:
                readings = readings[::2]
            off = [miss for miss in misses(readings) if miss.is_beyond_noise]
            clause = off[0].clause(f"the jobs {name}" if kind == TIME else name) if off else ""
            diagnosed += bool(off)
            causes = self._causes(members) if off and diagnosed <= _MOST_DIAGNOSED else []
            yield GroupMatch(name, jobs, whole.match, held_out.match, kind, whole.noise[0], clause, tuple(causes))

    def _causes(self, members: Members) -> list[str]:
        workload, causes = self._recorded.workload, self._diagnosis.causes(members)
        if left := self._omissions(workload.part(workload.jobs.filter(members & self._recorded.judged))):
            causes.append(f"the model leaves out {some_of(left, '; ', 2)}")
        return causes

    def _agreement(self) -> Agreement:
        recorded, moving, own = self._recorded, self._moving, self._recorded.judged
        real, plain, *shaken = (waits[own] for waits in (recorded.waits, *self._replays))
        return Agreement(
            jobs=len(real),
            shaken_replays=len(shaken),
            mean_noise=Reading.of(WHOLE, real, [plain, *shaken]).noise[0],
            correlation=correlation(real, plain),
            correlation_noise=float(np.mean([correlation(waits, plain) for waits in shaken])),
            moving_span=moving.span,
            moving_error=moving.error(real, plain),
            moving_error_held_out=moving.error(real, plain, since=recorded.split),
            moving_error_noise=float(np.mean([moving.error(plain, waits) for waits in shaken])),
            share_of_holds=float(recorded.holds[own].sum() / max(real.sum(), 1)),
            held_out_from=float(recorded.split - recorded.submit[own][0]),
        )

    def _course(self) -> list[list[float]]:
        recorded, moving = self._recorded, self._moving
        real, *replayed = (moving.of(waits[recorded.judged]) for waits in (recorded.waits, *self._replays))
        middle = moving.begin + moving.span / 2 - recorded.submit[recorded.judged][0]
        points = np.column_stack([middle, real, replayed[0], np.min(replayed, axis=0), np.max(replayed, axis=0)])
        return points[:: len(points) // _POINTS + 1].round(1).tolist()
