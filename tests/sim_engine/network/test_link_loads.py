"""The loads of the link-load model, against paths that are followed one by one, and against closed forms."""

import numpy as np
import pytest
from scipy.optimize import linprog

from sim_engine.effects.interference.routes import build_routes
from sim_engine.effects.interference.traffic import add_flow, add_pattern, new_traffic, pipe_latencies, route
from sim_engine.effects.interference.traits import PATTERNS
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import build_topology
from tests.support.slow_links import slow_loads

SMALL, LARGE = "dragonfly:p=2,a=4,h=2", "dragonfly:p=4,a=8,h=4"
PLUS, TWO_D = "dragonfly+:p=2,leaves=3,spines=2,h=3,g=4", "dragonfly2d:p=2,rows=2,columns=3,column_links=2,h=1,g=4"


def by_pipe(network, loads):
    routes = build_routes(network.topology)
    return np.bincount(routes.pipe_of[routes.pipe_of >= 0], loads[routes.pipe_of >= 0]) / routes.links


def fast_loads(traffic, pattern, nodes, slack=0.0):
    traffic.ranks[: len(nodes)] = nodes
    add_pattern(traffic, PATTERNS.index(pattern), len(nodes))
    route(traffic, slack)
    assert sorted(traffic.loads.used[: traffic.loads.count]) == np.flatnonzero(traffic.loads.value).tolist()
    return traffic.loads.value.copy()


@pytest.mark.parametrize(
    ("topology", "routing"),
    [
        *((topology, routing) for topology in (SMALL, PLUS) for routing in ("min", "valg", "valn")),
        *((topology, "min") for topology in ("fattree:k=3,n=3", "fattree:k=4,n=2", "torus:k=5,n=1,p=2")),
        *((topology, "min") for topology in ("torus:shape=4x3x2,p=2", "mesh:shape=3x2x2x3")),
    ],
)
def test_each_link_carries_what_its_paths_bring(topology, routing):
    network, random = NetworkSettings(topology=topology, routing=routing), np.random.default_rng(0)
    traffic, pipe_of = new_traffic(network), build_routes(network.topology).pipe_of
    for pattern in PATTERNS:
        for size in (2, 4, 9, min(19, network.shape.nodes)):
            nodes = random.permutation(network.shape.nodes)[:size].tolist()
            slow, fast = slow_loads(network, pattern, nodes), fast_loads(traffic, pattern, nodes)
            assert fast[pipe_of[pipe_of >= 0]] == pytest.approx(slow[pipe_of >= 0], abs=1e-9)
            assert slow[pipe_of < 0].max() == pytest.approx(1)  # the model takes a node's own link to carry that


@pytest.mark.parametrize("routing", ["min", "valg", "valn"])
@pytest.mark.parametrize("topology", [TWO_D, "dragonfly:p=2,a=3,h=2,g=4"])
def test_pooled_links_carry_their_mean(topology, routing):
    """Where a packet enters a group is averaged, so local links are exact only for whole groups, and not with valg."""
    network = NetworkSettings(topology=topology, routing=routing)
    traffic, size = new_traffic(network), network.shape.nodes // 4
    is_global = pipe_latencies(network) > 100
    for nodes in (list(range(size)), list(range(size, 4 * size))):
        slow, fast = by_pipe(network, slow_loads(network, "uniform", nodes)), fast_loads(traffic, "uniform", nodes)
        assert fast[is_global] == pytest.approx(slow[is_global])
        assert fast == pytest.approx(slow) or routing == "valg"
    for pattern in PATTERNS:
        nodes = np.random.default_rng(1).permutation(4 * size)[:16].tolist()
        slow, fast = by_pipe(network, slow_loads(network, pattern, nodes)), fast_loads(traffic, pattern, nodes)
        assert fast[is_global] == pytest.approx(slow[is_global])
        assert fast @ traffic.links == pytest.approx(slow @ traffic.links, rel=0.2)


def saturation(topology, routing, shift=None):
    """Under uniform traffic with self, or from each group to the one `shift` further; and the mean hops."""
    network = NetworkSettings(topology=topology, routing=routing)
    traffic, (p, a, g) = new_traffic(network), build_topology(network.topology).grid
    count = p * a * g
    if shift:
        for source in range(0, count, p):
            first = (source // (p * a) + shift) % g * p * a
            for target in range(first, first + p * a, p):
                add_flow(traffic, source, target, p / a)
        route(traffic, 0.0)
    loads = traffic.loads.value if shift else fast_loads(traffic, "uniform", range(count)) * (count - 1) / count
    return 1 / max(1, loads.max()), loads @ traffic.links / count


@pytest.mark.parametrize(
    ("topology", "routing", "shift", "throughput", "hops"),
    [
        (SMALL, "min", None, 1, 2.306),
        (LARGE, "min", None, 1, 2.693),
        (SMALL, "min", 1, 0.125, 2.5),
        (LARGE, "min", 1, 0.03125, 2.75),
        (SMALL, "valg", 1, 0.4375, 3.992),
        (LARGE, "valg", 1, 0.4844, 3.999),
        (SMALL, "valg", 2, 0.2917, 4.437),
        (LARGE, "valg", 4, 0.1937, 4.727),
        (SMALL, "valn", 2, 0.4375, 5),
        (LARGE, "valn", 1, 0.4844, 5.5),
        ("torus:k=16,n=2", "min", None, 8 / 16, 8),
        ("mesh:k=8,n=2", "min", None, 4 / 8, 5.25),
        ("fattree:k=4,n=3", "min", None, 1, 3.375),
    ],
)
def test_saturation_and_hops_have_their_closed_forms(topology, routing, shift, throughput, hops):
    assert saturation(topology, routing, shift) == pytest.approx((throughput, hops), rel=5e-4)


@pytest.mark.parametrize(("topology", "fixed", "bound"), [(SMALL, 0.4375, 0.5625), (LARGE, 0.4844, 0.516)])
def test_an_adaptive_mixture_beats_valiant_and_keeps_its_bound(topology, fixed, bound):
    assert fixed < saturation(topology, "ugaln", 1)[0] <= bound


@pytest.mark.parametrize(("adaptive", "fixed"), [("ugalg", "valg"), ("par", "valn")])
def test_the_mixture_has_the_least_peak(adaptive, fixed):
    traffics = [new_traffic(NetworkSettings(topology=SMALL, routing=routing)) for routing in ("min", fixed, adaptive)]
    random, shares = np.random.default_rng(2), []
    for pattern in PATTERNS * 4:
        nodes = np.sort(random.permutation(random.integers(30, 73))[: random.integers(16, 31)])
        straight, around, mixed = (fast_loads(traffic, pattern, nodes) for traffic in traffics)
        rows = np.column_stack([around - straight, -np.ones(len(around))])
        best = linprog([1e-5, 1], rows, -straight, bounds=[(0, 1), (1, None)]).x
        shares.append(traffics[2].detoured)
        assert (shares[-1], max(1, mixed.max())) == pytest.approx(best, abs=1e-6)
        assert mixed == pytest.approx(straight + shares[-1] * (around - straight))
    assert min(shares) == 0 < max(shares)


def test_what_fits_in_the_buffers_does_not_detour():
    """Eight nodes send over one global link."""
    traffic, peaks = new_traffic(NetworkSettings(topology=SMALL, routing="ugaln")), []
    for slack in (0.0, 2.0, 7.0, 9.0):
        peaks.append(fast_loads(traffic, "bisection", range(16), slack).max())
    assert peaks == pytest.approx([peaks[0], peaks[0] + 2, 8, 8])
    assert (traffic.detoured, traffic.latency) == (0, 12 + 102 + 12)
    assert peaks[0] < 2
