"""Every reader against an obvious writer, and against damage."""

import gzip
import io
import re
from datetime import datetime

import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_engine import InputError
from sim_engine.tables import lines
from tests.support import logs
from tests.support.logs import JOBS, expected, held

pytestmark = pytest.mark.filterwarnings("error")
few = settings(max_examples=40)
WRITERS = {
    "sacct": logs.sacct,
    "sacct, raw": lambda jobs: logs.sacct(jobs, raw=True, memory="cpu"),
    "sacct, fixed": lambda jobs: logs.sacct(jobs, None),
    "pbs": logs.pbs,
    "torque": lambda jobs: logs.pbs(jobs, torque=True),
    "csv": logs.table,
    "csv, quoted": lambda jobs: logs.table(jobs, ";", '"', dates=True),
    "swf": logs.swf,
    "batsim": logs.batsim,
}
JUNK = st.one_of(
    st.text(" \t\n|,;:.-+_[]=\"'{}#*/e0159KMx\xa0\u0663", max_size=4),
    st.sampled_from(["9" * 30, "9" * 400, "1e999", "nan", "null", "[]", "true", "\ufeff", "None", "0x1F"]),
)


@few
@given(
    logs.jobs,
    st.sampled_from(["|", ";", "\t", ",", "^", "@@", "§", None]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["tres", "total", "cpu", "node", "flag"]),
)
def test_sacct_in_every_spelling(read, jobs, delimiter, trailing, header, raw, memory):
    header |= delimiter is None
    text = logs.sacct(jobs, delimiter, trailing, header, raw=raw, memory=memory)
    workload = read(text, 10**6, columns=None if header else list(logs.sacct_fields(jobs[0], raw)))
    columns = "recorded_wait", "nodes", "memory", "gpus", "user_name"
    assert held(workload, *columns) == expected(jobs, *columns)


@few
@given(logs.jobs, st.booleans())
@pytest.mark.slow
def test_pbs_and_torque(read, jobs, torque):
    workload, columns = read(logs.pbs(jobs, torque)), ("recorded_wait", "nodes", "memory", "gpus", "user_name")
    assert held(workload, *columns) == expected(jobs, *columns)
    assert workload.local_epoch == -5 * 3600


@few
@given(logs.jobs, st.sampled_from(",;\t|"), st.sampled_from(["", '"']), st.booleans())
def test_tables(read, jobs, delimiter, quote, dates):
    columns = "recorded_wait", "memory", "user_name"
    assert held(read(logs.table(jobs, delimiter, quote, dates)), *columns) == expected(jobs, *columns)


@few
@given(logs.jobs, st.sampled_from([" ", "   ", "\t", " \t ", ","]), st.sampled_from(["delay", "DelayProfile"]))
def test_swf_and_batsim(read, jobs, gap, kind):
    assert held(read(logs.swf(jobs, gap)), "recorded_wait", "memory") == expected(jobs, "recorded_wait", "memory")
    assert held(read(logs.batsim(jobs, kind))) == expected(jobs)


@pytest.mark.parametrize("name", WRITERS)
def test_a_log_in_many_runs(read, monkeypatch, name):
    """Runs of a few lines meet every boundary that a large log does."""
    monkeypatch.setattr(lines, "_PIECE", 700)
    monkeypatch.setattr(lines, "_RUN", 700)
    jobs = [logs.job(number, gpus=number // 40) for number in range(1, 60)]
    text = WRITERS[name](jobs)
    assert held(read(gzip.compress(text.replace("\n", "\r\n").encode()))) == expected(jobs)
    if name != "batsim":
        rows = text.splitlines()
        rows[50] = re.sub(r"\b(17000\d{4})\d|(2023-11)-", r"\1\2x", rows[50])
        with pytest.raises(InputError, match=r"my\.log, line 51: .*x"):
            read("\n".join(rows))


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=80)
@given(st.floats(0, 1), st.integers(0, 6), JUNK)
@pytest.mark.slow
def test_damage_is_refused_or_harms_only_its_own_job(read, name, share, removed, inserted):
    text = WRITERS[name](JOBS)
    place = int(share * len(text))
    touched = text[text.rfind("\n", 0, place) + 1 : text.find("\n", place + removed) % (len(text) + 1)]
    try:
        workload = read(text[:place] + inserted + text[place + removed :], 10**6)
    except InputError as error:
        message = str(error)
    else:
        if re.search(r"[Jj]ob ?ID|---|jobs|profiles|Max", touched):
            return
        found = [row | {"job_id": str(row["job_id"])} for row in held(workload)]
        intact = [row for row in expected(JOBS) if not re.search(rf"(?<![\d:-]){row['job_id']}\b(?![:-])", touched)]
        assert [row for row in intact if row | {"job_id": str(row["job_id"])} not in found] == []
        assert workload.jobs_read == len(JOBS) or workload.warnings or re.search("[#;]", inserted) or "\n" in touched
        return
    assert "my.log" in message
    assert "\n" not in message
    if name != "batsim" and place > text.index("\n", len(text) // 2):
        assert re.search(r"line \d", message)


def slow_sacct(text):
    """The canonical spelling only, one field at a time."""

    def moment(field):
        return (datetime.strptime(field, "%Y-%m-%dT%H:%M:%S") - logs.EPOCH).total_seconds()

    def seconds(field):
        days, _, rest = field.rpartition("-")
        hours, minutes, rest = rest.split(":")
        return ((int(days or 0) * 24 + int(hours)) * 60 + int(minutes)) * 60 + int(rest)

    def size(job):
        return int(job["NCPUS"]) or int(re.search(r"cpu=(\d+)", job["AllocTRES"])[1])

    header, *rows = (line.split("|") for line in text.splitlines())
    jobs = [dict(zip(header, row, strict=True)) for row in rows]
    return sorted((moment(job["Submit"]), seconds(job["Elapsed"]), size(job)) for job in jobs)


@settings(max_examples=120)
@given(st.data())
@pytest.mark.slow
def test_changed_digits_are_read_as_a_slow_reader_does(read, data):
    text = list(logs.sacct(JOBS))
    for place in data.draw(
        st.lists(st.sampled_from([at for at, mark in enumerate(text) if mark.isdigit()]), max_size=4)
    ):
        text[place] = data.draw(st.sampled_from("0123456789"))
    try:
        workload = read("".join(text), 10**6)
    except InputError as error:
        message = str(error)
    else:
        found = set(zip(workload.submit, workload.runtime, workload.size, strict=True))
        assert found <= set(slow_sacct("".join(text)))
        assert workload.jobs_read == len(JOBS)
        return
    assert re.search(r"line \d: (Submit|Start|End|Elapsed|Timelimit) is", message)


@settings(max_examples=60)
@given(st.floats(0, 0.999), st.binary(min_size=1, max_size=3))
def test_damaged_parquet(read, share, inserted):
    file = io.BytesIO()
    table = pyarrow.csv.read_csv(io.BytesIO(logs.table(JOBS).encode()))
    pyarrow.parquet.write_table(table, file, write_page_checksum=True)
    content, place = file.getvalue(), int(share * file.tell())
    try:
        outcome = read(content[:place] + inserted + content[place + len(inserted) :]).name
    except InputError as error:
        outcome = str(error)
    assert "my.log" in outcome
