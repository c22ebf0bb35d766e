import numpy as np
import pytest

from sim_engine import InputError, Workload, generate_workload
from sim_engine.base.units import DAY, HOUR, format_duration, parse_duration
from sim_engine.workloads.arrays import with_column
from tests.support.workloads import jobs

TEN = jobs(4, *[(100 * i, 50, 2) for i in range(10)])


def test_a_window_measures_its_own_jobs_among_their_neighbours():
    window = TEN.window(300, 600, warmup=200, cooldown=100)
    assert window.submit.tolist() == [100, 200, 300, 400, 500, 600]
    assert window.submit[window.measured].tolist() == [300, 400, 500]
    with pytest.raises(InputError, match="no jobs from 310 s to 390 s"):
        TEN.window(310, 390, warmup=500)


def test_split_is_by_time_and_loses_nothing():
    train, held_out = jobs(1, *[(t, 1, 1) for t in (0, 1, 2, 3, 60, 100)]).split(0.6)
    assert (train.submit.tolist(), held_out.submit.tolist()) == ([0, 1, 2, 3], [60, 100])


def test_load_scaling_changes_only_the_gaps():
    assert TEN.load == 1000 / 3600
    scaled = TEN.at_load(TEN.load * 2)
    assert scaled.submit.tolist() == list(range(0, 500, 50))
    assert scaled.jobs.drop_columns("submit") == TEN.jobs.drop_columns("submit")
    assert scaled.digest != TEN.digest
    assert not (TEN.at_load(0.77).submit % 1).any()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": [5]}, "job 1 has size 5"),
        ({"size": [1.5]}, "whole sizes"),
        ({"runtime": [0]}, "runtime 0"),
        ({"submit": [np.nan]}, "submit nan"),
        ({"limit": [1, 2]}, "one number per job"),
        ({"machine_size": 0}, "machine size is 0"),
    ],
)
def test_impossible_jobs_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        Workload.from_arrays(**{"submit": [0], "runtime": [1], "size": [1], "machine_size": 4} | change)


def test_a_workload_does_not_share_the_callers_arrays():
    submit = np.array([0.0, 1.0])
    workload = Workload.from_arrays(submit=submit, runtime=[1, 1], size=[1, 1], machine_size=1)
    submit[0] = 9
    assert workload.submit[0] == 0


@pytest.mark.parametrize("load", [0.3, 0.8, 1.2])
@pytest.mark.parametrize("machine_size", [1, 100, 4096])
def test_generator_meets_its_load(load, machine_size):
    workload = generate_workload(3000, machine_size, load)
    assert (len(workload), workload.machine_size, workload.synthetic) == (3000, machine_size, True)
    assert workload.load == pytest.approx(load, rel=1e-4)


def test_generator_is_seeded():
    assert generate_workload(500, seed=1).jobs == generate_workload(500, seed=1).jobs
    assert generate_workload(500, seed=1).jobs != generate_workload(500, seed=2).jobs


def test_generated_jobs_look_like_real_ones():
    workload = generate_workload(50_000)
    hour, day = workload.submit % DAY // HOUR, workload.submit // DAY % 7
    assert ((hour >= 12) & (hour < 16)).sum() > 3 * (hour < 4).sum()
    assert (day < 5).sum() / 5 > 1.7 * (day >= 5).sum() / 2
    assert 0.15 < (workload.size == 1).mean() < 0.35
    assert 0.7 < (np.log2(workload.size) % 1 == 0).mean() < 0.95
    assert (workload.runtime <= workload.limit).all()
    assert 0.15 < np.median(workload.runtime / workload.limit) < 0.5
    per_user = np.sort(np.bincount(workload.user_number))
    assert len(per_user) == 100
    assert per_user[-10:].sum() > 0.35 * len(workload)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90m", 5400), ("1.5 H", 5400), ("5y", 157_680_000), (7, 7), ("1e3", 1e3)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.01)


@pytest.mark.parametrize("text", ["", "h", "-1h", "2 hours ago", "nan", True, None])
def test_what_is_not_a_duration(text):
    with pytest.raises(InputError, match="not a duration"):
        parse_duration(text)


def test_load_scaling_keeps_how_long_a_job_was_held():
    held = with_column(jobs(1, (0, 50, 1), (100, 50, 1), (200, 100, 1)), "eligible", [-1.0, 100, 230])
    assert held.at_load(2).jobs["eligible"].to_pylist() == [-1, 50, 130]
