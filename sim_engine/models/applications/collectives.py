"""Collectives as steps. In a step a member starts one send, one receive or both, and waits for them.

Members are numbered from 0 to `count`, and a root is member 0.
"""

from collections.abc import Iterator

NOBODY = -1

Steps = Iterator[tuple[int, int, int]]  # to whom, how many bytes, and from whom


def barrier(me: int, count: int, size: int) -> Steps:
    """A dissemination barrier."""
    for level in range((count - 1).bit_length()):
        yield (me + (1 << level)) % count, size, (me - (1 << level)) % count


def broadcast(me: int, count: int, size: int) -> Steps:
    """Down a binomial tree, the largest subtree first."""
    if me:
        yield NOBODY, 0, me & (me - 1)
    for level in reversed(range((me & -me).bit_length() - 1 if me else (count - 1).bit_length())):
        if me + (1 << level) < count:
            yield me + (1 << level), size, NOBODY


def reduce(me: int, count: int, size: int) -> Steps:
    """Up the same tree."""
    for child, _, parent in reversed(list(broadcast(me, count, size))):
        yield parent, size, child


def ring(me: int, count: int, size: int) -> Steps:
    """Each of `count` pieces goes round once to be summed, and once to be shared."""
    piece, larger = divmod(size, count)
    for step in range(2 * (count - 1)):
        yield (me + 1) % count, piece + ((me - step) % count < larger), (me - 1) % count


def recursive_doubling(me: int, count: int, size: int) -> Steps:
    """Members beyond the largest power of two hand their share to a partner, and get the result back."""
    levels = count.bit_length() - 1
    partner = me ^ (1 << levels)
    if partner < me:
        yield partner, size, partner
        return
    if partner < count:
        yield NOBODY, 0, partner
    for level in range(levels):
        yield me ^ (1 << level), size, me ^ (1 << level)
    if partner < count:
        yield partner, size, NOBODY


def tree(me: int, count: int, size: int) -> Steps:
    """Up a binary tree and down again."""
    children = [child for child in (2 * me + 1, 2 * me + 2) if child < count]
    for child in children:
        yield NOBODY, 0, child
    if me:
        yield (me - 1) // 2, size, (me - 1) // 2
    for child in children:
        yield child, size, NOBODY


def all_to_all(me: int, count: int, size: int) -> Steps:
    for shift in range(1, count):
        yield (me + shift) % count, size, (me - shift) % count


ALLREDUCES = {"recursive-doubling": recursive_doubling, "ring": ring, "tree": tree}
