"""Metrics that users define as functions of the measured jobs, and calling them safely."""

import inspect
import math
import numbers
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, describe_failure, suggest
from sim_engine.metrics.definitions import Metric

_NAMES_OF_PEOPLE = ("user_name", "account")
_NOT_IN_SCHEMA = re.compile(r'(?:Field|Column) "?([^"]+)"? does not exist in .*schema')
_IF_NONE = "Return math.nan where it has no value."


class MetricError(InputError):
    """A user's metric has raised an exception, or has not returned a number."""


@dataclass(frozen=True, eq=False)
class CustomMetric:
    definition: Metric
    function: Callable[[pa.Table], Any]
    source: str  # the file that declares it

    def __call__(self, jobs: pa.Table) -> float:
        try:
            value = self.function(jobs)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise MetricError(self._failure(error, jobs)) from error
        if isinstance(value, pa.Scalar):
            value = value.as_py() if value.is_valid else math.nan
        elif getattr(value, "shape", None) == () and hasattr(value, "item"):
            value = math.nan if value is np.ma.masked else value.item()
        if value is None:
            raise MetricError(f"{self.subject} returned None. End it with `return` and a number. {_IF_NONE}")
        if not isinstance(value, numbers.Real):
            kind = type(value).__name__
            raise MetricError(f"{self.subject} returned a value of type {kind}. It must return a single number.")
        if math.isinf(value):
            raise MetricError(f"{self.subject} returned {value}, which cannot be averaged. {_IF_NONE}")
        return float(value)

    @property
    def _code(self) -> Any:
        return getattr(inspect.unwrap(self.function), "__code__", None)

    @property
    def subject(self) -> str:
        """The start of a message about it."""
        place = f"{self._code.co_filename}, line {self._code.co_firstlineno}" if self._code else self.source
        return f"{place}: the metric {self.definition.name}"

    def _failure(self, error: BaseException, jobs: pa.Table) -> str:
        """The text of an exception may quote a name from the log, and reports and MLflow show it."""
        file = self._code.co_filename if self._code else self.source
        place, _, text = describe_failure(error, file).removeprefix(file).partition(": ")
        start = f"{file}{place}: the metric {self.definition.name}"
        column = _missing_column(error)
        if column and column not in jobs.column_names and column == _without_people(column, jobs):
            return (
                f"{start} reads the column '{column}', which these jobs lack. {suggest(column, jobs.column_names)} "
                f"A log's own column is read with --map {column}=HEADING. If only some replays have it, look in "
                "jobs.column_names, and return math.nan for the others."
            )
        return f"{start} failed on {len(jobs):,} jobs: {_without_people(text, jobs)}"


def _without_people(text: str, jobs: pa.Table) -> str:
    for column in filter(jobs.column_names.__contains__, _NAMES_OF_PEOPLE):
        for name in sorted(map(str, filter(None, jobs[column].unique().to_pylist())), key=len, reverse=True):
            text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", f"<{column}>", text) if name in text else text
    return text


def _missing_column(error: BaseException) -> str | None:
    """The column that Arrow or pandas did not find, if that is the error."""
    if isinstance(error, AttributeError) and type(error.obj).__name__ == "DataFrame":
        return error.name
    if not (isinstance(error, KeyError) and error.args and isinstance(text := error.args[0], str)):
        return None
    if found := _NOT_IN_SCHEMA.fullmatch(text):
        return found[1]
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return text if "pandas.core.frame" in modules and text.isidentifier() else None


CUSTOM_METRICS: dict[str, CustomMetric] = {}
"""Those that this process knows. `effects/registry.py` adds and removes them."""


class LazyMetrics(dict[str, float]):
    """A replay's metrics, of which a user's is computed only if it is read. It is a dict so that JSON takes it."""

    def __init__(self, known: Mapping[str, float], value_of: Callable[[CustomMetric], float]) -> None:
        super().__init__(known, **dict.fromkeys(CUSTOM_METRICS, math.nan))
        self._custom, self._value_of = dict(CUSTOM_METRICS), value_of

    def __getitem__(self, name: str) -> float:
        return self._value_of(self._custom[name]) if name in self._custom else super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        """Defining this keeps `dict(self)` and the like from copying the placeholders."""
        return super().__iter__()

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]
    __eq__, __ne__ = Mapping.__eq__, object.__ne__

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> Any:
        return dict, (dict(self),)
