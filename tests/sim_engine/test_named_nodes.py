"""Windows that take nodes by name, and reservations of shared nodes."""

import pytest

from sim_engine import InputError, read_machine
from tests.support.machines import with_columns
from tests.support.workloads import jobs, starts


def machine(shared, **keys):
    return read_machine({"nodes": {"n1": {"count": 3, "cores": 2, "shared": shared, "hosts": "n[1-3]"}}, **keys})


@pytest.mark.parametrize("which", [{"hosts": "n[2-3]"}, {"hosts": ["n1", "n3"]}, {"nodes": {"n1": 1, "n3": 1}}])
@pytest.mark.parametrize("shared", [False, True])
def test_named_nodes_are_drained(shared, which):
    drained = machine(shared, maintenance={"start": 0, "duration": 150, **which})
    assert starts(jobs(6, *[(0, 100, 2)] * 4).on(drained)) == [0, 100, 150, 150]


def test_a_reservations_jobs_share_its_nodes():
    reserved = machine(True, reservations={"course": {"start": 0, "duration": 500, "hosts": "n1"}})
    workload = with_columns(jobs(6, (0, 900, 4), *[(1, 100, 1)] * 4), reservation=["", "", *["course"] * 3])
    assert starts(workload.on(reserved)) == [0, 500, 1, 1, 101]


@pytest.mark.parametrize("shared", [False, True])
def test_a_node_that_several_windows_name_is_taken_once_and_serves_nobody(shared):
    keys = {
        "maintenance": [{"start": 0, "duration": 100, "hosts": "n1"}, {"start": 0, "duration": 50, "hosts": "n1"}],
        "reservations": {"course": {"start": 0, "duration": 500, "hosts": "n1"}},
    }
    workload = with_columns(jobs(6, (0, 900, 4), (1, 10, 2), (2, 10, 2)), reservation=["", "course", ""])
    assert starts(workload.on(machine(shared, **keys))) == [0, 100, 500]


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ({"hosts": "n4"}, "hosts: no node is named 'n4'"),
        ({"hosts": "n[1-"}, "brackets do not pair up"),
        ({"nodes": {"n2": 2}}, "there is no type of node 'n2'"),
        ({"nodes": {"n1": 3}, "hosts": "n2"}, "it is 4, and there are 3"),
    ],
)
def test_bad_names(window, message):
    with pytest.raises(InputError, match=message):
        machine(True, maintenance={"start": 0, "duration": 1, **window})
