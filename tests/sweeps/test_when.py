"""Forecasts for waiting jobs, against closed forms and against plain replays."""

import dataclasses
import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import schedlab
from benchmarks.when import errors_on
from schedlab import InputError, when
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.workloads.arrays import with_column
from sweeps.sites.site import Site
from sweeps.when.arrivals import Arrivals
from sweeps.when.draws import Draws, Waits
from sweeps.when.record import Record
from sweeps.when.run_times import RunTimes
from sweeps.when.situation import Moment
from tests.support.snapshots import ONE_NODE, date, history, job, listed, minutes, reasons, write_snapshot

EXAMPLE = Path(__file__).parents[2] / "conf/example-site"
RAW = {"calibrate": False}
HOURS = history([60] * 30)  # so every job runs for an hour
BUSY = [*HOURS, job(100, -20, -20)]  # for 40 more minutes


def record_of(time, submit, wait, runtime, limit=1000.0, size=1, machine_size=1000, **columns):
    submit = np.asarray(submit, float)
    arrays = {"submit": submit, "runtime": runtime, "size": size, "limit": limit}
    arrays = {name: np.broadcast_to(values, len(submit)) for name, values in arrays.items()}
    log = schedlab.Workload.from_arrays(**arrays, machine_size=machine_size, user=columns.pop("user", None))
    for name, values in {"recorded_wait": np.broadcast_to(wait, len(submit)).astype(float), **columns}.items():
        log = with_column(log, name, values)
    return Record.of(log, time, is_dump=False)


def drawn(record, rows, draws=4000):
    return RunTimes(record, np.array(rows)).draw(np.random.default_rng(0), draws)


def test_one_running_job_with_uniform_run_times_gives_the_closed_form(tmp_path):
    lengths = (1 + 399 * (np.arange(200) * 0.618034 % 1)).tolist()  # any stretch of these is evenly spread
    others = [row | {"User": f"u{row['JobID']}"} for row in history(lengths, ago=200_000)]
    site = write_snapshot(tmp_path, [*others, job(900, -100, -100), job(901, -5)])
    answer = when(site, settings=RAW | {"draws": 1000, "effort": 3})
    assert answer["draws"] == 1000
    # Given 100 minutes so far, what is left is uniform from 0 to 300.
    assert [minutes(answer, end)["901"] for end in ("_low", "", "_high")] == pytest.approx([30, 150, 270], abs=18)


def test_running_jobs_count_as_censored_as_in_kaplan_and_meier():
    random, count = np.random.default_rng(2), 1500
    submit, runtime = np.sort(random.uniform(0, 1500, count)), random.uniform(1, 1000, count)
    sizes = np.arange(count + 1) % 500 + 1  # too many for jobs to have peers of their own size
    record = record_of(1500, [*submit, 1500], 0, [*runtime, 1], limit=1000 + np.arange(count + 1) * 1e-6, size=sizes)
    assert np.median(runtime[submit + runtime <= 1500]) < 420  # the ended jobs alone are too short
    assert np.quantile(drawn(record, [count]), [0.1, 0.5, 0.8]) == pytest.approx([100, 500, 800], abs=35)


def test_a_user_with_much_history_keeps_to_it_and_one_with_little_leans_on_the_site():
    user = [*[0] * 40, 1, *range(10, 210), 0, 1, 2]
    runtime = [*[100] * 41, *[900] * 200, 1, 1, 1]
    record = record_of(1e6, [*np.arange(241) * 1000, 1e6, 1e6, 1e6], 0, runtime, user=user)
    much, little, none = (drawn(record, [241, 242, 243]) == 100).mean(axis=0)
    assert much > 0.95
    assert 0.3 < little < 0.5
    assert none < 0.05


def test_run_times_scale_with_the_limit_and_never_pass_an_enforced_one():
    record = record_of(
        1e6, [*np.arange(50) * 1000, 1e6 - 3990, 1e6], 0, [*[250] * 50, 1e4, 1], [*[1000] * 50, 4000, 4000]
    )
    late, waiting = drawn(record, [50, 51]).T
    assert (np.median(waiting), waiting.max()) == (1000, 4000)
    assert 1 <= late.min() < late.max() <= 10


def test_the_tasks_of_an_array_are_alike():
    runtime = np.random.default_rng(3).uniform(1, 1000, 100)
    submit, array = [*np.arange(100) * 1000, *[9e5] * 3, *[1e6] * 3], [*[-1] * 100, 7, 7, 7, 8, 8, -1]
    record = record_of(1e6, submit, [*[0] * 102, 1e6, 0, 0, 0], [*runtime, 777, 777, 1, 1, 1, 1], array=array)
    known, first, second, other = drawn(record, [102, 103, 104, 105]).T
    assert (known == 777).mean() > 0.9
    assert (first == second).all()
    assert first.std() > 200
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.1


def test_arrivals_follow_the_time_of_day_and_the_weekend():
    days = np.array([day for day in range(35) if (day + 3) % 7 < 5])  # 1970 began on a Thursday
    submit = (days[:, None] * DAY + np.linspace(10, 14, 20) * HOUR).ravel()

    def expected(time, hours):
        record = record_of(time, submit, 0, 10)
        record = dataclasses.replace(record, requests=dataclasses.replace(record.requests, log=dated(record)))
        arrivals = Arrivals(record, WEEK)
        offsets = arrivals.offsets(np.random.default_rng(0), 300)
        return np.mean(
            np.searchsorted(arrivals.times, offsets + hours * HOUR) - np.searchsorted(arrivals.times, offsets)
        )

    def dated(record):
        return dataclasses.replace(record.requests.log, local_epoch=0.0)

    assert expected(33 * DAY + 6 * HOUR, 12) > 18  # a Tuesday
    assert expected(33 * DAY + 18 * HOUR, 12) < 1
    assert expected(30 * DAY + 6 * HOUR, 12) < 3  # a Saturday


def test_likely_arrivals_of_a_user_with_more_share_go_first(tmp_path):
    conf = ONE_NODE + "PriorityType=priority/multifactor\nPriorityWeightFairshare=10000\n"
    assoc = "Account|User|Share\nroot||1\nlab||1\nlab|ann|1\nlab|bob|1000\n"
    steady = [
        job(1000 + n, start, start, start + 1, 2, 1, User="bob") for n, start in enumerate(range(-41_000, -20, 20))
    ]
    jobs = [*HOURS, *steady, job(900, -20, -20), job(901, -5)]
    answers = [
        when(write_snapshot(tmp_path, jobs, conf, assoc=assoc), settings=RAW | {"order.fairshare": weight, "draws": 20})
        for weight in (0, 10_000)
    ]
    assert minutes(answers[0]) == {"901": 40}
    assert 41 <= minutes(answers[1])["901"] <= 42


@pytest.mark.parametrize(
    ("source", "policy"),
    [
        ("example", None),
        ("generated", "easy"),
        ("generated", "conservative"),
        ("generated", "wfp"),
        ("generated", "slurm"),
    ],
)
def test_a_future_with_the_true_run_times_is_the_plain_replay(source, policy):
    """This holds the shortened history, the usage that stands in for it and the rewinding to `simulate`."""
    if policy:
        policy, log = schedlab.make(policy), schedlab.generate_workload(600, 64, load=1.1)
        log = with_column(log, "recorded_wait", schedlab.simulate(log, schedlab.make("fcfs")).jobs["wait"])
        log = with_column(log, "runtime", log.replayed_runtime)
    else:
        site = Site(str(EXAMPLE), {})
        policy, log = schedlab.make(*site.policy), site.model.place(site.read()).whole
        log = dataclasses.replace(log, machine=log.machine.model_copy(update={"maintenance": ()}))
    whole = Record.of(log, log.submit[-1] + 1e7, is_dump=False)
    moments = [whole.at(round(log.time_at(share)) + 0.5) for share in np.linspace(0.5, 0.9, 9)]
    record = max((own for own in moments if not len(own.held)), key=lambda own: len(own.queued))
    past = log.part(log.jobs.slice(0, len(record)))
    expected = schedlab.simulate(past.from_recorded_state(record.time), policy).jobs
    expected = dict(zip(map(str, expected["job_id"].to_pylist()), expected["start"].to_pylist(), strict=True))

    draws, rows = Draws(record, policy, 0), np.concatenate([record.running, record.queued])
    left = log.runtime[rows] - np.maximum(record.time - record.start[rows], 0)
    draws.future(None, left[::-1].copy(), 0.0).run(until=record.time + WEEK)  # which must leave no trace
    state = draws.future(None, left, np.inf).run(until=record.time + 1e8).state
    starts = state.start[draws.places_of(np.arange(len(record.queued)))]
    assert len(starts) > 10
    assert dict(zip(record.requests.ids.take(record.queued).to_pylist(), starts.tolist(), strict=True)) == expected


def test_rare_passes_in_a_long_queue_keep_the_throughput(tmp_path):
    conf = "NodeName=n[1-50] CPUs=8\nPartitionName=main Nodes=ALL Default=YES\n"
    lengths = np.random.default_rng(0).uniform(30, 90, 200).tolist()
    site = write_snapshot(tmp_path, [*history(lengths), *(job(1000 + n, -1) for n in range(3000))], conf)
    draws, last = Draws(Moment(Site(str(site), {})).placed().record, schedlab.make("slurm"), 0), np.array([2999])
    (left, _), works = next(draws._futures()), [draws.work]
    exact, _ = draws._replay(None, draws.places_of(last), left, np.inf, np.inf)
    works.append(draws.work)
    thinned, is_open = draws._replay(None, draws.places_of(last), left, np.inf, 250_000)
    assert draws.work - works[1] < 0.8 * (works[1] - works[0])
    assert not is_open.any()
    assert thinned == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("count", [3, 5, 9, 30])
def test_a_range_from_few_draws_holds_a_further_draw_four_times_in_five(count):
    *seconds, further = np.random.default_rng(0).lognormal(12, 0.3, (count + 1, 20_000))
    low, _, high = Waits(np.array(seconds), np.zeros((count, 20_000), bool), count, np.inf).quantiles().T
    assert np.mean((low <= further) & (further <= high)) == pytest.approx(0.8, abs=0.025)


def test_tasks_dependencies_throttles_and_begin_times(tmp_path):
    array = job("101_[1-3%1]", -15, cpus=1, SubmitLine="sbatch --array=1-3%1")
    after = job(105, -14, cpus=1, Eligible="Unknown", SubmitLine="sbatch -d afterok:101")
    later = job(106, -13, cpus=1, Eligible=date(500), SubmitLine="sbatch --begin=20:20")
    answer = when(write_snapshot(tmp_path, [*BUSY, array, after, later]), settings=RAW)
    assert minutes(answer) == {"101_1": 40, "101_2": 100, "101_3": 160, "105": 220, "106": 500}
    assert [own["start"] for own in answer["jobs"]] == [date(own) for own in (40, 100, 160, 220, 500)]
    assert all(answer["time"] <= own["start_low"] <= own["start"] <= own["start_high"] for own in answer["jobs"])
    assert minutes(answer, "_low")["106"] == 500


def test_a_known_reservation_and_a_drain_delay_jobs(tmp_path):
    booked = f"ReservationName=course StartTime={date(60)} EndTime={date(180)} Nodes=n1 Users=root\n"
    site = write_snapshot(
        tmp_path,
        [row | {"NodeList": "n1" if row["State"] != "PENDING" else "None assigned"} for row in [*BUSY, job(101, -5)]],
        reservations=booked,
    )
    assert minutes(when(site, settings=RAW)) == {"101": 180}
    (site / "reservations.txt").unlink()
    (site / "sinfo.txt").write_text("NODELIST STATE\nn1 draining\n")
    assert minutes(when(site, settings=RAW)) == {"101": 600}  # a drain is taken to last for the longest limit


def test_squeue_adds_starts_and_ends_jobs_and_says_which_cannot_be_forecast(tmp_path):
    jobs = [
        *HOURS,
        job(99, -50, -50),
        job(100, -25),
        job(101, -24),
        job(102, -10),
        job(103, -10),
        job(104, -10, cpus=7),
    ]
    queue = [
        listed(100, "RUNNING", "None", -25, TIME="20:00"),
        listed(102),
        listed(103, reason="JobHeldUser"),
        listed(104, reason="QOSMaxWallDurationPerJobLimit"),
        listed(105, reason="Dependency", DEPENDENCY="afterany:102(unfulfilled)"),
        listed(106, reason="Dependency", DEPENDENCY="afterok:103(unfulfilled)"),
        listed(107, reason="DependencyNeverSatisfied", DEPENDENCY="afterok:1(failed)"),
        listed(108, reason="Dependency", DEPENDENCY="singleton(unfulfilled)"),
        listed(109, reason="BeginTime"),
        listed("110_1-2", reason="Dependency", DEPENDENCY="afterany:105(unfulfilled)"),
        listed(113, CPUS="?"),
    ]
    answer = when(write_snapshot(tmp_path, jobs, squeue=queue), settings=RAW | {"draws": 15})
    assert minutes(answer) == {"102": 40, "105": 100, "110_1": 160, "110_2": 220}
    assert reasons(answer) == {
        **{"103": "held", "104": "above_limit", "106": "behind_another", "107": "dependency_never_satisfied"},
        **{"108": "dependency_unknown", "109": "begin_time_unknown", "113": "not_recorded"},
    }
    assert "7 jobs cannot be forecast" in " ".join(answer["summary"])


def test_without_squeue_held_jobs_those_above_a_cap_and_those_far_ahead_are_listed(tmp_path):
    held = job(101, -9, Eligible="Unknown", SubmitLine="sbatch -H")
    after = job(104, -6, cpus=1, Eligible="Unknown", SubmitLine="sbatch -d afterok:102")
    far = job(105, -5, cpus=1, Eligible=date(200 * 24 * 60))
    conf, qos = ONE_NODE + "AccountingStorageEnforce=limits\n", "Name|Priority|MaxTRESPU\nnormal|0|cpu=4\n"
    jobs = [
        *history([60] * 9, cpus=4),
        job(100, -20, -20, cpus=4),
        held,
        job(102, -8),
        job(103, -7, cpus=4),
        after,
        far,
    ]
    answer = when(write_snapshot(tmp_path, jobs, conf, qos=qos), settings=RAW)
    assert minutes(answer) == {"103": 40}
    assert reasons(answer) == {"101": "held", "102": "above_limit", "104": "behind_another", "105": "beyond_horizon"}


@pytest.mark.slow
def test_one_job_is_told_its_start_and_what_holds_it(tmp_path):
    site = write_snapshot(tmp_path, [*BUSY, job(101, -5), job(102, -4, SubmitLine="sbatch -d afterany:101")])
    answer = when(site, 101)
    assert "should start in about 40 minutes, at 2026-03-04 12:40" in answer["summary"][1]
    assert (answer["held_by"]["kind"], answer["held_by"]["jobs"]) == ("resource", ["100"])
    assert answer["jobs"] == when(site)["jobs"][:1]
    assert when(site, "102")["held_by"]["text"].endswith("namely job 101.")
    assert "it started at 2026-03-04 11:40" in when(site, 100)["summary"][0]
    with pytest.raises(InputError, match="no job '7777'"):
        when(site, 7777)


def scrambled(rows, moment, random):
    """All that happens after the moment is changed, and so are the arguments of every command."""
    for row in rows:
        row["SubmitLine"] += f" --wrap sleep {random.integers(9999)}"
        if row["Submit"] > moment:
            row |= {"NCPUS": 1, "TimelimitRaw": 1400, "User": "eve"}
        if row["Start"] > moment:
            row |= {"Start": date(int(random.integers(-10, -5))), "NodeList": "n2"}
        if row["End"] > moment:
            end = -int(random.integers(1, 5))
            ran = np.datetime64(date(end)) - np.datetime64(row["Start"])
            row |= {"End": date(end), "ElapsedRaw": ran.astype(int), "State": "FAILED"}
    return [row for row in rows if row["Submit"] <= moment or random.random() < 0.7]


@pytest.mark.slow
def test_nothing_after_the_moment_is_read(tmp_path):
    random, at = np.random.default_rng(4), -6000
    submit, length = np.sort(random.integers(-9000, -5000, 200)), random.integers(5, 90, 200)
    log = schedlab.Workload.from_arrays(submit=submit + 9000, runtime=length, size=[1] * 200, machine_size=2)
    start = submit + schedlab.simulate(log, schedlab.make("sjf")).jobs["wait"].to_numpy().astype(int)
    conf = "NodeName=n[1-2] CPUs=8\nPartitionName=main Nodes=ALL Default=YES\nPriorityWeightFairshare=1000\n"

    def answers(name, change, drains, usage):
        rows = [
            job(n + 1, *map(int, times), User=f"u{n % 3}", NodeList=f"n{n % 2 + 1}", limit=100 + n % 2)
            for n, times in enumerate(zip(submit, start, start + length, strict=True))
        ]
        files = {
            "events": "NodeName|TimeStart|TimeEnd|State\n"
            + "".join(f"n1|{date(a)}|{date(b)}|DRAIN\n" for a, b in drains),
            "sshare": f"Account|User|RawShares|RawUsage\nlab||1|0\n lab|u0|1|{usage}\n lab|u1|1|0\n lab|u2|1|0\n",
            "sinfo": "NODELIST STATE\n" + ("n2 down\n" if usage else "n2 idle\n"),
        }
        (tmp_path / name).mkdir()
        site = write_snapshot(tmp_path / name / "site", change(rows), conf, **files)
        return [
            when(site, at=date(at), sbatch=words, user=words and "u1", settings={"draws": 9})
            for words in (None, "-t 60 -c 8")
        ]

    plain = answers("plain", list, [(at - 30, at + 20)], 0)
    assert len(plain[0]["jobs"]) > 5
    assert plain[0]["trust"]["forecasts"] > 20
    assert (
        answers("other", lambda rows: scrambled(rows, date(at), random), [(at - 30, at + 900), (at + 950, -9)], 10**9)
        == plain
    )


@pytest.fixture
def snapshots(data):
    if not (folder := data.parent / "real_slurm").is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    return folder


@pytest.mark.slow
def test_a_real_snapshot_beats_slurm_without_its_start_times_or_the_sleeps(snapshots, tmp_path):
    source = snapshots / "busy/snapshot-3"
    answer = when(source)
    ours, slurms = np.array([row[:2] for row in errors_on(source, answer) if row[1] is not None]).T
    assert np.median(ours) < np.median(slurms) / 2
    assert len(answer["jobs"]) == (source / "squeue.txt").read_text().count("|PENDING|")

    copy = Path(shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile))
    (copy / "jobs.sacct").write_text(re.sub(r"sleep \d+", "sleep 1", (copy / "jobs.sacct").read_text()))
    header, *rows = (line.split("|") for line in (copy / "squeue.txt").read_text().splitlines())
    blank = [header.index(name) for name in ("START_TIME", "END_TIME", "SCHEDNODES", "TIME_LEFT")]
    rows = [["N/A" if place in blank else cell for place, cell in enumerate(row)] for row in rows]
    (copy / "squeue.txt").write_text("\r\n".join(map("|".join, [header, *rows])))
    assert when(copy) == answer


@pytest.mark.slow
def test_the_command_on_the_example_site(schedlab, tmp_path):
    answer = json.loads(schedlab("when", EXAMPLE, "--json", "--out", "when.html", "--set=draws=20").out)
    waiting = gzip.decompress((EXAMPLE / "jobs.sacct.gz").read_bytes()).count(b"|PENDING|")
    assert len({own["job_id"].partition("_")[0] for own in answer["jobs"] + answer["not_forecast"]}) == waiting
    assert {own["kind"] for own in answer["groups"]} >= {"partition", "gpu_type", "account", "size"}
    assert all(own["name"].startswith("#") for own in answer["groups"] if own["kind"] == "account")
    assert "When jobs start on example-site" in (tmp_path / "when.html").read_text()


def test_names_stay_text_and_hidden_jobs_are_a_reason_for_distrust(schedlab, tmp_path):
    jobs = [row | {"Partition": "<b>$x$\x1b"} for row in [*BUSY, job(101, -5), job(102, -4)]]
    site = write_snapshot(tmp_path / "site", jobs, "NodeName=n1 CPUs=8", site="all_jobs=no\n")
    printed = schedlab("when", site, "--out", "when.html").out
    assert "This forecast cannot be trusted" in " ".join(printed.split())
    assert "\x1b" not in printed
    assert "<b>$x" not in (tmp_path / "when.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("site --at 2030-01-01", "covers 2026-01-03 12:00 to 2026-03-04 12:00"),
        ("site --at soon", "give a date such as"),
        ("site --at 1d --set start=2d", "Drop one"),
        ("site --set load=0.9", "no meaning for a forecast"),
        ("site --set power.node_watts=300", "no meaning for a forecast"),
        ("site --set drawz=10", "Did you mean 'draws'"),
        ("site --set estimate=oracle", "cannot use an oracle"),
        ("site 1 2", "Name one job"),
        ("site 101 --backtest", "only one of these"),
        ("site --since 1d", "Add --backtest"),
        ("site --user ann", "Add the job's options"),
        ("site --days 3", "a site is given instead"),
        ("generated", "does not record when its jobs started"),
        ("123", "sacct is not on the PATH"),
        ("", "sacct is not on the PATH"),
    ],
)
def test_bad_input_is_refused(schedlab, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    write_snapshot(tmp_path / "site", [*BUSY, job(101, -5)])
    assert message in schedlab("when", *arguments.split(), status=2).err


def test_an_answer_in_python_has_its_sentences_and_its_page(tmp_path):
    answer = when(write_snapshot(tmp_path, BUSY), settings=RAW, user_names=True)
    assert answer.summary == answer["summary"] == dict(answer)["summary"]
    assert answer.summary[0] in answer.page()
