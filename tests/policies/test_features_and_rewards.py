"""Users' features and rewards, in the environment, in compiled rollouts and in stored weights."""

import json
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import policies
from policies.learning.rollouts import RolloutPolicy, roll_out
from policies.registry import FEATURES
from sim_engine import InputError, PolicyError, generate_workload
from tests.support.agents import HOUR, SCENE, design_of, noise
from tests.support.machines import MACHINES, demanding, on, with_columns
from tests.support.workloads import crowded, starts

NAME = "policies:schedlab/Scheduling-v0"
SAMPLE = Path(__file__).parents[1] / "samples" / "weights-2"
BUSY = with_columns(generate_workload(200, 16, load=1.2, users=4), qos=["high", "low", "low", "low"] * 50)

PARTS = """
from collections import defaultdict

@feature({0})
def room(job, cluster):
    return cluster.free - job.size + 100 * cluster.fits(job) + 1000 * len(cluster.queue())

@feature({0})
class Ended:
    def __init__(self):
        self.count = defaultdict(int)
    def on_end(self, job):
        self.count[job.user] += 1
    def __call__(self, job):
        return self.count[job.user] + 0.5 * (job.qos == "high")

@reward({0})
def idle(cluster):
    return -cluster.free

@reward(per="job", {0})
def slowdown(job):
    return -job.wait / job.runtime
"""
PYTHON = PARTS.format("compiled=False")


def episode(env):
    """The observations, the rewards and the times of an agent that always takes the first job."""
    (observation, info), steps, is_over = env.reset(seed=0), [], False
    while not is_over:
        following, reward, is_over, _, after = env.step(0)
        steps.append((observation, reward, info["time"]))
        observation, info = following, after
    return map(np.array, zip(*steps, strict=True))


@pytest.mark.parametrize(("observation", "width"), [("running", 4), ("nodes", 4), ("jobs", 8), ("history", 12)])
def test_features_end_each_row_and_change_nothing_else(plugin, observation, width):
    plugin(PYTHON)
    options = {"workload": with_columns(SCENE, qos=["low"] * 3 + ["high", "low"]), "observation": observation}
    env = gymnasium.make(NAME, window=4, features=["room", "ended"], **options)
    (seen, _, times), (plain, *_) = episode(env), episode(gymnasium.make(NAME, window=4, **options))
    seen, plain, step = seen.reshape(len(seen), -1), plain.reshape(len(seen), -1), 2 if observation == "nodes" else 1
    rows = seen[:, : 4 * (width + 2 * step)].reshape(len(seen), 4, -1)
    assert (np.hstack([rows[:, :, :width].reshape(len(seen), -1), seen[:, rows[0].size :]]) == plain).all()
    scene = rows[list(times).index(6 * HOUR), :, width::step]  # 4 processors are free, for jobs of 8, 1 and 3
    assert scene.tolist() == [[2996, 0], [3103, 0.5], [3101, 0], [0, 0]]
    with warnings.catch_warnings(action="error"):
        check_env(env)


@pytest.mark.slow
def test_compiled_and_python_code_agree_with_each_other_with_rollouts_and_with_the_schedule(plugin):
    workload, rewards, found = BUSY.window(BUSY.submit[20], np.inf, warmup=1e9), ["idle", "slowdown"], []
    design = design_of("es", observation="jobs", window=6, features="room,ended")
    for text in (PARTS.format(""), PYTHON):
        plugin(text)
        options = {"observation": "jobs", "window": 6, "features": ["room", "ended"], "reward": rewards}
        seen, paid, times = episode(env := gymnasium.make(NAME, workload=workload, **options))
        played = roll_out(workload, RolloutPolicy(design, None, {}), rewards, keep=True)
        assert (played.experience.rows == seen[seen[:, :, 2] > 0]).all()
        assert played.experience.rewards == pytest.approx(paid, rel=1e-5)
        assert played.scores[1] == pytest.approx(paid[:, 1].sum())
        found.append((seen.tolist(), paid.tolist()))
    assert found[0] == found[1]
    assert env.result.jobs["start"].to_pylist() == starts(workload)
    submit, start, end = (env.result.jobs[name].to_numpy()[20:] for name in ("submit", "start", "end"))
    steps = np.searchsorted(times[1:], end)
    assert -paid[:, 1] == pytest.approx(np.bincount(steps, (start - submit) / (end - start), len(times)), abs=1e-6)
    assert (-paid[:, 0] == np.round((seen[:, 0, 8] + 16 * seen[:, 0, 2]) % 100)).all()
    assert seen[:, :, 9].max() > 20


@pytest.mark.parametrize("machine", ["pools", "whole nodes", "shared nodes"])
def test_looking_at_the_cluster_in_mid_pass_changes_no_schedule(plugin, machine):
    plugin(
        "@feature(compiled=False)\n"
        "def curious(cluster):\n"
        "    waiting = [(cluster.earliest(job), cluster.fits(job)) for job in cluster.queue()]\n"
        "    return len(waiting) + sum(map(cluster.planned_end, cluster.running())) + cluster.free_of('cores')\n"
    )
    for seed in range(6):
        workload = on(demanding(seed, 60), MACHINES[machine])[0]
        tuple(episode(env := gymnasium.make(NAME, workload=workload, features=["curious"])))
        assert env.result.jobs["start"].to_pylist() == starts(workload)


def test_a_metric_is_a_reward_and_other_metrics_are_left_alone(plugin):
    plugin(
        "from schedlab import metric\n"
        "@metric(better='higher')\ndef early(jobs): return -jobs['wait'].to_numpy().max()\n"
        "@metric\ndef broken(jobs): return 1 / 0\n"
    )
    env = gymnasium.make(NAME, workload=BUSY, reward="early")
    _, paid, _ = episode(env)
    assert paid.tolist() == [0] * (len(paid) - 1) + [-env.result.metrics["max_wait"]]


@pytest.mark.parametrize(
    ("declaration", "arguments", "value", "message"),
    [
        ("feature", "job", "job.runtime", "line 5: .*job.runtime is hidden"),
        ("feature(compiled=False)", "job", "job.recorded_wait", "line 5: job.recorded_wait is hidden"),
        ("feature(compiled=False)", "cluster", "cluster.queue()[0].runtime", "line 5: job.runtime is hidden"),
        ("feature(compiled=False)", "job", "job.account == 'a'", "line 5: job.account needs the column"),
        ("feature(name='oracle-a')", "job", "job.runtime", "a feature cannot be an oracle"),
        ("feature", "job, cluster", "cluster.start(job)", "line 5: cluster.start is only for a backfill"),
        ("feature(compiled=False)", "cluster", "cluster.wake_at(9)", "line 5: cluster.wake_at is only for a backfill"),
        ("feature(compiled=False)", "job", "math.nan", r"line 3: 'mine' returned nan for job \d+ at time"),
        ("feature(compiled=False)", "job", "1e300", "'mine' returned 1e\\+300"),
        ("feature(compiled=False)", "job", "[1, 2]", "it must return a number"),
        ("feature", "cluster, job", "0", "must take the job first"),
        ("feature", "job, scale: float", "0", "nothing can set the parameter 'scale'"),
        ("feature(name='mind')", "job", "0", "there is no feature 'mine'. Did you mean 'mind'"),
        ("reward(compiled=False)", "job", "job.runtime", "line 5: job.runtime is hidden"),
        ("reward(compiled=False)", "job", "1 / 0", "line 5: ZeroDivisionError"),
        ("reward(per='job')", "job, cluster", "0", "must take only the job"),
        ("reward(per='step')", "job", "0", "cannot have per='step'"),
        ("reward(name='mean_wait')", "job", "0", "the name of a built-in reward or of a metric"),
    ],
)
def test_mistakes(plugin, declaration, arguments, value, message):
    options = {"features": ["mine"]} if declaration.startswith("feature") else {"reward": "mine"}

    def play():
        plugin(f"@{declaration}\ndef mine({arguments}):\n    return {value}\n")
        episode(gymnasium.make(NAME, workload=crowded(1, span=80), **options))

    with pytest.raises((InputError, PolicyError), match=message):
        play()


@pytest.mark.slow
def test_weights_of_version_2_run_only_with_their_features(plugin):
    path, text = SAMPLE / "es.safetensors", (SAMPLE / "features.py").read_text()
    with pytest.raises(InputError, match="trained with your feature 'of_free', which is not declared here"):
        starts(BUSY, path)
    changes = [("part + rest", "part + rest + 1"), ("86_400.0", "86_401.0"), ('"day": 24', '"day": 12'), ("% D", "+ D")]
    for old, new in changes:
        plugin(text.replace(old, new))
        with pytest.raises(InputError, match=r"mine.py, line \d+ has other code or data"):
            starts(BUSY, path)
    restyled = text.replace("(job, cluster):", '(job: Job, cluster) -> float:\n    """Words."""  # and more\n')
    plugin(f"size = free = now = 3\n{restyled}")
    assert starts(BUSY, path) == json.loads((SAMPLE / "starts.json").read_text())
    design = policies.make(path).weights.design
    played = roll_out(BUSY, RolloutPolicy(design, noise(design), {}), ["mean_wait"])
    assert played.metrics["mean_wait"] == pytest.approx(np.mean(starts(BUSY, path) - BUSY.submit))


def test_a_file_lists_its_parts_and_takes_them_with_it(plugin, schedlab):
    path = plugin(PYTHON)
    listed = json.loads(schedlab("list", "--plugin", path, "--json").out)
    assert {"room", "ended"} <= listed["features"].keys()
    assert (listed["rewards"]["idle"]["per"], listed["rewards"]["slowdown"]["per"]) == ("action", "job")
    plugin("")
    assert "room" not in FEATURES
