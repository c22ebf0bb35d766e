"""`predictive`: against a slow look-ahead, against EASY, and its placeholders against the forecast."""

import math

import numpy as np
import pytest

import policies
from policies.forecasting.history import History
from policies.forecasting.holt_winters import new_holt_winters, rolling_forecasts
from policies.lookahead import predictive
from policies.lookahead.placeholders import MOST_PLACEHOLDERS, draw_forecast
from policies.stage_settings import knows_the_future
from sim_engine import InputError, Simulation, generate_workload, read_machine, simulate
from sim_engine.base.units import DAY, HOUR
from sim_engine.replay.lookahead import capture
from tests.support.blocks import contents
from tests.support.machines import MACHINES, attempt_starts, demanding, on, with_columns
from tests.support.slow_search import HEURISTICS, Job, SlowSearch
from tests.support.workloads import crowded, jobs, starts

ORACLE = {"backfill": "oracle-predictive"}
LOG = generate_workload(600, 16, load=0.9, users=6, seed=2)


def settings(**values):
    return {f"backfill.{name}": value for name, value in values.items()}


def slow_cost(model, schedule, now, horizon, then):
    """Of EASY in the order `then`, after the pass at `now`, among the jobs that arrive within the horizon."""
    known, time = [job for job in model.jobs if job.submit <= now or job.submit < now + horizon], now
    while len(schedule) < len(known):
        time = min(model.ends_after(schedule, time) + [job.submit for job in known if job.submit > time])
        queue = sorted((job for job in known if job not in schedule and job.submit <= time), key=then)
        schedule = schedule | dict.fromkeys(model.easy(schedule, queue, time), time)
    return sum(
        max(0, start - max(job.submit, now)) * (1 / job.length + 10 / HOUR)
        + 300 * max(0, start + job.length - max(start, now + horizon)) * job.size / (8 * HOUR)
        for job, start in schedule.items()
    )


@pytest.mark.parametrize(("buffer", "then"), [(0, "sjf"), (4, "queue")])
@pytest.mark.parametrize("horizon", [0, 2000])
def test_every_choice_is_the_best_by_a_slow_look_ahead(horizon, buffer, then):
    mattered, key = 0, (lambda job: job.length) if then == "sjf" else (lambda job: job.number)
    for seed in range(12):
        random = np.random.default_rng(seed)
        submits, lengths = np.sort(random.integers(1, 60, 12)) * 100, random.integers(1, 30, 12) * 100
        rows = np.column_stack([submits, lengths, random.integers(1, 7, 12), random.integers(0, buffer + 1, 12)])
        rows = [(0, 1000, 8, 0), *rows.tolist()]
        workload = with_columns(jobs(8, *(row[:3] for row in rows)), burst_buffer=[float(row[3]) for row in rows])
        workload = workload.on(read_machine({"pools": {"burst_buffer": buffer}})) if buffer else workload
        model = SlowSearch([Job(number, *row) for number, row in enumerate(rows)], 8, buffer)
        made = starts(workload, "easy", ORACLE | settings(horizon=horizon, then=then))
        played = dict(zip(model.jobs, made, strict=True))
        for now in {*submits.tolist(), *model.ends_after(played, 0)}:
            before = {job: start for job, start in played.items() if start < now}
            queue = [job for job in model.jobs if job.submit <= now and job not in before]
            lineups = [queue, *(sorted(queue, key=lambda job: rule(job, now)) for rule in HEURISTICS)]
            sets = {model.easy(before, lineup, now) for lineup in lineups}
            costs = {one: slow_cost(model, before | dict.fromkeys(one, now), now, horizon, key) for one in sets}
            ours = costs[frozenset(job for job in queue if played[job] == now)]
            assert ours <= min(costs.values()) + 1e-9, (seed, now)
            mattered += ours < max(costs.values())
    assert mattered >= 24


def test_a_zero_forecast_is_the_look_ahead_without_placeholders():
    """With no weight on the backlog, the horizon bears on nothing but the placeholders."""
    bare = starts(LOG, "easy", ORACLE | settings(horizon=0, backlog=0))
    for seed in (1, 2):
        assert starts(LOG, "predictive", settings(forecast=0, backlog=0), seed=seed) == bare
    assert starts(LOG, "predictive", settings(backlog=0)) != bare != starts(LOG)


@pytest.mark.parametrize("machine", [None, *MACHINES])
def test_with_one_alternative_it_is_easy(machine):
    for seed in range(4):
        workload = on(demanding(seed), MACHINES[machine])[0] if machine else crowded(seed)
        for order in ({"order": "fcfs"}, {"order": "wfp3"}):
            ours = attempt_starts(workload, "predictive", order | settings(alternatives=1))
            assert ours == attempt_starts(workload, "easy", order)


@pytest.mark.parametrize("stage", [settings(forecast=0.5, scenarios=2), ORACLE])
@pytest.mark.parametrize("machine", MACHINES)
def test_on_every_machine_a_choice_leaves_the_live_run_as_it_was(machine, stage):
    first = demanding(1, 80, 100)  # and the same again once an hour is over, so that there is a forecast
    again = first.jobs.set_column(1, "submit", [first.submit + HOUR])
    workload = on(first.with_jobs(again.set_column(0, "job_id", [np.arange(81, 161)])), MACHINES[machine])[0]
    live = Simulation(workload, policies.make("predictive", stage), overrun=True)
    expected = 0
    for time in np.arange(1000, 2000, 20) + HOUR:
        before = contents(live.run(until=time).state, but=["selector"])
        expected += live.state.selector.copy.expected
        predictive._choose(live.state.selector, live.state)
        assert contents(live.state, but=["selector"]) == before
    assert live.run().done
    assert expected > 0


def test_its_forecast_is_that_of_the_hourly_series():
    """Dependencies take another way of counting."""
    for workload in (LOG, with_columns(LOG, depends_on=[""] * len(LOG)).on(read_machine({"dependencies": True}))):
        simulation = Simulation(workload, policies.make("predictive", settings(weekly=False, beta=0.01, scenarios=1)))
        ours = simulation.run(until=LOG.submit[-1]).state.selector.placeholders.arrivals
        found, model = contents(ours), new_holt_winters(24, 0.03, 0.01, 0.05)
        rolling_forecasts(model, History(simulation.result()).hourly()["jobs"], 1)
        assert found == contents(model)
        assert model.hours > 48


def placeholders(simulation, scenario):
    stage, state = simulation.state.selector, simulation.state
    live = capture(stage.copy, state)
    draw_forecast(stage.placeholders, state, stage.copy, scenario)
    names = ("log_submit", "log_size", "log_limit", "work")
    return np.column_stack([getattr(stage.copy, name)[live : live + stage.copy.expected] for name in names])


def test_placeholders_come_when_and_as_jobs_did():
    """Each day has 6 narrow jobs in hour 0, and 2 wide ones in hour 2."""
    day = [(600 * at, 50, 1, 100) for at in range(6)] + [(2 * HOUR + 600 * at, 400, 8, 500) for at in range(2)]
    workload = jobs(8, *((number * DAY + row[0], *row[1:]) for number in range(5) for row in day))
    policy = policies.make("predictive", settings(weekly=False, forecast=2, half_life="inf"))
    simulation = Simulation(workload, policy).run(until=4 * DAY + 1800)
    drawn = [placeholders(simulation, scenario) for scenario in range(400)]
    assert all((np.diff(rows[:, 0], prepend=simulation.now) >= 0).all() for rows in drawn)
    every = np.concatenate(drawn)
    assert np.bincount((every[:, 0] % DAY // HOUR).astype(int)) / 400 == pytest.approx([6, 0, 4], abs=0.4)
    assert {*map(tuple, every[:, 1:].tolist())} == {(1, 100, 50), (8, 500, 400)}
    assert (every[:, 1] == 8).mean() == pytest.approx(8 / 35, abs=0.03)


def test_placeholders_are_capped_and_the_copy_grows_for_them():
    policy = policies.make("predictive", settings(forecast=100, horizon="7d", alternatives=2, scenarios=1))
    simulation = Simulation(LOG, policy).run(until=LOG.submit[80])
    assert simulation.state.selector.plans > 0
    assert len(placeholders(simulation, 0)) == MOST_PLACEHOLDERS


@pytest.mark.parametrize("share", [0.4, 0.8])
def test_later_jobs_change_no_decision_and_the_oracle_is_marked(share):
    moment = LOG.time_at(share)
    past = LOG.window(0, moment)
    assert np.array_equal(*(np.minimum(starts(log, "predictive")[: len(past)], moment) for log in (LOG, past)))
    assert knows_the_future(policies.make("easy", ORACLE).settings)


def test_the_seed_decides_the_draws():
    first, again, other = (starts(LOG, "predictive", settings(scenarios=1), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_guard_ends_starvation():
    workload = jobs(1, (0, 10, 1), (1, 500, 1), *((5 + 10 * at, 10, 1) for at in range(100)))
    assert starts(workload, "predictive")[1] == 1010
    assert starts(workload, "predictive", settings(starvation=199))[1] == 200


def test_a_gap_of_ages_is_skipped():
    simulation = Simulation(jobs(1, (0, 1, 1), (1e14, 1, 1)), policies.make("predictive")).run()
    assert simulation.state.selector.placeholders.arrivals.hours == 1e14 // HOUR


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"slowdown": 0, "wait": 0, "backlog": 0}, "are all 0"),
        ({"horizon": math.inf}, "backfill.horizon is inf s; it must be at most 7d"),
        ({"half_life": 0}, "backfill.half_life is 0"),
        ({"alternatives": 16}, "backfill.alternatives is 16"),
        ({"then": "multifactor"}, "backfill.then is an order that needs more"),
    ],
)
def test_bad_parameters_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        simulate(crowded(0), policies.make("predictive", settings(**values)))
