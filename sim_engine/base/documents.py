"""YAML files that people write, read within limits and checked so that every error names its line and key."""

import functools
import os
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
import yaml

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.text import read_bytes
from sim_engine.base.units import in_reach, parse_amount, parse_duration

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_NODES = 50_000  # with aliases expanded

Key = tuple[str | int, ...]

_WANTED = {  # in place of pydantic's words, by its type of error
    "model_type": "it should be keys with values",
    "float_parsing": "it should be a plain number, without a unit",
    "int_parsing": "it should be a whole number, without a unit",
}


class BadKeyError(InputError):
    """A mistake at a known key. `Document.blame` adds the file and the line."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, key))}: {problem}" if key else problem)
        self.key, self.problem = key, problem


@contextmanager
def at_key(*key: str | int) -> Iterator[None]:
    """Report an InputError that is raised inside the block as a mistake at this key."""
    try:
        yield
    except BadKeyError:
        raise
    except InputError as error:
        raise BadKeyError(key, str(error)) from error


@contextmanager
def below_key(*key: str | int) -> Iterator[None]:
    """Put this key in front of the key of any BadKeyError that is raised inside the block."""
    try:
        yield
    except BadKeyError as error:
        raise BadKeyError((*key, *error.key), error.problem) from error


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"it is {str(value).lower()}, and must be a number.")
    return value


Whole = Annotated[int, pydantic.BeforeValidator(_no_bool)]
Number = Annotated[float, pydantic.BeforeValidator(_no_bool), pydantic.Field(allow_inf_nan=False)]
Share = Annotated[Number, pydantic.Field(ge=0, le=1)]
Watts = Annotated[Number, pydantic.Field(ge=0, le=1e15)]
Seconds = Annotated[float, pydantic.BeforeValidator(parse_duration), pydantic.Field(allow_inf_nan=False)]
Quantity = Annotated[float, pydantic.BeforeValidator(parse_amount)]
listed = pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
lower_case = pydantic.BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def only_version(known: int) -> pydantic.AfterValidator:
    """A validator for the key `version` of a file."""

    def check(version: int) -> int:
        if version != known:
            raise ValueError(f"this schedlab reads version {known}, not {version}. Upgrade it, or mend the key.")
        return version

    return pydantic.AfterValidator(check)


class Section(pydantic.BaseModel):
    """A mapping with fixed keys, in any letter case. A key left empty takes its default.

    The text that follows a field is its meaning in docs/reference/keys.md.
    """

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, validate_default=True, coerce_numbers_to_str=True)

    shorthand: ClassVar[str | None] = None  # the key whose value may stand alone in place of the mapping

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The mapping that a shorthand stands for."""
        return {cls.shorthand: value} if cls.shorthand and not isinstance(value, Mapping | Section) else value

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalize(cls, value: Any) -> Any:
        value = cls.expand(value)
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower(): item for key, item in value.items()}
        if len(given) < len(value):
            raise ValueError("a key appears twice, in different letter case.")
        names = _keys_of_names(cls)
        return {
            key: _as_written(item) if key in names else item
            for key, item in given.items()
            if item is not None or key not in cls.model_fields
        }

    @pydantic.field_validator("*")
    @classmethod
    def _in_reach(cls, value: Any) -> Any:
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else (value,):
            if isinstance(item, int | float):
                in_reach(item)
        return value


@functools.cache
def _keys_of_names(section: type[Section]) -> set[str]:
    """The keys whose values can only be text, or lists of it."""

    def kinds(annotation: Any) -> set[Any]:
        parts = typing.get_args(annotation)[: 1 if typing.get_origin(annotation) is Annotated else None]
        return set().union(*map(kinds, parts)) if parts else {annotation} - {type(None), ...}

    return {key for key, field in section.model_fields.items() if kinds(field.annotation) == {str}}


def _as_written(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_as_written, value)]
    return value.text if isinstance(value, _Written) else value.isoformat() if type(value) is date else value


AnySection = TypeVar("AnySection", bound=Section)


class Document:
    """A file's content, and where each key stands in it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lines: dict[Key, int] = {}
        raw = read_bytes(self.path, MAX_BYTES)
        try:
            self.content = parse_yaml(raw, self._lines)
        except InputError as error:
            raise InputError(f"{path}{'' if str(error).startswith(',') else ': '}{error}") from None
        if not isinstance(self.content, dict):
            raise InputError(f"{path} must hold keys with values, one per line, such as 'key: value'.")

    def forget_line(self, key: Key) -> None:
        """Note that a key was set on the command line, so that messages do not blame a line of the file."""
        self._lines = {known: line for known, line in self._lines.items() if known[: len(key)] != _lowered(key)}
        self._lines[_lowered(key)] = 0

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Add the file and the line to any BadKeyError that is raised inside the block."""
        try:
            yield
        except BadKeyError as error:
            places = (_lowered(error.key[:length]) for length in range(len(error.key), 0, -1))
            line = next((self._lines[place] for place in places if place in self._lines), None)
            where = "" if line is None else f", line {line}" if line else ", as changed on the command line"
            raise InputError(f"{self.path}{where}: {error}") from error


def _lowered(key: Key) -> Key:
    return tuple(str(part).lower() for part in key)


class _Written:
    """A number that Python would spell in another way, such as 1.10 or 1_2. It may be meant as a name."""

    text: str


class _WrittenFloat(_Written, float):
    pass


class _WrittenInt(_Written, int):
    pass


class _YamlLoader(yaml.SafeLoader):
    """Names keep their spelling, though YAML takes 1.10 for a number, 01234 for octal, and the key `no` for false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and not re.fullmatch(r"0|-?[1-9]\d*", key.value):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def _number(loader: _YamlLoader, node: yaml.ScalarNode) -> int | float | str:
    is_whole = node.tag.endswith("int")
    if is_whole and re.fullmatch(r"0\d+", node.value):
        return node.value
    number = loader.construct_yaml_int(node) if is_whole else loader.construct_yaml_float(node)
    if str(number) == node.value:
        return number
    written = _WrittenInt(number) if is_whole else _WrittenFloat(number)
    written.text = node.value
    return written


_YamlLoader.add_constructor("tag:yaml.org,2002:int", _number)
_YamlLoader.add_constructor("tag:yaml.org,2002:float", _number)


def parse_yaml(text: str | bytes, lines: dict[Key, int] | None = None) -> Any:
    """Plain data from YAML. `lines` receives the line of every key."""
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):  # without recursion, unlike the steps below
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"it nests deeper than {MAX_DEPTH} levels.")
        if root := yaml.compose(text, yaml.SafeLoader):
            _record_lines(root, {} if lines is None else lines)
        return yaml.load(text, _YamlLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else "Check its indents and quotes."
        if ("\xa0" if isinstance(text, str) else b"\xc2\xa0") in text:  # type: ignore[operator]
            hint = "It holds no-break spaces, as text copied from a page does. Replace them with plain ones."
        raise InputError(f"{line}this is not valid YAML ({error.problem}). {hint}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"this is not YAML text ({str(error).splitlines()[0][:100]}). Save it as UTF-8.") from None


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as a mapping. A value is read as YAML where it can be, else as text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {excerpt(assignment)} must have the form KEY=VALUE.")
        try:
            changes[key] = text if text.startswith("- ") else parse_yaml(text)
        except InputError:
            changes[key] = text
    return changes


def _record_lines(root: yaml.Node, lines: dict[Key, int]) -> None:
    pending: list[tuple[Key, yaml.Node]] = [((), root)]
    for _ in range(MAX_NODES):
        if not pending:
            return
        key, node = pending.pop()
        if len(key) > MAX_DEPTH:
            break
        if isinstance(node, yaml.SequenceNode):
            lines.update({(*key, str(at)): item.start_mark.line + 1 for at, item in enumerate(node.value)})
            pending += [((*key, str(at)), item) for at, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for name, item in node.value:
                line = name.start_mark.line + 1
                if not isinstance(name, yaml.ScalarNode):
                    raise InputError(f", line {line}: a key must be a plain name.")
                if name.value in seen:
                    raise InputError(f", line {line}: the key {excerpt(name.value)} appears twice. Keep one.")
                seen.add(name.value)
                lines[(*key, name.value.lower())] = line
                pending.append(((*key, name.value.lower()), item))
    raise InputError(f"with aliases expanded it exceeds {MAX_NODES:,} values or {MAX_DEPTH} levels.")


def validate(model: type[AnySection], content: Any) -> AnySection:
    """The content as a model, or a BadKeyError for its first mistake, an unknown key before any other."""
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as errors:
        error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        raise BadKeyError(key, f"unknown key. {suggest(key[-1], _keys_at(model, key[:-1]))}")
    if kind == "missing":
        raise BadKeyError(key, "this key is required.")
    if kind == "value_error":
        cause = error["ctx"]["error"]
        if isinstance(cause, BadKeyError):  # from a section's own check, which counts keys from that section
            raise BadKeyError((*key, *cause.key), cause.problem)
        raise BadKeyError(key, str(cause))
    wanted = _WANTED.get(kind, error["msg"])
    wanted = wanted.replace("Input should", "it should").replace("tuple", "list").partition(", unable")[0]
    raise BadKeyError(key, f"the value is {excerpt(error['input'])}, but {wanted[0].lower()}{wanted[1:]}.")


def _keys_at(model: Any, key: Key) -> list[str]:
    def section_in(annotation: Any) -> Any:
        if isinstance(annotation, type) and typing.get_origin(annotation) is None:
            return annotation if issubclass(annotation, Section) else None
        return next(filter(None, map(section_in, typing.get_args(annotation))), None)

    for part in key:
        if part in model.model_fields:
            model = section_in(model.model_fields[part].annotation) or model
    return list(model.model_fields)
