"""Cases small enough to work out by hand. tests/policies compares whole replays with the slow machine."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import InputError, PolicyError, Simulation, generate_workload, read_machine, read_workload, simulate
from tests.support.machines import MACHINES, demanding, with_columns
from tests.support.workloads import crowded, jobs, starts

SHIPPED = Path(__file__).parents[2] / "conf" / "machines"
POLICIES = ["fcfs", "first-fit", "easy", "conservative", "replan", "wfp", "slurm"]


def placed(workload, machine, **columns):
    return with_columns(workload, **columns).on(read_machine(machine))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "machine",
    [
        {"pools": dict.fromkeys(("memory", "burst_buffer", "license_a"), 10**6)},
        {"nodes": {"only": {"count": 32, "memory": 100}}, "max_running": 32},
        {"maintenance": {"start": "50y", "duration": 1}},
    ],
)
def test_with_spare_resources_nothing_changes(policy, machine):
    for workload in (crowded(1, count=300, machine_size=32), generate_workload(2000, 32, load=0.9)):
        demands = {name: np.arange(len(workload)) % 7 for name in ("memory", "burst_buffer", "license_a")}
        described = placed(workload, machine, **demands)
        assert Simulation(described, policies.make(policy)).state.has_ledger
        assert starts(described, policy) == starts(workload, policy)


def test_with_spare_pools_kth_replays_as_plain_easy(data):
    kth = read_workload("kth-sp2")
    assert starts(placed(kth, {"pools": dict.fromkeys("abc", 100)}, **dict.fromkeys("abc", kth.size))) == starts(kth)


@pytest.mark.parametrize("policy", ["easy", "conservative", "replan"])
def test_a_reservation_holds_the_pool_too(policy):
    workload = jobs(10, (0, 100, 1), (1, 100, 1), (2, 500, 1), (3, 50, 1), (4, 500, 1))
    described = placed(workload, {"pools": {"burst_buffer": "10T"}}, burst_buffer=np.array([6, 9, 4, 4, 0]) * 2.0**40)
    assert starts(described, policy) == [0, 100, 200, 3, 4]
    assert starts(described, "first-fit") == [0, 502, 2, 100, 4]
    assert simulate(described, policies.make(policy)).resources == {"burst_buffer": pytest.approx(3700 / 7000)}


def test_whole_and_shared_nodes():
    workload = jobs(8, *[(0, 100, 2)] * 4)
    assert starts(placed(workload, {"nodes": {"n": {"count": 2, "cores": 4}}})) == [0, 0, 100, 100]
    shared = {"nodes": {"n": {"count": 2, "cores": 4, "memory": 8, "shared": True}}}
    assert starts(placed(workload, shared)) == [0, 0, 0, 0]
    assert starts(placed(workload, shared, memory=[5, 5, 4, 3])) == [0, 0, 100, 0]


def test_best_fit_keeps_the_scarce_node_free():
    workload = jobs(2, (0, 100, 1), (1, 100, 1))
    described = placed(workload, {"nodes": {"gpu": {"count": 1, "gpus": 1}, "cpu": {"count": 1}}}, gpus=[0, 1])
    assert starts(described) == [0, 100]
    assert starts(described, "easy", {"place": "best-fit"}) == [0, 1]


def test_a_job_runs_at_the_speed_of_its_slowest_node_and_is_not_cut_for_it():
    machine = {"nodes": {"slow": {"count": 1, "speed": 0.5}, "fast": {"count": 1, "speed": 2}}}
    result = simulate(placed(jobs(2, (0, 100, 1), (60, 100, 2)), machine), policies.make("easy"))
    assert result.jobs["end"].to_pylist() == [50, 260]
    assert result.metrics["jobs_killed"] == 0


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
def test_a_job_over_a_limit_holds_nobody_up(policy):
    workload = jobs(4, (0, 100, 1, 100, 1), (1, 100, 4, 100, 1), (2, 500, 1, 500, 2))
    assert starts(placed(workload, {"user_max_running": 1}), policy) == [0, 502, 2]


def test_dependencies_only_when_asked():
    workload = with_columns(jobs(4, (0, 100, 1), (0, 50, 1), (1, 10, 1)), depends_on=["", "", "1 2 77"])
    assert starts(workload.on(read_machine({"max_running": 9}))) == [0, 0, 1]
    described = placed(workload, {"dependencies": True}, think_time=[0, 0, 5])
    assert starts(described) == [0, 0, 105]
    assert "1 dependencies name a job that is not replayed" in described.warnings[0]


def test_a_held_predecessor_may_be_released_after_its_successor_is_submitted():
    log = jobs(4, (0, 10, 1), (1, 20, 1), (2, 30, 1), (50, 5, 1))
    workload = placed(log, {"dependencies": True}, depends_on=["", "1", "2", ""], eligible=[100.0, 60, -1, -1])
    result = simulate(workload, policies.make("easy"))
    assert result.jobs["start"].to_pylist() == [100, 110, 130, 50]
    assert result.metrics["makespan_ratio"] == 1  # the bound follows the whole chain
    segment = simulate(workload.window(0, 70, cooldown=100), policies.make("easy"))  # job 1 only cools down
    assert segment.jobs["start"].to_pylist() == [130, 50, 110, 100]
    assert segment.metrics["makespan_bound"] == 60 + 20 + 30 - 2

    backwards = with_columns(log, depends_on=["2", "", "", ""], eligible=[100.0, -1, -1, -1])
    with pytest.raises(InputError, match="job 1 depends on job 2, which is not submitted before it"):
        backwards.released.on(read_machine({"dependencies": True}))


def test_maintenance_drains_the_machine_unless_it_is_a_surprise():
    workload = jobs(2, (0, 50, 1, 150), (0, 90, 1), (120, 10, 1))
    window = {"start": 100, "duration": 100}
    assert starts(placed(workload, {"maintenance": window})) == [200, 0, 200]
    assert starts(placed(workload, {"maintenance": window | {"announced": False}})) == [0, 0, 200]


def test_an_advance_reservation_serves_its_own_jobs():
    workload = jobs(4, (0, 200, 2, 200, 1), (0, 200, 2, 200, 1), (110, 50, 2, 50, 2), (120, 10, 1, 10, 1))
    machine = {"reservations": {"course": {"start": 100, "duration": 300, "size": 2, "users": 2}}}
    assert starts(placed(workload, machine)) == [0, 200, 110, 400]


def test_windows_stay_put_in_a_part_of_the_log_and_dates_need_a_calendar():
    workload = jobs(1, (1000, 10, 1), (3700, 10, 1))
    machine = {"maintenance": {"start": "1970-01-02 01:00", "duration": "10m"}}
    described = replace(workload, local_epoch=86_400).on(read_machine(machine))
    assert starts(described) == [1000, 4200]
    assert starts(described.on(described.machine).window(2000, 5000)) == [4200]
    with pytest.raises(InputError, match="does not say on which date it begins"):
        workload.on(read_machine(machine))


def test_every_job_that_could_never_start_is_set_aside_by_reason():
    machine = {
        "nodes": {"n": {"count": 4, "cores": 2, "memory": 8}},
        "pools": {"burst_buffer": 5},
        "partitions": {"short": {"max_time": 1000}},
        "max_in_use": 6,
        "maintenance": {"start": 0, "duration": 100, "every": 600},
    }
    workload = jobs(99, (0, 1, 1), (0, 1, 9), (0, 1, 1), (0, 2000, 1), (0, 1, 1), (0, 1, 7), (0, 501, 1))
    described = placed(workload, machine, memory=[0, 0, 33, 0, 0, 0, 0], burst_buffer=[0, 0, 0, 0, 6, 0, 0])
    reasons = ["larger_than_machine", "no_such_nodes", "no_partition", "larger_than_pool", "larger_than_limit"]
    assert described.set_aside == dict.fromkeys([*reasons, "between_windows"], 1)
    assert (len(described), described.jobs_read, described.machine_size) == (1, 7, 8)


def test_a_job_that_fits_no_gap_fails_the_replay():
    workload = placed(jobs(1, (0, 400_000, 1)), {"maintenance": {"start": 0, "duration": "1d", "every": "1w"}})
    assert starts(workload) == [86_400]
    with pytest.raises(PolicyError, match=r"job 1 still waits a year .* estimate is 9.26d, .* leaves gaps of 6d"):
        starts(workload, "easy", {"estimate": "scaled", "estimate.factor": 2})


def test_no_job_starts_beyond_the_last_repeat_of_a_window():
    machine = {"dependencies": True, "maintenance": {"start": "1d", "duration": "1d", "every": "10d"}}
    workload = placed(jobs(1, (0, 10, 1), (0, 10, 1)), machine, depends_on=["", "1"], think_time=[0, 731.5 * 86_400])
    with pytest.raises(PolicyError, match="job 2 still waits a year after the last submit"):
        starts(workload)


def test_a_job_that_fits_no_gap_may_still_fit_its_own_reservation():
    machine = {"reservations": {"r": {"start": 0, "duration": 900, "every": 1000, "size": 2, "users": 1}}}
    described = placed(jobs(2, (0, 500, 2, 500, 1), (0, 500, 1, 500, 2), (0, 901, 1, 901, 1), (0, 9, 1, 9, 2)), machine)
    assert (described.set_aside, starts(described)) == ({"between_windows": 2}, [0, 900])


def test_a_gap_must_hold_a_job_at_the_speed_of_the_nodes_that_it_needs():
    nodes = {"fast": {"count": 1}, "slow": {"count": 1, "speed": 0.5}}
    machine = {"nodes": nodes, "maintenance": {"start": 0, "duration": 100, "every": 1000}}
    described = placed(jobs(2, (0, 500, 2), (0, 500, 1)), machine)
    assert (described.set_aside, starts(described)) == ({"between_windows": 1}, [100])


def test_the_limits_of_the_root_account_cover_every_job():
    machine = {"accounts": {"root": {"max_running": 1}, "a": {}}}
    assert starts(placed(jobs(3, *[(0, 10, 1)] * 3), machine, account=["a", "b", ""])) == [0, 10, 20]


def test_a_pool_may_be_empty():
    described = placed(jobs(2, (0, 10, 1), (0, 10, 1)), {"pools": {"a": 0, "b": 2}}, a=[0, 1], b=[1, 1])
    result = simulate(described, policies.make("easy"))
    assert (result.resources, result.metrics["pool_utilization"]) == ({"a": 0, "b": 0.5}, 0.25)


@pytest.mark.parametrize(
    ("machine", "warning"),
    [
        ({"qos": {"low": {"max_running": 1}}}, "no job states its qos, so the limits of 'low' hold none back"),
        ({"accounts": {"a": {"max_in_use": 1}}}, "no job states its account"),
        (
            {"reservations": {"r": {"start": 0, "duration": 5, "size": 1, "users": "ann"}}},
            "may use the reservation 'r'",
        ),
    ],
)
def test_keys_that_reach_no_job_are_warned_of(machine, warning):
    workload = jobs(2, (0, 10, 1))
    assert warning in placed(workload, machine).warnings[0]
    assert not placed(workload, machine, qos=["low"], account=["a"], user_name=["ann"]).warnings


def test_a_job_without_a_limit_gets_its_partitions():
    workload = jobs(1, (0, 10, 1), (0, 10, 1))
    machine = {"partitions": {"a": {"max_time": "1h"}}}
    assert placed(workload, machine, partition=["a", "a"], limit_unknown=[True, False]).limit.tolist() == [3600, 10]


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm", "class-aware"])
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.slow
def test_pausing_copying_and_pickling_change_nothing(machine, policy):
    workload = demanding(2, 400).on(read_machine(MACHINES[machine]))
    expected = simulate(pickle.loads(pickle.dumps(workload)), policies.make(policy)).attempts
    first = Simulation(workload, policies.make(policy)).run(until=workload.time_at(0.5) + 50)
    assert first.copy().result().attempts == expected
    assert first.result().attempts == expected


def test_the_digest_covers_the_machine_and_the_columns_that_count():
    plain = crowded(1)
    variants = [
        plain,
        with_columns(plain, job_class=["gpu"] * len(plain)),
        *(
            placed(plain, {"pools": {"a": capacity}}, a=np.full(len(plain), each))
            for capacity, each in ((5, 1), (5, 2), (6, 1))
        ),
    ]
    assert len({item.digest for item in variants}) == len(variants)
    assert placed(plain, {"size": 8}, memory=plain.size).digest == plain.digest


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"pools": {"a": 3}}, "it needs 2 of a and 1 of 3 are free"),
        ({"pools": {"a": 3}, "nodes": {"n": {"count": 4, "cores": 2}}}, "it needs 2 of a and 1 of 3 are free"),
        ({"max_running": 1}, "a limit on the number of running jobs"),
        ({"nodes": {"n": {"count": 1, "cores": 4}}}, "it needs 1 nodes, and fewer have room"),
        ({"maintenance": {"start": 50, "duration": 5}}, "it would run during maintenance"),
    ],
)
def test_an_impossible_start_names_the_resource(plugin, machine, reason):
    plugin(
        "@backfill(compiled=False)\ndef rash(cluster):\n    for job in cluster.queue():\n        cluster.start(job)\n"
    )
    with pytest.raises(PolicyError, match=f"started job 2 at time 0, but {reason}"):
        starts(placed(jobs(4, (0, 10, 1), (0, 100, 1)), machine, a=[2, 2]), "easy", {"backfill": "rash"})


@pytest.mark.parametrize("machine", [{"pools": {"a": 3}}, {"nodes": {"n": {"count": 1, "cores": 4}}}])
def test_a_users_stage_is_told_of_every_resource(plugin, machine):
    plugin(
        "@backfill(compiled=False)\ndef asking(cluster):\n    for job in cluster.queue():\n"
        "        if cluster.fits(job):\n            cluster.start(job)\n"
        "        else:\n            assert cluster.earliest(job) == 30\n"
    )
    workload = placed(jobs(4, (0, 10, 1, 30), (0, 100, 1)), machine, a=[2, 2])
    assert starts(workload, "easy", {"backfill": "asking"}) == [0, 10]


def test_asking_whether_a_running_job_fits_leaves_it_on_its_nodes(plugin):
    plugin(
        "@backfill(compiled=False)\ndef curious(cluster):\n    for job in cluster.queue():\n"
        "        if cluster.fits(job):\n            cluster.start(job)\n"
        "    cluster.memory['fits'] = [cluster.fits(job) for job in cluster.running()]\n"
    )
    machine = {"nodes": {"n": {"count": 2, "cores": 4, "shared": True}}}
    assert starts(placed(jobs(8, (0, 100, 3, 200), (150, 10, 8)), machine), "easy", {"backfill": "curious"}) == [0, 150]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes:\n  a: {count: 2, core: 4}", r"line 2: nodes.a.core: unknown key. Did you mean 'cores'"),
        ("nodes:\n  a: {count: 0}", "line 2: nodes.a.count: the value is 0"),
        ("nodes:\n  a: {count: 1, memory: lots}", "line 2: nodes.a.memory: 'lots' is not an amount"),
        ("nodes:\n  a: {count: 1, memory: 1G}\n  b: {count: 1}", "line 3: nodes.b: give 'memory' for every type"),
        ("size: 3\nnodes:\n  a: {count: 2}", "line 1: size: it is 3, but the nodes have 2 cores"),
        ("nodes:\n  cpu: {count: 2}\npartitions:\n  p: {nodes: cpus}", "line 4: .*Did you mean 'cpu'"),
        ("accounts:\n  a: {parent: b}\n  b: {parent: a}", "leads back to this account"),
        ("accounts:\n  a: {parent: b}", "line 2: accounts.a.parent: there is no account 'b'"),
        ("maintenance:\n  - {start: soon, duration: 1h}", "line 2: .*neither a date"),
        ("maintenance:\n  - {start: 0, duration: 1h, every: 1h}", "'every' must be longer"),
        ("reservations:\n  r: {start: 0, duration: 1h}", "line 2: reservations.r: give 'size'"),
        ("version: 2", "reads version 1, not 2"),
    ],
)
def test_a_bad_file_names_its_line_and_key(tmp_path, text, message):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_machine(tmp_path / "m.yaml")


@pytest.mark.parametrize(
    ("machine", "columns", "message"),
    [
        ({"pools": {"burst_buffer": 1}}, {}, "the pool 'burst_buffer' needs a column of that name"),
        ({"pools": {"a": 1}}, {"a": ["x", "y"]}, "the column 'a' must hold numbers"),
        ({"reservations": {"r": {"start": 0, "duration": 5, "size": 2}}}, {}, "'r' has the size 2, and .* runs on 1"),
        ({"user_max_running": 1}, {}, "limits per user need the column 'user'"),
        ({"dependencies": True}, {}, "need the column 'depends_on'"),
        ({"dependencies": True}, {"depends_on": ["2", ""]}, "job 1 depends on job 2, which is not submitted before it"),
        ({"pools": {"a": 1}}, {"a": [2, 2]}, r"no job can ever start \(larger_than_pool: 2\)"),
    ],
)
def test_a_log_that_does_not_suit_the_machine(machine, columns, message):
    with pytest.raises(InputError, match=message):
        placed(jobs(1, (0, 1, 1), (0, 1, 1)), machine, **columns)


@pytest.mark.parametrize(("name", "log"), [("theta", "theta-2022"), ("mira", "mira-2018")])
def test_the_shipped_machines_take_their_logs(data, name, log):
    workload = read_workload(log).on(read_machine(SHIPPED / f"{name}.yaml"))
    assert not workload.set_aside
    assert np.mean(workload.requests.partition == len(workload.machine.partitions) - 1) < 0.05  # `other`
    assert 0.6 < simulate(workload, policies.make("wfp")).metrics["utilization"] < 0.9
