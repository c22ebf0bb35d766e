"""Skeletons of plain patterns of communication."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from sim_engine.base.documents import Quantity, Whole, lower_case
from sim_engine.base.errors import InputError, excerpt
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.settings import Time


def _sides(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,5}(x[1-9]\d{0,5}){0,19}", text):
        raise InputError(f"it is {excerpt(text)}, and must be up to 20 sides, such as 4x4x8.")
    return text


Count = Annotated[Whole, Field(ge=1, le=10**6)]
Sides = Annotated[str, lower_case, AfterValidator(_sides)] | None
Algorithm = Annotated[Literal["recursive-doubling", "ring", "tree"], lower_case]


def sides_of(me: Rank, grid: str | None, axes: int) -> Sequence[int]:
    sides = [int(side) for side in grid.split("x")] if grid else me.grid(axes)
    me.neighbor(sides, 0, 0)  # which refuses a grid of another size
    return sides


def exchange(me: Rank, sides: Sequence[int], size: float) -> Operations:
    """Exchange messages with both neighbours along every axis of a periodic grid, all at once."""
    for axis, side in enumerate(sides):
        for step in (-1, 1):
            target, source = me.neighbor(sides, axis, step), me.neighbor(sides, axis, -step)
            if side > 1:
                yield me.irecv(source)
                yield me.isend(target, size)
    yield me.wait()


def along_axis(me: Rank, sides: Sequence[int], axis: int, size: float) -> Operations:
    """Exchange messages with all other ranks in a line of the grid, all at once."""
    for step in range(1, sides[axis]):
        yield me.irecv(me.neighbor(sides, axis, -step))
        yield me.isend(me.neighbor(sides, axis, step), size)
    yield me.wait()


def uniform(me: Rank, rounds: int, size: Quantity = 4096, compute: Time = 0, messages: Count = 4) -> Operations:
    """Each rank sends to random others, drawn anew in each round."""
    if me.ranks < 2:
        raise InputError("uniform needs at least 2 ranks.")
    for _ in range(rounds):
        yield me.compute(compute)
        for shift in me.random.integers(1, me.ranks, messages).tolist():
            yield me.put((me.rank + shift) % me.ranks, size)
        yield me.wait()


def adversarial(
    me: Rank,
    rounds: int,
    size: Quantity = 4096,
    compute: Time = 0,
    messages: Count = 4,
    shift: Count = 1,
    group: Count | None = None,
) -> Operations:
    """Each rank sends to random ranks of a later group, as a contiguous placement would form them."""
    group = group or me.ranks_per_group
    groups = -(-me.ranks // group)
    if shift % groups == 0:
        raise InputError(
            f"with {groups} {'groups' if groups > 1 else 'group'} of {group} ranks, a shift of {shift} leads back to "
            "the sender. Change shift, group or ranks."
        )
    first = (me.rank // group + shift) % groups * group
    for _ in range(rounds):
        yield me.compute(compute)
        for target in me.random.integers(first, min(first + group, me.ranks), messages).tolist():
            yield me.put(target, size)
        yield me.wait()


def stencil(me: Rank, size: Quantity = 4096, compute: Time = 0, grid: Sides = None) -> Operations:
    """Each rank exchanges with its neighbours on a periodic grid, by default of three axes."""
    yield me.compute(compute)
    yield from exchange(me, sides_of(me, grid, 3), size)


def many_to_many(me: Rank, size: Quantity = 4096, compute: Time = 0, grid: Sides = None) -> Operations:
    """Each rank exchanges with all others along the last axis of that grid, all at once."""
    sides = sides_of(me, grid, 3)
    yield me.compute(compute)
    yield from along_axis(me, sides, len(sides) - 1, size)


def ping_pong(me: Rank, size: Quantity = 1024, compute: Time = 0) -> Operations:
    """Each rank of the first half sends to one of the second, which answers."""
    if me.ranks % 2:
        raise InputError(f"ping-pong needs an even number of ranks, not {me.ranks}.")
    partner = (me.rank + me.ranks // 2) % me.ranks
    if partner < me.rank:
        yield me.recv(partner)
    yield me.compute(compute)
    yield me.send(partner, size)
    if partner > me.rank:
        yield me.recv(partner)


def allreduce(
    me: Rank, size: Quantity = 4096, compute: Time = 0, algorithm: Algorithm = "recursive-doubling"
) -> Operations:
    """All ranks sum a vector."""
    yield me.compute(compute)
    yield me.allreduce(size, algorithm)


def all_to_all(me: Rank, size: Quantity = 1024, compute: Time = 0) -> Operations:
    """Each rank sends to every other, one after another."""
    yield me.compute(compute)
    yield me.alltoall(size)


def broadcast(me: Rank, size: Quantity = 4096, compute: Time = 0) -> Operations:
    """Rank 0 reaches all others down a tree."""
    yield me.compute(compute)
    yield me.broadcast(size)


def storage(me: Rank, write: Quantity = 65536, read: Quantity = 0, compute: Time = 0) -> Operations:
    """Each rank reads from an I/O node, computes and writes to one."""
    if read:
        yield me.read(read)
    yield me.compute(compute)
    if write:
        yield me.write(write)
