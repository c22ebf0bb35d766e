"""Where results, job scripts and the embedded MLflow store go. A study's files are named in `sweeps.stored`."""

from pathlib import Path

RUNS = Path("runs")

BATCH = "batch"  # the subfolder of a study that holds SCRIPT and LOG
SCRIPT = "job.sh"
LOG = "job.log"

MLFLOW = "mlflow"  # the store's folder, which holds DATABASE and ARTIFACTS
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"


def mlflow_store(study: Path) -> Path:
    """Studies under `runs/` share one store. Any other study has its own, so that it writes only in its folder."""
    return RUNS / MLFLOW if RUNS.resolve() in study.resolve().parents else study / MLFLOW
