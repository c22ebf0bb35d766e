"""Making sure that a user's effect is never off by oversight. Loading its file does not turn it on."""

import warnings
from collections.abc import Collection

from sim_engine.effects.registry import EFFECTS, UNSWITCHED
from sim_engine.programs.declarations import is_session


def effects_in(sources: Collection[str]) -> list[str]:
    """The names of the effects that these files define."""
    return [name for name, kind in EFFECTS.items() if kind.source in sources]


def unswitched_message(name: str, on: str, off: str) -> str:
    """`on` and `off` say how to switch it."""
    source = "Your notebook or script" if is_session(EFFECTS[name].source) else EFFECTS[name].source
    return f"{source} defines the effect '{name}'. Turn it on with {on}, or leave it off with {off}."


def warn_of_left_out(named: Collection[str]) -> None:
    """The same warning as a replay's, for a study that is given in Python and has only these effects."""
    for name in sorted(UNSWITCHED.difference(named)):
        UNSWITCHED.discard(name)
        how = unswitched_message(name, f"the key '{name}': True", f"'{name}': False")
        warnings.warn(f"This study runs without an effect of yours. {how}", stacklevel=2)


def warn_of_unswitched() -> None:
    """Warn once of each effect that no replay of this process has yet been told to use, or not to use."""
    while UNSWITCHED:
        name = UNSWITCHED.pop()
        how = unswitched_message(name, f"effects={{'{name}': True}}", f"effects={{'{name}': False}}")
        warnings.warn(f"This replay runs without an effect of yours. {how}", stacklevel=4)
