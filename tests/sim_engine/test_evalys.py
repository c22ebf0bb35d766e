from types import SimpleNamespace

import numpy as np
import pyarrow as pa

import policies
from sim_engine import Workload, evalys_table, generate_workload, simulate


def processors(text):
    ranges = [part.partition("-") for part in text.split()]
    return {number for low, _, high in ranges for number in range(int(low), int(high or low) + 1)}


def test_columns():
    workload = Workload.from_arrays(
        submit=[0, 0, 0, 1], runtime=[5, 20, 5, 9], limit=[5, 20, 5, 8], size=[1, 1, 2, 3], machine_size=4
    )
    assert evalys_table(simulate(workload, policies.make("fcfs"), overrun=False)).to_pylist()[3] == {
        "job_id": "4",
        "workload_name": "workload",
        "submission_time": 1,
        "requested_number_of_resources": 3,
        "requested_time": 8,
        "success": 0,
        "starting_time": 5,
        "execution_time": 8,
        "finish_time": 13,
        "waiting_time": 4,
        "turnaround_time": 12,
        "stretch": 1.5,
        "allocated_resources": "0 2-3",
    }


def test_no_processor_runs_two_jobs():
    rows = evalys_table(simulate(generate_workload(300, 32), policies.make("easy"))).to_pylist()
    free_at = dict.fromkeys(range(32), 0)
    for row in sorted(rows, key=lambda row: row["starting_time"]):
        held = processors(row["allocated_resources"])
        assert len(held) == row["requested_number_of_resources"]
        assert all(free_at[number] <= row["starting_time"] for number in held)
        free_at |= dict.fromkeys(held, row["finish_time"])
    assert rows[0]["workload_name"] == "generated (synthetic)"


def test_interrupted_attempts_of_jobs_that_share_an_id():
    workload = Workload.from_arrays(submit=[0, 10], runtime=[5, 5], size=[1, 2], job_id=[7, 7], machine_size=2)
    jobs = pa.table({"job_id": [7, 7], "submit": [0, 10], "start": [0, 20], "killed": [False, False]})
    attempts = {"start": [11.0, 0, 20], "end": [13.0, 5, 25], "size": [2, 1, 2], "finished": [False, True, True]}
    result = SimpleNamespace(
        attempt_rows=np.array([1, 0, 1]),
        workload=workload,
        jobs=jobs,
        attempts=pa.table({"job_id": [7] * 3} | attempts),
    )
    table = evalys_table(result).to_pydict()
    assert (table["job_id"], table["success"]) == (["7", "7", "7#1"], [1, 0, 1])
    assert (table["submission_time"], table["waiting_time"]) == ([0, 10, 13], [0, 1, 7])
