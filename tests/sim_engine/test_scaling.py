"""Speed-up on nodes that fail."""

import math

import numpy as np
import pytest

from sim_engine import InputError, reliable_speedup
from sim_engine.models.speedup import Scaling
from sim_engine.reliability import segment_time


def at(nodes, column="speedup", **settings):
    return Scaling(**settings).at(np.array(nodes, float))[column]


def test_worked_example():
    assert at([1024, 16_384, 65_536]) == pytest.approx([846, 3985, 2964], abs=0.5)


def test_without_failures_the_laws_are_classical():
    nodes = np.array([1, 10, 1000])
    for more in ({}, {"storage": "none", "work": "1d"}, {"storage": "none", "work": "1d", "shape": 0.7}):
        assert at(nodes, serial=0.1, node_mtbf=1e30, **more) == pytest.approx(1 / (0.1 + 0.9 / nodes))
        assert at(nodes, serial=0.1, node_mtbf=1e30, law="gustafson", **more) == pytest.approx(0.1 + 0.9 * nodes)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"law": "gustafson"},
        {"storage": "shared", "node_bytes": "1G", "bandwidth": "1G"},
        {"storage": "none", "work": "1y"},
    ],
)
def test_the_best_size_is_that_of_trying_all(settings):
    best = reliable_speedup(settings)["best"]["nodes"]
    assert 1 < best == 1 + at(np.arange(1, 200_000), **settings).argmax() < 199_000


def test_shared_storage_is_slower_with_every_node():
    sizes = {"node_bytes": "4G", "bandwidth": "2G", "cost": 10}
    assert at([1, 100], "cost", storage="shared", **sizes).tolist() == [12, 210]
    assert at([1, 100], "cost", storage="local", **sizes).tolist() == [12, 12]


@pytest.mark.parametrize("shape", [0.5, 0.7, 1.000001, 2])
def test_simulated_weibull_failures_match_the_renewal_sum(shape):
    settings = {"serial": 1, "node_mtbf": 14_400, "shape": shape, "restart": 900}
    interval = np.geomspace(500, 30_000, 300)[:, None]
    ends = 900 + np.arange(1, 3000) * (interval + 600)
    saved = (interval * np.exp(-((ends * math.gamma(1 + 1 / shape) / 14_400) ** shape))).sum(axis=1)
    assert at([1], **settings) == pytest.approx(saved.max() / 14_460, rel=2e-3)


def test_starting_over():
    settings = {"serial": 1, "node_mtbf": 1000, "storage": "none", "work": 1500, "restart": 200, "downtime": 300}
    assert 1500 / at([1], **settings) == pytest.approx(segment_time(1500, 0, 200, 300, 1000))
    random, times = np.random.default_rng(0), []
    for _ in range(20_000):
        spent, needed = 0.0, 1500
        while (life := 500 * random.weibull(0.5)) < needed:
            spent, needed = spent + life + 300, 1700
        times.append(spent + needed)
    assert 1500 / at([1], shape=0.5, **settings) == pytest.approx(np.mean(times), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"storage": "shared"}, "node_bytes"),
        ({"node_bytes": "1G"}, "bandwidth"),
        ({"storage": "none"}, "work"),
        ({"work": "1d"}, "work"),
        ({"storage": "none", "work": 1, "cost": 5}, "cost"),
    ],
)
def test_keys_that_do_not_go_together(settings, key):
    with pytest.raises(InputError, match=f"^{key}: "):
        reliable_speedup(settings)
