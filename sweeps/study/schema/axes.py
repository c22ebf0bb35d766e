"""The keys that are axes of a study: conditions under which every policy runs, and which no search chooses."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import excerpt, suggest
from sweeps.search.space import Axis, Dimension

LOAD = "workload.load"
MAX_WORKLOADS = 500  # at all points together

Point = Mapping[str, Any]  # a value for each axis

_OF_THE_WORKLOAD = ("load", "add", "generate", "workflow")
_HARDWARE = re.compile(r"machine\.(size|nodes\..+|pools\..+)", re.IGNORECASE)
_SECTIONS = re.compile(r"^\w+\.(add\.|generate\.)?")  # that the names of workloads leave out


def is_workload_key(key: str) -> bool:
    return key.partition(".")[0].lower() in ("workload", "workloads", "load")


def is_axis(key: str) -> bool:
    """Whether a key changes the jobs or the amount of hardware. Either changes the question, and not the answer.

    Example:
        >>> is_axis("workload.load"), is_axis("machine.size"), is_axis("machine.user_max_running")
        (True, True, False)
    """
    return is_workload_key(key) or bool(_HARDWARE.fullmatch(key))


def check_workload_key(key: str, *place: str | int) -> None:
    head, _, rest = key.lower().partition(".")
    if head != "workload":
        meant = re.sub(r"^\d+\.", "", rest) if head == "workloads" and rest else "load"
        raise BadKeyError((*place, key), f"write it as workload.{meant}. It then applies to every workload.")
    if (name := rest.partition(".")[0]) not in _OF_THE_WORKLOAD:
        listed = "To compare logs or machine files, list them under 'workloads'."
        hint = listed if name in ("", "trace", "machine", "name") else suggest(name, _OF_THE_WORKLOAD)
        raise BadKeyError((*place, key), f"{excerpt(name)} is no key of a workload that can be varied. {hint}")


def axis_values(key: str, dimension: Dimension) -> tuple[Any, ...]:
    if dimension.when:
        raise BadKeyError(("space", key, "when"), "every policy runs at every value of this key. Drop 'when'.")
    if dimension.choices:
        return dimension.choices
    if not (dimension.step or dimension.points):
        problem = "it is an axis, along which every policy runs, so no search chooses it."
        raise BadKeyError(("space", key), f"{problem} List its values, or give the range 'points' or 'step'.")
    if texts := dimension.durations("low", "high", "step") if not key.endswith(("limit", "gap", "every")) else {}:
        end, text = next(iter(texts.items()))
        raise BadKeyError(("space", key, end), f"{excerpt(text)} reads as a duration. Write it without the unit.")
    is_count = key.lower().endswith(("size", "count", "cores", "jobs", "users", "seed"))
    values = Axis(key, dimension, is_count or dimension.type == "int").points
    return tuple(int(value) if value % 1 == 0 else value for value in values)


def points_of(axes: Mapping[str, Sequence[Any]]) -> list[Point]:
    """Every combination of the values."""
    if math.prod(map(len, axes.values())) > MAX_WORKLOADS:
        problem = f"the axes {', '.join(axes)} have over {MAX_WORKLOADS} points together. Give fewer values."
        raise BadKeyError(("space",) if axes.keys() - {LOAD} else ("workloads",), problem)
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class Variant(NamedTuple):
    """One of a plan's workloads: an entry of the study's `workloads`, at one point of the axes."""

    entry: int
    point: Point

    @property
    def suffix(self) -> str:
        """What follows the log's name in the workload's, such as `@0.7` or `@0.7,size=128`."""
        parts = [
            f"{float(value):g}" if key == LOAD else f"{_SECTIONS.sub('', key)}={value}"
            for key, value in self.point.items()
        ]
        return "@" + ",".join(parts) if parts else ""
