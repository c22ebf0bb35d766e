"""The columns that a job shows to a user's stage, and those that it hides."""

import re

import numpy as np
import pyarrow as pa
import pytest

import policies
from policies import estimate, order
from policies.stages import compiling
from policies.stages.columns import OUTCOMES, STATED
from policies.stages.outcomes import copied_outcome, is_named_like_outcome
from sim_engine import InputError, PolicyError, Simulation, generate_workload, read_machine, read_workload
from sim_engine.workloads.columns import KNOWN
from sweeps.loading import load_plan
from tests.support.machines import MACHINES, demanding, with_columns
from tests.support.slow_model import SlowModel
from tests.support.stages import BOTH_WAYS, BOTH_WAYS_IF_LONG, example, named
from tests.support.workloads import crowded, jobs, starts

LOG = generate_workload(300, 32, load=0.9, seed=1)
LOG = with_columns(LOG, recorded_wait=np.random.default_rng(0).exponential(500, len(LOG)).round())


def slow_starts(workload, key):
    """Under EASY, in the order of `key(row of the log, wait)`."""
    rows = workload.jobs.to_pylist()

    class Model(SlowModel):
        def sorted(self, jobs, order):
            return sorted(jobs, key=lambda job: (key(rows[job.row], self.now - job.submit), job.row))

    return Model(workload).starts()


@BOTH_WAYS
def test_the_example_on_gpu_area(compiled):
    name = named(order, example("gpu_area", "gpu_area"), compiled=compiled)

    def area(row, wait):
        return (row.get("gpus", 0) + row["size"] / 8) * row["limit"] * 0.5 ** (wait / 500)

    settings = {"order": name, "order.cores_per_gpu": 8, "order.half_life": 500}
    for workload in (demanding(1, 60), demanding(2, 60), crowded(3)):
        assert starts(workload, "easy", settings) == slow_starts(workload, area)
    assert "job.gpus, which is 0 for every job" in policies.make("easy", settings).warnings(crowded(3))[0]
    assert policies.make("easy", settings).warnings(demanding(1)) == []


@BOTH_WAYS
def test_texts_and_own_columns_mean_the_same_in_every_log_and_compile_once(compiled, monkeypatch):
    def mine(job):
        return -1000 * (job.qos == "high") + 300 * (job.app != "é") + job.tapes + job.license_a + job.memory

    def key(row, wait):
        return (
            -1000 * (row["qos"] == "high") + 300 * (row["app"] != "é") + row["tapes"] + row["license_a"] + row["memory"]
        )

    name = named(order, mine, compiled=compiled)
    for seed, kind in ((1, float), (2, int)):
        random = np.random.default_rng(seed)
        log = with_columns(
            demanding(seed, 60, span=20),
            app=random.choice(["x", "é"], 60),
            tapes=random.integers(9, size=60).astype(kind),
        )
        for workload in (log, log.window(log.time_at(0.4), np.inf)):
            assert starts(workload, "easy", {"order": name}) == slow_starts(workload, key)
            monkeypatch.setattr(compiling, "specialize", None)


@BOTH_WAYS_IF_LONG
def test_what_code_can_do_with_a_text(compiled):
    def mine(job):
        tests = job.account in ("x", "z"), job.qos.startswith("h"), "ow" in job.qos, job.qos == job.partition
        return 8 * tests[0] + 4 * tests[1] + 2 * tests[2] + tests[3] + len(job.job_class) + (9 if job.gpu_type else 0)

    workload = demanding(4, 60, span=10)
    expected = slow_starts(workload, lambda row, wait: mine(policies.Job(**row)))
    assert starts(workload, "easy", {"order": named(order, mine, compiled=compiled)}) == expected


def seen(workload, *names, prefix=""):
    found = {}

    def note(job):
        found[job.number] = tuple(getattr(job, name) for name in names)
        return job.limit

    starts(workload, "easy", {"estimate": named(estimate, note, prefix, compiled=False)})
    return [found[number] for number in sorted(found)]


def test_nodes_and_partitions_are_those_that_the_machine_gives():
    log = with_columns(jobs(16, (0, 5, 8, 5, 1), (0, 5, 1, 5, 2)), gpus=[0, 1], nodes=[-1, 1])
    assert seen(log, "nodes", "array", "gres_x", "exclusive", "job_id") == [
        (8, -1, 0, False, "1"),
        (1, -1, 0, False, "2"),
    ]
    placed = log.on(read_machine(MACHINES["partitions"]))
    assert seen(placed, "nodes", "partition", "memory") == [(2, "all", 0), (1, "b", 0)]


def test_every_column_of_schedlab_is_stated_or_hidden():
    shown = {"submit", "size", "limit", "user", *STATED}
    hidden = [name for name in KNOWN if name not in shown]
    assert {"runtime", "recorded_wait", "state", "energy", "recorded_hosts", "runtime_guessed", "background"} < {
        *hidden
    }
    log = with_columns(LOG, **{name: np.ones(len(LOG)) for name in OUTCOMES if name in ("energy", "power")})
    for name in [*hidden, "end", "held_for", "failures", "reference_wait"]:
        with pytest.raises(PolicyError, match=f"job.{name} is hidden"):
            seen(log, name)
    assert seen(log.on(read_machine({"pools": {"power": 100}})), "power")[0] == (1,)
    assert seen(log, "runtime", "recorded_wait", prefix="oracle-")[5] == (
        LOG.replayed_runtime[5],
        LOG.jobs["recorded_wait"][5].as_py(),
    )


def reads_account(job):
    return job.account == "x"


def reads_typo(job):
    return job.gpu


def reads_copy(job):
    return job.minutes


def reads_energy(job):
    return job.energy


@BOTH_WAYS
@pytest.mark.parametrize(
    ("code", "words"),
    [
        (reads_account, "job.account needs the column 'account', which .* lacks. .* --map account="),
        (reads_typo, "job.gpu needs the column 'gpu'.* Did you mean 'gpus'"),
        (reads_copy, "job.minutes is hidden until the job ends, since .* gives away the run time"),
        (reads_energy, "job.energy is hidden, since no scheduler knows it before the job ends"),
    ],
)
def test_a_missing_or_hidden_column_is_refused_before_the_run(compiled, code, words):
    log = with_columns(LOG, minutes=np.ceil(LOG.runtime / 60))
    with pytest.raises(InputError, match=f"{re.escape(__file__)}, line {code.__code__.co_firstlineno + 1}: {words}"):
        Simulation(log, policies.make(order=named(order, code, compiled=compiled)))


def test_python_may_ask_whether_a_log_has_a_column():
    def mine(job):
        return job.tapes if hasattr(job, "tapes") else job.limit

    assert starts(LOG, "easy", {"order": named(order, mine, compiled=False)}) == starts(LOG, "sjf")


def test_copies_of_outcomes_are_told_from_honest_columns():
    random, runtime, wait = np.random.default_rng(0), LOG.runtime, LOG.jobs["recorded_wait"].to_numpy()
    copies = [runtime, runtime / 3600, np.log(runtime + 1), -runtime, runtime * LOG.size, runtime / LOG.limit, wait]
    copies += [runtime + random.integers(2, size=len(LOG)), 1.7e9 + LOG.submit + wait + runtime, LOG.submit + wait]
    copies += [np.where(random.random(len(LOG)) < 0.5, runtime, 0)]
    assert [at for at, values in enumerate(copies) if not copied_outcome(LOG, values)] == []
    honest = [LOG.limit / 2, 1.0 * LOG.size, LOG.submit + 2 * LOG.limit, 0 * runtime, 0 * runtime + 1, LOG.submit]
    honest += [runtime * random.lognormal(0, 0.3, len(LOG)), random.random(len(LOG))]
    assert [at for at, values in enumerate(honest) if copied_outcome(LOG, values)] == []
    assert copied_outcome(jobs(4, (0, 5, 1, 9), (0, 7, 1, 9)), np.array([5.0, 7.0])) == "run time"
    assert all(map(is_named_like_outcome, ["elapsed_min", "ExitCode", "run_time2", "mem_used", "EndTime", "MaxRSS"]))
    assert not any(map(is_named_like_outcome, ["predicted_runtime", "backend", "tapes", "earliest_start", "vendor"]))


def test_own_columns_of_a_table_reach_a_stage(tmp_path):
    (tmp_path / "log.csv").write_text("submit,runtime,size,n_tapes,JobName\n0,5,1,2,=lammps\n1,5,1,,vasp 2\n2,5,1,3,\n")
    log = read_workload(tmp_path / "log.csv", machine_size=2, mapping={"tapes": "n_tapes", "app": "JobName:text"})
    assert seen(log, "tapes", "app") == [(2, "=lammps"), (0, "vasp 2"), (3, "")]
    assert seen(with_columns(log, tapes=pa.array([None, -1, 2])), "tapes") == [(0,), (-1,), (2,)]


@pytest.mark.slow
def test_formulas_see_columns_unless_the_name_has_a_value():
    workload = with_columns(demanding(1, 60, span=10), tapes=np.arange(60) % 7)
    expected = slow_starts(workload, lambda row, wait: row["gpus"] * row["limit"] - row["memory"])
    assert starts(workload, "easy", {"order": "gpus * limit - memory"}) == expected
    expected = slow_starts(workload, lambda row, wait: 3 * row["tapes"] - 9 * (row["qos"] == "high"))
    assert starts(workload, "easy", {"order": "gpus * job.tapes - 9 * (qos == 'high')", "order.gpus": 3}) == expected
    for text, words in (("job.energy", "hidden"), ("job.qos + 1", "is a text"), ("job._view", "no attribute")):
        with pytest.raises(InputError, match=words):
            starts(workload, "easy", {"order": text})


def test_a_job_is_never_confused_with_one_that_is_added_later():
    def mine(job):
        return getattr(job, "gpus")  # noqa: B009 - so that it is not found before the run

    log = demanding(1, 20, span=40)
    simulation = Simulation(log, policies.make(order=named(order, mine, compiled=False))).run(until=log.submit[3])
    simulation.add_jobs(log.jobs.slice(18))
    with pytest.raises(PolicyError, match="after jobs have been added"):
        simulation.result()


@pytest.mark.parametrize("keys", ["policy: {order: job.tapes * 2}", "plugins: [mine.py]\npolicy: {order: mine}"])
def test_a_study_is_another_when_a_column_that_a_stage_may_read_changes(tmp_path, keys):
    (tmp_path / "mine.py").write_text(
        "import schedlab\n@schedlab.order(compiled=False)\ndef mine(job): return job.tapes"
    )
    log = "{trace: log.csv, mapping: {tapes: n}}"
    (tmp_path / "study.yaml").write_text(f"workloads: [{log}]\nmachine: {{size: 2}}\nbaselines: []\n{keys}\n")
    ids = []
    for tapes in (1, 2, 1):
        (tmp_path / "log.csv").write_text(f"submit,runtime,size,n\n0,5,1,{tapes}\n9,5,1,3\n")
        plan = load_plan(tmp_path / "study.yaml")
        ids.append((plan.fingerprint, plan.task_id("", 0)))
    assert ids[0] == ids[2]
    assert set(ids[0]).isdisjoint(ids[1])
