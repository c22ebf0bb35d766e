"""Finding the source of a function that is in memory, and the module from which a thing can be imported."""

import ast
import copy
import dis
import functools
import linecache
import sys
import types
from typing import Any

from sim_engine.programs import disk, places
from sim_engine.programs.bytecode import with_inner

FunctionNode = ast.FunctionDef | ast.Lambda

_SAME_STEPS = {"LOAD_METHOD": "LOAD_ATTR"}  # a cell is compiled one statement at a time, which chooses between them
_FILLERS = ("PUSH_NULL", "EXTENDED_ARG", "NOP")


def _steps(code: types.CodeType) -> list[Any]:
    steps: list[Any] = [code.co_name, code.co_firstlineno, code.co_varnames]
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            steps.append(_steps(step.argval))
        elif step.opname not in _FILLERS:
            value = None if step.opcode in dis.hasjrel else step.argval
            steps.append((_SAME_STEPS.get(step.opname, step.opname), type(value), value))
    return steps


@functools.lru_cache(8)
def _parsed(text: str) -> tuple[ast.Module, list[types.CodeType]]:
    try:
        tree = ast.parse(text)
        code = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return ast.Module([], []), []
    return tree, list(with_inner(code))


def source_of(function: types.FunctionType) -> FunctionNode | None:
    """A copy of its definition. None if there is no text, as at Python's prompt, or if that has been edited since."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    if not any(other.co_firstlineno == code.co_firstlineno and _steps(other) == _steps(code) for other in compiled):
        return None
    found = [node for node in ast.walk(tree) if isinstance(node, FunctionNode) and _defines(node, code)]
    return copy.deepcopy(found[0]) if len(found) == 1 else None


def _defines(node: FunctionNode, code: types.CodeType) -> bool:
    first = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
    return (first, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)


def is_importable(module: str) -> bool:
    top = module.partition(".")[0]
    if top == "__main__" or module not in sys.modules:
        return False
    return places.is_built_in(top) or disk.ordinary_spec(top) is not None


def is_users_module(module: str) -> bool:
    top = module.partition(".")[0]
    return not (places.is_built_in(top) or disk.is_library(top))


def import_path(value: Any, name: str | None = None) -> tuple[str, str] | None:
    """The module and the dotted name under which a thing is found, if there are any. schedlab's own get public ones."""
    name = name or getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    module, front = getattr(value, "__module__", None), sys.modules.get("schedlab")
    public: list[str] = getattr(front, "__all__", [])
    for key in public:
        is_ours = key == name and str(module).partition(".")[0] in places.PACKAGES
        if (getattr(front, key) if is_ours else vars(front).get(key)) is value:
            return "schedlab", key
    for home in (module, type(value).__module__) if isinstance(name, str) else ():
        if isinstance(home, str) and is_importable(home):
            found: Any = sys.modules[home]
            for part in str(name).split("."):
                found = getattr(found, part, None)
            if found is value:
                return home, str(name)
    return next((("types", key) for key, item in vars(types).items() if item is value and key[0].isupper()), None)


def place_of(file: str) -> str:
    """A file's name for messages. A notebook's cell goes by its number."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    label = shell and shell.compile.format_code_name(file)
    return f"cell {label[1]}" if label else file
