"""Whom the user's files let in, noted as this process reads them."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sim_engine.base.folders import cache_folder


class Access(NamedTuple):
    """Who, beside its owner, may read a file or enter a folder."""

    everyone: bool
    group: int | None


_barriers: dict[Path, Access] = {}


def note_read(path: str | os.PathLike[str]) -> None:
    """Whatever opens a log, a document or another file of the user's calls this."""
    real = Path(os.path.realpath(path))
    if "logs" in real.parts and real.is_relative_to(cache_folder().resolve() / "logs"):
        return  # a download is public, wherever it is kept
    _barriers.update(barriers_of(path))


def barriers_of(path: str | os.PathLike[str]) -> dict[Path, Access]:
    """Those that keep someone out, of a file and the folders above it."""
    found = {}
    with suppress(OSError):  # what cannot be reached is not read either
        real = Path(os.path.realpath(path))
        found[real] = _access(path)  # a pipe has no real path
        found |= {folder: _access(folder) for folder in real.parents}
    return {place: access for place, access in found.items() if not access.everyone}


def barriers_met() -> Mapping[Path, Access]:
    """Those of all the files read so far."""
    return _barriers


def forget_reads() -> None:
    """A command begins with this."""
    _barriers.clear()


@contextmanager
def unnoted() -> Iterator[None]:
    """For reading back what schedlab has put in a temporary folder, which is private whatever it holds."""
    earlier = dict(_barriers)
    try:
        yield
    finally:
        _barriers.clear()
        _barriers.update(earlier)


def _access(path: str | os.PathLike[str]) -> Access:
    status = os.stat(path)
    rights = (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(status.st_mode) else (stat.S_IRGRP, stat.S_IROTH)
    group, others = (bool(status.st_mode & right) for right in rights)
    # With an access control list, the group's bits are a limit on the list's entries, and need not be the group's.
    is_groups = group and (others or not has_access_list(path, "access"))
    return Access(group and others, status.st_gid if is_groups else None)


def has_access_list(path: str | os.PathLike[str], kind: str) -> bool:
    with suppress(OSError, AttributeError):  # not every system has extended attributes
        return f"system.posix_acl_{kind}" in os.listxattr(path)
    return False
