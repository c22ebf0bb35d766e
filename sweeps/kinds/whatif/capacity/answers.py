"""What the searches have found, as sentences, tables and JSON. All of it comes from their stored records."""

import math
import re
from collections.abc import Mapping
from typing import Any

from sim_engine.base.units import MINUTE
from sweeps.kinds.whatif.capacity.choosing import is_about_as_good
from sweeps.kinds.whatif.capacity.headroom import LADDER
from sweeps.questions.words import comparable_words, duration_words, listed, range_words, share_words
from sweeps.report.table import Cell, Row, Table, count_cell, metric_cell, printable
from sweeps.scenarios.demand import change_words

Record = Mapping[str, Any]

CHOICES = {"best": "best", "cheapest": "cheaper", "as_today": "smallest"}  # by their keys in a record

_ASSUMPTION = "This assumes that new users work as today's do, and that nobody submits less when waits grow."
_ROUGH = "a rough figure, since the log is too short or too uneven to give a range"
_WIDEST = 10  # times the wait; an interval that reaches further says nothing
_ASK_WHY = "`schedlab why` shows what jobs wait for."
_NOUN = re.compile(r"(.*?)[ _-]*(?:(node|processor|server)s?)?")  # with which the name of an offer may end
_MOST_ROWS = 12  # of the front, in the terminal


def content(record: Record, user_names: bool = False) -> dict[str, Any]:
    """A record for `--json`, with its sentences. Accounts have their pseudonyms, unless `user_names` is set."""
    record = _named(record, user_names)
    return {"summary": sentences(record), **record}


def _named(record: Record, user_names: bool) -> dict[str, Any]:
    words = {key: record[key] for key in ("wait_of", "demand_of", "demand") if isinstance(record.get(key), Mapping)}
    return {**record, **{key: both["shown" if user_names else "hidden"] for key, both in words.items()}}


def is_purchase(record: Record) -> bool:
    return "budget" in record


def sentences(record: Record, user_names: bool = False) -> list[str]:
    """The answer, in words that can be forwarded."""
    record = _named(record, user_names)
    found = _purchase_sentences(record) if is_purchase(record) else _headroom_sentences(record)
    if failed := record.get("failed_replays"):
        found.append(f"{failed:,} of the search's replays failed, and counted as if the site had not kept up.")
    assumed = [_ASSUMPTION] if (record.get("factor") or 0) > 1 or record.get("demand") else []
    return [*found, *assumed, *record["notes"]]


def goal_words(record: Record) -> str:
    """As "the mean wait of GPU jobs"."""
    jobs, percentile = record["wait_of"], record["percentile"]
    if percentile in (None, 50, 100):
        kind = {None: "mean", 50: "median", 100: "longest"}[percentile]
        return f"the {kind} wait" if jobs == "jobs" else f"the {kind} wait of {jobs}"
    return f"the wait within which {percentile:g}% of {jobs} start"


def _opened(conditions: list[str], text: str) -> str:
    text = f"with {listed(conditions)}, {text}" if conditions else text
    return text[0].upper() + text[1:]


def conditions_of(record: Record) -> list[str]:
    under = [f"the scenario '{printable(record['under'])}'"] if record["under"] else []
    return [*under, *filter(None, [record.get("demand")])]


def _headroom_sentences(record: Record) -> list[str]:
    goal, limit, conditions = goal_words(record), duration_words(record["limit"]), conditions_of(record)
    outcome, factor, demand = record["outcome"], record["factor"], _demand_words(record)
    if outcome in ("failed", "no_jobs"):
        problem = "a replay failed" if outcome == "failed" else f"there are no {record['wait_of']}"
        return [_opened(conditions, f"the room for more {demand} could not be found, because {problem}.")]
    wait = record["base_wait"]
    now = f"{'Without more demand' if conditions else 'Today'} that wait is {duration_words(wait or 0)}."
    if outcome == "none":
        text = f"the site can take at least {change_words(factor)} {demand}, the most that was tried, before"
        return [_opened(conditions, f"{text} {goal} exceeds {limit}."), now]
    if factor is None or factor < 1:
        state = f"{goal} is already {duration_words(wait or 0)}, which exceeds {limit}."
        if record["base_falls_behind"]:
            state = "in the period of the log, the site already fails to keep up, and work piles up."
        if factor is None:
            least = change_words(round(record["curve"][0]["reached"], 2))
            remedy = f"Even {least} {demand} would not keep {goal} within {limit}, so the cause lies elsewhere."
            return [_opened(conditions, state), remedy, _ASK_WHY]
        aim = f"keep up, with {goal} within {limit}" if record["base_falls_behind"] else "meet that limit"
        return [_opened(conditions, state), f"It would take {change_words(factor)} {demand}{_range(record)} to {aim}."]
    amount = "no more" if factor == 1 else f"about {change_words(factor)}"
    if outcome == "wait":
        text = f"the site can take {amount} {demand}{_range(record)} before {goal} exceeds {limit}."
        return [_opened(conditions, text), now]
    text = f"the site can take {amount} {demand}{_range(record)}. Beyond that its queue grows without end, "
    return [_opened(conditions, f"{text}so {goal} would exceed {limit} sooner or later."), now]


def _demand_words(record: Record) -> str:
    return "demand" if record["demand_of"] == "jobs" else f"demand from {record['demand_of']}"


def _range(record: Record) -> str:
    low, high = record["low"], record["high"]
    if low is None:
        return f" ({_ROUGH})"
    if low == high:
        return ""
    ends = ["no change" if end == 1 else change_words(end) for end in ((high, low) if high <= 1 else (low, high))]
    first = ends[0].removesuffix(" times as much").removesuffix(" as much") if low >= 2 else ends[0]
    return f" (probably between {range_words(first, ends[1])})"


def money_words(amount: float) -> str:
    return f"{amount:,.15g}"


def basket_words(purchase: Record) -> str:
    """What a purchase holds.

    Example:
        >>> basket_words({"nodes": {"a100": 4, "fat-nodes": 1, "processor": 2}})
        '4 a100 nodes, 1 fat node and 2 processors'
    """
    items = []
    for name, count in purchase["nodes"].items():
        kind, noun = _NOUN.fullmatch(printable(name)).groups()  # type: ignore[union-attr]
        items.append(" ".join(filter(None, [f"{count:,}", kind, f"{noun or 'node'}{'' if count == 1 else 's'}"])))
    return listed(items) or "nothing"


def _wait_words(purchase: Record) -> str:
    if purchase["low"] is None:
        return duration_words(purchase["wait"])
    wait, low, high = comparable_words(*(purchase[key] for key in ("wait", "low", "high")))
    if purchase["high"] > _WIDEST * (purchase["wait"] + MINUTE):
        return f"{wait} ({_ROUGH})"
    return wait if low == high else f"{wait} (probably between {range_words(low, high)})"


def _purchase_sentences(record: Record) -> list[str]:
    base, best, cheapest = record["base"], record["best"], record["cheapest"]
    goal, conditions, budget = goal_words(record), conditions_of(record), money_words(record["budget"])
    if best["wait"] is None:
        text = f"no purchase for up to {budget} was found with which the site keeps up and {goal} can be measured."
        return [_opened(conditions, text)]
    before = base["wait"]
    if before is not None and not base["falls_behind"] and (not cheapest["nodes"] or best["wait"] >= before):
        text = f"no purchase for up to {budget} is worth making for {goal}, which is {duration_words(before)}."
        tried = f"The best that was tried, {basket_words(best)}, would make it {_wait_words(best)}."
        return [_opened(conditions, text), *([tried] if best["nodes"] else []), _ASK_WHY]
    found = "" if record["is_exhaustive"] else " found"
    text = f"the best purchase{found} for up to {budget} is {basket_words(best)}, for {money_words(best['cost'])}."
    start = "" if before is None else f" from {duration_words(before)}"
    said = [_opened(conditions, text), f"It brings {goal}{start} to {_wait_words(best)}."]
    if conditions and record["today_wait"] is not None:
        said.append(f"Today that wait is {duration_words(record['today_wait'])}.")
    if best["falls_behind"]:
        said.append("Even so the site does not keep up: its queue grows, so waits would lengthen beyond these figures.")
    elif base["falls_behind"]:
        said.append("Without a purchase the site does not keep up, and its queue grows without end.")
    if before is not None and (best["against_base"]["high"] or 0) >= before:
        said.append("That gain is not certain: it may be due to chance, or to a single busy spell in the log.")
    said.append(_cheapest_sentence(record))
    if (least := record["as_today"]) and least["wait"] is not None:
        text = f"The least that keeps the wait near today's is {basket_words(least)}, for {money_words(least['cost'])}"
        said.append(f"{text}. With it, that wait is {_wait_words(least)}.")
    return said


def _cheapest_sentence(record: Record) -> str:
    best, cheapest = record["best"], record["cheapest"]
    if cheapest["nodes"] == best["nodes"] or cheapest["wait"] is None:
        return f"No cheaper purchase was found whose wait is within {share_words(record['tolerance'])} of that."
    saving = money_words(float(f"{best['cost'] - cheapest['cost']:.12g}"))
    text = f"{basket_words(cheapest)}, for {money_words(cheapest['cost'])}, which saves {saving}"
    holds = is_about_as_good(cheapest["wait"], best["wait"], record["tolerance"])
    if holds and cheapest["falls_behind"] <= best["falls_behind"]:
        return f"The cheapest that is about as good is {text}. With it, that wait is {_wait_words(cheapest)}."
    longer = f"{duration_words(max(cheapest['wait'] - best['wait'], 0))} longer than with the best"
    fate = "its queue grows without end" if holds else f"that wait is {_wait_words(cheapest)}, {longer}"
    return f"A cheaper choice is {text}. It seemed about as good in the search, but in the final check {fate}."


def _wait_cell(wait: float | None) -> Cell:
    return metric_cell("mean_wait", math.nan if wait is None else wait)


def _queue_words(behind: int, replays: int = 1) -> str:
    return "keeps up" if not behind else "grows" if behind == replays else f"grows in {behind} of {replays}"


def curve_table(record: Record, is_short: bool = False) -> Table:
    """The wait at each factor that was replayed, or only at the round ones."""
    rows: list[Row] = []
    for point in (own for own in record["curve"] if own["factor"] in LADDER or not is_short):
        waits = [wait for wait in point["waits"] if wait is not None] or [None]
        factors = [Cell(point[key], f"{point[key]:.3g}") for key in ("factor", "reached")]
        queue = _queue_words(sum(point["falls_behind"]), len(point["waits"]))
        cells = map(_wait_cell, (point["wait"], min(waits), max(waits)))
        rows.append([*factors, *cells, count_cell(len(point["waits"])), queue])
    return Table(["factor", "reached", "wait", "least", "most", "replays", "queue"], rows)


def front_table(record: Record, most: int | None = None) -> Table:
    """The purchases whose wait in the search was shorter than that of every cheaper one, and those that it chose."""
    chosen = [record[key]["nodes"] for key in CHOICES if record[key]]
    front = [own for own in record["tried"] if own["on_front"]]
    shown = front[:: math.ceil(len(front) / (most or len(front)))]
    rows: list[Row] = [
        [
            Cell(own["cost"], money_words(own["cost"])),
            *(count_cell(own["nodes"].get(name, 0)) for name in record["prices"]),
            _wait_cell(own["wait"]),
            _queue_words(own["falls_behind"]),
            [*CHOICES.values()][chosen.index(own["nodes"])] if own["nodes"] in chosen else "",
        ]
        for own in record["tried"]
        if own in shown or own["nodes"] in chosen
    ]
    return Table(["cost", *map(printable, record["prices"]), "wait", "queue", "chosen"], rows)


def title_of(record: Record) -> str:
    return f"Wait against {'cost' if is_purchase(record) else _demand_words(record)}"


def tables(record: Record, user_names: bool = False) -> dict[str, Table]:
    """For the terminal, by their titles."""
    record = _named(record, user_names)
    if is_purchase(record):
        return {f"{title_of(record)}: {goal_words(record)} in the search's replays": front_table(record, _MOST_ROWS)}
    title = f"{title_of(record)}: {goal_words(record)}, whose limit is {duration_words(record['limit'])}"
    return {title: curve_table(record, is_short=True)} if record["curve"] else {}
