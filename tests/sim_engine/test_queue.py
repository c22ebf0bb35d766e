"""The rules by which jobs reach, wait in and leave the queue, in cases that can be worked out by hand."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import policies
from sim_engine import InputError, PolicyError, Simulation, Workload, read_machine, read_workload, simulate
from sim_engine.core.preemption import preempt_and_hold
from sim_engine.ledgers.usage_counters import usage_counters
from sim_engine.logs.writing import write_workload
from sim_engine.metrics.bounds import lower_bounds
from sim_engine.workloads.digest import _as_list
from tests.support.machines import QUEUE_LIMITS, on, queued, with_columns
from tests.support.workloads import crowded, jobs, starts

EASY = policies.make("easy")


def placed(workload, machine, **columns):
    return with_columns(workload, **columns).on(read_machine(machine))


def test_an_array_is_awaited_as_a_whole_unless_a_job_has_its_id():
    log = jobs(8, (0, 10, 1), (0, 5, 1), (0, 30, 1), (1, 5, 1), (2, 5, 1), (20, 100, 1), (25, 5, 1))
    columns = {"array": [70, -1, 70, 1, -1, 70, -1], "depends_on": ["", "70", "", "", "1 71 -1", "", "70"]}
    workload = placed(log, {"dependencies": True}, **columns)
    assert starts(workload) == [0, 30, 0, 1, 10, 20, 120]
    assert "2 dependencies name a job that is not replayed" in workload.warnings[0]
    with pytest.raises(InputError, match="job 1 depends on itself through an array"):
        placed(jobs(1, (0, 1, 1), (0, 1, 1)), {"dependencies": True}, array=[7, 7], depends_on=["7", ""])


def test_arrays_that_wait_for_arrays_need_two_edges_for_each_task():
    array = np.arange(30_000) // 10_000
    log = Workload.from_arrays(submit=array, runtime=np.full(30_000, 5), size=np.ones(30_000, int), machine_size=5000)
    workload = placed(log, {"dependencies": True}, array=array + 90_000, depends_on=(array + 89_999).astype(str))
    simulation = Simulation(workload, EASY)
    assert len(simulation.state.dependencies.successor) == 40_000
    assert simulation.result().jobs["start"].to_pylist() == (np.arange(30_000) // 5000 * 5).tolist()


def test_a_throttle_needs_no_machine_and_holds_up_no_other_job(plugin):
    workload = with_columns(jobs(4, *[(0, 10, 1)] * 4), array=[5, 5, 5, -1], array_throttle=[2, 2, 2, 0])
    assert starts(workload, "fcfs") == starts(workload.on(read_machine({"dependencies": True}))) == [0, 0, 10, 0]
    plugin(
        "@backfill(compiled=False)\ndef rash(cluster):\n    for job in cluster.queue():\n        cluster.start(job)\n"
    )
    with pytest.raises(PolicyError, match="job 3 at time 0, but as many tasks of its array run as its throttle allows"):
        starts(workload, "easy", {"backfill": "rash"})


def test_a_cancelled_job_leaves_from_wherever_it_is_and_releases_its_successors():
    log = jobs(2, (0, 100, 2), (0, 50, 2), (0, 50, 1), (0, 50, 1), (0, 10, 1), (0, 10, 1))
    columns = {"cancelled_after": [40, 10, 20, 30, -1, 500], "eligible": [-1, -1, -1, 900.0, -1, -1]}
    result = simulate(placed(log, {"dependencies": True}, depends_on=["", "", "1", "", "2 3 4", ""], **columns), EASY)
    assert result.jobs["start"].to_pylist() == [0, 10, 20, 30, 40, 40]
    assert result.jobs["end"].to_pylist() == [40, 10, 20, 30, 50, 50]
    assert (result.metrics["jobs_killed"], result.metrics["unfinished_work"]) == (4, 2 * 60 + 2 * 50 + 50 + 50)


def test_a_cancelled_job_is_not_one_that_failures_gave_up_on():
    workload = with_columns(jobs(1, (0, 100, 1), (0, 50, 1)), cancelled_after=[-1, 10])
    metrics = simulate(workload, EASY, effects={"failures.node_mtbf": 1e12}).metrics
    assert (metrics["jobs_abandoned"], metrics["jobs_killed"]) == (0, 1)


def test_background_jobs_delay_others_but_are_in_no_result():
    log = jobs(4, (0, 100, 3), (10, 20, 2), (15, 500, 4, 9), (20, 10, 4), (30, 10, 1))
    log = with_columns(log, background=["a", "", "b", "b", ""], job_class=["x", "y", "x", "x", "y"])
    result = simulate(log.on(read_machine({"max_in_use": 3})), EASY, effects={"power.node_watts": 1})
    assert result.jobs["job_id"].to_pylist() == result.attempts["job_id"].to_pylist() == [2, 5]
    assert (result.jobs["start"].to_pylist(), result.estimates.tolist()) == ([100, 100], [20, 10])
    assert (result.workload.set_aside, result.workload.jobs_read, list(result.classes)) == ({"a": 1, "b": 2}, 5, ["y"])
    expected = {"jobs": 2, "mean_wait": 80, "makespan": 110, "jobs_not_run": 0, "work_not_run": 0, "makespan_bound": 30}
    expected |= {"utilization": 50 / 440, "loss_of_capacity": 90 / 440, "energy_joules": 3 * 90 + 50}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert log.load == result.workload.load == 50 / (4 * 20)
    assert lower_bounds(log) == lower_bounds(result.workload)
    with pytest.raises(InputError, match="has no jobs from 12 s to 25 s"):
        log.window(12, 25, warmup=100)
    with pytest.raises(InputError, match="only background jobs"):
        simulate(with_columns(log, background=["a"] * 5), EASY)


def test_a_background_job_that_an_effect_refuses_is_no_unfinished_work():
    log = with_columns(jobs(4, (0, 10, 4), (0, 10, 1)), background=["a", ""])
    result = simulate(log, EASY, effects={"power": {"node_watts": 100, "idle_watts": 0, "cap": 200}})
    assert (result.metrics["jobs_refused"], result.metrics["work_not_run"], result.workload.set_aside) == (
        0,
        0,
        {"a": 1},
    )


@pytest.mark.parametrize(("factor", "second"), [(1, 1200), (2, 2400), (0.5, 10), (0, 10)])
def test_running_minutes_come_back_every_five_minutes(factor, second):
    """Each job asks for 2 * 60 minutes. With the factor 1, the first must be down to 85, which takes 17.5 minutes."""
    machine = {"qos": {"q": {"max_run_minutes": {"cores": 205}, "usage_factor": factor}}}
    assert starts(placed(jobs(8, (0, 3600, 2), (10, 3600, 2)), machine, qos=["q", "q"])) == [0, second]


def test_running_minutes_of_memory_do_not_overflow_and_refuse_a_job_that_exceeds_them():
    year, petabyte = 365 * 86_400, 2.0**50
    log = jobs(8, (0, 600, 1, year), (0, 600, 1, year), (0, 600, 1, year))
    machine = {"max_run_minutes": {"memory": 3 * 2.0**39 * year / 60}}
    workload = placed(log, machine, memory=[2.0**40, 2.0**40, petabyte])
    assert (starts(workload), workload.set_aside) == ([0, 600], {"larger_than_limit": 1})


def test_a_job_past_its_limit_gives_back_no_more_minutes_than_it_took():
    log = jobs(8, (0, 9000, 1, 300), (3000, 300, 1), (3000, 300, 1))
    assert starts(placed(log, {"max_run_minutes": {"cores": 5}}), overrun=True) == [0, 3000, 3300]


def test_billing_is_cut_to_a_whole_number_and_generic_resources_count():
    log, machine = jobs(8, *[(0, 10, 3)] * 2), {"partitions": {"a": {"billing": {"cores": 0.9}}}}
    assert starts(placed(log, machine | {"max_resources": {"billing": 4}})) == [0, 0]
    assert starts(placed(log, machine | {"max_resources": {"billing": 3}})) == [0, 10]
    assert starts(placed(log, {"max_resources": {"gres_nvme": 3}}, gres_nvme=[2, 2])) == [0, 10]


def test_licences_become_counters_for_a_selector_that_does_not_reserve_them():
    workload = placed(jobs(4, (0, 10, 1), (0, 10, 1)), {"pools": {"license_a": 3}}, license_a=[2, 0])
    assert len(usage_counters(workload).left) == 1
    limits = usage_counters(workload, ignores_licenses=True)
    limits.left[1] //= 2
    assert [limits.shortage(job, 1, 10) is None for job in (0, 1)] == [False, True]


def test_a_submit_limit_lets_jobs_in_by_age_and_their_waits_count_from_the_logged_submit():
    workload = placed(jobs(8, (0, 30, 1), (1, 20, 1), (2, 15, 1), (3, 1, 1)), {"max_submitted": 2})
    assert simulate(workload, policies.make("sjf")).jobs["wait"].to_pylist() == [0, 0, 19, 27]


def test_a_successor_never_takes_the_last_place_from_its_predecessor():
    log, machine = jobs(8, (0, 10, 1), (1, 10, 1), (2, 10, 1)), {"dependencies": True, "max_submitted": 1}
    assert starts(placed(log, machine, depends_on=["", "1", ""], eligible=[50.0, -1, -1])) == [50, 60, 2]
    assert starts(placed(log, machine, depends_on=["", "", "9"], array=[9, 9, -1])) == [0, 10, 20]


def test_a_job_ages_once_it_has_a_place():
    workload = placed(jobs(1, *[(time, 100, 1) for time in range(4)]), {"max_accruing": 1})
    simulation = Simulation(workload, EASY)
    assert simulation.run(until=50).state.accrues_from.tolist() == [0, 1, math.inf, math.inf]
    assert simulation.run(until=150).state.accrues_from.tolist() == [0, 1, 100, math.inf]


def test_a_job_without_a_place_is_overtaken_by_a_later_one_that_ages():
    log = jobs(1, (0, 100, 1, 100, 1), (1, 10, 1, 10, 1), (2, 10, 1, 10, 1), (30, 10, 1, 10, 2))
    by_age = {"order": "multifactor", "order.age": 1000, "order.max_age": 1000, "order.calc_period": 0}
    assert starts(log, "easy", by_age) == [0, 100, 110, 120]
    assert starts(placed(log, {"user_max_accruing": 1}), "easy", by_age) == [0, 100, 120, 110]


def test_a_job_that_is_put_back_joins_the_queue_and_ages_afresh():
    workload = placed(jobs(1, (0, 100, 1), (5, 50, 1), (6, 50, 1)), {"max_accruing": 2, "max_submitted": 3})
    simulation = Simulation(workload, EASY).run(until=5)
    preempt_and_hold(simulation.state, 0, 15.0)
    assert simulation.run().state.start.tolist() == [56, 6, 156]
    assert simulation.state.accrues_from.tolist() == [20, 5, 6]


def test_jobs_that_are_alike_share_their_tables():
    workload = on(queued(0, 50), QUEUE_LIMITS)[0]
    more = replace(workload, jobs=workload.jobs.take(np.repeat(np.arange(len(workload)), 20)))
    few, many = workload.requests.counters, more.requests.counters
    assert (len(many.rows), len(many.running.counter)) == (len(few.rows), len(few.running.counter))


RECORD = with_columns(
    jobs(4, (0, 20, 4), (5, 100, 3), (6, 30, 2), (7, 10, 4), (8, 10, 1), (70, 10, 1)),
    recorded_wait=[0, 15, 114, -1, -1, 0.0],
    background=["", "", "", "never_started", "never_started", ""],
    cancelled_after=[-1, -1, -1, 20, 500, -1.0],
)


def test_a_replay_from_a_recorded_state():
    workload = RECORD.from_recorded_state(50)
    simulation = Simulation(workload, EASY, effects={"power.node_watts": 1})
    assert (simulation.now, simulation.state.free, simulation.state.submit.tolist()) == (50, 1, [0, 5, 6, 7, 8, 0])
    result = simulation.result()
    assert result.jobs.select(["job_id", "submit", "start", "wait"]).to_pydict() == {
        "job_id": [3, 6],
        "submit": [6, 70],
        "start": [120, 70],
        "wait": [114, 0],
    }
    assert result.workload.set_aside == {"started_before": 2, "never_started": 2}
    assert (result.metrics["makespan"], result.metrics["mean_eligible_wait"]) == (100, 57)
    assert result.metrics["energy_joules"] == 3 * 70 + 10 + 10 + 2 * 30


def test_a_recorded_state_survives_files_machines_and_cuts(tmp_path):
    workload = RECORD.from_recorded_state(50)
    write_workload(workload, tmp_path / "a.parquet")
    assert read_workload(tmp_path / "a.parquet").digest == workload.digest != RECORD.from_recorded_state(51).digest
    machine = read_machine({"max_in_use": 2})  # which the running job exceeds
    for same in (workload.released, workload.window(0, 99), RECORD.window(0, 99).from_recorded_state(50)):
        assert starts(same) == [120, 70]
    assert starts(workload.on(machine)) == [120, 150]
    assert [starts(part) for part in workload.split(0.5)] == [[120], [70]]
    assert starts(workload.window(60, 99, warmup=10)) == [120, 70]
    for stateful in (workload, workload.released):
        assert starts(stateful.at_load(1)) == starts(RECORD.at_load(1))


def test_in_a_snapshot_every_waiting_job_is_measured():
    result = simulate(RECORD.from_recorded_state(75), EASY)
    assert result.jobs.select(["job_id", "start"]).to_pydict() == {"job_id": [3, 5], "start": [120, 80]}
    with pytest.raises(InputError, match="no jobs that still wait 15m after its first submit"):
        RECORD.from_recorded_state(900)
    with pytest.raises(InputError, match="has no recorded waits"):
        crowded(0).from_recorded_state(1010)
    with pytest.raises(InputError, match="the time of the recorded state is nan"):
        RECORD.from_recorded_state(math.nan)


def test_a_running_job_that_the_machine_cannot_hold_goes_first_under_any_order():
    log = with_columns(jobs(4, (0, 10, 4), (1, 100, 3), (2, 100, 2), (60, 1, 1)), recorded_wait=[900.0, 0, 0, 0])
    assert starts(log.from_recorded_state(50), "sjf") == [101 + 52, 60]


def test_catbatch_finds_its_batches_behind_a_running_task_that_the_machine_cannot_hold():
    log = jobs(4, (0, 10, 1), (1, 100, 3), (2, 100, 2), (3, 10, 1), (3, 50, 1), (60, 1, 1))
    log = with_columns(log, workflow=list("abcdde"), depends_on=[""] * 6, recorded_wait=[99.0, 0, 0, 99, 99, 0])
    assert starts(log.from_recorded_state(50), "catbatch") == [50, 60, 70, 101]


def test_the_digest_covers_what_a_sites_rules_read():
    workload = placed(crowded(0, 4), {"max_running": 2})
    names = ["cancelled_after", "array_throttle", "task_cores", "any_nodes", "exclusive", "gres_nvme", "resumed_at"]
    changed = [with_columns(workload, **{name: [0, 1, 2, 3]}) for name in names]
    changed += [with_columns(workload, **{name: ["", "a", "", ""]}) for name in ("background", "constraint")]
    assert len({workload.digest, *(other.digest for other in changed)}) == 1 + len(changed)


@pytest.mark.parametrize(
    "values", [[3, -1, None], ["a'b", "", "é\n", ""], [0.1, 1e22, math.inf], [True, False], ["a", None], [[1], []]]
)
def test_the_digest_hashes_the_text_that_stored_studies_have(values):
    assert _as_list(pa.chunked_array([values, values])) == repr(values * 2).encode()
