"""The jobs of a scenario: a segment of a log or of one of its replicas. Each process makes and keeps its own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sim_engine import Workload
from sim_engine.workloads.ensemble import Ensemble, Method
from sweeps.study.inheriting import History
from sweeps.study.plan import Scenario

State = Literal["empty", "recorded", "replayed"]

_MOST_BYTES = 512 << 20  # that a process keeps
_SHARE_OF_LIMIT = 4  # it keeps at most this part of a worker's `limits.memory`
_BYTES_PER_JOB = 150  # beside its table: the arrays that replays derive from a workload, and keep with it


class Draw(NamedTuple):
    """All that decides a replica, apart from its log and its number."""

    seed: int
    start: float  # of the period that is resampled
    end: float
    block: float | None  # None leaves it to the log
    method: Method = "blocks"
    length: float | None = None  # of a search replica. A verdict replica has the period's.


@dataclass(frozen=True)
class SegmentScenario(Scenario):
    """One segment of one workload, with one seed. Times are on the log's clock.

    A search replica is one segment, whose times are those of the period that it is drawn from.
    """

    workload: int
    window: int  # the number of the segment in its period
    start: float
    end: float
    warmup: float
    cooldown: float
    draw: Draw | None = field(default=None, kw_only=True)

    @property
    def series(self) -> tuple[int, ...]:
        return self.workload, self.seed

    @property
    def time_columns(self) -> dict[str, float]:
        return {"window_start": self.start, "window_end": self.end}


class Kept:
    """Workloads that were costly to make, within a bound on memory.

    Candidates go through a period's scenarios in the same order, so dropping the oldest would drop each just before it
    is needed again. Those of other periods go first, and then the newest.
    """

    def __init__(self, memory_limit: int | None = None) -> None:
        self._limit, self.bytes = memory_limit, 0
        self._room = min(_MOST_BYTES, memory_limit // _SHARE_OF_LIMIT) if memory_limit else _MOST_BYTES
        self._periods: dict[str, dict[Hashable, tuple[Workload, int]]] = {}

    def __reduce__(self) -> tuple[type["Kept"], tuple[int | None]]:
        return Kept, (self._limit,)

    def get(self, period: str, key: Hashable, make: Callable[[], Workload]) -> Workload:
        own = self._periods.setdefault(period, {})
        if key not in own:
            workload = make()
            size = workload.jobs.nbytes + _BYTES_PER_JOB * len(workload)
            for kept in sorted(self._periods.values(), key=lambda kept: kept is own):
                while kept and self.bytes + size > self._room:
                    self.bytes -= kept.popitem()[1][1]
            own[key], self.bytes = (workload, size), self.bytes + size
        return own[key][0]


class Segments:
    """Makes the jobs of scenarios from one log. `state` says where the state that they begin with comes from."""

    def __init__(self, log: Workload, kept: Kept, state: State = "empty") -> None:
        self._log, self._kept, self.state = log, kept, state
        self._ensembles: dict[tuple[float, float, float | None], Ensemble] = {}
        self._latest: tuple[Hashable, Workload, History | None] | None = None  # the replica that was last cut up

    def __reduce__(self) -> tuple[type["Segments"], tuple[Workload, Kept, State]]:
        return Segments, (self._log, self._kept, self.state)

    def ensemble(self, start: float, end: float, block: float | None) -> Ensemble:
        if (start, end, block) not in self._ensembles:
            made = Ensemble(self._log, start, end, block)
            self._ensembles |= {(start, end, block): made, (start, end, made.block): made}
        return self._ensembles[start, end, block]

    @cached_property
    def _history(self) -> History | None:
        if self.state == "empty":
            return None
        return History.recorded(self._log) if self.state == "recorded" else History.replayed(self._log)

    def of(self, item: SegmentScenario) -> Workload:
        key = self, item.replica, item.draw, item.start, item.end
        return self._kept.get(item.period, key, lambda: self._made(item))

    def _made(self, item: SegmentScenario) -> Workload:
        if not (draw := item.draw):
            return _cut(self._log, self._history, item)
        ensemble = self.ensemble(draw.start, draw.end, draw.block)
        if draw.length:
            return ensemble.sample(item.replica, draw.seed, draw.method, draw.length)
        if not self._latest or self._latest[0] != (item.replica, draw):
            whole = ensemble.replica(item.replica, draw.seed, 0 if self._history else item.warmup)
            self._latest = (item.replica, draw), whole, None
        key, whole, own = self._latest
        if not self._history or item.start == draw.start:
            return _cut(whole, self._history, item)
        if not own:  # no log records how a replica went on from the real state
            own = History.replayed(self._history.handed_to(whole, draw.start, item.warmup))
            self._latest = key, whole, own
        return _cut(own.log, own, item)


def _cut(log: Workload, history: History | None, item: SegmentScenario) -> Workload:
    if not history:
        return log.window(item.start, item.end, item.warmup, item.cooldown)
    return history.handed_to(log.window(item.start, item.end, 0, item.cooldown), item.start, item.warmup)
