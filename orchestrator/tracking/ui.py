"""Serving the embedded store with MLflow's own server."""

import getpass
import http.client
import json
import os
import shlex
import socket
import sys
import time
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from orchestrator.errors import RunError
from orchestrator.execution.ray_setup import LOOPBACK, short_folder
from orchestrator.offline import OFFLINE
from orchestrator.places import ARTIFACTS, DATABASE, MLFLOW, RUNS, mlflow_store
from orchestrator.processes import child_process, exit_on_signals
from sim_engine import InputError

DEFAULT_PORT = 5000
_START_SECONDS = 120


def _find_store(folder: Path) -> Path:
    above = [parent / MLFLOW for parent in folder.resolve().parents if parent.name == RUNS.name]  # of another project
    for store in (folder / MLFLOW, folder, mlflow_store(folder), *above):
        if (store / DATABASE).exists():
            return store.resolve()
    raise InputError(f"{folder} has no MLflow store. Run a sweep first, or 'schedlab track DIR' for a finished study.")


def _free_port(wanted: int | None) -> int:
    for port in (DEFAULT_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server((LOOPBACK, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"port {wanted} is taken. Choose another with --port.")


def _newest_experiment(address: str | tuple[str, int]) -> str | None:
    """Its id, or None while the server is not up."""
    with suppress(OSError, http.client.HTTPException), closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        connection.sock.settimeout(30)
        connection.sock.connect(address)
        connection.request("GET", "/api/2.0/mlflow/experiments/search?max_results=1000")
        if (response := connection.getresponse()).status == 200:
            return str(max(int(item["experiment_id"]) for item in json.load(response)["experiments"]))
    return None


def serve(folder: Path, port: int | None, private: bool, open_browser: bool) -> None:
    """Serve until interrupted: on loopback or, if `private`, on a socket that no other user of the node can open."""
    store = _find_store(folder)
    port = (port or DEFAULT_PORT) if private else _free_port(port)
    with exit_on_signals(), short_folder() as scratch, (scratch / "log").open("w+") as log:
        path = str(scratch / "ui.sock")
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
        command += ["--backend-store-uri", f"sqlite:///{quote(str(store / DATABASE))}"]
        command += ["--artifacts-destination", (store / ARTIFACTS).as_uri()]
        command += ["--uvicorn-opts", f"--uds {path}"] if private else ["--host", LOOPBACK, "--port", str(port)]
        # Tracking replaces the database file, which a connection that stayed open would miss.
        environment = os.environ | OFFLINE | {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"}
        print("Starting MLflow...", file=sys.stderr)
        with child_process(command, environment, stdout=log, stderr=log, cwd=scratch) as server:
            deadline = time.monotonic() + _START_SECONDS
            while server.poll() is None and time.monotonic() < deadline:
                if experiment := _newest_experiment(path if private else (LOOPBACK, port)):
                    url = f"http://localhost:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning"
                    if private:
                        tunnel = ["ssh", "-N", "-L", f"{port}:{path}", f"{getpass.getuser()}@{socket.gethostname()}"]
                        print(f"On your own computer, run\n\n    {shlex.join(tunnel)}\n")
                    print(f"Open {url}\nCtrl-C stops the server.", flush=True)
                    if open_browser and not private:
                        webbrowser.open(url)
                    server.wait()
                time.sleep(0.3)
        log.seek(0)
        raise RunError(f"the MLflow server stopped, or did not start. Its last words:\n{log.read()[-1500:]}")
