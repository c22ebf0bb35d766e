"""Scheduling policies on the engine."""

from sweeps.kinds.kind import Kind
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy


def _reporter() -> type:
    from sweeps.kinds.replay.report import ReplayReporter

    return ReplayReporter


KIND = Kind(ReplayStudy, ReplayPlan, _reporter)
