"""The compiled routings, hop by hop, on networks whose queues and tables the tests set."""

from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from itertools import product

import numpy as np
import pytest

from sim_engine.interconnect.settings import ROUTINGS, read_network
from sim_engine.interconnect.topologies import GLOBAL, build_topology
from sim_engine.models.flits.initial_state import build_fabric
from sim_engine.models.flits.routing import q_learn, route
from sim_engine.models.flits.state import Packet
from tests.support.networks import CASES, PLUS, SMALL
from tests.support.paths import minimal_paths, valiant_paths


class Walker:
    def __init__(self, topology, routing, **keys):
        network = read_network({"topology": topology, "routing": routing, **keys})
        self.fabric, self.topology = build_fabric(network, 0), build_topology(topology)

    def spend(self, link, vc, flits):
        self.fabric.credits[(link << self.fabric.vc_bits) + vc] -= flits
        self.fabric.spent[link] += flits

    def channels(self, source, target):
        """The (link, virtual channel) pairs between routers that one packet takes."""
        packet, topology, taken = Packet(source=source, target=target, via=-1), self.topology, []
        router = topology.router_of[source]
        for _ in range(30):
            link, vc = divmod(route(self.fabric, packet, router), 1 << self.fabric.vc_bits)
            assert (topology.source[link], vc < self.fabric.vcs) == (router, True)
            if link == topology.nodes + target:
                return taken
            taken.append((link, vc))
            router = topology.target[link]
        pytest.fail("the packet never arrives")

    def links(self, source, target):
        return tuple(link for link, _ in self.channels(source, target))

    def minimal(self, source, target):
        return minimal_paths(self.topology, source, target)[0].links[1:-1]


def test_the_cases_have_every_routing_on_every_topology():
    covered = {(read_network({"topology": topology}).shape.kind, routing) for topology, routing, _ in CASES}
    assert covered == {(kind, name) for name, routing in ROUTINGS.items() for kind in routing.kinds}


@pytest.mark.parametrize(("routing", "most_hops"), [("min", 5), ("valn", 10)])
def test_the_longest_paths_through_theta(routing, most_hops):
    walker = Walker("theta", routing)
    pairs = np.random.default_rng(0).integers(4608, size=(2000, 2)).tolist()
    assert most_hops - 2 <= max(len(walker.links(*pair)) for pair in pairs) <= most_hops


@pytest.mark.parametrize(("topology", "routing", "most_hops"), CASES)
def test_no_cycle_of_channels_and_no_path_too_long(topology, routing, most_hops):
    walker, random = Walker(topology, routing, detour_bias=0, q_epsilon=0.5), np.random.default_rng(0)
    fabric, after, lengths = walker.fabric, defaultdict(set), set()
    for _ in range(30):
        for column, top in ((fabric.spent, 257), (fabric.credits, 257), (fabric.routes.estimates, 99)):
            column[:] = random.integers(1, top, len(column))
        for source, target in random.integers(fabric.nodes, size=(80, 2)).tolist():
            taken = walker.channels(source, target)
            lengths.add(len(taken))
            for index in range(1, len(taken)):
                after[taken[index - 1]].add(taken[index])
    TopologicalSorter(after).prepare()
    assert max(lengths) == most_hops
    assert routing != "fpar" or lengths == {0, 2, 3, 4, 6}


@pytest.mark.parametrize(("topology", "routing"), [case[:2] for case in CASES if case[1] in ("min", "valg", "valn")])
def test_packets_take_the_listed_paths_in_their_shares(topology, routing):
    walker, count = Walker(topology, routing), 1000
    ends = 1, walker.topology.nodes * 5 // 8 - 3
    listed = minimal_paths(walker.topology, *ends)
    if routing != "min":
        listed = valiant_paths(walker.topology, *ends, by_group=routing == "valg")
    shares = Counter()
    for share, links in listed:
        shares[links[1:-1]] += share
    seen = Counter(walker.links(*ends) for _ in range(count))
    assert seen.keys() <= shares.keys()
    assert all(abs(seen[links] - count * share) < 5 * (count * share) ** 0.5 + 1 for links, share in shares.items())


@pytest.mark.parametrize("routing", ["ugalg", "ugaln", "par"])
@pytest.mark.parametrize(("queued", "detours"), [(50, False), (51, True)])
def test_a_detour_needs_twice_the_queue_and_the_bias(routing, queued, detours):
    walker = Walker(SMALL, routing)
    (link,) = walker.minimal(0, 8)
    walker.fabric.spent[:] = 10
    walker.fabric.spent[link] = queued
    assert {walker.links(0, 8) != (link,) for _ in range(50)} == {detours}


def test_paths_that_share_their_first_port_compare_their_own_channels():
    for vc, detours in ((0, False), (2, True)):
        walker = Walker(SMALL, "ugaln")
        first = walker.minimal(2, 8)[0]
        walker.fabric.spent[:] = 500
        walker.spend(first, vc, 100)
        paths = {walker.links(2, 8) for _ in range(200)} - {walker.minimal(2, 8)}
        assert {path[0] for path in paths} == ({first} if detours else set())


def test_only_par_thinks_again_at_the_second_router():
    for routing in ("ugaln", "par"):
        walker = Walker(SMALL, routing)
        first, second = walker.minimal(2, 8)
        walker.spend(second, 0, 200)
        path = walker.links(2, 8)
        assert (path[0], path[1] == second) == (first, routing == "ugaln")


def test_fpar_prefers_calm_minimal_ports_then_calm_detours_then_the_emptiest():
    walker = Walker(PLUS, "fpar")
    topology, spent = walker.topology, walker.fabric.spent
    direct = (topology.kind == GLOBAL) & (topology.target // topology.members == 1)

    def lengths():
        return {len(walker.links(0, 6)) for _ in range(50)}

    spent[direct] = 128
    assert lengths() == {3}
    spent[direct & (topology.source < topology.members)] = 129
    assert lengths() == {4}
    spent[direct] = 129
    assert lengths() == {6}
    spent[:] = 200
    emptiest = minimal_paths(topology, 0, 6)[-1].links[1:3]
    spent[list(emptiest)] = 199
    assert walker.links(0, 6)[:2] == emptiest


@pytest.mark.parametrize(("k", "n"), [(4, 3), (3, 2), (2, 4)])
def test_under_d_mod_k_no_shift_shares_a_link(k, n):
    walker, nodes = Walker(f"fattree:k={k},n={n}", "d-mod-k"), k**n
    for shift in range(1, nodes):
        links = [link for node in range(nodes) for link in walker.links(node, (node + shift) % nodes)]
        assert len(set(links)) == len(links) > 0


def q_walker(**keys):
    walker = Walker(SMALL, "q-adaptive", **{"cycle_ns": 3, "q_epsilon": 0, **keys})
    return walker, walker.fabric.routes.estimates.reshape(36, 8, 2, 5)


def test_q_tables_start_at_the_latency_to_the_group():
    routes = Walker("dragonfly", "q-adaptive").fabric.routes
    assert len(routes.estimates) == 264 * 128 * 11
    _, table = q_walker()
    for router, other in product(range(36), range(8)):
        wired = [port == 3 + other % 2 and other // 2 == router % 4 for port in range(5)]
        assert table[router, other].tolist() == [[300 if is_wired else 330 for is_wired in wired]] * 2


@pytest.mark.parametrize(("observed", "learned"), [(300, 324), (430, 334), (354, 330), (329, 329)])
def test_q_update(observed, learned):
    walker, table = q_walker()
    q_learn(walker.fabric.routes, 0, observed)
    assert table[0, 0, 0, :2].tolist() == [learned, 330]


def test_q_thresholds_rows_and_exploration():
    walker, table = q_walker()
    straight = walker.minimal(0, 8)
    table[0, 0, 0, 4] = 241  # to group 1 by way of group 2, for node 0 but not for node 1
    assert walker.links(0, 8) == straight
    table[0, 0, 0, 4] = 240
    out, *onward = walker.links(0, 8)
    assert (out, walker.links(1, 8)) == (straight[0] + 1, straight)
    assert tuple(onward) == walker.minimal(16, 8)

    table[0, 6, 0, 4] = 1  # to group 7 by way of group 2, whose first router has no link to it
    onward = walker.minimal(16, 56)
    for estimate, paths in ((215, 1), (214, 3)):
        table[8, 6, 0, :2] = estimate
        found = {walker.links(0, 56)[1:] for _ in range(60)}
        assert (onward in found, len(found)) == (True, paths)
    walker, _ = q_walker(q_epsilon=1)
    assert len({walker.links(0, 8)[0] for _ in range(100)}) == 5
