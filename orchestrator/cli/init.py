"""`schedlab init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from orchestrator.output.files import writing_to
from orchestrator.places import CONF, shipped_files


def init(
    folder: Annotated[
        Path, Argument(metavar="DIR", show_default=False, help="Your project's folder. Default: the current one.")
    ] = Path(),
) -> None:
    """Copy the example studies into your project.

    This puts studies, policies, machine files, site profiles and a generated Slurm site into DIR/conf. It never
    overwrites a file.

    Example: `schedlab init my-project`
    """
    files, copied = shipped_files(), 0
    for name, source in files.items():
        target, content = folder / name, source.read_bytes()
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if _create(target, content):
                copied += 1
            elif not (target.is_file() and target.read_bytes() == content):
                print(f"Kept {target}, which differs from the example in {source}")
    others = "; the others were there already" if copied < len(files) else ""
    print(f"Copied {copied} of {len(files)} example files to {folder / CONF}{others}.")
    enter = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
    print(f"Try: {enter}schedlab sweep {CONF / 'quickstart.yaml'}")
    print(f"Or, if you run a cluster: {enter}schedlab why {CONF / 'example-site'}")


def _create(path: Path, content: bytes) -> bool:
    """Return False if the name is taken. A partly written file is removed, because the next `init` would keep it."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        path.write_bytes(content)
    except BaseException:
        path.unlink()
        raise
    return True
