"""Sequences of requests against enumeration and closed forms, and their replay against a slow model."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import policies
from policies import optimal_requests
from policies.registry import STAGES
from sim_engine import (
    InputError,
    Simulation,
    add_demands,
    fit_law,
    generate_workload,
    make_law,
    read_machine,
    read_workload,
    simulate,
    write_workload,
)
from sim_engine.workloads.arrays import with_column
from sweeps.reproduction.probes import DISTRIBUTIONS, excess_from_samples, expected_cost
from tests.support.effects import NEED_MORE
from tests.support.machines import with_columns
from tests.support.slow_model import SlowModel
from tests.support.workloads import crowded, jobs, peak_use

THREE = {"values": [20, 40, 80], "weights": [0.66, 0.26, 0.08]}
WIDE = {"values": [10, 20, 22, 50, 53, 200], "weights": [6, 4, 2, 2, 1, 1]}  # some end while a checkpoint is written
SAVING = {"checkpoint": 4, "restart": 2}


def speculative(others=None, **parameters):
    return policies.make("speculative", {"estimate": parameters} | (others or {}))


def every_sequence(values, saving):
    """Each value but the last is passed over, aimed at, or aimed at and saved."""
    for marks in itertools.product((None, False, True)[: 2 + saving], repeat=len(values) - 1):
        steps = [(value, mark) for value, mark in zip(values, (*marks, False), strict=True) if mark is not None]
        yield tuple(zip(*steps, strict=True))


@pytest.mark.parametrize("saving", [False, True])
def test_the_programme_equals_enumeration(saving):
    random, saved = np.random.default_rng(1), 0
    for _ in range(60):
        values = np.cumsum(random.uniform(1, 30, random.integers(1, 7)))
        chances = random.dirichlet(np.ones(len(values)))
        costs = {"alpha": random.uniform(0.1, 2), "beta": random.choice([0, 1, 3]), "gamma": random.choice([0, 5])}
        costs |= {"checkpoint": random.uniform(0, 8), "restart": random.uniform(0, 8)} if saving else {}
        best = optimal_requests({"values": values.tolist(), "weights": chances.tolist()}, **costs)
        least = min(expected_cost(values, chances, *steps, **costs) for steps in every_sequence(values, saving))
        assert best.cost == pytest.approx(least)
        assert expected_cost(values, chances, best.milestones, best.saves, **costs) == pytest.approx(least)
        assert max(best.requests) <= values[-1]
        saved += any(best.saves)
    assert saved > 15 if saving else saved == 0


def test_known_answers():
    cloud, shared = optimal_requests(THREE, beta=0), optimal_requests(THREE)
    assert (cloud.requests, cloud.cost) == ((20, 40, 80), pytest.approx(40))
    assert (shared.requests, shared.cost) == ((40, 80), pytest.approx(79.6))
    assert optimal_requests(THREE, beta=0, checkpoint=1, restart=2).requests == (21, 23, 42)
    exponential = optimal_requests({"law": "exponential", "mean": 1, "high": 25}, beta=0, points=2000)
    assert exponential.cost == pytest.approx(2.3645, abs=1e-4)
    assert exponential.requests[0] == pytest.approx(0.75, abs=0.02)
    assert optimal_requests({"law": "uniform", "low": 10, "high": 20}, beta=0).requests == (20,)


@pytest.mark.parametrize(
    ("law", "mean", "deviation"),
    [
        ({"law": "uniform", "low": 2, "high": 8}, 5, math.sqrt(3)),
        ({"law": "exponential", "mean": 3, "high": 100}, 3, 3),
        *[({"law": name, "mean": 9, "deviation": 2, "high": 99}, 9, 2) for name in ("normal", "lognormal", "gamma")],
        ({"law": "weibull", "mean": 4, "shape": 2, "high": 50}, 4, 4 * math.sqrt(4 / math.pi - 1)),
        ({"law": "pareto", "low": 1, "shape": 9, "high": 20}, 9 / 8, math.sqrt(9 / 7) / 8),
        ({"law": "normal", "mean": 50, "deviation": 5, "high": 50}, 50 - 5 * math.sqrt(2 / math.pi), 3.014),
        ({"values": [3, 1, 3, 3]}, 2.5, math.sqrt(0.75)),
    ],
)
def test_laws_have_their_moments(law, mean, deviation):
    law = make_law(law)
    draws = law.quantiles((np.arange(20_000) + 0.5) / 20_000)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), rel=0.01)
    values, chances = law.discretized(1000)
    assert (draws[:, None][::50] <= values).mean(axis=0) == pytest.approx(np.cumsum(chances), abs=0.005)


@pytest.mark.parametrize("name", ["normal", "lognormal"])
def test_ten_runs_come_near_full_knowledge_and_a_fit_beats_their_histogram(name):
    fitted, histogram = excess_from_samples(DISTRIBUTIONS[name], 10, repeats=20)
    assert 0 <= np.median(fitted) < 0.05
    assert fitted.mean() < histogram.mean()


def test_fitting_finds_the_family_and_copes_with_one_run():
    for name in ("normal", "lognormal"):
        law = make_law(DISTRIBUTIONS[name])
        fitted = fit_law(law.quantiles((np.arange(500) + 0.5) / 500), law.high)
        assert (fitted.law, fitted.mean) == (name, pytest.approx(law.mean, rel=0.03))
    assert optimal_requests(fit_law([60], "1h")).requests == (60, 3600)
    assert fit_law([1e-3, 3600], "1h").longest == 3600


@pytest.mark.parametrize("law", [WIDE, {"law": "lognormal", "mean": 40, "deviation": 40, "high": 400}])
@pytest.mark.parametrize("saving", [{}, SAVING])
def test_the_mean_cost_of_a_replay_is_the_expected_cost(law, saving):
    count, costs = 4000, {"alpha": 2, "beta": 0.5, "gamma": 3} | saving
    workload = add_demands(generate_workload(count, 16), {"runtimes": law})
    workload = with_column(workload, "runtime", make_law(law).quantiles((np.arange(count) + 0.5) / count))
    result, best = simulate(workload, speculative(**costs)), optimal_requests(law, **costs)
    used = result.attempts["end"].to_numpy() - result.attempts["start"].to_numpy()
    attempts = np.unique(result.attempts["job_id"].to_numpy(), return_counts=True)[1]
    cost = 2 * np.cumsum(best.requests)[attempts - 1].sum() + 0.5 * used.sum() + 3 * len(used)
    assert cost / count == pytest.approx(best.cost, rel=1e-9 if law is WIDE else 0.005)
    assert result.metrics["interruptions"] == len(used) - count > 0
    busy = used @ result.attempts["size"].to_numpy()
    assert result.metrics["lost_work"] == pytest.approx(busy - workload.runtime @ workload.size)
    assert set(result.estimates) == {best.requests[0]}


class SlowSpeculation(SlowModel):
    """Keeps the base model's backfilling. An attempt ends when the job does, or at the end of its request."""

    def sequence(self, job):
        if self.law:
            return optimal_requests(self.law, **self.costs)
        own = [other.runtime for other in self.finished if self.users[other.row] == self.users[job.row]][-3:]
        return optimal_requests({"values": [*(min(1.5 * t, job.limit) for t in own), job.limit]}, **self.costs)

    def sorted(self, jobs, order):
        if order == "latest-submit":
            return sorted(jobs, key=lambda job: (job.queued, job.row))
        return super().sorted(jobs, order)

    def end(self, job):
        _, milestone, _ = job.steps[0]
        return job.start + job.runtime - job.ahead if job.runtime <= milestone else job.planned_end

    def attempts(self):
        future, attempts = list(self.jobs), []
        while future or self.running:
            self.now = min([*map(self.end, self.running), *(job.submit for job in future[:1])])
            over = sorted((job for job in self.running if self.end(job) == self.now), key=lambda job: job.row)
            stopped = [job for job in over if job.runtime > job.steps[0][1]]
            self.finished += [job for job in over if job not in stopped]
            attempts += [(job.row, job.start, self.now) for job in over]
            self.running = [job for job in self.running if job not in over]
            for job in stopped:
                _, milestone, saves = job.steps.pop(0)
                job.ahead = milestone - self.costs["restart"] if saves else job.ahead
                job.submit += self.now - job.start  # so that its wait leaves the attempt out
            arrived = []
            while future and future[0].submit == self.now:
                arrived.append(job := future.pop(0))
                job.steps, job.ahead = list(zip(*self.sequence(job)[:3], strict=True)), 0
            for job in stopped + arrived:
                job.estimate, job.queued = job.steps[0][0], self.now
            self.queue = self.sorted(self.queue + stopped + arrived, self.order)
            if self.backfill == "conservative":
                self.conservative(len(over) > len(stopped), stopped)
            else:
                self.reserve_and_backfill()
        return sorted(attempts)


def attempts_of(result):
    rows = {name: row for row, name in enumerate(result.jobs["job_id"].to_pylist())}
    return sorted((rows[item["job_id"]], item["start"], item["end"]) for item in result.attempts.to_pylist())


@pytest.mark.parametrize("law", [WIDE, None])
@pytest.mark.parametrize("saving", [{}, SAVING])
@pytest.mark.parametrize(
    ("order", "backfill"),
    [("fcfs", "easy"), ("latest-submit", "easy"), ("wfp3", "replan"), ("sjf", "first-fit"), ("fcfs", "conservative")],
)
def test_replay_matches_the_slow_model(law, saving, order, backfill):
    costs, stops = {"alpha": 1.03125, "beta": 0.25, "gamma": 0.3} | saving, 0
    for seed in range(3):
        workload = add_demands(crowded(seed), {"runtimes": law, "seed": seed}) if law else crowded(seed, span=150)
        model = SlowSpeculation(workload, order, backfill)
        model.law, model.costs, model.users = law, costs, workload.user_number
        result = simulate(workload, speculative({"order": order, "backfill": backfill}, memory=3, margin=1.5, **costs))
        assert attempts_of(result) == model.attempts()
        stops += result.metrics["interruptions"]
    assert stops


def test_requests_from_the_mean_grow_by_the_factor_up_to_the_limit():
    workload = with_columns(jobs(1, (0, 75, 1, 80)), runtime_law=[make_law(THREE).text])
    result = simulate(workload, policies.make("easy", estimate="mean", correct={"name": "resubmit", "factor": 1.5}))
    assert result.attempts["end"].to_pylist() == pytest.approx(np.cumsum([30, 45, 67.5, 75]))
    assert result.metrics["underestimation_rate"] == 1
    learned = jobs(1, (0, 10, 1, 99, 1), (100, 30, 1, 99, 1), (200, 5, 1, 99, 2), (300, 5, 1, 99, 1))
    assert simulate(learned, policies.make("easy", estimate="mean")).estimates.tolist() == [99, 10, 99, 20]


def test_the_last_request_and_on_demand_jobs_are_never_stopped():
    workload = with_columns(jobs(2, (0, 500, 1, 80), (0, 70, 1, 80)), runtime_law=[make_law(THREE).text] * 2)
    workload = with_columns(workload, job_class=["", "on-demand"])
    policy = speculative(beta=0, checkpoint=1, restart=2)
    assert attempts_of(simulate(workload, policy)) == [(0, 0, 21), (0, 21, 44), (0, 44, 86), (1, 0, 70)]
    assert simulate(workload, policy, overrun=True).jobs["end"].to_pylist() == [506, 70]
    doubling = policies.make("easy", estimate="mean", correct="resubmit")
    assert simulate(workload, doubling, overrun=True).jobs["interruptions"].to_pylist() == [2, 0]


STATED = add_demands(crowded(4, count=30), {"runtimes": WIDE, "classes": True})
_SMALL = {"mcts": {"iterations": 4, "depth": 5}, "genetic": {"generations": 3}, "bbsched": {"generations": 5}}


@pytest.mark.parametrize(
    ("role", "name"),
    [(role, name) for role in ("order", "backfill") for name in STAGES[role] if name not in NEED_MORE],
)
def test_every_order_and_backfill_gives_each_job_the_same_attempts(role, name):
    settings, workload = {role: {"name": name, **_SMALL.get(name, {})}}, STATED
    if name in ("catbatch", "category", "rank", "expected-rank", "oracle-rank"):
        workload = with_columns(workload, workflow=workload.submit.astype(str), depends_on=[""] * len(workload))
        settings = {"order": "category"} | settings
    if name == "deadline":
        settings = {"order": name} | settings

    def lengths(others):
        result = simulate(workload, speculative(others, **SAVING))
        assert peak_use(result.attempts) <= workload.machine_size
        return [(job, end - start) for job, start, end in attempts_of(result)]

    assert lengths(settings) == lengths({})
    assert len(lengths({})) > len(workload)


@pytest.mark.parametrize("save", [0, None])
def test_with_preemption_useful_and_lost_work_add_up(save):
    machine = read_machine({"preemption": {"saves_every": save, "restart": 3}})
    workload = add_demands(crowded(5, count=200, span=400), {"runtimes": WIDE, "on_demand": 0.2}).on(machine)
    result = simulate(workload, speculative({"backfill": "preemptive"}, **SAVING))
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    assert result.metrics["interruptions"] > simulate(workload, speculative(**SAVING)).metrics["interruptions"]
    assert (end - start) @ size == pytest.approx(workload.runtime @ workload.size + result.metrics["lost_work"])


def test_drawn_run_times_are_labelled_and_their_laws_are_kept(tmp_path):
    kinds = [{"values": 5, "weight": 3}, DISTRIBUTIONS["normal"]]
    log = replace(generate_workload(2000, 16, users=10), synthetic=False)
    workload = add_demands(log, {"runtimes": kinds})
    assert workload.synthetic
    assert "every run time and limit" in workload.warnings[-1]
    assert (workload.limit == 5).mean() == pytest.approx(0.75, abs=0.03)
    assert workload.runtime[workload.limit > 5].mean() == pytest.approx(8 * 3600, rel=0.03)
    assert workload.digest != replace(workload, jobs=workload.jobs.drop_columns("runtime_law")).digest
    write_workload(workload, tmp_path / "a.parquet")
    assert read_workload(tmp_path / "a.parquet").digest == workload.digest
    by_user = add_demands(log, {"runtimes": {"kinds": kinds, "by": "user"}})
    assert len(set(zip(by_user.user_number, by_user.limit, strict=True))) == len(set(by_user.user_number))
    assert simulate(by_user, speculative(learn=True)).estimates[0] == by_user.limit[0]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: make_law({"law": "normal", "mean": 5, "high": 9}), "deviation: the law normal needs"),
        (lambda: make_law({"mean": 5, "high": 9}), "mean: the law discrete takes values, weights"),
        (lambda: make_law({"values": [1, 2], "weights": [1]}), "weights: it has 1"),
        (lambda: make_law({"law": "uniform", "low": 9, "high": 9}), "low: it is 9"),
        (lambda: make_law({"law": "normal", "mean": "9h", "deviation": 1, "high": 9}), "almost none"),
        (lambda: fit_law([5, 70], 60), "at most high"),
        (lambda: fit_law([], 60), "list seconds"),
        (lambda: optimal_requests(THREE, alpha=-1), "alpha is -1"),
        (lambda: optimal_requests(THREE, points=1), "points is 1"),
        (lambda: speculative(restart=5).build(), "Set estimate.checkpoint too"),
        (lambda: speculative({"correct": "doubling"}), "Set correct=resubmit"),
        (lambda: speculative({"correct.factor": 3}), "chooses every request itself"),
        (lambda: simulate(jobs(1, (0, 1, 1)), speculative()), "needs the column 'user'"),
        (lambda: simulate(with_columns(jobs(1, (0, 1, 1)), runtime_law=["x"]), speculative()), "which is not a law"),
        (lambda: Simulation(STATED, policies.make("easy", correct="resubmit")).add_jobs(LATER), "cannot be added"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


LATER = jobs(1, (10**6, 1, 1)).jobs
