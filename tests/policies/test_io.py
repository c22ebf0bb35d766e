"""Contention for the file system, against an exact slow model."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import policies
from policies.registry import STAGES
from sim_engine import InputError, Simulation, generate_workload, read_machine, simulate
from sim_engine.effects.settings import read_effects
from tests.support.accounts import check_account
from tests.support.machines import with_columns
from tests.support.workloads import jobs

LOG = generate_workload(300, 32, load=0.8, seed=4)


def ends(workload, share, **io):
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1} | io}
    return simulate(workload, policies.make("easy", share=share), effects=effects).jobs["end"].to_pylist()


def admitted(order, demand):
    shares, room = {}, 10
    for job in order:
        shares[job] = Fraction(demand[job] <= room)
        room -= shares[job] * demand[job]
    return shares


def in_proportion(chosen, demand):
    return dict.fromkeys(chosen, min(1, Fraction(10, sum(demand[job] for job in chosen))))


def sum_of_ends(moving, waiting, left, demand):
    left, now, total = dict(left), 0, 0
    while moving or waiting:
        if waiting and sum(demand[job] for job in moving + waiting) <= 10:
            moving, waiting = moving + waiting, []
        share, step = in_proportion(moving, demand)[moving[0]], min(left[job] for job in moving)
        now += step / share
        left |= {job: left[job] - step for job in moving}
        total += now * sum(left[job] == 0 for job in moving)
        moving = [job for job in moving if left[job]]
    return total


def slow_shares(rule, order, demand, left, delay_here, delay_so_far, size):
    if rule == "fair":
        shares, room = {}, Fraction(10)
        for served, job in enumerate(sorted(order, key=demand.get)):
            shares[job] = min(1, room / (len(order) - served) / demand[job])
            room -= shares[job] * demand[job]
        return shares
    if rule == "max-util":
        subsets = [[*itertools.compress(order, mask)] for mask in itertools.product([1, 0], repeat=len(order))]
        fitting = [some for some in subsets if sum(demand[job] for job in some) <= 10]
        return dict.fromkeys(max(fitting, key=lambda some: (sum(size[job] for job in some), len(some))), 1)
    if rule == "adaptive":
        moving = [job for job, share in admitted(order, demand).items() if share]
        for job in (job for job in order if job not in moving):
            moving += [job] * (sum_of_ends([*moving, job], [], left, demand) < sum_of_ends(moving, [job], left, demand))
        return in_proportion(moving, demand)
    keys = {"min-inst-slowdown": delay_here, "min-aggr-slowdown": delay_so_far}.get(rule, dict.fromkeys(order, 0))
    return (
        in_proportion(order, demand)
        if rule == "proportional"
        else admitted(sorted(order, key=lambda job: -keys[job]), demand)
    )


def slow_ends(rule, size, steps):
    """All start at 0. A job's steps are seconds of computing and of I/O in turn. The arithmetic is exact."""
    demand, left = (
        {job: min(n, 10) for job, n in enumerate(size)},
        {job: Fraction(own[0]) for job, own in enumerate(steps)},
    )
    at, asked, delay, finished, now, shares = dict.fromkeys(left, 0), {}, dict.fromkeys(left, 0), {}, Fraction(0), {}
    while left:
        rates = {job: shares.get(job, 0) if job in asked else 1 for job in left}
        step = min(left[job] / rate for job, rate in rates.items() if rate)
        now += step
        for job, rate in rates.items():
            left[job], delay[job] = left[job] - step * rate, delay[job] + step * (1 - rate)
            if left[job] == 0:
                at[job] += 1
                asked.pop(job, None)
                if at[job] == len(steps[job]):
                    finished[job] = now
                    del left[job]
                else:
                    left[job] = Fraction(steps[job][at[job]])
                    asked |= {job: now} if at[job] % 2 else {}
        here = {
            job: 1 - (steps[job][at[job]] - left[job]) / (now - time) if now > time else 0
            for job, time in asked.items()
        }
        shares = (
            slow_shares(rule, list(asked), demand, left, here, {job: delay[job] / now for job in asked}, size)
            if asked
            else {}
        )
    return [float(finished[job]) for job in range(len(size))]


@pytest.mark.parametrize("rule", STAGES["share"])
@pytest.mark.parametrize("seed", range(6))
def test_equals_the_slow_model(rule, seed):
    random = np.random.default_rng(seed)
    size, phases, (computing, moving) = (
        random.integers(1, 13, 6),
        random.integers(1, 5, 6),
        random.uniform(5, 60, (2, 6)),
    )
    workload = jobs(80, *((0, *row) for row in zip(phases * (computing + moving), size, strict=True)))
    workload = with_columns(workload, io_bytes=phases * moving * np.minimum(size, 10), io_phases=phases)
    steps = [[Fraction(a), Fraction(b)] * count for a, b, count in zip(computing, moving, phases, strict=True)]
    expected = slow_ends(rule, size.tolist(), steps)
    assert max(expected - workload.runtime) > 1
    assert ends(workload, rule) == pytest.approx(expected)


def test_two_saturating_transfers():
    workload = with_columns(jobs(20, (0, 150, 10), (0, 150, 10)), io_bytes=[1000, 1000], io_phases=[1, 1])
    assert ends(workload, "fair") == pytest.approx([250, 250])
    assert ends(workload, "fcfs") == ends(workload, "adaptive") == pytest.approx([150, 250])


@pytest.mark.parametrize("rule", STAGES["share"])
def test_bytes_are_conserved_and_never_move_faster_than_the_bandwidth(rule):
    volume = np.minimum(LOG.size, 10) * LOG.runtime * np.resize([0.6, 0, 0.3], len(LOG))
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1, "period": "20m"}}
    simulation = Simulation(
        with_columns(LOG, io_bytes=volume), policies.make("easy", share=rule), overrun=True, effects=effects
    )
    files, before = simulation.effects["activities"].files, (LOG.submit[0], 0)
    for time in np.linspace(LOG.submit[0], LOG.submit[-1], 200):
        simulation.run(until=time)
        assert files.moved.sum() - before[1] <= 10 * max(0, files.as_of - before[0]) * (1 + 1e-6)
        before = files.as_of, files.moved.sum()
    result = check_account(simulation)
    assert files.moved == pytest.approx(volume)
    held = result.jobs["end"].to_numpy() - result.jobs["start"].to_numpy()
    assert 0 < result.metrics["io_delay"] == pytest.approx((held - LOG.runtime) @ LOG.size)


def test_endless_bandwidth_delays_nothing():
    result = simulate(LOG, policies.make("io-aware"), effects={"io.bandwidth": 1e30})
    assert result.jobs == simulate(LOG, policies.make("easy")).jobs
    assert result.metrics["io_delay"] == 0 < result.metrics["io_bytes"]


@pytest.mark.parametrize(("stagger", "overhead"), [(False, 3 * 30 * 10), (True, 3 * 10 * 10)])
def test_staggered_jobs_compute_while_they_wait_to_write(stagger, overhead):
    checkpoint = {"interval": 100, "cost": 0, "node_bytes": 10, "stagger": stagger}
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1, "fraction": 0}, "checkpoint": checkpoint}
    metrics = check_account(Simulation(jobs(30, *[(0, 190, 10)] * 3), policies.make("easy"), effects=effects)).metrics
    assert (metrics["checkpoint_overhead"], metrics["io_bytes"]) == pytest.approx((overhead, 300))
    assert metrics["makespan"] == pytest.approx(190 + overhead / 30)


def test_a_table_gives_the_jobs_bytes(tmp_path):
    (tmp_path / "io.csv").write_text("Job ID;Bytes;Phases\r\n2.0;1K;2\r\n3;1P;\r\n")
    workload, effects = jobs(4, *[(0, 1000, 1)] * 3), {"io": {"file": str(tmp_path / "io.csv"), "node_bandwidth": 2}}
    assert simulate(workload, policies.make("easy"), effects=effects).metrics["io_bytes"] == pytest.approx(1024 + 1980)
    assert read_effects(effects).notes(workload) == [
        "1 of 3 jobs are not in the table of I/O, and do none",
        "1 jobs cannot move their bytes within their run time, and move fewer",
    ]
    assert "io.fraction changes nothing" in read_effects(effects | {"io.fraction": 0.3}).notes(workload)[-1]
    (tmp_path / "io.csv").write_text("job_id,bytes\n2,1\n2,5\n")
    with pytest.raises(InputError, match=r"io.file: .*line 3: job_id is '2', which has a row already"):
        simulate(workload, policies.make("easy"), effects=effects)


def test_sharing_needs_a_file_system():
    with pytest.raises(InputError, match="share=adaptive needs the effect 'io'"):
        simulate(LOG, policies.make("io-aware"), effects={"checkpoint.interval": math.inf})


def test_preempting_one_writer_may_speed_up_the_next_victim():
    classes = ["capacity", "capacity", "on-demand"]
    workload = with_columns(jobs(20, (0, 300, 10), (0, 300, 10), (105, 50, 20)), job_class=classes, disk=[5, 5, 10])
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1, "fraction": 0}, "checkpoint": {"interval": 100, "cost": 10}}
    simulation = Simulation(
        workload.on(read_machine({"pools": {"disk": 10}})), policies.make("class-aware"), effects=effects
    )
    assert check_account(simulation).jobs["start"].to_pylist() == [155, 155, 105]
    assert simulation.state.ledger.holders.count == 0


@pytest.mark.parametrize(("saves_every", "end", "lost"), [(0, 200, 0), (20, 210, 100)])
def test_a_job_preempted_in_mid_transfer_has_the_rest_still_to_move(saves_every, end, lost):
    workload = jobs(10, (0, 150, 10), (70, 50, 10))
    workload = with_columns(workload, job_class=["capacity", "on-demand"], io_bytes=[1000, 0], io_phases=[1, 1])
    workload = workload.on(read_machine({"preemption": {"saves_every": saves_every}}))
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1}}
    result = check_account(Simulation(workload, policies.make("class-aware"), effects=effects))
    assert result.jobs["end"].to_pylist() == pytest.approx([end, 120])
    assert (result.metrics["lost_work"], result.metrics["io_bytes"]) == pytest.approx((lost, 1000 + lost))


def test_a_job_that_reaches_its_limit_in_its_last_transfer_is_killed():
    workload = with_columns(jobs(20, *[(0, 150, 10, 200)] * 2), io_bytes=[1000, 1000], io_phases=[1, 1])
    effects = {"io": {"bandwidth": 10, "node_bandwidth": 1}, "delays": "kill"}
    result = simulate(workload, policies.make("easy"), effects=effects).jobs
    assert result["end"].to_pylist() == pytest.approx([200, 200])
    assert result["killed"].to_pylist() == [True, True]
