"""The failures and alarms of a run. They depend on the seed alone, and are made a stretch of time ahead."""

import math
from typing import NamedTuple, Self

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.effects.draws import draws_for
from sim_engine.native import Block, Floats, Ints

FAILURE, WIDE_FAILURE, ALARM = range(3)  # a wide failure takes several nodes and their local checkpoints

_DRAWS_AT_ONCE = 1 << 16


class Incidents(NamedTuple):
    """A failure's node is out from `since` to `until`. An alarm says that its node will fail between those."""

    time: Floats
    node: Ints
    kind: Ints
    since: Floats
    until: Floats

    @classmethod
    def of(cls, time: Floats, node: Ints, kind: int | Ints, until: Floats) -> Self:
        return cls(time, node, np.broadcast_to(kind, len(time)), time, until)

    @classmethod
    def joined(cls, *parts: "Incidents") -> "Incidents":
        """All the incidents in order of time, with failures before alarms at the same time."""
        whole = cls._make(map(np.concatenate, zip(NONE, *parts, strict=True)))
        return whole.only(np.lexsort((whole.node, whole.kind == ALARM, whole.time)))

    def only(self, rows: np.ndarray) -> "Incidents":
        return Incidents._make(column[rows] for column in self)


NONE = Incidents.of(np.zeros(0), np.zeros(0, np.int64), FAILURE, np.zeros(0))


class Renewals:
    """Each of some units, of `width` nodes, fails after a Weibull time and is then repaired.

    The first failure is drawn as for a unit that has long been in service, so the rate is the same at all times.
    """

    def __init__(
        self, nodes: int, width: int, mtbf: float, shape: float, repair: float, origin: float, seed: int, name: str
    ) -> None:
        self._nodes, self._width, self._shape, self._repair = nodes, width, shape, repair
        self._cycle, self._scale = mtbf + repair, mtbf / math.gamma(1 + 1 / shape)
        self._seed, self._name = seed, f"{name} from {origin!r}"
        units = np.arange(-(-nodes // width))
        draws = draws_for(units, seed, f"first {self._name}")
        if shape == 1:
            lives = -np.log1p(-draws)
        else:
            from scipy.special import gammaincinv

            lives = gammaincinv(1 / shape, draws) ** (1 / shape)
        self._next, self._count = origin + self._scale * lives, np.zeros_like(units)

    def up_to(self, time: float) -> Incidents:
        times, units = [NONE.time], [NONE.node]
        while len(due := np.flatnonzero(self._next < time)):
            many = int(min(2 + (time - self._next[due].min()) / self._cycle, 1 + _DRAWS_AT_ONCE // len(due)))
            numbers = (self._count[due, None] + np.arange(many)) * len(self._next) + due[:, None]
            lives = self._scale * (-np.log1p(-draws_for(numbers, self._seed, self._name))) ** (1 / self._shape)
            moments = np.cumsum(np.column_stack([self._next[due], lives + self._repair]), axis=1)
            taken = moments[:, :-1] < time
            times.append(moments[:, :-1][taken])
            units.append(np.repeat(due, counts := taken.sum(axis=1)))
            self._next[due] = moments[np.arange(len(due)), counts]
            self._count[due] += counts
        node = (np.concatenate(units)[:, None] * self._width + np.arange(self._width)).ravel()
        moment = np.repeat(np.concatenate(times), self._width)
        kind = WIDE_FAILURE if self._width > 1 else FAILURE
        return Incidents.of(moment, node, kind, moment + self._repair).only(node < self._nodes)


class Listed:
    """Incidents that are known in full, in the order of `Incidents.joined`."""

    def __init__(self, incidents: Incidents) -> None:
        self._incidents, self._given = incidents, 0

    def up_to(self, time: float) -> Incidents:
        first, self._given = self._given, int(np.searchsorted(self._incidents.time, time))
        return self._incidents.only(np.arange(first, self._given))


Source = Renewals | Listed  # `up_to(time)` returns the incidents before `time` that it has not returned yet


class AlarmPredictor(NamedTuple):
    """Raises an alarm `lead` before the share `recall` of the failures, and before each incident of `false_alarms`."""

    recall: float
    lead: float
    false_alarms: Source | None
    seed: int

    def alarms(self, failures: Incidents, time: float) -> Incidents:
        numbers = failures.time.view(np.int64) ^ failures.node * 0x2545F4914F6CDD1D
        foreseen = failures.only(draws_for(numbers, self.seed, "alarms") < self.recall)
        due = Incidents.joined(foreseen, self.false_alarms.up_to(time) if self.false_alarms else NONE)
        return Incidents(due.time - self.lead, due.node, np.full(len(due.time), ALARM), due.time, due.time)


class Calendar(Block):
    """The incidents from `next` on are the only ones that are still to come before `known_until`."""

    time: Floats
    node: Ints
    kind: Ints
    since: Floats
    until: Floats
    next: int
    known_until: float

    _sources: list[Source]
    _predictor: AlarmPredictor | None
    _stride: float
    _covered: tuple[float, str]  # as in `FailureProcess`
    _later: Incidents
    _failed: list[Floats]

    def extend(self) -> None:
        end, problem = self._covered
        if self.known_until >= end:
            raise InputError(problem)
        self.known_until = min(self.known_until + self._stride, end)
        horizon = self.known_until + (self._predictor.lead if self._predictor else 0)
        new = Incidents.joined(*(source.up_to(horizon) for source in self._sources))
        self._failed.append(new.time[new.kind != ALARM])
        known = Incidents.joined(self._later, new, self._predictor.alarms(new, horizon) if self._predictor else NONE)
        self._later = known.only(known.time >= self.known_until)
        self.next = 0
        self.time, self.node, self.kind, self.since, self.until = known.only(known.time < self.known_until)

    def failures_between(self, first: float, last: float) -> int:
        return sum(int(((times >= first) & (times < last)).sum()) for times in self._failed)


def new_calendar(
    sources: list[Source], predictor: AlarmPredictor | None, origin: float, stride: float, covered: tuple[float, str]
) -> Calendar:
    calendar = Calendar(**NONE._asdict(), known_until=origin)
    calendar._sources, calendar._predictor, calendar._stride = sources, predictor, stride
    calendar._covered, calendar._later, calendar._failed = covered, NONE, []
    return calendar
