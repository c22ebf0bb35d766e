"""What a study replays, and how that is cut into simulations."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sim_engine.base.documents import Number, Seconds, Section, Whole, listed
from sim_engine.synthetic.transforms import Additions
from sim_engine.workflows.options import Submission
from sweeps.values import Name

READING_KEYS = {"format", "columns", "mapping", "flops"}


class Generator(Section):
    jobs: Whole = 20_000
    """How many to generate."""
    machine_size: Whole = 256
    """Processors. Those of the study's `machine` replace it, unless that has `nodes` and this key is given."""
    load: Number = 0.8
    """The offered load."""
    users: Whole = 100
    """How many submit the jobs."""
    seed: Whole = 0
    """Of the workload. The study's `seed` does not change it."""


class WorkflowEntry(Submission):
    file: str
    """The workflow's file, which may stand in place of these keys."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class WorkloadEntry(Section):
    trace: str | None = None
    """A log's path or [catalogue name](../logs.md#public-logs), which may stand in place of these keys."""
    generate: Generator | None = None
    """A [generated workload](../workloads.md#generated-workloads), as there is without `trace` and `workflow`."""
    load: Annotated[tuple[Annotated[Number, Field(gt=0)], ...], listed] = ()
    """Offered loads to scale the whole log to. Each makes a workload, `NAME@LOAD`."""
    name: Name | None = None
    """In tables and reports; the log's if absent."""
    format: str | None = None
    """The [format](../logs.md) of `trace`; known by its content if absent."""
    columns: str | tuple[str, ...] | None = None
    """The names of the columns, for a table or a sacct dump without a header."""
    mapping: dict[str, str] | None = None
    """[Which column holds what](../logs.md#csv-and-parquet), each as `COLUMN` or `COLUMN:UNIT`."""
    flops: Number | None = Field(default=None, gt=0)
    """One processor's operations per second, for Batsim's parallel profiles."""
    add: Additions | None = None
    """[Made-up demands and classes](../workloads.md#added-demands)."""
    workflow: WorkflowEntry | None = None
    """A [workflow to submit](../workflows.md#submitting): alone, or among the jobs of `trace` or `generate`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"trace": value} if isinstance(value, str) else value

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


class Replay(Section):
    overrun: bool | None = None
    """Whether jobs run past their limits. If absent, they do where cutting them would remove over 2% of the work."""
    unknown_limit: Literal["longest", "runtime"] = "longest"
    """How to plan a job that requests no time. `longest`: with the limit of its partition or QOS, else the log's
    longest limit, else its longest run. `runtime`: with its true run time, which makes the result an oracle's."""
    seeds: Whole = Field(default=1, ge=1, le=1000)
    """Replays of each window, from the study's `seed` on, for policies and effects that draw random numbers."""
    max_events: Whole | None = Field(default=None, ge=1)
    """Instants after which a replay fails as a runaway; [as for `simulate`](../replay.md) if absent."""


class Periods(Section):
    train: Number = Field(default=0.6, gt=0, le=1)
    """The share of the time, from the first submit to the last, that the search sees; 1 holds nothing out."""
    window: Seconds | None = Field(default=None, gt=0)
    """Each period is cut into equal windows near this length. If absent, it is one window."""
    warmup: Seconds = 0
    """The time before a window whose jobs are simulated but not measured."""
    cooldown: Seconds = 0
    """The same after a window. It stops at the end of the period, so that training sees no held-out job."""
