"""Training routers that learn on a run's traffic, period after period, until they have settled."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.models.flits.state import Counters

PERIODS = 4  # that must agree. Each adds a quarter to the training, so they span over half of it.
THROUGHPUT, LATENCY, DETOURS = 0.02, 0.1, 0.03  # how far they may lie apart; the first two are relative
MIX_THROUGHPUT = 0.1  # a mix ends with its slowest rank, which varies more

_LEAST_PERIOD, _CROSSINGS = 2000, 20  # cycles, and global latencies, that a period lasts at least
_NOISE = 4.0  # standard errors of a period's count of packets


class Period(NamedTuple):
    """What the network delivered in some cycles."""

    cycles: float
    packets: float
    network_latency: float
    detoured: float

    @classmethod
    def of(cls, cycles: int, counters: Counters) -> "Period":
        return cls(cycles, counters.packets, counters.network_latency, counters.detoured)


class RouterTraining(NamedTuple):
    learning_cycles: float = 0.0
    unsettled: float = 0.0


def have_settled(periods: Sequence[Period], tolerance: float) -> bool:
    """Whether the last few periods agree, their throughputs within `tolerance`.

    Latency passes through a peak while the routers learn, and only the detours then show that they have not settled.
    """
    if len(periods) < PERIODS:
        return False
    cycles, packets, latency, detoured = np.array(periods[-PERIODS:], float).T
    if not packets.all():
        return False
    noise, throughput, latency = _NOISE / math.sqrt(packets.min()), packets / cycles, latency / packets
    return bool(
        np.ptp(throughput) <= max(tolerance, noise) * throughput.mean()
        and np.ptp(latency) <= max(LATENCY, noise) * latency.mean()
        and np.ptp(detoured / packets) <= max(DETOURS, noise / 2)
    )


def learn(network: NetworkSettings, run_period: Callable[[int], Period], tolerance: float) -> RouterTraining:
    """Train until the routers settle. `run_period` runs the traffic for at least the given number of cycles."""
    least, cycles, periods = max(_LEAST_PERIOD, _CROSSINGS * network.global_latency), 0, list[Period]()
    while not have_settled(periods, tolerance):
        if cycles >= network.learning:
            return RouterTraining(float(cycles), unsettled=1.0)
        periods.append(run_period(min(max(least, cycles // 4), network.learning - cycles)))
        if not periods[-1].cycles:  # jobs that stay off the network
            break
        cycles += int(periods[-1].cycles)
    return RouterTraining(float(cycles))
