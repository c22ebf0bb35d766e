"""`schedlab check` passes sound files, and each of its checks fails for a file with that fault."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import policies
from sim_engine import generate_workload, read_machine, simulate, write_workload
from sim_engine.workloads.columns import set_columns
from sweeps.conformance.case import Case, CheckError
from sweeps.conformance.replays import verify_schedule
from tests.support.machines import with_columns
from tests.support.workloads import jobs

pytestmark = pytest.mark.slow

HEAD = "import json, math, random, time\nimport numpy as np\nimport schedlab\nfrom schedlab import *\n"
ORDER = "@order(compiled=False, changes_with_time=False)\n"
ESTIMATE = "@estimate(compiled=False)\ndef mine(job): "
EFFECT = "@effect(compiled=False, metrics={'heat': 'max'})\nclass Hot:\n    def __init__(self): self.heat = 0\n"
START = "    def on_start(self, job, world): "
LOG = ("--log", "log.parquet")


@pytest.fixture
def check(schedlab, tmp_path, monkeypatch):
    """Check a file, and return the messages of the checks that have not passed, by check and status."""
    monkeypatch.setattr("sweeps.conformance.benches._JOBS", 40)  # it saves time, and these faults show at once
    monkeypatch.setattr("sweeps.conformance.benches._OWN_JOBS", 40)

    def call(text, *options, status=1):
        (tmp_path / "mine.py").write_text(HEAD + text)
        report = json.loads(schedlab("check", "mine.py", "--json", *options, status=status).out)
        assert report["passed"] == (status == 0)
        call.rows = report["checks"]
        return {f"{row['check']} {row['status']}": row["message"] for row in call.rows if row["status"] != "pass"}

    return call


@pytest.fixture
def log(tmp_path):
    """Like jobs with unlike run times. `hint` and table.json are those times with some noise, and `luck` is not."""
    random, log = np.random.default_rng(0), generate_workload(300, 64, users=3)
    runtime = random.integers(10, 3000, len(log)).astype(float)
    noisy = runtime * random.lognormal(0, 0.1, len(log))
    log = with_columns(log, runtime=runtime, size=[16] * len(log), limit=[3600.0] * len(log))
    write_workload(with_columns(log, hint=noisy, luck=random.random(len(log))), tmp_path / "log.parquet")
    write_workload(generate_workload(100, seed=9), tmp_path / "earlier.swf")
    (tmp_path / "table.json").write_text(json.dumps(noisy.tolist()))


def test_a_sound_file_passes_every_check(check, schedlab):
    text = (
        f"{ORDER}def mine(job, weight: float): return weight * job.gpus + len(job.qos) + job.license_x + job.random\n"
        "@placement(compiled=False)\ndef packed(job, node): return node.free_cores\n"
        "preset('both', {'order': 'sjf', 'place': 'packed'})\n"
        "@metric\ndef gpu_wait(jobs): return np.dot(jobs['wait'], jobs['gpus'])\n"
        f"{EFFECT}{START}self.heat += 1; world.pause(job, 9 * world.job_random(job))\n"
    )
    assert check(text, "--set", "order.weight=2", status=0).keys() == {"plain skip", "pools skip"}
    assert {row["name"] for row in check.rows} == {"", "mine", "packed", "both", "gpu_wait", "hot"}
    printed = schedlab("check", "mine.py", "--only", "gpu_wait").out
    assert "metric gpu_wait\n  pass  defaults" in printed
    assert "0 failed" in printed
    assert "mine" not in policies.registry.STAGES["order"]


@pytest.mark.parametrize(
    ("text", "failing", "message"),
    [
        ("1 / 0", "loads", "line 5: ZeroDivisionError"),
        (f"{ORDER}def mine(job, weight: float): return weight", "defaults", "order.weight has no value"),
        ("@order\ndef mine(job): return json.dumps(job.size)", "compiles", "line 6: Numba cannot compile"),
        (ESTIMATE + "return job.runtime", "compiles", "job.runtime is hidden"),
        ("@backfill(compiled=False)\ndef mine(cluster): pass", "nodes plain pools", "never started"),
        (
            "@backfill(compiled=False)\ndef mine(c):\n  for job in c.queue():\n    if job.size <= c.free: c.start(job)",
            "nodes pools",
            "the policy started job",
        ),
        (f"{EFFECT}    def gate(self, job, time, world): return math.inf", "nodes plain pools", "never opens"),
        (f"{ORDER}def mine(job): return random.random()", "any-order copies repeats", "two results"),
        (
            f"SEEN = {{}}\n{ORDER}def mine(job): return SEEN.setdefault(job.number, job.limit)",
            "any-order",
            "change 'SEEN', which outlives them",
        ),
        (f"W = np.random.rand(99)\n{ORDER}def mine(job): return W[job.size]", "any-order", "loaded afresh"),
        (f"{ORDER}def mine(job): return job.size * (time.time() % 86400 < 43200)", "any-order", "the clock"),
        (
            f"USED = {{}}\n{ORDER}class Mine:\n  def __init__(self): USED.clear()\n"
            "  def on_end(self, job): USED[job.user] = USED.get(job.user, 0) + job.runtime\n"
            "  def __call__(self, job): return USED.get(job.user, 0)",
            "copies",
            "a copy of a paused replay went on differently",
        ),
        (ESTIMATE + "return job._workload.runtime[job.number]", "blind", "depends on the future"),
        (f"{ORDER}def mine(job): return job.size * (-1) ** len(job._workload)", "blind", "depends on the future"),
        (
            f"HEAT = [0]\n{EFFECT}{START}HEAT[0] = world.busy\n{ORDER}def mine(job): return job.size * HEAT[0]",
            "any-order sealed",
            "it uses 'HEAT', which the effect 'hot' changes",
        ),
        ("@metric\ndef mine(jobs): return math.nan", "finite", "NaN on every workload"),
        ("@metric\ndef mine(jobs): return math.inf", "nodes plain pools", "cannot be averaged"),
        (f"{EFFECT}{START}self.heat = math.nan", "finite", "heat is NaN"),
        ("@metric\ndef mine(jobs): return np.diff(jobs['start']).max()", "row-order", "in another order"),
    ],
)
def test_each_fault_fails_its_check(check, text, failing, message):
    failed = {key.split()[0]: found for key, found in check(text).items() if key.endswith("fail")}
    assert " ".join(sorted(failed)) == failing
    assert message in failed[failing.split()[-1]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"T = json.load(open('table.json'))\n{ESTIMATE}return T[job.number]", LOG, {"hindsight fail"}),
        (f"T = json.load(open('table.json'))\n{ESTIMATE}return T[job.number]", (), {"inputs warn"}),
        (f"{ORDER}def mine(job): return -job.hint", LOG, {"hindsight fail"}),
        (f"{ORDER}def mine(job): return job.luck + job.number", LOG, set()),
        (f"MEAN = read_workload('log.parquet').runtime.mean()\n{ESTIMATE}return MEAN", LOG, {"inputs fail"}),
        (f"MEAN = read_workload('earlier.swf').runtime.mean()\n{ESTIMATE}return MEAN", LOG, set()),
        (
            "def make(log):\n  @estimate(compiled=False)\n  def mine(job): return log.runtime[job.number]\n"
            "make(generate_workload(400))",
            (),
            {"hindsight fail", "inputs warn"},
        ),
        ("@order(name='oracle-mine', compiled=False)\ndef mine(job): return job.runtime", LOG, {"blind skip"}),
    ],
)
def test_leaks_of_run_times_are_found_and_sound_uses_are_not(check, log, text, options, expected):
    assert check(text, *options, status=int(any("fail" in key for key in expected))).keys() == expected


def test_an_effect_that_shows_run_times_is_in_doubt(check, monkeypatch):
    monkeypatch.setattr("sweeps.conformance.benches._JOBS", 300)  # a planned end decides only a few starts
    assert check(f"{EFFECT}{START}world.pause(job, job.runtime)", status=0).keys() == {"blind warn"}


def test_own_columns_and_pools_need_the_users_input(check, schedlab):
    Path("mine.py").write_text(f"{HEAD}{ORDER}def mine(job): return job.deadline")
    assert "give --log" in schedlab("check", "mine.py", status=2).err
    assert "cannot be read" in schedlab("check", "absent.py", status=2).err
    assert "Did you mean 'mine'" in schedlab("check", "mine.py", "--only", "min", status=2).err
    assert "'order.x' is no key" in schedlab("check", "mine.py", "--set", "order.x=1", status=2).err
    Path("machine.yaml").write_text("size: 16\npools: {tapes: 8}")
    text = "@backfill(compiled=False)\ndef mine(c):\n  for job in c.queue():\n"
    text += "    if c.fits(job) and c.free_of('tapes') >= job.tapes: c.start(job)"
    assert check(text, "--machine", "machine.yaml", status=0).keys() == {"plain skip", "nodes skip", "pools skip"}


def test_the_commands_reproduce_a_failure(check, schedlab):
    text = f"{EFFECT}{START}pass\n@backfill(compiled=False)\n"
    text += "def mine(c):\n  for job in c.queue():\n    if job.size <= c.free: c.start(job)"
    message = check(text, "--only", "mine", "--save", "cases")["nodes fail"]
    again, replay = next(row["reproduce"] for row in check.rows if row["check"] == "nodes")
    assert "FAIL  nodes" in schedlab(*shlex.split(again)[1:], status=1).out
    assert message in schedlab(*shlex.split(replay)[1:], status=2).err


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"start": [0.0, 0, 0], "end": [10.0, 10, 10]}, "held 6 of processors"),
        ({"start": [0.0, 0, 10], "end": [10.0, 10, 20]}, "held 2 of gpus"),
        ({"start": [-1.0, 10, 10], "end": [9.0, 20, 20]}, "job 1 started before"),
        ({"end": [10.0, 19, 10]}, "job 2 did not run for its run time"),
        ({"finished": [True, True, False]}, "job 3 did not finish exactly once"),
    ],
)
def test_a_schedule_that_the_engine_would_never_give_is_refused(columns, message):
    workload = with_columns(jobs(4, *[(0, 10, 2)] * 3), gpus=[1.0, 1, 0]).on(read_machine({"pools": {"gpus": 1}}))
    case = Case(workload, policies.make("easy"))
    verify_schedule(case, result := simulate(workload, case.policy))
    result.attempts = set_columns(result.attempts, columns)
    with pytest.raises(CheckError, match=message):
        verify_schedule(case, result)


def test_agents_features_and_rewards_are_checked_too(check):
    text = (
        "@feature(compiled=False)\ndef sound(job, cluster): return job.size - cluster.free\n"
        "@feature(compiled=False)\ndef noisy(job): return random.random()\n"
        "@reward(compiled=False)\ndef broken(job): return math.nan\n"
        "@reward(compiled=False, per='job')\ndef paid(job): return job.runtime\n"
        "@agent(features=['sound'])\ndef last(observation, mask): return mask.sum() - 1\n"
    )
    check(text)
    assert {row["name"] for row in check.rows if row["status"] == "fail"} == {"noisy", "broken"}
