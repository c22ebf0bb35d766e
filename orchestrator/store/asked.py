"""The parameters of each trial, as lines of JSON in the order in which the sampler chose them.

With them a study can gain parts, or be finished, without its sampler.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from sim_engine.base.atomic import write_file

ASKED = "asked.jsonl"


def read_asked(folder: Path) -> list[dict[str, Any]]:
    """The trials so far. A torn line ends them."""
    trials = []
    with suppress(FileNotFoundError, ValueError), (folder / ASKED).open("rb") as file:
        for line in file:
            trials.append(json.loads(line))
    return trials


class AskedFile:
    """Holds the `trials`, to which the search appends."""

    def __init__(self, folder: Path, trials: list[dict[str, Any]]) -> None:
        self._path, self._trials, self._saved = folder / ASKED, trials, len(trials)
        write_file(self._path, _lines(trials))

    def flush(self) -> None:
        if new := self._trials[self._saved :]:
            with self._path.open("a", encoding="ascii") as file:
                file.write(_lines(new))
                file.flush()
                os.fsync(file.fileno())
            self._saved += len(new)


def _lines(trials: list[dict[str, Any]]) -> str:
    return "".join(f"{json.dumps(params)}\n" for params in trials)
