"""No output is more readable than the files that it was made from.

Logs and a site's files name people, and so does much of what is made from them. Reading an input needs permission on it
and on each folder above it. An output denies what those deny, apart from the folders that also hold the output.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sim_engine.base.inputs import barriers_met, has_access_list

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


def denied_rights(target: Path, *sources: Path) -> int:
    """The bits of a mode that a file at `target`, or in it, must not have, after the files read and `sources`."""
    target = Path(os.path.realpath(target))
    home = next(place for place in (target, *target.parents) if os.path.isdir(place))
    barriers = barriers_met(*sources, target)  # replacing a file does not open it up
    shared = {home, *home.parents}
    groups = {access.group for place, access in barriers.items() if place not in shared}
    if not groups:
        return 0
    return _OTHERS if None not in groups and groups == {_group_of_new_files(home)} else _GROUP | _OTHERS


def _group_of_new_files(folder: Path) -> int | None:
    """The group that new files get, or None if the folder's access control list gives others that group's rights."""
    if has_access_list(folder, "default"):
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
