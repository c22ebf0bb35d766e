"""Showing a study's folder in MLflow: in the embedded store, or on a server."""

import copy
import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from orchestrator.errors import RunError
from orchestrator.places import ARTIFACTS, DATABASE, MLFLOW, mlflow_store
from orchestrator.processes import setting_variables
from orchestrator.tracking import database
from orchestrator.tracking.runs import StudyRuns
from orchestrator.tracking.views import StudyView
from orchestrator.tracking.whatif_view import WhatIfView
from sim_engine import SchedlabError
from sim_engine.base.atomic import replacing
from sim_engine.base.privacy import denied_rights, private_folder
from sweeps.kinds.registry import reporter_for
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.stored import folder as layout
from sweeps.stored.folder import StudyFolder
from sweeps.study.logins import LOGIN_ADVICE, login_at, without_login

_IN_STORE = "mlflow-artifacts:/"  # under this scheme a server finds artifacts relative to the store, which can so move
_REPORTED = (layout.REPORT, layout.ADVICE, layout.ANSWER, layout.FIGURES, layout.TABLES)


def track(folder: StudyFolder, uri: str | None = None, restore: bool = True, may_name: bool = True) -> str | None:
    """Bring a finished study's runs up to date, and return the server's plain address or the store.

    If the user has deleted the study's run, `restore` it or return None. `may_name` says that the folder's report may
    show people's names.
    """
    address = without_login(uri) if uri else None
    where = address or str(_store_for(folder))
    try:
        with tempfile.TemporaryDirectory() as name:
            scratch, reported = Path(name), folder.path
            if address and may_name and denied_rights(Path("/")) & stat.S_IROTH:
                reported = _report_with_pseudonyms(folder, scratch / "study")
            kind = WhatIfView if isinstance(folder.study, WhatIfStudy) else StudyView
            view = kind(reporter_for(folder), reported, scratch)
            is_shown = _on_server(view, address, restore) if address else _in_store(view, Path(where), restore)
    except SchedlabError:
        raise
    except Exception as error:  # MLflow passes on those of its database and of HTTP
        raise RunError(f"MLflow at {where} was not updated: {_reason(error, address)}") from None
    return where if is_shown else None


def _store_for(folder: StudyFolder) -> Path:
    """Tracking a private study makes the store private. If that would lock out its owner, use a separate store."""
    store = mlflow_store(folder.path)
    statuses = [path.stat() for path in (store, store / DATABASE) if os.path.exists(path)]
    is_others = any(status.st_uid != os.geteuid() for status in statuses)
    return folder.path / MLFLOW if is_others and statuses[-1].st_mode & denied_rights(store) else store


def _reason(error: Exception, address: str | None) -> str:
    text = str(error)
    if address is not None:
        if any(mark in text for mark in ("code 401", "code 403", "UNAUTHENTICATED", "PERMISSION_DENIED")):
            return f"it refused the login. {LOGIN_ADVICE}"
        for secret in login_at(address).secrets:  # a server may quote the request
            text = text.replace(secret, "***")
    return text.partition("\n")[0][:300]


def _report_with_pseudonyms(folder: StudyFolder, place: Path) -> Path:
    """A server does not know who may read the study's inputs, so it gets no names from private inputs."""
    from sweeps.finished.report import write_report

    place.mkdir()
    for part in folder.path.iterdir():
        if part.name not in _REPORTED:
            (place / part.name).symlink_to(part.absolute())
    twin = copy.copy(folder)
    twin.path = place
    write_report(twin)
    return place


def _on_server(view: StudyView, address: str, restore: bool) -> bool:
    def save(run: Run, file: Path, folder: str) -> None:
        client.log_artifact(run.info.run_id, str(file), folder or None)

    with setting_variables(login_at(address).variables):  # not in the address, which MLflow's messages quote
        client = MlflowClient(address)
        return StudyRuns(client, view, save).update(restore)


def _in_store(view: StudyView, store: Path, restore: bool) -> bool:
    artifacts: list[tuple[Path, Path]] = []

    def update(address: str) -> bool:
        def save(run: Run, file: Path, folder: str) -> None:
            if run.info.artifact_uri.startswith(_IN_STORE):
                place = store / ARTIFACTS / run.info.artifact_uri.removeprefix(_IN_STORE).lstrip("/")
                artifacts.append((file, place / folder / file.name))
            else:  # MLflow's own first experiment, or one that the user made
                client.log_artifact(run.info.run_id, str(file), folder or None)

        artifacts.clear()
        client, location = MlflowClient(address), _IN_STORE + hashlib.sha256(view.experiment.encode()).hexdigest()[:12]
        return StudyRuns(client, view, save, location).update(restore)

    with private_folder(store):
        is_shown = database.change(store, update)
        for file, target in artifacts:
            sources = [store / DATABASE] if file.is_relative_to(view.scratch) else [store / DATABASE, file]
            with replacing(target, *sources) as partial:
                shutil.copyfile(file, partial)
    return is_shown
