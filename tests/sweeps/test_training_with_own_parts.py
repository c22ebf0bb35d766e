"""Training on users' rewards and features."""

from pathlib import Path

import pytest

import policies
import schedlab
from sim_engine import InputError, simulate
from sweeps.loading import load_plan
from sweeps.stored.folder import OWN_OBJECTIVES, TRAINING_RUNS
from sweeps.training.periods import part_of
from sweeps.training.records import training_tables
from tests.support.agents import train
from tests.support.studies import run_here, write_study

EXAMPLE = Path(__file__).parents[2] / "conf" / "examples" / "own_reward.yaml"

PARTS = """
import schedlab

@schedlab.feature(compiled=False)
def has_gpus(job):
    return job.gpus > 0

@schedlab.feature(compiled=False)
def is_listed(job):
    return job.burst_buffer + job.ssd + (job.comm_class == "a")

@schedlab.reward(compiled=False)
def gpus_first(job):
    return job.gpus

@schedlab.metric(better="higher")
def lead(jobs):
    wait, has_gpus = jobs["wait"].to_numpy(), jobs["gpus"].to_numpy() > 0
    return (wait[~has_gpus].mean() - wait[has_gpus].mean()) / (1 + wait.mean()) - 5
"""
LOG = {
    "generate": {"jobs": 1500, "machine_size": 32, "load": 1.0},
    "add": {"gpus": {"amount": 1, "share": 0.3, "per": "job"}},
}
SMALL = {"observation": "jobs", "network": "kernel", "window": 8, "hidden": [8], "episode_jobs": 100, "validations": 3}


def study(folder, *agents):
    (folder / "mine.py").write_text(PARTS)
    training = {"every_agent": SMALL, "agents": list(agents)}
    keys = {"workloads": [LOG], "plugins": ["mine.py"], "training": training}
    return write_study(folder, periods=None, space=None, policy=None, **keys)


@pytest.mark.slow
def test_agents_learn_a_users_reward_but_only_with_the_feature_that_it_depends_on():
    """Which jobs have GPUs is drawn at random, so nothing else tells them apart."""
    plan, waits = load_plan(EXAMPLE), {}
    for item in train(plan).finals:
        weights = item.run.weights()
        assert list(weights.features) == ([] if item.agent == "blind" else ["has_gpus"])
        metrics = simulate(part_of(plan, 0, "held_out"), policies.make(weights.reference("a.safetensors"))).metrics
        waits[item.agent] = metrics["gpu_wait"] / metrics["mean_wait"]
    assert max(waits["seeing"], waits["per-job"]) < 0.6
    assert waits["blind"] > 0.8


@pytest.mark.slow
def test_a_step_reward_and_a_negative_metric_that_is_better_when_higher(tmp_path):
    agents = [
        {"name": "pg", "reward": "gpus_first", "features": "has_gpus", "updates": 12, "learning_rate": 0.05},
        {"name": "es", "reward": "lead", "episodes": 6, "updates": 10, "space": {"features": ["", "has_gpus"]}},
    ]
    tables = training_tables(train(load_plan(study(tmp_path, *agents))))
    for row in tables[OWN_OBJECTIVES].to_pylist():
        assert row["trained"] > row["random"]
        assert row["beats_random"]
        assert (row["trained"] < 0) == (row["reward"] == "lead")
    assert "has_gpus" in tables[TRAINING_RUNS].to_pylist()[-1]["searched"]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"features": ["has_gpu"]}, "features: there is no feature 'has_gpu'. Did you mean 'has_gpus'"),
        ({"space": {"features": ["", "has_gpus,zzz"]}}, "space.features: there is no feature 'zzz'"),
        ({"features": "has_gpus,has_gpus"}, "features: a feature appears twice"),
        ({"features": ["is_listed"]}, "mine.py, line 10: job.comm_class needs the column"),
        ({"reward": "gpu_first"}, "reward: there is no reward 'gpu_first'. Did you mean 'gpus_first'"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, agent, message):
    with pytest.raises(InputError, match=rf"study.yaml, line \d+: training.*{message}"):
        run_here(study(tmp_path, {"name": "es", **agent}), tmp_path / "out")


CELL = """
import numpy as np
SCALE = 2.0
schedlab.feature(lambda job: job.gpus / SCALE, name="gpus", compiled=False)

@schedlab.feature(compiled=False)
class Ended:
    def __init__(self, step: float = 0.01):
        self.count, self.step = 0, step
    def on_end(self, job):
        self.count += self.step
    def __call__(self, cluster):
        return self.count

@schedlab.reward(per="job", compiled=False)
def waits(job):
    return -job.wait

@schedlab.feature(compiled=False)
def width(job):
    return job.size

@schedlab.agent(observation="jobs", window=4, features=["width"])
def widest(observation, mask):
    return np.argmax(np.where(mask, observation[:, -1], -np.inf))
"""


@pytest.mark.slow
def test_parts_from_a_notebook_go_where_weights_and_agents_need_them(notebook, tmp_path):
    notebook.run(CELL)
    keys = {"workloads": [LOG], "tracking": {"enabled": False}, "baselines": ["easy"]}
    agent = SMALL | {"name": "es", "features": ["gpus", "ended"], "reward": "waits", "updates": 1, "episodes": 1}
    trained = schedlab.sweep(keys | {"training": {"agents": [agent]}}, out="a", workers=0)
    keys["baselines"] = ["a/weights/es-0.safetensors", "widest"]
    weights, _ = schedlab.sweep(keys, out="b", workers=0).baselines["held_out_mean_wait"].to_pylist()
    assert weights == trained.baselines["held_out_mean_wait"].to_pylist()[-1]
    assert policies.make(keys["baselines"][0]).build()  # the cell's own features are those of training
    copies = "".join(path.read_text() for path in (tmp_path / "b" / "inputs").glob("*.py"))
    assert all(name in copies for name in ("SCALE", "class Ended", "def width"))
    notebook.run("SCALE = 3.0")
    with pytest.raises(InputError, match=r"feature 'gpus', but the one at .* has other code or data"):
        schedlab.sweep(keys, out="d", workers=0)


def test_episodes_cannot_be_weighed_against_a_baseline_on_another_machine(tmp_path):
    keys = {
        "baselines": [{"name": "easy", "machine.max_running": 4, "label": "capped"}],
        "training": {"agents": ["es"]},
    }
    keys["constraints"] = [{"metric": "max_wait", "max": 1, "relative_to": "capped"}]
    with pytest.raises(InputError, match="penalty: a constraint is relative to 'capped', whose machine is not"):
        run_here(write_study(tmp_path, machine={"size": 32}, **keys), tmp_path / "out")
