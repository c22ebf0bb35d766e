"""Ray on one node of an allocation."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orchestrator.batch.roll_call import tell
from orchestrator.errors import ClusterLostError
from orchestrator.execution import ray_setup
from orchestrator.offline import RAY_RESOURCES
from orchestrator.processes import child_process

HEAD = ("--head", "--port=0", "--include-dashboard=false")

_START_SECONDS = 120
_STARTS = 5
_FREE_PORTS = ("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0")


class RayNode(NamedTuple):
    process: subprocess.Popen[bytes]
    cluster: str  # the head's HOST:PORT


def start_options(folder: Path, cpus: int, workload_bytes: int) -> list[str]:
    resources = [f"--num-cpus={cpus}", "--num-gpus=0", f"--resources={json.dumps(RAY_RESOURCES)}"]
    memory = f"--object-store-memory={ray_setup.OBJECT_STORE_BYTES + 2 * workload_bytes}"
    return ["--block", *_FREE_PORTS, *resources, memory, f"--temp-dir={folder}"]


@contextmanager
def ray_node(address: str, cpus: int, workload_bytes: int, token: Path, options: Sequence[str]) -> Iterator[RayNode]:
    """Start Ray at this node's `address`, on free ports and in a folder of its own, and wait until it is up."""
    with ray_setup.short_folder() as folder, (folder / "log").open("w+") as log:
        command = [sys.executable, "-P", "-m", "orchestrator.batch.ray_start", address]
        command += start_options(folder, cpus, workload_bytes)
        environment = ray_setup.token_environment(token) | ray_setup.node_environment(folder)
        with child_process([*command, *options], os.environ | environment, stdout=log, stderr=log) as process:
            announcement, deadline = folder / "ray_current_cluster", time.monotonic() + _START_SECONDS
            while not (announcement.exists() and announcement.read_text()):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise ClusterLostError(f"Ray did not start on {socket.gethostname()}:\n{log.read()[-1500:]}")
                time.sleep(0.1)
            yield RayNode(process, announcement.read_text().strip())


def serve_as_worker(cluster: str, cpus: int, workload_bytes: int, token: Path, messages: Path) -> None:
    """Lend this node's CPUs to the cluster for as long as its head answers, starting Ray again if it dies."""
    host, _, port = cluster.rpartition(":")
    for _attempt in range(_STARTS):
        try:
            address = ray_setup.address_towards(host)
            with ray_node(address, cpus, workload_bytes, token, [f"--address={cluster}"]) as node:
                tell(messages, f"{socket.gethostname()} has joined with {cpus} CPUs.", joined=True)
                node.process.wait()
        except ClusterLostError as error:
            tell(messages, str(error))
        try:
            socket.create_connection((host, int(port)), timeout=10).close()
        except OSError:
            return
        tell(messages, f"Ray has died on {socket.gethostname()}; starting it again.")
