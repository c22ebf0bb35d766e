"""Checking the baselines and the search space of a study before anything runs."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import top_key
from sim_engine.effects.settings import effect_keys
from sweeps.search.space import MAX_TRIALS, Axis, Dimension, Space
from sweeps.study.schema import Settings, Study

_MAX_CORNERS = 2000

SettingsOf = Callable[[Settings], Settings]  # from a trial's parameters to its checked settings


def check_candidates(study: Study, settings_of: SettingsOf | None = None) -> Space:
    """Check the baselines and the corners of the space, and return the typed space.

    `settings_of` takes the place of `Study.check_trial`, where a check needs the study's inputs.
    """
    study.search.check_installed()
    labels = [study.label(entry) for entry in study.baselines]
    for place in range(len(labels)):
        with at_key("baselines", place):
            study.check_baseline(place)
            if labels.index(labels[place]) < place:
                raise InputError(f"two baselines are called {excerpt(labels[place])}. Give one a 'label'.")
    for place, constraint in enumerate(study.constraints):
        if (label := constraint.relative_to) is not None and label not in labels:
            problem = f"there is no baseline {excerpt(label)}. {suggest(label, labels)}"
            raise BadKeyError(("constraints", place, "relative_to"), problem)
    return typed_space(study, settings_of or study.check_trial)


def typed_space(study: Study, settings_of: SettingsOf) -> Space:
    """Check the corners of the space, and find out from their settings which ranges are of integers."""
    _check_conditions(study)
    whole = {key for key, dimension in study.space.items() if dimension.type == "int"}
    unchecked = set(study.space)
    for params in corners(study):
        settings = settings_of(params)
        for key in [key for key in params if key in unchecked]:
            unchecked.remove(key)
            _check_durations(key, study.space[key], params, settings_of)
        whole |= {key for key in params if study.space[key].choices is None and type(settings.get(key)) is int}
    axes = []
    for key, dimension in study.space.items():
        has_fractions = any(x and x % 1 for x in (dimension.low, dimension.high, dimension.step))
        if key in whole and (dimension.type == "float" or has_fractions):
            raise BadKeyError(("space", key), "it takes whole numbers, so low, high and step must be whole.")
        if study.search.is_grid and not (dimension.choices or dimension.step or dimension.points or key in whole):
            raise BadKeyError(("space", key), "a grid needs 'points' or 'step' for a range of floats.")
        if dimension.points and not study.search.kind.enumerates:
            problem = f"{study.search.sampler} cannot use it. Remove it, or set search.sampler to auto or grid."
            raise BadKeyError(("space", key, "points"), problem)
        axes.append(Axis(key, dimension, key in whole))
    space = Space(tuple(axes))
    if study.search.is_grid and space.grid_size() > MAX_TRIALS:
        raise BadKeyError(("space",), f"the grid has over {MAX_TRIALS:,} points. Thin it, or use the qmc sampler.")
    return space


def _check_durations(key: str, dimension: Dimension, params: Settings, settings_of: SettingsOf) -> None:
    """Refuse 300W or 5M as an end of a range of watts or bytes, which would otherwise count as weeks or minutes."""
    for end, text in dimension.durations("low", "high").items():
        try:
            own_reading = settings_of({**params, key: text}).get(key)
            is_time = not isinstance(own_reading, int | float) or own_reading == getattr(dimension, end)
        except InputError:
            # A formula's constant may be a time, though it takes no unit.
            is_time = not (effect_keys({key: text}) or top_key(key) == "machine")
        if not is_time:
            problem = f"{excerpt(text)} reads as a duration, but {key} is not a time. Write it without the unit."
            raise BadKeyError(("space", key, end), problem)


def _check_conditions(study: Study) -> None:
    earlier: dict[str, tuple[Any, ...]] = {}
    for key, dimension in study.space.items():
        for other, values in dimension.when.items():
            with at_key("space", key, "when"):
                if other not in earlier:
                    raise InputError(f"{excerpt(other)} must be a list of choices above it. {suggest(other, earlier)}")
                if never := [value for value in values if value not in earlier[other]]:
                    nearest = suggest(never[0], map(str, earlier[other]))
                    raise InputError(f"{other} is never {excerpt(never[0])}. {nearest}")
                if not values:
                    raise InputError(f"list at least one value of {other}.")
        if dimension.choices:
            earlier[key] = dimension.choices


def corners(study: Study) -> Iterator[dict[str, Any]]:
    """Each combination of choices, with all ranges at their low end and then at their high end.

    If there are too many combinations, this is a sample that has every choice.
    """
    lists = {key: dimension.choices for key, dimension in study.space.items() if dimension.choices}
    combinations: list[Any] = list(itertools.islice(itertools.product(*lists.values()), _MAX_CORNERS + 1))
    if len(combinations) > _MAX_CORNERS:
        random, count = np.random.default_rng(0), max(_MAX_CORNERS, *map(len, lists.values()))
        columns = [[values[at % len(values)] for at in random.permutation(count)] for values in lists.values()]
        combinations = list(zip(*columns, strict=True))
    for combination, end in itertools.product(combinations, ("low", "high")):
        chosen = dict(zip(lists, combination, strict=True))
        params: dict[str, Any] = {}
        for key, dimension in study.space.items():
            if Axis(key, dimension, False).applies(params):
                params[key] = chosen.get(key, getattr(dimension, end))
        yield params


def sample_settings(study: Study) -> list[Settings]:
    """The settings of every corner of the space and of every baseline."""
    trials = [study.candidate(None, params)[0] for params in corners(study)]
    return [*trials, *(study.candidate(baseline, {})[0] for baseline in study.baselines)]
