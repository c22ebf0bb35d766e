"""Where the examples, results, job scripts and MLflow's store are. A study's files are named in `sweeps.stored`."""

from pathlib import Path

RUNS = Path("runs")
CONF = Path("conf")  # where a project keeps its copies of the examples

BATCH = "batch"  # the subfolder of a study that holds SCRIPT and LOG
SCRIPT = "job.sh"
LOG = "job.log"

MLFLOW = "mlflow"  # the store's folder, which holds DATABASE and ARTIFACTS
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"

_PACKAGE = Path(__file__).parent
_EXAMPLES = _PACKAGE / CONF if (_PACKAGE / CONF).is_dir() else _PACKAGE.parent / CONF  # installed, or in a checkout


def mlflow_store(study: Path) -> Path:
    """Studies under `runs/` share one store. Any other study has its own, so that it writes only in its folder."""
    return RUNS / MLFLOW if RUNS.resolve() in study.resolve().parents else study / MLFLOW


def shipped_files() -> dict[Path, Path]:
    """The examples that `schedlab init` copies: each copy's path in a project, with the installed original."""
    found = (path for path in sorted(_EXAMPLES.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {CONF / path.relative_to(_EXAMPLES): path for path in found}
