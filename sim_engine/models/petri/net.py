"""A simulator of timed coloured Petri nets."""

import heapq
import itertools
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple


class Token(NamedTuple):
    place: "Place"
    colour: Any
    delay: float


class Place:
    """Holds tokens whose colours are of one type. Those whose time has come are ready.

    Tokens are offered in the order of their `key`, which must be unique in the place, or else in that of arrival.
    """

    def __init__(self, name: str, kind: type = NoneType, key: Callable[[Any], Hashable] | None = None) -> None:
        self.name, self.kind, self.key = name, kind, key
        self._tokens: dict[Any, tuple[int, Any]] = {}  # by key: a serial number and the colour
        self._ready: list[Any] = []  # keys, sorted

    def __call__(self, colour: Any, delay: float = 0.0) -> Token:
        """A token for this place, which is ready after `delay`."""
        return Token(self, colour, delay)

    def __len__(self) -> int:
        return len(self._tokens)

    def __iter__(self) -> Iterator[Any]:
        return (colour for _, colour in self._tokens.values())

    @property
    def first(self) -> Any:
        return next(iter(self))


@dataclass(frozen=True)
class Arc:
    """An arc from a place to a transition. By default it takes the first ready token."""

    place: Place
    match: Callable[..., Hashable] | None = None  # from the colours of the arcs before it, the key of the token to take
    early: bool = False  # any token will do, ready or not: this is how an activity is cut short
    every: bool = False  # a list of all tokens, ready or not, which may be empty
    read: bool = False  # the token stays


@dataclass(frozen=True)
class Transition:
    """`guard` takes a colour per arc. `fire` takes the time and those, and gives the outputs with their delays."""

    name: str
    arcs: Sequence[Arc]
    fire: Callable[..., Iterable[Token]]
    guard: Callable[..., bool] | None = None
    priority: float = 0  # the highest fires first; among equals, the first listed


class Net:
    """Fires the enabled transitions by priority, and when there are none, moves the clock to the next token's time.

    A guard may depend on its arguments alone, since a transition is tried again only when one of its places changes.
    """

    def __init__(self, transitions: Iterable[Transition], marking: Iterable[Token], now: float = 0.0) -> None:
        self.now = now
        self._transitions = sorted(transitions, key=lambda transition: -transition.priority)
        self._readers: dict[Place, int] = {}  # a bit per transition
        for number, transition in enumerate(self._transitions):
            for arc in transition.arcs:
                self._readers[arc.place] = self._readers.get(arc.place, 0) | 1 << number
        self._untried = (1 << len(self._transitions)) - 1
        self._calendar: list[tuple[float, int, Place, Any]] = []
        self._serials = itertools.count()
        for token in marking:
            self._put(*token)

    def run(self) -> Iterator[Transition]:
        """Yield each transition after it has fired, until none ever can."""
        while self._untried or self._advance():
            lowest = self._untried & -self._untried
            transition = self._transitions[lowest.bit_length() - 1]
            if (binding := self._bind(transition, [], [])) is None:
                self._untried ^= lowest
                continue
            for arc, keys in zip(transition.arcs, binding[0], strict=True):
                for key in () if arc.read else keys:
                    self._take(arc.place, key)
            for token in transition.fire(self.now, *binding[1]):
                self._put(*token)
            yield transition

    def _bind(self, transition: Transition, keys: list[Any], colours: list[Any]) -> tuple[list[Any], list[Any]] | None:
        """Extend a choice of tokens for the first arcs to one for all that passes the guard."""
        if len(keys) == len(transition.arcs):
            return (keys, colours) if transition.guard is None or transition.guard(*colours) else None
        arc = transition.arcs[len(keys)]
        place = arc.place
        if arc.every:
            return self._bind(transition, [*keys, list(place._tokens)], [*colours, list(place)])
        if arc.match:
            key = arc.match(*colours)
            offered = [key] if key in place._tokens and (arc.early or _position(place._ready, key) >= 0) else []
        else:
            offered = sorted(place._tokens) if arc.early else place._ready[:1]
        for key in offered:
            if found := self._bind(transition, [*keys, [key]], [*colours, place._tokens[key][1]]):
                return found
        return None

    def _put(self, place: Place, colour: Any, delay: float) -> None:
        serial = next(self._serials)
        key = place.key(colour) if place.key else serial
        if not isinstance(colour, place.kind):
            raise TypeError(f"{place.name} holds {place.kind.__name__}, not {colour!r}")
        if key in place._tokens or not delay >= 0:
            raise ValueError(f"{place.name} cannot take {colour!r} with delay {delay}: a repeated key, or a bad delay")
        place._tokens[key] = serial, colour
        if not delay:
            insort(place._ready, key)
        elif delay < math.inf:
            heapq.heappush(self._calendar, (self.now + delay, serial, place, key))
        self._untried |= self._readers.get(place, 0)

    def _take(self, place: Place, key: Any) -> None:
        del place._tokens[key]
        if (position := _position(place._ready, key)) >= 0:
            del place._ready[position]
        self._untried |= self._readers[place]

    def _advance(self) -> bool:
        calendar = self._calendar
        while calendar and (not self._untried or calendar[0][0] <= self.now):
            time, serial, place, key = heapq.heappop(calendar)
            if place._tokens.get(key, (None,))[0] == serial:  # else it was taken early
                self.now = time
                insort(place._ready, key)
                self._untried |= self._readers.get(place, 0)
        return bool(self._untried)


def _position(keys: list[Any], key: Any) -> int:
    position = bisect_left(keys, key)
    return position if position < len(keys) and keys[position] == key else -1
