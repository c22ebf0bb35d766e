"""The searches that a file of scenarios asks for, checked against the site."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sim_engine import Machine, Workload
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import excerpt, suggest
from sweeps.kinds.whatif.capacity.goal import Goal
from sweeps.kinds.whatif.capacity.headroom import HeadroomSearch
from sweeps.kinds.whatif.capacity.probes import Search, names_of
from sweeps.kinds.whatif.capacity.purchase import PurchaseSearch
from sweeps.kinds.whatif.capacity.schema import Headroom, Offer, Purchase
from sweeps.questions.words import listed
from sweeps.scenarios.change import Change
from sweeps.scenarios.demand import Jobs, demand_notes, describe_demand, resampler_of, scale_demand
from sweeps.scenarios.nodes import with_added

_FEWEST_REPLICAS, _MOST_REPLICAS = 4, 8  # for headroom
_FEWEST_JOBS = 200  # for an interval of the headroom
_MOST_NODES = 100_000  # of one type in a purchase


def searches_of(
    headrooms: Sequence[Headroom],
    purchase: Purchase | None,
    scenarios: Mapping[str, Change],
    today: Workload,
    replicas: int = 6,
) -> list[Search]:
    """Check the keys `headroom` and `purchase`, and return a search for each question.

    Args:
        headrooms, purchase, scenarios: The keys of the file.
        today: The jobs as `simulate` replays them.
        replicas: How many the study's table has. A purchase is measured on the same, and headroom on 4 to 8.

    Example:
        >>> import schedlab
        >>> search, = searches_of([Headroom(wait="8h")], None, {}, schedlab.generate_workload(jobs=100))
        >>> [probe.replica for probe in next(search.run())]
        [0, 1, 2, 3, 4, 5]
    """
    searches: list[Search] = []
    for place, keys in enumerate(headrooms):
        with below_key("headroom", *([place] if len(headrooms) > 1 else [])):
            searches.append(_headroom(keys, _base(keys.under, scenarios), today, replicas))
    if purchase:
        with below_key("purchase"):
            searches.append(_purchase(purchase, _base(purchase.under, scenarios), today, replicas))
    return searches


def _base(name: str | None, scenarios: Mapping[str, Change]) -> Change:
    if name is not None and name in scenarios:
        return scenarios[name]
    if name is None or name.lower() == "today":
        return Change()
    raise BadKeyError(("under",), f"the file has no scenario {excerpt(name)}. {suggest(name, scenarios)}")


def _checked(key: str, jobs: Jobs, today: Workload) -> Jobs:
    with below_key(key):
        jobs.mask(today.foreground)
    return Jobs(**jobs.resolved(today))


def _about(keys: Headroom | Purchase, goal: Goal, today: Workload, replicas: int) -> dict[str, Any]:
    wait_of = names_of(goal.wait_of, today)
    return {"percentile": keys.percentile, "wait_of": wait_of, "under": keys.under, "replicas": replicas}


def _headroom(keys: Headroom, base: Change, today: Workload, replicas: int) -> HeadroomSearch:
    wait_of, demand_of = _checked("wait_of", keys.wait_of, today), _checked("demand_of", keys.demand_of, today)
    replicas = min(max(replicas, _FEWEST_REPLICAS), _MOST_REPLICAS)
    goal = Goal(percentile=keys.percentile, wait_of=wait_of, demand_of=demand_of)
    with at_key("demand_of"):
        resampler = resampler_of(today, demand_of)
    about = _about(keys, goal, today, replicas) | {
        "limit": keys.wait,
        "demand_of": names_of(demand_of, today),
        "work": "GPU time" if resampler.counts_gpus else "processor time",
        "notes": list(demand_notes(resampler)),
    }
    most = resampler.most_factor
    for demand in base.demand:
        most /= max(demand.factor, 1)
    return HeadroomSearch(base, goal, keys.wait, replicas, max(most, 1), about, len(today.foreground) >= _FEWEST_JOBS)


def _offer(name: str, keys: Purchase, today: Workload) -> Offer:
    """A scenario may have other nodes and partitions than today, so under one the study checks the offer."""
    offer, machine = keys.nodes[name], today.machine or Machine()
    if len(machine.nodes) > 1 and not (offer.like or offer.cores):
        offer = offer.model_copy(update={"like": name})
    with below_key("nodes", name), at_key():
        if min(keys.budget / offer.price, offer.most or math.inf) > _MOST_NODES:
            problem = f"the budget would buy over {_MOST_NODES:,} of these. Give both in the same unit, or add 'most'."
            raise BadKeyError(("price",), problem)
        if not keys.under:
            with_added(machine, today.machine_size, offer.nodes(1))
    return offer


def _purchase(keys: Purchase, base: Change, today: Workload, replicas: int) -> PurchaseSearch:
    if keys.budget < (least := min(offer.price for offer in keys.nodes.values())):
        problem = f"it is {keys.budget:,.15g}, and the cheapest node costs {least:,.15g}. Give both in the same unit."
        raise BadKeyError(("budget",), problem)
    keys = keys.model_copy(update={"nodes": {name: _offer(name, keys, today) for name in keys.nodes}})
    goal = Goal(percentile=keys.percentile, wait_of=_checked("wait_of", keys.wait_of, today))
    scaled = scale_demand(today, keys.demand, seed=0)
    words = {"hidden": listed(describe_demand(keys.demand)), "shown": listed(describe_demand(keys.demand, True))}
    about = _about(keys, goal, today, replicas) | {
        "budget": keys.budget,
        "prices": {name: offer.price for name, offer in keys.nodes.items()},
        "tolerance": keys.tolerance,
        "demand": words,
        "notes": list(scaled.notes),
    }
    base = base.model_copy(update={"demand": (*base.demand, *keys.demand)}) if keys.demand else base
    return PurchaseSearch(keys, base, goal, replicas, about)
