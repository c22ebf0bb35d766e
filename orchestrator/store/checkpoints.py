"""The state of each training run, as one safetensors file that is replaced whole."""

import time
from collections.abc import Iterable
from pathlib import Path

from sim_engine import InputError
from sim_engine.base.atomic import write_file
from sweeps.training.run import Checkpoint, TrainingRun

CHECKPOINTS = "checkpoints"

_FORMAT = "schedlab checkpoint 1"  # the one key of a file's metadata
_LEAST_SECONDS = 2.0  # between saves
_MOST_SHARE = 0.05  # of the time that saving may take


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / CHECKPOINTS
        self._saved: dict[str, tuple[int, bool]] = {}
        self._due = 0.0

    def _path(self, run_id: str) -> Path:
        return self._folder / f"{run_id}.safetensors"

    def read(self, run_id: str) -> Checkpoint | None:
        from safetensors import SafetensorError, safe_open

        if not (path := self._path(run_id)).exists():
            return None
        try:
            with safe_open(path, "numpy") as file:
                names = file.keys()
                return {name: file.get_tensor(name) for name in names}, file.metadata()[_FORMAT]
        except (SafetensorError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, or was written by a later schedlab. Upgrade, or remove it to train that run again."
            ) from None

    def save(self, runs: Iterable[TrainingRun], now: bool = False) -> None:
        """Write the runs that have made progress, unless the last save was too recent."""
        from safetensors.numpy import save

        began = time.monotonic()
        if began < self._due and not now:
            return
        for run in runs:
            if self._saved.get(run.id, (0, False)) != (progress := (run.updates, run.finished)):
                arrays, facts = run.checkpoint()
                write_file(self._path(run.id), save(arrays, {_FORMAT: facts}))
                self._saved[run.id] = progress
        self._due = began + max(_LEAST_SECONDS, (time.monotonic() - began) / _MOST_SHARE)
