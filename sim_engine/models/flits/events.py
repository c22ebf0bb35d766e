"""What travels along links, each as one word in a timing wheel of the coming cycles."""

from sim_engine.models.flits.state import NONE, Fabric, take
from sim_engine.native import inlined

EVENT_KINDS = 4
FLIT, CREDIT, EJECTED, FEEDBACK = range(EVENT_KINDS)
CHUNK = 64
PLACE_BITS = 26  # for a channel, or an entry of the Q tables
MAX_VALUE = (1 << 34) - 1


@inlined
def slot_of(fabric: Fabric, cycle: int, kind: int) -> int:
    """Each kind has its own list, since branching on the kind of each event costs more than handling it."""
    return (cycle * EVENT_KINDS + kind) & (len(fabric.wheel.ends) - 1)


@inlined
def place_of(word: int) -> int:
    return word & ((1 << PLACE_BITS) - 1)


@inlined
def value_of(word: int) -> int:
    return word >> PLACE_BITS


@inlined
def schedule(fabric: Fabric, cycle: int, kind: int, place: int, value: int) -> None:
    wheel, chunks, slot = fabric.wheel, fabric.wheel.chunks, slot_of(fabric, cycle, kind)
    end = wheel.ends[slot]
    if end & (CHUNK - 1) == 0:
        chunk = take(chunks)
        chunks.next[chunk] = end // CHUNK - 1 if end else NONE
        end = chunk * CHUNK
    chunks.words[end] = value << PLACE_BITS | place
    wheel.ends[slot] = end + 1
    wheel.pending += 1
