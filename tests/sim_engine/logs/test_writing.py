import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_engine import InputError, generate_workload, read_workload, write_workload
from tests.support import logs
from tests.support.workloads import plain_digest

ENDINGS = ["parquet", "swf", "json", "csv", "swf.gz", "csv.xz", "json.bz2", "parquet.gz"]
SAMPLES = Path(__file__).parents[2] / "samples"
LOG = """\
id,submit,wait,runtime,limit,size,user,account,partition,state,memory,license_secretware,depends_on,cluster,uid
secret_1,1700000000.25,3,10.1,,2,secretada,=secret(),secretq,COMPLETED,3221225472,1,,secreta,987654
secret_2,1700000005,,20,30,3,secretbo,'secret,secretq,secretive,0,0,secret_1 secret_9,secretb,987655
secret_2,1700000006,1,30,30,1,,,,FAILED,1,0,secret_1,secreta,987654
secret_4,1700000007,1,0,30,1,,,,FAILED,0,0,,secreta,987654
"""


@pytest.fixture(scope="module")
def workload(read):
    return replace(read(LOG, 7, mapping={"secret_number": "uid"}), synthetic=True, local_epoch=-3600.5)


def facts(workload):
    return plain_digest(workload), workload.machine_size, workload.synthetic, workload.local_epoch


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_keeps_the_replay_and_the_labels(workload, tmp_path, ending):
    plain = replace(generate_workload(50), synthetic=False)
    for number, original in enumerate((workload, plain, replace(plain, local_epoch=0.0))):
        write_workload(original, tmp_path / f"{number}.{ending}")
        again = read_workload(tmp_path / f"{number}.{ending}")
        assert facts(again) == facts(original)
        assert ("limit_unknown" in again.jobs.column_names) == (original is workload)
    assert len(list(tmp_path.iterdir())) == 3


def test_parquet_loses_nothing(workload, tmp_path):
    for original in (workload, workload.window(1700000005, 1700000006, 100, 100)):
        assert write_workload(original, tmp_path / "a.parquet", force=True) == []
        again = read_workload(tmp_path / "a.parquet")
        assert again.__getstate__() == original.__getstate__() | {"name": "a.parquet", "log_users": None}
    smaller = read_workload(tmp_path / "a.parquet", 3)
    assert (smaller.machine_size, len(smaller)) == (3, 3)
    write_workload(workload, tmp_path / "b.parquet")
    assert read_workload(tmp_path / "b.parquet", 2).set_aside == {"no_runtime": 1, "larger_than_machine": 1}


def test_csv_keeps_every_column_and_runs_no_formula(workload, tmp_path):
    assert write_workload(workload, tmp_path / "a.csv") == ["CSV cannot hold the count of rows set aside; Parquet can"]
    assert '''"'=secret()"''' in (tmp_path / "a.csv").read_text()
    assert read_workload(tmp_path / "a.csv").jobs.to_pydict() == workload.jobs.to_pydict()
    head, _, rows = (tmp_path / "a.csv").read_text().partition("\n")
    (tmp_path / "a.csv").write_text(head.replace("schedlab_", "Schedlab ") + ",Remarks\n" + rows.replace("\n", ",ok\n"))
    assert facts(read_workload(tmp_path / "a.csv")) == facts(workload)


def test_swf_says_what_it_loses(workload, tmp_path):
    notes = " ".join(write_workload(workload, tmp_path / "a.swf"))
    for words in (
        "job_id, account, partition became",
        "1 jobs lose a dependency",
        "user_name, cluster, license_secretware",
    ):
        assert words in notes
    assert (tmp_path / "a.swf").read_text().splitlines()[-3:-1] == [
        "1 1700000000.25 3 10.1 2 -1 -1 2 -1 1572864 1 1 1 -1 -1 1 -1 -1",
        "2 1700000005 -1 20 3 -1 -1 3 30 -1 0 2 2 -1 -1 1 1 -1",
    ]
    assert read_workload(tmp_path / "a.swf").jobs["depends_on"].to_pylist() == ["", "1", "1"]


@pytest.mark.parametrize(("version", "kind"), [(4, "delay"), (5, "DelayProfile")])
def test_batsim_versions(workload, tmp_path, version, kind):
    assert f"for Batsim {version}" in write_workload(workload, tmp_path / "a.json", batsim_version=version)[0]
    content = json.loads((tmp_path / "a.json").read_text())
    assert [(job["id"], job.get("walltime")) for job in content["jobs"]] == [("1", None), ("2", 30), ("3", 30)]
    assert (content["nb_res"], content["profiles"][content["jobs"][0]["profile"]]) == (7, {"type": kind, "delay": 10.1})


@pytest.mark.parametrize("ending", ["parquet", "swf", "json", "csv.gz"])
def test_anonymising_leaves_no_name(workload, tmp_path, ending):
    path = tmp_path / f"secret.{ending}"
    with_uids = replace(workload, jobs=workload.jobs.set_column(5, "user", [[987654, 987655, -1]]))
    assert "left out secret_number" in write_workload(with_uids, path, anonymize=True)[0]
    content = gzip.decompress(path.read_bytes()) if ending.endswith("gz") else b""
    if ending == "parquet":
        jobs = pq.read_table(path).to_pydict()
        content = str(jobs).encode()
        assert (jobs["account"], jobs["depends_on"]) == (["account1", "account2", ""], ["", "1", "1"])
    assert not re.search(rb"(?i)secret|98765", content + path.read_bytes())
    assert facts(read_workload(path)) == facts(workload)


def test_nothing_is_overwritten(workload, tmp_path):
    (tmp_path / "a.swf").write_text("mine")
    for name, words in {"a.swf": "exists", "a.txt": "must end in", "a.swf/b.swf": "cannot be written"}.items():
        with pytest.raises(InputError, match=words):
            write_workload(workload, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("ending", ["parquet", "swf", "json", "csv"])
def test_files_of_format_1_still_open(ending):
    workload = read_workload(SAMPLES / f"workload-1.{ending}")
    assert (workload.machine_size, workload.synthetic, workload.local_epoch) == (8, True, 3600)
    assert workload.jobs.select(["submit", "runtime", "limit", "size", "user"]).to_pydict() == {
        "submit": [0, 5.5],
        "runtime": [10, 20],
        "limit": [30, 30],  # the first job requests no time
        "size": [2, 8],
        "user": [1, 2],
    }


@pytest.mark.parametrize(
    ("ending", "old", "new"),
    [("swf", "format 1", "format 2"), ("json", '"version": 1', '"version": 2'), ("csv", ",1\n", ",2\n")],
)
def test_a_later_format_is_refused(read, ending, old, new):
    with pytest.raises(InputError, match=r"version.* 2.*this schedlab reads"):
        read((SAMPLES / f"workload-1.{ending}").read_text().replace(old, new))


def test_parquet_that_was_changed(tmp_path):
    table, path = pq.read_table(SAMPLES / "workload-1.parquet"), tmp_path / "a.parquet"
    changes = {
        "format version 2": table.replace_schema_metadata({"schedlab.workload": '{"version": 2}'}),
        "metadata is damaged": table.replace_schema_metadata({"schedlab.workload": "[]"}),
        "column size is missing, has gaps": table.set_column(3, "size", [pa.array([1, None])]),
    }
    for words, changed in changes.items():
        pq.write_table(changed, path)
        with pytest.raises(InputError, match=words):
            read_workload(path)
    as_table = read_workload(path, format="table")
    assert (as_table.set_aside, as_table.synthetic) == ({"no_size": 1}, True)


@pytest.mark.parametrize(("ending", "anonymize"), [("parquet", True), ("swf", False)])
def test_a_dependency_on_a_repeated_id_stays_with_the_latest_run(read, tmp_path, ending, anonymize):
    rows = ["a,0,5,1,", "a,1,50,1,", "b,2,5,1,a", "a,3,5,1,", ",4,5,1,", "c,5,5,1,"]
    log = read("\n".join(["id,submit,runtime,size,depends_on", *rows]))
    write_workload(log, tmp_path / f"a.{ending}", anonymize=anonymize)
    assert read_workload(tmp_path / f"a.{ending}").jobs["depends_on"].to_pylist() == ["", "", "2", "", "", ""]


@pytest.mark.parametrize(
    ("content", "offset"),
    [
        ("submit,runtime,size\n2024-01-15T10:00:00+01:00,5,1", 3600),
        ("Submit (UTC),runtime,size\n2024-01-15 10:00:00,5,1", 0),
        ("submit,runtime,size\n1700000000,5,1", 0),
        ("submit,runtime,size\n2024-01-15 10:00:00,5,1", None),
        ("submit,runtime,size\n17,5,1", None),
        (logs.sacct(logs.JOBS), None),
        (logs.sacct(logs.JOBS, raw=True), 0),
        (logs.pbs(logs.JOBS), -5 * 3600),
        (logs.batsim(logs.JOBS), 0),
        ("; UnixStartTime: 1700000000\n; TimeZoneString: Europe/Berlin\n1 0 0 9 2" + " -1" * 13, 3600),
    ],
    ids=lambda _: "",
)
def test_a_logs_zone_is_known_and_kept(read, tmp_path, content, offset):
    workload = read(content)
    assert (workload.utc_offset, workload.from_slurm) == (offset, content.startswith("JobID"))
    for ending in ("parquet", "csv", "swf", "json"):
        write_workload(workload, tmp_path / f"out.{ending}")
        again = read_workload(tmp_path / f"out.{ending}")
        assert (again.utc_offset, again.local_epoch) == (offset, workload.local_epoch)
        assert ending in ("swf", "json") or again.from_slurm == workload.from_slurm


def test_anonymising_hides_arrays_and_offered_partitions_and_keeps_their_meaning(read, tmp_path):
    rows = ["7001_1|long|sbatch x", "7001_2|short|sbatch -p spare,short,long x", "7005|short|sbatch x"]
    workload = read(
        "JobID|Partition|SubmitLine|Submit|Elapsed|NCPUS\n" + "".join(f"{row}|5|00:10:00|1\n" for row in rows)
    )
    write_workload(workload, tmp_path / "out.parquet", anonymize=True)
    jobs = read_workload(tmp_path / "out.parquet").jobs.to_pydict()
    assert (jobs["array"], jobs["partition"]) == ([1, 1, -1], ["partition1", "partition2", "partition2"])
    assert jobs["partitions"] == ["", "partition3,partition2,partition1", ""]
