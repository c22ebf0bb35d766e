"""The mean, variance and quantiles of a stream of positive values whose weights decay with time."""

import math

import numpy as np

from sim_engine.native import Block, Floats, compiled, inlined

_PER_DOUBLING = 8  # bins, so a quantile is at most 9% too high
_BINS = 32 * _PER_DOUBLING  # the first takes all values up to 1, and the last all from 2**32 on


class Decayed(Block):
    half_life: float
    times: Floats
    values: Floats
    weight: float
    mean: float
    squares: float  # the weighted sum of squared deviations
    bin_weight: Floats
    bin_top: Floats  # the largest value seen in the bin

    @property
    def variance(self) -> float:
        return self.squares / self.weight

    def quantile(self, share: float) -> float:
        passed = self.bin_weight.cumsum()
        return float(self.bin_top[np.searchsorted(passed, share * passed[-1])])


@inlined
def decay(elapsed: float, half_life: float) -> float:
    """The share of a weight that is left after this time."""
    return 0.5 ** (elapsed / half_life) if elapsed > 0 else 1.0


@compiled
def _add_all(decayed: Decayed) -> None:
    for at in range(len(decayed.times)):
        left, value = decay(decayed.times[at] - decayed.times[max(at - 1, 0)], decayed.half_life), decayed.values[at]
        decayed.weight = decayed.weight * left + 1
        step = value - decayed.mean
        decayed.mean += step / decayed.weight
        decayed.squares = decayed.squares * left + step * step * (1 - 1 / decayed.weight)
        for place in range(_BINS):
            decayed.bin_weight[place] *= left
        place = min(math.ceil(_PER_DOUBLING * math.log2(max(value, 1.0))), _BINS - 1)
        decayed.bin_weight[place] += 1
        decayed.bin_top[place] = max(decayed.bin_top[place], value)


def decayed_over(times: Floats, values: Floats, half_life: float) -> Decayed:
    """The statistics after one pass over values at ascending times."""
    decayed = Decayed.zeros(_BINS, half_life=half_life, times=times, values=values)
    _add_all(decayed)
    return decayed
