"""Parquet: anyone's table, or schedlab's own, which holds a workload without loss."""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, excerpt, newer_format
from sim_engine.tables.cells import Cells, Sheet
from sim_engine.tables.lines import MAX_LINES, MAX_TEXT, InputFile
from sim_engine.workloads.columns import ALWAYS, TYPES
from sim_engine.workloads.set_aside import REFUSED_COLUMNS
from sim_engine.workloads.workload import Workload

VERSION = 1

_KEY = b"schedlab.workload"
_FACTS: dict[str, Any] = {
    "machine_size": int,
    "set_aside": dict,
    "warnings": list,
    "synthetic": bool,
    "warmup_jobs": int,
    "cooldown_jobs": int,
    "local_epoch": float | None,
    "among_users": bool,
    "overrun": bool | None,
    "utc_offset": float | None,
    "from_slurm": bool,
    "from_pbs": bool,
    "refused": dict | None,
}
_OPTIONAL = dict.fromkeys(("overrun", "utc_offset", "refused")) | dict.fromkeys(
    ("among_users", "from_slurm", "from_pbs"), False
)
_REFUSED = pa.schema({name: TYPES[name] for name in REFUSED_COLUMNS})
_BATCH = 1 << 17


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = excerpt(str(error).partition("\n")[0], 100)
        raise InputError(f"{path} is damaged or cut short ({cause}). Copy or write it again.") from None


class ParquetLog:
    def __init__(self, source: InputFile) -> None:
        import pyarrow.parquet as pq

        self.path = source.path
        with _damage(self.path):
            self._file = pq.ParquetFile(source.binary(), page_checksum_verification=True)
            self._schema, about = self._file.schema_arrow, self._file.metadata
            self._names = self._schema.names
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        if about.num_rows > MAX_LINES or size > MAX_TEXT:
            raise InputError(f"{self.path} exceeds {MAX_LINES:,} rows or {MAX_TEXT >> 30} GiB unpacked. Split it.")
        self.is_ours = _KEY in (self._schema.metadata or {})

    def sheet(self) -> Sheet:
        stated = {field.name: field.metadata or {} for field in self._schema}
        units = {name: about.get(b"unit") or about.get(b"units") or b"" for name, about in stated.items()}
        texts = {name: unit.decode(errors="replace") for name, unit in units.items()}
        return Sheet(self.path, self._names, self._batches, [], texts)

    def _batches(self, wanted: Collection[str]) -> Iterator[Cells]:
        first = 1
        with _damage(self.path):
            for batch in self._file.iter_batches(_BATCH, columns=list(wanted)):
                batch.validate(full=True)
                columns = {name: self._simple(name, batch[batch.schema.names.index(name)]) for name in wanted}
                yield Cells(self.path, np.arange(first, first + len(batch)), columns, "row")
                first += len(batch)

    def _simple(self, name: str, column: pa.Array) -> pa.Array:
        """A column as numbers, times or plain text."""
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration)
        if any(is_kind(column.type) for is_kind in kinds):
            return column
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f"{self.path}: the column {excerpt(name)} holds {column.type}, not one number, time or text per row. "
                "Rename it, or choose another with --map."
            ) from None

    def workload(self) -> Workload:
        """The workload that `write_parquet` stored."""
        facts = self.facts()
        with _damage(self.path):
            jobs = self._file.read().replace_schema_metadata().combine_chunks()
            jobs.validate(full=True)
        for key in ALWAYS:
            if self._names.count(key) != 1 or jobs[key].null_count or jobs[key].type != TYPES.get(key, jobs[key].type):
                raise InputError(
                    f"{self.path}: the column {key} is missing, has gaps or has changed its type. To read the file as "
                    "any other table, give --format table."
                )
        if (np.diff(jobs["submit"].to_numpy()) < 0).any():
            jobs = jobs.sort_by("submit")
        return Workload(jobs, name=self.path.name, **facts)

    def facts(self) -> dict[str, Any]:
        """The fields of the workload that `write_parquet` stored as metadata."""
        try:
            stored = json.loads(self._schema.metadata[_KEY])
            if stored["version"] != VERSION:
                raise newer_format(self.path, excerpt(stored["version"]), VERSION)
            facts = {key: (_OPTIONAL | stored)[key] for key in _FACTS}
            counts = [facts["warmup_jobs"], facts["cooldown_jobs"], *facts["set_aside"].values()]
            if (
                all(isinstance(facts[key], kind) for key, kind in _FACTS.items())
                and all(isinstance(count, int) and count >= 0 for count in counts)
                and all(isinstance(warning, str) for warning in facts["warnings"])
                and math.isfinite((facts["local_epoch"] or 0) + (facts["utc_offset"] or 0))
            ):
                refused = None if facts["refused"] is None else pa.table(facts["refused"], _REFUSED).drop_null()
                return facts | {"warnings": tuple(facts["warnings"]), "refused": refused}
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            pass
        raise InputError(f"{self.path}: its {_KEY.decode()} metadata is damaged. Convert the log again.")


def write_parquet(workload: Workload, path: Path) -> list[str]:
    import pyarrow.parquet as pq

    facts: dict[str, Any] = {key: getattr(workload, key) for key in _FACTS} | {"set_aside": dict(workload.set_aside)}
    facts |= {key: float(facts[key]) for key in ("local_epoch", "utc_offset") if facts[key] is not None}
    facts["refused"] = workload.refused.to_pydict() if workload.refused else None
    jobs = workload.jobs.replace_schema_metadata({_KEY: json.dumps({"version": VERSION, **facts}, default=int)})
    pq.write_table(jobs, path, compression="zstd", write_page_checksum=True)
    return []
