"""Users' effects against closed forms and a slow model, compiled and as Python."""

import math
import warnings
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import InputError, PolicyError, Simulation, generate_workload, read_machine, simulate
from sim_engine.effects.registry import METRICS
from sim_engine.effects.settings import effect_names, read_effects
from tests.support.workloads import crowded, jobs, peak_use

COOLING = Path(__file__).parents[2] / "conf" / "examples" / "cooling.py"
EASY, FCFS = policies.make("easy"), policies.make("fcfs")
ONE = jobs(4, (0, 100, 2))

# It uses every method and every action.
EVERYTHING = """
@effect(metrics={"total": "sum", "stops": "sum"}, compiled=COMPILED)
class Storm:
    def __init__(self, mean: Duration = 300, most: int = 3):
        self.mean, self.most, self.total, self.stops, self.ready = mean, most, 0.0, 0, {}
    def on_begin(self, world):
        world.set_timer(-self.mean * math.log(1 - world.random()))
    def on_submit(self, job, world):
        self.ready[job.number] = world.now + 20 * world.job_random(job)
    def gate(self, job, time, world):
        others = world.alongside(job, time)
        if len(others) >= self.most:
            return min([world.planned_end(other) for other in others])
        return self.ready[job.number]
    def on_start(self, job, world):
        world.set_rate(job, 0.5 + 0.5 * world.job_random(job))
        world.set_job_timer(job, world.now + job.runtime / 2)
    def on_job_timer(self, job, world):
        world.pause(job, 3.0)
        self.total += world.work_left(job) * world.rate(job) + world.busy + world.waiting + world.epoch
    def on_timer(self, tag, world):
        for job in sorted(world.running()):
            draw = world.random(1)
            if draw < 0.2:
                world.interrupt(job)
            elif draw < 0.4:
                world.interrupt(job, saved=world.work_done(job) / 2)
            elif draw < 0.6:
                world.suspend(world.job(job.number))
            elif draw < 0.65:
                world.kill(job)
        world.set_timer(world.now - self.mean * math.log(1 - world.random()), tag=300)
    def on_interrupt(self, job, world):
        self.stops += world.is_measured(job) and not world.is_running(job)
    def on_end(self, job, world):
        self.total += job.end
    def on_finish(self, world):
        self.total /= 2
"""


def in_python(body, options=""):
    return f"@effect(compiled=False, {options})\nclass Mine:\n" + "".join(f"    {line}\n" for line in body.split("\n"))


def stays(workload, policy=EASY, **keys):
    attempts = simulate(workload, policy, effects={"mine": True, **keys}).attempts
    return list(zip(attempts["start"].to_pylist(), attempts["end"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("set_rate(job, 0.5)", [(0, 160)]),
        ("set_rate(job, 2)", [(0, 70)]),
        ("pause(job, 7)", [(0, 107)]),
        ("interrupt(job)", [(0, 40), (40, 140)]),
        ("interrupt(job, saved=30)", [(0, 40), (40, 110)]),
        ("interrupt(job, saved=90)", [(0, 40), (40, 100)]),
        ("suspend(job)", [(0, 40), (40, 100)]),
        ("kill(job)", [(0, 40)]),
    ],
)
def test_each_action_gives_the_times_that_arithmetic_does(plugin, action, expected):
    body = "def on_begin(self, world): world.set_timer(40)\n"
    body += f"def on_timer(self, _, world): job = world.job(0); world.{action}"
    plugin(in_python(body))
    assert stays(ONE) == expected
    metrics = simulate(ONE, EASY, effects={"mine": True}).metrics
    assert metrics["unfinished_work"] == (120 if "kill" in action else 0)
    assert math.isnan(metrics["makespan_bound"]) == (expected == [(0, 70)])  # a faster job beats the bounds


def test_rates_multiply_and_an_interruption_keeps_a_checkpoint(plugin):
    plugin(
        in_python("def on_start(self, job, world): world.set_rate(job, 0.5)")
        + "@effect(compiled=False)\ndef second(job, world, Rate=0.8): world.set_rate(job, Rate)\n"
        + "@effect(compiled=False)\nclass Once:\n    def on_begin(self, world): world.set_timer(40)\n"
        + "    def on_timer(self, tag, world): world.interrupt(world.job(0))\n"
    )
    assert stays(ONE, second=True, once=False) == [(0, 250)]
    assert stays(ONE, **{"second.rate": 0.5, "delays": "kill"}) == [(0, 100)]
    checkpoint = {"interval": 30, "cost": 5, "restart": 0}
    assert stays(ONE, mine=False, once=True, checkpoint=checkpoint) == [(0, 40), (40, 40 + 70 + 2 * 5)]


def test_a_timer_replaces_that_of_its_tag_and_a_jobs_ends_with_its_attempt(plugin):
    body = """def __init__(self): self.heard = 0
def on_begin(self, world):
    for time, tag in (10, 0), (20, 0), (30, 1), (math.inf, 1), (50, 2), (50, 2): world.set_timer(time, tag)
def on_timer(self, tag, world): self.heard += world.now
def on_start(self, job, world): world.set_job_timer(job, world.now + 60)
def on_job_timer(self, job, world): self.heard += 1000 * (job.number + 1)"""
    plugin(in_python(body, 'metrics={"heard": "sum"}'))
    log = jobs(4, (5000, 100, 2), (5000, 10, 2))
    assert simulate(log, EASY, effects={"mine": True}).metrics["heard"] == 1070


def test_an_effect_that_only_watches_and_an_open_gate_change_nothing(plugin):
    ticking = (
        "def on_begin(self, world): world.set_timer(7)\ndef on_timer(self, _, world): world.set_timer(world.now + 7)"
    )
    for body in (ticking, "def gate(self, job, time, world): return time"):
        plugin(in_python(body))
        for policy in map(policies.make, ("wfp", "conservative")):
            assert simulate(crowded(2), policy, effects={"mine": True}).jobs == simulate(crowded(2), policy).jobs


HOURS = "def gate(self, job, time, world): return time if job.size < 4 or time % 100 < 10 else time // 100 * 100 + 100"


@pytest.mark.parametrize("name", ["easy", "conservative", "replan"])
@pytest.mark.parametrize("machine", [None, {"nodes": {"a": {"count": 2, "cores": 2, "shared": True}}}])
def test_backfilling_plans_with_the_time_at_which_a_gate_opens(plugin, name, machine):
    plugin(in_python(HOURS))
    log = jobs(4, (0, 20, 2), (15, 10, 4), (16, 90, 2), (17, 80, 2))  # the third would delay the second
    log = log.on(read_machine(machine)) if machine else log
    assert stays(log, policies.make(name)) == [(0, 20), (100, 110), (110, 200), (17, 97)]


@pytest.mark.parametrize("name", ["fcfs", "first-fit", "easy", "conservative", "replan", "slurm"])
def test_a_gate_that_counts_jobs_is_a_pool(plugin, name):
    body = """def gate(self, job, time, world):
    ends = [world.planned_end(other) for other in world.alongside(job, time) if other.user == 1]
    return min(ends) if ends and job.user == 1 else time"""
    plugin(in_python(body))
    for seed in range(8):
        log, policy = crowded(seed), policies.make(name)
        result = simulate(log, policy, effects={"mine": True})
        own = result.jobs.filter(log.log_user_number == 1).sort_by("start")
        assert (own["start"].to_numpy()[1:] >= own["end"].to_numpy()[:-1]).all()
        if name in ("fcfs", "first-fit", "easy", "replan"):
            licensed = log.jobs.append_column("license_x", [1.0 * (log.log_user_number == 1)])
            pooled = simulate(log.part(licensed).on(read_machine({"pools": {"license_x": 1}})), policy)
            assert result.jobs["start"] == pooled.jobs["start"]


def slow_cooling(log, limit, step=0.01, rise=20, lag=50, rate=0.6):
    """First come, first served, in small steps of time."""
    left, ends, running, head = log.replayed_runtime.tolist(), [0.0] * len(log), [], 0
    submit, size = log.submit.tolist(), log.size.tolist()
    now, heat, is_hot, throttled, busy = submit[0], 20.0, False, 0.0, 0
    while head < len(log) or running:
        while head < len(log) and submit[head] <= now and busy + size[head] <= log.machine_size:
            running, busy, head = [*running, head], busy + size[head], head + 1
        pace = rate if is_hot else 1
        heat += (20 + rise * pace * busy / log.machine_size - heat) * step / lag
        now, throttled, is_hot = now + step, throttled + is_hot * step, heat > limit - 2 * is_hot
        for job in running:
            left[job] -= pace * step
            if left[job] <= 0:
                running, busy, ends[job] = [other for other in running if other != job], busy - size[job], now
    return ends, throttled


@pytest.mark.slow
def test_the_example_against_a_closed_form_and_a_slow_model():
    policies.load(COOLING)
    heating = 3600 * math.log(20 / 5)  # from 20 to 35 on the way to 40; then to 33 on the way to 32
    cooling = 3600 * math.log(3 / 1)
    result = simulate(jobs(4, (0, heating + 0.6 * cooling + 100, 4)), EASY, effects={"cooling": True})
    assert (result.metrics["makespan"], result.metrics["throttled_time"]) == pytest.approx(
        (heating + cooling + 100, cooling)
    )
    for seed in (1, 2):
        log = crowded(seed, count=12, span=6)
        result = simulate(log, FCFS, effects={"cooling": {"limit": 33.5, "lag": 50}})
        ends, throttled = slow_cooling(log, 33.5)
        assert result.jobs["end"].to_pylist() == pytest.approx(ends, abs=0.5)
        assert 50 < result.metrics["throttled_time"] == pytest.approx(throttled, abs=0.5)


@pytest.mark.slow
def test_compiled_equals_python_and_copies_go_on_alike_among_built_in_effects(plugin):
    others = [
        {},
        {"failures.node_mtbf": 5000, "failures.repair": 20, "checkpoint": {"interval": 25, "cost": 4}},
        {"power": {"node_watts": 100, "cap": 900}},
    ]
    seen = []
    for compiled in (True, False):
        plugin(EVERYTHING.replace("COMPILED", str(compiled)))
        seen.append([])
        for seed, (name, more) in enumerate(zip(("conservative", "easy", "wfp"), others, strict=True)):
            log = crowded(seed, count=80)
            first = Simulation(log, policies.make(name), effects={"storm.mean": 50, **more}, seed=seed).run(1300)
            second, result = first.copy().result(), first.result()
            assert (second.attempts, second.metrics["total"]) == (result.attempts, first.result().metrics["total"])
            assert result.metrics["stops"] == len(result.attempts) - len(log) > 10
            assert peak_use(result.attempts) <= 8
            seen[-1].append((result.attempts, result.metrics["total"]))
    assert [attempts for attempts, _ in seen[0]] == [attempts for attempts, _ in seen[1]]
    assert [total for _, total in seen[0]] == pytest.approx([total for _, total in seen[1]])


def test_draws_are_uniform_and_follow_the_seed_and_the_job_but_not_the_policy(plugin):
    plugin(in_python("def on_start(self, job, world): world.pause(job, 1000 * world.job_random(job))"))
    log = generate_workload(600, 32, load=0.9).under(overrun=True)

    def draws(workload, name, seed=0):
        table = simulate(workload, policies.make(name), effects={"mine": True}, seed=seed).jobs
        return (table["end"].to_numpy() - table["start"].to_numpy() - workload.runtime) / 1000

    drawn, later = draws(log, "easy"), log.split(0.5)[1]
    assert draws(log, "sjf") == pytest.approx(drawn, abs=1e-9)
    assert draws(later, "easy") == pytest.approx(drawn[-len(later) :], abs=1e-9)
    assert abs(np.sort(drawn) - np.linspace(0, 1, 600)).max() < 0.07
    assert abs(np.corrcoef(drawn, draws(log, "easy", seed=1))[0, 1]) < 0.12


CLOSED = "def gate(self, job, time, world): return math.inf\n"
TICKING = (
    "def on_begin(self, world): world.set_timer(1)\ndef on_timer(self, _, world): world.set_timer(world.now + 9e3)"
)
START = "def on_start(self, job, world): "


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (CLOSED, r"'mine' \(.*mine.py\) has a gate that never opens for job 1: the machine is idle"),
        (CLOSED + TICKING, "never opens for job 1: the machine has been idle for"),
        ("def gate(self, job, time, world): return world.now + 9e3", "never opens for job 1"),
        ("def gate(self, job, time, world): return time + 60", "moves the start of job 1 later and later"),
        ("def gate(self, job, time, world): return math.nan", "returned NaN"),
        ("def gate(self, job, time, world): return False", "line 5: gate returned False. It must return a time"),
        ("def gate(self, job, time, world): return job.runtime", "line 5: job.runtime is hidden"),
        ("def gate(self, job, time, world): return world.random()", "line 5: a gate cannot use world.random"),
        ("def gate(self, job, time, world): self.asked = 1", "line 5: a gate cannot set"),
        (START + "world.interrupt(job)", "interrupted job 1 10,000 times"),
        (START + "world.set_rate(job, 0)", "line 5: world.set_rate was given 0. .* use world.pause"),
        (START + "world.pause(job, job.random)", "line 5: job.random is the policy's"),
        (START + "world.set_timer(5)", r"line 5: world.set_timer needs a class with the method on_timer\(self, tag"),
        (START + "world.slow(job)", "line 5: the world has no attribute 'slow'"),
        ("def on_end(self, job, world): world.pause(job, 1)", "line 5: world.pause needs a running job"),
        ("def on_end(self, job): pass", r"on_end must take \(self, job, world\)"),
        (TICKING.replace("world.now + 9e3", "0"), "line 6: world.set_timer was given 0 at time 1"),
        (TICKING.replace(" + 9e3", ""), "line 6: world.set_timer is called again and again"),
        ("@metric\ndef peak(self): return 1\n" + CLOSED, "@metric does not go on a method"),
    ],
)
def test_mistakes_are_named(plugin, body, message):
    with pytest.raises((InputError, PolicyError), match=message):  # noqa: PT012
        plugin(in_python(body).replace("@metric", '@__import__("schedlab").metric'))
        stays(ONE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('name="order"', "already a key"),
        ('name="power"', "already a key"),
        ('metrics={"mean_wait": "sum"}', "name of a built-in metric"),
        ('metrics={"heat": {"unit": "K"}}', "needs 'pooling'"),
        ('metrics={"heat": "mean"}', "cannot have pooling='mean'"),
        ('metrics={"heat": "max"}', "self.heat must be a number"),
    ],
)
def test_wrong_declarations_are_named(plugin, options, message):
    with pytest.raises(InputError, match=message):  # noqa: PT012
        plugin(in_python(START + "pass", options))
        stays(ONE)


@pytest.mark.slow
def test_an_exception_in_compiled_code_names_the_effect(plugin):
    plugin("@effect\nclass Mine:\n    def on_begin(self, world):\n        world.running()[3]\n")
    with pytest.raises(PolicyError, match=r"'mine' \(.*mine.py, line 5\) raised IndexError"):
        stays(ONE)


def test_defining_it_again_replaces_it_and_unloading_leaves_no_trace(plugin):
    before = effect_names(), dict(METRICS), read_effects({"power.node_watts": 1}).digest(ONE)
    plugin(in_python("def __init__(self, a=1): self.old = a\n" + START + "pass", 'metrics={"old": "max"}'))
    earlier = simulate(ONE, EASY, effects={"mine.a": 7})
    path = plugin(
        in_python("def __init__(self, b=math.inf): self.new = b > 9\n" + START + "pass", 'metrics={"new": "max"}')
    )
    assert read_effects({"mine": True}).flat() == {"mine.b": "inf", "delays": "stretch"}
    assert (simulate(ONE, EASY, effects={"mine": True}).metrics["new"], earlier.metrics["old"]) == (1, 7)
    assert "old" not in METRICS
    with pytest.raises(InputError, match=r"mine\.a: unknown key"):
        read_effects({"mine.a": 2})
    assert read_effects({"power.node_watts": 1}).digest(ONE) == before[2]
    policies.load(path).uninstall()
    assert (effect_names(), METRICS) == before[:2]


def test_python_warns_once_of_an_effect_that_was_never_switched(plugin):
    plugin(in_python(START + "world.pause(job, 1)"))
    with pytest.warns(UserWarning, match=r"defines the effect 'mine'. Turn it on with effects=") as caught:
        assert simulate(ONE, EASY).metrics["makespan"] == 100
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        simulate(ONE, EASY)
        plugin(in_python(START + "pass"))
        simulate(ONE, EASY, effects={"mine": False})
