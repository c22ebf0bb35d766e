"""Wiring and paths, against closed forms, an enumeration by coordinates and breadth-first search."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from sim_engine import InputError
from sim_engine.interconnect.settings import read_network
from sim_engine.interconnect.topologies import GLOBAL, LOCAL, build_topology
from tests.support.networks import long
from tests.support.paths import minimal_paths, valiant_paths


def walk(h, here, group, member=None):
    """The routers after `here`, as (group, member), on the way to a group and then to a member of it."""
    route = [here]
    if here[0] != group:
        route += [(here[0], (group - (group > here[0])) // h), (group, (here[0] - (here[0] > group)) // h)]
    route += [(group, member)] * (member is not None)
    return [there for before, there in pairwise(route) if there != before]


def enumerate_dragonfly(p, a, h, routing, shift):
    """Each link's load per unit of injection."""
    g, loads = a * h + 1, Counter()
    for here in product(range(g), range(a)):
        goals = list(product([(here[0] + shift) % g] if shift else range(g), range(a)))
        for goal in goals:
            others = [group for group in range(g) if group not in (here[0], goal[0])]
            vias = {"min": [here], "valg": [(group, None) for group in others], "valn": list(product(others, range(a)))}
            for via in vias[routing]:
                first = [here, *walk(h, here, *via)]
                for link in pairwise(first + walk(h, first[-1], *goal)):
                    loads[link] += p / len(goals) / len(vias[routing])
    return loads


@pytest.mark.parametrize(
    ("h", "routing", "shift", "bound", "hops"),
    [
        (2, "min", 0, 1, 2.306),
        (2, "min", 1, 0.125, 2.5),
        (2, "valg", 1, 0.4375, 3.992),
        (2, "valg", 2, 0.2917, 4.437),
        (2, "valn", 1, 0.4375, 5),
        (2, "valn", 2, 0.4375, 5),
        (4, "min", 1, 0.03125, 2.75),
        pytest.param(4, "valg", 1, 0.4844, 3.999, marks=long),
        pytest.param(4, "valg", 4, 0.1937, 4.727, marks=long),
        pytest.param(4, "min", 0, 1, 2.693, marks=long),
        pytest.param(4, "valn", 1, 0.4844, 5.5, marks=long),
        pytest.param(4, "valn", 4, 0.4844, 5.5, marks=long),
    ],
)
def test_dragonfly_loads(h, routing, shift, bound, hops):
    p, a = h, 2 * h
    topology, expected = build_topology(f"dragonfly:p={p},a={a},h={h}"), enumerate_dragonfly(p, a, h, routing, shift)
    assert min(1, 1 / max(expected.values())) == pytest.approx(bound, abs=1e-4)
    assert sum(expected.values()) / topology.nodes == pytest.approx(hops, abs=1e-3)
    loads = Counter()
    for router in range(topology.routers):
        first = (router // a + shift) % topology.groups * a
        goals = range(first, first + a) if shift else range(topology.routers)
        for goal in goals:
            ends = router * p, goal * p
            paths = (
                minimal_paths(topology, *ends)
                if routing == "min"
                else valiant_paths(topology, *ends, routing == "valg")
            )
            for share, links in paths:
                for link in links[1:-1]:
                    loads[link] += share * p / len(goals)
    found = {(divmod(topology.source[link], a), divmod(topology.target[link], a)): loads[link] for link in loads}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "nodes", "pair_links"),
    [
        ("dragonfly:p=5,a=10,h=5", 2550, 1),
        ("dragonfly:p=1,a=4,h=2,g=5", 20, 2),
        ("dragonfly2d", 3456, 48),
        ("theta", 4608, 34),
        ("dragonfly+", 3240, 36),
    ],
)
def test_groups_are_joined_evenly_and_both_ways(text, nodes, pair_links):
    topology = build_topology(text)
    links = Counter(zip(*(end[2 * nodes :].tolist() for end in (topology.source, topology.target)), strict=True))
    assert (topology.nodes, len(topology.kind) <= topology.shape.most_links) == (nodes, True)
    assert all(links[target, source] == count for (source, target), count in links.items())
    source, target = (end[topology.kind == GLOBAL] for end in (topology.source, topology.target))
    pairs = Counter(zip(source // topology.members, target // topology.members, strict=True))
    assert (set(pairs.values()), len(pairs)) == ({pair_links}, topology.groups * (topology.groups - 1))
    assert np.bincount(source).max() == topology.shape.sizes["h"]


def test_dragonfly_plus_has_two_hops_within_a_group_and_three_between():
    topology = build_topology("dragonfly+")
    lengths = [{len(links) - 2 for _, links in minimal_paths(topology, 0, node)} for node in (17, 18, 323, 324, 3239)]
    assert lengths == [{0}, {2}, {2}, {3}, {3}]


def test_row_peers_share_one_link_and_column_peers_three():
    topology = build_topology("theta")
    peers = Counter(topology.target[(topology.source == 17) & (topology.kind == LOCAL)].tolist())
    assert peers == dict.fromkeys([16, *range(18, 32)], 1) | dict.fromkeys([1, 33, 49, 65, 81], 3)


@pytest.mark.parametrize(
    ("text", "mean_hops", "bound"),
    [
        ("fattree:k=4,n=3", 3.375, 1),
        ("torus:k=8,n=2", 4, 1),
        ("torus:k=12,n=1", 3, 8 / 12),
        ("torus:shape=3x2x5", 2 / 3 + 1 / 2 + 6 / 5, 1),
        ("mesh:k=8,n=2", 5.25, 4 / 8),
        ("dragonfly+:p=2,leaves=3,spines=2,h=4,g=3", (2 * 2 + 6 * 3) / 9, 1),
    ],
)
def test_minimal_paths_are_shortest(text, mean_hops, bound):
    topology = build_topology(text)
    ends = tuple(end[2 * topology.nodes :] for end in (topology.source, topology.target))
    distance = shortest_path(csr_array((np.ones(len(ends[0])), ends)), unweighted=True)
    loads = np.zeros(len(topology.kind))
    for source, target in product(range(topology.nodes), repeat=2):
        for share, links in minimal_paths(topology, source, target):
            assert len(links) - 2 == distance[topology.router_of[source], topology.router_of[target]]
            assert all(topology.target[a] == topology.source[b] for a, b in pairwise(links))
            loads[list(links)] += share / topology.nodes
    assert (loads[2 * topology.nodes :].sum() / topology.nodes, 1 / loads.max()) == pytest.approx((mean_hops, bound))
    assert sum(path.share for path in valiant_paths(topology, 0, topology.nodes - 1)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"topology": "dragonfl"}, "Did you mean 'dragonfly'"),
        ({"topology": "dragonfly:q=4"}, "no size 'q'. It takes p, a, h, g"),
        ({"topology": "dragonfly:p=0"}, "p is '0', and must be a whole number"),
        ({"topology": "dragonfly:p=2,p=3"}, "p appears twice"),
        ({"topology": "dragonfly:g=34"}, "too few global links"),
        ({"topology": "dragonfly:g=1"}, "g must be at least 2"),
        ({"topology": "dragonfly:p=1,a=10,h=70"}, "links"),
        ({"topology": "dragonfly+:h=10"}, "multiple of g - 1"),
        ({"topology": "torus:k=999999,n=999999"}, "more than 20 dimensions"),
        ({"topology": "torus:k=100,n=4"}, "more than 500,000 links"),
        ({"topology": "mesh:shape=4x1"}, "every side must be at least 2"),
        ({"topology": "mesh:shape=4x4,k=2"}, "sides twice"),
        ({"topology": "torus", "routing": "par"}, "par does not fit a torus. Choose from: min, dimension-order"),
        ({"topology": "theta", "routing": "q-adaptive"}, "does not fit a dragonfly2d"),
        ({"topology": "dragonfly:g=9", "routing": "q-adaptive"}, "Set g=33"),
        ({"topology": "dragonfly:g=2", "routing": "valg"}, "third group"),
        ({"topology": "fattree", "traffic": "adversarial"}, "needs groups"),
        ({"routing": "ugal"}, "Did you mean 'ugal[gn]'"),
        ({"routing": "par", "vcs": 4}, "multiple of 5 to be free of deadlock"),
        ({"traffic": "adversarial", "shift": 33}, "leads back to the sender"),
        ({"injection_vcs": 3}, "a link has 2 virtual channels"),
        ({"topology": "theta", "output_flits": 4096}, "has room for"),
        ({"arrivals": "periodc"}, "Did you mean 'periodic'"),
        ({"load": 1.5}, "load: the value is 1.5"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        read_network(keys)


def test_names_have_one_spelling_which_reads_back():
    network = read_network({"topology": "Torus: k=4, n=3", "routing": "DOR", "traffic": "Many_to_many"})
    assert (network.topology, network.routing) == ("torus:shape=4x4x4,p=1", "dimension-order")
    for text in ("theta", "dragonfly-plus", "fat-tree", "dragonfly", "mesh"):
        network = read_network({"topology": text})
        assert read_network(network.model_dump()) == network
