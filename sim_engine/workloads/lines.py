"""The lines of a text file that may be compressed, within limits that no real log reaches."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sim_engine.errors import InputError

MAX_LINE = 1 << 20  # characters
MAX_TEXT = 16 << 30  # characters, unpacked
MAX_LINES = 100_000_000

_PIECE = 1 << 20
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}


def read_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield runs of lines, each with the number of its first line. Compression is known by content, not by name."""
    number, length, rest = 1, 0, ""
    try:
        with path.open("rb") as raw:
            magic = raw.peek(8)
            unpack = next((unpack for start, unpack in _UNPACKERS.items() if magic.startswith(start)), None)
            text = io.TextIOWrapper(unpack(raw) if unpack else raw, encoding="utf-8-sig", errors="replace")
            while piece := text.read(_PIECE):
                if "\0" in piece:
                    raise InputError(f"{path} is not UTF-8 text. Give the log as plain text, or as gzip, bzip2 or xz.")
                *lines, rest = (rest + piece).split("\n")
                if len(lines[0] if lines else rest) > MAX_LINE:
                    raise InputError(
                        f"{path}, line {number}: it is longer than {MAX_LINE:,} characters. Is this a log?"
                    )
                length += len(piece)
                if length > MAX_TEXT or number + len(lines) > MAX_LINES:
                    raise InputError(f"{path} exceeds {MAX_LINES:,} lines or {MAX_TEXT >> 30} GiB of text. Split it.")
                yield number, lines
                number += len(lines)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from None
    if rest:
        yield number, [rest]
