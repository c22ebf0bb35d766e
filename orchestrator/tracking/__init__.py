"""MLflow, as a view of study folders that can be rebuilt from them. It reads these settings when it is imported."""

import logging

from orchestrator.offline import FOR_MLFLOW, go_offline, set_defaults

go_offline()
set_defaults(FOR_MLFLOW)
logging.getLogger("alembic").setLevel(logging.ERROR)
