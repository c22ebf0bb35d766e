"""A replay with no options follows the log: its holds, its missing limits, and limits that were not enforced."""

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, Workload, lower_bounds, read_machine, read_workload, simulate
from tests.support.machines import with_columns
from tests.support.slow_model import SlowModel
from tests.support.workloads import crowded, jobs, starts

EASY = policies.make("easy")


@pytest.fixture
def table(tmp_path):
    def read(header, *rows, machine_size=4):
        (tmp_path / "log.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return read_workload(tmp_path / "log.csv", machine_size)

    return read


def with_holds(seed):
    log = crowded(seed)
    held = np.random.default_rng(seed).choice([0, 0, 10, 50, 400], len(log))
    return with_columns(log, eligible=log.submit + held), held


def test_a_held_job_waits_for_its_release_and_holds_nobody_up():
    log = with_columns(jobs(4, (0, 100, 4), (10, 20, 1)), eligible=[500.0, 10.0])
    result = simulate(log, EASY)
    assert result.jobs.select(["submit", "eligible", "start", "wait"]).to_pydict() == {
        "submit": [0, 10],
        "eligible": [500, 10],
        "start": [500, 10],
        "wait": [500, 0],
    }
    names = "mean_wait", "max_eligible_wait", "mean_response", "response_ratio", "loss_of_capacity"
    assert [result.metrics[name] for name in names] == [250, 0, 310, 1, 0]
    assert lower_bounds(log)["mean_response"] == 310


def test_no_hold_outlasts_the_recorded_start():
    log = with_columns(jobs(4, (0, 100, 1), (0, 100, 1)), eligible=[9000.0, -1.0], recorded_wait=[30.0, 70.0])
    assert starts(log) == [30, 0]


@pytest.mark.parametrize("order", ["fcfs", "wfp3", "unicep"])
@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_age_counts_from_eligibility_as_in_the_slow_model(order, backfill):
    for seed in range(6):
        log, held = with_holds(seed)
        columns = {name: log.jobs[name].to_numpy() for name in ("runtime", "size", "limit", "job_id")}
        later = Workload.from_arrays(submit=log.submit + held, machine_size=8, **columns)
        right = dict(zip(later.jobs["job_id"].to_pylist(), SlowModel(later, order, backfill).starts(), strict=True))
        result = simulate(log, policies.make("easy", order=order, backfill=backfill))
        assert result.jobs["start"].to_pylist() == [right[job] for job in log.jobs["job_id"].to_pylist()]
        assert result.metrics["mean_wait"] == pytest.approx(np.mean(result.jobs["start"].to_numpy() - log.submit))


def test_every_table_of_a_result_has_the_rows_of_the_log():
    log, _ = with_holds(1)
    result = simulate(log, EASY)
    assert result.workload.jobs == log.jobs
    assert result.jobs["job_id"] == log.jobs["job_id"]
    assert result.estimates.tolist() == log.limit.tolist()
    assert result.jobs["job_id"].take(result.attempt_rows) == result.attempts["job_id"]


def test_windows_measure_each_held_job_once_and_keep_its_hold():
    log, held = with_holds(1)
    waits = {}
    for part in log.split(0.5):
        for job in simulate(part, EASY).jobs.to_pylist():
            waits[job["job_id"]] = job["eligible"] - job["submit"]
            assert job["start"] >= job["eligible"]
    assert [waits[job] for job in log.jobs["job_id"].to_pylist()] == held.tolist()


def test_jobs_that_join_a_replay_are_held_too():
    log, _ = with_holds(3)
    log = with_columns(
        log, submit=1000.0 + 10 * np.arange(40), eligible=1000.0 + 10 * np.arange(40) + 70 * (log.size % 3)
    )
    simulation = Simulation(log.part(log.jobs.slice(0, 20)), EASY).run(until=1195)
    simulation.add_jobs(log.jobs.slice(20))
    assert simulation.result().jobs == simulate(log, EASY).jobs


def test_a_job_with_no_limit_is_planned_with_the_longest_and_is_never_cut(table):
    rows = (0, 100, 3, 100), (1, 50, 4, 300), (2, 20, 1, ""), (1000, 400, 1, "")
    log = table("submit,runtime,size,limit", *rows)
    assert log.limit.tolist() == [100, 300, 300, 300]
    assert not log.knows_run_times
    result = simulate(log, EASY, overrun=False)
    assert result.jobs["end"].to_pylist() == [100, 150, 170, 1400]  # the third might delay the second, so it waits
    assert result.metrics["work_not_run"] == 0
    oracle = simulate(log, EASY, unknown_limit="runtime")
    assert oracle.jobs["end"].to_pylist() == [100, 150, 22, 1400]
    assert oracle.workload.knows_run_times
    with pytest.raises(InputError, match="give 'longest' or 'runtime'"):
        simulate(log, EASY, unknown_limit="shortest")


def test_a_log_with_no_limits_is_planned_with_its_longest_run_in_every_window(table):
    log = table("submit,runtime,size", (0, 700, 1), (100, 5, 1), (200, 9, 1))
    assert log.window(50, 300).limit.tolist() == [700, 700]


def test_the_partition_or_qos_comes_before_the_longest_limit(table):
    rows = [(0, 10, 1, "", *where) for where in (("a", "free"), ("a", "short"), ("b", "short"), ("b", "free"))]
    log = table("submit,runtime,size,limit,partition,qos", *rows, (0, 10, 1, 40, "a", "free"))
    machine = read_machine(
        {"partitions": {"a": {"max_time": 900}, "b": {}}, "qos": {"short": {"max_time": 60}, "free": {}}}
    )
    assert log.on(machine).limit.tolist() == [900, 60, 60, 40, 40]
    assert simulate(log.on(machine), EASY, unknown_limit="runtime").jobs["limit"].to_pylist() == [10, 10, 10, 10, 40]


@pytest.mark.parametrize(
    "machine",
    [{"partitions": {"a": {"max_time": 600}}}, {"maintenance": {"start": 500, "duration": 400, "every": 1000}}],
)
def test_a_guessed_limit_sets_no_job_aside(table, machine):
    log = table("submit,runtime,size,limit", (0, 10, 1, ""), (0, 10, 1, 5000), (1000, 10, 1, 10)).on(
        read_machine(machine)
    )
    assert log.limit.tolist() == [600, 10]


@pytest.mark.parametrize(("runtime", "overruns"), [(120, False), (121, True)])
def test_jobs_overrun_where_cutting_would_remove_over_two_percent(table, runtime, overruns):
    log = table("submit,runtime,size,limit", (0, runtime, 1, 100), (1000, 880, 1, 900))
    result = simulate(log, EASY)
    assert result.jobs["end"][0].as_py() == (runtime if overruns else 100)
    assert result.metrics["work_not_run"] == (0 if overruns else 0.02)
    assert log.load == (880 + (runtime if overruns else 100)) / 4000
    assert any("not enforced" in warning for warning in log.warnings) == overruns
    assert simulate(log.window(0, 10), EASY).metrics["jobs_killed"] == (not overruns)  # the whole log decides
    cut = simulate(log, EASY, overrun=False)
    assert cut.jobs["killed"].to_pylist() == [True, False]
    assert not any("not enforced" in warning for warning in cut.workload.warnings)


def test_work_that_is_set_aside_counts_in_the_window_of_its_submit():
    rows = (0, 500, 1, 500), (10, 50, 1, 50), (20, 100, 2, 400), (100, 50, 2, 50), (300, 200, 1, 200)
    log = jobs(4, *rows).on(read_machine({"partitions": {"a": {"max_time": 60}}}))
    shares = [simulate(part, EASY).metrics for part in (log, *log.split(0.5), *log.at_load(0.1).split(0.5))]
    assert [share["work_not_run"] for share in shares] == [900 / 1050, *[700 / 750, 200 / 300] * 2]
    assert [share["jobs_not_run"] for share in shares] == [3 / 5, *[2 / 3, 1 / 2] * 2]


def test_a_smaller_machine_reports_the_work_that_it_cannot_run(table):
    log = table("submit,runtime,size,limit", (0, 10, 1, 10), (5, 10, 3, 10), machine_size=2)
    assert simulate(log, EASY).metrics["work_not_run"] == 0.75


def test_a_user_has_one_number_in_every_part_of_a_log(plugin):
    plugin("@estimate\ndef by_user(job):\n    return 1000.0 + job.user\n")
    log = jobs(4, *[(time, 5, 1, 2000, user) for time, user in enumerate([70, 30, -1, 50, 30, 70])])
    policy = policies.make("easy", estimate="by_user")
    for whole in (log, with_columns(log, eligible=[2.5, 1, 2, 3, 4, 5])):
        assert simulate(whole, policy).estimates.tolist() == [1000, 1001, 999, 1002, 1001, 1000]
        assert simulate(whole.window(3, 9), policy).estimates.tolist() == [1002, 1001, 1000]
        assert simulate(whole.window(3, 9).window(4, 9), policy).estimates.tolist() == [1001, 1000]


def test_a_new_user_who_joins_a_part_gets_the_next_number():
    part = jobs(4, (0, 5, 1, 5, 70), (1, 5, 1, 5, 30), (2, 5, 1, 5, -1)).window(1, 9)
    assert part.with_jobs(jobs(4, (3, 5, 1, 5, 99), (4, 5, 1, 5, 70)).jobs).log_user_number.tolist() == [1, -1, 2, 0]
