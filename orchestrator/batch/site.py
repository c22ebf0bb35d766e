"""A site profile: the account, queue and other details that a centre's batch system needs."""

import re
import shutil
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from orchestrator.places import CONF
from sim_engine.base.documents import Document, Seconds, Section, Whole, listed, lower_case, only_version, validate
from sim_engine.base.errors import InputError, excerpt

PROFILE_VERSION = 1
SITES = CONF / "sites"


def _word(text: str) -> str:
    if not re.fullmatch(r"[\w.@:+,/=-]+", text, re.ASCII):
        raise ValueError(f"{excerpt(text)} may hold only letters, digits and . _ - + , : / @ =")
    return text


def _directive(text: str) -> str:
    if not (text.startswith("-") and text.isprintable()):
        raise ValueError(f"{excerpt(text)} must be one line that starts with '-', such as --qos=long.")
    return text


Word = Annotated[str, AfterValidator(_word)]


class SiteProfile(Section):
    version: Annotated[Whole, only_version(PROFILE_VERSION)] = 1
    """The version of this file format."""
    scheduler: Annotated[Literal["slurm", "pbs"], lower_case] = Field(
        default_factory=lambda: "pbs" if shutil.which("qsub") and not shutil.which("sbatch") else "slurm"
    )
    """The batch system. If absent, it is `pbs` where the PATH has `qsub` and no `sbatch`."""
    account: Word | None = None
    """The project to charge. If absent, the batch system chooses."""
    queue: Word | None = None
    """Slurm's partition, or the queue of PBS. If absent, the batch system chooses."""
    cpus: Whole | None = Field(default=None, ge=1)
    """CPUs per node, which `--cpus` replaces. PBS needs it. If absent, Slurm is asked for whole nodes."""
    modules: Annotated[tuple[Word, ...], listed] = ()
    """Environment modules to load on every node: those that were loaded when schedlab was installed."""
    directives: Annotated[tuple[Annotated[str, AfterValidator(_directive)], ...], listed] = ()
    """Further `#SBATCH` or `#PBS` lines, such as `--qos=long`. For PBS, a `select=` here replaces the usual one, and
    needs `mpiprocs=1`."""
    host_suffix: Word | None = None
    """Added to a node's name to reach it on the fast network, such as `-ib`. If absent, nodes are reached at the
    addresses that the batch system knows."""
    margin: Seconds = Field(default=120, ge=10)
    """How long before its time limit a job saves and requeues; at most a quarter of the limit."""
    max_requeues: Whole = Field(default=20, ge=0)
    """How often a job may [requeue itself](../guide/clusters.md#inside-the-job) before it leaves the study
    unfinished."""


def load_site(name: str | None) -> SiteProfile:
    """The profile at a path, or of that name in conf/sites."""
    if name is None:
        return SiteProfile()
    path = next((path for path in (Path(name), SITES / f"{name}.yaml") if path.is_file()), None)
    if path is None:
        remedy = "Copy a template from there." if SITES.is_dir() else "`schedlab init` puts templates there."
        raise InputError(f"there is no site profile {excerpt(name)}, as a file or in {SITES}. {remedy}")
    document = Document(path)
    with document.blame():
        return validate(SiteProfile, document.content)
