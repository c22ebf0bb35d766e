import math
import sys
import warnings
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from policies.learning.observations.observer import TIME_SCALE
from sim_engine import InputError, generate_workload, read_workload
from tests.support.agents import HOUR, SCENE
from tests.support.machines import MACHINES, demanding, on, with_columns
from tests.support.slow_machine import SlowMachine
from tests.support.system import run
from tests.support.workloads import crowded, jobs, starts

NAME = "policies:schedlab/Scheduling-v0"


def play(env, choose, **reset):
    """Every (observation, reward) of an episode."""
    observation, info = env.reset(**reset)
    steps, over = [], False
    while not over:
        following, reward, over, _, info = env.step(choose(observation, info["action_mask"]))
        steps.append((observation, reward))
        observation = following
    return steps


def first(observation, mask):
    return 0


def last(observation, mask):
    return mask.sum() - 1


def at_the_scene(**options):
    env = gymnasium.make(NAME, workload=SCENE, window=4, **options)
    observation, info = env.reset()
    while info["time"] < 6 * HOUR:
        observation, _, _, _, info = env.step(0)
    return env, observation


@pytest.mark.parametrize("observation", ["running", "nodes", "jobs", "resources", "history"])
def test_gymnasiums_own_checker(observation):
    env = gymnasium.make(NAME, workload=generate_workload(600, 32, load=0.9), observation=observation, episode_jobs=100)
    with warnings.catch_warnings(action="error"):
        check_env(env)
    assert all(seen in env.observation_space for seen, _ in play(env, last, seed=1))


@pytest.mark.slow
def test_it_is_found_whichever_is_imported_first():
    for modules in ("gymnasium", "policies, gymnasium"):
        program = f"import {modules}; print(gymnasium.make({NAME!r}).action_space)"
        assert run(sys.executable, "-c", program).stdout == "Discrete(50)\n"


@pytest.mark.parametrize("settings", [{}, {"order": "wfp3", "estimate": "scaled", "estimate.factor": 0.5}])
@pytest.mark.parametrize("machine", [None, *MACHINES])
def test_action_0_is_easy(machine, settings):
    workload, _ = on(demanding(3, 200), MACHINES.get(machine, {}))
    env = gymnasium.make(NAME, workload=workload, window=5, settings=settings)
    assert len(play(env, first)) > 10
    assert env.result.jobs["start"].to_pylist() == starts(workload, "easy", settings)


@pytest.mark.slow
def test_action_0_is_easy_on_kth(data):
    env = gymnasium.make(NAME, workload="kth-sp2")
    play(env, first)
    assert env.result.jobs["start"].to_pylist() == starts(read_workload("kth-sp2"))


@pytest.mark.parametrize("machine", [None, "pools", "shared nodes", "everything"])
def test_other_choices_against_the_slow_model(machine):
    """The slow model books the reservation and tests every backfill against it."""
    workload, described = on(demanding(4, 40), MACHINES.get(machine, {}))
    slow = SlowMachine(workload, described)

    def select():
        while offer := [job for job in slow.queue if slow.within_limits(job) and job not in slow.booked]:
            offer = [job for job in offer if not slow.booked or slow.stay_at(job, slow.now)][:3]
            if not offer:
                break
            if not slow.try_start(offer[-1]):
                slow.booked[offer[-1]] = slow.earliest(offer[-1])
        slow.booked = {}

    env = gymnasium.make(NAME, workload=workload, window=3)
    play(env, last)
    assert [[start] for start in env.result.jobs["start"].to_pylist()] == slow.run(select)
    assert env.result.jobs["start"].to_pylist() != starts(workload)


def test_the_three_observations():
    window = [[0.8, 1 / 4, 0, 1 / 2], [0.1, 1 / 2, 0, 0], [0.3, 1 / 3, 0, 0], [0, 0, 0, 0]]
    nodes = [*np.reshape(window, (8, 2)), *[[1, 0]] * 4, *[[0, 1 / 2]] * 4, *[[0, 3 / 4]] * 2]
    assert at_the_scene(observation="nodes")[1] == pytest.approx(np.array(nodes))
    assert at_the_scene(slots=3)[1] == pytest.approx([*np.ravel(window), 0.4, 1 / 2, 0.2, 3 / 4, 0, 0, 0.4, 0, 0])
    assert at_the_scene(slots=1)[1] == pytest.approx([*np.ravel(window), 0.4, 1 / 2, 0.4, 0.2, 0])
    rows = [
        [1 / 2, 1 / 4, 0.8, 0, 2 / 52, 0, 0, 0],
        [0, 1 / 2, 0.1, 0, 1 / 51, 0, 0, 1],
        [0, 1 / 3, 0.3, 0, 0, 0, 0, 1],
    ]
    assert at_the_scene(observation="jobs")[1] == pytest.approx(np.array([*rows, [0] * 8]))


def test_running_slots_hold_all_that_the_nodes_do_in_a_length_that_no_machine_changes():
    workload = generate_workload(300, 24, load=0.9)
    slots, nodes = (
        play(gymnasium.make(NAME, workload=workload, observation=kind), last) for kind in ("running", "nodes")
    )
    for (short, _), (long, _) in zip(slots, nodes, strict=True):
        sizes, times = short[200:-3].reshape(-1, 2).T
        assert (
            np.repeat([0, *times], np.rint(24 * np.array([short[-3], *sizes])).astype(int)).tolist()
            == long[100:, 1].tolist()
        )
    assert gymnasium.make(NAME, workload=replace(workload, machine_size=10**6)).observation_space.shape == short.shape
    assert TIME_SCALE == 6 * HOUR  # as the manual says


@pytest.mark.parametrize("observation", ["running", "nodes", "jobs", "resources", "history"])
def test_an_agent_sees_neither_true_run_times_nor_later_jobs(observation):
    workload = with_columns(crowded(2, 100, span=200), memory=np.arange(100) * 2.0**30)
    moment = workload.submit[50]
    runs_on = np.array(starts(workload)) + np.minimum(workload.runtime, workload.limit) > moment
    table = workload.jobs.set_column(2, "runtime", [np.where(runs_on, 1e6, workload.runtime)])
    changed = replace(workload, jobs=table.slice(0, np.searchsorted(workload.submit, moment, "right")))

    def seen(workload):
        env = gymnasium.make(NAME, workload=workload, observation=observation)
        values, info = env.reset()
        while info["time"] <= moment:
            yield values.tolist()
            values, _, _, _, info = env.step(0)

    assert len(list(seen(workload))) > 5
    assert list(seen(workload)) == list(seen(changed))


def test_rewards():
    rewards = ["capability", "capacity", "max_wait"]
    assert at_the_scene(reward=rewards)[0].step(0)[1] == pytest.approx(
        [(0.6 + 1 + 0.8) / 3, -(1 / 2 + 1 / 6 + 1 / 3) / 3, 0]
    )
    assert at_the_scene(reward=rewards)[0].step(2)[1] == pytest.approx([(0.9 + 0 + 0.3) / 3, -(1 / 2 + 1 / 6) / 2, 0])
    for name, sign in (("mean_wait", -1), ("utilization", 1)):
        env = gymnasium.make(NAME, workload=crowded(1), reward=name)
        *earlier, final = (reward for _, reward in play(env, last))
        assert (set(earlier), final) == ({0}, sign * env.result.metrics[name])


def test_the_starvation_guard():
    """An agent that always takes the newest job starves the wide one."""
    workload = jobs(2, (0, 15, 1), (1, 10, 2), *[(5 + 10 * at, 15, 1) for at in range(50)])
    for starvation, expected in ((math.inf, 510), ("1m", 70)):
        env = gymnasium.make(NAME, workload=workload, starvation=starvation)
        play(env, last)
        assert env.result.jobs["start"][1].as_py() == expected


def test_episodes_are_seeded_slices():
    env = gymnasium.make(NAME, workload=generate_workload(2000, 32, load=0.9), episode_jobs=64)

    def ids(**reset):
        play(env, first, **reset)
        return env.result.jobs["job_id"].to_pylist()

    assert ids(seed=1) == ids(seed=1) != ids()
    assert ids(options={"first_job": 1936}) == list(range(1937, 2001))


def test_masked_actions_and_an_episode_with_nothing_to_decide():
    env, _ = at_the_scene()
    assert env.action_masks().tolist() == [True, True, True, False]
    observation, _, _, _, info = env.step(3)
    assert (info["masked"], info["backfilling"], observation.tolist()) == (
        True,
        True,
        at_the_scene()[0].step(0)[0].tolist(),
    )
    lonely = gymnasium.make(NAME, workload=jobs(1, (0, 5, 1)), reward="makespan")
    assert [reward for _, reward in play(lonely, last)] == [-5]
    with pytest.raises(gymnasium.error.ResetNeeded):
        lonely.step(0)


@pytest.mark.parametrize("reward", ["mean_wait", ["capability", "mean_wait"]])
def test_the_vector_environment_equals_gymnasiums(reward):
    options = {"workload": generate_workload(2000, 16, load=0.95), "episode_jobs": 30, "window": 4}
    ours = gymnasium.make_vec(NAME, 3, reward=reward, **options)
    theirs = gymnasium.make_vec(NAME, 3, vectorization_mode="sync", reward="mean_wait", **options)
    assert (ours.reset(seed=5)[0] == theirs.reset(seed=5)[0]).all()
    ended = 0
    for actions in np.random.default_rng(0).integers(0, 4, (60, 3)):
        (observations, rewards, over, _, info), expected = ours.step(actions), theirs.step(actions)
        assert (observations == expected[0]).all()
        assert (rewards.reshape(3, -1)[:, -1].tolist(), over.tolist()) == (expected[1].tolist(), expected[2].tolist())
        assert (ours.action_masks() == expected[4]["action_mask"]).all()
        assert info.keys() == expected[4].keys()
        ended += over.sum()
    assert ended > 3
    with pytest.raises(InputError, match="give 3 whole numbers"):
        ours.step([0, 0, 4])
    with pytest.raises(InputError, match="there are 2 seeds"):
        ours.reset(seed=[1, 2])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_partial_resets_in_each_mode_equal_gymnasiums(mode):
    options = {"workload": generate_workload(2000, 16, load=0.95), "episode_jobs": 30, "window": 4}
    ours = gymnasium.make_vec(NAME, 3, reward=["capability", "mean_wait"], autoreset_mode=mode.value, **options)
    theirs = SyncVectorEnv([lambda: gymnasium.make(NAME, reward="mean_wait", **options)] * 3, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    random, paid = np.random.default_rng(0), 0
    for actions in random.integers(0, 4, (80, 3)):
        (observations, rewards, *rest), expected = ours.step(actions), theirs.step(actions)
        assert repr((observations.tolist(), rewards[:, 1], *rest)) == repr((expected[0].tolist(), *expected[1:]))
        paid += np.count_nonzero(rewards[:, 1])
        mask = (random.random(3) < 0.03) | (expected[2] & (mode is AutoresetMode.DISABLED))
        if mask.any():
            given = {"reset_mask": mask}
            assert data_equivalence(ours.reset(options=given), theirs.reset(options=dict(given)), exact=True)
            assert "reset_mask" in given
    assert paid > 3


def test_partial_resets_reach_wrappers_and_mistakes_move_nothing():
    envs = gymnasium.make_vec(NAME, 2, workload=crowded(1), autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(gymnasium.error.ResetNeeded, match="the first reset must begin every episode"):
        envs.reset(options={"reset_mask": [True, False]})
    counted = RecordEpisodeStatistics(envs)
    counted.reset()
    counted.step(np.array([0, 0]))
    for wrong in ([1, 0], [True], [False, False], None):
        with pytest.raises(InputError, match="give 2 booleans"):
            envs.reset(options={"reset_mask": wrong})
    counted.reset(options={"reset_mask": np.array([True, False])})
    assert counted.episode_lengths.tolist() == [0, 1]
    while not envs.step([0, 0])[2].any():
        pass
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"the episodes \[1\] have ended"):
        envs.step([0, 0])
    envs.reset(options={"reset_mask": [False, True]})
    assert envs.step([0, 0])[2].tolist() == [True, False]
    with pytest.raises(InputError, match="Did you mean 'SameStep'"):
        gymnasium.make_vec(NAME, 2, autoreset_mode="same_step")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": "node"}, "Did you mean 'nodes'"),
        ({"reward": ["capability", "mean_weight"]}, "Did you mean 'mean_wait'"),
        ({"reward": []}, "there is no reward"),
        ({"reward": None}, "there is no reward None"),
        ({"reward": [["goal"]]}, "there is no reward"),
        ({"observation": ["jobs"]}, "there is no observation"),
        ({"settings": "sjf"}, "settings is 'sjf'; give keys with values"),
        ({"window": 0}, "window is 0"),
        ({"window": 10**8}, "over 10,000,000 numbers"),
        ({"episode_jobs": 6}, "episode_jobs is 6, but workload has 5"),
        ({"starvation": "soon"}, "starvation: 'soon' is not a duration"),
        ({"settings": {"backfill.depth": 2}}, "takes the place of 'backfill'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(NAME, workload=SCENE, **options)


@pytest.mark.parametrize("action", [-1, 4, 0.5, "0", [0, 1]])
def test_bad_actions(action):
    with pytest.raises(InputError, match="it must be a whole number from 0 to 3"):
        at_the_scene()[0].step(action)
