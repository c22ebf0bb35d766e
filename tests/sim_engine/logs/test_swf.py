import bz2
import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim_engine import InputError, read_workload
from sim_engine.tables import lines


def row(job=1, submit=0, wait=-1, run=100, allocated=2, requested=2, limit=200, status=1, user=7):
    return f"{job} {submit} {wait} {run} {allocated} -1 -1 {requested} {limit} -1 {status} {user} 1 1 1 -1 -1 -1"


ROWS = [row(1, 0), row(2, 5, run=50.5, requested=-1, allocated=3, user=92605928607567), row(3, 9, requested=4)]
CLEAN = "; MaxNodes: 2\n; MaxProcs: 8\n" + "\n".join(ROWS) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "log.swf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_workload(path, **options)

    return read


def test_fields(read):
    workload = read(CLEAN)
    assert workload.machine_size == 8
    assert workload.size.tolist() == [2, 3, 4]  # requested if positive, else allocated
    assert workload.runtime.tolist() == [100, 50.5, 100]
    assert workload.jobs["user"].to_pylist() == [7, 92605928607567, 7]
    assert workload.user_number.tolist() == [0, 1, 0]
    assert workload.warnings == ()


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN.encode(), mtime=0),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n \n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.lower(),
        "; Queue; user; size\n" + "; Note: 1 of many\n" * 300 + CLEAN,
        "JobID,Submit,W,R,NCPUS" + ",x" * 13 + "\n; MaxProcs: 8\n" + "\n".join(ROWS).replace(" ", ","),
        "job submit wait runtime procs\n" + CLEAN,
        "My log of 2024\n" + CLEAN,
        "; caf\xe9\n".encode("latin-1") + CLEAN.encode(),
        CLEAN.replace("; MaxProcs: 8", "   ;     MaxProcs: 8 (2, 6)\n; MaxProcs: 4"),
        CLEAN.replace("-1\n", "-1 {1,2} q_1d 1:ppn=64#excl\n"),
        CLEAN.replace("-1\n", "-1 ; a remark\n"),
        "; MaxProcs: 8\n" + "\n".join(ROWS).replace(" ", ";"),
        "; MaxProcs: 8\n" + "\n".join(ROWS).replace(" ", ", "),
    ],
    ids=lambda _: "",
)
def test_files_as_people_save_them(read, content):
    workload = read(content)
    assert (workload.jobs, workload.machine_size) == (read(CLEAN).jobs, 8)


def test_every_row_is_accounted_for(read):
    rows = [row(1, run=0), row(2, run=-1, submit=-1), row(3, requested=-1, allocated=-1), row(4, requested=9)]
    rows += [row(5, submit=-1), row(6, status=5), row(7, status=2), row(8, status=0)]
    workload = read("; MaxProcs: 8\n" + "\n".join(rows))
    assert workload.set_aside == {"no_runtime": 2, "no_size": 1, "negative_submit": 1, "larger_than_machine": 1}
    assert (workload.jobs_read, workload.jobs["job_id"].to_pylist()) == (8, [6, 7, 8])


def test_rows_are_sorted_stably(read):
    workload = read("; MaxProcs: 8\n" + "\n".join([row(9, 5), row(2, 5), row(3, 1), row(1, 5)]))
    assert workload.jobs["job_id"].to_pylist() == [3, 9, 2, 1]


def test_machine_size(read):
    assert read(CLEAN.replace("; MaxProcs: 8", "; MaxProcs: -1")).machine_size == 2
    assert read(CLEAN.replace("MaxProcs: 8", "MaxProcs: 1,024")).machine_size == 1024
    assert read(CLEAN, machine_size=3).set_aside == {"larger_than_machine": 1}
    inferred = read("\n".join([row(1, 0, wait=0), row(2, 0, wait=50), row(3, 0, wait=100, requested=3)]))
    assert inferred.machine_size == 5
    assert "does not state the machine's size" in inferred.warnings[0]


def test_warnings(read):
    workload = read("; MaxProcs: 8\n" + "\n".join([row(limit=-1), row()]))
    assert workload.limit.tolist() == [200, 200]
    assert "1 of 2 jobs request no time" in workload.warnings[1]
    assert "1 rows repeat the job number" in workload.warnings[0]


@pytest.mark.parametrize("good_rows", [0, 30_000])
@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (row(run="1O0"), r"field 4 \(run time\) is '1O0', which is not a number"),
        (row(job="x"), r"field 1 \(job number\) is 'x'"),
        (row(submit="nan"), r"field 2 \(submit time\) is 'nan'"),
        (row(limit="1e400"), r"field 9 \(requested time\)"),
        (row(requested=2.5), r"field 8 .* not a whole number"),
        (row(run="1,5"), r"field 4 \(run time\) is '1,5'"),
        ("4 10 0 100", "has 4 fields"),
    ],
)
def test_a_bad_row_names_its_line(read, bad, words, good_rows):
    with pytest.raises(InputError, match=rf"log.swf, line {good_rows + 3}: .*{words}"):
        read("; MaxProcs: 8\n\n" + (row() + "\n") * good_rows + bad + "\n" + row())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no jobs"),
        ("; MaxProcs: 8\n", "holds no jobs"),
        ("some prose\n" * 50, "line 1"),
        (row(run=0), r"no row can be replayed \(no_runtime: 1\)"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("1" * (3 << 20), "line 1: it is longer"),
    ],
    ids=lambda _: "",
)
def test_files_that_are_not_logs(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_unpacked_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINES", 1000)
    with pytest.raises(InputError, match="exceeds 1,000 lines"):
        read(gzip.compress(b"\n" * 2000))


def test_missing_files(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'kth-sp2'"):
        read_workload("kth-sp")
    with pytest.raises(InputError, match="cannot be read"):
        read_workload(tmp_path)


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.text(" \t\n;,.-+e019x\xa0", max_size=6))
@pytest.mark.slow
def test_damage_gives_a_workload_or_a_clear_error(tmp_path_factory, place, removed, inserted):
    path = tmp_path_factory.mktemp("damaged") / "log.swf"
    path.write_text(CLEAN[:place] + inserted + CLEAN[place + removed :])
    try:
        outcome = read_workload(path).name
    except InputError as error:
        outcome = str(error)
    assert "log.swf" in outcome


def test_optional_fields(read):
    def line(job, used, asked, partition, preceding, think):
        return f"{job} 0 0 9 2 -1 {used} 2 9 {asked} 1 1 1 1 1 {partition} {preceding} {think}\n"

    jobs = read(
        line(1, 5, 10, 0, -1, -1) + line(2, 5, -1, 3, 1, 60) + line(3, "nan", "inf", -1, -1, -1)
    ).jobs.to_pydict()
    assert (jobs["memory"], jobs["partition"]) == ([20480, 10240, 0], ["0", "3", ""])
    assert (jobs["depends_on"], jobs["think_time"]) == (["", "1", ""], [0, 60, 0])
    filler = read("".join(line(job, -1, 2**31, -1, 1, 1) for job in range(3)))
    assert filler.jobs.column_names == read(CLEAN).jobs.column_names
    assert "memory is not in KB" in filler.warnings[0]


@pytest.mark.parametrize(
    ("header", "submit", "epoch"),
    [
        ("", 5, None),
        ("; UnixStartTime: 0", 5, None),
        ("; UnixStartTime: 0", 1_600_000_000, 0),
        ("; UnixStartTime: 1600000000\n; TimeZone: 3600\n; TimeZoneString: Europe/Stockholm", 5, 1_600_007_200),
        ("; UnixStartTime: 1600000000\n; TimeZone: -3600\n; TimeZoneString: ../nowhere", 5, 1_599_996_400),
    ],
)
def test_local_epoch(read, header, submit, epoch):
    assert read(f"{header}\n{row(submit=submit)}").local_epoch == epoch


@pytest.mark.parametrize("separator", [" ", ",", ";"])
@pytest.mark.parametrize("odd", [row(2) + row(3), row(2, run="1 200")], ids=["two rows", "a gap in a number"])
def test_a_row_with_more_fields_than_the_first_is_pointed_out(read, odd, separator):
    rows = "\n".join([row(1), odd, row(4)]).replace(" ", separator)
    (warning,) = read(f"; MaxProcs: 8\n{rows}").warnings
    assert warning.startswith("1 rows have more fields than the first job, from line 3 on")


@pytest.mark.parametrize(
    ("rows", "runtimes"),
    [
        ([(1, 0, 200, 1), (1, 0, 120, 2), (1, -1, 80, 3)], [200]),
        ([(1, 0, 120, 2), (1, -1, 80, 4), (1, 0, 200, 0)], [200]),
        ([(1, 0, -1, 1), (1, 0, 120, 2), (1, -1, 80, 3)], [200]),
        ([(1, 0, 100, 2), (2, 5, 7, 1), (1, -1, 20, 2), (1, 500, 80, 3)], [200, 7]),
        ([(1, 0, 120, 2), (1, -1, 80, 3), (1, 900, 10, 2), (1, -1, 5, 4)], [200, 15]),
        ([(1, 0, 120, 2), (2, 1, 80, 3), (3, 2, 5, 4)], [120, 80, 5]),
    ],
    ids=["summary first", "summary last", "empty summary", "no summary", "number used again", "exit codes"],
)
def test_the_pieces_of_a_job_are_one_job(read, rows, runtimes):
    workload = read("\n".join(row(job, submit, run=run, status=status) for job, submit, run, status in rows))
    assert workload.runtime.tolist() == runtimes
    assert (workload.jobs_read, workload.set_aside.get("partial_run", 0)) == (len(rows), len(rows) - len(runtimes))


def test_another_users_job_is_no_piece(read):
    assert len(read("\n".join([row(1), row(1, 5, status=2, user=8)]))) == 2
