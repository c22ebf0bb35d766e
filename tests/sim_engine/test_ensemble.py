"""Replicas of a period: where their jobs come from, how often each is drawn, and what stays whole."""

import dataclasses
import itertools
import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import policies
from sim_engine import Ensemble, InputError, Workload, generate_workload, read_machine, simulate
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.workloads.block_length import congested_spell
from sim_engine.workloads.draws import Circle
from tests.support.histories import office, pipelines, with_columns

METHODS = ("blocks", "users", "shaking")


def traced(log):
    """Each job carries its row and its arrival along."""
    log = log.released
    return with_columns(log, origin=np.arange(len(log)), arrived=log.submit)


def column(workload, name):
    return workload.jobs[name].to_numpy()


def steady(span, jobs=600, runtime=600, seed=0):
    random = np.random.default_rng(seed)
    return traced(
        Workload.from_arrays(
            submit=np.linspace(0, span, jobs),
            runtime=np.broadcast_to(runtime, jobs),
            size=np.ones(jobs),
            user=random.integers(5, size=jobs),
            machine_size=1,
        )
    )


def every_kind(ensemble, number):
    return [ensemble.replica(number), *(ensemble.sample(number, method=method) for method in METHODS)]


class Dice:
    def __init__(self, *values):
        self.random = iter(values).__next__


@pytest.mark.parametrize("seed", range(30))
def test_stretches_against_a_circle_that_is_written_out(seed):
    random, cycle = np.random.default_rng(seed), 8
    span, cut, begin, length = map(int, random.integers([16, 0, 0, 1], [60, cycle, 20, 90]))
    circle, times = Circle(span, cycle, 1), list(range(span))
    ring, replaced = times[: circle.cycles * cycle], int(random.integers(circle.cycles + 1))
    if replaced < circle.cycles:
        ring[replaced * cycle : replaced * cycle + span % cycle] = times[len(ring) :]
    drawn = random.integers(circle.cycles, size=(2, circle.slots(begin, begin + length)))
    dice = Dice(cut / cycle, (replaced + 0.5) / (circle.cycles + 1))
    stretches = circle.stretches(dice, drawn, begin, begin + length)
    for cycles, *own in zip(drawn, *stretches, strict=True):
        laid = [ring[(cut + at * cycle + step) % len(ring)] for at in cycles for step in range(cycle)]
        expected = list(enumerate(laid, (begin // cycle - 1) * cycle + cut))
        found = [(t + shift, t) for low, high, shift in zip(*own, strict=True) for t in times if low <= t < high]
        assert found == [pair for pair in expected if begin <= pair[0] < begin + length]
        assert len(found) == length


@pytest.mark.parametrize(("span", "cycle"), [(20.4 * WEEK, WEEK), (6 * WEEK, WEEK), (9.5 * DAY, DAY), (8 * HOUR, HOUR)])
def test_a_replica_is_whole_blocks_at_their_own_hour_of_the_week_or_the_day(span, cycle):
    log = steady(span)
    ensemble = Ensemble(log)
    assert ensemble.block == cycle
    for number in range(1, 6):
        replica = ensemble.replica(number)
        origin, shift = column(replica, "origin"), replica.submit - column(replica, "arrived")
        assert shift / cycle == pytest.approx(np.round(shift / cycle), abs=1e-9)
        assert np.array_equal(replica.jobs["user"], log.jobs["user"].take(origin))
        assert 0 <= replica.submit[0] <= replica.submit[-1] <= span
        assert np.diff(replica.submit).max() < 2.01 * span / 600
        assert np.count_nonzero(np.diff(origin) != 1) <= 3 * (ensemble.blocks + 1)
        assert len(set(replica.jobs["job_id"].to_pylist())) == len(replica)
        assert np.array_equal(ensemble.arrivals(number), replica.submit)


def test_the_ends_of_a_period_are_drawn_as_often_as_its_middle():
    log = steady(6.5 * WEEK, jobs=130)
    ensemble = Ensemble(log, block=2 * WEEK)
    for draw in (ensemble.replica, ensemble.sample):
        counts = np.bincount(np.concatenate([column(draw(number), "origin") for number in range(1, 301)]))
        by_half_week = counts.reshape(13, 10).mean(axis=1)
        assert counts.min() > 0.7 * counts.mean()
        assert by_half_week == pytest.approx(counts.mean(), rel=0.13)
    assert np.mean([len(ensemble.arrivals(number)) for number in range(1, 50)]) == pytest.approx(130, rel=0.01)


def test_replicas_vary_as_much_as_independent_weeks_do():
    weekly = np.random.default_rng(1).integers(10, 90, 16)
    submit = np.concatenate([week * WEEK + 3 * DAY + np.arange(jobs) for week, jobs in enumerate(weekly)])
    ones = np.ones(len(submit))
    log = Workload.from_arrays(submit=submit, runtime=ones, size=ones, machine_size=1)
    ensemble = Ensemble(log, 0, 16 * WEEK)
    jobs = [len(ensemble.arrivals(number)) for number in range(1, 401)]
    assert np.std(jobs) == pytest.approx(math.sqrt(16) * weekly.std(), rel=0.1)


def test_a_predictor_does_not_meet_the_same_jobs_again_at_once():
    ensemble, soon, repeats = Ensemble(steady(12 * WEEK, jobs=240)), 0, 0
    for number in range(1, 31):
        replica, seen = ensemble.replica(number), {}
        for origin, time in zip(column(replica, "origin").tolist(), replica.submit.tolist(), strict=True):
            repeats += origin in seen
            soon += time - seen.get(origin, -math.inf) < 1.5 * WEEK
            seen[origin] = time
        for method in METHODS:
            origins = column(ensemble.sample(number, method=method), "origin")
            assert len(set(origins)) == len(origins)
    assert repeats > 2000
    assert soon < 0.003 * 30 * 240  # a plain draw would have one job in 12


def test_blocks_are_longer_where_congestion_lasts_longer():
    week = np.linspace(0, 64, 6400)
    gap = 64 * WEEK / 6400
    calm = steady(64 * WEEK, 6400, 0.7 * gap)
    seasonal = steady(64 * WEEK, 6400, np.where(week % 8 < 1, 1.6, 0.6) * gap)
    overloaded = steady(64 * WEEK, 6400, np.where(week < 32, 1.5, 0.5) * gap)
    assert [Ensemble(log).block / WEEK for log in (calm, seasonal, overloaded)] == [1, 8, 8]
    briefly = steady(64 * WEEK, 6400, np.where(week % 8 < 0.5, 1.4, 0.5) * gap)
    assert Ensemble(briefly).block == 4 * WEEK  # two spells of 0.5 + 0.5 * (1.4 - 0.78) / (0.78 - 0.5) weeks


@pytest.mark.parametrize("seed", range(5))
def test_the_congested_spell_against_a_queue_that_is_followed_job_by_job(seed):
    random = np.random.default_rng(seed)
    arrivals, work = np.sort(random.uniform(0, 1000, 200)), random.exponential(2 + seed, 200)
    load = work.sum() / 1000
    rate, free_at, spells = max((1 + load) / 2, load / 0.95), 0, []
    for time, own in zip(arrivals, work, strict=True):
        if time >= free_at:
            free_at = time
            spells.append([0, 0])
        spells[-1][0] += own / rate
        spells[-1][1] += own * ((free_at - time) * rate + own / 2)
        free_at += own / rate
    passed = itertools.accumulate(waiting for _, waiting in sorted(spells))
    half = sum(waiting for _, waiting in spells) / 2
    expected = next(length for (length, _), total in zip(sorted(spells), passed, strict=True) if total >= half)
    assert congested_spell(arrivals, work, 1000) == pytest.approx(expected)


def test_users_weeks_are_whole_and_are_drawn_apart():
    ensemble = Ensemble(log := traced(office(weeks=14)))
    sample = ensemble.sample(1, method="users")
    shift, user = (sample.submit - column(sample, "arrived")) / WEEK, column(sample, "user")
    assert (shift % 1 == 0).all()
    stays = Counter(zip(user.tolist(), shift.tolist(), (sample.submit // DAY).tolist(), strict=True))
    assert np.mean([count == 5 for count in stays.values()]) > 0.95  # the sessions, but for those at a cut
    day = sample.submit // DAY == np.median(sample.submit) // DAY
    assert len(set(shift[day])) > 3
    assert np.array_equal(user, column(log, "user")[column(sample, "origin")])


def test_shaking_moves_a_tenth_of_the_real_arrivals_a_little():
    sample = Ensemble(steady(12 * WEEK, 3000)).sample(1, method="shaking")
    shift = sample.submit - column(sample, "arrived")
    assert (np.diff(column(sample, "origin")) == 1).all()
    assert 280 < abs(shift).max() <= 300
    assert np.mean(shift != 0) == pytest.approx(0.1, abs=0.02)


def test_a_sample_has_jobs_before_and_behind_the_measured_ones_and_stays_in_the_period():
    ensemble = Ensemble(steady(40 * WEEK, 4000), start=10 * WEEK, end=30 * WEEK)
    firsts = set()
    for number, method in enumerate(METHODS * 2, 1):
        sample = ensemble.sample(number, method=method, length=4 * WEEK)
        counts = sample.warmup_jobs, len(sample.submit[sample.measured]), sample.cooldown_jobs
        assert counts == pytest.approx((100, 400, 200), rel=0.2)
        for times in (sample.submit, column(sample, "arrived")):
            assert 10 * WEEK <= times.min() <= times.max() < 30 * WEEK + 300
        firsts.add(sample.submit[0] // DAY)
    assert len(firsts) > 3
    for method in METHODS:
        assert len(ensemble.sample(1, method=method, length=40 * WEEK)) == pytest.approx(7000, rel=0.02)


@pytest.mark.parametrize("is_obeyed", [True, False])
def test_arrays_dependencies_and_holds_stay_whole(is_obeyed):
    log = pipelines() if is_obeyed else dataclasses.replace(pipelines(), machine=None)
    log = traced(with_columns(log, background=np.where(column(log, "step") == 2, "cancelled", "")))
    ensemble = Ensemble(log)
    for jobs in (own for number in (1, 2) for own in every_kind(ensemble, number)):
        rows = jobs.jobs.to_pylist()
        by_id, tasks = {row["job_id"]: row for row in rows}, defaultdict(list)
        assert len(by_id) == len(rows)
        for row in rows:
            tasks[str(row["array"])].append(row)
            assert row["eligible"] == row["submit"]
            assert row["held_for"] == min(row["submit"], log.held[row["origin"]])
            assert row["background"] == ("cancelled" if row["step"] == 2 else "")
        for row in (row for row in rows if row["step"] == 4):
            own = tasks[row["depends_on"]]
            assert sorted((task["session"], task["step"]) for task in own) == [(row["session"], n) for n in (1, 2, 3)]
            (head,) = (by_id[name] for name in {task["depends_on"] for task in own})
            assert (head["session"], head["step"]) == (row["session"], 0)
            assert row["submit"] - head["submit"] == pytest.approx(row["arrived"] - head["arrived"], abs=600)
        assert len(set(Counter(row["step"] for row in rows).values())) == 1
        assert (np.diff(jobs.logged_submit[np.argsort(column(jobs, "log_row"))]) >= 0).all()


def test_a_chain_that_would_pass_the_end_wraps_round_and_a_long_hold_begins_at_time_0():
    log = steady(10 * WEEK, 101)
    row = np.arange(101)
    log = with_columns(log, workflow=np.where((row >= 20) & (row < 60) & (row % 4 == 0), "long", ""))
    log = with_columns(log, eligible=np.where(row == 61, 9 * WEEK, -1), cancelled_after=np.where(row == 61, 1e7, -1))
    ensemble, sizes, held = Ensemble(traced(log)), Counter(), set()
    for number in range(1, 31):
        replica = ensemble.replica(number)
        sizes.update(Counter(name for name in replica.jobs["workflow"].to_pylist() if name).values())
        assert replica.submit[-1] <= 10 * WEEK
        assert replica.logged_submit.min() >= 0
        life = (column(replica, "cancelled_after") - replica.held)[replica.held > 0]
        assert life == pytest.approx(1e7 - 2.9 * WEEK)
        held.update(replica.held.round())
    assert list(sizes) == [10]
    assert len(held) > 2


def test_only_jobs_at_their_own_time_keep_a_reservation_for_one_occasion():
    periods = {"weekly": {"start": 0, "duration": "1h", "every": "7d"}, "once": {"start": "20d", "duration": "1h"}}
    machine = read_machine({"size": 8, "reservations": {name: own | {"size": 1} for name, own in periods.items()}})
    log = with_columns(steady(8 * WEEK), reservation=np.tile(["weekly", "once"], 300)).on(machine)
    replica = Ensemble(log).replica(2)
    is_moved = replica.submit != column(replica, "arrived")
    expected = np.where(column(replica, "origin") % 2, np.where(is_moved, "", "once"), "weekly")
    assert replica.jobs["reservation"].to_pylist() == expected.tolist()
    assert replica.machine == log.machine


def test_the_jobs_that_a_machine_refuses_are_resampled_too():
    log = steady(8 * WEEK)
    log = with_columns(dataclasses.replace(log, machine_size=2), size=1 + np.arange(600) % 2)
    ensemble = Ensemble(log.on(read_machine({"size": 1})))
    for jobs in every_kind(ensemble, 1):
        assert len(jobs.refused) == pytest.approx(len(jobs.submit[jobs.measured]), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_no_job_outside_the_period_changes_a_draw(seed):
    log, random = pipelines(seed), np.random.default_rng(seed)
    split = log.released.time_at(0.7)
    is_later = log.submit >= split
    others = {
        "runtime": random.uniform(1, 1e4, len(log)),
        "limit": np.full(len(log), 1e4),
        "size": np.full(len(log), 64),
        "user": random.integers(900, size=len(log)),
        "submit": log.submit + 3 * WEEK,
        "job_id": (10**9 + np.arange(len(log))).astype(str),
        "array": np.full(len(log), log.jobs["array"].to_numpy().max()),
        "depends_on": np.full(len(log), " ".join(log.jobs["job_id"].to_pylist()[:300:5])),
    }
    changed = with_columns(log, **{name: np.where(is_later, own, column(log, name)) for name, own in others.items()})
    shorter = dataclasses.replace(log, jobs=log.jobs.filter(~is_later))
    first, *rest = (every_kind(Ensemble(own, end=split), 1) for own in (log, changed, shorter))
    for draws in rest:
        assert [own.jobs for own in draws] == [own.jobs for own in first]
        assert [own.digest for own in draws] == [own.digest for own in first]


def test_a_draw_depends_on_its_number_and_its_seed_and_not_on_earlier_draws():
    log = office()
    ensemble = Ensemble(log)
    digests = [own.digest for number in (1, 2) for own in every_kind(ensemble, number)]
    assert len({*digests, ensemble.replica(1, seed=1).digest, ensemble.sample(1, seed=1).digest}) == 10
    assert [own.digest for own in every_kind(Ensemble(log), 2)] == digests[4:]


def test_a_replica_keeps_the_real_warm_up_the_strays_and_a_recorded_state():
    log = steady(20 * WEEK)
    replica = Ensemble(log, start=10 * WEEK).replica(1, warmup=2 * WEEK)
    assert replica.jobs[: replica.warmup_jobs] == log.window(8 * WEEK, 10 * WEEK).jobs
    assert column(replica, "arrived")[replica.measured].min() >= 10 * WEEK
    assert len(set(replica.jobs["job_id"].to_pylist())) == len(replica)

    stray = with_columns(log, submit=np.where(np.arange(600) < 2, log.submit, log.submit + 100 * WEEK))
    ensemble = Ensemble(stray)
    assert ensemble.blocks == pytest.approx(20, abs=0.1)
    assert ensemble.replica(1).jobs[:2] == stray.jobs[:2]
    assert np.array_equal(ensemble.arrivals(1), ensemble.replica(1).submit)

    resumed = with_columns(log, recorded_wait=np.full(600, float(DAY))).from_recorded_state(5 * WEEK).released
    ensemble, kept = Ensemble(resumed), np.count_nonzero(log.submit < 5 * WEEK)
    replica = ensemble.replica(1)
    assert replica.jobs[:kept] == resumed.jobs[:kept]
    assert column(replica, "origin")[kept:].min() >= kept
    assert np.array_equal(ensemble.arrivals(1), replica.foreground.submit)
    assert ensemble.sample(1).resumed_at == 0 <= column(ensemble.sample(1), "origin").min() - kept


def test_a_log_with_long_silences_never_gives_a_sample_of_hardly_any_jobs():
    submit = np.concatenate([np.arange(0, 40, 5) * WEEK, *(week * WEEK + np.arange(200) for week in (0, 20, 40))])
    log = Workload.from_arrays(submit=submit, runtime=[1] * 608, size=[1] * 608, machine_size=1)
    ensemble = Ensemble(log)
    for number in range(1, 21):
        assert len(ensemble.replica(number)) > 0
        assert len((sample := ensemble.sample(number, length=3 * WEEK)).submit[sample.measured]) > 4


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Ensemble(steady(WEEK, 49)), "49 separate submissions, and resampling needs 50"),
        (lambda: Ensemble(with_columns(steady(WEEK), workflow=["w"] * 600)), "has one submission"),
        (lambda: Ensemble(steady(WEEK), start=2 * WEEK), "0 separate submissions"),
        (lambda: Ensemble(steady(WEEK), 5, 5), "must start before it ends"),
        (lambda: Ensemble(steady(WEEK), block=4 * DAY), "Give a shorter block"),
        (lambda: Ensemble(steady(WEEK), block=0), "Give a longer block"),
        (lambda: Ensemble(steady(WEEK)).replica(0), "the number of a replica"),
        (lambda: Ensemble(steady(WEEK)).replica(1, warmup=-1), "cannot be negative"),
        (lambda: Ensemble(steady(WEEK)).sample(1, method="weeks"), "no method 'weeks'"),
        (lambda: Ensemble(steady(WEEK)).sample(1, length=60), "too few jobs"),
        (lambda: Ensemble(steady(WEEK)).sample(1, length=1e12), "too many jobs"),
        (lambda: Ensemble(with_columns(steady(WEEK), user=[-1] * 600)).sample(1, 0, "users"), "tell users apart"),
    ],
)
def test_what_cannot_be_drawn_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_samples_show_the_starvation_that_slices_which_start_empty_and_drain_hide():
    ensemble = Ensemble(generate_workload(20_000, load=0.9, seed=1))

    def sjf_over_easy(jobs):
        sjf, easy = (simulate(jobs, policies.make(name)).metrics for name in ("sjf", "easy"))
        return [math.log(sjf[name] / easy[name]) for name in ("max_wait", "mean_wait", "mean_bounded_slowdown")]

    samples = [ensemble.sample(number, length=4 * WEEK) for number in range(1, 9)]
    slices = [sample.part(sample.jobs[sample.measured]) for sample in samples]
    seen, hidden = (np.exp(np.mean(list(map(sjf_over_easy, own)), axis=0)) for own in (samples, slices))
    assert (seen > [1.7, 1.3, 1.1] * hidden).all()
