"""The look-ahead copy, against ordinary replays of the same live jobs."""

import math
from dataclasses import replace

import numpy as np
import pytest

import policies
from sim_engine import PolicyError, Simulation, Workload, read_machine, simulate
from sim_engine.core.loop import DONE, OUT_OF_STEPS, REACHED
from sim_engine.core.queue import GAP
from sim_engine.core.state import QUEUED, RUNNING, View
from sim_engine.native import ROOM
from sim_engine.replay.lookahead import Lookahead, capture, new_lookahead, rewind, run_ahead
from tests.support.blocks import contents
from tests.support.machines import MACHINES, demanding, on
from tests.support.workloads import crowded, jobs


def copy_for(workload, name="easy"):
    stages = policies.make(name).build()
    copy = new_lookahead(stages.backfill, stages.order)
    copy.prepare(workload)
    return copy


def foresee(copy, state):
    """The start of each live job, by its number in the live run."""
    count = capture(copy, state._as(View))
    rewind(copy, state._as(View))
    assert run_ahead(copy, math.inf, count) == DONE
    return dict(zip(copy.source.job[:count].tolist(), copy.start[:count].tolist(), strict=True))


def replayed(workload, state):
    """The same from an ordinary replay, where the running jobs come first and have only their remaining time to do."""
    running, queued = np.flatnonzero(state.status == RUNNING), np.flatnonzero(state.status == QUEUED)
    live = np.concatenate([running, queued])
    lengths = np.concatenate([state.planned_end[running] - state.now, state.estimate[queued]])
    table = workload.jobs.take(live)
    for name, values in {"submit": np.full(len(live), state.now), "runtime": lengths, "limit": lengths}.items():
        table = table.set_column(table.column_names.index(name), name, [values])
    starts = simulate(replace(workload, jobs=table), policies.make("easy")).jobs["start"].to_numpy()
    assert (starts[: len(running)] == state.now).all()
    return dict(zip(live.tolist(), [*state.start[running], *starts[len(running) :]], strict=True))


@pytest.mark.parametrize("machine", [None, "pools", "limits"])
@pytest.mark.parametrize("factor", [1, 0.5])
def test_under_easy_it_equals_a_replay_on_the_estimates(machine, factor):
    waiting = 0
    for seed in range(8):
        workload = on(demanding(seed, 90, 40), MACHINES[machine])[0] if machine else crowded(seed, 60, span=40)
        live = Simulation(workload, policies.make("easy", {"estimate": "scaled", "estimate.factor": factor}))
        copy = copy_for(workload)  # one for all moments: nothing may be left over from the last
        for share in (0, 0.2, 0.5, 1, 1.5):
            state = live.run(until=workload.time_at(share)).state
            assert foresee(copy, state) == replayed(workload, state)
            waiting += state.queue.count
    assert waiting > 500


def test_a_selector_does_not_rely_on_its_pass_in_an_earlier_trial():
    """Both copies begin with one job running and the same head, but only in the second can the last job backfill."""
    copy = copy_for(jobs(2, (0, 1, 1)))
    for length, expected in ((500, QUEUED), (50, RUNNING)):
        state = Simulation(jobs(2, (0, 100, 1), (0, 10, 2), (0, length, 1)), policies.make("fcfs")).run(until=0).state
        capture(copy, state)
        rewind(copy, state)
        run_ahead(copy, 0.0, 9)
        assert copy.status[2] == expected


def test_it_keeps_the_order_of_the_live_queue_unless_it_has_its_own():
    workload = jobs(1, (0, 100, 1), (1, 20, 1), (2, 30, 1), (3, 10, 1))
    state = Simulation(workload, policies.make("easy", order="ljf")).run(until=3).state
    assert foresee(copy_for(workload), state) == {0: 0, 2: 100, 1: 130, 3: 150}
    assert foresee(copy_for(workload, "sjf"), state) == {0: 0, 3: 100, 1: 110, 2: 130}


def test_it_holds_no_true_run_time_and_no_future_arrival():
    seen = []
    for rows in ([(0, 50, 1, 100), (1, 5, 1, 20)], [(0, 70, 1, 100), (1, 15, 1, 20), (30, 5, 1, 5)]):
        workload = jobs(1, *rows)
        copy = copy_for(workload)
        assert foresee(copy, Simulation(workload, policies.make("easy")).run(until=10).state) == {0: 0, 1: 100}
        seen.append(contents(copy))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("machine", MACHINES)
def test_it_leaves_the_live_run_as_it_was(machine):
    workload = on(demanding(3, 60, 20), MACHINES[machine])[0]
    state = Simulation(workload, policies.make("wfp")).run(until=workload.time_at(0.8)).state
    before = contents(state)
    starts = foresee(copy_for(workload), state)
    assert contents(state) == before
    assert list(starts) == np.flatnonzero(np.isin(state.status, (QUEUED, RUNNING))).tolist() != []


def test_it_stops_at_a_time_or_after_some_steps():
    workload = jobs(1, (0, 100, 1), (0, 20, 1), (0, 30, 1))
    state, copy = Simulation(workload, policies.make("easy")).run(until=0).state, copy_for(workload)
    capture(copy, state)
    for until, steps, expected in (
        (119.0, 9, (REACHED, 100)),
        (999.0, 2, (OUT_OF_STEPS, 120)),
        (999.0, 9, (DONE, 150)),
    ):
        rewind(copy, state)
        assert (run_ahead(copy, until, steps), copy.now) == expected


def test_each_capture_has_a_random_stream_of_its_own():
    workload = jobs(1, (0, 100, 1))
    streams = []
    for seed in (0, 1):
        state, copy = Simulation(workload, policies.make("easy"), seed=seed).run(until=0).state, copy_for(workload)
        streams.append(state.policy_stream)
        for _ in range(2):
            capture(copy, state)
            streams.append(copy.policy_stream)
    assert len(set(streams)) == 6


@pytest.mark.parametrize("machine", [None, "pools", "limits"])
def test_it_grows_with_the_live_jobs(machine):
    workload = on(demanding(0, 3 * ROOM, 1), MACHINES[machine])[0] if machine else crowded(0, 3 * ROOM, span=1)
    state = Simulation(workload, policies.make("easy")).run(until=1200).state
    assert (state.queue.size[state.queue.first : state.queue.stop] == GAP).any()
    assert state.queue.count > ROOM
    assert foresee(copy_for(workload), state) == replayed(workload, state)


def test_a_long_log_takes_no_more_room_and_no_call_into_python(monkeypatch):
    count = 50_000
    ones = np.ones(count, int)
    workload = Workload.from_arrays(submit=np.arange(count) // 5 * 10, runtime=ones, size=ones, machine_size=2)
    workload = workload.on(read_machine({"max_running": 1}))
    state, copy = Simulation(workload, policies.make("easy")).run(until=90_000).state, copy_for(workload)
    monkeypatch.setattr(Lookahead, "grow", None)
    assert foresee(copy, state) == {45_000 + at: 90_000 + at for at in range(5)}
    assert max(map(len, (copy.status, copy.queue.job, copy.ledger.until, copy.ledger.limits.row))) == ROOM


def test_an_impossible_start_names_the_job_of_the_live_run(plugin):
    plugin("@backfill(compiled=False)\ndef rash(cluster):\n    cluster.start(cluster.queue()[0])\n")
    workload = jobs(1, (0, 1, 1), (5, 100, 1), (5, 10, 1))
    state = Simulation(workload, policies.make("easy")).run(until=5).state
    with pytest.raises(PolicyError, match="the look-ahead copy of job number 2 at time 5, but it needs 1 processors"):
        foresee(new_lookahead(policies.make("easy", backfill="rash").build().backfill), state)
