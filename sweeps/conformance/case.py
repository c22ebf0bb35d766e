"""One replay that a check makes, and the ways in which a check can end other than by passing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from policies import Policy
from sim_engine import Simulation, Workload
from sim_engine.base.errors import SchedlabError


@dataclass(frozen=True)
class Case:
    workload: Workload
    policy: Policy
    effects: Mapping[str, Any] = field(default_factory=dict)
    metrics: tuple[str, ...] = ()  # those that count as part of its outcome
    seed: int = 0

    @property
    def has_effects(self) -> bool:
        return any(value is not False for value in self.effects.values())

    def simulation(self, **options: Any) -> Simulation:
        return Simulation(self.workload, self.policy, effects=self.effects, seed=self.seed, **options)


class CheckError(SchedlabError):
    """The check has failed."""

    status = "fail"


class DoubtError(CheckError):
    """The check has found something that may be sound, and only the author can tell."""

    status = "warn"


class NotApplicableError(CheckError):
    status = "skip"
