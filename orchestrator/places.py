"""Where results, job scripts and the embedded MLflow store go. A study's files are named in `sweeps.stored`."""

from pathlib import Path

RUNS = Path("runs")

BATCH = "batch"  # in a study's folder, and holds the next two
SCRIPT = "job.sh"
LOG = "job.log"

MLFLOW = "mlflow"  # the store, which holds the next two
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"


def mlflow_store(study: Path) -> Path:
    """Studies under `runs/` share its store. One elsewhere keeps its own, so nothing is written outside it."""
    return RUNS / MLFLOW if RUNS.resolve() in study.resolve().parents else study / MLFLOW
