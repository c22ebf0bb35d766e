"""Printing tables, warnings and JSON."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_engine.base.atomic import to_json
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    from sweeps.report.table import Table


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"Warning: {message.rstrip('.')}.", file=sys.stderr)


def marked(name: str, synthetic: bool) -> str:
    """A workload's name, with a label if schedlab made the workload up."""
    return f"{name} (synthetic)" if synthetic else name


@contextmanager
def running_users_code(plugins: Iterable[Path] | None = None) -> Iterator[None]:
    """Load the policy files `plugins`, and send whatever the user's code prints inside the block to standard error."""
    with redirect_stdout(sys.stderr):
        for path in plugins or ():
            import policies

            policies.load(path)
        yield


@contextmanager
def replaying_with(plugins: Iterable[Path] | None, policy: str | None, changes: list[str] | None) -> Iterator[None]:
    """As `running_users_code`, for a replay. Its `--set` must turn each effect of the user's files on or off."""
    from policies.plugins import load
    from sim_engine.base.documents import parse_assignments
    from sim_engine.base.overrides import top_key
    from sim_engine.effects.switches import effects_in, unswitched_message

    with running_users_code():
        loaded = [load(path) for path in (*(plugins or ()), *([policy] if policy and policy.endswith(".py") else ()))]
        named = {top_key(key.removeprefix("policy.")) for key in parse_assignments(changes or ())}
        for name in effects_in({source for plugin in loaded for source in plugin.program.sources}):
            if name not in named:
                raise InputError(unswitched_message(name, f"--set {name}=true", f"--set {name}=false"))
        yield


def print_json(content: Mapping[str, Any]) -> None:
    print(to_json(content))


def print_table(table: "Table", title: str | None = None, wrap: bool = False) -> None:
    """Print a table. In a narrow terminal, headings break or, with `wrap`, text wraps. A number is never cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    console = Console(markup=False, highlight=False, emoji=False)
    texts, header = table.texts, list(table.header)

    def width() -> int:
        columns = zip(header, *texts, strict=True)
        return sum(2 + max(len(line) for text in column for line in text.split("\n")) for column in columns)

    if not console.is_terminal:
        console.width = 120 if wrap else width()
    elif width() > console.width and not wrap:
        header = [text.replace("_", "_\n").replace(".", ".\n") for text in header]
        console.width = max(console.width, width())
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, (text, numeric) in enumerate(zip(header, table.numeric, strict=True)):
        shown.add_column(text, justify="right" if numeric else "left", no_wrap=place == 0, overflow="fold")
    for row in texts:
        shown.add_row(*row)
    if title:
        print(f"\n{title}\n")
    console.print(shown)
