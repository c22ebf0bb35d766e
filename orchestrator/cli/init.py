"""`schedlab init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from orchestrator.shipped import CONF, shipped_files


def init(
    folder: Annotated[
        Path, Argument(metavar="DIR", show_default=False, help="The project's folder. Default: this one.")
    ] = Path(),
) -> None:
    """Copy the shipped studies into DIR/conf. Files that exist are kept."""
    from orchestrator.cli.output import writing_to

    files, copied = shipped_files(), 0
    for name, source in files.items():
        target, content = folder / name, source.read_bytes()
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if _create(target, content):
                copied += 1
            elif not (target.is_file() and target.read_bytes() == content):
                print(f"Kept {target}, which differs from the shipped {source}")
    print(f"Copied {copied} of {len(files)} files to {folder / CONF}{'; the others exist' * (copied < len(files))}.")
    enter = f"cd {shlex.quote(str(folder))} && " * (not folder.samefile("."))
    print(f"Try: {enter}schedlab sweep {CONF / 'quickstart.yaml'}")


def _create(path: Path, content: bytes) -> bool:
    """False if the name is taken. Half a file is not left, since the next `init` would keep it."""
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
