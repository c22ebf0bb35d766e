"""How the first node of a job learns which of the others have joined, and what goes wrong on them.

Each message is a file in a folder that all nodes see. The first node alone writes the job's log, since PBS holds back
the output of the others until the job ends, and appending from several nodes loses lines on NFS.
"""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sim_engine.base.atomic import write_file

JOIN_SECONDS = 180

_JOINED, _NOTE = ".joined", ".note"
_MOST_NAMES = 10


def tell(folder: Path, message: str, joined: bool = False) -> None:
    """Send a message to the first node's log. `joined` says that this node has joined."""
    node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    with suppress(OSError):
        if folder.is_dir():  # it goes when the first node has stopped listening
            write_file(folder / f"{time.time_ns()}-{node}{_JOINED if joined else _NOTE}", message)
            return
    print(message, flush=True)


class RollCall:
    """Passes the messages of `nodes` on to `say`, and warns of the nodes that do not join."""

    def __init__(self, folder: Path, nodes: Sequence[str], say: Callable[[str], None]) -> None:
        self._folder, self._nodes, self._say = folder, nodes, say
        self._joined: set[str] = set()
        self._deadline = time.monotonic() + JOIN_SECONDS
        self._warned = False

    def listen(self, more_may_join: bool = True) -> None:
        """Pass on new messages. Warn once if nodes are missing, and either are overdue or cannot join any more."""
        with suppress(OSError):
            for path in sorted(self._folder.glob("[0-9]*")):  # a file that is being written has a hidden name
                self._say(path.read_text(errors="replace"))
                if path.suffix == _JOINED:
                    self._joined.add(path.stem.partition("-")[2])
                path.unlink()
        if not self._warned and (not more_may_join or time.monotonic() > self._deadline):
            self._warned = True
            self.warn()

    def warn(self) -> None:
        """Say which nodes have not joined, if any."""
        if len(self._joined) >= len(self._nodes):
            return
        joined = {name.partition(".")[0] for name in self._joined}  # PBS may list a node with or without its domain
        missing = [node for node in self._nodes if node.partition(".")[0] not in joined]
        names = ", ".join(missing[:_MOST_NAMES]) + (", ..." if len(missing) > _MOST_NAMES else "")
        self._say(
            f"WARNING: only {1 + len(self._joined)} of the job's {1 + len(self._nodes)} nodes joined the study. "
            f"These are allocated but idle: {names}. Unless the study was too short for them, look for an error above "
            "(on PBS, also in pbs.log once the job has ended), and test the site with `schedlab submit --check`."
        )
