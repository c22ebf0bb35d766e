"""Replicas and inherited states in a study: which scenarios there are, what their jobs are, and what decides them."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import policies
from orchestrator.output.plan_summary import print_plan
from sim_engine import Ensemble, InputError, Workload, generate_workload, simulate
from sim_engine.base.units import DAY, HOUR
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.kinds.workloads import given_workloads
from sweeps.loading import load_plan, open_finished, reload_plan
from sweeps.study.segments import Kept
from tests.support.histories import office, pipelines, with_columns
from tests.support.site_folders import EVENTS, date, lines, ran, write_folder
from tests.support.studies import run_here, write_study
from tests.support.workloads import jobs as listed

GENERATED = {"generate": {"jobs": 600, "machine_size": 32, "users": 6, "load": 0.9}}
SEARCH = {"space": {"backfill.depth": {"low": 1, "high": 4}}}
FEW = {"search": 3, "verdict": 2}


def plan_of(log=None, **keys):
    with given_workloads({"log": log} if log else {}):
        return load_plan({"workloads": "log" if log else GENERATED, "ensemble": FEW} | keys)


def segments(plan, period):
    return [plan.segment(number) for number in plan.in_period(period)]


def replays(plan, period, baseline=0):
    settings = plan.study.candidate(plan.study.baselines[baseline], {})[0]
    return [plan.simulate(settings, number) for number in plan.in_period(period)]


def task_ids(plan, period):
    return {plan.task_id("", number) for number in plan.in_period(period)}


@pytest.mark.parametrize(
    ("keys", "counts"),
    [
        (SEARCH, (16, 32)),
        ({}, (0, 32)),
        (SEARCH | {"search": {"sampler": "grid"}}, (0, 32)),
        (SEARCH | {"periods": {"window": "2d"}}, (0, 32)),
        (SEARCH | {"periods": {"train": 1}}, (0, 32)),
        (SEARCH | {"objectives": ["makespan_ratio"]}, (0, 32)),
        (SEARCH | {"constraints": {"metric": "makespan", "max": "9d"}}, (0, 32)),
        (SEARCH | {"constraints": {"metric": "max_wait", "max": "9d"}}, (0, 32)),
        (SEARCH | {"constraints": {"metric": "max_wait", "max": 2, "relative_to": "easy"}}, (16, 32)),
        (SEARCH | {"constraints": {"metric": "mean_wait", "max": "9d"}}, (16, 32)),
        (SEARCH | {"ensemble": {"verdict": 0}}, (16, 0)),
        (SEARCH | {"ensemble": {"search": 0, "verdict": 3}}, (0, 3)),
    ],
)
def test_searches_score_on_replicas_and_every_study_is_judged_on_them(keys, counts):
    plan = plan_of(**{"ensemble": {}} | keys)
    assert (plan.study.ensemble.search, plan.study.ensemble.verdict) == counts
    assert (plan.replica_count("train"), plan.replica_count("replicas"), plan.replica_count("held_out")) == (*counts, 0)


@pytest.mark.slow
def test_a_huge_log_gets_few_replicas():
    ones = np.ones(500_000)
    log = Workload.from_arrays(submit=ones.cumsum(), runtime=ones, size=ones, machine_size=2)
    keys = plan_of(log, ensemble={}, **SEARCH).study.ensemble
    assert (keys.search, keys.verdict) == (4, 8)


def test_the_scenarios_are_the_ensembles_of_their_periods_in_the_order_of_their_numbers():
    ensemble = FEW | {"method": ["users", "shaking"], "length": "2d"}
    plan = plan_of(ensemble=ensemble, seed=5, replay={"seeds": 2}, space={"workload.load": [0.6, 0.8]})
    for period, count in (("train", 3), ("replicas", 2)):
        found = [plan.columns_of(number) for number in plan.in_period(period)]
        assert [(own["replica"], own["workload"][-3:], own["seed"]) for own in found] == [
            (replica, load, seed) for replica in range(1, count + 1) for load in ("0.6", "0.8") for seed in (5, 6)
        ]
    log = plan.workloads[0]
    training, held_out = Ensemble(log, 0, log.time_at(0.6)), Ensemble(log, *plan.span(0, "held_out"))
    samples = [training.sample(n, 5, method, 2 * DAY) for n, method in enumerate(["users", "shaking", "users"], 1)]
    assert [own.digest for own in segments(plan, "train")[::4]] == [own.digest for own in samples]
    assert [own.digest for own in segments(plan, "replicas")[::4]] == [held_out.replica(n, 5).digest for n in (1, 2)]
    assert segments(plan, "held_out")[0].digest == log.split(0.6)[1].digest
    assert len({item.replay_seed for item in plan.scenarios}) == 2 * (1 + 3 + 2)
    record = plan.workload_records()[0]["ensemble"]
    assert record["verdict"] == pytest.approx(
        {"replicas": 2, "block": held_out.block, "blocks": held_out.blocks, "length": 0.4 * log.submit[-1]}
    )
    assert record["search"].items() >= {"replicas": 3, "length": 2 * DAY, "trail": DAY, "block": training.block}.items()


def test_a_verdict_replica_begins_and_is_cut_as_the_history_is():
    plan = plan_of(office(), periods={"window": "1d", "warmup": "2d", "cooldown": "1d"})
    log, (start, end) = plan.workloads[0], plan.span(0, "held_out")
    whole = Ensemble(log, start, end).replica(1, warmup=2 * DAY)
    numbers = [number for number in plan.in_period("replicas") if plan.scenarios[number].replica == 1]
    measured = [plan.segment(number).submit[plan.segment(number).measured] for number in numbers]
    assert np.array_equal(np.concatenate(measured), whole.submit[whole.measured])
    assert len(numbers) < round((end - start) / DAY)  # weekends have no jobs
    for number in numbers:
        item, submit = plan.scenarios[number], plan.segment(number).submit
        expected = whole.submit[(whole.submit >= item.start - 2 * DAY) & (whole.submit < item.end + item.cooldown)]
        assert np.array_equal(submit, expected)


def test_without_a_held_out_period_the_whole_log_is_resampled():
    plan = plan_of(periods={"train": 1}, ensemble={"verdict": 2})
    assert [own.digest for own in segments(plan, "train")] == [plan.workloads[0].digest]
    assert [own.digest for own in segments(plan, "replicas")] == [
        Ensemble(plan.workloads[0]).replica(number).digest for number in (1, 2)
    ]


def test_a_workload_with_too_few_jobs_keeps_its_history_and_says_why(capsys, tmp_path):
    workloads = [GENERATED, {"generate": {"jobs": 40}, "name": "tiny"}]
    plan = plan_of(
        workloads=workloads,
        search={"trials": 9},
        space={"order.estimate": {"low": 0, "high": 1}},
        policy={"order": "weighted"},
    )
    tiny = [(item.period, item.replica) for item in plan.scenarios if item.workload == 1]
    assert tiny == [("train", 0), ("held_out", 0)]
    assert "resampling needs 50" in plan.workload_records()[1]["ensemble"]["verdict"]["why_not"]
    print_plan(plan, tmp_path)
    said = capsys.readouterr().out
    assert "Replays: up to 40 to score the policies, and then 4 for each policy that is compared" in said
    assert "tiny (synthetic) has no replicas for the verdict: the period has" in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"periods": {"train": 1}}, "ensemble.search: with periods.train at 1"),
        ({"ensemble": {"verdict": 2, "block": "300d"}}, "ensemble.block: log is resampled over"),
        ({"ensemble": FEW | {"length": "1m"}}, "ensemble.length: at that length"),
        ({"ensemble": FEW | {"method": ["blocks", "users"]}}, "ensemble.method: log does not tell users apart"),
        ({"ensemble": {"method": "weeks"}}, "ensemble.method"),
        ({"ensemble": {"verdict": -1}}, "ensemble.verdict"),
        ({"periods": {"start": "warm"}}, "periods.start"),
    ],
)
def test_bad_keys(keys, message):
    log = office()
    with pytest.raises(InputError, match=message):
        plan_of(replace(with_columns(log, user=np.full(len(log), -1)), name="log"), **keys)


def test_changing_held_out_jobs_changes_no_training_replica():
    log = office()
    is_later = log.submit >= log.time_at(0.6)
    changed = with_columns(log, size=np.where(is_later, 64, log.size), user=np.where(is_later, 99, log.jobs["user"]))
    changed = replace(changed, jobs=changed.jobs.filter(~is_later | (np.arange(len(log))[::-1] % 2 == 0)))
    keys = SEARCH | {"ensemble": {"method": ["blocks", "users", "shaking"]}}
    first, second = plan_of(log, **keys), plan_of(changed, **keys)
    assert [own.jobs for own in segments(first, "train")] == [own.jobs for own in segments(second, "train")]
    assert segments(first, "replicas")[0].jobs != segments(second, "replicas")[0].jobs


def test_task_ids_cover_what_decides_a_replica_and_nothing_else():
    log = pipelines()
    log = replace(log, jobs=log.jobs.drop_columns("step"), machine=None)  # no replay reads the dependencies there
    plan = plan_of(log)
    more = plan_of(log, ensemble={"search": 5, "verdict": 4}, baselines=["sjf"], search={"sampler": "tpe"}, **SEARCH)
    assert all(task_ids(plan, period) < task_ids(more, period) for period in ("train", "replicas"))
    assert task_ids(plan, "held_out") == task_ids(plan_of(log, ensemble={"search": 0, "verdict": 0}), "held_out")
    others = [
        plan_of(log, ensemble=FEW | {"block": "2d"}),
        plan_of(log, seed=1),
        plan_of(log, periods={"train": 0.5}),
        plan_of(with_columns(log, depends_on=[""] * len(log))),
    ]
    for other in others:
        assert not task_ids(other, "replicas") & task_ids(plan, "replicas")
    assert not task_ids(plan_of(log, periods={"start": "inherited"}), "replicas") & task_ids(plan, "replicas")
    for other in [*others, *(plan_of(log, ensemble=FEW | own) for own in ({"method": "users"}, {"length": "9d"}))]:
        assert not task_ids(other, "train") & task_ids(plan, "train")
        assert other.fingerprint != plan.fingerprint


def test_each_replica_has_its_own_failures_which_all_policies_share():
    plan = plan_of(failures={"node_mtbf": "30d"}, baselines=["easy", "sjf"])
    number = plan.in_period("replicas")[1]
    for place, name in enumerate(("easy", "sjf")):
        seed, effects = plan.scenarios[number].replay_seed, plan.effects(0)
        alone = simulate(plan.segment(number), policies.make(name), seed=seed, effects=effects)
        assert replays(plan, "replicas", place)[1].jobs == alone.jobs
    assert alone.jobs != simulate(plan.segment(number), policies.make(name), effects=effects).jobs


@pytest.mark.parametrize("effect", ["price", "failures"])
def test_a_file_need_cover_only_the_real_history(effect, tmp_path):
    """One job runs for 20 days. It comes early in the real history, and anywhere in a replica."""
    runtime = np.where(np.arange(200) == 1, 20 * DAY, 60)
    log = Workload.from_arrays(submit=np.arange(200) * 3 * HOUR, runtime=runtime, size=np.ones(200), machine_size=4)
    log, file = replace(log, local_epoch=0), tmp_path / "dated.csv"
    if effect == "price":
        file.write_text("time,price\n" + "".join(f"1970-01-{day:02} 00:00,50\n" for day in range(1, 27)))
        keys = {"power": {"node_watts": 100}, "price": {"file": str(file)}}
    else:
        file.write_text(f"time,node\n0,3\n{26 * DAY:.0f},3\n")
        keys = {"failures": {"log": str(file), "log_nodes": 4}}
    plan = plan_of(log, periods={"train": 1}, ensemble={"verdict": 4}, **keys)
    latest = max(replays(plan, "replicas"), key=lambda result: result.metrics["makespan"])
    assert replays(plan, "train")[0].metrics["makespan"] < 26 * DAY < latest.metrics["makespan"]
    if effect == "price":
        assert latest.metrics["energy_cost"] == pytest.approx(50 * latest.metrics["energy_joules"] / 3.6e9)
    with pytest.raises(InputError, match=r"covers|ends"):
        simulate(latest.workload, policies.make("easy"), effects=plan.effects(0))


def test_totals_that_are_scored_on_replicas_get_a_note(tmp_path):
    keys = {"periods": None, "objectives": ["makespan", "mean_wait"], "search": {"trials": 1}, "baselines": []}
    folder = run_here(write_study(tmp_path, ensemble={"search": 2, "verdict": 0}, **keys), tmp_path / "out")
    notes = reporter_for(open_finished(folder.path)).notes()
    assert any(note.startswith("Training scores of makespan, and any bounds") for note in notes)


def test_baselines_with_other_jobs_or_another_machine_run_replicas_of_their_own():
    changes = [{"workload.add.estimates": 1}, {"workload.load": 0.5}, {"machine.user_max_running": 1}]
    plan = plan_of(baselines=["easy", *({"name": "easy", "label": f"b{n}"} | own for n, own in enumerate(changes))])
    lighter = plan_of(workloads=GENERATED | {"load": 0.5})
    for period in ("train", "replicas"):
        plain, exact, light, capped = (replays(plan, period, place)[1].workload for place in range(4))
        assert np.array_equal(exact.submit, plain.submit)
        assert np.array_equal(exact.limit, plain.runtime)
        assert np.array_equal(capped.runtime, plain.runtime)
        assert capped.machine.user_max_running == 1
        assert light.load == pytest.approx(segments(lighter, period)[1].load, rel=0.3)
        assert light.load < 0.8 * plain.load


def test_a_baseline_at_another_load_has_jobs_in_every_segment_of_a_replica():
    baselines = ["easy", {"name": "easy", "label": "light", "workload.load": 0.01}]
    plan = plan_of(office(sessions=400), periods={"window": "1d"}, baselines=baselines, ensemble={"verdict": 1})
    assert min(result.metrics["jobs"] for result in replays(plan, "replicas", 1)) > 0


def test_a_worker_keeps_replicas_within_a_bound_and_is_sent_none():
    made, log = [], generate_workload(100)
    size = log.jobs.nbytes + 150 * len(log)
    kept = Kept(memory_limit=4 * 3 * size)
    for period, key in [("train", key) for key in [1, 2, 3, 4, 5] * 3] + [("replicas", key) for key in [6, 7] * 2]:
        kept.get(period, key, lambda key=key: made.append(key) or log)
        assert kept.bytes <= 3 * size
    assert made == [1, 2, 3, 4, 5, 3, 4, 5, 3, 4, 5, 6, 7]
    plan = plan_of()
    task_ids(plan, "train")
    before = len(pickle.dumps(plan))
    assert segments(plan, "train")[0] is segments(plan, "train")[0]
    assert len(pickle.dumps(plan)) == before < 1.5 * len(pickle.dumps(plan.workloads)) + 50_000


@pytest.mark.slow
def test_a_folder_reruns_its_replicas_and_gains_a_baseline(tmp_path):
    keys = {"ensemble": FEW, "periods": {"start": "inherited"}, "search": {"trials": 2}, "workloads": GENERATED}
    folder = run_here(write_study(tmp_path, **keys), tmp_path / "out")
    assert repeat(open_finished(folder.path), "sjf").matches
    stored, grown = folder.plan(), reload_plan(folder, None, {"baselines": ["easy", "sjf", "wfp"]})
    first = load_plan(write_study(tmp_path, **keys))
    for period in ("train", "held_out", "replicas"):
        assert task_ids(stored, period) == task_ids(grown, period) == task_ids(first, period)
        assert [own.digest for own in segments(stored, period)] == [own.digest for own in segments(first, period)]


def test_a_folder_from_before_ensembles_has_no_replicas():
    plan = open_finished(Path(__file__).parents[1] / "samples" / "study-7").plan()
    assert {(item.period, item.replica) for item in plan.scenarios} == {("train", 0), ("held_out", 0)}


def test_the_command_replays_one_replica(schedlab):
    said = schedlab("simulate", "generated", "--set=start=1d", "--set=end=9d", "--set=replica=3", "--json")
    jobs, found = Ensemble(generate_workload().window(DAY, 9 * DAY)).replica(3), json.loads(said.out)
    assert found["mean_wait"] == simulate(jobs, policies.make("easy")).metrics["mean_wait"]
    assert found["jobs_read"] == found["jobs_simulated"] == len(jobs)
    assert "replica 3" in said.err
    assert "needs the real jobs" in schedlab("why", "generated", "--set=replica=3", status=2).err


# The state that a period inherits


def test_a_period_inherits_the_recorded_state_and_measures_the_jobs_that_waited():
    log = listed(2, (0, 10, 2), (20, 100, 2), (30, 50, 1), (40, 5, 2), (100, 10, 2))
    log = with_columns(log, recorded_wait=[0.0, 25, 115, 0, 95])
    keys = {"ensemble": {"verdict": 0}, "baselines": ["fcfs"]}
    # At 60, the second job has run since 45 by the log, and since 20 under EASY.
    for start, waits in (("empty", [0]), ("inherited", [115, 95]), ("replayed", [90, 130, 75])):
        plan = plan_of(log, periods={"start": start}, **keys)
        assert replays(plan, "held_out")[0].jobs["wait"].to_pylist() == waits
        assert replays(plan, "train")[0].jobs["wait"].to_pylist() == [0, 0, 90, 130]
    other = plan_of(with_columns(log, recorded_wait=[0.0, 26, 115, 0, 95]), periods={"start": "inherited"}, **keys)
    assert other.fingerprint != plan_of(log, periods={"start": "inherited"}, **keys).fingerprint
    assert other.workload_records()[0]["start"] == "recorded"
    scaled = plan_of(log, workloads={"trace": "log", "load": 0.5}, periods={"start": "inherited"}, **keys)
    assert scaled.workload_records()[0]["start"] == "replayed"


@pytest.mark.parametrize("has_ties", [False, True])
def test_easy_goes_on_from_a_replayed_state_as_if_it_had_never_stopped(has_ties):
    log = pipelines() if has_ties else office(sessions=300)
    log = replace(
        with_columns(log, size=np.full(len(log), 1), runtime=log.runtime * 3, limit=log.runtime * 4), machine_size=6
    )
    if has_ties:
        log = with_columns(log, cancelled_after=np.where(log.jobs["step"].to_numpy() == 4, 5.0 * HOUR, -1))
        log = with_columns(log, background=np.where(log.jobs["step"].to_numpy() == 4, "cancelled", ""))
    periods = {"start": "inherited", "window": "81h", "cooldown": "30d"}
    plan = plan_of(log, periods=periods, ensemble={"verdict": 1}, machine={"dependencies": has_ties})
    histories = {"held_out": plan.workloads[0], "replicas": plan.ensemble(0, "replicas").replica(1, warmup=np.inf)}
    for period, history in histories.items():
        whole, inherited = simulate(history, policies.make("easy")).jobs.to_pylist(), 0
        for number, result in zip(plan.in_period(period), replays(plan, period), strict=True):
            item = plan.scenarios[number]
            own = [job for job in whole if job.get("eligible", job["submit"]) < item.end and job["start"] >= item.start]
            found = result.jobs.filter(result.jobs["measured"]).to_pylist()
            assert {job["job_id"]: job["wait"] for job in found} == {job["job_id"]: job["wait"] for job in own}
            inherited += sum(job["submit"] < item.start for job in found)
        assert inherited > 5


@pytest.mark.slow
@pytest.mark.parametrize("periods", [{}, {"start": "inherited", "window": "2d"}, {"train": 1}])
def test_a_site_folder_with_a_recorded_state_and_a_drain(periods, tmp_path):
    rows = [ran(hour, 1.5, start=hour + 2, User=f"u{hour % 3}") for hour in range(-4, 240)]
    events = lines(EVENTS, f"one|n1|{date(200)}|{date(210)}|DRAIN|disk|root")
    folder = write_folder(tmp_path / "site", rows, events=events, site=lines(f"start={date(0)}"))
    plan = plan_of(
        workloads=str(folder), periods=periods, ensemble={"search": 0 if "train" in periods else 1, "verdict": 1}
    )
    log = plan.workloads[0]
    assert log.resumed_at > 0
    reported = "train" if "train" in periods else "held_out"
    real, drawn = (segments(plan, period)[0] for period in (reported, "replicas"))
    before = np.count_nonzero(real.queued_at < plan.span(0, reported)[0])
    assert before > 3
    assert drawn.jobs[:before].drop_columns("log_row") == real.jobs[:before].drop_columns("log_row")
    assert drawn.machine == log.machine
    measured = [sum(own.metrics["jobs"] for own in replays(plan, period)) for period in (reported, "replicas")]
    assert measured[1] == pytest.approx(measured[0], rel=0.1)
    assert replays(plan, "train")[0].metrics["jobs"] > 50
