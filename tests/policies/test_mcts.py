"""The tree search: against exhaustive search, against EASY, and on described machines."""

import math

import numpy as np
import pytest

import policies
from policies.lookahead import mcts
from policies.lookahead.mcts import Rewards, value_of
from policies.lookahead.tree import MOST_NODES, ROOT
from sim_engine import InputError, Simulation, read_machine, simulate
from sim_engine.replay.lookahead import capture, new_lookahead, rewind, run_ahead
from tests.support.blocks import contents
from tests.support.machines import MACHINES, attempt_starts, demanding, on, with_columns
from tests.support.slow_search import Job, SlowSearch
from tests.support.workloads import crowded, jobs, peak_use, starts

BEGAN = 1000  # when the job that holds the machine ends


def settings(**values):
    return {f"backfill.{name}": value for name, value in values.items()}


def only(reward, **values):
    return settings(**{"wait": 0, "slowdown": 0, "utilization": 0, "starvation": math.inf, reward: 1} | values)


def six_jobs(seed, buffer):
    """They arrive while another holds the whole machine."""
    random = np.random.default_rng(seed)
    submits = np.sort(random.integers(1, BEGAN, 6))
    columns = submits, random.integers(1, 40, 6) * 100, random.integers(1, 7, 6), random.integers(0, buffer + 1, 6)
    rows = [(0, BEGAN, 8, 0), *np.column_stack(columns).tolist()]
    workload = with_columns(jobs(8, *(row[:3] for row in rows)), burst_buffer=[float(row[3]) for row in rows])
    if buffer:
        workload = workload.on(read_machine({"pools": {"burst_buffer": buffer}}))
    return workload, SlowSearch([Job(number, *row) for number, row in enumerate(rows)], 8, buffer)


@pytest.mark.parametrize("buffer", [0, 4])
@pytest.mark.parametrize("reward", ["wait", "slowdown", "utilization"])
@pytest.mark.slow
def test_it_matches_exhaustive_search_on_six_jobs(reward, buffer):
    """Each search is judged from where it stands, since a reward counts from its own root."""
    mattered = 0
    for seed in range(12):
        workload, model = six_jobs(seed, buffer)
        value = getattr(model, reward)
        played = dict(zip(model.jobs, starts(workload, "mcts", only(reward, iterations=20_000)), strict=True))
        for now in sorted(set(played.values()) - {0}):
            before = {job: start for job, start in played.items() if start < now}
            after = {job for job, start in played.items() if start == now}
            every = list(model.schedules(before, now))
            ours = [value(one, now) for one in every if {job for job in one if one[job] == now} == after]
            others = [value(one, now) for one in every if {job for job in one if one[job] == now} != after]
            assert max(ours) >= max(others, default=0) - 1e-12, (seed, now)
            mattered += min(others, default=math.inf) < max(ours)
    assert mattered >= 12


@pytest.mark.parametrize("buffer", [0, 4])
def test_the_root_has_one_child_for_each_set_of_jobs(buffer):
    for seed in range(30):
        workload, model = six_jobs(seed, buffer)
        stage = Simulation(workload, policies.make("mcts", settings(iterations=40))).run(until=BEGAN).state.selector
        tree, sets = stage.walk.tree, len(model.choices({model.jobs[0]: 0}, BEGAN))
        assert tree.stop[ROOT] - tree.first[ROOT] == sets
        assert (stage.searches, tree.visits[ROOT]) == ((1, 40) if sets > 1 else (0, 0))


def test_the_search_is_skipped_when_all_actions_agree():
    simulation = Simulation(jobs(4, (0, 10, 1), (0, 20, 2), (0, 30, 1)), policies.make("mcts")).run()
    stage = simulation.state.selector
    assert (stage.decisions, stage.searches, stage.walk.tree.visits[ROOT]) == (1, 0, 0)


@pytest.mark.slow
def test_rewards_by_hand():
    # Job 0 runs until 3600 and job 1 until 7200. Jobs 2 and 3 are left, behind 3600 and 7200 processor-seconds.
    workload = jobs(4, (0, 3600, 2), (1800, 5400, 1), (1800, 900, 4), (1800, 7200, 3))
    state = Simulation(workload, policies.make("easy")).run(until=0).state
    live = Simulation(workload, policies.make("fcfs", order="-size")).run(until=1800).state
    copy = new_lookahead(state.selector, policies.make("easy", order="size").build().order)
    capture(copy, live)
    rewind(copy, live)
    run_ahead(copy, 1800.0, 9)
    waits = [0, 3600 + 900 - 1800, 3600 + 1800 - 1800]
    assert value_of(Rewards(wait=1), copy, 1800.0) == pytest.approx(1 / (1 + sum(waits) / 3 / 3600))
    assert value_of(Rewards(slowdown=1), copy, 1800.0) == pytest.approx(3 / (1 + 4 + 1.5))
    assert value_of(Rewards(utilization=2), copy, 1800.0) == pytest.approx(2 * 0.75)
    assert value_of(Rewards(wait=1, started_only=True), copy, 1800.0) == 1


def test_a_reward_over_started_jobs_pays_for_passing_over_the_oldest():
    workload = jobs(1, (0, 1000, 1), (1, 10, 1), (999, 500, 1))
    assert starts(workload, "mcts", only("wait", depth=1, started_only=True)) == [0, 1500, 1000]
    assert starts(workload, "mcts", only("wait", depth=1)) == [0, 1000, 1010]


def test_the_guard_ends_starvation():
    workload = jobs(1, (0, 10, 1), (1, 500, 1), *((5 + 10 * at, 10, 1) for at in range(100)))
    assert starts(workload, "mcts", only("wait"))[1] == 1010
    assert starts(workload, "mcts", only("wait", starvation=199))[1] == 200


@pytest.mark.parametrize("machine", [None, *MACHINES])
def test_with_one_action_or_every_job_starving_it_is_easy(machine):
    for seed in range(10):
        workload = on(demanding(seed), MACHINES[machine])[0] if machine else crowded(seed)
        for order in ("fcfs", "wfp3"):
            expected = attempt_starts(workload, "easy", {"order": order})
            assert attempt_starts(workload, "mcts", {"order": order} | settings(window=1)) == expected
        expected = attempt_starts(workload)
        assert attempt_starts(workload, "mcts", {"order": "sjf"} | settings(starvation=0)) == expected


@pytest.mark.parametrize("machine", MACHINES)
def test_it_runs_and_survives_copying_on_every_machine(machine):
    """The engine checks every start, so a replay that ends has kept the machine's rules."""
    workload, policy = on(demanding(1, 60, 30), MACHINES[machine])[0], policies.make("mcts", settings(iterations=20))
    result = simulate(workload, policy, overrun=True)
    assert peak_use(result.attempts) <= workload.machine_size
    assert result.jobs != simulate(workload, policies.make("easy"), overrun=True).jobs
    first = Simulation(workload, policy, overrun=True).run(until=workload.time_at(0.6))
    second = first.copy()
    assert first.result().jobs == result.jobs
    del first
    assert second.result().jobs == result.jobs


@pytest.mark.parametrize("machine", [None, "pools", "limits", "everything"])
def test_a_search_leaves_the_live_run_as_it_was(machine):
    workload = on(demanding(2, 120, 10), MACHINES[machine])[0] if machine else crowded(2, 60, span=10)
    stage = policies.make("mcts").build().backfill
    stage.prepare(workload)
    live = Simulation(workload, policies.make("fcfs"))
    for time in range(1000, 2000, 50):
        before = contents(live.run(until=time).state)
        mcts._search(stage, live.state)
        assert contents(live.state) == before
    assert stage.searches > 3


@pytest.mark.parametrize("iterations", [0, 8])
def test_the_seed_decides_the_draws(iterations):
    workload = crowded(4, 100, span=20)
    first, again, other = (starts(workload, "mcts", settings(iterations=iterations), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_jobs_can_be_added_during_a_pause():
    whole = crowded(5, 60, span=60)
    later = whole.window(1300, math.inf)
    simulation = Simulation(whole.window(0, 1300), policies.make("mcts")).run(until=1290)
    simulation.add_jobs(later.jobs)
    assert simulation.result().jobs["start"].to_pylist() == starts(whole, "mcts")


def test_a_queue_longer_than_the_first_allocation():
    workload = crowded(6, 600, span=1)
    result = simulate(workload, policies.make("mcts", settings(iterations=8, depth=2)))
    assert result.metrics["mean_wait"] < simulate(workload, policies.make("easy")).metrics["mean_wait"]


def test_a_full_tree_stops_growing():
    sizes = []
    for most in (MOST_NODES, 500):
        simulation = Simulation(crowded(7, 16, span=1), policies.make("mcts", settings(iterations=2000)))
        tree = simulation.state.selector.walk.tree
        tree.most = most
        simulation.run(until=1000)
        assert tree.visits[ROOT] == 2000
        sizes.append(tree.count)
    assert sizes[0] > 500 >= sizes[1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            {"iterations": 10**9},
            "backfill.iterations is 1000000000; it must be a whole number of at least 0 and at most 1,000,000",
        ),
        ({"window": 2**53}, "backfill.window is"),
        ({"exploration": math.inf}, "backfill.exploration is inf"),
        ({"depth": 0}, "backfill.depth is 0"),
        ({"wait": 0, "slowdown": 0, "utilization": 0}, "are all 0"),
    ],
)
def test_bad_parameters_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        starts(crowded(0), "mcts", settings(**values))
