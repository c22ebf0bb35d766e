"""Moving forecast times to where a start is possible. Calibration knows neither the calendar nor other jobs."""

from collections import defaultdict

import numpy as np

from sim_engine.machine.periods import Maintenance
from sim_engine.native import Floats, Ints
from sim_engine.workloads.on_machine.calendar import starts_of
from sweeps.when.correction import SLACK
from sweeps.when.draws import HORIZON, Waits
from sweeps.when.record import Bools, Record


def made_possible(record: Record, rows: Ints, seconds: Floats, waits: Waits) -> Floats:
    """`seconds` has each job's low end, median and high end, and `waits` the replays that they come from."""
    replayed = np.where(waits.is_open, np.nan, waits.seconds)
    closures = _Closures(record, rows, replayed)
    seconds = closures.after(np.arange(len(rows)), seconds)
    requests, places = record.requests, defaultdict[str, list[int]](list)
    if not requests.depends[rows].any():
        return seconds
    latest: dict[str, tuple[Floats, Floats]] = {}  # of the jobs of one name: in the forecast, and in each replay
    for place, (row, name) in enumerate(zip(rows.tolist(), requests.ids.take(rows).to_pylist(), strict=True)):
        for before in filter(places.__contains__, record.predecessors(row)):
            if before not in latest:
                latest[before] = seconds[places[before]].max(axis=0), replayed[:, places[before]].max(axis=1)
            gaps = replayed[:, place] - latest[before][1]
            least = 0 if np.isnan(gaps).all() else np.floor(np.nanmin(gaps))
            seconds[place] = closures.after(np.array([place]), np.maximum(seconds[[place]], latest[before][0] + least))
        for own in {name, str(requests.arrays[row])}:
            places[own].append(place)
    return seconds


class _Closures:
    """The announced periods that leave a job too few nodes, and the time before the reservation that it names.

    Each is a span of starts. A job that some replay starts in one, as in another partition, is not bound by it.
    """

    def __init__(self, record: Record, rows: Ints, replayed: Floats) -> None:
        self._spans: list[tuple[Floats, float, Bools]] = []  # per job its beginning, the end, and whom it binds
        if not ((machine := record.machine) and machine.periods):
            return
        log, spans = record.requests.log, []
        jobs = log.part(log.jobs.take(rows), machine=machine)
        asked, reservations = jobs.requests, len(machine.reservations)
        limits = np.where(record.requests.has_limit[rows], jobs.limit, 0) / np.where(
            asked.top_speed, asked.top_speed, 1
        )
        for number, period in enumerate(machine.periods):
            if isinstance(period, Maintenance) and not period.announced:
                continue
            begins = starts_of(period, jobs) - record.time
            if not len(begins := begins[(begins + period.duration > 0) & (begins < HORIZON)]):
                continue
            taken, may_use = machine.taken_by(period), (asked.reservation == number) & (number < reservations)
            left = (asked.counts - [taken.get(name, 0) for name in asked.types]) * bool(taken)
            is_barred = (asked.hosts(asked.shapes.types, asked.shapes.nodes, left) == 0) & ~may_use
            spans += [(begin, begin - limits, begin + period.duration, is_barred) for begin in begins.tolist()]
            spans.append((-np.inf, np.full(len(rows), -np.inf), begins[0], may_use & asked.names_reservation))
        for _, first, end, binds in sorted(spans, key=lambda span: span[0]):
            if binds.any():
                self._spans.append((first, end, binds & ~((first < replayed) & (replayed < end)).any(axis=0)))

    def after(self, places: Ints, seconds: Floats) -> Floats:
        """The times of the jobs at these places, where each that lies in a span has moved to its end."""
        for first, end, binds in self._spans:
            is_inside = binds[places, None] & (first[places, None] < seconds) & (seconds < end)
            seconds = np.where(is_inside, np.ceil(end) + np.maximum(SLACK, 0), seconds)
        return seconds
