"""One writer per folder, also across the nodes of a shared file system."""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sim_engine import InputError

LOCK = ".lock"
HEARTBEAT = 10.0  # seconds
SILENCE = 60.0  # seconds without a heartbeat, after which the holder counts as dead


@contextmanager
def only_writer(folder: Path, patience: float = 0.0) -> Iterator[None]:
    """Hold the folder's lock, waiting up to `patience` seconds for it.

    The kernel's lock ends with its process, but on some file systems it holds within one node only, or not at all.
    So the holder also writes its name in the file and keeps touching it.
    """
    descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + patience
        while holder := _holder(descriptor):
            if time.monotonic() >= deadline:
                raise InputError(
                    f"{folder} is being written by {holder}. Wait for it, or use another folder. "
                    f"If it has died on another node, its lock lapses within {SILENCE:g} s."
                )
            time.sleep(0.2)
        released = threading.Event()
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode(), 0)
        os.fsync(descriptor)
        heart = threading.Thread(target=_beat, args=(descriptor, released), daemon=True)
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            os.ftruncate(descriptor, 0)
    finally:
        os.close(descriptor)


def _holder(descriptor: int) -> str | None:
    name = os.pread(descriptor, 300, 0).decode(errors="replace")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if name.endswith(f" on {socket.gethostname()}"):
            return None
    except BlockingIOError:
        return name or "another process"
    except OSError:
        pass  # this file system has no locks
    return name if name and time.time() - os.fstat(descriptor).st_mtime < SILENCE else None


def _beat(descriptor: int, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT):
        with suppress(OSError):
            os.utime(descriptor)
