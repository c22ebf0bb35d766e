"""The checks of a replay study that need its workloads."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from policies import Policy, make
from policies.rules import combination_of
from sim_engine import InputError, Simulation, Workload
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.combinations.rules import Combination
from sim_engine.effects.settings import Effects, effect_keys
from sim_engine.metrics.definitions import SIZE_CLASSES
from sim_engine.metrics.totals import size_classes
from sim_engine.replay.initial_state import new_state
from sweeps.kinds.replay.changed_machine import ChangedMachines
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.search.space import Space
from sweeps.study.checks import check_candidates, corners
from sweeps.study.policies import PolicyAndEffects, make_policy, split_machine_keys
from sweeps.study.schema import Settings
from sweeps.study.workload_plan import WorkloadPlan


def _code_needed(candidate: PolicyAndEffects) -> tuple[object, ...]:
    """A value that candidates with the same stages share. A number matters only by being above 0, or above 1."""
    settings = split_machine_keys(candidate.settings)[1].items()
    return tuple((key, value if isinstance(value, str) else (value > 0, value > 1)) for key, value in settings)


def check_with_machines(study: ReplayStudy, machines: Sequence[ChangedMachines]) -> Space:
    """Check the baselines and the corners of the space on each workload's machine, and return the typed space."""

    def settings_of(params: Settings) -> Settings:
        settings = dict(study.check_trial(params))
        for own in machines:
            try:
                settings |= own.typed(make_policy(study.policy, params).machine_changes)
            except BadKeyError as error:
                raise BadKeyError(
                    ("space" if error.key[0] in params else "policy", *error.key), error.problem
                ) from None
        return settings

    space = check_candidates(study, settings_of)
    for (place, entry), own in itertools.product(enumerate(study.baselines), machines):
        if changes := make_policy(entry).machine_changes:
            with below_key("baselines", place):
                own.typed(changes)
            with at_key("baselines", place):
                own.with_all_work(changes)
    return space


def compile_stages(study: ReplayStudy, plan: WorkloadPlan, machines: Sequence[ChangedMachines]) -> None:
    """Check the combinations at the corners of the search space, and compile or load every stage of the study."""
    made = [*map(make_policy, study.baselines), *(make_policy(study.policy, params) for params in corners(study))]
    distinct = {_code_needed(candidate): candidate for candidate in made}
    for (policy, changes, *_), (number, workload) in itertools.product(made, enumerate(plan.workloads)):
        combination_of(policy.settings, workload, plan.effects(number, changes)).check()
    for (policy, changes, *_), (number, workload) in itertools.product(distinct.values(), enumerate(plan.workloads)):
        _compile(policy, workload, plan.effects(number, changes))
    on_others = {tuple(own.machine_changes): own for own in made[: len(study.baselines) + 2] if own.machine_changes}
    for (policy, changes, of_machine, _), own in itertools.product(on_others.values(), machines):
        workload = own.refitted(of_machine).workload  # a limit may need a ledger that today's machine does not
        effects = study.effects.changed(changes).settled(workload, study.replay.overrun)
        combination_of(policy.settings, workload, effects).check()
        _compile(policy, workload, effects)


def _compile(policy: Policy, workload: Workload, effects: Effects) -> None:
    if effects:
        Simulation(workload, policy, effects=effects)
        return
    stages = policy.build()
    if stages.allocate:
        stages.allocate.choose(workload)
    if workload.machine or any(stage and stage.knows_every_job() for stage in stages):
        new_state(workload, stages, {}, 0)


def remarks(study: ReplayStudy, workload: Workload) -> list[str]:
    """Warn of effects that no policy uses, and of settings that do nothing at either end of their range."""

    def combined(settings: Mapping[str, Any]) -> Combination:
        changes = effect_keys(settings)
        return combination_of(settings, workload, study.effects.changed(changes) if changes else study.effects)

    groups = [[combined(make_policy(entry).settings)] for entry in study.baselines]
    if study.space or not study.training:
        ends = [combined(make_policy(study.policy, params).settings) for params in corners(study)]
        groups += [ends[at : at + 2] for at in range(0, len(ends), 2)]
    for entry in study.training.agents if study.training else ():
        groups.append([combined({**make("easy", entry.settings).settings, "observation": entry.observation})])
    texts = [text for group in groups for text in _in_all(group, of_effects=False)]
    return list(dict.fromkeys([*texts, *_in_all(itertools.chain(*groups), of_effects=True)]))


def _in_all(combinations: Iterable[Combination], of_effects: bool) -> list[str]:
    """The remarks that every combination has. Remarks on the same key count as equal, whatever its value."""
    lists = (combination.remarks(of_effects=of_effects) for combination in combinations)
    first, *others = ({remark.unused_key or remark.text: remark.text for remark in some} for some in lists)
    return [text for subject, text in first.items() if all(subject in other for other in others)]


def check_metric(name: str, study: ReplayStudy, workloads: Iterable[Workload]) -> None:
    """Refuse a metric that needs an effect, a column or a class of jobs which the study lacks."""
    if (metric := study.metrics[name]).is_custom:
        return
    named = {key.partition(".")[0] for key in (*study.space, *study.policy, *study.effects.flat())}
    if metric.needs and not named & set(metric.needs):
        raise InputError(f"{name} needs the effect {' or '.join(metric.needs)}, and the study has no such key.")
    for workload in workloads:
        if metric.needs_users and not workload.has_users:
            raise InputError(f"{name} needs the column 'user', and {workload.name} does not tell users apart.")
        if name.endswith("_on_demand") and not workload.on_demand.any():
            raise InputError(f"{name} needs jobs whose job_class is on-demand, and {workload.name} has none.")
        if name == "pool_utilization" and not (workload.machine and workload.machine.pools):
            raise InputError(f"{name} needs a machine with pools, such as a burst buffer.")
        if metric.size_class:
            sizes = workload.size[workload.submit <= workload.time_at(study.periods.train)]
            if list(SIZE_CLASSES).index(metric.size_class) not in size_classes(sizes, workload.machine_size):
                raise InputError(f"{workload.name} has no {metric.size_class} jobs in its training period.")
