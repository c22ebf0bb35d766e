"""Logs that are one JSON document."""

import json
from typing import Any

from sim_engine.base.errors import InputError
from sim_engine.tables.lines import InputFile


def is_json(source: InputFile) -> bool:
    """Whether the file looks like JSON, even below a comment. JSON forbids that, and the message then says so."""
    lines = ["".join(line[:200].split()) for _, line in source.head[:4]]
    return "".join(lines).startswith(('{"', "[{", "{}", "[]")) or "".join(lines[1:]).startswith(('{"', '[{"'))


def read_json(source: InputFile) -> Any:
    text = source.text()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if error.msg == "Extra data" and text[error.pos] in "{[":
            raise InputError(
                f"{source.path}, {place}: a second JSON document begins here. Join them into one, or save them as CSV."
            ) from None
        raise InputError(f"{source.path}, {place}: this is not valid JSON ({error.msg}). Mend it.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source.path} nests too deeply, or holds too long a number. Is this a log?") from None
