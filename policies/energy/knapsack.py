"""For each number of processors that some of a window's jobs add up to, the subset with the least power."""

from policies.windows.window import MARGIN, Window, bit_of
from sim_engine.core.state import View
from sim_engine.native import Block, Floats, Ints, call_python, compiled, floats, ints

MAX_SUMS = 1 << 20  # as many as 20 candidates can have; once there are this many, later candidates are left out


class SubsetSums(Block):
    """Entries `first` to `stop`, by rising processors. Only sums that occur are kept, so no size is too large."""

    processors: Ints
    power: Floats
    subset: Ints
    first: int
    stop: int


def new_sums() -> SubsetSums:
    return SubsetSums(processors=ints(), power=floats(), subset=ints())


@compiled
def least_power(sums: SubsetSums, view: View, window: Window, power: Floats) -> None:
    """`power` is per candidate. Of subsets that tie, the one with the earlier jobs is kept."""
    sums.first, sums.stop = 0, 1
    sums.processors[0], sums.power[0], sums.subset[0] = 0, 0.0, 0
    for at in range(window.candidates):
        size, first, stop = view.size[window.candidate[at]], sums.first, sums.stop
        if stop - first >= MAX_SUMS:
            break
        out = sums.first = 0 if first >= 2 * (stop - first) else stop
        while len(sums.power) < out + 2 * (stop - first):
            call_python(sums, "grow")
        left = taken = first  # merge the subsets that leave this job with those that take it
        while True:
            without = sums.processors[left] if left < stop else view.free + 1
            within = sums.processors[taken] + size if taken < stop else view.free + 1
            if min(without, within) > view.free:
                break
            least, subset = (sums.power[left], sums.subset[left]) if without <= within else (0.0, 0)
            if within <= without:
                other, rival = sums.power[taken] + power[at], sums.subset[taken] | bit_of(window, at)
                tied = abs(other - least) <= abs(least) * (MARGIN - 1)
                if within < without or (rival > subset if tied else other < least):
                    least, subset = other, rival
            sums.processors[out], sums.power[out], sums.subset[out] = min(without, within), least, subset
            out, left, taken = out + 1, left + (without <= within), taken + (within <= without)
        sums.stop = out
