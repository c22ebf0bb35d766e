"""What training draws from a study's ensemble, the horizon that it finds, and what the default agents learn."""

import os
import random

import numpy as np
import pytest

import policies
from policies.learning.algorithms import AGENTS
from policies.learning.learners.learner import untrained
from policies.learning.rollouts import roll_out
from sim_engine import InputError, generate_workload, simulate, write_workload
from sweeps.loading import load_plan
from sweeps.training.periods import Histories, part_of, training_episodes
from sweeps.training.run import TrainingRun
from tests.support.agents import recipe, train
from tests.support.studies import write_study
from tests.support.workloads import jobs

LOG = generate_workload(1500, 32, load=0.9, users=6)
UNIQUE = LOG.runtime + np.arange(len(LOG)) / 2048  # a job's run time tells which it is
TINY = {"name": "es", "updates": 3, "episodes": 2, "episode_jobs": 64, "window": 4, "hidden": [4], "validations": 1}


def plan_for(folder, *agents, runtime=UNIQUE, log=None, **keys):
    log = log or jobs(32, *zip(LOG.submit, runtime, LOG.size, LOG.limit + 1, strict=True))
    write_workload(log, folder / "log.parquet", force=True)
    keys = {"ensemble": {"search": 8, "verdict": 0}, "training": {"agents": list(agents)}} | keys
    return load_plan(write_study(folder, workloads="log.parquet", periods=None, space=None, policy=None, **keys))


def test_episodes_and_validation_come_from_replicas_of_their_own_time(tmp_path):
    plan = plan_for(tmp_path, TINY)
    fit, validation = part_of(plan, 0, "fit"), Histories(plan, 0, "validation")
    episodes = [training_episodes(plan, 0).draw("real", 300, seed, tail=3600) for seed in range(6)]
    replicas = [validation.numbered(1 + at) for at in range(validation.replicas)]
    assert len({replica.digest for replica in replicas}) == 2
    for real, drawn in ((fit, episodes), (validation.real, replicas)):
        assert set(np.concatenate([own.runtime for own in drawn])) <= set(real.runtime)
        assert any(own.runtime.tobytes() not in real.runtime.tobytes() for own in drawn)
    assert not set(fit.runtime) & set(validation.real.runtime)


def test_a_short_replica_grows_to_hold_an_episode_and_a_short_part_keeps_its_history(tmp_path):
    plan = plan_for(tmp_path, TINY, ensemble={"search": 4, "length": "1d"})
    assert len(training_episodes(plan, 0).draw("real", 200, 0)) == 200 > len(Histories(plan, 0, "fit").numbered(1))
    plan = plan_for(tmp_path, TINY, training={"agents": [TINY], "validation": 0.005})
    assert [Histories(plan, 0, part).replicas for part in ("fit", "validation")] == [8, 0]


@pytest.mark.slow
def test_weights_depend_on_the_ensemble_but_on_no_later_job_and_no_order_of_answers(tmp_path):
    def outcome(after, order=None, **keys):
        runtime = np.where(LOG.submit >= LOG.time_at(after), UNIQUE / 3, UNIQUE)
        run = train(plan_for(tmp_path, TINY, runtime=runtime, **keys), order).finals[0].run
        return run.horizon, [point.get("train") for point in run.curve], run.curve, run.weights().digest

    same, other_validation = outcome(1.1), outcome(0.45)
    assert same == outcome(0.6, random.Random(0))
    assert same[:2] == other_validation[:2]
    assert same[2] != other_validation[2]
    assert same[1] != outcome(1.1, ensemble={"search": 0, "verdict": 0})[1]


def test_the_horizon_follows_from_easy_is_stored_and_survives_a_checkpoint(tmp_path):
    changes = [{}, {"overtaking_horizon": "2h"}, {"overtaking_horizon": "inf"}, {"published": True}]
    plan = plan_for(tmp_path, *(TINY | {"updates": 0, "label": f"a{at}"} | own for at, own in enumerate(changes)))
    runs, easy = [item.run for item in train(plan).finals], simulate(part_of(plan, 0, "fit"), policies.make("easy"))
    horizon = round(np.quantile(easy.jobs["wait"], 0.99) / 2)
    assert [run.weights().settings.get("backfill.horizon") for run in runs] == [horizon, 7200, None, None]
    assert [run.tail for run in runs] == [horizon, 7200, np.inf, 0]
    resumed = TrainingRun(plan, runs[0].recipe, 0)
    resumed.restore(runs[0].checkpoint())
    assert resumed.weights().content == runs[0].weights().content
    assert TrainingRun(plan, recipe("es", reward="utilization", overtaking_horizon=60), 0).tail == 0
    with pytest.raises(InputError, match="overtaking_horizon: 'soon' is not a duration"):
        plan_for(tmp_path, TINY | {"overtaking_horizon": "soon"})


def test_credit_follows_the_reward_unless_a_key_sets_it():
    rewards = ("capability", "mean_wait", "max_wait")
    assert [recipe("ppo", reward=name).credit for name in rewards] == [(0.6, 0, 1), (1, 4 * 3600, 4), (1, 0, 4)]
    assert recipe("ppo", discount=0, repeats=2).credit == (0, 4 * 3600, 2)
    assert recipe("rlscheduler", published=True).credit == (1, 0, 1)
    assert all(recipe(name, published=True, updates=7).updates == 7 for name in AGENTS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pg", "a2c", "ppo", "dras-pg"] if os.environ.get("SCHEDLAB_TEST_LONG") else ["pg"])
def test_on_one_node_the_default_agent_approaches_the_optimum_which_is_shortest_job_first(tmp_path, name):
    runtimes = np.random.default_rng(0).integers(100, 4000, (120, 8))
    log = jobs(1, *((1e5 * burst, runtime, 1) for burst, some in enumerate(runtimes) for runtime in some))
    agent = {"name": name, "updates": 15, "episode_jobs": 32, "validations": 2, "curriculum": False}
    plan = plan_for(tmp_path, agent, log=log, seed=9)
    run, later, metric = train(plan).finals[0].run, part_of(plan, 0, "held_out"), "mean_bounded_slowdown"
    easy, optimum = (simulate(later, policies.make(own)).metrics[metric] for own in ("easy", "sjf"))
    networks = (run.policy(vector, ()) for vector in (run.best, untrained(run.design, 9)))
    after, before = (roll_out(later, policy, [metric]).metrics[metric] for policy in networks)
    assert optimum <= after < 1.05 * optimum < 0.7 * min(easy, before)
