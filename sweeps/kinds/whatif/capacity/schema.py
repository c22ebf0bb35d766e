"""The keys `headroom` and `purchase` of a file of scenarios."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Share, Whole, listed
from sim_engine.machine.node_types import Count
from sweeps.scenarios.demand import Demands, Jobs
from sweeps.scenarios.nodes import AddedNodes
from sweeps.values import Name

MOST_TYPES = 8


def _plain_number(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("give a plain number without a currency, commas or letters, as 250000.") from None


Money = Annotated[Number, BeforeValidator(_plain_number), Field(gt=0, le=1e15)]


class _Question(Section):
    percentile: Annotated[Number, Field(ge=1, le=100)] | None = None
    """Go by this percentile of the waits, as 90. Absent: by their mean. An array counts as one submission."""
    wait_of: Jobs = Jobs()
    """The jobs whose wait counts, as `gpu` or `{partition: short}`. Absent: all."""
    under: str | None = None
    """The name of one of the file's scenarios, from which the search starts. Absent: it starts from today."""


class Headroom(_Question):
    shorthand = "wait"

    wait: Seconds = Field(gt=0)
    """The longest acceptable wait, as `8h`. It may stand in place of these keys."""
    demand_of: Jobs = Jobs()
    """The jobs whose demand grows, as `gpu` or `{account: physics}`. Absent: all."""


Headrooms = Annotated[tuple[Headroom, ...], listed, Field(max_length=20)]


class Offer(AddedNodes):
    """A type of node that is for sale. Without `like` and `cores`, it is like the nodes that its name stands for."""

    shorthand = "price"

    count: Count = 1
    """The search chooses it, so leave it out."""
    price: Money
    """What one node costs, in the currency of the budget. It may stand in place of these keys."""
    most: Count | None = None
    """The most nodes of this type that may be bought, such as for lack of space. Absent: as many as the budget pays."""

    @model_validator(mode="after")
    def _is_one_node(self) -> "Offer":
        if self.count != 1:
            raise BadKeyError(("count",), "the search chooses how many to buy. To limit that, give 'most'.")
        if self.hosts:
            raise BadKeyError(("hosts",), "nodes cannot be named before their number is known. Drop this key.")
        return self

    def nodes(self, count: int) -> AddedNodes:
        """So many of these, as a scenario adds them."""
        keys = self.model_dump(exclude_defaults=True, exclude={"price", "most"})
        return AddedNodes.model_validate(keys | {"count": count})


def _by_name(value: Any) -> Any:
    """In a list, each offer goes by its `name`, or by the nodes that it is `like`."""
    if not isinstance(value, list):
        return value
    named: dict[str, Any] = {}
    for place, entry in enumerate(value):
        name = str((isinstance(entry, Mapping) and (entry.get("name") or entry.get("like"))) or f"type {place + 1}")
        if name in named:
            raise BadKeyError((place,), f"two offers are called '{name}'. Give each its own 'name'.")
        named[name] = entry
    return named


class Purchase(_Question):
    budget: Money
    """The most that may be spent, as a plain number in any currency."""
    nodes: Annotated[dict[Name, Offer], BeforeValidator(_by_name), Field(min_length=1, max_length=MOST_TYPES)]
    """A type of node that is for sale, under a name of your choice. There may be up to 8."""
    demand: Demands = ()
    """The demand to buy for, as in a scenario. Absent: today's."""
    tolerance: Share = 0.1
    """A purchase is about as good as the best if its wait is at most this share longer, or at most a minute."""
    replays: Whole = Field(default=240, ge=40, le=100_000)
    """The most replays that the search may use to choose. Measuring what it has chosen takes some more."""
