"""Which statements of a policy file can bear on one of its parts, so that the file may gain others.

A statement is left out only if all that it does is to define names which the part never reaches.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sim_engine.programs import places
from sim_engine.programs.bytecode import global_names

_REFLECTIVE = re.compile(r"\b(globals|locals|vars|eval|exec)\(|\bsys\.modules\b|__globals__|\bgetsource\b")
_HARMLESS = re.compile(
    r"builtins\.(abs|bool|classmethod|dict|float|frozenset|int|len|list|max|min|property|range|round|set|sorted"
    r"|staticmethod|str|sum|tuple|zip)|(math|collections|dataclasses|functools|typing|pathlib|pydantic|re)\.\w+"
    r"|(numpy|pyarrow)\.(?!set)\w+|numpy\.random\.(default_rng|RandomState)|numba\.(n?jit|vectorize)"
)
_ONLY_AS_SCRIPT = "__name__ == '__main__'"


class _Statement(NamedTuple):
    text: str
    lines: range
    binds: set[str]
    uses: set[str]
    only_defines: bool


class Slices:
    def __init__(self, source: str, declaring: Collection[int], modules: Collection[str], is_generated: bool) -> None:
        """`declaring` are the lines that declared parts, and `modules` the user's own that the file imported.

        In a generated file, no definition has any other effect, and their order means nothing.
        """
        tree = ast.parse(source)
        self._modules, self._is_generated = modules, is_generated
        self._imported = dict(pair for node in tree.body for pair in _imports(node))
        self._own = {name for node in tree.body for name in _binds(node)} - self._imported.keys()
        self._statements = [self._read(node, declaring) for node in tree.body]
        self._binding: dict[str, list[int]] = defaultdict(list)
        for place, statement in enumerate(self._statements):
            for name in statement.binds:
                self._binding[name].append(place)

    def text_for(self, line: int) -> str:
        """The statements that can bear on the one at this line, without their comments and layout."""
        every = self._statements
        kept = [place for place, item in enumerate(every) if line in item.lines or not item.only_defines]
        for place in kept:
            kept += {other for name in every[place].uses for other in self._binding[name]} - {*kept}
        if any(_REFLECTIVE.search(every[place].text) for place in kept):
            kept = list(range(len(every)))
        texts = [every[place].text for place in sorted(kept)]
        return "\n".join(sorted(texts) if self._is_generated else texts)

    def _read(self, node: ast.stmt, declaring: Collection[int]) -> _Statement:
        first = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
        lines = range(first, (node.end_lineno or first) + 1)
        uses = global_names(compile(ast.Module([node], []), "", "exec", dont_inherit=True))
        only_defines = self._only_defines(node, any(line in lines for line in declaring))
        return _Statement(ast.unparse(node), lines, _binds(node), uses, only_defines)

    def _only_defines(self, node: ast.stmt, declares: bool) -> bool:
        match node:
            case ast.Import() | ast.ImportFrom():
                tops = {origin.partition(".")[0] for _, origin in _imports(node)}
                return tops.isdisjoint({*self._modules, "__future__"}) and node.names[0].name != "*"
            case ast.FunctionDef(args=arguments, decorator_list=decorators):
                evaluated = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
                return self._are_harmless(evaluated, declares, decorators)
            case ast.ClassDef(body=body, bases=bases, keywords=keywords, decorator_list=decorators):
                tells_others = keywords or any(self._is_users(base) for base in bases)
                if tells_others and not (declares or self._is_generated):
                    return False
                is_plain = all(self._only_defines(item, False) for item in body)
                return is_plain and self._are_harmless(bases, declares, decorators)
            case ast.Assign(targets=targets, value=value):
                parts = (part for target in targets for part in ast.walk(target))
                changes = any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts)
                return not changes and self._are_harmless([value], declares)
            case ast.AnnAssign(target=ast.Name(), value=value):
                return not value or self._are_harmless([value], declares)
            case ast.Expr(value=value):
                return isinstance(value, ast.Constant) or (declares and self._are_harmless([value], declares))
            case ast.If(test=test, orelse=[]):
                return ast.unparse(test) == _ONLY_AS_SCRIPT
        return isinstance(node, ast.Pass)

    def _are_harmless(self, values: list[ast.expr], declares: bool, decorators: Collection[ast.expr] = ()) -> bool:
        """Whether evaluating these, and applying the decorators, changes nothing but the registries of parts."""
        if self._is_generated:
            return True
        calls = [node for value in (*values, *decorators) for node in _evaluated(value) if isinstance(node, ast.Call)]
        origins = map(self._origin, [*(call.func for call in calls), *decorators])
        return not any(word.arg == "out" for call in calls for word in call.keywords) and all(
            _HARMLESS.fullmatch(origin) or (declares and origin.partition(".")[0] in places.PACKAGES)
            for origin in origins
        )

    def _origin(self, node: ast.expr) -> str:
        """A name such as `np.array` as `numpy.array`; empty for what the file itself defines."""
        match node:
            case ast.Call(func=function):
                return self._origin(function)
            case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name) if origin := self._origin(owner):
                return f"{origin}.{name}"
            case ast.Name(id=name) if name not in self._own:
                return self._imported.get(name, f"builtins.{name}")
        return ""

    def _is_users(self, node: ast.expr) -> bool:
        return self._origin(node).partition(".")[0] in ("", *self._modules)


def _evaluated(node: ast.AST) -> list[ast.AST]:
    """The nodes of an expression, but for the bodies of its lambdas."""
    inner = [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
    return [node, *(part for child in inner for part in _evaluated(child))]


def _imports(node: ast.stmt) -> list[tuple[str, str]]:
    """Each name that an import binds, with what it stands for."""
    match node:
        case ast.Import(names=names):
            tops = (item.name.partition(".")[0] for item in names)
            return [(own.asname, own.name) if own.asname else (top, top) for own, top in zip(names, tops, strict=True)]
        case ast.ImportFrom(module=module, names=names):
            return [(item.asname or item.name, f"{module}.{item.name}") for item in names]
    return []


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.If) and ast.unparse(node.test) == _ONLY_AS_SCRIPT and not node.orelse:
        return set()
    stored = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return stored | {name for name, _ in _imports(node)}
