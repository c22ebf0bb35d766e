"""What the forecasts and the backtest have in common: the object that --json prints, and the tables beside it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim_engine.base.units import format_duration
from sim_engine.native import Floats, Ints
from sweeps.questions.breakdown import Grouping, breakdown
from sweeps.questions.words import comparable_words, duration_words, range_words
from sweeps.report.table import Cell, Row, Table
from sweeps.when.forecaster import Forecaster, Starts
from sweeps.when.scores import AT_ONCE, GOOD, trust_sentences
from sweeps.when.situation import Situation

STARTS = ("starts in", "80% range")

_MOST_GROUPS = 8  # of one kind, in a table


class Listing(NamedTuple):
    name: str
    title: str
    table: Table
    legend: str = ""


class Answer(NamedTuple):
    content: dict[str, Any]
    listings: list[Listing]


def heading(situation: Situation, forecaster: Forecaster, summary: list[str]) -> dict[str, Any]:
    moment, log = situation.moment, situation.record.requests.log
    return {
        "summary": summary,
        "site": log.name,
        "synthetic": log.synthetic,
        "policy": forecaster.policy.name,
        "time": moment.iso(moment.time),
        "has_dates": moment.has_dates,
        "warnings": [*log.warnings, *forecaster.policy.warnings(log)],
    }


def trust(situation: Situation, starts: Starts) -> tuple[list[str], dict[str, Any]]:
    """The sentences, and the keys of the answer, that say how the forecast was made and how good it is."""
    is_reliable = starts.score.verdict == GOOD and not situation.doubts
    figures = starts.score.content() | {"is_reliable": is_reliable, "doubts": situation.doubts}
    keys = {"draws": len(starts.waits.seconds), "corrected": starts.is_corrected, "trust": figures}
    return trust_sentences(starts.score, situation.doubts), keys


def start_keys(situation: Situation, starts: Starts, place: int) -> dict[str, Any]:
    moment, (low, median, high) = situation.moment, starts.seconds[place].tolist()
    times = {"": median, "_low": low, "_high": high}
    return {
        **{f"start{end}": moment.iso(moment.time + seconds) for end, seconds in times.items()},
        **{f"starts_in{end}": seconds for end, seconds in times.items()},
        "high_is_open": bool(starts.is_open[place, 2]),
    }


def start_words(situation: Situation, job: dict[str, Any]) -> str:
    """What follows "should start"."""
    moment, (low, median, high) = situation.moment, (job[f"starts_in{end}"] for end in ("_low", "", "_high"))
    date = f", at {moment.words(moment.time + median)}" if moment.has_dates else ""
    when = "at once" if median < AT_ONCE else f"in about {duration_words(median)}{date}"
    later = " or more" if job["high_is_open"] else ""
    first, last = comparable_words(low, high)
    if first == last and not later:
        return f"{when}. The 80% range is only {duration_words(high - low)} wide"
    if low < AT_ONCE:
        return f"{when}. The 80% range is from now to {duration_words(high)}{later} from now"
    return f"{when}. The 80% range is {range_words(first, last, 'to')}{later} from now"


def duration_cell(seconds: float, is_open: bool = False) -> Cell:
    return Cell(seconds, "-" if np.isnan(seconds) else f"{'>' if is_open else ''}{format_duration(seconds)}")


def start_cells(job: dict[str, Any], is_open: bool = False) -> Row:
    """The columns of `STARTS`. `is_open` says that the median lies beyond the forecast's horizon."""
    low, high = (
        duration_cell(job["starts_in_low"]),
        duration_cell(job["starts_in_high"], job.get("high_is_open", False)),
    )
    return [duration_cell(job["starts_in"], is_open), f"{low.text if low.value else 'now'} to {high.text}"]


def groups_of(situation: Situation, rows: Ints, user_names: bool) -> Iterator[tuple[Grouping, int, Ints]]:
    """Each group that some of these jobs are in, with their places. Groups are those of the whole log."""
    for grouping in breakdown(situation.record.requests.log, user_names):
        codes = grouping.codes[rows]
        order = np.argsort(codes, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else ():
            yield grouping, int(codes[places[0]]), places


def largest(groups: list[dict[str, Any]], key: str) -> tuple[list[dict[str, Any]], str]:
    """For a table, the groups of each kind that have most of `key`, with a sentence if that leaves some out."""
    kept: list[dict[str, Any]] = []
    for kind in dict.fromkeys(own["kind"] for own in groups):
        alike = [own for own in groups if own["kind"] == kind]
        places = sorted(range(len(alike)), key=lambda place: -alike[place][key])[:_MOST_GROUPS]
        kept += [alike[place] for place in sorted(places)]
    return kept, f"These are the largest of {len(groups):,} groups. --json has all." if len(kept) < len(groups) else ""


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def weights_of(situation: Situation, rows: Ints) -> Floats:
    """The tasks of an array among these jobs have the weight 1 together."""
    _, submission, tasks = np.unique(
        situation.record.requests.submissions[rows], return_inverse=True, return_counts=True
    )
    return 1 / tasks[submission]
