"""The search for a purchase: choose on some replicas, and measure the choice on others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sweeps.kinds.whatif.capacity.baskets import Basket, Shop
from sweeps.kinds.whatif.capacity.choosing import Chooser
from sweeps.kinds.whatif.capacity.goal import STOPPED, Goal, Reading
from sweeps.kinds.whatif.capacity.probes import (
    FLOOR,
    Anchor,
    Finding,
    Probe,
    Rounds,
    jackknife_variance,
    log_wait,
    logs_left_out,
    mean_wait,
    reach_of,
)
from sweeps.kinds.whatif.capacity.schema import Purchase
from sweeps.scenarios.change import Change

# Rows of the study's table
NOTHING, BEST, CHEAPEST, HOLDING = "no purchase", "best purchase", "cheaper purchase", "smallest purchase"


@dataclass(frozen=True)
class PurchaseSearch:
    keys: Purchase
    base: Change  # with the demand to buy for
    goal: Goal
    replicas: int
    about: dict[str, Any]  # the question, for the record
    key = "purchase"

    @cached_property
    def shop(self) -> Shop:
        offers = self.keys.nodes.values()
        return Shop(tuple(own.price for own in offers), tuple(own.most or math.inf for own in offers))

    @property
    def changes_to_check(self) -> list[Change]:
        """Every type at once, each in the largest number that the budget pays for."""
        kinds = range(len(self.keys.nodes))
        return [self.change(tuple(max(1, self.shop.affordable(kind, self.keys.budget)) for kind in kinds))]

    def change(self, basket: Basket) -> Change:
        offers = zip(self.keys.nodes.values(), basket, strict=True)
        bought = [offer.nodes(count) for offer, count in offers if count]
        return self.base.model_copy(update={"add_nodes": (*self.base.add_nodes, *bought)}) if bought else self.base

    def run(self) -> Rounds[Finding]:
        def probe(basket: Basket, replica: int) -> Probe:
            return Probe(self.change(basket), replica, self.goal)

        chooser = Chooser(self.shop, self.keys.budget, self.keys.tolerance, self.keys.replays, probe)
        best, cheapest = yield from chooser.choose()
        nothing, fresh = self.shop.nothing, dict[Basket | None, list[Reading]]()
        is_today, failed = self.base == Change(), []

        def measure(*baskets: Basket | None) -> Rounds[None]:
            """On the replicas of the study's table. None stands for today."""
            changes = {own: Change() if own is None else self.change(own) for own in baskets if own not in fresh}
            wanted = [(own, at) for own in changes for at in range(self.replicas)]
            readings = (yield [Probe(changes[own], at, self.goal) for own, at in wanted]) if wanted else []
            for (own, _), reading in zip(wanted, readings, strict=True):
                fresh.setdefault(own, []).append(reading or STOPPED)
                failed.append(reading is None)

        yield from measure(nothing, best, cheapest, nothing if is_today else None)
        today, front = fresh.get(None, fresh[nothing]), chooser.front()
        anchor = Anchor.of(today)
        as_today = (own for own in front if chooser.wait(own) <= mean_wait(today) and not chooser.falls_behind(own))
        holding = None if is_today else next(as_today, None)
        holding = holding if holding and 0 < self.shop.cost(holding) < self.shop.cost(cheapest) else None
        yield from measure(holding or nothing)

        def measured(basket: Basket) -> dict[str, Any]:
            behind = 2 * sum(reading.falls_behind for reading in fresh[basket]) > self.replicas
            found: dict[str, Any] = {"wait": anchor.shown(mean_wait(fresh[basket]))}
            found |= _interval(fresh[basket], today, anchor)
            against = {"against_base": nothing, "against_best": best}
            found |= {key: _interval(fresh[basket], fresh[other], anchor) for key, other in against.items()}
            return self._described(basket) | found | {"falls_behind": behind}

        def tried(basket: Basket) -> dict[str, Any]:
            found = {"wait": anchor.shown(chooser.wait(basket)), "falls_behind": chooser.falls_behind(basket)}
            return self._described(basket) | found | {"on_front": basket in front}

        record = self.about | {
            "today_wait": anchor.shown(mean_wait(today)),
            "base": measured(nothing),
            "best": measured(best),
            "cheapest": measured(cheapest),
            "as_today": holding and measured(holding),
            "is_exhaustive": chooser.is_exhaustive,
            "replays": chooser.used + len(failed),
            "failed_replays": chooser.failed + sum(failed),
            "tried": [*map(tried, sorted(chooser.readings, key=lambda own: (self.shop.cost(own), own)))],
        }
        rows = {NOTHING: self.base} if self.keys.demand else {}
        rows |= {BEST: self.change(best)} if any(best) else {}
        rows |= {CHEAPEST: self.change(cheapest)} if cheapest not in (best, nothing) else {}
        return Finding(rows | ({HOLDING: self.change(holding)} if holding else {}), record)

    def _described(self, basket: Basket) -> dict[str, Any]:
        nodes = {name: count for name, count in zip(self.keys.nodes, basket, strict=True) if count}
        return {"nodes": nodes, "cost": self.shop.cost(basket)}


def _interval(ours: Sequence[Reading], theirs: Sequence[Reading], anchor: Anchor) -> dict[str, float | None]:
    """The 95% interval of our wait, given theirs on the same replicas."""
    wait = mean_wait(ours)
    if not math.isfinite(wait + mean_wait(theirs)):
        return {"low": None, "high": None}
    by_replica = log_wait([own.wait for own in ours]) - log_wait([own.wait for own in theirs])
    of_period = jackknife_variance(logs_left_out(ours) - logs_left_out(theirs))
    of_chance = np.var(by_replica, ddof=1) / len(by_replica) if len(by_replica) > 1 else 0
    reach = min(reach_of(of_period + of_chance, [*ours, *theirs]), 100)
    low, high = (max((wait + FLOOR) * math.exp(sign * reach) - FLOOR, 0.0) if reach else wait for sign in (-1, 1))
    return {"low": anchor.shown(low), "high": anchor.shown(high)}
