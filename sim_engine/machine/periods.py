"""The keys of maintenance periods and reservations, which take nodes out of general use for a time."""

import math
from datetime import date, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import Seconds, Section
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import parse_duration
from sim_engine.machine.node_types import Count, Hosts, Names


def _moment(value: Any) -> float | datetime:
    if isinstance(value, date):
        value = value.isoformat()
    try:
        seconds = parse_duration(value)
    except InputError:
        seconds = math.inf
    try:
        return seconds if seconds < math.inf else datetime.fromisoformat(str(value)).replace(tzinfo=None)
    except ValueError:
        raise ValueError(f"{excerpt(value)} is neither a date, as 2022-03-07 08:00, nor a duration, as 30d.") from None


class ReservedPeriod(Section):
    start: Annotated[float | datetime, BeforeValidator(_moment), Field(description="duration or date")]
    """When it begins: a time since `origin`, as `30d`, or a date by the log's clock, as `2022-03-07 08:00`."""
    duration: Seconds = Field(gt=0)
    """How long it lasts."""
    every: Seconds | None = None
    """The time from one start to the next, if it repeats. Absent: it happens once."""
    size: Count | None = None
    """The processors that it takes, on a machine without `nodes`."""
    nodes: dict[str, Count] = Field(default_factory=dict)
    """How many nodes of each type it takes. Maintenance without this, `hosts` or `size` closes the machine."""
    hosts: Hosts = ""
    """The nodes that it takes by name, as `cn[03-04],gpu1`."""

    @property
    def gap(self) -> float:
        """The time from the end of one occurrence to the start of the next."""
        return self.every - self.duration if self.every else math.inf

    @model_validator(mode="after")
    def _leaves_a_gap(self) -> Self:
        if self.every is not None and self.every <= self.duration:
            raise ValueError("'every' must be longer than 'duration'.")
        return self


class Maintenance(ReservedPeriod):
    announced: bool = True
    """Whether the scheduler knows of it ahead. If not, it finds out when it begins, and running jobs continue."""
    name: str = ""
    """The name of the reservation that it stands for, if any. `schedlab why` calls it by that name."""


class Reservation(ReservedPeriod):
    users: Names = ()
    """The users whose jobs may use it, besides the jobs that name it in the column `reservation`."""
    accounts: Names = ()
    """The accounts whose jobs may use it."""
