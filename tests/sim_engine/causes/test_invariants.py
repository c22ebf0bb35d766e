"""What holds for every replay under observation, on random machines, policies and effects."""

import itertools
import os

import numpy as np
import pytest

import policies
from sim_engine import InputError, PolicyError, Simulation
from sim_engine.causes.kinds import Use
from sim_engine.causes.observer import Observer
from tests.policies.test_slurm_sites import NODES, PREEMPTION, SITE_MACHINES, WEIGHTS, varied
from tests.support.combinations import SUBJECTS, draw
from tests.support.machines import QUEUE_LIMITS, SITES, on, queued, with_columns
from tests.support.workloads import crowded, jobs

EACH = 20 if os.environ.get("SCHEDLAB_TEST_LONG") else 1


def check(workload, policy, **options):
    expected, simulation = Simulation(workload, policy, **options).result(), Simulation(workload, policy, **options)
    rows, watched = simulation.result_rows, range(0, len(simulation.workload), 3)
    observer = Observer(simulation, watch=watched, weights=lambda own: own.size * 0.5, edges=[1100, 1333.5, 2000])
    middle = simulation.workload.time_at(0.5) + 3
    early = observer.run(middle).causes()
    waiting = observer.waiting()
    causes, result = observer.run().causes(), simulation.result()
    assert (result.jobs, result.attempts) == (expected.jobs, expected.attempts), "the schedule has changed"

    wait, measured = result.jobs["wait"].to_numpy(), result.jobs["measured"].to_numpy()
    assert np.bincount(causes.job, causes.seconds, len(wait)) == pytest.approx(wait, abs=1e-5)
    assert (causes.seconds > 0).all()
    assert (causes.also_no_room <= causes.seconds + 1e-9).all()
    assert len(set(causes.causes)) == len(causes.causes)
    assert all(seconds <= causes.totals()[cause] + 1e-6 for cause, seconds in early.totals().items())

    before = np.maximum(causes.edges[0] - result.workload.logged_submit, 0)
    for sums, weights in ((causes.over_time.seconds, 1), (causes.over_time.weighted, result.workload.size * 0.5)):
        if not simulation.state.reshaped:
            assert sums.sum() == pytest.approx(((wait - before) * measured * weights).sum(), abs=1e-4)
    for job, spans in causes.timelines.items():
        assert all(one.start < one.end <= other.start for one, other in itertools.pairwise(spans))
        assert [span.cause for span in spans if span.start <= middle < span.end] == [
            cause for own, cause in zip(waiting.job, waiting.causes, strict=True) if own == job
        ]
        if rows[job] >= 0:
            sums = {cause: sum(own.end - own.start for own in spans if own.cause == cause) for _, _, cause, _ in spans}
            assert sums == pytest.approx(causes.of_job(rows[job]), abs=1e-5)
        for _, _, cause, obstacle in spans:
            assert cause.kind != "limit" or (obstacle.needed > obstacle.free and obstacle.job_count)

    idle = causes.idle
    assert idle.seconds.min() >= -1e-6
    assert idle.seconds.sum(axis=3) == pytest.approx(np.diff(causes.edges)[:, None, None] * idle.capacity)
    if not (simulation.state.ledger.counts_nodes or workload.background is not None):
        held = result.attempts.to_pydict()
        used = (np.array(held["end"]) - held["start"]) @ held["size"]
        assert idle.seconds[:, :, 0, Use.USED].sum() == pytest.approx(used)
    return {str(cause.kind) for cause in causes.totals()}


def with_state(workload, seed):
    record = np.random.default_rng(seed).choice([0.0, 0, 30, 500], len(workload))
    record[-1] = 500
    return with_columns(workload, recorded_wait=record).from_recorded_state(workload.time_at(0.6) + 5)


@pytest.mark.parametrize("subject", [name for name in SUBJECTS if name != "test_runs=short"])  # which is refused
@pytest.mark.slow
def test_any_combination(subject):
    checked = 0
    for number in range(400 * EACH):  # the same draws as in `test_combinations`, so that nothing more is compiled
        try:
            case = draw(subject, number)
            policy = policies.make("easy", case.settings)
            workload = with_state(case.workload, number) if (len(subject) + checked) % 3 == 0 else case.workload
            Simulation(workload, policy, **case.options).result()
        except (InputError, PolicyError):
            continue
        print(case)
        check(workload, policy, **case.options)
        if (checked := checked + 1) == EACH:
            break
    assert checked == EACH


@pytest.mark.parametrize("rules", PREEMPTION)
def test_preemption(rules):
    for seed in range(2 * EACH):
        workload, _ = on(varied(seed, 40), {"nodes": NODES, "pools": {"burst_buffer": 12}} | PREEMPTION[rules])
        check(workload, policies.make("slurm", WEIGHTS))


@pytest.mark.parametrize("name", ["slurm", "easy", "conservative"])
@pytest.mark.slow
def test_sites_with_holds_failures_and_recorded_states(name):
    kinds = set()
    for seed, keys in enumerate([QUEUE_LIMITS, *SITES.values(), *SITE_MACHINES.values()] * EACH):
        log = queued(2 * seed, 40) if seed % 2 else varied(seed, 40)
        log = with_columns(log, eligible=log.submit + np.random.default_rng(seed).choice([0, 0, 0, 7, 200], len(log)))
        try:
            workload, _ = on(log, keys)
        except InputError:  # a cycle through an array
            continue
        effects = {"failures": {"node_mtbf": 3000, "repair": 100}} if seed % 3 == 0 else None
        kinds |= check(workload, policies.make(name), effects=effects, seed=seed)
        kinds |= check(with_state(workload, seed), policies.make(name), effects=effects, seed=seed)
    assert kinds >= {"before_replay", "held", "limit", "failure", "resource", "fragmented", "priority"}


def test_only_the_measured_jobs_of_a_segment_count_over_time():
    log = crowded(3, 60, span=40)
    check(log.window(1100, 1300, warmup=100, cooldown=50), policies.make("easy"))


@pytest.mark.slow
def test_a_deep_queue_outgrows_every_table():
    workload, _ = on(queued(4, 600, span=3), SITES["named nodes"] | {"dependencies": False})
    workload = with_columns(workload, memory=np.arange(len(workload)) / 1000)
    check(workload, policies.make("easy", {"backfill": "none"}))


def test_an_order_in_plain_python_is_called_no_more_often_than_without_an_observer(plugin):
    """Its keys depend on the number of calls so far, so one more would change the schedule."""
    plugin(
        "calls = [0]\n"
        "@order(compiled=False)\n"
        "def turns(job):\n"
        "    calls[0] = 1 if job.now == 0 else calls[0] + 1\n"
        "    return calls[0] * 7 % 11\n"
    )
    workload = jobs(4, (990, 50, 4), *[(1001 + 9 * n, 30, 1 + n % 4) for n in range(30)])
    check(workload, policies.make("easy", {"order": "turns"}))
