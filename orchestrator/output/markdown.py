"""Values as Markdown."""

from collections.abc import Iterable
from typing import Any

from sim_engine.base.units import DAY, HOUR, MINUTE


def code(text: object) -> str:
    return f"`{text}`"


def literal(value: Any, is_duration: bool = False) -> str:
    """As it would be written in a study file."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {literal(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, int | float):
        return str(value)
    for unit, seconds in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if is_duration and 0 < value < 1e9 and value % seconds == 0:
            return f"{value / seconds:g}{unit}"
    return str(int(value)) if 1e6 <= abs(value) < 1e15 else f"{value:g}"


def bounded(kind: str, bounds: Iterable[tuple[str, float]]) -> str:
    """`bounds` are signs with their numbers. Those that only guard against overflow are left out."""
    shown = [f"{sign} {literal(bound, kind == 'duration')}" for sign, bound in bounds if abs(bound) < 1e12]
    return " ".join([kind, ", ".join(shown)]).strip()
