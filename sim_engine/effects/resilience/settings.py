"""The keys of failures, alarms, checkpoints, replication, corruption and I/O. docs/resilience.md describes each."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Quantity, Seconds, Share, Whole, at_key
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import HOUR, MAX_TIME, MINUTE, parse_duration
from sim_engine.effects.admission import REPLICAS, enlarged
from sim_engine.effects.section import EffectSection
from sim_engine.workloads.nodes import has_shared_nodes, node_count
from sim_engine.workloads.on_machine.admission import exceeds_machine
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.core.state import Effect
    from sim_engine.effects.settings import Effects

LEAST_INTERVAL = 1.0  # seconds
GIVE_UP = 1000


def _interval(value: Any) -> Any:
    if str(value).strip().lower() in ("young", "daly", "never"):
        return value.strip().lower()
    try:
        seconds = parse_duration(value)
    except InputError:
        seconds = 0
    if seconds < LEAST_INTERVAL:
        raise ValueError(f"{excerpt(value)} must be young, daly, never, or a duration of a second or more, as 2h.")
    return "never" if seconds == math.inf else seconds


Interval = Annotated[
    float | Literal["young", "daly", "never"],
    BeforeValidator(_interval),
    Field(description="duration, `young`, `daly` or `never`"),
]
Span = Annotated[Seconds, Field(le=MAX_TIME)]
Mean = Annotated[Seconds, Field(ge=1, le=1e30)]
Rate = Annotated[Quantity, Field(ge=1, le=1e30)]


class _OnActivities(EffectSection):
    """The one effect that follows each job's activities does the work of all of these sections."""

    def foundations(self, workload: Workload, seed: int, others: "Effects") -> "dict[str, Callable[[], Effect]]":
        from sim_engine.effects.resilience.building import new_activities

        return {"activities": lambda: new_activities(workload, seed, others)}


class Failures(_OnActivities):
    """Nodes fail, at random or as a log says. Their jobs are queued again, and they are repaired."""

    node_mtbf: Mean | None = None
    """A node's mean time from repair to failure. Absent: nodes do not fail one by one at random."""
    shape: Number = Field(default=1, ge=0.1, le=20)
    """Of the Weibull law of the times to failure: 1 is exponential, and 0.7 is typical."""
    repair: Span = HOUR
    """The time that a repair takes, also for the rows of a log that state none."""
    rack_size: Whole | None = Field(default=None, ge=2, le=10**9)
    """Each run of so many nodes is a rack, which also fails as one."""
    rack_mtbf: Mean | None = None
    """A rack's mean time from repair to failure."""
    log: str | None = None
    """A [file of failures](../resilience.md#logs-of-failures), in place of the random ones."""
    system: Whole | None = None
    """Which system of LANL's log, by its number."""
    log_nodes: Whole | None = Field(default=None, ge=1, le=10**7)
    """The nodes of the machine that the log is from. Absent: what its format says, or else it is this machine's own."""
    shift_weeks: Whole | None = Field(default=None, ge=-(10**6), le=10**6)
    """Whole weeks that are added to the workload's dates to meet the log's. Absent: 0 for this machine's own log, else
    the fewest with which it covers the first submit."""
    gap_weeks: Whole | None = Field(default=None, ge=0, le=10**6)
    """Weeks between the copies of a smaller machine's log. Absent: they are spread over all that it has to spare."""
    spares: Whole = Field(default=0, ge=0, le=10**9)
    """Further nodes, each of which takes a failed one's place at once."""
    give_up: Whole = Field(default=GIVE_UP, ge=1, le=10**9)
    """A job is abandoned after so many more interruptions that take it back to the same point, or when too few nodes
    are up for it throughout so many failures."""

    files: ClassVar = ("log",)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.rack_size is None) != (self.rack_mtbf is None):
            raise ValueError("give both 'rack_size' and 'rack_mtbf', or neither.")
        if self.log and (self.node_mtbf or self.rack_mtbf or self.shape != 1):
            raise BadKeyError(("log",), "a log says when nodes fail, so drop node_mtbf, shape and the racks' keys.")
        for key in ("system", "log_nodes", "shift_weeks", "gap_weeks"):
            if not self.log and getattr(self, key) is not None:
                raise BadKeyError((key,), "it says how to read a log of failures, so it needs failures.log.")
        return self

    def settled(self, workload: Workload, others: "Effects") -> Self:
        from sim_engine.effects.resilience.distributions import settle_failures

        if not (self.log or self.node_mtbf or self.rack_mtbf):
            raise BadKeyError((), "say when nodes fail: give node_mtbf, as 5y, or rack_mtbf, or a log.")
        with at_key("log") if self.log else at_key():
            return self.model_copy(update=settle_failures(self, workload))

    def notes(self, workload: Workload) -> list[str]:
        from sim_engine.effects.resilience.distributions import describe_log

        return [describe_log(self, workload) if self.log else "failures are synthetic"]

    def foundations(self, workload: Workload, seed: int, others: "Effects") -> "dict[str, Callable[[], Effect]]":
        from sim_engine.effects.nodes import new_nodes

        return {"nodes": lambda: new_nodes(workload)} | super().foundations(workload, seed, others)

    def build(self, workload: Workload, seed: int, others: "Effects", built: "dict[str, Effect]") -> "Effect":
        from sim_engine.effects.resilience.building import new_failures

        return new_failures(self, workload, seed, others, built)


class Alarms(EffectSection):
    """A predictor warns of failures, or a table of alarms does."""

    precision: Number = Field(default=0.7, ge=0.001, le=1)
    """The share of the alarms that are true. With `file`, how far they are believed."""
    recall: Share = 0.7
    """The share of the failures that the emulated predictor warns of."""
    lead: Annotated[Seconds, Field(gt=0, le=1000 * HOUR)] = 30 * MINUTE
    """How long before a failure its alarm comes. With `file`, the time within which the node is to fail."""
    file: str | None = None
    """A [table of alarms](../resilience.md#alarms), in place of the emulated predictor."""

    files: ClassVar = ("file",)

    def settled(self, workload: Workload, others: "Effects") -> Self:
        from sim_engine.effects.resilience.distributions import listed_alarms

        if not others.failures:
            raise BadKeyError((), "there is nothing to warn of. Set failures.node_mtbf or failures.log.")
        if self.file and self.is_changed("recall"):
            raise BadKeyError(("recall",), "the file's alarms have the recall that they have. Drop this key.")
        with at_key("file"):
            listed_alarms(self, workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        from sim_engine.effects.resilience.distributions import describe_alarms

        return describe_alarms(self, workload)


class Checkpoint(_OnActivities):
    """Jobs save their work now and then, and go on from there after an interruption."""

    interval: Interval = "daly"
    """The work between two checkpoints. `young` and `daly` follow from each job's own size and rate of failures."""
    cost: Span = 5 * MINUTE
    """The time to write one."""
    restart: Span | None = None
    """The time to recover after any failure. Absent: `cost`."""
    node_bytes: Annotated[Quantity, Field(le=1e18)] = 0
    """Bytes per node. Their time on the [file system](../resilience.md#the-file-system) is added to `cost` and
    `restart`."""
    local_interval: Interval = "never"
    """The work between two checkpoints of a second level, in the nodes and their partners."""
    local_cost: Span = 30
    """The time to write one of those."""
    local_restart: Span | None = None
    """The time to recover from one. Absent: `local_cost`."""
    on_alarm: bool = False
    """Whether a job also writes one at an [alarm](../resilience.md#alarms), if precision times unsaved time exceeds the
    cost."""
    stagger: bool = False
    """Whether one job writes at a time, while the others compute until their turn."""

    def settled(self, workload: Workload, others: "Effects") -> Self:
        for key in ("interval", "local_interval"):
            if getattr(self, key) in ("young", "daly") and not (others.failures or others.corruption):
                problem = f"{getattr(self, key)} needs a rate of failures. Set failures.node_mtbf, or give a duration."
                raise BadKeyError((key,), problem)
        if self.node_bytes and not others.io:
            raise BadKeyError(("node_bytes",), "writing them needs a file system. Set io.bandwidth.")
        if self.on_alarm and not others.alarms:
            raise BadKeyError(("on_alarm",), "nothing raises alarms. Set alarms.recall or alarms.file.")
        return self


class Replication(EffectSection):
    """Some of a job's processes run twice, and the job fails only when a process has no copy left."""

    share: Share = 1
    """The share of a job's processes that get a second node, rounded up, as far as the machine is large enough."""
    min_size: Whole = Field(default=1, ge=1)
    """Jobs of fewer processors than this get none."""

    def settled(self, workload: Workload, others: "Effects") -> Self:
        if not (others.failures or others.corruption):
            raise BadKeyError((), "there is nothing to guard against. Set failures.node_mtbf or corruption.node_mtbf.")
        if has_shared_nodes(workload) or node_count(workload) != workload.machine_size:
            raise BadKeyError((), "it needs a machine of whole nodes that count as one processor each.")
        for name in ("malleability", "contention"):
            if getattr(others, name):
                raise BadKeyError((), f"replicas need nodes that stay theirs alone, so it cannot go with {name}.")
        if workload.machine and exceeds_machine(self.replicated(workload)):
            raise BadKeyError(("share",), "with their replicas some jobs exceed a partition or a limit. Lower it.")
        return self

    def replicated(self, workload: Workload) -> Workload:
        """A job too large for all its replicas gets as many as the machine has room for."""
        wanted = np.ceil(self.share * workload.size - 1e-9).astype(np.int64) * (workload.size >= self.min_size)
        return enlarged(workload, np.minimum(wanted, workload.machine_size - workload.size), REPLICAS)


class Corruption(_OnActivities):
    """Bits flip silently. A job goes back to its checkpoint if that is noticed, and else ends with a wrong result."""

    node_mtbf: Mean
    """A process's mean computing time between two corruptions."""
    recall: Share = 0
    """The share of them that a detector notices at once."""
    overhead: Number = Field(default=0, ge=0, le=100)
    """The share that the detector adds to run times."""
    false_alarm_every: Mean | None = None
    """A job's mean computing time between two of its false alarms. Absent: there are none."""
    focus: Number = Field(default=1, ge=1, le=1000)
    """With a share r of the processes replicated, those get 1 - (1 - r)^`focus` of the corruptions. Above 1, replicas
    guard the riskier processes."""

    def notes(self, workload: Workload) -> list[str]:
        return ["corruptions are synthetic"]

    def build(self, workload: Workload, seed: int, others: "Effects", built: "dict[str, Effect]") -> "Effect":
        from sim_engine.effects.resilience.building import new_corruptions

        return new_corruptions(self, workload, seed, others, built)


class Io(_OnActivities):
    """Jobs' phases of I/O, and their checkpoints, compete for the file system's bandwidth."""

    bandwidth: Rate = 250 * 2**30
    """Bytes per second of the whole file system."""
    node_bandwidth: Rate = 32 * 2**20
    """Bytes per second that one node can transfer."""
    fraction: Number = Field(default=0.1, ge=0, le=0.5)
    """Where no bytes are stated, jobs spend from none to twice this share of their run time on I/O, at random."""
    period: Annotated[Seconds, Field(ge=1, le=MAX_TIME)] = HOUR
    """The longest time from one of a job's transfers to the next, where its phases are not stated."""
    file: str | None = None
    """A [table of jobs' bytes](../resilience.md#the-file-system). Absent: the log's columns `io_bytes` and `io_phases`,
    if it has them."""

    columns: ClassVar = ("io_bytes", "io_phases")
    files: ClassVar = ("file",)

    def settled(self, workload: Workload, others: "Effects") -> Self:
        from sim_engine.effects.resilience.volumes import stated_io

        with at_key("file"):
            stated_io(self, workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        from sim_engine.effects.resilience.volumes import describe_io

        return describe_io(self, workload)
