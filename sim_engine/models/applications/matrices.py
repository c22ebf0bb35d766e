"""Measured communication matrices: what the rank of each row sent to the rank of each column."""

import math
from dataclasses import dataclass

import numpy as np

from sim_engine.base.documents import Quantity
from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile, open_file
from sim_engine.models.applications.matrix_files import read_matrix
from sim_engine.models.applications.patterns import Count
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.settings import Time
from sim_engine.native import Floats, Ints

MAX_COUNT = 10**12

_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class MeasuredRun:
    """What ranks sent to each other. The diagonal is left out, since it never reaches the network."""

    size: Floats  # of a pair's mean message
    count: Ints
    steps: int  # the largest count
    largest: float  # of the sizes


def _measured(sizes: DataFile, counts: DataFile | None) -> MeasuredRun:
    total = sizes.parsed(read_matrix)
    count = counts.parsed(read_matrix) if counts else total > 0
    if counts and count.shape != total.shape:
        raise InputError(
            f"{counts.path} has {len(count):,} ranks, and {sizes.path} {len(total):,}. Give one run's files."
        )
    for wrong, what in (
        ((count % 1 != 0) | (count > MAX_COUNT), f"is not a whole number up to {MAX_COUNT:,}"),
        ((count == 0) & (total > 0), f"is 0, where {sizes.path} has bytes"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(f"{counts and counts.path}: the count from rank {row} to rank {column} {what}. Mend it.")
    sent = count.astype(np.int64)
    np.fill_diagonal(sent, 0)
    if not sent.any():
        raise InputError(f"in {sizes.path} no rank sends to another. Is it the right file?")
    size = np.where(sent, total / np.maximum(sent, 1), 0)
    return MeasuredRun(size, sent, int(sent.max()), float(size.max()))


def measured(sizes: str, counts: str | None) -> MeasuredRun:
    return open_file(sizes).parsed(_measured, open_file(counts) if counts else None)


def matrix(
    me: Rank,
    sizes: str,
    counts: str | None = None,
    steps: Count | None = None,
    size: Quantity | None = None,
    compute: Time = 0,
) -> Operations:
    """Each pair's messages, of their mean size, spread evenly over as many steps as the busiest pair has messages."""
    run = measured(sizes, counts)
    if (steps or 0) > run.steps:
        raise InputError(f"steps is {steps:,}, and the matrix has {run.steps:,}. To go on for longer, raise rounds.")
    factor, others = 1 if size is None else size / (run.largest or 1), np.arange(me.ranks)

    def due(count: Ints, pair: Ints, step: int) -> list[int]:
        """Pairs are out of phase, so that the first steps are a fair sample of all."""
        phase = (pair * _GOLDEN % 1 * run.steps).astype(np.int64)
        return np.flatnonzero((phase + step * count) % run.steps < count).tolist()

    for step in range(steps or run.steps):
        yield me.compute(compute)
        for source in due(run.count[:, me.rank], others * me.ranks + me.rank, step):
            yield me.irecv(source)
        targets = due(run.count[me.rank], me.rank * me.ranks + others, step)
        for target in sorted(targets, key=lambda target: target < me.rank):  # so that not all begin with rank 0
            yield me.isend(target, factor * run.size.item(me.rank, target))
        yield me.wait()
