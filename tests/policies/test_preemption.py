import pytest

import policies
from sim_engine import InputError, read_machine, read_workload, simulate, write_workload
from tests.support.machines import MACHINES, attempt_starts, demanding, on, with_columns
from tests.support.slow_slurm import SlowPreemptive
from tests.support.workloads import crowded, jobs, peak_use, starts

CASES = [
    ({}, {}),
    ({"backfill.grace": 25, "order.gpu": 100, "backfill.capability": 1}, {"saves_every": 20, "restart": 5}),
    ({"backfill.capacity": 9, "backfill.other": 0, "order.capability": 60}, {"saves_every": 0, "restart": 10}),
]


@pytest.mark.parametrize(("settings", "costs"), CASES)
@pytest.mark.parametrize("machine", [None, *MACHINES])
@pytest.mark.slow
def test_against_the_slow_model(machine, settings, costs):
    preempted = 0
    for seed, span in ((20, 120), (21, 60), (22, 30), (23, 10)):
        workload, described = on(demanding(seed, 45, span=span), MACHINES.get(machine, {}) | {"preemption": costs})
        slow = SlowPreemptive(workload, described, policies.make("class-aware", settings).settings)
        expected = slow.run(slow.select)
        assert attempt_starts(workload, "class-aware", settings) == expected, f"seed {seed}"
        preempted += sum(len(attempts) - 1 for attempts in expected)
    assert preempted or machine == "limits"  # which seldom let the machine fill


@pytest.mark.parametrize(
    ("costs", "end", "lost"),
    [({}, 1400, 350), ({"saves_every": 100}, 1100, 50), ({"saves_every": 0, "restart": 20}, 1070, 20)],
)
def test_what_a_preemption_costs(costs, end, lost):
    workload = with_columns(jobs(4, (0, 1000, 3), (350, 50, 2)), job_class=["capacity", "on-demand"])
    result = simulate(workload.on(read_machine({"preemption": costs})), policies.make("class-aware"))
    assert result.jobs["end"].to_pylist() == [end, 400]
    assert result.jobs["wait"].to_pylist() == [50, 0]
    assert (result.metrics["interruptions"], result.metrics["lost_work"]) == (1, 3 * lost)
    assert (result.metrics["jobs_on_demand"], result.metrics["mean_wait_on_demand"]) == (1, 0)
    assert result.classes["capacity"] == {
        "jobs": 1,
        **dict.fromkeys(("mean_wait", "p99_wait", "max_wait"), 50),
        "mean_bounded_slowdown": pytest.approx(end / (end - 50)),
        "interruptions": 1,
    }


@pytest.mark.parametrize("effects", [None, {"contention": True}])
def test_rounding_does_not_cost_a_save_that_is_just_due(effects):
    workload = with_columns(jobs(1, (1.1, 10, 1), (4.1, 1, 1)), job_class=["capacity", "on-demand"])
    saving = workload.on(read_machine({"preemption": {"saves_every": 3}}))
    result = simulate(saving, policies.make("class-aware"), effects=effects)
    assert result.jobs["end"].to_pylist() == pytest.approx([12.1, 5.1])


def test_all_machine_time_is_work_or_counted_as_lost():
    workload = demanding(3, 300, span=900).on(read_machine({"preemption": {"saves_every": 15, "restart": 4}}))
    result = simulate(workload, policies.make("class-aware"), overrun=True)
    attempts = {name: result.attempts[name].to_numpy() for name in ("start", "end", "size")}
    used = (attempts["end"] - attempts["start"]) @ attempts["size"]
    assert result.metrics["interruptions"] > 10
    assert used == workload.runtime @ workload.size + result.metrics["lost_work"]
    assert peak_use(result.attempts) <= workload.machine_size


def test_without_on_demand_jobs_it_is_easy():
    workload = crowded(4, count=200)
    assert starts(with_columns(workload, job_class=["gpu"] * 200), "class-aware") == starts(workload)
    with pytest.raises(InputError, match="needs the column 'job_class'"):
        starts(workload, "class-aware")


def test_an_anonymised_log_replays_the_same(tmp_path):
    workload = demanding(3, 100, span=200)
    write_workload(workload, tmp_path / "log.parquet", anonymize=True)
    assert starts(read_workload(tmp_path / "log.parquet"), "class-aware") == starts(workload, "class-aware")
