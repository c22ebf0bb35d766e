"""A study with its inputs in hand: which simulations make a score."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from policies.learning.weights import Weights
from policies.plugins import Plugin
from sim_engine import Workload
from sim_engine.base.documents import BadKeyError
from sim_engine.base.files import DataFile
from sim_engine.effects.settings import Effects, effect_keys
from sim_engine.programs.program import UserProgram
from sweeps.kinds import SECTIONS
from sweeps.search.space import Space
from sweeps.study.code import deciding_code
from sweeps.study.schema import Study

MAX_WINDOWS = 10_000  # per workload and period

Period = Literal["train", "held_out"]


class Scenario(NamedTuple):
    """All of a simulation but its policy: one window of one workload, with one seed."""

    workload: int
    period: Period
    window: int
    seed: int
    start: float = 0  # on the log's clock. A kind without workloads has only the period and the seed.
    end: float = 0
    warmup: float = 0
    cooldown: float = 0

    @property
    def series(self) -> tuple[int, int]:
        """The same for the windows that are pooled into one value."""
        return self.workload, self.seed


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Plan:
    study: Study
    workloads: tuple[Workload, ...]
    plugins: tuple[Plugin, ...]
    space: Space
    weights: tuple[Weights, ...] = ()  # that the study names; holding them lets its references find them
    files: tuple[DataFile, ...] = ()  # likewise, those that its effects read
    skeletons: Mapping[str, UserProgram] = field(default_factory=dict)  # users' own, by the pinned name of their file

    @property
    def programs(self) -> list[UserProgram]:
        """All the user's Python that the study runs."""
        return [*(plugin.program for plugin in self.plugins), *self.skeletons.values()]

    def install(self) -> None:
        """Run those files, so that the study's names find what they define."""
        for plugin in self.plugins:
            plugin.install()
        if self.skeletons:
            from sim_engine.models.applications.skeletons import loaded, use_program

            for reference, program in self.skeletons.items():
                loaded(use_program(reference, program))

    @cached_property
    def code(self) -> dict[str, str]:
        return deciding_code(trains=self.study.training is not None)

    @property
    def _all_code(self) -> list[Any]:
        return [self.code, *([program.digest, program.libraries] for program in self.programs)]

    @property
    def trials(self) -> int:
        return self.study.search.trial_count(self.space)

    @property
    def simulations_in_flight(self) -> int:
        return min(self.trials, self.study.search.trials_in_flight) * len(self.in_period("train"))

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        return self.study.kind.scenarios(self)

    def in_period(self, period: Period, every_seed: bool = True) -> list[int]:
        return [
            number
            for number, scenario in enumerate(self.scenarios)
            if scenario.period == period and (every_seed or scenario.seed == self.study.seed)
        ]

    def before_pruning(self, every_seed: bool) -> list[int]:
        count = self.study.search.prune.windows if self.study.search.prune else 0
        return [number for number in self.in_period("train", every_seed) if self.scenarios[number].window < count]

    def keeps_tables(self, is_held_out_pick: bool) -> bool:
        return self.study.kind.keeps_tables(self.study, is_held_out_pick)

    def warm_up(self) -> None:
        self.study.kind.warm_up(self)

    @cached_property
    def _segments(self) -> dict[tuple[int, str, int], Workload]:
        return {}

    def simulate(self, settings: Mapping[str, Any], number: int) -> Any:
        scenario = self.scenarios[number]
        key = scenario.workload, scenario.period, scenario.window
        if self.workloads and key not in self._segments:
            self._segments[key] = window_of(self.workloads, scenario)
        return self.study.kind.run(self, settings, scenario, self._segments.get(key))

    def tables_of(self, run: Any) -> dict[str, Any]:
        return self.study.kind.tables_of(run)

    def draws(self, settings: Mapping[str, Any]) -> bool:
        """Whether a trial or a baseline needs every seed. With a single seed that is not looked into."""
        return self.study.replay.seeds == 1 or self.study.kind.draws(self.study, settings)

    def keys_of(self, number: int) -> dict[str, Any]:
        """The columns that tell a scenario's rows apart."""
        item = self.scenarios[number]
        if not self.workloads:
            return {"period": item.period, "seed": item.seed}
        name = self.workloads[item.workload].name
        return {"workload": name, "period": item.period, "window": item.window, "seed": item.seed}

    def effects(self, workload: int, settings: Mapping[str, Any] | None = None) -> Effects:
        """Those of a whole workload, and so of each of its windows, with the changes in a policy's settings."""
        if changes := effect_keys(settings or {}):
            return self.study.effects.changed(changes).settled(self.workloads[workload], self.study.replay.overrun)
        return self._effects[workload]

    def warnings(self, workload: int) -> list[str]:
        return [*self.workloads[workload].warnings, *self.study.kind.notes(self, workload)]

    @cached_property
    def _effects(self) -> list[Effects]:
        return [self.study.kind.effects(self.study, workload) for workload in self.workloads]

    @cached_property
    def effect_digests(self) -> list[list[str]]:
        """Per workload, a hash of the effects and all that they may read of it; none if the study has no effects."""
        keys = [*self.study.space, *self.study.policy, *(key for entry in self.study.baselines for key in entry)]
        if not (self.study.effects or effect_keys(dict.fromkeys(keys))):
            return [[] for _ in self.workloads]
        offsets = [[] if item.utc_offset is None else [str(item.utc_offset)] for item in self.workloads]
        return [[self.study.effects.digest(item), *more] for item, more in zip(self.workloads, offsets, strict=True)]

    @cached_property
    def _scenario_digests(self) -> list[str]:
        replay = self.study.replay
        shared: list[Any] = [replay.overrun, replay.max_events, self._all_code]
        shared += [name for name in SECTIONS if name == self.study.kind.name]
        inputs = [[item.digest, *more] for item, more in zip(self.workloads, self.effect_digests, strict=True)] or [[]]
        return [
            digest_of([shared, *inputs[item.workload], [item.seed, item.start, item.end, item.warmup, item.cooldown]])
            for item in self.scenarios
        ]

    def task_id(self, policy_digest: str, scenario: int) -> str:
        """A hash of everything that decides a simulation's outcome, as far as that is known before it runs.

        The rest is what programs read only when they are called. Their records hold a folder to one version of that.
        """
        return hashlib.sha256((self._scenario_digests[scenario] + policy_digest).encode()).hexdigest()[:24]

    @property
    def fingerprint(self) -> str:
        """The same for the same study, inputs, code and seed, however many trials are asked for."""
        changed = self.study.model_dump(mode="json", exclude_defaults=True).keys()
        identity = {key: value for key, value in self.study.identity().items() if key in changed and key != "search"}
        search = self.study.search.model_dump(mode="json", exclude_defaults=True, exclude={"trials"})
        digests = [item.digest for item in self.workloads] + [digest for some in self.effect_digests for digest in some]
        return digest_of([identity, search, list(self.study.space), digests, self._all_code])


def window_of(workloads: tuple[Workload, ...], scenario: Scenario) -> Workload:
    return workloads[scenario.workload].window(scenario.start, scenario.end, scenario.warmup, scenario.cooldown)


def scenarios_of(study: Study, workloads: tuple[Workload, ...]) -> tuple[Scenario, ...]:
    """Cut each period into equal windows near the length asked for. Those with no jobs are left out."""
    periods, scenarios = study.periods, []
    for number, workload in enumerate(workloads):
        first, stop = workload.time_at(0), math.nextafter(workload.submit[-1], math.inf)
        split = workload.time_at(periods.train) if periods.train < 1 else stop
        if split <= first:
            raise BadKeyError(("periods", "train"), f"all jobs of {workload.name} come at once. Set it to 1.")
        spans: dict[Period, tuple[float, float]] = {"train": (first, split), "held_out": (split, stop)}
        for period, (begin, end) in spans.items():
            count = max(1, round(min((end - begin) / periods.window, 1e9))) if periods.window else 1
            if count > MAX_WINDOWS:
                raise BadKeyError(("periods", "window"), f"it cuts {workload.name} into over {MAX_WINDOWS:,} windows.")
            edges = np.linspace(begin, end, count + 1).tolist()
            for window, at in enumerate(np.flatnonzero(np.diff(np.searchsorted(workload.submit, edges)))):
                cooldown = min(periods.cooldown, end - edges[at + 1])  # training never sees a held-out job
                scenarios += [
                    Scenario(
                        number, period, window, study.seed + seed, edges[at], edges[at + 1], periods.warmup, cooldown
                    )
                    for seed in range(study.replay.seeds)
                ]
    return tuple(scenarios)
