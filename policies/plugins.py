"""Users' policy files. Loading one runs it, like any Python program that the user starts."""

import hashlib
import io
import os
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policies.learning.weights import Weights, weights_in
from policies.registry import PRESETS, STAGES, Preset, forget
from sim_engine.base.errors import InputError
from sim_engine.base.files import digest_of, split_reference
from sim_engine.base.privacy import note_read
from sim_engine.native.objects.functions import allow_compiled_calls
from sim_engine.programs.declarations import DECLARED, PartName, is_session, lending_names
from sim_engine.programs.program import UserProgram
from sim_engine.programs.record import Record
from sim_engine.programs.slices import Slices

if TYPE_CHECKING:
    from sim_engine.programs.session.script import Script


class Plugin:
    """A policy file with its text. With a record of its inputs, it also runs on a computer that lacks them."""

    def __init__(self, path: str, text: str, record: Record | None = None) -> None:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode()).readline)  # UTF-8, or what the file declares
        self.path, self.text, self.program = path, text, UserProgram(path, text.encode(encoding), record)
        self._weights: list[Weights] = []  # that its presets name
        self._lines: dict[PartName, int | None] = {}  # that declare its parts; None if that is not known
        self._modules: dict[str, bytes] = {}  # the sources of the user's own that it has loaded

    def __reduce__(self) -> Any:
        return Plugin, (self.path, self.text, self.program.record)

    @classmethod
    def read(cls, path: str | os.PathLike[str], for_study: bool = False) -> "Plugin":
        if is_session(path) and _sessions:
            file, script = _sessions[-1]
            return cls(file, script.text, Record(file) if for_study else None)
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
        own = ((part, item) for part, item in DECLARED.items() if item.program is self.program)
        self._lines = {part: item.line if item.function else None for part, item in own}
        sources, modules = self.program.sources, self.program.modules
        self._modules = {name: sources.get(getattr(item, "__file__", ""), b"") for name, item in modules.items()}

    @cached_property
    def part_digests(self) -> dict[PartName, str]:
        """Once it has been installed: for each part, a hash of all the code and data that can bear on that part.

        It is empty if the file declares nothing, or registers anything in another way. All of it then counts.
        """
        lines = {part: line for part, line in self._lines.items() if line}
        if not lines or len(lines) < len(self._lines):
            return {}
        slices = Slices(self.text, set(lines.values()), self._modules, is_session(self.path))
        digests, libraries = {}, self.program.libraries
        for part, line in lines.items():
            text = slices.text_for(line).encode()
            words = set(re.findall(rb"\w+", b" ".join([text, *self._modules.values()])))
            versions = [item for item in libraries.items() if item[0].encode() in words]
            digests[part] = digest_of(text + repr([self.program.record.digest, versions]).encode())
        return digests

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
_sessions: list[tuple[str, "Script"]] = []  # the path and the text for which a session's name stands


@contextmanager
def session_file(path: Path, script: "Script") -> Iterator[None]:
    """Inside the block, a session's name stands for a policy file with this text, as if it were at the path."""
    _sessions.append((str(path), script))
    try:
        yield
    finally:
        _sessions.pop()


def with_own_places(message: str) -> str:
    """A message that names lines of a session's file, with the user's cells or files from which they came."""
    return _sessions[-1][1].with_own_places(message, _sessions[-1][0]) if _sessions else message


@contextmanager
def keeping_parts() -> Iterator[None]:
    """Let the block install policy files. Afterwards this process has the parts that it had before, and no others."""
    before = dict(_installed)
    with lending_names():
        try:
            yield
        finally:
            for plugin in [item for path, item in _installed.items() if before.get(path) is not item]:
                plugin.uninstall()
            for plugin in before.values():
                plugin.install()


def load(path: str | os.PathLike[str]) -> Plugin:
    """Run a Python file, and make the stages, presets, effects and metrics that it defines available by name.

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
        raise InputError(
            f"{path} defines no stage. Put {decorators}, from schedlab, on a function or a class. "
            "A file of effects or metrics is loaded as a plugin."
        )
    names = ", ".join([preset.name for preset in presets] or [name for _, name in stages])
    raise InputError(
        f"{path} must define one preset, or one stage per role, to serve as a policy; it defines {names}. "
        "Load it as a plugin and choose by name."
    )
