"""Jobs that share the flit-level network."""

from sweeps.kinds.kind import Kind
from sweeps.kinds.mix.run import MixPlan
from sweeps.kinds.mix.schema import MixStudy


def _reporter() -> type:
    from sweeps.kinds.mix.report import MixReporter

    return MixReporter


KIND = Kind(MixStudy, MixPlan, _reporter)
