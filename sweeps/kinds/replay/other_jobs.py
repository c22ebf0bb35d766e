"""The jobs of a baseline that sets keys of the workload, such as `workload.load`."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sim_engine import Workload
from sim_engine.base.documents import BadKeyError, at_key, validate
from sim_engine.base.overrides import split_keys
from sim_engine.native import Floats
from sim_engine.synthetic.transforms import Additions, add_demands
from sweeps.kinds.replay.changed_machine import ChangedMachines, on_hardware
from sweeps.kinds.variants import changed_entry
from sweeps.kinds.workloads import generated_again, under_rules
from sweeps.sites.model import at_load
from sweeps.study.ensemble_plan import EnsemblePlan
from sweeps.study.schema.workloads import WorkloadEntry
from sweeps.study.segments import SegmentScenario


class OtherJobs:
    """One of a plan's workloads with some keys changed. It needs no file, so it can be made from a study's folder."""

    def __init__(self, plan: EnsemblePlan, number: int, changes: Mapping[str, Any]) -> None:
        variant, self._own = plan.study.variants[number], plan.workloads[number]
        hardware, keys = split_keys(variant.point, {"machine"})
        before = changed_entry(plan.study.workloads[variant.entry], keys)
        entry, parts = changed_entry(before, changes), {key: key.lower().split(".")[1:] for key in changes}
        for key, (section, *_) in parts.items():
            if section == "workflow" or (section == "generate" and (entry.workflow or entry.machine)):
                raise BadKeyError((key,), "a baseline cannot change it for this workload. Put the key under 'space'.")
        with at_key(next(iter(changes))):
            try:
                if any(own[0] == "generate" for own in parts.values()):
                    log = generated_again(plan.study, entry)
                    self.log = on_hardware(log, hardware, False) if hardware else log
                else:
                    log = self._with_additions(
                        before, entry, {own[-1 if len(own) < 2 else 1] for own in parts.values()}
                    )
                    log = at_load(log, entry.load[0]) if entry.load != before.load else log
                    self.log = under_rules(plan.study, log)
            except BadKeyError as error:
                raise BadKeyError((next(iter(changes)),), error.problem) from None
        self.machines = ChangedMachines(self.log)
        self._has_same_times = np.array_equal(self.log.submit, self._own.submit)
        self._arrivals: tuple[Hashable, Floats] | None = None  # of the latest replica
        is_as_logged = plan.is_as_logged(number) and all(own[0] == "add" for own in parts.values())
        self._segments = plan.segments_of(self.log, is_as_logged)

    def _with_additions(self, before: WorkloadEntry, entry: WorkloadEntry, names: set[str]) -> Workload:
        """The additions that are named take the place of the workload's own."""
        if not entry.add or entry.add == before.add:
            return self._own
        if before.add and ("seed" in names or ("on_demand" in names and before.add.on_demand)):
            raise BadKeyError((), "the workload has drawn these jobs already. Put the key under 'space'.")
        content = entry.add.model_dump(include={*names, "seed"}, exclude_none=True)
        content |= {
            name: own | {"replace": True} for name, own in content.items() if isinstance(own, dict) and "replace" in own
        }
        log = add_demands(self._own, validate(Additions, content))
        return log.on(log.machine) if log.machine else log

    def segment(self, scenario: SegmentScenario) -> Workload:
        """The jobs of the same share of the log's time, or of a replica of it."""
        first, last = self._own.submit[[0, -1]].tolist()
        stretch = float(self.log.submit[-1] - self.log.submit[0]) / (last - first or 1)

        def moved(time: float) -> float:
            share = (time - first) / (last - first or 1)
            return math.nextafter(self.log.submit[-1], math.inf) if time > last else self.log.time_at(share)

        if self.log.submit[0] != first or stretch != 1:
            if draw := scenario.draw:
                length = draw.length and draw.length * stretch
                draw = draw._replace(start=moved(draw.start), end=moved(draw.end), block=None, length=length)
            start, end, cooldown = moved(scenario.start), moved(scenario.end), scenario.cooldown * min(1, stretch)
            scenario = replace(scenario, start=start, end=end, cooldown=cooldown, draw=draw)
        return self._segments.of(scenario if self._has_same_times else self._with_a_job(scenario))

    def _with_a_job(self, scenario: SegmentScenario) -> SegmentScenario:
        """A replica of other jobs may have none in a segment of the study's. The nearest ones then stand in."""
        if not (draw := scenario.draw) or (scenario.start, scenario.end) == (draw.start, draw.end):
            return scenario
        if not self._arrivals or self._arrivals[0] != (scenario.replica, draw):
            ensemble = self._segments.ensemble(draw.start, draw.end, draw.block)
            self._arrivals = (scenario.replica, draw), ensemble.arrivals(scenario.replica, draw.seed)
        arrivals = self._arrivals[1]
        time = float(arrivals.take(np.searchsorted(arrivals, scenario.start), mode="clip"))
        return replace(scenario, start=min(scenario.start, time), end=max(scenario.end, math.nextafter(time, math.inf)))
