"""How long the blocks are in which a period is resampled, and by what steps they are shifted."""

import math

import numpy as np

from sim_engine.base.units import DAY, WEEK
from sim_engine.native import Floats

_FEWEST_CYCLES = 6  # in a period, for its blocks to be whole weeks or whole days
_BLOCKS = 8  # a period has at least this many, unless they are single cycles
_MOST_BLOCKS = 10_000  # only a log of centuries would have more
_SPELLS = 2  # typical congested spells fit in a block
_HEADROOM = 0.05  # the least share of its capacity that the fluid queue has to spare, so that it empties


def cycle_of(block: float) -> float:
    """The step by which blocks of this length are shifted.

    Example:
        >>> cycle_of(2 * WEEK) / DAY, cycle_of(3 * DAY) / DAY, cycle_of(5000)
        (7.0, 1.0, 5000)
    """
    return next((cycle for cycle in (WEEK, DAY) if block % cycle == 0), block)


def block_length(arrivals: Floats, work: Floats, span: float) -> float:
    """Whole weeks, else whole days, else an eighth of the period.

    Args:
        arrivals: The seconds from the period's start at which the jobs arrive, in order.
        work: The seconds for which each job would occupy the whole machine.
        span: The length of the period.
    """
    cycle = next((cycle for cycle in (WEEK, DAY) if span >= _FEWEST_CYCLES * cycle), None)
    if cycle is None:
        return float(math.floor(span / _BLOCKS)) if span >= 100 * _BLOCKS else span / _BLOCKS
    wanted = math.ceil(max(_SPELLS * congested_spell(arrivals, work, span), span / _MOST_BLOCKS) / cycle)
    return float(cycle * max(1, min(wanted, span // (_BLOCKS * cycle))))


def congested_spell(arrivals: Floats, work: Floats, span: float) -> float:
    """The length of the busy spell in which a fluid queue has its typical backlog.

    No schedule is made, so no policy decides it. Jobs never pack perfectly, so the queue is served at a rate halfway
    between the load and the full machine.

    Example:
        >>> congested_spell(np.array([0.0, 10, 900]), np.array([150.0, 150, 200]), span=1000)
        400.0
    """
    load = work.sum() / span
    rate = max((1 + load) / 2, load / (1 - _HEADROOM))
    ahead = work.cumsum() - work - rate * arrivals
    found = ahead - np.minimum.accumulate(ahead)  # the backlog that each job meets
    spell = np.cumsum(found <= 0) - 1
    lengths, waiting = np.bincount(spell, work) / rate, np.bincount(spell, work * (found + work / 2))
    order = np.argsort(lengths, kind="stable")
    return float(lengths[order][np.searchsorted(waiting[order].cumsum(), waiting.sum() / 2)])
