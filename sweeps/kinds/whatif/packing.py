"""Slurm's files and the like as one archive each, so that a study's folder and its workers need no other copy."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from policies.slurm.conf import MAX_BYTES, included_file, self_contained
from policies.slurm.folder import CONF, SiteFolder
from sim_engine import InputError
from sim_engine.base.files import DataFile, hold_file, open_file, split_reference
from sim_engine.base.text import read_bytes
from sim_engine.logs.folders import JOBS_FILE

_GRES = "gres.conf"


def pack(name: str, files: Mapping[str, bytes]) -> DataFile:
    """A ZIP archive whose bytes depend only on the files' names and contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for own in sorted(files):
            archive.writestr(zipfile.ZipInfo(own), files[own])
    return hold_file(Path(name), buffer.getvalue())


def unpack(reference: str, into: Path) -> Path:
    """Write an archive's files into a new folder below `into`, and return that folder."""
    file = open_file(reference)
    (folder := into / file.digest).mkdir(exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        for name in archive.namelist():
            (folder / Path(name).name).write_bytes(archive.read(name))
    return folder


def unpack_file(reference: str, into: Path) -> Path:
    """As `unpack`, for an archive that is named after its main file. It returns that file."""
    return unpack(reference, into) / Path(split_reference(reference)[0]).name


def plain_file(path: Path) -> dict[str, bytes]:
    return {path.name: read_bytes(path, MAX_BYTES)}


def conf_files(path: Path, also_in: Sequence[Path], name: str | None = None) -> dict[str, bytes]:
    """A slurm.conf and its gres.conf, each with the files that it includes written out."""
    files = {name or path.name: self_contained(path, also_in).encode()}
    if gres := included_file(_GRES, path.parent, also_in):
        try:
            files.setdefault(_GRES, self_contained(gres, also_in).encode())
        except InputError:  # that is no reason to refuse a site, and its reader will say so
            files.setdefault(_GRES, b"unreadable")
    return files


def folder_files(folder: SiteFolder) -> dict[str, bytes]:
    """The files of a site folder. The study keeps its jobs as a table, so their file is left empty."""
    files = {JOBS_FILE: b""}
    for kind, paths in folder.files.items():
        for path in paths:
            if kind not in (CONF, _GRES):
                files |= plain_file(path)
            elif kind == CONF:
                files |= conf_files(path, [], CONF)
    return files
