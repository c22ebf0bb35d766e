"""Writing files so that a reader sees the old one or the new one, never a part."""

import json
import math
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sim_engine.base.privacy import as_private_as_inputs

PARTIAL = ".partial-"  # Arrow's data sets skip names that start with a dot


@contextmanager
def replacing(path: Path, *sources: Path, public: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds.

    Unless it is `public`, the file is never more readable than `sources` and the files that have been read so far.
    """
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")
    with nullcontext(0) if public else as_private_as_inputs(path, *sources) as denied:
        path.parent.mkdir(0o777 & ~denied, parents=True, exist_ok=True)
        partial.touch(0o666 & ~denied, exist_ok=False)
    try:
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def to_json(content: Mapping[str, Any]) -> str:
    """JSON has no NaN, which becomes null, and no infinity, which becomes text."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    return json.dumps(plain(content), indent=2)
