import gzip

import pytest

from sim_engine import InputError, read_workload
from tests.support import logs

T = 1_700_000_000
TIMES = f"ctime={T} qtime={T + 5} etime={T + 7} start={T + 10} end={T + 110}"


def record(kind="E", job="1.srv", text="Resource_List.ncpus=2", times=TIMES):
    return f"11/14/2023 23:15:10;{kind};{job};user=ada queue=work {times} {text}\n"


def test_columns(read):
    text = (
        'account="a "big" one; user=eve" project=_pbs_project_default resvname=course Exit_status=-29 '
        "Resource_List.walltime=144:00:00 Resource_List.mem=30GB Resource_List.ncpus=26 Resource_List.ngpus=3 "
        "Resource_List.select=2:ncpus=13 Resource_List.nice=-5 resources_used.walltime=00:00:00"
    )
    workload = read(record(text=text))
    assert workload.jobs.to_pylist() == [
        {"job_id": 1, "submit": T + 5, "runtime": 100, "size": 26, "limit": 518400, "user": 1, "recorded_wait": 5}
        | {"eligible": T + 7, "user_name": "ada", "account": 'a "big" one; user=eve', "partition": "work"}
        | {"cluster": "srv"}
        | {"state": "TIMEOUT", "reservation": "course", "nodes": 2, "gpus": 3, "memory": 30 * 2**30, "nice": -5}
    ]
    assert workload.local_epoch == 3600


@pytest.mark.parametrize(
    ("text", "size", "nodes"),
    [
        ("Resource_List.select=2:ncpus=8+ncpus=4:mem=1gw", 20, 3),
        ("Resource_List.ncpus=1 Resource_List.nodes=1:ppn=4:avx", 4, 1),
        ("Resource_List.nodes=n1:ppn=2+n2+3:ppn=4#excl", 15, 5),
        ("Resource_List.nodes=3", 3, 3),
        ("Resource_List.procs=6 exec_host=a/0-3+b/0,2", 6, 2),
        ("exec_host=a/0+a/1+b/0", 3, 2),
        ("exec_host=a/0*13+a/1*13+b/0*0", 26, 2),
        ("exec_host=a/0-27 Resource_List.nodect=1:ppn=24:gpu=4", 28, 1),
    ],
)
def test_sizes(read, text, size, nodes):
    assert read(record(text=text)).jobs.select(["size", "nodes"]).to_pylist() == [{"size": size, "nodes": nodes}]


def test_every_job_is_accounted_for(read):
    text = "".join(record(kind, "1.srv") for kind in "QQSaeE") + record("L", "license") + record("U", "R9.srv")
    text += record("Q", "2.srv") + record("D", "2.srv") + record("Q", "3.srv") + record("S", "3.srv")
    text += record("Q", "4[].srv") + record("E", "4[1].srv") + record("E", "4[].srv", times="start=0")
    text += record("E", "5.srv", times=f"ctime={T} start=0 end={T}") + record("E", "1.srv")
    workload = read(text)
    assert workload.jobs["job_id"].to_pylist() == ["4[1]", "1"]
    assert workload.set_aside == {"array_parent": 1, "never_started": 2, "still_running": 1, "duplicate": 1}


def test_a_rerun_waits_from_the_end_of_its_first_run(read):
    last = record("E", times=f"ctime={T} etime=0 start={T + 200} end={T + 500}")
    jobs = read(record("S") + record("R") + record("S") + last).jobs.to_pydict()
    assert (jobs["submit"], jobs["runtime"], jobs["recorded_wait"]) == ([T + 5, T + 110], [100, 300], [5, 90])
    assert jobs["state"] == ["REQUEUED", ""]


def test_a_folder_of_daily_files(tmp_path):
    (tmp_path / "20231114").write_text(logs.pbs(logs.JOBS[:2]) + record("S", "13.server"))
    (tmp_path / "20231115.gz").write_bytes(gzip.compress(logs.pbs(logs.JOBS[2:]).encode()))
    (tmp_path / "20231116").write_text("")
    (tmp_path / "README").write_text("Our logs")
    workload = read_workload(f"{tmp_path}/")
    assert (logs.held(workload), workload.set_aside, workload.name) == (logs.expected(logs.JOBS), {}, tmp_path.name)
    assert "skipped: 'README'" in workload.warnings[0]
    (tmp_path / "20231116").write_text(record() + record()[:25])
    (tmp_path / "20231117").write_text("\n" + record().replace(f"end={T + 110}", ""))
    with pytest.raises(InputError, match="20231117, line 2: end is '', though the job has ended"):
        read_workload(tmp_path)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("L.mppwidth=128 L.mppnppn=4 L.ncpus=1 L.nodect=1 L.select=1 exec_host=login/3", (128, 32, 0)),
        ("L.mppwidth=10 L.mppdepth=6 L.mppnppn=4 L.nodes=1", (60, 3, 0)),
        ("L.mppwidth=48 L.mppnodect=2 exec_host=login/0", (48, 2, 0)),
        ("L.mppwidth=48 L.nodect=1 exec_host=login/0", (48, -1, 0)),
        ("L.size=96 exec_host=login/0", (96, -1, 0)),
        ("exec_host=a/0+b/0 exec_vnode=(a[0]:ncpus=4:ngpus=1+a[1]:ncpus=4)+(b:mem=1gb:ncpus=2:ngpus=2)", (10, 2, 3)),
        ("L.nodes=1:ppn=1 L.procs=6 exec_host=a/0-3+b/0-1", (6, 2, 0)),
        ("L.nodes=2 total_execution_slots=16 unique_node_count=2", (16, 2, 0)),
        ("resources_used.ncpus=12", (12, -1, 0)),
        ("exec_host=a/0-3 exec_gpus=a-gpu/1+a-gpu/0", (4, 1, 2)),
        ("L.select=2:ncpus=4:gpus=2 L.gpu=a100", (8, 2, 4)),
        ("L.nodes=2:ppn=4:gpus=2:shared", (8, 2, 4)),
        ("L.gres=gpu:2 exec_host=a/0+b/0", (2, 2, 4)),
    ],
)
def test_sizes_and_gpus_wherever_they_stand(read, text, wanted):
    (job,) = read(record(text=text.replace("L.", "Resource_List."))).jobs.to_pylist()
    assert (job["size"], job.get("nodes", -1), job.get("gpus", 0)) == wanted


@pytest.mark.parametrize(("used", "runtime"), [("00:00:40", 40), ("00:00:00", 100), ("01:00:00", 100)])
def test_time_in_suspension_is_no_run_time(read, used, runtime):
    text = record("z") + record("r") + record(text=f"Resource_List.ncpus=2 resources_used.walltime={used}")
    assert read(text).runtime.tolist() == [runtime]
