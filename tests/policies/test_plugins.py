import pytest

import policies
from sim_engine import InputError, PolicyError, Simulation
from tests.support.workloads import crowded, jobs, starts

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])

OWN_EASY = """
@backfill(compiled={compiled})
def own_easy(cluster):
    shadow, spare = -1.0, 0
    for job in cluster.queue():
        long = cluster.planned_end(job) > shadow >= 0
        if cluster.fits(job) and (not long or job.size <= spare):
            cluster.start(job)
            spare -= job.size * long
        elif shadow < 0:
            shadow = cluster.earliest(job)
            spare = cluster.free - job.size
            for other in cluster.running():
                spare += other.size * (cluster.planned_end(other) <= shadow)
"""


@BOTH_WAYS
def test_own_order_in_both_places(plugin, compiled):
    path = plugin(
        f"@order(compiled={compiled})\n"
        "def mine(job, power: int = 1, large=False):\n"
        "    return -(job.size if large else 1) * (job.wait / job.estimate) ** power\n"
    )
    mine, workload = {"name": "mine", "power": 3, "large": "true"}, crowded(1, count=80)
    assert starts(workload, str(path), {"order": mine}) == starts(workload, "wfp")
    assert starts(workload, "sjf", {"backfill.order": mine}) == starts(workload, "sjf", {"backfill.order": "wfp3"})


@BOTH_WAYS
@pytest.mark.slow
def test_easy_written_by_a_user_equals_the_built_in(plugin, compiled):
    plugin(OWN_EASY.format(compiled=compiled))
    for seed in range(5):
        assert starts(crowded(seed), "wfp", {"backfill": "own_easy"}) == starts(crowded(seed), "wfp")


@BOTH_WAYS
def test_own_estimate(plugin, compiled):
    plugin(f"@estimate(compiled={compiled})\ndef mine(job, share=0.5):\n    return job.limit * share\n")
    scaled = {"estimate": "scaled", "estimate.factor": 0.5}
    assert starts(crowded(2), "sjf", {"estimate": "mine"}) == starts(crowded(2), "sjf", scaled)
    with pytest.raises(PolicyError, match=r"estimate for job \d+ is 0.0"):
        starts(crowded(2), "sjf", {"estimate": "mine", "estimate.share": 0})


@BOTH_WAYS
def test_a_timer_gives_a_pass(plugin, compiled):
    plugin(
        f"@backfill(compiled={compiled})\n"
        "def on_the_hour(cluster, period: Duration = '1h'):\n"
        "    if cluster.now % period == 0:\n"
        "        cluster.start(cluster.queue()[0])\n"
        "    else:\n"
        "        cluster.wake_at(math.ceil(cluster.now / period) * period)\n"
    )
    assert starts(jobs(2, (50, 10, 1), (60, 10, 1)), "easy", {"backfill": "on_the_hour"}) == [50, 3650]


def test_memory_belongs_to_one_replay_and_is_copied(plugin):
    plugin(
        "@backfill(compiled=False)\n"
        "def third(cluster):\n"
        "    cluster.memory['passes'] = cluster.memory.get('passes', 0) + 1\n"
        "    if cluster.memory['passes'] >= 3:\n"
        "        for job in cluster.queue(): cluster.start(job)\n"
    )
    first = Simulation(jobs(9, *[(t, 50, 1) for t in range(4)]), policies.make(backfill="third")).run(until=0)
    for simulation in (first.copy(), first):
        assert simulation.result().jobs["start"].to_pylist() == [2, 2, 2, 3]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pass", "never started job 1: at time 5 the machine is idle"),
        ("for job in cluster.queue(): cluster.start(job)", "job 2 at time 5, but it needs 3 processors and 1 of 4"),
        ("job = cluster.queue()[0]; cluster.start(job); cluster.start(job)", "job 1 at time 5, but it is already run"),
        ("cluster.wake_at(cluster.now)", "must lie in the future"),
        ("cluster.wake_at(cluster.now + 1)", "budget of 500 events"),
    ],
)
def test_the_engine_checks_what_a_policy_proposes(plugin, compiled, body, words):
    plugin(f"@backfill(compiled={compiled})\ndef bad(cluster):\n    {body}\n")
    with pytest.raises(PolicyError, match=words):
        starts(jobs(4, (5, 10, 3), (5, 10, 3)), "easy", {"backfill": "bad"}, max_events=500)


@pytest.mark.parametrize(
    ("options", "body", "error", "words"),
    [
        ("", "return job.runtime", InputError, "mine.py, line 5: job.runtime is hidden, since no scheduler knows"),
        ("", "return job.size.digits", InputError, r"mine.py, line 5: Numba cannot compile 'mine'.*'digits'.*=False"),
        ("changes_with_time=False", "return job.wait", InputError, "need changes_with_time=True"),
        ("", "return 'first'", InputError, "cannot compile 'mine'"),
        ("", "assert job.size < 0, 'no'; return 1", PolicyError, "AssertionError: no"),
        ("compiled=False", "return 1 / job.wait", PolicyError, "mine.py, line 5: ZeroDivisionError"),
        ("compiled=False", "pass", PolicyError, "returned None; it must return a number"),
    ],
)
def test_a_faulty_order_is_explained(plugin, options, body, error, words):
    plugin(f"@order({options})\ndef mine(job):\n    {body}\n")
    with pytest.raises(error, match=words):
        starts(crowded(1), "easy", {"order": "mine"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def broken(:", "mine.py, line 3: SyntaxError"),
        ("import no_such_module", "line 3: ModuleNotFoundError"),
        ("@order\ndef sjf(job): return 0", "'sjf' is already taken"),
        ("@order\ndef mine(job, mode='a'): return 0", "'mode' must be a float, int, bool or Duration"),
    ],
)
def test_a_faulty_file_is_explained(plugin, text, words):
    with pytest.raises(InputError, match=words):
        plugin(text)


def test_an_edited_file_replaces_its_stages(plugin):
    workload = crowded(1)
    for sign, same_as in (("", "sjf"), ("-", "ljf")):
        path = plugin(f"def helper(x): return {sign}x\n@order\ndef mine(job): return helper(job.estimate)\n")
        assert starts(workload, str(path)) == starts(workload, "easy", {"order": same_as})
    path = plugin("@order\ndef one(job): return 1\n@order\ndef two(job): return 2\n")
    with pytest.raises(InputError, match="it defines one, two"):
        policies.make(path)
    with pytest.raises(InputError, match="no order 'mine'"):
        policies.make(order="mine")
