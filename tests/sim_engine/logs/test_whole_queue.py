"""Reading the jobs that never started or still run, and the rules that held jobs back."""

import gzip
import random
import re
import statistics

import numpy as np
import pytest

from sim_engine import InputError, read_workload, write_workload
from sim_engine.base.units import DAY
from sim_engine.logs.attempts import merge_preempted
from sim_engine.logs.formats import slurm_ids
from sim_engine.logs.formats.slurm_queue import Notes
from sim_engine.logs.guesses import guessed_runtimes
from sim_engine.logs.reading import jobs_file
from sim_engine.workloads.arrays import numbers
from tests.support import logs
from tests.support.dumps import EPOCH, column, dump, ran, waiting

pytestmark = pytest.mark.filterwarnings("error")
NEVER = {"Eligible": "Unknown"}
ROUNDS = 40
RUNNING = {"State": "RUNNING", "End": "Unknown"}


@pytest.fixture
def queue(read):
    return lambda *rows: read(dump(*rows), 64, whole_queue=True)


def rules(workload):
    """By id, what a job depends on, and for how long it is held; None if only its rule decides."""
    names, codes = workload.texts("depends_on")
    holds = [None if hold < 0 else hold for hold in numbers(workload, "eligible") - workload.submit]
    return {str(job): (names[codes[row]], holds[row]) for row, job in enumerate(column(workload, "job_id"))}


def test_who_stays(queue, read):
    rows = [
        ran(1, 0, runtime=300, Priority=7, Reason="Resources"),
        ran(2, 1, runtime=0, User="bo"),
        waiting(3, 2, cancelled=50, TimelimitRaw=60),
        waiting(4, 3, Partition="a,b"),
        ran(5, 4, runtime=400, **RUNNING),
        waiting(6, 5, cancelled=9, Start=9),  # as old versions print it
        waiting(7, 6, "--hold", **NEVER),
        waiting(8, 7, "--begin=noon", cancelled=20, Eligible=900),
        waiting(9, 8, State="REVOKED", End=9),
        ran(10, 9, runtime=3 * int(DAY), **RUNNING),
    ]
    workload = queue(*rows)
    assert workload.set_aside == {"never_started": 3, "still_running": 1}
    expected = {
        "job_id": [1, 2, 3, 4, 5, 6],
        "runtime": [300, 1, 1800, 300, 600, 300],
        "runtime_guessed": [False, False, True, True, True, True],
        "background": ["", "", "never_started", "never_started", "", "never_started"],
        "cancelled_after": [-1, -1, 48, -1, -1, 4],
        "recorded_wait": [0, 0, -1, -1, 0, -1],
        "recorded_hosts": ["n1", "n1", "", "", "n1", ""],
        "recorded_priority": [7, -1, -1, -1, -1, -1],
        "recorded_reason": ["Resources", "", "", "", "", ""],
        "partition": ["", "", "", "a", "", ""],
        "partitions": ["", "", "", "a,b", "", ""],
    }
    assert workload.jobs.select(expected).to_pydict() == expected
    bare = read(dump(*rows))
    assert (column(bare, "job_id"), bare.jobs_read, bare.column_names & {*expected}) == (
        [1],
        10,
        {"job_id", "runtime", "recorded_wait"},
    )
    with pytest.raises(InputError, match=r"no row can be replayed \(never_started: 1\)"):
        queue(waiting(1, 0))


def test_jobs_of_no_length_in_other_formats(read):
    jobs = [(1, 9, 1, 1), (2, 0, 1, 0), (3, 0, 1, 5), (4, 0, -1, 0)]
    swf = "".join(f"{job} 0 5 {run} {given} -1 -1 1 9 -1 {status}{' -1' * 7}\n" for job, run, given, status in jobs)
    table = "id,submit,wait,runtime,size,state\n1,0,5,9,1,\n2,0,5,0,1,FAILED\n3,0,5,0,1,CANCELLED\n4,0,,0,1,"
    for text in (swf, table):
        assert (read(text, whole_queue=True).runtime.tolist(), read(text).runtime.tolist()) == ([9, 1], [9])


def test_guesses_agree_with_a_plain_median():
    draw = np.random.default_rng(0)
    for count in (1, 5, 300):
        limit, user = draw.choice([-1.0, 60, 600], count), draw.integers(-1, 12, count)
        finished = draw.random(count) < 0.6
        run = np.where(finished | (draw.random(count) < 0.5), draw.integers(1, 700, count), 0).astype(float)
        guesses = guessed_runtimes(run, limit, user, finished, ~finished)
        assert (guesses[finished] == run[finished]).all()
        for row in np.flatnonzero(~finished):
            values, scale = (
                (np.where(limit > 0, np.minimum(run / limit, 1), -1), limit[row]) if limit[row] > 0 else (run, 1)
            )
            longer = finished & (values > values[row])
            models = list(values[longer & (user == user[row])]) or list(values[longer])
            otherwise = limit[row] if limit[row] > 0 else run[row] or 3600
            assert guesses[row] == max(round(statistics.median(models) * scale) if models else otherwise, run[row], 1)


def test_huge_arrays_are_counted_and_only_partly_kept(queue, monkeypatch):
    rows = [waiting("2_[1-3999999]", 1, cancelled=9), waiting("3_[0-8999999:2%4]", 2), waiting("4_[1,3,5...]", 3)]
    workload = queue(ran(1, 0), *rows, waiting("5_[7+", 4))
    arrays, counts = np.unique(column(workload, "array"), return_counts=True)
    assert dict(zip(arrays, counts, strict=True)) == {-1: 1, 2: 100, 3: 1000, 4: 2, 5: 1}
    assert workload.jobs_read == 1 + 3_999_999 + 4_500_000 + 2 + 1
    assert column(workload, "job_id")[101:103] == ["3_0", "3_2"]
    monkeypatch.setattr(slurm_ids, "SPARE_TASKS", 150)
    many = queue(ran(1, 0), *(waiting(f"{job}_[1-500]", job, cancelled=999) for job in range(2, 50)))
    assert (len(many), len(set(column(many, "array"))), many.jobs_read) == (1 + 150 + 48, 49, 1 + 48 * 500)


def test_a_job_that_started_between_two_dumps_counts_once(queue):
    workload = queue(waiting("1_[1-3]", 0), ran("1_1", 0), waiting("1_[2-3]", 0))
    assert (column(workload, "state"), workload.set_aside) == (["COMPLETED", "PENDING", "PENDING"], {"duplicate": 3})
    stale = queue(ran("1_1", 0), waiting("1_[1-2]", 0, State="COMPLETED", End=500))
    assert (column(stale, "background"), stale.set_aside) == (["", "never_started"], {"duplicate": 1})


EARLIER = [
    ran(1, 0, JobIDRaw=1),
    ran(2, 1, JobIDRaw=2, State="FAILED"),
    ran("3_1", 2, JobIDRaw=4),
    ran("3_2", 2, JobIDRaw=3),
    ran("5+1", 3, JobIDRaw=6),
]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-d afterany:1:2", ("1 2", None)),
        ("--dependency=AFTEROK:1,afternotok:2", ("1 2", None)),
        ("--depend 1,1", ("1", None)),
        ("-d afterok:3", ("3", None)),
        ("-d afterok:3_*", ("3", None)),
        ("-d afterok:4", ("3_1", None)),
        ("-d afterok:3_2:6", ("3_2 5+1", None)),
        ("-d afterok:3_[1,2]", ("3_1 3_2", None)),
        ("-d aftercorr:3", ("3", None)),
        ("-d afterok:1 --begin=noon", ("1", 500)),
        ("-Hd afterok:1", ("1", 500)),
        ("-d afterok:1:99", ("1", 500)),
        ("-d afterok:1,after:2+5", ("1", 500)),
        ("-d afterok:1?afterany:2", ("", 500)),
        ("-d afterok:3_[1-999999]", ("", 500)),
        ("-d afterok:2", ("", 500)),  # the job ran, so someone lifted that
        ("-d afterany:11", ("", 500)),
        ("-d afterany:10", ("", 500)),
        ("-d singleton", ("", 500)),
        ("-d 0", ("", 500)),
    ],
)
def test_dependencies(queue, line, expected):
    assert rules(queue(*EARLIER, ran(10, 9, line, wait=500), ran(11, 10)))["10"] == expected


def test_an_array_is_moved_above_the_later_job_that_sacct_lists_first(queue):
    found = rules(queue(ran(9, 0, "-d afterok:7", wait=100), ran("7_1", 0), ran("7_2", 0)))
    assert found == {"7_1": ("", 0), "7_2": ("", 0), "9": ("7", None)}


def test_arrays_that_depend_on_arrays(queue):
    first = [ran(f"1_{task}", 0) for task in range(3)]
    by_task = [ran(f"5_{task}", 1, "-d aftercorr:1 -a 2,7%1", wait=90 + task) for task in (2, 7)]
    found = rules(queue(*first, *by_task, waiting("9_[1-2]", 2, "-d afterok:1", cancelled=9, **NEVER)))
    assert [found[job] for job in ("5_2", "5_7", "9_1", "9_2")] == [("1_2", None), ("", 97), ("1", None), ("1", None)]


@pytest.mark.parametrize("in_line", [False, True])
def test_a_singleton_waits_for_all_earlier_jobs_of_its_user_and_name(queue, in_line):
    draw, rows, jobs = random.Random(3), [], []
    for job in range(1, 150):
        user, name, single, starts = draw.choice("ab"), draw.choice("xy"), draw.random() < 0.5, draw.random() < 0.7
        line = "-d singleton " * single + f"-J {name}" * in_line
        fields = {"User": user} | ({} if in_line else {"JobName": name})
        rows.append(ran(job, job, line, **fields) if starts else waiting(job, job, line, 999, **fields))
        jobs.append((job, (user, name), single, starts))
    found, ended_before = rules(queue(*rows)), {}
    for job, key, single, starts in jobs:
        direct = set(map(int, found[str(job)][0].split()))
        ended = direct.union(*(ended_before[other] for other in direct))
        ended_before[job] = ended if starts else set()  # a cancellation says nothing of its predecessors
        namesakes = {other for other, its, *_ in jobs if single and its == key and other < job}
        assert ended == namesakes if starts else ended <= namesakes
    assert sum(len(text.split()) for text, _ in found.values()) < 3 * len(jobs)


def test_jobs_that_never_became_eligible(queue):
    workload = queue(
        ran(1, 0, **RUNNING),
        ran(2, 0, State="FAILED"),
        waiting(3, 1, "-d afterok:1", **NEVER),
        waiting(4, 2, "-d afterok:3", cancelled=9, **NEVER),
        waiting(5, 3, "-d afterok:2", **NEVER),  # it can never be met
        waiting(6, 4, "-d afterany:5", **NEVER),
        waiting("7_[1-2]", 5, "-d afterany:6", **NEVER),
        waiting(8, 6, "-d afterany:7", **NEVER),
        waiting(9, 7, "-d afterany:2", **NEVER),  # it has been met, so the job is held
        waiting(10, 8, "-d after:1", **NEVER),
        waiting(11, 9, "-d afterok:1 -H", **NEVER),
        waiting(12, 10, "-d afternotok:1", **NEVER),
        waiting(13, 11, cancelled=50, **NEVER),
        ran(14, 12, "-d afterany:13", wait=38),
    )
    assert rules(workload) == {"1": ("", 0), "2": ("", 0), "3": ("1", None), "4": ("3", None), "14": ("", 38)}
    assert workload.set_aside == {"never_started": 10}


def test_throttles(queue):
    workload = queue(
        *(ran(f"1_{task}", 0, "--array=0-1%1", wait=2 + 100 * task) for task in range(2)),
        ran("3_0", 1, wait=5),
        ran("3_1", 1, wait=105),
        waiting("3_[2%4]", 1, **NEVER),
        *(ran(f"6_{task}", 2, "-a 0-1%1 -d afterok:1", wait=200 + 100 * task) for task in range(2)),
        *(ran(f"8_{task}", 3, wait=100 * task) for task in range(2)),  # its script may have a throttle
    )
    assert column(workload, "array_throttle") == [1, 1, 4, 4, 4, 1, 1, 0, 0]
    assert [hold for _, hold in rules(workload).values()] == [2, 2, 5, 5, 5, None, None, 0, 100]


def test_numbers_that_return(queue):
    workload = queue(
        ran("1_1", 0, "-a 1%1"),
        ran("1_1", 5000, wait=7),
        ran(2, 5001, "-d afterok:1"),
        ran("2_1", 9000),
        ran("3_1", 9001, State="NODE_FAIL"),
        ran("3_1", 9200),
        ran(4, 9300, "-d afterok:2"),
    )
    assert column(workload, "array") == [1, 5, -1, 6, 3, 3, -1]
    assert column(workload, "depends_on") == ["", "", "5", "", "", "", "6"]
    assert column(workload, "array_throttle") == [1, 0, 0, 0, 0, 0, 0]


def test_clusters_do_not_mix(queue):
    a, b = {"Cluster": "a"}, {"Cluster": "b"}
    rows = [ran("1_1", 0, **a), ran("1_1", 1, **b), ran(2, 2, **a), ran(2, 3, **b), ran(3, 4, **b)]
    workload = queue(*rows, *(ran(4 + job, 4 + job, f"-d afterok:{job}", wait=9, **a) for job in (1, 2, 3)))
    assert column(workload, "array")[:2] == [1, 8]
    assert [rules(workload)[job] for job in "567"] == [("1", None), ("", 9), ("", 9)]


ATTEMPTS = [
    ran(1, 0, runtime=500),
    ran(2, 1, "-d afterok:1", runtime=40, wait=499, State="PREEMPTED"),
    ran(3, 2, runtime=30, State="NODE_FAIL"),
    ran(4, 3, runtime=450, State="PREEMPTED"),
    ran(5, 4, "-d afterok:2", wait=2000),
    ran(6, 5, "-d afterok:3", wait=300),
    ran(7, 6, runtime=550, State="PREEMPTED"),
    ran(3, 32, wait=120),
    ran(2, 540, "-d afterok:1", runtime=60, wait=121, State="PREEMPTED"),
    waiting(7, 556, cancelled=900),
    ran(2, 721, "-d afterok:1", runtime=200, wait=279),
]


def test_preempted_attempts_become_one_job(queue):
    apart = queue(*ATTEMPTS)
    assert (column(apart, "depends_on")[8], column(apart, "eligible")[8]) == ("", EPOCH + 661)
    workload = merge_preempted(apart)
    expected = {
        "job_id": [1, 2, 3, 4, 5, 6, 7, 3],
        "runtime": [500, 200, 30, 500, 100, 100, 550, 100],
        "runtime_guessed": [False, False, False, True, False, False, True, False],
        "recorded_lost": [0, 100, 0, 0, 0, 0, 550, 0],
        "recorded_wait": [0, 1000 - 1 - 100, 0, 0, 2000, 300, -1, 120],
        "cancelled_after": [-1, -1, -1, -1, -1, -1, 894, -1],
        "depends_on": ["", "1", "", "", "2", "", "", ""],
    }
    assert workload.jobs.select(expected).to_pydict() == expected
    assert (workload.submit - EPOCH).tolist() == [0, 1, 2, 3, 4, 5, 6, 32]
    assert [rules(workload)[job][1] for job in "256"] == [None, None, 300]
    assert (workload.set_aside, workload.jobs_read) == ({"preempted_attempt": 3}, len(ATTEMPTS))
    assert [warning[:13] for warning in workload.warnings] == ["1 rows repeat"]
    assert merge_preempted(workload) is workload


@pytest.mark.parametrize("other", [{"User": "bo"}, {"Cluster": "b"}, {"Submit": 99 * int(DAY)}])
def test_another_job_with_the_same_id_is_no_attempt(queue, other):
    assert len(merge_preempted(queue(ran(1, 0, State="PREEMPTED"), ran(1, 500) | other))) == 2


SECRETS = "--gres=secretgres:1 -L secretware -C secretcpu*2&(secreta|secretb) -w secretnode --exclusive"
EVERYTHING = [
    *ATTEMPTS,
    ran("20_1", 800, f"-a 1-2%1 {SECRETS}", NodeList="secretnode", Reason="secretreason", Priority=5, NNodes=1),
    waiting("20_[2%1]", 800, cancelled=850),
    ran(22, 801, "-n8 -d afterany:20:5", wait=1400, NNodes=2),
]


def test_evidence_changes_nothing_else(queue):
    draw = random.Random(4)
    scrambled = [
        row
        | {"Priority": draw.choice([0, 9]), "Reason": draw.choice(["JobHeldUser", "DependencyNeverSatisfied"])}
        | ({"Start": row["Submit"] + draw.choice([0, 5000]), "NodeList": "None assigned"} if row["ElapsedRaw"] else {})
        for row in EVERYTHING
    ]
    one, other = (merge_preempted(queue(*rows)).jobs for rows in (EVERYTHING, scrambled))
    inputs = [name for name in one.column_names if not name.startswith("recorded_")]
    assert one["recorded_wait"] != other["recorded_wait"]
    assert one.select(inputs) == other.select(inputs)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_conversions_keep_every_column_and_anonymising_their_meaning(queue, tmp_path, ending):
    apart = queue(*EVERYTHING)
    workload = merge_preempted(apart)
    assert workload.column_names >= {"any_nodes", "exclusive", "other_options", "recorded_lost", "gres_secretgres"}
    write_workload(workload, tmp_path / f"a.{ending}")
    assert read_workload(tmp_path / f"a.{ending}").jobs.select(workload.jobs.column_names) == workload.jobs

    assert not any("left out" in note for note in write_workload(apart, tmp_path / f"b.{ending}", anonymize=True))
    jobs = merge_preempted(read_workload(tmp_path / f"b.{ending}")).jobs.to_pydict()
    assert not re.search("secret|ada", str(jobs))
    for name in ("runtime", "background", "other_options", "cancelled_after", "array_throttle", "recorded_wait"):
        assert jobs[name] == column(workload, name)
    assert (jobs["constraint"][-3], jobs["gres_1"][-3]) == ("feature1*2&(feature2|feature3)", 1)
    assert jobs["depends_on"][-1] == f"{jobs['job_id'][4]} {jobs['array'][-2]}"
    assert jobs["array"][-2] not in jobs["job_id"]


@pytest.mark.parametrize("ending", ["swf", "json"])
def test_formats_that_cannot_mark_a_job_that_never_started_leave_it_out(queue, tmp_path, ending):
    notes = write_workload(queue(ran(1, 0), waiting(2, 1)), tmp_path / f"a.{ending}")
    assert "1 jobs that never started" in notes[0]
    assert len(read_workload(tmp_path / f"a.{ending}")) == 1


def test_a_folder_stands_for_its_jobs(tmp_path):
    (tmp_path / "events.txt").write_text("Cluster|NodeName|Start|End|State|Reason|User\na|n1|1|2|DOWN|x|root\n")
    (tmp_path / "squeue.txt").write_text("JOBID|ST|SUBMIT_TIME|START_TIME|END_TIME|CPUS\n1|R|1|2|3|4\n")
    (tmp_path / "photo").write_bytes(bytes(range(256)))
    for find in (read_workload, jobs_file):
        with pytest.raises(InputError, match=r"jobs\.sacct"):
            find(tmp_path)
    (tmp_path / "acct.out").write_text(dump())
    assert (jobs_file(tmp_path).name, read_workload(tmp_path).name) == ("acct.out", tmp_path.name)
    (tmp_path / "old.out").write_text(dump())
    with pytest.raises(InputError, match=r"several dumps of sacct: 'acct\.out, old\.out'"):
        read_workload(tmp_path)
    (tmp_path / "20231114").write_text(logs.pbs(logs.JOBS))
    assert len(read_workload(tmp_path)) == len(logs.JOBS)
    (tmp_path / "jobs.sacct.gz").write_bytes(gzip.compress(dump({}, {"JobID": 2}).encode()))
    assert column(read_workload(tmp_path), "job_id") == [1, 2]


@pytest.mark.slow
def test_any_fields_and_any_damage_give_a_queue_or_a_message(read):
    junk = ["", "0", "Unknown", "None", "20_[1-3]", "2", "1+1", "9" * 18, "PENDING", "PREEMPTED", "a,b", "20_1+"]
    rows = [{"JobIDRaw": 30 + number, "Cluster": "a", "JobName": "x"} | row for number, row in enumerate(EVERYTHING)]
    table, draw, loaded = (
        [line.split("|") for line in dump(*rows).replace("a|s", "a&s").split("\n")],
        random.Random(5),
        0,
    )
    for _ in range(ROUNDS):
        kept = [place for place in range(len(table[0])) if draw.random() < 0.9]
        lines = [
            table[0],
            *([draw.choice(junk) if draw.random() < 0.004 else cell for cell in row] for row in table[1:]),
        ]
        text = "\n".join("|".join(row[place] for place in kept) for row in lines)
        try:
            workload = merge_preempted(read(text, format="sacct", whole_queue=True))
        except InputError:
            continue
        loaded += 1
        assert workload.jobs_read >= len(rows)
        assert not workload.column_names & {"start", "end", *(f"_{name}" for name in Notes._fields)}
    assert loaded > ROUNDS / 4
