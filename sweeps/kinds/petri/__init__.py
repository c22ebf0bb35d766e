"""Workloads in the Petri net of power and resilience."""

from sweeps.kinds.kind import Kind
from sweeps.kinds.petri.run import PetriPlan
from sweeps.kinds.petri.schema import PetriStudy


def _reporter() -> type:
    from sweeps.kinds.petri.report import PetriReporter

    return PetriReporter


KIND = Kind(PetriStudy, PetriPlan, _reporter)
