import functools
import gzip
import http.server
import threading

import pytest

from orchestrator.cli.trace import get
from sim_engine import InputError, read_workload
from sim_engine.logs.catalogue import CATALOGUE, locate

LOG = gzip.compress(b"; MaxProcs: 4\n1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 -1 -1 -1\n")
FILE = CATALOGUE["kth-sp2"].file


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The folder that a server on loopback offers as the archive's folder for KTH."""
    folder = tmp_path / "archive" / "l_kth_sp2"
    folder.mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("SCHEDLAB_ARCHIVE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SCHEDLAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("SCHEDLAB_DATA", raising=False)
        yield folder
        server.shutdown()


def test_downloads_once_with_credit(archive, capsys):
    (archive / FILE).write_bytes(LOG)
    assert len(read_workload("kth-sp2")) == 1
    assert "Lars Malinowsky" in capsys.readouterr().err
    (archive / FILE).unlink()
    assert len(read_workload("KTH-SP2")) == 1


def test_get_gives_path_credit_and_terms(archive, tmp_path, capsys):
    (archive.parent / "philly_df_schedule.csv").write_text(",run_time,wait_time,submit_time,gpu_num\n0,5,0,0,8\n")
    for downloads in (True, False):
        get("Philly")
        out, err = capsys.readouterr()
        assert out == f"{tmp_path}/cache/logs/philly_df_schedule.csv\n"
        assert ("Credit: Microsoft" in err, "Terms: " in err, "Downloading" in err) == (True, True, downloads)
    assert read_workload("philly").size.tolist() == [8]
    with pytest.raises(InputError, match="Did you mean 'philly'"):
        get("phily")
    with pytest.raises(InputError, match="no download address"):
        get("theta-2022")


def test_plain_text_that_is_cut_short_is_not_kept(archive, tmp_path, monkeypatch):
    def first_half(handler, source, target):
        target.write(source.read()[:-10])

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "copyfile", first_half)
    (archive.parent / "lumos_mira.csv").write_text("submit,runtime,size\n" + "0,1000,10\n" * 2)
    with pytest.raises(InputError, match="cut short"):
        get("mira-2018")
    assert list((tmp_path / "cache" / "logs").iterdir()) == []


def test_the_data_folder_comes_first(archive, tmp_path, monkeypatch):
    (archive / FILE).write_bytes(LOG)
    assert locate("kth-sp2").parent.name == "logs"
    monkeypatch.setenv("SCHEDLAB_DATA", str(archive.parent))
    assert locate("kth-sp2") == archive / FILE


@pytest.mark.parametrize("answer", [None, b"<html>No robots</html>", LOG[:-10]], ids=["missing", "page", "cut"])
def test_a_failed_download_leaves_nothing(archive, tmp_path, answer):
    if answer:
        (archive / FILE).write_bytes(answer)
    with pytest.raises(InputError, match=f"could not be downloaded.*put {FILE} in"):
        locate("kth-sp2")
    assert list((tmp_path / "cache" / "logs").iterdir()) == []


def test_every_name_is_in_the_data_folder(data):
    assert all(locate(name).is_relative_to(data) or locate(name).resolve().is_relative_to(data) for name in CATALOGUE)
    assert read_workload("lublin-256").synthetic
