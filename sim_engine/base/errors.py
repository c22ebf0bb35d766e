"""The errors that a user can mend, and help with wording them."""

import difflib
import numbers
import re
import traceback
from collections.abc import Iterable

_LONGEST_ADDRESS = 4000

# A password may hold any character, so it reaches to the last @, unless a host and its path or a space come first.
_LOGIN = re.compile(r"(?<=://)(?![\w.-]+(?::\d+)?[/?\s]).+@")
_QUERY = re.compile(r"((?:://[^\s?]*|:\d+/?)\?)[^\s'\"]+")
_BARE_LOGIN = re.compile(r"(?<![^\s='\"])[\w.-]+:(?!//)\S+@(?=[\w-]+(?:\.[a-z][\w-]*|(?:\.\d+){3}|:\d))")


def without_secrets(text: str) -> str:
    """The text with stars for the login and the query of any address in it."""
    return _QUERY.sub(r"\1***", _BARE_LOGIN.sub("***@", _LOGIN.sub("***@", text)))


class SchedlabError(Exception):
    """The base of `InputError` and `PolicyError`. The command line prints these errors without a traceback."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class InputError(SchedlabError, ValueError):
    """A file, key or value is wrong. The message names it and the remedy.

    Example:
        >>> import schedlab
        >>> try:
        ...     schedlab.read_machine({"sise": 64})
        ... except schedlab.InputError as error:
        ...     print(error)
        sise: unknown key. Did you mean 'size'?
    """


class MissingDataError(InputError):
    """A public log or a file of data is not on this computer."""


class PolicyError(SchedlabError, RuntimeError):
    """A policy asked for the impossible, raised an exception or never finished."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that points from an unknown name to the nearest known one, or lists them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none to choose from."
    more = f" and {len(names) - 24:,} more" if len(names) > 24 else ""
    return f"Choose from: {', '.join(names[:24])}{more}."


def excerpt(value: object, width: int = 60) -> str:
    """A value as it is quoted in a message: escaped, without secrets, and cut when long."""
    text = without_secrets(repr(value)[:_LONGEST_ADDRESS])
    return text if len(text) <= width else text[: width - 3] + "..."


def check_count(name: str, value: object, low: int, high: int) -> None:
    """Refuse an argument that is not a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)) or not low <= int(value) <= high:
        raise InputError(f"{name} is {excerpt(value)}; give a whole number from {low} to {high:,}.")


def newer_format(where: object, found: object, known: int) -> InputError:
    """The error for a stored file whose format has another version than this release reads."""
    return InputError(f"{where} has format version {found}, and this schedlab reads {known}. Upgrade schedlab.")


def describe_failure(error: BaseException, source: str) -> str:
    """An exception in a user's file as one line that names the place."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    line, text = (error.lineno, error.msg) if isinstance(error, SyntaxError) else (lines[-1] if lines else None, error)
    kind = "" if isinstance(error, SchedlabError) else f"{type(error).__name__}: "
    return f"{source}{f', line {line}' if line else ''}: {kind}{text}"
