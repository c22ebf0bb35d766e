"""The table of each claim beside our result, with a verdict that follows from the two."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from sweeps.evaluation.equal_work import share_text
from sweeps.report.doubts import no_verdict
from sweeps.report.table import Cell, format_number, plain_markdown, to_csv, to_markdown
from sweeps.reproduction.claims import Row, Subject
from sweeps.reproduction.measuring import Finding

_BASES = {"abstract": "abstract", "repository": "authors' repository", "recalled": "recalled, unverified"}


class Line(NamedTuple):
    comparison: str
    row: Row
    result: Finding | str  # or why there is none


def verdict(row: Row, found: Finding) -> str:
    """Judge a claim by our interval. An interval that includes zero change never confirms a claimed change."""
    low, high = found.low, found.high
    if found.doubt:
        return no_verdict(found.doubt)
    if row.claim and row.claim.guarantee is not None:
        return "within the bound" if found.largest <= row.claim.guarantee else "beyond the bound"
    clear = row.against is not None and (low > 0 or high < 0)
    is_worse = row.against is not None and (found.estimate < 0 if found.maximize else found.estimate > 0)
    standing = ("; loses" if clear else "; behind") if is_worse else ""
    if math.isnan(low):
        return "no interval" + standing
    if row.claim is None:
        return ("loses" if is_worse else "wins") if clear else "no clear effect" + standing
    least, most = row.claim.span
    is_change = row.against is not None and bool(row.claim.direction or least > 0 or most < 0)
    is_bound = math.isinf(least) or math.isinf(most)
    if is_change and not clear:
        text = "no clear effect"
    elif is_bound and least <= low and high <= most:
        text = "same direction" if row.claim.direction else "within the bound"
    elif low <= most and least <= high:
        text = "claim inside the interval"
    elif is_change:
        text = "same direction" if (low > 0) == (least >= 0) else "opposite direction"
    else:
        text = "beyond the bound" if is_bound else "above the claim" if low > most else "below the claim"
    return text + standing


def _number(row: Row, value: float, digits: int) -> str:
    if row.against is None:
        return format_number(value) if digits == 3 else f"{value:.{digits}g}"
    if abs(value) < 1e-5:
        return "0%"
    return f"{100 * value:+.{2 if abs(value) >= 0.01 else 1}g}%" if abs(value) < 0.995 else f"{value:+,.0%}"


def _name(who: Subject) -> str:
    """A trial is named by its choices. A choice that is not text is shown with its key."""
    if isinstance(who, str):
        return who
    return " ".join(value if isinstance(value, str) else f"{key}={value}".lower() for key, value in who.items())


def measure_text(row: Row) -> str:
    case = " ".join(f"{key}={value}" for key, value in row.at.items())
    among = " and ".join(
        wanted if isinstance(wanted, str) else f"{name} {wanted[0]:g} to {wanted[1]:g}"
        for name, wanted in (row.among or {}).items()
    )
    parts = {" of ": row.of, " against ": row.against, " on ": row.workload, ", for ": among, ", at ": case}
    return row.metric + "".join(word + _name(part) for word, part in parts.items() if part)


def claim_text(row: Row) -> str:
    if row.claim is None:
        return "none published"
    ((form, value),) = row.claim.model_dump(exclude_none=True).items()
    if form == "direction":
        return value
    stated = value if form == "between" else [value]
    figures = " to ".join(f"{figure:g}" if row.against is None else f"{100 * figure:+g}%" for figure in stated)
    return {"figure": "", "between": "", "guarantee": "never above "}.get(form, form.replace("_", " ") + " ") + figures


def result_text(row: Row, found: Finding | str) -> str:
    if isinstance(found, str):
        return found
    not_run = f"{share_text(found.work_not_run)} of the work not run" if found.work_not_run > 0 else ""
    if math.isnan(found.estimate):
        return not_run or "all of the work run"
    digits = next((count for count in (3, 4) if f"{found.low:.{count}g}" != f"{found.high:.{count}g}"), 3)
    estimate, low, high = (_number(row, value, digits) for value in found[:3])
    interval = "" if math.isnan(found.low) else f"{low} to {high}; "
    worst = f", at worst {format_number(found.largest)}" if row.claim and row.claim.guarantee is not None else ""
    over = found.over.replace("window", "segment")  # stored results keep the spelling of the key `over: windows`
    return f"{estimate} ({interval}{over}){worst}" + (f"; {not_run}" if not_run else "")


def verdict_text(line: Line) -> str:
    return "no result" if isinstance(line.result, str) else verdict(line.row, line.result)


def markdown(lines: Iterable[Line]) -> str:
    header = ["Method", "Measure", "The claim", "Here, with its 95% interval", "Verdict", "Why they differ"]
    rows, earlier = [], ""
    for line in lines:
        row = line.row
        claim = claim_text(row) + (f" ({_BASES[row.basis]})" if row.basis else "")
        why, earlier = "As above." if row.why == earlier else row.why, row.why
        rows.append([row.method, measure_text(row), claim, result_text(row, line.result), verdict_text(line), why])
    return to_markdown(header, (map(plain_markdown, texts) for texts in rows)) + "\n"


def csv(lines: Iterable[Line]) -> str:
    header = "comparison method measure is_change claim_form claim_low claim_high basis estimate low high largest over"
    rows = []
    for line in lines:
        row, found = line.row, line.result
        form = next(iter(row.claim.model_dump(exclude_none=True))) if row.claim else ""
        span = [end if math.isfinite(end) else math.nan for end in row.claim.span] if row.claim else [math.nan] * 2
        numbers, over, problem = ([math.nan] * 4, "", found) if isinstance(found, str) else (found[:4], found.over, "")
        claim = [form, *(Cell(end, "") for end in span), row.basis or ""]
        result = [*(Cell(value, "") for value in numbers), over, verdict_text(line), problem]
        result += [row.why, Cell(math.nan if isinstance(found, str) else found.work_not_run, "")]
        rows.append([line.comparison, row.method, measure_text(row), row.against is not None, *claim, *result])
    return to_csv([*header.split(), "verdict", "problem", "why", "work_not_run"], rows)
