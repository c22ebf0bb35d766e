"""What differs between Slurm and PBS Pro: directives, commands, and how a job finds its nodes."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from orchestrator.batch.site import SiteProfile
from orchestrator.errors import RunError
from orchestrator.places import LOG
from sim_engine import InputError


class JobRequest(NamedTuple):
    name: str
    nodes: int
    seconds: int
    margin: int
    site: SiteProfile


class BatchSystem(Protocol):
    id_variable: str  # the environment variables that hold a job's id, and how often it has been requeued
    restarts_variable: str

    def directives(self, request: JobRequest) -> list[str]: ...

    def submit(self, script: Path, wait: bool = False) -> str:
        """Submit a script from its own folder, where its log goes, and return the job's id."""

    # Inside a job

    def job_id(self) -> str:
        return os.environ[self.id_variable]

    def restarts(self) -> int:
        return int(os.environ.get(self.restarts_variable, "0"))

    def other_nodes(self) -> list[str]: ...

    def host_of(self, node: str) -> str: ...

    def launchers(self, nodes: Sequence[str]) -> list[list[str]]:
        """Prefixes for a command, which together run it once on each node under the batch system's control."""

    def is_preempted(self) -> bool:
        """Whether the job is being ended to make room, and will not come back by itself."""

    def requeue(self, script: Path) -> None: ...


def _run(*command: str, cwd: Path | None = None, waits: bool = False) -> str:
    """Return a command's output. If the command `waits` for a job, its exit status is the job's, and is ignored."""
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not on the PATH. Run this on a login node, or use --dry-run.") from None
    if done.returncode and not (waits and done.stdout.strip()):
        raise RunError(f"{command[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout.strip()


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


class Slurm(BatchSystem):
    id_variable, restarts_variable = "SLURM_JOB_ID", "SLURM_RESTART_COUNT"

    def directives(self, request: JobRequest) -> list[str]:
        site = request.site
        options = [
            f"--job-name={request.name}",
            f"--nodes={request.nodes}",
            "--ntasks-per-node=1",
            f"--cpus-per-task={site.cpus}" if site.cpus else "--exclusive",
            f"--time={_clock(request.seconds)}",
            f"--signal=B:USR1@{request.margin}",
            "--requeue",
            "--no-kill",
            f"--output={LOG}",
            "--open-mode=append",
            site.account and f"--account={site.account}",
            site.queue and f"--partition={site.queue}",
        ]
        return [f"#SBATCH {option}" for option in (*options, *site.directives) if option]

    def submit(self, script: Path, wait: bool = False) -> str:
        answer = _run("sbatch", "--parsable", *(["--wait"] if wait else []), script.name, cwd=script.parent, waits=wait)
        return answer.splitlines()[-1].partition(";")[0]

    def _field(self, kind: str, name: str, field: str) -> str:
        match = re.search(rf"(?:^|\s){field}=(\S+)", _run("scontrol", "show", kind, name))
        return match[1] if match else ""

    def other_nodes(self) -> list[str]:
        nodes = self._field("job", self.job_id(), "NodeList")  # unlike SLURM_JOB_NODELIST, this omits failed nodes
        names = _run("scontrol", "show", "hostnames", nodes).split()
        return [name for name in names if name != os.environ["SLURMD_NODENAME"]]

    def host_of(self, node: str) -> str:
        return self._field("node", node, "NodeAddr") or node

    def launchers(self, nodes: Sequence[str]) -> list[list[str]]:
        where = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"]
        survive = ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        return [["srun", "--overlap", "--whole", "--cpu-bind=none", "--export=ALL", *where, *survive]]

    def is_preempted(self) -> bool:
        return self._field("job", self.job_id(), "PreemptTime") not in ("", "None")

    def requeue(self, script: Path) -> None:
        _run("scontrol", "requeue", self.job_id())


class Pbs(BatchSystem):
    id_variable, restarts_variable = "PBS_JOBID", "SCHEDLAB_RESTARTS"

    def directives(self, request: JobRequest) -> list[str]:
        site = request.site
        if site.cpus is None:
            raise InputError("PBS must be told the CPUs per node. Give --cpus, or 'cpus' in the site profile.")
        own_select = any("select=" in directive for directive in site.directives)
        options = [
            f"-N {request.name}",
            not own_select and f"-l select={request.nodes}:ncpus={site.cpus}:mpiprocs=1",
            "-l place=scatter",
            f"-l walltime={_clock(request.seconds)}",
            "-r y",
            "-j oe",
            f"-o {LOG}",
            site.account and f"-A {site.account}",
            site.queue and f"-q {site.queue}",
        ]
        return [f"#PBS {option}" for option in (*options, *site.directives) if option]

    def submit(self, script: Path, wait: bool = False) -> str:
        return _run("qsub", *(["-W", "block=true"] if wait else []), script.name, cwd=script.parent, waits=wait)

    def _chunks(self) -> list[str]:
        return Path(os.environ["PBS_NODEFILE"]).read_text().split()

    def other_nodes(self) -> list[str]:
        return list(dict.fromkeys(self._chunks()))[1:]

    def host_of(self, node: str) -> str:
        return node

    def launchers(self, nodes: Sequence[str]) -> list[list[str]]:
        return [["pbsdsh", "-n", str(self._chunks().index(node)), "--"] for node in nodes]

    def is_preempted(self) -> bool:
        return False  # PBS itself requeues a preempted job that is marked as rerunnable

    def requeue(self, script: Path) -> None:
        """Only operators may rerun a job, so submit a successor."""
        count = self.restarts() + 1
        options = ["-W", f"depend=afterany:{self.job_id()}", "-v", f"SCHEDLAB_RESTARTS={count}", "-o", f"{LOG}.{count}"]
        _run("qsub", *options, script.name, cwd=script.parent)


SYSTEMS: dict[str, BatchSystem] = {"slurm": Slurm(), "pbs": Pbs()}
