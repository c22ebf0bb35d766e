"""The text of a policy file that repeats some of this process's declarations."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from sim_engine.base.errors import InputError
from sim_engine.programs.declarations import Declaration
from sim_engine.programs.session.classes import CodeWriter
from sim_engine.programs.session.sources import place_of
from sim_engine.programs.session.values import UnwritableError

_HEAD = '"""What a notebook or a script had defined when it ran this study. schedlab wrote this file."""'


class Script(NamedTuple):
    text: str
    origins: dict[int, tuple[str, int]]  # by line: the user's file and line

    def with_own_places(self, message: str, path: str) -> str:
        """A message about this file at its path, with the cells or files from which its lines came."""

        def place(found: re.Match[str]) -> str:
            file, line = self.origins.get(int(found[1]), ("", 0))
            return f"{place_of(file)}, line {line}" if file else found[0]

        return re.sub(rf"{re.escape(path)}, line (\d+)", place, message)


def script_of(declarations: Iterable[Declaration]) -> Script:
    writer = CodeWriter()
    for declaration in declarations:
        part = next(iter(declaration.sources))
        try:
            text = writer.expression(declaration.function, part.name)
            for arguments, options in declaration.calls:
                given = [writer.short(item, part.name) for item in arguments]
                given += [f"{key}={writer.short(item, part.name)}" for key, item in options.items()]
                text += f"({', '.join(given)})"
        except (UnwritableError, RecursionError) as error:
            names = getattr(error, "names", None)
            what = error if isinstance(error, UnwritableError) else "a value that is nested too deeply"
            raise InputError(
                f"{place_of(declaration.sources[part])}: the {part.kind} '{part.name}' uses "
                f"{f'the global {names[-1]}, which holds ' if names else ''}{what}. A study keeps a copy of all that "
                "its parts use, and cannot keep that. Make or read it inside the function, or put the part in a "
                "policy file and list that under 'plugins'."
            ) from None
        writer.add(text)
    return _joined(writer)


def _joined(writer: CodeWriter) -> Script:
    imports = [f"import {module} as {alias}" for module, alias in sorted(writer.imports.items())]
    pieces, origins, lines = [_HEAD, *imports, ""], dict[int, tuple[str, int]](), len(imports) + 2
    for text, own in writer.statements:
        origins |= {lines + line: origin for line, origin in own.items()}
        pieces += [text, ""]
        lines += text.count("\n") + 2
    return Script("\n".join(pieces), origins)


def digest_of_value(value: Any) -> str | None:
    """A hash of an object's whole state, which is the same in every process. None if it cannot be written down."""
    writer = CodeWriter()
    try:
        writer.add(writer.expression(value, "value"))
    except (UnwritableError, RecursionError):
        return None
    return hashlib.sha256(_joined(writer).text.encode()).hexdigest()
