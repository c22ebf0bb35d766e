"""Bare times are read in the unit that the file shows, or refused with the option that names it."""

import io
import random
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_engine import InputError

T = 1_709_287_200
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "min": 1 / 60, "h": 1 / 3600}


def some_jobs(seed=0, timeouts=True):
    draw, jobs = random.Random(seed), []
    for number in range(30):
        limit, submit, wait = 3600 * draw.choice([1, 2, 12]), T + 9000 * number, 900 * draw.randint(1, 9)
        runtime = limit if timeouts and number % 7 == 0 else 900 * draw.randint(1, limit // 900 - 1)
        times = {"submit": submit, "start": submit + wait, "end": submit + wait + runtime}
        jobs.append(times | {"wait": wait, "runtime": runtime, "limit": limit})
    return jobs


def table(jobs, columns, origin=0):
    """`columns` has words such as `runtime:ms`, or `runtime:ms:heading`."""
    parts = [(*word.split(":"), word.split(":")[0])[:3] for word in columns.split()]
    since = dict.fromkeys(["submit", "start", "end"], origin)
    rows = [[round((job[key] - since.get(key, 0)) * PER_SECOND[unit], 6) for key, unit, _ in parts] for job in jobs]
    return "\n".join(
        [",".join(name for *_, name in parts) + ",cpus", *(",".join(map(str, row)) + ",4" for row in rows)]
    )


def check(workload, jobs, columns, origin=0):
    assert workload.submit.tolist() == pytest.approx([job["submit"] - origin for job in jobs], abs=1e-3)
    assert workload.runtime.tolist() == pytest.approx([job["runtime"] for job in jobs], abs=1e-3)
    for key, name in {"limit": "limit", "wait": "recorded_wait"}.items():
        if f"{key}:" in columns:
            assert workload.jobs[name].to_pylist() == pytest.approx([job[key] for job in jobs], abs=1e-3)


@pytest.mark.parametrize(
    ("columns", "origin"),
    [
        *((f"submit:{unit} start:{unit} end:{unit}", 0) for unit in ("ms", "us", "ns")),
        *((f"submit:s start:s end:s runtime:{unit} wait:{unit}", 0) for unit in PER_SECOND),
        ("submit:ms:submit_sec start:ms end:ms runtime:s limit:s", 0),
        ("submit:s start:s end:s runtime:s:runtime_min", 0),
        ("submit:ms start:ms end:ms runtime:s:runtime_sec", T - 60),
        ("submit:ms start:ms end:ms runtime:s", T - 60),
        ("submit:s start:s end:s runtime:ms", T - 60),
        ("submit:ms runtime:ms limit:ms", 0),
        ("submit:ns runtime:ns wait:ns", 0),
        ("submit:ms runtime:s limit:min:limit_min", 0),
        ("submit:s runtime:s limit:min:time_limit", 0),
        ("submit:s runtime:s limit:h:walltime", 0),
        ("submit:s runtime:s limit:ms", 0),
        ("submit:s runtime:s limit:s:limit_hours", 0),
        ("submit:s runtime:s limit:s:limit_min", 0),
    ],
)
def test_units_that_the_file_settles(read, columns, origin):
    jobs = some_jobs()
    check(read(table(jobs, columns, origin)), jobs, columns, origin)


@pytest.mark.parametrize(
    ("columns", "word"),
    [
        ("submit:s runtime:ms", "milliseconds"),
        ("submit:s runtime:us", "microseconds"),
        ("submit:s runtime:ns", "nanoseconds"),
        ("submit:s runtime:ms limit:s", "milliseconds"),
        ("submit:s runtime:s:runtime_hours", "seconds"),
        ("submit:s runtime:s limit:min", "minutes"),
        ("submit:s runtime:s limit:h", "hours"),
        ("submit:s runtime:s limit:ms", "milliseconds"),
    ],
)
def test_the_option_that_a_refusal_names_mends_it(read, columns, word):
    jobs = some_jobs(timeouts=False)
    with pytest.raises(InputError, match=f"is in {word}, give") as error:
        read(table(jobs, columns))
    key, column = shlex.split(re.search(r"--map (\S+?)[.,] ", str(error.value))[1])[0].split("=")
    check(read(table(jobs, columns), mapping={key: column}), jobs, columns)


def test_a_whole_table_in_milliseconds_is_refused_for_all_its_columns(read):
    with pytest.raises(InputError, match="runtime=runtime:ms, and likewise for those of submit, limit that"):
        read(table(some_jobs(), "submit:ms runtime:ms limit:ms", T - 60))


@pytest.mark.parametrize("seed", range(5))
def test_seconds_are_left_alone(read, seed):
    columns, jobs = "submit:s start:s end:s wait:s runtime:s limit:s", some_jobs(seed)
    workload = read(table(jobs, columns, T - 60), 64)
    check(workload, jobs, columns, T - 60)
    assert workload.warnings == ()


def test_long_jobs_and_soft_limits_are_no_wrong_unit(read):
    assert read("submit,runtime,size,limit\n0,1000,4,100\n2000,1000,4,100").limit.tolist() == [100, 100]
    assert read("submit,runtime,size,limit\n0,5000000,4,60-00:00:00").runtime.tolist() == [5e6]
    assert read("submit,runtime,size\n0,5000000,4", mapping={"runtime": "runtime:s"}).runtime.tolist() == [5e6]


def test_raw_columns_of_sacct_against_their_values(read):
    rows = [f"1|{T}|{T}|{T + 7200}|7200000|7200|TIMEOUT|4", f"2|{T}|{T}|{T + 600}|600000|3600|COMPLETED|4"]
    workload = read("\n".join(["JobID|Submit|Start|End|ElapsedRaw|TimelimitRaw|State|NCPUS", *rows]))
    assert (workload.runtime.tolist(), workload.limit.tolist()) == ([7200, 600], [7200, 3600])


def parquet(durations, about=None, **more):
    columns = {"id": ["a", "b"], "submission_time": pa.array([T * 1000, T * 1000 + 7_200_000], pa.timestamp("ms"))}
    jobs = pa.table(columns | {"duration": durations, "cpu_count": [16, 16]} | more)
    file = io.BytesIO()
    pq.write_table(jobs.cast(jobs.schema.set(2, jobs.field(2).with_metadata(about or {}))), file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "runtimes"),
    [
        (parquet([3_600_000, 1_800_000]), [3600, 1800]),
        (parquet([3600, 1800]), [3600, 1800]),
        (parquet([3000, 1000], cpu_capacity=[2e3, 2e3]), [3, 1]),
        (parquet([60, 30], {"unit": "minutes"}), [3600, 1800]),
        (parquet(pa.array([3600 * 10**9, 10**9], pa.duration("ns"))), [3600, 1]),
    ],
    ids=["as the timestamps", "seconds", "OpenDC", "metadata", "duration type"],
)
def test_parquet(read, content, runtimes):
    workload = read(content)
    assert (workload.runtime.tolist(), workload.size.tolist()) == (runtimes, [16, 16])


def test_short_jobs_in_milliseconds(read):
    def log(runtime):
        return "submit,runtime,cpus\n" + "".join(f"{T + 600 * job},{runtime(job)},4\n" for job in range(2000))

    with pytest.raises(InputError, match=r"times what the machine can do\. If runtime is in milliseconds"):
        read(log(lambda job: 200_001 + job), 8)
    with pytest.raises(InputError, match="If runtime is in milliseconds"):
        read(log(lambda job: 1000 * (200 + job % 50)))
    assert len(read(log(lambda job: 200_001 + job), 2000)) == 2000
