"""Where schedlab keeps what it can make or download again."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    """`$SCHEDLAB_CACHE`, else the user's cache folder, else a private temporary one if that is read-only."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "schedlab"
    folder = Path(os.environ.get("SCHEDLAB_CACHE") or users).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return _temporary_folder()
    return folder if os.access(folder, os.W_OK) else _temporary_folder()


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="schedlab-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
