"""The columns of a table of jobs, as NumPy arrays that are made once."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.workloads.columns import HELD


class JobTable:
    jobs: pa.Table
    name: str

    def __len__(self) -> int:
        return self.jobs.num_rows

    @cached_property
    def _column_names(self) -> frozenset[str]:
        return frozenset(self.jobs.column_names)  # Arrow makes the list anew each time

    def _column(self, name: str) -> NDArray[Any]:
        array = self.jobs[name].to_numpy()
        array.flags.writeable = False
        return array

    @cached_property
    def submit(self) -> NDArray[np.float64]:
        return self._column("submit")

    @cached_property
    def runtime(self) -> NDArray[np.float64]:
        """As logged, so possibly beyond the limit."""
        return self._column("runtime")

    @cached_property
    def limit(self) -> NDArray[np.float64]:
        return self._column("limit")

    @cached_property
    def size(self) -> NDArray[np.int64]:
        return self._column("size")

    @cached_property
    def user_number(self) -> NDArray[np.int64]:
        """Users numbered from 0 by first appearance, which says nothing of later jobs; -1 where unknown."""
        return by_first_appearance(self._column("user"))

    def flags(self, column: str) -> NDArray[np.bool_]:
        """A column of truth values; false where it is missing."""
        if column not in self._column_names:
            return np.zeros(len(self), bool)
        return self.jobs[column].cast(pa.bool_()).fill_null(False).to_numpy()

    def texts(self, column: str) -> tuple[list[str], NDArray[np.int64]]:
        """A column's distinct values as text, by first appearance, and each job's place among them. Unknown is ""."""
        if column not in self._column_names:
            return [""], np.zeros(len(self), np.int64)
        values = self.jobs[column].combine_chunks()
        if values.null_count or not pa.types.is_integer(values.type):  # else only the distinct ones become text
            values = values.cast(pa.string()).fill_null("")
        coded = values.dictionary_encode()
        distinct = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        names = ["" if name == "-1" else name for name in map(str, distinct)]
        return names, coded.indices.to_numpy().astype(np.int64)

    def amounts(self, column: str) -> NDArray[np.float64]:
        """What each job asks for of a resource; 0 where the log does not say."""
        if column not in self._column_names:
            return np.zeros(len(self))
        kind = self.jobs[column].type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            raise InputError(f"{self.name}: the column '{column}' must hold numbers, and holds {kind}.")
        return np.fmax(self.jobs[column].to_numpy().astype(np.float64), 0)

    @property
    def has_workflows(self) -> bool:
        """If so, dependencies are obeyed on any machine."""
        return self.jobs.schema.get_field_index("workflow") >= 0

    @cached_property
    def is_task(self) -> NDArray[np.bool_]:
        """Per job, whether it is part of a workflow."""
        names, codes = self.texts("workflow")
        return np.array([name != "" for name in names])[codes]

    @cached_property
    def held(self) -> NDArray[np.float64] | None:
        """Of a released log: the seconds for which each job was held before its `submit`. None if no job was."""
        return self.amounts(HELD) if HELD in self._column_names else None

    @property
    def logged_submit(self) -> NDArray[np.float64]:
        """When each job was submitted, which its wait counts from."""
        return self.submit if self.held is None else self.submit - self.held


def by_first_appearance(users: NDArray[np.int64]) -> NDArray[np.int64]:
    known = users >= 0
    _, first, inverse = np.unique(users[known], return_index=True, return_inverse=True)
    numbers = np.full(len(users), -1, np.int64)
    numbers[known] = np.argsort(np.argsort(first))[inverse]
    numbers.flags.writeable = False
    return numbers
