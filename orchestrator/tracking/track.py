"""Showing a study's folder in MLflow: in the embedded store, or on a server."""

import hashlib
import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from orchestrator.errors import RunError
from orchestrator.offline import go_offline
from orchestrator.places import ARTIFACTS, DATABASE, mlflow_store
from orchestrator.store.lock import only_writer
from sim_engine import InputError
from sweeps.files import replacing
from sweeps.folder import StudyFolder
from sweeps.report.entries import Results

go_offline()
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # by default a dead server is retried for minutes
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")

from mlflow import MlflowClient  # noqa: E402

from orchestrator.tracking.runs import log_study  # noqa: E402

_KIND = {"mlflow.experimentKind": "custom_model_development"}


def track(folder: StudyFolder, uri: str | None = None) -> str:
    """Log a finished study, in place of any earlier view of it there. Return the server's address or the store."""
    if uri and not uri.startswith(("http://", "https://")):
        raise InputError(f"the MLflow address is {uri!r}; it must start with http:// or https://.")
    results, where = Results(folder), uri or str(mlflow_store(folder.path))
    logging.getLogger("alembic").setLevel(logging.ERROR)
    try:
        if uri:
            client = MlflowClient(uri)
            experiment = _experiment(client, results.study.tracking.experiment, None)
            log_study(
                client, experiment, results, lambda run, file, to: client.log_artifact(run, str(file), to or None)
            )
        else:
            _track_locally(results, Path(where))
    except InputError:
        raise
    except Exception as error:  # MLflow passes on those of its database and of HTTP
        reason = str(error).partition("\n")[0][:300]
        raise RunError(f"MLflow at {where} was not updated: {reason}") from error
    return where


def _experiment(client: MlflowClient, name: str, artifacts: str | None) -> str:
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return found.experiment_id if found else client.create_experiment(name, artifacts, _KIND)


def _track_locally(results: Results, store: Path) -> None:
    """SQLite's locks are unreliable on shared file systems, so write a local copy and put it in place, closed."""
    name = results.study.tracking.experiment
    place = hashlib.sha256(name.encode()).hexdigest()[:12]

    def save(run: str, file: Path, to: str) -> None:
        target = store / ARTIFACTS / place / run / "artifacts" / to
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.name)

    store.mkdir(parents=True, exist_ok=True)
    with only_writer(store, patience=600), tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, DATABASE)
        if (store / DATABASE).exists():
            shutil.copyfile(store / DATABASE, copy)
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")  # spares each of MLflow's many commits a wait for the disk
        client = MlflowClient(f"sqlite:///{copy}")
        # Under this scheme a server finds artifacts relative to the store, which can therefore move.
        log_study(client, _experiment(client, name, f"mlflow-artifacts:/{place}"), results, save)
        with replacing(store / DATABASE) as partial:
            whole = Path(scratch, "whole.db")
            with closing(sqlite3.connect(copy)) as source:
                source.execute("VACUUM INTO ?", [str(whole)])
            shutil.copyfile(whole, partial)
