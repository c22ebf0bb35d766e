"""Preferential round robin: as proven on one processor, and in slices of time on any machine."""

from pathlib import Path

import numpy as np
import pytest

import policies
from policies import preferential_round_robin
from sim_engine import InputError, Workload, read_machine, simulate
from tests.support.machines import MACHINES, attempt_starts, demanding, on
from tests.support.slow_round_robin import SlowRoundRobin, shared_slowly
from tests.support.studies import run_here
from tests.support.workloads import crowded, jobs, untied

SUSPENDING = read_machine({"preemption": {"saves_every": 0}})


def sliced(trust, cycle, **more):
    return {"order": "sjf", "backfill.trust": trust, "backfill.cycle": cycle} | more


def test_round_robin_on_two_jobs():
    assert preferential_round_robin([1, 2], [1, 2]).sum() == pytest.approx(13 / 3)
    assert preferential_round_robin([1, 2], [2, 1]).sum() == pytest.approx(17 / 3)
    assert preferential_round_robin([1, 2], [1, 2], 1).sum() == 4
    assert preferential_round_robin([1, 2], [1, 2], 0).tolist() == [2, 3]


def test_round_robin_matches_a_slow_model_and_keeps_its_ratios():
    random = np.random.default_rng(0)
    for case in range(300):
        count, trust = random.integers(1, 25), random.uniform(0.02, 0.98)
        lengths = random.integers(1, 4, count) if case % 2 else 1 + random.pareto(1.1, count)
        guesses = [lengths, lengths + random.normal(0, 1, count), -lengths][case % 3]
        ends = preferential_round_robin(lengths, guesses, trust)
        assert ends == pytest.approx(shared_slowly(lengths, guesses, trust))
        ratio, error = ends.sum() / np.cumsum(np.sort(lengths)).sum(), np.abs(lengths - guesses).sum()
        assert 1 - 1e-9 <= ratio <= min((1 + 2 * error / count) / trust, 2 / (1 - trust))
        assert error or ratio <= (1 + trust) / (2 * trust)


def on_one_processor(lengths, guesses, trust, cycle):
    """The limits serve as the predictions, and cut no job."""
    ones = np.ones(len(lengths), int)
    workload = Workload.from_arrays(submit=0 * ones, runtime=lengths, size=ones, limit=guesses, machine_size=1)
    policy = policies.make(
        "round-robin", {"order.predictor": "limit", "backfill.trust": trust, "backfill.cycle": cycle}
    )
    return simulate(workload.on(SUSPENDING), policy, overrun=True).jobs["end"].to_numpy()


def instances(count):
    random = np.random.default_rng(1)
    for case in range(count):
        lengths = 1 + np.minimum(random.pareto(1.1, random.integers(1, 12)), 50)
        guesses = [lengths, lengths * random.lognormal(0, 1, len(lengths)), 1 / lengths][case % 3]
        yield lengths, guesses, random.uniform(0.05, 0.95), random.choice([0.1, 1, 7])


def test_slices_worked_out_by_hand():
    """The longer job is favoured. It has the first half of each cycle, and every other second half."""
    assert on_one_processor([2, 4], [9, 1], 0.5, 2).tolist() == [6, 5]


def test_every_job_ends_nearly_as_early_as_under_either_rule_at_its_share_of_the_speed():
    for lengths, guesses, trust, cycle in instances(150):
        ends, count = on_one_processor(lengths, guesses, trust, cycle), len(lengths)
        in_order, in_turn = shared_slowly(lengths, guesses, 1), shared_slowly(lengths, guesses, 0)
        assert (ends <= np.minimum(in_order / trust + cycle, in_turn / (1 - trust) + count * cycle) + 1e-9).all()
        assert ends.max() == pytest.approx(lengths.sum())
        optimum, error = np.cumsum(np.sort(lengths)).sum(), np.abs(lengths - guesses).sum()
        ratio = min((1 + 2 * error / count) / trust, 2 / (1 - trust))
        assert optimum - 1e-9 <= ends.sum() <= ratio * optimum + count**2 * cycle


def test_short_cycles_approach_the_proven_case():
    for lengths, guesses, trust, _ in instances(20):
        exact = shared_slowly(lengths, guesses, trust)
        assert on_one_processor(lengths, guesses, trust, 0.004) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(
    ("order", "trust", "cycle", "costs"),
    [
        ("sjf", 0.5, 40, {"saves_every": 0}),
        ("smallest-area", 0.75, 120, {"saves_every": 10, "restart": 10}),
        ("fcfs", 0, 30, {"saves_every": 0, "restart": 10}),
        ("sjf", 1, 30, {}),
    ],
)
@pytest.mark.parametrize("machine", [None, *MACHINES])
@pytest.mark.slow
def test_against_the_slow_model(machine, order, trust, cycle, costs):
    preempted = 0
    for seed, span in ((20, 100), (21, 20)):
        workload, described = on(demanding(seed, 25, span=span), MACHINES.get(machine, {}) | {"preemption": costs})
        slow = SlowRoundRobin(workload, described, order, trust, cycle)
        expected = slow.run(slow.select)
        assert attempt_starts(workload, "round-robin", sliced(trust, cycle, order=order)) == expected, f"seed {seed}"
        preempted += sum(len(attempts) - 1 for attempts in expected)
    assert preempted


def test_a_stream_of_short_jobs_starves_a_long_one_only_at_full_trust():
    workload = jobs(4, (0, 100, 4), *((10 * number, 10, 3) for number in range(300))).on(SUSPENDING)
    full, half = (simulate(workload, policies.make("round-robin", sliced(trust, 20))).jobs for trust in (1, 0.5))
    assert full["end"][0].as_py() == 3100
    assert half["end"][0].as_py() < 1000


def test_time_off_the_machine_is_wait_and_restarts_are_lost_work():
    workload = crowded(3, 80).on(read_machine({"preemption": {"saves_every": 0, "restart": 2}}))
    result = simulate(workload, policies.make("round-robin", sliced(0.5, 40)), overrun=True)
    stops = np.bincount(result.attempt_rows) - 1
    end, wait = (result.jobs[name].to_numpy() for name in ("end", "wait"))
    restarting = end - workload.submit - wait - workload.runtime
    assert stops.sum() > 100
    assert ((restarting >= 2 * (stops > 0)) & (restarting <= 2 * stops)).all()
    assert result.metrics["lost_work"] == restarting @ workload.size


@pytest.mark.parametrize("costs", [{"saves_every": 0}, {"saves_every": 3, "restart": 2}])
def test_predictors_learn_whole_run_times_and_not_last_slices(costs):
    workload = untied(1, 120, load=0.9).on(read_machine({"preemption": costs}))
    result = simulate(workload, policies.make("round-robin", sliced(0.5, 20, estimate="last-two")))
    end, user = result.jobs["end"].to_numpy(), workload.user_number
    assert result.metrics["interruptions"] > 100
    for job, submit in enumerate(workload.submit):
        known = [other for other in np.argsort(end) if end[other] <= submit and user[other] == user[job]]
        guess = workload.runtime[known[-2:]].mean() if len(known) >= 2 else np.inf
        assert result.estimates[job] == pytest.approx(min(guess, workload.limit[job]))


@pytest.mark.parametrize(
    ("machine", "effects"),
    [
        ({"nodes": {"slow": {"count": 1, "speed": 0.25}}}, {}),
        ({}, {"checkpoint": {"interval": 2, "cost": 1, "restart": 15}}),
    ],
)
def test_jobs_finish_even_if_no_turn_lets_them_save(machine, effects):
    workload = jobs(1, *[(0, 40, 1)] * 2).on(read_machine(machine | {"preemption": {"saves_every": 5}}))
    result = simulate(workload, policies.make("round-robin", sliced(0, 10)), effects=effects, max_events=2000)
    assert result.metrics["interruptions"] > 4
    assert not any(result.jobs["killed"].to_pylist())


def test_the_shipped_study_keeps_the_proven_ratios(tmp_path):
    study = Path(__file__).parents[2] / "conf" / "round_robin.yaml"
    trials = run_here(study, tmp_path / "out", {"workloads.0.workflow.runs": 3}).trials.to_pylist()
    ratios = {
        (row["param_backfill.trust"], row["param_order.predictor.error"]): row["held_out_response_ratio"]
        for row in trials
    }
    assert ratios[1, 0] == 1
    for trust in (0.1, 0.5, 0.9):
        assert 1 < ratios[trust, 0] <= (1 + trust) / (2 * trust)
        assert ratios[trust, 0] < ratios[trust, 10] < min(2 / (1 - trust), ratios[1, 10])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: preferential_round_robin([1, 2], [1]), "for each of 1 to"),
        (lambda: preferential_round_robin([1], [1], 1.5), "trust is 1.5"),
        (lambda: preferential_round_robin([0], [1]), "runtime 0"),
        (lambda: simulate(crowded(0), policies.make("round-robin")), "machine.preemption.saves_every=0"),
        (lambda: policies.make("round-robin", sliced(0.5, 0)).build(), "backfill.cycle is 0"),
        (lambda: policies.make("round-robin", sliced(0.5, "inf")).build(), "backfill.cycle is inf"),
        (
            lambda: simulate(
                crowded(0).on(read_machine({"preemption": {"saves_every": 200, "restart": 100}})),
                policies.make("round-robin"),
            ),
            "turns of at most 5m, but a job needs 5m",
        ),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()
