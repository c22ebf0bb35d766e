"""Running a user's file, with modules of its own that no other program sees."""

import builtins
import hashlib
import importlib
import importlib.util
import json
import linecache
import os
import sys
import traceback
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from typing import Any

from sim_engine.base.errors import InputError, describe_failure
from sim_engine.base.text import decode_text
from sim_engine.programs import places, static_scan
from sim_engine.programs.disk import is_library, ordinary_spec, stamp_of, unwatched
from sim_engine.programs.record import Question, Record
from sim_engine.programs.recorded_view import MARK, RecordedView, caller
from sim_engine.programs.watching import start_auditing, watch_new_libraries, watching

_import, _import_module = builtins.__import__, importlib.import_module


class UserProgram(RecordedView):
    """A user's Python file and its own modules. They stay in `sys.modules` until another program imports something."""

    _active: "UserProgram | None" = None

    def __init__(self, path: str, source: bytes, record: Record | None = None) -> None:
        """Without a record it reads what is on the disk, unless another program is loading it."""
        outer = caller()
        super().__init__(record or (outer.record if outer else Record(path, is_kept=False)))
        self.path, self.source, self._is_inner = path, source, record is None and outer is not None
        self.main: types.ModuleType | None = None
        self.modules: dict[str, types.ModuleType] = {}
        self._beside = self.record.key(os.path.dirname(path))
        self._folders: list[str] = []  # that it has put on sys.path, which it searches before any other's
        self._hidden: dict[str, types.ModuleType] = {}  # others' modules with the names of its own
        self._settled: set[str] = set()  # top-level names for which no other's module is in the way
        self._in_place: list[str] = []
        self._path_before: list[str] = []

    def __reduce__(self) -> Any:
        return UserProgram, (self.path, self.source, self.record)

    @property
    def digest(self) -> str:
        """A hash of the source and, once the program has run, of all that it read while loading."""
        return hashlib.sha256(self.source + (self.record.digest or "").encode()).hexdigest()

    @property
    def libraries(self) -> dict[str, str | None]:
        return {name: self.record.ask("library", name) for name in self.record.libraries}

    def run(self, name: str, finish: Callable[[], None] = lambda: None) -> types.ModuleType:
        """Run the file afresh, as a module of this name. What `finish` then asks of the record counts as loaded."""
        self.unload()
        self._note_files_in_place()
        if self.record.is_kept:
            start_auditing()
        if _Finder not in sys.meta_path:
            places.installed_folders()  # now, since finding them asks what `watching` answers with their help
            sys.meta_path.insert(0, _Finder)
            importlib.import_module = _import_by_name
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = self.path
        try:
            with watching():
                self.activate()
                self.execute(module, self.path, self.source)
            finish()
        except (Exception, SystemExit) as error:
            self.check()
            raise InputError(describe_failure(error, self._failing_file(error))) from error
        finally:
            self.prepare_import("")
        self.check()
        self.main = module
        if self.record.is_kept and self.record.digest is None:
            static_scan.look_ahead(self.record, self._searched(), self.source, [module, *self.modules.values()])
            self._note_files_in_place()
            if not self._is_inner:
                self._seal()
        return module

    def _failing_file(self, error: BaseException) -> str:
        """The innermost of the program's own files in which an exception arose."""
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            files.append(str(error.filename))
        return next((file for file in reversed(files) if file in self.sources), self.path)

    def _seal(self) -> None:
        decisive = [item for item in self.record.answers.items() if item[0].verb in ("read", "variable") and item[1]]
        self.record.digest = hashlib.sha256(json.dumps(sorted(decisive)).encode()).hexdigest() if decisive else ""

    def _note_files_in_place(self) -> None:
        self._in_place = [item.subject for item in self.record.answers if item.verb == "in place"]

    def check(self) -> None:
        """Raise if the program has met something that a study cannot keep, even if it caught the error itself."""
        if self.record.refusal:
            raise InputError(self.record.refusal)
        for key in self._in_place:
            self.record.require_in_place(key)

    def is_current(self) -> bool:
        """Whether it reads what is on the disk, and loading it again would read the same."""
        if self.record.is_kept or not self.main:
            return False
        now = Record(self.record.file, is_kept=False)
        return not any(now.differences(self.record.answers)) and all(
            stamp_of(path) == stamp for path, stamp in self.stamps.items()
        )

    def execute(self, module: types.ModuleType, path: str, source: bytes) -> None:
        self.sources[path] = source
        code = compile(source, path, "exec", dont_inherit=True)
        linecache.cache[path] = (len(source), None, decode_text(source, path).splitlines(keepends=True), path)
        own = {MARK: self, "__import__": self._import, "open": _open}
        vars(module)["__builtins__"] = vars(builtins) | own
        exec(code, vars(module))

    def activate(self) -> None:
        if UserProgram._active is not self:
            if UserProgram._active:
                UserProgram._active._deactivate()
            UserProgram._active = self
            for name in {name.partition(".")[0] for name in self.modules}:
                self._hide(name)
            sys.modules.update(self.modules)
            self._path_before = list(sys.path)

    def _deactivate(self) -> None:
        self.modules = {name: sys.modules.pop(name) for name in self.modules if name in sys.modules}
        sys.modules.update(self._hidden)
        self._hidden, self._settled, UserProgram._active = {}, set(), None

    def unload(self) -> None:
        if UserProgram._active is self:
            self._deactivate()
        for folder in self._folders if self.record.is_kept else ():  # so that running it again asks the same
            if folder in sys.path and not places.is_installed(os.path.abspath(folder)):
                sys.path.remove(folder)
        self.main, self.modules, self._folders = None, {}, []
        super().__init__(self.record)

    def _hide(self, top: str) -> None:
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            self._hidden[name] = sys.modules.pop(name)

    def prepare_import(self, name: str) -> None:
        """Make sure that a module which somebody else has imported does not stand in for one of its own."""
        self.activate()
        if sys.path != self._path_before:
            self._folders += (Counter(sys.path) - Counter(self._path_before)).elements()
            self._path_before = list(sys.path)
        if (top := name.partition(".")[0]) in self._settled or places.is_built_in(top):
            return
        self._settled.add(top)
        if top and top in sys.modules and top not in self.modules and (found := self._find(top)):
            is_same = found[0] and self.record.path(found[0]) == getattr(sys.modules[top], "__file__", None)
            if self.record.is_kept or not is_same:
                self._hide(top)

    def _import(self, name: str, names: Any = None, _: Any = None, fromlist: Sequence[str] = (), level: int = 0) -> Any:
        self.prepare_import("" if level else name)
        module = _import(name, names, None, fromlist, level)
        watch_new_libraries()
        return module

    def _find(self, name: str) -> list[Any] | None:
        return self.record.find_module(name, self._searched())

    def _searched(self) -> list[str]:
        added = [self.record.key(self.absolute(os.fspath(folder))) for folder in self._folders]
        own = [key for key in added if key != self._beside and not places.is_installed(self.record.path(key))]
        return [*dict.fromkeys(own), self._beside]

    def find_spec(self, name: str) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if places.is_built_in(top) or (name != top and top not in self.modules):
            return None
        self.prepare_import(name)
        if (found := self._find(name)) is None:
            if name == top and self.record.is_kept:
                self.require_library(name)
                if ordinary_spec(name) and not is_library(name):  # only this computer has it
                    raise ModuleNotFoundError(f"No module named '{name}'", name=name)
            return None
        origin, folders = found
        if origin and origin.endswith(tuple(EXTENSION_SUFFIXES)):
            spec = importlib.util.spec_from_file_location(name, self.record.loadable(origin))
        else:
            path = origin and self.record.path(origin)
            spec = ModuleSpec(name, _RecordedLoader(name, path, self), origin=path)
            spec.has_location = bool(path)
            spec.submodule_search_locations = folders and list(map(self.record.path, folders))
        self.modules[name] = types.ModuleType(name)  # until it has been made
        return spec

    def require_library(self, name: str) -> None:
        wanted, found = self.record.ask("library", name), self.record.look(Question("library", name))
        if found != wanted:
            self.record.refuse(
                f"imports {name}, of which {os.uname().nodename} has {found or 'none'} and the driver "
                f"{wanted or 'none'}. Install the same on both"
            )


@contextmanager
def running(programs: Sequence[UserProgram]) -> Iterator[None]:
    """Record what these programs read while their functions are called inside the block."""
    if not programs:
        yield
        return
    try:
        with watching():
            yield
    finally:
        for program in programs:
            program.check()


class _RecordedLoader(SourceFileLoader):
    def __init__(self, name: str, path: str | None, program: UserProgram) -> None:
        super().__init__(name, path or "")
        self._program = program

    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def exec_module(self, module: types.ModuleType) -> None:
        program, record = self._program, self._program.record
        program.modules[self.name] = module
        try:
            if self.path and (source := record.content(record.key(self.path))) is not None:
                program.execute(module, self.path, source)
            elif self.path:
                raise ImportError(f"{self.path} cannot be read")
        except BaseException:
            program.modules.pop(self.name, None)
            raise


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not isinstance(program := caller(), UserProgram):
            return None
        with unwatched():
            return program.find_spec(name)


def _open(*arguments: Any, **options: Any) -> Any:
    """A program's builtins are a copy, which would keep the `open` of the moment when it was made."""
    return builtins.open(*arguments, **options)


def _import_by_name(name: str, package: str | None = None) -> types.ModuleType:
    if isinstance(program := caller(), UserProgram):
        program.prepare_import(name)
    module = _import_module(name, package)
    watch_new_libraries()
    return module
