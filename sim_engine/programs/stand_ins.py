"""The functions by which a program may ask about files and the environment, and their stand-ins."""

import glob
import itertools
import os
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from sim_engine.programs.disk import unwatched
from sim_engine.programs.record import Question
from sim_engine.programs.recorded_view import MARK, RecordedView, not_found

StandIn = Callable[..., Any]  # of a view, the real function, and its arguments

_ENVIRONMENT_MODULES = {
    *("os", "posixpath", "pathlib", "pathlib._local", "collections.abc", "_collections_abc"),
    *(__name__, f"{__package__}.watching"),
}


def _reader(place: int = 0, name: str = "", has_mode: bool = False, folders: bool = False) -> StandIn:
    """Wrap a function that takes a path at this position or by this name, and perhaps a mode after it."""

    def call(view: RecordedView, real: Any, *arguments: Any, **options: Any) -> Any:
        mode = arguments[place + 1] if len(arguments) > place + 1 else options.get("mode", "r")
        if options.get("opener"):
            return real(*arguments, **options)

        def swapped(path: Any) -> Any:
            if has_mode and "r" not in mode:
                return view.to_write(path)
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


def only_reads(flags: int) -> bool:
    """Opening to update counts as reading, and the update goes to the copy."""
    return not flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)


def _os_open(view: RecordedView, real: Any, path: Any, flags: int, *more: Any, **options: Any) -> int:
    reads = only_reads(flags) and options.get("dir_fd") is None
    return real(view.to_read(path) if reads else path, flags, *more, **options)


def open_log(view: RecordedView, real: Any, handler: Any, filename: Any, *more: Any, **options: Any) -> None:
    real(handler, view.to_write(filename), *more, **options)


def _mkdir(view: RecordedView, real: Any, path: Any, *more: Any, **options: Any) -> None:
    """Away from the original, the folders above it are made too. If they cannot be, `to_write` finds a place."""
    if options.get("dir_fd") is not None or not view.has_no_place(path):
        real(path, *more, **options)
        return
    view.note_output(os.fsdecode(path), is_whole=False, is_folder=True)
    with unwatched(), suppress(OSError):
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        real(path, *more, **options)


def _connect(view: RecordedView, real: Any, database: Any, *more: Any, **options: Any) -> Any:
    """A database that exists is an input, which cannot be written."""
    name = os.fsdecode(database).removeprefix("file://").removeprefix("file:").partition("?")[0]
    if name == ":memory:" or not (key := view.key_of(name)) or not view.kind_of(key):
        return real(database, *more, **options)
    return real(f"{Path(view.to_read(name)).as_uri()}?mode=ro", *more, **options | {"uri": True})


def _dlopen(view: RecordedView, real: Any, name: Any, *more: Any) -> Any:
    key = view.key_of(name) if os.sep in str(name) else None
    return real(view.record.loadable(key) if key and view.record.content(key) else name, *more)


def _stat(view: RecordedView, real: Any, path: Any, **options: Any) -> os.stat_result:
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


def _access(view: RecordedView, real: Any, path: Any, mode: int, **options: Any) -> bool:
    key = None if mode & ~os.R_OK or options.get("dir_fd") is not None else view.key_of(path)
    return real(path, mode, **options) if key is None else view.kind_of(key) is not None


def _realpath(view: RecordedView, real: Any, path: Any, *, strict: bool = False) -> Any:
    if (key := view.key_of(path or os.curdir)) is None or isinstance(path, bytes):
        with unwatched():
            return real(path, strict=strict)
    if strict and view.kind_of(key) is None:
        raise not_found(path)
    return view.record.path(view.record.ask("resolve", key))


def _getcwd(view: RecordedView, real: Any) -> str:
    return view.record.path(view.record.ask("cwd")) if view.record.is_kept else real()


def _listdir(view: RecordedView, real: Any, path: Any = os.curdir) -> list[Any]:
    if (key := view.key_of(path)) is None or isinstance(path, bytes):
        return real(path)
    if view.kind_of(key) != "folder":
        raise not_found(path)
    return list(view.record.ask("match", key, "*"))


class _DirEntry:
    """A stand-in for the `os.DirEntry` that `os.scandir` gives."""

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


class _ScandirIterator(itertools.chain[_DirEntry], nullcontext[Any]):
    def __enter__(self) -> "_ScandirIterator":
        return self

    def close(self) -> None:
        pass


def _scandir(view: RecordedView, real: Any, path: Any = os.curdir) -> Any:
    if view.key_of(path) is None or isinstance(path, bytes):
        return real(path)
    return _ScandirIterator([_DirEntry(path, name) for name in _listdir(view, None, path)])


def _iglob(view: RecordedView, real: Any, pattern: Any, **options: Any) -> Iterator[str]:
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
    def call(view: RecordedView, real: Any, folder: Path, pattern: Any, **options: Any) -> Iterator[Path]:
        if options or str(pattern).endswith("**") or (key := view.key_of(folder)) is None:
            return real(folder, pattern, **options)
        return (folder / name for name in view.record.ask("match", key, f"{prefix}{pattern}"))

    return call


def _get_variable(view: RecordedView, real: Any, environment: Any, name: Any) -> Any:
    """Record only the variables that the program itself reads. Libraries get those of the computer that they run on."""
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__") in _ENVIRONMENT_MODULES:
        frame = frame.f_back
    is_from_program = MARK in frame.f_builtins and isinstance(name, str)
    if not (is_from_program and view.is_input(name, view.record.look(Question("variable", name)) or "")):
        return real(environment, name)
    if (value := view.record.ask("variable", name)) is None:
        raise KeyError(name)
    return value


def _set_variable(view: RecordedView, real: Any, environment: Any, name: Any, value: Any) -> None:
    view.variables.add(name)
    real(environment, name, value)


def _list_variables(view: RecordedView, real: Any, environment: Any) -> Any:
    view.lists_variables = True
    return real(environment)


def _exec_module(view: RecordedView, real: Any, loader: Any, module: types.ModuleType) -> None:
    """Run a module that the program loads by its path as a part of the program."""
    if (key := view.key_of(loader.path)) is None:
        view.to_read(loader.path)
        real(loader, module)
    elif (source := view.record.content(key)) is None:
        raise not_found(loader.path)
    else:
        view.execute(module, loader.path, source)


def _start_thread(view: RecordedView, real: Any, thread: Any) -> None:
    setattr(thread, MARK, view)
    real(thread)


def never_cache(view: RecordedView | None, real: Any, function: Any) -> None:
    """Numba's cache would keep the values of global variables, such as a model's, after their file has changed."""
    if MARK not in function.py_func.__builtins__:
        real(function)


_OPEN = _reader(0, "file", has_mode=True)
STAND_INS: dict[str, dict[str, StandIn]] = {
    "builtins": {"open": _OPEN},
    "_io": {"open_code": _reader()},
    "threading": {"Thread.start": _start_thread},
    "io": {"open": _OPEN, "open_code": _reader()},
    "os": {
        "open": _os_open,
        "mkdir": _mkdir,
        "stat": _stat,
        "lstat": _stat,
        "access": _access,
        "getcwd": _getcwd,
        "listdir": _listdir,
        "scandir": _scandir,
        "_Environ.__getitem__": _get_variable,
        "_Environ.__setitem__": _set_variable,
        "_Environ.__iter__": _list_variables,
    },
    "logging": {"FileHandler.__init__": open_log},
    "posixpath": {"realpath": _realpath},
    "glob": {"iglob": _iglob},
    "pathlib": {"Path.glob": _path_glob(""), "Path.rglob": _path_glob("**/")},
    "importlib.machinery": {"SourceFileLoader.exec_module": _exec_module},
    "bz2": {"_builtin_open": _OPEN},
    "tarfile": {"bltn_open": _OPEN},
    "sqlite3": {"connect": _connect},
    "ctypes": {"_dlopen": _dlopen},
    "numba.core.dispatcher": {"Dispatcher.enable_caching": never_cache},
    "numba.np.ufunc.ufuncbuilder": {"UFuncDispatcher.enable_caching": never_cache},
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
