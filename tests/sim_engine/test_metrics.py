import math

import numpy as np
import pytest

import policies
from sim_engine import Workload, read_machine, simulate
from sim_engine.effects.registry import METRICS, UNDIVIDED
from sim_engine.metrics.definitions import OVERALL, SIZE_CLASSES
from tests.support.workloads import crowded, jobs


def test_worked_example():
    # Job 1 runs 0-100. Job 2 waits for it and runs 100-150, where it is killed. Job 3 may not pass; it runs 150-154.
    workload = jobs(4, (0, 100, 2, 100, 1), (10, 80, 4, 50, 2), (20, 4, 1, 4, 1))
    metrics = simulate(workload, policies.make("fcfs")).metrics
    users = np.array([(1 + 13.4) / 2, 2.8])
    assert {metric.name: metrics[metric.name] for metric in OVERALL} == pytest.approx(
        {
            "jobs": 3,
            "mean_wait": (0 + 90 + 130) / 3,
            "median_wait": 90,
            "p99_wait": 90 + 0.98 * 40,
            "max_wait": 130,
            "mean_response": (100 + 140 + 134) / 3,
            "mean_bounded_slowdown": (1 + 2.8 + 13.4) / 3,
            "utilization": (200 + 200 + 4) / (4 * 154),
            "makespan": 154,
            "loss_of_capacity": 2 * 90 / (4 * 154),
            "user_fairness": users.sum() ** 2 / (2 * (users**2).sum()),
            "jobs_killed": 1,
            "unfinished_work": 4 * 30,
        }
    )
    assert (metrics["jobs_medium"], metrics["mean_wait_large"], metrics["jobs_tiny"]) == (1, 45, 0)
    assert math.isnan(metrics["mean_wait_tiny"])


def slow_metrics(table, machine_size, low, high):
    """The metrics of the jobs whose share of the machine lies in (low, high], from the job table, second by second."""
    every = table.to_pylist()
    measured = [job for job in every if job["measured"]]
    seconds = range(int(measured[0]["submit"]), int(max(job["end"] for job in measured)))
    in_class = [job for job in every if low < job["size"] / machine_size <= high]
    busy = lost = 0
    for second in seconds:
        idle = machine_size - sum(job["size"] for job in every if job["start"] <= second < job["end"])
        wanted, own = (sum(j["size"] for j in js if j["submit"] <= second < j["start"]) for js in (every, in_class))
        lost += min(idle, wanted) * own / wanted if wanted else 0
        busy += sum(job["size"] for job in in_class if job["start"] <= second < job["end"])
    chosen = [job for job in in_class if job["measured"]]
    wait = np.array([job["start"] - job["submit"] for job in chosen])
    run = np.array([job["end"] - job["start"] for job in chosen])
    user = np.array([job["user"] for job in chosen])
    slowdown = np.maximum(1, (wait + run) / np.maximum(run, 10))
    means = np.array([slowdown[user == name].mean() for name in set(user)])
    return {
        "jobs": len(chosen),
        "mean_wait": wait.mean(),
        "median_wait": np.median(wait),
        "p99_wait": np.percentile(wait, 99),
        "max_wait": wait.max(),
        "mean_response": (wait + run).mean(),
        "mean_bounded_slowdown": slowdown.mean(),
        "utilization": busy / (machine_size * len(seconds)),
        "makespan": max(job["end"] for job in chosen) - chosen[0]["submit"],
        "loss_of_capacity": lost / (machine_size * len(seconds)),
        "user_fairness": means.mean() ** 2 / (means**2).mean(),
        "jobs_killed": sum(job["killed"] for job in chosen),
    }


@pytest.mark.parametrize("policy", ["fcfs", "easy"])
@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("machine_size", [12, 64])
def test_against_a_count_of_seconds(policy, windowed, machine_size):
    workload = crowded(machine_size, count=60, machine_size=machine_size, span=80)
    if windowed:
        workload = workload.window(1200, 1600, warmup=150, cooldown=100)
    result = simulate(workload, policies.make(policy))
    bounds = [0, *SIZE_CLASSES.values()]
    parts = {"": (0, 1)} | {f"_{name}": bounds[place : place + 2] for place, name in enumerate(SIZE_CLASSES)}
    for suffix, (low, high) in parts.items():
        if any(low < size / machine_size <= high for size in workload.size[workload.measured]):
            expected = slow_metrics(result.jobs, machine_size, low, high)
            assert {name: result.metrics[name + suffix] for name in expected} == pytest.approx(expected), suffix


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("policy", ["sjf", "round-robin"])
def test_the_backlog_is_the_work_of_the_jobs_that_are_off_the_machine_and_unfinished(policy, seed):
    workload = crowded(seed, count=60, span=80).on(read_machine({"preemption": {"saves_every": 0}}))
    workload = workload.window(1200, 1600, warmup=150, cooldown=100)
    result = simulate(workload, policies.make(policy, {"backfill.cycle": 20} if policy == "round-robin" else {}))
    every, attempts = result.jobs.to_pylist(), result.attempts.to_pylist()
    work = dict(zip(workload.jobs["job_id"].to_pylist(), workload.size * workload.replayed_runtime / 8, strict=True))

    def waiting(time):
        running = {attempt["job_id"] for attempt in attempts if attempt["start"] <= time < attempt["end"]}
        present = {job["job_id"] for job in every if job["submit"] <= time < job["end"]}
        return [work[job_id] for job_id in present - running]

    first, *_, last = (job["submit"] for job in every if job["measured"])
    expected = sum(waiting(last)), len(waiting(last)), sum(waiting((first + last) / 2))
    assert min(expected) > 0
    assert tuple(result.metrics[name] for name in ("backlog", "backlog_jobs", "backlog_midway")) == pytest.approx(
        expected
    )


def test_mean_wait_of_an_m_m_c_queue_follows_erlang_c():
    servers, offered, count = 4, 3.0, 400_000
    random = np.random.default_rng(0)
    workload = Workload.from_arrays(
        submit=random.exponential(100 / offered, count).cumsum(),
        runtime=random.exponential(100, count),
        size=np.ones(count),
        machine_size=servers,
    )
    tail = offered**servers / math.factorial(servers) * servers / (servers - offered)
    waits = tail / (tail + sum(offered**k / math.factorial(k) for k in range(servers)))
    metrics = simulate(workload, policies.make("fcfs")).metrics
    assert metrics["mean_wait"] == pytest.approx(waits * 100 / (servers - offered), rel=0.05)
    assert metrics["utilization"] == pytest.approx(offered / servers, rel=0.01)
    assert math.isnan(metrics["user_fairness"])


def test_no_two_metrics_share_a_name():
    assert len(METRICS) == len(OVERALL) * (1 + len(SIZE_CLASSES)) + len(UNDIVIDED)
