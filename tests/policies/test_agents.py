"""Agents in the compiled loop: what they see, how they pick, and their stored weights."""

import json
import math
import pickle
import struct
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from safetensors.numpy import load, save

import policies
from policies.learning.algorithms import AGENTS
from policies.learning.design import HORIZONS, split
from policies.learning.episodes import Episodes
from policies.learning.rollouts import ACCRUING, RolloutPolicy, roll_out
from policies.learning.weights import new_weights
from sim_engine import InputError, generate_workload, read_machine, simulate
from tests.support.agents import HOUR, SCENE, design_of, noise, some_weights
from tests.support.machines import MACHINES, demanding, on, with_columns
from tests.support.system import run
from tests.support.workloads import crowded, jobs, starts

NAME = "policies:schedlab/Scheduling-v0"
BUSY = generate_workload(500, 32, load=0.95, users=5, seed=1)


def stored(folder, weights, name="agent.safetensors"):
    (folder / name).write_bytes(weights.content)
    return str(folder / name)


def seen_at_the_scene(workload=SCENE, **options):
    env = gymnasium.make(NAME, workload=workload, window=4, **options)
    observation, info = env.reset()
    while info["time"] < 6 * HOUR:
        observation, _, _, _, info = env.step(0)
    return env, observation


def test_the_published_networks_have_the_published_sizes():
    assert design_of("rlscheduler").size == 961
    assert design_of("dras-pg", published=True, slots=4360, hidden=[4000, 1000]).size == 21_890_053


@pytest.mark.parametrize("machine", [None, "pools", "everything"])
@pytest.mark.parametrize("name", ["pg", "dras-dql", "rlscheduler", "mrsch", "es"])
def test_a_network_that_prefers_nothing_is_easy(name, machine):
    workload, _ = on(demanding(3, 150), MACHINES.get(machine, {}))
    design = design_of(name, workload, published=True)
    weights = new_weights(name, design, np.zeros(design.size, np.float32), {}, {})
    assert starts(workload, weights.reference("zero.safetensors")) == starts(workload)


@pytest.mark.parametrize("observation", ["running", "nodes", "jobs", "resources", "history"])
@pytest.mark.parametrize("guard", [math.inf, 200])
def test_the_compiled_agent_does_as_numpy_does_through_gymnasium(observation, guard):
    workload, _ = on(demanding(5, 120), MACHINES["pools"])
    slots = workload.machine_size if observation == "nodes" else 3
    weights = some_weights("es", workload, observation=observation, window=6, slots=slots, hidden=[5])
    layers, width = split(weights.vector, weights.design.shapes), weights.design.per_job
    env = gymnasium.make(NAME, workload=workload, observation=observation, window=6, slots=slots, starvation=guard)
    (seen, info), over = env.reset(), False
    while not over:
        rows, context = seen.ravel()[: 6 * width].reshape(6, width), seen.ravel()[6 * width :]
        inputs = np.hstack([rows, np.tile(context, (6, 1))], dtype=float)[info["action_mask"]]
        hidden = np.maximum((inputs[:, :, None] * layers["scores.0.weight"]).sum(axis=1) + layers["scores.0.bias"], 0)
        seen, _, over, _, info = env.step(int((hidden * layers["scores.1.weight"][:, 0]).sum(axis=1).argmax()))
    ours = starts(workload, weights.reference("a.safetensors"), {"backfill.starvation": guard})
    assert ours == env.result.jobs["start"].to_pylist() != starts(workload)


@pytest.mark.parametrize("name", AGENTS)
def test_the_guard_works_for_every_agent(name):
    weights = some_weights(name, settings={"backfill.starvation": 0})
    path = weights.reference("a.safetensors")
    assert starts(BUSY, path) == starts(BUSY) != starts(BUSY, path, {"backfill.starvation": "inf"})


def test_sampling_follows_the_softmax_and_never_takes_an_empty_place():
    design = design_of("pg", published=True, window=4)
    vector, scores = np.zeros(design.size, np.float32), np.array([1000, 1001, 998.5, 5000])
    split(vector, design.shapes)["scores.2.bias"][:] = scores
    threes = jobs(1, *[(100 * (job // 3), 1, 1) for job in range(9000)])
    picks = roll_out(threes, RolloutPolicy(design, vector, {}, samples=True), ["capability"], keep=True).experience
    expected = np.exp(scores[:3] - 1000) / np.exp(scores[:3] - 1000).sum()
    assert (picks.action < picks.offered).all()
    assert np.bincount(picks.action[picks.offered == 3]) / 3000 == pytest.approx(expected, abs=0.025)


def test_the_random_agent_picks_evenly_and_a_seed_fixes_its_picks():
    player = RolloutPolicy(design_of("pg"), None, {}, epsilon=1.0)
    first, again, other = (roll_out(BUSY, player, ["capacity"], True, seed=seed).experience for seed in (1, 1, 2))
    assert all(map(np.array_equal, first, again))
    assert first.action.tolist() != other.action.tolist()
    assert np.mean((first.action + 0.5) / first.offered) == pytest.approx(0.5, abs=0.04)
    assert (
        roll_out(BUSY, player, ["max_wait"], seed=1).metrics["mean_wait"]
        == simulate(BUSY, policies.make("random-agent"), seed=1).metrics["mean_wait"]
    )


def test_a_teacher_with_a_whole_window_gives_its_orders_schedule():
    workload, design = crowded(4, 60), design_of("pg", window=60)
    for order in ("sjf", "smallest-area"):
        taught = roll_out(workload, RolloutPolicy(design, None, {}, teacher=order), ["mean_wait"])
        assert -taught.scores[0] == simulate(workload, policies.make(order=order)).metrics["mean_wait"]


def test_what_accrues_sums_to_the_metric_and_rewards_match_the_environment():
    rewards = [*ACCRUING, "max_wait", "capability", "capacity", "goal"]
    workload = jobs(1, *[(0, runtime, 1) for runtime in (40, 10, 20, 30)])
    played = roll_out(workload, RolloutPolicy(design_of("pg"), None, {}), rewards, keep=True)
    paid, metrics = played.experience.rewards, played.metrics
    assert paid[:, 0] == pytest.approx([-40 * 3 / 4, -10 * 2 / 4, -20 / 4])
    assert paid[:, 2].sum() == pytest.approx(1 - metrics["mean_bounded_slowdown"])
    assert paid[:, 3].tolist() == [0, 0, -70]

    env, earned = gymnasium.make(NAME, workload=BUSY, reward=rewards[4:]), []
    env.reset()
    while not (earned and earned[-1][2]):
        earned.append(env.step(0))
    played = roll_out(BUSY, RolloutPolicy(design_of("pg"), None, {}), rewards[4:], keep=True)
    assert played.experience.rewards == pytest.approx(np.array([step[1] for step in earned]), rel=1e-6)


def with_buffer(demands, capacity):
    return with_columns(SCENE, burst_buffer=demands).on(read_machine({"pools": {"burst_buffer": capacity}}))


def test_the_observation_resources_and_the_reward_goal():
    env, seen = seen_at_the_scene(with_buffer([50, 0, 10, 0, 75], 100), observation="resources", slots=4, reward="goal")
    window = [[1 / 2, 1 / 4, 0, 0.8, 0.1], [0, 1 / 2, 1, 0.1, 0], [0, 1 / 3, 0, 0.3, 0.75], [0] * 5]
    units = [[1, 0], [1, 0], [0, 1 / 2], [0, 3 / 4]] + [[1, 0]] * 2 + [[0, 3 / 4]] * 2
    hours = np.array([0.2 * 18 + 0.4 * 6 + 0.8 * 2 + 0.1 * 6 + 0.3 * 3, 0.5 * 18 + 0.1 * 2 + 0.75 * 3])
    goal = hours / hours.sum()
    assert seen == pytest.approx([*np.ravel(window), *np.ravel(units), 0.6, 0.5, *goal])
    assert env.step(1)[1] == pytest.approx(goal @ [0.7, 0.5])


def test_the_goal_sums_to_1_ignores_units_and_rises_with_demand():
    def goal(demands, capacity):
        return seen_at_the_scene(with_buffer(demands, capacity), observation="resources")[1][-2:]

    demands = np.array([20, 0, 10, 0, 30])
    assert goal(demands, 100).sum() == pytest.approx(1)
    assert goal(demands * 2**30, 100 * 2**30) == pytest.approx(goal(demands, 100))
    assert goal(demands * 2, 100)[1] > goal(demands, 100)[1]
    assert goal(demands * 0, 100).tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(6))
def test_with_the_true_future_for_a_network_mrsch_picks_as_enumeration_does(seed):
    demands = np.random.default_rng(seed).integers(0, 9, 60)
    workload = with_columns(crowded(seed, 60, span=1), burst_buffer=demands)
    workload = workload.on(read_machine({"pools": {"burst_buffer": 10}}))
    design = design_of("mrsch", workload)
    env, futures = gymnasium.make(NAME, workload=workload, observation="resources", window=10), []
    for action in range(10):
        now = env.reset()[0]
        uses = [env.step(action * (step == 0))[0][-4:-2] for step in range(max(HORIZONS))]
        futures.append(np.array([uses[horizon - 1] - now[-4:-2] for horizon in HORIZONS]).T)
    values = np.array(futures) @ design.horizon_weights @ now[-2:]

    vector = np.zeros(design.size, np.float32)
    split(vector, design.shapes)["action.1.bias"][:] = np.ravel(futures)
    chosen = roll_out(workload, RolloutPolicy(design, vector, {}), ["goal"], keep=True).experience.action[0]
    assert values[chosen] == pytest.approx(values.max())
    assert values.min() < values.max()


def test_history_shows_only_jobs_that_have_finished():
    workload = jobs(
        4,
        (0, 100, 1, 5000, 1),
        (0, 400, 1, 5000, 1),
        (0, 9000, 2, 9000, 2),
        (1000, 77, 1, 5000, 1),  # like the first two
        (1000, 77, 3, 8000, 1),  # only the user is known
        (1000, 77, 2, 9000, 2),  # its like is still running
    )
    env = gymnasium.make(NAME, workload=workload, observation="history", window=3)
    seen, info = env.reset()
    while info["time"] < 1000:
        seen, _, _, _, info = env.step(0)
    rows, harmonic = seen[:36].reshape(3, 12), 1 / (0.7 / 100 + 0.3 / 400)
    assert rows[:, [5, 8]].tolist() == [[1, 1], [0, 0], [1, 0]]
    expected = [[0, 5000, 400, harmonic, harmonic], [8000, 8000, 400, harmonic, harmonic], [0, *[9000] * 4]]
    assert 10 * np.expm1(12 * rows[:, [6, 7, 9, 10, 11]]) == pytest.approx(np.array(expected), rel=1e-4)
    assert 10 * math.expm1(12 * seen[-1]) == pytest.approx((5000 + 3 * 8000 + 2 * 9000) / 4, rel=1e-4)


@pytest.mark.slow
def test_episodes_of_the_curriculum_and_the_filter():
    log = generate_workload(1500, 32, load=0.9, users=5, seed=2)
    episodes, sjf = Episodes(log), policies.make("sjf")
    for source in ("real", "filtered", "sampled", "synthetic"):
        one, again, other = (episodes.draw(source, 100, seed) for seed in (1, 1, 2))
        assert (len(one), one.digest) == (100, again.digest)
        assert one.digest != other.digest
    gaps = np.diff(episodes.draw("sampled", 1500, 0).submit)
    assert (gaps.mean(), gaps.std()) == pytest.approx(
        [np.diff(log.submit).mean()] * 2, rel=0.1
    )  # as of a Poisson process

    def slowdowns(source):
        return np.array(
            [simulate(episodes.draw(source, 100, seed), sjf).metrics["mean_bounded_slowdown"] for seed in range(150)]
        )

    real, hard = slowdowns("real"), slowdowns("filtered")
    assert np.quantile(real, 0.35) < hard.min() < hard.max() < 2.5 * real.mean() < real.max()


def test_the_curriculum_keeps_a_machines_demands():
    log = with_columns(BUSY, burst_buffer=BUSY.size % 3).on(read_machine({"pools": {"burst_buffer": 4}}))
    for source in ("sampled", "synthetic"):
        episode = Episodes(log).draw(source, 200, 0)
        assert episode.requests.pool_demand.any()
        assert simulate(episode, policies.make("easy")).metrics["pool_utilization"] > 0


@pytest.mark.parametrize("source", ["sampled", "synthetic"])
def test_the_curriculum_draws_independent_jobs_from_a_log_with_dependencies(source):
    chain = ["", *map(str, BUSY.jobs["job_id"].to_pylist()[:-1])]
    log = with_columns(BUSY, depends_on=chain).on(read_machine({"dependencies": True}))
    episode = Episodes(log).draw(source, 200, 0)
    assert starts(episode) == starts(replace(episode, machine=None))


@pytest.mark.slow
def test_weights_are_a_policy_that_needs_neither_jax_nor_its_file(tmp_path):
    path = stored(tmp_path, some_weights("es", settings={"order": "sjf", "backfill.starvation": 7200}))
    policy = policies.make(path)
    assert (policy.settings["order"], policy.settings["backfill.starvation"]) == ("sjf", 7200)
    assert policies.make("easy", {"backfill": "agent", "backfill.weights": path}).settings == policy.settings
    assert policies.make(path, order="f1").settings["order"] == "f1"
    (tmp_path / "both").write_bytes(pickle.dumps((BUSY, policy)))
    (tmp_path / "agent.safetensors").unlink()
    program = (
        "import pickle, sys, sim_engine; both = pickle.load(open('both', 'rb'));"
        "print(sim_engine.simulate(*both).metrics['mean_wait'], 'jax' in sys.modules)"
    )
    expected = simulate(BUSY, policy).metrics["mean_wait"]
    assert run(sys.executable, "-c", program, cwd=tmp_path).stdout == f"{expected} False\n"


def test_preferences():
    weights = some_weights("morl")
    path = weights.reference("a.safetensors")

    def under(preference):
        return starts(BUSY, path, {"backfill.preference": preference})

    assert under("even") == under(0.5) == under("2,2") != under(1)
    assert under(0.25) == under([1, 3]) == under("0.25")
    for wrong, message in ((1.5, "a share from 0 to 1"), ("0,0", "a share from"), ("1,2,3", "give a share for each")):
        with pytest.raises(InputError, match=message):
            under(wrong)
    weights = some_weights("es")
    with pytest.raises(InputError, match="trained for one objective"):
        starts(BUSY, weights.reference("a.safetensors"), {"backfill.preference": 1})


def altered(weights, tensors=None, **changes):
    length = struct.unpack_from("<Q", weights.content)[0]
    header = json.loads(json.loads(weights.content[8 : 8 + length])["__metadata__"]["schedlab"])
    return save(load(weights.content) | (tensors or {}), {"schedlab": json.dumps(header | changes)})


GOOD = some_weights("rlscheduler")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be used"),
        (pickle.dumps({"a": 1}), "cannot be used"),
        (GOOD.content[:-9], "cannot be used"),
        (save({"a": np.zeros(2)}), "no agent of schedlab's"),
        (save({"a": np.zeros(2)}, {"schedlab": "[" * 100_000}), "cannot be used"),
        (altered(GOOD, version=4), "has version 4, and this schedlab reads up to 3"),
        (altered(GOOD, window=10**9), "window: the value is 1000000000"),
        (altered(GOOD, hidden=[99_999] * 3), "parameters; the most"),
        (altered(GOOD, observation="history"), "tensors are not those"),
        (altered(GOOD, {"scores.3.bias": np.array([np.nan], np.float32)}), "not finite"),
        (altered(GOOD, settings={"order": "nonsense"}), "no order 'nonsense'"),
    ],
    ids=range(11),
)
def test_bad_weights(tmp_path, content, message):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        policies.make(tmp_path / "bad.safetensors")


def test_weights_that_are_missing_changed_untrained_or_for_another_machine(tmp_path):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        policies.make(tmp_path / "none.safetensors")
    with pytest.raises(InputError, match="has changed"):
        policies.make(stored(tmp_path, GOOD) + "#" + "0" * 16)
    with pytest.raises(InputError, match="schedlab train --agent ppo"):
        policies.make("ppo")
    path = stored(tmp_path, some_weights("mrsch", with_buffer([0] * 5, 1)))
    with pytest.raises(InputError, match="the pool 'burst_buffer', which the machine of workload lacks"):
        starts(SCENE, path)


def test_weights_carry_over_to_a_machine_of_another_size():
    design = design_of("dras-pg")
    wider = replace(SCENE, machine_size=70, jobs=SCENE.jobs.set_column(3, "size", [SCENE.size * 7]))
    small, large = (
        roll_out(item, RolloutPolicy(design, noise(design), {}), ["capability"], True).experience
        for item in (SCENE, wider)
    )
    assert np.array_equal(small.context, large.context)
    assert small.context.any()
