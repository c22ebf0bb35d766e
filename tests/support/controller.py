"""A real slurmctld with no nodes and no database, in namespaces of its own, that loads one slurm.conf after another."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.system import entering, namespaces, need

_PLUMBING = """\
ClusterName=test
SlurmctldHost=head
SlurmUser=root
MailProg=/bin/true
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
"""
_LOAD = """
slurmctld -D -c -i >&2 &
daemon=$!
until [ -n "$(ss -Hltn 'sport = 6817')" ]; do kill -0 $daemon || exit 1; sleep 0.02; done
scontrol show "$0"
status=$?
kill $daemon
wait $daemon
exit $status
"""


class Controller:
    def __init__(self, folder, init):
        self.plumbing, self._init = _PLUMBING.format(folder=folder), init

    def load(self, conf, what="config"):
        """The output of `scontrol show WHAT`, or None if slurmctld did not start, and its log."""
        command = [*entering(self._init), "env", f"SLURM_CONF={conf}", "bash", "-c", _LOAD, what]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
        return None if done.returncode else done.stdout, done.stderr


@contextmanager
def controller():
    need("slurmctld", "scontrol", "munged", "ip", "ss", "nsenter", namespaces=True)
    with tempfile.TemporaryDirectory() as name, namespaces(Path(__file__).with_suffix(".sh"), Path(name)) as init:
        yield Controller(name, init)
