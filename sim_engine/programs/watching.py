"""Answering a program's questions from its record, by standing in for the functions that ask them.

Anybody else who calls those functions meanwhile gets the real ones. A file that Python opens by another way cannot be
swapped for its copy, so an audit hook records it, and refuses it once it has changed.
"""

import functools
import glob
import inspect
import itertools
import os
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sim_engine.programs.record import Question, unwatched
from sim_engine.programs.view import MARK, View, caller, not_found

StandIn = Callable[..., Any]  # of a view, the real function, and its arguments

_AUDITED = {"open", "os.mkdir", "os.rename", "os.system", "subprocess.Popen"}
_ENVIRONMENT_MODULES = ("os", "posixpath", "pathlib", "collections.abc", "_collections_abc", __name__)


def _reader(place: int = 0, name: str = "", has_mode: bool = False, folders: bool = False) -> StandIn:
    """For a function that takes a path at this place or by this name, and perhaps a mode after it."""

    def call(view: View, real: Any, *arguments: Any, **options: Any) -> Any:
        mode = arguments[place + 1] if len(arguments) > place + 1 else options.get("mode", "r")
        if (has_mode and "r" not in mode) or options.get("opener"):
            return real(*arguments, **options)

        def swapped(path: Any) -> Any:
            if folders and isinstance(path, list):
                return list(map(swapped, path))
            if folders and (key := view.key_of(path)) and view.kind_of(key) == "folder":
                return view.record.copy_of_folder(key)
            return view.to_read(path)

        if len(arguments) > place:
            arguments = (*arguments[:place], swapped(arguments[place]), *arguments[place + 1 :])
        elif name in options:
            options[name] = swapped(options[name])
        return real(*arguments, **options)

    return call


def _only_reads(flags: int) -> bool:
    """Opening to update counts as reading, and the update goes to the copy."""
    return not flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)


def _os_open(view: View, real: Any, path: Any, flags: int, *more: Any, **options: Any) -> int:
    reads = _only_reads(flags) and options.get("dir_fd") is None
    return real(view.to_read(path) if reads else path, flags, *more, **options)


def _connect(view: View, real: Any, database: Any, *more: Any, **options: Any) -> Any:
    """A database that exists is an input, which cannot be written."""
    name = os.fsdecode(database).removeprefix("file://").removeprefix("file:").partition("?")[0]
    if name == ":memory:" or not (key := view.key_of(name)) or not view.kind_of(key):
        return real(database, *more, **options)
    return real(f"{Path(view.to_read(name)).as_uri()}?mode=ro", *more, **options | {"uri": True})


def _dlopen(view: View, real: Any, name: Any, *more: Any) -> Any:
    key = view.key_of(name) if os.sep in str(name) else None
    return real(view.record.loadable(key) if key and view.record.content(key) else name, *more)


def _stat(view: View, real: Any, path: Any, **options: Any) -> os.stat_result:
    if options.get("dir_fd") is not None or (key := view.key_of(path)) is None:
        return real(path, **options)
    if (kind := view.kind_of(key)) is None:
        raise not_found(path)
    record = view.record
    if record.answers.get(Question("read", key)):
        return real(record.copy_of(key))
    with unwatched():
        is_there = record.look(Question("kind", key)) == kind
        return os.stat(record.path(key) if is_there else __file__ if kind == "file" else os.sep)


def _access(view: View, real: Any, path: Any, mode: int, **options: Any) -> bool:
    key = None if mode & ~os.R_OK or options.get("dir_fd") is not None else view.key_of(path)
    return real(path, mode, **options) if key is None else view.kind_of(key) is not None


def _realpath(view: View, real: Any, path: Any, *, strict: bool = False) -> Any:
    if (key := view.key_of(path or os.curdir)) is None or isinstance(path, bytes):
        with unwatched():
            return real(path, strict=strict)
    if strict and view.kind_of(key) is None:
        raise not_found(path)
    return view.record.path(view.record.ask("resolve", key))


def _getcwd(view: View, real: Any) -> str:
    return view.record.path(view.record.ask("cwd")) if view.record.is_kept else real()


def _listdir(view: View, real: Any, path: Any = os.curdir) -> list[Any]:
    if (key := view.key_of(path)) is None or isinstance(path, bytes):
        return real(path)
    if view.kind_of(key) != "folder":
        raise not_found(path)
    return list(view.record.ask("match", key, "*"))


class _Entry:
    """As `os.scandir` gives them."""

    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path)

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path)


class _Entries(itertools.chain[_Entry], nullcontext[Any]):
    def __enter__(self) -> "_Entries":
        return self

    def close(self) -> None:
        pass


def _scandir(view: View, real: Any, path: Any = os.curdir) -> Any:
    if view.key_of(path) is None or isinstance(path, bytes):
        return real(path)
    return _Entries([_Entry(path, name) for name in _listdir(view, None, path)])


def _iglob(view: View, real: Any, pattern: Any, **options: Any) -> Iterator[str]:
    """A pattern's matches are one answer, so that other files in the folder may come and go."""
    if isinstance(pattern, bytes) or options.get("dir_fd") is not None:
        return real(pattern, **options)
    parts = os.fspath(pattern).split(os.sep)
    plain = len(list(itertools.takewhile(lambda part: not glob.has_magic(part), parts)))
    folder, rest = os.sep.join([*parts[:plain], ""]), os.sep.join(parts[plain:])
    if not rest or (key := view.key_of(os.path.join(options.get("root_dir") or "", folder) or os.curdir)) is None:
        return real(pattern, **options)
    names = view.record.ask("match", key, rest if options.get("recursive") else rest.replace("**", "*"))
    shows_hidden = options.get("include_hidden") or f"{os.sep}." in os.sep + rest
    return (folder + name for name in names if shows_hidden or f"{os.sep}." not in os.sep + name)


def _path_glob(prefix: str) -> StandIn:
    def call(view: View, real: Any, folder: Path, pattern: Any, **options: Any) -> Iterator[Path]:
        if options or str(pattern).endswith("**") or (key := view.key_of(folder)) is None:
            return real(folder, pattern, **options)
        return (folder / name for name in view.record.ask("match", key, f"{prefix}{pattern}"))

    return call


def _get_variable(view: View, real: Any, environment: Any, name: Any) -> Any:
    """Only what the program asks itself: libraries' variables are for the computer that they run on."""
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__") in _ENVIRONMENT_MODULES:
        frame = frame.f_back
    if MARK not in frame.f_builtins or not isinstance(name, str):
        return real(environment, name)
    if not view.is_input(name, view.record.look(Question("variable", name)) or ""):
        return real(environment, name)
    if (value := view.record.ask("variable", name)) is None:
        raise KeyError(name)
    return value


def _set_variable(view: View, real: Any, environment: Any, name: Any, value: Any) -> None:
    view.variables.add(name)
    real(environment, name, value)


def _list_variables(view: View, real: Any, environment: Any) -> Any:
    view.lists_variables = True
    return real(environment)


def _exec_module(view: View, real: Any, loader: Any, module: types.ModuleType) -> None:
    """For a module that the program loads by its path."""
    if (key := view.key_of(loader.path)) is None:
        view.to_read(loader.path)
        real(loader, module)
    elif (source := view.record.content(key)) is None:
        raise not_found(loader.path)
    else:
        view.execute(module, loader.path, source)


def _import(view: View, real: Any, *arguments: Any, **options: Any) -> Any:
    """For a library that imports another on the program's behalf."""
    module = real(*arguments, **options)
    watch_new_libraries()
    return module


def _start_thread(view: View, real: Any, thread: Any) -> None:
    setattr(thread, MARK, view)
    real(thread)


def _never_cache(view: View | None, real: Any, function: Any) -> None:
    """Numba's cache would keep the values of global variables, such as a model's, after their file has changed."""
    if MARK not in function.py_func.__builtins__:
        real(function)


_OPEN = _reader(0, "file", has_mode=True)
_STAND_INS: dict[str, dict[str, StandIn]] = {
    "builtins": {"open": _OPEN, "__import__": _import},
    "_io": {"open_code": _reader()},
    "threading": {"Thread.start": _start_thread},
    "io": {"open": _OPEN, "open_code": _reader()},
    "os": {
        **{"open": _os_open, "stat": _stat, "lstat": _stat, "access": _access, "getcwd": _getcwd},
        **{"listdir": _listdir, "scandir": _scandir},
        **{"_Environ.__getitem__": _get_variable, "_Environ.__setitem__": _set_variable},
        "_Environ.__iter__": _list_variables,
    },
    "posixpath": {"realpath": _realpath},
    "glob": {"iglob": _iglob},
    "pathlib": {"Path.glob": _path_glob(""), "Path.rglob": _path_glob("**/")},
    "importlib.machinery": {"SourceFileLoader.exec_module": _exec_module},
    "bz2": {"_builtin_open": _OPEN},
    "tarfile": {"bltn_open": _OPEN},
    "sqlite3": {"connect": _connect},
    "ctypes": {"_dlopen": _dlopen},
    "numba.core.dispatcher": {"Dispatcher.enable_caching": _never_cache},
    "numba.np.ufunc.ufuncbuilder": {"UFuncDispatcher.enable_caching": _never_cache},
    "numpy.lib._datasource": {"open": _reader(0, "path", has_mode=True)},
    # These open files in compiled code.
    **{f"safetensors{part}": {"safe_open": _reader(0, "filename")} for part in ("", ".numpy", ".torch", ".flax")},
    "pyarrow": {
        "memory_map": _reader(0, "path", has_mode=True),
        "OSFile": _reader(0, "path", has_mode=True),
        "input_stream": _reader(0, "source"),
    },
    "pyarrow.parquet": {
        "read_table": _reader(0, "source", folders=True),
        "ParquetFile.__init__": _reader(1, "source"),
        "ParquetDataset.__init__": _reader(1, "path_or_paths", folders=True),
    },
    "pyarrow.dataset": {"dataset": _reader(0, "source", folders=True)},
    "pyarrow.csv": dict.fromkeys(("read_csv", "open_csv"), _reader(0, "input_file")),
    "pyarrow.json": {"read_json": _reader(0, "input_file")},
    "pyarrow.feather": {"read_table": _reader(0, "source")},
    "pyarrow.ipc": dict.fromkeys(("open_file", "open_stream"), _reader(0, "source")),
    "xgboost": {"Booster.load_model": _reader(1, "fname")},
    "lightgbm": {"Booster.__init__": _reader(3, "model_file")},
}

_depth = 0
_replaced: dict[tuple[str, str], tuple[Any, str, Any]] = {}  # the owner, the attribute and the real function
_unwatched_modules: set[str] = set()


class _Watched:
    """Like a built-in function, it is no method where a class holds it."""

    def __init__(self, real: Any, stand_in: StandIn) -> None:
        functools.update_wrapper(self, real, updated=())
        self._real, self._stand_in = real, stand_in

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        view = caller() if _depth else None
        if view or self._stand_in is _never_cache:  # which Numba calls, and Numba acts for nobody
            return self._stand_in(view, self._real, *arguments, **options)
        return self._real(*arguments, **options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return types.MethodType(self, instance) if instance is not None and inspect.isfunction(self._real) else self


_watched = functools.cache(_Watched)


def watch_new_libraries() -> None:
    """Stand in for the functions of those that have been imported since the last call."""
    for module in _unwatched_modules & sys.modules.keys():
        for name, stand_in in _STAND_INS[module].items():
            kind, _, attribute = name.rpartition(".")
            owner = getattr(sys.modules[module], kind, None) if kind else sys.modules[module]
            if (module, name) not in _replaced and owner and (real := getattr(owner, attribute, None)):
                _replaced[module, name] = owner, attribute, real
                setattr(owner, attribute, _watched(real, stand_in))
        if all((module, name) in _replaced for name in _STAND_INS[module]):
            _unwatched_modules.discard(module)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not (_depth and event in _AUDITED and (view := caller())):
        return
    match event, arguments:
        case "open", (path, mode, flags) if not isinstance(path, int):
            if not _only_reads(flags):
                view.note_output(os.fsdecode(path), is_whole=bool(flags & (os.O_TRUNC | os.O_EXCL)))
            elif mode is not None and (key := view.key_of(path)):  # `os.open` gives no mode, and has a stand-in
                view.record.require_in_place(key)
        case "os.mkdir", (path, *_):
            view.note_output(os.fsdecode(path), is_whole=False, is_folder=True)
        case "os.rename", (_, path, *_):
            view.note_output(os.fsdecode(path), is_whole=True)
        case ("os.system", (command,)) | ("subprocess.Popen", (_, command, *_)):
            view.note_command(command if isinstance(command, list) else [command])


@functools.cache
def start_auditing() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed


@contextmanager
def watching() -> Iterator[None]:
    global _depth
    _depth += 1
    try:
        if _depth == 1:
            _unwatched_modules.update(_STAND_INS)
            watch_new_libraries()
        yield
    finally:
        _depth -= 1
        if not _depth:
            _unwatched_modules.clear()
            while _replaced:
                setattr(*_replaced.popitem()[1])
