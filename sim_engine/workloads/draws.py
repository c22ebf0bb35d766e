"""Which stretch of a period is put where in a replica. All times count from the period's start.

The period is bent into a circle of whole cycles, such as weeks, so that its ends are drawn as often as its middle. The
part of a cycle that is left over takes the place of the same hours in a random cycle, or sits the draw out.
"""

import math
from typing import NamedTuple

import numpy as np

from sim_engine.native import Floats, Ints

_ORDERS = 64  # that are tried to keep a block apart from its repeats
_LAGS = 3  # the blocks before each that count in this


class Stretches(NamedTuple):
    """The jobs from `begin` up to `end` move by `shift`. Each has a row for each group of jobs that is drawn apart."""

    begin: Floats
    end: Floats
    shift: Floats


class Circle(NamedTuple):
    """A period of `span` seconds, whose blocks have `per_block` cycles each."""

    span: float
    cycle: float
    per_block: int

    @property
    def cycles(self) -> int:
        return int(self.span // self.cycle)

    def slots(self, begin: float, end: float) -> int:
        """How many cycles must be drawn to fill this time."""
        return math.ceil(end / self.cycle) - math.floor(begin / self.cycle) + 1

    def with_repeats(self, random: np.random.Generator, slots: int) -> Ints:
        """Cycles in blocks that begin anywhere, drawn with replacement.

        A block that followed itself would show a predictor the very jobs that come next. So the blocks are put in an
        order that parts the repeats, which leaves the variance of any sum over jobs as it is.
        """
        cycles, size = self.cycles, self.per_block
        skipped = int(random.integers(size))
        count = -(-(slots + skipped) // size)
        firsts = (random.random(count) * cycles).astype(np.int64)
        orders = random.permuted(np.tile(firsts, (_ORDERS, 1)), axis=1)
        shared = np.zeros(_ORDERS)
        for lag in range(1, _LAGS + 1):
            apart = (orders[:, lag:] - orders[:, :-lag]) % cycles
            shared += (size - np.minimum(apart, cycles - apart)).clip(0).sum(axis=1) / 8**lag
        return ((orders[shared.argmin(), :, None] + np.arange(size)) % cycles).reshape(1, -1)[:, skipped:][:, :slots]

    def without_repeats(self, random: np.random.Generator, slots: int) -> Ints:
        """All cycles in shuffled blocks. They come round again only when none is left."""
        cycles, block = self.cycles, np.arange(self.cycles) // self.per_block
        order = np.argsort(random.random(block[-1] + 1)[block], kind="stable")
        turned, skipped = int(random.random() * cycles), int(random.integers(self.per_block))
        return (order[None, (skipped + np.arange(slots)) % cycles] + turned) % cycles

    def for_each(self, random: np.random.Generator, slots: int, groups: int) -> Ints:
        """For each group, all cycles in an order of its own: one shuffle, which it enters and turns at random."""
        entered, turned = random.integers(self.cycles, size=(2, groups, 1))
        return (random.permutation(self.cycles)[(entered + np.arange(slots)) % self.cycles] + turned) % self.cycles

    def stretches(self, random: np.random.Generator, drawn: Ints, begin: float, end: float) -> Stretches:
        """Fill the time from `begin` to `end` with the drawn cycles, which are cut at a random hour."""
        cycle, cycles = self.cycle, self.cycles
        left, cut, replaced = self.span % cycle, random.random() * cycle, int(random.random() * (cycles + 1))
        phases, slots = np.array(sorted([0, left, cut, cycle])), drawn.shape[1] - 1
        slot, low, high = np.repeat(np.arange(slots), 3), np.tile(phases[:-1], slots), np.tile(phases[1:], slots)
        target = (math.floor(begin / cycle) + slot) * cycle
        low, high = np.maximum(low, begin - target), np.minimum(high, end - target)
        slot, target, low, high = (values[low < high] for values in (slot, target, low, high))
        is_early = low < cut  # it ends a cycle that began in the slot before
        source = (drawn[:, slot + ~is_early] + is_early) % cycles
        source = np.where((low < left) & (source == replaced), cycles, source)
        stop = np.where(high == cycle, (source + 1) * cycle, source * cycle + high)  # no rounding may leave a gap
        return Stretches(source * cycle + low, stop, target - source * cycle)

    def in_place(self, begin: float, end: float) -> Stretches:
        """The period itself. A longer time repeats its whole cycles."""
        if end <= self.span:
            return Stretches(np.array([[begin]]), np.array([[end]]), np.zeros((1, 1)))
        shift = np.arange(0, end, whole := self.cycles * self.cycle)[None]
        return Stretches(np.maximum(begin - shift, 0), np.minimum(end - shift, whole), shift)
