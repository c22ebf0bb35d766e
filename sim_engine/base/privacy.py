"""No output is more readable than the files that it was made from.

Logs and a site's files name people, and so does much of what is made from them. Reading an input needs permission on it
and on each folder above it. An output denies what those deny, apart from the folders that also hold the output.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sim_engine.base.folders import cache_folder

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


class Access(NamedTuple):
    """Who, beside its owner, may read a file or enter a folder."""

    everyone: bool
    group: int | None


_barriers: dict[Path, Access] = {}  # of the files that have been read so far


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
    is_groups = group and (others or not _has_access_list(path, "access"))
    return Access(group and others, status.st_gid if is_groups else None)


def _has_access_list(path: str | os.PathLike[str], kind: str) -> bool:
    with suppress(OSError, AttributeError):  # not every system has extended attributes
        return f"system.posix_acl_{kind}" in os.listxattr(path)
    return False


def denied_rights(target: Path, *sources: Path) -> int:
    """The bits of a mode that a file at `target`, or in it, must not have, after the files read and `sources`."""
    target = Path(os.path.realpath(target))
    home = next(place for place in (target, *target.parents) if os.path.isdir(place))
    barriers = dict(_barriers)
    for path in (*sources, target):  # replacing a file does not open it up
        barriers |= _barriers_of(path)
    shared = {home, *home.parents}
    groups = {access.group for place, access in barriers.items() if place not in shared}
    if not groups:
        return 0
    return _OTHERS if None not in groups and groups == {_group_of_new_files(home)} else _GROUP | _OTHERS


def _group_of_new_files(folder: Path) -> int | None:
    """The group that new files get, or None if the folder's access control list gives others that group's rights."""
    if _has_access_list(folder, "default"):
        return None
    status = folder.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID or sys.platform == "darwin" else os.getegid()


@contextmanager
def as_private_as_inputs(target: Path, *sources: Path) -> Iterator[int]:
    """Narrow the umask for what is made at `target` inside the block, and yield the rights that it denies.

    A folder's default access control list overrides the umask, so also leave those rights out of a new file's mode.
    """
    denied = denied_rights(target, *sources)
    own = os.umask(_GROUP | _OTHERS)
    os.umask(own | denied)
    try:
        yield denied
    finally:
        os.umask(own)


@contextmanager
def private_folder(path: Path) -> Iterator[None]:
    """Make a folder of outputs, or close the one that is there, and fill it inside the block."""
    path.parent.mkdir(parents=True, exist_ok=True)  # such as runs/, which other studies share
    with as_private_as_inputs(path) as denied:
        path.mkdir(0o777 & ~denied, exist_ok=True)
        if (status := path.stat()).st_mode & denied and status.st_uid == os.geteuid():
            path.chmod(stat.S_IMODE(status.st_mode) & ~denied)
        yield
