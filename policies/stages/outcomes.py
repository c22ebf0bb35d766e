"""Telling whether a column of the user's own is an outcome of its jobs, by its name and by its values.

This guards against mistakes. It cannot recognise every column that was computed from the future.
"""

import re

import numpy as np

from sim_engine.native import Floats
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.workload import Workload

_OUTCOME = re.compile(
    r"\b(run ?time|cpu ?time|exec(ution)? ?time|elapsed|duration|actual|true|used|consumed|(start|end|finish|wait)"
    r"(ed|ing|time)?|complet(ed|ion)|exit(code)?|status|state|final|failed|recorded|slowdown|turnaround|max ?rss|"
    r"energy)\b"
)
_FORESEEN = re.compile(
    r"\b(pred(icted|iction)?|est(imated?)?|expected|guess(ed)?|forecast|req(uest(ed)?)?|limit|deadline|earliest|latest|"
    r"prev(ious)?|last|past)\b"
)
_LEAST_DISTINCT = 12  # among fewer values, an agreement may be chance


def is_named_like_outcome(name: str) -> bool:
    """As `elapsed_minutes` and `ExitCode` are, and `predicted_runtime` is not."""
    words = re.sub(r"[^a-z]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_OUTCOME.search(words)) and not _FORESEEN.search(words)


def _ranks(values: Floats) -> Floats:
    _, group, count = np.unique(values, return_inverse=True, return_counts=True)
    return (count.cumsum() - count / 2)[group]


def _correlation(left: Floats, right: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(abs(np.corrcoef(left, right)[0, 1])))


def _gives_away(values: Floats, outcome: Floats) -> bool:
    """Whether the values are the outcome in another unit, rounded, or under a rising or falling function."""
    if len(np.unique(outcome)) < _LEAST_DISTINCT:
        return len(outcome) > 0 and bool((values == outcome).all())
    by_rank = _correlation(_ranks(values), _ranks(outcome))
    return by_rank >= 0.999 or (by_rank >= 0.9 and _correlation(values, outcome) >= 0.9999)


def copied_outcome(workload: Workload, values: Floats) -> str | None:
    """The outcome that a column copies, if it does. Rows with 0 are left out, since that stands for unknown."""
    runtime, wait, later = workload.runtime, numbers(workload, "recorded_wait"), values - workload.logged_submit
    views = [
        ("run time", runtime, [values, values / workload.size, values / workload.limit, later]),
        ("share of the limit that the job used", runtime / workload.limit, [values]),
        ("recorded wait", wait, [values, later]),
        ("recorded end", np.where(wait >= 0, wait + runtime, -1), [values, later]),
    ]
    for name, outcome, candidates in views:
        rows = (values != 0) & (outcome >= 0)
        if not rows.any() or any(
            _gives_away(own[rows], outcome[rows]) for own in (workload.limit, 1.0 * workload.size)
        ):
            continue  # the request says as much
        if any(_gives_away(candidate[rows], outcome[rows]) for candidate in candidates):
            return name
    return None
