from pathlib import Path

import pytest

from sim_engine import InputError
from sim_engine.logs.formats import sacct
from tests.support import logs

DAY = "2024-03-01T"
MIDNIGHT = 1709251200
PLAIN = {"JobID": "1", "Submit": f"{DAY}00:00:00", "Start": f"{DAY}00:01:00", "End": f"{DAY}00:11:00", "NCPUS": "8"}


def dump(*rows, **shared):
    rows = [PLAIN | shared | row for row in rows or [{}]]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return "\n".join("|".join(line) for line in [names, *([row.get(name, "") for name in names] for row in rows)])


def column(workload, name):
    return workload.jobs[name].to_pylist()


def test_columns(read):
    names = {"User": "ada", "Account": "physics", "Partition": "gpu", "QOS": "high", "Reservation": "course"}
    tres = "billing=9,bb/lua=2G,cpu=8,energy=5,gres/gpu:a100=2,gres/gpu:v100=1,gres/gpumem=9G,license/x=3,mem=62.50G"
    times = {"Eligible": f"{DAY}00:00:30", "Timelimit": "1-02:03:04", "State": "CANCELLED by 1300"}
    workload = read(dump(**names, **times, AllocTRES=tres, NNodes="2", ReqCPUS="1", ConsumedEnergy="1.5K"))
    assert workload.jobs.to_pylist() == [
        {"job_id": 1, "submit": MIDNIGHT, "runtime": 600, "size": 8, "limit": 93784, "user": 1, "recorded_wait": 60}
        | {"eligible": MIDNIGHT + 30, "user_name": "ada", "account": "physics", "partition": "gpu", "qos": "high"}
        | {"state": "CANCELLED", "reservation": "course", "nodes": 2, "gpus": 3, "memory": 62.5 * 2**30}
        | {"burst_buffer": 2**31, "energy": 1500, "license_x": 3}
    ]
    assert (workload.machine_size, workload.local_epoch) == (8, 0)


def test_what_was_allocated_wins_over_what_was_asked(read):
    given = ["cpu=8,mem=2G", "cpu=8", ""]
    rows = [{"JobID": str(number), "AllocTRES": tres} for number, tres in enumerate(given)]
    workload = read(dump(*rows, NCPUS="", ReqTRES="cpu=1,mem=1G"))
    assert (column(workload, "size"), column(workload, "memory")) == ([8, 8, 1], [2**31, 2**30, 2**30])


def test_every_row_is_accounted_for(read):
    rows = [{"JobID": name} for name in ("1", "1.batch", "1.0", "2_3", "2_3.extern", "4+0", "4+1", "4+1.0")]
    rows += [
        {"JobID": "5_[4-9%2]", "State": "PENDING", "Start": "Unknown", "End": "Unknown"},
        {"JobID": "6", "Start": "None", "State": "CANCELLED by 0"},
        {"JobID": "7", "End": PLAIN["Start"], "NodeList": "None assigned"},
        {"JobID": "8", "State": "RUNNING"},
        {"JobID": "9", "End": "Unknown"},
        {"JobID": "10", "End": PLAIN["Start"]},
        {"JobID": "11", "NCPUS": "0.00K"},
    ]
    workload = read(dump(*rows, State="COMPLETED"))
    assert column(workload, "job_id") == ["1", "2_3", "4+0", "4+1"]
    assert workload.set_aside == {"job_step": 4, "never_started": 3, "still_running": 2, "no_runtime": 1, "no_size": 1}
    assert workload.jobs_read == len(rows)


def test_a_row_of_several_tasks(read, monkeypatch):
    workload = read(dump({"JobID": "5_[1,4-8:2%2]"}, {"JobID": "6"}))
    assert column(workload, "job_id") == ["5_1", "5_4", "5_6", "5_8", "6"]
    assert "1 rows stand for several tasks of an array; they count as 4 jobs" in workload.warnings
    for tasks in ("5_[1-999999999]", "5_[3-1]", "5_[1,3"):
        with pytest.raises(InputError, match="line 2: JobID"):
            read(dump(JobID=tasks))


def test_requeued_jobs_stay_and_overlapping_dumps_do_not(read):
    again = {"Submit": PLAIN["End"], "Start": f"{DAY}00:12:00", "End": f"{DAY}00:13:00", "State": "COMPLETED"}
    text = dump({"State": "REQUEUED"}, again, {"Cluster": "b"}, Cluster="a")
    workload = read(f"{text}\n{text}")
    assert (workload.runtime.tolist(), workload.set_aside) == ([600, 600, 60], {"duplicate": 3})
    tasks = read(dump(*({"JobID": name} for name in ("1_2", "2_1", "1_2", "12_1"))))
    assert (column(tasks, "job_id"), tasks.set_aside) == (["2_1", "1_2", "12_1"], {"duplicate": 1})
    assert "mixes 2 clusters ('a, b')" in workload.warnings[0]


@pytest.mark.parametrize("name", ["Timelimit", "TimelimitRaw"])
def test_limits(read, name):
    words = [
        "UNLIMITED",
        "Partition_Limit",
        "Partition_limit",
        "INVALID",
        "",
        "30" if name == "TimelimitRaw" else "30:00",
        "05:30",
        "2-03",
        "2-03:04",
    ]
    workload = read(dump(*({"JobID": str(number), name: word} for number, word in enumerate(words))))
    assert workload.limit.tolist() == [183840] * 5 + [1800, 330, 183600, 183840]
    assert column(workload, "limit_unknown") == [True] * 5 + [False] * 4


def test_a_bare_timelimit_needs_a_unit(read):
    with pytest.raises(InputError, match="line 2: Timelimit is '30', without a unit"):
        read(dump(Timelimit="30"))
    assert read(dump(Timelimit="30"), mapping={"limit": "Timelimit:min"}).limit.tolist() == [1800]


def test_elapsed_wins_over_a_change_of_the_clocks(read):
    workload = read(dump(Elapsed="01:10:00"))
    assert workload.runtime.tolist() == [4200]
    assert "the clocks changed" in workload.warnings[0]
    assert read(dump(Suspended="00:04:00")).runtime.tolist() == [360]


def test_free_text(read):
    text = dump({"JobName": 'a|"b|c', "User": "ada"}, {"JobID": "2", "JobName": "#", "User": "bo"})
    assert column(read(text), "user_name") == ["ada", "bo"]
    assert column(read(text, mapping={"job_class": "JobName"}), "job_class") == ['a|"b|c', "#"]
    with pytest.raises(InputError, match=r"line 2: .* Any of JobName, Comment may hold the delimiter"):
        read(dump(JobName="a|b", Comment="c"), mapping={"job_class": "JobName"})
    with pytest.raises(InputError, match=r"line 2: .* has 11 fields"):
        read(dump({}, {"JobID": "2"}, JobName="x").replace("x\n", "x"))


@pytest.mark.parametrize("after", [{}, {"User": "ada"}])
def test_line_breaks_in_submit_line(read, after):
    rows = [{"SubmitLine": "sbatch --wrap 'a\n\n  b | c'"} | after, {"JobID": "2", "SubmitLine": "x\ny"} | after]
    assert column(read(dump(*rows)), "job_id") == [1, 2]
    with pytest.raises(InputError, match="line 7: NCPUS is 'many'"):
        read(dump(*rows, {"JobID": "3", "NCPUS": "many"}))
    with pytest.raises(InputError, match=r"line 7: '3\|2024' has 2 fields"):
        read(dump(*rows) + "\n3|2024")


FIXED = """\
       JobID  Partition              Submit    Elapsed      NCPUS      State  AllocTRES
------------ ---------- ------------------- ---------- ---------- ---------- ----------
16325776_10+ general-c+ 2024-03-01T00:00:00   00:10:00          4 OUT_OF_ME+ billing=4+
16325776_10+            2024-03-01T00:00:00   00:10:00          4 CANCELLED+ cpu=4,mem+
16325776_10+ general-c+ 2024-03-01T00:00:00   00:10:00          4 CANCELLED+ billing=4+
16261988.ba+            2024-03-01T00:00:00   00:10:00          4  COMPLETED cpu=4,mem+
"""


def test_values_that_a_fixed_width_cuts(read):
    workload = read(FIXED)
    assert (column(workload, "state"), workload.set_aside) == (["OUT_OF_MEMORY", "CANCELLED"], {"job_step": 2})
    assert "cut values of Partition, TRES short" in workload.warnings[0]
    with pytest.raises(InputError, match=r"line 3: .* may be a job or a step"):
        read(FIXED.replace("Partition", "  JobName"))
    with pytest.raises(InputError, match=r"line 4: .* does not line up"):
        read(FIXED.replace("+            2024", "+ 2024", 1))


def test_without_a_header(read):
    names = [*PLAIN, "Partition"]
    text = "# from the login node\n" + dump({"Partition": "a"}, {"JobID": "2"}).partition("\n")[2].removesuffix("|")
    for columns in (names, ", ".join(names).lower(), "JobID%20," + ",".join(names[1:])):
        assert column(read(text, columns=columns), "partition") == ["a", ""]
    with pytest.raises(InputError, match=r"has no header\. Name its columns in order with --columns"):
        read(text)
    with pytest.raises(InputError, match=r"line 2: .* has 6 fields, and the columns given are 8"):
        read(text, columns=[*names, "QOS", "User"])
    assert len(read(logs.sacct(logs.JOBS), columns=list(logs.sacct_fields(logs.JOBS[0])))) == 4


@pytest.mark.parametrize(
    "text",
    [
        "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode \n"
        "------------ ---------- ---------- ---------- ---------- ---------- -------- \n"
        "1                  wrap     normal       root          1  COMPLETED      0:0 \n",
        "JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode|\n1|wrap|normal|root|1|COMPLETED|0:0|\n",
        dump(Submit="Ystday 12:00"),
        dump(AllocTRES="cpu=four"),
    ],
    ids=["default", "parsable", "relative times", "bad TRES"],
)
def test_a_dump_that_cannot_be_replayed_is_answered_with_the_command(read, text):
    with pytest.raises(InputError) as error:
        read(text)
    assert str(error.value).endswith(sacct.COMMAND)


def test_the_manual_gives_the_same_command():
    assert sacct.COMMAND in (Path(__file__).parents[3] / "docs" / "guide" / "logs.md").read_text()


def test_a_thousands_point_is_not_taken_for_a_fraction(read):
    with pytest.raises(InputError, match=r"line 2: ElapsedRaw is '1\.284', but sacct prints whole seconds"):
        read(dump({"ElapsedRaw": "1.284"}))


@pytest.mark.parametrize("tasks", ["5_[1-1000]", "5_[1,3,5...]", "5_[1-10+"])
def test_an_array_that_was_cancelled_in_the_queue_is_one_row(read, tasks):
    """Older versions give such a row the time of cancelling as its start and its end."""
    workload = read(dump({}, {"JobID": tasks, "End": PLAIN["Start"], "State": "CANCELLED by 1"}, User="ada"))
    assert workload.set_aside == {"no_runtime": 1}


def test_a_shortened_list_of_tasks_is_not_taken_for_a_step(read):
    with pytest.raises(InputError, match=r"line 3: JobID .* no whole list of tasks"):
        read(dump({}, {"JobID": "5_[1,3,5...]"}))


def test_memory_per_cpu_is_unknown_without_a_count_of_cpus(read):
    rows = [f"{job}|{DAY}00:00:00|00:10:00|2|{asked}" for job, asked in enumerate(["1Gc", "1Gn"])]
    assert column(read("\n".join(["JobID|Submit|Elapsed|NNodes|ReqMem", *rows])), "memory") == [0, 2**31]


def test_a_mapped_start_gives_the_run_time(read):
    text = dump(Began=f"{DAY}00:02:00", Suspended="00:01:00")
    workload = read(text, mapping={"start": "Began"})
    assert (workload.runtime.tolist(), column(workload, "recorded_wait")) == ([480], [120])


def test_a_column_of_ones_own_does_not_replace_a_field_of_that_name(read):
    workload = read(dump(Priority="7"), mapping={"jobid": "Priority"})
    assert (column(workload, "job_id"), column(workload, "jobid")) == ([1], [7])


def test_steps_in_another_table_are_set_aside(read):
    text = dump({}, {"JobID": "1.batch"}, {"JobID": "1.0"}, Wait="60")
    assert read(text).set_aside == read(text, format="sacct").set_aside == {"job_step": 2}


def test_added_columns_hide_none_of_the_dumps_own(read):
    workload = read(dump({}, {"JobID": "1.0"}, TimelimitRaw="30", AllocTRES="cpu=8,mem=1G", Wait="1", gpu_count="2"))
    wanted = {"limit": 1800, "memory": 2**30, "recorded_wait": 60, "gpus": 2}
    assert (workload.jobs.select(wanted).to_pylist(), workload.set_aside) == ([wanted], {"job_step": 1})


@pytest.mark.parametrize(
    "gpus",
    [{"AllocGRES": "gpu:4"}, {"ReqGRES": "gpu:a100:4"}, {"AllocTRES": "cpu=8,gres/gpu:a100=3,gres/gpu:v100=1"}],
    ids=str,
)
def test_gpus(read, gpus):
    assert column(read(dump(NNodes="1", **gpus)), "gpus") == [4]


def test_a_job_that_has_started_was_eligible_by_then(read):
    workload = read(dump({"Eligible": f"{DAY}00:00:30"}, {"JobID": "2", "Eligible": f"{DAY}09:00:00"}))
    assert column(workload, "eligible") == [MIDNIGHT + 30, -1]


@pytest.mark.parametrize(
    "name", [b"caf\xe9 au la", "\xe9\xe9\xe9\xe9\xe9".encode()[:9] + b"+", "a\u4e2d\u4e2d\u4e2d".encode()[:9] + b"+"]
)
def test_odd_bytes_at_a_fixed_width(read, name):
    text = FIXED.replace("Partition", "  JobName").replace("0+ ", "00 ").encode().replace(b"general-c+", name)
    assert read(text).size.tolist() == [4]


def test_a_dump_that_has_been_through_a_script(read):
    text = dump({}, {"JobID": "2"}, ReqMem="1Gc", AllocTRES="cpu=8,gres/gpu=1")
    renamed = text.replace("JobID", "job_id").replace("ReqMem", "Req Mem").replace("AllocTRES", "alloc_tres")
    assert read(renamed).jobs == read(text.replace("\n1|", "\n1.0|").replace("\n2|", "\n2.0|")).jobs == read(text).jobs


def test_times_with_zones_give_right_waits_across_a_change_of_the_clocks(read):
    times = {"Submit": "2024-03-31T01:59:00+0100", "Start": "2024-03-31T03:01:00+0200", "End": "2024-03-31T01:02:00Z"}
    workload = read(dump(**times))
    assert (column(workload, "recorded_wait"), workload.runtime.tolist(), workload.utc_offset) == ([120], [60], 3600)
