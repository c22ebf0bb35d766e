"""Finding the jobs among the files of a Slurm site's folder."""

from pathlib import Path

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.privacy import unnoted
from sim_engine.logs.formats.pbs import is_pbs
from sim_engine.logs.recognition import is_sacct_dump
from sim_engine.tables.lines import open_log

JOBS_FILE = "jobs.sacct"

_ENDINGS = ("", ".gz", ".bz2", ".xz")


def find_jobs_file(folder: Path) -> Path | None:
    """`jobs.sacct`, or else the only dump of sacct in a folder. None if it has neither, or holds PBS's accounting."""
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    if named := [path for ending in _ENDINGS if (path := folder / (JOBS_FILE + ending)) in files]:
        return named[0]
    dumps = []
    for path in files:
        try:
            with unnoted(), open_log(path) as source:
                if b"\0" not in source.start and is_pbs(source):
                    return None
                dumps += [path] * is_sacct_dump(source)
        except InputError:
            continue  # a folder may hold anything else
    if len(dumps) > 1:
        raise InputError(
            f"{folder} holds several dumps of sacct: {excerpt(', '.join(path.name for path in dumps), 200)}. Rename "
            f"the right one to {JOBS_FILE}, or join them with cat into a file of that name."
        )
    return dumps[0] if dumps else None
