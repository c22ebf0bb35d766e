"""Small cases of Slurm's rules whose answers can be worked out by hand."""

import random

import numpy as np
import pytest

import policies
from sim_engine import read_machine, simulate
from sim_engine.machine.node_types import NodeType
from sim_engine.workloads.on_machine.constraints import types_meeting_constraints
from tests.support.machines import with_columns
from tests.support.workloads import jobs, starts

SHARED = {"count": 2, "cores": 8, "shared": True}


def site(rows, nodes=None, keys=None, **columns):
    """Rows are (submit, run time, size), with a limit and a user if they have five values."""
    machine = read_machine({"nodes": nodes or {"n": SHARED}, **(keys or {})})
    return with_columns(jobs(machine.processors, *rows), **columns).on(machine)


def test_a_reservation_holds_a_whole_node_from_a_multiple_of_the_resolution():
    """The second job needs half of the node from 640 on, so the rest is closed from 600 on."""
    rows = [(0, 640, 6), (1, 100, 4), (2, 1000, 2), (3, 580, 2), (4, 560, 2)]
    workload = site(rows, {"n": SHARED | {"count": 1}})
    assert starts(workload, "slurm") == [0, 640, 640, 640, 30]
    assert starts(workload, "easy")[2] == 2


def test_jobs_go_to_the_lightest_and_then_the_fullest_node():
    nodes = {"big": SHARED | {"count": 1, "weight": 5}, "small": SHARED}
    workload = site([(0, 100, 6), (0, 100, 5), (1, 100, 2), (2, 100, 3), (3, 100, 8)], nodes)
    assert starts(workload, "slurm") == [0, 0, 1, 2, 3]
    assert starts(site([(0, 100, 4), (1, 100, 4), (2, 100, 8)]), "slurm") == [0, 1, 2]
    spreading = {"partitions": {"p": {"least_loaded": True}}}
    assert starts(site([(0, 100, 4), (1, 100, 4), (2, 100, 8)], keys=spreading), "slurm") == [0, 1, 100]


def test_tasks_spread_unevenly_only_if_the_job_allows_it():
    rows, nodes = [(0, 100, 6), (1, 50, 10)], [1, 2]
    assert starts(site(rows), "slurm") == [0, 100]
    for task_cores, start in ((1, 1), (2, 1), (5, 100)):
        workload = with_columns(jobs(16, *rows), nodes=nodes, task_cores=[0, task_cores])
        assert starts(workload.on(read_machine({"nodes": {"n": SHARED}})), "slurm") == [0, start]


def test_a_job_that_only_fits_unevenly_is_not_set_aside():
    machine = read_machine({"nodes": {"a": SHARED | {"count": 1, "cores": 12}, "b": SHARED}})
    workload = with_columns(jobs(28, (0, 10, 20), (0, 10, 1)), nodes=[2, 1], task_cores=[1, 0]).on(machine)
    assert (workload.set_aside, starts(workload, "slurm"), starts(workload, "easy")) == ({}, [0, 0], [0, 0])


def test_jobs_that_state_no_memory_get_the_default_of_their_partition():
    nodes = {"n": SHARED | {"count": 1, "memory": 64, "gpus": 2}}
    keys = {"partitions": {"p": {"memory_per_core": 10, "memory_per_gpu": 24}}}
    workload = site([(0, 9, 2)] * 3 + [(0, 9, 8)], nodes, keys, memory=[0, 5, 0, 0], gpus=[0, 0, 2, 0])
    assert workload.amounts("memory").tolist() == [20, 5, 48, 0]  # the last would fit on no node with 80


def test_a_job_that_a_limit_keeps_from_ageing_is_overtaken():
    rows = [(0, 1000, 1, 1000, 0), (1, 10, 1, 10, 1), (2, 10, 1, 10, 1), (500, 10, 1, 10, 2)]
    settings = {"order.age": 1000, "order.max_age": 2000, "order.calc_period": 0}
    assert starts(jobs(1, *rows), "slurm", settings) == [0, 1000, 1010, 1020]
    assert starts(jobs(1, *rows).on(read_machine({"user_max_accruing": 1})), "slurm", settings) == [0, 1000, 1020, 1010]


@pytest.mark.parametrize(
    ("victim", "start", "end", "unfinished"),
    [({}, 100, 1221, 0), ({"preempt_mode": "cancel"}, 100, 100, 900 * 16), ({"preempt_mode": "suspend"}, 100, 1050, 0)],
)
def test_what_preemption_does_to_its_victim(victim, start, end, unfinished):
    keys = {"qos": {"high": {"preempts": "low"}, "low": victim}, "preemption": {"by": "qos"}}
    result = simulate(site([(0, 1000, 16), (100, 50, 1)], keys=keys, qos=["low", "high"]), policies.make("slurm"))
    assert (result.jobs["start"][1].as_py(), result.jobs["end"][0].as_py()) == (start, end)
    assert result.metrics["unfinished_work"] == unfinished


def test_a_job_that_needs_a_drained_node_holds_nobody_up():
    drain = {"maintenance": {"start": 0, "duration": 500, "nodes": {"n": 1}, "announced": False}}
    assert starts(site([(0, 10, 1), (1, 100, 16), (2, 2000, 4)], keys=drain), "slurm") == [0, 2002, 2]


def test_a_failed_node_takes_no_job_until_it_is_back():
    workload = site([(at, 300, 4) for at in range(0, 30_000, 100)])
    effects = {"failures.node_mtbf": "2h", "failures.repair": "20m"}
    result = simulate(workload, policies.make("slurm"), effects=effects)
    assert result.metrics["node_failures"] > 3
    assert result.metrics["mean_wait"] > simulate(workload, policies.make("slurm")).metrics["mean_wait"]


def test_constraints():
    types = {name: NodeType(count=1, features=tuple(name)) for name in ("a", "ab", "bc", "c")}
    cases = {"": 15, "a": 3, "a&b": 2, "a,b": 2, "a|c": 15, "a|b&c": 4, "a|(b&c)": 7, "[a|b]": 7, "a&c": 0}
    cases |= {"z": 15, "a&z": 3, "a|z": 3, "a*2": 15}
    workload = with_columns(jobs(1, *[(0, 1, 1)] * len(cases)), constraint=list(cases))
    assert (types_meeting_constraints(workload, types) & 15).tolist() == list(cases.values())


def test_any_text_is_some_constraint():
    draw = random.Random(1)
    texts = ["".join(draw.choices("ab&|,()[]* 2é", k=draw.randrange(12))) for _ in range(2000)] + ["(" * 100_000]
    workload = with_columns(jobs(1, *[(0, 1, 1)] * len(texts)), constraint=texts)
    masks = types_meeting_constraints(workload, {name: NodeType(count=1, features=name) for name in "ab"})
    assert set(np.unique(masks)) == {-1, 0, 1, 2, 3}
