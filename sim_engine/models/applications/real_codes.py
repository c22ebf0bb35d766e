"""One round of each application, after those that Union runs. The manual says what is assumed."""

import itertools
import math
from collections.abc import Sequence

from sim_engine.base.documents import Quantity
from sim_engine.base.errors import InputError
from sim_engine.models.applications.patterns import Algorithm, Count, Sides, along_axis, exchange, sides_of
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.settings import Time

WORD, DOUBLE = 4, 8  # bytes

_ALEXNET_LAYERS = (4_097_000, 16_781_312, 37_752_832, 2_469_696)  # weights: three dense, last first, and all others
_ALEXNET_WEIGHTS = sum(_ALEXNET_LAYERS)
_TRANSPOSES = 13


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
