"""Contrasts as the parts of sentences."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sim_engine.metrics.definitions import Metric
from sweeps.report.contrasts import REPLICAS, SAME, STORED_JOBS, Contrast
from sweeps.report.doubts import DIFFERENT_WORK
from sweeps.report.statistics import LEVEL, Interval
from sweeps.report.table import some_of
from sweeps.report.words import listed, metric_words, shown

UNADJUSTED = "They are not adjusted for the number of comparisons."

_MOST_NAMED = 6  # baselines in one clause
_LOSES, _BEATS, _EQUALS, _UNCLEAR = "clearly loses to", "clearly beats", "equals", "does not clearly differ from"
_BEHIND, _AHEAD, _UNJUDGED = "is behind", "is ahead of", "has no verdict against"
_VERBS = _LOSES, _BEATS, _EQUALS, _UNCLEAR, _BEHIND, _AHEAD, _UNJUDGED  # in the order of a sentence
_COUNTED = {_LOSES: "a clear loss", _BEATS: "a clear win", _UNJUDGED: "no verdict"}  # where the points disagree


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


def standing_sentences(contrasts: Iterable[Contrast], metrics: Mapping[str, Metric]) -> Iterator[str]:
    """How a policy stands against its baselines, objective by objective. Losses come first in each sentence.

    Args:
        contrasts: One for each baseline, objective and point of the axes.
        metrics: The study's metrics, by name.
    """
    by_rival: dict[str, list[Contrast]] = {}
    for item in contrasts:
        by_rival.setdefault(item.baseline, []).append(item)
    apart = [rival for rival, own in by_rival.items() if all(item.doubt == DIFFERENT_WORK for item in own)]
    compared = {rival: own for rival, own in by_rival.items() if rival not in apart}
    objectives = list(dict.fromkeys(item.metric for own in compared.values() for item in own))
    alike: dict[str, list[str]] = {}
    for metric in objectives:
        groups: dict[tuple[str, str], list[str]] = {}
        for rival, own in compared.items():
            groups.setdefault(_over_points([item for item in own if item.metric == metric]), []).append(rival)
        ordered = sorted(groups, key=lambda words: _VERBS.index(words[0]))
        *first, last = (f"{verb} {_names(groups[verb, after])}{after}" for verb, after in ordered)
        alike.setdefault(", ".join([*first, f"and {last}"]) if first else last, []).append(metric)
    for clauses, own_metrics in alike.items():
        named = listed([metric_words(metrics[metric]) for metric in own_metrics])
        if len(own_metrics) == len(objectives) > 1:
            named = "both objectives" if len(objectives) == 2 else "every objective"
        yield f"On {named}, it {clauses}."
    if apart:
        yield f"It cannot be compared with {_names(apart)}, which ran different work."


def _names(baselines: Sequence[str]) -> str:
    names = [shown(label) for label in baselines]
    return listed(names) if len(names) <= _MOST_NAMED else some_of(names)


def _over_points(at_points: Sequence[Contrast]) -> tuple[str, str]:
    """The standing against one baseline on one objective, as the words before and after the baseline's name."""
    standings = [_standing(item) for item in at_points]
    if len(set(standings)) == 1:
        verb, reason = standings[0]
        return verb, (" at every point" if len(standings) > 1 else "") + reason
    counts = Counter(_UNJUDGED if reason else verb for verb, reason in standings)
    if not (told := [verb for verb in _COUNTED if counts[verb]]):
        return _UNCLEAR, " at any point"
    rest = listed([f"{_COUNTED[verb]} at {counts[verb]}" for verb in told[1:]])
    return told[0], f" at {counts[told[0]]} of the {len(standings)} points" + (rest and f" (with {rest})")


def _standing(item: Contrast) -> tuple[str, str]:
    """A verb, and the reason if there is no verdict."""
    if verb := {"worse": _LOSES, "better": _BEATS, SAME: _EQUALS}.get(item.verdict):
        return verb, ""
    if math.isnan(item.interval.estimate):
        return _UNJUDGED, f" ({item.doubt or 'a score is missing'})"
    if not math.isnan(item.interval.low):
        return _UNCLEAR, ""
    verb = _EQUALS if item.interval.estimate == 1 else _AHEAD if _is_gain(item) else _BEHIND
    return verb, f" with no verdict ({item.doubt or 'there is no interval'})"


def _is_gain(item: Contrast) -> bool:
    return item.interval.estimate > 1 if item.maximize else item.interval.estimate < 1
