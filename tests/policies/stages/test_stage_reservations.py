"""A user's backfill that reserves, and that asks what is free."""

import math

import pytest

import policies
from policies import backfill
from sim_engine import PolicyError, generate_workload, read_machine, simulate
from tests.support.machines import MACHINES, SITES, attempt_starts, demanding, on, submitted, with_columns
from tests.support.stages import BOTH_WAYS, BOTH_WAYS_IF_LONG, example, named
from tests.support.workloads import crowded, jobs, starts


def own_easy(cluster, depth: int = 1):
    for job in cluster.queue():
        if cluster.fits(job):
            cluster.start(job)
        elif depth > 0:
            depth -= cluster.reserve(job) < math.inf


def require(condition):
    if not condition:  # Numba cannot compile what pytest makes of `assert`
        raise AssertionError


def asking_easy(cluster, depth: int = 1):
    """It asks much more, which must change nothing."""
    for job in cluster.queue():
        delays, earliest = cluster.would_delay(job), cluster.earliest(job)
        require(not (delays and cluster.fits(job)))
        if cluster.fits(job):
            if depth % 2 and earliest == cluster.now:
                require(cluster.reserve(job) == cluster.now)
            cluster.start(job)
        elif depth > 0 and cluster.reserve(job) < math.inf:
            cluster.release(job)
            require(cluster.reserve(job) == cluster.reserve(job) == earliest)
            depth -= 1


def workloads():
    yield from (crowded(seed) for seed in range(3))
    for name, machine in (MACHINES | SITES).items():
        yield on((submitted if name in SITES else demanding)(len(name), 30), machine)[0]


@pytest.mark.slow
@BOTH_WAYS_IF_LONG
@pytest.mark.parametrize("code", [own_easy, asking_easy])
def test_easy_by_reservations_equals_the_built_in_on_every_machine(compiled, code):
    name = named(backfill, code, compiled=compiled)
    for workload in workloads():
        for settings in ({"backfill.depth": 1, "estimate": "scaled", "estimate.factor": 0.5}, {"backfill.depth": 3}):
            mine = attempt_starts(workload, "wfp", settings | {"backfill": name})
            assert mine == attempt_starts(workload, "wfp", settings)


@pytest.mark.slow
@pytest.mark.parametrize("machine", [None, {"pools": {"burst_buffer": 10}}])
def test_reservations_hold_under_a_power_cap(machine):
    log = with_columns(generate_workload(150, 32, load=0.9, seed=1), burst_buffer=[0, 2, 7] * 50)
    log = log.on(read_machine(machine)) if machine else log
    effects = {"power.node_watts": 100, "power.spread": 0.5, "power.cap": 2600}
    for code in (own_easy, asking_easy):
        name = named(backfill, code, compiled=False)
        assert starts(log, "easy", {"backfill": name}, effects=effects) == starts(log, effects=effects) != starts(log)


@BOTH_WAYS
def test_the_example_that_reserves_a_pool(compiled):
    name = named(backfill, example("pool_reservation", "reserve_pool"), compiled=compiled)
    for workload in workloads():
        assert attempt_starts(workload, "easy", {"backfill": name, "backfill.extra": 0}) == attempt_starts(workload)
    # Job 2 waits for a licence and job 3 for the buffer. Under EASY, job 4 takes what job 3 is waiting for.
    log = jobs(9, (0, 100, 1), (1, 10, 1), (2, 10, 1), (3, 500, 1))
    log = with_columns(log, burst_buffer=[6, 0, 8, 4], license_a=[1, 1, 0, 0])
    log = log.on(read_machine({"pools": {"burst_buffer": 10, "license_a": 1}}))
    assert (starts(log), starts(log, "easy", {"backfill": name})) == ([0, 100, 503, 3], [0, 100, 100, 110])


@pytest.mark.parametrize("machine", [None, {"pools": {"gpus": 2}}])
def test_only_a_job_that_would_fit_delays_a_reservation(machine):
    answers = []

    def asks(cluster, insists: bool = False):
        own_easy(cluster)
        if cluster.now == 1:
            answers.extend(cluster.would_delay(job) for job in cluster.queue())
            if insists:
                cluster.start(cluster.queue()[1])

    log = with_columns(jobs(4, (0, 10, 2), (1, 10, 4), (1, 50, 1), (1, 5, 3)), gpus=[1, 2, 1, 0])
    log, name = log.on(read_machine(machine)) if machine else log, named(backfill, asks, compiled=False)
    starts(log, "easy", {"backfill": name})
    assert answers == [False, True, False]
    with pytest.raises(PolicyError, match="started job 3 at time 1, but that would delay a reservation"):
        starts(log, "easy", {"backfill": name, "backfill.insists": True})


@pytest.mark.parametrize("machine", [None, "pools", "whole nodes", "shared nodes"])
@pytest.mark.parametrize("reserves", [False, True])
def test_what_is_free_is_the_total_less_what_running_jobs_hold(machine, reserves):
    totals = {
        None: {"cores": 16, "nodes": 16, "gpus": 0},
        "pools": {"cores": 16, "burst_buffer": 10, "license_a": 2, "pooled_memory": 64},
        "whole nodes": {"nodes": 6, "burst_buffer": 10},
        "shared nodes": {"gpus": 4, "license_a": 2},
    }[machine]
    checked = []

    def checks(cluster):
        for name, total in totals.items():
            column = "size" if name == "cores" or (name == "nodes" and not machine) else name
            held = sum(getattr(job, column) for job in cluster.running()) if total else 0
            assert (cluster.total_of(name), cluster.free_of(name)) == (total, pytest.approx(total - held, abs=0.01))
            checked.append(held)
        for job in filter(cluster.fits, cluster.queue()):
            cluster.start(job)

    def may_reserve(cluster):
        return checks(cluster) and cluster.reserve

    workload = on(demanding(1, 40), MACHINES[machine])[0] if machine else demanding(1, 40)
    simulate(workload, policies.make(backfill=named(backfill, may_reserve if reserves else checks, compiled=False)))
    assert any(checked)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (lambda cluster: cluster.free_of("coers"), "no resource 'coers'. Did you mean 'cores'"),
        (
            lambda cluster: [(cluster.start(job), cluster.reserve(job)) for job in cluster.queue()],
            "job 1 .* does not wait",
        ),
        (
            lambda cluster: getattr(cluster, "serve".join(["re", ""]))(cluster.queue()[0]),
            r"Write cluster.reserve\(job\)",
        ),
    ],
)
def test_a_faulty_backfill_is_explained(code, words):
    with pytest.raises(PolicyError, match=words):
        starts(jobs(4, (0, 10, 2)), "easy", {"backfill": named(backfill, code, compiled=False)})


@BOTH_WAYS_IF_LONG
def test_jobs_compare_by_their_numbers(compiled):
    def narrowest(cluster):
        queue = cluster.queue()
        for _, job in sorted([(other.size, other) for other in queue]):
            if job in queue and cluster.fits(job):
                cluster.start(job)

    mine = starts(crowded(1), "easy", {"backfill": named(backfill, narrowest, compiled=compiled)})
    assert mine == starts(crowded(1), "first-fit", {"order": "size"})
