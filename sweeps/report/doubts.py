"""The reasons for which a comparison gets no verdict."""

import math
from collections.abc import Iterable

from sweeps.evaluation.equal_work import MATERIAL
from sweeps.report.replica_statistics import STARVING
from sweeps.report.statistics import LONGEST_WAIT, Interval

DIFFERENT_WORK = "different work"
FAILED_REPLICA = "a replica failed"
GROWING_BACKLOG = "a backlog grows"
LONG_SPELLS = "congestion outlasts the blocks"
LONG_WAITS = "waits too long for the period"
LONGER_RUNS = "run times differ"

DOUBTS = {  # the gravest first
    DIFFERENT_WORK: (
        "Two policies ran different work if their shares of work or of jobs not run differ by more than "
        f"{100 * MATERIAL:g} percentage point. Leaving work out shortens the other waits, so no change is given. "
        "Nor is one between different workloads or sizes of machine."
    ),
    FAILED_REPLICA: "The replica that failed may be where the policy does worst, so the others give no interval.",
    GROWING_BACKLOG: (
        "A backlog grows if it is larger at the end of the replicas than midway, and either does so in nearly all of "
        f"them or leaves some job waiting for over {STARVING:.0%} of the period. The end of a replay drains that "
        "backlog, so a longer period could reverse the result."
    ),
    LONG_SPELLS: (
        f"Congestion outlasts the blocks if some job typically waits for over {STARVING:.0%} of the period, or if the "
        "real history is far more congested than every replica. The replicas then cannot show how sure the result "
        "is. A longer held-out period, or a longer ensemble.block, may help."
    ),
    LONG_WAITS: (
        f"Waits are too long for the period if some job typically waits for over {STARVING:.0%} of a short one. "
        f"Without replicas, the bound is {LONGEST_WAIT:.0%} of a block of time, or of a segment with its cool-down. "
        "Such a period cannot show whether a backlog is growing, and a longer one could reverse the result."
    ),
    LONGER_RUNS: (
        "Slowdown divides by a job's time on the machine, so a policy that lengthens that time lowers it. Where that "
        "would decide the verdict, none is given. Look at the mean response time instead."
    ),
}


def gravest(doubts: Iterable[str]) -> str:
    """The doubt that counts among several. It is empty if they all are."""
    return next(filter(set(doubts).__contains__, DOUBTS), "")


def explained(doubts: Iterable[str]) -> list[str]:
    """A paragraph for each kind of doubt among these."""
    return [DOUBTS[doubt] for doubt in dict.fromkeys(doubts) if doubt]


def trusted(interval: Interval, doubt: str) -> Interval:
    """The part of an interval that may be shown. If the work differed, not even the estimate means anything."""
    if doubt == DIFFERENT_WORK:
        return Interval(math.nan, math.nan, math.nan)
    return Interval(interval.estimate, math.nan, math.nan) if doubt else interval


def no_verdict(doubt: str) -> str:
    return f"no verdict: {doubt}"
