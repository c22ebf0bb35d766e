import numpy as np
import pytest

from sim_engine.base.errors import InputError
from sim_engine.interconnect.placement import PLACEMENTS, group_size, place_jobs
from sim_engine.interconnect.topologies import build_topology

GROUPS = {
    "dragonfly:p=2,a=4,h=2": 8,
    "dragonfly2d:p=2,rows=2,columns=3,h=1,g=4": 12,
    "dragonfly+:p=2,leaves=3,spines=2,h=3,g=4": 6,
    "fattree:k=4,n=3": 16,
    "torus:shape=3x2x5,p=2": 12,
    "mesh:k=6,n=2": 6,
}
SMALL = "dragonfly:p=2,a=4,h=2"


@pytest.mark.parametrize("text", GROUPS)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_jobs_get_distinct_free_nodes(text, placement):
    topology = build_topology(text)
    sizes = [5, 1, topology.nodes - 15, 7]
    placed = place_jobs(topology, sizes, placement, 3, [True, False, True, False], taken=[2, 9])
    assert list(map(len, placed)) == sizes
    assert sorted([2, 9, *np.concatenate(placed)]) == list(range(topology.nodes))


@pytest.mark.parametrize(("text", "size"), GROUPS.items())
def test_random_units_are_filled_whole_and_never_shared_while_others_are_free(text, size):
    topology = build_topology(text)
    assert group_size(topology.shape) == size
    for name, unit_of in (("random-router", topology.router_of), ("random-group", np.arange(topology.nodes) // size)):
        whole = int((unit_of == unit_of[0]).sum())
        for seed in range(10):
            first, second = place_jobs(topology, [whole + 1, whole], name, seed)
            assert first[:whole].tolist() == np.flatnonzero(unit_of == unit_of[first[0]]).tolist()
            assert len(set(unit_of[second])) == 1
            assert not set(unit_of[first]) & set(unit_of[second])


@pytest.mark.parametrize(("name", "size"), [("random-node", 1), ("random-router", 2), ("random-group", 8)])
def test_every_unit_is_as_likely(name, size):
    topology, units = build_topology(SMALL), 72 // size
    drawn = [place_jobs(topology, [1], name, seed)[0][0] // size for seed in range(20 * units)]
    chi_square = ((np.bincount(drawn, minlength=units) - 20) ** 2).sum() / 20
    assert chi_square < units + 4 * np.sqrt(2 * units)
    assert place_jobs(topology, [1], name, 0)[0][0] // size == drawn[0]


def test_contiguous_takes_the_closest_free_nodes():
    topology, random = build_topology(SMALL), np.random.default_rng(0)
    for _ in range(100):
        taken, size = random.choice(72, 30, replace=False), int(random.integers(1, 43))
        free = sorted(set(range(72)) - set(taken))
        best = min((free[at : at + size] for at in range(43 - size)), key=lambda run: run[-1] - run[0])
        assert place_jobs(topology, [size], "contiguous", taken=taken)[0].tolist() == best


def test_hybrid_keeps_light_jobs_together_whatever_their_turn():
    topology = build_topology(SMALL)
    heavy, light = place_jobs(topology, [30, 20], "hybrid", heavy=[True, False])
    assert light.tolist() == list(range(20))
    assert heavy.tolist() == place_jobs(topology, [30, 20], ["random-node", "contiguous"])[0].tolist()
    assert len(set(heavy // 8)) > 4


@pytest.mark.parametrize(
    ("sizes", "name", "message"),
    [
        ([70, 3], "contiguous", "need 73 nodes"),
        ([0], "contiguous", "at least 1"),
        ([1], "random-nodes", "random-node"),
        ([1], "hybrid", "heavily"),
    ],
)
def test_bad_mixes_are_refused(sizes, name, message):
    with pytest.raises(InputError, match=message):
        place_jobs(build_topology(SMALL), sizes, name)
