"""Settings that keep Ray and MLflow from contacting anything outside. Apply them before importing either."""

import os
from pathlib import Path

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # otherwise Ray posts a report that says that reports are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # no route look-up towards a public address; bind to loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}

FOR_MLFLOW = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # by default a dead server is retried for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}

RAY_RESOURCES = {"TPU": 0}  # looking for a TPU asks Google's metadata server


def go_offline() -> None:
    os.environ.update(OFFLINE)


def set_defaults(variables: dict[str, str]) -> None:
    os.environ.update({name: value for name, value in variables.items() if name not in os.environ})


def private_home(folder: Path) -> str:
    """A HOME for Ray's processes. A head probes three clouds' metadata servers unless this file is in it."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return str(folder)
