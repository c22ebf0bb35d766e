"""The recommended settings as a file for `patch`.

It quotes lines of the site's own files, so it lies beside the study's folder, and never in it or in MLflow.
"""

import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from policies.slurm.folder import FACTS
from policies.slurm.patching import NoDiffError, Patch, SiteFiles
from sim_engine.base.atomic import write_file
from sweeps.sites.site import Site
from sweeps.tuning.advice import Advice

_MARK = b"Advice of schedlab tune."  # `patch` skips what stands before a diff


class DiffFile(NamedTuple):
    path: Path
    patch: Patch
    is_of_copy: bool  # of the copy that `site dump` made, whose lines may differ from those of the real file

    @property
    def text(self) -> str:
        return self.patch.content.decode(errors="replace")

    @property
    def shown(self) -> str:
        """The text without control characters, so that a comment in the site's file cannot control the terminal."""
        return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd", self.text)

    @property
    def command(self) -> str:
        return f"patch -p0 -d {shlex.quote(str(self.patch.folder))} < {shlex.quote(str(self.path))}"

    def content(self) -> dict[str, Any]:
        places = {"file": str(self.path), "directory": str(self.patch.folder)}
        return places | {"text": self.text, "is_of_copy": self.is_of_copy}


def save_diff(advice: Advice, site: Site, folder: Path) -> DiffFile | None:
    """Write the diff, if there is one. An earlier diff is always removed, so that nobody applies withdrawn advice."""
    folder = folder.resolve() if folder.name in ("", "..") else folder
    path = folder.with_name(f"{folder.name}.diff")
    is_ours = path.is_file() and path.read_bytes().startswith(_MARK)
    if is_ours:
        path.unlink()
    if not (advice.recommended and advice.recommended.edits and site.slurm and site.conf) or advice.record.no_diff:
        return None
    if path.exists():
        raise NoDiffError(f"{path} exists, and is not schedlab's")
    patch = SiteFiles(site.conf, site.slurm.written).patch(advice.recommended.edits)
    write_file(path, _MARK + f" {advice.conclusion}\n\n".encode() + patch.content)
    return DiffFile(path, patch, (site.conf.parent / FACTS).is_file())
