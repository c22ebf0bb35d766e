import gzip
import io
import os
import threading
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_engine import InputError, read_workload
from tests.support import logs

CLEAN = logs.table(logs.JOBS)
ODD = "when,took,asked,width,ram,scratch,Kind\n1500,2,1:00:00,4,2,7,ai\n2500,0.5,90,1,1T,,\n"
MAPPING = {"submit": "when:ms", "runtime": "took:h", "limit": "asked:min", "size": "WIDTH", "memory": "ram:GB"}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Jobs of 2023, all users\n\n" + CLEAN,
        "# exported today\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n"),
        CLEAN.replace(",", " , ").replace("\n", ",\n"),
        CLEAN.replace(",", ", ").replace(" 90,", " 1.5 hours,"),
        CLEAN.replace("Job ID", "JOB_ID").rstrip(),
        CLEAN.replace("\n", ",remark\n").replace("0,remark", '0,"two\nlines, ""quoted"""'),
        "\n".join(CLEAN.splitlines()[row] for row in (0, 1, 2, 0, 3, 4)),
        gzip.compress(CLEAN.encode()),
    ],
    ids=lambda _: "",
)
def test_files_as_people_save_them(read, content):
    assert read(content).jobs == read(CLEAN).jobs


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(CLEAN,)).start()
    assert logs.held(read_workload(tmp_path / "pipe")) == logs.expected(logs.JOBS)


def test_a_mapping_with_units_and_further_columns(read):
    workload = read(ODD, mapping=MAPPING | {"tapes": "scratch", "job_class": "Kind"})
    assert workload.jobs.to_pydict() == {
        "job_id": [1, 2],
        "submit": [1.5, 2.5],
        "runtime": [7200, 1800],
        "size": [4, 1],
        "limit": [3600, 5400],
        "user": [-1, -1],
        "job_class": ["ai", ""],
        "memory": [2**31, 2**40],
        "tapes": [7, 0],
    }
    assert workload.local_epoch is None
    assert "the size of its largest job" in workload.warnings[0]
    assert read(ODD.partition("\n")[2], columns="submit,runtime,a,size,b,c,d").size.tolist() == [4, 1]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (ODD, {}, "--map submit=COLUMN --map runtime=COLUMN --map size=COLUMN"),
        (ODD, {"mapping": MAPPING | {"runtime": "tok"}}, "no column is called 'tok'.*Did you mean 'took'"),
        (ODD, {"mapping": MAPPING | {"runtime": "took:GB"}}, "'GB' is not a unit of runtime"),
        (ODD, {"mapping": MAPPING | {"tapes": "Kind"}}, "line 2: Kind is 'ai', which is not a number"),
        (ODD, {"mapping": {"=cmd": "took"}}, "cannot name a column"),
        (ODD, {"mapping": ["runtime"]}, "the mapping is"),
        (ODD, {"format": "sact"}, "Did you mean 'sacct'"),
        (ODD, {"flops": 0}, "flops is 0"),
        (logs.swf(logs.JOBS), {"format": "swf", "columns": "a,b"}, "Leave out --columns"),
        ("submit,runtime,size\n01/02/2024 10:00,5,1", {}, "line 2: submit is '01/02/2024 10:00'"),
        ("submit,runtime,size\n2023-02-30 10:00:00,5,1", {}, "line 2: submit is '2023-02-30 10:00:00'"),
        ("submit,runtime,size\n1700000000000,5,1", {}, "--map runtime=runtime:ms"),
        ("submit,runtime,size\n45244.93,5,1", {}, "a spreadsheet's count of days"),
        ("job,submit,runtime,size\n1,0,5,1\nTotal,0,5,1", {}, "line 3: job is 'Total', so the row is not a job"),
        ("submit,runtime_min,size\n0,1_0,1", {}, "line 2: runtime_min is '1_0'"),
        ("submit,runtime,size\n0,12:30,1", {}, "line 2: runtime is '12:30'"),
        ("submit;runtime;size\n0;1,234;1", {}, "line 2: runtime is '1,234'"),
        ("submit;runtime;size\n0;1.234;1", {}, "the points in runtime may mark thousands or decimals"),
        ("submit,start,end,runtime,size\n45244.5,45244.5,45244.75,21600,1", {}, "a spreadsheet's count of days"),
        ("// by hand\n" + logs.batsim(logs.JOBS), {}, "line 1, column 1: this is not valid JSON"),
        ("submit,runtime,size\n0,5,1\n\n0,5,1.5", {}, "line 4: size is '1.5', which is not a whole number"),
        ("submit,runtime,size\n0,5,1\n0,5", {}, "line 3: '0,5' has 2 fields, and the header has 3"),
        ('submit,runtime,size,x\n0,5,1,"a\nb"\n0,5,1,"c', {}, "line 4: its quotes do not pair up"),
        ("submit,runtime,Run time,size\n0,5,6,1", {}, "both 'runtime' and 'Run time' could be the runtime"),
        ("submit,runtime,size\n", {}, "holds no jobs"),
    ],
    ids=lambda _: "",
)
def test_bad_input(read, content, options, words):
    with pytest.raises(InputError, match=words):
        read(content, **options)


def test_doubtful_columns_are_pointed_out(read):
    warnings = " ".join(read("submit,runtime,limit,nodes,mem,x\n0,3000,3600,2,4000,1", mapping={"gpu": "x"}).warnings)
    for words in ("--map memory=mem:MB", "size is its nodes", "if you meant gpus"):
        assert words in warnings
    assert "points in runtime are read as decimal" in read("submit;runtime;size\n0.25;1.500;1").warnings[0]


def test_every_row_is_accounted_for(read):
    rows = ["5,6,9,1,done", "5,,,1,", "5,0,8,1,", "5,6,NA,1,", "5,6,9,1,Running", ",6,9,1,", "5,6,6,1,", "5,6,9,,"]
    workload = read("submit,start,end,procs,status\n" + "\n".join(rows))
    reasons = {"never_started": 2, "still_running": 2, "no_submit": 1, "no_runtime": 1, "no_size": 1}
    assert (workload.set_aside, workload.jobs_read) == (reasons, len(rows))


def test_zones(read):
    workload = read("submit,start,runtime,size\n2024-03-31T01:59:00+01:00,2024-03-31T03:01:00+02:00,1 days 00:00:05,1")
    assert (workload.submit[0], workload.runtime[0], workload.local_epoch) == (1711846740, 86405, 3600)
    assert workload.jobs["recorded_wait"].to_pylist() == [120]


def test_eighteen_numbers_are_swf_unless_the_header_disagrees(read):
    rest, row = ",".join(f"x{number}" for number in range(13)), "\n1,2,3,4,5" + ",-1" * 13
    assert read(f"job,submit,wait,runtime,procs,{rest}{row}").jobs["queue"].to_pylist() == [-1]
    other = read(f"procs,runtime,submit,wait,job,{rest}{row}")
    assert (other.size[0], other.runtime[0], other.submit[0]) == (1, 2, 3)


def test_parquet_of_other_tools(read):
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    columns = {
        "job_id": [7.0, 8.0],
        "submit_time": pa.array([noon, noon], pa.timestamp("ns", "+02:00")),
        "start_time": [noon + timedelta(seconds=1.5), None],
        "run_time": [timedelta(minutes=2), None],
        "cores": pa.array([4, 2], pa.uint8()),
        "user": pa.array(["ada", None]).dictionary_encode(),
        "hosts": [[1], [2]],
    }
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    for content in (file.getvalue(), gzip.compress(file.getvalue())):
        workload = read(content)
        wanted = {"job_id": 7, "submit": noon.timestamp(), "runtime": 120, "limit": 120, "size": 4}
        assert logs.held(workload, "recorded_wait", "user_name") == [
            wanted | {"recorded_wait": 1.5, "user_name": "ada"}
        ]
        assert (workload.set_aside, workload.local_epoch) == ({"never_started": 1}, 7200)
    with pytest.raises(InputError, match="the column 'hosts' holds list"):
        read(file.getvalue(), mapping={"nodes": "hosts"})
    with pytest.raises(InputError, match="row 1: user is 'ada'"):
        read(file.getvalue(), mapping={"nodes": "user"})


def test_raw_alcf(read):
    header = (
        "JOB_NAME,COBALT_JOBID,MACHINE_NAME,QUEUED_TIMESTAMP,START_TIMESTAMP,END_TIMESTAMP,USERNAME_GENID,"
        "PROJECT_NAME_GENID,QUEUE_NAME,WALLTIME_SECONDS,RUNTIME_SECONDS,NODES_USED,NODES_REQUESTED,CORES_USED,LOCATION,"
        "ELIGIBLE_WAIT_SECONDS,GPUS_REQUESTED\n"
    )
    row = (
        "9.polaris,0,polaris,2024-03-01 00:00:00,2024-03-01 00:01:40.500000,2024-03-01 00:11:40,0012345678901234567890,"
        f'77,prod,3600.0,599.5,128.0,100.0,8192.0,"{"x3001c0s1b0n0," * 12_000}",40.5,-1\n'
    )
    workload = read(header + row + row)
    assert workload.jobs.to_pylist() == [
        {"job_id": "9.polaris", "submit": 1709251200, "runtime": 599.5, "size": 128, "limit": 3600, "user": 1}
        | {"recorded_wait": 100.5, "eligible": 1709251260, "user_name": "0012345678901234567890", "account": "77"}
        | {"partition": "prod", "cluster": "polaris", "nodes": 128}
    ]
    assert workload.set_aside == {"duplicate": 1}


def test_alibaba_pods(read):
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,pod_phase,creation_time,deletion_time,scheduled_time\n"
    workload = read(
        header + "a,3100,2,1,460,LS,Running,0,50,0\nb,8000,0,4,1000,BE,Failed,1,9,3\nc,1,1,0,0,BE,Pending,2,9,"
    )
    jobs = workload.jobs.to_pydict()
    assert (jobs["size"], jobs["gpus"], jobs["runtime"], jobs["memory"]) == ([4, 8], [0.46, 4], [50, 6], [2**21, 0])
    assert workload.set_aside == {"never_started": 1}


@pytest.mark.parametrize(
    ("headings", "values", "wanted"),
    [
        ("cpu_count,gpu_count,node_count", "16,2,1", (16, 1, 2)),
        ("nodes,Requested cores,Allocated cores,n_gpu", "2,10,16,4", (16, 2, 4)),
        ("num_nodes,ppn,gpus_per_node", "2,8,2", (16, 2, 4)),
        ("cpus,nodes,gres", '16,2,"gpu:a100:2,nvme:1"', (16, 2, 4)),
        ("cpus,gres", "16,gpu", (16, -1, 1)),
        ("cpus,alloc_tres", '16,"cpu=16,gres/gpu:1g.5gb=2,gres/gpu=2,gres/gpumem=8G"', (16, -1, 2)),
        ("cpus,nodes,gpu", "16,n[01-02],A100", (16, -1, 0)),
    ],
)
def test_sizes_and_gpus_by_other_headings(read, headings, values, wanted):
    (job,) = read(f"submitted_at,runtime,{headings}\n0,5,{values}").jobs.to_pylist()
    assert (job["size"], job.get("nodes", -1), job.get("gpus", 0)) == wanted


def test_a_wall_time_that_was_used_is_no_limit(read):
    workload = read("submit,walltime,walltime_req,cpus\n0,50,600,1")
    assert (workload.runtime.tolist(), workload.limit.tolist()) == ([50], [600])
    used = read("submit,start,end,walltime,cpus\n1,1,51,50,1\n1,1,71,70,1")
    assert used.jobs["limit_unknown"].to_pylist() == [True, True]
    assert read("submit,start,end,walltime,cpus\n1,1,51,50,1\n1,1,71,90,1").limit.tolist() == [50, 90]


def test_time_in_suspension_is_no_run_time(read):
    assert read("submit,start,end,suspended,cpus\n1,1,601,00:04:00,1").runtime.tolist() == [360]


def test_decimal_commas_between_semicolons(read):
    more = "".join(f";x{number}" for number in range(8))
    workload = read(
        f";submit;runtime;size{more}\n" + "".join(f"0;{row};2,0{';0,5' * 8}\n" for row in ("0;1,5", "1;1,250"))
    )
    assert (workload.runtime.tolist(), workload.size.tolist()) == ([1.5, 1.25], [2, 2])


@pytest.mark.parametrize(
    ("key", "meant"), [("wait", "recorded_wait"), ("Wait", "recorded_wait"), ("user_name", "user")]
)
def test_a_key_that_would_lose_the_waits_or_the_users_is_refused(read, key, meant):
    text = "submit,runtime,size,x\n0,10,1,7\n1,10,1,8"
    with pytest.raises(InputError, match=f"'{key}' is not a key .* --map {meant}=x"):
        read(text, mapping={key: "x"})
    assert read(text, mapping={meant: "x"}).jobs[meant].to_pylist() == [7, 8]
