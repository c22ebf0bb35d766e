"""The environment in which Ray's processes start: offline, private, and on the CPUs that are ours."""

import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.offline import OFFLINE, private_home
from sim_engine.base.folders import cache_folder

LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES = 256 << 20  # beyond the workloads; Ray would take 30% of the node's memory
FIXED_NODES = "SCHEDLAB_FIXED_NODES"  # a batch job sets this variable for its driver, whose Ray cannot grow

_LONGEST_FOLDER = 39  # a socket's path holds 107 bytes, and Ray appends about 64


def usable_cpus() -> int:
    """The CPUs that this process may use: Ray itself ignores both affinity and batch allocations."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_ON_NODE") or (os.environ.get("NCPUS") if "PBS_JOBID" in os.environ else None)
    return min(cpus, int(granted)) if granted and granted.isdigit() else cpus


@contextmanager
def short_folder() -> Iterator[Path]:
    """A private temporary folder whose path is short enough for Ray's sockets."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) + len("/sl-12345678") > _LONGEST_FOLDER:
        parent = "/tmp"
    with tempfile.TemporaryDirectory(prefix="sl-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def new_token(path: Path) -> dict[str, str]:
    """Write a token that only this user can read, and return the variables that make Ray demand it."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(secrets.token_hex(32))
    return token_environment(path)


def token_environment(path: Path) -> dict[str, str]:
    os.environ.pop("RAY_AUTH_TOKEN", None)  # it would take precedence
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(path)}


def node_environment(folder: Path) -> dict[str, str]:
    """The variables for Ray's own processes on one node."""
    return OFFLINE | {
        "SCHEDLAB_CACHE": str(cache_folder()),  # found through the real HOME
        "SCHEDLAB_NODE_FOLDER": str(folder),
        "HOME": private_home(folder),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local"),
        "RAY_worker_niceness": "0",
        "RAY_enable_pipe_based_agent_to_parent_health_check": "1",  # see ray_patches.no_dashboard_agent
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # a node is ended only once its work is saved or lost
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},  # PyTorch prefers MKL's
        **dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"),  # TensorFlow ignores the others
    }


def address_towards(host: str) -> str:
    """This node's address on its route to `host`. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return probe.getsockname()[0]
