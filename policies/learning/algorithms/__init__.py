"""The learning algorithms. Each has one file, with its hyperparameters, its update and the agents that use it."""

from collections.abc import Mapping
from typing import Any

from policies.learning.algorithms import a2c, dfp, dqn, es, ppo, reinforce
from policies.learning.credit import Credit
from policies.learning.recipes import Recipe
from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import excerpt, suggest

_ALL = [module.ALGORITHM for module in (reinforce, a2c, ppo, dqn, dfp, es)]

ALGORITHMS = {algorithm.recipe.model_fields["algorithm"].default: algorithm for algorithm in _ALL}

_DECLARED = {agent.recipe.name: agent for algorithm in _ALL for agent in algorithm.agents}
_LISTED_FIRST = ("pg", "a2c", "ppo", "dql", "dras-pg", "dras-dql")  # agents from one source are listed together
AGENTS = {name: _DECLARED[name] for name in _LISTED_FIRST} | _DECLARED

# Every algorithm's own keys, each with the empty value that it has in the stored study of another algorithm.
EMPTY_KEYS = {key: type(default)() for algorithm in _ALL for key, default in algorithm.recipe.own_defaults().items()}
EMPTY_KEYS |= Credit(0.0, 0.0, 0)._asdict()


def read_recipe(given: Mapping[str, Any]) -> Recipe:
    """The recipe of the agent `given["name"]`, changed by the other keys. Another algorithm's key must be empty."""
    if (name := str(given.get("name", "")).lower()) not in AGENTS:
        raise BadKeyError(("name",), f"there is no agent {excerpt(name)}. {suggest(name, AGENTS)}")
    if (algorithm := str(given.get("algorithm", AGENTS[name].recipe.algorithm)).lower()) not in ALGORITHMS:
        raise BadKeyError(("algorithm",), f"there is no {excerpt(algorithm)}. {suggest(algorithm, ALGORITHMS)}")
    section = ALGORITHMS[algorithm].recipe
    foreign = EMPTY_KEYS.keys() - section.model_fields.keys()
    if refused := sorted(key for key in foreign if given.get(key)):
        own = ", ".join(section.own_defaults())
        raise BadKeyError((refused[0],), f"{algorithm} has no such key. Its own are {own}.")
    keys = AGENTS[name].recipe.model_dump(exclude_unset=True)
    if validate(Recipe, {"name": name, "published": given.get("published", False)}).published:
        keys |= {**AGENTS[name].published, "overtaking_horizon": "inf"}
    keys |= given
    return validate(section, {key: value for key, value in keys.items() if key not in foreign})
