"""Whether resampling, `headroom` and `purchase` give the right answers, where those are known."""

import functools
import itertools
import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml
from scipy.optimize import brentq
from scipy.stats import poisson

import policies
from benchmarks.measuring import CONF, show, with_cpu_time
from sim_engine import Workload, generate_workload, simulate
from sim_engine.base.documents import validate
from sim_engine.base.units import HOUR
from sim_engine.workloads.arrays import work
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.resampling import Resampler
from sweeps.kinds.whatif.capacity.answers import sentences
from sweeps.kinds.whatif.capacity.baskets import Basket, Shop
from sweeps.kinds.whatif.capacity.choosing import Chooser
from sweeps.kinds.whatif.capacity.goal import BLOCKS, STOPPED, Goal, Reading
from sweeps.kinds.whatif.capacity.probes import Answer, Finding, Probe, Rounds
from sweeps.kinds.whatif.capacity.purchase import PurchaseSearch
from sweeps.kinds.whatif.capacity.schema import Headroom, Purchase
from sweeps.kinds.whatif.capacity.searches import searches_of
from sweeps.scenarios.change import Change
from sweeps.scenarios.today import Today
from sweeps.sites.site import Site

Queues = Mapping[str, tuple[int, float]]  # by partition: its nodes, and how many of them its jobs keep busy

_LONGER = 100  # stretches the waits of a large queue, so that they differ by more than a minute


@functools.cache
def erlang_wait(servers: int, busy: float) -> float:
    """The mean wait of an M/M/c queue whose jobs run for an hour on average, by Erlang's formula C."""
    if busy >= servers:
        return math.inf
    all_busy = poisson.pmf(servers, busy) * servers / (servers - busy)
    return HOUR * all_busy / (all_busy + poisson.cdf(servers - 1, busy)) / (servers - busy)


def overall_wait(queues: Queues, added: Sequence[int]) -> float:
    """The mean wait over several such queues, each with so many more nodes."""
    waits = [erlang_wait(nodes + more, busy) for (nodes, busy), more in zip(queues.values(), added, strict=True)]
    return float(np.average(waits, weights=[busy for _, busy in queues.values()]))


def erlang_site(folder: Path, queues: Queues, jobs: int, seed: int = 0) -> Today:
    """A site at which each partition is an M/M/c queue with 500 users. One that is called `gpu` has GPUs."""
    random, busy = np.random.default_rng(seed), np.array([own for _, own in queues.values()])
    partition = np.array([*queues])[random.choice(len(busy), jobs, p=busy / busy.sum())]
    columns = {
        "job_id": np.arange(jobs),
        "submit": random.exponential(HOUR / busy.sum(), jobs).cumsum().round(),
        "runtime": np.ceil(random.exponential(HOUR, jobs)),
        "size": np.ones(jobs, int),
        "limit": np.full(jobs, 24 * HOUR),
        "user": random.integers(500, size=jobs),
        "partition": partition,
        "gpus": 1 * (partition == "gpu"),
    }
    pyarrow.csv.write_csv(pa.table(columns), log := folder / "erlang.csv")
    nodes = {name: {"count": count, "gpus": int(name == "gpu")} for name, (count, _) in queues.items()}
    machine = {"nodes": nodes, "partitions": {name: {"nodes": name} for name in queues}}
    (path := folder / "machine.yaml").write_text(yaml.safe_dump(machine))
    return Today.of(Site(str(log), {}, machine_file=path, policy_name="easy"))


def completed(rounds: Rounds[Answer], read: Callable[[Any], Reading | None]) -> Answer:
    """Run a search to its end in this process."""
    try:
        probes = next(rounds)
        while True:
            probes = rounds.send([*map(read, probes)])
    except StopIteration as end:
        return end.value


def replayed(today: Today, probe: Probe) -> Reading:
    result = today.apply(probe.change, probe.replica).run()
    return probe.goal.read(result.workload, result.jobs["wait"].to_numpy())


def find(today: Today, headroom: Any = None, purchase: Any = None, **scenarios: Change) -> Finding:
    """The answer to one question, which has the keys that it has in a file."""
    asked = [validate(Headroom, headroom)] if headroom else [], purchase and validate(Purchase, purchase)
    (search,) = searches_of(*asked, scenarios, today.workload, replicas=4)
    return completed(search.run(), lambda probe: replayed(today, probe))


def noisy_choice(
    queues: Queues, shop: Shop, budget: float, noise: float, seed: int, replays: int = 240
) -> tuple[Basket, Basket, int]:
    """What the search chooses, and its replays, if each gives Erlang's wait with this much noise in its logarithm."""

    def read(probe: tuple[Basket, int]) -> Reading:
        basket, replica = probe
        wait = (
            _LONGER * overall_wait(queues, basket) * np.random.default_rng([seed, replica, *basket]).lognormal(0, noise)
        )
        return Reading(wait, 0, 0, 1, BLOCKS, *[wait] * BLOCKS) if wait < math.inf else STOPPED

    chooser = Chooser(shop, budget, 0.1, replays, lambda *probe: probe)  # type: ignore[arg-type]
    return *completed(chooser.choose(), read), chooser.used


def least_waits(queues: Queues, prices: Sequence[int], budget: int) -> list[float]:
    """For each whole amount up to the budget, the least wait that it can buy, by dynamic programming."""
    least, total = np.zeros(budget + 1), sum(busy for _, busy in queues.values())
    for (nodes, busy), price in zip(queues.values(), prices, strict=True):
        own = np.array([erlang_wait(nodes + more, busy) * busy / total for more in range(budget // price + 1)])
        least = np.array([(least[money::-price] + own[: money // price + 1]).min() for money in range(budget + 1)])
    return least.tolist()


LARGE_SITE = {"a": (900, 899.5), "b": (400, 399.7), "c": (60, 59.6), "d": (300, 240.0)}
LARGE_SHOP, LARGE_BUDGET = Shop((1, 2, 9, 1), (math.inf,) * 4), 200


def _mean_wait(jobs: Workload) -> float:
    return simulate(jobs, policies.make("easy")).metrics["mean_wait"]


def _regrowing(name: str, draws: int = 12) -> None:
    """Drop a quarter of the demand, and bring it back from what is left. The whole log has the right answer."""
    log = Site(name, {}).workload
    truth, factors = _mean_wait(log), np.linspace(0.8, 1.1, 7)
    parts = [Resampler(log).draw(0.75, seed).workload for seed in range(draws)]
    methods = {
        "resampling": lambda part, factor, seed: Resampler(part).draw(factor / 0.75, draws + seed).workload,
        "squeezing time": lambda part, factor, seed: part.at_load(factor * log.load),
    }
    for method, grown in methods.items():
        waits = [np.median([_mean_wait(grown(own, it, at)) for at, own in enumerate(parts)]) for it in factors]
        met = np.interp(np.log(truth), np.log(np.maximum.accumulate(waits)), factors, np.nan, np.nan)
        unit = f"times the true one, which it meets at {met:.0%} of the demand"
        show(f"{name}: wait regrown by {method}", float(np.interp(1, factors, waits) / truth), unit)


def _keeping_up(names: Sequence[str]) -> None:
    """The verdict on one period, against whether the backlog goes on growing when that period is repeated."""
    verdicts = []
    for log in (Site(name, {}).workload for name in names):
        span = np.ptp(log.submit) + 1
        for load, seed in itertools.product((0.9, 0.93, 0.96, 0.975, 0.99), range(100, 104)):
            once = Resampler(log).draw(load / log.load, seed).workload
            parts = [set_columns(once.jobs, {"submit": once.submit + at * span}) for at in range(3)]
            thrice = replace(once, jobs=pa.concat_tables(parts))
            waits = [simulate(own, policies.make("easy")).jobs["wait"].to_numpy() for own in (once, thrice)]
            _, second, third = waits[1].reshape(3, -1) @ work(once) / work(once).sum() / span
            verdicts.append((third - second > 0.002, Goal().read(once, waits[0]).falls_behind))
    grows, is_flagged = np.transpose(verdicts)
    show("backlogs that grow by over 0.2% a period: found", int(is_flagged[grows].sum()), f"of {grows.sum()}")
    show("other backlogs: taken to grow", int(is_flagged[~grows].sum()), f"of {(~grows).sum()}")


def _headroom(folder: Path, logs: int = 20) -> None:
    queues, limit = {"cpu": (16, 10.0)}, 600
    truth = brentq(lambda factor: erlang_wait(16, 10 * factor) - limit, 1, 1.59)
    records, loads = [], []
    for today in (erlang_site(folder, queues, 20_000, seed) for seed in range(logs)):
        records.append(find(today, limit).record)
        loads.append(find(today, "1y").record["factor"] * today.workload.load)
    found = [record["factor"] for record in records]
    show(f"M/M/16: headroom, which is {truth:.3f}", float(np.mean(found)), f"from {min(found)} to {max(found)}")
    show("  intervals that hold it", sum(own["low"] <= truth <= own["high"] for own in records), f"of {logs}")
    show("  replays", float(np.mean([record["replays"] for record in records])), "")
    show("  with a limit of a year: load", float(np.mean(loads)), f"from {min(loads):.3f} to {max(loads):.3f}")


def _large_purchase(searches: int = 40) -> None:
    least = least_waits(LARGE_SITE, [*map(int, LARGE_SHOP.prices)], LARGE_BUDGET)
    show("4 types: purchases within the budget", sum(1 for _ in LARGE_SHOP.all_within(LARGE_BUDGET)), "")
    for noise in (0, 0.05, 0.15):
        found = [noisy_choice(LARGE_SITE, LARGE_SHOP, LARGE_BUDGET, noise, seed) for seed in range(searches)]
        excess = [100 * (overall_wait(LARGE_SITE, best) / least[-1] - 1) for best, _, _ in found]
        replays = np.mean([used for _, _, used in found])
        unit = f"%, at most {max(excess):.1f}%, in {replays:.0f} replays"
        show(f"  noise {noise:.0%}: true wait of the best, over the least", float(np.median(excess)), unit)


def _example_site() -> None:
    """The search, against trying every way to spend the whole budget on replicas of their own."""
    today = Today.of(Site(str(CONF / "example-site"), {}))
    keys = {"budget": 400_000, "demand": 1.1, "nodes": {"a100": 90_000, "v100": 40_000, "c01": 20_000}}
    seconds, (_, record) = with_cpu_time(find, today, None, keys)
    print(*sentences(record))
    show("example site: search", seconds, f"CPU-seconds for {record['replays']} replays")
    (search,) = searches_of([], validate(Purchase, keys), {}, today.workload)
    assert isinstance(search, PurchaseSearch)
    best = tuple(record["best"]["nodes"].get(name, 0) for name in record["prices"])
    rivals = [own for own in search.shop.all_within(400_000) if search.shop.cost(own) > 380_000 or own == best]
    waits = {
        own: np.mean([replayed(today, Probe(search.change(own), 2000 + at, Goal())).wait for at in range(6)])
        for own in rivals
    }
    unit = f"%, rank {1 + sum(wait < waits[best] for wait in waits.values())} of {len(waits)}"
    show("  wait of its best, over the least", 100 * (waits[best] / min(waits.values()) - 1), unit)


def main() -> None:
    resampler_seconds, resampler = with_cpu_time(Resampler, generate_workload(jobs=2_000_000))
    show("2,000,000 jobs: finding the sessions", resampler_seconds, "CPU-seconds")
    show("  one draw at 1.2", with_cpu_time(resampler.draw, 1.2, 0)[0], "CPU-seconds")
    for name in ("kth-sp2", "sdsc-sp2", "ctc-sp2", "mira-2018", "theta-2022"):
        _regrowing(name)
    _keeping_up(("ctc-sp2", "theta-2023"))  # the rule was made on other logs
    with tempfile.TemporaryDirectory() as folder:
        _headroom(Path(folder))
    _large_purchase()
    _example_site()
