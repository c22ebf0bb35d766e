"""An order typed as arithmetic, such as `-(wait/estimate)**a * size`.

The text is never run. It is parsed, and a new function is written from the few kinds of node allowed here, using
only names and numbers that this module chooses.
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
from policies.stages.function import StageFunction
from policies.stages.scoring import scorer_builder
from sim_engine.base.documents import Number
from sim_engine.base.errors import InputError, excerpt, suggest

VARIABLES = ("wait", "estimate", "limit", "size", "submit", "now", "user", "random", "machine_size")
FORMULA = "formula"  # stands for the source file of an order that is a formula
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
    return any(variable in text for variable in VARIABLES) or any(mark in text for mark in "(*/+^")


class _Translator:
    """Writes each node as an expression whose value is a float."""

    def __init__(self) -> None:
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

    def _name(self, name: str) -> str:
        if name == "inf":
            return name
        if name in VARIABLES:
            self.variables.add(name)
            return f"(1.0 * job.{name})"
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


@functools.cache
def formula_kind(text: str) -> StageKind:
    """The order that a formula describes. Names other than the variables become its parameters."""
    translator = _Translator()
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
    exec(code, names)
    parameters = tuple(StageParameter(name, Number) for name in translator.constants)
    function = StageFunction(names["formula"], hashlib.sha256(source.encode()).hexdigest()[:24], parameters)
    builder = scorer_builder(function, changes_with_time=bool(translator.variables & {"wait", "now"}))
    return StageKind(text, f"the variables are {', '.join(VARIABLES)}.", parameters, builder, FORMULA)
