"""What agents see of effects, and what they are paid for them."""

import math
import warnings
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import policies
from policies.learning.episodes import Episodes
from policies.learning.network import evaluate, new_network
from policies.learning.observations import effects as layout
from policies.learning.observations import history
from policies.learning.observations.observer import Observer
from policies.learning.rollouts import RolloutPolicy, roll_out
from sim_engine import InputError, generate_workload, simulate
from sim_engine.effects.settings import read_effects
from sweeps.loading import load_plan
from sweeps.stored.folder import CURVES, OWN_OBJECTIVES
from tests.support.agents import HOUR, SCENE, design_of, some_weights
from tests.support.machines import with_columns
from tests.support.studies import run_here, write_study
from tests.support.workloads import jobs

NAME = "policies:schedlab/Scheduling-v0"
LOG = generate_workload(200, 24, load=0.9, users=4, seed=1)
WORLD = {
    "failures": {"node_mtbf": "4d", "repair": "20m"},
    "alarms": {"lead": "10m"},
    "checkpoint": {"cost": 20},
    "io": {"bandwidth": "200M", "period": "30m"},
    "interference": {"fraction": 0.5},
    "power": {"node_watts": 200, "idle_watts": 50, "spread": 0.4, "cap": 4800},  # which refuses some jobs
    "price": {"off_peak": -10, "peak": 90},
    "carbon": {"off_peak": 100, "peak": 300, "peak_hours": "6-9"},
}
COSTS = ["energy_joules", "energy_cost", "carbon_kg", "lost_work", "io_delay", "interference_delay"]


def episode(env, choose=lambda observation, offered: 0):
    """The observations, the times of the decisions, and the rewards."""
    (observation, info), steps, over = env.reset(seed=0), [], False
    while not over:
        seen, time = observation, info["time"]
        observation, reward, over, _, info = env.step(choose(seen, info["action_mask"].sum()))
        steps.append((seen, time, reward))
    return (np.array(column) for column in zip(*steps, strict=True))


def seed_of_the_episode():
    return int(gymnasium.utils.seeding.np_random(0)[0].integers(2**32))


def test_action_0_is_easy_and_rewards_sum_to_the_metrics():
    env = gymnasium.make(NAME, workload=LOG, observation="effects", reward=[*COSTS, "node_failures"], effects=WORLD)
    seen, _, paid = episode(env)
    expected = simulate(LOG, policies.make("easy"), effects=WORLD, seed=seed_of_the_episode())
    assert expected.metrics["jobs_refused"] > 0
    assert env.result.attempts == expected.attempts
    assert -paid.sum(axis=0) == pytest.approx([expected.metrics[name] for name in (*COSTS, "node_failures")])
    assert (abs(paid[:-1, :-1].sum(axis=0)) > 0.5 * abs(paid[:, :-1].sum(axis=0))).all()  # most, before the end
    assert not paid[:-1, -1].any()
    assert 0 <= seen.min() <= seen.max() <= 1
    rows, context = seen[:, : 50 * layout.PER_JOB].reshape(-1, layout.PER_JOB), seen[:, 50 * layout.PER_JOB :]
    assert min(len(np.unique(column)) for column in (*rows.T, *context.T)) > 1  # every gauge moves


def test_each_step_is_paid_for_what_happened_until_the_next():
    effects = {"failures": WORLD["failures"], "power": WORLD["power"], "price": WORLD["price"]}
    env = gymnasium.make(NAME, workload=LOG, reward=["energy_joules", "energy_cost", "lost_work"], effects=effects)
    _, times, paid = episode(env, lambda _, offered: offered - 1)
    power, attempts = env.result.power.to_pydict(), env.result.attempts.to_pydict()
    edges = np.r_[power["start"][0], times[1:], power["end"][-1]]
    moments = np.union1d(np.r_[power["start"], edges], np.arange(0, edges[-1], 12 * HOUR))
    moments = moments[moments >= edges[0]]
    joules = np.array(power["watts"])[np.searchsorted(power["start"], moments[:-1], "right") - 1] * np.diff(moments)
    cost = joules / 3.6e9 * np.where(moments[:-1] % (24 * HOUR) >= 12 * HOUR, 90, -10)
    for column, amounts in enumerate([joules, cost]):
        totals = np.r_[0, np.cumsum(amounts)][np.searchsorted(moments, edges)]
        assert -paid[:, column] == pytest.approx(np.diff(totals), abs=1e-9 * abs(totals).max())

    start, end, size, finished = (np.array(attempts[name]) for name in ("start", "end", "size", "finished"))
    steps = np.searchsorted(times[1:], end[~finished])  # with no checkpoints, an interrupted attempt is lost whole
    assert len(steps) > 10
    assert -paid[:, 2] == pytest.approx(np.bincount(steps, (size * (end - start))[~finished], len(times)), abs=1e-6)


def test_compiled_rollouts_see_choose_and_earn_as_the_environment():
    rewards = [*COSTS, "goal"]
    weights = some_weights("es", observation="effects", window=8)
    network = new_network(weights.design, weights.vector)
    env = gymnasium.make(NAME, workload=LOG, observation="effects", window=8, reward=rewards, effects=WORLD)

    def best(observation, offered):
        evaluate(network, env._observer._as(Observer), offered)
        return int(network.scores[:offered].argmax())

    seen, _, paid = episode(env, best)
    options = {"effects": WORLD, "seed": seed_of_the_episode()}
    played = roll_out(LOG, RolloutPolicy(weights.design, weights.vector, {}), rewards, keep=True, **options)
    assert played.experience.action.any()
    assert (played.experience.context == seen[:, -layout.CONTEXT :]).all()
    assert played.experience.rewards == pytest.approx(paid, rel=1e-5, abs=1e-3)
    assert simulate(LOG, policies.make(weights.reference("a.safetensors")), **options).attempts == env.result.attempts


def test_waits_accrue_to_their_metrics_when_jobs_are_interrupted():
    rewards = ["mean_wait", "mean_response"]
    played = roll_out(LOG, RolloutPolicy(design_of("pg"), None, {}), rewards, keep=True, effects=WORLD)
    first = played.experience.time[0]
    result = simulate(LOG, policies.make("easy"), effects=WORLD)
    present = np.maximum(result.jobs["end"], first) - np.maximum(result.jobs["submit"], first)
    ran = np.maximum(result.attempts["end"], first) - np.maximum(result.attempts["start"], first)
    expected = np.array([present.sum() - ran.sum(), present.sum()]) / len(present)  # from the first decision on
    assert result.metrics["interruptions"] > 10
    assert -played.experience.rewards.sum(axis=0) == pytest.approx(expected, rel=1e-5)


def test_the_observation_at_a_scene(tmp_path):
    """A node fails at 1 h, which no job holds. At 6 h two jobs run on 6 nodes, and three wait."""
    (tmp_path / "failures.csv").write_text("time,node,repair\n3600,9,1000000\n")
    scene = with_columns(
        SCENE,
        power=SCENE.size * np.array([100, 200, 150, 50, 200]),
        comm_fraction=[0, 0, 0.1, 0.2, 0.3],
        comm_class=["heavy", "light", "heavy", "light", "heavy"],
    )
    effects = {
        "failures.log": str(tmp_path / "failures.csv"),
        "interference": True,
        "power": {"idle_watts": 20, "cap": 1800, "profiles": "exact"},
        "price": {"off_peak": 10, "peak": 30, "peak_hours": "9-21"},
    }
    env = gymnasium.make(NAME, workload=scene, observation="effects", window=3, effects=effects)
    seen, times, _ = episode(env)
    seen = seen[times == 6 * HOUR][0]
    plain, plain_times, _ = episode(
        gymnasium.make(NAME, workload=scene, observation="history", window=3, effects=effects)
    )
    rows, context = seen[: 3 * layout.PER_JOB].reshape(3, -1), seen[3 * layout.PER_JOB :]
    assert [*rows[:, : history.PER_JOB].ravel(), *context[: history.CONTEXT]] == [*plain[plain_times == 6 * HOUR][0]]

    room, claims = 1600 - 2 * 80 - 4 * 180, np.array([8 * 130, 30, 3 * 180])
    risks = [1 - math.exp(-node_hours / 240) for node_hours in (8 * 2, 6, 3 * 3)]  # one failure in at least a day
    prices = [1 / 3, 1 / 2, 1 / 3]  # the day's mean is 20; the second job would run half at 10 and half at 30
    expected = [[0.75, 0.25, 1], claims / (claims + room), prices, risks, [0] * 3, [0.1, 0.2, 0.3], [1, 0, 1]]
    assert pytest.approx(np.array(expected)) == rows[:, history.PER_JOB :].T
    drawn = (2 * 100 + 4 * 200 + 3 * 20) / (10 * 200)
    assert context[history.CONTEXT :] == pytest.approx([drawn, room / 1600, 1 / 3, 0, 0.1, 0, 0, 0, 0.2])


def test_history_shows_the_estimate_that_is_left_after_an_interruption(tmp_path):
    """The first job is on offer at 0, and again when its node has failed, with hours of its work saved."""
    (tmp_path / "failures.csv").write_text(f"time,node,repair\n{5 * HOUR + 60},0,1\n")
    effects = {"failures.log": str(tmp_path / "failures.csv"), "checkpoint": {"cost": 1, "interval": "1h"}}
    options = {"workload": jobs(1, (0, 8 * HOUR, 1), (0, 10, 1)), "window": 2, "effects": effects}
    logarithmic, *_ = episode(gymnasium.make(NAME, observation="history", **options))
    squashed, *_ = episode(gymnasium.make(NAME, observation="running", **options))
    estimates = 6 * HOUR * squashed[:, 1] / (1 - squashed[:, 1])
    assert estimates == pytest.approx([8 * HOUR, 3 * HOUR], rel=0.01)
    assert 10 * np.expm1(12 * logarithmic[:, 7]) == pytest.approx(estimates, rel=1e-4)


def test_the_observation_is_blind_to_what_no_scheduler_knows(tmp_path):
    """Later failures, prices that are not yet published, and the run times and watts of jobs that have not started."""
    moment, random = LOG.time_at(0.4), np.random.default_rng(0)
    hours, prices = np.arange(24 * 60) * HOUR, random.uniform(0, 100, 24 * 60)
    failures = np.column_stack([np.sort(random.uniform(0, hours[-1], 400)), random.integers(24, size=400)])
    watts = random.uniform(100, 200, len(LOG))

    def seen_until_then(log, watts, prices, failures, name):
        rows = (
            f"{np.datetime64('1970-01-05') + np.timedelta64(int(t), 's')},{p}\n"
            for t, p in zip(hours, prices, strict=True)
        )
        (tmp_path / f"{name}.csv").write_text("time,price\n" + "".join(rows))
        (tmp_path / f"{name}-failures.csv").write_text("time,node\n" + "".join(f"{t},{n:.0f}\n" for t, n in failures))
        effects = {
            "failures.log": str(tmp_path / f"{name}-failures.csv"),
            "interference": True,
            "power": {"node_watts": 150, "max_watts": 200, "cap": 4900},
            "price": {"file": str(tmp_path / f"{name}.csv"), "shift_weeks": 0},
        }
        env = gymnasium.make(
            NAME, workload=with_columns(log, power=log.size * watts), observation="effects", effects=effects
        )
        seen, times, _ = episode(env)
        first = np.full(len(log), np.inf)
        np.minimum.at(first, env.result.attempt_rows, env.result.attempts["start"])
        return seen[times <= moment], seen[times > moment][:20], first > moment

    seen, later, unstarted = seen_until_then(LOG, watts, prices, failures, "a")
    other = LOG.jobs.set_column(2, "runtime", [np.where(unstarted, LOG.runtime / 2, LOG.runtime)])
    again, differently, _ = seen_until_then(
        replace(LOG, jobs=other),
        np.where(unstarted, 300 - watts, watts),
        np.where(hours > moment + 11 * HOUR, 500, prices),
        failures[failures[:, 0] <= moment],
        "b",
    )
    assert len(seen) > 20
    assert (again == seen).all()
    assert not np.array_equal(later, differently)


def test_gymnasiums_own_checker_and_episodes():
    env = gymnasium.make(NAME, workload=LOG, observation="effects", reward="lost_work", episode_jobs=60, effects=WORLD)
    with warnings.catch_warnings(action="error"):
        check_env(env)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": "effects"}, "observation effects needs one of power, failures"),
        ({"reward": "energy_cost", "effects": {"power.node_watts": 9}}, "energy_cost needs the effect price"),
        ({"effects": {"power.nod_watts": 9}}, "node_watts"),
        ({"effects": {"price.flat": 9}}, "needs the effect 'power'"),
    ],
)
def test_what_the_environment_refuses(options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(NAME, workload=LOG, **options)


def test_fitted_episodes_keep_the_logs_calendar():
    log = replace(LOG, jobs=LOG.jobs.set_column(1, "submit", [LOG.submit + 1e7]), local_epoch=1.6e9)
    drawn = Episodes(log, read_effects(WORLD)).draw("synthetic", 50, 0)
    assert drawn.local_epoch == log.local_epoch
    assert log.submit[0] <= drawn.submit[0] <= drawn.submit[-1] <= log.submit[-1] + 24 * HOUR


def training(folder, agent, **keys):
    log = [{"generate": {"jobs": 600, "machine_size": 24, "users": 4, "load": 0.7}}]
    budget = {"name": "es", "observation": "effects", "updates": 2, "episodes": 2, "episode_jobs": 50, "validations": 1}
    absent = dict.fromkeys(("periods", "space", "policy", "search"))
    return write_study(folder, workloads=log, training={"agents": [budget | agent]}, **absent | keys)


@pytest.mark.slow
def test_a_study_trains_with_effects_and_with_stages_that_need_them(tmp_path):
    agent = {"reward": ["energy_cost", "lost_work", "interference_delay"], "settings": {"place": "fault-aware"}}
    folder = run_here(training(tmp_path, agent, **WORLD), tmp_path / "out")
    rows = {row["baseline"]: row for row in folder.read("baselines.parquet").to_pylist()}
    whole = [row for row in folder.read(OWN_OBJECTIVES).to_pylist() if row["episode_jobs"] == 0]
    assert [row["trained"] for row in whole] == pytest.approx(
        [rows["es/0"][f"held_out_{name}"] for name in agent["reward"]]
    )


def test_a_constraint_is_relative_to_a_baseline_with_its_own_effects(tmp_path):
    """The agent draws ten times what the baseline does, whatever it picks."""
    keys = {
        "power": {"node_watts": 1000, "idle_watts": 0},
        "baselines": [{"name": "easy", "label": "frugal", "power.node_watts": 100}],
        "constraints": [{"metric": "energy_joules", "max": 1, "relative_to": "frugal"}],
    }
    folder = run_here(
        training(tmp_path, {"updates": 0, "penalty": 1}, objectives="mean_bounded_slowdown", **keys), tmp_path / "out"
    )
    (point,) = folder.read(CURVES).to_pylist()
    slowdown = math.log1p(point["validation_mean_bounded_slowdown"])
    assert point["validation"] == pytest.approx(-slowdown - math.log(10), abs=0.1)


@pytest.mark.parametrize(
    ("agent", "keys", "message"),
    [
        ({}, {}, "observation.*needs one of power"),
        (
            {"reward": "energy_cost"},
            {"power": {"node_watts": 9}, "space": {"price.flat": [1, 2]}},
            "needs the effect price",
        ),
        ({"settings": {"place": "fault-aware"}}, {"io": True}, "needs the effect 'failures'"),
    ],
)
def test_what_a_study_refuses_before_it_trains(tmp_path, agent, keys, message):
    with pytest.raises(InputError, match=message):
        load_plan(training(tmp_path, agent, **keys))
