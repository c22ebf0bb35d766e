"""`schedlab why SITE JOB`: finding the job, and following what really happened to it."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import policies
from schedlab import InputError, Simulation, Workload, generate_workload, read_site, simulate, why, write_workload
from sim_engine.workloads.arrays import with_column
from sweeps.questions.lookup import find_job
from sweeps.why import following
from sweeps.why.excerpt import excerpt
from tests.support.site_folders import HOUR, TWO_NODES, date, lines, ran, running, waiting, write_folder

ROOT = Path(__file__).parents[2]
RECORDING = ROOT / "benchmarks/recordings/institute/today"
DAY = 24 * HOUR
WHOLE = {"nodes": 2}


def spans(answer):
    """Each cause with its hours, and the jobs that were in the way."""
    return [
        (own["kind"], round(own["seconds"] / HOUR, 2), [job["job_id"] for job in own["jobs"]])
        for own in answer.content["timeline"]
        if own["seconds"] > 10
    ]


def cancelled(submit, end, **fields):
    return waiting(submit, **fields) | {"State": "CANCELLED", "End": date(end), "Start": "None"}


IDS = ["7", "8_1", "8_2", "8_10", "80", "9[1]", "9[2]", "10+0", "10+1", "a.b", "11", "11", "11", "8_1", "8_2", "80_1"]


@pytest.mark.parametrize(
    ("typed", "rows"),
    [
        *((typed, [0]) for typed in ("7", " 7 ", "007", "7.batch", "7.0", "7.server.example", "7@1")),
        *((typed, [3]) for typed in ("8_10", "8[10]", "8_10.extern")),
        *((typed, [13, 14]) for typed in ("8", "8_[1-2%1]", "8_*", "8@2")),
        ("8@1", [1, 2, 3]),
        ("8_1", [13]),
        ("8_1@1", [1]),
        *((typed, [5, 6]) for typed in ("9", "9[]", "9[].server")),
        *((typed, [6]) for typed in ("9[2]", "9_2", "9[2].server")),
        ("10", [7, 8]),
        ("10+1", [8]),
        ("a.b", [9]),
        ("11", [11, 12]),  # a requeued job, whose id an earlier job had
        ("11@1", [10]),
        ("11@2", [11]),
        ("80", [15]),
        *((typed, None) for typed in ("", "1", "0", "8_3", "a", "_", "@1", "%", "\uff17")),
    ],
)
def test_ids_as_people_type_them(typed, rows):
    submit = [*range(13), *[100 * DAY] * 3]
    log = Workload.from_arrays(job_id=IDS, submit=submit, runtime=[1] * 16, size=[1] * 16, machine_size=1)
    found = find_job(with_column(log, "state", ["NODE_FAIL" if at == 11 else "" for at in range(16)]), typed)
    assert (found and found.rows.tolist()) == rows


def test_the_recorded_wait_is_explained_where_a_replay_gives_another(tmp_path):
    """The site started jobs 3 and 4 first, for a reason that the model does not know."""
    jobs = [
        ran(**WHOLE),
        ran(0.5, start=4, **WHOLE),
        ran(0.6, 2, start=1, User="bo", **WHOLE),
        ran(0.7, start=3, **WHOLE),
    ]
    answer = why(write_folder(tmp_path, jobs), 2)
    assert spans(answer) == [("resource", 0.5, ["1"]), ("resource", 2, ["3"]), ("resource", 1, ["4"])]
    content = answer.content
    assert (content["basis"], content["wait"], content["replayed_wait"]) == (
        "record",
        pytest.approx(3.5 * HOUR),
        0.5 * HOUR,
    )
    assert (content["submit_date"], content["start_date"]) == (date(0.5), date(4))
    assert "it needed 8 cores, with none free. The rest was held by job 3 of user #2." in answer.summary[1]
    assert answer.summary[2].endswith("the model starts it after 30 minutes.")
    assert answer.jobs.select(["wait", "resource"]).to_pylist() == [
        pytest.approx({"wait": 12600, "resource": 12600}, abs=1)
    ]


def test_a_wait_on_an_idle_machine_is_not_explained(tmp_path):
    answer = why(write_folder(tmp_path, [ran(**WHOLE), ran(0.5, start=3)]), 2)
    assert spans(answer) == [("resource", 0.5, ["1"]), ("unexplained", 2, [])]
    assert "with 8 cores free. The real scheduler started no job at all in this time." in answer.summary[1]
    assert "For 2 hours the model would have started the job" in answer.summary[2]


def test_a_start_that_the_model_forbids_is_pointed_out(tmp_path):
    assert (
        "it started sooner than the model"
        in why(write_folder(tmp_path, [ran(**WHOLE), ran(0.2, start=0.5)]), 2).summary[2]
    )


@pytest.mark.parametrize("work", [0, following._WORK])
def test_the_record_of_the_models_own_schedule_has_the_causes_of_that_replay(tmp_path, monkeypatch, work):
    """However few recorded states are used."""
    monkeypatch.setattr(following, "_WORK", work)
    log = generate_workload(jobs=300, machine_size=32, load=1.1, seed=3)
    waits = simulate(log, policies.make("easy")).jobs["wait"].to_numpy()
    write_workload(with_column(log, "recorded_wait", waits), path := tmp_path / "log.parquet")
    site = why(path).jobs.to_pylist()
    for row in np.argsort(waits)[[-1, -40, -80]]:
        answer = why(path, site[row]["job_id"])
        (own,) = answer.jobs.to_pylist()
        assert own == pytest.approx(site[row], abs=0.1)
        assert answer.content["replayed_wait"] == pytest.approx(waits[row])
        assert all(one["end"] == next_["start"] for one, next_ in pairwise(answer.content["timeline"]))


def test_an_array_is_explained_by_the_task_that_waited_longest(schedlab, tmp_path):
    tasks = [ran(start=task, JobID=f"5_{task}", SubmitLine="sbatch -a 0-7%1 x.sh") for task in range(8)]
    answer = why(folder := write_folder(tmp_path / "site", tasks), 5)
    assert answer.summary[0].startswith("Job 5 has 8 tasks, which waited from 0 seconds to 7 hours, and 3.5 hours on")
    assert (answer.content["job_id"], {kind for kind, *_ in spans(answer)}) == ("5_7", {"throttle"})
    assert [own["wait"] / HOUR for own in answer.content["members"]] == [*range(8)]
    assert [own["wait"] / HOUR for own in why(folder, 5, replayed=True).content["members"]] == [*range(8)]
    assert why(folder, "5_2").content["wait"] == pytest.approx(2 * HOUR)
    assert "Use --json to see all 8 tasks." in schedlab("why", folder, 5).out


def test_a_requeued_job_and_an_id_that_returns(tmp_path):
    first = ran(0.5, start=2, JobID=9, State="NODE_FAIL")
    jobs = [ran(-2000, JobID=9), ran(hours=2, **WHOLE), first, ran(3, JobID=9)]
    answer = why(folder := write_folder(tmp_path, jobs), 9)
    assert answer.summary[0].startswith("Job 9 was queued 2 times, and waited 1.5 hours in all.")
    assert spans(answer) == [("resource", 1.5, ["2"])]
    assert answer.summary[-1].startswith("The log has the id 9 3 times. Ask for 9@1")
    assert why(folder, "9@1").summary[0].startswith("Job 9 did not wait")


def test_the_time_that_a_preempted_job_ran_is_no_part_of_its_wait(tmp_path):
    conf = TWO_NODES + "PreemptType=preempt/qos\nPreemptMode=REQUEUE\n"
    qos = lines("Name|Priority|Preempt", "normal|0|", "high|9|normal")
    attempts = ran(0.5, start=1, JobID=9, State="PREEMPTED", **WHOLE), ran(2, start=5, JobID=9, **WHOLE)
    jobs = [ran(**WHOLE), attempts[0], ran(2, 3, QOS="high", **WHOLE), attempts[1]]
    answer = why(write_folder(tmp_path, jobs, conf, qos=qos), 9)
    assert spans(answer) == [("resource", 0.5, ["1"]), ("resource", 3, ["3"])]
    assert answer.content["recorded_wait"] == 3.5 * HOUR
    assert "In between, it ran for 60 minutes and was preempted." in answer.summary[0]


@pytest.mark.parametrize("as_folder", [True, False])
def test_jobs_that_never_started(tmp_path, as_folder):
    """A replay of a plain log leaves them out, but their waits are explained all the same."""
    jobs = [ran(hours=2, **WHOLE), cancelled(0.5, 1.5), running(2, 5, elapsed=1, **WHOLE), waiting(2.5), waiting(3)]
    folder = write_folder(tmp_path, jobs, time=date(3))
    gone, left = (why(folder if as_folder else folder / "jobs.sacct", job) for job in (2, 4))
    assert (gone.content["outcome"], spans(gone)) == ("cancelled", [("resource", 1, ["1"])])
    assert "was then cancelled without having started" in gone.summary[0]
    assert (left.content["outcome"], left.content["start"], left.content["replayed_started"]) == (
        "waiting",
        None,
        False,
    )
    assert spans(left)[0][::2] == ("resource", ["3"])
    assert left.content["wait"] == pytest.approx(0.5 * HOUR)


def test_a_job_that_had_started_before_the_period(tmp_path):
    jobs = [ran(**WHOLE), ran(0.5, start=1), ran(5)]
    folder = write_folder(tmp_path, jobs, site=lines("version=1", f"start={date(4)}"))
    assert why(folder).content["set_aside"] == {"started_before": 2}
    assert spans(why(folder, 2)) == [("resource", 0.5, ["1"])]


def test_jobs_that_the_model_would_never_start(tmp_path):
    jobs = [ran(), waiting(0.1, **WHOLE), ran(0.2, nodes=3), waiting(0.3), waiting(0.4, Eligible="Unknown")]
    files = {
        "qos": lines("Name|Priority|MaxTRESPU", "normal|0|cpu=4"),
        "squeue": lines("JOBID|STATE|REASON", "4|PENDING|JobHeldAdmin", "5|PENDING|JobHeldUser"),
    }
    folder = write_folder(tmp_path, jobs, TWO_NODES + "AccountingStorageEnforce=limits\n", time=date(1.1), **files)
    capped, large, held, never_eligible = (why(folder, job) for job in (2, 3, 4, 5))
    assert capped.summary[1].endswith("it asks for more than the limit of 4 cores per user in QOS normal.")
    assert (capped.content["set_aside"], capped.content["recorded_wait"]) == ("larger_than_limit", pytest.approx(HOUR))
    assert "it is larger than the machine" in large.summary[1]
    assert "the reason JobHeldAdmin" in held.summary[2]
    assert "the reason JobHeldUser" in never_eligible.summary[0]
    assert "<h1>Why job 5 waited" in never_eligible.page()


@pytest.mark.parametrize("column", ["", ",wait"])
def test_without_recorded_waits_the_replay_is_explained(tmp_path, column):
    zero = ",0" if column else ""
    (log := tmp_path / "jobs.csv").write_text(f"submit,runtime,size{column}\n0,7200,4{zero}\n3600,60,1{zero}\n")
    answer = why(log, 2, machine_size=4)
    assert (answer.content["basis"], spans(answer)) == ("replay", [("resource", 1, ["1"])])
    assert "The log does not show how long it really waited" in answer.summary[2]


@pytest.mark.parametrize("settings", [{}, {"load": 1.2}, {"failures.node_mtbf": "2d"}])
def test_a_replayed_wait_is_that_of_the_site(tmp_path, settings):
    """Failures send some jobs back to the queue after their first start."""
    log = generate_workload(jobs=150, machine_size=32)
    write_workload(with_column(log, "recorded_wait", np.ones(150)), path := tmp_path / "log.parquet")
    site = why(path, policy="sjf", settings=settings).jobs.sort_by([("wait", "descending")]).to_pylist()
    for job in site[:3]:
        answer = why(path, job["job_id"], policy="sjf", settings=settings, replayed="load" not in settings)
        assert answer.jobs.to_pylist() == [pytest.approx(job)]
        assert "It really waited 1 second." in answer.summary[2]


def test_a_job_outside_the_replayed_period_is_refused():
    with pytest.raises(InputError, match="is not in the replay of"):
        why("generated", 19000, settings={"end": "1d"})


@pytest.mark.parametrize("half_life", ["1h", 0])
@pytest.mark.parametrize("is_described", [True, False])
def test_an_excerpt_keeps_fair_share_as_it_is_in_the_whole_log(half_life, is_described):
    site = read_site(RECORDING)
    log = (
        site.workload
        if is_described
        else replace(site.workload, machine=None).part(
            site.workload.jobs.select(["job_id", "submit", "runtime", "size", "limit", "user", "recorded_wait"])
        )
    )
    policy = policies.make("slurm", {"order.fairshare": 1000, "order.half_life": half_life, "order.calc_period": 0})
    time = float(log.submit[len(log) * 3 // 4])
    part = excerpt(log, policy, time, time + HOUR, remembered=0)
    whole, cut = (Simulation(own.from_recorded_state(time), policy).run(time).state.order for own in (log, part))
    assert len(part) < len(log) / 2
    assert whole.usage.amount[1:].any()
    assert np.sort(cut.usage.amount[1:]) == pytest.approx(np.sort(whole.usage.amount[1:]), rel=1e-3)


@pytest.mark.slow
def test_the_waits_that_a_real_slurm_recorded_are_explained():
    log = read_site(RECORDING).workload.jobs.to_pylist()
    limited = [
        job for job in log if job["recorded_reason"].startswith(("QOS", "Assoc")) and 600 < job["recorded_wait"] < HOUR
    ]
    for job in limited[:: len(limited) // 3][:3]:
        content = why(RECORDING, job["job_id"]).content
        shares = {own["kind"]: own["share"] for own in content["causes"]}
        assert content["wait"] == pytest.approx(job["recorded_wait"])
        assert "limit" in shares
        assert shares.get("unexplained", 0) < 0.1
