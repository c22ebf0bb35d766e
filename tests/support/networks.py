"""Small networks, and every routing on each that it fits with the most hops that it can take there."""

import pytest

from sim_engine.models.flits.events import CHUNK
from tests.support.system import LONG

long = pytest.mark.skipif(not LONG, reason="runs large networks: set SCHEDLAB_TEST_LONG=1")

SMALL, LARGE = "dragonfly:p=2,a=4,h=2", "dragonfly:p=4,a=8,h=4"
TWO_D = "dragonfly2d:p=1,rows=2,columns=3,column_links=2,h=1,g=5"
PLUS = "dragonfly+:p=2,leaves=3,spines=2,h=6,g=4"

_ROUTINGS = ("min", "valg", "valn", "ugalg", "ugaln", "par")
CASES = [
    *((SMALL, *case) for case in zip(_ROUTINGS, (3, 5, 6, 5, 6, 7), strict=True)),
    *((TWO_D, *case) for case in zip(_ROUTINGS, (5, 8, 10, 8, 10, 11), strict=True)),
    *((PLUS, *case) for case in zip(_ROUTINGS, (3, 4, 6, 4, 6, 6), strict=True)),
    (SMALL, "q-adaptive", 5),
    (PLUS, "fpar", 6),
    ("dragonfly:p=1,a=4,h=2,g=4", "valn", 6),
    ("fattree:k=3,n=3", "min", 4),
    ("fattree:k=3,n=3", "d-mod-k", 4),
    ("torus:shape=6x5x2", "min", 6),
    ("torus:k=8,n=2", "dimension-order", 8),
    ("mesh:shape=5x3,p=2", "min", 6),
    ("mesh:k=3,n=3,p=3", "dimension-order", 6),
]


def places_of_events(wheel, slot):
    """Where the words of one cycle and kind lie, in the order in which the fabric takes them."""
    places, end = [], wheel.ends[slot]
    while end:
        chunk = (end - 1) // CHUNK
        places += range(chunk * CHUNK, end)
        end = (wheel.chunks.next[chunk] + 1) * CHUNK
    return places
