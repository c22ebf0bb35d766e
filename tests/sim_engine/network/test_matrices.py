"""Measured communication matrices."""

import gzip

import numpy as np
import pytest

from sim_engine import InputError
from sim_engine.base.files import open_file
from sim_engine.models.applications.expansion import prepare
from sim_engine.models.applications.matrices import read_matrix
from sim_engine.models.applications.settings import read_mix

SIZES = [[0, 1, 2], [3000, 4, 0], [0, 70, 8]]


def sent(sizes, **keys):
    """Bytes and messages between each pair."""
    mix = read_mix({"jobs": [{"skeleton": "matrix", "sizes": str(sizes)} | keys]})
    program = prepare(mix, 0)[0].program
    found = np.zeros((2, *[len(program.starts) - 1] * 2))
    np.add.at(found[0], (program.source, program.target), program.size)
    np.add.at(found[1], (program.source, program.target), 1)
    return found


@pytest.mark.parametrize(
    "content",
    [
        b"0,1,2\n3000,4,0\n0,70,8",
        b"\xef\xbb\xbfRun 7 of AMG;;\r\n\r\n0;1,0;2;\r\n3000;4;0;\r\n;;\r\n0;70;8;\r\n",
        b"# bytes\nRun 7\n 0 1  2\n3e3 4 0\n0 70 8\n",
        b",0,1,2\n0,0,1,2\n1,3000,4,0\n2,0,70,8\n",
        b"0,1,2\n0,1,2\n3000,4,0\n0,70,8\n",
        b'"V1"\t"V2"\t"V3"\n"a"\t0\t1\t2\n"b"\t3000\t4\t0\n"c"\t0\t70\t8\n',
        gzip.compress(b"0,1,2\n3000,4,0\n0,70,8", mtime=0),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    assert read_matrix(open_file("m.csv", tmp_path)).tolist() == SIZES


def test_messages_follow_the_counts(tmp_path):
    np.savetxt(sizes := tmp_path / "sizes.csv", SIZES, delimiter=",")
    np.savetxt(counts := tmp_path / "counts.csv", [[0, 1, 2], [30, 1, 3], [0, 10, 99]], delimiter=",")
    total = [[0, 1, 2], [3000, 0, 0], [0, 70, 0]]
    assert sent(sizes).tolist() == [total, [[0, 1, 1], [1, 0, 0], [0, 1, 0]]]
    assert sent(sizes, counts=str(counts)).tolist() == [total, [[0, 1, 2], [30, 0, 3], [0, 10, 0]]]
    assert sent(sizes, counts=str(counts), steps=15, size=200)[0, 1:, :2].tolist() == [[3000, 0], [0, 70]]
    for keys, message in [({"ranks": 4}, "the matrix has 3 ranks, not 4"), ({"steps": 2}, "the matrix has 1")]:
        with pytest.raises(InputError, match=message):
            sent(sizes, **keys)


@pytest.mark.parametrize(
    ("sizes", "counts", "message"),
    [
        ("", None, "has no rows of numbers"),
        ("0,7\n1,0\n5,5\n", None, "line 1: it has 2 values, and the file has 3 rows"),
        ("0,1,1\n1,0\n1,1,1\n", None, "line 2: it has 2 values"),
        ("0,1\n-1,0\n", None, "line 2: '-1' is not a plain number"),
        ("0,nan\n1,0\n", None, "line 1: 'nan' is not"),
        ("0,5\n,0\n", None, "line 2: '' is not"),
        ("0;1.000\n1;0\n", None, "line 1: '1.000' is not"),
        ('0,"1,000"\n1,0\n', None, "line 1: '1,000' is not"),
        ("0,7\n#DIV/0!,0\n", None, "line 2: '#DIV/0!' is not"),
        ("5,0\n0,5\n", None, "no rank sends to another"),
        ("0\n" * 5000, None, "4,096 ranks"),
        ("0,1\n1,0\n", "1\n", "has 1 ranks"),
        ("0,1\n1,0\n", "0,1\n0,0\n", "from rank 1 to rank 0 is 0"),
        ("0,1\n1,0\n", "0,1.5\n1,0\n", "from rank 0 to rank 1 is not a whole number"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(tmp_path, sizes, counts, message):
    (tmp_path / "sizes.csv").write_text(sizes)
    (tmp_path / "counts.csv").write_text(counts or "")
    with pytest.raises(InputError, match=message):
        sent(tmp_path / "sizes.csv", counts=counts and str(tmp_path / "counts.csv"))


@pytest.mark.parametrize("name", ["amg", "cg", "lulesh"])
def test_the_first_steps_of_a_measured_run_are_a_fair_sample(data, name):
    paths = [data / f"comm/{name}_p2p_{what}.csv" for what in ("size", "count")]
    if not paths[0].exists():
        pytest.skip("needs the folder comm")
    sizes, counts = (np.loadtxt(path, delimiter=",") * (1 - np.eye(64)) for path in paths)
    assert (sent(paths[0], scale=1e-3)[0] == np.round(sizes * 1e-3)).all()
    total, messages = sent(paths[0], counts=str(paths[1]), steps=20)
    assert abs(messages - counts * 20 / counts.max()).max() < 1
    assert total.sum() == pytest.approx(sizes.sum() * 20 / counts.max(), rel=0.02)
