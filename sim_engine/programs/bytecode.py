"""Which names compiled Python uses."""

import dis
from collections.abc import Iterator
from types import CodeType


def with_inner(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


def names_in(code: CodeType) -> set[str]:
    """The global names and the attributes."""
    return {name for part in with_inner(code) for name in part.co_names}


def global_names(code: CodeType) -> set[str]:
    steps = (step for part in with_inner(code) for step in dis.get_instructions(part))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")}
