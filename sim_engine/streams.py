"""Named random streams. A draw depends on the seed, the name and its index, never on what else was drawn."""

import hashlib
import math

import numpy as np

from sim_engine.native import inlined


def stream(seed: int, name: str) -> int:
    """The 63-bit seed of one named stream."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:8], "big") >> 1


@inlined
def uniform(stream: int, index: int) -> float:
    """Draw number `index` of a stream, in [0, 1), by the SplitMix64 generator."""
    bits = np.uint64(stream) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def normal(stream: int, index: int) -> float:
    """A standard normal draw from the uniform ones `index` and `index + 1`, by Box and Muller's method."""
    radius = math.sqrt(-2 * math.log(1 - uniform(stream, index)))
    return radius * math.cos(2 * math.pi * uniform(stream, index + 1))
