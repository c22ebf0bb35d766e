"""Choosing among the first jobs by their power: under a cap after Wallace et al., by price after Yang et al."""

from collections.abc import Mapping
from typing import Annotated, Any

from policies.energy.expensive_hours import ByCarbon, expensive_hours, expensive_hours_rules
from policies.registry import Role, register_stage
from policies.windows.selector import Patience, SubsetWindowLength, Windowed, windowed
from policies.windows.window import MARGIN, Window, WindowSearch, bit_of, pick_subset
from sim_engine.combinations.rules import Needs, Trait
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch, View
from sim_engine.effects.energy import needs_power
from sim_engine.effects.energy.cap import SLACK, Cap, headroom, no_cap, planned_claim
from sim_engine.effects.energy.model import nodes_for
from sim_engine.effects.energy.profiles import Profiles, expected_watts
from sim_engine.effects.energy.steps import Steps, step_at, value_of
from sim_engine.native import ROOM, Block, Floats, Ints, address_of, call_python, compiled

MAX_SUMS = 1 << 20  # as many as 20 candidates can have; once there are this many, later candidates are left out


class SubsetSums(Block):
    """Entries `first` to `stop`, by rising processors. Only sums that occur are kept, so no size is too large."""

    processors: Ints
    power: Floats
    subset: Ints
    first: int
    stop: int


@compiled
def _least_power(sums: SubsetSums, view: View, window: Window, power: Floats) -> None:
    """For each number of processors that candidates add up to, find the subset of least power. Early jobs win ties."""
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


class ByPower(WindowSearch):
    sums: SubsetSums
    power: Floats  # per candidate


class WithinCap(ByPower):
    cap: Cap

    def connect(self, effects: Mapping[str, Any]) -> None:
        self.cap = effects["power"].cap


class ByPrice(ByPower):
    greedy: bool
    carbon: bool
    profiles: Profiles
    expensive: Steps
    ranking: Batch

    def connect(self, effects: Mapping[str, Any]) -> None:
        self.profiles = effects["power"].use_profiles()
        self.expensive = expensive_hours(effects, self.carbon)


@compiled
def _most_within_cap(search: WithinCap, view: View, window: Window) -> int:
    sums, room = search.sums, max(0.0, headroom(search.cap, view)) * (1 + SLACK)
    for at in range(window.candidates):
        search.power[at] = planned_claim(search.cap, view, window.candidate[at])
    _least_power(sums, view, window, search.power)
    best = sums.stop - 1
    while sums.power[best] > room:
        best -= 1
    pick_subset(window, sums.subset[best])
    return 0


@compiled
def _by_price(search: ByPrice, view: View, window: Window) -> int:
    sums, ranking, profiles = search.sums, search.ranking, search.profiles
    sign = 1 if value_of(search.expensive, step_at(search.expensive, view.now)) else -1
    for at in range(window.candidates):
        job = window.candidate[at]
        ranking.job[at], ranking.key[at] = at, sign * expected_watts(profiles, job)
        search.power[at] = ranking.key[at] * nodes_for(profiles.model, view, job)
    if search.greedy:
        ranking.stop = window.picks = window.candidates
        sort(ranking)
        for at in range(window.candidates):
            window.pick[at] = window.candidate[ranking.job[at]]
        return 0
    _least_power(sums, view, window, search.power)
    best = sums.stop - 1
    for at in range(sums.first, sums.stop if sign < 0 else 0):
        best = at if sums.power[at] < sums.power[best] * MARGIN else best
    pick_subset(window, sums.subset[best])
    return 0


_NEEDS_POWER = needs_power("it chooses jobs by the power that they draw")
_NEEDS_CAP = Needs("a power cap", "it fills that cap", "Give the machine's watts, as with --set power.cap=1e6.")
_BY_PRICE = (
    Trait("a reader of power profiles"),
    *expensive_hours_rules("carbon", "backfill=price-aware always prefers the jobs that draw most"),
)


@register_stage(Role.BACKFILL, "power-cap", rules=(_NEEDS_POWER, _NEEDS_CAP))
def _power_cap(window: SubsetWindowLength = 20, patience: Patience = 20.0) -> Windowed:
    """Of the first `window` jobs, start the subset with the most processors within the power cap; then EASY."""
    search = WithinCap.zeros(window, function=address_of(_most_within_cap), sums=SubsetSums.zeros(ROOM), cap=no_cap())
    return windowed(search, window, patience)


@register_stage(Role.BACKFILL, "price-aware", rules=(_NEEDS_POWER, *_BY_PRICE))
def _price_aware(
    window: SubsetWindowLength = 20,
    patience: Patience = 20.0,
    greedy: Annotated[bool, "Start whatever fits in the order of watts per node, and not the best subset."] = False,
    carbon: ByCarbon = False,
) -> Windowed:
    """Of the first `window` jobs, start those that draw least in expensive hours and most in others; then EASY."""
    search = ByPrice.zeros(
        window,
        function=address_of(_by_price),
        greedy=greedy,
        carbon=carbon,
        profiles=no_cap().profiles,
        expensive=Steps.flat(0),
        ranking=Batch.zeros(window),
        sums=SubsetSums.zeros(ROOM),
    )
    return windowed(search, window, patience)
