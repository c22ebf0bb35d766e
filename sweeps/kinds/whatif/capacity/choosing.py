"""Choosing the best purchase, and the cheapest that is about as good. docs/models/capacity.md describes how."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sim_engine.base.units import MINUTE
from sweeps.kinds.whatif.capacity.baskets import Basket, Shop
from sweeps.kinds.whatif.capacity.goal import STOPPED, Reading
from sweeps.kinds.whatif.capacity.probes import Probe, Rounds, mean_wait

FIRST_REPLICA = 1000  # the study's table has those from 0 on, which must have no part in the choice
SCOUTING, RACING = 2, 6  # the replicas on which every purchase is tried, and those on which the contenders are

_FOR_RACES = 0.2  # of the replays
_FOR_THE_BEST = 0.6  # of the other replays
_LEVELS = (0.85, 0.7, 0.55, 0.4, 0.25, 0.12)  # shares of the budget at which the front is sought
_FINEST_STEP = 1 / 32
_WORTHWHILE = 0.9  # after a round that has not cut the wait to this share, the step is halved
_CONTENDERS = 5


def is_about_as_good(wait: float, best: float, tolerance: float) -> bool:
    """Whether a wait exceeds the best by at most this share, or by at most a minute."""
    return wait <= best + max(tolerance * best, MINUTE) and math.isfinite(wait)


@dataclass
class Chooser:
    """All purchases are tried on the same replicas, so that they meet the same demand."""

    shop: Shop
    budget: float
    tolerance: float
    replays: int  # the most
    probe: Callable[[Basket, int], Probe]
    readings: dict[Basket, list[Reading]] = field(default_factory=dict)
    failed: int = 0
    is_exhaustive: bool = False

    @property
    def used(self) -> int:
        return sum(map(len, self.readings.values()))

    def wait(self, basket: Basket, replicas: int = SCOUTING) -> float:
        wait = mean_wait(self.readings[basket][:replicas])
        return math.inf if math.isnan(wait) else wait

    def falls_behind(self, basket: Basket, replicas: int = SCOUTING) -> bool:
        readings = self.readings[basket][:replicas]
        return 2 * sum(reading.falls_behind for reading in readings) > len(readings)

    def _ranked(self, baskets: Iterable[Basket], replicas: int = SCOUTING) -> list[Basket]:
        return sorted(baskets, key=lambda basket: (self.wait(basket, replicas), self.shop.cost(basket), basket))

    def _best_within(self, money: float) -> Basket:
        return self._ranked(basket for basket in self.readings if self.shop.is_within(basket, money))[0]

    def front(self) -> list[Basket]:
        """By rising cost, the purchases whose wait is shorter than that of every cheaper one."""
        front = [self.shop.nothing]
        for basket in sorted(self.readings, key=lambda basket: (self.shop.cost(basket), self.wait(basket), basket)):
            if self.wait(basket) < self.wait(front[-1]):
                front.append(basket)
        return front

    def _replay(self, baskets: Iterable[Basket], until: float, replicas: int = SCOUTING) -> Rounds[None]:
        """Bring each up to this many replicas, as long as no more than `until` replays are used in all."""
        wanted, left = list[tuple[Basket, int]](), until - self.used
        for basket in dict.fromkeys(baskets):
            missing = range(len(self.readings.get(basket, ())), replicas)
            if len(wanted) + len(missing) <= left:
                wanted += [(basket, FIRST_REPLICA + at) for at in missing]
        readings = (yield [self.probe(*item) for item in wanted]) if wanted else []
        for (basket, _), reading in zip(wanted, readings, strict=True):
            self.readings.setdefault(basket, []).append(reading or STOPPED)
            self.failed += reading is None

    def choose(self) -> Rounds[tuple[Basket, Basket]]:
        """The best purchase, and the cheapest that is about as good."""
        until = self.replays - max(_FOR_RACES * self.replays, 3 * (RACING - SCOUTING))
        every = list(itertools.islice(self.shop.all_within(self.budget), int(until // SCOUTING) + 1))
        self.is_exhaustive = len(every) * SCOUTING <= until
        if self.is_exhaustive:
            yield from self._replay(every, until)
        else:
            yield from self._explore(until)
        best = yield from self._race_for_best()
        return best, (yield from self._race_for_cheapest(best))

    def _explore(self, until: float) -> Rounds[None]:
        """From the whole budget downwards, since the replays with the fewest nodes are the slowest."""
        yield from self._replay([self.shop.nothing, *self.shop.starts(self.budget)], until)
        yield from self._improve(self.budget, 1 / 4, _FINEST_STEP, _FOR_THE_BEST * until)
        best = above = self._best_within(self.budget)
        levels = [share * self.shop.cost(best) for share in _LEVELS]
        for money in itertools.chain(levels, (levels[-1] / 2**halved for halved in range(1, 20))):
            is_wanted = money >= levels[-1] or self._cheapest_like(best) == above
            if not is_wanted or money < min(self.shop.prices) or self.wait(above) == math.inf:
                break
            yield from self._replay(self.shop.trimmed(above, money), until)
            above = self._best_within(money)
        yield from self._bisect(until)
        for money in levels[1::2]:
            yield from self._improve(money, 1 / 4, 1 / 4, until)

    def _improve(self, money: float, step: float, finest: float, until: float) -> Rounds[None]:
        """A pattern search over the ways to spend this much. The best way often lies between the leaders."""
        while step >= finest and self.wait(best := self._best_within(money)) < math.inf:
            yield from self._replay(self.shop.neighbours(best, money, step), until)
            leaders = self._ranked(basket for basket in self.readings if self.shop.is_within(basket, money))
            yield from self._replay((self.shop.between(leaders[:count], money) for count in (2, 3)), until)
            if not self.wait(self._best_within(money)) < _WORTHWHILE * self.wait(best):
                step /= 2

    def _cheapest_like(self, best: Basket) -> Basket:
        like = (own for own in self.front() if is_about_as_good(self.wait(own), self.wait(best), self.tolerance))
        return next(like, best)

    def _bisect(self, until: float) -> Rounds[None]:
        """Look for a cheaper purchase that is about as good, in ever smaller steps."""
        saving = 1 / 4
        while saving >= _FINEST_STEP and any(cheapest := self._cheapest_like(best := self._best_within(self.budget))):
            money = (1 - saving) * self.shop.cost(cheapest)
            yield from self._replay(self.shop.trimmed(cheapest, money), until)
            if saving == 1 / 8:
                yield from self._improve(money, saving, saving, until)
            if saving == 1 / 16 and self._cheapest_like(best) == cheapest:
                yield from self._replay(self.shop.exchanged(cheapest, money), until)
            if self._cheapest_like(best) == cheapest:
                saving /= 2

    def _race_for_best(self) -> Rounds[Basket]:
        """The lowest of many noisy waits is partly luck, so the leaders run on more replicas."""
        leaders = [own for own in self._ranked(self.readings)[:_CONTENDERS] if self.wait(own) < math.inf]
        yield from self._replay(leaders, (self.used + self.replays) / 2, RACING)
        raced = [own for own in leaders if len(self.readings[own]) == RACING]
        return self._ranked(raced, RACING)[0] if raced else self.shop.nothing

    def _race_for_cheapest(self, best: Basket) -> Rounds[Basket]:
        """Halve the cheaper part of the front, on the replicas on which the best has won."""
        cheaper = [
            own
            for own in self.front()
            if self.shop.cost(own) < self.shop.cost(best)
            and is_about_as_good(self.wait(own), self.wait(best), 2 * self.tolerance + 0.05)
        ]
        found = best
        while cheaper and self.used + RACING - SCOUTING <= self.replays:
            middle = cheaper[at := (len(cheaper) - 1) // 2]
            yield from self._replay([middle], self.replays, RACING)
            keeps_up = self.falls_behind(middle, RACING) <= self.falls_behind(best, RACING)
            if keeps_up and is_about_as_good(self.wait(middle, RACING), self.wait(best, RACING), self.tolerance):
                found, cheaper = middle, cheaper[:at]
            else:
                cheaper = cheaper[at + 1 :]
        return found
