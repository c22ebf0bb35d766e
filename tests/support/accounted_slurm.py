"""A real Slurm with slurmdbd and MariaDB, in namespaces of its own."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.system import entering, namespaces, need, run, slurm_conf

FIRST_UID = 20_001

_ACCOUNTING = """\
SlurmctldHost=head
AuthInfo=socket={folder}/munge/socket
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=head
AccountingStoragePass={folder}/munge/socket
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
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        variables = [f"SLURM_CONF={self.folder}/slurm.conf", f"HOME={self.work}", f"USER={user}"]
        return [*entering(self._init), *become, "env", "-C", str(self.work), *variables]

    def run(self, *command, user="root", **options):
        """The standard output of a command that must succeed."""
        return run(*self.prefix(user), *command, **options).stdout

    def log(self):
        return (self.folder / "log").read_text()


@contextmanager
def accounted_slurm(conf, users, accounts, files=None, database=""):
    """Every process in the namespaces ends with their process 1.

    `conf` has the nodes and partitions, and settings that add to or replace the defaults. Each node gets a slurmd.
    `users` exist inside only. `accounts` are sacctmgr commands, such as "add account physics fairshare=3", that run
    before slurmctld starts. `files` maps names to texts that are put beside slurm.conf, such as gres.conf.
    `database` has further lines of slurmdbd.conf.
    """
    daemons = ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd", "mariadb-install-db")
    need(*daemons, "sacct", "ip", "ss", "nsenter", "setpriv", namespaces=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_files(
            folder, conf, users, accounts, {"slurmdbd.conf": _DATABASE.format(folder=folder) + database} | (files or {})
        )
        with namespaces(Path(__file__).with_suffix(".sh"), folder) as init:
            yield AccountedSlurm(folder, init)


def _write_files(folder, conf, users, accounts, files):
    ids = {user: FIRST_UID + place for place, user in enumerate(users)}
    texts = {
        "slurm.conf": slurm_conf(folder, _ACCOUNTING.format(folder=folder), conf),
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
