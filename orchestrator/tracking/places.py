"""Where the embedded MLflow store lives."""

from pathlib import Path

RUNS = Path("runs")
STORE = "mlflow"
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"


def store_for(study: Path) -> Path:
    """Studies under `runs/` share its store. One elsewhere keeps its own, so nothing is written outside it."""
    return RUNS / STORE if RUNS.resolve() in study.resolve().parents else study / STORE
