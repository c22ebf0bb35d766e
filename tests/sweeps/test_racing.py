"""The rule by which a race stops trials."""

import numpy as np
import pytest

from sweeps.search.racing import Pruning, Race, Standing


def standing(*values, violations=()):
    return Standing(np.array(values, float), np.array(violations, float))


def race_after(finals, on_replicas=True, violation=None):
    """Every trial has finished, and at both rungs scored twice its final values, give or take 10%."""
    race, bounds = Race(Pruning(), on_replicas), [] if violation is None else [violation]
    for final, factor in zip(finals, np.resize([1.8, 2, 2.2], len(finals)), strict=True):
        early = standing(*np.multiply(final, factor), violations=np.add(bounds, 0.5))
        race.remember([early, early], standing(*final, violations=bounds))
    return race


FRONT = [(1, 10), (3, 3), (10, 1)] + [(20, 20)] * 27


@pytest.mark.parametrize(
    ("values", "stops"), [((8, 8), True), ((6.5, 6.5), False), ((4, 12), False), ((1000, 2), False), ((3, 30), True)]
)
def test_a_trial_stops_if_it_would_be_behind_the_front_even_with_luck(values, stops):
    assert race_after(FRONT).stops([standing(*values)] * 2, 30) == stops


def test_segments_are_no_sample_so_only_the_share_counts():
    race = race_after(FRONT, on_replicas=False)
    assert [race.stops([standing(value, value)], 30) for value in (8, 50)] == [False, True]


def test_a_bound_is_judged_by_how_it_moved_for_others():
    race = race_after(FRONT, violation=-0.1)
    assert [race.stops([standing(1, 1, violations=[share])], 30) for share in (0.4, 0.6)] == [False, True]


def test_infeasible_trials_stop_none():
    assert not race_after(FRONT, violation=0.1).stops([standing(99, 99, violations=[9])], 30)


def test_only_the_trials_known_at_its_start_count():
    race = race_after([(20, 20)] * 30 + [(1, 1)])
    assert [race.stops([standing(8, 8)], known) for known in (30, 31)] == [False, True]
    assert [race.stops([standing(99, 99)], known) for known in (19, 20)] == [False, True]


def test_a_stopped_trial_gets_an_estimate_unless_it_lacks_a_value():
    assert race_after(FRONT).remember([standing(8, 30)], None).values == pytest.approx([4, 15])
    assert race_after(FRONT).remember([standing(8, np.nan)], None) is None
    assert not race_after(FRONT).stops([standing(8, np.nan)], 30)
