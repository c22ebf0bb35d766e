"""What a sampler is built for, and what it must be able to do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sweeps.search.past import SearchPast
from sweeps.search.space import Space

Params = dict[str, Any]


class Sampler(Protocol):
    def ask(self) -> Params:
        """The next trial's parameters."""

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """Report on the oldest open trial. Values are minimised, and None if it has none.

        Those of a pruned trial are estimates.
        """


class Problem(NamedTuple):
    space: Space
    seed: int
    signs: Sequence[float]  # they turn the objectives into values to minimise
    population_size: int | None = None  # None leaves it to the sampler
    backend: str = "optuna"
    past: SearchPast = SearchPast()
    start: Mapping[str, Any] = {}  # the settings that the study has before any trial changes them
