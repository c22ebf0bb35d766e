"""The effect `malleability` and the controller that resizes jobs."""

from dataclasses import replace

import numpy as np
import pytest

import policies
from policies.registry import STAGES
from policies.sharing.portions import new_portions, share_out
from sim_engine import InputError, Workload, read_machine, simulate
from sim_engine.effects.malleability.effect import new_elasticity
from sim_engine.effects.settings import read_effects
from sim_engine.workflows.speedup import Curves
from sweeps.loading import open_folder
from tests.support.effects import NEED_MORE
from tests.support.machines import MACHINES, demanding, on, with_columns
from tests.support.slow_sharing import SlowMalleable, SlowMalleableWithPool
from tests.support.studies import run_here, tables, write_study
from tests.support.workloads import crowded, jobs, peak_use, starts, untied

ON = {"malleability": True}
FREE = {"malleability": {"pause": 0, "efficiency": 1, "shrink": 1e9, "grow": 1e9}}
MALLEABLE = policies.make("malleable")
BACKFILLS = {name: {} for name in STAGES["backfill"] if name not in NEED_MORE and name != "catbatch"}
BACKFILLS |= {"mcts": {"iterations": 4, "depth": 5}, "genetic": {"generations": 3}, "bbsched": {"generations": 10}}
BACKFILLS["deadline"] = {"brief": 0}  # all of these jobs are brief, and would run first-fit


def stays(result):
    return sorted(tuple(row.values())[:4] for row in result.attempts.to_pylist())


def work_done(result, curves):
    """Per job, if it never pauses."""
    job, (start, end, size) = result.attempt_rows, (result.attempts[key].to_numpy() for key in ("start", "end", "size"))
    own = Curves(*(column[job] for column in curves))
    assert ((own.least <= size) & (size <= own.most)).all()
    return np.bincount(job, (end - start) * own.time(result.workload.size[job]) / own.time(size))


def with_ranges(seed):
    log, random = untied(seed, machine_size=24, load=0.6 + seed / 10), np.random.default_rng(seed)
    return with_columns(
        log,
        min_size=np.ceil(log.size / random.choice([1, 2, 4], 50)),
        max_size=np.minimum(24, log.size * random.choice([1, 2, 4], 50)),
        serial=random.uniform(0, 0.2, 50),
        communication=random.choice([0, 0.001], 50),
        burst_buffer=random.choice([0, 0, 2, 3, 6], 50),
    )


def test_by_hand():
    # The first does 100 s of work, pauses for 10, does 45 on half its size, pauses again, and has 855 left.
    workload = with_columns(jobs(4, (0, 1000, 4), (100, 100, 2)), min_size=[1, 2], serial=[0, 0])
    result = simulate(workload, MALLEABLE, effects={"malleability.pause": 10})
    assert stays(result) == [(1, 0, 100, 4), (1, 100, 200, 2), (1, 200, 1065, 4), (2, 100, 200, 2)]
    assert result.metrics["resizes"] == 2
    result = simulate(workload, policies.make("malleable", {"resize.payback": 86}), effects={"malleability.pause": 10})
    assert stays(result)[1] == (1, 100, 200 + 2 * 855, 2)


@pytest.mark.parametrize(("count", "machine_size"), [(5, 16), (60, 16), (300, 4000)])
def test_linear_free_and_unbounded_resizing_wastes_nothing(count, machine_size):
    log = untied(count, count, machine_size)
    workload = Workload.from_arrays(
        submit=0 * log.submit, runtime=log.runtime, size=log.size, machine_size=machine_size
    )
    for backfill in ("easy", "none", "conservative"):
        result = simulate(workload, policies.make("malleable", backfill=backfill), effects=FREE)
        assert result.metrics["makespan"] == pytest.approx(log.runtime @ log.size / machine_size)


@pytest.mark.parametrize(
    "keys", [{"pause": 0}, {"pause": 1}, {"pause": 7, "payback": 1}, {"pause": 15, "payback": 2, "lend": True}]
)
def test_against_the_slow_model(keys):
    for seed in range(12):
        workload = with_ranges(seed)
        policy = policies.make("malleable", {f"resize.{key}": value for key, value in keys.items() if key != "pause"})
        result = simulate(workload, policy, effects={"malleability.pause": keys["pause"]})
        slow = SlowMalleable(workload, **keys)
        assert np.array([result.jobs["start"], result.jobs["end"]]) == pytest.approx(np.array(slow.run()))
        assert result.metrics["resizes"] == slow.resizes > 10


@pytest.mark.parametrize("depth", [1, 2, 50])
def test_with_a_pool_and_any_depth_against_the_slow_model(depth):
    policy = policies.make("malleable", {"backfill.depth": depth, "resize.payback": 2, "resize.lend": True})
    for seed in range(4, 12):
        workload = with_ranges(seed).on(read_machine({"pools": {"burst_buffer": 10}}))
        result = simulate(workload, policy, effects={"malleability.pause": 3})
        slow = SlowMalleableWithPool(workload, 10, depth, pause=3, payback=2, lend=True)
        assert np.array([result.jobs["start"], result.jobs["end"]]) == pytest.approx(np.array(slow.run()))
        assert result.metrics["resizes"] == slow.resizes > 10


SEVERAL_RESERVATIONS = [
    {"backfill.depth": 3},
    {"backfill": "conservative"},
    {"backfill": "slurm"},
    {"backfill": "genetic", "backfill.generations": 2},
]


@pytest.mark.parametrize("settings", SEVERAL_RESERVATIONS)
@pytest.mark.parametrize("failures", [{}, {"failures": {"node_mtbf": 5000, "repair": 30}}])
def test_a_pool_that_is_never_short_changes_nothing(settings, failures):
    """With the pool the reservations are in the ledger, and without it they are in a profile."""
    policy, effects = policies.make("malleable", settings | {"resize.payback": 2}), {"malleability.pause": 3} | failures
    for seed in range(6, 12):
        plain = with_ranges(seed)
        results = [
            simulate(workload, policy, effects=effects, seed=seed)
            for workload in (plain, plain.on(read_machine({"pools": {"burst_buffer": 1000}})))
        ]
        assert stays(results[0]) == stays(results[1])
        assert results[0].metrics["resizes"] > 0


def test_large_steps_end_where_single_processors_would():
    random = np.random.default_rng(0)
    for case in range(60):
        count, sign = random.integers(1, 12), 1 if case % 2 else -1
        low, high = np.sort(random.integers(1, 4000, (2, count)), axis=0)
        serial, portions = random.choice([0, 1], count) * random.random(count) / 100, new_portions(count)
        curves = Curves(serial, np.zeros(count), np.full(count, np.inf), low, high)
        size, goal = (low, high)[::sign]
        portions.job, portions.count, portions.size, portions.goal = np.arange(count), count, size.copy(), goal
        amount = random.integers(0, 1.2 * (high - low).sum() + 1)
        share_out(portions, new_elasticity(curves, 0), amount)
        job = np.repeat(np.arange(count), high - low)
        speeds = [(n := np.arange(a, b + 1)) / (1 + s * (n - 1)) for a, b, s in zip(low, high, serial, strict=True)]
        taken = job[np.lexsort((job, -sign * np.concatenate([*map(np.diff, speeds)])))[:amount]]
        assert (portions.size == size + sign * np.bincount(taken, minlength=count)).all()


@pytest.mark.parametrize("backfill", BACKFILLS)
def test_with_every_backfill_work_is_conserved_and_share_0_is_rigid(backfill):
    for seed, order in enumerate(["fcfs", "wfp3", "multifactor", "sjf"]):
        workload = with_columns(crowded(seed, machine_size=16, span=60), job_class=["capacity"] * 40)
        settings = {"backfill": backfill, "order": STAGES["backfill"][backfill].needed_stage("order") or order}
        settings |= {f"backfill.{key}": value for key, value in BACKFILLS[backfill].items()}
        assert starts(workload, "malleable", settings, effects={"malleability.share": 0}) == starts(
            workload, "easy", settings
        )
        effects = read_effects({"malleability": {"share": 0.6, "pause": 0}})
        result = simulate(workload, policies.make("malleable", settings), effects=effects)
        assert work_done(result, effects.malleability.curves(workload, 0)) == pytest.approx(
            np.minimum(workload.runtime, workload.limit)
        )
        assert peak_use(result.attempts) <= workload.machine_size
        assert result.metrics["resizes"] > 0


def test_growth_takes_only_what_the_head_leaves_over():
    # The head needs 7 of 10 from time 100. The long job may grow from 2 to 3, though 4 are free at time 10.
    workload = jobs(10, (0, 100, 4), (0, 1000, 2), (0, 10, 4), (1, 50, 7))
    workload = with_columns(workload, max_size=[0, 10, 0, 0], serial=[0] * 4)
    result = simulate(workload, policies.make("malleable", {"resize.lend": True}), effects={"malleability.pause": 1})
    assert stays(result)[2] == (2, 10, 150, 3)
    assert result.jobs["start"][3].as_py() == 100


@pytest.mark.parametrize("settings", [{}, *SEVERAL_RESERVATIONS])
def test_pools_limits_and_partitions_hold(settings):
    machine = {"pools": {"burst_buffer": 10}, "user_max_in_use": 9, "partitions": {"all": {"max_size": 6}}}
    for seed in range(6):
        workload = on(demanding(seed, span=30), machine)[0]
        result = simulate(workload, policies.make("malleable", settings | {"resize.lend": True}), effects=FREE)
        attempts, job = result.attempts, result.attempt_rows
        assert peak_use(attempts) <= workload.machine_size
        assert max(attempts["size"].to_pylist()) == 6
        assert max(peak_use(attempts.filter(workload.user_number[job] == user)) for user in range(3)) <= 9
        assert peak_use(attempts.set_column(3, "size", [workload.amounts("burst_buffer")[job]])) <= 10


@pytest.mark.parametrize("delays", ["stretch", "kill"])
def test_no_job_beats_its_bound_factors(delays):
    for seed in range(6):
        workload, effects = crowded(seed, machine_size=16), read_effects({"malleability.pause": 0, "delays": delays})
        result, least = simulate(workload, MALLEABLE, effects=effects, seed=seed), effects.bound_factors(workload, seed)
        start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
        stated = np.minimum(workload.runtime, workload.limit)
        time, area = (np.bincount(result.attempt_rows, (end - start) * weight) for weight in (1, size))
        assert (time / (least.time * stated)).min() > 1 - 1e-9
        assert (area / (least.area * stated * workload.size)).min() == pytest.approx(1)


def test_made_up_jobs_are_labelled_and_keep_their_curves_in_every_window():
    workload, effects = untied(0, 2000, 4000), read_effects({"malleability.share": 0.3})
    curves, later = effects.malleability.curves(workload, 1), workload.split(0.5)[1]
    assert np.mean(curves.least < curves.most) == pytest.approx(0.3, abs=0.03)
    assert np.median(1 / curves.area(workload.size)) == pytest.approx(0.8, abs=0.01)
    assert (np.array(effects.malleability.curves(later, 1)) == np.array(curves)[:, -len(later) :]).all()
    assert (
        "synthetic: the choice of malleable jobs, the ranges of sizes, the speed-up curves" in effects.notes(later)[0]
    )
    assert read_effects(ON).notes(with_columns(jobs(1, (0, 1, 1)), min_size=[1], serial=[0])) == []


@pytest.mark.parametrize(
    ("columns", "machine", "settings", "effects", "message"),
    [
        ({}, None, {}, {}, "resize=malleable needs the effect 'malleability'"),
        ({}, MACHINES["windows"], {}, ON, "resize=malleable cannot be used with a machine with"),
        ({}, None, {"backfill": "catbatch", "order": "category"}, ON, "CatBatch's batch order"),
        ({"min_size": [3]}, None, {}, ON, "job 1 has min_size 3; it must be at most its size"),
        ({"max_size": [1]}, None, {}, ON, "job 1 has max_size 1"),
        ({"serial": [5]}, None, {}, ON, "job 1 has serial 5"),
        ({"max_size": [4]}, None, {}, {"malleability.grow": 3}, "malleability.grow: it is 3, but the columns"),
    ],
)
def test_what_cannot_work_is_refused(columns, machine, settings, effects, message):
    workload = with_columns(replace(jobs(2, (0, 1, 2)), machine_size=16), **columns)
    with pytest.raises(InputError, match=message):
        starts(workload.on(read_machine(machine)) if machine else workload, "malleable", settings, effects=effects)


def test_a_study_searches_the_keys_of_both_effects_and_keeps_its_table(tmp_path):
    (tmp_path / "coruns.csv").write_text("application,partner,slowdown\n1,2,1.1\n2,1,1.2\n")
    study = write_study(
        tmp_path,
        periods=None,
        policy="malleable",
        contention={"measurements": "coruns.csv"},
        malleability=True,
        space={"malleability.share": [0, 0.5]},
        baselines=["easy", "coschedule"],
        search={"sampler": "grid"},
        objectives=["mean_response", "resizes"],
    )
    first = tables(run_here(study, tmp_path / "out").path)
    assert [count > 0 for count in first["trials.parquet"]["train_resizes"].to_pylist()] == [False, True]
    assert [share > 0 for share in first["baselines.parquet"]["train_sharing_rate"].to_pylist()] == [False, True]
    (tmp_path / "coruns.csv").unlink()
    assert open_folder(tmp_path / "out").plan().files[0].content.startswith(b"application")
