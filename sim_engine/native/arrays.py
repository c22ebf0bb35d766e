"""Arrays of zeros, in the two types that blocks hold."""

import numpy as np

from sim_engine.native.block import Floats, Ints

ROOM = 256  # the first length of arrays that grow on demand; a multiple of the queue's GROUP


def ints(length: int = ROOM) -> Ints:
    return np.zeros(length, np.int64)


def floats(length: int = ROOM) -> Floats:
    return np.zeros(length, np.float64)
