"""The example studies, machines, workflows and site profiles that `schedlab init` copies."""

from pathlib import Path

CONF = Path("conf")  # where a project keeps its copies

_PACKAGE = Path(__file__).parent
_SOURCE = _PACKAGE / CONF if (_PACKAGE / CONF).is_dir() else _PACKAGE.parent / CONF  # installed, or in a checkout


def shipped_files() -> dict[Path, Path]:
    """A mapping from the path of each copy in a project to the installed original."""
    found = (path for path in sorted(_SOURCE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {CONF / path.relative_to(_SOURCE): path for path in found}
