"""Whole runs, against closed forms, conservation laws and BookSim."""

import math
from collections import Counter

import numpy as np
import pytest

from benchmarks.network import compare, published_settings, reference_rows
from sim_engine import run_network
from sim_engine.interconnect.settings import ROUTINGS, TRAFFIC, read_network
from sim_engine.interconnect.topologies import build_topology
from sim_engine.models.flits.fabric import is_idle, post
from sim_engine.models.flits.initial_state import build_fabric
from sim_engine.models.flits.results import NETWORK_METRICS
from sim_engine.models.flits.state import Buffer
from sim_engine.models.flits.traffic import advance, build_sources
from sim_engine.native.records import as_records
from tests.support.networks import CASES, LARGE, SMALL, long, places_of_events

NEVER = 1 << 60


class Run:
    def __init__(self, silent=False, **keys):
        network = read_network({"topology": SMALL} | keys)
        self.topology, self.fabric = build_topology(network.topology), build_fabric(network, 0)
        self.sources = build_sources(network, self.topology, 0)
        if silent:
            self.sources.due[:] = NEVER

    def go(self, cycles):
        advance(self.fabric, self.sources, self.fabric.now + cycles, NEVER)

    def deliveries(self, cycles):
        """The cycle in which each tag arrives."""
        fabric, found = self.fabric, {}
        for _ in range(cycles):
            self.go(1)
            found |= dict.fromkeys(fabric.delivered[: fabric.delivered_count].tolist(), fabric.now - 1)
        return found

    def check_conservation(self):
        """Every credit is held, or stands for a flit that is under way or stored, or is on its way back."""
        fabric, chunks = self.fabric, self.fabric.wheel.chunks
        words, kinds = [], []
        for slot in np.flatnonzero(fabric.wheel.ends):
            words += chunks.words[places_of_events(fabric.wheel, slot)].tolist()
            kinds += [slot % 4] * (len(words) - len(kinds))
        kinds, channels = np.array(kinds), np.array(words) & (1 << 26) - 1
        stored = as_records(fabric.buffers, Buffer).stored
        stored = stored + np.maximum(0, fabric.output_flits - fabric.credits)  # at either end
        moving = np.bincount(channels[kinds < 3], minlength=len(fabric.credits))
        assert (fabric.credits + stored + moving == fabric.channel_flits).all()
        assert min(fabric.credits.min(), stored.min()) >= 0
        assert (fabric.spent == (stored + moving).reshape(len(fabric.spent), -1).sum(axis=1)).all()
        assert fabric.flits_sent == fabric.counters.flits + stored.sum() + (kinds % 2 == 0).sum()
        assert fabric.wheel.pending == len(words)

    def overload_and_drain(self):
        fabric, sources = self.fabric, self.sources
        for _ in range(3):
            self.go(400)
            self.check_conservation()
        assert (sources.due < 1180).mean() > 0.5  # most nodes have a backlog
        sources.due[:] = NEVER
        self.go(100_000)
        assert fabric.counters.flits == fabric.flits_sent == fabric.packet_flits * sources.drawn.sum()
        assert (fabric.counters.packets, fabric.claimed.any(), is_idle(fabric)) == (sources.drawn.sum(), False, True)
        assert (fabric.credits == fabric.channel_flits).all()


@pytest.mark.parametrize(("topology", "routing", "most_hops"), CASES)
@pytest.mark.parametrize(("packet_flits", "buffers", "lanes"), [(7, (2, 0), 1), (1, (3, 0), 2), (4, (2, 3), 1)])
def test_overload_conserves_flits_and_credits_and_drains(topology, routing, most_hops, packet_flits, buffers, lanes):
    keys = {"topology": topology, "routing": routing, "packet_flits": packet_flits}
    keys |= dict(zip(("buffer_flits", "output_flits"), buffers, strict=True))
    keys |= {"load": 1, "global_latency": 3, "local_latency": 1, "detour_bias": 0, "q_epsilon": 0.3}
    keys |= {"traffic": "adversarial"} if "dragonfly" in topology and lanes == 2 else {}
    run = Run(**keys, vcs=lanes * read_network(keys).classes)
    run.overload_and_drain()
    assert run.fabric.counters.max_hops <= most_hops


@long
@pytest.mark.parametrize(
    ("topology", "routing"),
    [(kind.replace("dragonfly2d", "theta"), name) for name, item in ROUTINGS.items() for kind in item.kinds],
)
def test_networks_of_full_size_drain(topology, routing):
    Run(topology=topology, routing=routing, load=1, buffer_flits=4, output_flits=2).overload_and_drain()


def test_fetching_ahead_changes_nothing():
    runs = [Run(**published_settings() | {"topology": SMALL, "routing": "q-adaptive", "load": 0.9}) for _ in range(2)]
    runs[0].fabric.scattered = True
    for run in runs:
        run.go(500)
    assert len({(run.fabric.counters.latency, run.fabric.routes.estimates.tobytes()) for run in runs}) == 1


@pytest.mark.parametrize(("target", "routers", "links"), [(0, 1, 0), (2, 2, 7), (8, 2, 40), (70, 4, 54)])
@pytest.mark.parametrize("flits", [1, 10, 35])
def test_a_lone_message_takes_the_delays_and_its_length(target, routers, links, flits):
    run = Run(silent=True, router_delay=3, node_latency=5, local_latency=7, global_latency=40)
    post(run.fabric, 0, target, flits, 0, 99)
    assert run.deliveries(150) == {99: 2 * 5 + 3 * routers + links + flits - 1}
    assert (run.fabric.counters.packets, run.fabric.counters.flits) == (math.ceil(flits / 10), flits)


def test_with_the_defaults_a_packet_takes_what_booksim_was_fitted_to():
    """12 cycles, 2 for each router, and the links between them."""
    metrics = run_network({"topology": SMALL, "traffic": "adversarial", "load": 0.001, "cycles": 50_000}).metrics
    hops = metrics["mean_hops"]
    assert metrics["mean_latency"] == pytest.approx(12 + 2 * (hops + 1) + 100 + 10 * (hops - 1), abs=0.1)
    assert metrics["mean_network_latency"] == pytest.approx(metrics["mean_latency"] - 1, abs=0.02)


@pytest.mark.parametrize(("output_flits", "overtakes"), [(0, False), (30, True)])
def test_an_output_buffer_clears_the_way_for_the_next_packet(output_flits, overtakes):
    run = Run(silent=True, buffer_flits=8, output_flits=output_flits, injection_vcs=1)
    for tag, target in enumerate([8, 8, 8, 1]):
        post(run.fabric, 0, target, 10, 0, tag)
    arrived, round_trip = run.deliveries(1000), 100 + 2 + 2 + 100
    assert [(arrived[tag] - 106) // round_trip for tag in range(3)] == [1, 2, 3]
    assert (arrived[3] < 50) == overtakes


def test_periodic_sources_are_evenly_spaced():
    keys = {"topology": "mesh:k=2,n=1", "traffic": "shift", "load": 0.8, "warmup": 100, "cycles": 1000}
    even, random = (run_network(keys | {"arrivals": name}).metrics for name in ("periodic", "random"))
    assert (even["offered_load"], even["packets"], even["max_latency"]) == (0.8, 160, 12 + 2 * 2 + 1)
    assert random["max_latency"] > 40


@pytest.mark.parametrize("patience", [0, 200])
def test_patience_bounds_the_wait_at_a_node(patience):
    keys = {"topology": "mesh:k=2,n=1", "traffic": "shift", "load": 1, "packet_flits": 1, "local_bandwidth": 0.25}
    metrics = run_network(keys | {"buffer_flits": 8, "patience": patience}).metrics
    assert (metrics["offered_load"], metrics["accepted_throughput"], metrics["saturated"]) == (1, 0.25, 1)
    assert metrics["mean_latency"] - metrics["mean_network_latency"] == patience + 4  # and 4 at the head of the queue


def test_messages_queue_at_their_node_and_share_a_link():
    run = Run(silent=True, global_latency=1)
    for tag, (source, target) in enumerate([(0, 8), (0, 8), (1, 9)]):
        post(run.fabric, source, target, 100, 0, tag)
    arrived = run.deliveries(400)
    assert arrived[1] == 2 + 2 * 2 + 1 + 300 - 1
    assert sorted([arrived[0], arrived[2]]) == pytest.approx([196, 206], abs=1)


def test_idle_time_and_idle_routers_cost_nothing():
    run = Run(silent=True, topology="dragonfly")
    run.go(10**12)
    post(run.fabric, 0, 1000, 10, run.fabric.now, 0)
    run.go(10**12)
    assert (run.fabric.counters.packets, run.fabric.now) == (1, 2 * 10**12)
    assert run.fabric.work < 1000


def test_a_long_run_returns_to_python_now_and_then():
    run = Run(load=0.5)
    advance(run.fabric, run.sources, NEVER, 10_000)
    assert 10_000 <= run.fabric.work < 12_000


def test_q_feedback_reports_the_hop_and_the_next_routers_best_estimate():
    run = Run(silent=True, routing="q-adaptive", cycle_ns=10, q_epsilon=0, q_alpha=1, q_beta=1)
    table = run.fabric.routes.estimates.reshape(36, 8, 2, 5)
    table[0, 0, 1, 1] = 900  # the least in its row, though too close to be taken
    expected = table.copy()
    post(run.fabric, 3, 14, 10, 0, 0)  # from router 1 by router 0 to group 1, and on within it
    run.go(500)
    expected[1, 0, 1, 0], expected[0, 0, 1, 3] = (10 + 2) * 10 + 900, (100 + 2) * 10
    assert (table == expected).all()


@pytest.mark.parametrize(
    ("keys", "rate"),
    [
        ({"buffer_flits": 51}, 51 / (100 + 2 + 2 + 100)),
        ({"buffer_flits": 204}, 1),
        ({"global_bandwidth": 0.3}, 0.3),
        ({"buffer_flits": 3, "packet_flits": 9, "global_latency": 4, "local_latency": 1}, 3 / (4 + 2 + 2 + 4)),
    ],
)
def test_a_full_link_carries_its_bandwidth_or_a_buffer_per_round_trip(keys, rate):
    result = run_network(
        {"topology": SMALL, "traffic": "adversarial", "load": 0.5, "cycles": 2040, "warmup": 500} | keys
    )
    assert result.metrics["accepted_throughput"] == pytest.approx(rate / 8, rel=0.01)
    assert result.metrics["max_link_utilization"] == pytest.approx(rate / keys.get("global_bandwidth", 1), rel=0.01)
    assert result.metrics["saturated"] == 1


@pytest.mark.parametrize(
    ("topology", "routing", "shift", "bound", "hops"),
    [
        (SMALL, "min", 0, 1, 2.306),
        (SMALL, "min", 1, 0.125, 2.5),
        (SMALL, "valg", 1, 0.4375, 3.992),
        (SMALL, "valg", 2, 0.2917, 4.437),
        (SMALL, "valn", 2, 0.4375, 5),
        (SMALL, "valn", 1, 0.4375, 5),
        (LARGE, "min", 0, 1, 2.693),
        (LARGE, "min", 4, 0.03125, 2.75),
        (LARGE, "valg", 1, 0.4844, 3.999),
        (LARGE, "valg", 4, 0.1937, 4.727),
        (LARGE, "valn", 4, 0.4844, 5.5),
        pytest.param(LARGE, "valn", 1, 0.4844, 5.5, marks=long),
        ("fattree", "d-mod-k", 0, 1, 3.375),
        ("torus", "dimension-order", 0, 1, 4),
        ("mesh", "dimension-order", 0, 0.5, 5.25),
    ],
)
def test_closed_forms(topology, routing, shift, bound, hops):
    """Nine tenths of the bound are carried, and fill the busiest link as far. The bound is never passed."""
    keys = {"topology": topology, "routing": routing, "global_latency": 10, "buffer_flits": 64, "packet_flits": 2}
    keys |= {"arrivals": "periodic", "warmup": 600, "cycles": 200 if topology == LARGE and bound > 0.1 else 3000}
    keys |= {"traffic": "adversarial", "shift": shift} if shift else {}
    result = run_network(keys | {"load": 0.9 * bound})
    metrics, links = result.metrics, result.links["utilization"].to_numpy()
    assert (metrics["accepted_throughput"], metrics["mean_hops"]) == pytest.approx((0.9 * bound, hops), rel=0.015)
    assert (metrics["saturated"], metrics["detour_rate"]) == (0, routing.startswith("val"))
    assert bound == 1 or links[links > 0.7].mean() == pytest.approx(0.9, abs=0.08)
    if bound < 1 and topology != "mesh":  # where every node's packets need the same share of the busiest links
        assert run_network(keys | {"load": 1.1 * bound}).metrics["accepted_throughput"] < 1.05 * bound


@pytest.mark.parametrize("routing", ["ugalg", "ugaln", "par"])
def test_adaptive_routings_detour_when_it_pays(routing):
    keys = {"topology": SMALL, "routing": routing, "cycles": 2000}
    assert run_network(keys | {"load": 0.1}).metrics["detour_rate"] < 0.1
    assert 0.28 < run_network(keys | {"traffic": "adversarial", "load": 0.3}).metrics["accepted_throughput"] < 0.32
    assert run_network(keys | {"traffic": "adversarial", "load": 0.7}).metrics["accepted_throughput"] < 0.5625


@pytest.mark.slow
def test_q_adaptive_learns_to_detour():
    keys = published_settings() | {"topology": SMALL, "routing": "q-adaptive", "load": 0.3}
    assert run_network(keys).metrics["detour_rate"] < 0.05
    keys |= {"traffic": "adversarial"}
    changes = {}, {"q_alpha": 0, "q_beta": 0}, {"routing": "valn"}, {"load": 1}
    learned, frozen, valiant, overloaded = (run_network(keys | change).metrics for change in changes)
    assert (learned["accepted_throughput"], frozen["accepted_throughput"]) == pytest.approx((0.3, 0.125), rel=0.02)
    assert learned["mean_hops"] < valiant["mean_hops"] - 1
    assert 0.4 < overloaded["accepted_throughput"] < 0.5625


@pytest.mark.parametrize("costly", [False, pytest.param(True, marks=long)])
@pytest.mark.slow
def test_agreement_with_booksim(reference, costly):
    def is_costly(row):
        return row["size"] == "1056" and float(row["offered_load"]) > 0.1

    comparisons = [item for row in reference_rows(reference) if is_costly(row) == costly for item in compare(row)[1]]
    assert sum(item.tolerance is not None for item in comparisons) > (6 if costly else 50)
    assert [item for item in comparisons if not item.agrees] == []


def test_ugal_loses_throughput_past_saturation_as_in_booksim():
    keys = {"topology": SMALL, "routing": "ugaln", "traffic": "adversarial", "warmup": 6000, "cycles": 2000}
    carried, beyond = (run_network(keys | {"load": load}).metrics["accepted_throughput"] for load in (0.38, 0.6))
    assert beyond < 0.9 * carried


@pytest.mark.parametrize("traffic", TRAFFIC)
def test_who_sends_to_whom(traffic):
    run = Run(traffic=traffic, shift=2)
    sources = run.sources
    for node in range(72):
        targets = sources.targets[sources.start[node] :][: sources.count[node]].tolist()
        group, router, place = node // 8, node // 2 % 4, node % 2
        near = [(group + d, router + e, place + f) for way in (-1, 1) for d, e, f in way * np.eye(3, dtype=int)]
        expected = {
            "uniform": range(72),
            "adversarial": [other for other in range(72) if other // 8 == (group + 2) % 9],
            "shift": [(node + 2) % 72],
            "stencil": [g % 9 * 8 + r % 4 * 2 + p % 2 for g, r, p in near],
            "many-to-many": [other for other in range(72) if other % 8 == node % 8 and other != node],
            "random-neighbors": set(targets) - {node},
        }
        assert Counter(targets) == Counter(expected[traffic])
        assert traffic != "random-neighbors" or 6 <= len(targets) <= 20
    run.go(3000)
    assert run.fabric.carried[72:144].min() > (0 if traffic == "random-neighbors" else 100)


@pytest.mark.parametrize("traffic", sorted(set(TRAFFIC) - {"adversarial"}))
@pytest.mark.parametrize("topology", ["fattree:k=2,n=1", "torus:k=2,n=1", "dragonfly:p=1,a=1,h=1", "mesh:k=2,n=4"])
def test_the_smallest_networks(topology, traffic):
    metrics = run_network({"topology": topology, "traffic": traffic, "load": 0.2, "slices": 1}).metrics
    assert metrics["accepted_throughput"] == pytest.approx(0.2, rel=0.2)


def test_results_follow_from_the_seed_alone():
    keys = {"topology": SMALL, "routing": "par", "load": 0.3, "warmup": 500, "cycles": 1000}
    first, again = run_network(keys, 1), run_network(keys | {"slices": 3}, 1)
    assert (first.metrics, first.links) == (again.metrics, again.links)
    assert run_network(keys, 2).metrics != first.metrics
    stalled = run_network(keys | {"routing": "min", "buffer_flits": 2}, 1).metrics
    assert (stalled["offered_load"], stalled["saturated"]) == (first.metrics["offered_load"], 1)


def test_metrics_links_and_timeline_tell_one_story():
    result = run_network({"topology": SMALL, "load": 0.3, "warmup": 1000, "cycles": 3000, "slices": 8})
    metrics, slices = result.metrics, [row for row in result.timeline.to_pylist() if row["measured"]]
    flits = {
        row["kind"]: row["flits_sum"] for row in result.links.group_by("kind").aggregate([("flits", "sum")]).to_pylist()
    }
    assert list(metrics) == list(NETWORK_METRICS)
    assert flits["ejection"] / (72 * 3000) == metrics["accepted_throughput"]
    assert (flits["local"] + flits["global"]) / flits["ejection"] == pytest.approx(metrics["mean_hops"], rel=0.01)
    assert [row["start"] for row in slices] == list(range(1000, 4000, 500))
    assert np.mean([row["accepted_throughput"] for row in slices]) == pytest.approx(metrics["accepted_throughput"])
    latency = sum(row["mean_latency"] * row["packets"] for row in slices)
    assert latency / metrics["packets"] == pytest.approx(metrics["mean_latency"])


def test_quantiles_of_latency():
    keys = {"topology": "mesh:k=50,n=1", "traffic": "shift", "packet_flits": 1, "load": 1, "warmup": 200, "cycles": 100}
    metrics = run_network(keys).metrics  # 49 nodes send one hop, and the last all the way back
    near, far = 3 + 2 * 2 + 1, 3 + 2 * 50 + 49
    assert [metrics[f"{name}_latency"] for name in ("median", "p95", "p99", "max")] == [near, near, far, far]
    assert (metrics["mean_latency"], metrics["max_hops"]) == (pytest.approx(0.98 * near + 0.02 * far), 49)
    assert math.isnan(run_network(keys | {"warmup": 0, "cycles": 5}).metrics["p99_latency"])
