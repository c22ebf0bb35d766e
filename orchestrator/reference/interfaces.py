"""The commands with their options, and the public functions and classes."""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import typer

from orchestrator.output.markdown import code
from sweeps.report.table import to_markdown


def commands(app: typer.Typer) -> Iterator[str]:
    yield from _command("schedlab", typer.main.get_command(app))


def _command(name: str, command: Any) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield f"## {name}"
        yield inspect.cleandoc(command.help)
        rows = [[code(_usage(item)), _meaning(item)] for item in command.params if not item.hidden]
        yield to_markdown(["Argument", "Meaning"], rows)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner) if not inner.hidden else ()


def _usage(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def _meaning(parameter: Any) -> str:
    takes_value = parameter.param_type_name == "option" and not parameter.is_flag
    default = f" Default: {code(parameter.default)}." if takes_value and parameter.default is not None else ""
    return (parameter.help or "") + default


def members(*packages: ModuleType) -> str:
    public = {name: getattr(package, name) for package in packages for name in package.__all__}
    named = {name: item for name, item in sorted(public.items()) if inspect.isfunction(item) or inspect.isclass(item)}
    rows = [[code(name + _arguments(item)), _summary(item)] for name, item in named.items()]
    return to_markdown(["Name", "Does"], rows)


def _arguments(member: Any) -> str:
    if inspect.isclass(member):
        return ""
    signature = inspect.signature(member)
    bare = [item.replace(annotation=item.empty) for item in signature.parameters.values()]
    return re.sub("=<[^>]*>", "=...", str(signature.replace(parameters=bare, return_annotation=signature.empty)))


def _summary(member: Any) -> str:
    return " ".join((member.__doc__ or "").partition("\n\n")[0].split())
