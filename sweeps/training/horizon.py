"""How far an agent may overtake, and for how long jobs go on arriving behind its episodes."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean

from policies.learning.recipes import Recipe
from sim_engine.base.units import DAY
from sweeps.study.schema import Study

WAITS = ("p99_wait", "max_wait")


def default_horizon(under_easy: Iterable[Mapping[str, float]]) -> float:
    """The bound on overtaking, from the metrics `WAITS` of each workload.

    The 99th percentile is steadier than the maximum, which takes over only where hardly any job waits.

    Example:
        >>> default_horizon([{"p99_wait": 200, "max_wait": 500}, {"p99_wait": 0, "max_wait": 3200}])
        200.0
    """
    each = [max(waits["p99_wait"] / 2, waits["max_wait"] / 8) for waits in under_easy if waits["max_wait"] > 0]
    return round(geometric_mean(each), 0) if each else float(DAY)


def tail_for(study: Study, recipe: Recipe, horizon: float) -> float:
    """A job that arrives over `horizon` after the measured ones can overtake none of them, so the tail ends there.

    A total or a rate, such as energy or utilisation, would count a tail's work for as long as a measured job is left.
    It compares equal work only if every job is measured.
    """
    metrics = [study.metrics[name] for name in recipe.reward if name in study.metrics]
    of_all_work = any(not item.is_custom and (item.over or item.pooling in ("sum", "per second")) for item in metrics)
    return 0.0 if recipe.published or of_all_work else horizon
