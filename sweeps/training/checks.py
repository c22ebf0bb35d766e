"""What can be known to be wrong with a study's `training` before anything runs."""

from collections.abc import Callable, Mapping
from typing import Any

from policies import make
from policies.learning.algorithms import AGENTS
from policies.learning.observations import check_observation
from policies.learning.rewards import check_effects_for, check_reward
from policies.learning.signals import feature_named
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import suggest
from sweeps.search.space import Space
from sweeps.study.checks import corners, typed_space
from sweeps.study.policies import baseline_label, split_machine_keys
from sweeps.study.schema import AgentEntry, Search, Study
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.periods import Histories
from sweeps.training.rollouts import warm_up

# Trials that differ in these cannot be compared.
_FIXED = ("name", "algorithm", "published", "reward", "penalty", "settings")


def hyperparameter_search(study: Study, entry: AgentEntry) -> tuple[Study, Space]:
    """The search over an agent's hyperparameters, as a study that has its `space` and `search`, and the typed space."""
    settings = Search(sampler=entry.sampler, trials=entry.trials, in_flight=entry.in_flight)
    search = study.model_copy(update={"space": entry.space, "search": settings})
    searchable = [key for key in type(entry.recipe({})).model_fields if key not in _FIXED]
    if (unknown := next((key for key in entry.space if key not in searchable), None)) is not None:
        raise BadKeyError(("space", unknown), f"{entry.name} has no such key to search. {suggest(unknown, searchable)}")

    def hyperparameters(params: Mapping[str, Any]) -> Mapping[str, Any]:
        with below_key("space"):
            return entry.recipe(params).model_dump(mode="json")

    return search, typed_space(search, hyperparameters)


def _on_another_machine(study: Study) -> str | None:
    """The label of a baseline that changes the machine, and to which a constraint is relative."""
    labels = (baseline_label(entry) for entry in study.baselines if split_machine_keys(entry)[0])
    return next((label for label in labels if any(item.relative_to == label for item in study.constraints)), None)


def check_training(plan: WorkloadPlan, check_metric: Callable[[str], None]) -> None:
    if not (training := plan.study.agent_training):
        return
    titles = [entry.title for entry in training.agents]
    for place, entry in enumerate(training.agents):
        with below_key("training", "agents", place):
            if titles.index(entry.title) < place:
                raise BadKeyError((), f"two agents are called '{entry.title}'. Give one a 'label'.")
            if not plan.study.constraints and entry.penalty not in (0, AGENTS[entry.name].recipe.penalty):
                raise BadKeyError(("penalty",), "the study has no constraints for it to weigh. Add some, or drop it.")
            if entry.penalty and (label := _on_another_machine(plan.study)):
                problem = f"a constraint is relative to '{label}', whose machine is not that of the episodes."
                raise BadKeyError(("penalty",), f"{problem} Choose another baseline for it, or set penalty to 0.")
            with at_key("settings"):
                make("easy", entry.settings)
            with at_key("imitate"):
                make(order=entry.imitate or "fcfs")
            with at_key("reward"):
                for reward in entry.reward:
                    check_reward(reward, plan.study.metrics)
                for reward in filter(plan.study.metrics.__contains__, entry.reward):
                    check_metric(reward)
                    check_effects_for(reward, plan.study.effects.names)
            with at_key("observation"):
                searched = entry.space.get("observation")
                for name in (searched.choices or ()) if searched else [entry.observation]:
                    check_observation(name, plan.study.effects.names)
            hyperparameter_search(plan.study, entry)
            sets = entry.space["features"].choices if "features" in entry.space else None
            with at_key(*(("space", "features") if sets else ("features",))):
                for recipe in [entry.recipe({"features": names}) for names in sets] if sets else [entry]:
                    for name in recipe.features:
                        feature_named(name)
    for number in range(len(plan.workloads)):
        with at_key("training", "validation"):
            parts = Histories(plan, number, "fit"), Histories(plan, number, "validation")
        with at_key("ensemble", "method"):
            for part in parts:
                part.check()


def warm_up_training(plan: WorkloadPlan) -> None:
    """Compile or load the code that the rollouts of every agent need."""
    training = plan.study.agent_training
    for place, entry in enumerate(training.agents if training else ()):
        with at_key("training", "agents", place):
            for params in corners(hyperparameter_search(plan.study, entry)[0]):
                warm_up(plan, entry.recipe(params))
