"""Writing a workload in the format that a file's name asks for."""

import bz2
import gzip
import lzma
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sim_engine.base.atomic import PARTIAL, replacing
from sim_engine.base.errors import InputError, excerpt
from sim_engine.logs.anonymizing import anonymized
from sim_engine.logs.formats.batsim import DELAY_TYPES, write_batsim
from sim_engine.logs.formats.own_csv import write_csv
from sim_engine.logs.formats.parquet import write_parquet
from sim_engine.logs.formats.swf import write_swf
from sim_engine.workloads.arrays import places_in
from sim_engine.workloads.columns import NEVER_STARTED
from sim_engine.workloads.holds import without_holds
from sim_engine.workloads.set_aside import without
from sim_engine.workloads.workload import Workload

_WRITERS: dict[str, Any] = {".parquet": write_parquet, ".swf": write_swf, ".json": write_batsim, ".csv": write_csv}
_WITHOUT_HOLDS = (".swf", ".json")
_PACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),  # without the file's name and date
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
}


def _format_of(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _PACKERS else path).suffix.lower()


def check_output(path: Path, force: bool, batsim_version: int = 5) -> Callable[[Workload, Path], list[str]]:
    """The writer that a file's name asks for. Call this to refuse a target before the work is done."""
    if (suffix := _format_of(path)) not in _WRITERS:
        raise InputError(f"{path}: the name must end in {', '.join(_WRITERS)}, or in one of them and .gz, .bz2 or .xz.")
    if batsim_version not in tuple(DELAY_TYPES):
        raise InputError(f"the Batsim version is {excerpt(batsim_version)}; give 4 or 5.")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    return partial(write_batsim, version=batsim_version) if suffix == ".json" else _WRITERS[suffix]


def write_workload(
    workload: Workload,
    path: str | os.PathLike[str],
    *,
    anonymize: bool = False,
    batsim_version: int = 5,
    force: bool = False,
) -> list[str]:
    """Write a workload to a file, which appears whole or not at all. Returns notes on what the format cannot keep.

    Args:
        workload: The jobs to write.
        path: Its ending chooses the format: `.parquet`, `.swf`, `.csv` or Batsim's `.json`. Add `.gz` to compress.
        anonymize: Replace names by numbers, and leave out the columns that could identify someone.
        batsim_version: The version of Batsim that a `.json` file is for, 4 or 5.
        force: Replace a file that exists.

    Example:
        >>> import schedlab
        >>> schedlab.write_workload(schedlab.generate_workload(jobs=100), "example.parquet")
        []
    """
    target, notes = Path(os.path.expanduser(path)), []
    write = check_output(target, force, batsim_version)
    if (
        _format_of(target) in _WITHOUT_HOLDS
        and (never := places_in(workload, "background", [NEVER_STARTED]) == 0).any()
    ):
        workload = without(workload, {NEVER_STARTED: never}, "log")[0]
        notes.append(f"the format cannot mark the {never.sum():,} jobs that never started, so they are left out")
    if anonymize:
        workload, dropped = anonymized(workload)
        if dropped:
            notes.append(f"anonymising left out {', '.join(dropped)}, which could identify someone")
    if _format_of(target) in _WITHOUT_HOLDS and workload.released.held is not None:
        workload = without_holds(workload)
        notes.append("the format has no holds, so a held job is written as submitted when it became eligible")
    try:
        with replacing(target) as written:
            if pack := _PACKERS.get(target.suffix.lower()):
                with tempfile.NamedTemporaryFile(dir=target.parent, prefix=PARTIAL) as plain:
                    notes += write(workload, Path(plain.name))
                    with written.open("wb") as file, pack(file) as packed:
                        shutil.copyfileobj(plain, packed)
            else:
                notes += write(workload, written)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    return notes
