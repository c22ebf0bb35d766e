"""Writing functions as source, with the modules and the global values that they use."""

import ast
import builtins
import functools
import re
import sys
import types
import typing
from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sim_engine.programs import places
from sim_engine.programs.bytecode import global_names, names_in
from sim_engine.programs.session.sources import import_path, is_importable, is_users_module, source_of
from sim_engine.programs.session.values import Statement, UnwritableError, ValueWriter

_ABSENT = object()
_CODE_FIELDS = (
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_nlocals", "co_stacksize", "co_flags", "co_code"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars", "co_name", "co_qualname", "co_exceptiontable"),
)


@dataclass
class Definition:
    """What the functions of one `def` or `class` statement need from around it."""

    value: Any
    name: str
    enclosed: dict[str, Any] = field(default_factory=dict)  # the values of closures, and of globals whose name is taken
    unbound: dict[str, Any] = field(default_factory=dict)  # globals to write after it
    attributes: dict[str, Any] = field(default_factory=dict)  # to set on it
    modules: list[tuple[types.ModuleType, set[str]]] = field(default_factory=list)  # with the names used near them


def parsed(text: str) -> Any:
    return ast.parse(text).body[0]


class FunctionWriter(ValueWriter):
    def __init__(self) -> None:
        super().__init__()
        self._under_way: set[int] = set()
        self._followed: set[tuple[str, str]] = set()

    @abstractmethod
    def class_statement(self, definition: Definition) -> ast.stmt: ...

    def code(self, value: Any, hint: str) -> str | None:
        if isinstance(value, types.ModuleType):
            if not is_importable(value.__name__):
                raise UnwritableError(f"the module {value.__name__}, which cannot be imported by that name")
            return self.module(value.__name__)
        if not callable(value):
            return None
        if (path := import_path(value)) and self._is_as_on_disk(value, path[0]):
            return f"{self.module(path[0])}.{path[1]}"
        if isinstance(value, types.FunctionType):
            name = re.sub(r"\W", "_", value.__code__.co_name.replace("<lambda>", f"lambda_in_{hint}"))
            return self._define(Definition(value, name))
        if isinstance(value, type):
            return self._define(Definition(value, value.__name__))
        if wrapping := _wrapping(value):
            decorator, options, function = wrapping
            wrap = f"{self.expression(decorator, hint)}(**{self.short(options, hint)})"
            return f"{wrap}({self.expression(function, hint)})"
        return None

    def _define(self, definition: Definition) -> str:
        """Write the definition under its own name if it has that name in its module, and else inside a function."""
        value, name = definition.value, definition.name
        if id(value) in self._under_way:
            raise UnwritableError(f"{name}, whose definition contains itself")
        self._under_way.add(id(value))
        home = getattr(value, "__globals__", None) or vars(sys.modules.get(value.__module__, builtins))
        is_global = home.get(name) is value and self.taken.setdefault(name, value) is value
        if isinstance(value, type):
            node = self.class_statement(definition)
        else:
            if not is_global and name in global_names(
                value.__code__
            ):  # it calls what has its name, such as its wrapper
                name += "_itself"
            node = self.function_statement(value, name, definition)
            is_renamed = value.__name__ not in (name, "<lambda>")
            definition.attributes = vars(value) | ({"__name__": value.__name__} if is_renamed else {})
        if definition.enclosed or definition.attributes or not is_global:
            hint = definition.name
            given = [self.short(item, f"{hint}_{key}") for key, item in definition.enclosed.items()]
            maker = parsed(f"def {self.fresh(f'make_{hint}')}({', '.join(definition.enclosed)}): return {name}")
            maker.body.insert(0, node)
            made = f"{maker.name}({', '.join(given)})"
            if definition.attributes:
                made = f"{self.helper('_with')}({made}, {self.short(definition.attributes, hint)})"
            self._add_tree(maker)
            self.add(f"{(name := name if is_global else self.fresh(hint))} = {made}")
        else:
            self._add_tree(node)
        self.written[id(value)] = name, value
        for key, item in definition.unbound.items():
            self._bind(key, item)
        for module, names in definition.modules:
            self._follow(module, names)
        return name

    def _add_tree(self, tree: ast.stmt) -> None:
        text, origins = ast.unparse(ast.fix_missing_locations(tree)), {}
        before, after = ([own for own in ast.walk(top) if isinstance(own, ast.stmt)] for top in (tree, parsed(text)))
        for old, new in zip(before, after, strict=True):
            if origin := getattr(old, "origin", None):
                origins[new.lineno] = origin
        self.statements.append(Statement(text, origins))

    def function_statement(self, function: types.FunctionType, name: str, definition: Definition) -> ast.stmt:
        """A statement that binds `name` to the function, with the defaults that it has now, and no decorators."""
        code, found, hint = function.__code__, source_of(function), f"{definition.name}_own"
        clashes = self._note_needs(function, definition)
        if found is None:
            if clashes:
                raise UnwritableError(f"{name}, which has no source, and reads a {clashes[0]} of another module")
            node = parsed(f"{name} = {self._from_bytecode(function, hint)}")
            node.origin = code.co_filename, code.co_firstlineno
            return node
        node = parsed(f"def {name}(): pass")
        node.args, node.lineno = found.args, found.lineno
        node.body = found.body if isinstance(found.body, list) else [ast.Return(found.body, lineno=found.lineno)]
        for part in ast.walk(node):
            if isinstance(part, ast.stmt):
                part.origin = code.co_filename, part.lineno  # type: ignore[attr-defined]

        def written(value: Any, key: str = "default") -> ast.expr | None:
            return None if value is _ABSENT else parsed(self.short(value, f"{hint}_{key}")).value

        arguments, annotations, by_key = node.args, self.annotations(function), function.__kwdefaults__ or {}
        arguments.defaults = [written(value) for value in function.__defaults__ or ()]
        arguments.kw_defaults = [written(by_key.get(item.arg, _ABSENT)) for item in arguments.kwonlyargs]
        for item in ast.iter_child_nodes(arguments):
            if isinstance(item, ast.arg):
                item.annotation = written(annotations.get(item.arg, _ABSENT), item.arg)
        return node

    def annotations(self, owner: Any) -> dict[str, Any]:
        """Those of a function or a class, with any that are text resolved."""
        own = dict(vars(owner).get("__annotations__", {}) if isinstance(owner, type) else owner.__annotations__)
        own.pop("return", None)
        with suppress(NameError, TypeError, AttributeError, SyntaxError):
            hints = typing.get_type_hints(owner, include_extras=True)
            own = {key: hints[key] if isinstance(item, str) else item for key, item in own.items()}
        return {key: item for key, item in own.items() if id(item) not in self._under_way}

    def _from_bytecode(self, function: types.FunctionType, hint: str) -> str:
        def fields(code: types.CodeType) -> dict[str, Any]:
            constants = tuple(fields(own) if isinstance(own, types.CodeType) else own for own in code.co_consts)
            return {key: getattr(code, key) for key in _CODE_FIELDS} | {"co_consts": constants}

        code = function.__code__
        scope = f"lambda: [{', '.join([*sorted(global_names(code)), *code.co_freevars])}]"
        made = f"{self.helper('_from_bytecode')}({scope}, {sys.version_info[:2]}, {self.short(fields(code), hint)})"
        own = {key: getattr(function, key) for key in ("__defaults__", "__kwdefaults__", "__doc__")}
        own["__annotations__"] = self.annotations(function)
        return f"{self.helper('_with')}({made}, {self.short(own, hint)})"

    def _note_needs(self, function: types.FunctionType, definition: Definition) -> list[str]:
        """Note what it reads from outside. Return the globals whose names stand for something else in the file."""
        code, clashes, values = function.__code__, [], []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                values.append(value := cell.cell_contents)
                if not (value is definition.value and name in (definition.name, "__class__")):
                    definition.enclosed[name] = value
        for name in sorted(global_names(code) - {"__name__"}):
            value = function.__globals__.get(name, built_in := vars(builtins).get(name, _ABSENT))
            if name == "open" and getattr(value, "__wrapped__", None):  # IPython's own
                value = built_in
            values.append(value)
            if name not in self.taken:
                self.taken[name] = value
                definition.unbound |= {} if value is built_in else {name: value}
            elif self.taken[name] is not value and value is not _ABSENT:
                definition.enclosed[name] = value
                clashes.append(name)
        definition.modules += [(value, names_in(code)) for value in values if isinstance(value, types.ModuleType)]
        return clashes

    def _bind(self, name: str, value: Any, owner: str = "") -> None:
        try:
            if isinstance(value, str) and places.is_secret(name, value):
                raise UnwritableError("what looks like a password or a token")
            text = self.expression(value, name)
        except UnwritableError as error:
            error.names.insert(0, name)
            raise
        if isinstance(value, types.ModuleType) and not owner:
            self.add(f"import {value.__name__} as {name}".removesuffix(f" as {value.__name__}"))
        elif text != owner + name:
            self.add(f"{owner}{name} = {text}")
            if not (owner or isinstance(value, int | float | str | bytes | tuple | None)):
                self.written.setdefault(id(value), (name, value))

    def _follow(self, module: types.ModuleType, names: Collection[str]) -> None:
        """Import the submodules among these names. In a user's module, give the others the values that they have now,
        which may not be those in its file."""
        is_users = is_users_module(module.__name__)
        for name in sorted(vars(module).keys() & names):
            value = vars(module)[name]
            if isinstance(value, types.ModuleType):
                if value.__name__ == f"{module.__name__}.{name}":
                    self.module(value.__name__)
                    self._follow(value, names)
                elif is_users and is_importable(value.__name__):
                    self._follow(value, {*names} - {name})
            elif is_users and not name.startswith("__") and (module.__name__, name) not in self._followed:
                self._followed.add((module.__name__, name))
                with suppress(UnwritableError):  # importing the module makes it again
                    self._bind(name, value, f"{self.module(module.__name__)}.")

    def _is_as_on_disk(self, value: Any, module: str) -> bool:
        """Whether importing it gives the same. What a user's function reads from its module is followed too."""
        if not is_users_module(module):
            return True
        members = vars(value).values() if isinstance(value, type) else [value]
        inner = (wrapping[2] if (wrapping := _wrapping(item)) else getattr(item, "__func__", item) for item in members)
        home = vars(sys.modules[module])
        own = [item for item in inner if isinstance(item, types.FunctionType) and item.__globals__ is home]
        own = [item for item in own if item.__code__.co_filename == home.get("__file__")]
        if not all(map(source_of, own)):
            return False
        self._follow(sys.modules[module], {name for item in own for name in names_in(item.__code__)})
        return True


def _wrapping(value: Any) -> tuple[Callable[..., Any], dict[str, Any], Any] | None:
    """For a function that Numba or `functools.cache` has wrapped: the decorator, its options and the function."""
    numba: Any = sys.modules.get("numba")
    if isinstance(value, functools._lru_cache_wrapper):
        return functools.lru_cache, dict(value.cache_parameters()), value.__wrapped__
    if numba and isinstance(value, numba.core.dispatcher.Dispatcher):
        fixed = {} if value._can_compile else {"signature_or_function": list(value.nopython_signatures)}
        return numba.jit, value.targetoptions | fixed, value.py_func
    if numba and type(value).__name__ == "DUFunc":
        return numba.vectorize, {}, value.__wrapped__
    return None
