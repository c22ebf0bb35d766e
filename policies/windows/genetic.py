"""Evolutionary planning: search for the order of the window whose plan has the least predicted cost."""

import math
from typing import Annotated

from pydantic import Field

from policies.registry import Role, register_stage
from policies.rules import looks_ahead
from policies.windows.decoding import Decoder, decode, load_window, new_decoder
from policies.windows.selector import Factor, Generations, Population, Windowed, WindowLength, windowed
from policies.windows.window import MARGIN, Window, WindowSearch, draw, draw_below
from sim_engine.base.documents import Share
from sim_engine.core.state import View
from sim_engine.native import Floats, Ints, address_of, compiled, floats, inlined, ints, move
from sim_engine.streams import uniform

SEEDS = 3  # FCFS, SJF and the previous plan
ELITES, TOURNAMENT = 2, 3
_MEMO = 1 << 12  # how many costs are remembered


class Genetic(WindowSearch):
    """Member m is `window.count` genes from `m * window.count` on. Generations use the two halves in turn."""

    decoder: Decoder
    population: int
    generations: int
    crossover: float
    mutation: float
    exact: bool

    genes: Ints
    cost: Floats  # per member
    best: float  # the cost of the window's picks, which are the last plan until the next search writes its own
    planned: int  # the length of the last plan
    key: Floats  # scratch per seed and place in the window
    taken: Ints  # scratch per place

    # A converged population breeds few new orders, so costs are kept under a 53-bit hash of the search and the order.
    salt: int
    memo_hash: Ints
    memo_cost: Floats

    def prepare(self, window: Window) -> None:
        self.decoder.prepare(window.pooled)


@inlined
def _seed(search: Genetic, view: View, window: Window) -> None:
    count, key = window.count, search.key
    for at in range(count):
        job, rank = window.job[at], 0
        while rank < search.planned and window.pick[rank] != job:
            rank += 1
        key[at], key[count + at], key[2 * count + at] = job, view.estimate[job], rank
    for at in range(SEEDS * count):
        first = rank = at - at % count
        for other in range(first, first + count):
            rank += key[other] < key[at] or (key[other] == key[at] and other < at)
        search.genes[rank] = at - first


@inlined
def _shuffle(search: Genetic, view: View, window: Window, member: int, number: int) -> None:
    """Set a member to the permutation with the given number, or to a random one if the number is negative."""
    genes, first = search.genes, member * window.count
    for at in range(window.count):
        other = draw_below(window, view, at + 1) if number < 0 else number % (at + 1)
        number //= at + 1
        genes[first + at] = genes[first + other]
        genes[first + other] = at


@compiled
def _tournament(search: Genetic, view: View, window: Window, parents: int) -> int:
    winner = -1
    for _ in range(TOURNAMENT):
        rival = parents + draw_below(window, view, search.population)
        winner = rival if winner < 0 or search.cost[rival] < search.cost[winner] else winner
    return winner


@inlined
def _breed(search: Genetic, view: View, window: Window, member: int, parents: int) -> None:
    """Order crossover keeps a stretch of one parent, and fills the rest in the other's order. Mutation swaps two."""
    genes, count, child = search.genes, window.count, member * window.count
    move(genes, child, _tournament(search, view, window, parents) * count, count)
    if draw(window, view) < search.crossover:
        other = _tournament(search, view, window, parents) * count
        one, two = draw_below(window, view, count), draw_below(window, view, count)
        low, high = min(one, two), max(one, two)
        for at in range(count):
            search.taken[genes[child + at]] = low <= at <= high
        source = target = high
        for _ in range(count):
            source = source + 1 if source + 1 < count else 0
            if not search.taken[genes[other + source]]:
                target = target + 1 if target + 1 < count else 0
                genes[child + target] = genes[other + source]
    if draw(window, view) < search.mutation:
        one, two = draw_below(window, view, count), draw_below(window, view, count - 1)
        one, two = child + one, child + two + (two >= one)
        genes[one], genes[two] = genes[two], genes[one]


@inlined
def _elite(search: Genetic, parents: int, other: int) -> int:
    """The best parent other than `other`."""
    best = parents + (other == parents)
    for member in range(parents, parents + search.population):
        best = member if member != other and search.cost[member] < search.cost[best] else best
    return best


@inlined
def _evaluate(search: Genetic, view: View, window: Window, member: int) -> None:
    """Set a member's cost, and make it the window's picks if it is the best so far."""
    count, first, code = window.count, member * window.count, 0
    for at in range(count):
        code ^= int(uniform(search.salt, at * count + search.genes[first + at]) * 2.0**53)
    slot = code & (_MEMO - 1)
    if search.memo_hash[slot] != code:
        search.memo_hash[slot], search.memo_cost[slot] = code, decode(search.decoder, view, window, search.genes, first)
    cost = search.cost[member] = search.memo_cost[slot]
    if cost * MARGIN < search.best or window.picks == 0:
        search.best, search.planned, window.picks = cost, count, count
        for at in range(count):
            window.pick[at] = window.job[search.genes[first + at]]


@compiled
def _genetic(search: Genetic, view: View, window: Window) -> int:
    load_window(search.decoder, view, window)
    _seed(search, view, window)
    search.salt += 1
    size, orders, elite = search.population, 1, -1
    trials = size * (search.generations + 1)
    for at in range(window.count):
        orders = min(orders * (at + 1), trials + 1)
    enumerates = orders <= (trials if search.exact else 1)
    if enumerates or window.candidates == 0:  # if no job of the window can start, the best seed serves
        trials = SEEDS + orders * (window.candidates > 0)

    member = parents = 0
    for trial in range(trials):
        if trial >= SEEDS and (enumerates or trial < size):
            _shuffle(search, view, window, member, trial - SEEDS if enumerates else -1)
        elif trial >= SEEDS and member - (size - parents) < ELITES:
            elite = _elite(search, parents, -1 if member == size - parents else elite)
            move(search.genes, member * window.count, elite * window.count, window.count)
        elif trial >= SEEDS:
            _breed(search, view, window, member, parents)
        _evaluate(search, view, window, member)
        if search.best <= search.decoder.least_cost * MARGIN:
            break
        member += 1
        if member == size or member == 2 * size:
            parents, member = member - size, member % (2 * size)
    return 0


@register_stage(Role.BACKFILL, "genetic", rules=(looks_ahead(sees_machine=True),))
def _build(
    window: Annotated[WindowLength, Field(le=200)] = 20,
    penalty: Annotated[Factor, "The cost of each hour of the longest predicted wait."] = 1.0,
    population: Population = 40,
    generations: Generations = 50,
    crossover: Annotated[Share, "The chance that a child is bred by order crossover."] = 0.9,
    mutation: Annotated[Share, "The chance that two of a child's jobs swap places."] = 0.2,
    exact: Annotated[bool, "Enumerate the orders where that is no more work than the search."] = True,
) -> Windowed:
    """Plan the first `window` jobs in the order with the least predicted slowdown and longest wait; fill the gaps."""
    search = Genetic(
        function=address_of(_genetic),
        reserves=True,
        decoder=new_decoder(window, penalty),
        population=population,
        generations=generations,
        crossover=crossover,
        mutation=mutation,
        exact=exact,
        genes=ints(2 * population * window),
        cost=floats(2 * population),
        best=math.inf,
        key=floats(SEEDS * window),
        taken=ints(window),
        memo_hash=ints(_MEMO) - 1,
        memo_cost=floats(_MEMO),
    )
    return windowed(search, window)
