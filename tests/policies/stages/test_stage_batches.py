"""Estimates that are called with several jobs at once."""

import math

import numpy as np
import pytest

import policies
from policies import estimate
from sim_engine import InputError, PolicyError, Simulation, generate_workload, simulate
from tests.support.machines import MACHINES, demanding, on
from tests.support.slow_model import SlowModel
from tests.support.stages import example, named
from tests.support.workloads import crowded, jobs, peak_use, starts


def guess(job):
    return (
        job.limit * (0.2 + job.random) + job.gpus + job.size + job.user + job.submit % 7 + job.number / job.machine_size
    )


@pytest.mark.parametrize("machine", [None, "dependencies"])
def test_the_jobs_of_one_instant_come_together_and_the_schedule_stays(machine):
    workload, batches = demanding(1, 60, span=20), []
    workload = on(workload, MACHINES[machine])[0] if machine else workload

    def noting(jobs):
        batches.append(jobs.submit.tolist())
        return guess(jobs)

    singly, together = named(estimate, guess, compiled=False), named(estimate, noting, batch=True)
    assert starts(workload, "sjf", {"estimate": together}) == starts(workload, "sjf", {"estimate": singly})
    times, counts = np.unique(workload.submit - workload.submit[0], return_counts=True)
    assert batches == [[time] * count for time, count in zip(times, counts, strict=True)]
    inside = [starts(workload, "easy", {"order": "predicted", "order.predictor": name}) for name in (singly, together)]
    assert inside[0] == inside[1]


class SlowBatches(SlowModel):
    due, called = -math.inf, None

    def predict(self, job):
        origin = self.jobs[0].submit
        if self.now >= self.due:
            for other in [other for other in self.queue + self.running if other.row in self.pending]:
                if other in self.queue or other.start + other.limit / 2 > self.now:
                    other.estimate, other.planned_end = other.limit / 2, other.start + other.limit / 2
            self.pending, self.called = set(), self.now
            self.due = origin + ((self.now - origin) // 100 + 1) * 100
        if self.now == self.called:
            return job.limit / 2
        self.pending.add(job.row)
        return job.limit


@pytest.mark.parametrize("backfill", ["easy", "replan"])
def test_rare_batches_leave_jobs_with_their_limits_until_the_next_call(backfill):
    name = named(estimate, lambda jobs: jobs.limit / 2, batch="100s")
    for seed in range(6):
        workload = crowded(seed, 60, span=90)
        slow = SlowBatches(workload, "sjf", backfill)
        slow.pending = set()
        assert starts(workload, "sjf", {"estimate": name, "backfill": backfill}) == slow.starts()


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["conservative", "slurm"])
def test_rare_batches_suit_standing_reservations_and_copies(preset):
    workload = on(demanding(2, 60, span=90), MACHINES["shared nodes"])[0]
    policy = policies.make(preset, estimate=named(estimate, guess, batch=100))
    first = Simulation(workload, policy).run(until=workload.time_at(0.5))
    assert first.copy().result().jobs == first.result().jobs == simulate(workload, policy).jobs
    assert peak_use(first.result().attempts) <= workload.machine_size


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (lambda jobs: 5.0, "returned 5.0 for a batch of 2; it must return a number for each job"),
        (lambda jobs: jobs.limit - 7, "the estimate for job 2 is 0.0"),
        (lambda jobs: jobs.runtime, "line .*: job.runtime is hidden"),
        (lambda jobs: jobs.wait, "job.wait is not known here"),
    ],
)
def test_a_faulty_batch_is_explained(code, words):
    with pytest.raises((InputError, PolicyError), match=words):
        starts(jobs(4, (0, 9, 1), (0, 7, 1)), "easy", {"estimate": named(estimate, code, batch=True)})


@pytest.mark.slow
def test_the_example_of_a_predictor_learns_only_from_jobs_that_have_ended():
    """The estimates are those of ridge regression in closed form, on what the schedule shows had ended."""
    example("online_predictor", "OnlineRidge")
    log = generate_workload(300, 32, load=0.8, seed=1)
    state = Simulation(log, policies.make("sjf", {"estimate": "online_ridge", "estimate.refit_after": 50})).run().state
    ended, runtime = state.finished, np.maximum(log.replayed_runtime, 1)
    known = np.searchsorted(state.end[ended], log.submit, "right")
    last = [
        (
            [60, 60]
            + [runtime[other] for other in ended[: known[job]] if log.user_number[other] == log.user_number[job]]
        )[:-3:-1]
        for job in range(len(log))
    ]
    features = np.log(np.column_stack([log.limit, log.size, last]))
    for job in range(len(log)):
        expected, rows = log.limit[job], ended[: known[job] // 50 * 50]
        if len(rows):
            x, y = features[rows] - features[rows].mean(axis=0), np.log(runtime[rows])
            weights = np.linalg.solve(x.T @ x + np.eye(4), x.T @ y)
            expected = min(expected, np.exp(y.mean() + (features[job] - features[rows].mean(axis=0)) @ weights))
        assert state.estimate[job] == pytest.approx(expected)
    assert (state.estimate < log.limit).mean() > 0.5
