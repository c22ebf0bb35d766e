import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

import policies
from sim_engine import InputError, add_demands, fit_workload, generate_workload, read_workload, simulate
from sim_engine.base.units import DAY, HOUR
from sim_engine.synthetic.fitting.closeness import distances, traits
from tests.support.machines import with_columns
from tests.support.workloads import crowded, jobs

LOG = generate_workload(8000, machine_size=64, users=30, seed=4)
MODEL = fit_workload(LOG)


def rows(workload, *columns):
    return set(zip(*(workload.jobs[name].to_pylist() for name in columns), strict=True))


def test_distributions_and_traits_are_kept():
    fitted = MODEL.generate()
    assert (len(fitted), fitted.machine_size, fitted.synthetic) == (len(LOG), 64, True)
    assert max(distances(LOG, fitted).values()) < 0.07
    assert traits(fitted) == pytest.approx(traits(LOG), rel=0.15)
    assert max(distances(LOG, generate_workload(8000, machine_size=256, seed=5)).values()) > 0.1


@pytest.mark.parametrize(("count", "load"), [(2500, 0.3), (20_000, 1.5)])
def test_distributions_and_cycles_hold_at_another_length_and_load(count, load):
    fitted = MODEL.generate(count, load)
    assert (len(fitted), fitted.load) == (count, pytest.approx(load))
    found = distances(LOG, fitted)
    assert max(found[name] for name in ("size", "run time", "limit", "work")) < 0.04
    assert max(found["hour of day"], found["weekday"]) < 0.1
    tenths = np.histogram(fitted.submit, 10)[0]
    assert tenths.min() > 0.6 * tenths.mean()


def test_the_seed_decides():
    assert MODEL.generate(500, seed=1).jobs == fit_workload(LOG).generate(500, seed=1).jobs != MODEL.generate(500).jobs


def test_a_busy_season_and_the_hours_of_heavy_work_are_kept():
    """Light jobs come at 10:00 on all 60 days, and heavy ones at 22:00 on 20 days in a row."""
    light = [(day * DAY + 10 * HOUR + at, 30 + at, 1, 600, at) for day in range(60) for at in range(10)]
    heavy = [(day * DAY + 22 * HOUR + at, 3000 + at, 50, 7200, 20 + at) for day in range(20, 40) for at in range(10)]
    fitted = fit_workload(jobs(100, (0, 1, 1, 600, 0), *light, *heavy)).generate(seed=2)
    hours, is_heavy = fitted.submit % DAY // HOUR, fitted.size == 50
    assert np.mean(hours[is_heavy] == 22) > 0.6
    assert np.mean(hours[~is_heavy] == 10) > 0.6
    days = np.unique(fitted.submit[is_heavy] // DAY)
    assert np.diff(days, append=days[0] + 60).max() > 30


def test_run_times_within_a_run_are_as_alike_as_in_the_log():
    def likeness(workload):
        close, times = np.diff(workload.submit) < 60, np.log(workload.runtime)
        return np.corrcoef(times[1:][close], times[:-1][close])[0, 1]

    random = np.random.default_rng(0)
    submit = np.repeat(np.arange(400) * 5 * HOUR, 5) + np.tile(np.arange(5), 400)
    for runtime in (np.repeat(random.lognormal(6, 1, 400), 5), random.lognormal(6, 1, 2000)):
        log = jobs(4, *[(time, length, 1, 1e5) for time, length in zip(submit, runtime, strict=True)])
        assert likeness(fit_workload(log).generate()) == pytest.approx(likeness(log), abs=0.2)


def test_demands_and_partitions_stay_with_their_jobs_but_no_name_or_row_is_copied():
    log = add_demands(LOG, {"gpus": {"amount": 2, "share": 0.3, "by": "user"}, "ssd": ["1G", "9G"], "on_demand": 0.1})
    log = with_columns(
        log,
        user=LOG.user_number + 5000,
        user_name=[f"secret{user}" for user in LOG.user_number],
        account=[f"secret{user % 3}" for user in LOG.user_number],
        partition=np.where(log.jobs["gpus"].to_numpy() > 0, "secret-gpu", "secret-cpu"),
        license_secret=1.0 * (LOG.size == 1),
        gres_secret=2.0 * (LOG.size == 2),
    )
    model = fit_workload(log)
    fitted = model.generate()
    assert b"secret" not in pickle.dumps(model) + pickle.dumps(fitted)
    assert fitted.jobs["user"].to_numpy().max() <= 30
    assert len(rows(fitted, "submit", "size", "runtime") & rows(log, "submit", "size", "runtime")) <= 2
    assert len(rows(fitted, "ssd") & rows(log, "ssd")) <= 1

    gpus = fitted.jobs["gpus"].to_numpy()
    assert set(gpus / fitted.size) == {0, 2}
    assert len(set(zip(gpus > 0, fitted.jobs["partition"].to_pylist(), strict=True))) == 2
    assert (fitted.jobs["license_1"].to_numpy() == (fitted.size == 1)).all()
    assert (fitted.jobs["gres_1"].to_numpy() == 2 * (fitted.size == 2)).all()
    assert fitted.jobs["job_class"].to_pylist().count("on-demand") == 800
    assert distances(log, fitted)["ssd"] < 0.03


def test_jobs_that_end_at_their_limit_do_not_outrun_it():
    fitted = MODEL.generate()
    assert np.sum(fitted.runtime == fitted.limit) == pytest.approx(np.sum(LOG.runtime == LOG.limit), rel=0.05)
    assert not (fitted.runtime > fitted.limit).any()


def test_jobs_without_a_limit_stay_without():
    unknown = LOG.size == 1
    fitted = fit_workload(
        with_columns(LOG, limit=np.where(unknown, LOG.runtime, LOG.limit), limit_unknown=unknown)
    ).generate()
    assert (fitted.jobs["limit_unknown"].to_numpy() == (fitted.size == 1)).all()
    assert (fitted.limit[fitted.size == 1] == fitted.limit[fitted.size > 1].max()).all()
    assert "request no time" in fitted.warnings[-1]


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.integers(2, 50),
    st.sampled_from([1e-3, 1, 1e3, 1e9]),
    st.integers(2, 300),
    st.floats(0.01, 3),
)
def test_any_log_gives_the_jobs_and_the_load_asked_for(seed, count, scale, wanted, load):
    log = crowded(seed, count, span=count)
    submit = (log.submit + (np.arange(count) == count - 1)) * scale
    fitted = fit_workload(with_columns(log, submit=submit)).generate(wanted, load, seed)
    assert len(fitted) == wanted
    assert abs(fitted.load / load - 1) * fitted.submit[-1] <= 1
    assert set(fitted.size) <= set(log.size)
    assert fitted.limit.max() <= log.limit.max()


def test_distances_agree_with_scipy_and_with_worked_cases():
    other = generate_workload(999, seed=1)
    assert distances(LOG, other)["run time"] == pytest.approx(ks_2samp(LOG.runtime, other.runtime).statistic)
    assert set(distances(LOG, LOG).values()) == {0}
    mornings, both = (jobs(2, *[(step * at * HOUR, 9, 1) for at in range(2000)]) for step in (24, 12))
    assert distances(mornings, both)["hour of day"] == pytest.approx(0.5, abs=0.001)
    found = traits(jobs(4, (0, 10, 1, 99, 1), (1, 40, 2, 99, 2), (2, 10, 1, 99, 1), (9 * DAY, 10, 1, 99, 2)))
    assert list(found.values())[1:] == pytest.approx([np.std([100, 10, *[0] * 8]) / 11, 1, 0.5])
    assert math.isnan(traits(jobs(4, (0, 1, 1), (5, 2, 1)))["correlation of log size and log run time"])


def test_bad_input():
    with pytest.raises(InputError, match="submitted at once"):
        fit_workload(jobs(4, (0, 5, 1)))
    for options, message in [({"jobs": 1}, "jobs is 1;"), ({"jobs": 10**9}, "jobs is"), ({"load": 0}, "load is 0;")]:
        with pytest.raises(InputError, match=message):
            MODEL.generate(**options)


def test_waits_on_a_real_log(data):
    def mean_wait(workload):
        return simulate(workload, policies.make("easy")).metrics["mean_wait"]

    log = read_workload("kth-sp2")
    assert 0.75 < mean_wait(fit_workload(log).generate()) / mean_wait(log) < 1.4
