"""The shell script that collects a Slurm site. It is kept in parts, and put together here."""

import re
import shlex
from importlib.resources import files


def dump_script() -> str:
    """The whole script, which needs only a POSIX shell, awk and Slurm's commands.

    Example:
        >>> dump_script().splitlines()[0]
        '#!/bin/sh'
    """

    def part(name: str) -> str:
        return files(__name__).joinpath(name).read_text()

    shell = re.sub(r"^\. \./(\w+\.sh)\n", lambda line: part(line[1]), part("dump.sh"), flags=re.MULTILINE)
    return re.sub(r"\$\(cat (\w+\.awk)\)", lambda call: shlex.quote("\n" + part(call[1])), shell)
