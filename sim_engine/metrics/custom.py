"""Metrics that users define as functions of the measured jobs, and calling them safely."""

import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, describe_failure, suggest
from sim_engine.metrics.definitions import Metric

_NAMES_OF_PEOPLE = ("user_name", "account")
_MISSING_COLUMN = re.compile(r"""(?:Field "|Column )?([^"]+?)"?(?: does not exist in .*schema)?""")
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
        if isinstance(error, KeyError) and (column := _missing_column(error, jobs)):
            return (
                f"{start} reads the column '{column}', which these jobs lack. {suggest(column, jobs.column_names)} "
                f"A log's own column is read with --map {column}=HEADING. If only some replays have it, look in "
                "jobs.column_names, and return math.nan for the others."
            )
        for column in set(_NAMES_OF_PEOPLE).intersection(jobs.column_names):
            for name in sorted(map(str, filter(None, jobs[column].unique().to_pylist())), key=len, reverse=True):
                text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", f"<{column}>", text) if name in text else text
        return f"{start} failed on {len(jobs):,} jobs: {text}"


def _missing_column(error: KeyError, jobs: pa.Table) -> str | None:
    """Arrow says that the key is a column. For pandas, it is one if the error comes from inside a data frame."""
    text, step = str(error.args[0]) if error.args else "", error.__traceback__
    is_column = "does not exist in" in text
    while step and not is_column:
        is_column, step = step.tb_frame.f_globals.get("__name__") == "pandas.core.frame", step.tb_next
    found = _MISSING_COLUMN.fullmatch(text) if is_column else None
    return found[1] if found and found[1] not in jobs.column_names else None


CUSTOM_METRICS: dict[str, CustomMetric] = {}
"""Those that this process knows. `effects/registry.py` adds and removes them."""


class LazyMetrics(Mapping[str, float], dict[str, float]):  # type: ignore[misc]
    """A replay's metrics, of which a user's is computed only if it is read. It is a dict so that JSON takes it."""

    def __init__(self, known: Mapping[str, float], value_of: Callable[[CustomMetric], float]) -> None:
        dict.__init__(self, known, **dict.fromkeys(CUSTOM_METRICS, math.nan))
        self._custom, self._value_of = dict(CUSTOM_METRICS), value_of

    def __getitem__(self, name: str) -> float:
        return self._value_of(self._custom[name]) if name in self._custom else dict.__getitem__(self, name)

    def __iter__(self) -> Iterator[str]:  # defining it also keeps `dict(self)` from copying the placeholders
        return dict.__iter__(self)

    __len__, __contains__ = dict.__len__, dict.__contains__

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> Any:
        return dict, (dict(self),)
