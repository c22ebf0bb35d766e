"""The keys of the effect `midplanes`, and the size and the kind of box that follow from them for each job."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Share, at_key, lower_case
from sim_engine.effects.admission import enlarged
from sim_engine.effects.midplanes.boxes import MIRA, Sides, read_shapes, read_sides, sizes_of
from sim_engine.effects.section import ActiveEffects, EffectSection
from sim_engine.native import Ints
from sim_engine.workloads.on_machine.admission import exceeds_machine
from sim_engine.workloads.set_aside import Reasons
from sim_engine.workloads.workload import Workload

ROUNDED_BY = "rounded_by"  # the column of the nodes that a job holds beyond its need, to fill a box


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


class Midplanes(EffectSection):
    """Jobs own boxes of midplanes and their cables, as on Blue Gene/Q."""

    enlarges_last = True

    grid: str = MIRA
    """The machine's sides in midplanes: up to 6 sides and 1,024 midplanes."""
    shapes: Annotated[Annotated[str, Field(min_length=1, max_length=10_000)] | None, BeforeValidator(_joined)] = None
    """The boxes on offer, as a list such as `[1x1x2x4, 16]`, where a number stands for every box of so many midplanes;
    up to 3,000 boxes in all. Absent: Mira's on its grid, and all on any other."""
    wiring: Annotated[Literal["torus", "mesh", "cfca"], lower_case] = "torus"
    """Which [cables](../models/partitions.md#wirings) a box takes."""
    sensitive: Share = 0.3
    """With `mesh` or `cfca`: the share of the jobs that need a torus's bandwidth."""
    mesh_overhead: Number = Field(default=0.3, ge=0, le=10)
    """With `mesh`: the share that a mesh adds to a sensitive job's run time."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.layout()
        for key, wirings in (("sensitive", ("mesh", "cfca")), ("mesh_overhead", ("mesh",))):
            if self.wiring not in wirings and self.is_changed(key):
                problem = f"it has no effect with the wiring {self.wiring}, which slows no job."
                raise BadKeyError((key,), f"{problem} Drop it, or set wiring to {' or '.join(wirings)}.")
        return self

    def layout(self) -> tuple[Sides, tuple[Sides, ...]]:
        """The sides of the grid, and the shapes of the boxes on offer."""
        with at_key("grid"):
            grid = read_sides(self.grid)
        with at_key("shapes"):
            return grid, read_shapes(grid, self.shapes)

    def box_sizes(self, workload: Workload) -> Ints:
        """The sizes of the boxes in nodes, ascending."""
        grid, shapes = self.layout()
        return sizes_of(shapes) * (workload.machine_size // math.prod(grid))

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if workload.machine_size % (count := math.prod(self.layout()[0])):
            problem = f"its {count} midplanes do not divide the {workload.machine_size:,} nodes of {workload.name}."
            raise BadKeyError(("grid",), f"{problem} Choose another grid or machine size.")
        if workload.machine and exceeds_machine(others.enlarged(workload)):
            problem = "rounded up to boxes, some jobs exceed a partition's size or a usage limit. Raise it."
            raise BadKeyError((), problem)
        return self

    def notes(self, workload: Workload) -> list[str]:
        notes = []
        if count := np.count_nonzero(workload.amounts(ROUNDED_BY)):
            notes.append(f"midplanes: {count:,} jobs are rounded up to the size of a box, and count at that size")
        if self.wiring != "torus" and 0 < self.sensitive < 1:
            notes.append("midplanes: the choice of sensitive jobs is synthetic")
        return notes

    def enlarge(self, workload: Workload) -> Workload:
        """Each job at the size of the smallest box that holds it, if any does."""
        nodes = self.box_sizes(workload)
        size = nodes[np.minimum(np.searchsorted(nodes, workload.size), len(nodes) - 1)]
        return enlarged(workload, np.maximum(size - workload.size, 0), ROUNDED_BY)

    def refusals(self, workload: Workload, seed: int) -> Reasons:
        return {"larger_than_any_box": workload.size > self.box_sizes(workload)[-1]}
