"""Sets of nodes, kept as the bits of a row of words."""

from sim_engine.native import Ints, inlined
from sim_engine.native.bits import count_bits

BITS = 63  # nodes per word; the sign is left clear


@inlined
def count_nodes(nodes: Ints) -> int:
    count = 0
    for word in range(len(nodes)):
        count += count_bits(nodes[word])
    return count


@inlined
def clear(nodes: Ints) -> None:
    for word in range(len(nodes)):
        nodes[word] = 0


@inlined
def copy_nodes(target: Ints, source: Ints) -> None:
    for word in range(len(target)):
        target[word] = source[word]


@inlined
def remove(nodes: Ints, others: Ints, first: int) -> bool:
    """Remove the set that begins at `first` in `others`, and return whether that has changed anything."""
    common = 0
    for word in range(len(nodes)):
        common |= nodes[word] & others[first + word]
        nodes[word] &= ~others[first + word]
    return common != 0


@inlined
def put(nodes: Ints, node: int, is_member: bool) -> None:
    word, bit = node // BITS, 1 << node % BITS
    nodes[word] = nodes[word] & ~bit | bit * is_member
