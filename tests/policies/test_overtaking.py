"""The bound on how far an agent overtakes, in the compiled loop, the environment and users' agents."""

import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import policies
from policies.learning.episodes import Episodes, episode_at, with_tail
from policies.learning.rollouts import RolloutPolicy, roll_out
from sim_engine import InputError, generate_workload, read_machine, simulate
from tests.support.agents import design_of, some_weights
from tests.support.workloads import crowded, jobs, starts, untied

NAME = "policies:schedlab/Scheduling-v0"
SAMPLE = Path(__file__).parents[1] / "samples" / "weights-3"
BUSY = generate_workload(200, 16, load=1.2, users=4)
STREAM = jobs(1, (0, 10, 1), (1, 1000, 1), *((10 * at + 2, 10, 1) for at in range(100)))  # short jobs keep coming


def played(env, choose):
    (seen, info), is_over, steps = env.reset(), False, []
    while not is_over:
        steps.append((info, seen[info["action_mask"]]))
        seen, _, is_over, _, info = env.step(choose(int(info["action_mask"].sum())))
    return steps, env.result.jobs["start"].to_numpy()


@pytest.mark.parametrize("order", ["fcfs", "sjf", "wfp3"])
@pytest.mark.parametrize("seed", range(6))
def test_the_window_holds_exactly_the_jobs_within_the_horizon_of_the_oldest(seed, order):
    workload, random = untied(seed), np.random.default_rng(seed)
    horizon, submit = random.uniform(20, 300), workload.submit
    options = {"observation": "jobs", "window": 50, "horizon": horizon, "settings": {"order": order}}
    steps, start = played(gymnasium.make(NAME, workload=workload, **options), random.integers)
    firsts = {info["time"]: rows for info, rows in reversed(steps) if not info["backfilling"]}
    narrowed = 0
    for now, rows in firsts.items():
        offered = np.sort(now - 6 * 3600 * rows[:, 0].astype(float) / (1 - rows[:, 0]))
        waiting = submit[(submit <= now) & (start >= now)]
        assert all(start[(submit < offered[0] - 0.01)] <= now)  # older ones have started without a choice
        waiting = waiting[waiting > offered[0] - 0.01]
        assert offered == pytest.approx(waiting[waiting <= waiting[0] + horizon], abs=0.01)
        narrowed += len(offered) < len(waiting)
    assert narrowed


@pytest.mark.parametrize("seed", range(20))
def test_where_nothing_can_backfill_no_job_starts_before_one_from_over_a_horizon_earlier(seed):
    workload = crowded(seed, 60, machine_size=2, span=60)
    workload = jobs(1, *zip(workload.submit, workload.runtime, [1] * 60, strict=True))
    horizon, order = 10 * (seed % 7), ("fcfs", "ljf")[seed % 2]
    trained = some_weights("es", settings={"backfill.horizon": horizon, "order": order})
    for name, settings in ((trained.reference("a.safetensors"), {}), ("random-agent", {"backfill.horizon": horizon})):
        start = np.array(starts(workload, name, settings, seed=seed))
        lead = (workload.submit[:, None] - workload.submit)[start[:, None] < start]
        assert lead.max() <= horizon
    assert lead.max() > horizon - 20


def test_backfilling_stays_free():
    workload = jobs(4, (0, 1000, 3), (1, 10, 4), (900, 10, 1))
    assert starts(workload, "random-agent", {"backfill.horizon": 0}) == [0, 1000, 900]


def test_a_job_that_a_usage_limit_holds_back_narrows_no_window():
    workload = jobs(4, (0, 5000, 1, 5000, 1), (1, 10, 1, 10, 1), (900, 10, 1, 10, 2))
    workload = workload.on(read_machine({"user_max_running": 1}))
    assert starts(workload, "random-agent", {"backfill.horizon": 60}) == [0, 5000, 900]


def test_a_users_agent_is_bound_as_in_the_environment_and_may_have_a_horizon_of_its_own(plugin):
    plugin(
        "@agent(horizon=50)\ndef last(observation, mask):\n    return mask.sum() - 1\n"
        "@agent(horizon=50)\ndef own(observation, mask, horizon: int = 99):\n    return min(horizon, mask.sum() - 1)\n"
    )
    env = gymnasium.make(NAME, workload=STREAM, observation="jobs", horizon=50)
    expected = played(env, lambda count: count - 1)[1].tolist()
    assert starts(STREAM, "last") == starts(STREAM, "own") == expected
    assert (expected[1], starts(STREAM, "last", {"backfill.horizon": "inf"})[1]) == (60, 1010)
    assert starts(STREAM, "own", {"backfill.horizon": 0}) == starts(STREAM)
    with pytest.raises(InputError, match="horizon: 'soon' is not a duration"):
        gymnasium.make(NAME, horizon="soon")


def test_weights_of_version_3_keep_their_bound_and_those_without_one_keep_their_version():
    path = SAMPLE / "pg.safetensors"
    assert starts(BUSY, path) == json.loads((SAMPLE / "starts.json").read_text())
    assert starts(BUSY, path) != starts(BUSY, path, {"backfill.horizon": "inf"})
    assert rb"\"version\": 3" in some_weights("pg", settings={"backfill.horizon": 5}).content
    assert rb"\"version\": 1" in (plain := some_weights("pg")).content
    assert policies.make(plain.reference("a.safetensors")).settings["backfill.horizon"] == math.inf


def test_a_tail_shows_the_whole_wait_of_a_job_that_is_passed_over():
    policy = RolloutPolicy(design_of("pg"), None, {}, teacher="sjf", horizon=150)
    cut, followed = (roll_out(episode_at(STREAM, 0, 12, tail), policy, ["max_wait"]).metrics for tail in (0, 150))
    assert (cut["jobs"], cut["max_wait"], followed["jobs"], followed["max_wait"]) == (12, 109, 12, 159)


@pytest.mark.parametrize("source", ["real", "sampled"])
def test_every_episode_has_its_tail_even_at_the_end_of_a_log(source):
    for seed in range(40):
        episode = Episodes(STREAM).draw(source, 40, seed, tail=100)
        assert len(episode) - episode.cooldown_jobs == 40
        assert 0 < episode.submit[-1] - episode.submit[39] <= 100
    assert [with_tail(STREAM, tail).cooldown_jobs for tail in (0, 100, math.inf)] == [0, 10, 25]
    assert simulate(with_tail(STREAM, 100), policies.make("easy")).metrics["jobs"] == 92
