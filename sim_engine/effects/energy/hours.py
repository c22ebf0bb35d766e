"""The hours of the day in which a cap or a tariff has its peak value."""

import re
from typing import Annotated

from sim_engine.base.errors import excerpt
from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.effects.section import must_parse
from sim_engine.workloads.cycles import MONDAY
from sim_engine.workloads.workload import Workload

NOON_TO_MIDNIGHT = "12-24"
NO_CALENDAR = "the log has no calendar, so its time 0 is taken as the midnight before Monday, 5 January 1970"

_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*-\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)


def seconds_of_day(hours: str) -> tuple[float, float]:
    match = _HOURS.fullmatch(hours.strip())
    begin, end = (int(match[at]) * HOUR + int(match[at + 1] or 0) * MINUTE if match else 0 for at in (1, 3))
    if max(begin, end) > DAY or (end - begin) % DAY == 0:
        raise ValueError(f"{excerpt(hours)} is not a part of the day. Write it as 12-24, or as 22:30-06:00.")
    return begin, end


Hours = Annotated[str, must_parse(seconds_of_day)]


def epoch_of(workload: Workload) -> float:
    return MONDAY if workload.local_epoch is None else workload.local_epoch
