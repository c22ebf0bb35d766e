"""A log's file, which may be compressed or a pipe, read once and within limits that no real log reaches."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sim_engine.base.errors import InputError
from sim_engine.base.privacy import note_read
from sim_engine.base.text import decode_pieces

MAX_LINE = 1 << 20  # characters
MAX_TEXT = 16 << 30  # characters, unpacked
MAX_LINES = 100_000_000
MAX_DOCUMENT = 1 << 30  # of a file that must be held whole: JSON, or Parquet that is compressed or piped

_PIECE = 1 << 20
_RUN = 4 << 20
_HEAD = 200
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}

Run = tuple[int, str]
"""Whole lines, joined by newlines, after the number of the first."""


class InputFile:
    """An open log. `start` and `head` look ahead; then one of `runs`, `text` and `binary` consumes it."""

    def __init__(self, path: Path, stream: Any, plain: bool) -> None:
        self.path, self._stream, self._plain = path, stream, plain
        self.start: bytes = stream.peek(_PIECE)
        self._pieces = decode_pieces(stream, path, _PIECE)
        self._ahead: list[str] = []

    def look_ahead(self) -> Iterator[tuple[int, str]]:
        """The lines of the first two megabytes that are not blank, with their numbers."""
        self._ahead = self._ahead or list(itertools.islice(self._pieces, 2))
        lines = enumerate(io.StringIO("".join(self._ahead)), 1)
        return ((number, line.removesuffix("\n")) for number, line in lines if line.strip())

    @cached_property
    def head(self) -> list[tuple[int, str]]:
        return list(itertools.islice(self.look_ahead(), _HEAD))

    def runs(self, after: int = 0) -> Iterator[Run]:
        """The lines after line `after`."""
        for first, text in self._runs():
            if first > after:
                yield first, text
            elif len(parts := text.split("\n", after - first + 1)) > after - first + 1:
                yield after + 1, parts[-1]

    def text(self, most: int | None = None) -> str:
        """The whole text. One of over `most` characters, or else over the limit for documents, is refused."""
        most = most or MAX_DOCUMENT
        pieces = list(itertools.islice(itertools.chain(self._ahead, self._pieces), most // _PIECE + 1))
        self._check_whole(sum(map(len, pieces)), most)
        return "".join(pieces)

    def binary(self) -> Any:
        """The unpacked bytes as a file that can seek."""
        if self._plain and self._stream.seekable():
            return self._stream
        content = io.BytesIO()
        while piece := self._stream.read(_PIECE):
            content.write(piece)
            self._check_whole(content.tell(), MAX_DOCUMENT)
        return content

    def _check_whole(self, length: int, most: int) -> None:
        if length > most:
            raise InputError(f"{self.path} exceeds {most >> 20:,} MiB, the limit for its format. Split it.")

    def _runs(self) -> Iterator[Run]:
        first, number, length, unfinished = 1, 1, 0, 0
        held: list[str] = []
        for piece in itertools.chain(self._ahead, self._pieces):
            end, ends = piece.rfind("\n"), piece.count("\n")
            if unfinished + (piece.find("\n") if ends else len(piece)) > MAX_LINE:
                raise InputError(
                    f"{self.path}, line {number}: it is longer than {MAX_LINE:,} characters. Is this a log?"
                )
            unfinished = len(piece) - end - 1 + (0 if ends else unfinished)
            number, length = number + ends, length + len(piece)
            if length > MAX_TEXT or number > MAX_LINES:
                raise InputError(f"{self.path} exceeds {MAX_LINES:,} lines or {MAX_TEXT >> 30} GiB of text. Split it.")
            if ends and (len(held) + 1) * _PIECE >= _RUN:
                yield first, "".join([*held, piece[:end]])
                first, held = number, [piece[end + 1 :]]
            else:
                held.append(piece)
        if rest := "".join(held):
            yield first, rest.removesuffix("\n")


@contextmanager
def open_log(path: Path, content: bytes | None = None) -> Iterator[InputFile]:
    """Compression is known by content, not by name. A failure to read inside the block becomes an InputError.

    With `content`, the path only names the file in messages.
    """
    if content is None:
        note_read(path)
    try:
        with ExitStack() as stack:
            raw: Any = stack.enter_context(
                path.open("rb") if content is None else io.BufferedReader(io.BytesIO(content))
            )
            magic = raw.peek(8)
            unpack = next((unpack for start, unpack in _UNPACKERS.items() if magic.startswith(start)), None)
            yield InputFile(path, stack.enter_context(unpack(raw)) if unpack else raw, not unpack)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from None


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
