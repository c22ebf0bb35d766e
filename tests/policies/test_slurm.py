import math

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, generate_workload, simulate
from sim_engine.core.usage import update_usage
from tests.support import slow_slurm
from tests.support.machines import MACHINES, SITES, attempt_starts, demanding, factors_of, on, submitted, with_columns
from tests.support.workloads import jobs, starts

WEIGHTS = {"order.age": 1000, "order.size": 700, "order.partition": 300, "order.qos": 500, "order.max_age": 400}
SETTINGS = [
    {},
    WEIGHTS | {"order.calc_period": 70, "backfill.bf_interval": 20, "backfill.bf_window": 150},
    WEIGHTS | {"order.favor_small": True, "backfill.bf_max_job_test": 3, "backfill.queue_depth": 2},
    {
        "order.fairshare": 10_000,
        "order.age": 900,
        "order.half_life": 200,
        "order.calc_period": 50,
        "order.max_age": 500,
    },
    {"order.fairshare": 997, "order.fair_tree": False, "order.calc_period": 0, "backfill.bf_interval": 0},
    {"order.size": 50, "backfill.bf_max_job_user": 1, "backfill.bf_interval": 45},
    {"order.age": 50, "order.max_age": 100, "backfill.bf_max_job_test": 0},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("machine", [None, *MACHINES, *SITES])
@pytest.mark.slow
def test_against_the_slow_model(machine, settings):
    seed = 10 + SETTINGS.index(settings)
    workload, machine = on(demanding(seed, 20 if machine else 40), (MACHINES | SITES).get(machine, {}))
    slow = slow_slurm.model_of(workload, machine, policies.make("slurm", settings).settings)
    assert attempt_starts(workload, "slurm", settings) == slow.run(slow.select)


@pytest.mark.parametrize(
    "settings",
    [
        WEIGHTS | {"backfill.bf_max_job_array_resv": 1, "backfill.queue_depth": 3},
        {"backfill.bf_max_job_array_resv": 0, "order.partition": 100},
        {"backfill.bf_max_job_test": 6, "backfill.bf_window": 200, "backfill.bf_resolution": 10},
        {"backfill.bf_node_space_size": 4, "backfill.bf_max_job_user": 3},
    ],
)
@pytest.mark.parametrize("machine", [None, "several partitions"])
def test_arrays_routes_and_the_table_against_the_slow_model(machine, settings):
    for seed in range(3):
        workload, keys = on(submitted(seed, 35), SITES.get(machine, {}))
        slow = slow_slurm.model_of(workload, keys, policies.make("slurm", settings).settings)
        assert attempt_starts(workload, "slurm", settings) == slow.run(slow.select), f"seed {seed}"


def test_a_cycle_ends_when_its_table_is_full():
    """Each waiting job adds one time to the table, so the last job is among ten that are tested, but not reached."""
    workload = jobs(4, (0, 600, 3), *[(1, 600, 4)] * 9, (2, 60, 1))
    assert starts(workload, "slurm", {"backfill.bf_max_job_test": 10, "backfill.bf_node_space_size": 11})[-1] == 30
    assert starts(workload, "slurm", {"backfill.bf_max_job_test": 10})[-1] > 600


def test_without_its_limits_it_is_replan():
    unlimited = {"backfill.bf_interval": 0, "backfill.bf_window": math.inf, "backfill.bf_max_job_test": 10**6}
    workload = generate_workload(1500, 64, load=0.95)
    assert starts(workload, "slurm", unlimited) == starts(workload, "replan")


def test_a_job_beyond_the_window_has_no_reservation_and_backfilling_waits_for_a_cycle():
    workload = jobs(4, (0, 1000, 3), (1, 100, 4), (2, 5000, 1), (3, 50, 1))
    assert starts(workload, "slurm") == [0, 1000, 1100, 30]
    assert starts(workload, "slurm", {"backfill.bf_window": 900}) == [0, 5030, 30, 1020]


def test_nice_and_size_relative_to_time():
    workload = jobs(4, (0, 100, 4), (1, 600, 4), (2, 60, 3), (3, 120, 3))
    assert starts(workload, "slurm", {"order.size": 1000, "order.small_relative_to_time": True}) == [0, 280, 100, 160]
    assert starts(with_columns(workload, nice=[0, 0, 0, -300]), "slurm", {"order.size": 1000}) == [0, 220, 820, 100]


def test_the_classic_example_in_slurms_documentation():
    accounts = {
        "a": {"shares": 40},
        "b": {"parent": "a", "shares": 30, "users": {"1": 1}},
        "c": {"parent": "a", "shares": 10, "users": {"2": 1, "3": 1}},
        "d": {"shares": 60},
        "e": {"parent": "d", "shares": 25, "users": {"4": 1}},
        "f": {"parent": "d", "shares": 35, "users": {"5": 1}},
        "rest": {"shares": 0, "users": {"6": 1}},  # the example leaves 0.3 of the machine to nobody in its tree
    }
    factors = factors_of(accounts, {"1": 0.2, "2": 0.25, "4": 0.25, "6": 0.3}, fair_tree=False)
    assert [factors[user] for user in "12345"] == pytest.approx([0.408479, 0.022097, 0.125, 0.5, 0.749154], abs=1e-6)


def test_fair_trees_documented_rules():
    accounts = {
        "over": {"shares": 500, "users": {"fred": 25, "wilma": 25, "barney": 25, "betty": 25}},
        "under": {"shares": 500, "users": {"slate": 1}},
    }
    usage = {"fred": 301, "wilma": 37, "barney": 102, "betty": 236, "slate": 554}
    # All of the account with the higher level goes first, though its user has used most.
    assert factors_of(accounts, usage) == {"slate": 1, "wilma": 0.8, "barney": 0.6, "betty": 0.4, "fred": 0.2}
    tied = {"root": {"users": {"r": 1}}, "a": {"users": {"a1": 1, "a2": 1}}, "b": {"users": {"b1": 1, "b2": 1}}}
    factors = factors_of(tied, {"r": 10, "a1": 1, "a2": 9, "b1": 5, "b2": 5})
    assert factors == {"r": 1, "a1": 1, "b1": 0.6, "b2": 0.6, "a2": 0.2}


def test_shares_of_parent():
    accounts = {
        "a": {"shares": 3, "users": {"a1": "parent", "a2": "parent"}},
        "group": {"shares": "parent"},
        "b": {"parent": "group", "users": {"b1": 1}},
    }
    usage = {"a1": 1, "b1": 1}
    assert factors_of(accounts, usage) == pytest.approx({"a1": 1, "a2": 1, "b1": 1 / 3})
    expected = {"a1": 2 ** (-0.5 / 0.75), "a2": 2 ** (-0.5 / 0.75), "b1": 2 ** (-0.5 / 0.25)}
    assert factors_of(accounts, usage, fair_tree=False) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_trees_with_many_ties(seed):
    random = np.random.default_rng(seed)
    accounts, children, shares, usage = {}, {"root": []}, {}, {}
    for name in (f"a{number}" for number in range(8)):
        parent, users = random.choice(list(children)), [f"{name}u{user}" for user in range(random.integers(1, 4))]
        shares |= {node: int(random.choice([1, 1, 2])) for node in (name, *users)}
        usage |= {user: random.choice([0, 0, 1, 2]) for user in users}
        children[parent].append(name)
        children[name] = users
        accounts[name] = {
            "parent": str(parent),
            "shares": shares[name],
            "users": {user: shares[user] for user in users},
        }
    assert factors_of(accounts, usage) == pytest.approx(slow_slurm.fair_tree(children, shares, usage))
    assert factors_of(accounts, usage, fair_tree=False) == pytest.approx(slow_slurm.classic(children, shares, usage))


def test_usage_halves_in_a_half_life():
    workload = jobs(2, (0, 1, 2, 1, 7), (10_000, 1, 1, 1, 8))
    simulation = Simulation(workload, policies.make("slurm", {"order.fairshare": 1, "order.half_life": 3000})).run(5)
    usage = simulation.state.order.usage
    update_usage(usage, simulation.state, 1)
    used = usage.amount.sum()
    update_usage(usage, simulation.state, 6001)
    assert (used, usage.amount.sum()) == pytest.approx((2, used / 4), rel=1e-3)


def test_fair_share_names_the_column_that_it_lacks():
    with pytest.raises(InputError, match="needs the column 'user'"):
        starts(jobs(1, (0, 1, 1)), "slurm", {"order.fairshare": 1})


@pytest.mark.parametrize("interval", [0, 30])
def test_a_task_that_fails_at_a_cycle_starts_again(interval):
    columns = {"workflow": ["a", "b", "c"], "depends_on": [""] * 3, "failures": [1, 0, 0]}
    tasks = with_columns(jobs(2, (0, 60, 1), (30, 10, 2), (30, 90, 1)), **columns)
    result = simulate(tasks, policies.make("slurm", {"backfill.bf_interval": interval}))
    assert result.jobs["end"].to_pylist() == [120, 130, 220]
