from functools import partial

import numpy as np
import pytest

import policies
from sim_engine import InputError, Workload, read_workload, simulate
from tests.support.machines import MACHINES, attempt_starts, demanding, on, with_columns, with_record
from tests.support.slow_deadlines import SlowDeadlines
from tests.support.workloads import crowded, starts

# These suit jobs of 10 to 200 s.
SMALL = {"order.horizon": 317.0, "order.bias": 4.0, "order.history": 0.9, "order.wide": -4.0, "backfill.brief": 113.0}
VARIANTS = [
    {},
    {"backfill.window": 2, "backfill.wide": 0.2, "backfill.grace": 2.0},
    {"backfill.readiness": 0.0, "backfill.wide": 2.0, "order.limit": -0.7, "order.bias": -1.0},
    {"backfill.brief": 0.0, "backfill.readiness": 7.0, "order.size": -0.4},
]
SELECTORS = {
    "none": SlowDeadlines.none,
    "easy": SlowDeadlines.easy,
    "conservative": SlowDeadlines.conservative,
    "deadline": SlowDeadlines.by_deadline,
}


def compare(workload, machine, changes, backfill="deadline", overrun=False):
    """Return the slow model, after checking that its schedule is the engine's."""
    settings = {key: value for key, value in (SMALL | changes).items() if backfill == "deadline" or "order." in key}
    settings = policies.make("deadline", settings | {"backfill": backfill}).settings
    slow = SlowDeadlines(workload, machine, settings, overrun=overrun)
    assert attempt_starts(workload, "easy", settings, overrun=overrun) == slow.run(partial(SELECTORS[backfill], slow))
    return slow


@pytest.mark.parametrize("changes", VARIANTS)
def test_the_slow_model_agrees_and_no_job_overtakes_by_more_than_the_bound(changes):
    for seed in range(5):
        workload = crowded(seed, 40, machine_size=12, span=90)
        if seed == 4:
            workload = with_columns(workload, user=np.full(len(workload), -1))
        slow = compare(workload, {}, changes)
        assert 0 < max(slow.overtakings) <= (1 + max(1, slow.settings["backfill.grace"])) * SMALL["order.horizon"]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.slow
def test_the_slow_model_agrees_on_described_machines(machine):
    for seed, changes in enumerate(VARIANTS[:2]):
        compare(*on(demanding(seed, 22, span=30), MACHINES[machine]), changes, overrun=seed == 1)


@pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
def test_the_order_works_with_other_selectors(backfill):
    for seed in range(3):
        compare(crowded(seed, 25, span=50), {}, {}, backfill)


def test_a_window_that_has_only_the_last_users_of_its_log():
    log = crowded(3, 400, span=800)
    log = with_columns(log, user=np.arange(len(log)) // 8)
    compare(log.window(log.submit[-30], log.submit[-1]), {}, {})


@pytest.mark.slow
def test_a_queue_long_enough_to_use_the_index():
    compare(crowded(7, 90, machine_size=16, span=20), {}, {"backfill.window": 5})


def test_in_strict_order_no_job_starts_before_one_that_came_a_horizon_earlier():
    for seed in range(40):
        random, workload = np.random.default_rng(seed), crowded(seed, 120, span=200)
        weights = {f"order.{name}": random.normal(0, 3) for name in ("bias", "limit", "history", "size", "wide")}
        horizon = random.choice([15, 100, 700])
        begin = np.array(starts(workload, "fcfs", weights | {"order": "deadline", "order.horizon": horizon}))
        lead = (workload.submit[:, None] - workload.submit)[begin[:, None] < begin]
        assert lead.max() <= horizon


def test_a_wide_job_starts_at_the_same_time_however_long_a_stream_of_brief_jobs_lasts():
    def start_of_the_wide_job(policy, settings, count):
        jobs = [(10 * number, 25, 1, 25) for number in range(count)]
        jobs.insert(5, (41, 5000, 4, 5000))
        submit, runtime, size, limit = zip(*jobs, strict=True)
        workload = Workload.from_arrays(submit=submit, runtime=runtime, size=size, limit=limit, machine_size=4)
        return starts(workload, policy, settings)[5]

    settings = {"order.horizon": 1000, "order.wide": 0}
    short, long = (start_of_the_wide_job("deadline", settings, count) for count in (300, 3000))
    assert 1000 < short == long <= 41 + 1.5 * 1000 + 25
    assert start_of_the_wide_job("sjf", {}, 3000) > 30_000


def test_a_user_whose_jobs_have_just_failed_goes_before_one_whose_jobs_ran_long():
    # Users 1 and 2 have run one job each. Their next ones then wait behind a job of user 3.
    rows = [(0, 3000, 1), (0, 5, 2), (4000, 500, 3), (4010, 100, 1), (4020, 100, 2)]
    submit, runtime, user = zip(*rows, strict=True)
    workload = Workload.from_arrays(
        submit=submit, runtime=runtime, user=user, size=[1] * 5, limit=[3600] * 5, machine_size=1
    )
    assert starts(workload, "easy", {"order": "deadline"})[3:] == [4600, 4500]
    assert starts(workload, "easy", {"order": "deadline", "order.history": 0})[3:] == [4500, 4600]


@pytest.mark.parametrize("backfill", ["easy", "deadline"])
def test_a_recorded_state_goes_on_as_the_run_that_it_records(backfill):
    settings = {key: value for key, value in SMALL.items() if backfill == "deadline" or "order." in key}
    policy = policies.make("deadline", settings | {"backfill": backfill})
    for seed in range(4):
        log = crowded(seed, 80, span=150)
        whole = {job["job_id"]: job["start"] for job in simulate(log, policy).jobs.to_pylist()}
        for time in np.unique(log.submit)[[20, -2]]:
            resumed = simulate(with_record(log, log, policy).from_recorded_state(time), policy).jobs.to_pylist()
            assert {job["job_id"]: job["start"] for job in resumed} == {j: t for j, t in whole.items() if t >= time}


def test_without_a_horizon_and_its_own_rules_it_is_easy():
    settings = {"order.horizon": 0, "backfill.readiness": 0, "backfill.wide": 2.0, "backfill.window": 1}
    for seed in range(10):
        assert starts(crowded(seed), "deadline", settings) == starts(crowded(seed), "easy")


def test_the_selector_needs_the_order():
    with pytest.raises(InputError, match="Set order=deadline"):
        policies.make("deadline", order="sjf")


@pytest.mark.slow
def test_the_preset_beats_easy_and_wfp_on_the_training_period_of_kth(data):
    log = read_workload(data / "swf" / "KTH-SP2-1996-2.1-cln.swf.gz")
    log = log.window(log.time_at(0), log.time_at(0.6))
    own, *others = (simulate(log, policies.make(name)).metrics for name in ("deadline", "easy", "wfp"))
    assert all(own[name] < other[name] for other in others for name in ("mean_bounded_slowdown", "max_wait"))
