"""More and less demand: what resampling conserves, and what it keeps whole."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest

import policies
from sim_engine import InputError, Workload, read_machine, simulate
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.workloads.resampling import Resampler
from sim_engine.workloads.sessions import unit_of
from tests.support.histories import office, pipelines, with_columns


def work(log):
    return (log.runtime * log.size).sum()


def test_a_factor_of_one_is_the_very_workload():
    log = office()
    assert Resampler(log).draw(1, seed=5).workload is log


@pytest.mark.parametrize("factor", [0.1, 0.8, 1.05, 1.5, 2, 3.25])
def test_the_work_changes_by_the_factor_although_users_are_unequal(factor):
    log = office()
    for seed in range(4):
        drawn = Resampler(log).draw(factor, seed)
        assert drawn.reached == pytest.approx(work(drawn.workload) / work(log))
        assert drawn.reached == pytest.approx(factor, abs=0.002)
        assert np.array_equal(drawn.workload.runtime, log.runtime[drawn.rows])
        assert len(set(drawn.workload.jobs["job_id"].to_pylist())) == len(drawn.workload)


def test_a_higher_factor_only_adds_jobs_and_another_seed_draws_others():
    resampler = Resampler(office())

    def jobs(factor, seed=3):
        drawn = resampler.draw(factor, seed)
        return set(zip(drawn.rows.tolist(), drawn.copy.tolist(), drawn.workload.submit.tolist(), strict=True))

    assert all(fewer < more for fewer, more in itertools.pairwise(map(jobs, [0.3, 0.9, 1, 1.1, 1.7, 2, 2.4])))
    assert jobs(1.5) == jobs(1.5) != jobs(1.5, seed=4)


def test_every_job_is_about_as_likely_to_be_copied():
    resampler = Resampler(log := office(sessions=200))
    drawn = [resampler.draw(1.3, seed) for seed in range(150)]
    chance = np.bincount(np.concatenate([own.rows[own.copy > 0] for own in drawn]), minlength=len(log)) / len(drawn)
    assert 0.12 < chance.min() < chance.max() < 0.48
    assert chance.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("weeks", "step"), [(8.5, WEEK), (2, DAY)])
def test_copies_are_shifted_by_whole_cycles_and_stay_in_the_period(weeks, step):
    log = office(weeks=weeks)
    drawn = Resampler(log).draw(3, seed=1)
    shift = drawn.workload.submit - log.submit[drawn.rows]
    assert not (shift % step).any()
    assert (shift[drawn.copy > 0] != 0).all()
    assert not shift[drawn.copy == 0].any()
    assert list(drawn.workload.submit[[0, -1]]) == list(log.submit[[0, -1]])


def test_copies_fill_every_week_alike():
    log = office(weeks=8)
    copies = [(own := Resampler(log).draw(2, seed)).workload.submit[own.copy > 0] for seed in range(20)]
    weeks = np.bincount((np.concatenate(copies) // WEEK).astype(int))
    assert weeks / weeks.mean() == pytest.approx(np.ones(8), abs=0.12)


def test_a_stray_early_job_does_not_stretch_the_period():
    log = office()
    log = with_columns(log, submit=np.concatenate([[0], log.submit[1:] + 50 * WEEK]))
    assert np.count_nonzero(Resampler(log).draw(2, seed=0).workload.submit < 50 * WEEK) == 1


@pytest.mark.parametrize("factor", [0.6, 1.6])
def test_all_sessions_but_the_last_drawn_stay_whole(factor):
    drawn = Resampler(office()).draw(factor, seed=2).workload
    sessions = Counter(zip(drawn.jobs["user"].to_pylist(), (drawn.submit // DAY).tolist(), strict=True))
    assert sum(count % 5 > 0 for count in sessions.values()) <= 1  # two may fall on one day


@pytest.mark.parametrize("factor", [0.5, 2.5])
@pytest.mark.parametrize("is_released", [False, True])
def test_arrays_dependencies_and_holds_are_copied_whole(factor, is_released):
    log = pipelines()
    drawn = Resampler(log.released if is_released else log).draw(factor, seed=0)
    jobs = with_columns(drawn.workload, copy=drawn.copy)
    assert jobs.requests.edges.unknown == 0
    result = simulate(jobs, policies.make("easy"))
    columns = (result.workload.jobs[name].to_numpy() for name in ("step", "session", "copy"))
    order = np.lexsort(list(columns))
    start, end, submit = (result.jobs[name].to_numpy()[order].reshape(-1, 5) for name in ("start", "end", "submit"))
    array, session = (result.workload.jobs[name].to_numpy()[order].reshape(-1, 5) for name in ("array", "session"))
    assert (start[:, 1:4] >= end[:, :1]).all()
    assert (start[:, 4] >= end[:, 1:4].max(axis=1)).all()
    assert (start[:, 0] >= submit[:, 0] + session[:, 0] % 3 * 1000).all()
    assert (np.diff(submit) == 600).all()
    assert (array[:, 1:4] == array[:, 1:2]).all()
    assert len(set(array[:, 1])) == len(array)


def test_a_copy_waits_for_no_job_but_its_own_predecessors():
    """On a machine that is never full, each copy waits exactly as long as its original."""
    log = dataclasses.replace(pipelines(), machine_size=100_000)
    drawn = Resampler(log).draw(3, seed=1)
    before, after = (simulate(own, policies.make("fcfs")).jobs["wait"].to_numpy() for own in (log, drawn.workload))
    assert before.mean() > HOUR
    assert np.array_equal(after, before[drawn.rows])


def test_new_users_have_the_shares_and_limits_of_the_old_but_no_past_usage():
    odd = {"users": {"u1": 7}, "user_limits": {"u1": {"max_running": 1}}, "usage": {"u1": 5}}
    log = pipelines().on(read_machine({"dependencies": True, "accounts": {"odd": odd}}))
    jobs = Resampler(dataclasses.replace(log, machine_size=100_000)).draw(3, seed=0).workload
    account = jobs.machine.accounts["odd"]
    assert (account.users, account.usage) == ({"u1": 7, "u1+1": 7, "u1+2": 7}, {"u1": 5})
    assert len(jobs.texts("user")[0]) == len(jobs.texts("user_name")[0]) == 3 * len(log.texts("user")[0])
    result, names = simulate(jobs, policies.make("easy")).jobs, np.array(jobs.jobs["user_name"].to_pylist())
    start, end = (np.sort(result[name].to_numpy()[names == "u1+2"]) for name in ("start", "end"))
    assert (start[1:] >= end[:-1]).all()


def test_only_standing_reservations_are_open_to_copies():
    log = pipelines()
    log = with_columns(log, reservation=np.array(["course", "nightly", ""])[log.jobs["session"].to_numpy() % 3])
    once = {"start": "3d", "duration": "8h", "size": 16, "users": ["u1"]}
    machine = read_machine({"reservations": {"course": once, "nightly": once | {"every": "1d", "users": ["u2"]}}})
    drawn = Resampler(log.on(machine)).draw(2, seed=0)
    assert set(drawn.workload.jobs["reservation"].filter(drawn.copy > 0).to_pylist()) == {"nightly", ""}
    assert [own.users for own in drawn.workload.machine.reservations.values()] == [("u1",), ("u2", "u2+1")]


@pytest.mark.parametrize("factor", [0.3, 2])
@pytest.mark.parametrize("is_released", [False, True])
def test_a_recorded_state_stays_as_it_is(factor, is_released):
    log = pipelines()
    log = with_columns(log, recorded_wait=simulate(log, policies.make("easy")).jobs["wait"].to_numpy())
    log = log.from_recorded_state(time := 15 * DAY + 14 * HOUR)
    log = log.released if is_released else log
    drawn = Resampler(log).draw(factor, seed=0)
    earlier = drawn.workload.jobs.filter(drawn.workload.logged_submit < time)
    columns = ["job_id", "submit", "started_at", "background"]
    assert earlier.select(columns).equals(log.jobs.select(columns).filter(log.logged_submit < time))
    result = simulate(drawn.workload, policies.make("easy"))
    assert result.workload.set_aside == log.foreground.set_aside
    assert result.jobs["start"].to_numpy().min() >= time


def test_a_warm_up_stays_as_it_is_and_is_not_measured():
    log = office().window(2 * WEEK, np.inf, warmup=WEEK)
    for factor in (0.5, 2):
        jobs = Resampler(log).draw(factor, seed=0).workload
        assert jobs.jobs.slice(0, jobs.warmup_jobs).equals(log.jobs.slice(0, log.warmup_jobs))
        assert jobs.logged_work == pytest.approx(factor * log.logged_work, rel=0.01)


def test_cancelled_jobs_go_with_their_sessions_but_are_no_work():
    log = office()
    is_cancelled = np.arange(len(log)) % 7 == 0
    log = with_columns(
        log, background=np.where(is_cancelled, "never_started", ""), cancelled_after=np.where(is_cancelled, 30.0, -1)
    )
    jobs = Resampler(log).draw(1.5, seed=0).workload
    assert jobs.logged_work == pytest.approx(1.5 * log.logged_work, rel=0.002)
    assert jobs.background.sum() == pytest.approx(1.5 * is_cancelled.sum(), rel=0.15)


def test_gpu_time_and_processor_time_both_reach_the_factor():
    log = office()
    log = with_columns(log, gpus=np.where(log.jobs["user"].to_numpy() % 7 == 3, 1 + np.arange(len(log)) % 4, 0))

    def times(jobs):
        return np.array([jobs.runtime @ jobs.amounts("gpus"), jobs.runtime @ (jobs.size * (jobs.amounts("gpus") == 0))])

    assert times(Resampler(log).draw(1.3, 0).workload) / times(log) == pytest.approx([1.3, 1.3], abs=0.01)
    drawn = Resampler(log, log.amounts("gpus") > 0).draw(1.3, 0)
    assert times(drawn.workload) / times(log) == pytest.approx([drawn.reached, 1])
    assert drawn.reached == pytest.approx(1.3, abs=0.01)


@pytest.mark.parametrize("unit", ["accounts", "blocks"])
def test_a_log_without_users_grows_evenly_and_stays_without_them(unit):
    log = office()
    accounts = {"account": log.jobs["user"].cast("string").combine_chunks()} if unit == "accounts" else {}
    log = with_columns(log, user=np.full(len(log), -1), **accounts)
    drawn = Resampler(log).draw(1.3, seed=0)
    assert (unit_of(log), drawn.workload.has_users) == (unit, False)
    assert drawn.reached == pytest.approx(1.3, abs=0.002)
    assert len(np.unique(drawn.workload.submit[drawn.copy > 0] // WEEK)) == 9


@pytest.mark.parametrize("submit", [[5], [5, 5], [0, 1], [0, 0.25, 0.5], [0, 100, 1e9]])
@pytest.mark.parametrize("factor", [0.01, 1.01, 4])
def test_tiny_logs_are_resampled_too(submit, factor):
    log = Workload.from_arrays(submit=submit, runtime=[9] * len(submit), size=[1] * len(submit), machine_size=1)
    drawn = Resampler(log).draw(factor, seed=0)
    assert len(drawn.workload) == max(1, round(factor * len(log))) == round(drawn.reached * len(log))


@pytest.mark.parametrize("factor", [0, -1, 1e9, np.nan])
def test_an_absurd_factor_is_refused(factor):
    with pytest.raises(InputError, match=r"give one from 0\.01 to 100"):
        Resampler(office(sessions=9)).draw(factor, seed=0)


def test_too_many_jobs_are_refused_before_any_is_made(monkeypatch):
    monkeypatch.setattr("sim_engine.workloads.resampling.MOST_JOBS", 3 * len(log := office()))
    with pytest.raises(InputError, match="Give at most 3,"):
        Resampler(log).draw(3.5, seed=0)
