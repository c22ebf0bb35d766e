"""sacct escapes nothing, so its text columns may hold the delimiter and line breaks."""

import random

import pytest

from sim_engine import InputError
from sim_engine.logs.formats import sacct
from sim_engine.tables import lines
from sim_engine.tables.free_text import RowRepairer
from tests.support import logs

TEXTS = ["JobName", "Constraints", "SubmitLine", "Comment", "AdminComment", "WorkDir"]
WORDS = ["intel", "amd", "a b", "", "'", '"', "x=1", "ls -l", "\xe9", "\udcff", "\t", "\x0b", "\u2028", "$(x)", ","]
COLUMNS = "recorded_wait", "nodes", "memory", "user_name"


def text(draw, name, marks):
    words = [draw.choice(WORDS) + draw.choice(marks) for _ in range(draw.choice([0, 0, 1, 2, 30]))]
    return ("/home" if name == "WorkDir" else "x") + "".join(words) + "y"


def dump(draw, jobs, marks):
    """The columns in any order. The first two rows are plain, as most of a real dump's are."""
    names = [*logs.sacct_fields(jobs[0]), *draw.sample(TEXTS, draw.randint(1, len(TEXTS)))]
    draw.shuffle(names)
    rows = [
        logs.sacct_fields(job) | {name: text(draw, name, marks if number > 1 else [""]) for name in TEXTS}
        for number, job in enumerate(jobs)
    ]
    end = draw.choice(["\n", "|\n"])
    table = [names, *([str(row[name]) for name in names] for row in rows)]
    return "".join("|".join(row) + end for row in table).encode(errors="surrogateescape")


@pytest.mark.parametrize("marks", [["|"], ["\n", "\r"], ["|", "|", "\n"]], ids=repr)
def test_any_text_in_any_order_of_columns(read, marks):
    jobs = [logs.job(number, user=["ada", "bo"][number % 2]) for number in range(11, 17)]
    for seed in range(40):
        workload = read(dump(random.Random(seed), jobs, marks))
        assert logs.held(workload, *COLUMNS) == logs.expected(jobs, *COLUMNS), seed


def test_rows_that_break_across_runs(read, monkeypatch):
    monkeypatch.setattr(lines, "_PIECE", 300)
    monkeypatch.setattr(lines, "_RUN", 300)
    jobs = [logs.job(number) for number in range(1, 40)]
    header, *rows = logs.sacct(jobs).splitlines()
    content = f"{header}|Comment|WorkDir\n" + "".join(f"{row}|a|b\nc|/d\n|e\n" for row in rows)
    assert logs.held(read(content)) == logs.expected(jobs)
    with pytest.raises(InputError, match="line 119: NCPUS is 'x'"):
        read(content + rows[0].replace("|8|", "|x|") + "|a|/b")


HEADER = "JobID|JobName|User|Comment|Submit|Elapsed|NCPUS\n"
TAIL = "2024-03-01T10:00:00|00:10:00|4\n"


def test_a_name_between_two_texts_is_known_from_other_rows_or_left_empty(read):
    workload = read(f"{HEADER}1|a|ada|c|{TAIL}2|a|b|ada|c|{TAIL}3|a|b|bo|c|{TAIL}")
    assert workload.jobs["user_name"].to_pylist() == ["ada", "ada", ""]
    assert "in 1 rows, from line 4 on" in workload.warnings[0]


@pytest.mark.parametrize(
    "rows",
    [f"1|a|ada|c|{TAIL[:-1]}2|a|ada|c|{TAIL}", f"1|a|ada\n2|a|ada|c|{TAIL}", f"1|a|ada|{TAIL}2|a|ada|{TAIL}"],
    ids=["two on a line", "cut short", "a column too few"],
)
def test_free_text_swallows_no_job(read, rows):
    with pytest.raises(InputError, match=r"line 2: .* fields, and the header has 7"):
        read(HEADER + rows)


def test_mending_in_bulk_gives_what_mending_one_by_one_does():
    jobs, in_bulk = [logs.job(number, user=["ada", "bo"][number % 2]) for number in range(11, 41)], 0
    for seed in range(30):
        draw = random.Random(seed)
        header, *rows = dump(draw, jobs, ["|"]).replace(b"|\n", b"\n").decode("ascii", "ignore").split("\n")
        names, rows = header.split("|"), [row.replace("|x=1|", "|2024-03-01T10:00:00|") for row in rows]
        wanted = draw.sample(names, draw.randint(1, 4))
        repairer = RowRepairer(names, "|", sacct.free_text(names, "|", {}), wanted, may_lack_last=False)
        rows = [row for row in rows if row.count("|") >= len(names)] * 2
        for row, mended in zip(rows, repairer._layout.mended(rows), strict=True):
            if mended is not None:
                assert (mended.split("|"), repairer.doubtful_lines) == (repairer._cells(0, row), [])
                in_bulk += 1
    assert in_bulk > 200
