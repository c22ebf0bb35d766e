"""The answer of `schedlab why` on the terminal."""

import sys
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.output.fitting import line_width, print_paragraph
from orchestrator.output.terminal import print_table
from sim_engine.base.units import format_duration
from sweeps.report.table import Table, format_number
from sweeps.why.answer import Answer

_CURVES = 5
_BARS, _PLAIN_BARS = " ▁▂▃▄▅▆▇█", " .:-=+*#@"


def print_answer(answer: Answer) -> None:
    width = line_width()
    for number, text in enumerate(answer.summary):
        print(end="\n" if number else "")
        print_paragraph(text)
    for part in answer.parts:
        if part.name == "over-time":
            _print_over_time(answer.content["over_time"], width)
        elif part.name == "timeline" and part.brief:
            _print_timeline(part.brief, width)
        elif part.brief:
            print_table(part.brief, part.title, wrap=True)
        elif part.code:
            print(f"\n{part.title}\n\n{textwrap.indent(part.code.rstrip(), '  ')}")
        if part.legend:
            print()
            print_paragraph(*part.legend)


def _print_timeline(table: Table, width: int) -> None:
    """What was in the way stands below each row, since a column for it would be too narrow."""
    print("\nTimeline\n")
    margin = max(len(row[0]) for row in table.texts)
    for start, lasted, cause, obstacle in table.texts:
        print(f"{start:{margin}}  {lasted:>6}  {cause}")
        for line in textwrap.wrap(obstacle, max(width - margin - 12, 20), break_on_hyphens=False):
            print(" " * (margin + 12) + line)


def _print_over_time(over_time: Mapping[str, Any], width: int) -> None:
    """A row of bars for each of the largest causes, all on one scale."""
    edges, queues = np.array(over_time["edges"]), dict(list(over_time["submissions"].items())[:_CURVES])
    margin = min(max(map(len, queues)), width // 2) + 2
    steps = np.linspace(edges[0], edges[-1], max(width - margin, 10) + 1)
    sums = (np.concatenate([[0], np.cumsum(own * np.diff(edges))]) for own in queues.values())
    curves = np.array([np.diff(np.interp(steps, edges, own)) for own in sums]) / (steps[1] - steps[0])
    if not (top := float(curves.max())) > 0:
        return
    bars = _BARS if "utf" in (sys.stdout.encoding or "").lower() else _PLAIN_BARS
    print(f"\nOver time (a full bar: {format_number(top)} submissions wait)\n")
    for name, curve in zip(queues, curves, strict=True):
        heights = np.ceil(curve / top * (len(bars) - 1) - 0.1).astype(int)
        label = name if len(name) <= margin - 2 else f"{name[: margin - 5]}..."
        print(f"{label:{margin}}{''.join(bars[height] for height in heights)}".rstrip())
    dates = [date and date[:16].replace("T", " ") for date in (over_time["dates"][0], over_time["dates"][-1])]
    first, last = dates if all(dates) else ("0", format_duration(edges[-1] - edges[0]))
    print(f"{'':{margin}}{first}  {last:>{max(len(steps) - 3 - len(first), 0)}}")
