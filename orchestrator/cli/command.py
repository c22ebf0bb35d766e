"""Adding functions to the command line, with their groups of options and their lists of `--set` keys."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from typer import Typer
from typer.core import TyperCommand

_ON_UNKNOWN_OPTIONS = {"when": "Options for sbatch go after `--`, as in `schedlab when mysite -- -p gpu -t 4:00:00`."}


def add_commands(app: Typer, *functions: Callable[..., None], name: str | None = None, keys: str | None = None) -> None:
    """Make each function a command of `app`. A function's docstring becomes its help.

    Args:
        functions: A parameter whose type is a dataclass stands for one option per field of that class.
        name: The command's name, if it differs from the function's.
        keys: The `Section` that checks the command's `--set` keys, as "module:Class". The help ends with those keys.
            The section is given by name, because importing them all would slow the start of every command.
    """

    class Command(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            try:
                return super().parse_args(ctx, args)
            except Exception as error:  # Typer does not export the class of an unknown option
                if self.name in _ON_UNKNOWN_OPTIONS and type(error).__name__ == "NoSuchOption":
                    vars(error)["message"] += f". {_ON_UNKNOWN_OPTIONS[self.name]}"
                raise

        def format_epilog(self, ctx: Any, formatter: Any) -> None:
            if keys:
                _write_keys(formatter, keys)

    for function in functions:
        app.command(name, cls=Command)(_with_option_groups(function))


def _write_keys(formatter: Any, section: str) -> None:
    from orchestrator.output.key_descriptions import keys_of

    rows, title = [], "Keys for --set"
    for key in keys_of(pkgutil.resolve_name(section)):
        default = f"; default: {key.default}" if key.default not in ("", "required") else ""
        meaning = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", key.meaning)  # a link to the manual keeps only its text
        rows.append((key.name, f"{meaning} " + f"[{key.values}{default}]".replace("`", "")))
        if key.values.startswith("duration"):
            title = "Keys for --set (write a duration as seconds, or as 90m, 12h, 7d or 5y)"
    with formatter.section(title):
        formatter.write_dl(rows)


def _with_option_groups(function: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {key: item.annotation for key, item in parameters.items() if is_dataclass(item.annotation)}
    options = [item for key, item in parameters.items() if key not in groups]
    options += [item for group in groups.values() for item in inspect.signature(group).parameters.values()]

    @functools.wraps(function)
    def command(**given: Any) -> None:
        for key, group in groups.items():
            given[key] = group(**{field: given.pop(field) for field in inspect.signature(group).parameters})
        function(**given)

    command.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    command.__annotations__ = {item.name: item.annotation for item in options}
    return command
