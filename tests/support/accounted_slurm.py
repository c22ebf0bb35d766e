"""A real Slurm with slurmdbd and MariaDB, in namespaces of its own."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.system import need, run, until

FIRST_UID = 20_001
TWO_NODES = "NodeName=n[1-2] CPUs=4 RealMemory=4000\nPartitionName=normal Nodes=ALL Default=YES\n"

_DEFAULTS = """\
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=head
AccountingStoragePass={folder}/munge/socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
"""
_DATABASE = """\
DbdHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


class AccountedSlurm:
    def __init__(self, folder, init):
        self.folder, self._init = folder, init
        self.work = folder / "work"  # where commands run; every user may write there

    def prefix(self, user="root"):
        """The words that make a command run inside the namespaces, as this user."""
        enter = ["nsenter", f"--target={self._init}", "--mount", "--net", "--uts", "--pid"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        variables = [f"SLURM_CONF={self.folder}/slurm.conf", f"HOME={self.work}", f"USER={user}"]
        return [*enter, *become, "env", "-C", str(self.work), *variables]

    def run(self, *command, user="root", **options):
        """The standard output of a command that must succeed."""
        return run(*self.prefix(user), *command, **options).stdout

    def log(self):
        return (self.folder / "log").read_text()


@contextmanager
def accounted_slurm(conf=TWO_NODES, users=(), accounts=(), files=None):
    """Every process in the namespaces ends with their process 1.

    `conf` has the nodes and partitions, and settings that add to or replace the defaults. Each node gets a slurmd.
    `users` exist inside only. `accounts` are sacctmgr commands, such as "add account physics fairshare=3", that run
    before slurmctld starts. `files` maps names to texts that are put beside slurm.conf, such as gres.conf.
    """
    daemons = ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd", "mariadb-install-db")
    need(*daemons, "sacct", "ip", "ss", "nsenter", "setpriv", namespaces=True)
    with tempfile.TemporaryDirectory() as name, open(Path(name, "log"), "w") as log:
        folder = Path(name)
        _write_files(folder, conf, users, accounts, files or {})
        unshare = ["unshare", "--pid", "--mount-proc", "--net", "--uts", "--fork", "--kill-child"]
        command = [*unshare, "bash", Path(__file__).with_suffix(".sh"), folder]
        environment = os.environ | {"SLURM_CONF": f"{folder}/slurm.conf"}
        with subprocess.Popen(command, stdout=log, stderr=log, env=environment) as holder:
            children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
            try:
                until(lambda: (folder / "ready").exists() or holder.poll() is not None, 120, (folder / "log").read_text)
                assert holder.poll() is None, (folder / "log").read_text()
                yield AccountedSlurm(folder, int(children.read_text()))
            finally:
                if holder.poll() is None:  # unshare outlives every process inside, so none writes to the folder after
                    os.kill(int(children.read_text() or holder.pid), signal.SIGKILL)


def _write_files(folder, conf, users, accounts, files):
    given = {line.partition("=")[0].strip().lower() for line in conf.splitlines()}
    defaults = [line for line in _DEFAULTS.splitlines() if line.partition("=")[0].lower() not in given]
    ids = {user: FIRST_UID + place for place, user in enumerate(users)}
    texts = {
        "slurm.conf": "\n".join(defaults).format(folder=folder) + f"\n{conf}\n",
        "slurmdbd.conf": _DATABASE.format(folder=folder),
        "passwd": "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"
        + "".join(f"{user}:x:{uid}:{uid}::{folder}/work:/bin/bash\n" for user, uid in ids.items()),
        "group": "root:x:0:\nnogroup:x:65534:\n" + "".join(f"{user}:x:{uid}:\n" for user, uid in ids.items()),
        "accounts": "".join(f"{command}\n" for command in ("add cluster test", *accounts)),
    }
    for name, text in (texts | files).items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o600 if name == "slurmdbd.conf" else 0o644)
    (folder / "work").mkdir()
    (folder / "work").chmod(0o1777)
    folder.chmod(0o755)
