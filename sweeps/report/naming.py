"""Names for the trials that a report examines, which say why each was picked."""

from collections.abc import Mapping, Sequence
from typing import Any

from sim_engine.base.units import format_duration
from sweeps.evaluation.selection import Selection
from sweeps.report.entry import Entry
from sweeps.report.words import key_words, metric_words, point_words, value_words
from sweeps.study.schema import Study

RECOMMENDED = "recommended"

_LONGEST = 48  # name that is made of a trial's parameters


def roles_in(selection: Selection, study: Study, has_advice: bool) -> dict[int, str]:
    """Why each pick was picked, by number. The recommended one comes first; `tune` keeps that word for its advice."""
    roles = dict.fromkeys(selection.picks, "best" if len(selection.front) == 1 else "balanced")
    for objective, row in (
        list(zip(study.objectives, selection.best, strict=False))[::-1] if selection.front[1:] else ()
    ):
        words = metric_words(study.metrics[objective.metric]).replace("mean bounded slowdown", "slowdown")
        roles[row] = f"{'highest' if objective.sign < 0 else 'lowest'} {words}"
    if selection.recommended is not None:
        roles[selection.recommended] = "best trade-off" if has_advice else RECOMMENDED
    return roles


def role_over_points(roles: Sequence[tuple[Mapping[str, Any], str]], points: int) -> str:
    """One name for a trial that has these roles at these points: the role that it has most often, and where.

    Example:
        >>> role_over_points([({"workload.load": 0.6}, "balanced"), ({"workload.load": 0.7}, "balanced")], 4)
        'balanced at load 0.6, 0.7'
    """
    names = [role for _, role in roles]
    role = max(names, key=names.count)
    first, *others = (point for point, own in roles if own == role)
    if 1 + len(others) == points:
        return role
    if len(first) == 1 and len(others) < 3 and all(point.keys() == first.keys() for point in others):
        return ", ".join([f"{role} at {point_words(first)}", *(value_words(*point.values()) for point in others)])
    return f"{role} at {point_words(first)}" + (f" and {len(others)} more" if others else "")


def name_by_params(trial: Entry) -> str:
    """A point of a grid by its values, such as "sjf, backfill depth 2". It is empty if that is too long."""
    words = []
    for place, (key, value) in enumerate(trial.params.items()):
        if isinstance(value, str) and (key == "policy" or place == 0):
            words.append(value)
        else:
            is_time = not isinstance(value, str) and trial.unit_of(key) == "s"
            words.append(f"{key_words(key)} {format_duration(value) if is_time else value_words(value)}")
    return text if len(text := ", ".join(words)) <= _LONGEST else ""
