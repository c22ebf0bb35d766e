"""Why the agents of CQGym and DRAS learn EASY in their published form, and what each change to that form gains.

Nothing here reads a held-out period.
"""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import yaml

from benchmarks.measuring import show
from policies import make
from policies.common.demands import PROCESSORS
from policies.learning.algorithms import AGENTS, read_recipe
from policies.learning.environment import SchedulingEnv
from policies.learning.episodes import episode_at, with_tail
from policies.learning.learners.learner import untrained
from policies.learning.observations.history import CONTEXT, PER_JOB
from policies.learning.rollouts import RolloutPolicy, roll_out
from sim_engine import Workload, read_workload, simulate
from sim_engine.base.units import DAY, HOUR
from sweeps.evaluation.tasks import Evaluator
from sweeps.loading import load_plan
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.periods import Histories
from sweeps.training.run import TrainingRun

_SLOWDOWN = "mean_bounded_slowdown"
_JOBS, _EPISODES = 256, 24
_FRESH = range(5, 13)  # replicas of the validation period that choose no checkpoint

_FORMS: dict[str, dict[str, Any]] = {
    "published": {"published": True, "validations": 8},
    "dense": {"network": "window", "hidden": (64, 32), "learning_rate": 0.003},
    "default": {},
}
_ONLY_PG: dict[str, dict[str, Any]] = {
    "capability": {"reward": "capability"},
    "discount per action": {"discount": 0.6, "horizon": 0, "repeats": 1, "episodes": 16},
    "no bound": {"overtaking_horizon": "inf"},
}


def _greedy(env: SchedulingEnv, first: int) -> tuple[float, float]:
    """The mean reward if every action earns the most that it can, and the share of those that are EASY's."""
    (seen, info), is_over, rewards, actions = env.reset(options={"first_job": first}), False, [], []
    while not is_over:
        rows = seen[:-CONTEXT].reshape(-1, PER_JOB)[info["action_mask"]].astype(float)
        (_, _, of_longest, _, size, fits, *_), longest = rows.T, DAY * seen[-2] / (1 - seen[-2])
        actions.append(int(np.argmax(size * (1 + fits) + of_longest * min(1, longest / (6 * HOUR)))))
        seen, reward, is_over, _, info = env.step(actions[-1])
        rewards.append(reward)
    return float(np.mean(rewards)), float(np.mean(np.equal(actions, 0)))


def _fixed_choices(name: str) -> None:
    log, design = read_workload(name).split(0.45)[0], AGENTS["pg"].recipe.design((PROCESSORS,))
    firsts = np.linspace(0, len(log) - _JOBS, _EPISODES).astype(int).tolist()
    players = {order: RolloutPolicy(design, None, {}, teacher=order) for order in ("fcfs", "wfp3", "ljf", "sjf")}
    for label, policy in (players | {"random": RolloutPolicy(design, None, {}, epsilon=1.0)}).items():
        scores = [roll_out(episode_at(log, first, _JOBS), policy, ["capability"]).scores for first in firsts]
        show(f"{name}: capability of {label}", float(np.mean(scores)), "")
    env = SchedulingEnv(log, observation="history", episode_jobs=_JOBS)
    reward, agreement = np.mean([_greedy(env, first) for first in firsts], axis=0)
    show(f"{name}: capability of the best of each window", reward, "")
    show(f"{name}: how often that is the oldest job", 100 * agreement, "%")


def _trained(evaluator: Evaluator, keys: Mapping[str, Any]) -> TrainingRun:
    run, reports = TrainingRun(cast(WorkloadPlan, evaluator.plan), read_recipe(keys), 0), cast(Any, None)
    routine = run.train()
    with suppress(StopIteration):
        while True:
            reports = [evaluator.run(rollout).values for rollout in routine.send(reports)]
    return run


def _typical(replay: Callable[[Workload], Any], replicas: Iterable[Workload]) -> Any:
    metrics = [replay(replica).metrics for replica in replicas]
    return np.exp(np.log([[own[_SLOWDOWN], own["max_wait"]] for own in metrics]).mean(axis=0))


def _forms(name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "study.yaml")).write_text(yaml.safe_dump({"workloads": name, "training": {}}))
        evaluator = Evaluator(plan := cast(WorkloadPlan, load_plan(path)))
    bounded = _trained(evaluator, {"name": "es", "updates": 0})
    replicas = [with_tail(Histories(plan, 0, "validation").numbered(number), bounded.tail) for number in _FRESH]
    easy = _typical(lambda jobs: simulate(jobs, make("easy")), replicas)

    def compare(label: str, policy: RolloutPolicy) -> None:
        slowdown, wait = _typical(lambda jobs: roll_out(jobs, policy, [_SLOWDOWN]), replicas) / easy
        show(f"{name}: {label}", slowdown, f"of EASY's slowdown, and {wait:.2f} of its longest wait")

    compare("random choices", bounded.policy(None, (), epsilon=1.0))
    compare("shortest job first", bounded.policy(None, (), teacher="sjf"))
    for agent in ("pg", "a2c", "ppo", "dras-pg"):
        for form, keys in (_FORMS | (_ONLY_PG if agent == "pg" else {})).items():
            run = _trained(evaluator, {"name": agent, **keys})
            compare(f"{agent}, {form}", run.policy(run.best, ()))
            if form in _FORMS:
                compare(f"{agent}, {form}, untrained", run.policy(untrained(run.design, 0), ()))


def main() -> None:
    for name in ("kth-sp2", "sdsc-sp2", "theta-2022"):
        _fixed_choices(name)
    _forms("kth-sp2")
