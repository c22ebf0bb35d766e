"""The keys at the top of a study file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_serializer, model_validator

from policies.policy import flatten
from sim_engine.base.documents import BadKeyError, Seconds, Section, Whole, listed, lower_case, only_version
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.units import parse_amount
from sim_engine.effects.settings import Effects
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.machine.machine import Machine
from sim_engine.models.applications.settings import Mix
from sim_engine.models.calibration.settings import Calibration
from sim_engine.models.petri.settings import Methods
from sweeps.kinds import REPLAY, SECTIONS, kind_named
from sweeps.search.samplers import Search
from sweeps.search.space import Dimension
from sweeps.study.logins import without_login
from sweeps.study.schema.search import Constraint, Objective
from sweeps.study.schema.training import Training
from sweeps.study.schema.workloads import READING_KEYS, Periods, Replay, WorkloadEntry
from sweeps.values import Name, Scalar

if TYPE_CHECKING:
    from sweeps.kinds.kind import Kind

STUDY_VERSION = 1


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


def _policy(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else flatten(value) if isinstance(value, Mapping) else value


def _memory(value: Any) -> int:
    if (amount := int(parse_amount(value))) < 1 << 20:
        raise ValueError(f"{excerpt(value)} is less than 1M. Write it as 500M or 4G.")
    return amount


PolicyEntry = Annotated[
    dict[str, Scalar], BeforeValidator(_policy), Field(description="a preset, or `name` and settings")
]


class Limits(Section):
    timeout: Seconds = Field(default=3600, gt=0, le=30 * 86400)
    """The wall-clock time after which a simulation has failed."""
    memory: Annotated[int, BeforeValidator(_memory), Field(description="amount ≥ 1M")] | None = None
    """The bytes that a Ray worker may allocate beyond its start, on Linux; any if absent."""


class Tracking(Section):
    enabled: bool = True
    """Log the finished study to MLflow."""
    trials: Annotated[Literal["front", "all"], lower_case] = "front"
    """Which trials get a run of their own; `all` is slow."""
    experiment: Name = "schedlab"
    """The name of the experiment."""
    uri: Annotated[str, AfterValidator(without_login)] | None = None
    """An MLflow server's `http://` or `https://` address; the embedded store if absent. A
    [password or token](../tracking.md#passwords) in it is used, and never stored."""


class Study(Effects):
    version: Annotated[Whole, only_version(STUDY_VERSION)] = STUDY_VERSION
    """Of this format."""
    name: Name = "study"
    """Names the folder and the MLflow run. A file without it goes by its own name."""
    seed: Whole = Field(default=0, ge=0, lt=2**32)
    """Of the sampler, and of the first replay of each window."""
    plugins: Annotated[tuple[str, ...], listed] = ()
    """[Policy files](../policies.md#your-own) to load, whose stages the study may then name."""
    workloads: Annotated[tuple[WorkloadEntry, ...], listed, Field(min_length=1)] = (WorkloadEntry(),)
    """What is replayed; one generated workload if absent. They count equally in a score."""
    machine: Machine = Machine()
    """A [machine file](../machines.md), or its keys; the log's processors if absent."""
    # Loading writes the next two out as other keys, so they are not stored.
    slurm_conf: str | None = Field(default=None, exclude=True)
    """A site's [`slurm.conf`](../slurm.md#in-a-study), which gives the machine and the settings of the preset
    `slurm`."""
    slurm_dumps: Annotated[tuple[str, ...], listed] = Field(default=(), exclude=True)
    """Files with what `sacctmgr` and `sshare` print there."""
    replay: Replay = Replay()
    """How each window is replayed."""
    periods: Periods = Periods()
    """How each workload is cut into a training and a held-out period, and those into windows."""
    policy: PolicyEntry = Field(default_factory=lambda: {"name": "easy"})
    """The [policy](../policies.md) that the trials change. [Weights](../training.md#weights-as-a-policy) may stand for
    a preset."""
    space: dict[str, Dimension] = Field(default_factory=dict, max_length=100)
    """[What the trials vary](../studies.md#space): settings of the policy or of effects, or `policy` itself."""
    objectives: Annotated[tuple[Objective, ...], listed, Field(min_length=1, max_length=8)] = (
        Objective(metric="mean_bounded_slowdown"),
        Objective(metric="max_wait"),
    )
    """Up to 8 scores to optimise. If absent, a replay has `mean_bounded_slowdown` and `max_wait`."""
    constraints: Annotated[tuple[Constraint, ...], listed] = ()
    """Bounds that a trial must keep to be on the front."""
    baselines: Annotated[tuple[PolicyEntry, ...], listed, Field(max_length=100)] = ({"name": "easy"},)
    """What the trials are compared with: each like `policy`, with an optional `label`. The report's groups of jobs
    compare with the first."""
    search: Search = Search()
    """How trials are chosen."""
    training: Training | None = None
    """[Agents to train](../training.md), which then run beside the baselines."""
    limits: Limits = Limits()
    """On what a simulation may take of the computer."""
    tracking: Tracking = Tracking()
    """The study's view in [MLflow](../tracking.md)."""
    petri: Annotated[Methods | None, BeforeValidator(_switch)] = None
    """Runs the study [on the Petri net](../models.md#studies-on-the-net) in place of the engine."""
    network: Annotated[NetworkSettings | None, BeforeValidator(_switch)] = None
    """Makes it a study of the [flit-level network](../network-studies.md), without workloads."""
    mix: Annotated[Mix | None, BeforeValidator(_switch)] = None
    """Makes it a study of [jobs together on the flit-level network](../mix-studies.md), without workloads."""
    calibration: Annotated[Calibration | None, BeforeValidator(_switch)] = None
    """Makes it a [fit of the link-load model](../interference.md#calibration), without workloads."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """With the defaults of its kind. Keys that the kind cannot honour are refused."""
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower() for key, item in value.items() if item is not None and item is not False}
        kind = kind_named(next((name for name in SECTIONS if name in given), REPLAY))
        for key, why in (dict.fromkeys(SECTIONS, "a study is of one kind") | dict(kind.refused)).items():
            if key in given and key != kind.name:
                raise BadKeyError((key,), f"it does not go with '{kind.name}': {why}. Drop one of the two.")
        absent = {key: item for key, item in kind.defaults.items() if key not in given}
        return {key: item for key, item in value.items() if item is not None or str(key).lower() not in absent} | absent

    @model_validator(mode="after")
    def _has_metrics(self) -> Self:
        metrics = self.kind.metrics
        for section in ("objectives", "constraints"):
            for place, entry in enumerate(getattr(self, section)):
                if entry.metric not in metrics:
                    where = f" in a {self.kind.name} study" * (self.kind.name != REPLAY)
                    problem = f"there is no metric {excerpt(entry.metric)}{where}. {suggest(entry.metric, metrics)}"
                    raise BadKeyError((section, place, "metric"), problem)
        return self

    @model_validator(mode="after")
    def _bounds_are_times(self) -> Self:
        for place, constraint in enumerate(self.constraints):
            unit = self.kind.metrics[constraint.metric].unit
            for key, text in constraint.durations("min", "max").items():
                if constraint.relative_to is not None:
                    wanted = "with 'relative_to' a bound is a multiple. Write a plain number, or drop 'relative_to'"
                elif unit not in ("s", "processor-s"):
                    wanted = f"{constraint.metric} is not in seconds. Write a plain number{f' of {unit}' * bool(unit)}"
                else:
                    continue
                raise BadKeyError(("constraints", place, key), f"{excerpt(text)} reads as a duration, but {wanted}.")
        return self

    @model_serializer(mode="wrap")
    def _of_its_kind(self, dump: Any) -> dict[str, Any]:
        return self.kind.recorded(dump(self))

    @property
    def kind(self) -> "Kind":
        for name in SECTIONS:
            if getattr(self, name) is not None:
                return kind_named(name)
        return kind_named(REPLAY)

    @property
    def metrics(self) -> Mapping[str, Any]:
        return self.kind.metrics

    @property
    def metric_index(self) -> dict[str, int]:
        return self.kind.column

    @property
    def agent_training(self) -> Training | None:
        return self.training

    def label(self, baseline: Mapping[str, Any]) -> str:
        return self.kind.label(baseline)

    def candidate(self, baseline: Mapping[str, Any] | None, params: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
        return self.kind.candidate(self, baseline, params)

    @property
    def effects(self) -> Effects:
        return Effects.model_construct(**{name: getattr(self, name) for name in Effects.model_fields})

    def identity(self) -> dict[str, Any]:
        """The keys that decide results, defaults included. Files count by their content, which is not here."""
        ignored: Any = dict.fromkeys(("version", "name", "plugins", "limits", "tracking"), True)
        ignored |= {"search": {"trials"}, "workloads": {"__all__": {"trace", "add", "workflow", *READING_KEYS}}}
        machine = self.machine.model_dump(mode="json", exclude_defaults=True)
        return self.model_dump(mode="json", exclude=ignored) | {
            "machine": machine,
            "order_of_space": " ".join(self.space),
        }
