"""Joins the batches that a reader parses into the rows of one log."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import MAX_TIME
from sim_engine.logs.rows import Rows
from sim_engine.tables.cells import MAX_RESOURCES, flags, matches
from sim_engine.tables.lines import MAX_LINES
from sim_engine.tables.spellings import UNKNOWN
from sim_engine.workloads.columns import ALWAYS, FLAGS, KNOWN, WHOLES, blank
from sim_engine.workloads.set_aside import Reasons, nothing_left, sift

_WHOLE_TEXT = r"^(0|-?[1-9]\d{0,17})(\.0+)?$"
_WEIGHTS = np.cumprod(np.full(256, 0x9E3779B97F4A7C15, np.uint64))  # of an id's bytes; they wrap around


def first_known(*choices: NDArray[np.float64] | None, positive: bool = False) -> Any:
    """For each row the first choice that is known, or positive. None if there is no choice."""
    result = None
    for choice in choices:
        if result is None:
            result = choice
        elif choice is not None:
            result = np.where(result > 0 if positive else ~np.isnan(result), result, choice)
    return result


class RowCollector:
    """A batch has numbers as NumPy floats, with NaN for unknown, and texts as Arrow arrays.

    Beside a workload's columns it may have `start` and `end`. `job_id` and `user` are texts.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.set_aside: Counter[str] = Counter()
        self.warnings: list[str] = []
        self._batches: list[dict[str, Any]] = []
        self._names: dict[str, None] = {}
        self._count = 0

    def count(self, reason: str, rows: int | np.integer) -> None:
        if rows:
            self.set_aside[reason] += int(rows)

    def add(self, batch: Mapping[str, Any], reasons: Reasons | None = None) -> None:
        """Take a batch, less the rows that have a reason to be set aside."""
        columns = {name: column for name, column in batch.items() if column is not None}
        submit, start, end = columns["submit"], columns.pop("start", None), columns.pop("end", None)
        if start is not None:
            columns["recorded_wait"] = first_known(columns.get("recorded_wait"), start - submit)
        if end is not None and "recorded_wait" in columns:
            began = first_known(start, submit + columns["recorded_wait"])
            columns["runtime"] = first_known(columns.get("runtime"), end - began)
        elif end is not None and "runtime" in columns:
            columns["recorded_wait"] = end - columns["runtime"] - submit
        if "eligible" in columns and (wait := columns.get("recorded_wait")) is not None:
            is_late = (wait >= 0) & (columns["eligible"] > submit + wait + 1)  # a later hold, as on a requeue
            columns["eligible"] = np.where(is_late, np.nan, columns["eligible"])
        columns.setdefault("job_id", np.arange(1.0, len(submit) + 1) + self._count)
        self._count += len(submit)
        self._names |= dict.fromkeys(columns)
        if self._count > MAX_LINES or len(self._names) > MAX_RESOURCES + len(KNOWN):
            raise InputError(f"{self.path} exceeds {MAX_LINES:,} jobs or {MAX_RESOURCES} kinds of resource. Split it.")

        keep = np.ones(len(submit), bool)
        self.set_aside.update(sift(keep, {**(reasons or {}), "no_submit": np.isnan(submit)}))
        if keep.all():
            self._batches.append(columns)
        elif keep.any():
            kept = np.flatnonzero(keep)
            self._batches.append({name: column.take(kept) for name, column in columns.items()})

    def rows(
        self, machine_size: int | None = None, *, named_users: bool = False, drop_duplicates: bool = False, **facts: Any
    ) -> Rows:
        """`facts` are further fields of the workload. With `named_users`, even a user that is all digits is a name."""
        lengths = [len(batch["submit"]) for batch in self._batches]
        if not any(lengths):
            if self.set_aside:
                raise nothing_left(self.path, self.set_aside)
            raise InputError(f"{self.path} holds no jobs. Check the command or the export that wrote it.")
        columns = {name: self._join(name, lengths) for name in self._names}
        self._batches.clear()
        for name in ALWAYS:
            if name not in columns:
                columns[name] = np.full(sum(lengths), -1, np.int64 if name in WHOLES else np.float64)
        ids = columns["job_id"]
        columns["job_id"] = ids = ids.astype(np.int64) if isinstance(ids, np.ndarray) else _as_numbers(ids)
        if not isinstance(columns["user"], np.ndarray):
            columns |= _users(columns["user"], named_users)
        cluster = columns.get("cluster")
        if cluster is not None and len(names := [name for name in cluster.unique().to_pylist() if name]) > 1:
            self.warnings.append(
                f"the log mixes {len(names)} clusters ({excerpt(', '.join(sorted(names)))}), which are replayed as "
                "one machine. Export one cluster at a time"
            )
        codes = ids if isinstance(ids, np.ndarray) else _id_codes(ids)
        reasons = {"duplicate": _duplicates(columns, codes, cluster)} if drop_duplicates else {}
        in_order = {name: columns[name] for name in (*KNOWN, *columns) if name in columns}
        return Rows(in_order, machine_size, self.warnings, self.set_aside, reasons, codes, facts)

    def _join(self, name: str, lengths: list[int]) -> Any:
        parts = [batch.pop(name, None) for batch in self._batches]
        if any(isinstance(part, pa.Array) for part in parts):
            filled = [pa.repeat("", size) if part is None else part for part, size in zip(parts, lengths, strict=True)]
            return pa.chunked_array(filled, pa.string())
        values = np.concatenate(
            [np.full(size, np.nan) if part is None else part for part, size in zip(parts, lengths, strict=True)]
        )
        values[np.isnan(values) if name == "nice" else ~(values >= 0)] = blank(name)
        if name in FLAGS:
            return values > 0
        return values.clip(-MAX_TIME, MAX_TIME).astype(np.int64) if name in WHOLES else values


def _as_numbers(texts: Any) -> Any:
    """Whole numbers if all the texts are, else the texts."""
    if not all(matches(chunk, _WHOLE_TEXT).all() for chunk in texts.chunks):
        return texts
    if pc.any(pc.match_substring(texts, ".")).as_py():
        texts = pc.replace_substring_regex(texts, r"\.0+$", "")
    return texts.cast(pa.int64()).to_numpy()


def _codes(texts: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.int32]]:
    encoded = texts.dictionary_encode()
    return encoded.chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])


def _id_codes(ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """Numbers that are equal where the texts are. Nearly all differ, and a hash table of millions of them is slow."""
    prints = np.concatenate([_fingerprints(chunk) for chunk in ids.chunks if len(chunk)])
    codes, alike = np.arange(len(ids)), _repeated(prints)
    if len(alike):
        codes[alike] = -1 - _codes(ids.take(alike))[1]
    return codes


def _fingerprints(texts: pa.Array) -> NDArray[np.uint64]:
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    marks, ends = np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0]
    places = np.arange(len(marks), dtype=np.int32) - np.repeat(ends[:-1], np.diff(ends))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(marks * _WEIGHTS[places & 255])])
    return np.diff(sums[ends])


def _repeated(values: NDArray[Any], nearly_sorted: bool = False) -> NDArray[np.int64]:
    """The places of the values that occur more than once."""
    ordered = np.sort(values, stable=nearly_sorted)
    twice = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    return np.flatnonzero(flags(pc.is_in(pa.array(values), pa.array(twice))) if len(twice) else [])


def _users(texts: pa.ChunkedArray, named: bool) -> dict[str, Any]:
    names, places = _codes(texts)
    unknown = flags(pc.equal(names, ""))
    numbers = pc.if_else(pc.is_in(pc.ascii_lower(names), pa.array(list(UNKNOWN))), "-1", names)
    if not named and isinstance(ids := _as_numbers(pa.chunked_array([numbers])), np.ndarray):
        return {"user": np.maximum(ids, -1)[places]}
    return {"user": np.where(unknown, -1, np.cumsum(~unknown))[places], "user_name": texts}


def _duplicates(columns: Mapping[str, Any], codes: NDArray[Any], cluster: pa.ChunkedArray | None) -> NDArray[np.bool_]:
    """Rows that a later row repeats, as where two dumps overlap: the same cluster, id, submit and start."""
    ids = columns["job_id"]
    found = np.zeros(len(ids), bool)
    suspects = _repeated(codes, nearly_sorted=True)
    if len(suspects) and not isinstance(ids, np.ndarray):  # an id that is blank or cut short tells nothing
        suspects = suspects[~matches(ids.take(suspects).combine_chunks(), r"^$|\+$")]
    if len(suspects):
        keys = [codes, *(columns[name] for name in ("submit", "recorded_wait") if name in columns)]
        keys = [key[suspects] for key in keys + ([] if cluster is None else [_codes(cluster)[1]])]
        order = np.lexsort(keys)
        found[suspects[order[:-1]]] = np.logical_and.reduce([key[order[1:]] == key[order[:-1]] for key in keys])
    return found
