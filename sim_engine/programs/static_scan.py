"""What a loaded program may need later, as far as its text and its variables show."""

import ast
import importlib.util
import itertools
import os
import types
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sim_engine.programs import places
from sim_engine.programs.disk import unwatched
from sim_engine.programs.record import Question, Record

# Their files are opened by Python, or by a function that `watching` knows.
_WATCHED_LIBRARIES = {
    *("numpy", "numba", "llvmlite", "scipy", "sklearn", "joblib", "pandas", "pyarrow", "safetensors"),
    *("yaml", "pydantic", "matplotlib", "jax", "optax"),
}
_WATCHED_SUFFIXES = (
    *(".py", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".tsv", ".txt", ".log", ".out", ".md"),
    *(".npy", ".npz", ".pkl", ".pickle", ".joblib", ".parquet", ".safetensors", ".png", ".pdf", ".svg"),
)


def look_ahead(record: Record, folders: Sequence[str], source: bytes, loaded: Sequence[types.ModuleType]) -> None:
    """Record the modules and libraries that the sources import anywhere, and the files that a library may read."""
    beside, libraries = folders[-1], set(record.libraries)
    waiting, seen, packages = [(source, "", beside)], set[str](), {""}
    names: list[tuple[str, str]] = []  # text that may be a path, and the folder of its source
    while waiting:
        text, package, folder = waiting.pop()
        with suppress(SyntaxError, ValueError):  # that shows if it is ever imported
            nodes = list(ast.walk(ast.parse(text)))
            constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
            names += [(value, folder) for value in constants if isinstance(value, str)]
            for name in sorted(set(_imported(nodes, package)) - seen):
                seen.add(name)
                parent = name.rpartition(".")[0]
                if places.is_built_in(name) or parent not in packages:
                    continue
                if (found := record.find_module(name, folders)) and found[1]:
                    packages.add(name)
                if found and found[0] and (content := record.content(found[0])) and found[0].endswith(".py"):
                    waiting.append((content, name if found[1] else parent, os.path.dirname(found[0])))
                elif not found and not parent:
                    libraries.add(name)
    record.libraries = sorted(libraries)
    if {name for name in record.libraries if record.ask("library", name)} - _WATCHED_LIBRARIES:
        values = [item for module in loaded for key, item in vars(module).items() if not key.startswith("__")]
        names += [(str(item), beside) for item in values if isinstance(item, str | os.PathLike)]
        _hold_in_place(record, names)


def _imported(nodes: Sequence[ast.AST], package: str) -> Iterator[str]:
    """Each name that may be a module's, and those of its packages."""
    depth = len(package.split(".")) if package else 0
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level) if level <= depth:
                base = importlib.util.resolve_name("." * level + (module or ""), package)
                names = [base, *(f"{base}.{alias.name}" for alias in aliases)]
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(name))],
            ):
                names = [name]
            case _:
                names = []
        for name in names:
            parts = itertools.takewhile(str.isidentifier, name.split("."))
            yield from itertools.accumulate(parts, "{}.{}".format)


def _hold_in_place(record: Record, names: Sequence[tuple[str, str]]) -> None:
    """Compiled libraries open files unseen, so any file that the program names may have been read."""
    with unwatched():
        for name, folder in names:
            for path in {record.path(os.path.join(folder, name)), os.path.abspath(name)}:
                is_data = os.path.isfile(path) and places.is_users(path) and not places.holds_credentials(path)
                is_unwatched = is_data and not path.lower().endswith(_WATCHED_SUFFIXES)
                if is_unwatched and Question("read", key := record.key(path)) not in record.answers:
                    record.ask("read", key)
                    record.ask("in place", key)
