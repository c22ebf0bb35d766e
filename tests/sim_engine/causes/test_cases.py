"""Small cases whose causes are known."""

import math
import subprocess
import sys

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, read_machine, simulate
from sim_engine.causes.kinds import Cause, Kind, Use
from sim_engine.causes.observer import Observer
from tests.support.machines import with_columns
from tests.support.workloads import jobs

TWO = {
    "n": {"count": 2, "cores": 4, "memory": 16, "gpus": 2, "gpu_types": {"a100": 2}, "shared": True, "hosts": "n[1-2]"}
}
CORES = Cause(Kind.RESOURCE, resource="cores")
ON_NODES = pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])


def log_of(rows, machine=None, **columns):
    workload = with_columns(jobs(8, *rows), **columns)
    return workload.on(read_machine(machine)) if machine else workload


def observed(workload, policy="easy", settings=None, **options):
    simulation = Simulation(workload, policies.make(policy, settings), **options)
    return Observer(simulation, watch=range(len(workload))).run().causes()


def idle_of(causes, resource="cores"):
    seconds = causes.idle.seconds[:, :, causes.idle.resources.index(resource)].sum(axis=(0, 1))
    return {use: pytest.approx(seconds[use]) for use in Use if seconds[use] > 1e-9}


def short(resource):
    return Cause(Kind.RESOURCE, resource=resource, node_types=("n",))


TWO_JOBS, FILLERS = [(0, 100, 1, 100, 1), (0, 10, 1, 10, 1)], [(0, 100, 3), (0, 100, 3)]
CASES = {  # the last job waits 100 s for the cause; without the keys named last, it waits for none
    "held": ([(0, 5, 1), (0, 10, 1)], {}, {"eligible": [0.0, 100]}, Cause(Kind.HELD), "eligible"),
    "dependent": (TWO_JOBS, {"dependencies": True}, {"depends_on": ["", "1"]}, Cause(Kind.DEPENDENCY), "dependencies"),
    "throttle": (TWO_JOBS, {}, {"array": [7, 7], "array_throttle": [1, 1]}, Cause(Kind.THROTTLE), "array_throttle"),
    "limit of a QOS": (
        TWO_JOBS,
        {"qos": {"normal": {"user_max_resources": {"gpus": 1}}}},
        {"qos": ["normal"] * 2, "gpus": [1, 1], "user_name": ["ann"] * 2},
        Cause(Kind.LIMIT, "normal", "gpus", section="qos", scope="user", most=1),
        "qos",
    ),
    "limit of a user": (
        TWO_JOBS,
        {"accounts": {"phys": {"user_limits": {"ann": {"max_running": 1}}}}},
        {"account": ["phys"] * 2, "user_name": ["ann"] * 2},
        Cause(Kind.LIMIT, resource="jobs", section="user_limits", account="phys", user="ann", most=1),
        "accounts",
    ),
    "submitted jobs": (
        TWO_JOBS,
        {"partitions": {"debug": {"max_submitted": 1}}},
        {},
        Cause(Kind.LIMIT, "debug", "submitted", section="partitions", most=1),
        "partitions",
    ),
    "reservation": (
        [(0, 50, 8)],
        {"reservations": {"course#2": {"start": 20, "duration": 80, "hosts": "n1"}}},
        {},
        Cause(Kind.RESERVATION, "course"),
        "reservations",
    ),
    "unused reservation": (
        [(0, 50, 8)],
        {"maintenance": {"start": 20, "duration": 80, "hosts": "n1", "name": "course"}},
        {},
        Cause(Kind.RESERVATION, "course"),
        "maintenance",
    ),
    "maintenance": (
        [(0, 50, 1)],
        {"maintenance": {"start": 20, "duration": 80}},
        {},
        Cause(Kind.MAINTENANCE),
        "maintenance",
    ),
    "drain": (
        [(0, 200, 4), (0, 10, 4)],
        {"maintenance": {"start": 0, "duration": 100, "hosts": "n2", "announced": False}},
        {},
        Cause(Kind.DRAIN, "n2"),
        "maintenance",
    ),
    "memory": ([*FILLERS, (0, 10, 1)], {}, {"memory": [14, 14, 8]}, short("memory"), "memory"),
    "GPUs": ([*FILLERS, (0, 10, 1)], {}, {"gpus": [2, 2, 1]}, short("gpus:a100"), "gpus"),
    "licence": (
        TWO_JOBS,
        {"pools": {"license_x": 1}},
        {"license_x": [1, 1]},
        Cause(Kind.RESOURCE, resource="license_x"),
        "pools",
    ),
    "fragmented": (
        [*FILLERS, (0, 10, 2)],
        {},
        {"nodes": [1, 1, 1]},
        Cause(Kind.FRAGMENTED, node_types=("n",)),
        "nodes",
    ),
}


@ON_NODES
@pytest.mark.parametrize("case", CASES)
def test_the_known_cause_is_found_and_the_wait_goes_with_it(case, policy):
    rows, keys, columns, cause, removed = CASES[case]
    assert observed(log_of(rows, keys | {"nodes": TWO}, **columns), policy).of_job(len(rows) - 1) == {cause: 100}
    keys, columns = ({key: own[key] for key in own if key != removed} for own in (keys, columns))
    columns |= {"nodes": [1, 1, 2]} if removed == "nodes" else {}
    assert simulate(log_of(rows, keys | {"nodes": TWO}, **columns), policies.make(policy)).metrics["max_wait"] == 0


def test_a_job_with_room_waits_for_priority_and_then_for_the_resource():
    causes = observed(log_of([(0, 100, 6), (10, 50, 8), (20, 200, 2)]))
    first, second = causes.timelines[2]
    assert (first[:3], second[:3]) == ((20, 100, Cause(Kind.PRIORITY)), (100, 150, CORES))
    assert (first.obstacle.jobs, first.obstacle.ahead, first.obstacle.is_first) == ((1,), 1, False)
    assert second.obstacle[:6] == ((1,), 1, 2, 0, 0, True)
    assert idle_of(causes) == {Use.USED: 1400, Use.NO_JOBS: 20 + 6 * 200, Use.TOO_FEW: 20, Use.PRIORITY: 160}


def test_a_job_beyond_the_schedulers_depth_waits_for_its_cycle():
    causes = observed(log_of([(1, 100, 1)] * 3), "slurm", {"backfill.queue_depth": 2})
    assert causes.totals() == {Cause(Kind.SCHEDULER): 29}


@ON_NODES
def test_one_drained_node_is_not_blamed_for_a_long_queue(policy):
    nodes = {"n": {"count": 4, "cores": 2, "shared": True, "hosts": "n[1-4]"}}
    drain = {"start": 0, "duration": 10_000, "hosts": "n4", "announced": False}
    causes = observed(log_of([(0, 100, 2)] * 11, {"nodes": nodes, "maintenance": drain}), policy)
    assert [span[:3] for span in causes.timelines[10]] == [
        (0, 200, short("cores")),
        (200, 300, Cause(Kind.DRAIN, "n4")),
    ]
    assert idle_of(causes)[Use.RESERVED] == 2 * 300


def test_a_job_waits_for_its_own_reservation():
    machine = {"nodes": TWO, "reservations": {"course": {"start": 60, "duration": 80, "hosts": "n1"}}}
    causes = observed(log_of([(0, 10, 1)], machine, reservation=["course"]), "slurm")
    assert causes.totals() == {Cause(Kind.RESERVATION, "course"): 60}
    assert causes.timelines[0][0].obstacle.period == 0


def test_a_job_in_several_partitions_has_the_cause_of_the_one_in_which_it_is_nearest_to_a_start():
    nodes = {name: {"count": 1, "cores": 4, "shared": True} for name in "mn"}
    partitions = {"a": {"nodes": ["m"], "max_running": 1}, "b": {"nodes": ["n"]}}
    rows, lists = [(0, 200, 1), (0, 100, 4), (0, 10, 1)], ["a", "b", "a,b"]
    causes = observed(log_of(rows, {"nodes": nodes, "partitions": partitions}, partition=lists), "slurm")
    assert causes.totals() == {short("cores"): 100}


def test_a_power_cap_is_a_gate():
    causes = observed(log_of([(0, 100, 4), (0, 10, 4)]), effects={"power": {"node_watts": 100, "cap": 500}})
    assert causes.totals() == {Cause(Kind.GATE, "power"): 100}
    assert idle_of(causes)[Use.GATE] == 400


def test_a_job_that_needs_every_node_waits_for_repairs():
    failures = {"failures": {"node_mtbf": 8000, "repair": 50}}
    assert set(observed(log_of([(0, 3000, 8)]), effects=failures).totals()) == {Cause(Kind.FAILURE)}


def test_a_preempted_job_pauses_and_then_waits_for_room():
    machine = {"qos": {"high": {"preempts": ["low"]}, "low": {}}, "preemption": {"by": "qos"}}
    causes = observed(log_of([(0, 100, 8), (10, 200, 8)], machine, qos=["low", "high"]), "slurm")
    assert [span[:3] for span in causes.timelines[0]] == [(10, 131, Cause(Kind.REQUEUE)), (131, 210, CORES)]


def test_the_wait_before_a_recorded_state_has_its_own_cause():
    log = log_of([(0, 100, 8), (10, 10, 8)], recorded_wait=[0.0, 90], eligible=[0.0, 15])
    causes = observed(log.from_recorded_state(40))
    assert causes.of_job(0) == {Cause(Kind.HELD): 5, Cause(Kind.BEFORE_REPLAY): 25, CORES: 60}
    assert (causes.edges[0], causes.over_time.seconds.sum()) == (40, pytest.approx(60))


def test_a_limit_says_who_holds_it_and_whether_the_job_had_room():
    machine = {"nodes": TWO, "user_max_in_use": 4}
    rows = [(0, 100, 1, 100, 1), (0, 100, 2, 100, 1), (0, 30, 4, 30, 2), (0, 10, 2, 10, 1)]
    causes = observed(log_of(rows, machine))
    ((start, end, cause, obstacle),) = causes.timelines[3]
    assert (start, end, cause.key, obstacle[:4]) == (0, 100, ("user_max_in_use",), ((1, 0), 2, 2, 1))
    assert (causes.seconds.tolist(), causes.also_no_room.tolist()) == ([100], [30])
    assert {use: idle_of(causes)[use] for use in (Use.TOO_FEW, Use.LIMIT, Use.UNWANTED)} == {
        Use.TOO_FEW: 30,
        Use.LIMIT: 2 * 70,
        Use.UNWANTED: 3 * 70,
    }


def test_predecessors_are_found_through_an_array():
    columns = {"array": [50, 50, -1], "depends_on": ["", "", "50"]}
    log = log_of([(0, 5, 1), (0, 100, 1), (10, 10, 1)], {"dependencies": True}, **columns)
    assert observed(log).timelines[2][0].obstacle.jobs == (1,)


def test_gpus_are_stranded_on_nodes_without_cores():
    causes = observed(log_of([(0, 100, 8), (0, 10, 1)], {"nodes": TWO}, gpus=[0, 1]))
    assert causes.timelines[1][0].obstacle[:4] == ((0,), 1, 1, 0)
    assert idle_of(causes, "gpus") == {Use.STRANDED: 400, Use.USED: 10, Use.NO_JOBS: 30}


def test_bins_weights_and_stopping():
    simulation = Simulation(log_of([(0, 100, 8), (10, 100, 8), (20, 100, 8)]), policies.make("easy"))
    observer = Observer(simulation, watch=[1], weights=lambda jobs: np.array([1, 1, 0.5]), edges=[50, 150])
    waiting = observer.run(30).waiting()
    assert (waiting.job.tolist(), waiting.causes, waiting.is_first.tolist()) == ([1, 2], [CORES] * 2, [True, False])
    assert (observer.causes().seconds.tolist(), observer.obstacle(2).ahead) == ([20, 10], 1)
    assert observer.run(stop_after_watched=True).waiting().started.tolist() == [1]
    causes = observer.run(math.inf).causes()
    assert causes.edges.tolist() == [0, 50, 150, 300]
    assert [own[:, 0].tolist() for own in causes.over_time] == [[70, 150, 50], [55, 100, 25]]


def test_the_first_in_line_is_known_where_the_policy_has_not_sorted_the_queue():
    simulation = Simulation(
        log_of([(0, 1000, 8), (10, 900, 1), (20, 10, 8), (30, 900, 1)]), policies.make("easy", {"order": "wfp3"})
    )
    assert Observer(simulation).run(30).waiting().is_first.tolist() == [False, True, False]


def test_a_log_in_which_nothing_waits():
    causes = observed(log_of([(0, 10, 1)]))
    assert (causes.causes, causes.totals(), causes.timelines, causes.over_time.seconds.size) == ((), {}, {0: []}, 0)


@pytest.mark.parametrize(
    ("fields", "name", "key"),
    [
        (("qos", "", "size"), "GrpTRES cpu", "qos.q.max_in_use"),
        (("qos", "account", "submitted"), "MaxSubmitJobsPerAccount", "qos.q.account_max_submitted"),
        (("qos", "user", "gpus:a100"), "MaxTRESPerUser gres/gpu:a100", "qos.q.user_max_resources.gpus:a100"),
        (("accounts", "user", "jobs"), "MaxJobs", "accounts.a.user_max_running"),
        (("user_limits", "", "minutes:cores"), "GrpTRESRunMins cpu", "accounts.a.user_limits.u.max_run_minutes.cores"),
    ],
)
def test_names_of_limits(fields, name, key):
    cause = Cause(Kind.LIMIT, "q", fields[2], section=fields[0], scope=fields[1], account="a", user="u")
    assert (cause.slurm_limit, ".".join(cause.key)) == (name, key)


def test_misuse_is_refused():
    simulation = Simulation(log_of([(0, 10, 1)]), policies.make("easy"))
    with pytest.raises(InputError, match="rows from 0 to 0"):
        Observer(simulation, watch=[1])
    with pytest.raises(InputError, match="does not wait"):
        Observer(simulation).obstacle(0)
    with pytest.raises(InputError, match="has begun"):
        Observer(simulation.run())


@pytest.mark.slow
def test_a_replay_that_does_not_ask_imports_nothing_of_it():
    replay = "import schedlab, sys; schedlab.simulate(schedlab.generate_workload(20), schedlab.make('easy')).metrics"
    subprocess.run([sys.executable, "-c", f"{replay}; sys.exit('sim_engine.causes' in sys.modules)"], check=True)
