"""The job script. All that it does is set up the environment and hand over to `orchestrator.batch.job`."""

import math
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.batch.site import SiteProfile
from orchestrator.batch.systems import SYSTEMS, JobRequest
from orchestrator.places import BATCH, LOG
from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.base.units import parse_duration

_MIN_SECONDS = 120


def parse_time_limit(text: str) -> int:
    """Seconds from `2h`, or from `HH:MM:SS` or `D-HH:MM:SS`. A bare number is refused: Slurm would read minutes."""
    seconds: float | None = None
    if match := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}):([0-5]\d):([0-5]\d)", text.strip()):
        seconds = sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    elif text.strip()[-1:].isalpha():
        with suppress(InputError):
            seconds = parse_duration(text.strip())
    if seconds is None:
        raise InputError(f"--time is {excerpt(text)}; give it a unit, as in 90m or 2h, or write HH:MM:SS.")
    if not _MIN_SECONDS <= seconds < math.inf:
        raise InputError(f"--time is {excerpt(text)}; it must be finite, and at least 2m for Ray to start and stop.")
    return math.ceil(seconds)


def job_script(folder: Path, site: SiteProfile, nodes: int, seconds: int, flags: list[str]) -> str:
    """The script that runs the study in `folder`. `flags` go to `orchestrator.batch.job`."""
    name = "sl-" + re.sub(r"[^A-Za-z0-9_]+", "-", folder.resolve().name)[:60]
    request = JobRequest(name, nodes, seconds, int(min(site.margin, seconds / 4)), site)
    command = [sys.executable, "-P", "-m", "orchestrator.batch.job", site.scheduler, str(folder.resolve()), *flags]
    command += [f"--seconds={seconds - request.margin}", f"--max-requeues={site.max_requeues}"]
    if site.cpus:
        command.append(f"--cpus={site.cpus}")
    if site.host_suffix:
        command.append(f"--host-suffix={site.host_suffix}")
    cache = os.environ.get("SCHEDLAB_CACHE")
    lines = [
        "#!/bin/bash -l" if site.modules else "#!/bin/bash",
        *SYSTEMS[site.scheduler].directives(request),
        "",
        "trap '' USR1  # until the program below listens for it",
        *SYSTEMS[site.scheduler].preamble(request, folder.resolve() / BATCH / LOG),
        *(f"module load {module} || exit" for module in site.modules),
        *([f"export SCHEDLAB_CACHE={shlex.quote(os.path.abspath(cache))}"] if cache else []),
        f"cd {shlex.quote(os.getcwd())} || exit",
        "# The other nodes run this script too, with arguments that make them join the first.",
        f'exec {shlex.join(command)} "$@"',
    ]
    return "\n".join(lines) + "\n"
