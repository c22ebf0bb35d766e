"""The samplers `auto` and `cmaes`, on problems whose answers are known."""

import math
from importlib import metadata

import numpy as np
import pytest

from sim_engine import InputError
from sweeps.loading import load_plan
from sweeps.search.front import hypervolume
from sweeps.search.genes import starting_point
from sweeps.search.samplers import OrderedSearch, Search
from sweeps.search.space import Axis, Dimension, Space
from sweeps.study.start import own_settings
from tests.support.campaigns import drive
from tests.support.studies import write_study


def space_of(whole=(), **dimensions):
    return Space(tuple(Axis(key, Dimension.model_validate(own), key in whole) for key, own in dimensions.items()))


def cube(keys):
    return space_of(**{f"x{place}": {"low": 0, "high": 1} for place in range(keys)})


def run(space, evaluate, objectives=1, start=None, **keys):
    """Each trial's parameters, its values and violations, and how many trials were known when it was asked."""
    search, trials = OrderedSearch(Search(**keys), space, 0, objectives, start=start), []
    while not search.done:
        if search.can_ask:
            trials.append((params := search.ask(), evaluate(**params), search.told))
        else:
            search.tell(*trials[search.told][1], pruned=False)
    return trials


def test_it_finds_an_optimum_on_the_edge_of_a_constraint():
    def evaluate(**x):
        return [1 + sum(value**2 for value in x.values())], [1 - sum(x.values()) / 2.4]

    best = min(values[0] for _, (values, broken), _ in run(cube(6), evaluate, trials=300) if broken[0] <= 0)
    assert 1.96 <= best < 1.99  # every key is 0.4; the best of 300 random points is about 2.2


def test_it_spreads_over_a_known_front():
    def evaluate(x0, **rest):
        return [1 + x0, 2 - x0 + sum((value - 0.3) ** 2 for value in rest.values())], []

    values = np.array([values for _, (values, _), _ in run(cube(6), evaluate, 2, trials=300)])
    assert 0.45 < hypervolume(values, np.ones(2), np.full(2, 2.0)) <= 0.5


def test_it_searches_every_kind_of_key_and_avoids_failures():
    space = space_of(
        whole={"n"},
        kind=["a", "b", "c", "broken"],
        n={"low": 1, "high": 9, "when": {"kind": ["b", "c"]}},
        scale={"low": 1, "high": 1e6, "log": True},
        size=[64, 1, 16, 4, 256],
        step={"low": 0, "high": 1, "step": 0.1},
    )

    def evaluate(kind, scale, size, step, n=0):
        cost = (kind != "c") + abs(n - 7) / 4 + abs(math.log10(scale) - 2) + abs(math.log2(size / 16)) + abs(step - 0.8)
        return None if kind == "broken" else [cost], []

    trials = run(space, evaluate, trials=300)
    best = min((trial for trial in trials if trial[1][0]), key=lambda trial: trial[1][0])[0]
    assert best == {"kind": "c", "n": 7, "scale": pytest.approx(100, rel=0.2), "size": 16, "step": 0.8}
    assert all(("n" in params) == (params["kind"] in "bc") for params, _, _ in trials)
    assert {type(params.get("n", 1)) for params, _, _ in trials} == {int}
    assert sum(params["kind"] == "broken" for params, _, _ in trials) < 40  # 75 at random


@pytest.mark.parametrize("values", [None, [0.0, 0.0]])
def test_it_goes_on_where_there_is_nothing_to_learn(values):
    trials = run(cube(2), lambda **x: (values, []), 2, trials=100)
    assert len({tuple(params.values()) for params, _, _ in trials}) == 100


@pytest.mark.parametrize(("high", "chosen"), [(15, "enumeration"), (24, "cmaes")])
def test_a_finite_space_has_each_point_once_beginning_with_the_start(high, chosen):
    space = space_of(whole={"n"}, kind=["a", "b", "c", "d"], n={"low": 0, "high": high})
    start = {"kind": "c", "n": 3}
    asked = [params for params, _, _ in run(space, lambda kind, n: ([n], []), start=start)]
    assert Search().record(space, 0)["sampler"] == chosen
    assert asked[0] == start
    assert sorted(asked, key=str) == sorted(space.grid(), key=str)
    assert [params for params, _, _ in run(space, lambda kind, n: ([n], []), start=start, trials=20)] == asked[:20]


@pytest.mark.parametrize("sampler", ["auto", "nsga2"])
def test_trials_in_flight_grow_and_the_first_trials_do_not_depend_on_the_budget(sampler):
    short, long = (run(cube(2), lambda x0, x1: ([x0 + x1], []), sampler=sampler, trials=n) for n in (170, 260))
    assert long[:170] == short
    assert [known for _, _, known in long] == [max(0, i + 1 - max(8, i // 16)) for i in range(260)]
    assert [Search(trials=n).most_in_flight(cube(2)) for n in (5, 200, 20_001, 10**6)] == [5, 12, 1250, 4096]


def test_nsga2_breeds_from_its_twenty_eighth_trial():
    down, up = (run(cube(3), lambda x0, sign=s, **x: ([sign * x0], []), sampler="nsga2", trials=40) for s in (1, -1))
    assert 27 <= [a[0] == b[0] for a, b in zip(down, up, strict=True)].index(False) < 32


def test_the_start_is_the_nearest_point():
    space = space_of(
        whole={"n"},
        n={"low": 2, "high": 20, "step": 4},
        step={"low": 0, "high": 1, "step": 0.1},
        log={"low": 1, "high": 100, "log": True},
        points={"low": 0, "high": 1, "points": 3},
        size=[8, 1, 4],
        kind=["a", "b"],
        off={"low": 0, "high": 1, "when": {"kind": "b"}},
    )
    settings = {"n": 11, "step": 0.3, "log": math.inf, "points": 0.4, "size": math.inf, "kind": "a", "off": 1}
    assert starting_point(space, settings) == {"n": 10, "step": 0.3, "log": 100, "points": 0.5, "size": 8, "kind": "a"}


@pytest.mark.parametrize(
    ("policy", "space", "start"),
    [
        ({"order": "weighted", "order.size": 0.123456789}, {}, {"order.estimate": 0, "order.size": 0.123456789}),
        ("sjf", {"policy": ["easy", "sjf", "wfp"]}, {"policy": "sjf"}),
        ({"order": "size**a"}, {"order.a": {"low": 0, "high": 3}}, {"order.a": 1.5}),
    ],
)
def test_the_first_trial_is_the_studys_own_policy(tmp_path, policy, space, start):
    plan = load_plan(write_study(tmp_path, policy=policy, search={"trials": 2}, **({"space": space} if space else {})))
    assert drive(plan).trials[0].params == starting_point(plan.space, own_settings(plan.study)) == start


@pytest.mark.parametrize(
    ("keys", "replicas", "rungs"),
    [
        ({}, 16, (2, 4, 8)),
        ({}, 0, ()),
        ({"prune": False}, 16, ()),
        ({"sampler": "tpe"}, 16, ()),
        ({"sampler": "tpe", "prune": True}, 5, (2, 4)),
        ({"prune": {"windows": 3}}, 0, (3,)),
    ],
)
def test_who_races_and_that_the_keys_survive_storing(keys, replicas, rungs):
    assert Search.model_validate(Search(**keys).model_dump(mode="json")).rungs(cube(2), replicas) == rungs


def test_rustuna_is_needed_only_by_a_study_that_runs_with_it(tmp_path, monkeypatch):
    def version(name, installed=metadata.version):
        return installed("no such library" if name == "rustuna" else name)

    path = write_study(tmp_path)
    plan = load_plan(path, {"search.backend": "rustuna"})
    assert (plan.study.search.record(plan.space, 0)["sampler"], "rustuna" in plan.code) == ("nsga2", True)
    monkeypatch.setattr(metadata, "version", version)
    assert "rustuna" not in load_plan(path).code
    with pytest.raises(InputError, match=r"search\.backend: Rustuna is an optional extra.*pip install"):
        load_plan(path, {"search.backend": "rustuna"})
