"""The jobs that are likely to arrive: the site's latest weeks, played again from a like time of the day and week.

They are real jobs of real users, with their bursts and arrays, so fair share and limits act on them as they would.
"""

import math

import numpy as np

from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.native import Floats, Ints
from sweeps.when.record import Record

MOST_JOBS = 12_000  # in the period that is played again, and again as many to fill the time up to the horizon
LONGEST_PERIOD = 4 * WEEK

_JITTER = HOUR
_LIKE_DAY, _UNLIKE_DAY = 0.4, 0.03  # the weights of working days or weekends, beside 1 for the same day of the week
_THURSDAY = 3  # the first day of 1970


class Arrivals:
    """The jobs `rows` of a record arrive at `times` after the start of a period, which repeats.

    Each draw enters the period at another offset. `turn` says in which repeat a job arrives.
    """

    def __init__(self, record: Record, horizon: float) -> None:
        requests, count = record.requests, len(record)
        arrival = np.where(requests.depends[:count], record.start, record.ready)  # a copy has no predecessors
        is_usable = (record.cancelled == np.inf) & ~requests.names_reservation[:count]
        since = max(record.began, record.time - LONGEST_PERIOD)
        rows = np.flatnonzero(is_usable & (since < arrival) & (arrival <= record.time))
        rows = rows[np.argsort(arrival[rows], kind="stable")]
        span = record.time - (arrival[rows[-MOST_JOBS - 1]] if len(rows) > MOST_JOBS else since)
        self.period = span // WEEK * WEEK if span >= 2 * WEEK else span // DAY * DAY if span >= 2 * DAY else span
        self.period = max(self.period, min(span, HOUR), 1.0)
        rows = rows[arrival[rows] > record.time - self.period]
        times = arrival[rows] - (record.time - self.period)

        turns = min(math.ceil(horizon / self.period), MOST_JOBS // max(len(rows), 1) + 1) + 1
        turn = np.repeat(np.arange(turns), len(rows))
        times = np.tile(times, turns) + turn * self.period
        kept = min(int(np.searchsorted(times, self.period + horizon)), len(rows) + MOST_JOBS)
        self.rows: Ints = np.tile(rows, turns)[:kept]
        self.times: Floats = times[:kept]
        self.turn: Ints = turn[:kept]
        self._weights = _day_weights(record, int(self.period // DAY))

    def offsets(self, rng: np.random.Generator, draws: int) -> Floats:
        """Where in the period each draw begins. With under two days to go by, that may be anywhere."""
        if len(self._weights) < 2:
            return rng.random(draws) * self.period
        days = 1 + rng.choice(len(self._weights), draws, p=self._weights / self._weights.sum())
        return np.rint(rng.normal(self.period - days * DAY, _JITTER)) % self.period


def _day_weights(record: Record, days: int) -> Floats:
    """How much the same time 1, 2 and more days ago is like the present."""
    ago = np.arange(1, days + 1)
    if (epoch := record.requests.log.local_epoch) is None:
        return np.where(ago % 7 == 0, 1, _LIKE_DAY / 2)
    weekday = (epoch + record.time) // DAY + _THURSDAY
    is_like = np.all([((weekday + on - ago) % 7 >= 5) == ((weekday + on) % 7 >= 5) for on in (0, 1)], axis=0)
    return np.where(ago % 7 == 0, 1, np.where(is_like, _LIKE_DAY, _UNLIKE_DAY))
