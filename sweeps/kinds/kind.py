"""All that differs between kinds of study. The defaults are for one that runs windows of workloads."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import pyarrow as pa

from policies.learning.weights import Weights
from sim_engine import Workload
from sim_engine.base.files import DataFile
from sim_engine.effects.settings import Effects
from sim_engine.metrics.definitions import Metric
from sweeps.kinds import SECTIONS
from sweeps.stored.folder import JOBS
from sweeps.study.plan import Period, Plan, Scenario, scenarios_of
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.entries import Results
    from sweeps.report.page import Section

Settings = Mapping[str, Any]


class Run(Protocol):
    @property
    def metrics(self) -> Mapping[str, float]:
        """In the order of the kind's."""


class Kind(ABC):
    name: ClassVar[str]

    # The study file
    refused: ClassVar[Mapping[str, str]] = {}  # keys at the top of a study that do not apply, and why
    defaults: ClassVar[Settings] = {}  # where they differ from a replay's

    def recorded(self, study: dict[str, Any]) -> dict[str, Any]:
        """A study's keys without those that mean nothing to this kind, whose defaults would mislead."""
        foreign = {*SECTIONS, *self.refused} - {self.name}
        return {key: value for key, value in study.items() if key not in foreign}

    def completed(self, study: Study) -> Study:
        """With the defaults that depend on other keys. A grid is a table, so every point gets held-out scores."""
        search = study.search
        if search.sampler != "grid" or "held_out" in search.model_fields_set or "workloads" in self.refused:
            return study
        return study.model_copy(update={"search": search.model_copy(update={"held_out": "all"})})

    @abstractmethod
    def label(self, baseline: Settings) -> str: ...

    @abstractmethod
    def candidate(self, study: Study, baseline: Settings | None, params: Settings) -> tuple[Settings, Weights | None]:
        """What `run` takes for a baseline, or else for a trial's parameters. It is hashed, and stored as JSON."""

    def restored(self, settings: Settings) -> Settings:
        """A candidate's settings, from that JSON."""
        return settings

    def pinned(
        self, study: Study, folder: os.PathLike[str], as_given: Collection[str]
    ) -> tuple[Study, tuple[DataFile, ...]]:
        """With digests added to the names of its files, which the plan then holds. See `Effects.pinned`."""
        return study.pinned(folder, as_given)

    # Checks, in this order. Each raises a BadKeyError.
    def check_study(self, study: Study) -> None:  # noqa: B027
        """Before any other file is read."""

    @abstractmethod
    def check_baseline(self, study: Study, place: int) -> None: ...

    @abstractmethod
    def check_trial(self, study: Study, params: Settings) -> Settings:
        """Return its settings, whose types show which ranges are of integers."""

    def check_metric(self, plan: Plan, name: str) -> None:  # noqa: B027
        """Refuse an objective or constraint that could have no value."""

    def check_plan(self, plan: Plan) -> None:  # noqa: B027
        """What needs the workloads."""

    # Simulations
    def scenarios(self, plan: Plan) -> tuple[Scenario, ...]:
        return scenarios_of(plan.study, plan.workloads)

    def draws(self, study: Study, settings: Settings) -> bool:
        """Whether a candidate's results may depend on the seed."""
        return True

    def effects(self, study: Study, workload: Workload) -> Effects:
        """Those that the engine applies."""
        return Effects()

    def notes(self, plan: Plan, workload: int) -> list[str]:
        """What a reader must know of the study on a workload."""
        return []

    def warm_up(self, plan: Plan) -> None:  # noqa: B027
        """Compile or load all the code that tasks will need."""

    @abstractmethod
    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> Run:
        """One simulation."""

    # Results
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[tuple[str, ...]]  # the metrics for MLflow and `rerun`
    always_shown: ClassVar[tuple[str, ...]] = ("p99_wait", "max_wait")  # a good mean is easy to buy with starvation
    tables: ClassVar[tuple[str, ...]] = (JOBS,)  # folders with a file per simulation; `rerun` writes the first

    @cached_property
    def column(self) -> dict[str, int]:
        """Each metric's place among a simulation's values."""
        return {name: place for place, name in enumerate(self.metrics)}

    @abstractmethod
    def tables_of(self, run: Any) -> dict[str, pa.Table]: ...

    def keeps_tables(self, study: Study, is_held_out_pick: bool) -> bool:
        """Whether a simulation's tables are stored."""
        return is_held_out_pick

    # The report
    period_names: ClassVar[Mapping[Period, str]] = {"train": "training", "held_out": "held-out"}
    period_noun: ClassVar[str] = "period"
    searches: ClassVar[bool] = True  # whether its trials are rivals, with a front

    def phrase(self, period: Period) -> str:
        return f"{self.period_names[period]} {self.period_noun}"

    def subject(self, study: Study, workloads: list[str]) -> str:
        """What the study is on."""
        return ", ".join(workloads)

    def split(self, study: Study) -> str:
        """How the held-out simulations differ from those of the search."""
        return f"The search saw the first {study.periods.train:.0%} of the time."

    def conditions(self, study: Study) -> dict[str, object]:
        """What, beside the workloads, two studies must share for their scores to compare."""
        return {"periods": study.periods}

    def caveats(self, results: "Results") -> list[str]:
        """What a reader must know of the results, beside the notes on each workload."""
        return []

    def findings(self, results: "Results") -> "list[Section]":
        """Those of its sections that the command prints too."""
        return []

    def sections(self, results: "Results", user_names: bool) -> "list[Section]":
        from sweeps.finished.report import workload_sections

        return workload_sections(results, user_names)
