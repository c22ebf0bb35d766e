"""Measuring the mixes of a calibration. A simulation stores one mix, and the report fits the model to them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.base.files import open_file
from sim_engine.models.calibration.settings import Calibration
from sim_engine.models.calibration.timings import read_timings
from sweeps.kinds.calibration.schema import CalibrationStudy, calibration_of
from sweeps.stored.folder import JOBS
from sweeps.study.checks import corners
from sweeps.study.plan import Origin, Plan, Scenario
from sweeps.study.schema import Settings


class _MeasuredMix(NamedTuple):
    metrics: dict[str, float]
    jobs: pa.Table


class CalibrationPlan(Plan):
    study: CalibrationStudy
    tables = (JOBS,)

    def load(self, origin: Origin) -> Self:
        if not (name := self.study.calibration.timings):
            return self.with_space()
        is_overridden = {"calibration", "calibration.timings"} & {*origin.overridden}
        with at_key("calibration", "timings"):
            file = open_file(name, "" if is_overridden else origin.folder)
        keys = self.study.calibration.model_copy(update={"timings": file.reference(name)})
        return replace(self, study=self.study.model_copy(update={"calibration": keys}), files=(file,)).with_space()

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        """A scenario's seed draws a mix, or is the number of a mix in the file of timings."""
        study, keys = self.study, self.study.calibration
        if keys.timings:
            seeds = np.random.default_rng(study.seed).permutation(len(_timed(keys))).tolist()
        else:
            seeds = list(range(study.seed, study.seed + keys.mixes))
        if len(seeds) == 1 and study.has_held_out:
            raise BadKeyError(("periods", "train"), "there is one mix, so none can be held out. Set it to 1.")
        fitted = min(max(1, round(study.periods.train * len(seeds))), len(seeds) - study.has_held_out)
        return tuple(Scenario("train" if at < fitted else "held_out", seed) for at, seed in enumerate(seeds))

    def check(self) -> None:
        super().check()
        self.study.check_all_read(corners(self.study))
        if self.study.calibration.timings:
            for params in corners(self.study):
                _timed(calibration_of(self.study.changed(params)))

    def warm_up(self) -> None:
        if not self.study.calibration.timings:
            _measure(Calibration(topology="dragonfly:p=2,a=3,h=1", duration=100, tapers=(1,)), 0)

    def simulate(self, settings: Settings, number: int) -> _MeasuredMix:
        keys, seed = calibration_of(settings), self.scenarios[number].seed
        jobs = _timed(keys)[seed] if keys.timings else _measure(keys, seed)
        slowdown = jobs["slowdown"].to_numpy()
        return _MeasuredMix({"mean_job_slowdown": np.nanmean(slowdown), "max_job_slowdown": np.nanmax(slowdown)}, jobs)

    def keeps_tables(self, is_held_out_pick: bool) -> bool:
        return True


def _timed(keys: Calibration) -> list[pa.Table]:
    with at_key("calibration", "timings"):
        mixes = open_file(keys.timings or "").parsed(read_timings, keys.shape.nodes)
    return [mixes[name] for name in sorted(mixes)]


def _measure(keys: Calibration, seed: int) -> pa.Table:
    from sim_engine.models.calibration.mixes import measure_mix

    return measure_mix(keys, seed)
