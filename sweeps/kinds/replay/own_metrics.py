"""Which of the users' metrics a replay study has, and trying them before it starts."""

import hashlib
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from policies.plugins import Plugin
from sim_engine import PolicyError, Result, Workload
from sim_engine.effects.registry import BUILT_IN_METRICS, METRICS
from sim_engine.metrics.custom import CUSTOM_METRICS, CustomMetric, MetricError
from sim_engine.metrics.definitions import Metric
from sim_engine.programs.declarations import PartName
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.study.checks import corners
from sweeps.study.schema import Settings
from sweeps.study.workload_plan import WorkloadPlan

_SAMPLE_JOBS = 500

Replay = Callable[[Settings, int, Workload], Result]  # from a candidate, a scenario's number and some of its jobs


def own_metrics(study: ReplayStudy, plugins: Sequence[Plugin]) -> Iterator[Metric]:
    """Those that its plugins declare, those that it names, and those of its effects. The process may know others."""
    sources = {source for plugin in plugins for source in plugin.program.sources}
    named, effects = study.named_metrics, study.named_effects
    code = {part: digest for plugin in plugins for part, digest in plugin.part_digests.items()}
    for name, metric in METRICS.items():
        if custom := CUSTOM_METRICS.get(name):
            if custom.source in sources or name in named:
                yield replace(metric, digest=code.get(PartName("metric", name)) or _digest(custom))
        elif name not in BUILT_IN_METRICS and (name in named or not effects.isdisjoint(metric.needs)):
            yield replace(metric, digest="".join(code.get(PartName("effect", own), "") for own in sorted(metric.needs)))


def _digest(metric: CustomMetric) -> str:
    try:
        return hashlib.sha256(inspect.getsource(metric.function).encode()).hexdigest()[:16]
    except (OSError, TypeError):
        return ""


def try_metrics(plan: WorkloadPlan, study: ReplayStudy, replay: Replay) -> None:
    """Call each function on a trial and on a baseline, so that a mistake shows before the search has begun.

    A few jobs clear a sound metric. One that fails on those may just need more, so it gets the whole training period.
    """
    metrics = [CUSTOM_METRICS[name] for name in study.custom_metrics]
    if not metrics:
        return
    candidates = [study.candidate(None, next(corners(study))), *(study.candidate(e, {}) for e in study.baselines[:1])]
    lacking = [metric for metric in metrics if metric.definition.name in study.deciding_metrics]
    training = sorted(plan.in_period("train", every_seed=False), key=lambda number: plan.scenarios[number].workload)
    for _, group in itertools.groupby(training, lambda number: plan.scenarios[number].workload):
        numbers = list(group)
        for settings, _ in candidates:
            try:
                doubtful = _doubtful(metrics, replay(settings, numbers[0], _sample(plan.segment(numbers[0]))))
                lacking = [metric for metric in lacking if metric in doubtful]
                for number in numbers:
                    if not (doubtful := doubtful if number == numbers[0] else lacking):
                        break
                    jobs = replay(settings, number, plan.segment(number)).measured_jobs
                    valued = [metric for metric in doubtful if not math.isnan(metric(jobs))]
                    lacking = [metric for metric in lacking if metric not in valued]
            except PolicyError:  # that fails only the candidate, when it runs
                lacking = []
    if lacking:
        raise MetricError(
            f"{lacking[0].subject} returned NaN throughout the training period, so it cannot rank the trials. "
            "Check that the jobs which it measures exist, and that it does not divide 0 by 0."
        )


def _sample(segment: Workload) -> Workload:
    submit = segment.submit[segment.counted]
    return segment.window(submit[0], math.nextafter(submit[:_SAMPLE_JOBS][-1], math.inf))


def _doubtful(metrics: Iterable[CustomMetric], result: Result) -> list[CustomMetric]:
    def has_value(metric: CustomMetric) -> bool:
        try:
            return not math.isnan(metric(result.measured_jobs))
        except MetricError:
            return False

    return list(itertools.filterfalse(has_value, metrics))
