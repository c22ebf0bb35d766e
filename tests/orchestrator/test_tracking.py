"""Real MLflow: the embedded store, a server, and its pages in a browser."""

import os
import re
import shutil
import socket
import stat
import subprocess
import urllib.request
from pathlib import Path

import pytest

from orchestrator.tracking.track import MlflowClient, track
from orchestrator.tracking.ui import _find_store
from sweeps.folder import StudyFolder
from sweeps.report.entries import Results
from sweeps.report.study_report import write_report
from tests.support.studies import run_here, write_study
from tests.support.system import SCHEDLAB, background, need, run, two_nodes

MACHINE = {"accounts": {"optics": {"users": {"grace": 2}}}}


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    place = tmp_path_factory.mktemp("tracked")
    folder = run_here(write_study(place, name="watched", machine=MACHINE), place / "out")
    write_report(folder)
    track(folder)
    return folder


@pytest.fixture
def moved(tracked, tmp_path):
    return StudyFolder(shutil.copytree(tracked.path, tmp_path / "moved here"))


def runs_in(client):
    return {
        run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("schedlab").experiment_id])
    }


def runs_of(folder, tmp_path):
    copy = shutil.copyfile(folder.path / "mlflow/mlflow.db", tmp_path / f"{os.urandom(4).hex()}.db")
    return runs_in(MlflowClient(f"sqlite:///{copy}"))


def test_training_curves_and_weights(tmp_path):
    agent = {"name": "es", "updates": 4, "episodes": 2, "episode_jobs": 50, "validations": 2}
    folder = run_here(write_study(tmp_path, space=None, training={"agents": agent}), tmp_path / "out")
    track(folder)
    client = MlflowClient(f"sqlite:///{shutil.copyfile(folder.path / 'mlflow/mlflow.db', tmp_path / 'copy.db')}")
    child, curve = runs_in(client)["es/0"], folder.read("training/curves.parquet").to_pydict()
    for key, column, steps in (("fitness", "train", [1, 2, 3, 4]), ("validation_fitness", "validation", [0, 2, 4])):
        logged = sorted((point.step, point.value) for point in client.get_metric_history(child.info.run_id, key))
        assert logged == [(step, curve[column][step]) for step in steps]
    assert child.data.params["updates"] == "4"
    assert child.data.metrics["held_out_max_wait"] == Results(folder).agents[0].score("held_out", "max_wait")
    assert list(folder.path.glob(f"mlflow/**/{child.info.run_id}/artifacts/es-0.safetensors"))


def first_address(server):
    lines = []
    while "Ctrl-C" not in (line := server.stdout.readline()):
        assert line, "the server has stopped"
        lines.append(line)
    return "".join(lines)


def test_a_run_per_study_with_children_for_baselines_and_front(tracked, tmp_path):
    runs, results = runs_of(tracked, tmp_path), Results(tracked)
    parent = runs.pop("watched on generated")
    assert parent.data.metrics["trials_complete"] == 30
    assert parent.data.tags["synthetic"] == "true"
    assert set(runs) == {"easy", "sjf", *(entry.label for entry in results.front)}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    best = results.front[0]
    assert runs[best.label].data.metrics["held_out_max_wait"] == best.score("held_out", "max_wait")
    assert runs[best.label].data.metrics["held_out_response_ratio"] == best.score("held_out", "response_ratio")
    assert float(runs[best.label].data.params["order.size"]) == best.params["order.size"]


def test_a_machines_accounts_stay_out_of_mlflow(tracked):
    files = [path for path in (tracked.path / "mlflow").rglob("*") if path.suffix in (".db", ".json", ".csv")]
    assert {"mlflow.db", "manifest.json"} <= {path.name for path in files}
    assert not any(b"grace" in path.read_bytes() or b"optics" in path.read_bytes() for path in files)


def test_tracking_again_replaces_the_view_and_can_show_every_trial(moved, tmp_path):
    manifest = moved.path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"trials": "front"', '"trials": "all"'))
    track(StudyFolder(moved.path))
    client = MlflowClient(f"sqlite:///{shutil.copyfile(moved.path / 'mlflow/mlflow.db', tmp_path / 'copy.db')}")
    assert len(client.search_runs(["1"])) == 1 + 2 + 30


def test_a_moved_store_serves_its_artifacts_and_takes_studies_as_a_remote_server(moved, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with background(*SCHEDLAB, "ui", moved.path, "--no-socket", stdout=subprocess.PIPE) as server:
        uri = re.search(r"http://localhost:\d+", first_address(server))[0].replace("localhost", "127.0.0.1")
        client = MlflowClient(uri)

        def artifact(name, path):
            with urllib.request.urlopen(
                f"{uri}/get-artifact?path={path}&run_uuid={runs_in(client)[name].info.run_id}"
            ) as page:
                return page.read()

        assert (
            artifact("watched on generated", "figures/pareto.png") == (moved.path / "figures/pareto.png").read_bytes()
        )
        assert artifact("watched on generated", "trials.csv").count(b"\n") == 31

        track(run_here(write_study(tmp_path, name="second", machine=MACHINE), moved.path, {"search.trials": 31}))
        assert "second on generated" in runs_in(client)  # without a restart of the server
        other = run_here(write_study(tmp_path, name="remote"), tmp_path / "other")
        run(*SCHEDLAB, "track", other.path, "--uri", uri)
        assert artifact("remote on generated", "report.html") == (other.path / "report.html").read_bytes()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(uri.rpartition(":")[2])))


def test_the_ui_finds_a_studys_store_from_any_folder(tmp_path, monkeypatch):
    for name in ("study", "mlflow"):
        (tmp_path / "runs" / name).mkdir(parents=True)
    (tmp_path / "runs/mlflow/mlflow.db").touch()
    monkeypatch.chdir(tmp_path / "runs/study")
    assert _find_store(Path()) == tmp_path.resolve() / "runs/mlflow"


def test_an_unreachable_server_costs_no_result(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        study = write_study(tmp_path, tracking={"uri": f"http://127.0.0.1:{unused.getsockname()[1]}"})
        output = run(*SCHEDLAB, "sweep", study, "--workers=0", "--out=out", cwd=tmp_path)
    assert "Try again with: schedlab track out" in output.stderr
    assert "held-out period" in output.stdout
    assert len(StudyFolder.finished(tmp_path / "out").trials) == 30


def test_over_ssh_the_ui_opens_no_port(tracked):
    with (
        two_nodes() as nodes,
        background(
            *nodes.on("n1"), "SSH_CONNECTION=x", *SCHEDLAB, "ui", tracked.path, stdout=subprocess.PIPE
        ) as server,
    ):
        path = re.search(r"ssh -N -L 5000:(\S+) \S+@n1", first_address(server))[1]
        assert stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode) == 0o700
        assert run(*nodes.on("n1"), "ss", "-Hltn").stdout == ""
        with socket.socket(socket.AF_UNIX) as tunnel:
            tunnel.connect(path)
            tunnel.sendall(b"GET /health HTTP/1.0\r\nHost: localhost:5000\r\n\r\n")
            assert b"200 OK" in tunnel.recv(100)
    shutil.rmtree(os.path.dirname(path), ignore_errors=True)


def test_the_printed_address_opens_on_the_runs_in_a_browser(tracked, tmp_path):
    need("chromium")
    with two_nodes() as nodes:
        here = [*nodes.on("n1"), f"TMPDIR={nodes.folder}/tmp"]
        with background(*here, *SCHEDLAB, "ui", tracked.path, "--no-socket", stdout=subprocess.PIPE) as server:
            url = re.search(r"http://\S+", first_address(server))[0]
            browser = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
            browser += ["--disable-component-update", f"--user-data-dir={tmp_path}", "--window-size=1500,900"]
            browser += ["--no-sandbox"] * (os.geteuid() == 0)
            page = run(*here, *browser, "--virtual-time-budget=30000", "--dump-dom", url).stdout
    assert "watched on generated" in page
    assert "matching runs" in page
