"""How many replicas a study has if it does not say."""

import numpy as np

from sim_engine.metrics.harm import REFERENCE_WAIT
from sweeps.study.ensemble_plan import EnsemblePlan
from sweeps.study.schema import Period
from sweeps.study.schema.ensemble import Replicas

_SEARCH = 4, 16, 1_000_000  # the fewest and the most replicas, and their number times the period's jobs in between
_VERDICT = 8, 32, 1_600_000


def with_default_counts(plan: EnsemblePlan) -> Replicas:
    """The study's `ensemble` with both numbers. They follow from the jobs in the period of its largest workload."""
    study, keys = plan.study, plan.study.ensemble

    def count(period: Period, fewest: int, most: int, budget: int) -> int:
        edges = (np.searchsorted(log.submit, plan.span(at, period)) for at, log in enumerate(plan.workloads))
        jobs = max(1, *(int(stop - first) for first, stop in edges))
        return max(fewest, min(most, budget // jobs))

    # A search replica is shorter than its period, and its energy or makespan includes the jobs that arrive behind it.
    searches = bool(study.space) and not study.search.is_grid
    absolute = [item.metric for item in study.constraints if item.relative_to is None]
    is_bounded = any(name in study.totals or study.metrics[name].pooling == "max" for name in absolute)
    learns = not study.totals if searches else study.agent_training is not None
    suits = learns and not is_bounded and study.has_held_out and not study.periods.window
    suits = suits and not any(REFERENCE_WAIT in log.column_names for log in plan.workloads)  # of the real history
    defaults = {"search": count("train", *_SEARCH) if suits else 0, "verdict": count("replicas", *_VERDICT)}
    return keys.model_copy(update={key: value for key, value in defaults.items() if getattr(keys, key) is None})
