"""A hash of what a user's code computes, for files that outlive the process and move between computers.

It covers the code's statements, the user's functions that it calls, and the plain data that it reads from global
variables or keeps in `self`. It does not depend on the file, the comments, the annotations or the version of Python.
"""

import ast
import contextlib
import dis
import inspect
import linecache
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np

from policies.stages.function import UserCode
from policies.stages.source import names_in, with_inner
from sim_engine.base.files import digest_of

_WITHOUT_EFFECT = ("decorator_list", "returns", "annotation", "type_comment", "kind", "ctx")
_DEEPEST = 8  # of nested data, which may contain itself


def fingerprint(code: UserCode) -> str:
    found: list[Any] = []
    if code.is_class:
        found.append(_plain(vars(code.new_instance({item.name: item.default for item in code.parameters}))))
    functions = [code.methods[name] for name in sorted(code.methods)]
    for function in functions:
        defaults = _plain([function.__defaults__, function.__kwdefaults__])
        found.append((list(inspect.signature(function).parameters), defaults, _statements(function.__code__)))
        for name, value in _variables(function):
            if inspect.isfunction(value := getattr(value, "py_func", value)) and value in code.functions:
                functions += [value] if value not in functions else []
            elif (data := _plain(value)) is not None:
                found.append((name, data))
    return digest_of(repr([sorted(code.methods), found]).encode())


def _variables(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """The variables from outside that a function reads, and the attributes that it may read from modules among them."""
    steps = (step for part in with_inner(function.__code__) for step in dis.get_instructions(part))
    known = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            known[name] = cell.cell_contents
    for name in sorted(known):
        yield name, known[name]
        if inspect.ismodule(known[name]):
            members = vars(known[name])
            yield from ((member, members[member]) for member in sorted(names_in(function) & members.keys()))


def _plain(value: Any, depth: int = 0) -> Any:
    """Numbers, texts and containers of those, in a form with a stable `repr`. Anything else becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | Real) or depth > _DEEPEST:
        return value if isinstance(value, str | Real) else None
    if isinstance(value, Mapping):
        value = list(value.items())
    if not isinstance(value, list | tuple | set | frozenset):
        return None
    items = [_plain(item, depth + 1) for item in value]
    return sorted(items, key=repr) if isinstance(value, set | frozenset) else items


def _statements(code: CodeType) -> list[Any]:
    """The syntax tree of a function's body. If its text is lost, as at Python's prompt, its bytecode has to do."""
    trees = []
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                line = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
                if (getattr(node, "name", "<lambda>"), line) == (code.co_name, code.co_firstlineno):
                    trees.append(_tree(node.body if isinstance(node.body, list) else [ast.Return(node.body)]))
    return trees or [(part.co_code, part.co_names, _plain(part.co_consts)) for part in with_inner(code)]


def _tree(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out empty fields, of which new versions of Python add some."""
    if isinstance(node, list):
        return [
            _tree(item) for item in node if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
        ]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT)
    return type(node).__name__, [(name, _tree(value)) for name, value in fields if value is not None and value != []]
