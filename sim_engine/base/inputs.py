"""Who may read the user's files, noted as this process reads them, so that outputs can be as private."""

import os
import stat
from collections.abc import Iterator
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
    """Note a file's permissions. Every reader of a user's file must call this."""
    real = Path(os.path.realpath(path))
    if "logs" in real.parts and real.is_relative_to(cache_folder().resolve() / "logs"):
        return  # a download is public, wherever it is kept
    _barriers.update(_barriers_of(path))


def _barriers_of(path: str | os.PathLike[str]) -> dict[Path, Access]:
    """The permissions of a file and of the folders above it, for each of them that keeps someone out."""
    found = {}
    with suppress(OSError):  # what cannot be reached is not read either
        real = Path(os.path.realpath(path))
        found[real] = _access(path)  # a pipe has no real path
        found |= {folder: _access(folder) for folder in real.parents}
    return {place: access for place, access in found.items() if not access.everyone}


def barriers_met(*others: Path) -> dict[Path, Access]:
    """The files and folders that keep someone out of a file that has been read so far, or out of one of `others`."""
    return _barriers | {place: access for path in others for place, access in _barriers_of(path).items()}


def forget_reads() -> None:
    """Start afresh, as each command does."""
    _barriers.clear()


@contextmanager
def unnoted() -> Iterator[None]:
    """Ignore the reads inside the block. It is for schedlab's own temporary files, which are always private."""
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
