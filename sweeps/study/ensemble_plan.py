"""The plan of a study that runs on replicas of its workloads, beside their real history."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sim_engine.base.documents import at_key
from sim_engine.workloads.ensemble import EDGE, TRAIL, Ensemble
from sim_engine.workloads.source import TooFewJobsError
from sweeps.study.schema import EnsembleStudy, Period
from sweeps.study.segments import Draw, SegmentScenario
from sweeps.study.workload_plan import WorkloadPlan, digest_of_columns

_TYING_COLUMNS = {"depends_on", "workflow"}  # replicas read them on any machine


class EnsemblePlan(WorkloadPlan):
    study: EnsembleStudy

    def _ensemble_or_reason(self, workload: int, period: Period) -> Ensemble | str:
        with at_key("ensemble", "block"):
            try:
                return self._segments[workload].ensemble(*self.span(workload, period), self.study.ensemble.block)
            except TooFewJobsError as error:
                return error.reason

    def ensemble(self, workload: int, period: Period) -> Ensemble | None:
        """What resamples a period of a workload, however many replicas the study has. None if it has too few jobs."""
        found = self._ensemble_or_reason(workload, period)
        return found if isinstance(found, Ensemble) else None

    @cached_property
    def scenarios(self) -> tuple[SegmentScenario, ...]:
        """The real history, and then the replicas by their numbers. Search replicas replace the training history."""
        keys, logs = self.study.ensemble, range(len(self.workloads))
        history = list(self._history())
        searched = [number for number in logs if keys.search and self.ensemble(number, "train")]
        judged = [number for number in logs if keys.verdict and self.ensemble(number, "replicas")]
        scenarios = [item for item in history if item.period != "train" or item.workload not in searched]
        uses = (keys.search, searched, self._of_search), (keys.verdict, judged, self._of_verdict)
        for count, workloads, make in uses:
            scenarios += [item for at in range(count or 0) for number in workloads for item in make(number, at + 1)]
        return tuple(scenarios)

    def _draw(self, workload: int, period: Period) -> tuple[Ensemble, Draw]:
        ensemble = self.ensemble(workload, period)
        assert ensemble
        return ensemble, Draw(self.study.seed, *self.span(workload, period), ensemble.block)

    def _of_search(self, workload: int, replica: int) -> Iterator[SegmentScenario]:
        keys, (ensemble, draw) = self.study.ensemble, self._draw(workload, "train")
        method, length = keys.method[(replica - 1) % len(keys.method)], keys.length or ensemble.length
        with at_key("ensemble", "method"):
            ensemble.check_method(method)
        with at_key("ensemble", "length"):
            ensemble.check_length(length)
        draw, times = draw._replace(method=method, length=length), (draw.start, draw.end, EDGE * length, TRAIL * length)
        return (SegmentScenario("train", seed, workload, 0, *times, replica=replica, draw=draw) for seed in self._seeds)

    def _of_verdict(self, workload: int, replica: int) -> Iterator[SegmentScenario]:
        ensemble, draw = self._draw(workload, "replicas")
        arrivals = ensemble.arrivals(replica, draw.seed) if self.study.periods.window else np.array([draw.start])
        return (replace(item, replica=replica, draw=draw) for item in self._cut(workload, "replicas", arrivals))

    def columns_of(self, number: int) -> dict[str, Any]:
        item = self.scenarios[number]
        return self.keys_of(number) | {"replica": item.replica} | item.time_columns

    def workload_records(self) -> list[dict[str, Any]]:
        return [
            own | {"ensemble": self.ensemble_record(number)} for number, own in enumerate(super().workload_records())
        ]

    def ensemble_record(self, workload: int) -> dict[str, dict[str, Any]]:
        """What was chosen for each use of replicas, or why there are none."""
        keys, records = self.study.ensemble, dict[str, dict[str, Any]]()
        uses: list[tuple[str, Period, int | None]] = [("search", "train", keys.search)]
        for use, period, count in [*uses, ("verdict", "replicas", keys.verdict)]:
            if not count:
                continue
            if isinstance(found := self._ensemble_or_reason(workload, period), str):
                records[use] = {"replicas": 0, "why_not": found}
                continue
            (start, end), length = self.span(workload, period), keys.length or found.length
            records[use] = {"replicas": count, "block": found.block, "blocks": found.blocks, "length": end - start}
            if use == "search":
                records[use] |= {"length": length, "method": list(keys.method)}
                records[use] |= {"lead_in": EDGE * length, "trail": TRAIL * length}
        return records

    @cached_property
    def _tie_digests(self) -> list[list[str]]:
        """Per workload, a hash of what ties its jobs together, if it has replicas and any ties."""
        has_replicas = self.study.ensemble.search or self.study.ensemble.verdict
        read = [log.column_names & _TYING_COLUMNS if has_replicas else set() for log in self.workloads]
        pairs = zip(self.workloads, read, strict=True)
        return [[digest_of_columns(log, {"job_id", *names})] if names else [] for log, names in pairs]

    def _input_digests(self) -> list[str]:
        return [*super()._input_digests(), *(digest for some in self._tie_digests for digest in some)]

    def _scenario_identity(self, scenario: SegmentScenario) -> list[Any]:
        own = [scenario.replica, scenario.draw, self._tie_digests[scenario.workload]] if scenario.draw else []
        return [*super()._scenario_identity(scenario), *own]
