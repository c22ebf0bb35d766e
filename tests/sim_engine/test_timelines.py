"""The step functions, against plain arrays with one entry for each second."""

import math

import numpy as np
import pytest

from sim_engine.core.timelines import RealTimelines, Timelines, add, add_real, first_room, least, timeline_fields

SECONDS = 400


def changes(seed, lines):
    """`now` only rises. Spans may begin before it, or be empty."""
    random = np.random.default_rng(seed)
    for now in np.sort(random.integers(0, 150, 300)):
        begin = now + random.integers(-5, 100)
        yield int(random.integers(lines)), int(now), int(begin), int(begin + random.integers(0, 60)), random


def steps_of(lines, line):
    own = slice(lines.first[line], lines.stop[line])
    return lines.time[own], lines.value[own]


def per_second(lines, line, now):
    times, values = steps_of(lines, line)
    return values[np.searchsorted(times, np.arange(now, SECONDS), "right") - 1].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_whole_amounts_are_added_searched_and_merged(seed):
    values = [5, 2**60 + 1, 0]  # the second is not exact as a float
    lines, plain = Timelines(**timeline_fields(values, room=4)), np.repeat(values, SECONDS).reshape(3, -1)
    for line, now, begin, end, random in changes(seed, 3):
        amount = int(random.integers(-2, 3))
        add(lines, line, float(now), float(begin), float(end), amount)
        plain[line, max(begin, now) : max(end, now)] += amount
        assert per_second(lines, line, now) == plain[line, now:].tolist()
        assert np.diff(steps_of(lines, line)[1]).all()

        length, wanted = int(random.integers(1, 30)), values[line] + int(random.integers(-3, 3))
        assert least(lines, line, float(now), float(now + length)) == plain[line, now : now + length].min()
        for until in (now + 40, math.inf):
            enough = (plain[line] >= wanted) | (np.arange(SECONDS) >= until)
            first = next((time for time in range(now, SECONDS - 30) if enough[time : time + length].all()), math.inf)
            assert first_room(lines, line, float(now), float(length), wanted, float(until)) == first


def test_real_amounts_are_added_in_order_and_keep_their_edges():
    lines, plain, edges = RealTimelines(**timeline_fields([0.0], room=4)), np.zeros(SECONDS), set()
    for _, now, begin, end, random in changes(0, 1):
        amount = float(random.choice([-0.1, 0.1, 0.25]))
        add_real(lines, 0, float(now), float(begin), float(end), amount)
        plain[max(begin, now) : max(end, now)] += amount
        edges |= {begin, end} if begin < end else set()
        assert per_second(lines, 0, now) == plain[now:].tolist()
        assert {time for time in edges if time > now} <= set(steps_of(lines, 0)[0])
