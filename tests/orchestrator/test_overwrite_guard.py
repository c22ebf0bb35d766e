"""No output replaces an input, another output or a study's record."""

import gzip
import os
from pathlib import Path

import pytest

from orchestrator.cli.overwrite_guard import check_output_path, guarding_outputs
from sim_engine import InputError
from tests.support.studies import run_here, write_study

POWER = "--set power.node_watts=100"
FILES = {
    "log.csv": "submit,runtime,size,limit\n2024-01-15T10:00:00,60,1,60\n",
    "prices.csv": "time,price\n2024-01-15 10:00,1\n2024-01-15 11:00,2\n",
    "caps.csv": "time,cap\n0,1000000\n",
    "failures.csv": "time,node\n5,0\n",
    "matrix.csv": "0,1\n1,0\n",
    "readings.csv": "time,node,heat\n0,a,1\n",
    "machine.yaml": "size: 4\n",
    "slurm.conf": "Include nodes.conf\nPartitionName=all Nodes=ALL Default=YES\n",
    "nodes.conf": "NodeName=n[1-2] CPUs=2\n",
    "run.yaml": "{}",
    "model.csv": "2",
    "mine.py": "from policies import order\nFACTOR = float(open('model.csv').read())\n"
    "@order\ndef mine(job):\n    return FACTOR * job.size\n",
}


@pytest.fixture
def files(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    yield
    assert {name: (tmp_path / name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("simulate log.csv --jobs-out out.csv", "log.csv"),
        (f"simulate log.csv {POWER} --set price.file=prices.csv --jobs-out out.csv", "prices.csv"),
        (f"simulate log.csv {POWER} --set power.cap_file=caps.csv --evalys out.csv", "caps.csv"),
        ("simulate log.csv --set failures.log=failures.csv --jobs-out out.csv", "failures.csv"),
        ("simulate log.csv --machine machine.yaml --plot out.svg", "machine.yaml"),
        ("simulate log.csv --slurm-conf slurm.conf --jobs-out out.csv", "nodes.conf"),
        ("simulate log.csv --plugin mine.py --jobs-out out.csv", "mine.py"),
        ("simulate log.csv --policy mine.py --jobs-out out.csv", "model.csv"),
        ("petri log.csv --timeline-out out.csv", "log.csv"),
        ("workflow run.yaml --machine-size 4 --jobs-out out.csv", "run.yaml"),
        ("network --job matrix:sizes=matrix.csv --links-out out.csv", "matrix.csv"),
        ("detect faults readings.csv --out out.csv", "readings.csv"),
        ("trace learn run.yaml --out out.yaml", "run.yaml"),
        ("trace convert log.csv out.csv", "log.csv"),
        ("trace generate log.csv out.csv", "log.csv"),
    ],
)
def test_an_input_is_kept_under_any_name(schedlab, files, command, victim, link):
    link(victim, out := command.split()[-1])
    assert f"Error: {out} is an input of this command." in schedlab(*command.split(), "--force", status=2).err
    assert os.path.samefile(out, victim)


def test_force_replaces_a_file_that_the_command_does_not_read(schedlab, files):
    Path("old.csv.gz").write_bytes(gzip.compress(b"old"))
    schedlab("trace", "convert", "log.csv", "old.csv.gz", "--force")
    schedlab("trace", "convert", "old.csv.gz", "new.csv")  # the last command's output is this one's input
    assert len(Path("new.csv").read_text().splitlines()) == 2


def test_two_outputs_are_not_one_file(schedlab, files):
    os.symlink(".", "here")
    assert "two outputs" in schedlab("detect", "generate", "a.csv", "--failures", "here/a.csv", status=2).err
    os.link("caps.csv", "b.csv")
    assert "two outputs" in schedlab("detect", "generate", "b.csv", "--failures", "caps.csv", "--force", status=2).err


def test_every_file_of_a_study_is_kept(schedlab, tmp_path):
    folder = run_here(write_study(tmp_path, search={"trials": 2}), tmp_path / "out").path
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    os.symlink(folder / "trials.parquet", "alias.parquet")
    for path in (*before, folder / "simulations/extra.parquet", folder / "report.html", Path("alias.parquet")):
        with pytest.raises(InputError, match="belongs to the results"), guarding_outputs():
            check_output_path(path, None, force=True)
    for command in (
        "rerun out 0 --jobs-out out/trials.parquet",
        "trace inspect generated --out out",
        "compare out out --out out/inputs",
    ):
        assert "belongs to the results" in schedlab(*command.split(), "--force", status=2).err
    assert {path: path.read_bytes() for path in before} == before

    Path("mine.csv").write_text("mine")
    assert "exists" in schedlab("rerun", "out", 0, "--jobs-out", "mine.csv", status=2).err
    for _ in range(2):
        schedlab("rerun", "out", 0, "--jobs-out", "out/mine.csv", "--force")


def test_the_end_of_a_file_is_never_just_aborted(schedlab, monkeypatch):
    monkeypatch.setattr("sim_engine.reliable_speedup", lambda keys: gzip.decompress(gzip.compress(b"text")[:-9]))
    message = schedlab("speedup", status=2).err
    assert "ends too early" in message
    assert "gzip.py" in message
