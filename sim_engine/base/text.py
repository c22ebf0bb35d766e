"""Reading users' files, and turning their bytes into text.

Text is UTF-8, with or without a byte-order mark, and with any kind of line end. A byte that is not UTF-8, such as a
Latin-1 letter in a job's name, becomes U+FFFD. A file with NUL characters, which is UTF-16 or not text at all, is
refused. YAML and Python define their own encodings, so their bytes go to PyYAML and to Python's `decode_source`.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sim_engine.base.errors import InputError
from sim_engine.base.privacy import note_read


def read_bytes(path: Path, max_bytes: int, remedy: str = "Is it the right file?") -> bytes:
    """The content of a user's file. `remedy` ends the message that refuses a file of more than `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from error
    note_read(path)
    if len(content) > max_bytes:
        raise InputError(f"{path} is larger than {max_bytes >> 20} MiB. {remedy}")
    return content


def decode_pieces(stream: BinaryIO, path: Path | str, size: int = -1) -> Iterator[str]:
    """The text of a stream, in pieces of `size` characters. `path` names the file in the message."""
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
        while piece := text.read(size):
            if "\0" in piece:
                raise InputError(f"{path} is not UTF-8 text; it may be UTF-16 or a binary file. Save it as UTF-8 text.")
            yield piece


def decode_text(content: bytes, path: Path | str) -> str:
    return "".join(decode_pieces(io.BytesIO(content), path))
