"""Choosing among the first jobs by their power: under a cap after Wallace et al., by price after Yang et al."""

from collections.abc import Mapping

from policies.energy.knapsack import Sums, least_power, new_sums
from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from policies.windows import settings
from policies.windows.selector import Windowed, windowed
from policies.windows.window import MARGIN, MAX_SUBSET, Search, Window, pick_subset
from sim_engine.base.errors import InputError
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch, Effect, View
from sim_engine.effects.energy.cap import SLACK, Cap, headroom, no_cap, planned_claim
from sim_engine.effects.energy.meter import meter_in
from sim_engine.effects.energy.model import nodes_for
from sim_engine.effects.energy.profiles import Profiles, expected_watts
from sim_engine.effects.energy.steps import Steps, step_at, value_of
from sim_engine.effects.energy.tariff import dear_hours
from sim_engine.native import Floats, address_of, compiled, floats, ints

PATIENCE = 20.0


class ByPower(Search):
    sums: Sums
    power: Floats  # per candidate


class WithinCap(ByPower):
    cap: Cap

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.cap = meter_in(effects, "power-cap").cap
        if not self.cap.function:
            raise InputError("power-cap needs a cap. Give the machine's watts, as with --set power.cap=1e6.")


class ByPrice(ByPower):
    greedy: bool
    carbon: bool
    profiles: Profiles
    dear: Steps
    ranking: Batch

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.profiles = meter_in(effects, "price-aware").use_profiles()
        self.dear = dear_hours(effects, self.carbon, "price-aware")


@compiled
def _most_within_cap(search: WithinCap, view: View, window: Window) -> int:
    sums, room = search.sums, max(0.0, headroom(search.cap, view)) * (1 + SLACK)
    for at in range(window.candidates):
        search.power[at] = planned_claim(search.cap, view, window.candidate[at])
    least_power(sums, view, window, search.power)
    best = sums.stop - 1
    while sums.power[best] > room:
        best -= 1
    pick_subset(window, sums.subset[best])
    return 0


@compiled
def _by_price(search: ByPrice, view: View, window: Window) -> int:
    sums, ranking, profiles = search.sums, search.ranking, search.profiles
    sign = 1 if value_of(search.dear, step_at(search.dear, view.now)) else -1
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
    least_power(sums, view, window, search.power)
    best = sums.stop - 1
    for at in range(sums.first, sums.stop if sign < 0 else 0):
        best = at if sums.power[at] < sums.power[best] * MARGIN else best
    pick_subset(window, sums.subset[best])
    return 0


def _power_cap(window: int, patience: float) -> Windowed:
    search = WithinCap(function=address_of(_most_within_cap), sums=new_sums(), power=floats(window), cap=no_cap())
    return windowed(search, window, patience)


def _price_aware(window: int, patience: float, greedy: bool, carbon: bool) -> Windowed:
    search = ByPrice(
        function=address_of(_by_price),
        sums=new_sums(),
        power=floats(window),
        greedy=greedy,
        carbon=carbon,
        profiles=no_cap().profiles,
        dear=Steps.flat(0),
        ranking=Batch(job=ints(window), key=floats(window)),
    )
    return windowed(search, window, patience)


_WINDOW = (settings.window_length(MAX_SUBSET), settings.patience(PATIENCE))

register(
    STAGES["backfill"],
    StageKind(
        "power-cap",
        "Of the first `window` jobs, start the subset with the most processors within the power cap; then EASY.",
        _WINDOW,
        _power_cap,
        __file__,
    ),
)
register(
    STAGES["backfill"],
    StageKind(
        "price-aware",
        "Of the first `window` jobs, start the frugal ones in dear hours and the hungry ones in others; then EASY.",
        (
            *_WINDOW,
            Parameter(
                "greedy",
                "bool",
                False,
                meaning="start whatever fits in the order of watts per node, not the best subset",
            ),
            Parameter("carbon", "bool", False, meaning="whether hours are dear by carbon, not by price"),
        ),
        _price_aware,
        __file__,
    ),
)
