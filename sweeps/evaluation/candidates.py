"""The trials and baselines of a study while it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from policies.learning.weights import Weights
from sim_engine.native import Floats
from sweeps.evaluation.points import Scores
from sweeps.evaluation.tasks import Outcome
from sweeps.study.schema import Period, Settings, Study
from sweeps.study.schema.axes import is_axis


class TrainedAgent(NamedTuple):
    """An agent that the study has trained. It is run as a baseline is."""

    entry: Mapping[str, Any]
    agent: str  # the name that all its seeds share
    seed: int
    weights: Weights


@dataclass(slots=True, eq=False)
class Candidate:
    """A trial or a baseline."""

    label: str
    trial: int | None
    params: Mapping[str, Any]
    settings: Mapping[str, Any]
    digest: str
    weights: Weights | None
    draws: bool  # whether it uses random numbers; if not, the first seed stands for all
    trained: TrainedAgent | None = None
    outcomes: dict[int, Outcome[Floats]] = field(default_factory=dict)  # by the number of the scenario
    scores: dict[Period, Scores] = field(default_factory=dict)  # of the periods that it has finished
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    error: str | None = None
    violation: float = 0.0  # the sum over the constraints that it breaks
    shortfall: float = 0.0  # how much less work it ran than the other candidates
    on_front: bool = False
    picked: bool = False  # its held-out jobs are kept for the report
    recommended: bool = False

    @property
    def feasible(self) -> bool:
        return self.state == "complete" and self.violation == self.shortfall == 0

    @property
    def train(self) -> Floats | None:
        return self.scores["train"].pooled if "train" in self.scores else None

    @property
    def held_out(self) -> Floats | None:
        return self.scores["held_out"].pooled if "held_out" in self.scores else None


def has_other_conditions(study: Study, settings: Settings) -> bool:
    """Whether a baseline runs on other jobs or hardware than the study's, so that nothing can be compared with it."""
    return study.is_default and any(map(is_axis, settings))
