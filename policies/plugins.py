"""Users' policy files. Loading one runs it, like any Python program that the user starts."""

import hashlib
import io
import os
import tokenize
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from policies.learning.weights import Weights, weights_in
from policies.registry import PRESETS, STAGES, Preset, forget
from sim_engine.base.errors import InputError
from sim_engine.base.files import digest_of, split_reference
from sim_engine.base.privacy import note_read
from sim_engine.native.objects.functions import allow_compiled_calls
from sim_engine.programs.program import UserProgram
from sim_engine.programs.record import Record


class Plugin:
    """A policy file with its text. With a record of its inputs, it also runs on a computer that lacks them."""

    def __init__(self, path: str, text: str, record: Record | None = None) -> None:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode()).readline)  # UTF-8, or what the file declares
        self.path, self.text, self.program = path, text, UserProgram(path, text.encode(encoding), record)
        self._weights: list[Weights] = []  # that its presets name

    def __reduce__(self) -> Any:
        return Plugin, (self.path, self.text, self.program.record)

    @classmethod
    def read(cls, path: str | os.PathLike[str], for_study: bool = False) -> "Plugin":
        try:
            file, text = str(Path(path).resolve()), decode_source(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"the policy file {path} cannot be read: {error.strerror}.") from None
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise InputError(f"the policy file {path} cannot be read ({error}). Save it as UTF-8 text.") from None
        note_read(file)
        return cls(file, text, Record(file) if for_study else None)

    @property
    def digest(self) -> str:
        """A hash of the file's own text, without the modules and data that it reads."""
        return hashlib.sha256(self.text.encode()).hexdigest()

    def install(self) -> None:
        """Register its stages and presets, in place of those of an earlier version of the file, or of a copy."""
        if _installed.get(self.path) is self and self.program.main:
            return
        for other in [other for other in _installed.values() if self.path == other.path or self.text == other.text]:
            other.uninstall()
        _installed[self.path] = self
        try:
            self.program.run(f"schedlab_plugin_{self.digest[:16]}", finish=self._finish)
        except InputError:
            self.uninstall()
            raise

    def _finish(self) -> None:
        for module in self.program.modules.values():  # a compiled stage may call their plain functions
            allow_compiled_calls(vars(module))
        for name, preset in PRESETS.items():
            if self.program.record.is_kept and preset.source in self.program.sources:
                PRESETS[name] = replace(preset, settings=self._pinned(preset.settings))

    def _pinned(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Record the weights that a preset names as inputs of the file, although schedlab opens them later."""
        pinned = dict(settings)
        for key, value in settings.items():
            if isinstance(value, Mapping):
                pinned[key] = self._pinned(value)
            elif key.rpartition(".")[2] == "weights" and isinstance(value, str | os.PathLike):
                path, digest = split_reference(os.fspath(value))
                name = self.program.key_of(os.path.expanduser(path))
                if name and (content := self.program.record.content(name)) and digest in (None, digest_of(content)):
                    self._weights.append(weights_in(content, path))
                    pinned[key] = self._weights[-1].reference(path)
        return pinned

    def uninstall(self) -> None:
        if installed := _installed.pop(self.path, None):
            others = {source for other in _installed.values() for source in other.program.sources}
            for source in {self.path, *installed.program.sources.keys() - others}:
                forget(source)
            installed.program.unload()


_installed: dict[str, Plugin] = {}


def load(path: str | os.PathLike[str]) -> Plugin:
    """Run a Python file, and make the stages and presets that it defines available by name.

    Args:
        path: The file. Loading it again replaces what it defined before.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("mine.py").write_text("import schedlab; schedlab.preset('mine', {'order': 'ljf'})")
        >>> _ = schedlab.load("mine.py")
        >>> schedlab.make("mine").settings["order"]
        'ljf'
    """
    plugin = Plugin.read(path)
    plugin.install()
    return plugin


def _defined_in(sources: Collection[str]) -> tuple[list[Preset], list[tuple[str, str]]]:
    stages = [(role, name) for role, kinds in STAGES.items() for name, kind in kinds.items() if kind.source in sources]
    return [preset for preset in PRESETS.values() if preset.source in sources], stages


def policy_in(path: str) -> Mapping[str, Any]:
    """The settings of a file's only preset or, if it has none, of its only stage in each role.

    What its modules define counts only if it defines nothing itself.
    """
    plugin = Plugin.read(path)
    earlier = _installed.get(plugin.path)
    if earlier and earlier.text == plugin.text and earlier.program.is_current():  # no need to run it again
        plugin = earlier
    else:
        plugin.install()
    presets, stages = own if any(own := _defined_in([plugin.path])) else _defined_in(plugin.program.sources)
    if len(presets) == 1:
        return presets[0].settings
    if not presets and stages and len(dict(stages)) == len(stages):
        return dict(stages)
    if not presets and not stages:
        decorators = "@order, @estimate, @backfill or @placement"
        raise InputError(f"{path} defines no stage. Put {decorators}, from schedlab, on a function or a class.")
    names = ", ".join([preset.name for preset in presets] or [name for _, name in stages])
    raise InputError(
        f"{path} must define one preset, or one stage per role, to serve as a policy; it defines {names}. "
        "Load it as a plugin and choose by name."
    )
