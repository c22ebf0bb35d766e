"""Letting a study name the parts that this process has defined, by adding them to its policy files."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from policies.plugins import Plugin, session_file
from sim_engine import InputError
from sim_engine.base.overrides import top_key
from sim_engine.base.privacy import note_read
from sim_engine.effects.switches import effects_in, warn_of_left_out
from sim_engine.programs.declarations import DECLARED, SESSION, is_session
from sim_engine.programs.session.script import script_of
from sweeps.kinds.registry import KINDS
from sweeps.kinds.whatif.overrides import is_what_if
from sweeps.study.mentions import mentioned_parts

_NAME_NO_PARTS = ("name", "plugins", "tracking", "workloads")


class Session(ExitStack):
    """Keep it open until the study has run."""

    def added_to(self, keys: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
        """The keys of a study that has not been checked yet, with the further policy files that it needs."""
        is_scenarios = is_what_if(keys)
        if not is_scenarios and any(keys.get(name) for name, kind in KINDS.items() if not kind.study.is_default):
            return keys  # the other kinds have no policies
        holder = keys["site"] if is_scenarios else keys
        listed = holder.get("plugins") or []
        listed = listed if isinstance(listed, list) else [listed]
        own = []
        for name in listed if DECLARED else ():
            with suppress(InputError):  # it is reported later, at its key
                own.append(Plugin.read(folder / os.path.expanduser(str(name))))
                own[-1].install()
        if not (more := self.files_for(keys, own, folder)):
            return keys
        holder = {**holder, "plugins": [*listed, *more]}
        return {**keys, "site": holder} if is_scenarios else holder

    def files_for(self, keys: Mapping[str, Any], own: Sequence[Plugin], folder: Path = Path()) -> list[str]:
        """The files that define what the keys name, other than the study's `own`, which have been installed."""
        naming = {key: value for key, value in keys.items() if key not in _NAME_NO_PARTS}
        named = mentioned_parts(naming, DECLARED, folder)
        in_files = effects_in({source for plugin in own for source in plugin.program.sources})
        warn_of_left_out({*in_files, *(part.name for part in named), *map(top_key, naming)})
        declarations = list(dict.fromkeys(DECLARED[part] for part in named))
        loaded = dict.fromkeys(item.program.path for item in declarations if item.program)
        files = [path for path in loaded if path not in {plugin.path for plugin in own}]
        if not (here := [item for item in declarations if item.function and not item.program]):
            return files
        if script := _main_file():
            note_read(script)
        count = sum(is_session(plugin.path) for plugin in own)  # a stored study has its own already
        name = SESSION.replace(">", f" {count + 1}>") if count else SESSION
        self.enter_context(session_file(Path(script or name).resolve().with_name(name), script_of(here)))
        return [*files, name]


def _main_file() -> str | None:
    """The script, if there is one. A notebook has none."""
    path = getattr(sys.modules.get("__main__"), "__file__", None)
    return path if path and os.path.isfile(path) else None
