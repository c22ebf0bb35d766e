"""Serving the embedded store with MLflow's own pages, to whoever has this run's token.

MLflow runs in this process, so the guarded socket is the only one, and the token is passed to no other program.
"""

import getpass
import os
import secrets
import shlex
import socket
import stat
import sys
import warnings
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.execution.ray_setup import LOOPBACK, short_folder
from orchestrator.places import ARTIFACTS, DATABASE, MLFLOW, RUNS, mlflow_store
from orchestrator.processes import exit_on_signals
from sim_engine import InputError
from sim_engine.base.privacy import as_private_as_inputs

if TYPE_CHECKING:
    from starlette.types import ASGIApp

DEFAULT_PORT = 5000
_STOP_SECONDS = 3


def _find_store(folder: Path) -> Path:
    above = [parent / MLFLOW for parent in folder.resolve().parents if parent.name == RUNS.name]  # of another project
    for store in (folder / MLFLOW, folder, mlflow_store(folder), *above):
        if (store / DATABASE).exists():
            return store.resolve()
    raise InputError(f"{folder} has no MLflow store. Run a sweep first, or 'schedlab track DIR' for a finished study.")


def _listen(wanted: int | None) -> socket.socket:
    for port in (DEFAULT_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError):
            return socket.create_server((LOOPBACK, port))
    raise InputError(f"port {wanted} is taken. Choose another with --port.")


def _current_database(store: Path, scratch: Path) -> Path:
    """The store's database, migrated if an older MLflow wrote it. A read-only store is migrated in a copy."""
    from orchestrator.tracking import database

    if database.older_revision(store / DATABASE):
        if not os.access(store, os.W_OK):
            return database.read_only_copy(store / DATABASE, scratch)
        database.change(store, lambda _: None)
    return store / DATABASE


def _application(store: Path, database: Path, token: str) -> "ASGIApp":
    from mlflow import MlflowClient
    from mlflow.server import constants

    from orchestrator.tracking.database import address_of
    from orchestrator.tracking.gate import EditsInTurn, TokenGate

    address = address_of(database)
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: address,
            constants.REGISTRY_STORE_URI_ENV_VAR: address,
            constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
            constants.ARTIFACTS_DESTINATION_ENV_VAR: (store / ARTIFACTS).as_uri(),
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
            "MLFLOW_TRACKING_URI": address,
            "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # an open connection would miss that the file is replaced
        }
    )
    with warnings.catch_warnings(action="ignore"):  # they are for MLflow's developers
        from mlflow.server.fastapi_app import app

    client = MlflowClient(address)
    experiments = [item.experiment_id for item in client.search_experiments()]
    newest = client.search_runs(experiments, max_results=1) if experiments else []
    experiment = newest[0].info.experiment_id if newest else next(iter(experiments), "0")
    return TokenGate(EditsInTurn(app, store), token, f"/#/experiments/{experiment}/runs?workflowType=machine_learning")


def _output_is_private() -> bool:
    """A job's log, or `nohup.out`, is about to hold the token. Close it to others if that can be done."""
    try:
        status = os.fstat(sys.stdout.fileno())
    except OSError:  # no file
        return True
    if stat.S_ISREG(status.st_mode) and status.st_mode & 0o077:
        with suppress(OSError):
            os.fchmod(sys.stdout.fileno(), status.st_mode & 0o700)
        return not os.fstat(sys.stdout.fileno()).st_mode & 0o077
    return True


def _announce(link: str, tunnel: str | None, open_browser: bool, scratch: Path) -> None:
    from orchestrator.tracking.gate import forwarding_page

    if tunnel:
        command = ["ssh", "-N", "-L", tunnel, f"{getpass.getuser()}@{socket.gethostname()}"]
        print(f"On your own computer, run\n\n    {shlex.join(command)}\n")
    page = scratch / "open.html"
    page.touch(0o600)
    page.write_text(forwarding_page(link))
    print(f"Open {link if _output_is_private() else f'the link in {page}'}\nCtrl-C stops the server.", flush=True)
    if open_browser:
        webbrowser.open(page.as_uri())  # every user can read a browser's command line


def serve(folder: Path, port: int | None, on_socket: bool, is_remote: bool, open_browser: bool) -> None:
    """Serve until interrupted: on loopback, or `on_socket` in a folder that no other user can enter."""
    store, token = _find_store(folder), secrets.token_hex(24)
    with exit_on_signals(), short_folder() as scratch, ExitStack() as stack:
        stack.enter_context(as_private_as_inputs(store, store / DATABASE))
        if on_socket:
            port, place = port or DEFAULT_PORT, str(scratch / "ui.sock")
            listener = stack.enter_context(socket.create_server(place, family=socket.AF_UNIX))
        else:
            listener = stack.enter_context(_listen(port))
            port = listener.getsockname()[1]
            place = f"{LOOPBACK}:{port}"
        print("Starting MLflow...", file=sys.stderr)
        import uvicorn

        app = _application(store, _current_database(store, scratch), token)
        tunnel = f"{port}:{place}" if on_socket or is_remote else None
        _announce(f"http://{LOOPBACK}:{port}/?token={token}", tunnel, open_browser and not tunnel, scratch)
        config = uvicorn.Config(app, log_level="error", access_log=False, timeout_graceful_shutdown=_STOP_SECONDS)
        uvicorn.Server(config).run([listener])
