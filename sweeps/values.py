"""Types of value that several keys take."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidatorFunctionWrapHandler, model_validator

from sim_engine.base.documents import Number, Section
from sim_engine.base.errors import excerpt
from sim_engine.base.units import parse_duration


def _scalar(value: Any) -> Any:
    if not isinstance(value, str | int | float) or value != value:
        raise ValueError(f"{excerpt(value)} must be a name, a formula, a number, true or false.")
    # A number from a file may be of a subclass, which keeps its spelling.
    value = next(kind(value) for kind in (bool, int, float, str) if isinstance(value, kind))
    return "inf" if value == math.inf else "-inf" if value == -math.inf else value  # JSON has no infinity


def _has_unit(value: Any) -> bool:
    return isinstance(value, str) and value.strip()[-1:].isalpha()


Name = Annotated[str, Field(min_length=1, max_length=200)]
Scalar = Annotated[Any, AfterValidator(_scalar)]
Bound = Annotated[
    Number,
    BeforeValidator(lambda value: parse_duration(value) if _has_unit(value) else value),
    Field(description="number or duration"),
]


class Bounded(Section):
    """A section that holds `Bound`s. It remembers how they were written, since 300W or 5M may be no time at all."""

    _texts: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _remember(cls, value: Any, validated: ValidatorFunctionWrapHandler) -> Self:
        section = validated(value)
        if isinstance(value, Mapping):
            texts = {str(key).lower(): item for key, item in value.items() if _has_unit(item)}
            section._texts = {key: text for key, text in texts.items() if isinstance(getattr(section, key), float)}
        return section

    def durations(self, *keys: str) -> dict[str, str]:
        """The text of each of these bounds that was written as a duration."""
        return {key: self._texts[key] for key in keys if key in self._texts}
