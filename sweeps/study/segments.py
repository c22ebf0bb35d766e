"""The jobs of a scenario: a segment of a log or of one of its replicas. Each process makes and keeps its own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from sim_engine import Workload
from sim_engine.workloads.ensemble import Ensemble, Method
from sweeps.study.plan import Scenario

_MOST_BYTES = 512 << 20  # that a process keeps
_SHARE_OF_LIMIT = 4  # it keeps at most this part of a worker's `limits.memory`
_BYTES_PER_JOB = 150  # beside its table: the arrays that replays derive from a workload, and keep with it


class Draw(NamedTuple):
    """All that decides a replica, apart from its log and its number."""

    seed: int
    start: float  # of the period that is resampled
    end: float
    block: float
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
    """Makes the jobs of scenarios from one log."""

    def __init__(self, log: Workload, kept: Kept) -> None:
        self._log, self._kept = log, kept
        self._ensembles: dict[tuple[float, float, float | None], Ensemble] = {}
        self._whole: tuple[Hashable, Workload] | None = None  # the latest replica that has been cut into segments

    def __reduce__(self) -> tuple[type["Segments"], tuple[Workload, Kept]]:
        return Segments, (self._log, self._kept)

    def ensemble(self, start: float, end: float, block: float | None) -> Ensemble:
        if (start, end, block) not in self._ensembles:
            made = Ensemble(self._log, start, end, block)
            self._ensembles |= {(start, end, block): made, (start, end, made.block): made}
        return self._ensembles[start, end, block]

    def of(self, item: SegmentScenario) -> Workload:
        key = self, item.replica, item.draw, item.start, item.end
        return self._kept.get(item.period, key, lambda: self._made(item))

    def _made(self, item: SegmentScenario) -> Workload:
        if not (draw := item.draw):
            return self._log.window(item.start, item.end, item.warmup, item.cooldown)
        ensemble = self.ensemble(draw.start, draw.end, draw.block)
        if draw.length:
            return ensemble.sample(item.replica, draw.seed, draw.method, draw.length)
        if (item.start, item.end) == (draw.start, draw.end):
            return ensemble.replica(item.replica, draw.seed, item.warmup)
        if not self._whole or self._whole[0] != (item.replica, draw):
            self._whole = (item.replica, draw), ensemble.replica(item.replica, draw.seed, item.warmup)
        return self._whole[1].window(item.start, item.end, item.warmup, item.cooldown)
