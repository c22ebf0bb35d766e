"""A study with its inputs read: which simulations make a score, and how one of them runs."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import pyarrow as pa

from policies.learning.weights import Weights
from policies.plugins import Plugin
from sim_engine import Workload
from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.base.files import DataFile
from sim_engine.programs.program import UserProgram, running
from sweeps.search.space import Space
from sweeps.study.checks import check_candidates
from sweeps.study.code import deciding_code
from sweeps.study.schema import Period, Settings, Study


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Origin(NamedTuple):
    """Where a study came from, as far as reading its inputs depends on that."""

    folder: Path = Path()  # relative paths start here
    overridden: Collection[str] = ()  # keys set on the command line, whose paths start at the working folder
    own_machine: Mapping[str, Any] = {}  # the keys of `machine` that were given beside Slurm's files
    machine_changes: Mapping[str, Any] = {}  # dotted keys to set once Slurm's files have been read


@dataclass(frozen=True)
class Scenario:
    """Everything about a simulation except the candidate's settings."""

    period: Period
    seed: int

    @property
    def series(self) -> tuple[int, ...]:
        """Simulations that share this value are pooled first. A score is the mean of the pooled values."""
        return (self.seed,)

    @property
    def time_columns(self) -> dict[str, float]:
        """Further columns for its row in the table of simulations."""
        return {}


class Simulated(Protocol):
    """What a simulation of any kind returns."""

    @property
    def metrics(self) -> Mapping[str, float]:
        """The values, in the order of `Study.metrics`."""


@dataclass(frozen=True)
class Plan(ABC):
    """A study with its inputs. Each kind of study has a subclass, which runs its simulations."""

    tables: ClassVar[tuple[str, ...]]  # the names that `tables_of` returns; `rerun` writes the first
    per_job_metrics: ClassVar[tuple[str, ...]] = ()  # the metrics that `job_table` has a value of for each job

    study: Study
    space: Space = Space(())  # noqa: RUF009
    workloads: tuple[Workload, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    # Settings name weights and files by digest, and find them only while something holds them.
    weights: tuple[Weights, ...] = ()
    files: tuple[DataFile, ...] = ()
    skeletons: Mapping[str, UserProgram] = field(default_factory=dict)  # by the entries of `Study.program_files`

    # What a kind must provide

    @cached_property
    @abstractmethod
    def scenarios(self) -> tuple[Scenario, ...]:
        """The scenarios of both periods. Tasks refer to a scenario by its number in this tuple."""

    @abstractmethod
    def simulate(self, settings: Settings, number: int) -> Simulated:
        """Run a candidate in the scenario with that number."""

    # What a kind may change

    def load(self, origin: Origin) -> Self:
        """Read the inputs that the study names, and check its candidates."""
        return self.with_space()

    def check(self) -> None:
        """Make the checks that need the inputs."""
        _ = self.scenarios  # making them may fail
        metrics = [objective.metric for objective in self.study.objectives]
        if len(set(metrics)) < len(metrics):
            raise BadKeyError(("objectives",), "a metric appears twice.")
        for section in ("objectives", "constraints"):
            for place, entry in enumerate(getattr(self.study, section)):
                with at_key(section, place):
                    self.check_metric(entry.metric)

    def check_metric(self, name: str) -> None:  # noqa: B027
        """Refuse an objective or a constraint that could have no value."""

    def install(self) -> None:
        """Run the user's Python files, so that the study finds what they define."""
        for plugin in self.plugins:
            plugin.install()

    def warm_up(self) -> None:  # noqa: B027
        """Compile or load all the code that tasks will need."""

    def depends_on_seed(self, settings: Settings) -> bool:
        return True

    def before_pruning(self, every_seed: bool) -> list[int]:
        """The scenarios that a trial runs before it may be pruned."""
        return []

    def keeps_tables(self, is_held_out_pick: bool) -> bool:
        """Whether the detailed results of a simulation are stored."""
        return is_held_out_pick

    def tables_of(self, run: Any) -> dict[str, pa.Table]:
        """The detailed results of what `simulate` returned. By default, they are its attributes of those names."""
        return {name: getattr(run, name) for name in self.tables}

    def job_table(self, run: Any) -> pa.Table:
        """The first of the tables, with any further columns that published claims are measured on."""
        return self.tables_of(run)[self.tables[0]]

    def keys_of(self, number: int) -> dict[str, Any]:
        """The columns that tell a scenario's rows from those of others."""
        return {"period": self.scenarios[number].period, "seed": self.scenarios[number].seed}

    def columns_of(self, number: int) -> dict[str, Any]:
        """What the table of simulations says of a scenario."""
        return self.keys_of(number) | self.scenarios[number].time_columns

    def workload_records(self) -> list[dict[str, Any]]:
        """What the manifest records of each workload."""
        return []

    def _input_digests(self) -> list[str]:
        return []

    def _scenario_identity(self, scenario: Any) -> list[Any]:
        """All that decides a simulation except the candidate. The empty places are for the rules and times of a log."""
        return [[None, None, self._all_code, self.study.kind], [scenario.seed, 0, 0, 0, 0]]

    # The same for all kinds

    def with_space(self) -> Self:
        """Check the baselines and the corners of the space, and add the typed space."""
        with running(self.programs):
            return replace(self, space=check_candidates(self.study))

    @property
    def programs(self) -> list[UserProgram]:
        """All the user's Python that the study runs."""
        return [*(plugin.program for plugin in self.plugins), *self.skeletons.values()]

    @cached_property
    def code(self) -> dict[str, str]:
        return deciding_code(trains=self.study.agent_training is not None)

    @property
    def _all_code(self) -> list[Any]:
        return [self.code, *([program.digest, program.libraries] for program in self.programs)]

    @property
    def trials(self) -> int:
        return self.study.search.trial_count(self.space)

    @property
    def simulations_in_flight(self) -> int:
        return min(self.trials, self.study.search.trials_in_flight) * len(self.in_period("train"))

    def in_period(self, period: Period, every_seed: bool = True) -> list[int]:
        """The numbers of a period's scenarios, with every seed or with the first only."""
        return [
            number
            for number, scenario in enumerate(self.scenarios)
            if scenario.period == period and (every_seed or scenario.seed == self.study.seed)
        ]

    def draws(self, settings: Settings) -> bool:
        """Whether a candidate must run with every seed."""
        return self.study.seeds == 1 or self.depends_on_seed(settings)

    @cached_property
    def _scenario_digests(self) -> list[str]:
        return [digest_of(self._scenario_identity(scenario)) for scenario in self.scenarios]

    def task_id(self, policy_digest: str, scenario: int) -> str:
        """A hash of everything that decides a simulation's outcome, as far as that is known before it runs.

        It lacks the files that a user's program reads only when it is called. The program's record covers those.
        """
        return hashlib.sha256((self._scenario_digests[scenario] + policy_digest).encode()).hexdigest()[:24]

    @property
    def fingerprint(self) -> str:
        """A hash of the study, its inputs and the code. It does not depend on the number of trials."""
        changed = self.study.model_dump(mode="json", exclude_defaults=True).keys()
        identity = {key: value for key, value in self.study.identity().items() if key in changed and key != "search"}
        search = self.study.search.model_dump(mode="json", exclude_defaults=True, exclude={"trials"})
        return digest_of([identity, search, list(self.study.space), self._input_digests(), self._all_code])
