"""The shipped skeletons: plain patterns of communication, then one round of each real application.

The applications follow those that Union runs. The manual says what is assumed.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from sim_engine.base.documents import Quantity, Whole, lower_case
from sim_engine.base.errors import InputError, excerpt
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.settings import Time

WORD, DOUBLE = 4, 8  # bytes

_ALEXNET_LAYERS = (4_097_000, 16_781_312, 37_752_832, 2_469_696)  # weights: three dense, last first, and all others
_ALEXNET_WEIGHTS = sum(_ALEXNET_LAYERS)
_TRANSPOSES = 13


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


def cosmoflow(
    me: Rank, size: Quantity = WORD * 7_379_200, compute: Time = 0.129, algorithm: Algorithm = "ring"
) -> Operations:
    """A step of training, then one allreduce of the gradients."""
    yield me.compute(compute)
    yield me.allreduce(size, algorithm)


def alexnet(
    me: Rank, size: Quantity = WORD * _ALEXNET_WEIGHTS, compute: Time = 0.1, algorithm: Algorithm = "ring"
) -> Operations:
    """A step of training, in which the ranks agree on a layer and sum its gradients as soon as it has them."""
    for weights in _ALEXNET_LAYERS:
        yield me.compute(compute / len(_ALEXNET_LAYERS))
        yield me.allreduce(WORD)
        yield me.allreduce(size * weights / _ALEXNET_WEIGHTS, algorithm)


def milc(me: Rank, size: Quantity = 497_664, compute: Time = 0, grid: Sides = None) -> Operations:
    """Exchanges on a lattice of four axes, for its even sites and its odd ones, and two sums."""
    for _ in range(2):
        yield me.compute(compute / 2)
        yield from exchange(me, sides_of(me, grid, 4), size)
    for _ in range(2):
        yield me.allreduce(DOUBLE)


def _swaps(me: Rank, sides: Sequence[int], size: float) -> Operations:
    """Exchange messages with one neighbour after another."""
    for axis, step in itertools.product(range(len(sides)), (-1, 1)):
        if sides[axis] > 1:
            yield me.irecv(me.neighbor(sides, axis, -step))
            yield me.send(me.neighbor(sides, axis, step), size)
            yield me.wait()


def lammps(
    me: Rank, size: Quantity = 131_072, mesh: Quantity = 8192, compute: Time = 0, grid: Sides = None
) -> Operations:
    """A time step: ghost atoms, long-range forces by Fourier transforms on a mesh, and small sums."""
    sides = sides_of(me, grid, 3)
    yield me.compute(compute)
    for _ in range(2):
        yield me.allreduce(6 * DOUBLE)
    yield from _swaps(me, sides, size)
    yield from _swaps(me, sides, mesh)
    for turn in range(_TRANSPOSES):
        yield from along_axis(me, sides, turn % len(sides), mesh)
    yield from _swaps(me, sides, 3 * mesh)
    yield me.allreduce(6 * DOUBLE)
    for _ in range(2):
        yield from _swaps(me, sides, size)
    yield me.allreduce(DOUBLE)
    yield me.allreduce(6 * DOUBLE)


def nekbone(me: Rank, points: Count = 144, compute: Time = 0, grid: Sides = None) -> Operations:
    """An iteration of conjugate gradients: three sums, and an exchange over the faces, edges and corners of a box."""
    sides = sides_of(me, grid, 3)
    if len(sides) > 3:
        raise InputError(f"nekbone's grid is a box, and {grid} has {len(sides)} axes. Give up to three.")
    sides = (*sides, 1, 1)[:3]
    strides = [math.prod(sides[:axis]) for axis in range(len(sides))]
    here = [me.rank // stride % side for stride, side in zip(strides, sides, strict=True)]
    ways = [[step for step in (-1, 0, 1) if 0 <= at + step < side] for at, side in zip(here, sides, strict=True)]
    yield me.allreduce(DOUBLE)
    yield me.compute(compute)
    for steps in filter(any, itertools.product(*ways)):
        other = me.rank + sum(step * stride for step, stride in zip(steps, strides, strict=True))
        yield me.irecv(other)
        yield me.isend(other, DOUBLE * points ** steps.count(0))
    yield me.wait()
    for _ in range(2):
        yield me.allreduce(DOUBLE)
