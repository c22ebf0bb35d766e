"""An observation with users' features at the end of each job's row."""

from collections.abc import Mapping, Sequence

from policies.learning.choices import Choices
from policies.learning.observations.observer import Observer, clear_rest
from policies.learning.signals import feature_named
from policies.stages.probes import Probe, value_for
from sim_engine.core.state import Effect, View
from sim_engine.native import Stages, address_of, call_stage, cast, compiled, floats
from sim_engine.workloads.workload import Workload


class _FeatureObserver(Observer):
    inner: Observer
    probes: Stages
    spacing: int  # from one feature to the next in a row

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.inner.connect(effects)


@compiled
def _observe(observer: _FeatureObserver, choices: Choices, view: View) -> int:
    inner, values, width = observer.inner, observer.values, observer.per_job
    call_stage(inner, choices, view)
    context = clear_rest(observer, choices)
    for at in range(len(values) - context):
        values[context + at] = inner.values[inner.per_job * len(choices.offer) + at]
    for place in range(choices.offered):
        for at in range(inner.per_job):
            values[place * width + at] = inner.values[place * inner.per_job + at]
    for number in range(len(observer.probes)):
        probe, at, value = cast(observer.probes[number], Probe), inner.per_job + number * observer.spacing, 0.0
        for place in range(choices.offered):
            if place == 0 or probe.reads_job:
                value = value_for(probe, view, choices.offer[place])
            values[place * width + at] = value
    return 0


def with_features(inner: Observer, names: Sequence[str], spacing: int, length: int, workload: Workload) -> Observer:
    probes = tuple(Probe.new(feature_named(name).code) for name in names)
    for probe in probes:
        probe.prepare(workload)
    observer = _FeatureObserver(
        function=address_of(_observe),
        values=floats(length),
        per_job=inner.per_job + spacing * len(names),
        running=inner.running,
        inner=inner,
        probes=probes,
        spacing=spacing,
    )
    observer._listeners = probes
    return observer
