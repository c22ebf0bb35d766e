"""Networks for tests, and a scene to show them."""

import numpy as np

from policies.common.demands import resource_names
from policies.learning.algorithms import read_recipe
from policies.learning.weights import new_weights
from sweeps.evaluation.tasks import Evaluator
from sweeps.training.trainer import Trainer
from tests.support.workloads import jobs

HOUR = 3600
# At 6 h two jobs run on 6 of 10 processors, and three wait, of which the last two fit.
SCENE = jobs(
    10,
    (0, 99 * HOUR, 2, 24 * HOUR, 7),
    (0, 99 * HOUR, 4, 12 * HOUR, 7),
    (0, HOUR, 8, 2 * HOUR, 8),
    (6 * HOUR, HOUR, 1, 6 * HOUR, 7),
    (6 * HOUR, HOUR, 3, 3 * HOUR, -1),
)


def recipe(name, **changes):
    return read_recipe({"name": name, **changes})


def design_of(name, workload=SCENE, **changes):
    return recipe(name, **changes).design(resource_names(workload))


def noise(design, seed=0):
    """Parameters of which none is zero, so that a bias in the wrong place shows."""
    return np.random.default_rng(seed).normal(0, 0.3, design.size).astype(np.float32)


def some_weights(name, workload=SCENE, settings=None, **changes):
    design = design_of(name, workload, **changes)
    return new_weights(name, design, noise(design), settings or {}, {})


def train(plan, order=None):
    """Run a trainer to its end, with the rollouts that are out answered in the given random order."""
    trainer, evaluator = Trainer(plan), Evaluator(plan)
    while not trainer.done:
        trainer.advance(workers=2)
        if trainer.ready:
            trainer.ready.rotate(order.randrange(9) if order else 0)
            rollout = trainer.ready.popleft()
            trainer.record(evaluator.run(rollout))
    return trainer
