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
from sim_engine.programs.declarations import PartName
from sim_engine.programs.program import UserProgram, running
from sim_engine.streams import stream
from sweeps.search.space import Space
from sweeps.study.checks import check_candidates
from sweeps.study.code import deciding_code
from sweeps.study.mentions import mentioned_parts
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
    replica: int = field(default=0, kw_only=True)  # 0 is the real history

    @property
    def replay_seed(self) -> int:
        """The seed of the effects and the policy. Each replica has its own, which all candidates share."""
        return stream(self.seed, f"{self.period}.{self.replica}") % 2**32 if self.replica else self.seed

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
        """The scenarios of all periods. Tasks refer to a scenario by its number in this tuple."""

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

    @property
    def keeps_all_tables(self) -> bool:
        """Whether those of every candidate are stored, in the period that is reported."""
        return False

    def point_of(self, number: int) -> int:
        """The number of a scenario's point on the study's axes. Without axes there is one point."""
        return 0

    def parameter_records(self) -> dict[str, dict[str, str]]:
        """What the manifest records of the keys of the space."""
        return {}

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
        return deciding_code(trains=self.study.agent_training is not None) | self.study.search.extras()

    @cached_property
    def _part_digests(self) -> dict[PartName, str]:
        """The users' parts whose code is told apart. In other kinds of study than replays, whole files count."""
        plugins = self.plugins if self.study.is_default else ()
        return {part: digest for plugin in plugins for part, digest in plugin.part_digests.items()}

    def _code_named_in(self, keys: Any) -> dict[str, str]:
        return {str(part): self._part_digests[part] for part in mentioned_parts(keys, self._part_digests)}

    @cached_property
    def users_code(self) -> dict[str, str]:
        """Hashes of the user's code that decides the trials: of whole files, and of the parts that the study names."""
        divided = [plugin.program for plugin in self.plugins if self.study.is_default and plugin.part_digests]
        whole = [[program.digest, program.libraries] for program in self.programs if program not in divided]
        return ({"files": digest_of(whole)} if whole else {}) | self._code_named_in(self.study.identity())

    @property
    def _all_code(self) -> list[Any]:
        return [self.code, *self.users_code.items()]

    @property
    def own_metrics(self) -> list[str]:
        """The user's metrics that each simulation is measured by."""
        return [name for name in self.study.custom_metrics if ("metric", name) in self._part_digests]

    def _with_only(self, baselines: tuple[Settings, ...], runs_users_code: bool) -> Self:
        """The plan without its other parts, to tell which of its inputs the rest depends on."""
        plugins = self.plugins if runs_users_code or self.users_code else ()
        plan = replace(self, study=self.study.model_copy(update={"baselines": baselines}), plugins=plugins)
        vars(plan).update(code=self.code, users_code=self.users_code)  # these cached values stay the same
        return plan

    @cached_property
    def _bare(self) -> Self:
        return self._with_only((), False) if self.study.is_default else self

    @cached_property
    def input_digests(self) -> list[str]:
        """Hashes of the inputs that decide the trials."""
        return self._bare._input_digests()

    def _beyond_trials(self, baselines: tuple[Settings, ...], keys: Any) -> list[Any]:
        """The code and the inputs that decide a part with these keys, but not the trials."""
        code = {part: digest for part, digest in self._code_named_in(keys).items() if part not in self.users_code}
        inputs = self._with_only(baselines, bool(code))._input_digests() if self._parts_read_more else []
        return [*code.items(), *(digest for digest in inputs if digest not in self.input_digests)]

    @cached_property
    def _parts_read_more(self) -> bool:
        return self._input_digests() != self.input_digests

    def baseline_digest(self, entry: Settings, settings: Settings) -> str:
        """For `task_id`. A baseline shares its tasks with a trial of the same settings."""
        more = self._beyond_trials((entry,), settings)
        return digest_of([settings, more] if more else settings)

    @cached_property
    def parts(self) -> dict[str, str]:
        """What the study's folder may gain more of, by dotted key, each with a hash of all that decides only it."""
        own = {f"baselines.{self.study.label(entry)}": entry for entry in self.study.baselines}
        decided = {
            key: [part, *(self._beyond_trials((own[key],), own[key]) if key in own else ())]
            for key, part in self.study.parts().items()
        }
        decided |= {f"metrics.{name}": self._beyond_trials((), name) for name in self.own_metrics}
        return {key: digest_of(value) for key, value in decided.items()}

    @property
    def trials(self) -> int:
        return self.study.search.trial_count(self.space)

    @property
    def simulations_in_flight(self) -> int:
        return self.study.search.most_in_flight(self.space) * len(self.in_period("train"))

    def in_period(self, period: Period, every_seed: bool = True) -> list[int]:
        """The numbers of a period's scenarios, with every seed or with the first only."""
        return [
            number
            for number, scenario in enumerate(self.scenarios)
            if scenario.period == period and (every_seed or scenario.seed == self.study.seed)
        ]

    def replica_count(self, period: Period) -> int:
        """The highest number among a period's replicas. It is 0 for a period that has only the real history."""
        return max((scenario.replica for scenario in self.scenarios if scenario.period == period), default=0)

    def draws(self, settings: Settings) -> bool:
        """Whether a candidate must run with every seed."""
        return self.study.seeds == 1 or self.depends_on_seed(settings)

    @cached_property
    def _scenario_digests(self) -> list[str]:
        return [digest_of(self._bare._scenario_identity(scenario)) for scenario in self.scenarios]

    def task_id(self, policy_digest: str, scenario: int) -> str:
        """A hash of everything that decides a simulation's outcome, as far as that is known before it runs.

        It lacks the files that a user's program reads only when it is called. The program's record covers those.
        """
        return hashlib.sha256((self._scenario_digests[scenario] + policy_digest).encode()).hexdigest()[:24]

    @property
    def fingerprint(self) -> str:
        """A hash of the study, its inputs and the code. It depends on neither the number of trials nor `parts`."""
        changed = self.study.model_dump(mode="json", exclude_defaults=True).keys()
        identity = {key: value for key, value in self.study.identity().items() if key in changed and key != "search"}
        for key in identity.keys() - type(self.study).model_fields.keys():
            if identity[key] is None:  # an effect that is off, though a baseline may turn it on
                del identity[key]
        search = self.study.search.model_dump(mode="json", exclude_defaults=True, exclude={"trials"})
        return digest_of([identity, search, list(self.study.space), self.input_digests, self._all_code])
