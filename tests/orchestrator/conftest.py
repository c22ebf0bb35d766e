import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THE_SIGN", "0")
    monkeypatch.syspath_prepend(tmp_path / "project/on-path")
    (tmp_path / "project").mkdir()
    return tmp_path / "project"
