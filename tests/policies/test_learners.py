"""The JAX side: its networks against the compiled ones, its gradients, and problems whose answer is known."""

import jax
import numpy as np
import pytest

from policies.learning.algorithms import AGENTS, ALGORITHMS
from policies.learning.algorithms.dfp import future_changes, prediction_loss
from policies.learning.algorithms.dqn import td_loss
from policies.learning.design import HORIZONS
from policies.learning.learners.lazy_jax import jit
from policies.learning.learners.minibatches import Dataset
from policies.learning.learners.models import scores
from policies.learning.learners.policy_gradient import surrogate_gradient, surrogate_loss
from policies.learning.learners.returns import (
    discounted_sums,
    generalized_advantages,
    minus_baseline,
    scaled_rewards,
)
from policies.learning.network import evaluate, new_network
from policies.learning.observations.observer import Observer
from policies.learning.rollouts import Experience, RolloutPolicy, roll_out
from sim_engine import generate_workload
from sim_engine.core.state import Batch
from tests.support.agents import design_of, noise, recipe
from tests.support.machines import MACHINES, demanding, on

POOLED = on(demanding(2, 100), MACHINES["pools"])[0]
SMALL = {"window": 3, "slots": 2, "hidden": [8], "episodes": 8}
jax_scores, jax_surrogate_loss = jit(scores), jit(surrogate_loss)


def new_learner(own, design, seed):
    return ALGORITHMS[own.algorithm].learner(own, design, seed)


def compiled_scores(design, vector, rows, context):
    """`context` ends with the preference."""
    own = design.spec.context
    network = new_network(design, vector, tuple(context[own:]))
    window = np.zeros((design.spec.window, design.spec.per_job))
    window[: len(rows)] = rows
    values = np.concatenate([window.ravel(), context[:own]])
    evaluate(network, Observer(values=values, running=Batch(job=(), key=())), len(rows))
    return network.scores[: len(rows)]


def experience_of(design, vector):
    preference = (0.3, 0.7) * bool(design.objectives)
    return roll_out(POOLED, RolloutPolicy(design, vector, {}, preference=preference), ["goal"], keep=True).experience


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *(
            (name, {"published": True})
            for name in ("pg", "dql", "dras-pg", "dras-dql", "rlscheduler", "mrsch", "morl", "es")
        ),
        ("mrsch", {"hidden": [9, 5, 11], "window": 3}),
        ("morl", {"network": "window", "hidden": [1], "window": 7}),
    ],
)
@pytest.mark.slow
def test_compiled_and_jax_networks_give_the_same_outputs(name, changes):
    design = design_of(name, POOLED, **changes)
    experience = experience_of(design, vector := noise(design))
    count = len(experience.offered)
    theirs = np.asarray(jax_scores(design, vector, Dataset(design, experience).take(np.arange(count), count + 3)))
    assert count > 50
    for at, rows in enumerate(np.split(experience.rows, np.cumsum(experience.offered)[:-1])):
        ours, expected = compiled_scores(design, vector, rows, experience.context[at]), theirs[at, : len(rows)]
        assert ours.argmax() == experience.action[at] or ours.max() - ours[experience.action[at]] < 1e-5
        if design.network == "future":  # the compiled one leaves out what all places share
            ours, expected = ours - ours.mean(), expected - expected.mean()
        assert ours == pytest.approx(expected, abs=2e-4)
    probabilities = np.asarray(jax.nn.softmax(theirs[:count]))
    assert not probabilities[np.arange(design.spec.window) >= experience.offered[:, None]].any()


def test_permuting_jobs_permutes_a_kernels_scores():
    design, random = design_of("rlscheduler"), np.random.default_rng(0)
    rows, order = random.random((20, 8)), random.permutation(20)
    plain, permuted = (compiled_scores(design, noise(design), own, np.zeros(0)) for own in (rows, rows[order]))
    assert permuted.tolist() == plain[order].tolist()
    assert len(set(plain)) > 10


@pytest.mark.parametrize("name", ["dras-pg", "rlscheduler", "dras-dql", "mrsch"])
@pytest.mark.slow
def test_gradients_match_finite_differences(name):
    design, random = design_of(name, POOLED, published=True, **SMALL), np.random.default_rng(0)
    experience = experience_of(design, noise(design))
    batch = Dataset(design, experience).take(chosen := np.arange(30), 30)
    numbers = random.normal(size=30)

    def both(vector):
        if name == "mrsch":
            return prediction_loss(design, vector, batch, *future_changes(Dataset(design, experience), chosen))
        if name == "dras-dql":
            return td_loss(design, vector, batch, numbers)
        arguments = design, vector, batch, numbers, np.full(30, -1.0), 0.2, 0.01
        return jax_surrogate_loss(*arguments)[0], surrogate_gradient(*arguments)[0]

    with jax.enable_x64():
        vector = noise(design).astype(float)
        for step in 1e-6 * random.normal(size=(5, design.size)):
            slope = float(both(vector)[1] @ step)
            assert float(both(vector + step)[0] - both(vector - step)[0]) / 2 == pytest.approx(slope, rel=1e-4)
            assert slope


def test_ppo_stops_pushing_beyond_its_clip():
    design = design_of("ppo", POOLED, **SMALL)
    batch = Dataset(design, experience_of(design, vector := noise(design))).take(np.arange(1), 1)
    now = jax.nn.log_softmax(jax_scores(design, vector, batch))[0, batch.action[0]]
    gradient = jax.jit(jax.grad(lambda *given: surrogate_loss(design, given[0], batch, *given[1:], 0.2, 0)[0]))
    moves = [
        bool(gradient(vector, np.array([advantage]), np.array([now - np.log(ratio)])).any())
        for advantage in (1.0, -1.0)
        for ratio in (0.7, 1.1, 1.3)
    ]
    assert moves == [True, True, False, False, True, True]


def made_up(design, actions, rewards, context=None, time=None):
    """An episode with two jobs on offer at each decision, of which the second has ones in its row."""
    count, width = len(actions), design.spec.per_job
    rows = np.tile([np.zeros(width), np.arange(width) % 2 == 0], (count, 1)).astype(np.float32)
    context = np.zeros((count, design.spec.context + len(design.objectives))) if context is None else context
    time = np.arange(count, dtype=float) if time is None else np.array(time, float)
    rewards = np.array(rewards, np.float32).reshape(count, -1)
    return Experience(
        rows, context.astype(np.float32), np.full(count, 2), np.array(actions), rewards, time, np.arange(count)[::-1]
    )


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.slow
def test_each_agent_solves_a_bandit_whichever_arm_is_better(name):
    """For mrsch an arm raises the next decision's use. morl has two rewards, which the arm raises alike."""
    changes = {"horizon_weights": [0, 1, 0, 0, 0, 0], "steps": 16} if name == "mrsch" else {}
    changes["published"] = name not in ("pg", "rlscheduler")  # the others learn a reward per action in that form
    own = recipe(name, **SMALL, **changes, updates=25, learning_rate=0.02)
    design, random = own.design(("processors",)), np.random.default_rng(0)
    shown = made_up(design, [0], [0])
    shown.context[:, -1:] = name in ("mrsch", "morl")

    def choice(vector):
        return compiled_scores(design, vector, shown.rows, shown.context[0])

    for better in (0, 1):
        learner = new_learner(own, design, 1)
        for update in range(own.updates):
            episodes, fitness = [], []
            for vectors in learner.vectors(update):
                fitness.append([])
                for vector in vectors:
                    noisy = choice(vector) + random.gumbel(size=(16, 2)) * (learner.samples or 0.1)
                    actions = np.where(
                        random.random(16) < learner.epsilon(update), random.integers(2, size=16), noisy.argmax(axis=1)
                    )
                    context, wins = np.tile(shown.context, (16, 1)), actions == better
                    if name == "mrsch":
                        context[1:, -2] = wins[:-1]
                    episodes.append(made_up(design, actions, wins, context))
                    fitness[-1].append(wins.mean())
            learner.learn(update, episodes, np.array(fitness))
        assert choice(learner.vector).argmax() == better


@pytest.mark.parametrize("name", ["pg", "dql", "dras-pg", "rlscheduler", "mrsch", "es"])
@pytest.mark.slow
def test_every_kind_of_network_learns_to_imitate(name):
    own = recipe(name, published=name != "mrsch", window=4, slots=2, hidden=[16])
    design, log = own.design(("processors",)), generate_workload(3000, 32, load=0.95, seed=4)
    lessons, exam = (
        roll_out(part, RolloutPolicy(design, None, {}, teacher="ljf"), ["goal"], True).experience
        for part in log.split(0.7)
    )
    learner, batch = new_learner(own, design, 0), Dataset(design, exam).take(np.arange(256), 256)

    def agreement():
        return np.mean(np.asarray(jax_scores(design, learner.vector, batch)).argmax(axis=1) == exam.action[:256])

    before = agreement()
    for update in range(12):
        learner.imitate(update, [lessons])
    assert agreement() > max(0.8, before)


def test_q_values_reach_the_discounted_sum():
    own = recipe("dql", **SMALL, discount=0.5, horizon=0, updates=40, learning_rate=0.01, target_every=1)
    design = own.design(("processors",))
    context = np.eye(4, design.spec.context)
    episodes = [made_up(design, [arm] * 4, [arm] * 4, context) for arm in (0, 1)]
    learner = new_learner(own, design, 0)
    for update in range(own.updates):
        learner.learn(update, episodes, np.zeros((2, 1)))
    values = np.array([compiled_scores(design, learner.vector, episodes[0].rows[:2], row) for row in context])
    best = np.array([1.875, 1.75, 1.5, 1])
    assert values * learner.state["reward.scale"] == pytest.approx(np.column_stack([best - 1, best]), abs=0.06)


def test_returns_by_decision_and_by_time():
    assert discounted_sums(np.array([1.0, 2, 4, 8]), np.array([0.5, 0.5, 0, 0])).tolist() == [3, 4, 4, 8]
    own = recipe("pg", discount=0.9, horizon=100, reward="mean_wait", accrue=False)
    design = own.design(("processors",))
    learner, episode = new_learner(own, design, 0), made_up(design, [0] * 3, [1, 2, 3], time=[5, 5, 105])
    rewards, discounts = scaled_rewards(learner, episode)
    assert discounts == pytest.approx([0.9, 0.9 / np.e, 0])
    assert rewards * learner.state["reward.scale"] == pytest.approx([0, 0, 6])


def test_gae_lambda_leads_from_the_td_error_to_the_whole_return():
    rewards, values, discounts = np.array([1.0, 2, 4]), np.array([10.0, 20, 40]), np.array([0.5, 0.5, 0])
    assert generalized_advantages(rewards, values, discounts, gae_lambda=0).tolist() == [1, 2, -36]
    assert generalized_advantages(rewards, values, discounts, gae_lambda=1).tolist() == [3 - 10, 4 - 20, 4 - 40]


def test_rollouts_of_one_episode_are_each_others_baseline():
    design = design_of("pg")
    slow = made_up(design, [0] * 3, [[-4, 1], [-4, 1], [-1, 1]], time=[0, 10, 20])
    fast = made_up(design, [0] * 2, [[-2, 5], [-3, 5]], time=[0, 20])
    rewards = minus_baseline([slow, fast], 2, ["mean_wait", "capability"]).rewards.tolist()
    assert rewards[:3] == [[-3, 1], [-3, 1], [2, 1]]
    assert rewards[3:] == [[6, 5], [-2, 5]]


def test_future_targets_stop_at_an_episodes_end():
    design = design_of("mrsch", slots=1)
    context = np.zeros((5, design.spec.context))
    context[:, -2] = [0, 1, 3, 6, 10]
    episode = made_up(design, [1, 0, 0, 1, 0], [0] * 5, context)
    episode.rows[:, 3] = 0.5  # of the processors; only the second job on offer fits
    change, known = future_changes(Dataset(design, episode), np.array([0, 2]))
    assert HORIZONS[:3] == (1, 2, 4)
    assert (change * known)[:, 0].tolist() == [[0.5, 1, 6.5, 0, 0, 0], [0, 3.5, 0, 0, 0, 0]]
    assert known.sum() == 5
