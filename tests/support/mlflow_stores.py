"""A store as an older MLflow wrote it."""

import sqlite3
from contextlib import closing

import sqlalchemy
from alembic import command
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

OLDER_REVISION = "bda7b8c39065"  # the newest that MLflow 3.1 knows


def make_older(database):
    """Build the schema by MLflow's own migrations, stop at that revision, and move the runs there."""
    older = database.with_name("older.db")
    engine = sqlalchemy.create_engine(f"sqlite:///{older}")
    Base.metadata.create_all(engine)
    engine.dispose()
    command.upgrade(_get_alembic_config(f"sqlite:///{older}"), OLDER_REVISION)
    with closing(sqlite3.connect(older)) as connection, connection:
        connection.execute("ATTACH ? AS new", [str(database)])
        for table in ("experiments", "experiment_tags", "runs", "tags", "params", "metrics", "latest_metrics"):
            columns = ", ".join(row[1] for row in connection.execute(f"PRAGMA main.table_info({table})"))
            connection.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM new.{table}")
    older.replace(database)
