"""A hash table of words that keeps its entries in the order of insertion, as Python's dictionaries do."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numba import types

from sim_engine.native.block import Ints, ints
from sim_engine.native.intrinsics import call_python
from sim_engine.native.kernel import compiled, inlined
from sim_engine.native.objects.words import KEY_PARTS, Discards, Words, kind_of, word_for

# An entry has the words of its key, then one that is 1 until it is removed, and then its value.
IS_LIVE, VALUE, ENTRY = range(KEY_PARTS, KEY_PARTS + 3)

_FIRST_ENTRIES = 64


class Table(Words):
    slots: Ints  # the place of an entry's value, or 0. There are twice as many as there is room for entries.
    stop: int  # the place of the next entry
    count: int
    default: int  # the word of a new entry
    makes_arrays: bool  # a new entry gets an array from `_factory` instead

    _kind: Any  # of the values
    _factory: Callable[[], Any] | None

    def kind_at(self, place: int) -> Any:
        return self._kind

    def make_array(self, place: int) -> None:
        assert self._factory
        if kind_of(array := self._factory()) != self._kind:
            raise TypeError("the arrays that a defaultdict makes must all have one type and number of dimensions")
        self.put(place, array.copy(), self._kind)

    def grow(self) -> None:
        """Drop the entries that were removed, and make room for as many again as are left."""
        entries = self.words[: self.stop].reshape(-1, ENTRY)
        live = np.flatnonzero(entries[:, IS_LIVE])
        if self._objects:
            kept = {
                new * ENTRY + VALUE: self._objects.pop(old * ENTRY + VALUE) for new, old in enumerate(live.tolist())
            }
            for place in list(self._objects):
                self.discard(place)
            self._objects = kept
        room = max(_FIRST_ENTRIES, 1 << (2 * len(live) - 1).bit_length())
        self.words, self.slots, self.stop = ints(room * ENTRY), ints(2 * room), len(live) * ENTRY
        self.words[: self.stop] = entries[live].ravel()
        _fill_slots(self)


@inlined
def _slot_of(table: Table, a: int, b: int, c: int, d: int) -> int:
    """The slot that leads to the key's entry, or else the empty one in which that belongs."""
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    bits = np.uint64(a) + odd * (np.uint64(b) + odd * (np.uint64(c) + odd * np.uint64(d)))
    words, mask = table.words, len(table.slots) - 1
    slot = np.int64((bits ^ bits >> half) * odd >> half) & mask
    while table.slots[slot]:
        at = table.slots[slot] - VALUE
        if words[at] == a and words[at + 1] == b and words[at + 2] == c and words[at + 3] == d:
            break
        slot = slot + 1 & mask
    return int(slot)


@compiled
def _fill_slots(table: Table) -> None:
    words = table.words
    for at in range(0, table.stop, ENTRY):
        table.slots[_slot_of(table, words[at], words[at + 1], words[at + 2], words[at + 3])] = at + VALUE


@compiled
def _add(table: Table, a: int, b: int, c: int, d: int) -> int:
    if table.stop == len(table.words):
        call_python(table, "grow")
    words, at = table.words, table.stop
    table.slots[_slot_of(table, a, b, c, d)] = at + VALUE
    words[at], words[at + 1], words[at + 2], words[at + 3] = a, b, c, d
    words[at + IS_LIVE], words[at + VALUE] = 1, table.default
    table.stop += ENTRY
    table.count += 1
    if table.makes_arrays:
        call_python(table, "make_array", at + VALUE)
    return at + VALUE


@inlined
def locate(table: Table, a: int, b: int, c: int, d: int, adds: bool) -> int:
    """The place of the key's value. If there is no such key, that is 0, or a new entry's if `adds`."""
    place = table.slots[_slot_of(table, a, b, c, d)]
    if place and table.words[place - VALUE + IS_LIVE]:
        return place
    return _add(table, a, b, c, d) if adds else 0


@inlined
def remove(table: Table, place: int) -> None:
    table.words[place - VALUE + IS_LIVE] = 0
    table.count -= 1


@compiled
def next_place(table: Table, after: int) -> int:
    """The place of the first value behind the place `after`, or 0. The first of all is behind 0."""
    for place in range(after + ENTRY if after else VALUE, table.stop, ENTRY):
        if table.words[place - VALUE + IS_LIVE]:
            return place
    return 0


def new_table(items: Mapping[Any, Any], key: tuple[Any, ...], value: Any, discards: Discards) -> Table:
    """A table with the items and the default of a dictionary. `key` has a type for each part of a key."""
    table = Table(words=ints(len(items) * ENTRY), slots=ints(0), stop=len(items) * ENTRY, discards=discards)
    table._kind, table._factory, table._objects = value, getattr(items, "default_factory", None), {}
    for at, (parts, item) in zip(range(0, table.stop, ENTRY), items.items(), strict=True):
        table.words[at : at + len(key)] = list(map(word_for, parts if isinstance(parts, tuple) else [parts], key))
        table.words[at + IS_LIVE] = 1
        table.put(at + VALUE, np.ascontiguousarray(item) if isinstance(value, types.Array) else item, value)
    table.count = len(items)
    if table._factory:
        table.makes_arrays = isinstance(value, types.Array)
        table.default = 0 if table.makes_arrays else word_for(table._factory(), value)
    table.grow()
    return table
