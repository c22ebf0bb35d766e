"""The plan of a study that runs on workloads, each cut into segments of time."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine import Workload
from sim_engine.base.documents import BadKeyError
from sim_engine.effects.settings import Effects
from sim_engine.native import Floats
from sim_engine.workloads.columns import ALWAYS
from sweeps.study.inheriting import RECORD, has_record
from sweeps.study.plan import Plan
from sweeps.study.schema import Period, Settings, WorkloadStudy
from sweeps.study.schema.axes import LOAD, Point
from sweeps.study.segments import Kept, Segments, SegmentScenario

MAX_SEGMENTS = 10_000  # per workload and period
NARROWED = "are too wide for this machine and run narrower, for longer"  # in a warning


class WorkloadPlan(Plan):
    study: WorkloadStudy

    def span(self, workload: int, period: Period) -> tuple[float, float]:
        """When a period of a workload begins and ends. Verdict replicas have the span of the reported period."""
        log, train = self.workloads[workload], self.study.periods.train
        first, stop = log.time_at(0), math.nextafter(log.submit[-1], math.inf)
        split = log.time_at(train) if train < 1 else stop
        return (first, split) if period == "train" or (period == "replicas" and train == 1) else (split, stop)

    @cached_property
    def scenarios(self) -> tuple[SegmentScenario, ...]:
        return tuple(self._history())

    def _history(self) -> Iterator[SegmentScenario]:
        for number, workload in enumerate(self.workloads):
            arrivals, (split, stop) = workload.foreground.submit, self.span(number, "held_out")
            if split <= arrivals[0] or arrivals[-1] < split < stop:
                raise BadKeyError(("periods", "train"), f"all jobs of {workload.name} come at once. Set it to 1.")
            yield from self._cut(number, "train", arrivals)
            yield from self._cut(number, "held_out", arrivals)

    def _cut(self, workload: int, period: Period, arrivals: Floats) -> Iterator[SegmentScenario]:
        """Cut a period into equal segments of about the length asked for. Segments without arrivals are left out."""
        periods, (begin, end) = self.study.periods, self.span(workload, period)
        count = max(1, round(min((end - begin) / periods.window, 1e9))) if periods.window else 1
        if count > MAX_SEGMENTS:
            problem = f"it cuts {self.workloads[workload].name} into over {MAX_SEGMENTS:,} segments."
            raise BadKeyError(("periods", "window"), f"{problem} Choose a longer one.")
        edges = np.linspace(begin, end, count + 1).tolist()
        for window, at in enumerate(np.flatnonzero(np.diff(np.searchsorted(arrivals, edges)))):
            cooldown = min(periods.cooldown, end - edges[at + 1])  # training never sees a held-out job
            times = edges[at], edges[at + 1], periods.warmup, cooldown
            yield from (SegmentScenario(period, seed, workload, window, *times) for seed in self._seeds)

    @property
    def _seeds(self) -> range:
        return range(self.study.seed, self.study.seed + self.study.seeds)

    @cached_property
    def places(self) -> list[tuple[str, Point]]:
        """Per workload, the name of its log and its point on the axes. It is empty if there is only one point.

        Logs that have one load each are just different logs, whatever those loads are.
        """
        if len(variants := self.study.variants) != len(self.workloads):  # the plan was given its workload
            return []
        logs = [own.name.removesuffix(variant.suffix) for own, variant in zip(self.workloads, variants, strict=True)]
        loads = {(log, variant.point.get(LOAD)) for log, variant in zip(logs, variants, strict=True)}
        has_loads = len(loads) > len(set(logs))
        points = [{key: at for key, at in own.point.items() if key != LOAD or has_loads} for own in variants]
        return list(zip(logs, points, strict=True)) if any(point != points[0] for point in points) else []

    @cached_property
    def _point_numbers(self) -> list[int]:
        points = [point for _, point in self.places]
        return [points.index(point) for point in points]

    def point_of(self, number: int) -> int:
        return self._point_numbers[self.scenarios[number].workload] if self.places else 0

    @cached_property
    def _kept(self) -> Kept:
        return Kept(self.study.limits.memory)

    def segments_of(self, log: Workload, is_as_logged: bool) -> Segments:
        """What cuts the scenarios' jobs from a log. All logs of a plan share one bound on memory.

        Recorded waits hold only for the jobs as they were logged, at their own load and on their own hardware.
        """
        if (start := self.study.periods.start) != "inherited":
            return Segments(log, self._kept, start)
        return Segments(log, self._kept, "recorded" if is_as_logged and has_record(log) else "replayed")

    def is_as_logged(self, workload: int) -> bool:
        if len(variants := self.study.variants) != len(self.workloads):  # the plan was given its workload
            return True
        is_changed = any(not key.startswith("workload.add.") for key in variants[workload].point)
        return not (is_changed or self.study.workloads[variants[workload].entry].workflow)

    @cached_property
    def _segments(self) -> list[Segments]:
        return [self.segments_of(log, self.is_as_logged(number)) for number, log in enumerate(self.workloads)]

    def segment(self, number: int) -> Workload:
        """The jobs of a scenario. They are made once, and kept while there is room."""
        return self._segments[self.scenarios[number].workload].of(self.scenarios[number])

    def check(self) -> None:
        super().check()
        segments = 1 + max(self.scenarios[number].window for number in self.in_period("train"))
        prune = self.study.search.prune
        if prune and prune.windows >= segments and not self.replica_count("train"):
            problem = f"it must be below the number of training segments, {segments}. Set a shorter periods.window."
            raise BadKeyError(("search", "prune", "windows"), problem)

    def before_pruning(self, every_seed: bool) -> list[int]:
        count, items = self.study.search.prune.windows if self.study.search.prune else 0, self.scenarios
        numbers = self.in_period("train", every_seed)
        return [number for number in numbers if max(items[number].window, items[number].replica - 1) < count]

    def keys_of(self, number: int) -> dict[str, Any]:
        item = self.scenarios[number]
        name = self.workloads[item.workload].name
        return {"workload": name, "period": item.period, "window": item.window, "seed": item.seed}

    def effects(self, workload: int, changes: Settings | None = None) -> Effects:
        """The effects that the engine applies to every segment of a workload, with a candidate's changes to them."""
        return Effects()

    def warnings(self, workload: int) -> list[str]:
        """What a reader of the results must know about the study on this workload."""
        return list(self.workloads[workload].warnings)

    def workload_records(self) -> list[dict[str, Any]]:
        return [
            {
                "name": workload.name,
                **(dict(zip(("log", "point"), self.places[number], strict=True)) if self.places else {}),
                "sha256": workload.digest,
                "machine_size": int(workload.machine_size),
                "local_epoch": workload.local_epoch,
                "has_machine": workload.machine is not None,
                "jobs_read": workload.jobs_read,
                "jobs_simulated": len(workload.foreground),
                "set_aside": dict(workload.foreground.set_aside),
                "background": dict(Counter(workload.foreground.set_aside) - Counter(workload.set_aside)),
                "synthetic": workload.synthetic,
                "utc_offset": workload.utc_offset,
                "overrun": workload.overruns,
                "has_refused": bool(workload.refused),
                "warnings": self.warnings(number),
                "effects": self.effects(number).flat(),
                "effects_sha256": self.effect_digests[number],
                "start": self._segments[number].state,
            }
            for number, workload in enumerate(self.workloads)
        ]

    @cached_property
    def effect_digests(self) -> list[list[str]]:
        """Per workload, hashes of the effects, and of all that they or the machines of trials may read of it."""
        study, digests = self.study, [list[str]() for _ in self.workloads]
        for item, own in zip(self.workloads, digests, strict=True):
            if study.has_effects:
                own += [study.effects.digest(item), *([] if item.utc_offset is None else [str(item.utc_offset)])]
            if study.changes_machine or study.changes_jobs:
                own.append(digest_of_columns(item, item.column_names))
        return digests

    @cached_property
    def _column_digests(self) -> list[list[str]]:
        """Per workload, a hash of the further columns that users' stages or formulas may read, if there are any."""
        settings = self.study.model_dump_json(include={"policy", "baselines", "space", "training"})
        words = set(re.findall(r"\w+", settings)) - set(ALWAYS[1:])
        read = [item.column_names if self.plugins else item.column_names & words for item in self.workloads]
        return [[digest_of_columns(*pair)] if pair[1] else [] for pair in zip(self.workloads, read, strict=True)]

    @cached_property
    def _state_digests(self) -> list[list[str]]:
        """Per workload, where the state that its segments begin with comes from, and a hash of what the log records."""
        if self.study.periods.start == "empty":
            return [[] for _ in self.workloads]
        pairs = zip(self._segments, self.workloads, strict=True)
        return [[own.state, digest_of_columns(log, log.column_names & RECORD)] for own, log in pairs]

    def _input_digests(self) -> list[str]:
        groups = (*self.effect_digests, *self._column_digests, *self._state_digests)
        more = (digest for some in groups for digest in some)
        return [*(item.digest for item in self.workloads), *more]

    def _scenario_identity(self, scenario: SegmentScenario) -> list[Any]:
        study, number = self.study, scenario.workload
        kind = [] if study.is_default else [study.kind]
        return [
            [study.replay.overrun, study.replay.max_events, self._all_code, *kind],
            self.workloads[number].digest,
            *self.effect_digests[number],
            *self._column_digests[number],
            *self._state_digests[number],
            [scenario.seed, scenario.start, scenario.end, scenario.warmup, scenario.cooldown],
        ]


def digest_of_columns(workload: Workload, columns: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for name in sorted(columns):
        if pa.types.is_floating(workload.jobs[name].type):
            names, values = list[str](), workload.jobs[name].to_numpy()
        else:
            names, values = workload.texts(name)
        digest.update(repr((name, names)).encode() + values.tobytes())
    return digest.hexdigest()
