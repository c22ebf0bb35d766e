"""What this computer really has, looked at past the stand-ins, and the temporary copies that programs are given."""

import atexit
import functools
import glob
import hashlib
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from importlib.machinery import ModuleSpec

from sim_engine.programs import places


class _Thread(threading.local):
    is_ours = False  # schedlab is at work, though a user's program called it


thread = _Thread()


@contextmanager
def unwatched() -> Iterator[None]:
    before, thread.is_ours = thread.is_ours, True
    try:
        yield
    finally:
        thread.is_ours = before


def matches(folder: str, pattern: str) -> list[str]:
    """The paths that match a pattern, except a study's own outputs, which would change its identity on a rerun."""

    @functools.cache
    def is_left_behind(name: str) -> bool:
        path, last = os.path.join(folder, name), os.path.basename(name)
        studies = os.path.join(glob.escape(path), "*" if last == "runs" else "", "inputs", os.pardir, ".lock")
        is_ours = last == "__pycache__" or ("runs" not in f"{folder}/{pattern}".split("/") and glob.glob(studies))
        return bool(name) and (bool(is_ours) or is_left_behind(os.path.dirname(name)))

    found = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
    return sorted(name for name in found if not is_left_behind(name))


def ordinary_spec(name: str) -> ModuleSpec | None:
    """What Python would import under a top-level name."""
    return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)


def is_library(name: str) -> bool:
    with unwatched():
        spec = ordinary_spec(name)
        if spec is None:
            return False
        found = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
        return all(places.is_installed(os.path.abspath(str(path))) for path in found)


def library_version(name: str) -> str:
    """A library's version. A module that was installed by hand has none, so a hash of its file stands in."""
    try:
        version = _version(name)
    except metadata.PackageNotFoundError:  # the distributions that provide it have other names
        version = ", ".join(sorted(set(map(_version, _distributions().get(name, ())))))
    origin = str(getattr(ordinary_spec(name), "origin", ""))
    return version or str(digest_on_disk(origin, stamp_of(origin)))[:16]


def _version(name: str) -> str:
    """A distribution's version. One from a folder or a repository can change without it, so it gets a hash too."""
    distribution = metadata.distribution(name)
    if not distribution.read_text("direct_url.json"):
        return metadata.version(name)
    own = [file for file in distribution.files or () if file.hash and not re.search(r"^\.\.|\.dist-info/", str(file))]
    listing = repr(sorted((str(file), file.hash and file.hash.value) for file in own))
    return f"{distribution.version}+{hashlib.sha256(listing.encode()).hexdigest()[:8]}"


_distributions = functools.cache(metadata.packages_distributions)


def stamp_of(path: str) -> tuple[int, ...] | None:
    """A value that changes when the file does, or None if there is no such file."""
    with unwatched(), suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@functools.lru_cache(1024)
def digest_on_disk(path: str, stamp: object) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


@functools.cache
def copies_folder() -> str:
    """Private to this process. A Ray worker's lies in its node's folder, which goes even if the worker is killed."""
    with unwatched():
        folder = tempfile.mkdtemp(prefix="schedlab-copies-", dir=os.environ.get("SCHEDLAB_NODE_FOLDER"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def is_copy(path: str) -> bool:
    return f"{os.sep}schedlab-copies-" in path


def write_once(name: str, content: bytes) -> str:
    path = os.path.join(copies_folder(), name)
    with unwatched():
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(partial := f"{path}.partial", "wb") as file:
                file.write(content)
            os.replace(partial, path)
    return path
