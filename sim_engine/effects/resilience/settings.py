"""The keys of the effects `alarms`, `checkpoint`, `replication` and `corruption`."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from sim_engine.base.documents import BadKeyError, Number, Quantity, Seconds, Share, Whole, at_key
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import open_file
from sim_engine.base.units import HOUR, MAX_TIME, MINUTE, parse_duration
from sim_engine.effects.admission import enlarged
from sim_engine.effects.resilience.calendar import ALARM, Incidents
from sim_engine.effects.resilience.logs import check_calendar, own_nodes, read_alarms
from sim_engine.effects.section import ActiveEffects, EffectSection
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.on_machine.admission import exceeds_machine
from sim_engine.workloads.workload import Workload

LEAST_INTERVAL = 1.0  # seconds
REPLICAS = "replica_nodes"  # the column of the nodes that a job holds for its replicas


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


class Alarms(EffectSection):
    """A predictor warns of failures, or a table of alarms does."""

    precision: Number = Field(default=0.7, ge=0.001, le=1)
    """The share of the alarms that are true. With `file`, how far they are believed."""
    recall: Share = 0.7
    """The share of the failures that the emulated predictor warns of."""
    lead: Annotated[Seconds, Field(gt=0, le=1000 * HOUR)] = 30 * MINUTE
    """How long before a failure its alarm comes. With `file`, the time within which the node is to fail."""
    file: str | None = None
    """A [table of alarms](../models/resilience.md#alarms), in place of the emulated predictor."""

    files: ClassVar = ("file",)

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if self.file and self.is_changed("recall"):
            raise BadKeyError(("recall",), "it applies only to the emulated predictor, not to a file. Drop this key.")
        with at_key("file"):
            self.listed(workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        if (listed := self.listed(workload)) is None:
            return ["alarms come from an emulated predictor, which is told the failures"]
        if not (listed.time <= span_of(workload)[1]).any():
            return [f"no alarm of the file falls in the time of {workload.name}"]
        return []

    def listed(self, workload: Workload) -> Incidents | None:
        """The alarms in `file`, if there is one. Each says that its node will fail within `lead`."""
        if not self.file:
            return None
        file = open_file(self.file)
        log = file.parsed(read_alarms)
        check_calendar(log, workload)
        time = log.on_clock(workload.local_epoch, workload.utc_offset)
        listed = Incidents.of(time, own_nodes(file, log, node_count(workload)), ALARM, time + self.lead)
        return Incidents.joined(listed.only(listed.until >= workload.submit[0]))


class Checkpoint(EffectSection):
    """Jobs save their work now and then, and go on from there after an interruption."""

    draws = False

    interval: Interval = "daly"
    """The work between two checkpoints. `young` and `daly` follow from each job's own size and rate of failures."""
    cost: Span = 5 * MINUTE
    """The time to write a checkpoint."""
    restart: Span | None = None
    """The time to recover after any failure. Absent: `cost`."""
    node_bytes: Annotated[Quantity, Field(le=1e18)] = 0
    """Bytes per node. Their time on the [file system](../models/resilience.md#the-file-system) is added to `cost` and
    `restart`."""
    local_interval: Interval = "never"
    """The work between two checkpoints of a second level, in the nodes and their partners."""
    local_cost: Span = 30
    """The time to write a local checkpoint."""
    local_restart: Span | None = None
    """The time to recover from a local checkpoint. Absent: `local_cost`."""
    on_alarm: bool = False
    """Whether a job also saves at an [alarm](../models/resilience.md#alarms), if precision times unsaved time exceeds
    the cost."""
    stagger: bool = False
    """Whether one job writes at a time, while the others compute until their turn."""


class Replication(EffectSection):
    """Some of a job's processes run twice, and the job fails only when a process has no copy left."""

    draws = False

    share: Share = 1
    """The share of a job's processes that get a second node, rounded up, as far as the machine is large enough."""
    min_size: Whole = Field(default=1, ge=1)
    """Jobs of fewer processors than this get no replicas."""

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if workload.machine and exceeds_machine(self.enlarge(workload)):
            raise BadKeyError(("share",), "with their replicas some jobs exceed a partition or a limit. Lower it.")
        return self

    def enlarge(self, workload: Workload) -> Workload:
        """A job too large for all its replicas gets as many as the machine has room for."""
        wanted = np.ceil(self.share * workload.size - 1e-9).astype(np.int64) * (workload.size >= self.min_size)
        return enlarged(workload, np.minimum(wanted, workload.machine_size - workload.size), REPLICAS)


class Corruption(EffectSection):
    """Bits flip silently. A job goes back to its checkpoint if that is noticed, and else ends with a wrong result."""

    node_mtbf: Mean
    """A process's mean computing time between two corruptions."""
    recall: Share = 0
    """The share of the corruptions that a detector notices at once."""
    overhead: Number = Field(default=0, ge=0, le=100)
    """The share that the detector adds to run times."""
    false_alarm_every: Mean | None = None
    """A job's mean computing time between two of its false alarms. Absent: there are none."""
    focus: Number = Field(default=1, ge=1, le=1000)
    """With a share r of the processes replicated, those get 1 - (1 - r)^`focus` of the corruptions. Above 1, replicas
    guard the riskier processes."""

    def notes(self, workload: Workload) -> list[str]:
        return ["corruptions are synthetic"]
