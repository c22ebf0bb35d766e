"""Stages that are classes: their state, and the news that they hear."""

import collections
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import policies
from policies import backfill, estimate, order
from sim_engine import InputError, PolicyError, Simulation, generate_workload, simulate
from tests.support.machines import MACHINES, demanding, on, queued, with_columns, with_record
from tests.support.slow_model import SlowModel
from tests.support.stages import BOTH_WAYS, BOTH_WAYS_IF_LONG, LONG_ONLY, example, named
from tests.support.workloads import crowded, jobs, starts, untied

LOG = generate_workload(400, 32, load=0.9, seed=1)


class SlowFairShare(SlowModel):
    def __init__(self, workload, half_life):
        super().__init__(workload)
        self.users, self.half_life = workload.user_number, half_life

    def sorted(self, jobs, order):
        usage = defaultdict(float)
        for job in self.finished:
            usage[self.users[job.row]] += (
                job.size * job.runtime * 0.5 ** ((self.now - job.start - job.runtime) / self.half_life)
            )
        return sorted(jobs, key=lambda job: (usage[self.users[job.row]], job.row))


@BOTH_WAYS
def test_the_example_of_fair_share(compiled):
    name = named(order, example("fair_share", "FairShare"), changes_with_time=False, compiled=compiled)
    for seed, half_life in ((1, 50), (2, 400), (3, 1e6)):
        workload, settings = untied(seed, 80), {"order": name, "order.half_life": half_life}
        assert starts(workload, "easy", settings) == SlowFairShare(workload, half_life).starts() != starts(workload)
    inside = starts(workload, "easy", {"order": "predicted", "order.by": name, "order.by.half_life": half_life})
    assert inside == starts(workload, "easy", settings)
    search = settings | {"backfill.iterations": 4, "backfill.depth": 5}
    assert starts(workload, "mcts", search) == starts(workload, "mcts", search)
    with pytest.raises(InputError, match=r"backfill\.then is an order that needs more"):
        starts(workload, "predictive", {"backfill.then": name})


class LastTwo:
    def __init__(self):
        self.recent, self.count = defaultdict(lambda: np.zeros(2)), defaultdict(int)

    def on_end(self, job):
        self.recent[job.user][self.count[job.user] % 2] = job.runtime
        self.count[job.user] += 1

    def __call__(self, job):
        recent = self.recent[job.user]
        return min(job.limit, (recent[0] + recent[1]) / 2) if self.count[job.user] >= 2 else job.limit


@BOTH_WAYS
def test_a_predictor_equals_the_built_in_also_in_copies_and_from_a_recorded_state(compiled):
    mine, theirs = (
        policies.make("sjf", estimate=name) for name in (named(estimate, LastTwo, compiled=compiled), "last-two")
    )
    expected = simulate(LOG, theirs).jobs
    first = Simulation(LOG, mine).run(until=LOG.time_at(0.3))
    second = first.copy().run(until=LOG.time_at(0.6))
    third = second.copy()
    assert first.result().jobs == second.result().jobs == expected
    del first, second
    assert third.result().jobs == simulate(LOG, mine).jobs == expected
    resumed = with_record(LOG, LOG, theirs).from_recorded_state(LOG.time_at(0.5))
    assert simulate(resumed, mine).jobs == simulate(resumed, theirs).jobs


@dataclass
class FewestRunning:
    weight: float = 1.0
    running = collections.defaultdict(int)  # noqa: RUF012 - each replay must get its own

    def on_start(self, job):
        self.running[job.user] += 1

    def on_end(self, job):
        self.running[job.user] -= 1

    def __call__(self, job):
        return self.weight * self.running[job.user]


@BOTH_WAYS_IF_LONG
def test_an_order_is_scored_again_after_each_start(compiled):
    name = named(order, FewestRunning, changes_with_time=False, compiled=compiled)
    log = jobs(2, *[(0, runtime, 1, 99, user) for user, runtime in ((1, 10), (1, 10), (2, 30), (2, 10), (1, 10))])
    Simulation(log, policies.make(order=name)).run(until=0)
    assert starts(log, "easy", {"order": name}) == starts(log, "fcfs", {"order": name}) == [0, 10, 0, 30, 20]


def recorder(hooks=("on_submit", "on_start", "on_interrupt", "on_end", "on_cancel")):
    heard = []

    def note(hook):
        return lambda self, job: heard.append((job.number, hook[3:], job.now, getattr(job, "runtime", 0)))

    return heard, type("Recorder", (), {"__call__": lambda self, job: 0} | {hook: note(hook) for hook in hooks})


@pytest.mark.slow
@pytest.mark.parametrize("case", ["failures", "cancellations", "recorded state"])
def test_the_news_are_those_of_the_schedule(case):
    workload, effects = LOG, {"failures.node_mtbf": "5d", "failures.repair": "1h"} if case == "failures" else None
    if case == "cancellations":
        workload = on(queued(1, 60), MACHINES["dependencies"])[0]
    elif case == "recorded state":
        workload = with_record(LOG, LOG, policies.make("sjf")).from_recorded_state(LOG.time_at(0.5))
    heard, code = recorder()
    policy = policies.make("easy", {"backfill.order": named(order, code, compiled=False)})
    state = Simulation(workload, policy, effects=effects).run().state
    assert [time for _, _, time, _ in heard] == sorted(time for _, _, time, _ in heard)
    for job, group in itertools.groupby(sorted(heard, key=lambda item: item[0]), lambda item: item[0]):
        news, again = list(group), np.count_nonzero(state.interruptions.job[: state.interruptions.count] == job)
        ending = ["start", "end"] if state.end[job] > state.start[job] else ["cancel"]
        assert [hook for _, hook, _, _ in news] == ["submit", *["start", "interrupt"] * again, *ending]
        assert news[-1][2] == state.end[job] - state.origin
        assert news[-1][3] == pytest.approx(state.end[job] - state.start[job] + state.done_before[job])
    assert len({job for job, *_ in heard}) == len(workload)
    assert {"failures": "interrupt", "cancellations": "cancel"}.get(case, "end") in {hook for _, hook, _, _ in heard}


class Widening:
    """Each field begins with a narrower type than it comes to hold."""

    def __init__(self):
        self.total, self.usage, self.started, self.weights = 0, defaultdict(int), {}, {"x": 1, "y": 2}

    def on_start(self, job):
        self.started[job.number] = job.start

    def on_end(self, job):
        self.total += 0.5
        self.usage[job.account, job.size] += (job.end - self.started.pop(job.number)) / 3

    def __call__(self, job):
        return self.usage[job.account, job.size] * self.weights.get(job.account, 3) + self.total * job.size


class Everything:
    WINDOW = 3

    def __init__(self, rate: float = 0.1):
        self.rate, self.weights, self.history = rate, np.zeros(3), np.zeros((2, self.WINDOW), np.int32)
        self.usage, self.rows, self.last, self.seen = defaultdict(float), {}, "", np.zeros(0)

    def on_end(self, job):
        for account in self.usage:
            self.usage[account] *= 0.9
        self.usage[job.account] += job.runtime
        before = self.weights
        self.weights = self.weights + self.rate * np.array([job.size, job.runtime, 1.0])
        self.weights -= 0.5 * (self.weights - before)
        self.history[job.number % 2, job.number % self.WINDOW] += 1
        self.rows[job.number] = self.weights[::-1] * 1.0
        self.rows.pop(job.number - 5, self.weights)
        self.last, self.seen = job.qos, np.append(self.seen, job.runtime)
        if job.number % 97 == 0:
            self.usage.clear()
        elif "y" in self.usage and job.number % 7 == 0:
            del self.usage["y"]

    def share(self, account, least=1.0):
        return self.usage.setdefault(account, 0.0) / (least + sum(self.usage.values()))

    def __call__(self, job):
        first = sum([len(name) * used for name, used in self.usage.items()])
        rows = self.rows[job.number - 9][0] if job.number - 9 in self.rows else len(self.rows)
        terms = self.weights[1] + self.history[1, 2] + len(self.seen) + first + rows
        return self.share(job.account) * 1e4 + (terms * job.size) % 17 + 1e3 * (job.qos == self.last)


@pytest.mark.slow
@pytest.mark.parametrize("code", [Widening, pytest.param(Everything, marks=LONG_ONLY)])
def test_compiled_state_behaves_like_python(code):
    random = np.random.default_rng(0)
    log = with_columns(LOG, account=random.choice(["x", "y", "zz"], len(LOG)), qos=random.choice(["a", "b"], len(LOG)))
    expected = starts(log, "easy", {"order": named(order, code, compiled=False)})
    first = Simulation(log, policies.make(order=named(order, code))).run(until=log.time_at(0.5))
    for simulation in (first.copy(), first):
        assert simulation.result().jobs["start"].to_pylist() == expected != starts(log)


class OutOfRange:
    def __init__(self):
        self.used = np.zeros(2)

    def on_end(self, job):
        self.used[job.user] += 1

    def __call__(self, job):
        return 0


@BOTH_WAYS
def test_an_index_out_of_range_is_an_error_that_names_the_stage(compiled):
    with pytest.raises(PolicyError, match=r"test_stage_state.py, line \d+.* IndexError"):
        starts(crowded(1), "easy", {"order": named(order, OutOfRange, compiled=compiled)})


@pytest.mark.slow
def test_indices_are_checked_in_a_helper_that_the_user_has_compiled(plugin, monkeypatch):
    path = plugin(
        "import numba, numpy\nWEIGHTS = numpy.ones(2)\n"
        "@numba.njit\ndef weight(user): return WEIGHTS[user]\n"
        "@order\ndef mine(job): return weight(job.user)\n"
    )
    starts(crowded(1), "wfp")  # so that no kernel is compiled with the other setting
    monkeypatch.setattr("numba.config.BOUNDSCHECK", None)
    with pytest.raises(PolicyError, match="IndexError"):
        starts(crowded(1), str(path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def on_finish(self, job): pass", "Mine.on_finish would never be called"),
        ("def on_end(self, job, runtime): pass", r"Mine.on_end must take \(self, job\)"),
        ("__call__ = None", r"Mine needs the method __call__\(self, job\)"),
        ("def __init__(self, mode='a'): pass", "'mode' must be a float, int, bool or Duration"),
        ("def __init__(self): 1 / 0", "mine.py, line 6: ZeroDivisionError"),
        ("def __init__(self): self.past = []", r"cannot keep self.past, which is \[\].* compiled=False"),
        ("def on_end(self, job): self.past = 1", "mine.py, line 6: __init__ does not set self.past"),
        ("def on_start(self, job): return job.runtime", "mine.py, line 6: job.runtime is hidden"),
        (
            "past = 0\n    def on_end(self, job): self.past = job.gpu_type",
            "line 7: self.past gets text here, and int64",
        ),
    ],
)
def test_a_faulty_class_is_explained(plugin, text, words):
    with pytest.raises(InputError, match=words):
        starts(crowded(1), str(plugin(f"@order\nclass Mine:\n    def __call__(self, job): return 0\n    {text}\n")))


def test_a_backfill_in_python_keeps_any_object_and_its_jobs_stay_as_they_were():
    class Second:
        def __init__(self):
            self.seen = collections.deque()

        def __call__(self, cluster):
            for job in cluster.queue():
                if job in self.seen:
                    assert (self.seen[0].wait, self.seen[0].gpus) == (0, workload.amounts("gpus")[0])
                    assert math.isnan(job.start)
                    if cluster.fits(job):
                        cluster.start(job)
                self.seen.append(job)
            cluster.wake_at(cluster.now + 5)

    workload = demanding(1, 8)
    first = Simulation(workload, policies.make(backfill=named(backfill, Second, compiled=False))).run(
        until=workload.submit[3]
    )
    assert first.copy().result().jobs == first.result().jobs
    assert first.result().jobs["wait"].to_numpy().min() > 0
