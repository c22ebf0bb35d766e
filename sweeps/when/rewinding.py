"""Going back to a paused replay again and again, at a fraction of the cost of copying it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sim_engine import Simulation, Workload
from sim_engine.native import Block

_OF_EVERY_BLOCK = ("_table", "_address", "_held", "_retired")
_CONSTANT = (tuple, int, float, str, type(None), Workload, pa.ChunkedArray)


def _blocks(block: Block, seen: set[int]) -> Iterator[Block]:
    if id(block) not in seen:
        seen.add(id(block))
        yield block
        for value in block._held.values():
            for inner in value if isinstance(value, tuple) else [value]:
                yield from _blocks(inner, seen) if isinstance(inner, Block) else ()


def is_in_arrays(state: Block) -> bool:
    """Whether no stage keeps anything in Python that may change, as one that is written in plain Python does."""
    others = (
        value for block in _blocks(state, set()) for name, value in vars(block).items() if name not in _OF_EVERY_BLOCK
    )
    return all(isinstance(value, _CONSTANT) for value in others)


class Rewinder:
    """Each call of `rewound` gives the replay as it was paused, and ends the use of the one that it gave before.

    It writes the saved arrays back in place. A stage that keeps anything else in Python is copied instead.
    """

    def __init__(self, paused: Simulation) -> None:
        self._paused, blocks = paused, list(_blocks(paused.state, set()))
        self._is_in_arrays = is_in_arrays(paused.state)
        self._fields = [(block, dict(block._held), len(block._retired)) for block in blocks]
        arrays = [value for block in blocks for value in (block._table, *block._held.values())]
        self._saved = [
            (own, own.copy()) for own in arrays if isinstance(own, np.ndarray) and own.flags.writeable and own.size
        ]

    def rewound(self) -> Simulation:
        if not self._is_in_arrays:
            return self._paused.copy()
        for block, held, retired in self._fields:  # an array may have been replaced by a longer one
            block._held.update(held)
            del block._retired[retired:]
        for array, saved in self._saved:
            array[...] = saved
        return self._paused
