"""Decisions per second of compiled rollouts on one core, and the time of `make train`."""

import tempfile

from benchmarks.measuring import CONF, SCHEDLAB, best_time, run_process, show
from policies.common.demands import PROCESSORS
from policies.learning.algorithms import AGENTS
from policies.learning.episodes import episode_at
from policies.learning.learners.learner import untrained
from policies.learning.rollouts import RolloutPolicy, roll_out
from sim_engine import Workload, read_workload
from sweeps.loading import open_folder
from sweeps.stored.folder import TRAINING_RUNS

_STUDY = CONF / "train.yaml"


def _rate(name: str, episodes: list[Workload]) -> float:
    """As in training: actions are sampled and recorded, and set-up and each episode's metrics are included."""
    recipe = AGENTS[name].recipe
    design = recipe.design((PROCESSORS,))
    policy = RolloutPolicy(design, untrained(design, 0), {}, samples=True)

    def decisions() -> int:
        return sum(roll_out(episode, policy, recipe.reward, keep=True).decisions for episode in episodes)

    return decisions() / best_time(decisions, 3)


def main() -> None:
    kth = read_workload("kth-sp2")
    segments = [episode_at(kth, first, 256) for first in range(0, len(kth) - 256, 256)]
    for name in ("rlscheduler", "es", "pg", "dql", "dras-pg", "dras-dql", "mrsch"):
        for label, episodes in (("the whole log", [kth]), ("256 jobs", segments)):
            target = 50_000 if name == "rlscheduler" else None
            show(f"{name}, episodes of {label}", _rate(name, episodes), "decisions/s", at_least=target)
    with tempfile.TemporaryDirectory() as scratch:
        usage = run_process([*SCHEDLAB, "train", _STUDY, "--out", scratch])
        (run,) = open_folder(scratch).read(TRAINING_RUNS).to_pylist()
    show("make train, with Ray's start, the report and MLflow", usage.seconds, "s", at_most=180)
    show("its gain in fitness on the validation period", run["validation"] - run["untrained_validation"], "")
