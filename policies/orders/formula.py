"""An order typed as arithmetic, such as `-(wait/estimate)**a * size`.

The text is never run. It is parsed, and a new function is written from the few kinds of node allowed here, using
only names and numbers that this module chooses, and the names of a job's public attributes.
"""

import ast
import functools
import hashlib
import math
import warnings
from typing import Any

import numpy as np

from policies.parameters import StageParameter
from policies.registry import StageKind
from policies.stages.columns import STATED
from policies.stages.function import FORMULA, UserCode
from policies.stages.scorers import ARGUMENTS, scorer_builder
from sim_engine.base.documents import Number
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.machine.resources import GRES, LICENSE

VARIABLES = ("wait", "estimate", "limit", "size", "submit", "now", "user", "random", "machine_size")
COLUMNS = ("gpus", "memory", "nodes", "ssd", "burst_buffer", "pooled_memory", "nice")  # unless they are given values
MAX_LENGTH = 1000
MAX_DEPTH = 50

_OF_ONE = {"abs": np.abs, "ceil": np.ceil, "exp": np.exp, "floor": np.floor, "sqrt": np.sqrt}
_OF_ONE |= {"log": np.log, "log2": np.log2, "log10": np.log10}
_OF_MANY = {"max": np.maximum, "min": np.minimum}
_FUNCTIONS: dict[str, Any] = _OF_ONE | _OF_MANY
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


def looks_like_formula(text: str) -> bool:
    """Whether text that names no order is meant as a formula, rather than a misspelt name."""
    is_column = any(map(_is_column, text.replace("-", " ").split())) or "job." in text
    return is_column or any(variable in text for variable in VARIABLES) or any(mark in text for mark in "(*/+^=")


def _is_column(name: str) -> bool:
    return name in COLUMNS or name.startswith((LICENSE, GRES))


class _Translator:
    """Writes each node as an expression whose value is a float."""

    def __init__(self, given: frozenset[str]) -> None:
        self.given = given  # the names that have values, and so are parameters
        self.texts: list[str] = []
        self.constants: list[str] = []
        self.variables: set[str] = set()

    def write(self, node: ast.expr, depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise InputError(f"it nests deeper than {MAX_DEPTH} levels")
        write = functools.partial(self.write, depth=depth + 1)
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool) and number < 1e308:
                return repr(float(number))
            case ast.Name(id=name):
                return self._name(name)
            case ast.Attribute(value=ast.Name(id="job"), attr=name):
                if STATED.get(name) is str:
                    raise InputError(f"job.{name} is a text, so compare it, as in (job.{name} == 'name')")
                return f"(1.0 * {self._attribute(name)})"
            case ast.Compare(
                left=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="job"), attr=name),
                ops=[ast.Eq() | ast.NotEq() as op],
                comparators=[ast.Constant(value=str() as text)],
            ):
                self.texts.append(text)
                return f"(1.0 * ({self._attribute(name)} {_COMPARISONS[type(op)]} text_{len(self.texts) - 1}))"
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return f"({'-' if isinstance(sign, ast.USub) else '+'}{write(operand)})"
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return f"(1.0 * ({write(operand)} == 0))"
            case ast.BinOp(op=ast.Pow(), left=left, right=right):  # Python would fold (-1.0) ** 0.5 to a complex
                return f"power({write(left)}, {write(right)})"
            case ast.BinOp(op=operator, left=left, right=right) if type(operator) in _ARITHMETIC:
                return f"({write(left)} {_ARITHMETIC[type(operator)]} {write(right)})"
            case ast.BinOp(op=ast.BitXor()):
                raise InputError("write powers with **, not ^")
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _COMPARISONS for op in ops):
                chain = "".join(f" {_COMPARISONS[type(op)]} {write(x)}" for op, x in zip(ops, others, strict=True))
                return f"(1.0 * ({write(left)}{chain}))"
            case ast.BoolOp(op=operator, values=values):
                word = " and " if isinstance(operator, ast.And) else " or "
                return f"(1.0 * ({word.join(f'{write(value)} != 0' for value in values)}))"
            case ast.IfExp(test=test, body=body, orelse=other):
                return f"({write(body)} if {write(test)} != 0 else {write(other)})"
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _call(name, [write(argument) for argument in arguments])
        raise InputError(f"{excerpt(ast.unparse(node))} is not arithmetic")

    def _attribute(self, name: str) -> str:
        if name.startswith("_"):
            raise InputError(f"a job has no attribute {excerpt(name)}")
        self.variables.add(name)
        return f"job.{name}"

    def _name(self, name: str) -> str:
        if name == "inf":
            return name
        if name in VARIABLES or (_is_column(name) and name not in self.given):
            return f"(1.0 * {self._attribute(name)})"
        if name in _FUNCTIONS:
            raise InputError(f"{name} is a function, as in {name}(size)")
        if name in ("runtime", "run_time"):
            raise InputError("a scheduler does not know the run time; use estimate")
        if name not in self.constants:
            self.constants.append(name)
        return f"constant_{self.constants.index(name)}"


def _call(name: str, arguments: list[str]) -> str:
    if name not in _FUNCTIONS:
        raise InputError(f"there is no function {excerpt(name)}. {suggest(name, _FUNCTIONS).rstrip('.')}")
    if name in _OF_ONE and len(arguments) == 1:
        return f"{name}({arguments[0]})"
    if name in _OF_MANY and 2 <= len(arguments) <= 10:
        return functools.reduce(lambda left, right: f"{name}({left}, {right})", arguments)
    raise InputError(f"{name} takes {'one argument' if name in _OF_ONE else '2 to 10 arguments'}")


def formula_kind(text: str, given: frozenset[str] = frozenset()) -> StageKind:
    """The order that a formula describes. Its parameters are the names other than variables, and columns in `given`."""
    return _formula_kind(text, frozenset(filter(_is_column, given)))


@functools.cache
def _formula_kind(text: str, given: frozenset[str]) -> StageKind:
    translator = _Translator(given)
    try:
        if len(text) > MAX_LENGTH:
            raise InputError(f"it is longer than {MAX_LENGTH} characters")
        with warnings.catch_warnings(action="ignore"):
            body = translator.write(ast.parse(" ".join(text.split()), mode="eval").body)
        arguments = "".join(f", constant_{place}" for place in range(len(translator.constants)))
        source = f"def formula(job{arguments}):\n    return {body}\n"
        code = compile(source, FORMULA, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = str(error.msg if isinstance(error, SyntaxError) else error)
        stop = "" if reason.endswith("?") else "."
        raise InputError(f"cannot use the formula {excerpt(text)}: {reason}{stop}") from None

    names: dict[str, Any] = _FUNCTIONS | {"power": np.power, "inf": math.inf, "__name__": __name__, "__builtins__": {}}
    names |= {f"text_{place}": own for place, own in enumerate(translator.texts)}
    exec(code, names)
    parameters = tuple(StageParameter(name, Number) for name in translator.constants)
    is_for_any_process = not translator.texts and all(
        name in VARIABLES or _is_column(name) for name in translator.variables
    )
    label = hashlib.sha256(source.encode()).hexdigest()[:24] if is_for_any_process else None
    function = UserCode(names["formula"], ARGUMENTS, name=text, label=label, parameters=parameters)
    builder = scorer_builder(function, changes_with_time=bool(translator.variables & {"wait", "now"}))
    summary = f"the variables are {', '.join(VARIABLES + COLUMNS)}, and job.NAME for any column."
    return StageKind(text, summary, parameters, builder, FORMULA)
