"""What a flit-level run gives, and every metric's name, unit and formula."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.metrics.definitions import Metric

if TYPE_CHECKING:
    import pyarrow as pa

SATURATED_BELOW = 0.96

_LEARNING = (
    Metric("learning_cycles", "cycles", "cycles for which routers that learn practised before the run", "max"),
    Metric("unsettled", "", "1 if they had not settled by then, else 0", "max"),
)
LEARNING_METRICS = {metric.name: metric for metric in _LEARNING}
UNSETTLED = "The routers had not settled, so the results depend on how long they learned. Raise the key learning"

_RATE = "flits/node/cycle"
_METRICS = (
    Metric("offered_load", _RATE, "flits created / (nodes * cycles)", maximize=True),
    Metric("accepted_throughput", _RATE, "flits delivered / (nodes * cycles)", maximize=True),
    Metric("saturated", "", "1 if accepted_throughput < 0.96 * offered_load, else 0", "max"),
    Metric("packets", "packets", "packets delivered", "sum", maximize=True),
    Metric("mean_latency", "cycles", "mean of latency, from a packet's creation to its tail's arrival"),
    Metric("median_latency", "cycles", "least latency that half of the packets do not exceed"),
    Metric("p95_latency", "cycles", "least latency that 95% of the packets do not exceed"),
    Metric("p99_latency", "cycles", "least latency that 99% of the packets do not exceed"),
    Metric("max_latency", "cycles", "maximum of latency", "max"),
    Metric("mean_network_latency", "cycles", "mean of latency less the wait at the source node"),
    Metric("mean_hops", "links", "mean of hops, the links between routers that a packet crosses"),
    Metric("max_hops", "links", "maximum of hops", "max"),
    Metric("detour_rate", "", "share of packets that left a minimal path"),
    Metric("max_link_utilization", "", "flits / (bandwidth * cycles) of the busiest link between routers", "max"),
)
NETWORK_METRICS = {metric.name: metric for metric in _METRICS} | LEARNING_METRICS


@dataclass(frozen=True)
class NetworkResult:
    """Metrics and links cover the measured cycles. Those of packets are NaN if none was delivered.

    `links` has a row per one-way link: kind (injection, ejection, local or global), source, target, flits and
    utilization. The ends are routers, except for the node at the outer end of the first two kinds.

    `timeline` has a row per slice of the whole run: start, end, measured (it starts after the warm-up), packets,
    accepted_throughput, mean_latency, mean_network_latency and mean_hops.
    """

    network: NetworkSettings
    seed: int
    nodes: int
    metrics: dict[str, float]
    links: "pa.Table"
    timeline: "pa.Table"
