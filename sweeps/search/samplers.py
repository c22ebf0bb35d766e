"""The keys that choose a sampler, and the order in which it is asked and told.

Samplers live in memory only. A study resumes by replaying its stored results.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, WrapSerializer, WrapValidator, model_validator

from sim_engine.base.documents import BadKeyError, Section, Whole, lower_case
from sweeps.search.kinds import ENUMERATION, OWN, SAMPLERS, Listed, SamplerKind
from sweeps.search.past import SearchPast
from sweeps.search.problem import Problem
from sweeps.search.racing import MIN_HISTORY, Pruning
from sweeps.search.space import MAX_TRIALS, Space

ENUMERATED = 64  # `auto` tries every point of a space that has no more
MOST_IN_FLIGHT = 4096  # by default
GROWTH = 16  # trials asked for each one in flight, where that number grows
_OWN_NAME = re.compile(r"\w+#[0-9a-f]{12}")  # the class of a user's sampler, and a hash of its state

SamplerName: Any = Literal[*SAMPLERS]
AgentSamplerName: Any = Literal[*(name for name, kind in SAMPLERS.items() if kind.for_agents)]


def _or_own(name: Any, check: Callable[[Any], Any]) -> Any:
    return name if isinstance(name, str) and _OWN_NAME.fullmatch(name) else check(name)


def _or_off(value: Any, check: Callable[[Any], Any]) -> Any:
    return False if value is False else check(value)


class Search(Section):
    sampler: Annotated[SamplerName, lower_case, WrapValidator(_or_own), PlainSerializer(str)] = "auto"
    """What chooses the trials. [`auto`](searches.md#how-auto-chooses) suits most studies, and
    [`active`](searches.md#active-learning) is for tens of costly trials. Python may also pass
    [any of Optuna's samplers](searches.md#samplers-from-python)."""
    backend: Annotated[Literal["optuna", "rustuna"], lower_case] = "optuna"
    """The library of `nsga2`, `tpe` and `random`. [Rustuna](searches.md#rustuna) is faster, and an optional extra."""
    trials: Whole | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """The number of trials. If absent, 200; 50 for `active`; or the whole grid. Without a `space` there is one."""
    population: Whole | None = Field(default=None, ge=2, le=10_000)
    """Trials per generation. If absent, 20 for `nsga2` and `nsga3`, and 6 to 14 for `cmaes`, by the number of keys."""
    in_flight: Whole | None = Field(default=None, ge=1, le=100_000)
    """[Trials under way at once](searches.md#trials-in-flight). If absent, it depends on the sampler. For `auto` it
    starts at 8, and grows to a sixteenth of the trials so far."""
    prune: Annotated[Pruning | None, WrapValidator(_or_off), WrapSerializer(_or_off)] = None
    """[Stop poor trials early](searches.md#racing). `true` turns it on, and `false` off. If absent, it is on for `auto`
    and `cmaes` in a search that has replicas."""
    held_out: Annotated[Literal["front", "all"], lower_case] = "front"
    """Which complete trials run on the held-out period. For a grid that replays workloads, it is `all` if absent."""

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.backend == "rustuna" and not self.kind.in_rustuna:
            others = ", ".join(name for name, kind in SAMPLERS.items() if kind.in_rustuna)
            raise BadKeyError(("backend",), f"Rustuna has no {self.sampler}. Use optuna, or one of {others}.")
        if (self.trials or 0) > self.kind.max_trials:
            problem = f"it is {self.trials:,}, and {self.sampler} takes up to {self.kind.max_trials:,}."
            raise BadKeyError(("trials",), f"{problem} For more, use auto.")
        return self

    @property
    def kind(self) -> SamplerKind:
        """What is known of the sampler without the space."""
        return SAMPLERS.get("nsga2" if (self.sampler, self.backend) == ("auto", "rustuna") else self.sampler, OWN)

    def chosen(self, space: Space) -> tuple[str, SamplerKind]:
        """The sampler that runs, with its name. It does not depend on `trials`, so that a study can be extended."""
        if self.sampler != "auto":
            return self.sampler, self.kind if space.axes else SAMPLERS["grid"]
        if self.backend == "rustuna" and space.axes:
            return "nsga2", self.kind
        return ("enumeration", ENUMERATION) if space.has_at_most(ENUMERATED) else ("cmaes", SAMPLERS["cmaes"])

    @property
    def is_own(self) -> bool:
        """Whether the sampler is an object that the user has made."""
        return self.kind is OWN

    @property
    def is_grid(self) -> bool:
        return self.sampler == "grid"

    @property
    def pruning(self) -> Pruning:
        """The rule by which trials stop, if there are any `rungs`."""
        return self.prune or Pruning()

    def rungs(self, space: Space, replicas: int) -> tuple[int, ...]:
        """After how many of the search's replicas a trial may be stopped. If it has none, after how many windows."""
        by_default = self.prune is None and replicas > 0 and self.chosen(space)[1].races
        return self.pruning.rungs(replicas) if self.prune or by_default else ()

    def in_flight_range(self, space: Space) -> tuple[int, int]:
        """K at the first trial, and the most that it grows to. A sampler that ignores results needs no small K."""
        kind = self.chosen(space)[1]
        first = self.in_flight or (kind.in_flight if kind.adapts or self.prune else MOST_IN_FLIGHT)
        return first, MOST_IN_FLIGHT if kind.grows and not self.in_flight else first

    def most_in_flight(self, space: Space) -> int:
        total = self.trial_count(space)
        return min(total, _in_flight(total - 1, *self.in_flight_range(space)))

    def extras(self) -> dict[str, str]:
        """The versions of the optional libraries that it uses, of those that are installed."""
        with suppress(metadata.PackageNotFoundError):
            return {"rustuna": metadata.version("rustuna")} if self.backend == "rustuna" else {}
        return {}

    def check_installed(self) -> None:
        """This is no part of reading the keys, since a study's folder must open without its sampler."""
        if self.backend == "rustuna" and not self.extras():
            problem = "Rustuna is an optional extra, and is not installed. Run `pip install 'rustuna>=0.2,<0.3'`"
            raise BadKeyError(("search", "backend"), f"{problem}, or drop this key.")

    def trial_count(self, space: Space) -> int:
        """A space without axes is a grid of one point."""
        is_limited = not space.axes or (self.kind.enumerates and space.is_finite)
        return min(self.trials or self.kind.trials, space.grid_size() if is_limited else MAX_TRIALS)

    def record(self, space: Space, replicas: int) -> dict[str, Any]:
        """How the search runs, for the manifest. Its `summary` goes on from "200 trials, chosen by"."""
        name, most = self.chosen(space)[0], self.most_in_flight(space)
        first, rungs = min(most, self.in_flight_range(space)[0]), self.rungs(space, replicas)
        summary = f"the sampler {self.sampler}" + (f" ({name})" if name != self.sampler else "")
        if self.chosen(space)[1].adapts:
            summary += f", with {first:,}{f' to {most:,}' if most > first else ''} in flight"
        if rungs := rungs if self.trial_count(space) >= MIN_HISTORY + first else ():
            counts = " or ".join(filter(None, [", ".join(map(str, rungs[:-1])), str(rungs[-1])]))
            summary += f"; poor ones stop after {counts} of the {f'{replicas} replicas' if replicas else 'segments'}"
        return {"sampler": name, "in_flight": [first, most], "rungs": list(rungs), "summary": summary}


def _in_flight(trial: int, first: int, most: int) -> int:
    return min(max(first, trial // GROWTH), most)


class OrderedSearch:
    """Asks a sampler up to K trials ahead, and tells it their results in order.

    Callers ask whenever `can_ask`, and tell only otherwise. Trial i is then asked knowing exactly the trials up to
    i - K, whenever their results arrive. K may grow with i, but depends on nothing else.
    """

    def __init__(
        self,
        search: Search,
        space: Space,
        seed: int,
        objectives: int | Sequence[float],
        past: SearchPast | None = None,
        start: Mapping[str, Any] | None = None,
    ) -> None:
        """`objectives` are the signs that turn them into values to minimise, or their number.

        `auto` and `cmaes` begin with the point that is nearest to the settings in `start`.
        """
        self._in_flight, self._past = search.in_flight_range(space), past or SearchPast()
        self.total, self.asked, self.told = search.trial_count(space), 0, 0
        kind = search.chosen(space)[1]
        signs = [1.0] * objectives if isinstance(objectives, int) else objectives
        population = search.population or kind.population
        problem = Problem(space, seed, signs, population, search.backend, self._past, start or {})
        self._sampler = Listed(iter(self._past.asked)) if len(self._past.asked) >= self.total else kind.build(problem)

    @property
    def can_ask(self) -> bool:
        return self.asked < min(self.total, self.told + _in_flight(self.asked, *self._in_flight))

    @property
    def done(self) -> bool:
        return self.told == self.total

    def ask(self) -> dict[str, Any]:
        params, known = self._sampler.ask(), self._past.asked
        if self.asked == len(known):
            known.append(params)
        self.asked += 1
        return known[self.asked - 1]

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        self.told += 1
        self._sampler.tell(values, violations, pruned)
