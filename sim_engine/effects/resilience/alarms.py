"""The keys of the effect `alarms`, and the alarms that a user's table lists."""

from typing import Annotated, ClassVar, Self

from pydantic import Field

from sim_engine.base.documents import BadKeyError, Number, Seconds, Share, at_key
from sim_engine.base.files import open_file
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.effects.resilience.calendar import ALARM, Incidents
from sim_engine.effects.resilience.distributions import calendar_of, check_calendar
from sim_engine.effects.resilience.logs import on_clock, own_nodes, read_alarms
from sim_engine.effects.section import ActiveEffects, EffectSection
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.workload import Workload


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
            listed_alarms(self, workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        if (listed := listed_alarms(self, workload)) is None:
            return ["alarms come from an emulated predictor, which is told the failures"]
        if not (listed.time <= span_of(workload)[1]).any():
            return [f"no alarm of the file falls in the time of {workload.name}"]
        return []


def listed_alarms(alarms: Alarms, workload: Workload) -> Incidents | None:
    """The alarms in `alarms.file`, if there is one. Each says that its node will fail within `lead`."""
    if not alarms.file:
        return None
    file = open_file(alarms.file)
    log = file.parsed(read_alarms)
    check_calendar(log, workload)
    time = on_clock(log, *calendar_of(workload))
    listed = Incidents.of(time, own_nodes(file, log, node_count(workload)), ALARM, time + alarms.lead)
    return Incidents.joined(listed.only(listed.until >= workload.submit[0]))
