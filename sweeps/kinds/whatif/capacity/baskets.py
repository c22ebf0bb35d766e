"""The purchases that a budget allows, and the steps from one to another. A basket has a count for each type of node."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Basket = tuple[int, ...]

_SLACK = 1 + 1e-12  # so that three prices of 0.1 fit into 0.3


@dataclass(frozen=True)
class Shop:
    """Types of node with their prices, and the most of each that may be bought.

    Example:
        >>> list(Shop((2, 3), (9, 1)).all_within(5))
        [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]
    """

    prices: tuple[float, ...]
    most: tuple[float, ...]

    @property
    def nothing(self) -> Basket:
        return (0,) * len(self.prices)

    def cost(self, basket: Sequence[int]) -> float:
        return float(f"{math.fsum(count * price for count, price in zip(basket, self.prices, strict=False)):.15g}")

    def is_within(self, basket: Basket, money: float) -> bool:
        return self.cost(basket) <= money * _SLACK

    def affordable(self, kind: int, money: float, spent: float = 0) -> int:
        return int(max(0, min(self.most[kind], (money * _SLACK - spent) // self.prices[kind])))

    def all_within(self, money: float, begun: Basket = ()) -> Iterator[Basket]:
        if len(begun) == len(self.prices):
            yield begun
            return
        for count in range(self.affordable(len(begun), money, self.cost(begun)) + 1):
            yield from self.all_within(money, (*begun, count))

    def filled(self, basket: Basket, money: float, weights: Sequence[float]) -> Basket:
        """Spend the rest of the money on the types that have a weight, in about those proportions."""
        counts, kinds = list(basket), [kind for kind, weight in enumerate(weights) if weight > 0]

        def room(kind: int) -> int:
            return int(min(self.affordable(kind, money, self.cost(counts)), self.most[kind] - counts[kind]))

        while kinds := [kind for kind in kinds if room(kind)]:
            rest = (money - self.cost(counts)) / sum(weights[kind] for kind in kinds)
            wanted = {kind: rest * weights[kind] / self.prices[kind] for kind in kinds}
            if max(wanted.values()) < 1:
                counts[max(kinds, key=wanted.__getitem__)] += 1
                continue
            for kind in kinds:
                counts[kind] += min(int(wanted[kind]), room(kind))
        return tuple(counts)

    def _only(self, kind: int, amount: int = 1) -> Basket:
        return tuple(amount * (other == kind) for other in range(len(self.prices)))

    def _spending(self, basket: Basket) -> list[float]:
        return [count * price for count, price in zip(basket, self.prices, strict=True)]

    def starts(self, money: float) -> list[Basket]:
        """All on each type in turn, with the change spent on the others, and the same amount on each."""
        evenly = [1] * len(self.prices)
        pure = [self._only(kind, self.affordable(kind, money)) for kind in range(len(self.prices))]
        return [self.filled(basket, money, evenly) for basket in (*pure, self.nothing)]

    def with_count(self, basket: Basket, kind: int, count: int, money: float) -> Basket:
        """That many of one type. The others share the rest of the money as they did."""
        others = [0 if other == kind else amount for other, amount in enumerate(self._spending(basket))]
        evenly = [int(other != kind) for other in range(len(basket))]
        changed = self.filled(self._only(kind, count), money, others if any(others) or count > basket[kind] else evenly)
        return self.filled(changed, money, self._only(kind)) if count > basket[kind] else changed

    def neighbours(self, basket: Basket, money: float, step: float) -> Iterator[Basket]:
        """Move this share of the money, and at least one node, to each type and away from each."""
        for kind, sign in itertools.product(range(len(basket)), (1, -1)):
            count = basket[kind] + sign * max(1, round(step * money / self.prices[kind]))
            if (count := min(max(count, 0), self.affordable(kind, money))) != basket[kind]:
                yield self.with_count(basket, kind, count, money)

    def exchanged(self, basket: Basket, money: float) -> Iterator[Basket]:
        """Ways to come down to this cost with one more node of some type."""
        for kind in (kind for kind, count in enumerate(basket) if count < self.most[kind]):
            more = tuple(count + (other == kind) for other, count in enumerate(basket))
            yield from (own for own in self.trimmed(more, money) if own[kind] > basket[kind])

    def between(self, baskets: Sequence[Basket], money: float) -> Basket:
        """Divide the money as these purchases do on average."""
        return self.filled(self.nothing, money, [*map(sum, zip(*map(self._spending, baskets), strict=True))])

    def trimmed(self, basket: Basket, money: float) -> Iterator[Basket]:
        """Ways to come down to this cost: by saving on each type in turn, and on all alike."""
        for kind in (kind for kind, count in enumerate(basket) if count):
            others = tuple(0 if other == kind else count for other, count in enumerate(basket))
            if self.is_within(others, money):
                count = min(basket[kind], self.affordable(kind, money, self.cost(others)))
                yield tuple(count if other == kind else own for other, own in enumerate(others))
            else:
                yield self.filled(self.nothing, money, self._spending(others))
        yield self.filled(self.nothing, money, self._spending(basket))
