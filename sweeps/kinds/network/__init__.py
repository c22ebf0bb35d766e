"""Synthetic traffic on the flit-level network."""

from sweeps.kinds.kind import Kind
from sweeps.kinds.network.run import NetworkPlan
from sweeps.kinds.network.schema import NetworkStudy


def _reporter() -> type:
    from sweeps.kinds.network.report import NetworkReporter

    return NetworkReporter


KIND = Kind(NetworkStudy, NetworkPlan, _reporter)
