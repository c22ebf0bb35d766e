"""What differs between Slurm and PBS Pro: directives, commands, and how a job finds its nodes."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from orchestrator.batch.site import SiteProfile
from orchestrator.errors import RunError
from orchestrator.places import LOG
from sim_engine import InputError

_RESTARTS = "SCHEDLAB_RESTARTS"  # the variable that tells a successor how often its study has been requeued
_PBS_LOG = "pbs.log"

# These describe the allocation in which a job is submitted. Slurm hands them on to the job and overwrites only some,
# and srun takes the rest as options. Those that say how to reach Slurm, or that sbatch itself heeds, are kept.
_OF_AN_ALLOCATION = re.compile(r"(SLURMD?|SRUN)_(?!(CONF|CONF_SERVER|CLUSTERS|JWT|SACK_\w+|HINT)$)")


class JobRequest(NamedTuple):
    name: str
    nodes: int
    seconds: int
    margin: int
    site: SiteProfile


class BatchSystem(Protocol):
    id_variable: str  # the environment variable that holds a job's id

    def directives(self, request: JobRequest) -> list[str]: ...

    def preamble(self, request: JobRequest, log: Path) -> list[str]:
        """The script's first commands, which every node runs."""
        return []

    def submit(self, script: Path, wait: bool = False) -> str:
        """Submit a script from its own folder, where its log goes, and return the job's id."""

    # Inside a job

    def job_id(self) -> str:
        return os.environ[self.id_variable]

    def restarts(self) -> int:
        return int(os.environ.get(_RESTARTS, "0"))

    def other_nodes(self) -> list[str]: ...

    def host_of(self, node: str) -> str: ...

    def launchers(self, nodes: Sequence[str]) -> list[list[str]]:
        """Prefixes for a command, which together run it once on each node under the batch system's control."""

    def is_preempted(self) -> bool:
        """Whether the job is being ended to make room, and will not come back by itself."""

    def requeue(self, script: Path) -> str | None:
        """Have the script run again after this job. If that takes a new job, its successor, return the id."""


def _run(*command: str, cwd: Path | None = None, waits: bool = False, env: dict[str, str] | None = None) -> str:
    """Return a command's output. If the command `waits` for a job, its exit status is the job's, and is ignored."""
    try:
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not on the PATH. Run this on a login node, or use --dry-run.") from None
    if done.returncode and not (waits and done.stdout.strip()):
        raise RunError(f"{command[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout.strip()


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


class Slurm(BatchSystem):
    id_variable = "SLURM_JOB_ID"

    def directives(self, request: JobRequest) -> list[str]:
        site = request.site
        options = [
            f"--job-name={request.name}",
            f"--nodes={request.nodes}",
            "--ntasks-per-node=1",
            f"--cpus-per-task={site.cpus}" if site.cpus else "--exclusive",
            f"--time={_clock(request.seconds)}",
            f"--signal=B:USR1@{request.margin}",
            "--no-requeue" not in site.directives and "--requeue",
            "--no-kill",
            f"--output={LOG}",
            "--open-mode=append",
            site.account and f"--account={site.account}",
            site.queue and f"--partition={site.queue}",
        ]
        return [f"#SBATCH {option}" for option in (*options, *site.directives) if option]

    def submit(self, script: Path, wait: bool = False) -> str:
        return self._sbatch(script, ["--wait"] if wait else [], restarts=0)

    def _sbatch(self, script: Path, options: list[str], restarts: int) -> str:
        env = {name: value for name, value in os.environ.items() if not _OF_AN_ALLOCATION.match(name)}
        env[_RESTARTS] = str(restarts)
        command = ["sbatch", "--parsable", *options, script.name]
        try:
            answer = _run(*command, cwd=script.parent, waits="--wait" in options, env=env)
        except RunError as error:
            if "requeu" not in str(error).lower() or "--no-requeue" in options:
                raise
            return self._sbatch(script, [*options, "--no-requeue"], restarts)  # the site refuses --requeue
        return answer.splitlines()[-1].partition(";")[0]

    def restarts(self) -> int:
        return super().restarts() + int(os.environ.get("SLURM_RESTART_COUNT", "0"))

    def _field(self, kind: str, name: str, field: str) -> str:
        match = re.search(rf"(?:^|\s){field}=(\S+)", _run("scontrol", "show", kind, name))
        return match[1] if match else ""

    def other_nodes(self) -> list[str]:
        nodes = self._field("job", self.job_id(), "NodeList")  # unlike SLURM_JOB_NODELIST, this omits failed nodes
        names = _run("scontrol", "show", "hostnames", nodes).split()
        return [name for name in names if name != os.environ["SLURMD_NODENAME"]]

    def host_of(self, node: str) -> str:
        try:
            return self._field("node", node, "NodeAddr") or node
        except RunError:  # with PrivateData=nodes, only operators may see a node
            return node

    def launchers(self, nodes: Sequence[str]) -> list[list[str]]:
        where = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"]
        survive = ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        return [["srun", "--overlap", "--whole", "--cpu-bind=none", "--export=ALL", *where, *survive]]

    def is_preempted(self) -> bool:
        return self._field("job", self.job_id(), "PreemptTime") not in ("", "None")

    def requeue(self, script: Path) -> str | None:
        job = self.job_id()
        try:
            _run("scontrol", "requeue", job)
        except RunError:
            # Otherwise Slurm is requeueing the job by itself, as after a preemption.
            if self._field("job", job, "Requeue") == "0" or self._field("job", job, "JobState") == "RUNNING":
                return self._sbatch(script, [f"--dependency=afterany:{job}"], self.restarts() + 1)
        return None


class Pbs(BatchSystem):
    id_variable = "PBS_JOBID"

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
            f"-o {_PBS_LOG}",
            site.account and f"-A {site.account}",
            site.queue and f"-q {site.queue}",
        ]
        return [f"#PBS {option}" for option in (*options, *site.directives) if option]

    def preamble(self, request: JobRequest, log: Path) -> list[str]:
        own_counts = re.findall(r"\bncpus=(\d+)", " ".join(request.site.directives))
        cpus = min(map(int, own_counts), default=request.site.cpus)
        return [
            f"[ $# -gt 0 ] || exec >>{shlex.quote(str(log))} 2>&1  # PBS delivers its own log only after the job",
            f'[ "${{NCPUS:-0}}" -ge {cpus} ] || export NCPUS={cpus}  # PBS sets it to ompthreads, which may be 1',
        ]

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

    def requeue(self, script: Path) -> str | None:
        """Only operators may rerun a job, so submit a successor."""
        count = self.restarts() + 1
        options = ["-W", f"depend=afterany:{self.job_id()}", "-v", f"{_RESTARTS}={count}"]
        return _run("qsub", *options, "-o", f"{_PBS_LOG}.{count}", script.name, cwd=script.parent)


SYSTEMS: dict[str, BatchSystem] = {"slurm": Slurm(), "pbs": Pbs()}
