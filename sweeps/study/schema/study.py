"""The keys that every study file has. Each kind of study adds its own in a subclass of `Study`."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_serializer, model_validator

from policies.learning.weights import Weights
from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Whole, listed, lower_case, only_version
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten
from sim_engine.base.units import parse_amount
from sim_engine.metrics.definitions import Metric
from sweeps.search.samplers import Search
from sweeps.search.space import Dimension
from sweeps.study.logins import without_login
from sweeps.study.metrics import OF_ALL_KINDS, metric_named
from sweeps.study.schema.training import Training
from sweeps.values import Bound, Bounded, Name, Scalar

STUDY_VERSION = 1

Period = Literal["train", "held_out", "replicas"]
Settings = Mapping[str, Any]  # under dotted keys
MetricName = Annotated[str, lower_case]  # `Study` checks it against the metrics of its kind


def _policy(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else flatten(value) if isinstance(value, Mapping) else value


def _memory(value: Any) -> int:
    if (amount := int(parse_amount(value))) < 1 << 20:
        raise ValueError(f"{excerpt(value)} is less than 1M. Write it as 500M or 4G.")
    return amount


PolicyEntry = Annotated[
    dict[str, Scalar], BeforeValidator(_policy), Field(description="a preset, or `name` and settings")
]


class Objective(Section):
    shorthand = "metric"

    metric: MetricName
    """A [metric](metrics.md), whose name may stand in place of these keys."""
    direction: Annotated[Literal["minimize", "maximize"], lower_case] | None = None
    """If absent, it is the direction in which the metric gets better."""
    weight: Number | None = Field(default=None, gt=0)
    """With 2, a gain of 1% here is worth a loss of 2% in an objective without a weight. If any objective has one, the
    search aims at [that trade-off](study-folder.md#weights) and recommends by it."""

    @model_serializer(mode="wrap")
    def _without_absent_weight(self, dump: Any) -> Any:
        """A study without weights is written, and so identified, as by releases that had none."""
        return {key: value for key, value in dump(self).items() if key != "weight" or value is not None}

    @property
    def sign(self) -> float:
        """The factor that turns the metric into a score to minimise."""
        maximize = self.direction == "maximize" if self.direction else metric_named(self.metric).maximize
        return -1.0 if maximize else 1.0


class Constraint(Bounded):
    metric: MetricName
    """A [metric](metrics.md)."""
    min: Bound | None = None
    """The least score in training, in the metric's unit."""
    max: Bound | None = None
    """The greatest score in training."""
    relative_to: str | None = None
    """A baseline's label. The bounds are then multiples of its score in training. On a log with held jobs, such a `max`
    on `mean_wait`, `p99_wait` or `max_wait` also applies to that wait counted from each job's release."""

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}).")
        return self


class TaskLimits(Section):
    timeout: Seconds = Field(default=3600, gt=0, le=30 * 86400)
    """The wall-clock time after which a simulation counts as failed."""
    memory: Annotated[int, BeforeValidator(_memory), Field(description="amount ≥ 1M")] | None = None
    """The bytes that a Ray worker may allocate after it has started, on Linux. If absent, there is no limit."""


class Tracking(Section):
    enabled: bool = True
    """Log the finished study to MLflow."""
    trials: Annotated[Literal["front", "all"], lower_case] = "front"
    """Which trials get a run of their own; `all` is slow."""
    experiment: Name = "schedlab"
    """The name of the experiment."""
    uri: Annotated[str, AfterValidator(without_login)] | None = None
    """An MLflow server's `http://` or `https://` address. If absent, the embedded store is used. A
    [password or token](../reference/tracking.md#passwords) in it is used, and never stored."""


class Study(Section):
    """The content of a study file, and the settings that it gives to each candidate: a trial or a baseline."""

    kind: ClassVar[str]  # a file that has a key of this name is a study of this kind
    also_chosen_by: ClassVar[tuple[str, ...]] = ()  # and so is a file that has one of these keys
    is_default: ClassVar[bool] = False  # true for the kind of a file that has no such key
    defaults: ClassVar[Settings] = {}  # the kind's own defaults for the keys below
    why_no_other_keys: ClassVar[str] = ""  # ends the message that refuses a key of another kind

    metrics: ClassVar[Mapping[str, Metric]]  # the built-in ones; `with_metrics` gives one study more
    headline: ClassVar[tuple[str, ...]]  # the metrics for MLflow and `rerun`
    always_shown: ClassVar[tuple[str, ...]]  # the metrics that every table shows beside the objectives
    period_names: ClassVar[Mapping[Period, str]] = {"train": "training", "held_out": "held-out"}
    period_noun: ClassVar[str] = "period"
    takes_own_metrics: ClassVar[bool] = False  # if so, names of metrics are checked once the plugins are loaded
    has_front: ClassVar[bool] = True  # false if the trials do not compete with each other

    version: Annotated[Whole, only_version(STUDY_VERSION)] = STUDY_VERSION
    """The version of this file format."""
    name: Name = "study"
    """Names the folder and the MLflow run. If absent, it is the name of the study file."""
    seed: Whole = Field(default=0, ge=0, lt=2**32)
    """The seed of the sampler, and of the first replay of each segment of a workload."""
    space: dict[str, Dimension] = Field(default_factory=dict, max_length=100)
    """[What the trials vary](../guide/studies.md#the-search-space): settings of the policy or of effects, keys of the
    machine as `machine.KEY`, or `policy` itself. Keys of the workload, as `workload.KEY`, and those for the machine's
    size are [axes](../guide/studies.md#load-and-machine-size), along which every policy runs."""
    objectives: Annotated[tuple[Objective, ...], listed, Field(min_length=1, max_length=8)] = (
        Objective(metric="mean_bounded_slowdown"),
        Objective(metric="max_wait"),
    )
    """Up to 8 scores to optimise. If absent, a replay has `mean_bounded_slowdown` and `max_wait`."""
    constraints: Annotated[tuple[Constraint, ...], listed] = ()
    """Bounds that a trial must keep to be on the Pareto front."""
    baselines: Annotated[tuple[PolicyEntry, ...], listed, Field(max_length=100)] = ({"name": "easy"},)
    """What the trials are compared with. Each is written like `policy`, with an optional `label`. The report compares
    groups of jobs with the first baseline."""
    search: Search = Search()
    """How trials are chosen."""
    limits: TaskLimits = TaskLimits()
    """The time and memory that one simulation may use."""
    tracking: Tracking = Tracking()
    """How the study is logged to [MLflow](../guide/results.md#browse-studies-in-mlflow)."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        OF_ALL_KINDS.update(getattr(cls, "metrics", {}))

    @classmethod
    def top_keys(cls) -> list[str]:
        """The keys that a file of this kind may have at its top level."""
        return list(cls.model_fields)

    @classmethod
    def why_not(cls, key: str) -> str:
        """Why this kind has no use for a key of another kind."""
        return cls.why_no_other_keys

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Add the kind's defaults, and write out a shorthand such as `network: true`."""
        if not isinstance(value, Mapping):
            return value
        content = dict(cls.defaults)
        for key, item in value.items():
            name = str(key).lower()
            if name not in cls.defaults:
                content[key] = {} if item is True and name == cls.kind and not cls.is_default else item
            elif item is not None and item is not False:
                content[name] = item
        return content

    @model_validator(mode="after")
    def _has_metrics(self) -> Self:
        if not self.takes_own_metrics:
            self.check_metrics()
        return self

    def with_metrics(self, own: Iterable[Metric]) -> Self:
        """The study with these metrics of its user's beside the built-in ones, and with its keys checked against all.

        An objective among them gets its direction written out, since that is part of what the study is.
        """
        added = {metric.name: metric for metric in own}

        def directed(item: Objective) -> Objective:
            if item.direction or item.metric not in added:
                return item
            return item.model_copy(update={"direction": "maximize" if added[item.metric].maximize else "minimize"})

        study = self.model_copy(update={"objectives": tuple(map(directed, self.objectives))} if added else {})
        vars(study)["metrics"] = {**type(self).metrics, **added}
        vars(study).pop("metric_index", None)
        study.check_metrics()
        return study

    @property
    def own_metrics(self) -> list[Metric]:
        """The metrics that are not built in: those of `@metric`, and those of users' effects."""
        return [metric for name, metric in self.metrics.items() if name not in type(self).metrics]

    @property
    def custom_metrics(self) -> list[str]:
        """The names of those that are functions of the measured jobs."""
        return [metric.name for metric in self.own_metrics if metric.is_custom]

    @property
    def shown_metrics(self) -> list[str]:
        """The metrics that every table shows beside the objectives and the constraints."""
        return [*(metric.name for metric in self.own_metrics), *self.always_shown]

    @property
    def objective_weights(self) -> list[float]:
        """Each objective's weight, or an empty list if none has one."""
        weights = [item.weight for item in self.objectives]
        return [weight or 1.0 for weight in weights] if any(weights) else []

    @property
    def totals(self) -> list[str]:
        """The metrics of objectives and constraints that add up over a replay, and so depend on its length and ends."""
        named = [*(item.metric for item in self.objectives), *(item.metric for item in self.constraints)]
        return [name for name in dict.fromkeys(named) if self.metrics[self.metrics[name].over or name].pooling == "sum"]

    def maximizes(self, metric: str) -> bool:
        """Whether more of it is better. An objective's direction overrules the metric's own."""
        signs = (item.sign < 0 for item in self.objectives if item.metric == metric)
        return next(signs, self.metrics[metric].maximize)

    def check_metrics(self) -> None:
        """Refuse a metric that the study lacks, and a bound that does not suit its metric."""
        for section in ("objectives", "constraints"):
            for place, entry in enumerate(getattr(self, section)):
                self.check_has_metric(entry.metric, section, place, "metric")
        self._check_durations()

    def check_has_metric(self, name: str, *key: str | int) -> None:
        if name not in self.metrics:
            where = "" if self.is_default else f" in a {self.kind} study"
            hint = suggest(name, [*(metric.name for metric in self.own_metrics), *type(self).metrics])
            if self.takes_own_metrics and not hint.startswith("Did you mean"):
                hint += " If it is one of your own, list its file under 'plugins'."
            raise BadKeyError(key, f"there is no metric {excerpt(name)}{where}. {hint}")

    def _check_durations(self) -> None:
        for place, constraint in enumerate(self.constraints):
            unit = self.metrics[constraint.metric].unit
            for key, text in constraint.durations("min", "max").items():
                problem = f"{excerpt(text)} reads as a duration, but"
                if constraint.relative_to is not None:
                    problem += " with 'relative_to' a bound is a multiple. Write a plain number, or drop 'relative_to'."
                    raise BadKeyError(("constraints", place, key), problem)
                if unit not in ("s", "processor-s"):
                    problem += f" {constraint.metric} is not a time. Write a plain number"
                    raise BadKeyError(("constraints", place, key), f"{problem} of {unit}." if unit else f"{problem}.")

    @model_serializer(mode="wrap")
    def _serialize(self, dump: Any) -> dict[str, Any]:
        return self._as_in_a_file(dump(self))

    def _as_in_a_file(self, fields: dict[str, Any]) -> dict[str, Any]:
        keys = self.top_keys()
        return {key: value for key, value in fields.items() if key in keys}

    def identity(self) -> dict[str, Any]:
        """The keys that decide results, defaults included. Input files are left out, since their content is hashed."""
        ignored: Any = {"version": True, "name": True, "limits": True, "tracking": True, "search": {"trials"}}
        ignored["baselines"] = True  # they are among its parts
        return self.model_dump(mode="json", exclude=ignored) | {"order_of_space": " ".join(self.space)}

    def parts(self) -> dict[str, Any]:
        """What a folder's study may gain more of without becoming another study, by dotted key."""
        entries = self.model_dump(mode="json", include={"baselines"})["baselines"]
        return {f"baselines.{self.label(own)}": entry for own, entry in zip(self.baselines, entries, strict=True)}

    @cached_property
    def metric_index(self) -> dict[str, int]:
        """Each metric's place among the values of a simulation."""
        return {name: place for place, name in enumerate(self.metrics)}

    @property
    def seeds(self) -> int:
        """How many times a candidate that draws random numbers is simulated on the same input."""
        return 1

    @property
    def has_held_out(self) -> bool:
        return True

    @property
    def agent_training(self) -> Training | None:
        """The agents that are trained before the search, if any."""
        return None

    @property
    def program_files(self) -> list[str]:
        """The Python files that the study runs, other than plugins, each as `PATH#DIGEST`."""
        return []

    @property
    def sole_trial_label(self) -> str:
        """The label of the only trial of a study that has no `space`."""
        return self.label({})

    @abstractmethod
    def label(self, baseline: Settings) -> str:
        """The name of a baseline in tables and reports."""

    @abstractmethod
    def candidate(self, baseline: Settings | None, params: Settings) -> tuple[Settings, Weights | None]:
        """What `Plan.simulate` takes for a baseline, or else for a trial's parameters, and any agent's weights."""

    def restored(self, settings: Settings) -> Settings:
        """A candidate's settings, from the JSON form in which they were stored."""
        return settings

    def check_keys(self) -> None:
        """Refuse values of shared keys that this kind cannot honour. This runs before any input is read."""

    @abstractmethod
    def check_baseline(self, place: int) -> None:
        """Raise a BadKeyError if that baseline is invalid."""

    @abstractmethod
    def check_trial(self, params: Settings) -> Settings:
        """Check a trial's parameters and return its settings, whose types show which ranges are of integers."""
