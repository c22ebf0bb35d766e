"""Real processes for tests: the command line, and two hosts in namespaces of their own."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from orchestrator.offline import OFFLINE

LONG = bool(os.environ.get("SCHEDLAB_TEST_LONG"))
STARTUP = Path(__file__).with_name("startup")  # conftest.py puts it on every Python's path
SCHEDLAB = [sys.executable, "-P", "-m", "orchestrator"]  # like the command, it imports nothing from the working folder

_SLURM_CONF = """\
ClusterName=test
SlurmUser=root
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
_TWO_NODES_CONF = """\
SlurmctldHost=n1
AuthInfo=socket={folder}/munge.sock,cred_expire=5
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PrivateData=nodes
NodeName=n[1-2] CPUs=2
PartitionName=normal Nodes=ALL Default=YES GraceTime=20
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def need(*programs, namespaces=False):
    """Skip without these, unless SCHEDLAB_TEST_SYSTEM=required."""
    missing = [program for program in programs if not shutil.which(program)]
    if namespaces and (not shutil.which("unshare") or subprocess.run(["unshare", "-nmpf", "true"]).returncode):
        missing.append("the right to make namespaces")
    if missing:
        (pytest.fail if os.environ.get("SCHEDLAB_TEST_SYSTEM") == "required" else pytest.skip)(f"needs {missing}")


def run(*command, status=0, timeout=300, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextmanager
def background(*command, **options):
    process = subprocess.Popen([*map(str, command)], text=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


def until(condition, seconds=120, explain=lambda: "", every=0.1):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(every)
    return value


@contextmanager
def namespaces(script, folder):
    """Run a script as process 1 of new namespaces until it has made `folder/ready`, and yield its id outside them.

    Every process inside ends with it.
    """
    command = ["unshare", "--pid", "--mount-proc", "--net", "--uts", "--fork", "--kill-child", "bash", script, folder]
    environment = os.environ | OFFLINE | {"SLURM_CONF": f"{folder}/slurm.conf"}
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=environment) as holder:
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
        try:
            until(lambda: (folder / "ready").exists() or holder.poll() is not None, explain=log.read_text)
            assert holder.poll() is None, log.read_text()
            yield int(children.read_text())
        finally:
            if holder.poll() is None:  # unshare outlives every process inside, so none writes to the folder after
                os.kill(int(children.read_text() or holder.pid), signal.SIGKILL)


def entering(init):
    """The prefix that runs a command in those namespaces."""
    return ["nsenter", f"--target={init}", "--mount", "--net", "--uts", "--pid"]


def slurm_conf(folder, *texts):
    """What any Slurm in namespaces needs, and then these texts. A key in one replaces the same key in those before."""

    def key(line):
        return line.partition("=")[0].strip().lower()

    lines = _SLURM_CONF.format(folder=folder).splitlines()
    for text in texts:
        given = set(map(key, text.splitlines()))
        lines = [line for line in lines if key(line) not in given] + text.splitlines()
    return "\n".join(lines) + "\n"


class TwoNodes:
    def __init__(self, folder, init):
        self.folder, self._init = folder, init
        self.n2_holder = int((folder / "n2.pid").read_text())

    def on(self, node, cwd="/"):
        """The prefix that runs a command on a node."""
        inner = ["nsenter", f"--target={self.n2_holder}", "--net", "--uts"] * (node == "n2")
        return [*entering(self._init), *inner, "env", "-C", str(cwd), f"SLURM_CONF={self.folder}/slurm.conf"]

    def processes(self, node=None):
        """Command lines by process id, as the namespace numbers them. All descend from `two_nodes`."""
        found, wanted = (
            {},
            node and os.readlink(f"/proc/{self._init}/root/proc/{self.n2_holder if node == 'n2' else 1}/ns/net"),
        )
        for entry in Path(f"/proc/{self._init}/root/proc").glob("[0-9]*"):
            with suppress(OSError):
                if not wanted or os.readlink(entry / "ns/net") == wanted:
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ").strip()
        return {pid: command for pid, command in found.items() if command and pid != self.n2_holder}

    def libraries(self, pid):
        return Path(f"/proc/{self._init}/root/proc/{pid}/maps").read_text()

    def kill(self, pids):
        subprocess.run([*self.on("n1"), "bash", "-c", 'kill -9 "$@"', "kill", *map(str, pids)], capture_output=True)


@contextmanager
def two_nodes(slurm=False):
    """The hosts n1 and n2, and if asked a Slurm on them."""
    need("ip", "nsenter", *["slurmctld", "slurmd", "sbatch", "munged"] * slurm, namespaces=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tmp").mkdir()
        if slurm:
            (folder / "slurm.conf").write_text(slurm_conf(folder, _TWO_NODES_CONF.format(folder=folder)))
        with namespaces(Path(__file__).with_name("two_nodes.sh"), folder) as init:
            yield TwoNodes(folder, init)
