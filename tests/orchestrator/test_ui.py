"""`schedlab ui` as a real server: for its user, for everyone else, in a browser, and as a study's remote MLflow."""

import base64
import http.client
import json
import os
import re
import shutil
import socket
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from orchestrator.tracking.database import change
from orchestrator.tracking.track import MlflowClient, track
from sweeps.finished.report import write_report
from sweeps.loading import open_folder
from sweeps.study.logins import VARIABLES, forget_logins
from tests.support.mlflow_stores import make_older
from tests.support.studies import run_here, write_study
from tests.support.system import SCHEDLAB, background, need, run, two_nodes, until

pytestmark = pytest.mark.slow

LINK = r"http://127\.0\.0\.1:(\d+)/\?token=(\w+)"
EXPERIMENTS = "/api/2.0/mlflow/experiments/search?max_results=9"
PASSWORD = "hunter2/p@ss#word"
SMALL = {"space": None, "baselines": ["sjf"], "search": None, "periods": {"train": 1}}


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    place = tmp_path_factory.mktemp("tracked")
    folder = run_here(write_study(place, name="watched", **SMALL), place / "out")
    write_report(folder)
    track(folder)
    return folder


class Server(NamedTuple):
    folder: Path
    log: Path
    pid: int
    port: int
    token: str

    def ask(self, path, body=None, method=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            method = method or ("POST" if body else "GET")
            connection.request(method, path, content, {"Content-Type": "application/json"} | headers)
            answer = connection.getresponse()
            return answer.status, answer.read(), answer.headers

    def as_user(self, path, body=None, method=None):
        return self.ask(path, body, method, Authorization=f"Bearer {self.token}")

    def runs(self):
        found = json.loads(self.as_user("/api/2.0/mlflow/runs/search", {"experiment_ids": ["1"]})[1])["runs"]
        return {run["info"]["run_name"]: run for run in reversed(found)}  # of those that share a name, the newest

    def artifact(self, name, path):
        return self.as_user(f"/get-artifact?path={path}&run_uuid={self.runs()[name]['info']['run_id']}")[1]


@pytest.fixture(scope="module")
def server(tracked, tmp_path_factory):
    """On a store that has moved, and that an older MLflow wrote. It prints to a file that everyone could read."""
    folder = shutil.copytree(tracked.path, tmp_path_factory.mktemp("served") / "moved here?")
    make_older(shutil.copyfile(folder / "mlflow/mlflow.db", older := folder.with_name("mlflow.db")))
    older.replace(folder / "mlflow/mlflow.db")
    (log := folder.with_name("log")).touch()
    log.chmod(0o644)
    with log.open("w") as file, background(*SCHEDLAB, "ui", folder, stdout=file, stderr=file) as process:
        until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        port, token = re.search(LINK, log.read_text()).groups()
        yield Server(folder, log, process.pid, int(port), token)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(port)))


@pytest.fixture(autouse=True)
def _no_login(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    forget_logins()


def test_nothing_is_served_without_the_token(server):
    run_id = server.runs()["watched on generated"]["info"]["run_id"]
    report = next(server.folder.glob("mlflow/artifacts/*/*/artifacts/report.html"))
    stored = report.relative_to(server.folder / "mlflow/artifacts")
    paths = ["/", "/health", "/version", "/static-files/manifest.json", EXPERIMENTS]
    paths += [f"/get-artifact?path=report.html&run_uuid={run_id}", f"/api/2.0/mlflow-artifacts/artifacts/{stored}"]
    wrong = [{}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {server.token[:-1]}"}]
    wrong += [{"Cookie": f"schedlab-{server.port}=é"}, {"Cookie": f"schedlab-1={server.token}"}]
    for path in paths:
        assert {server.ask(path, **headers)[0] for headers in wrong} == {401}
        assert server.as_user(path)[0] == server.ask(path, Authorization=f"token {server.token}")[0] == 200
    assert server.ask("/?token=")[0] == server.ask("/ajax-api/3.0/mlflow/assistant/config")[0] == 401
    assert server.ask("/api/2.0/mlflow/runs/delete", {"run_id": run_id})[0] == 401
    assert server.artifact("watched on generated", "report.html") == report.read_bytes()


def test_the_link_gives_a_cookie_that_only_the_servers_own_pages_can_use(server):
    status, page, headers = server.ask(f"/?token={server.token}")
    cookie, *attributes = headers["Set-Cookie"].split("; ")
    assert (status, cookie) == (200, f"schedlab-{server.port}={server.token}")
    assert {"httponly", "samesite=strict"} <= set(map(str.lower, attributes))
    assert b"url=/#/experiments/1/runs" in page
    assert server.ask(EXPERIMENTS, Cookie=cookie, Origin=f"http://127.0.0.1:{server.port}")[0] == 200
    assert server.ask(EXPERIMENTS, Cookie=cookie, Origin="http://127.0.0.1:8888")[0] == 401


def test_others_cannot_find_the_token(server):
    assert stat.S_IMODE(server.log.stat().st_mode) == 0o600
    assert server.log.read_text().count(server.token) == 1
    if Path("/proc/self").exists():
        assert server.token not in Path(f"/proc/{server.pid}/cmdline").read_text()
        assert not Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()


def test_an_edit_during_tracking_waits_and_is_kept(server):
    run_id, edits = server.runs()["watched on generated"]["info"]["run_id"], []

    def slow_change(address):
        MlflowClient(address).set_tag(run_id, "tracked", "yes")
        tag = {"run_id": run_id, "key": "edited", "value": "yes"}
        edits.append(pool.submit(server.as_user, "/ajax-api/2.0/mlflow/runs/set-tag", tag))
        assert server.runs()  # reading goes on
        assert not wait(edits, 0.5).done

    with ThreadPoolExecutor() as pool:
        change(server.folder / "mlflow", slow_change)
    assert [edit.result()[0] for edit in edits] == [200]
    assert {"tracked", "edited"} <= {tag["key"] for tag in server.runs()["watched on generated"]["data"]["tags"]}


def test_a_remote_servers_runs_are_updated_in_place(server, schedlab, tmp_path, monkeypatch):
    folder = run_here(write_study(tmp_path, name="remote", **SMALL), tmp_path / "out")
    address = f"http://127.0.0.1:{server.port}"
    assert "MLFLOW_TRACKING_TOKEN" in schedlab("track", "out", "--uri", address, status=1).err
    output = schedlab("track", "out", "--uri", f"{address}/?token={server.token}#/experiments")
    assert (output.out, output.err) == (f"MLflow: {address}/\n", "")
    run_id = server.runs()["remote on generated"]["info"]["run_id"]
    server.as_user("/api/2.0/mlflow/runs/set-tag", {"run_id": run_id, "key": "mlflow.note.content", "value": "mine"})
    before = server.runs()

    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", server.token)
    schedlab("track", "out", "--uri", address)
    assert server.runs() == before
    assert server.artifact("remote on generated", "report.html") == (folder.path / "report.html").read_bytes()


@pytest.fixture
def behind_a_password(server):
    """The address of a proxy that wants ada's."""
    wanted = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = 401, f"{self.headers['Authorization']} is wrong".encode()
            if self.headers["Authorization"] == wanted:
                status, content, _ = server.as_user(self.path, body, self.command)
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def holders(text, *folders):
    return [path for folder in folders for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_a_password_in_the_address_is_used_and_goes_nowhere(server, behind_a_password, schedlab, tmp_path, monkeypatch):
    uri = f"http://ada:{PASSWORD}@{behind_a_password}"
    study = write_study(tmp_path, name="guarded", tracking={}, **SMALL)
    output = schedlab("sweep", study, "--workers=0", "--out=out", "--set", f"tracking.uri={uri}")
    assert f"MLflow: http://{behind_a_password}\n" in output.out
    assert "guarded on generated" in server.runs()
    assert "hunter2" not in output.out + output.err
    assert not holders(b"hunter2", tmp_path / "out", server.folder)

    forget_logins()
    manifest = open_folder("out").manifest  # as the first release wrote it
    manifest["study"]["tracking"]["uri"], manifest["command"][-1] = uri, f"tracking.uri={uri}"
    (tmp_path / "out/manifest.json").write_text(json.dumps(manifest))
    assert schedlab("track", "out").out == f"MLflow: http://{behind_a_password}\n"
    assert not holders(b"hunter2", server.folder)

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ada")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "outdated")
    assert "refused the login" in schedlab("track", "out", status=1).err
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    schedlab("track", "out")


def test_names_from_a_private_log_do_not_reach_a_server(server, schedlab, tmp_path):
    rows = [f"{job},{job * 100},{300 + job % 7 * 90},{1 + job % 4},{('grace', 'alan')[job % 2]}" for job in range(200)]
    (tmp_path / "log.csv").write_text("\n".join(["job_id,submit,runtime,size,user", *rows]))
    (tmp_path / "log.csv").chmod(0o600)
    keys = SMALL | {"workloads": [{"trace": "log.csv"}], "machine": {"size": 12}, "periods": None}
    run_here(write_study(tmp_path, name="named", **keys), tmp_path / "out")
    schedlab("report", "out", "--user-names")
    schedlab("track", "out", "--uri", f"http://127.0.0.1:{server.port}?token={server.token}")
    assert holders(b"grace", tmp_path / "out/tables")
    assert b"Who gains" in server.artifact("named on log.csv", "report.html")
    assert not holders(b"grace", server.folder)


def announcement(process):
    lines = []
    while "Ctrl-C" not in (line := process.stdout.readline()):
        assert line, "the server has stopped"
        lines.append(line)
    return "".join(lines)


def test_on_a_socket_it_opens_no_port_and_wants_the_token_too(tracked):
    with (
        two_nodes() as nodes,
        background(*nodes.on("n1"), *SCHEDLAB, "ui", tracked.path, "--socket", stdout=subprocess.PIPE) as process,
    ):
        text = announcement(process)
        path, token = re.search(r"ssh -N -L 5000:(\S+) \S+@n1", text)[1], re.search(LINK, text)[2]
        assert stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode) == 0o700
        assert run(*nodes.on("n1"), "ss", "-Hltn").stdout == ""
        for given, status in ((token, b"200"), ("", b"401")):
            with socket.socket(socket.AF_UNIX) as tunnel:
                tunnel.connect(path)
                tunnel.sendall(f"GET {EXPERIMENTS}&token={given} HTTP/1.0\r\nHost: localhost:5000\r\n\r\n".encode())
                assert tunnel.recv(100).split()[1] == status
    shutil.rmtree(os.path.dirname(path), ignore_errors=True)


def test_in_a_browser_the_link_opens_on_the_runs(tracked, tmp_path):
    need("chromium")
    with two_nodes() as nodes:
        here = [*nodes.on("n1"), f"TMPDIR={nodes.folder}/tmp", "SSH_CONNECTION=x"]
        with background(*here, *SCHEDLAB, "ui", tracked.path, "--port=5123", stdout=subprocess.PIPE) as process:
            text = announcement(process)
            assert re.search(r"ssh -N -L 5123:127.0.0.1:5123 \S+@n1", text)
            listening = run(*here, "ss", "-Hltux").stdout.splitlines()
            assert [line.split()[4] for line in listening] == ["127.0.0.1:5123"]
            browser = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
            browser += ["--disable-component-update", f"--user-data-dir={tmp_path}", "--window-size=1500,900"]
            browser += ["--no-sandbox"] if os.geteuid() == 0 else []
            page = run(*here, *browser, "--virtual-time-budget=30000", "--dump-dom", re.search(LINK, text)[0]).stdout
    assert "watched on generated" in page
    assert "matching runs" in page
