"""The checks of a study that only replays need."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from policies import make
from policies.combinations import Combination, Remark, effect_remarks, policy_remarks
from sim_engine import InputError, Simulation
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import excerpt
from sim_engine.effects.settings import effect_keys
from sim_engine.metrics.definitions import METRICS, SIZE_CLASSES
from sim_engine.metrics.measure import size_classes
from sim_engine.replay.initial_state import new_state
from sweeps.study.checks import corners
from sweeps.study.plan import Plan
from sweeps.study.policies import PolicyAndEffects, make_policy
from sweeps.study.schema import Study
from sweeps.training.checks import warm_up_training


def check_baseline(study: Study, place: int) -> None:
    changes = _changes(study, make_policy(study.baselines[place]))
    with below_key("baselines", place):
        study.effects.changed(changes)


def _changes(study: Study, policy: PolicyAndEffects) -> dict[str, Any]:
    changes = effect_keys(policy.settings)
    for key in changes.keys() & study.effects.file_keys():
        raise InputError(f"{key} names a file, which is the same for the whole study. Set it at the top of the study.")
    return changes


def typed_settings(study: Study, params: Mapping[str, Any]) -> Mapping[str, Any]:
    policy = _make(study, params)
    with at_key("space"):
        changes = _changes(study, policy)
    try:
        return {**policy.settings, **study.effects.changed(changes).flat()}
    except BadKeyError as error:
        key = ".".join(map(str, error.key))
        raise BadKeyError(("space" if key in params else "policy", key), error.problem) from None


def _make(study: Study, params: Mapping[str, Any]) -> PolicyAndEffects:
    """A trial's policy. A mistake is put down to the key that its message names, below `space` or `policy`."""
    try:
        return make_policy(study.policy, params)
    except InputError as error:
        message = str(error)
    subject = message.split()[0].rstrip(":")
    named = [key for key in (*params, *study.policy) if key == subject or f"no setting {excerpt(key)}" in message]
    if named and named[0] in params:
        varies = any(key in params for key in ("policy", named[0].rpartition(".")[0])) and "no parameter" in message
        hint = " If it applies to some choices only, say which with 'when'." * varies
        raise BadKeyError(("space", named[0]), message.removeprefix(f"{subject}: ") + hint)
    if named:
        raise BadKeyError(("policy", named[0]), message.removeprefix(f"{subject}: "))
    raise BadKeyError(("space", "policy") if "policy" in params else ("policy",), message)


def _code_needed(policy: PolicyAndEffects) -> tuple[object, ...]:
    """The same for policies that build the same stages. A number matters only as far as it is above 0, or above 1."""
    return tuple(
        (key, value if isinstance(value, str) else (value > 0, value > 1)) for key, value in policy.settings.items()
    )


def compile_stages(plan: Plan) -> None:
    """Compile, or load, all that the study can ask for. A policy that needs a column that a log lacks says so here."""
    study = plan.study
    made = [*map(make_policy, study.baselines), *(make_policy(study.policy, params) for params in corners(study))]
    distinct = {_code_needed(policy): policy for policy in made}
    for policy, number in itertools.product(made, range(len(plan.workloads))):
        plan.effects(number, policy.settings)
    for policy, (number, workload) in itertools.product(distinct.values(), enumerate(plan.workloads)):
        if effects := plan.effects(number, policy.settings):
            Simulation(workload, policy.policy, effects=effects)
            continue
        stages = policy.policy.build()
        if stages.allocator:
            stages.allocator.choose(workload)
        if workload.machine or any(stage and stage.knows_every_job() for stage in stages):
            new_state(workload, stages, {}, 0)
        for stage in filter(None, stages):
            stage.connect({})
    warm_up_training(plan)


def remarks(plan: Plan, workload: int) -> list[str]:
    """On settings that do nothing, unless only at one end of a range, and on effects that no policy makes use of."""
    study = plan.study

    def combined(settings: Mapping[str, Any]) -> Combination:
        changes = effect_keys(settings)
        return Combination(
            settings, plan.workloads[workload], study.effects.changed(changes) if changes else study.effects
        )

    groups = [[combined(make_policy(entry).settings)] for entry in study.baselines]
    if study.space or not study.training:
        ends = [combined(make_policy(study.policy, params).settings) for params in corners(study)]
        groups += [ends[at : at + 2] for at in range(0, len(ends), 2)]
    for entry in study.training.agents if study.training else ():
        groups.append([combined({**make("easy", entry.settings).settings, "observation": entry.observation})])
    texts = [text for group in groups for text in _in_all(map(policy_remarks, group))]
    return list(dict.fromkeys([*texts, *_in_all(map(effect_remarks, itertools.chain(*groups)))]))


def _in_all(lists: Iterable[list[Remark]]) -> list[str]:
    """The remarks that every list makes, if with another value."""
    first, *others = ({remark.idle or remark.text: remark.text for remark in some} for some in lists)
    return [text for subject, text in first.items() if all(subject in other for other in others)]


def check_metric(name: str, plan: Plan) -> None:
    metric, study = METRICS[name], plan.study
    named = {key.partition(".")[0] for key in (*study.space, *study.policy, *study.effects.flat())}
    if metric.needs and not named & set(metric.needs):
        raise InputError(f"{name} needs the effect {' or '.join(metric.needs)}, and the study has no such key.")
    for workload in plan.workloads:
        if metric.needs_users and not workload.has_users:
            raise InputError(f"{name} needs the column 'user', and {workload.name} does not tell users apart.")
        if name.endswith("_on_demand") and not workload.on_demand.any():
            raise InputError(f"{name} needs jobs whose job_class is on-demand, and {workload.name} has none.")
        if name == "pool_utilization" and not (workload.machine and workload.machine.pools):
            raise InputError(f"{name} needs a machine with pools, such as a burst buffer.")
        if metric.size_class:
            sizes = workload.size[workload.submit <= workload.time_at(plan.study.periods.train)]
            if list(SIZE_CLASSES).index(metric.size_class) not in size_classes(sizes, workload.machine_size):
                raise InputError(f"{workload.name} has no {metric.size_class} jobs in its training period.")
