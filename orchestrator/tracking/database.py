"""The embedded store's SQLite file.

SQLite's locks are unreliable on shared file systems, and a migration that fails leaves a database half changed. So a
change is made in a local copy, which is then put in place, closed.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import mlflow
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from orchestrator.errors import RunError
from orchestrator.places import DATABASE
from orchestrator.store.lock import only_writer
from sim_engine import InputError
from sim_engine.base.atomic import replacing

Answer = TypeVar("Answer")

_PATIENCE = 3600  # seconds; a view of every trial takes minutes
_ATTEMPTS = 5
_HEADER = 100  # bytes, which count the file's transactions


def address_of(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def turn_to_write(store: Path) -> AbstractContextManager[None]:
    """Tracking holds this from copying the database to replacing it, and the UI for each edit."""
    return only_writer(store, _PATIENCE)


def change(store: Path, make_change: Callable[[str], Answer]) -> Answer:
    """Call `make_change` with the address of a copy that has this MLflow's schema, and then keep that copy.

    It is called again if a program that does not wait for its turn, such as a script, has written meanwhile.
    """
    database = store / DATABASE
    with turn_to_write(store):
        for _attempt in range(_ATTEMPTS):
            with tempfile.TemporaryDirectory() as scratch:
                copy, whole = Path(scratch, DATABASE), Path(scratch, "whole.db")
                _recover(database)
                before = _header(database)
                earlier = _migrated_copy(database, copy)
                answer = make_change(address_of(copy))
                _run(copy, "VACUUM INTO ?", str(whole))
                if earlier:
                    with replacing(store / f"{DATABASE}.{earlier}", database) as backup:
                        shutil.copyfile(database, backup)
                with suppress(InterruptedError):
                    with replacing(database) as partial:
                        shutil.copyfile(whole, partial)
                        _recover(database)
                        if _header(database) != before:
                            raise InterruptedError
                    return answer
    raise RunError(f"another program keeps writing to {database}. Try again once it has ended.")


def read_only_copy(database: Path, folder: Path) -> Path:
    """A copy with this MLflow's schema. It is read-only, because edits to it would be lost."""
    copy = folder / DATABASE
    _migrated_copy(database, copy)
    _run(copy, "PRAGMA journal_mode=DELETE")
    copy.chmod(0o400)
    return copy


def _migrated_copy(database: Path, copy: Path) -> str | None:
    """Copy a database, if there is one, and bring the copy to this MLflow's schema. Return its older revision."""
    if database.exists():
        shutil.copyfile(database, copy)
    earlier = older_revision(copy, database)
    _run(copy, "PRAGMA journal_mode=WAL")  # spares each of MLflow's many commits a wait for the disk
    if earlier:
        try:
            command.upgrade(_migrations(copy), "heads")
        except Exception as error:  # each migration is a program of its own
            reason = str(error).partition("\n")[0][:300]
            raise RunError(
                f"MLflow {mlflow.__version__} cannot migrate {database}, which is left as it is: {reason}"
            ) from error
    return earlier


def older_revision(database: Path, name: Path | None = None) -> str | None:
    """The revision of its schema if that is older than this MLflow's. A newer one is refused, under `name`."""
    try:
        has_tables = _run(database, "SELECT 1 FROM sqlite_master")
        revision: str | None = _run(database, "SELECT version_num FROM alembic_version")[0][0] if has_tables else None
    except (sqlite3.DatabaseError, IndexError) as error:
        raise InputError(
            f"{name or database} is not a whole MLflow database ({error}). Restore it from a copy, or move it away and "
            "run 'schedlab track DIR' for each study."
        ) from None
    scripts = ScriptDirectory.from_config(_migrations(database))
    if revision is None or revision in scripts.get_heads():
        return None
    if all(script.revision != revision for script in scripts.walk_revisions()):
        raise InputError(
            f"{name or database} was written by a newer MLflow than this one, {mlflow.__version__}, and is left as it "
            "is. Upgrade with: pip install --upgrade mlflow"
        )
    return revision


def _migrations(database: Path) -> Config:
    config = Config()
    scripts = Path(mlflow.__file__).with_name("store") / "db_migrations"
    for key, value in (("script_location", str(scripts)), ("sqlalchemy.url", address_of(database))):
        config.set_main_option(key, value.replace("%", "%%"))
    return config


def _recover(database: Path) -> None:
    """A journal beside the file belongs to a writer that is at work or has died. It must not meet another file."""
    if any(database.with_name(f"{database.name}-{kind}").exists() for kind in ("journal", "wal")):
        _run(database, "PRAGMA journal_mode=DELETE")
        _run(database, "BEGIN IMMEDIATE")


def _header(database: Path) -> bytes:
    if not database.exists():
        return b""
    with database.open("rb") as file:
        return file.read(_HEADER)


def _run(database: Path, statement: str, *values: str) -> list[tuple[str]]:
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(statement, values).fetchall()
