"""Outcomes in the order that they came, until the study's tables are written.

After a line that names the format, the file is a run of records: length, CRC-32, and an Arrow table. A torn record
fails its checksum and ends the run. The file is kept longer than its records, so that when the disk fills there is
still room for the results that are under way.
"""

import os
import struct
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from sim_engine import InputError
from sim_engine.base.atomic import write_file
from sweeps.evaluation.tasks import Outcome
from sweeps.stored.columns import metric_columns

JOURNAL = "journal.bin"

_MAGIC = b"schedlab journal 1\n"
_LEAST_RESERVE, _MOST_RESERVE = 4 << 20, 64 << 20  # bytes
_HEAD = struct.Struct("<II")


def outcomes_in(table: pa.Table, metrics: Collection[str]) -> Iterator[Outcome]:
    """The outcomes in a record, or in a table of simulations. A metric that the table lacks is NaN."""
    values = np.full((len(table), len(metrics)), np.nan)
    for place, name in enumerate(metrics):
        if name in table.schema.names:
            values[:, place] = table[name].to_numpy()
    unmeasured = tuple(place for place, name in enumerate(metrics) if name not in table.schema.names)
    for task_id, error, row in zip(table["task_id"].to_pylist(), table["error"].to_pylist(), values, strict=True):
        yield Outcome(task_id, None if error else row, error, unmeasured=unmeasured)


def _record(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    payload = sink.getvalue().to_pybytes()
    return _HEAD.pack(len(payload), zlib.crc32(payload)) + payload


class Journal:
    def __init__(self, path: Path, in_flight: int, metrics: Collection[str]) -> None:
        """`in_flight` is the most outcomes that can be under way at once."""
        self._metrics = metrics
        self._reserve = min(max(in_flight * (8 * len(metrics) + 100), _LEAST_RESERVE), _MOST_RESERVE)
        if not path.exists():
            write_file(path, _MAGIC)
        self._file = path.open("r+b", buffering=0)
        self._end = len(_MAGIC)
        if self._file.read(self._end) != _MAGIC:
            self._file.close()
            raise InputError(f"{path} is damaged, or was written by a later schedlab. Upgrade, or move it away.")

    def read(self) -> Iterator[Outcome]:
        """Every outcome so far. This must be read to its end before anything is appended."""
        for table in self._tables():
            yield from outcomes_in(table, self._metrics)

    def without(self, metrics: Collection[str]) -> bytes:
        """The content of a journal with the same records, less the columns of these metrics. This reads to the end."""
        tables = (table.drop_columns([*set(metrics).intersection(table.schema.names)]) for table in self._tables())
        return b"".join([_MAGIC, *map(_record, tables)])

    def _tables(self) -> Iterator[pa.Table]:
        size = os.fstat(self._file.fileno()).st_size
        while self._end + _HEAD.size <= size:
            length, checksum = _HEAD.unpack(os.pread(self._file.fileno(), _HEAD.size, self._end))
            payload = os.pread(self._file.fileno(), min(length, size), self._end + _HEAD.size)
            if not payload or zlib.crc32(payload) != checksum:
                return
            self._end += _HEAD.size + length
            yield pa.ipc.open_stream(payload).read_all()

    def append(self, outcomes: Sequence[Outcome]) -> None:
        table = pa.table(
            {
                "task_id": pa.array([outcome.task_id for outcome in outcomes], pa.string()),
                "error": pa.array([outcome.error for outcome in outcomes], pa.string()),
                **metric_columns([outcome.values for outcome in outcomes], self._metrics),
            }
        )
        self._write(record := _record(table), self._end)
        self._end += len(record)

    def reserve(self) -> None:
        """Keep room ahead of the records. This is where a full disk shows, as an OSError."""
        size = os.fstat(self._file.fileno()).st_size
        if size < self._end + self._reserve:
            self._write(bytes(self._end + self._reserve + (self._reserve >> 4) - size), size)

    def _write(self, data: bytes, offset: int) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(self._file.fileno(), rest, offset + len(data) - len(rest)) :]
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
