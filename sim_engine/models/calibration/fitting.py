"""The model's slowdowns for observed mixes, the coefficients that suit them best, and how close they come."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import optimize, stats

from sim_engine.effects.interference.model import Loads, draft, enter, new_loads, round_time
from sim_engine.effects.interference.settings import Coefficients
from sim_engine.effects.interference.traffic import new_traffic
from sim_engine.effects.interference.traits import PATTERNS
from sim_engine.models.calibration.settings import Calibration
from sim_engine.native import Floats

_TYPICAL = np.array(Coefficients(sharing=1, queueing=50, blocking=1))  # where the search starts, and its scale
_MOST = np.array(Coefficients(sharing=100, queueing=1e5, blocking=1e3))
_OUTLIER = 0.1  # errors of the logarithm beyond this count less than their square


class Agreement(NamedTuple):
    median_error: float  # of abs(predicted / observed - 1)
    p90_error: float
    rank_correlation: float  # Spearman's; NaN if either side has one value


class Sample:
    """Mixes, each in place on a network of its own. Arrays are by job that has a time, mix after mix."""

    def __init__(self, keys: Calibration, mixes: Sequence[pa.Table]) -> None:
        network_of = functools.cache(keys.network)
        traffic_of = functools.cache(lambda taper: new_traffic(network_of(taper)))
        self._jobs: list[tuple[Loads, int]] = []
        for mix in mixes:
            jobs, taper = mix.to_pylist(), mix["taper"][0].as_py()
            patterns = np.array([PATTERNS.index(job["pattern"]) for job in jobs])
            overhead, flits = keys.overhead if keys.timings else 0, mix["flits"].to_numpy()
            loads = new_loads(network_of(taper), traffic_of(taper), Coefficients(), overhead, patterns, flits)
            for number, job in enumerate(jobs):
                loads.traffic.ranks[: len(job["nodes"])] = job["nodes"]
                draft(loads, number, len(job["nodes"]))
                enter(loads, number, loads.alone[number] * (1 / job["fraction"] - 1))
                if not math.isnan(job["slowdown"]):
                    self._jobs.append((loads, number))
        every = pa.concat_tables(mixes)
        self.jobs = every.filter(~np.isnan(every["slowdown"].to_numpy()))
        self.observed, self._fraction = (self.jobs[name].to_numpy() for name in ("slowdown", "fraction"))
        self.alone = np.array([loads.alone[job] for loads, job in self._jobs])  # the model's round, in cycles

    def predicted(self, coefficients: Coefficients) -> Floats:
        times = []
        for loads, job in self._jobs:
            loads.sharing, loads.queueing, loads.blocking = coefficients
            times.append(round_time(loads, job, 1.0, 0.0))
        return 1 + self._fraction * (np.array(times) / self.alone - 1)

    def fit(self) -> Coefficients:
        """Fit the coefficients by robust least squares on the logarithms of the slowdowns, to three digits."""

        def errors(scaled: Floats) -> Floats:
            return np.log(self.predicted(Coefficients(*scaled * _TYPICAL)) / self.observed)

        start = np.ones(len(_TYPICAL))
        best = optimize.least_squares(errors, start, bounds=(0, _MOST / _TYPICAL), loss="soft_l1", f_scale=_OUTLIER)
        return Coefficients(*(float(f"{value:.3g}") for value in np.round(best.x, 4) * _TYPICAL))


def agreement(predicted: Floats, observed: Floats) -> Agreement:
    errors = np.abs(predicted / observed - 1)
    correlation = stats.spearmanr(predicted, observed)[0] if np.ptp(predicted) and np.ptp(observed) else math.nan
    return Agreement(float(np.median(errors)), float(np.percentile(errors, 90)), float(correlation))
