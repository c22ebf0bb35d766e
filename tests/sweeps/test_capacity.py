"""The searches `headroom` and `purchase`, against Erlang's formula and against trying everything."""

import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import policies
from benchmarks import capacity
from benchmarks.capacity import completed, erlang_site, erlang_wait, find, noisy_choice, overall_wait
from sim_engine import InputError, Workload, simulate
from sim_engine.base.documents import validate
from sim_engine.base.units import DAY, HOUR
from sweeps.kinds.whatif.capacity import answers
from sweeps.kinds.whatif.capacity.baskets import Shop
from sweeps.kinds.whatif.capacity.choosing import FIRST_REPLICA
from sweeps.kinds.whatif.capacity.goal import BLOCKS, STOPPED, Goal, Reading
from sweeps.kinds.whatif.capacity.report import sections
from sweeps.kinds.whatif.capacity.schema import Headroom, Purchase
from sweeps.kinds.whatif.capacity.searches import searches_of
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.loading import load_plan
from sweeps.report.style import house_style, render
from sweeps.scenarios.change import Change
from tests.support.studies import run_here, run_interrupted

SCARCE_GPUS = {"cpu": (16, 6.0), "gpu": (4, 3.2)}


@pytest.fixture(scope="module")
def one_queue(tmp_path_factory):
    return erlang_site(tmp_path_factory.mktemp("site"), {"cpu": (8, 5.0)}, 8000)


@pytest.fixture(scope="module")
def two_queues(tmp_path_factory):
    return erlang_site(tmp_path_factory.mktemp("site"), SCARCE_GPUS, 3000)


def said(record):
    json.dumps(answers.content(record), allow_nan=False)
    assert all(table.texts for table in answers.tables(record).values())
    return " ".join(answers.sentences(record))


def reading(wait, growth=0.0, work=1.0):
    return Reading(wait, growth, 0.5, work, BLOCKS, *[wait] * BLOCKS)


def with_waits(today, read, headroom=None, purchase=None):
    """Run a search on made-up readings. `read` takes a probe's factor of demand, its added nodes and its replica."""
    asked = [validate(Headroom, headroom)] if headroom else [], purchase and validate(Purchase, purchase)
    (search,) = searches_of(*asked, {}, today.workload)

    def answer(probe):
        nodes = {"cpu": 0, "gpu": 0} | {own.like: own.count for own in probe.change.add_nodes}
        return read(math.prod(own.factor for own in probe.change.demand), nodes, probe.replica)

    return completed(search.run(), answer)


def test_erlangs_formula_gives_the_textbook_waits():
    assert erlang_wait(1, 0.75) == pytest.approx(3 * HOUR)
    assert erlang_wait(2, 1.0) == pytest.approx(HOUR / 3)


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "words"), [(1200, "% more demand (probably"), (60, "% less demand (probably")])
def test_the_headroom_of_one_queue_is_erlangs(one_queue, limit, words):
    truth = brentq(lambda factor: erlang_wait(8, 5 * factor) - limit, 0.1, 1.59)
    rows, record = find(one_queue, limit)
    assert record["low"] <= truth <= record["high"] < 1.4 * record["low"]
    assert record["factor"] == pytest.approx(truth, rel=0.06)
    assert record["base_wait"] == simulate(one_queue.workload, one_queue.policy).metrics["mean_wait"]
    assert [change.demand[0].factor for change in rows.values()] == [record["factor"]]
    assert words in said(record)


@pytest.mark.slow
def test_so_is_that_for_a_percentile(one_queue):
    def share_over_an_hour(busy):
        return erlang_wait(8, busy) / HOUR * (8 - busy) * math.exp(busy - 8)

    record = find(one_queue, {"wait": "1h", "percentile": 90}).record
    assert record["factor"] == pytest.approx(brentq(lambda f: share_over_an_hour(5 * f) - 0.1, 1, 1.59), rel=0.06)
    assert "the wait within which 90% of jobs start exceeds 60 minutes" in said(record)


@pytest.mark.slow
def test_an_overload_is_never_fine_however_long_a_wait_is_allowed(one_queue):
    record = find(one_queue, "1y").record
    assert record["outcome"] == "backlog"
    assert 0.93 < record["high"] * one_queue.workload.load < 1
    assert max(point["factor"] for point in record["curve"]) == 1.75
    assert "grows without end" in said(record)


@pytest.mark.slow
def test_where_only_gpus_are_scarce_only_they_limit_demand_and_are_bought(two_queues):
    more = Change.model_validate({"add_nodes": {"like": "gpu", "count": 4}})
    gpu, cpu, later = (
        find(two_queues, {"wait": "2h", "wait_of": kind, "demand_of": kind, **keys}, more=more).record
        for kind, keys in (("gpu", {}), ("cpu", {}), ("gpu", {"under": "more"}))
    )
    assert gpu["factor"] < 1.25 < 2 < min(cpu["factor"], later["factor"])
    assert said(later).startswith("With the scenario 'more', the site can take about 2.")

    rows, record = find(two_queues, purchase={"budget": 7, "nodes": {"cpu": 2, "gpu": 3}})
    assert record["is_exhaustive"]
    assert min([(3, 0), (2, 1), (0, 2)], key=lambda added: overall_wait(SCARCE_GPUS, added)) == (0, 2)
    assert record["best"]["nodes"] == {"gpu": 2}
    bought = two_queues.apply(rows["best purchase"])
    assert bought.workload.machine.nodes["gpu"].count == 6
    assert record["best"]["wait"] == pytest.approx(bought.run().metrics["mean_wait"])
    assert "The best purchase for up to 7 is 2 gpu nodes, for 6." in said(record)


@pytest.mark.parametrize(
    ("seconds", "falls_behind"), [([110] * 4, True), ([40, 40, 140, 140], False), ([90] * 4, False)]
)
def test_a_backlog_grows_without_end_only_if_the_whole_period_overloads(seconds, falls_behind):
    """One of two processors may be used, so the offered load says nothing. The second log ends in a busy spell."""
    runtime = np.repeat(seconds, 100)
    log = Workload.from_arrays(submit=100 * np.arange(400), runtime=runtime, size=[2] * 400, machine_size=3)
    found = Goal().read(log, simulate(log, policies.make("fcfs")).jobs["wait"].to_numpy())
    assert found.load < 0.8
    assert found.falls_behind == falls_behind


@pytest.mark.parametrize(
    ("read", "outcome", "factor", "words"),
    [
        (lambda f: reading(100 * f**4, work=f), "wait", 1.56, "about 56% more demand before"),
        (lambda f: reading(600 * f**4, work=f), "wait", 1, "no more demand before"),
        (lambda f: reading(100 * f**4, work=(1 + f) / 2), "wait", 1.28, "about 28% more"),
        (lambda f: reading(0, work=f), "none", 100, "at least 100 times as much demand"),
        (lambda f: reading(900, work=f), "always", None, "Even 90% less demand would not"),
        (lambda f: reading(9, work=f) if f <= 1.35 else STOPPED, "backlog", 1.35, "grows without end"),
        (lambda f: reading(9, work=f) if f <= 1.35 else None, "backlog", 1.35, "replays failed"),
        (lambda f: reading(9, growth=f > 0.7, work=f), "backlog", 0.7, "already fails to keep up"),
        (lambda f: reading(9, work=f) if f <= 0.7 else STOPPED, "backlog", 0.7, "30% less demand to keep up"),
        (lambda f: None, "failed", None, "a replay failed"),
        (lambda f: reading(math.nan), "no_jobs", None, "there are no jobs"),
    ],
)
def test_every_outcome_of_headroom_has_its_answer(two_queues, read, outcome, factor, words):
    record = with_waits(two_queues, lambda factor, *_: read(factor), headroom=600).record
    assert (record["outcome"], record["factor"]) == (outcome, factor)
    assert words in said(record)
    assert (sections(record)[0].figure is None) == (not record["curve"])


def test_one_replica_alone_does_not_make_today_fall_behind(two_queues):
    def read(factor, _, replica):
        return reading(100 * factor**4, growth=(factor, replica) == (1, 3), work=factor)

    assert with_waits(two_queues, read, headroom=600).record["factor"] == 1.56


@pytest.mark.slow
def test_a_tiny_log_gives_no_range(tmp_path):
    record = find(erlang_site(tmp_path, {"cpu": (8, 3.0)}, 20), "1h").record
    assert (record["low"], record["high"]) == (None, None)
    assert "a rough figure" in said(record)


@settings(max_examples=60)
@given(
    offers=st.lists(st.tuples(st.floats(0.1, 50), st.sampled_from([1, 3, math.inf])), min_size=1, max_size=4),
    money=st.floats(0.1, 500),
)
def test_no_step_of_the_search_exceeds_the_money_or_a_cap(offers, money):
    shop = Shop(*zip(*offers, strict=True))
    for start in (starts := shop.starts(money)):
        made = [start, shop.between(starts, money), *shop.neighbours(start, money, 0.25)]
        made += shop.exchanged(start, money)
        for basket, most in [
            *((own, money) for own in made),
            *((own, money / 3) for own in shop.trimmed(start, money / 3)),
        ]:
            assert np.dot(basket, shop.prices) <= most * (1 + 1e-9)
            assert all(0 <= count <= cap for count, cap in zip(basket, shop.most, strict=True))


@pytest.mark.parametrize(("budget", "replays"), [(12, 240), (30, 100), (90, 240)])
def test_the_best_and_the_cheapest_are_those_of_trying_everything(budget, replays):
    queues, shop = {"a": (10, 9.5), "b": (4, 3.5), "c": (20, 10.0)}, Shop((2, 5, 3), (math.inf, 4, math.inf))
    counts = itertools.product(range(46), range(5), range(31))
    waits = {own: 100 * overall_wait(queues, own) for own in counts if np.dot(own, shop.prices) <= budget}
    least = min(waits.values())
    best, cheapest, used = noisy_choice(queues, shop, budget, noise=0, seed=0, replays=replays)
    assert waits[best] == pytest.approx(least, rel=0.02, abs=1)
    assert shop.cost(cheapest) <= 1.05 * min(
        shop.cost(own) for own in waits if waits[own] <= least + max(least / 10, 60)
    )
    assert waits[cheapest] <= waits[best] + max(waits[best] / 10, 60)
    assert used <= replays


def test_millions_of_purchases_are_searched_in_a_few_noisy_replays():
    site, shop, budget = capacity.LARGE_SITE, capacity.LARGE_SHOP, capacity.LARGE_BUDGET
    least = capacity.least_waits(site, shop.prices, budget)[-1]
    for seed in range(5):
        best, _, used = noisy_choice(site, shop, budget, noise=0.05, seed=seed)
        assert overall_wait(site, best) < 1.06 * least
        assert used <= 240


def test_the_luck_that_chose_a_purchase_is_not_in_its_figures(two_queues):
    """No purchase does anything, so the search can only pick noise."""
    records = []
    for seed in range(12):

        def read(_, nodes, replica, seed=seed):
            return reading(DAY * np.random.default_rng([seed, replica, *nodes.values()]).lognormal(0, 0.1))

        records.append(with_waits(two_queues, read, purchase={"budget": 6, "nodes": {"cpu": 1, "gpu": 1}}).record)
    in_search = [min(own["wait"] for own in record["tried"]) / record["today_wait"] for record in records]
    reported = [record["best"]["wait"] / record["today_wait"] for record in records]
    assert np.mean(in_search) < 0.9 < 0.96 < np.mean(reported) < 1.04
    assert sum("is worth making" in said(own) or "not certain" in said(own) for own in records) >= 11


@pytest.mark.parametrize(
    ("read", "rows", "words"),
    [
        (lambda f, gpus, _: reading(HOUR), ["no purchase"], "no purchase for up to 10 is worth making"),
        (lambda f, gpus, _: STOPPED, ["no purchase"], "was found with which the site keeps up"),
        (lambda f, gpus, _: reading(DAY / (1 + gpus), growth=1), None, "Even so the site does not keep up"),
        (lambda f, gpus, _: reading(HOUR) if gpus > 3 else STOPPED, None, "Without a purchase the site does not"),
        (
            lambda f, gpus, _: reading(f * DAY / (1 + min(gpus, 5))),
            ["no purchase", "best purchase", "smallest purchase"],
            "The least that keeps the wait near today's is 1 gpu node, for 1. With it, that wait is 24 hours",
        ),
        (
            lambda f, gpus, _: reading(HOUR + DAY / 4**gpus),
            None,
            "The cheapest that is about as good is 4 gpu nodes, for 4, which saves 6",
        ),
        (
            lambda f, gpus, replica: reading(HOUR + DAY / (4 if replica >= FIRST_REPLICA else 2) ** gpus),
            None,
            "It seemed about as good in the search, but in the final check that wait is 2.5 hours",
        ),
    ],
)
def test_every_outcome_of_a_purchase_has_its_answer(two_queues, read, rows, words):
    keys = {"budget": 10, "demand": 2, "nodes": {"gpu": 1}}
    found = with_waits(two_queues, lambda factor, nodes, replica: read(factor, nodes["gpu"], replica), purchase=keys)
    assert words in said(found.record)
    assert rows in (None, [*found.rows])
    assert sections(found.record)[0].figure


@pytest.mark.slow
def test_figures_are_drawn_where_replays_were_stopped(two_queues):
    def read(factor, nodes, _):
        return reading(10 * factor, work=factor) if factor < 2 + nodes["gpu"] else STOPPED

    for keys in ({"headroom": 600}, {"purchase": {"budget": 4, "demand": 3, "nodes": {"gpu": 1}}}):
        with house_style():
            (section,) = sections(with_waits(two_queues, read, **keys).record)
            assert render(section.figure, "png").startswith(b"\x89PNG")
        assert "the queue grows without end" in [text.get_text() for text in section.figure.legends[0].texts]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"headroom": {"wait": "1h", "under": "mor"}}, "headroom.under: the file has no scenario"),
        ({"headroom": {"wait": "1h", "wait_of": {"partition": "gpus"}}}, "headroom.wait_of.partition: .*'gpu'"),
        ({"headroom": {"wait": "1h", "demand_of": {"account": "x"}}}, "headroom.demand_of.account: no job"),
        ({"headroom": {"wait": "1h", "percentile": 0.9}}, "percentile"),
        ({"headroom": {"wait": 0}}, "wait"),
        ({"purchase": {"budget": "250k", "nodes": {"gpu": 1}}}, "budget: give a plain number"),
        ({"purchase": {"budget": 1, "nodes": {"gpu": 9000}}}, "the cheapest node costs 9,000"),
        ({"purchase": {"budget": 1e9, "nodes": {"gpu": 1}}}, "purchase.nodes.gpu.price: the budget would buy over"),
        ({"purchase": {"budget": 9, "nodes": {"gpus": 1}}}, "purchase.nodes.gpus.like: .*Did you mean 'gpu'"),
        ({"purchase": {"budget": 9, "nodes": {"gpu": {"price": 1, "count": 4}}}}, "count: .*give 'most'"),
        ({"purchase": {"budget": 9, "nodes": [{"like": "gpu", "price": 1}] * 2}}, "two offers are called 'gpu'"),
        ({"purchase": {"budget": 9, "nodes": {"gpu": 1}, "demand": {"factor": 2, "qos": "x"}}}, "purchase.demand.qos"),
    ],
)
def test_mistakes_are_named_before_any_replay(two_queues, keys, message):
    with pytest.raises(InputError, match=message):
        with_waits(two_queues, None, **keys)


@pytest.mark.slow
def test_a_study_resumes_to_the_same_answer_whose_waits_are_those_of_its_table(tmp_path):
    erlang_site(tmp_path, SCARCE_GPUS, 600)
    keys = {
        "site": {"log": "erlang.csv", "machine": "machine.yaml"},
        "copies": 2,
        "headroom": "2h",
        "purchase": {"budget": 2, "demand": 1.1, "nodes": {"gpu": 1}},
    }
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    folders = run_here(study, tmp_path / "whole"), run_interrupted(study, tmp_path / "resumed", at=25)[0]
    whole, resumed = (Answer(folder).content() for folder in folders)
    assert json.dumps(whole) == json.dumps(resumed)
    assert whole["headroom"][0]["base_wait"] == pytest.approx(whole["today"]["mean_submission_wait"]["value"])
    (row,) = (own["mean_submission_wait"] for own in whole["scenarios"] if own["name"] == "best purchase")
    assert whole["purchase"]["best"]["wait"] == pytest.approx(row["value"], rel=0.02)
    assert whole["summary"][0] == whole["headroom"][0]["summary"][0]


@pytest.mark.slow
def test_the_files_of_the_guide_suit_the_example_site(tmp_path):
    root = Path(__file__).parents[2]
    blocks = re.findall(
        r"(?ms)^```\n((?:scenarios|headroom|purchase):.*?)^```", (root / "docs/guide/capacity.md").read_text()
    )
    keys = [*map(yaml.safe_load, blocks)]
    merged = {key: value for own in keys for key, value in own.items()}
    merged["scenarios"] = {name: change for own in keys for name, change in own.get("scenarios", {}).items()}
    (path := tmp_path / "questions.yaml").write_text(yaml.safe_dump(merged | {"site": str(root / "conf/example-site")}))
    assert [search.key for search in load_plan(path).searches()] == ["headroom", "headroom", "purchase"]
