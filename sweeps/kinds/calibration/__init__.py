"""Fitting the link-load model to mixes of jobs that are measured or simulated at flit level."""

from sweeps.kinds.calibration.run import CalibrationPlan
from sweeps.kinds.calibration.schema import CalibrationStudy
from sweeps.kinds.kind import Kind


def _reporter() -> type:
    from sweeps.kinds.calibration.report import CalibrationReporter

    return CalibrationReporter


KIND = Kind(CalibrationStudy, CalibrationPlan, _reporter)
