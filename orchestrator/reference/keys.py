"""The keys of a study file, over all kinds of study."""

from collections.abc import Iterator

from orchestrator.output.key_descriptions import Key, keys_of
from sim_engine.base.documents import Section
from sim_engine.effects.settings import Effects
from sweeps.kinds.registry import KINDS


def study_keys(prefix: str = "", listed: dict[type, str] | None = None) -> Iterator[Key]:
    """The keys of all kinds of study, each once, as a file has them."""
    found: dict[str, Key] = {}
    sections: list[type[Section]] = [Effects, *(kind.study for kind in KINDS.values())]
    for section in sections:
        for key in keys_of(section, prefix, listed):
            chooses_kind = key.name.removeprefix(prefix) in KINDS  # only a study of that kind requires it
            found.setdefault(key.name, key._replace(default="") if chooses_kind else key)
    return (key for name, key in found.items() if not name.startswith(f"{prefix}effects"))
