"""The boxes of midplanes that a grid offers, the cables that each takes, and which of them clash."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim_engine.base.errors import InputError, excerpt
from sim_engine.native import Block, Ints

MAX_MIDPLANES = 1024
MAX_AXES = 6
MAX_BOXES = 3000

MIRA = "2x3x4x4"
MIRA_SHAPES = "1x1x1x1,1x1x1x2,1x1x1x4,1x1x2x4,1x1x4x4,2x1x3x4,2x1x4x4,1x2x4x4,1x3x4x4,2x2x4x4,2x3x4x4"

WIRINGS = {"torus": ("torus",), "mesh": ("mesh",), "cfca": ("torus", "relaxed")}
"""The forms of box in each: that of sensitive jobs first, and that of the others last."""

Sides = tuple[int, ...]


class Box(NamedTuple):
    corner: Sides
    sides: Sides
    closed: tuple[bool, ...]  # per axis: whether it is a torus there, and so takes whole rings


class Boxes(Block):
    """Sorted by kind. A kind is a form and a number of midplanes, and a job may have any box of its own kind."""

    first: Ints  # per kind, and one more: its first box
    sizes: int  # kinds in each form
    first_clash: Ints  # per box and kind, and one more
    clash: Ints  # the boxes that have a midplane or a cable in common with it, itself included


def read_sides(text: str) -> Sides:
    parts = text.lower().replace("\N{MULTIPLICATION SIGN}", "x").replace(" ", "").split("x")
    if len(parts) > MAX_AXES or not all(re.fullmatch("[0-9]{1,6}", part) and int(part) for part in parts):
        raise InputError(f"{excerpt(text)} must be up to {MAX_AXES} sides in midplanes, such as {MIRA}.")
    if math.prod(sides := tuple(map(int, parts))) > MAX_MIDPLANES:
        raise InputError(f"{excerpt(text)} has more than {MAX_MIDPLANES:,} midplanes. Count midplanes, not nodes.")
    return sides


@functools.lru_cache(maxsize=16)
def read_shapes(grid: Sides, text: str | None) -> tuple[Sides, ...]:
    """The shapes on offer, smallest first. A single number stands for every shape with that many midplanes."""
    every = list(itertools.product(*(range(1, side + 1) for side in grid)))
    text = text or (MIRA_SHAPES if grid == read_sides(MIRA) else None)
    shapes = set(every if text is None else ())
    for item in dict.fromkeys(text.split(",") if text else ()):
        sides = read_sides(item)
        found = [shape for shape in every if sides in (shape, (math.prod(shape),))]
        if not found:
            example = "x".join(map(str, grid))
            raise InputError(f"the grid {example} holds no box of {excerpt(item.strip())}. Give a side for each axis.")
        shapes.update(found)
    if sum(len(list(_corners(grid, shape))) for shape in shapes) > MAX_BOXES:
        raise InputError(f"the grid has more than {MAX_BOXES:,} boxes of these shapes. List fewer shapes.")
    return tuple(sorted(shapes, key=lambda shape: (math.prod(shape), shape)))


def sizes_of(shapes: tuple[Sides, ...]) -> Ints:
    return np.unique([math.prod(shape) for shape in shapes])


def _corners(grid: Sides, shape: Sides) -> Iterator[Sides]:
    """A side that divides its ring starts at a multiple of its length, and any other anywhere."""
    return itertools.product(
        *(range(0, ring, 1 if ring % side else side) for ring, side in zip(grid, shape, strict=True))
    )


def _closed(form: str, ring: int, side: int) -> bool:
    """Closing a ring harms no neighbour if the rest of it is too short to need a cable."""
    return side > 1 and (form == "torus" or (form == "relaxed" and ring - side < 2))


def list_boxes(grid: Sides, shapes: tuple[Sides, ...], wiring: str) -> list[Box]:
    return [
        Box(corner, shape, tuple(_closed(form, ring, side) for ring, side in zip(grid, shape, strict=True)))
        for form in WIRINGS[wiring]
        for shape in shapes
        for corner in _corners(grid, shape)
    ]


def _parts(grid: Sides, box: Box) -> np.ndarray:
    """A mask of what the box owns: the midplanes, then for each axis the cable that leads up from each midplane."""
    parts = np.zeros((1 + len(grid), *grid), np.float32)
    spans = [(box.corner[axis] + np.arange(box.sides[axis])) % ring for axis, ring in enumerate(grid)]
    parts[0][np.ix_(*spans)] = 1
    for axis, ring in enumerate(grid):
        cables = np.arange(ring) if box.closed[axis] else spans[axis][:-1]
        parts[1 + axis][np.ix_(*spans[:axis], cables, *spans[axis + 1 :])] = 1
    return parts.ravel()


@functools.lru_cache(maxsize=8)
def build_boxes(grid: Sides, shapes: tuple[Sides, ...], wiring: str) -> Boxes:
    boxes, sizes, forms = list_boxes(grid, shapes, wiring), sizes_of(shapes), len(WIRINGS[wiring])
    kinds = forms * len(sizes)
    kind = np.searchsorted(sizes, [math.prod(box.sides) for box in boxes])
    kind += np.repeat(np.arange(forms) * len(sizes), len(boxes) // forms)
    parts = np.array([_parts(grid, box) for box in boxes])
    box, other = np.nonzero(parts @ parts.T)
    table = Boxes(
        first=np.searchsorted(kind, np.arange(kinds + 1)),
        sizes=len(sizes),
        first_clash=np.searchsorted(box * kinds + kind[other], np.arange(len(boxes) * kinds + 1)),
        clash=other,
    )
    for column in (table.first, table.first_clash, table.clash):
        column.flags.writeable = False
    return table
