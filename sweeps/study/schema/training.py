"""The agents that a study trains."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_serializer

from policies.learning.algorithms import EMPTY_KEYS, read_recipe
from policies.learning.recipes import Recipe
from sim_engine.base.documents import BadKeyError, Number, Section, Whole, listed, lower_case
from sim_engine.base.errors import suggest
from sweeps.search.samplers import AgentSamplerName
from sweeps.search.space import Dimension

DEFAULT_AGENT = "es"

_RECIPE_KEYS = {*Recipe.model_fields, *EMPTY_KEYS}
_LATER_KEYS = ("features", "published", "overtaking_horizon")


def agent_mappings(agents: Any) -> list[Any]:
    """The value of `training.agents`, with its default and its shorthands written out."""
    agents = agents or DEFAULT_AGENT
    items = agents if isinstance(agents, list | tuple) else [agents]
    return [{"name": item} if isinstance(item, str) else item for item in items]


class AgentEntry(Recipe):
    """An agent as a study stores it, with the keys of every algorithm beside these. `recipe` gives the typed form."""

    model_config = ConfigDict(extra="allow")

    label: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9_+-]{0,59}$")
    """The name of the agent's runs and files, in lower-case letters, digits, `_`, `+` and `-`; `name` if absent."""
    space: dict[str, Dimension] = Field(default_factory=dict, max_length=30)
    """[Hyperparameters to search](../guide/training.md#search-hyperparameters): any of the agent's but `name`,
    `algorithm`, `published`, `reward`, `penalty` and `settings`."""
    trials: Whole = Field(default=8, ge=1, le=10_000)
    """The number of runs in that search, all with the first seed."""
    sampler: Annotated[AgentSamplerName, lower_case] = "tpe"
    """The sampler of that search."""
    in_flight: Whole = Field(default=2, ge=1, le=1000)
    """How many runs of that search are under way at once."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower(): item for key, item in value.items() if item is not None}
        known = [*cls.model_fields, *EMPTY_KEYS]
        if unknown := [key for key in given if key not in known]:
            raise BadKeyError((unknown[0],), f"unknown key. {suggest(unknown[0], known)}")
        recipe = read_recipe({key: item for key, item in given.items() if key in _RECIPE_KEYS})
        return given | EMPTY_KEYS | recipe.model_dump()

    @model_serializer(mode="wrap")
    def _serialize(self, dump: Any) -> dict[str, Any]:
        """An agent that does not use the later keys is stored as in the releases that lacked them."""
        unused = [key for key in _LATER_KEYS if getattr(self, key) == Recipe.model_fields[key].default]
        return {key: value for key, value in dump(self).items() if key not in unused}

    @property
    def title(self) -> str:
        return self.label or self.name

    def recipe(self, params: Mapping[str, Any]) -> Recipe:
        return read_recipe(self.model_dump(include=_RECIPE_KEYS) | dict(params))


class Training(Section):
    agents: Annotated[tuple[AgentEntry, ...], listed, Field(min_length=1, max_length=100)]
    """Each item is the name of an [agent](policies.md#agents), or the keys below. If absent, the agent is `es`."""
    seeds: Whole = Field(default=1, ge=1, le=100)
    """Runs per agent, from the study's `seed` on."""
    validation: Number = Field(default=0.25, gt=0, lt=1)
    """The last share of the training period. It is not trained on; it selects checkpoints and hyperparameters."""
    every_agent: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Keys for all agents that do not set them."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower(): item for key, item in value.items()}
        agents, shared = agent_mappings(given.get("agents")), given.get("every_agent")
        if isinstance(shared, Mapping):
            agents = [{**shared, **item} if isinstance(item, Mapping) else item for item in agents]
        return given | {"agents": agents}
