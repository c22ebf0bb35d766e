"""Contrasts as the parts of sentences."""

import math
from collections.abc import Iterable, Mapping, Sequence

from sim_engine.metrics.definitions import Metric
from sweeps.report.contrasts import REPLICAS, SAME, STORED_JOBS, Contrast
from sweeps.report.doubts import DIFFERENT_WORK, gravest
from sweeps.report.statistics import LEVEL, Interval
from sweeps.report.words import listed, metric_words

UNADJUSTED = "They are not adjusted for the number of comparisons."


def percent_text(ratio: float) -> str:
    """A ratio as a change. A small one keeps a digit, so that its sign shows.

    Example:
        >>> percent_text(0.69), percent_text(1.002), percent_text(1)
        ('-31%', '+0.2%', '+0%')
    """
    change = ratio - 1
    return f"{100 * change:+.1g}%" if 1e-6 <= abs(change) < 0.005 else f"{change:+z,.0%}"


def span_text(ratio: Interval) -> str:
    """The two ends of an interval as changes, such as "-31% to -8%"."""
    return f"{percent_text(ratio.low)} to {percent_text(ratio.high)}" if math.isfinite(ratio.low + ratio.high) else "-"


def method_words(contrasts: Iterable[Contrast]) -> str:
    """What the intervals of these come from, such as "32 replicas of that history"."""
    counts: dict[str, set[int]] = {}
    for item in (item for item in contrasts if item.doubt != DIFFERENT_WORK):
        for method in (REPLICAS, STORED_JOBS):
            if method in item.method:
                counts.setdefault(method, set()).update([item.count] if method == item.method else [])
    numbers = {method: f"{min(own)} " if len(own) == 1 else "" for method, own in counts.items()}
    words = {
        REPLICAS: "replays of {}replicas, which resample that period",
        STORED_JOBS: "resampling {}blocks of one replay's jobs",
    }
    return ", or where there are no replicas from ".join(words[it].format(numbers[it]) for it in words if it in counts)


def method_sentence(contrasts: Iterable[Contrast]) -> str:
    """It is empty if no method served any of them."""
    words = method_words(contrasts)
    return words and f"The {LEVEL:.0%} intervals come from {words}. {UNADJUSTED}"


def change_words(at_points: Sequence[Contrast], metric: Metric) -> str:
    """The change of a metric with its interval, or its range over several points. It is empty if there is none."""
    ratios, name = [item.interval.estimate for item in at_points], metric_words(metric)
    if any(map(math.isnan, ratios)):
        return ""
    if not all(map(math.isfinite, ratios)):
        return f"{name} is not 0, as the baseline's is"
    if len(at_points) > 1:
        return f"{name} changes by {percent_text(min(ratios))} to {percent_text(max(ratios))} over the points"
    if ratios == [1]:
        return f"{name} is the same"
    span = span_text(at_points[0].interval)
    change = f"{name} is {percent_text(ratios[0])[1:]} {'lower' if ratios[0] < 1 else 'higher'}"
    return change if span == "-" else f"{change} ({span})"


def standing_words(at_points: Sequence[Sequence[Contrast]], metrics: Mapping[str, Metric]) -> tuple[str, str]:
    """How a policy stands against a baseline on the objectives, as the words before and after the baseline's name."""
    first, *others = (_at_one_point(own, metrics) for own in at_points)
    if all(own == first for own in others):
        return first[0], first[1] + (", at every point" if others else "")
    verdicts = [{item.verdict for item in own} - {SAME} for own in at_points]
    wins, losses = sum(own == {"better"} for own in verdicts), sum("worse" in own for own in verdicts)
    unsure = sum(any(item.doubt for item in own) for own in at_points)
    counts = f" at {wins or 'none'} of the {len(at_points)} points"
    counts += f", and is clearly worse on an objective at {losses}" if losses else ""
    return "clearly beats", counts + (f", with no verdict at {unsure}" if unsure else "")


def _at_one_point(contrasts: Sequence[Contrast], metrics: Mapping[str, Metric]) -> tuple[str, str]:
    def on(some: Sequence[Contrast]) -> str:
        if len(some) == len(contrasts) > 1:
            return f" on {'both objectives' if len(some) == 2 else 'every objective'}"
        return f" on {listed([metric_words(metrics[item.metric]) for item in some])}"

    doubt = gravest(item.doubt for item in contrasts)
    if doubt == DIFFERENT_WORK:
        return "cannot be compared with", ", which ran different work"
    if not (unequal := [item for item in contrasts if item.interval.estimate != 1]):
        return "has the same scores as", ""
    better, worse = ([item for item in contrasts if item.verdict == verdict] for verdict in ("better", "worse"))
    rest = [item for item in unequal if item.verdict not in ("better", "worse")]
    ahead = [item for item in rest if _is_gain(item)]
    behind = [item for item in rest if not math.isnan(item.interval.estimate) and not _is_gain(item)]
    if not (better or worse or doubt or any(math.isnan(item.interval.low) for item in rest)):
        if not behind:
            return "is ahead of", f"{on(ahead)}, but not clearly better"
        return "is not clearly better than", "" if ahead else f", and is behind{on(behind)}"
    clauses = [
        (verb, after, on(some))
        for verb, after, some in (
            ("clearly loses to", "is clearly worse", worse),
            ("clearly beats", "is clearly better", better),
            ("is ahead of", "is ahead", ahead),
            ("is behind", "is behind", behind),
        )
        if some
    ]
    if not clauses:
        return "cannot be compared with", ", because a score is missing"
    text = ", and ".join([clauses[0][2], *(after + objectives for _, after, objectives in clauses[1:])])
    if doubt:
        text += f", with no verdict{' on that' if better or worse else ''} ({doubt})"
    elif any(math.isnan(item.interval.low) for item in rest):
        text += f", with no interval to say how sure {'the latter' if better or worse else 'that'} is"
    elif rest:
        text += ", though not clearly"
    return clauses[0][0], text


def _is_gain(item: Contrast) -> bool:
    return item.interval.estimate > 1 if item.maximize else item.interval.estimate < 1
