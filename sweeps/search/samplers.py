"""The samplers, behind one ask-and-tell interface, and the keys that choose one. `SAMPLERS` declares each of them.

Samplers live in memory only. A study resumes by replaying its stored results.
"""

import re
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

from pydantic import Field, PlainSerializer, WrapValidator, model_validator

from sim_engine.base.documents import BadKeyError, Number, Section, Whole, lower_case
from sweeps.search.past import SearchPast
from sweeps.search.space import MAX_TRIALS, Space

_UNADAPTIVE_IN_FLIGHT = 4096
_OWN_NAME = re.compile(r"\w+#[0-9a-f]{12}")  # the class of a user's sampler, and a hash of its state


class Sampler(Protocol):
    def ask(self) -> dict[str, Any]:
        """The next trial's parameters."""

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """Report on the oldest open trial. Values are minimised; None means pruned or failed."""


class _Problem(NamedTuple):
    """What a sampler is built for."""

    space: Space
    seed: int
    population_size: int
    backend: str
    signs: Sequence[float]
    past: SearchPast


class _GridSampler:
    def __init__(self, problem: _Problem) -> None:
        self._points = problem.space.grid()

    def ask(self) -> dict[str, Any]:
        return next(self._points)

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """A grid has nothing to learn."""


class _RecordedSampler:
    """Repeats a search whose trials are all known."""

    def __init__(self, problem: _Problem) -> None:
        self.ask = iter(problem.past.asked).__next__

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        """There is nothing left to choose."""


class _LibrarySampler:
    """A sampler of Optuna or Rustuna, which share an interface. Its arguments are the problem's seed and `fields`."""

    def __init__(self, class_name: str, fields: Sequence[str], problem: _Problem) -> None:
        library: Any
        if problem.backend == "rustuna":
            import rustuna as library

            create_study, samplers = library.create_study, library.samplers
        else:
            library = _quiet_optuna()
            from sweeps.search import optuna_samplers

            create_study, samplers = optuna_samplers.QuickStudy, optuna_samplers
        sampler = getattr(samplers, class_name)(**{name: getattr(problem, name) for name in ("seed", *fields)})
        self._study = create_study(directions=["minimize"] * len(problem.signs), sampler=sampler)
        self._states, self._space = library.trial.TrialState, problem.space
        self._open: deque[Any] = deque()

    def ask(self) -> dict[str, Any]:
        self._open.append(self._study.ask())
        return self._space.suggest(self._open[-1])

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        trial = self._open.popleft()
        if values is None:
            self._study.tell(trial.number, state=self._states.PRUNED if pruned else self._states.FAIL)
            return
        for number, violation in enumerate(violations):
            trial.set_constraint(str(number), violation)
        self._study.tell(trial.number, list(values))


def _quiet_optuna() -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    return optuna


def _own(problem: _Problem) -> Sampler:
    from sweeps.search.own_sampler import OwnSampler

    _quiet_optuna()
    return OwnSampler(problem.past.sampler, problem.space, problem.signs, problem.past.asked)


def _library(class_name: str, *fields: str) -> Callable[[_Problem], Sampler]:
    return partial(_LibrarySampler, class_name, fields)


def _active(problem: _Problem) -> Sampler:
    from sweeps.search.active import ActiveSampler  # scikit-learn is slow to import

    return ActiveSampler(problem.space, problem.seed)


class SamplerKind(NamedTuple):
    build: Callable[[_Problem], Sampler]
    trials: int = 200  # by default
    max_trials: int = MAX_TRIALS
    in_flight: int = 64  # by default
    adapts: bool = True  # whether results change the later trials
    enumerates: bool = False  # whether it takes ranges of `points`, and never asks for a point twice
    in_rustuna: bool = False
    for_agents: bool = True  # whether it may search an agent's hyperparameters


SAMPLERS = {
    "nsga2": SamplerKind(_library("NSGAIISampler", "population_size"), in_rustuna=True, for_agents=False),
    "nsga3": SamplerKind(_library("NSGAIIISampler", "population_size"), for_agents=False),
    "tpe": SamplerKind(_library("TPESampler"), in_flight=16, in_rustuna=True),
    # Fitting the models of `active` takes time with the cube of the trials.
    "active": SamplerKind(_active, trials=50, max_trials=1000, in_flight=4, enumerates=True, for_agents=False),
    "qmc": SamplerKind(_library("QMCSampler", "space"), adapts=False),
    "random": SamplerKind(_library("RandomSampler"), adapts=False, in_rustuna=True),
    "grid": SamplerKind(_GridSampler, trials=MAX_TRIALS, adapts=False, enumerates=True),
}
SamplerName: Any = Literal[*SAMPLERS]
AgentSamplerName: Any = Literal[*(name for name, kind in SAMPLERS.items() if kind.for_agents)]
_OWN = SamplerKind(_own, in_flight=16)


def _or_own(name: Any, check: Callable[[Any], Any]) -> Any:
    return name if isinstance(name, str) and _OWN_NAME.fullmatch(name) else check(name)


class Pruning(Section):
    windows: Whole = Field(default=1, ge=1)
    """How many of each workload's first segments a trial runs before it may be stopped."""
    share: Number = Field(default=0.25, gt=0, le=1)
    """A trial is stopped if this share of the earlier trials beat it on those segments in every objective."""


class Search(Section):
    sampler: Annotated[SamplerName, lower_case, WrapValidator(_or_own), PlainSerializer(str)] = "nsga2"
    """What chooses the trials. [`active`](searches.md#active-learning) is for tens of costly ones. Python may
    also pass [any of Optuna's samplers](searches.md#samplers-from-python)."""
    backend: Annotated[Literal["optuna", "rustuna"], lower_case] = "optuna"
    """The sampler's library. Rustuna is faster, and has `nsga2`, `tpe` and `random`."""
    trials: Whole | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """The number of trials. If absent, 200; 50 for `active`; or the whole grid. Without a `space` there is one."""
    population: Whole = Field(default=50, ge=2, le=10_000)
    """Trials per generation of `nsga2` and `nsga3`."""
    in_flight: Whole | None = Field(default=None, ge=1, le=100_000)
    """[Trials under way at once](searches.md#trials-in-flight). If absent, 64; but 16 for `tpe`, 4 for `active`, and
    4,096 for `grid`, `qmc` and `random` without pruning."""
    prune: Pruning | None = None
    """[Stop poor trials early](searches.md#pruning). `{}` turns it on."""
    held_out: Annotated[Literal["front", "all"], lower_case] = "front"
    """Which complete trials run on the held-out period. For a grid that replays workloads, it is `all` if absent."""

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.backend == "rustuna" and not self.kind.in_rustuna:
            others = ", ".join(name for name, kind in SAMPLERS.items() if kind.in_rustuna)
            raise BadKeyError(("backend",), f"Rustuna has no {self.sampler}. Use optuna, or one of {others}.")
        if (self.trials or 0) > self.kind.max_trials:
            problem = f"it is {self.trials:,}, and {self.sampler} takes up to {self.kind.max_trials:,}."
            raise BadKeyError(("trials",), f"{problem} For more, use nsga2.")
        return self

    @property
    def kind(self) -> SamplerKind:
        return SAMPLERS.get(self.sampler, _OWN)

    @property
    def is_own(self) -> bool:
        """Whether the sampler is an object that the user has made."""
        return self.kind is _OWN

    @property
    def is_grid(self) -> bool:
        return self.kind.build is _GridSampler

    @property
    def trials_in_flight(self) -> int:
        """K. Without pruning, a sampler that ignores results gives the same trials for any K, so its K is large."""
        return self.in_flight or (self.kind.in_flight if self.kind.adapts or self.prune else _UNADAPTIVE_IN_FLIGHT)

    def trial_count(self, space: Space) -> int:
        """A space without axes is a grid of one point."""
        is_limited = not space.axes or (self.kind.enumerates and space.is_finite)
        return min(self.trials or self.kind.trials, space.grid_size() if is_limited else MAX_TRIALS)


class OrderedSearch:
    """Asks a sampler up to K trials ahead, and tells it their results in order.

    Callers ask whenever `can_ask`, and tell only otherwise. Trial i is then asked knowing exactly the trials up to
    i - K, whenever their results arrive.
    """

    def __init__(
        self,
        search: Search,
        space: Space,
        seed: int,
        objectives: int | Sequence[float],
        past: SearchPast | None = None,
    ) -> None:
        """`objectives` are the signs that turn them into values to minimise, or their number."""
        self._in_flight, self._past = search.trials_in_flight, past or SearchPast()
        self.total, self.asked, self.told = search.trial_count(space), 0, 0
        build = search.kind.build if space.axes else _GridSampler
        signs = [1.0] * objectives if isinstance(objectives, int) else objectives
        problem = _Problem(space, seed, search.population, search.backend, signs, self._past)
        self._sampler: Any = (_RecordedSampler if len(self._past.asked) >= self.total else build)(problem)

    @property
    def can_ask(self) -> bool:
        return self.asked < min(self.total, self.told + self._in_flight)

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
