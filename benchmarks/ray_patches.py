"""What each patch of Ray that is there for speed saves: a head node is started with all of them, and without each."""

import os
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from benchmarks.measuring import show
from orchestrator.batch import node, ray_start
from orchestrator.execution import ray_patches, ray_setup
from orchestrator.processes import child_process

FOR_SPEED = ("no_other_commands", "no_monitors", "no_dashboard_imports", "no_dashboard_agent")


def family(pid: int) -> list[int]:
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(member for child in children.split() for member in family(int(child)))]


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds and the megabytes (proportional set size) of a process and its descendants."""
    ticks = kilobytes = 0
    for member in family(pid):
        ticks += sum(map(int, Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[11:15]))
        kilobytes += int(Path(f"/proc/{member}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return ticks / os.sysconf("SC_CLK_TCK"), kilobytes / 1000


def start_head(without: str) -> tuple[float, float]:
    with ray_setup.short_folder() as folder:
        environment = os.environ | ray_setup.new_token(folder / "token") | ray_setup.node_environment(folder)
        command = [sys.executable, "-m", __name__, without, ray_setup.LOOPBACK, *node.HEAD]
        command += node.start_options(folder, cpus=1, workload_bytes=0)
        with child_process(command, environment, stdout=subprocess.DEVNULL) as process:
            while not (folder / "ray_current_cluster").exists():
                if process.poll() is not None:
                    raise RuntimeError("Ray did not start")
                time.sleep(0.1)
            time.sleep(5)  # the services finish starting after the node has announced itself
            return usage(process.pid)


def main() -> None:
    for without in ("", *FOR_SPEED):
        seconds, megabytes = min(start_head(without) for _ in range(2))
        label = f"without {without}" if without else "with every patch"
        show(f"starting a head {label}", seconds, "CPU s")
        show("  its memory", megabytes, "MB")


if __name__ == "__main__":
    if left_out := sys.argv.pop(1):
        setattr(ray_patches, left_out, nullcontext)
    ray_start.main()
