"""The keys of a study that runs on workloads: which ones, and how they are cut into simulations."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Section, Whole, listed, lower_case
from sim_engine.base.overrides import top_key
from sim_engine.effects.settings import Effects
from sim_engine.machine.machine import Machine
from sim_engine.synthetic.transforms import Additions
from sim_engine.workflows.options import Submission
from sweeps.search.space import Dimension
from sweeps.study.schema.axes import LOAD, MAX_WORKLOADS, Variant, axis_values, is_workload_key, points_of
from sweeps.study.schema.study import Study
from sweeps.values import Name

READING_KEYS = {"format", "columns", "mapping", "flops"}


class Generator(Section):
    jobs: Whole = 20_000
    """The number of jobs to generate."""
    machine_size: Whole = 256
    """The number of processors. The size of the study's `machine` replaces it, unless that machine has `nodes` and
    this key is given."""
    load: Number = 0.8
    """The offered load."""
    users: Whole = 100
    """The number of users who submit the jobs."""
    seed: Whole = 0
    """The seed of the workload. The study's `seed` does not change it."""


class WorkflowEntry(Submission):
    shorthand = "file"

    file: str
    """The workflow's file, which may stand in place of these keys."""


class WorkloadEntry(Section):
    shorthand = "trace"

    trace: str | None = None
    """The path of a log or of a [site folder](../guide/sites.md), or a [catalogue name](../guide/logs.md#public-logs).
    It may stand in place of these keys."""
    generate: Generator | None = None
    """A [generated workload](../guide/workloads.md#generated-workloads). It is the default without `trace` and
    `workflow`."""
    load: Annotated[tuple[Annotated[Number, Field(gt=0)], ...], listed] = ()
    """Offered loads to scale the whole log to. Each makes a workload, `NAME@LOAD`, and several make an
    [axis](../guide/studies.md#load-and-machine-size)."""
    # The folder keeps each workload's machine beside its jobs, so the study does not.
    machine: Machine | None = Field(default=None, exclude=True)
    """A [machine file](../guide/machines.md), or its keys, in place of the study's `machine` for this workload."""
    name: Name | None = None
    """The workload's name in tables and reports. If absent, it is the name of the log."""
    format: str | None = None
    """The [format](../guide/logs.md) of `trace`. If absent, it is detected from the file."""
    columns: str | tuple[str, ...] | None = None
    """The names of the columns, for a table or a sacct dump without a header."""
    mapping: dict[str, str] | None = None
    """[Which column holds what](../reference/log-formats.md#csv-and-parquet), each as `COLUMN` or `COLUMN:UNIT`."""
    flops: Number | None = Field(default=None, gt=0)
    """One processor's operations per second, for Batsim's parallel profiles."""
    add: Additions | None = None
    """[Made-up demands and classes](../guide/workloads.md#added-demands)."""
    workflow: WorkflowEntry | None = None
    """A [workflow to submit](../models/workflows.md#settings): alone, or among the jobs of `trace` or `generate`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.trace is not None and self.generate is not None:
            raise ValueError("give either 'trace' or 'generate', not both.")
        if self.reading and self.trace is None:
            raise ValueError(f"'{next(iter(self.reading))}' says how to read a log, so it needs 'trace'.")
        if self.add and self.is_workflow_alone:
            raise ValueError("'add' applies to batch jobs, so it needs 'trace' or 'generate'.")
        return self

    @property
    def is_workflow_alone(self) -> bool:
        return self.workflow is not None and self.trace is None and self.generate is None

    @property
    def reading(self) -> dict[str, Any]:
        """Keyword arguments of `read_workload`."""
        return self.model_dump(include=READING_KEYS, exclude_none=True)


class ReplayRules(Section):
    """The keys that a study's `replay` shares with `schedlab simulate`."""

    overrun: bool | None = None
    """Whether jobs run past their limits. If absent, they do with Slurm's files, and where cutting them would
    remove over 2% of the work."""
    unknown_limit: Literal["longest", "runtime"] = "longest"
    """How to plan a job that requests no time. `longest`: with the limit of its partition or QOS, else the log's
    longest limit, else its longest run. `runtime`: with its true run time, which makes the result an oracle's."""
    max_events: Whole | None = Field(default=None, ge=1)
    """A replay fails as a runaway after this many instants. The default follows from the jobs and the effects."""


class Replay(ReplayRules):
    seeds: Whole = Field(default=1, ge=1, le=1000)
    """How many times each segment is replayed under policies and effects that draw random numbers. The seeds count
    up from the study's `seed`."""


class Periods(Section):
    train: Number = Field(default=0.6, gt=0, le=1)
    """The share of the time, from the first submit to the last, that the search sees; 1 holds nothing out."""
    window: Seconds | None = Field(default=None, gt=0)
    """Each period is cut into equal segments of about this length. If absent, a period is one segment."""
    start: Annotated[Literal["empty", "inherited", "replayed"], lower_case] = "empty"
    """With `inherited`, a segment begins with [the jobs that ran and waited then](../models/ensembles.md#edges), and
    the waiting ones are measured. They come from the log's recorded waits, or else from a replay under EASY. With
    `replayed`, they always come from that replay."""
    warmup: Seconds = 0
    """Jobs submitted up to this long before a segment are simulated, but not measured. With a site folder or Slurm's
    files, the default is the whole log, or 30 days if there is a `window`. If a segment inherits its `start`, the
    jobs that ended within this time, or within 30 days, count as past usage instead."""
    cooldown: Seconds = 0
    """Jobs submitted up to this long after a segment are simulated, but not measured. The cool-down stops at the end
    of the period, so that training sees no held-out job."""


class WorkloadStudy(Study):
    """A study that schedules the jobs of workloads. Its file has the keys of `effects` at the top level."""

    always_shown = ("p99_wait", "max_wait")  # a good mean is easy to buy with starvation

    workloads: Annotated[tuple[WorkloadEntry, ...], listed, Field(min_length=1)] = (WorkloadEntry(),)
    """The workloads to replay, which count equally in a score. If absent, one workload is generated."""
    machine: Machine = Machine()
    """A [machine file](../guide/machines.md), or its keys. If absent, the machine is the log's number of processors."""
    replay: Replay = Replay()
    """How each segment is replayed."""
    periods: Periods = Periods()
    """How each workload is cut into a training and a held-out period, and each period into segments."""
    effects: Effects = Effects()
    _axes: dict[str, Dimension] = PrivateAttr(default_factory=dict)  # a file has them among the keys of `space`

    @property
    def axes(self) -> dict[str, Dimension]:
        """The keys along which every policy runs. `space` has only those that trials choose."""
        return self._axes

    @cached_property
    def variants(self) -> list[Variant]:
        """Each entry of `workloads` at each point of the axes. An entry's own `load` is an axis like the others."""
        axes, variants = {key: axis_values(key, dimension) for key, dimension in self.axes.items()}, []
        for place, entry in enumerate(self.workloads):
            if LOAD in axes and entry.load[1:]:
                raise BadKeyError(("workloads", place, "load"), f"the space has {LOAD} too. Keep one of the two.")
            variants += [
                Variant(place, point) for point in points_of(({LOAD: entry.load} if entry.load else {}) | axes)
            ]
            if axes and len(variants) > MAX_WORKLOADS:
                problem = f"the axes make over {MAX_WORKLOADS} workloads. Give fewer values, or fewer logs."
                raise BadKeyError(("space",), problem)
        return variants

    @classmethod
    def top_keys(cls) -> list[str]:
        return [*Effects.model_fields, *(key for key in cls.model_fields if key != "effects")]

    @classmethod
    def expand(cls, value: Any) -> Any:
        """`read_study` lets a key through that the study lacks only if it may be a user's effect."""
        if not isinstance(content := super().expand(value), Mapping):
            return content
        effects = {key: item for key, item in content.items() if str(key).lower() not in cls.model_fields}
        return {"effects": effects} | {key: item for key, item in content.items() if key not in effects}

    def _as_in_a_file(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self.axes and "space" in fields:
            axes = {key: item.model_dump(mode="json", exclude_defaults=True) for key, item in self.axes.items()}
            fields = fields | {"space": axes | fields["space"]}
        effects = fields.get("effects", {})
        own = {name: keys for name, keys in effects.items() if name in self.effects.own}
        return super()._as_in_a_file(effects | fields) | own

    @property
    def has_effects(self) -> bool:
        """Whether some trial or baseline may run with an effect. This is known without the user's code."""
        names = {*Effects.model_fields, *self.effects.own}
        return bool(self.effects) or any(top_key(key) in names for key in self.changed_keys)

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        identity |= {"machine": self.machine.model_dump(mode="json", exclude_defaults=True)}
        identity.pop("plugins", None)
        for entry in identity["workloads"]:
            for key in ("trace", "add", "workflow", *READING_KEYS):
                del entry[key]
        return identity

    @property
    def seeds(self) -> int:
        return self.replay.seeds

    @property
    def has_held_out(self) -> bool:
        return self.periods.train < 1

    @property
    def changed_keys(self) -> list[str]:
        """The dotted keys that some trial or baseline sets."""
        return [*self.space, *(key for entry in self.baselines for key in entry)]

    @property
    def changes_jobs(self) -> bool:
        """Whether some baseline sets a key of the workload."""
        return any(map(is_workload_key, self.changed_keys))

    @property
    def changes_machine(self) -> bool:
        """Whether some trial or baseline sets a key of the machine."""
        return any(top_key(key) == "machine" for key in self.changed_keys)
